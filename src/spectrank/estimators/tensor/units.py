"""Bringing a tensor's values near a mean of 0 and a variance of 1."""

from typing import NamedTuple

import numpy as np

from ...checks import Floats
from .folds import Mask


class Units(NamedTuple):
    centre: Floats
    scale: Floats
    """0 for constant data."""

    @classmethod
    def of(cls, numbers: Floats, seen: Mask) -> "Units":
        values = numbers[seen].astype(float)
        if values.min() == values.max():
            return cls(np.array(values[0]), np.array(0.0))
        return cls(np.array(values.mean()), np.array(values.std()))

    def centred(self, numbers: Floats, seen: Mask) -> Floats:
        """In float64, with 0 in the gaps."""
        return np.subtract(numbers, self.centre, out=np.zeros(seen.shape), where=seen, dtype=float)

    def standardised(self, centred: Floats) -> Floats:
        out = np.empty(centred.shape, np.float32)
        return np.divide(centred, np.where(self.scale, self.scale, 1), out=out)
