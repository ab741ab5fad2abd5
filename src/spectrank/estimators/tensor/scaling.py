"""Bringing a tensor's values near a mean of 0 and a variance of 1."""

from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask


class Scaling(NamedTuple):
    """A mean and a standard deviation (0 for constant data), which broadcast to the tensor."""

    centre: Floats
    scale: Floats

    @classmethod
    def fit(cls, numbers: Floats, seen: Mask, mode: int | None = None) -> "Scaling":
        """Measure the whole tensor, or each slice along `mode`."""
        others = tuple(k for k in range(seen.ndim) if k != mode)
        counts = np.count_nonzero(seen, axis=others, keepdims=True)
        # Measured from an observed value, a constant has no rounding.
        low = numbers.min(others, keepdims=True, where=seen, initial=np.inf).astype(float)
        shifted = cls(low, np.ones(1)).centred(numbers, seen)
        mean = shifted.sum(others, keepdims=True) / counts
        np.subtract(shifted, mean, out=shifted, where=seen)
        squares = np.square(shifted, out=shifted).sum(others, keepdims=True)
        return cls(low + mean, np.sqrt(squares / counts))

    def at(self, cells: Integers, shape: tuple[int, ...]) -> "Scaling":
        """Return the scaling at some positions in the flattened tensor."""
        return Scaling(*(np.broadcast_to(part, shape).flat[cells] for part in self))

    def centred(self, numbers: Floats, seen: Mask) -> Floats:
        """Return `numbers` less the centre, in float64, with 0 in the gaps."""
        return np.subtract(numbers, self.centre, out=np.zeros(seen.shape), where=seen, dtype=float)

    def standardised(self, centred: Floats) -> Floats:
        """Return centred values over the scale, in float32."""
        out = np.empty(centred.shape, np.float32)
        return np.divide(centred, np.where(self.scale, self.scale, 1), out=out)
