"""Compiled loops that score columns from a sparse matrix, and pick the best few.

A matrix is given as `indptr`, `indices` and `values`, in compressed rows that are sorted.
"""

import numpy as np

from .jit import Array, kernel

_CHUNK = 32  # Scores are compared with the floor so many at a time, in vectors.


@kernel
def best_of_rows(scores: Array, precedence: Array, positions: Array, values: Array) -> None:
    """Write each row's few best scores, descending. Of equal ones, the lower `precedence` wins."""
    n, width = positions.shape[1], scores.shape[1]
    peaks = np.empty(-(-n // _CHUNK) * _CHUNK, scores.dtype)
    for row in range(len(scores) if n else 0):
        own, kept, best, size = scores[row], positions[row], values[row], 0
        # At least n scores reach the least of so many groups' maxima.
        peaks[:] = -np.inf
        for start in range(0, width, len(peaks)):
            chunk = own[start : start + len(peaks)]
            for k in range(len(chunk)):
                peaks[k] = chunk[k] if chunk[k] > peaks[k] else peaks[k]
        floor = peaks[0]
        for peak in peaks:
            floor = min(floor, peak)
        for start in range(0, width, _CHUNK):
            chunk, passed = own[start : start + _CHUNK], False
            for k in range(len(chunk)):
                passed |= chunk[k] >= floor
            for k in range(len(chunk) if passed else 0):
                if chunk[k] < floor:
                    continue
                score, place, at = chunk[k], precedence[start + k], size
                while at and (
                    best[at - 1] < score
                    or (best[at - 1] == score and precedence[kept[at - 1]] > place)
                ):
                    if at < n:
                        best[at], kept[at] = best[at - 1], kept[at - 1]
                    at -= 1
                if at < n:
                    best[at], kept[at], size = score, start + k, min(size + 1, n)
                    floor = own[kept[-1]] if size == n else floor
        kept[size:], best[size:] = 0, -np.inf  # Only a NaN could leave any.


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
def times_table(indptr: Array, indices: Array, values: Array, rows: Array, table: Array) -> Array:
    """Return some `rows` of the matrix times a dense `table`."""
    out = np.zeros((len(rows), table.shape[1]), np.float32)
    for at, row in enumerate(rows):
        own = out[at]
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
