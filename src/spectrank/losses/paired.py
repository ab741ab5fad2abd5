"""A loss on complex values that are held as pairs of real numbers."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Numbers
from ..kernels.arrays import contiguous
from .loss import Loss


@dataclass(frozen=True)
class Paired(Loss):
    """The loss `base` on real and imaginary parts in turn. Each part bears half of a value."""

    base: Loss

    @property
    def is_strictly_convex(self) -> bool:
        return self.base.is_strictly_convex

    def value(self, z: Floats, y: Floats) -> Floats:
        return np.repeat(self.base.value(_joined(z), _joined(y)) / 2, 2)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return self.base.gradient(_joined(z), _joined(y)).view(float)

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        return np.repeat(self.base.conjugate(_joined(a), _joined(y)) / 2, 2)

    def curvature(self, z: Floats, y: Floats) -> Floats:
        return np.repeat(self.base.curvature(_joined(z), _joined(y)), 2)


def _joined(parts: Floats) -> Numbers:
    return contiguous(parts).view(complex)
