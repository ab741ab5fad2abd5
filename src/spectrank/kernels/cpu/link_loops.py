"""Compiled loops that find each column's strongest links to the others, and that apply them.

A matrix is given as `indptr`, `indices` and `values`, in compressed rows. The loops that find links
work on columns `first` to `last`. They return each one's number of links, and then all their ends
and their sizes.
"""

import numpy as np

from .jit import Array, helper, kernel, lean_kernel, routine
from .simd import prefetch

_AHEAD = 6  # Sources lie all over memory, so they are asked for so many turns early.
_SHIFT = 19  # Of a positive float32's bits. What is left orders it to within a sixteenth.
_BINS = 1 << (31 - _SHIFT)


@helper
def _add(sums: Array, touched: Array, count: int, column: int, size: float) -> int:
    """Add a `size` that is not negative, and list the column if that is its first."""
    touched[count] = column
    is_first = (sums[column] == 0) & (size > 0)
    sums[column] += size
    return count + is_first


@routine
def _keep_strongest(
    sums: Array, touched: Array, appeals: Array, keys: Array, bits: Array, bins: Array,
    ends: Array, sizes: Array,
) -> int:  # fmt: skip
    """Write those of the `touched` whose sums * appeals are highest, and clear the sums.

    Near ties are kept or dropped together, so the columns' order plays no part. `bits` is a view of
    `keys`.
    """
    for k in range(len(touched)):
        keys[k] = sums[touched[k]] * appeals[touched[k]]
    least = 1
    if len(touched) > len(ends):
        bins[:] = 0
        for k in range(len(touched)):
            bins[bits[k] >> _SHIFT] += 1
        least, room = _BINS, len(ends)
        while bins[least - 1] <= room:
            least -= 1
            room -= bins[least]
    kept = 0
    for k in range(len(touched)):
        if bits[k] >> _SHIFT >= least:
            ends[kept], sizes[kept] = touched[k], sums[touched[k]]
            kept += 1
        sums[touched[k]] = 0
    return kept


@kernel
def find_links(
    first: int, last: int, indptr: Array, sources: Array, weights: Array, starts: Array,
    stops: Array, indices: Array, values: Array, ages: Array, decays: Array, appeals: Array,
    most: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Link each column to the entries from `starts` to `stops` of each of its `sources`.

    A link sums the source's weight times the entry's value. With `decays`, sources are themselves
    entries, and the term is also multiplied by the decay for the difference of their `ages`.
    """
    width = len(appeals)
    sums, keys = np.zeros(width, np.float32), np.empty(width, np.float32)
    touched, bins = np.empty(width + 1, np.uint32), np.empty(_BINS, np.int32)
    counts = np.empty(last - first, np.int64)
    ends, sizes = np.empty(len(counts) * most, np.uint32), np.empty(len(counts) * most, np.float32)
    filled = 0
    for column in range(first, last):
        count = 0
        for entry in range(indptr[column], indptr[column + 1]):
            source, weight = sources[entry], weights[entry]
            if entry + _AHEAD < len(sources):
                prefetch(starts, sources[entry + _AHEAD])
                prefetch(stops, sources[entry + _AHEAD])
                prefetch(indices, starts[sources[entry + _AHEAD // 2]])
                prefetch(values, starts[sources[entry + _AHEAD // 2]])
            span = slice(starts[source], stops[source] if weight else 0)
            others, theirs = indices[span], values[span]
            if len(decays):
                later, age = ages[span], ages[source]
                for k in range(len(others)):
                    size = weight * theirs[k] * decays[age - later[k]]
                    count = _add(sums, touched, count, others[k], size)
            else:
                for k in range(len(others)):
                    count = _add(sums, touched, count, others[k], weight * theirs[k])
        sums[column] = 0
        room = slice(filled, filled + most)
        counts[column - first] = _keep_strongest(
            sums,
            touched[:count],
            appeals,
            keys,
            keys.view(np.uint32),
            bins,
            ends[room],
            sizes[room],
        )
        filled += counts[column - first]
    return counts, ends[:filled], sizes[:filled]


@lean_kernel
def add_links(
    scores: Array, indptr: Array, indices: Array, values: Array,
    starts: Array, ends: Array, sizes: Array, weights: Array,
) -> None:  # fmt: skip
    """Add a matrix, times the links, times diag(`weights`)."""
    for row in range(len(scores)):
        own = scores[row]
        for entry in range(indptr[row], indptr[row + 1]):
            value = values[entry]
            span = slice(starts[indices[entry]], starts[indices[entry] + 1] if value else 0)
            others, theirs = ends[span], sizes[span]
            for k in range(len(others)):
                own[others[k]] += value * theirs[k] * weights[others[k]]
