"""Bringing a tensor's values near a mean of 0 and a variance of 1."""

from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from .folds import Mask


class Units(NamedTuple):
    """Both broadcast against the tensor."""

    centre: Floats
    scale: Floats
    """0 for constant data."""

    @classmethod
    def of(cls, numbers: Floats, seen: Mask, mode: int | None = None) -> "Units":
        """For the whole tensor, or for each slice along `mode`."""
        others = tuple(k for k in range(seen.ndim) if k != mode)
        counts = np.count_nonzero(seen, axis=others, keepdims=True)
        # Measured from an observed value, a constant has no rounding.
        low = numbers.min(others, keepdims=True, where=seen, initial=np.inf).astype(float)
        moved = cls(low, np.ones(1)).centred(numbers, seen)
        mean = moved.sum(others, keepdims=True) / counts
        np.subtract(moved, mean, out=moved, where=seen)
        squares = np.square(moved, out=moved).sum(others, keepdims=True)
        return cls(low + mean, np.sqrt(squares / counts))

    def at(self, cells: Integers, shape: tuple[int, ...]) -> "Units":
        """For some positions in the flattened tensor."""
        return Units(*(np.broadcast_to(part, shape).flat[cells] for part in self))

    def centred(self, numbers: Floats, seen: Mask) -> Floats:
        """In float64, with 0 in the gaps."""
        return np.subtract(numbers, self.centre, out=np.zeros(seen.shape), where=seen, dtype=float)

    def standardised(self, centred: Floats) -> Floats:
        out = np.empty(centred.shape, np.float32)
        return np.divide(centred, np.where(self.scale, self.scale, 1), out=out)
