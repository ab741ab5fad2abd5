"""What a worker does with one block of whole rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..checks import Floats, Integers, Numbers
from ..kernels.cpu import index_loops
from ..kernels.linalg import aligned_empty, inner
from ..kernels.sparse import CompressedRows
from ..operators.terms.observed import Cells


@dataclass(frozen=True)
class Block:
    """Rows from `first` on, of the matrix or its transpose. `note` is for the client."""

    rows: CompressedRows
    first: int
    transposed: bool
    note: Any = None

    def __sizeof__(self) -> int:
        """From this Dask knows to bring a task to the block, and when to spill it to disk."""
        return self.rows.indptr.nbytes + self.rows.indices.nbytes + self.rows.values.nbytes

    def cells(self) -> Cells:
        own, other = self.rows.owners().view(np.int32), self.rows.indices.view(np.int32)
        own += self.first
        rows, cols = (other, own) if self.transposed else (own, other)
        return Cells(rows, cols, self.rows.values)

    def holding(self, rows: CompressedRows, note: Any = None) -> "Block":
        return replace(self, rows=rows, note=note)


def note(block: Block) -> Any:
    return block.note


def apply(block: Block, function: Callable[[Cells], Any]) -> Any:
    return function(block.cells())


def where(block: Block, keep: Callable[[Cells], NDArray[np.bool_]]) -> Block:
    rows, kept = block.rows, np.flatnonzero(keep(block.cells()))
    indptr = kept.searchsorted(rows.indptr)
    return block.holding(CompressedRows(indptr, rows.indices[kept], rows.values[kept]), indptr)


def valued(block: Block, values: Callable[[Cells], Floats]) -> Block:
    return block.holding(replace(block.rows, values=values(block.cells())))


def compacted(block: Block, first: int, places: Integers | None, factor: float) -> Block:
    """Without its empty rows, with its columns at their `places` and its values times `factor`."""
    rows = block.rows
    indices = rows.indices if places is None else places[rows.indices]
    rows = CompressedRows(np.unique(rows.indptr), indices, rows.values * factor)
    return Block(rows, first, block.transposed)


def astype(block: Block, dtype: DTypeLike) -> Block:
    return block.holding(block.rows.astype(dtype))


def indicator(block: Block) -> Block:
    return block.holding(block.rows.indicator())


def scaled(block: Block, rows: Floats, cols: Floats) -> Block:
    return block.holding(block.rows.scaled(rows, cols))


def residual(block: Block, left: Floats, right: Floats, dtype: DTypeLike) -> Block:
    return block.holding(*block.rows.residual(left, right, dtype))


def norm(block: Block) -> float:
    return block.rows.norm()


def longest_repeat(block: Block) -> int:
    return block.rows.longest_repeat()


def multiply(block: Block, dense: Floats) -> Floats:
    return block.rows.multiply(dense)


def squared_residual(block: Block, left: Floats, right: Floats) -> float:
    return block.rows.squared_residual(left, right)


def product_gram(block: Block, left: Floats, right: Floats) -> tuple[Floats, Floats]:
    return block.rows.product_gram(left, right)


def sums(block: Block, vector: Floats | None) -> Numbers:
    """For each row, the sum of its values, or else of `vector` at its columns."""
    rows = block.rows
    if vector is None:
        return np.bincount(rows.owners(), rows.values, len(rows.indptr) - 1)
    return index_loops.sum_at(rows.indptr, rows.indices, vector)


def linked_columns(block: Block, columns: int) -> Integers:
    """For each column, the first one that this block's rows link it to."""
    rows, count = block.rows, len(block.rows.indptr) - 1
    cols, owners = rows.indices.view(np.int32), rows.owners().view(np.int32)
    return index_loops.connected_groups(cols, owners, columns, count)[:columns]


def join_links(labels: list[Integers]) -> Integers:
    """The same, from those of several blocks."""
    size = len(labels[0])
    own = np.tile(np.arange(size, dtype=np.int32), len(labels) + 1)
    linked = np.concatenate([own[:size], *labels], dtype=np.int32)
    return index_loops.connected_groups(own, linked, size, size)[:size]


def first_columns(block: Block) -> Integers:
    """For rows that all have entries."""
    return block.rows.indices[block.rows.indptr[:-1]]


def ridge(
    block: Block,
    factor: Floats,
    basis: Floats,
    settings: list[Any],
    with_gradient: bool,
    with_gram: bool,
) -> tuple[Any, ...]:
    gradient = aligned_empty(len(factor), factor.shape[1], factor.dtype) if with_gradient else None
    sums = block.rows.ridge(basis, factor, *settings, gradient)
    return (*sums, inner(factor, factor, True) if with_gram else 0), gradient, factor


def posterior(
    block: Block,
    pulls: Floats,
    means: Floats,
    weights: Floats,
    others: Floats,
    before: list[Any],
    after: tuple[float, ...],
) -> tuple[Any, ...]:
    """`before` and `after` are the kernel's arguments on either side of `pulls`."""
    lines = np.zeros((len(means), others.shape[1]), others.dtype)
    out = means, weights, np.empty_like(weights), lines
    return block.rows.posterior(others, *before, pulls, *after, out), *out
