"""The interface between penalties and solvers."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats

# The relative step of a central difference. Near the cube root of float64's epsilon, it balances
# truncation against rounding.
_NUDGE = 1e-5


class Penalty(ABC):
    """A convex function of singular values that ignores their order and signs, and is 0 at 0.

    It carries its own weight: the solvers minimise (1/2)|y - A(W)|^2 + value(singular values of W).
    Appending zeros to a vector must not change `value` or `conjugate`.
    """

    @abstractmethod
    def value(self, s: ArrayLike) -> float:
        """Return the penalty at the singular values `s`."""

    @abstractmethod
    def prox(self, s: ArrayLike, step: float = 1.0) -> Floats:
        """Return the minimiser of (1/2)|x - s|^2 + step * value(x)."""

    @abstractmethod
    def conjugate(self, u: ArrayLike) -> float:
        """Return the supremum of <u, x> - value(x), which may be infinite."""

    @abstractmethod
    def threshold(self, s: ArrayLike) -> float:
        """Return the residual singular value that a new direction must exceed, at spectrum `s`."""

    def dual_scale(self, u: ArrayLike) -> float:
        """Return the largest factor, at most 1, for which `conjugate(factor * u)` is finite."""
        return 1.0

    @property
    def has_ridge_weights(self) -> bool:
        """This says whether it is concave in the squares of `s`, as alternating ridge needs."""
        return False

    def ridge_weights(self, s: ArrayLike) -> Floats:
        """Return the gradient at a positive `s`, over `s`. By default, by central differences."""
        s = magnitudes(s)
        rises = [self.value(s + nudge) - self.value(s - nudge) for nudge in np.diag(_NUDGE * s)]
        weights: Floats = np.array(rises) / (2 * _NUDGE * s**2)
        return weights


def magnitudes(s: ArrayLike) -> Floats:
    """Return the absolute values of a finite vector, as a new array."""
    return np.abs(checks.finite_vector("s", s))


def signed_like(s: ArrayLike, result: Floats) -> Floats:
    """Return `result` with the signs of `s`, and in its precision if that is float32."""
    s = np.asarray(s)
    signed: Floats = np.where(s < 0, -result, result)
    return signed.astype(np.float32) if s.dtype == np.float32 else signed


def flat_conjugate(u: ArrayLike, tau: float) -> float:
    """Return the conjugate of tau |x|_1."""
    return 0.0 if magnitudes(u).max(initial=0) <= tau else np.inf


def flat_dual_scale(u: ArrayLike, tau: float) -> float:
    """Return the factor that brings `u` within the domain of `flat_conjugate`, despite rounding."""
    top = float(magnitudes(u).max(initial=0))
    return 1.0 if top <= tau else float(np.nextafter(tau / top, 0))
