"""Fitting the learned default with entries held out, and checking its refit against that."""

import math
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ....checks import Floats
from ....errors import logger
from ....losses import SQUARED, Likelihood, Loss
from ....operators.entries import cell_hashes
from ....operators.terms.observed import EntryGroup, Observed
from ....result import Result
from ....selection import HeldOut, entry_folds, is_setback
from ....selection.exactness import looks_exact
from ....selection.likelihoods import scored_by
from ....solvers.learned.initial_state import InitialState
from ....solvers.learned.rank_selection import SMALL, FactorFit
from ....solvers.learned.sites import Sites, shift_of
from ....solvers.options import FitOptions
from ...penalised.tuning import Choice
from ..biases import Biases
from ..factor_posterior import FactorPosterior, Patterns, SideFeatures, learn_posterior

_MOST_FOLDS = 3  # Each is a whole fit with its own search for the rank, so fewer than a penalty's.
_NOISIER = 4  # A refit whose noise has grown less than this is spared a pass over the entries.
_PRECISION = 1e-6  # The factor model fits noiseless values far better than this.
_SHIFT_CELLS = 200_000  # Enough for one small correction.


class CompletionProblem(NamedTuple):
    """A log's entries, ridge biases, side features and support limits.

    With `learn_biases` the factor model only starts from those biases. Otherwise they are fixed.
    Under a `likelihood` they are on the scale of its link. Without one, any weights should have a
    mean of about 1, and `equal_noise` gives every row and column the same noise.
    """

    entries: Observed
    biases: Biases
    learn_biases: bool
    features: SideFeatures
    limits: tuple[float, float]
    likelihood: Likelihood | None = None
    equal_noise: bool = False

    @property
    def loss(self) -> Loss:
        return self.likelihood or SQUARED

    def on(self, entries: Observed) -> "CompletionProblem":
        """Return the problem for other entries, with the biases fitted to them."""
        return self._replace(entries=entries, biases=self.biases.refitted(entries, self.loss))

    @property
    def offsets(self) -> Biases:
        """These are taken off the values before the factors see them: the biases, or the mean."""
        if not self.learn_biases:
            return self.biases
        return Biases.zeros(self.entries.shape)._replace(mean=self.biases.mean)

    def unit(self) -> float:
        """Return the root mean square of what the factors must explain, or 1 on a link's scale."""
        if self.likelihood:
            return 1.0
        return math.sqrt(self.offsets.rss(self.entries) / self.entries.size) or 1.0

    def fit(
        self, start: InitialState | None, options: FitOptions, patterns: Patterns = (None, None)
    ) -> tuple[FactorPosterior, FactorFit, float]:
        """Return the posterior, the fit that reached it, and the unit that it works in."""
        offsets, unit = self.offsets, self.unit()
        scaled, sites = self.entries, None
        if self.likelihood:
            z = np.array([self.biases.mean])
            precision = float(self.likelihood.hessian(z, self.likelihood.mean(z))[0])
            fixed = offsets.mean + offsets.rows, offsets.cols
            sites = Sites(self.likelihood, fixed, precision * scaled.total_weight)
        else:
            scaled = scaled.valued(lambda cells: offsets.residuals(cells) / unit)
        first = Biases(0.0, self.biases.rows / unit, self.biases.cols / unit, self.biases.shrinkage)
        origin = start or (first if self.learn_biases else None)
        return *learn_posterior(
            scaled, origin, self.features, options, self.equal_noise, sites, patterns
        ), unit


class FactorValidation(NamedTuple):
    """The factor model's results on the folds.

    Attributes:
        held_out: Its predictions and their two components of variance, in the data's units.
            Under a likelihood the variances are on the scale of its link.
        start: Where the first fold's fit ended, if there was one.
        needs_rival: Whether a convex penalty stands a chance against it.
        patterns: The first fold's features of which cells were seen.
    """

    held_out: HeldOut
    start: InitialState | None
    needs_rival: bool
    patterns: Patterns = None, None

    @property
    def is_exact(self) -> bool:
        return looks_exact(self.held_out, _PRECISION)

    def loses_to(self, rival: Choice, likelihood: Likelihood | None) -> bool:
        """Say whether a tuned penalty is clearly better, on the folds that both were scored on."""
        if not rival.held_out:
            return True
        ours = self.held_out
        theirs = replace(ours, predicted=ours.actual + rival.held_out.residuals[: len(ours)])
        return (scored_by(likelihood, theirs) if likelihood else theirs).clearly_beats(ours)


