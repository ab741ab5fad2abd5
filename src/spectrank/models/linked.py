"""Models of counts, or of zeros and ones, which are low-rank on the scale of a link.

Like the other models, they take standardised columns and answer in them. A cell's weight counts as
so many observations.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..checks import Floats
from ..kernels.devices import device_namespace
from ..kernels.sparse import by_row_and_column
from ..losses import Likelihood
from ..operators.terms.misfit import Misfit
from ..solvers.learned.factor_prior import FactorPrior
from ..solvers.learned.initial_state import InitialState
from ..solvers.learned.posterior import Posterior
from ..solvers.learned.rank_selection import FactorFit, learn_factors
from ..solvers.learned.side_update import folded_in
from ..solvers.learned.sites import Sites, shift_of
from ..solvers.options import FitOptions
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from .factors import check_factors, compress_rows
from .model import Model, standard_scores
from .row_ridge import RowRidge, reweighted

_SHIFT_CELLS = 1 << 18  # Enough for one small correction.


@stored("link", "likelihood means scales dispersion")
@dataclass(frozen=True, eq=False)
class Link:
    """A likelihood for a table, with the columns' `means` and `scales` that were taken off it.

    `dispersion` is the counts' variance beyond Poisson's, over their squared mean.
    """

    likelihood: Likelihood
    means: Floats
    scales: Floats
    dispersion: float = 0.0

    def unstandardise(self, table: Floats) -> Floats:
        """Return standardised cells in their own units, held to the support against rounding."""
        return np.clip(self.means + self.scales * table, *self.likelihood.support)

    def moments(self, means: Floats, log_variances: Floats | float) -> Floats:
        """Return the standardised means and variances of values, along a first axis.

        `means` are in the values' own units, and `log_variances` on the scale of the link.
        """
        variances = means * (1 - means)
        if math.isinf(self.likelihood.support[1]):
            excess = (1 + self.dispersion) * np.exp(np.minimum(log_variances, 10)) - 1
            variances = means * (1 + excess * means)
        return np.stack([(means - self.means) / self.scales, variances / self.scales**2])

    def check_shapes(self, columns: int) -> None:
        expect(self, means=(columns,), scales=(columns,))


@stored("linked_factors", "link offset columns row_prior shift")
@dataclass(frozen=True, eq=False)
class LinkedFactors(Model):
    """A factor model on the scale of a link, with a bias for each row and column beside `offset`.

    Predictions are raised by `shift` on that scale, which undoes the optimism of the fit.
    """

    link: Link
    offset: float
    columns: Posterior
    row_prior: FactorPrior
    shift: float = 0.0

    @classmethod
    def fit(
        cls, link: Link, cells: Cells, options: FitOptions, start: InitialState | None = None
    ) -> tuple["LinkedFactors", FactorFit]:
        """Fit the observed cells. Also return the solver's record."""
        y = link.unstandardise(cells.values)
        seen = ~cells.gaps
        rows, cols = np.nonzero(seen)
        weights = np.ones(y.shape) if cells.weights is None else cells.weights.given
        given = None if cells.weights is None else weights[seen]
        xp = device_namespace(options.device)
        entries = by_row_and_column(rows, cols, y[seen], (len(y), cells.width), 1.0, xp, given)
        likelihood = link.likelihood
        mean = likelihood.interior(float(np.average(y[seen], weights=given))).reshape(1)
        offset = float(likelihood.link(mean)[0])
        biases = _start_biases(likelihood, y, mean, 1), _start_biases(likelihood, y, mean, 0)
        start = start or InitialState.of_biases(biases, 1.0, entries, ([], []))
        information = float(likelihood.hessian(np.array([offset]), mean)[0] * weights[seen].sum())
        sites = Sites(likelihood, (np.full(len(y), offset), np.zeros(cells.width)), information)
        fit = learn_factors(entries, ([], []), start.with_equal_noise(), options, sites)
        found = fit.factorisation
        model = cls(link, offset, found.cols.posterior(), found.rows.prior)
        shift = model._measure_shift(found.rows.posterior(), y, weights)
        return replace(model, shift=shift), fit

    def _measure_shift(self, rows: Posterior, y: Floats, weights: Floats) -> float:
        some = slice(None, None, 1 + y.size // _SHIFT_CELLS)
        seen = ~np.isnan(y[some])
        z, variances = self._on_link(rows.take(some))[:, seen]
        optimism = self.link.likelihood.optimism(z, variances, y[some][seen], weights[some][seen])
        return shift_of(optimism)

    @property
    def name(self) -> str:
        return f"a factor model of rank {self.columns.rank} on the scale of the link"

    def _infer_rows(self, cells: Cells) -> Posterior:
        weights = None if cells.weights is None else cells.weights.given
        entries = compress_rows(self.link.unstandardise(cells.values), weights)
        offsets = np.full(len(cells), self.offset), np.zeros(cells.width)
        sites = Sites(self.link.likelihood, offsets)
        return folded_in(entries, [], self.row_prior, math.inf, self.columns, 1.0, sites)

    def _signals(self, rows: Floats) -> Floats:
        cols = self.columns.means
        return rows[:, :-1] @ cols[:, :-1].T + rows[:, -1:] + cols[:, -1] + self.offset + self.shift

    def _on_link(self, rows: Posterior) -> Floats:
        return np.stack([self._signals(rows.means), rows.all_variances(self.columns)])

    def _rows_of(self, cells: Cells) -> Posterior:
        return cells.derive(self.columns, lambda: self._infer_rows(cells))

    def means_and_log_variances(self, cells: Cells) -> Floats:
        """Return each value's mean in its own units, and the variance on the scale of the link."""
        z, variances = self._on_link(self._rows_of(cells))
        return np.stack([self.link.likelihood.posterior_mean(z, variances), variances])

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        return self.link.moments(*self.means_and_log_variances(cells))

    def draw_scores(self, cells: Cells, rng: np.random.Generator) -> Floats:
        """Draw Gaussian scores, which go together in a row as far as its factors are in doubt."""
        rows = self._rows_of(cells)
        z, log_variances = self._on_link(rows)
        shared = standard_scores(self._signals(rows.draws(rng)), z, log_variances)
        means = self.link.likelihood.posterior_mean(z, log_variances)
        slopes = means * (1 - means / self.link.likelihood.support[1])
        variances = self.link.moments(means, log_variances)[1] * self.link.scales**2
        shares = np.minimum(slopes**2 * log_variances / (variances + 1e-300), 1)
        return np.sqrt(shares) * shared + np.sqrt(1 - shares) * rng.standard_normal(z.shape)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        self.link.check_shapes(columns)
        check_factors(self.columns, self.row_prior, columns)


def _start_biases(likelihood: Likelihood, y: Floats, mean: Floats, axis: int) -> Floats:
    """Start each row or column from its own mean, as if it had a few more values like the rest."""
    prior = 2 / min(float(mean[0]), likelihood.support[1] - float(mean[0]), 1.0)
    sums = np.nansum(y, axis) + prior * mean
    counts = np.count_nonzero(~np.isnan(y), axis) + prior
    return likelihood.link(sums / counts) - likelihood.link(mean)


@stored("linked_ridge", "link offsets ridge")
@dataclass(frozen=True, eq=False)
class LinkedRidge(Model):
    """A penalised fit on the scale of a link, beside each column's `offsets`."""

    link: Link
    offsets: Floats
    ridge: RowRidge

    @property
    def name(self) -> str:
        return f"{self.ridge.name} on the scale of the link"

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        likelihood = self.link.likelihood
        basis = self.ridge.basis
        precisions = ~cells.gaps * (1.0 if cells.weights is None else cells.weights.given)
        rows = Misfit(likelihood, np.nan_to_num(self.link.unstandardise(cells.values)), precisions)
        b = reweighted(rows, self.offsets, basis, self.ridge.ridges) * self.ridge.refit_ratios
        return self.link.moments(likelihood.mean(self.offsets + b @ basis.T), 0.0)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        self.link.check_shapes(columns)
        expect(self, offsets=(columns,))
        self.ridge.check_shapes(columns)
