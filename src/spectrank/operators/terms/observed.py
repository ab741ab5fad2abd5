"""Cells with their values, wherever they are kept. Callers send functions, and get summaries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from ...checks import Floats, Integers, Mask, Numbers
from ...kernels.devices import device_namespace
from ...kernels.sparse import CompressedRows, Pair, by_row_and_column
from ...kernels.threads import over_items, over_ranges
from ...losses import SQUARED, Loss
from ..entries import Entries
from .choice import OffsetChoice, entries_term
from .entries import EntriesTerm, WorkingEntries

T = TypeVar("T")

Links = Callable[[Floats, Floats], tuple[Floats, Floats]]

# A pass over many entries is shared among threads, in few parts, as each may also visit every id.
_PART_SIZE, _MOST_PARTS = 1 << 18, 16


class EntryGroup(NamedTuple):
    """Some observed cells, as vectors of equal length."""

    rows: Integers
    cols: Integers
    values: Floats
    weights: Floats | None = None
    """These are the values' positive precisions, or None if all are 1."""

    def take(self, which: Integers | Mask | slice) -> "EntryGroup":
        """Return the cells that an index or a mask selects."""
        weights = None if self.weights is None else self.weights[which]
        return EntryGroup(self.rows[which], self.cols[which], self.values[which], weights)

    def weighted(self, terms: Floats) -> Floats:
        """Return a term for each cell, times the cell's weight."""
        return terms if self.weights is None else terms * self.weights

    def sorted(self) -> "EntryGroup":
        """Return the cells in an order that depends on them alone."""
        return self.take(np.lexsort([key for key in self[::-1] if key is not None]))


PerCell = Callable[[EntryGroup], Floats]


