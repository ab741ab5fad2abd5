"""Compiled loops that score columns from a sparse matrix, and pick the best few.

A matrix is given as `indptr`, `indices` and `values`, in compressed rows that are sorted.
"""

import numpy as np

from .jit import Array, helper, kernel, lean_kernel, routine

_LANES = 32  # Scores are compared at least so many at a time, in vectors.
_MOST_FADING = 12.0  # A weight below exp(-12) counts as 0, so a long history costs little more.


@helper
def insert(
    score: float, column: int, precedence: Array, best: Array, kept: Array, size: int
) -> int:
    """Put a score in its place among `size` descending ones, and return their new number."""
    at = size
    while at and (
        best[at - 1] < score
        or (best[at - 1] == score and precedence[kept[at - 1]] > precedence[column])
    ):
        if at < len(best):
            best[at], kept[at] = best[at - 1], kept[at - 1]
        at -= 1
    if at < len(best):
        best[at], kept[at] = score, column
    return min(size + 1, len(best))


@helper
def nth_largest(values: Array, heap: Array) -> float:
    """Return the nth largest of the values, or -inf, given room for n."""
    heap[:] = -np.inf
    for value in values:
        if value > heap[0]:
            at, child = 0, 1
            while child < len(heap):
                child += heap[min(child + 1, len(heap) - 1)] < heap[child]
                if heap[child] >= value:
                    break
                heap[at], at, child = heap[child], child, 2 * child + 1
            heap[at] = value
    return heap[0]


@routine
def _best_of_row(scores: Array, precedence: Array, peaks: Array, kept: Array, best: Array) -> None:
    # Columns are dealt into groups. At least n scores reach the nth of the groups' maxima.
    groups, size = len(peaks), 0
    peaks[:] = -np.inf
    for start in range(0, len(scores), groups):
        chunk = scores[start : start + groups]
        for k in range(len(chunk)):
            peaks[k] = chunk[k] if chunk[k] > peaks[k] else peaks[k]
    floor = nth_largest(peaks, best)
    for group in range(groups):
        for column in range(group, len(scores) if peaks[group] >= floor else 0, groups):
            if scores[column] >= floor:
                size = insert(scores[column], column, precedence, best, kept, size)
    kept[size:], best[size:] = 0, -np.inf  # Only a NaN could leave any.


