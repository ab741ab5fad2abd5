"""The default for logs: factors, biases and noise under learned priors."""

from dataclasses import dataclass, replace

import numpy as np

from ...checks import Floats, Integers
from ...kernels.arrays import on_host, to_device_of
from ...kernels.sparse import CompressedRows, Pair
from ...operators.terms.observed import Observed
from ...solvers.learned.factor_prior import FactorPrior, PrincipalComponents
from ...solvers.learned.initial_state import InitialState
from ...solvers.learned.pattern_features import PatternFeatures
from ...solvers.learned.posterior import Posterior
from ...solvers.learned.rank_selection import FactorFit, learn_factors
from ...solvers.learned.side_update import SideUpdate, folded_in
from ...solvers.learned.sites import Sites
from ...solvers.options import FitOptions
from ...storage.records import stored
from .biases import Biases

_COLD_START_STEPS = 12  # Of EM for one small regression, which has settled by then.

SideFeatures = tuple[Floats, Floats]
"""These are the rows' and the columns' features, each of shape (ids + 1 for unseen, features)."""

Patterns = tuple[PatternFeatures | None, PatternFeatures | None]
"""These are any of the rows' and the columns' that have been found already."""

_Components = tuple[PrincipalComponents, PrincipalComponents]


@stored("prior_design", "pattern components")
@dataclass(frozen=True, eq=False)
class PriorDesign:
    """The map from one side's entries and side features to the regressors of its prior.

    `components` reduces each of the two groups: the `pattern` features, and the caller's.
    """

    pattern: PatternFeatures
    components: _Components

    @classmethod
    def fit(
        cls, entries: Pair, features: Floats, seed: int, earlier: PatternFeatures | None
    ) -> tuple["PriorDesign", list[Floats]]:
        """Return the map, and the design matrices that it gives for these `entries`."""
        pattern, own = PatternFeatures.fit(entries, seed, earlier)
        groups = own, to_device_of(own, features[: len(own)])
        components = PrincipalComponents.fit(groups[0]), PrincipalComponents.fit(groups[1])
        return cls(pattern, components), _designs(components, groups)


def _designs(components: _Components, groups: tuple[Floats, Floats]) -> list[Floats]:
    return [pca(group) for pca, group in zip(components, groups, strict=True) if pca.loadings.size]


@stored("fitted_side", "posterior design prior degrees_of_freedom")
@dataclass(frozen=True, eq=False)
class FittedSide:
    """All that was learned of the rows, or of the columns.

    `posterior` covers each id and then an unseen one. The rest is the prior, for folding in new
    ids: see `SideParameters`.
    """

    posterior: Posterior
    design: PriorDesign
    prior: FactorPrior
    degrees_of_freedom: float

    @classmethod
    def of(cls, side: SideUpdate, design: PriorDesign, features: Floats) -> "FittedSide":
        """Finish a side. Ids with no entries get a regression on counts and side features alone."""
        count, free = len(side.means), len(side.prior.covariance)
        counts = np.pad(on_host(side.counts), (0, len(features) - count))
        cold, log_counts = np.flatnonzero(counts == 0), design.pattern.log_counts(counts)
        components = PrincipalComponents.fit(log_counts[:count]), design.components[1]
        designs = _designs(components, (log_counts, features))
        fitted, means = [each[:count] for each in designs], on_host(side.means)[:, :free]
        prior = FactorPrior.centred(side.prior.has_bias, side.prior.covariance, fitted)
        for _ in range(_COLD_START_STEPS if free else 0):
            prior = prior.m_step(fitted, means, side.summed_covariance, 1e-9)[0]
        cold_means = np.zeros((len(cold), side.means.shape[1]))
        cold_means[:, :free] = prior.means([each[cold] for each in designs], len(cold))
        order = np.arange(len(counts))
        order[cold] = count + np.arange(len(cold))
        guessed = Posterior.of(cold_means, prior.covariance, np.ones(len(cold)))
        both = side.posterior().joined(guessed)
        return cls(both.take(order), design, side.prior, side.degrees_of_freedom)

    def check_shapes(self, ids: int, rank: int, others: int) -> None:
        """Check a side of so many `ids`, which was fitted against so many `others`."""
        groups = self.design.components
        self.posterior.check_shapes(ids + 1, rank)
        self.design.pattern.check_shapes(others, len(groups[0].mean))
        for group in groups:
            group.check_shapes()
        widths = [group.loadings.shape[1] for group in groups if group.loadings.size]
        self.prior.check_shapes(rank, widths)


