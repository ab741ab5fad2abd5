"""Squared error."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..storage.records import stored
from .loss import Loss


@stored("squared")
@dataclass(frozen=True)
class Squared(Loss):
    """Half the squared error, (z - y)^2 / 2, which suits Gaussian noise."""

    takes_complex = True

    def value(self, z: Floats, y: Floats) -> Floats:
        return np.square(np.abs(z - y)) / 2

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return z - y

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        return (a.conj() * (a / 2 + y)).real

    def curvature(self, z: Floats, y: Floats) -> Floats:
        return np.ones_like(z.real)

    def rescaled(self, unit: float) -> Loss:
        return self


SQUARED = Squared()
