"""The observed cells of a table, a log or an array, and fits that leave some of them out."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ..checks import Floats, Integers
from ..errors import FallbackWarning
from ..estimators.columns.frames import Table, moments
from ..estimators.columns.ids import Vocabulary
from ..estimators.log.completion import MatrixCompletion
from ..estimators.log.observations import observations
from ..estimators.table.imputer import LowRankImputer
from ..estimators.tensor.arrays import GappyArray
from ..estimators.tensor.imputer import TensorImputer

_SHARE, _MOST_FOLDS, _PROBED_CELLS = 0.1, 5, 1 << 21
_WANTED, _AMPLE, _AMPLE_EACH, _MOST = 2000, 20_000, 100, 200_000

NO_GAPS = np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0)
NO_PROBES: tuple[Integers, Floats] = np.empty(0, int), np.empty((2, 0))


class Cells(ABC):
    """Cell k is in `rows[k]` and `cols[k]`. A row and a column share `depth` cells."""

    kind: str
    rows: Integers
    cols: Integers
    values: Floats
    row_labels: Sequence[Any]
    column_labels: Sequence[Any]
    units: Floats
    """For each column, what its errors are divided by before they are pooled."""
    depth = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_labels), len(self.column_labels)

    @abstractmethod
    def fit(self, model: Any, hidden: Integers) -> Any:
        """A copy of `model`, fitted without the `hidden` cells."""

    @abstractmethod
    def guesses(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        """The fills for the `hidden` cells or, at a `level`, the two ends of their intervals."""

    def at_gaps(self, fitted: Any, hidden: Integers, level: float) -> tuple[Any, ...]:
        """The real gaps' rows and columns, and the ends of their intervals. A log has too many."""
        return NO_GAPS

    def among_gaps(self, fitted: Any, hidden: Integers) -> tuple[Integers, Floats]:
        """The columns of some hidden cells, and two squared errors for each, with more left out.

        For the first, the cell's row also loses the gaps of a row that has a real gap in its
        column. The second is the control: it loses those of a row that has a value there.
        """
        return NO_PROBES

    def folds(self, seed: int) -> list[Integers]:
        """Disjoint sets to hide: a tenth of the cells each, or fewer where that is plenty."""
        count = len(self.values)
        size = min(int(_SHARE * count), max(_AMPLE, _AMPLE_EACH * self.shape[1]), _MOST)
        folds = min(math.ceil(_WANTED / size), _MOST_FOLDS) if size else 0
        rng = np.random.default_rng([seed, 1])  # Apart from the split that the fit is tuned on.
        return list(np.sort(rng.choice(count, (folds, size), replace=False)))

    def means(self, hidden: Integers, groups: Integers | None, count: int) -> Floats:
        """For each hidden cell, the mean of the rest in its group, or of all the rest."""
        values, weights = self.values.copy(), np.ones(len(self.values))
        values[hidden] = weights[hidden] = 0
        overall = np.full(len(hidden), values.sum() / weights.sum())
        if groups is None:
            return overall
        sums, sizes = (np.bincount(groups, w, count)[groups[hidden]] for w in (values, weights))
        return np.divide(sums, sizes, out=overall, where=sizes > 0)