@stored("factor_posterior", "rows cols noise_variance")
@dataclass(frozen=True, eq=False)
class FactorPosterior:
    """The variational posterior of a biased factor model of a log (Lim and Teh, 2007).

    It is fitted to values that were scaled to about unit size, and answers in those units.
    Under a likelihood it answers on the scale of the link.
    """

    rows: FittedSide
    cols: FittedSide
    noise_variance: float

    def means(self, rows: Integers, cols: Integers) -> Floats:
        """Return the posterior mean of each cell `(rows[i], cols[i])`."""
        left, right = self.rows.posterior.means[rows], self.cols.posterior.means[cols]
        return np.vecdot(left[:, :-1], right[:, :-1]) + left[:, -1] + right[:, -1]

    def variance_components(self, rows: Integers, cols: Integers) -> Floats:
        """Return the variance of each cell's noiseless value and of its noise, as two columns."""
        left, right = self.rows.posterior, self.cols.posterior
        noises = self.noise_variance / (left.noise_weights[rows] * right.noise_weights[cols])
        return np.column_stack([left.variances(rows, right, cols), noises])

    def new_rows(self, entries: CompressedRows, features: Floats, sites: Sites | None) -> Posterior:
        """Return the posteriors of rows that were not in the fit."""
        own, cols, pattern = self.rows, self.cols.posterior, self.rows.design.pattern
        absent = len(cols.moments) - len(pattern.projection)
        pattern = replace(pattern, projection=np.pad(pattern.projection, ((0, absent), (0, 0))))
        designs = _designs(own.design.components, (pattern(entries), features))
        dof = own.degrees_of_freedom
        return folded_in(entries, designs, own.prior, dof, cols, self.noise_variance, sites)


def learn_posterior(
    scaled: Observed,
    start: InitialState | Biases | None,
    features: SideFeatures,
    options: FitOptions,
    equal_noise: bool = False,
    sites: Sites | None = None,
    patterns: Patterns = (None, None),
) -> tuple[FactorPosterior, FactorFit]:
    """Fit from an earlier fit's position, from biases, or from None for a model with no biases.

    With `equal_noise` or `sites`, the rows and the columns have no noise weights. Any `patterns`
    are from the earlier fit.
    """
    entries = scaled.compressed(options.device)
    by_row, row_designs = PriorDesign.fit(entries, features[0], options.seed, patterns[0])
    by_col, col_designs = PriorDesign.fit(
        (entries[1], entries[0]), features[1], options.seed, patterns[1]
    )
    designs = row_designs, col_designs
    if isinstance(start, InitialState):
        start = start.to_device_of(entries[0]).with_designs(designs)
    elif start is None:
        start = InitialState.of_biases(
            (None, None), 1.0 if sites else scaled.mean_square(), entries, designs
        )
    else:
        noise_variance = 1.0 if sites else start.rss(scaled) / scaled.size
        start = InitialState.of_biases((start.rows, start.cols), noise_variance, entries, designs)
    start = start.with_equal_noise() if equal_noise or sites else start
    fit = learn_factors(entries, designs, start, options, sites)
    rows = FittedSide.of(fit.factorisation.rows, by_row, features[0])
    cols = FittedSide.of(fit.factorisation.cols, by_col, features[1])
    return FactorPosterior(rows, cols, 1.0 if sites else fit.factorisation.noise_variance), fit
