"""Models of a table of counts, or of zeros and ones, which are low-rank on the scale of a link.

Like the other models, they take standardised columns and answer in them.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...checks import Floats, Integers
from ...kernels.devices import device_namespace
from ...kernels.sparse import by_row_and_column
from ...losses import Likelihood
from ...operators.terms.misfit import Misfit
from ...selection.likelihoods import discrete_draws, shift_of
from ...solvers.learned.factor_prior import FactorPrior
from ...solvers.learned.initial_state import InitialState
from ...solvers.learned.posterior import Posterior
from ...solvers.learned.rank_selection import FactorFit, learn_factors
from ...solvers.learned.side_update import folded_in
from ...solvers.learned.sites import Sites
from ...solvers.options import FitOptions
from ...storage.records import stored
from ..penalised.row_ridge import RowRidge, reweighted
from .weights import CellWeights, by_row

if TYPE_CHECKING:
    from .candidates import PreparedRows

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

    def values(self, table: Floats) -> Floats:
        """Return standardised cells in their own units, held to the support against rounding."""
        return np.clip(self.means + self.scales * table, *self.likelihood.support)

    def standardised(self, means: Floats, log_variances: Floats | float) -> Floats:
        """Return the means and the variances of values, along a first axis."""
        variances = means * (1 - means)
        if math.isinf(self.likelihood.support[1]):
            excess = (1 + self.dispersion) * np.exp(np.minimum(log_variances, 10)) - 1
            variances = means * (1 + excess * means)
        return np.stack([(means - self.means) / self.scales, variances / self.scales**2])


@stored("linked_factors", "link offset columns row_prior shift")
@dataclass(frozen=True, eq=False)
class LinkedFactors:
    """A factor model on the scale of a link, with a bias for each row and column beside `offset`.

    Its methods are those of `MixtureModel`. Predictions are raised by `shift` on that scale.
    """

    link: Link
    offset: float
    columns: Posterior
    row_prior: FactorPrior
    shift: float = 0.0

    @classmethod
    def fit(
        cls,
        link: Link,
        table: Floats,
        weights: CellWeights | None,
        start: InitialState | None,
        options: FitOptions,
    ) -> tuple["LinkedFactors", FactorFit]:
        y, likelihood, seen = link.values(table), link.likelihood, ~np.isnan(table)
        cells, shape, xp = np.nonzero(seen), (len(y), y.shape[1]), device_namespace(options.device)
        own = np.ones(len(cells[0])) if weights is None else weights.given[cells]
        entries = by_row_and_column(
            cells[0], cells[1], y[cells], shape, 1.0, xp, None if weights is None else own
        )
        high = likelihood.support[1]
        mean = likelihood.interior(float(np.average(y[cells], weights=own))).reshape(1)
        offset = likelihood.link(mean)

        def biases(axis: int) -> Floats:
            # Each starts from its own mean, as if it had a few more values like the rest.
            prior = 2 / min(float(mean[0]), high - float(mean[0]), 1.0)
            sums, counts = np.nansum(y, axis) + prior * mean, seen.sum(axis) + prior
            return likelihood.link(sums / counts) - offset

        start = start or InitialState.of_biases((biases(1), biases(0)), 1.0, entries, ([], []))
        information = float(likelihood.hessian(offset, mean)[0] * own.sum())
        sites = Sites(likelihood, (np.full(shape[0], offset[0]), np.zeros(shape[1])), information)
        fit = learn_factors(entries, ([], []), start.with_equal_noise(), options, sites)
        rows, columns = fit.factorisation.rows, fit.factorisation.cols.posterior()
        model = cls(link, float(offset[0]), columns, rows.prior)
        some = slice(None, None, 1 + table.size // _SHIFT_CELLS)
        z, variances = (x[seen[some]] for x in model._on_link(rows.posterior().take(some)))
        given = np.ones(len(z)) if weights is None else weights.given[some][seen[some]]
        shift = shift_of(likelihood.optimism(z, variances, y[some][seen[some]], given))
        return cls(link, model.offset, columns, rows.prior, shift), fit

    def _row_posterior(self, table: Floats, weights: CellWeights | None) -> Posterior:
        entries = by_row(self.link.values(table), None if weights is None else weights.given)
        offsets = np.full(len(table), self.offset), np.zeros(table.shape[1])
        sites = Sites(self.link.likelihood, offsets)
        return folded_in(entries, [], self.row_prior, math.inf, self.columns, 1.0, sites)

    def _sums(self, rows: Floats) -> Floats:
        cols = self.columns.means
        return rows[:, :-1] @ cols[:, :-1].T + rows[:, -1:] + cols[:, -1] + self.offset + self.shift

    def _on_link(self, rows: Posterior) -> tuple[Floats, Floats]:
        return self._sums(rows.means), rows.all_variances(self.columns)

    def means_and_log_variances(self, table: Floats, weights: CellWeights | None) -> Floats:
        """Return each value's mean in its own units, and the variance on the scale of the link."""
        z, variances = self._on_link(self._row_posterior(table, weights))
        return np.stack([self.link.likelihood.posterior_mean(z, variances), variances])

    def conditional_moments(self, rows: "PreparedRows", with_variance: bool) -> Floats:
        return self.link.standardised(*self.means_and_log_variances(rows.table, rows.weights))

    def draws(self, rows: "PreparedRows", rng: np.random.Generator) -> Floats:
        link, table = self.link, rows.table
        means = link.likelihood.mean(self._sums(self._row_posterior(table, None).draws(rng)))
        values = discrete_draws(link.likelihood, means, link.dispersion, rng)
        return (values - link.means) / link.scales

    @property
    def name(self) -> str:
        return f"a factor model of rank {self.columns.rank} on the scale of the link"


@stored("linked_ridge", "link offsets ridge")
@dataclass(frozen=True, eq=False)
class LinkedRidge:
    """A penalised fit on the scale of a link, beside each column's `offsets`.

    Its methods are those of `RowRidge`.
    """

    link: Link
    offsets: Floats
    ridge: RowRidge

    def _moments(self, table: Floats, weights: CellWeights | None) -> Floats:
        seen, link, ridge = ~np.isnan(table), self.link, self.ridge
        precisions = seen * (1.0 if weights is None else weights.given)
        rows = Misfit(link.likelihood, np.nan_to_num(link.values(table)), precisions)
        b = reweighted(rows, self.offsets, ridge.basis, ridge.ridges) * ridge.refit_ratios
        return link.standardised(link.likelihood.mean(self.offsets + b @ ridge.basis.T), 0.0)

    def conditional_means(self, rows: "PreparedRows") -> Floats:
        return self._moments(rows.table, rows.weights)[0]

    def variance_components(self, rows: "PreparedRows", counts: Integers) -> Floats:
        return self._moments(rows.table, rows.weights)[1, ..., None]

    def standardised_draws(self, rows: "PreparedRows", rng: np.random.Generator) -> Floats:
        (means, variances), link = self._moments(rows.table, None), self.link
        values = discrete_draws(link.likelihood, link.values(means), link.dispersion, rng)
        return ((values - link.means) / link.scales - means) / np.sqrt(variances + 1e-300)
