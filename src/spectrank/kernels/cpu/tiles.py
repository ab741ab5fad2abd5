"""Dense products on tiles that fit in the cache."""

import numpy as np

from .jit import Array, helper
from .simd import fma, lanes, load, splat, store


@helper
def times(tile: Array, count: int, matrix: Array, out: Array) -> None:
    """Set out[:count] = tile[:count] @ matrix, four rows and two vectors at a time."""
    width, step, zero = tile.shape[1], lanes(tile), splat(tile, 0)
    for k in range(0, width, 2 * step):
        for i in range(0, count, 4):
            a = b = c = d = e = f = g = h = zero
            for j in range(width):
                low, high = load(matrix, j * width + k), load(matrix, j * width + k + step)
                at = np.uintp(j)
                item = splat(tile, tile[np.uintp(i), at])
                a, b = fma(item, low, a), fma(item, high, b)
                item = splat(tile, tile[np.uintp(i + 1), at])
                c, d = fma(item, low, c), fma(item, high, d)
                item = splat(tile, tile[np.uintp(i + 2), at])
                e, f = fma(item, low, e), fma(item, high, f)
                item = splat(tile, tile[np.uintp(i + 3), at])
                g, h = fma(item, low, g), fma(item, high, h)
            for j, (low, high) in enumerate(((a, b), (c, d), (e, f), (g, h))):
                store(out, (i + j) * width + k, low)
                store(out, (i + j) * width + k + step, high)


@helper
def add_gram(tile: Array, count: int, out: Array) -> None:
    """Add the upper triangle of tile[:count].T @ tile[:count] to `out`, four rows at a time."""
    width, step, zero, one = tile.shape[1], lanes(tile), splat(tile, 0), splat(tile, 1)
    for i in range(0, width, 4):
        for k in range(i // step * step, width, step):
            a = b = c = d = zero
            for at in range(count):
                piece, row = load(tile, at * width + k), np.uintp(at)
                a = fma(splat(tile, tile[row, np.uintp(i)]), piece, a)
                b = fma(splat(tile, tile[row, np.uintp(i + 1)]), piece, b)
                c = fma(splat(tile, tile[row, np.uintp(i + 2)]), piece, c)
                d = fma(splat(tile, tile[row, np.uintp(i + 3)]), piece, d)
            for j, sums in enumerate((a, b, c, d)):
                store(out, (i + j) * width + k, fma(one, sums, load(out, (i + j) * width + k)))
