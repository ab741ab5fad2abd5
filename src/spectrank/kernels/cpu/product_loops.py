"""Compiled loops that compute chosen cells of factors @ outputs.T.

Both are float32, and padded to whole vectors.
"""

import numpy as np

from .jit import Array, helper, kernel, lean_kernel, routine
from .ranking_loops import insert, nth_largest
from .simd import fma, lanes, load, splat, store_totals, total

MOST_ROWS = 32  # Of one search. Each has a bit in a column's mark.
_TILE = 4  # Rows that share each load of an output.
_STRIDE = 16  # Columns that are scanned between looks at the bounds.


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


@helper
def _add(
    column: int, size: float, bit: int, sums: Array, marks: Array, touched: Array, count: int
) -> int:
    """Add to a column's sum, and list it in `touched` unless its mark has this row's `bit`."""
    touched[count] = column
    is_first = (marks[column] & bit) == 0
    marks[column] |= bit
    sums[column] += size
    return count + is_first


@routine
def _add_term(
    term: Array, row: int, bit: int, sums: Array, marks: Array, touched: Array, count: int
) -> int:
    indptr, indices, values, starts, ends, sizes, weights = term
    for entry in range(indptr[row], indptr[row + 1] if len(ends) else 0):
        value = values[entry]
        span = slice(starts[indices[entry]], starts[indices[entry] + 1] if value else 0)
        others, theirs = ends[span], sizes[span]
        for k in range(len(others)):
            size = value * theirs[k] * weights[others[k]]
            count = _add(others[k], size, bit, sums, marks, touched, count)
    return count


@routine
def _rank_touched(
    touched: Array, terms: Array, factor: Array, reach: float, columns: Array, precedence: Array,
    kept: Array, best: Array, heap: Array,
) -> int:  # fmt: skip
    """List the best of the columns that have other `terms`, and return their number."""
    outputs, lengths, _, places = columns
    # Those with the largest terms go first, and set a floor that rules most others out.
    high, size = nth_largest(terms, heap), 0
    for is_early in True, False:
        for k in range(len(touched)):
            if (terms[k] >= high) == is_early and terms[k] > -np.inf:
                place = places[touched[k]]
                if terms[k] + reach * lengths[place] >= best[-1]:
                    score = terms[k] + _dot(factor, outputs[place])
                    size = insert(score, touched[k], precedence, best, kept, size)
    return size


@routine
def _rank_untouched(
    factors: Array, reaches: Array, columns: Array, marks: Array, precedence: Array,
    positions: Array, values: Array, sizes: Array, active: Array, floors: Array, sums: Array,
) -> None:  # fmt: skip
    """Add the other columns to the lists. Each is read once, for all rows that it could enter."""
    outputs, lengths, order, _ = columns
    for first in range(0, len(order), _STRIDE):
        count = 0
        for row in range(len(factors)):
            if reaches[row] * lengths[first] >= values[row, -1]:
                active[count], floors[count] = row, values[row, -1]
                count += 1
        if not count:
            return
        tiled = count - count % _TILE
        for place in range(first, min(first + _STRIDE, len(order))):
            output = outputs[place]
            for at in range(0, tiled, _TILE):
                f0, f1 = factors[active[at]], factors[active[at + 1]]
                f2, f3 = factors[active[at + 2]], factors[active[at + 3]]
                s0 = s1 = s2 = s3 = splat(output, 0)
                for k in range(0, len(output), lanes(output)):
                    part = load(output, k)
                    s0, s1 = fma(load(f0, k), part, s0), fma(load(f1, k), part, s1)
                    s2, s3 = fma(load(f2, k), part, s2), fma(load(f3, k), part, s3)
                store_totals(sums, at, s0, s1, s2, s3)
            for at in range(tiled, count):
                sums[at] = _dot(factors[active[at]], output)
            for at in range(count):
                row, column = active[at], order[place]
                if sums[at] >= floors[at] and not marks[column] >> row & 1:
                    best, kept = values[row], positions[row]
                    sizes[row] = insert(sums[at], column, precedence, best, kept, sizes[row])


@kernel
def best_products(
    factors: Array, reaches: Array, columns: Array, first: Array, second: Array, own: Array,
    precedence: Array, positions: Array, values: Array,
) -> None:  # fmt: skip
    """Write each row's best of factors @ outputs.T + two terms of links + a sparse matrix, `own`.

    `columns` holds the outputs, longest first, their lengths, the column at each place, and each
    column's place. `reaches` bound the factors' lengths.
    """
    count, width = len(factors), len(precedence)
    sums, marks = np.zeros(width, np.float32), np.zeros(width, np.uint32)
    touched, terms = np.empty(width + 1, np.uint32), np.empty(width, np.float32)
    sizes, heap = np.empty(count, np.int64), np.empty(values.shape[1], np.float32)
    indptr, indices, added = own
    positions[:], values[:] = 0, -np.inf
    for row in range(count):
        bit = np.uint32(1 << row)
        found = _add_term(first, row, bit, sums, marks, touched, np.int64(0))
        found = _add_term(second, row, bit, sums, marks, touched, found)
        for entry in range(indptr[row], indptr[row + 1]):
            found = _add(indices[entry], added[entry], bit, sums, marks, touched, found)
        for k in range(found):
            terms[k], sums[touched[k]] = sums[touched[k]], 0
        sizes[row] = _rank_touched(
            touched[:found], terms[:found], factors[row], reaches[row], columns, precedence,
            positions[row], values[row], heap,
        )  # fmt: skip
    active, floors, sums = np.empty(count, np.int64), np.empty(count), np.empty(count, np.float32)
    _rank_untouched(
        factors, reaches, columns, marks, precedence, positions, values, sizes, active, floors, sums
    )
