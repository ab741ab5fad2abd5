"""The interface between losses and solvers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..checks import Floats, Mask


class Loss(ABC):
    """A smooth, convex, non-negative function l(z, y) of a prediction z, given a value y.

    Every method acts item by item on arrays of one shape, and keeps their precision. One that
    calls only NumPy's ufuncs and `np.where` also runs on a GPU.
    """

    support: ClassVar[tuple[float, float]] = -math.inf, math.inf
    """These are the least and the greatest value that y may take."""
    takes_complex: ClassVar[bool] = False
    """This says whether z and y may be complex, each as a point in the plane."""

    @property
    def is_strictly_convex(self) -> bool:
        """This is false of a loss with straight parts. It affects only the speed."""
        return True

    @abstractmethod
    def value(self, z: Floats, y: Floats) -> Floats:
        """Return l(z, y)."""

    @abstractmethod
    def gradient(self, z: Floats, y: Floats) -> Floats:
        """Return the derivative of l with respect to z."""

    @abstractmethod
    def conjugate(self, a: Floats, y: Floats) -> Floats:
        """Return the supremum over z of a z - l(z, y), which may be infinite."""

    @abstractmethod
    def curvature(self, z: Floats, y: Floats) -> Floats:
        """Return the positive weight of the square that stands in for l near z.

        The second derivative will do, and so will a majoriser's. It affects only the speed.
        """

    def mean(self, z: Floats) -> Floats:
        """Return the prediction on the scale of y. This is the inverse of the link function."""
        return z

    def unit(self, largest: float) -> float:
        """Return the order of size of the predictions z, given that of the `largest` value."""
        return largest

    def rescaled(self, unit: float) -> "Loss":
        """Return the loss l(unit z, unit y) / unit^2, for z and y in multiples of `unit`."""
        return self if unit == 1 else _InUnits(self, unit)

    def outside(self, y: Floats) -> Mask:
        """Mark the values that lie outside the `support`. NaN is not marked."""
        return (y < self.support[0]) | (y > self.support[1])

    @property
    def requirement(self) -> str:
        """This says in words what the `support` is."""
        low, high = self.support
        wanted = f"of at least {low:g}" if math.isinf(high) else f"from {low:g} to {high:g}"
        return f"{self} needs values {wanted}"

    def check_complex(self, cause: str) -> None:
        """Refuse complex measurements, which `cause` names, unless this loss takes them."""
        if not self.takes_complex:
            raise ValueError(f"{self} needs real measurements, but {cause}")

    def check_values(self, y: Floats, place: str | Callable[[tuple[int, ...]], str]) -> None:
        """Refuse a value outside the `support`. `place` is y's name, or names a cell by index."""
        if (outside := self.outside(y)).any():
            at = tuple(map(int, np.unravel_index(np.argmax(outside), y.shape)))
            name = f"{place}{list(at)}" if isinstance(place, str) else place(at)
            raise ValueError(f"{name} is {y[at]:g}, but {self.requirement}")


@dataclass(frozen=True)
class _InUnits(Loss):
    """A loss seen in other units. It works in float64, since float32 may not hold the caller's."""

    base: Loss
    size: float

    @property
    def is_strictly_convex(self) -> bool:
        return self.base.is_strictly_convex

    def _called(self, name: str, z: Floats, y: Floats, power: int) -> Floats:
        z_given, y_given = (np.multiply(x, self.size, dtype=np.float64) for x in (z, y))
        return (getattr(self.base, name)(z_given, y_given) / self.size**power).astype(z.dtype)

    def value(self, z: Floats, y: Floats) -> Floats:
        return self._called("value", z, y, 2)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return self._called("gradient", z, y, 1)

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        return self._called("conjugate", a, y, 2)

    def curvature(self, z: Floats, y: Floats) -> Floats:
        return self._called("curvature", z, y, 0)


def checked_loss(loss: object) -> Loss:
    """Return `loss`, which must be a `Loss`."""
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss such as Huber(1.0) or Logistic(), got {loss!r}")
    return loss
