"""The observed cells of a table, a log or an array, and fits that leave some of them out."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone

from ..checks import Array, Floats, Integers
from ..errors import FallbackWarning
from ..estimators.log.observations import observations
from ..estimators.tensor.arrays import GappyArray
from ..selection import Fold, Missingness, report_folds, tensor_report_folds
from ..tables.ids import Vocabulary
from .categories import CategoryScore
from .stretches import Stretch

NO_GAPS = np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0), np.empty(0)


class TestableCells(ABC):
    """The observed cells of some data, and the means to fit a model without some of them.

    Cell k is in `rows[k]` and `cols[k]`. A row and a column share `depth` cells.
    """

    kind: str
    rows: Integers
    cols: Integers
    values: Floats
    row_labels: Sequence[Any]
    column_labels: Sequence[Any]
    units: Floats
    """Each column's errors are divided by its item of these, before they are pooled."""
    depth = 1
    kinds: Sequence[tuple[Any, str]] = ()
    """These are the labels of all a table's columns, each with its kind in words."""
    rules: Sequence[str] = ()
    """These are the rules that a table's fit found, in words."""
    stretches: Sequence[Stretch] = ()
    """These are parts of a table's series, if a fit filled them in time order."""
    hidden_on = "scattered"
    """`folds` sets this to "other rows", "other columns" or "runs" if it copies the real gaps."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_labels), len(self.column_labels)

    @abstractmethod
    def fit(self, model: Any, hidden: Integers) -> Any:
        """Return a copy of `model`, fitted without the `hidden` cells."""

    @abstractmethod
    def predictions(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        """Return the `hidden` cells' fills or, at a `level`, the two ends of their intervals."""

    def at_gaps(self, fitted: Any, hidden: Integers, level: float) -> tuple[Any, ...]:
        """Return the real gaps' rows, columns, fills and interval ends. A log's are too many."""
        return NO_GAPS

    def baselines(self) -> dict[str, Callable[[Integers], Floats]]:
        """Return any simple methods that suit these data alone, as functions of hidden cells."""
        return {}

    def limited(self) -> Integers:
        """Return the number of each column's gaps that have a limit."""
        return np.zeros(self.shape[1], int)

    def category_scores(self, seed: int) -> list[CategoryScore]:
        """Return how well a table's categories are found again."""
        return []

    def missingness(self) -> Missingness | None:
        """Return what a table's gaps depend on."""
        return None

    def drawn(self, fitted: Any, hidden: Integers) -> Floats | None:
        """Return one imputation of a table's real gaps, in the order of `at_gaps`."""
        return None

    def folds(self, seed: int) -> list[Integers]:
        """Return sets of the cells, to be hidden in turn."""
        return report_folds(len(self.values), self.shape[1], seed)

    def means(self, hidden: Integers, groups: Integers | None, count: int) -> Floats:
        """Return, for each hidden cell, the mean of the rest in its group, or of all the rest."""
        values, weights = self.values.copy(), np.ones(len(self.values))
        values[hidden] = weights[hidden] = 0
        overall = np.full(len(hidden), values.sum() / weights.sum())
        if groups is None:
            return overall
        sums, sizes = (np.bincount(groups, w, count)[groups[hidden]] for w in (values, weights))
        return np.divide(sums, sizes, out=overall, where=sizes > 0)