def validate(problem: CompletionProblem, options: FitOptions) -> FactorValidation:
    """Fit the factor model on each fold, and score it on the rest."""
    folds: list[FactorValidation] = []
    for train, rest in islice(entry_folds(problem.entries, options.seed), _MOST_FOLDS):
        logger.info("learning from %d values, with the rest held out", train.size)
        folds.append(options.in_stage(f"fold-{len(folds)}", partial(_fold, problem, train, rest)))
        logger.info("learning: held-out RMSE %.4g", folds[-1].held_out.rmse)
        if folds[0].is_exact:
            break
    start = folds[0].start if folds else None
    needs_rival = problem.entries.size < SMALL or any(fold.needs_rival for fold in folds)
    held_out = HeldOut.joined(fold.held_out for fold in folds)
    held_out = scored_by(problem.likelihood, held_out) if problem.likelihood else held_out
    needs_rival = needs_rival or bool(start and not start.rank)
    return FactorValidation(
        held_out, start, needs_rival, folds[0].patterns if folds else (None, None)
    )


def _fold(
    problem: CompletionProblem, train: Observed, rest: Observed, options: FitOptions
) -> FactorValidation:
    problem, likelihood = problem.on(train), problem.likelihood
    (posterior, fit, unit), offsets = problem.fit(None, options), problem.offsets

    def scores(cells: EntryGroup) -> Floats:
        rows, cols, actual = cells.rows, cells.cols, cells.values
        predicted = offsets.at(rows, cols) + unit * posterior.means(rows, cols)
        variances = posterior.variance_components(rows, cols) * unit**2
        if likelihood:
            predicted = likelihood.posterior_mean(predicted, variances[:, 0])
        return np.column_stack([actual, predicted, cells.weighted(np.ones(len(rows))), variances])

    actual, predicted, weights, *variances = rest.listed(scores).T
    held_out = HeldOut(actual, predicted, np.column_stack(variances))
    held_out = replace(held_out, weights=weights) if rest.is_weighted else held_out
    patterns = posterior.rows.design.pattern, posterior.cols.design.pattern
    return FactorValidation(held_out, fit.factorisation.position(), fit.at_rank_limit, patterns)


def link_shift(problem: CompletionProblem, posterior: FactorPosterior) -> float:
    """Return what to add on the scale of the link, for unseen cells to have the right mean."""
    if (likelihood := problem.likelihood) is None:
        return 0.0
    offsets, cut = problem.offsets, min(_SHIFT_CELLS / problem.entries.size, 1.0) * 2.0**64

    def sums(cells: EntryGroup) -> Floats:
        rows, cols, y, _ = cells = cells.take(cell_hashes(cells.rows, cells.cols, 0) <= cut)
        z = offsets.at(rows, cols) + posterior.means(rows, cols)
        variances = posterior.variance_components(rows, cols)[:, 0]
        return likelihood.optimism(z, variances, y, cells.weighted(np.ones(len(y))))

    return shift_of(problem.entries.summed(sums))


class Refit(NamedTuple):
    """The factor model as fitted to all the entries, in multiples of `unit`."""

    posterior: FactorPosterior
    result: Result
    unit: float
    setback: tuple[float, float] | None
    """If it is far worse than the validated fit, these are that one's squared error and its own."""


def refitted(
    problem: CompletionProblem, validation: FactorValidation, options: FitOptions
) -> Refit:
    """Go on from the first fold's fit with all the entries, and check that nothing was lost.

    Offering new directions can lose a weak one that the fold had found, so then it tries without.
    """
    start, offsets = validation.start, problem.offsets

    def learn(options: FitOptions) -> tuple[FactorPosterior, Result, float]:
        logger.info("learning from all %d values", problem.entries.size)
        posterior, fit, unit = problem.fit(start, options, validation.patterns)
        return posterior, fit.result, unit

    def checked(name: str, options: FitOptions) -> Refit:
        posterior, result, unit = options.in_stage(name, learn)
        is_steady = start is None or posterior.noise_variance < _NOISIER * start.noise_variance
        if is_steady or problem.likelihood:
            return Refit(posterior, result, unit, None)

        def rss(cells: EntryGroup) -> float:
            residuals = offsets.residuals(cells) / unit
            return float(
                np.sum(cells.weighted((residuals - posterior.means(cells.rows, cells.cols)) ** 2))
            )

        errors = (
            validation.held_out.mse / unit**2,
            problem.entries.summed(rss) / problem.entries.size,
        )
        return Refit(posterior, result, unit, errors if is_setback(*errors) else None)

    first = checked("learn", options)
    if first.setback is None or start is None or not start.rank:
        return first
    second = checked("learn-again", replace(options, max_rank=start.rank))
    return first if second.setback and second.setback > first.setback else second
