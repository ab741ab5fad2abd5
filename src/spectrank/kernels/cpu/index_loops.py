"""Compiled loops that sort entries into compressed rows.

The sorts are stable counting sorts. Each call places one range of the input, from the positions in
its own `cursor`, so threads can share one output.
"""

import numpy as np

from .jit import Array, kernel, lean_kernel
from .simd import prefetch

_AHEAD = 8  # Items: the next cache line of each key's run.


@lean_kernel
def count_keys(keys: Array, counts: Array) -> None:
    """Add 1 to `counts` at each key."""
    for at in range(np.uintp(len(keys))):
        counts[np.uintp(keys[at])] += 1


@lean_kernel
def place_entries(
    keys: Array, others: Array, values: Array, factor: float,
    cursor: Array, out_indices: Array, out_values: Array,
) -> None:  # fmt: skip
    """Write each entry, with its value times `factor`, at the cursor of its key."""
    for entry in range(np.uintp(len(keys))):
        key = np.uintp(keys[entry])
        at = np.uintp(cursor[key])
        cursor[key] += 1
        prefetch(out_values, at + np.uintp(_AHEAD))
        out_indices[at] = others[entry]
        out_values[at] = values[entry] * factor


@lean_kernel
def place_transposed(
    first: int, last: int, indptr: Array, indices: Array, values: Array,
    cursor: Array, out_indices: Array, out_values: Array,
) -> None:  # fmt: skip
    """Write the entries of a range of rows at the cursors of their columns."""
    for row in range(first, last):
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            at = np.uintp(cursor[indices[entry]])
            cursor[indices[entry]] += 1
            prefetch(out_values, at + np.uintp(_AHEAD))
            out_indices[at] = row
            out_values[at] = values[entry]


@lean_kernel
def longest_repeat(indptr: Array, indices: Array) -> int:
    """Return the most times that one cell occurs in sorted rows."""
    longest = 1
    for row in range(len(indptr) - 1):
        run = 1
        for entry in range(indptr[row] + 1, indptr[row + 1]):
            run = run + 1 if indices[entry] == indices[entry - 1] else 1
            longest = max(longest, run)
    return longest


@kernel
def sum_at(indptr: Array, indices: Array, vector: Array) -> Array:
    """Return, for each row, the sum of `vector` at its indices."""
    sums = np.empty(len(indptr) - 1)
    for row in range(len(sums)):
        total = 0.0
        for index in indices[indptr[row] : indptr[row + 1]]:
            total += vector[index]
        sums[row] = total
    return sums


def connected_groups(rows: Array, cols: Array, n_rows: int, n_cols: int) -> Array:
    """Label the rows, then the columns, by the first member of their connected component."""
    labels = np.arange(n_rows + n_cols)
    _join_groups(rows, cols, n_rows, labels)
    return labels


@lean_kernel
def _join_groups(rows: Array, cols: Array, n_rows: int, parent: Array) -> None:
    """Join each entry's row and column in a forest of `parent`s, and point all to their roots."""
    for entry in range(len(rows)):
        a, b = np.int64(rows[entry]), n_rows + np.int64(cols[entry])
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[a if a > b else b] = a if a < b else b
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
