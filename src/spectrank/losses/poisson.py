"""The Poisson loss."""

import math
from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..storage.records import stored
from .likelihood import Likelihood, x_log_x


def bounded_exp(z: Floats) -> Floats:
    """Return e^z, held above 0 and low enough that a sum of many cannot overflow."""
    limit = 0.8 * math.log(np.finfo(z.dtype).max)
    return np.exp(np.clip(z, -limit, limit))


class CountLikelihood(Likelihood):
    """The likelihood of a count whose mean is e^z."""

    support = 0.0, math.inf

    def mean(self, z: Floats) -> Floats:
        return bounded_exp(z)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def posterior_mean(self, mean: Floats, variance: Floats) -> Floats:
        return bounded_exp(mean + variance / 2)


@stored("poisson")
@dataclass(frozen=True)
class Poisson(CountLikelihood):
    """Half the Poisson deviance, e^z - y z - y + y log y, for a count y whose mean is e^z."""

    def value(self, z: Floats, y: Floats) -> Floats:
        # In terms of z - log y, large counts lose no digits to cancellation.
        excess = z - np.log(np.where(y > 0, y, 1))
        near = np.abs(excess) < 1
        close = y * (np.expm1(np.where(near, excess, 0)) - excess)
        return np.where(near & (y > 0), close, (bounded_exp(z) - y) - y * excess)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return bounded_exp(z) - y

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        return np.where(y + a >= 0, x_log_x(y + a) - x_log_x(y) - a, np.inf)

    def hessian(self, z: Floats, y: Floats) -> Floats:
        return bounded_exp(z)

    def curvature(self, z: Floats, y: Floats) -> Floats:
        # From below, Newton's step overshoots log y without bound. The secant's lands on it.
        rate = bounded_exp(z)
        shortfall = np.maximum(np.log(np.maximum(y, rate)) - z, 1e-2)
        return np.maximum(rate, (y - rate) / shortfall)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def expected(self, mean: Floats, variance: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        rate = self.posterior_mean(mean, variance)
        return (rate - y) + (x_log_x(y) - y * mean), rate - y, rate
