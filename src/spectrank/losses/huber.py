"""Huber's loss."""

from dataclasses import dataclass

import numpy as np

from .. import checks
from ..checks import Floats
from ..storage.records import stored
from .loss import Loss


@stored("huber", "delta")
@dataclass(frozen=True)
class Huber(Loss):
    """Half the squared error up to an error of `delta`, and linear beyond it (Huber, 1964).

    `delta` is in the units of the values. No one of them can pull on the fit harder than that.
    A complex error counts by its modulus.
    """

    delta: float
    is_strictly_convex = False
    takes_complex = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.number("delta", self.delta, 0, strict=True))

    def value(self, z: Floats, y: Floats) -> Floats:
        size = np.abs(z - y)
        within = np.minimum(size, self.delta)
        return within * (size - within / 2)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        if np.iscomplexobj(errors := z - y):
            return errors * self.curvature(z, y)
        return np.clip(errors, -self.delta, self.delta)

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        return np.where(np.abs(a) <= self.delta, (a.conj() * (a / 2 + y)).real, np.inf)

    def curvature(self, z: Floats, y: Floats) -> Floats:
        return self.delta / np.maximum(np.abs(z - y), self.delta)  # The tightest majoriser.

    def rescaled(self, unit: float) -> Loss:
        return Huber(min(self.delta / unit, 1e30))  # Float32 holds this, and no error reaches it.
