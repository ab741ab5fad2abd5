"""Which likelihoods the values allow, how their predictions are scored, and their intervals."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import gammaln

from .. import checks
from ..checks import Floats
from ..distributions.discrete import bring_inside, total_dispersions
from ..errors import logger
from ..losses import Likelihood, Logistic, Loss, NegativeBinomial, Poisson, Squared
from .scores import HeldOut

T = TypeVar("T")
Summed = Callable[[Callable[[Floats], Any]], Any]
"""It sums a function of the values over any groups that they are kept in."""
Attempt = Callable[[Likelihood, int], tuple[T, HeldOut, Floats | float]]
"""It is given a likelihood and its own number, and fits the folds. It returns that fit, its
held-out predictions of the values, and the variances of their logs."""

_NAMED: dict[str, Loss] = {"squared": Squared(), "logistic": Logistic(), "poisson": Poisson()}
LOSS_NAMES = "auto", "robust", *_NAMED

FEWEST_COUNTS = 100  # Held-out values. Fewer could not show that a likelihood is the wrong one.

_LEAST_SKEWNESS = 0.5  # Counts that are more even than this are as good as Gaussian.
_AT_THE_TOP = 0.01  # With this share at the greatest value, and a few cells, it is a scale's end.
_SMALL_COUNT = 4  # Below this, a column's greatest count is often shared.
_UNLIKE_COLUMNS = 0.15
_DISPERSIONS: list[float] = [0.0, *np.geomspace(1e-5, 1e3, 49).tolist()]
_SLIGHT_EXCESS = 0.15  # With so little variance above their mean, counts are as good as Poisson.
_MOST_COUNTS = 20_000  # Ample for one parameter.
_MOST_ATTEMPTS = 3
_SAME_VARIANCE = 0.3  # A new dispersion is tried if it changes the log of a variance by more.


def named_loss(loss: object) -> Loss | None:
    """Return the loss that an estimator's `loss` forces, or None for "auto" and "robust"."""
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str):
        raise TypeError(f"loss must be a name or a loss such as Huber(1.0), got {loss!r}")
    return _NAMED.get(checks.choice("loss", loss.lower(), LOSS_NAMES))


def loss_in_words(loss: Loss, suspects: int) -> str:
    """Return what follows a model's description, which is nothing for plain squared error."""
    words = "" if loss == Squared() else f", under the loss {loss!r}"
    left_out = f", without {suspects:,} suspect value{'s' * (suspects > 1)}"
    return words + left_out if suspects else words


def possible_likelihood(summed: Summed, least: float, greatest: float) -> Likelihood | None:
    """Return `Logistic` for zeros and ones, `Poisson` for what may be counts, and otherwise None.

    Counts are whole, lean to the right, and do not pile up at their `greatest`, as ratings do.
    """
    if not 0 <= least < greatest or least % 1 or greatest % 1:
        return None

    def tally(values: Floats) -> Floats:
        x = values / greatest
        counts = len(x), np.count_nonzero(values != np.rint(values)), np.count_nonzero(x == 1)
        return np.array([*counts, x.sum(), x @ x, (x * x) @ x])

    size, fractional, at_top, *sums = summed(tally)
    if fractional:
        return None
    if greatest == 1:
        return Logistic()
    mean, second, third = np.array(sums) / size
    central_third = third - 3 * mean * second + 2 * mean**3
    leans = central_third > _LEAST_SKEWNESS * max(second - mean**2, 0) ** 1.5
    return Poisson() if leans and at_top <= _AT_THE_TOP * size + 4 else None


def possible_likelihood_of(values: Floats) -> Likelihood | None:
    """Return the `possible_likelihood` of a vector, or of a table's columns with NaN for gaps."""
    seen = values[~np.isnan(values)]
    if not len(seen):
        return None
    found = possible_likelihood(lambda function: function(seen), seen.min(), seen.max())
    if values.ndim == 2 and found == Poisson() and not columns_like_counts(values):
        return None
    return found


def columns_like_counts(numbers: Floats) -> bool:
    """Say whether nearly all columns of whole numbers, with NaN for gaps, look like counts.

    Together they may lean to the right only because their units differ. A column is unlike counts
    if it piles up at its top, is a flag, is rounded to even numbers, or varies too little.
    """
    sizes, means = np.count_nonzero(~np.isnan(numbers), axis=0), np.nanmean(numbers, axis=0)
    variances, thirds = (np.nanmean((numbers - means) ** k, axis=0) for k in (2, 3))
    tops, large = np.nanmax(numbers, axis=0), numbers >= _SMALL_COUNT
    piles = (tops >= _SMALL_COUNT) & ((numbers == tops).sum(axis=0) > _AT_THE_TOP * sizes + 4)
    are_flags = (tops == 1) & (sizes * means**2 / 2 > 2)  # Poisson's would have had some twos.
    are_rounded = (large & (numbers % 2 == 1)).sum(axis=0) < large.sum(axis=0) / 4 - 2
    unlike = piles | are_flags | are_rounded | (variances < means / 2)
    leans = np.median(thirds / variances**1.5) > _LEAST_SKEWNESS / 2
    return bool(leans and unlike.mean() <= _UNLIKE_COLUMNS)


