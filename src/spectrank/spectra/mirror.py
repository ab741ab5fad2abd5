"""Mirror maps: how the values z of the dual matrix give those of the estimate.

Each exponential is taken as exp(z + log(size)), so a tiny size and a large z do not overflow.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats
from ..storage.records import stored

# Limits on alpha or beta, over the largest measurement. They keep the ratio a normal float64, and
# the start below the size at which the solvers call it an overflow.
_SIZE_RANGE = 1e-300, 1e100


class MirrorMap(ABC):
    """A convex function of a spectrum, whose divergence mirror descent minimises on its way."""

    needs_psd: ClassVar[bool]

    @property
    @abstractmethod
    def size(self) -> float:
        """The parameter alpha or beta, in the units of the matrix."""

    @abstractmethod
    def primal(self, z: ArrayLike) -> Floats:
        """Return the estimate's values at the dual values `z`."""

    @abstractmethod
    def dual(self, s: ArrayLike) -> Floats:
        """Return the inverse of `primal`."""

    @abstractmethod
    def potential(self, z: ArrayLike) -> float:
        """Return the value at `z` of the function whose gradient is `primal`."""

    @abstractmethod
    def divergence(self, s: ArrayLike) -> float:
        """Return the Bregman divergence from the start, at the spectrum `s` with all its zeros."""

    @abstractmethod
    def _steepest(self, high: Floats, low: Floats) -> Floats:
        """Return (primal(high) - primal(low)) / (1 - exp(low - high)), without cancellation."""

    def slopes(self, first: ArrayLike, second: ArrayLike) -> Floats:
        """Return (primal(first) - primal(second)) / (first - second), or its limit where equal."""
        high, low = np.maximum(first, second), np.minimum(first, second)
        width = np.maximum(high - low, 1e-300)
        return self._steepest(high, low) * (-np.expm1(-width) / width)

    def _grown(self, z: ArrayLike) -> Floats:
        return np.exp(np.asarray(z, float) + math.log(self.size))

    def in_units_of(self, unit: float) -> "MirrorMap":
        """Return the map that gives X / unit on the data y / unit."""
        low, high = _SIZE_RANGE
        if not low <= self.size / unit <= high:
            raise ValueError(
                f"the size of {self} must be {low:g} to {high:g} times the largest measurement, "
                f"which is {unit:g}"
            )
        return type(self)(self.size / unit)  # type: ignore[call-arg]


@stored("hypentropy", "beta")
@dataclass(frozen=True)
class Hypentropy(MirrorMap):
    """The map X = beta sinh(Z), from X = 0, for any shape (Ghai, Hazan and Singer, 2020).

    A small `beta` leads to the least nuclear norm, and a large one to the least Frobenius norm.
    """

    beta: float
    needs_psd: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "beta", checks.number("beta", self.beta, 0, strict=True))

    @property
    def size(self) -> float:
        return self.beta

    def primal(self, z: ArrayLike) -> Floats:
        return np.copysign(self._grown(np.abs(z)) * np.expm1(-2 * np.abs(z)) / 2, z)

    def dual(self, s: ArrayLike) -> Floats:
        sizes = np.abs(np.asarray(s, float))
        # Past 1e8 asinh is a logarithm, so the ratio need not be formed.
        near = np.minimum(sizes, 1e8 * self.beta)
        beyond = np.log(np.maximum(sizes, 5e-324)) - np.log(np.maximum(near, 5e-324))
        return np.copysign(np.arcsinh(near / self.beta) + beyond, s)

    def potential(self, z: ArrayLike) -> float:
        rise = np.expm1(-np.abs(z))
        return float(np.sum(self._grown(np.abs(z)) * rise * rise) / 2)

    def divergence(self, s: ArrayLike) -> float:
        s = checks.finite_vector("s", s)
        return float(s @ (self.dual(s) - s / (np.hypot(s, self.beta) + self.beta)))

    def _steepest(self, high: Floats, low: Floats) -> Floats:
        return (self._grown(high) + self._grown(-low)) / 2


@stored("entropy", "alpha")
@dataclass(frozen=True)
class Entropy(MirrorMap):
    """The map X = alpha exp(Z), from X = alpha I, for positive semidefinite matrices.

    Its mirror descent is the matrix exponentiated gradient update (Tsuda, Rätsch and Warmuth,
    2005), less the normalisation of the trace.
    """

    alpha: float
    needs_psd: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", checks.number("alpha", self.alpha, 0, strict=True))

    @property
    def size(self) -> float:
        return self.alpha

    def primal(self, z: ArrayLike) -> Floats:
        return self._grown(z)

    def dual(self, s: ArrayLike) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(s) - math.log(self.alpha)

    def potential(self, z: ArrayLike) -> float:
        return float(self._grown(z).sum())

    def divergence(self, s: ArrayLike) -> float:
        s = checks.finite_vector("s", s)
        for at in np.flatnonzero(s < 0)[:1]:
            raise ValueError(f"s[{at}] is {s[at]:g}; the entropy needs values of at least 0")
        return float(s[s > 0] @ (self.dual(s[s > 0]) - 1) + self.alpha * len(s))

    def _steepest(self, high: Floats, low: Floats) -> Floats:
        return self._grown(high)
