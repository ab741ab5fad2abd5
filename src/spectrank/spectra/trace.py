"""The trace norm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats
from ..storage.records import stored
from .penalty import Penalty, flat_conjugate, flat_dual_scale, magnitudes, signed_like


@stored("trace", "tau")
@dataclass(frozen=True)
class Trace(Penalty):
    """The trace (nuclear) norm: `tau` times the sum of the singular values.

    It is the convex stand-in for the rank (Fazel, 2002), and its prox is singular value
    thresholding (Cai, Candès and Shen, 2010).
    """

    tau: float
    has_ridge_weights = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "tau", checks.number("tau", self.tau, 0))

    def value(self, s: ArrayLike) -> float:
        return self.tau * float(magnitudes(s).sum())

    def prox(self, s: ArrayLike, step: float = 1.0) -> Floats:
        cut = checks.number("step", step, 0) * self.tau
        return signed_like(s, np.maximum(magnitudes(s) - cut, 0))

    def conjugate(self, u: ArrayLike) -> float:
        return flat_conjugate(u, self.tau)

    def threshold(self, s: ArrayLike) -> float:
        return self.tau

    def dual_scale(self, u: ArrayLike) -> float:
        return flat_dual_scale(u, self.tau)

    def ridge_weights(self, s: ArrayLike) -> Floats:
        return self.tau / magnitudes(s)
