"""The work on compressed rows, shared out among threads. `CompressedRows` describes it."""

from collections.abc import Callable
from threading import get_ident
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ..linalg import aligned_empty, padded
from ..sparse import Arrays, CompressedRows, PosteriorStep, RidgeStep
from ..threads import over_ranges, piece_count, thread_count
from . import index_loops, posterior_loops, row_loops

_ROW_OVERHEAD = 8  # Starting and finishing a row costs as much as this many entries.
_ENTRY_OVERHEAD = 8  # Finding an entry costs as much as this many columns of a factor.
_ENTRIES_PER_SORT = 1 << 17  # The fewest entries for which a sort takes another thread.
_CACHE_BYTES = 1 << 19  # Of the other side's factor or moments. A second-level cache holds so many.
_SLAB_ENTRIES = 8  # A row needs about so many in each slab, to pay for its turn.
_SLAB_PIECES = 32  # Each piece reads every slab, so they are few.


def count_keys(keys: Integers, size: int) -> Integers:
    counts = np.zeros(size, np.int64)
    # Numba would compile the loop again for each sign, and for keys that can be written to.
    unsigned = keys.view(f"u{keys.itemsize}")
    unsigned.flags.writeable = False
    index_loops.count_keys(unsigned, counts)
    return counts


def _sort_pieces(entries: int, keys: int) -> int:
    """Return how many pieces to sort in: few, since each needs a cursor for every key.

    The sorted result is the same for any number.
    """
    return max(1, min(thread_count(), entries // _ENTRIES_PER_SORT, entries // (4 * keys)))


def balanced_edges(indptr: Integers, pieces: int) -> list[int]:
    """Cut the rows into ranges of equal cost, however unequal their lengths."""
    cost = indptr + _ROW_OVERHEAD * np.arange(len(indptr))
    return np.unique(cost.searchsorted(np.linspace(0, cost[-1], pieces + 1))).tolist()


def _sorted_by(keys: Integers, size: int, edges: list[int], place: Callable[..., None]) -> Arrays:
    """Count each range of `keys`, then call `place(range, cursor, indices, values)` on it."""
    counts = np.array(over_ranges(lambda a, b: count_keys(keys[a:b], size), edges))
    indptr = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
    cursors = indptr[:-1] + np.cumsum(counts, axis=0) - counts
    indices, values = np.empty(len(keys), np.uint32), np.empty(len(keys))
    over_ranges(lambda k, _: place(k, cursors[k], indices, values), range(len(edges)))
    return indptr, indices, values


def group_entries(
    rows: Integers, cols: Integers, values: Floats, factor: float, n_rows: int
) -> Arrays:
    pieces = _sort_pieces(len(rows), n_rows)
    edges = [len(rows) * piece // pieces for piece in range(pieces + 1)]

    def place(piece: int, *out: Any) -> None:
        part = slice(edges[piece], edges[piece + 1])
        index_loops.place_entries(rows[part], cols[part], values[part], factor, *out)

    return _sorted_by(rows, n_rows, edges, place)


def transpose(matrix: CompressedRows, n_cols: int) -> Arrays:
    edges = balanced_edges(matrix.indptr, _sort_pieces(len(matrix.indices), n_cols))

    def place(piece: int, *out: Any) -> None:
        arrays = matrix.indptr, matrix.indices, matrix.values
        index_loops.place_transposed(edges[piece], edges[piece + 1], *arrays, *out)

    return _sorted_by(matrix.indices, n_cols, matrix.indptr[edges].tolist(), place)


def owners(matrix: CompressedRows) -> Integers:
    return np.repeat(np.arange(len(matrix.indptr) - 1, dtype=np.uint32), np.diff(matrix.indptr))


def longest_repeat(matrix: CompressedRows) -> int:
    return int(index_loops.longest_repeat(matrix.indptr, matrix.indices))


def _run(
    matrix: CompressedRows,
    loop: Any,
    block: Floats,
    passes: int,
    *arguments: Any,
    most_pieces: int | None = None,
) -> list[Any]:
    """Run `loop` on ranges of rows, whose number follows the work in `passes` over `block`."""
    entries = len(matrix.indices) + _ROW_OVERHEAD * len(matrix.indptr)
    pieces = piece_count(entries * passes * (block.shape[1] + _ENTRY_OVERHEAD) // 4)
    pieces = min(pieces, most_pieces or pieces)
    if pieces not in matrix.plans:
        matrix.plans[pieces] = balanced_edges(matrix.indptr, pieces)
    return over_ranges(
        lambda first, last: loop(first, last, matrix.indptr, matrix.indices, *arguments),
        matrix.plans[pieces],
    )


def multiply(matrix: CompressedRows, block: Floats) -> Floats:
    out = aligned_empty(len(matrix.indptr) - 1, block.shape[1], block.dtype)
    _run(matrix, row_loops.multiply_rows, block, 1, matrix.values, block, out)
    return out


def residual(matrix: CompressedRows, left: Floats, right: Floats, out: Floats) -> Floats:
    def loop(*arguments: Any) -> Any:
        return row_loops.residual_rows(*arguments, np.empty(row_loops.TILE, right.dtype))

    arguments = matrix.values, matrix.weights, left, right, out
    return np.sum(_run(matrix, loop, right, 2, *arguments), axis=0)


def fitted(matrix: CompressedRows, left: Floats, right: Floats) -> Floats:
    out = np.empty(matrix.size, right.dtype)
    _run(matrix, row_loops.fitted_rows, right, 1, left, right, out)
    return out


def ridge(
    matrix: CompressedRows, basis: Floats, factor: Floats, step: RidgeStep, gradient: Floats
) -> tuple[float, float, Floats]:
    singles = None
    # A short row's part of the basis stays in the cache from one step to the next.
    is_fetched = basis.nbytes > _CACHE_BYTES and matrix.size > row_loops.TILE * len(matrix.indptr)
    if basis.dtype == np.float64 and is_fetched:
        weights = None if matrix.weights is None else matrix.weights.astype(np.float32)
        singles = padded(basis, np.float32), weights

    def loop(*arguments: Any) -> Any:
        return row_loops.ridge_rows(*arguments, singles and row_loops.Rounded.of(*singles))

    arguments = matrix.values, matrix.weights, basis, factor, *step, gradient
    parts = _run(matrix, loop, basis, 2 + 2 * step.steps, *arguments)
    rss, falls, observed = zip(*parts, strict=True)
    return sum(rss), sum(falls), np.sum(observed, axis=0)


def posterior(
    matrix: CompressedRows, others: Floats, step: PosteriorStep, out: tuple[Floats, ...]
) -> tuple[Floats, float]:
    mean_entries = matrix.size // len(matrix.indptr)
    slabs = 1 + min(others.nbytes // _CACHE_BYTES, mean_entries // _SLAB_ENTRIES)
    slab = 1 + len(others) // slabs
    means, _, rss, moments = out

    def loop(first: int, last: int, indptr: Integers, indices: Integers) -> tuple[Floats, float]:
        tile_sum, *room = posterior_loops.workspace(
            means.shape[1], others.shape[1], others.dtype, get_ident()
        )
        moments[first:last] = rss[first:last] = 0
        posterior_loops.add_moments(
            first, last, indptr, indices, matrix.values, matrix.weights,
            others, step.other_weights, step.split, slab, moments, rss,
            indptr[first:last].copy(), tile_sum,
        )  # fmt: skip
        covariance = np.zeros(len(step.precision))
        log_det = posterior_loops.posterior_rows(
            first, last, indptr, step.split, step.precision, step.prior_shift,
            step.noise, step.dof, step.relaxation, *out, covariance, *room,
        )  # fmt: skip
        return covariance, log_det

    parts = _run(matrix, loop, others, 2, most_pieces=_SLAB_PIECES if slabs > 1 else None)
    covariances, log_dets = zip(*parts, strict=True)
    return sum(covariances[1:], covariances[0]), sum(log_dets)


def product_gram(matrix: CompressedRows, left: Floats, right: Floats) -> tuple[Floats, Floats]:
    arguments = matrix.values, matrix.weights, left, right
    parts = _run(matrix, row_loops.product_gram_rows, right, 1, *arguments)
    sums = sum(parts, np.zeros(parts[0].shape))
    return np.triu(sums[:-1]) + np.triu(sums[:-1], 1).T, sums[-1]
