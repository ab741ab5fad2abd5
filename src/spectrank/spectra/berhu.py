"""The generalised Berhu (reverse Huber) penalty."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats
from ..storage.records import stored
from .penalty import Penalty, flat_conjugate, flat_dual_scale, magnitudes, signed_like
from .power import power_prox


@stored("berhu", "tau knee p")
@dataclass(frozen=True)
class Berhu(Penalty):
    """A penalty that is linear in each singular value up to `knee`, and a p-th power beyond it.

    It is `tau * s` up to the knee and `tau * knee * ((s / knee)**p / p + 1 - 1 / p)` beyond, so
    value and slope are continuous. `knee=inf` is the trace norm, and `p=2` is the reverse Huber
    function (Owen, 2007), with no concomitant scale.
    """

    tau: float
    knee: float
    p: float = 2

    def __post_init__(self) -> None:
        knee = checks.number("knee", self.knee, 0, strict=True, infinite=True)
        object.__setattr__(self, "tau", checks.number("tau", self.tau, 0))
        object.__setattr__(self, "knee", knee)
        object.__setattr__(self, "p", checks.number("p", self.p, 1, strict=True))

    @classmethod
    def from_paper(cls, gamma: float, eps: float, p: float = 2) -> "Berhu":
        """Return the penalty with the same minimiser as |y - A(W)|^2 + gamma * g(W).

        g is the convex envelope of rank + (eps / p) * sum(s**p), as in Denevi, Donini and Pontil,
        "Berhu Penalty for Matrix and Tensor Estimation".
        """
        gamma = checks.number("gamma", gamma, 0)
        eps = checks.number("eps", eps, 0, strict=True)
        p = checks.number("p", p, 1, strict=True)
        q = p / (p - 1)
        knee = (q / eps) ** (1 / p)
        return cls(gamma * q / (2 * knee), knee, p)

    @property
    def _is_trace_norm(self) -> bool:
        return math.isinf(self.knee) or self.tau == 0

    def value(self, s: ArrayLike) -> float:
        s = magnitudes(s)
        total = float(np.minimum(s, self.knee).sum())
        beyond = s[s > self.knee]
        if beyond.size and self.tau:
            with np.errstate(over="ignore"):
                growth = np.expm1(self.p * np.log(beyond / self.knee))
            total += self.knee / self.p * float(growth.sum())
        return self.tau * total

    def prox(self, s: ArrayLike, step: float = 1.0) -> Floats:
        a, cut = magnitudes(s), checks.number("step", step, 0) * self.tau
        x = np.maximum(a - cut, 0)
        beyond = x > self.knee
        if cut and beyond.any():
            log_weight = math.log(cut) - math.log(self.knee)
            x[beyond] = self.knee * power_prox(a[beyond] / self.knee, log_weight, self.p)
        return signed_like(s, x)

    def conjugate(self, u: ArrayLike) -> float:
        if self._is_trace_norm:
            return flat_conjugate(u, self.tau)
        u, q = magnitudes(u), self.p / (self.p - 1)
        with np.errstate(over="ignore"):
            growth = np.expm1(q * np.log(u[u > self.tau] / self.tau))
        return self.tau * (self.knee / q * float(growth.sum()))

    def threshold(self, s: ArrayLike) -> float:
        return self.tau

    def dual_scale(self, u: ArrayLike) -> float:
        return flat_dual_scale(u, self.tau) if self._is_trace_norm else 1.0

    @property
    def has_ridge_weights(self) -> bool:
        return self.p <= 2 or self._is_trace_norm

    def ridge_weights(self, s: ArrayLike) -> Floats:
        s = magnitudes(s)
        return self.tau * np.maximum(s / self.knee, 1) ** (self.p - 1) / s
