"""Filling the gaps in a table."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats
from ...kernels.threads import serial_blas
from ...operators import Entries
from ...spectra import MirrorMap, Penalty
from ..base import LEARNED, SpectralEstimator, all_or_nothing
from ..columns.bounds import parse_bounds
from ..columns.frames import Table
from ..penalised.measured import Measurements
from ..penalised.row_ridge import RowRidge, count_components
from ..selection import Calibration, table_folds
from .ensemble import Ensemble
from .learning import learn_table, principal_part
from .model import TableModel
from .sampling import imputations
from .summary import ColumnSummary


@dataclass(repr=False, eq=False)
class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, SpectralEstimator):
    """Fills the gaps in an array or frame from a model of its standardised columns.

    Observed cells and non-numeric columns come back untouched. A gap is NaN, a null, or a masked
    cell. One that the data cannot determine gets its column's mean, or in a wholly empty column the
    mean of the columns' means, with a `FallbackWarning`.

    Args:
        penalty: "auto", to learn the columns' covariance; a family to tune on held-out cells
            ("trace", "elastic_net", "berhu" or "ksupport"); a penalty, which acts on the
            standardised columns; or `Hypentropy` or its name, which stops early instead.
        bounds: `(low, high)` for fills, intervals and samples. Each side is None, a number, or one
            for each column.
        random_state: Seeds the held-out split and the solver.
        max_rank, refit, tol, max_iter, device: As in `solve`, under a penalty. Under "auto" there
            is no `refit`, and docs/default.md says what `tol` and `max_iter` mean for each model.

    Attributes:
        result_: The solver's `Result` for the standardised numeric columns. `rank_`, `gap_`,
            `converged_` and `n_iter_` come from it.
        model_: What was chosen, in words.
        penalty_: The penalty, or "learned".
        max_rank_: Any limit on the rank.
        validation_rmse_: The held-out error in standard deviations, or None for too few cells.
        columns_: The positions of the numeric columns.
        mean_: Their means.
        scale_: Their standard deviations.
    """

    _gives_intervals = True

    penalty: str | Penalty | MirrorMap = "auto"
    bounds: tuple[Any, Any] | None = None
    random_state: int | None = 0
    _: KW_ONLY
    max_rank: int | None = None
    refit: bool = False
    tol: float = 1e-4
    max_iter: int | None = None
    device: str = "cpu"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed cells of `X`. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Call `fit`, then `transform` on the same table."""
        table, filled = self._fit(X)
        return table.rebuilt(self._filled(table) if filled is None else filled)

    def transform(self, X: Any) -> Any:
        """Return `X` with its gaps filled. Each row is filled on its own, with no refit."""
        table = self._read(X)
        return table.rebuilt(self._filled(table))

    def transform_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Return two tables, between which a gap's true value lies with probability `level`.

        An observed cell has its own value in both.
        """
        level, table = checks.level(level), self._read(X)
        low, high = self.filler_.intervals(table.numbers, self.numeric_bounds(), level)
        return table.rebuilt(low), table.rebuilt(high)

    def sample(self, X: Any, n: int = 1, random_state: int | None = None) -> Any:
        """Return `n` multiple imputations of `X`, each from its own draw of the parameters.

        An array gives one of shape (n, rows, columns), and a frame gives a list of frames. The
        seed is the estimator's, unless `random_state` is given, so a second call repeats the draws.
        For an analysis, pass the table that was fitted, and combine the results with `pool`.
        """
        tables = list(self.iter_samples(X, n, random_state))
        return np.stack(tables) if isinstance(tables[0], np.ndarray) else tables

    def iter_samples(self, X: Any, n: int, random_state: int | None = None) -> Iterator[Any]:
        """Return the imputations of `sample` one at a time, which bounds the memory."""
        n, table = checks.whole("n", n, 1), self._read(X)
        seed = (
            self._seed() if random_state is None else checks.whole("random_state", random_state, 0)
        )
        refits, bounds = self.penalty_ == LEARNED and not self.max_rank_, self.numeric_bounds()
        return map(table.rebuilt, imputations(self.filler_, table.numbers, bounds, n, seed, refits))

    @property
    def mean_(self) -> Floats:
        return self.filler_.columns.means

    @property
    def scale_(self) -> Floats:
        return self.filler_.columns.scales

    @property
    def model_(self) -> str:
        if not isinstance(self.filler_.model, Ensemble):
            return super().model_
        return self.filler_.model.description

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        table = Table.read(self, X, self.columns_)
        self.filler_.columns.check_range(table.numbers, table.names)
        self.filler_.columns.warn_of_fallbacks(np.isnan(table.numbers), table.names)
        return table

    def numeric_bounds(self) -> Floats:
        """Return the numeric columns' lower and upper bounds, of shape (2, columns)."""
        return np.array(parse_bounds(self.bounds, self.n_features_in_))[:, self.columns_]

    def _filled(self, table: Table) -> Floats:
        return self.filler_.filled(table.numbers, self.numeric_bounds())

    def _fit(self, X: Any) -> tuple[Table, Floats | None]:
        """Fit, and return the table as read, and as filled if the fit had to fill it."""
        learns = self._learns()
        if self._needs_psd:
            raise ValueError(
                "the entropy needs a square, symmetric problem, which a table is not; use the "
                "hypentropy"
            )
        with all_or_nothing(self):
            table = Table.read(self, X)
            parse_bounds(self.bounds, self.n_features_in_)
            gaps = np.isnan(table.numbers)
            if gaps.all():
                raise ValueError("there are no observations: every numeric cell is a gap")
            self.columns_ = table.positions
            columns = ColumnSummary.of(table.numbers, find_limits=learns)
            columns.warn_of_fallbacks(gaps, table.names)
            if learns:
                return table, self._learn(columns, table.numbers)
            self._solve(columns, columns.standardised(table.numbers))
        return table, None

    def _learn(self, columns: ColumnSummary, numbers: Floats) -> Floats:
        varies = columns.scales > 0
        rows = np.count_nonzero(~np.isnan(numbers)[:, varies], axis=1) > 0
        with serial_blas():
            table = columns.standardised(numbers)[np.ix_(rows, varies)]
            limits = columns.standardised(columns.limits)[:, varies]
            fit = learn_table(table, limits, self._options())
            del table
            self.filler_ = TableModel(columns, fit.ensemble, fit.calibration)
            filled = self.filler_.filled(numbers, self.numeric_bounds())
            estimate = principal_part(fit, columns.standardised(filled), rows, varies)
        self._record(LEARNED, self.max_rank, replace(fit.result, estimate=estimate), fit.held_out)
        return filled

    def _solve(self, columns: ColumnSummary, table: Floats) -> None:
        varies, options = columns.scales > 0, self._options()
        seen = ~np.isnan(table) & (varies | ~varies.any())
        folds, kind = table_folds(np.where(seen, table, np.nan), options.seed)
        data = Measurements(Entries.from_mask(seen), table[seen], [f.train[seen] for f in folds])
        shrunk, held_out = self._fit_penalised(data, options)
        ridge = RowRidge.of(shrunk, self.result_, self.penalty_, data, self.validation_rmse_)
        counts, cols, width = [np.empty(0, int)], [np.empty(0, int)], table.shape[1]
        for fold in folds:
            counts.append(fold.train.sum(axis=1)[fold.held_out // width])
            cols.append(np.maximum(np.cumsum(varies) - 1, 0)[fold.held_out % width])
        components, count = count_components(np.concatenate(counts)), int(varies.sum()) or 1
        own = None if kind == "other columns" else np.concatenate(cols)
        calibration = Calibration.fit(held_out, components, 1.0, own, count, skewed=True)
        self.filler_ = TableModel(columns, replace(ridge, basis=ridge.basis[varies]), calibration)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
