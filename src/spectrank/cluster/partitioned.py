"""Observed cells that are held on workers, once by row and once by column."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from ..checks import Floats, Integers, Mask
from ..losses import Loss
from ..operators.terms.entries import Occupied, WorkingEntries
from ..operators.terms.misfit import working_unit
from ..operators.terms.observed import EntryGroup, Links, Observed, PerCell
from . import blocks
from .rows import PartitionedRows
from .tasks import merged

T = TypeVar("T")


class Partitioned(Observed):
    """Observed cells in blocks on a cluster's workers, held once by row and once by column."""

    def __init__(self, by_row: PartitionedRows, by_col: PartitionedRows) -> None:
        self._sides, self._client = (by_row, by_col), by_row.pool.client
        self.shape, self.size = (len(by_row.indptr) - 1, len(by_col.indptr) - 1), by_row.size
        self.is_weighted = by_row.is_weighted

    @cached_property
    def counts(self) -> tuple[Integers, Integers]:
        return np.diff(self._sides[0].indptr), np.diff(self._sides[1].indptr)

    def reduced(self, function: Callable[[EntryGroup], T], merge: Callable[[list[T]], T]) -> T:
        return merged(self._client, self._sides[0].occupied().submit(blocks.apply, function), merge)

    def where(self, keep: Callable[[EntryGroup], Mask]) -> Observed:
        return Partitioned(*(side.where(keep) for side in self._sides))

    def valued(self, values: PerCell, weights: PerCell | None = None) -> Observed:
        return Partitioned(*(side.valued(values, weights) for side in self._sides))

    def weighted(self, weights: Callable[[EntryGroup], Floats | None]) -> Observed:
        return Partitioned(*(side.weighted(weights) for side in self._sides))

    def _sums(self, a: Floats | None, b: Floats | None) -> tuple[Floats, Floats]:
        asked = self._sides[0].submit(blocks.sums, b), self._sides[1].submit(blocks.sums, a)
        rows, cols = map(np.concatenate, self._sides[0].pool.gather(asked))
        return rows, cols

    def sums(self) -> tuple[Floats, Floats]:
        return self._sums(None, None)

    def links(self) -> Links:
        return self._sums

    def groups(self) -> tuple[Integers, Integers]:
        by_row = self._sides[0]
        linked = by_row.submit(blocks.linked_columns, self.shape[1])
        labels = merged(self._client, linked, blocks.join_links)
        return labels[np.concatenate(by_row.gather(blocks.first_columns))], labels

    def compressed(self, device: str) -> tuple[PartitionedRows, PartitionedRows]:
        return self._sides

    def working(self, loss: Loss, device: str) -> WorkingEntries:
        unit, weight_unit = working_unit(loss, self.largest), self.total_weight / self.size
        by_row, by_col = self.with_weights_over(weight_unit).compressed(device)
        assert isinstance(by_row, PartitionedRows)
        assert isinstance(by_col, PartitionedRows)
        rows, cols = (Occupied(len(counts), np.flatnonzero(counts)) for counts in self.counts)
        sides = by_row.compacted(by_col, 1 / unit), by_col.compacted(by_row, 1 / unit)
        return WorkingEntries(sides, (rows, cols), unit, weight_unit)
