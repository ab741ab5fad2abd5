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

    def value(self, z: Floats, y: Floats) -> Floats:
        return np.square(z - y) / 2

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return z - y

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        return a * (a / 2 + y)

    def curvature(self, z: Floats, y: Floats) -> Floats:
        return np.ones_like(z)

    def rescaled(self, unit: float) -> Loss:
        return self


SQUARED = Squared()
