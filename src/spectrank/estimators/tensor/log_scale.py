"""A second fit to a tensor of positive amounts, on a log scale, for the sake of small ones."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ...checks import Floats
from ...errors import logger
from ...losses import SQUARED
from ...selection import Candidate, HeldOut, run_labels, stacked
from ...solvers.options import FitOptions
from ...tables.amounts import Amounts
from .fitting import ScaledFill, TensorProblem
from .learning import FitSummary, WeightedFills

_MOST_VALUES = 4000  # Enough to tell an amount.
_CLOSE = 0.1  # A fit whose logarithms err by less on average serves small amounts well enough.
_MOST_VARIANCE, _REACH = 4.0, 2.0  # Of a logarithm; and in its standard deviations.
_HIGHEST = math.log(3)  # Above the greatest value, so that no extrapolation can explode.


def amounts_of(problem: TensorProblem) -> Amounts:
    """Judge the observed values as one column."""
    values = problem.numbers[problem.seen]
    some = np.append(values[:: 1 + len(values) // _MOST_VALUES], values.min())
    return Amounts.of(some.astype(float)[:, None], [None])


def on_log_scale(
    problem: TensorProblem, plain: ScaledFill, amounts: Amounts, options: FitOptions
) -> ScaledFill | None:
    """Return a fill of the logs of the values less their origin, or None if `plain` will do.

    It stacks a fit to those logs with the plain fit, which is held to the range that they allow.
    Its held-out record is in the data's units.
    """
    origin, is_sure, held_out = amounts.origins.item(), amounts.is_sure.item(), plain.held_out
    if math.isnan(origin) or not len(held_out):
        return None
    theirs = plain.scaling.inverse(plain.values)
    actual = np.log(held_out.actual - origin)
    least = float(problem.numbers[problem.seen].min()) - origin

    def logs(values: Floats) -> Floats:
        return np.log(np.maximum(values - origin, least / 1000))

    if theirs.min() > origin and not (
        is_sure and np.abs(logs(held_out.predicted) - actual).mean() > _CLOSE
    ):
        return None
    logger.info("learning again, on a log scale")
    numbers = logs(np.where(problem.seen, problem.numbers, least + origin).astype(float))
    logged = problem.holding(numbers)
    fit = logged.gaussian(options)
    deviations = fit.scaling.scales * fit.error_scales * fit.calibration.quantile(0.9) / ndtri(0.95)

    def both(medians: Floats, deviations: Floats, others: Floats) -> list[Floats]:
        means = medians + np.minimum(deviations**2, _MOST_VARIANCE) / 2
        held = np.clip(logs(others), means - _REACH * deviations, means + _REACH * deviations)
        return [np.minimum(each, numbers.max() + _HIGHEST) for each in (means, held)]

    def record(predicted: Floats) -> HeldOut:
        return replace(held_out, predicted=origin + np.exp(predicted))

    tested = both(fit.held_out.predicted, deviations.take(problem.cells), held_out.predicted)
    if not is_sure and held_out.clearly_beats(record(tested[0])):
        return None
    ours, held = (Candidate(at, record(each)) for at, each in enumerate(tested))
    kept = stacked(
        [held], ours, run_labels(problem.cells, numbers.shape, problem.runs), options.seed
    )
    fills = both(fit.scaling.inverse(fit.values), deviations, theirs)
    weights = np.array([weight for _, weight in kept])
    names = (
        f"on a log scale, {fit.summary.description}",
        f"as they are, {plain.summary.description}",
    )
    summary = FitSummary(
        "; ".join(f"{weight:.0%} " * (len(kept) > 1) + names[each.fits] for each, weight in kept),
        plain.summary.n_iter + fit.summary.n_iter,
        plain.summary.converged and fit.summary.converged,
    )
    fills, tested = ([each[candidate.fits] for candidate, _ in kept] for each in (fills, tested))
    blend = logged.from_means(WeightedFills(weights, fills, tested, summary), SQUARED)
    return blend._replace(held_out=record(blend.held_out.predicted))
