"""Choosing how a log's values scatter about the model: as Gaussians, as counts, or as 0 and 1."""

from typing import NamedTuple

from ...checks import Floats
from ...errors import logger
from ...losses import Likelihood
from ...operators.terms.observed import Observed
from ...selection import HeldOut
from ...selection.likelihoods import FEWEST_COUNTS, as_counts, possible_likelihood
from ...solvers.options import FitOptions
from ...tables.bounds import NO_LIMITS
from .biases import fit_biases_under
from .validation import CompletionProblem, FactorValidation, validate

# With this share of equal values, rows that hold nothing else would fit exactly. Their noise
# weights would then run away, and the rest of the data count for nothing.
_MOSTLY_CONSTANT = 0.8
_SOME_CONSTANT, _COLLAPSED = 0.05, 0.05  # With less, the sign is a noise this far below the error.


class Validated(NamedTuple):
    """A problem, with its factor model's results on the folds."""

    problem: CompletionProblem
    validation: FactorValidation


def _under(
    likelihood: Likelihood, problem: CompletionProblem, entries: Observed
) -> CompletionProblem:
    """Return a Gaussian `problem` under a likelihood, for its `entries` with their own weights."""
    biases = problem.biases
    if biases.is_fitted:
        given = None if problem.learn_biases else biases.shrinkage
        biases = fit_biases_under(likelihood, entries, given)
    return problem._replace(entries=entries, biases=biases, limits=NO_LIMITS, likelihood=likelihood)


def gaussian(problem: CompletionProblem, modal_share: float, options: FitOptions) -> Validated:
    """Validate Gaussian noise, which differs by row and by column unless that would collapse."""
    problem = problem._replace(equal_noise=modal_share >= _MOSTLY_CONSTANT)
    found = validate(problem, options)
    if problem.equal_noise or modal_share < _SOME_CONSTANT or found.start is None:
        return Validated(problem, found)
    if found.start.noise_variance * problem.unit() ** 2 > _COLLAPSED * found.held_out.mse:
        return Validated(problem, found)
    equal = problem._replace(equal_noise=True)
    rival = validate(equal, options.within("equal-noise"))
    is_better = rival.held_out.mse < found.held_out.mse
    return Validated(equal, rival) if is_better else Validated(problem, found)


def possible(entries: Observed) -> Likelihood | None:
    """Return the `possible_likelihood` of the values."""
    return possible_likelihood(
        lambda function: entries.summed(lambda cells: function(cells.values)), *entries.extent
    )


def or_counts(plain: Validated, entries: Observed, options: FitOptions) -> Validated:
    """Return the model of counts, unless the Gaussian one clearly beats it.

    `entries` are those of the Gaussian problem, with their weights as they were given.
    """
    problem, theirs = plain.problem, plain.validation.held_out
    if len(theirs) < FEWEST_COUNTS:
        return plain
    logger.info("trying the values as counts")

    def attempt(likelihood: Likelihood, count: int) -> tuple[Validated, HeldOut, Floats]:
        tried = _under(likelihood, problem, entries)
        found = validate(tried, options.within(f"counts-{count}"))
        return Validated(tried, found), found.held_out, found.held_out.variances[:, 0]

    counts, _, is_beaten = as_counts(theirs.clipped(*problem.limits), attempt)
    return plain if is_beaten else counts
