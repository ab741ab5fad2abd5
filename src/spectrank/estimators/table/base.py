"""The methods that the imputers of tables share."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats, Integers
from ...losses import SQUARED, Loss
from ...selection.copies import copied_rows
from ...selection.likelihoods import loss_in_words, named_loss
from ...selection.suspects import ListsSuspects, Suspects
from ...storage.shapes import expect_positions
from ...tables.bounds import column_bounds
from ...tables.frames import Roles, Table
from ...tables.kinds import Kind, Number
from ...tables.limits import GapLimits
from ...tables.markers import Markers
from ...wording import listing
from ..base import LEARNED, all_or_nothing
from . import filling
from .ensemble import Ensemble
from .estimation import TableEstimation
from .model import TableModel
from .reading import ReadTable
from .sampling import imputations
from .suspecting import without


class TableImputer(ListsSuspects, OneToOneFeatureMixin, TransformerMixin, TableEstimation):
    """The base of `LowRankImputer` and `TimeSeriesImputer`, which give it its settings."""

    _gives_intervals = True

    bounds: Any
    missing: Any
    fill_categories: bool
    kinds: Mapping[Any, Any] | None

    def fit(self, X: Any, y: Any = None, *, cell_weight: Any = None, limits: Any = None) -> Self:
        """Learn from the observed cells of `X`. `y` is ignored.

        Args:
            cell_weight: Each cell's precision, such as 1 / sd**2, as an array or a frame like `X`
                or like its numeric columns. Zero makes a cell a gap. Weights are compared within
                each column, except under a link, where they count observations.
            limits: `(low, high)`, between which each gap's value is known to lie. A side is
                broadcast against `X` or its numeric columns, or maps some columns' names to limits,
                and NaN or None is no limit. Or "low", if gaps are values too low to detect.
        """
        self._fit(X, cell_weight, limits)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, cell_weight: Any = None, limits: Any = None
    ) -> Any:
        """Call `fit`, then `transform` on the same table."""
        read, own = self._fit(X, cell_weight, limits)
        return read.rebuilt(filling.filled(self.filler_, read.rows, self._fills_levels, own))

    def transform(self, X: Any, *, cell_weight: Any = None, limits: Any = None) -> Any:
        """Return `X` with its gaps filled. Nothing is refitted.

        With no `cell_weight` or no `limits`, a row that was in the fit has those that it had there.
        Any other has typical weights and no limits, though "low" holds for every row. The same goes
        for the methods below.
        """
        read = self._read(X, cell_weight, limits)
        return read.rebuilt(filling.filled(self.filler_, read.rows, self._fills_levels))

    def transform_interval(
        self, X: Any, level: float = 0.9, *, cell_weight: Any = None, limits: Any = None
    ) -> tuple[Any, Any]:
        """Return two tables, between which a gap's true value lies with probability `level`.

        An observed cell has its own value in both. A gap in an unordered category has its likeliest
        level in both if that is so probable, and otherwise stays.
        """
        level, read = checks.level(level), self._read(X, cell_weight, limits)
        low, high = filling.intervals(self.filler_, read.rows, self._fills_levels, level)
        score = float(ndtri((1 + level) / 2))
        return read.rebuilt(low, -score), read.rebuilt(high, score)

    def transform_proba(
        self, X: Any, column: Any, *, cell_weight: Any = None, limits: Any = None
    ) -> Any:
        """Return the probability of each of a category's `levels_`, in each row of `X`.

        It needs `fill_categories`. A frame gives a frame with a column for each level, and an
        array an array. A level that is observed has a probability of 1.

        Args:
            column: The category's name, or else its position.
        """
        read, categories = self._read(X, cell_weight, limits, warns=False), self.filler_.categories
        positions, names = categories.positions.tolist(), read.table.all_names
        position = names.index(column) if column in names else column
        if position not in positions:
            others = listing([names[at] for at in positions], 20) or "none"
            raise ValueError(
                f"column {column!r} is not a category; the fit has {others} (see kinds)"
            )
        if not categories.classifiers:
            raise ValueError("transform_proba needs a fit with fill_categories=True")
        found = filling.probabilities(self.filler_, read.rows, at := positions.index(position))
        return read.table.by_level(found, list(categories.kinds[at].levels))

    def sample(
        self,
        X: Any,
        n: int = 1,
        random_state: checks.Seed = None,
        *,
        cell_weight: Any = None,
        limits: Any = None,
    ) -> Any:
        """Return `n` multiple imputations of `X`, each from its own draw of the parameters.

        An array gives one of shape (n, rows, columns), and a frame gives a list of frames. The
        seed is the estimator's, unless `random_state` is given, so a second call repeats the draws.
        For an analysis, pass the table that was fitted, and combine the results with `pool`.
        """
        tables = list(self.iter_samples(X, n, random_state, cell_weight=cell_weight, limits=limits))
        return np.stack(tables) if isinstance(tables[0], np.ndarray) else tables

    def iter_samples(
        self,
        X: Any,
        n: int,
        random_state: checks.Seed = None,
        *,
        cell_weight: Any = None,
        limits: Any = None,
    ) -> Iterator[Any]:
        """Return the imputations of `sample` one at a time, which bounds the memory."""
        n, read = checks.whole("n", n, 1), self._read(X, cell_weight, limits)
        seed = self._seed() if random_state is None else checks.seed(random_state)
        rng = np.random.default_rng([seed, 1])
        answers = self._imputations(read, n, seed)
        return (read.rebuilt(answer, read.drawn_scores(rng)) for answer in answers)

    def _imputations(self, read: ReadTable, count: int, seed: int) -> Iterator[filling.Answer]:
        refits = self.penalty_ == LEARNED and not self.max_rank_
        return imputations(self.filler_, read.rows, self._fills_levels, count, seed, refits)

    @property
    def kinds_(self) -> dict[Any, str]:
        return {
            name: kind.name for name, kind in zip(self._names, self.column_kinds(), strict=True)
        }

    @property
    def levels_(self) -> dict[Any, list[Any]]:
        categories, names = self.filler_.categories.by_position, self._names
        return {names[at]: list(kind.levels) for at, kind in categories.items()}

    @property
    def relations_(self) -> list[str]:
        relations, names = self.filler_.relations, self._names
        named = [name if isinstance(name := names[at], str) else f"x{name}" for at in self.columns_]
        return relations.in_words(named) if relations else []

    @property
    def mean_(self) -> Floats:
        return self.filler_.columns.means

    @property
    def scale_(self) -> Floats:
        return self.filler_.columns.scales

    @property
    def model_(self) -> str:
        return self._description() + loss_in_words(self.loss_, len(self.outlier_values_))

    def _description(self) -> str:
        model = self.filler_.model
        return model.description if isinstance(model, Ensemble) else super().model_

    @property
    def loss_(self) -> Loss:
        return self.filler_.loss

    @property
    def outliers_(self) -> Integers:
        rows, cols = self.filler_.suspects.cells.T
        return np.column_stack([rows, self.columns_[cols]])

    @property
    def _suspects(self) -> Suspects:
        return self.filler_.suspects

    @property
    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    @property
    def _labels(self) -> list[Any]:
        """These are the names by which the settings know the columns, even if those are numbers."""
        return getattr(self, "column_labels_", None) or self._names

    @property
    def _fills_levels(self) -> bool:
        categories = self.filler_.categories
        if self.fill_categories and categories.kinds and not categories.classifiers:
            raise ValueError("fill_categories was not set in the fit; fit again")
        return bool(self.fill_categories and categories.kinds)

    def column_kinds(self) -> list[Kind]:
        """Return the kind of each column."""
        numeric = self.filler_.columns.kinds or [Number()] * len(self.columns_)
        kinds = {
            **dict(zip(self.columns_.tolist(), numeric, strict=True)),
            **self.filler_.categories.by_position,
        }
        return [kinds.get(at, Kind()) for at in range(self.n_features_in_)]

    def numeric_bounds(self) -> Floats:
        """Return the numeric columns' lower and upper bounds, of shape (2, columns)."""
        return np.array(column_bounds(self.bounds, self._labels))[:, self.columns_]

    def read_table(self, X: Any) -> Table:
        """Return the columns of `X` in the roles that they had in the fit."""
        check_is_fitted(self)
        return Table.read(self, X, Roles(self.columns_, self.filler_.categories.by_position))

    def _read(self, X: Any, cell_weight: Any, limits: Any, warns: bool = True) -> ReadTable:
        table, model = self.read_table(X), self.filler_
        given = (
            table.weights(cell_weight),
            None if limits is None else GapLimits.read(limits, table),
        )
        read = self._screened(model, table, *given)
        if warns:
            read.warn_of_fallbacks(model)
        return read

    def _screened(
        self, model: TableModel, table: Table, weights: Floats | None, limits: GapLimits | None
    ) -> ReadTable:
        bounds, events = self.numeric_bounds(), self._event_finder(table)
        read = ReadTable.of(model, table, bounds, weights, limits, self._within_support, events)
        return self._completed(read, model)

    def _reserved(self, source: Any) -> dict[int, Kind]:
        """Return the kinds that the settings give some columns of a new frame or array."""
        return {}

    def _completed(self, read: ReadTable, model: TableModel) -> ReadTable:
        """Add whatever other rows say of each row's gaps."""
        return read

    def _fit(self, X: Any, cell_weight: Any, limits: Any) -> tuple[ReadTable, Floats | None]:
        """Fit. Return the table as read, and any fill of its numbers that the fit made."""
        self._learns()
        if self._needs_psd:
            raise ValueError(
                "the entropy needs a square, symmetric problem, which a table is not; use the "
                "hypentropy"
            )
        fills_levels = checks.flag("fill_categories", self.fill_categories)
        with all_or_nothing(self):
            table = Table.read(self, X, reserved=self._reserved)
            if not (len(table.positions) or (fills_levels and table.categories)):
                remedy = "; fill_categories=True fills its categories" * bool(table.categories)
                raise ValueError(f"the table has no numeric column among {table.all_names}{remedy}")
            if not len(table.numbers):
                raise ValueError("there are no observations: the table has no rows")
            self.columns_, weights = table.positions, table.weights(cell_weight)
            bounds, limits = (
                self.numeric_bounds(),
                None if limits is None else GapLimits.read(limits, table),
            )
            known = (
                table.numbers if weights is None else np.where(weights > 0, table.numbers, np.nan)
            )
            table.check_support(self._forced_loss or SQUARED, known)
            markers, measured = None, table
            if named_loss(self.loss) is None:
                markers = Markers.find(known, table.codes)
                measured = replace(table, numbers=without(table.numbers, markers.marks(known)))
            model, own, *_ = self._fitted(measured, weights, limits, bounds)
            model = replace(model, markers=markers)
            read = self._screened(model, table, weights, limits)
            model = model.with_suspects(read.rows, table.numbers, read.markers)
            if fills_levels and table.categories:
                numbers = model.prepared(filling.limited_cells(model, read.rows)[0]).table
                rows = ~copied_rows(numbers, table.codes)
                categories = model.categories.fitted(numbers[rows], table.codes[rows], self._seed())
                model = replace(model, categories=categories)
            self.filler_ = model
            read.warn_of_fallbacks(model)
        return read, own

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def check_shapes(self) -> None:
        super().check_shapes()
        expect_positions(self, "columns_", self.n_features_in_)
        self.result_.estimate.check_shapes(None, len(self.columns_))