@kernel
def best_of_rows(scores: Array, precedence: Array, positions: Array, values: Array) -> None:
    """Write each row's few best scores, descending. Of equal ones, the lower `precedence` wins."""
    n, width = positions.shape[1], scores.shape[1]
    peaks = np.empty(_LANES * (1 + int(np.sqrt(n * width)) // _LANES), scores.dtype)
    for row in range(len(scores) if n else 0):
        _best_of_row(scores[row], precedence, peaks, positions[row], values[row])


@helper
def _faded(rate: float, age: int) -> float:
    fading = rate * age
    return 1.0 if not fading else np.exp(-fading) if fading < _MOST_FADING else 0.0


@kernel
def weigh_events(
    rows: Array, indptr: Array, indices: Array, grades: Array, ages: Array,
    sizes: Array, fades: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Return the distinct cells of some `rows`, of which -1 is empty, with three values for each.

    An event of grade g weighs sizes[k, g] * exp(-fades[k] * age). For k = 0 and 1, a cell counts as
    one event with its best grade and least age. For k = 2 its events add up. `ages` may be empty.
    """
    total = 0
    for row in rows:
        total += indptr[row + 1] - indptr[row] if row >= 0 else 0
    starts = np.zeros(len(rows) + 1, np.int64)
    cols, values = np.empty(total, np.uint32), np.zeros((3, total), np.float32)
    cell, best, least = -1, 0, 0
    for at, row in enumerate(rows):
        for event in range(indptr[row], indptr[row + 1]) if row >= 0 else range(0):
            grade, age = int(grades[event]), ages[event] if len(ages) else 0
            if cell < starts[at] or cols[cell] != indices[event]:
                cell, best, least = cell + 1, grade, age
                cols[cell] = indices[event]
            best, least = max(best, grade), min(least, age)
            for k in range(2):
                values[k, cell] = sizes[k, best] * _faded(fades[k], least)
            values[2, cell] += sizes[2, grade] * _faded(fades[2], age)
        starts[at + 1] = cell + 1
    return starts, cols[: cell + 1], values


@kernel
def weighted_transpose(block: Array, count: int, weights: Array) -> Array:
    """Return block[:, :count].T * weights, in tiles that stay in the cache."""
    out = np.empty((count, len(block)), np.float32)
    for start in range(0, len(block), 64):
        tile, own = block[start : start + 64], weights[start : start + 64]
        for at in range(count):
            line = out[at, start : start + 64]
            for k in range(len(line)):
                line[k] = tile[k, at] * own[k]
    return out


@kernel
def strike(scores: Array, rows: Array, indptr: Array, indices: Array, places: Array) -> None:
    """Set -inf at the entries of `rows`. Column j is at `places[j]`, if that is in range."""
    for at, row in enumerate(rows):
        for column in indices[indptr[row] : indptr[row + 1]] if row >= 0 else indices[:0]:
            if 0 <= places[column] < scores.shape[1]:
                scores[at, places[column]] = -np.inf


@kernel
def times_table(indptr: Array, indices: Array, values: Array, table: Array) -> Array:
    """Return the matrix times a dense `table`."""
    out = np.zeros((len(indptr) - 1, table.shape[1]), np.float32)
    for row in range(len(out)):
        own = out[row]
        for entry in range(indptr[row], indptr[row + 1]):
            value, line = values[entry], table[indices[entry]]
            for k in range(len(own)):
                own[k] += value * line[k]
    return out


@kernel
def mixed_rows(owners: Array, indices: Array, values: Array, mixes: Array, weights: Array) -> Array:
    """Return a few dense `mixes` times a matrix, given by each entry's row, and times `weights`."""
    out = np.zeros((len(mixes), len(weights)), np.float32)
    for at in range(len(mixes)):
        own, mix = out[at], mixes[at]
        for entry in range(len(indices)):
            own[indices[entry]] += mix[owners[entry]] * values[entry]
        for k in range(len(own)):
            own[k] *= weights[k]
    return out


@lean_kernel
def are_rows_of(
    indptr: Array, indices: Array, values: Array, rows: Array,
    starts: Array, columns: Array, strengths: Array,
) -> bool:  # fmt: skip
    """Say whether a matrix is just those `rows` of another, whichever zeros each of them stores."""
    for at, row in enumerate(rows):
        if not 0 <= row < len(starts) - 1:
            return False
        ours, theirs = indptr[at], starts[row]
        while ours < indptr[at + 1] or theirs < starts[row + 1]:
            if ours < indptr[at + 1] and not values[ours]:
                ours += 1
            elif theirs < starts[row + 1] and not strengths[theirs]:
                theirs += 1
            elif ours == indptr[at + 1] or theirs == starts[row + 1]:
                return False
            elif indices[ours] == columns[theirs] and values[ours] == strengths[theirs]:
                ours, theirs = ours + 1, theirs + 1
            else:
                return False
    return True


@kernel
def own_mixes(inverse: Array, ridges: Array, rows: Array) -> Array:
    """Return some rows of I - diag(ridges) @ inverse."""
    out = np.empty((len(rows), len(ridges)), np.float32)
    for at, row in enumerate(rows):
        for k in range(len(ridges)):
            out[at, k] = -ridges[row] * inverse[row, k]
        out[at, row] += 1
    return out


@kernel
def gram_rows(
    first: int, last: int, indptr: Array, indices: Array, values: Array,
    starts: Array, owners: Array, strengths: Array, weights: Array, out: Array,
) -> None:  # fmt: skip
    """Add the lower triangle of X diag(weights) X.T, given X and then its transpose."""
    for row in range(first, last):
        own = out[row]
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            factor = values[entry] * weights[column]
            span = slice(starts[column], starts[column + 1] if factor else 0)
            others, theirs = owners[span], strengths[span]
            for k in range(len(others)):
                if others[k] > row:
                    break
                own[others[k]] += factor * theirs[k]


@kernel
def mirror_lower(matrix: Array) -> None:
    """Copy the lower triangle to the upper, in tiles that stay in the cache."""
    for top in range(0, len(matrix), 16):
        for j in range(top + 16):
            for i in range(max(top, j + 1), min(top + 16, len(matrix))):
                matrix[j, i] = matrix[i, j]


@kernel
def quadratic_forms(
    first: int, last: int, indptr: Array, indices: Array, values: Array, matrix: Array, out: Array
) -> None:
    """Set out[i] = x @ matrix @ x for each row x, and a symmetric `matrix`."""
    for row in range(first, last):
        own = indices[indptr[row] : indptr[row + 1]]
        strengths = values[indptr[row] : indptr[row + 1]]
        total = 0.0
        for a in range(len(own)):
            line, part = matrix[own[a]], 0.0
            for b in range(a if strengths[a] else 0):
                part += strengths[b] * line[own[b]]
            total += strengths[a] * (2 * part + strengths[a] * line[own[a]])
        out[row] = total