class DenseCells(TestableCells):
    """The observed cells of an array that has NaN in its gaps, less any at the `suspects`."""

    def __init__(self, numbers: Floats, weights: Floats | None, suspects: Integers | None) -> None:
        self._weights = None if weights is None else weights.reshape(numbers.shape)
        if self._weights is not None:
            numbers = np.where(self._weights > 0, numbers, np.nan)
        if suspects is not None and len(suspects):
            numbers = numbers.copy()
            numbers[tuple(suspects.T)] = np.nan
        self._numbers, self._seen = numbers, np.flatnonzero(~np.isnan(numbers))
        self.depth = math.prod(numbers.shape[1:-1])
        self.rows, self.cols = self._places(self._seen)
        self.values = numbers.flat[self._seen].astype(float)

    def _places(self, flat: Integers) -> tuple[Integers, Integers]:
        width = self._numbers.shape[-1]
        return (flat // (self.depth * width)).astype(np.int32), (flat % width).astype(np.int32)

    def _positions(self, folds: list[Fold]) -> list[Integers]:
        return [self._seen.searchsorted(fold.held_out) for fold in folds]

    def _without(self, hidden: Integers) -> Floats:
        numbers = self._numbers.copy()
        numbers.flat[self._seen[hidden]] = np.nan
        return numbers

    def fit(self, model: Any, hidden: Integers) -> Any:
        return clone(model).fit(self._without(hidden), cell_weight=self._weights)

    @staticmethod
    def _answers(fitted: Any, numbers: Floats, level: float | None) -> Floats:
        """Return fills or intervals. The model knows the weights of what it was fitted to."""
        if level is None:
            return np.asarray(fitted.transform(numbers)).ravel()
        return np.reshape(fitted.transform_interval(numbers, level), (2, -1))

    def predictions(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        return self._answers(fitted, self._without(hidden), level)[..., self._seen[hidden]]

    def at_gaps(self, fitted: Any, hidden: Integers, level: float) -> tuple[Any, ...]:
        gaps = np.flatnonzero(np.isnan(self._numbers))
        answers = (self._answers(fitted, self._without(hidden), each) for each in (None, level))
        return *self._places(gaps), *np.vstack([each[..., gaps] for each in answers])


class ArrayCells(DenseCells):
    """The observed cells of a tensor, whose first and last modes stand for rows and columns."""

    kind = "array"

    def __init__(
        self, array: Any, weights: Floats | None = None, suspects: Integers | None = None
    ) -> None:
        read = GappyArray.read(array)
        numbers = np.where(read.seen, read.numbers, np.nan)
        super().__init__(numbers if numbers.ndim > 1 else numbers[:, None], weights, suspects)
        self.row_labels = range(self._numbers.shape[0])
        self.column_labels = range(self._numbers.shape[-1])
        self.units = np.ones(self.shape[1])

    def folds(self, seed: int) -> list[Integers]:
        if not (folds := tensor_report_folds(~np.isnan(self._numbers), seed)):
            return super().folds(seed)
        self.hidden_on = "runs"
        return self._positions(folds)


class LogCells(TestableCells):
    """The entries of a log, with any side features that its fit was given."""

    kind = "log"

    def __init__(
        self,
        pairs: Any,
        values: Any,
        features: dict[str, Any] | None = None,
        suspects: Array | None = None,
    ) -> None:
        """Take any "sample_weight" among the `features`. The pairs in `suspects` are left out."""
        features = dict(features or {})
        given = observations(pairs, values, features.pop("sample_weight", None))
        row_ids, col_ids, self.values, self._weights = given
        by_row, self.rows = Vocabulary.learn(row_ids, "row")
        by_col, self.cols = Vocabulary.learn(col_ids, "column")
        self.row_labels, self.column_labels = by_row.ids, by_col.ids
        self.units, self._features = np.ones(self.shape[1]), features
        if suspects is not None and len(suspects):
            flat = by_row.positions(suspects[:, 0]) * len(by_col.ids) + by_col.positions(
                suspects[:, 1]
            )
            kept = ~np.isin(self.rows.astype(int) * len(by_col.ids) + self.cols, flat)
            self.rows, self.cols, self.values = self.rows[kept], self.cols[kept], self.values[kept]
            self._weights = None if self._weights is None else self._weights[kept]
        self._ids = [np.array(axis.ids, object) for axis in (by_row, by_col)]

    def _pairs(self, chosen: Array) -> Array:
        rows, cols = self.rows[chosen], self.cols[chosen]
        if self._features:  # They are listed by id. Otherwise positions are quicker.
            return np.column_stack([self._ids[0][rows], self._ids[1][cols]])
        return np.column_stack([rows, cols])

    def fit(self, model: Any, hidden: Integers) -> Any:
        kept = np.ones(len(self.values), bool)
        kept[hidden] = False
        copy = clone(model).set_params(unseen="ignore")
        weights = None if self._weights is None else self._weights[kept]
        return copy.fit(
            self._pairs(kept), self.values[kept], sample_weight=weights, **self._features
        )

    def predictions(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        pairs = self._pairs(hidden)
        return np.array(fitted.predict_interval(pairs, level) if level else fitted.predict(pairs))


@contextmanager
def without_fallback_warnings() -> Iterator[None]:
    """Silence them, since hiding cells empties rows that the user's data do not."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        yield
