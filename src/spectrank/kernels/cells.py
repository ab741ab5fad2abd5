"""The values of a product of factors at given cells."""

import numpy as np

from ..checks import Floats, Integers, Numbers
from .arrays import contiguous, is_on_gpu, namespace, to_device_of

_BLOCK_ITEMS = 1 << 16  # Gathered blocks stay in the cache.
_GPU_BLOCK_ITEMS = 1 << 24  # On a GPU, large blocks save launches. This is 128 MiB of float64.


def values_at(left: Numbers, s: Floats, right: Numbers, rows: Integers, cols: Integers) -> Numbers:
    """Return ((left * s) @ right.T)[rows, cols], for positions that are already checked."""
    dtype, on_gpu = np.result_type(left.dtype, s.dtype, right.dtype), is_on_gpu(left)
    if on_gpu and dtype == np.float64:
        from .gpu import cells

        return cells.values_at(left, s, right, rows, cols)
    if len(cols) > len(right):
        right = contiguous(right)
    values, s = namespace(left).empty(len(rows), dtype), to_device_of(left, s)
    length = max(1, (_GPU_BLOCK_ITEMS if on_gpu else _BLOCK_ITEMS) // max(1, len(s)))
    for start in range(0, len(rows), length):
        block = slice(start, start + length)
        values[block] = (left[rows[block]] * right[cols[block]]) @ s
    return values
