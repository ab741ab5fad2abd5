"""The spectral k-support and (k, p)-support norms."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats
from ..storage.records import stored
from .berhu import Berhu
from .penalty import Penalty, magnitudes, signed_like
from .power import power_prox

# The lowest log knee that is searched: below it the knee would underflow.
_LOG_TINY = math.log(np.finfo(np.float64).tiny)


@stored("k_support", "weight k p")
@dataclass(frozen=True)
class KSupport(Penalty):
    """The penalty `(weight / p) * N**p`, for the (k, p)-support norm N of the singular values.

    N**p is the least sum(s**p / theta**(p - 1)) over 0 < theta <= 1 with sum(theta) <= k, and k
    may be any positive real. For k = 1, N is the trace norm; once k reaches the number of singular
    values, it is the Schatten p-norm.

    For p = 2, N is the k-support norm (Argyriou, Foygel and Srebro, 2012) of the spectrum
    (McDonald, Pontil and Stamos, 2014 and 2016a). Other p follow McDonald, Pontil and Stamos
    (2016b).
    """

    weight: float
    k: float
    p: float = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", checks.number("weight", self.weight, 0))
        object.__setattr__(self, "k", checks.number("k", self.k, 0, strict=True))
        object.__setattr__(self, "p", checks.number("p", self.p, 1, strict=True))

    @property
    def _q(self) -> float:
        return self.p / (self.p - 1)

    def knee(self, s: ArrayLike) -> float:
        """Return the M for which the best theta is min(1, s / M).

        It is 0 if fewer than k of `s` are non-zero.
        """
        s = np.sort(magnitudes(s))[::-1]
        s = s[s > 0]
        if len(s) < self.k:
            return 0.0
        heads = math.ceil(self.k)
        levels = np.cumsum(s[::-1])[::-1][:heads] / (self.k - np.arange(heads))
        # The last level always qualifies, because it divides by at most 1.
        return float(levels[np.argmax(s[:heads] <= levels)])

    def norm(self, s: ArrayLike) -> float:
        """Return N(s), without the weight."""
        s, knee = magnitudes(s), self.knee(s)
        top = max(float(s.max(initial=0)), knee)
        if top == 0:
            return 0.0
        powers = (s / top) @ (np.maximum(s, knee) / top) ** (self.p - 1)
        return top * float(powers ** (1 / self.p))

    def _top_k_weights(self, u: Floats) -> Floats:
        """Return 1 for the largest floor(k) of `u`, k's fractional part for the next, else 0."""
        weights = np.empty(len(u))
        weights[np.argsort(-u, kind="stable")] = np.clip(self.k - np.arange(len(u)), 0, 1)
        return weights

    def dual_norm(self, u: ArrayLike) -> float:
        """Return the dual of N, without the weight."""
        u = magnitudes(u)
        top = float(u.max(initial=0))
        if top == 0:
            return 0.0
        return top * float((self._top_k_weights(u) @ (u / top) ** self._q) ** (1 / self._q))

    def lmo(self, u: ArrayLike, radius: float = 1.0) -> Floats:
        """Return the x with N(x) <= radius that minimises <u, x>: the linear minimisation oracle.

        For a matrix G = U diag(u) Vt the minimiser is U diag(x) Vt, so the leading ceil(k)
        singular triplets are enough.
        """
        a, radius = magnitudes(u), checks.number("radius", radius, 0)
        if not a.any():
            return signed_like(u, a)
        weights = self._top_k_weights(a)
        ratios = np.where(weights > 0, a / self.dual_norm(a), 0)
        return signed_like(u, -radius * weights * ratios ** (self._q - 1))

    def value(self, s: ArrayLike) -> float:
        return _power(self.weight ** (1 / self.p) * self.norm(s), self.p) / self.p

    def conjugate(self, u: ArrayLike) -> float:
        dual = self.dual_norm(u)
        if self.weight == 0:
            return math.inf if dual else 0.0
        return _power(dual / self.weight ** (1 / self.p), self._q) / self._q

    def prox(self, s: ArrayLike, step: float = 1.0) -> Floats:
        a, t = magnitudes(s), checks.number("step", step, 0) * self.weight
        live = a > 0
        if t == 0:
            return signed_like(s, a)
        if live.sum() <= self.k:
            a[live] = power_prox(a[live], math.log(t), self.p)
            return signed_like(s, a)
        knee = self._prox_knee(a[live], t)
        cut = math.exp(math.log(t) + (self.p - 1) * math.log(knee))
        x = Berhu(cut, knee, self.p).prox(a)
        # Under a huge weight a - cut cancels, so restore sum(min(1, x / knee)) = k on the slope.
        sloped = (x > 0) & (x < knee)
        if cut > knee and sloped.any():
            shortfall = self.k * knee - np.minimum(x, knee).sum()
            x[sloped] = np.clip(x[sloped] + shortfall / sloped.sum(), 0, knee)
        return signed_like(s, x)

    def _prox_knee(self, a: Floats, t: float) -> float:
        """Return the prox's knee M, the root of sum(clip((a - t M**(p - 1)) / M, 0, 1)) = k."""
        from scipy.optimize import brentq

        log_t, top = math.log(t), float(a.max())

        def excess(log_knee: float) -> float:
            knee = math.exp(log_knee)
            cut = math.exp(min(log_t + (self.p - 1) * log_knee, math.log(top) + 1))
            return float(np.clip(a - cut, 0, knee).sum()) / knee - self.k

        # At the low end every term is 1; at the high end their sum is at most k / 2.
        log_half = math.log(a.min()) - math.log(2)
        low = max(min(log_half, (log_half - log_t) / (self.p - 1)), _LOG_TINY)
        high = math.log(2 * a.sum() / self.k)
        if excess(low) <= 0:
            return math.exp(low)
        return math.exp(brentq(excess, low, high, xtol=1e-16, maxiter=500))

    def threshold(self, s: ArrayLike) -> float:
        return self.weight * _power(self.knee(s), self.p - 1)

    def dual_scale(self, u: ArrayLike) -> float:
        return 1.0 if self.weight else 0.0

    @property
    def has_ridge_weights(self) -> bool:
        return self.p == 2

    def ridge_weights(self, s: ArrayLike) -> Floats:
        s = magnitudes(s)
        return self.weight * np.maximum(s, self.knee(s)) ** (self.p - 1) / s


def _power(base: float, exponent: float) -> float:
    """Return base**exponent, which is infinite where Python's own operator would raise."""
    with np.errstate(over="ignore"):
        return float(np.float64(base) ** exponent)
