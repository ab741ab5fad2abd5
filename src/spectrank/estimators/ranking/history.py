"""What each row of a log chose, how often and when."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...checks import Floats, Integers, Mask
from ...kernels.sparse import CompressedRows, first_entries
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions, expect_same
from ..log.seen import SeenCells
from .grades import STRONG


def _ages(rows: Integers, times: Floats, count: int) -> Integers:
    """Return how many later times each event's row has, for events in order of time."""
    numbers = np.arange(len(rows))
    by_row = CompressedRows.from_entries(rows, numbers, times, 1.0, count)
    steps = np.cumsum(np.diff(by_row.values, prepend=by_row.values[:1]) != 0)
    ages = np.empty(len(rows), np.int32)
    ages[by_row.indices] = steps[by_row.indptr[1:][by_row.owners()] - 1] - steps
    return ages


@stored("history", "seen width grades times ages")
@dataclass(frozen=True, eq=False)
class History:
    """A log's events, by row and then by column. A cell has one for each time that it was chosen.

    Attributes:
        seen: The events' cells.
        width: The number of columns.
        grades: Each event's grade, as int8.
        times: Any time of each. Events of one row at one time make a step, such as a basket.
        ages: With times, the number of later steps in each event's row.
    """

    seen: SeenCells
    width: int
    grades: Integers
    times: Floats | None = None
    ages: Integers | None = None

    @classmethod
    def of(
        cls,
        rows: Integers,
        cols: Integers,
        grades: Integers,
        times: Floats | None,
        shape: tuple[int, int],
    ) -> "History":
        """Sort some events, so that the order in which they came is forgotten."""
        order = np.argsort(grades, kind="stable")
        if times is not None:
            order = order[np.argsort(times[order], kind="stable")]
        rows, numbers = rows[order], np.arange(len(order), dtype=float)
        by_column = CompressedRows.from_entries(cols[order], rows, numbers, 1.0, shape[1])
        by_row = by_column.transposed(shape[0])
        seen = SeenCells(np.append(by_row.indptr, by_row.size), by_row.indices)
        at = by_row.values.astype(np.int64)
        if times is None:
            return cls(seen, shape[1], grades[order][at])
        times = times[order]
        return cls(seen, shape[1], grades[order][at], times[at], _ages(rows, times, shape[0])[at])

    @classmethod
    def elsewhere(cls, shape: tuple[int, int]) -> "History":
        """Return that of a log whose events stay on a cluster."""
        seen = SeenCells(np.zeros(shape[0] + 2, np.int64), np.empty(0, np.uint32), complete=False)
        return cls(seen, shape[1], np.empty(0, np.int8))

    @property
    def row_count(self) -> int:
        return len(self.seen.indptr) - 2

    @property
    def cols(self) -> Integers:
        return self.seen.indices

    @cached_property
    def rows(self) -> Integers:
        return np.repeat(np.arange(self.row_count + 1, dtype=np.int32), np.diff(self.seen.indptr))

    @cached_property
    def firsts(self) -> Integers:
        """These are the positions of each cell's first event."""
        return first_entries(self.seen.indptr, self.cols)

    @cached_property
    def first_of_each(self) -> Integers:
        """This is, for each event, the position of its cell's first."""
        return np.repeat(self.firsts, np.diff(self.firsts, append=len(self.cols)))

    @property
    def has_repeats(self) -> bool:
        return len(self.firsts) < len(self.cols)

    def cells(self) -> CompressedRows:
        """Return each cell once, with its best grade."""
        best = np.maximum.reduceat(self.grades, self.firsts) if self.has_repeats else self.grades
        indptr = self.firsts.searchsorted(self.seen.indptr[:-1])
        return CompressedRows(indptr, self.cols[self.firsts], best.astype(np.float32))

    def take(self, at: Integers | Mask) -> "History":
        """Return some of the events, as if there had been no others."""
        times = None if self.times is None else self.times[at]
        shape = self.row_count, self.width
        return History.of(self.rows[at], self.cols[at], self.grades[at], times, shape)

    def without_times(self) -> "History":
        timeless = replace(self, times=None, ages=None)
        return timeless.take(np.ones(len(self.cols), bool)) if self.has_repeats else timeless

    def joined(self, more: "History") -> "History":
        """Return the events of both. `more` may have more rows, and must have times if this has."""
        added = np.diff(more.seen.indptr)
        touched = np.flatnonzero(added[: self.row_count])
        owners, at = self.seen.entries_of(touched)
        times = None
        if self.times is not None and more.times is not None:
            times = np.append(self.times[at], more.times)
        fresh = History.of(
            np.append(touched[owners], more.rows),
            np.append(self.cols[at], more.cols),
            np.append(self.grades[at], more.grades),
            times,
            (more.row_count, self.width),
        )
        lengths = added.copy()
        lengths[: self.row_count + 1] += np.diff(self.seen.indptr)
        is_fresh = np.repeat(added > 0, lengths)

        def spliced(name: str) -> Any:
            if (old := getattr(self, name)) is None:
                return None
            both = np.empty(len(is_fresh), old.dtype)
            both[is_fresh], both[~is_fresh] = getattr(fresh, name), np.delete(old, at)
            return both

        seen = replace(self.seen, indptr=np.append(0, np.cumsum(lengths)), indices=spliced("cols"))
        return History(seen, self.width, *map(spliced, ("grades", "times", "ages")))

    def check_shapes(self, rows: int, cols: int) -> None:
        self.seen.check_shapes(rows, cols)
        expect_same("history.width", (self.width,), (cols,))
        expect(self, grades=self.cols.shape)
        expect_positions(self, "grades", STRONG + 1)
        if self.times is not None or self.ages is not None:
            expect(self, times=self.cols.shape, ages=self.cols.shape)
