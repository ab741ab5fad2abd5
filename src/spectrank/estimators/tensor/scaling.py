"""A tensor's standardisation, whose means and scales broadcast to its shape."""

import numpy as np

from ...checks import Floats, Integers, Mask
from ...distributions.marginal import Standardisation


def measure_scaling(numbers: Floats, seen: Mask, mode: int | None = None) -> Standardisation:
    """Take the mean and the standard deviation of the whole tensor, or of each slice of a mode."""
    others = tuple(k for k in range(seen.ndim) if k != mode)
    counts = np.count_nonzero(seen, axis=others, keepdims=True)
    # Measured from an observed value, a constant has no rounding.
    low = numbers.min(others, keepdims=True, where=seen, initial=np.inf).astype(float)
    shifted = subtract_from_seen(numbers, seen, low)
    mean = shifted.sum(others, keepdims=True) / counts
    np.subtract(shifted, mean, out=shifted, where=seen)
    squares = np.square(shifted, out=shifted).sum(others, keepdims=True)
    return Standardisation(low + mean, np.sqrt(squares / counts))


def scaling_at(
    scaling: Standardisation, cells: Integers, shape: tuple[int, ...]
) -> Standardisation:
    """Return the scaling at some positions in the flattened tensor."""
    means = np.broadcast_to(scaling.means, shape).flat[cells]
    scales = np.broadcast_to(scaling.scales, shape).flat[cells]
    return Standardisation(means, scales)


def subtract_from_seen(numbers: Floats, seen: Mask, centres: Floats) -> Floats:
    """Return `numbers` less the `centres`, in float64, with 0 in the gaps."""
    return np.subtract(numbers, centres, out=np.zeros(seen.shape), where=seen, dtype=float)


def standardise_seen(scaling: Standardisation, numbers: Floats, seen: Mask) -> Floats:
    """Return the standardised `numbers`, in float32, with 0 in the gaps."""
    centred = subtract_from_seen(numbers, seen, scaling.means)
    return np.divide(centred, scaling.units, out=np.empty(seen.shape, np.float32))