def likeliest_dispersion(held_out: HeldOut, log_variances: Floats | float = 0.0) -> float:
    """Return the negative binomial's 1 / shape under which held-out counts are likeliest."""
    some = slice(None, None, 1 + len(held_out) // _MOST_COUNTS)
    y, means = held_out.actual[some], np.maximum(held_out.predicted[some], 1e-12)
    spreads = np.broadcast_to(log_variances, len(held_out))[some]

    def log_likelihood(dispersion: float) -> float:
        r = 1 / total_dispersions(dispersion, spreads)
        terms = gammaln(y + r) - gammaln(r) - r * np.log1p(means / r) - y * np.log1p(r / means)
        return float(terms.sum())

    return max(_DISPERSIONS, key=log_likelihood) if len(y) else 0.0


def dispersion_under(loss: Loss, held_out: HeldOut, log_variances: Floats | float = 0.0) -> float:
    """Return the `likeliest_dispersion` if `loss` is a likelihood of counts, and otherwise 0."""
    are_counts = isinstance(loss, Likelihood) and math.isinf(loss.support[1])
    return likeliest_dispersion(held_out, log_variances) if are_counts else 0.0


def count_loss(dispersion: float, mean: float) -> Likelihood:
    """Return the likelihood of counts with this `dispersion`, which are about `mean` in size."""
    is_slight = dispersion * mean < _SLIGHT_EXCESS and dispersion < _SLIGHT_EXCESS
    return Poisson() if is_slight else NegativeBinomial(float(f"{1 / dispersion:.2g}"))


def first_dispersion(gaussian: HeldOut) -> tuple[float, float]:
    """Return a guess at the counts' dispersion from a Gaussian model's errors, and their mean."""
    mean = float(gaussian.actual.mean())
    # It is too large a guess, but too small a one would let a few counts rule the fit.
    return likeliest_dispersion(gaussian.clipped(0.1 * mean, math.inf)), mean


class LikelihoodTrial(NamedTuple, Generic[T]):
    """A `fit` under a `likelihood`, with its `held_out` predictions of the values."""

    fit: T
    likelihood: Likelihood
    held_out: HeldOut

    def loses_to(self, gaussian: HeldOut) -> bool:
        """Say whether a Gaussian model's predictions of those values have clearly less deviance."""
        theirs = replace(self.held_out, predicted=gaussian.predicted)
        ours = scored_by(self.likelihood, self.held_out)
        return scored_by(self.likelihood, theirs).clearly_beats(ours)


def try_likelihood(
    possible: Likelihood | None, gaussian: HeldOut, attempt: Attempt[T]
) -> LikelihoodTrial[T] | None:
    """Fit under the `possible` likelihood, if there is one and enough is held out to judge it.

    `gaussian` holds the Gaussian model's held-out predictions, in the data's units. The trial is to
    be preferred to that model unless it `loses_to` it.
    """
    if possible is None or len(gaussian) < FEWEST_COUNTS:
        return None
    if isinstance(possible, Logistic):
        fit, held_out, _ = attempt(possible, 0)
        return LikelihoodTrial(fit, possible, held_out)
    return as_counts(gaussian, attempt)


def as_counts(gaussian: HeldOut, attempt: Attempt[T]) -> LikelihoodTrial[T]:
    """Fit counts, and again until their dispersion is the one that the held-out values show."""
    logger.info("trying the values as counts")
    dispersion, mean = first_dispersion(gaussian)
    for count in range(_MOST_ATTEMPTS):
        loss, before = count_loss(dispersion, mean), dispersion
        fit, held_out, log_variances = attempt(loss, count)
        dispersion = likeliest_dispersion(held_out, log_variances)
        change = abs(math.log((1 + mean * dispersion) / (1 + mean * before)))
        if type(count_loss(dispersion, mean)) is type(loss) and change < _SAME_VARIANCE:
            break
    return LikelihoodTrial(fit, loss, held_out)


def scored_by(loss: Likelihood, held_out: HeldOut) -> HeldOut:
    """Score predicted means by their deviance, which is a proper score for any model's means.

    A mean outside the support, as a Gaussian model may give, is first brought just inside it.
    """
    y = held_out.actual
    if not len(y):
        return held_out
    inside = bring_inside(loss, held_out.predicted, float(np.mean(y)), len(y))
    return replace(held_out, losses=2 * loss.value(loss.link(inside), y))
