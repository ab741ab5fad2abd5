"""Rows as tasks of bounded size, so that a very long row cannot hold up the short ones."""

from dataclasses import dataclass

import numpy as np

from ...checks import Floats, Integers
from ..arrays import namespace, on_host, to_device_of
from .launch import WARP, Variant, launch

LONGEST = 512  # The most entries in one task, and so also the longest sum that is made in float32.


@dataclass(frozen=True, eq=False)
class Segments:
    """The tasks for a matrix's rows. A row of over `LONGEST` entries is cut into parts.

    A row of `table` is (row, first entry, entries, number of the part, number of the cut row), with
    -1 where a number does not apply. The parts come first, and then every row, with no entries if
    it is cut.
    """

    table: Integers
    first_parts: Integers
    part_count: int

    @classmethod
    def of(cls, indptr: Integers, indices: Integers) -> "Segments":
        edges = on_host(indptr)
        starts, lengths = edges[:-1], np.diff(edges)
        cut_rows = np.flatnonzero(lengths > LONGEST)
        counts = -(-lengths[cut_rows] // LONGEST)
        first_parts = np.concatenate([[0], np.cumsum(counts)])
        cut, part = np.repeat(np.arange(len(cut_rows)), counts), np.arange(first_parts[-1])
        row, place = cut_rows[cut], part - first_parts[cut]
        low, high = (starts[row] + lengths[row] * k // counts[cut] for k in (place, place + 1))
        parts = np.column_stack([row, low, high - low, part, cut])
        if len(parts):
            # Parts that run together then read the same stretch of the block, from the cache.
            middles = on_host(indices[to_device_of(indices, (low + high) // 2)])
            parts = parts[np.argsort(middles, kind="stable")]

        none = np.full(len(starts), -1)
        rows = np.column_stack([np.arange(len(starts)), starts, lengths, none, none])
        rows[cut_rows, 2], rows[cut_rows, 4] = 0, np.arange(len(cut_rows))
        # The warps of a block should finish together, and the longest should start first.
        rows = rows[np.argsort(-rows[:, 2], kind="stable")]
        table = np.ascontiguousarray(np.vstack([parts, rows]), np.int64)
        first_parts = to_device_of(indices, first_parts.astype(np.int64))
        return cls(to_device_of(indices, table), first_parts, len(parts))

    @property
    def parts(self) -> Integers:
        return self.table[: self.part_count]

    @property
    def rows(self) -> Integers:
        return self.table[self.part_count :]

    @property
    def cut_count(self) -> int:
        return len(self.first_parts) - 1

    def scratch(self, width: int, passes: int) -> tuple[Floats, Floats]:
        """Allocate `width` numbers for each part, and for each cut row's sum in each pass."""
        xp = namespace(self.table)
        return xp.empty((self.part_count, width)), xp.empty((passes, self.cut_count, width))

    def join(self, parts: Floats, sums: Floats) -> None:
        """Sum each cut row's `parts` into `sums`."""
        width = parts.shape[1]
        arguments = self.first_parts, parts, width, sums
        launch(Variant("join"), self.cut_count, *arguments, bands=-(-width // WARP))
