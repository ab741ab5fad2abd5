"""The best few columns for each of many rows, in blocks."""

from collections.abc import Callable, Iterable
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...kernels.arrays import is_on_gpu, namespace, on_host
from ...kernels.threads import over_ranges, serial_blas

# A block's scores stay in the cache, BLAS needs several rows, and a sample's floor passes few.
_BLOCK_CELLS, _FEWEST_ROWS, _SAMPLE = 1 << 20, 16, 4096
_GPU_BLOCK_CELLS = 1 << 25  # A GPU needs large blocks to be busy.


class Ranking(list[Any]):
    """A list of ids, best first, with their `scores`."""

    def __init__(self, ids: Iterable[Any], scores: Floats) -> None:
        super().__init__(ids)
        self.scores = scores


def _sample(scores: Floats, n: int) -> Floats:
    """Return some of each row, whose n-th best is a floor on the n best of all of it."""
    count, length = scores.shape
    if is_on_gpu(scores) and length > 8 * n:  # There, maxima are cheap and partitions are not.
        return scores[:, : length - length % (8 * n)].reshape(count, 8 * n, -1).max(axis=2)
    return scores[:, :: max(1, length // max(_SAMPLE, 8 * n))]


def _best(scores: Floats, n: int) -> list[tuple[Integers, Floats]]:
    sample, floors = _sample(scores, n), namespace(scores).full(len(scores), -np.inf)
    if n < sample.shape[1]:
        floors = np.partition(sample, -n, axis=1)[:, -n]
    floors = np.maximum(floors, np.finfo(scores.dtype).min)
    cells = np.flatnonzero(scores >= floors[:, None])
    values, (rows, cols) = on_host(scores.take(cells)), np.divmod(on_host(cells), scores.shape[1])
    edges, best = rows.searchsorted(np.arange(len(scores) + 1)), []
    for start, stop in pairwise(edges):
        order = start + np.argsort(-values[start:stop], kind="stable")[:n]
        best.append((cols[order], values[order]))
    return best


def top(
    left: Floats, right: Floats, n: int, amend: Callable[[slice, Floats], None]
) -> list[tuple[Integers, Floats]]:
    """Return the positions and values of the n largest in each row of left @ right.T.

    Ties go to the first. `amend(rows, scores)` may change a block's scores, and sets those to
    leave out to -inf.
    """
    cells = _GPU_BLOCK_CELLS if is_on_gpu(left) else _BLOCK_CELLS
    length, across = max(cells // max(len(right), 1), _FEWEST_ROWS), right.T.copy()

    def block(first: int, last: int) -> list[tuple[Integers, Floats]]:
        scores = left[first:last] @ across
        amend(slice(first, last), scores)
        return _best(scores, n)

    edges = [*range(0, len(left), length), len(left)]
    with serial_blas():
        in_turn = is_on_gpu(left) or not len(left)
        parts = list(starmap(block, pairwise(edges))) if in_turn else over_ranges(block, edges)
    return [row for part in parts for row in part]
