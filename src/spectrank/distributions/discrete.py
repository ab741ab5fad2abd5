"""The distributions of counts, and of zeros and ones."""

import math
from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Mask
from ..losses import Likelihood
from .predictive import Adjusted

_LEAST_DISPERSION = 1e-8  # It keeps the shape finite.
_WIDEST = 10.0  # A variance of a log. Beyond it, an interval would shrink again to zero.


@dataclass(frozen=True, eq=False)
class Discrete(Adjusted):
    """A distribution in which some `cells` follow a `likelihood`, with the same two moments."""

    likelihood: Likelihood
    cells: Mask

    def quantiles(self, level: float) -> Floats:
        means = np.maximum(self.mean[self.cells], 1e-100)
        spreads = _log_variances(means, self.deviation[self.cells] ** 2)
        ends = self.inner.interval(level)
        ends[:, self.cells] = discrete_intervals(self.likelihood, means, 0.0, spreads, level)
        return ends


def strictly_inside(loss: Likelihood, mean: float, count: int) -> tuple[float, float]:
    """Return limits just inside the support, for a Gaussian model of `count` values."""
    low, high = loss.support
    margin = 0.01 * max(min(mean, high - mean, 1.0), 1 / count)
    return low + margin, high - margin


def bring_inside(loss: Likelihood, means: Floats, mean: float, count: int) -> Floats:
    """Return `means`, with any that a Gaussian model put outside the support `strictly_inside`."""
    low, high = loss.support
    floor, ceiling = strictly_inside(loss, mean, count)
    return np.where(means <= low, floor, np.where(means >= high, ceiling, means))


def total_dispersions(dispersion: float, log_variances: Floats | float) -> Floats:
    """Return each count's variance beyond Poisson's, over its squared mean.

    That has two parts: the counts' own `dispersion`, and the variance of the log of their means.
    """
    return (1 + dispersion) * np.exp(np.minimum(log_variances, _WIDEST)) - 1 + _LEAST_DISPERSION


def _log_variances(means: Floats, variances: Floats) -> Floats:
    """Return the `log_variances` that give counts with no dispersion these `variances`."""
    return np.log1p(np.maximum(variances - means, 0) / np.square(means))


def _count_quantiles(means: Floats, dispersions: Floats, levels: Floats | float) -> Floats:
    from scipy.stats import nbinom  # It is slow to import.

    shapes = 1 / dispersions
    return nbinom.ppf(levels, shapes, np.minimum(shapes / (shapes + means), 1 - 1e-15))


def discrete_quantiles(
    loss: Likelihood, means: Floats, variances: Floats, levels: Floats
) -> Floats:
    """Return the zeros and ones, or the negative binomial counts, at these `levels`."""
    if math.isfinite(loss.support[1]):
        return (levels > 1 - means).astype(float)
    means = np.maximum(means, 1e-100)
    dispersions = total_dispersions(0.0, _log_variances(means, variances))
    return _count_quantiles(means, dispersions, np.clip(levels, 1e-9, 1 - 1e-9))


def discrete_intervals(
    loss: Likelihood, means: Floats, dispersion: float, log_variances: Floats | float, level: float
) -> tuple[Floats, Floats]:
    """Return intervals for zeros and ones or for counts, which hold the `means`.

    One reaches 0 or 1 only if that value is likelier than the tail that it may leave out. For
    counts they are the quantiles of a negative binomial.
    """
    tail = (1 - level) / 2
    if math.isfinite(loss.support[1]):
        return np.maximum(1 - (1 - means) / tail, 0), np.minimum(means / tail, 1)
    dispersions = total_dispersions(dispersion, log_variances)
    low, high = (_count_quantiles(means, dispersions, q) for q in (tail, 1 - tail))
    return np.minimum(low, means), np.maximum(high, means)