class _DenseCells(Cells):
    def __init__(self, numbers: Floats) -> None:
        self._numbers, self._seen = numbers, np.flatnonzero(~np.isnan(numbers))
        self.depth = math.prod(numbers.shape[1:-1])
        self.rows, self.cols = self._places(self._seen)
        self.values = numbers.flat[self._seen].astype(float)

    def _places(self, flat: Integers) -> tuple[Integers, Integers]:
        width = self._numbers.shape[-1]
        return (flat // (self.depth * width)).astype(np.int32), (flat % width).astype(np.int32)

    def _without(self, hidden: Integers) -> Floats:
        numbers = self._numbers.copy()
        numbers.flat[self._seen[hidden]] = np.nan
        return numbers

    def fit(self, model: Any, hidden: Integers) -> Any:
        return clone(model).fit(self._without(hidden))

    @staticmethod
    def _answers(fitted: Any, numbers: Floats, level: float | None) -> Floats:
        if level is None:
            return np.asarray(fitted.transform(numbers)).ravel()
        return np.reshape(fitted.transform_interval(numbers, level), (2, -1))

    def guesses(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        return self._answers(fitted, self._without(hidden), level)[..., self._seen[hidden]]

    def at_gaps(self, fitted: Any, hidden: Integers, level: float) -> tuple[Any, ...]:
        gaps = np.flatnonzero(np.isnan(self._numbers))
        return *self._places(gaps), *self._answers(fitted, self._without(hidden), level)[:, gaps]


class TableCells(_DenseCells):
    kind = "table"

    def __init__(self, numbers: Floats, rows: Sequence[Any], columns: Sequence[Any]) -> None:
        super().__init__(numbers)
        self.row_labels, self.column_labels = rows, columns
        scales = moments(numbers, np.isnan(numbers))[1]
        self.units = np.where(scales > 0, scales, 1)

    def guesses(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        rows, places = np.unique(self.rows[hidden], return_inverse=True)  # Rows are filled alone.
        numbers = self._numbers[rows]
        numbers[places, self.cols[hidden]] = np.nan
        flat = np.ravel_multi_index((places, self.cols[hidden]), numbers.shape)
        return self._answers(fitted, numbers, level)[..., flat]

    def among_gaps(self, fitted: Any, hidden: Integers) -> tuple[Integers, Floats]:
        rng, gaps = np.random.default_rng(0), np.isnan(self._numbers)
        counts, most = gaps.sum(axis=0), 1 + _PROBED_CELLS // self.shape[1]
        cells = rng.permutation(hidden[counts[self.cols[hidden]] > 0])[:most]
        if not len(cells):
            return NO_PROBES
        cols, own = self.cols[cells], self._without(hidden)[self.rows[cells]]
        observed_last = np.argsort(~gaps, axis=0, kind="stable")
        squares = []
        for low, high in (0, counts[cols]), (counts[cols], len(gaps)):
            donors = observed_last[rng.integers(low, high), cols]
            filled = np.asarray(fitted.transform(np.where(gaps[donors], np.nan, own)))
            misses = filled[np.arange(len(cells)), cols] - self.values[cells]
            squares.append((misses / self.units[cols]) ** 2)
        return cols, np.array(squares)


class ArrayCells(_DenseCells):
    """Its rows are the slices along the first mode, and its columns those along the last."""

    kind = "array"

    def __init__(self, array: Any) -> None:
        read = GappyArray.read(array)
        numbers = np.where(read.seen, read.numbers, np.nan)
        super().__init__(numbers if numbers.ndim > 1 else numbers[:, None])
        self.row_labels = range(self._numbers.shape[0])
        self.column_labels = range(self._numbers.shape[-1])
        self.units = np.ones(self.shape[1])


class LogCells(Cells):
    kind = "log"

    def __init__(self, pairs: Any, values: Any, features: dict[str, Any] | None = None) -> None:
        row_ids, col_ids, self.values = observations(pairs, values)
        by_row, self.rows = Vocabulary.learn(row_ids, "row")
        by_col, self.cols = Vocabulary.learn(col_ids, "column")
        self.row_labels, self.column_labels = by_row.ids, by_col.ids
        self.units, self._features = np.ones(self.shape[1]), features or {}
        self._ids = [np.array(axis.ids, object) for axis in (by_row, by_col)]

    def _pairs(self, chosen: NDArray[Any]) -> NDArray[Any]:
        rows, cols = self.rows[chosen], self.cols[chosen]
        if self._features:  # They are listed by id. Otherwise positions are quicker.
            return np.column_stack([self._ids[0][rows], self._ids[1][cols]])
        return np.column_stack([rows, cols])

    def fit(self, model: Any, hidden: Integers) -> Any:
        kept = np.ones(len(self.values), bool)
        kept[hidden] = False
        copy = clone(model).set_params(unseen="ignore")
        return copy.fit(self._pairs(kept), self.values[kept], **self._features)

    def guesses(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        pairs = self._pairs(hidden)
        return np.array(fitted.predict_interval(pairs, level) if level else fitted.predict(pairs))


def cells_of(model: Any, data: Any, values: Any, features: dict[str, Any]) -> tuple[Cells, Any]:
    """The cells of a caller's data, and a model with the same settings to fit to them."""
    if isinstance(model, MatrixCompletion):
        return LogCells(data, values, features), model
    if values is not None or features:
        raise TypeError(
            f"a {type(model).__name__} takes its data alone, with no values or features"
        )
    if isinstance(model, TensorImputer):
        return ArrayCells(data), model
    if not isinstance(model, LowRankImputer):
        raise TypeError(
            "cells can be hidden only from a LowRankImputer, a MatrixCompletion or a "
            f"TensorImputer, not from a {type(model).__name__}"
        )
    table = Table.read(model, data, model.columns_)
    index = nw.maybe_get_index(table.source) if isinstance(table.source, nw.DataFrame) else None
    rows = range(len(table.numbers)) if index is None else index
    numeric_only = clone(model).set_params(bounds=tuple(model.numeric_bounds()))
    return TableCells(table.numbers, rows, table.names), numeric_only


@contextmanager
def without_fallback_warnings() -> Iterator[None]:
    """Hiding cells empties rows that the user's data do not."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        yield
