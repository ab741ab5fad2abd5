"""Compressed rows whose blocks are on workers. The client holds only each row's length."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from distributed import Future
from numpy.typing import DTypeLike, NDArray

from ..checks import Floats, Integers
from ..kernels.linalg import aligned_empty
from ..kernels.sparse import RidgeSums
from ..operators.terms.observed import Cells
from . import blocks
from .factors import Spread
from .tasks import Assembly, Crew

_HELD_BYTES = 1 << 22  # A smaller block gets round sooner by way of the client.


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """As `CompressedRows`. The block in slot k has the rows from `edges[k]` to `edges[k + 1]`."""

    crew: Crew
    blocks: dict[int, Future]
    edges: Integers
    indptr: Integers
    dtype: np.dtype[Any]
    is_longer: bool
    """Than the other side. Only this side's factors stay on the workers between kernels."""

    @property
    def size(self) -> int:
        return int(self.indptr[-1])

    @property
    def _spans(self) -> list[slice]:
        return [slice(*self.edges[slot : slot + 2]) for slot in self.blocks]

    def submit(
        self, function: Callable[..., Any], *common: Any, split: Sequence[Any] = ()
    ) -> list[Future]:
        """Each block gets its own rows of the arrays in `split`, and then `common`.

        One of them all may be `Spread`.
        """
        inputs: list[list[Future]] = []

        def sent(item: Any, whole: bool) -> Any:
            if not isinstance(item, Spread):
                return item
            if not item.is_usable:
                return item.fetched()
            inputs.extend([item.pieces] * len(self.blocks) if whole else ([p] for p in item.pieces))
            return Assembly(item.mixings)

        common, split = tuple(sent(x, True) for x in common), [sent(x, False) for x in split]
        own = [tuple(x if isinstance(x, Assembly) else x[at] for x in split) for at in self._spans]
        return self.crew.submit(function, self.blocks, own, common, inputs)

    def gather(self, function: Callable[..., Any], *common: Any, **split: Any) -> list[Any]:
        return self.crew.gather(self.submit(function, *common, **split))

    def held(self, block: Any) -> Any:
        if isinstance(block, Spread) or not self.is_longer or block.nbytes < _HELD_BYTES:
            return block
        return Spread(self.crew.client, block.shape, block.dtype, block)

    def _holding(self, futures: list[Future], dtype: DTypeLike) -> Self:
        made = dict(zip(self.blocks, futures, strict=True))
        return replace(self, blocks=made, dtype=np.dtype(dtype))

    def _write_back(self, answers: list[Any], outputs: Sequence[Floats | None]) -> list[Any]:
        """Each answer is a summary, and then the block's rows of each output."""
        for span, (_, *parts) in zip(self._spans, answers, strict=True):
            for output, part in zip(outputs, parts, strict=True):
                if output is not None:
                    output[span] = part
        return [answer[0] for answer in answers]

    def occupied(self) -> Self:
        """Without the blocks that have no entries."""
        sizes = np.diff(self.indptr[self.edges])
        return replace(self, blocks={slot: b for slot, b in self.blocks.items() if sizes[slot]})

    def where(self, keep: Callable[[Cells], NDArray[np.bool_]]) -> Self:
        kept = self._holding(self.submit(blocks.where, keep), self.dtype)
        lengths = map(np.diff, kept.gather(blocks.note))
        return replace(kept, indptr=np.concatenate([[0], *lengths]).cumsum())

    def valued(self, values: Callable[[Cells], Floats]) -> Self:
        return self._holding(self.submit(blocks.valued, values), self.dtype)

    def compacted(self, other: Self, factor: float) -> Self:
        """Without empty rows, nor the columns that are empty rows of `other`, times `factor`."""
        rows, has_entries = self.occupied(), np.diff(other.indptr) > 0
        edges = np.flatnonzero(np.diff(self.indptr)).searchsorted(self.edges)
        places = None if has_entries.all() else (np.cumsum(has_entries) - 1).astype(np.uint32)
        firsts = [(int(edges[slot]),) for slot in rows.blocks]
        made = self.crew.submit(blocks.compacted, rows.blocks, firsts, (places, factor))
        return replace(rows._holding(made, self.dtype), edges=edges, indptr=np.unique(self.indptr))

    def astype(self, dtype: DTypeLike) -> Self:
        if np.dtype(dtype) == self.dtype:
            return self
        return self._holding(self.submit(blocks.astype, dtype), dtype)

    def indicator(self) -> Self:
        return self._holding(self.submit(blocks.indicator), np.float32)

    def scaled(self, rows: Floats, cols: Floats) -> Self:
        return self._holding(self.submit(blocks.scaled, cols, split=[rows]), self.dtype)

    def norm(self) -> float:
        return math.hypot(*self.gather(blocks.norm))

    def longest_repeat(self) -> int:
        return max(self.gather(blocks.longest_repeat))

    def multiply(self, block: Floats) -> Floats:
        out = aligned_empty(len(self.indptr) - 1, block.shape[1], block.dtype)
        return np.concatenate(self.gather(blocks.multiply, block), out=out)

    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> tuple[Self, Floats]:
        made = self._holding(self.submit(blocks.residual, right, dtype, split=[left]), dtype)
        return made, np.sum(made.gather(blocks.note), axis=0)

    def squared_residual(self, left: Floats, right: Floats) -> float:
        return sum(self.gather(blocks.squared_residual, right, split=[left]))

    def product_gram(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        return _totals(self.gather(blocks.product_gram, right, split=[left]))

    def ridge(self, basis: Floats, factor: Any, *arguments: Any) -> RidgeSums:
        *settings, gradient = arguments
        stays = isinstance(factor, Spread)
        wanted = gradient is not None, stays
        futures = self.submit(blocks.ridge, basis, settings, *wanted, split=[factor])
        if not stays:
            return _totals(self._write_back(self.crew.gather(futures), (gradient, factor)))[:3]
        answers = self.crew.all_but_last(futures)
        squares, fall, observed, gram = _totals(self._write_back(answers, [gradient]))
        factor.overwrite(futures, gram, 1 + factor.age * factor.is_usable)
        return squares, fall, observed

    def posterior(self, others: Floats, *arguments: Any) -> tuple[Floats, float]:
        *before, pulls, noise, freedom, relaxation, out = arguments
        after, split = (noise, freedom, relaxation), [pulls, *out[:2]]
        futures = self.submit(blocks.posterior, others, before, after, split=split)
        if not isinstance(out[-1], Spread):
            return _totals(self._write_back(self.crew.gather(futures), out))
        out[-1].overwrite(futures, None, 1)
        return _totals(self._write_back(self.crew.all_but_last(futures), out[:-1]))


def _totals(summaries: list[tuple[Any, ...]]) -> Any:
    return tuple(map(sum, zip(*summaries, strict=True)))