class Observed(ABC):
    """The observed cells of a matrix, in memory or on a cluster.

    A function may be called on any grouping of the cells, so it must treat each cell alone.
    """

    shape: tuple[int, int]
    size: int
    is_weighted: bool

    @property
    @abstractmethod
    def counts(self) -> tuple[Integers, Integers]:
        """The number of entries in each row, and in each column."""

    @abstractmethod
    def reduced(self, function: Callable[[EntryGroup], T], merge: Callable[[list[T]], T]) -> T:
        """Apply `function` to non-empty groups of whole rows, in order, and merge the results."""

    @abstractmethod
    def where(self, keep: Callable[[EntryGroup], Mask]) -> "Observed":
        """Return the cells that `keep` marks, of which there must be at least one."""

    @abstractmethod
    def valued(self, values: PerCell, weights: PerCell | None = None) -> "Observed":
        """Return the same cells with other values, and any other positive weights, from the old."""

    @abstractmethod
    def weighted(self, weights: Callable[[EntryGroup], Floats | None]) -> "Observed":
        """Return the same cells and values, with other positive weights or with None."""

    def with_weights_over(self, unit: float, cap: float = np.inf) -> "Observed":
        """Return the entries with any weights held below `cap`, and then divided by `unit`."""
        return self.weighted(partial(_weights_over, unit, cap)) if self.is_weighted else self

    @abstractmethod
    def sums(self) -> tuple[Floats, Floats]:
        """Return the weighted sum of the values in each row, and in each column."""

    @abstractmethod
    def links(self) -> Links:
        """Return the map (a, b) -> (N @ b, a @ N), where N sums the weights in each cell."""

    @abstractmethod
    def groups(self) -> tuple[Integers, Integers]:
        """Label the rows and the columns by connected component, as `Entries.groups` does."""

    @abstractmethod
    def compressed(self, device: str) -> Pair:
        """Return the entries as a sparse matrix on `device`, by row and by column."""

    @abstractmethod
    def working(self, loss: Loss, device: str) -> WorkingEntries:
        """Return the entries on `device`, in the working units that suit `loss`."""

    def term(self, device: str, loss: Loss = SQUARED, offsets: OffsetChoice = None) -> EntriesTerm:
        """Return the loss on the cells."""
        return entries_term(self.working(loss, device), loss, offsets)

    def summed(self, function: Callable[[EntryGroup], Any]) -> Any:
        """Return the sum of `function` over the groups of cells."""
        merge: Any = sum
        return self.reduced(function, merge)

    def listed(self, function: Callable[[EntryGroup], Floats]) -> Floats:
        """Return a row of `function` for each cell, in an order that depends on the cells alone.

        It gathers the whole result, so use it only on a few cells.
        """
        merge: Any = np.concatenate
        return self.reduced(lambda cells: function(cells.sorted()), merge)

    @cached_property
    def total_weights(self) -> tuple[Numbers, Numbers]:
        """The sum of the weights in each row, and in each column."""
        if not self.is_weighted:
            return self.counts
        return self.valued(lambda cells: np.ones(len(cells.values))).sums()

    @property
    def total_weight(self) -> float:
        """The sum of all the weights."""
        return float(self.total_weights[0].sum()) if self.is_weighted else self.size

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least value and the greatest."""
        low, high = self.reduced(lambda cells: _min_and_max(cells.values), _min_and_max)
        return float(low), float(high)

    @property
    def largest(self) -> float:
        """The largest absolute value."""
        return max(map(abs, self.extent))

    def mean_square(self) -> float:
        """Return the weighted mean of the squared values."""
        squares = self.summed(lambda cells: np.sum(cells.weighted(cells.values**2)))
        return float(squares) / self.total_weight


def _weights_over(unit: float, cap: float, cells: EntryGroup) -> Floats:
    assert cells.weights is not None
    return np.minimum(cells.weights, cap) / unit


def _min_and_max(values: Any) -> Floats:
    return np.array([np.min(values), np.max(values)])


class InMemory(Observed):
    """Observed cells that are held as arrays in this process."""

    def __init__(self, op: Entries, values: Floats, weights: Floats | None = None) -> None:
        self.op, self.values, self.shape, self.size = op, values, op.shape, op.size
        self.weights, self.is_weighted = weights, weights is not None
        self._cells = EntryGroup(op.rows, op.cols, values, weights)

    @cached_property
    def counts(self) -> tuple[Integers, Integers]:
        return self._by_id(None)

    def sums(self) -> tuple[Floats, Floats]:
        return self._by_id(self._cells.weighted(self.values))

    def _by_id(self, weights: Floats | None) -> tuple[Any, Any]:
        rows, cols = self.shape
        return np.bincount(self.op.rows, weights, rows), np.bincount(self.op.cols, weights, cols)

    def reduced(self, function: Callable[[EntryGroup], T], merge: Callable[[list[T]], T]) -> T:
        parts = self._in_parts(function)
        return merge(parts) if len(parts) > 1 else parts[0]

    def _in_parts(self, function: Callable[[EntryGroup], T]) -> list[T]:
        count = min(max(self.size // _PART_SIZE, 1), _MOST_PARTS)
        edges = [self.size * part // count for part in range(count + 1)]
        return over_ranges(
            lambda first, last: function(self._cells.take(slice(first, last))), edges
        )

    def _mapped(self, function: Callable[[EntryGroup], Any]) -> Any:
        return self.reduced(function, np.concatenate)

    def where(self, keep: Callable[[EntryGroup], Mask]) -> Observed:
        kept = self._mapped(keep)
        weights = None if self.weights is None else self.weights[kept]
        return InMemory(self.op.subset(kept), self.values[kept], weights)

    def valued(self, values: PerCell, weights: PerCell | None = None) -> Observed:
        found = self.weights if weights is None else self._mapped(weights)
        return InMemory(self.op, self._mapped(values), found)

    def weighted(self, weights: Callable[[EntryGroup], Floats | None]) -> Observed:
        return InMemory(self.op, self.values, weights(self._cells))

    def links(self) -> Links:
        weights = self._cells.weighted(np.ones(self.size))
        by_row = CompressedRows.from_entries(*self._cells[:2], weights, 1.0, self.shape[0])
        counts = csr_array((by_row.values, by_row.indices, by_row.indptr), shape=self.shape)

        def multiply(a: Floats, b: Floats) -> tuple[Floats, Floats]:
            if self.size < _PART_SIZE:
                return counts @ b, a @ counts
            to_rows, to_cols = over_items(lambda x: x[0] @ x[1], [(counts, b), (counts.T, a)])
            return to_rows, to_cols

        return multiply

    def groups(self) -> tuple[Integers, Integers]:
        return self.op.groups()

    def compressed(self, device: str) -> Pair:
        return by_row_and_column(
            *self._cells[:3], self.shape, 1.0, device_namespace(device), self.weights
        )

    def working(self, loss: Loss, device: str) -> WorkingEntries:
        return WorkingEntries.of(self.op, self.values, self.weights, loss, device)
