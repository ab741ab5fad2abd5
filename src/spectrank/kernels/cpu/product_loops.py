"""Compiled loops that add chosen cells of factors @ outputs.T to some scores.

Both are float32, and padded to whole vectors. Column j's output is at `places[j]`, and `order` is
the inverse of that.
"""

import numpy as np

from .jit import Array, helper, kernel, lean_kernel
from .simd import fma, lanes, load, splat, store_totals, total

_TILE = 4  # Rows that share each load of an output.


@helper
def _dot(left: Array, right: Array) -> float:
    even = odd = splat(left, 0)
    step = lanes(left)
    for k in range(0, len(left) - step, 2 * step):
        even = fma(load(left, k), load(right, k), even)
        odd = fma(load(left, k + step), load(right, k + step), odd)
    if len(left) // step % 2:
        even = fma(load(left, len(left) - step), load(right, len(left) - step), even)
    return total(even) + total(odd)


@lean_kernel
def subtract_products(
    first: int, last: int, indptr: Array, indices: Array, values: Array, left: Array, right: Array
) -> None:
    """Subtract left @ right.T from some rows of a sparse matrix."""
    for row in range(first, last):
        for entry in range(indptr[row], indptr[row + 1]):
            values[entry] -= _dot(left[row], right[indices[entry]])


@lean_kernel
def add_leading_products(
    scores: Array, rows: Array, needs: Array, factors: Array, outputs: Array, order: Array,
    done: int, sums: Array,
) -> None:  # fmt: skip
    """Add, to each of the `rows`, those from place `done` up to its need. `needs` descend.

    An output is read once for all the rows. `sums` has room for one result of each.
    """
    active = len(rows)
    for place in range(done, needs[0]):
        while needs[active - 1] <= place:
            active -= 1
        output, tiled = outputs[place], active - active % _TILE
        for at in range(0, tiled, _TILE):
            f0, f1 = factors[rows[at]], factors[rows[at + 1]]
            f2, f3 = factors[rows[at + 2]], factors[rows[at + 3]]
            s0 = s1 = s2 = s3 = splat(output, 0)
            for k in range(0, len(output), lanes(output)):
                part = load(output, k)
                s0, s1 = fma(load(f0, k), part, s0), fma(load(f1, k), part, s1)
                s2, s3 = fma(load(f2, k), part, s2), fma(load(f3, k), part, s3)
            store_totals(sums, at, s0, s1, s2, s3)
        for at in range(tiled, active):
            sums[at] = _dot(factors[rows[at]], output)
        for at in range(active):
            scores[rows[at], order[place]] += sums[at]


@lean_kernel
def add_listed_products(
    values: Array, columns: Array, factors: Array, outputs: Array, places: Array, done: int
) -> None:
    """Add them to the `values` of some `columns` of each row, from place `done` on."""
    for row in range(len(values)):
        for k in range(values.shape[1]):
            place = places[columns[row, k]]
            if place >= done:
                values[row, k] += _dot(factors[row], outputs[place])


@kernel
def add_hopeful_products(
    scores: Array, floors: Array, reaches: Array, lengths: Array,
    factors: Array, outputs: Array, places: Array, done: Array,
) -> None:  # fmt: skip
    """Add them from each row's place `done` on, where a score + reach * length is at its floor."""
    words = np.zeros(len(places) // 8 + 1, np.uint64)
    marks = words.view(np.uint8)  # Few are set, so they are read eight at a time.
    for row in range(len(scores)):
        own, factor, floor, reach = scores[row], factors[row], floors[row], reaches[row]
        first = np.int32(done[row])
        for k in range(len(own)):
            marks[k] = (own[k] + reach * lengths[k] >= floor) & (places[k] >= first)
        for word in range(len(words)):
            if words[word]:
                for k in range(8 * word, 8 * word + 8):
                    if marks[k]:
                        own[k] += _dot(factor, outputs[places[k]])
