"""Compressed rows whose blocks are on workers. The client holds only each row's length."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from distributed import Future
from numpy.typing import DTypeLike

from ..checks import Floats, Integers, Mask
from ..kernels.linalg import aligned_empty
from ..kernels.sparse import Derivation, PosteriorStep, RidgeStep, RidgeSums
from ..operators.terms.observed import EntryGroup, PerCell
from . import blocks
from .blocks import Block
from .factors import RemoteFactor
from .tasks import Assembly, WorkerPool

# A factor this large stays on the workers. A smaller one gets round sooner by way of the client.
_HELD_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """The `Rows` of a matrix on workers. Slot k has the rows from `edges[k]` to `edges[k + 1]`."""

    pool: WorkerPool
    blocks: dict[int, Future]
    edges: Integers
    indptr: Integers
    dtype: np.dtype[Any]
    is_longer: bool
    """This is true of the longer side, whose factors alone stay on the workers between kernels."""
    is_weighted: bool = False

    @property
    def size(self) -> int:
        return int(self.indptr[-1])

    @property
    def _spans(self) -> list[slice]:
        return [slice(*self.edges[slot : slot + 2]) for slot in self.blocks]

    def submit(
        self, function: Callable[..., Any], *common: Any, split: Sequence[Any] = ()
    ) -> list[Future]:
        """Run `function` on each block, with its own rows of the arrays in `split`, then `common`.

        At most one of these arguments may be a `RemoteFactor`.
        """
        inputs: list[list[Future]] = []

        def sent(item: Any, whole: bool) -> Any:
            if not isinstance(item, RemoteFactor):
                return item
            if not item.is_usable:
                return item.fetched()
            inputs.extend([item.pieces] * len(self.blocks) if whole else ([p] for p in item.pieces))
            return Assembly(item.mixings)

        common, split = tuple(sent(x, True) for x in common), [sent(x, False) for x in split]
        own = [tuple(x if isinstance(x, Assembly) else x[at] for x in split) for at in self._spans]
        return self.pool.submit(function, self.blocks, own, common, inputs)

    def gather(self, function: Callable[..., Any], *common: Any, **split: Any) -> list[Any]:
        """Call `submit`, and return the results."""
        return self.pool.gather(self.submit(function, *common, **split))

    def held(self, block: Any) -> Any:
        if isinstance(block, RemoteFactor) or not self.is_longer or block.nbytes < _HELD_BYTES:
            return block
        return RemoteFactor(self.pool.client, block.shape, block.dtype, block)

    def _holding(self, futures: list[Future], dtype: DTypeLike) -> Self:
        made = dict(zip(self.blocks, futures, strict=True))
        return replace(self, blocks=made, dtype=np.dtype(dtype))

    def _write_back(self, answers: list[Any], outputs: Sequence[Floats | None]) -> list[Any]:
        """Copy each answer's later items into its rows of `outputs`, and return the first items."""
        for span, (_, *parts) in zip(self._spans, answers, strict=True):
            for output, part in zip(outputs, parts, strict=True):
                if output is not None:
                    output[span] = part
        return [answer[0] for answer in answers]

    def occupied(self) -> Self:
        """Return these rows without the blocks that have no entries."""
        sizes = np.diff(self.indptr[self.edges])
        return replace(self, blocks={slot: b for slot, b in self.blocks.items() if sizes[slot]})

    def where(self, keep: Callable[[EntryGroup], Mask]) -> Self:
        kept = self._holding(self.submit(blocks.where, keep), self.dtype)
        lengths = map(np.diff, kept.gather(blocks.note))
        return replace(kept, indptr=np.concatenate([[0], *lengths]).cumsum())

    def valued(self, values: PerCell, weights: PerCell | None) -> Self:
        made = self._holding(self.submit(blocks.valued, values, weights), self.dtype)
        return made if weights is None else replace(made, is_weighted=True)

    def weighted(self, weights: Callable[[EntryGroup], Floats | None]) -> Self:
        made = self._holding(self.submit(blocks.weighted, weights), self.dtype)
        return replace(made, is_weighted=any(made.gather(blocks.note)))

    def derived(self, how: Derivation, own: Sequence[Floats], *common: Any) -> tuple[Self, Any]:
        made = self._holding(self.submit(blocks.derived, *common, how, split=own), self.dtype)
        summaries, dtypes, weighted = zip(*made.gather(blocks.note), strict=True)
        return replace(made, dtype=dtypes[0], is_weighted=weighted[0]), sum(summaries)

    def compacted(self, other: Self, factor: float) -> Self:
        """Drop empty rows, and columns that are empty rows of `other`, and scale by `factor`."""
        rows, has_entries = self.occupied(), np.diff(other.indptr) > 0
        edges = np.flatnonzero(np.diff(self.indptr)).searchsorted(self.edges)
        places = None if has_entries.all() else (np.cumsum(has_entries) - 1).astype(np.uint32)
        firsts = [(int(edges[slot]),) for slot in rows.blocks]
        made = self.pool.submit(blocks.compacted, rows.blocks, firsts, (places, factor))
        return replace(rows._holding(made, self.dtype), edges=edges, indptr=np.unique(self.indptr))

    def astype(self, dtype: DTypeLike) -> Self:
        if np.dtype(dtype) == self.dtype:
            return self
        return self._holding(self.submit(Block.astype, dtype), dtype)

    def indicator(self) -> Self:
        return replace(self._holding(self.submit(Block.indicator), np.float32), is_weighted=False)

    def norm(self) -> float:
        return math.hypot(*self.gather(Block.norm))

    def longest_repeat(self) -> int:
        return max(self.gather(Block.longest_repeat))

    def multiply(self, block: Floats) -> Floats:
        out = aligned_empty(len(self.indptr) - 1, block.shape[1], block.dtype)
        return np.concatenate(self.gather(Block.multiply, block), out=out)

    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> tuple[Self, Floats]:
        made = self._holding(self.submit(blocks.residual, right, dtype, split=[left]), dtype)
        return made, np.sum(made.gather(blocks.note), axis=0)

    def squared_residual(self, left: Floats, right: Floats) -> float:
        return sum(self.gather(Block.squared_residual, right, split=[left]))

    def product_gram(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        return _totals(self.gather(Block.product_gram, right, split=[left]))

    def ridge(self, basis: Floats, factor: Any, step: RidgeStep, gradient: Any) -> RidgeSums:
        stays = isinstance(factor, RemoteFactor)
        wanted = gradient is not None, stays
        futures = self.submit(blocks.ridge, basis, step, *wanted, split=[factor])
        if not stays:
            return _totals(self._write_back(self.pool.gather(futures), (gradient, factor)))[:3]
        answers = self.pool.all_but_last(futures)
        rss, fall, observed, gram = _totals(self._write_back(answers, [gradient]))
        factor.overwrite(futures, gram, 1 + factor.age * factor.is_usable)
        return rss, fall, observed

    def posterior(self, others: Floats, step: PosteriorStep, out: Any) -> tuple[Floats, float]:
        # Each block is sent only its own rows of the shift, the means and the weights.
        split, common = [step.prior_shift, *out[:2]], step._replace(prior_shift=np.empty(0))
        futures = self.submit(blocks.posterior, others, common, split=split)
        if not isinstance(out[-1], RemoteFactor):
            return _totals(self._write_back(self.pool.gather(futures), out))
        out[-1].overwrite(futures, None, 1)
        return _totals(self._write_back(self.pool.all_but_last(futures), out[:-1]))


def _totals(summaries: list[tuple[Any, ...]]) -> Any:
    return tuple(map(sum, zip(*summaries, strict=True)))
