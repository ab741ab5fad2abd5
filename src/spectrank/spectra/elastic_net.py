"""The spectral elastic net."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats
from ..storage.records import stored
from .penalty import Penalty, flat_conjugate, flat_dual_scale, magnitudes, signed_like


@stored("elastic_net", "tau mu")
@dataclass(frozen=True)
class ElasticNet(Penalty):
    """The elastic net (Zou and Hastie, 2005) on singular values.

    It is the sum of `tau * s + (mu / 2) * s**2`. `mu=0` is the trace norm. The estimate is not
    rescaled.
    """

    tau: float
    mu: float
    has_ridge_weights = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", checks.number("tau", self.tau, 0))
        object.__setattr__(self, "mu", checks.number("mu", self.mu, 0))

    def value(self, s: ArrayLike) -> float:
        s = magnitudes(s)
        return float(s @ (self.tau + self.mu / 2 * s))

    def prox(self, s: ArrayLike, step: float = 1.0) -> Floats:
        step = checks.number("step", step, 0)
        return signed_like(s, np.maximum(magnitudes(s) - step * self.tau, 0) / (1 + step * self.mu))

    def conjugate(self, u: ArrayLike) -> float:
        if self.mu == 0:
            return flat_conjugate(u, self.tau)
        excess = np.maximum(magnitudes(u) - self.tau, 0)
        return float(excess @ excess) / (2 * self.mu)

    def threshold(self, s: ArrayLike) -> float:
        return self.tau

    def dual_scale(self, u: ArrayLike) -> float:
        return flat_dual_scale(u, self.tau) if self.mu == 0 else 1.0

    def ridge_weights(self, s: ArrayLike) -> Floats:
        return self.tau / magnitudes(s) + self.mu
