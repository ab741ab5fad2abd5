"""Factor analysis of a table's rows, fitted by variational Bayes."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..kernels.devices import device_namespace
from ..kernels.sparse import CompressedRows, by_row_and_column
from ..solvers.learned.factor_prior import FactorPrior
from ..solvers.learned.initial_state import InitialState
from ..solvers.learned.posterior import Posterior
from ..solvers.learned.rank_selection import FactorFit, learn_factors
from ..solvers.learned.side_update import folded_in
from ..solvers.options import FitOptions
from ..storage.records import stored
from ..tables.cells import Cells
from .model import Generative


@stored("factor_model", "columns row_prior degrees_of_freedom noise_variance weight_floor")
@dataclass(frozen=True, eq=False)
class FactorModel(Generative):
    """A model of the rows whose covariance is low-rank plus diagonal. It weighs each cell.

    Attributes:
        columns: The posterior of each column's loadings, mean and noise level.
        row_prior: The prior on a row's factors.
        degrees_of_freedom: How many cells the gamma prior on a row's noise weight is worth.
        noise_variance: The noise's variance where the row's and column's noise weights are 1.
        weight_floor: This is added to the variance that each cell's weight stands for.
    """

    columns: Posterior
    row_prior: FactorPrior
    degrees_of_freedom: float
    noise_variance: float
    weight_floor: float = 0.0

    @classmethod
    def fit(
        cls,
        cells: Cells,
        options: FitOptions,
        start: InitialState | None = None,
        weight_floor: float = 0.0,
    ) -> tuple["FactorModel", FactorFit]:
        """Fit the observed cells, with a bias for each column. Also return the solver's record."""
        rows, cols = np.nonzero(~cells.gaps)
        weights = None if cells.weights is None else cells.weights[rows, cols].temper(weight_floor)
        shape = len(cells), cells.width
        xp = device_namespace(options.device)
        entries = by_row_and_column(rows, cols, cells.values[rows, cols], shape, 1.0, xp, weights)
        biases = None, np.zeros(cells.width)
        start = start or InitialState.of_biases(biases, 1.0, entries, ([], []))
        fit = learn_factors(entries, ([], []), start, options)
        found = fit.factorisation
        dof = found.rows.degrees_of_freedom
        model = cls(
            found.cols.posterior(), found.rows.prior, dof, found.noise_variance, weight_floor
        )
        return model, fit

    @property
    def name(self) -> str:
        return f"a factor model of rank {self.columns.rank}"

    def _infer_rows(self, cells: Cells) -> Posterior:
        weights = None if cells.weights is None else cells.weights.temper(self.weight_floor)
        entries = compress_rows(cells.values, weights)
        dof = self.degrees_of_freedom
        return folded_in(entries, [], self.row_prior, dof, self.columns, self.noise_variance)

    def _signals(self, factors: Floats) -> Floats:
        means = self.columns.means
        return factors[:, :-1] @ means[:, :-1].T + means[:, -1]

    def _noise_variances(self, rows: Posterior) -> Floats:
        return self.noise_variance / np.outer(rows.noise_weights, self.columns.noise_weights)

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        rows = cells.derive(self, lambda: self._infer_rows(cells))
        means = self._signals(rows.means)
        if not with_variance:
            return means[None]
        return np.stack([means, rows.all_variances(self.columns) + self._noise_variances(rows)])

    def draw(self, cells: Cells, rng: np.random.Generator) -> Floats:
        rows = cells.derive(self, lambda: self._infer_rows(cells))
        signals = self._signals(rows.draws(rng))
        return signals + np.sqrt(self._noise_variances(rows)) * rng.standard_normal(signals.shape)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        check_factors(self.columns, self.row_prior, columns)


def check_factors(posterior: Posterior, row_prior: FactorPrior, columns: int) -> None:
    """Check that the `posterior` of so many columns has the rank of the rows' prior."""
    rank = len(row_prior.intercept) - row_prior.has_bias
    posterior.check_shapes(columns, rank)
    row_prior.check_shapes(rank, [])


def compress_rows(table: Floats, weights: Floats | None) -> CompressedRows:
    """Return a table's observed cells by row, with any of their weights."""
    rows, cols = np.nonzero(~np.isnan(table))
    kept = None if weights is None else weights[rows, cols]
    return CompressedRows.from_entries(rows, cols, table[rows, cols], 1.0, len(table), kept)
