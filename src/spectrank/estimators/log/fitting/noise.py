"""Choosing how a log's values scatter about the model: as Gaussians, as counts, or as 0 and 1."""

from typing import NamedTuple

from ....checks import Floats
from ....losses import Likelihood
from ....operators.terms.observed import Observed
from ....selection import HeldOut
from ....selection.likelihoods import possible_likelihood, try_likelihood
from ....solvers.options import FitOptions
from ....tables.bounds import NO_LIMITS
from ..biases import fit_biases_under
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


def possible_for(entries: Observed) -> Likelihood | None:
    """Return the `possible_likelihood` of the values."""
    return possible_likelihood(
        lambda function: entries.summed(lambda cells: function(cells.values)), *entries.extent
    )


def choose_noise(
    plain: Validated, possible: Likelihood | None, entries: Observed, options: FitOptions
) -> Validated:
    """Return the model under any `possible` likelihood, unless the Gaussian one clearly beats it.

    `entries` are those of the Gaussian problem, with their weights as they were given.
    """

    def attempt(likelihood: Likelihood, count: int) -> tuple[Validated, HeldOut, Floats]:
        tried = _under(likelihood, plain.problem, entries)
        found = validate(tried, options.within(f"counts-{count}"))
        return Validated(tried, found), found.held_out, found.held_out.variances[:, 0]

    theirs = plain.validation.held_out.clipped(*plain.problem.limits)
    trial = try_likelihood(possible, theirs, attempt)
    return plain if trial is None or trial.loses_to(theirs) else trial.fit
