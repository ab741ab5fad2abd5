"""The tasks that a worker runs on one block of whole rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..checks import Floats, Integers, Mask, Numbers
from ..kernels.cpu import index_loops
from ..kernels.linalg import aligned_empty, inner
from ..kernels.sparse import CompressedRows, PosteriorStep, RidgeStep
from ..operators.terms.observed import EntryGroup, PerCell


@dataclass(frozen=True, eq=False, kw_only=True)
class Block(CompressedRows):
    """Consecutive rows of the matrix, or of its transpose, from row `first` on.

    `note` is a small result, which a task leaves for the client to fetch.
    """

    first: int
    is_transposed: bool
    note: Any = None

    def __sizeof__(self) -> int:
        """Return the bytes held, by which Dask places tasks and decides when to spill to disk."""
        return (
            self.indptr.nbytes + self.indices.nbytes + self.values.nbytes * (1 + self.is_weighted)
        )

    def cells(self) -> EntryGroup:
        """Return the entries, at their positions in the whole, untransposed matrix."""
        own, other = self.owners().view(np.int32), self.indices.view(np.int32)
        own += self.first
        rows, cols = (other, own) if self.is_transposed else (own, other)
        return EntryGroup(rows, cols, self.values, self.weights)


def note(block: Block) -> Any:
    return block.note


def apply(block: Block, function: Callable[[EntryGroup], Any]) -> Any:
    return function(block.cells())


def where(block: Block, keep: Callable[[EntryGroup], Mask]) -> Block:
    """Return the entries that `keep` selects, with their `indptr` as the note."""
    kept = np.flatnonzero(keep(block.cells()))
    indptr = kept.searchsorted(block.indptr)
    weights = None if block.weights is None else block.weights[kept]
    arrays = indptr, block.indices[kept], block.values[kept], weights
    return Block(*arrays, first=block.first, is_transposed=block.is_transposed, note=indptr)


def valued(block: Block, values: PerCell, weights: PerCell | None) -> Block:
    """Return the same cells with new values, and with any new weights."""
    cells = block.cells()
    found = block.weights if weights is None else weights(cells)
    return replace(block, values=values(cells), weights=found)


def weighted(block: Block, weights: Callable[[EntryGroup], Floats | None]) -> Block:
    """Return the same cells and values with new weights, and as the note whether there are any."""
    found = weights(block.cells())
    return replace(block, weights=found, note=found is not None)


def derived(block: Block, *arguments: Any) -> Block:
    """Run `derived` with all the arguments but the last, which is how.

    The note is the summary, the type of the new values and whether they have weights.
    """
    made, summary = block.derived(arguments[-1], arguments[:-1])
    return replace(made, note=(summary, made.dtype, made.is_weighted))


def compacted(block: Block, first: int, places: Integers | None, factor: float) -> Block:
    """Drop the empty rows, move the columns to `places` and multiply the values by `factor`."""
    indices = block.indices if places is None else places[block.indices]
    arrays = np.unique(block.indptr), indices, block.values * factor, block.weights
    return Block(*arrays, first=first, is_transposed=block.is_transposed)


def residual(block: Block, left: Floats, right: Floats, dtype: DTypeLike) -> Block:
    """Return the residuals from left @ right.T, with their three sums as the note."""
    residuals, totals = block.residual(left, right, dtype)
    return replace(residuals, note=totals)


def sums(block: Block, vector: Floats | None) -> Numbers:
    """Return, for each row, the weighted sum of its values, or of `vector` at its columns."""
    if vector is not None and block.weights is None:
        return index_loops.sum_at(block.indptr, block.indices, vector)
    terms = block.values if vector is None else vector[block.indices]
    weighted_terms = terms if block.weights is None else terms * block.weights
    return np.bincount(block.owners(), weighted_terms, len(block.indptr) - 1)


def linked_columns(block: Block, columns: int) -> Integers:
    """Return, for each column, the first one that this block's rows link it to."""
    cols, owners = block.indices.view(np.int32), block.owners().view(np.int32)
    return index_loops.connected_groups(cols, owners, columns, len(block.indptr) - 1)[:columns]


def join_links(labels: list[Integers]) -> Integers:
    """Merge the `linked_columns` of several blocks into one labelling of the same kind."""
    size = len(labels[0])
    own = np.tile(np.arange(size, dtype=np.int32), len(labels) + 1)
    linked = np.concatenate([own[:size], *labels], dtype=np.int32)
    return index_loops.connected_groups(own, linked, size, size)[:size]


def first_columns(block: Block) -> Integers:
    """Return each row's first column. No row may be empty."""
    return block.indices[block.indptr[:-1]]


def ridge(
    block: Block, factor: Floats, basis: Floats, step: RidgeStep, gradient: bool, gram: bool
) -> tuple[Any, ...]:
    """Return the ridge sums with any `gram` matrix, then any `gradient`, then the new factor."""
    out = aligned_empty(len(factor), factor.shape[1], factor.dtype) if gradient else None
    sums = block.ridge(basis, factor, step, out)
    return (*sums, inner(factor, factor, True) if gram else 0), out, factor


def posterior(
    block: Block, shift: Floats, means: Floats, weights: Floats, others: Floats, step: PosteriorStep
) -> tuple[Any, ...]:
    """Return the kernel's sums, then its four outputs. `shift` is these rows' `prior_shift`."""
    moments = np.zeros((len(means), others.shape[1]), others.dtype)
    out = means, weights, np.empty_like(weights), moments
    return block.posterior(others, step._replace(prior_shift=shift), out), *out
