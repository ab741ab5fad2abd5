"""Where a table's cells lie in series of even steps, with rows for the times that are absent."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...checks import Integers, Mask
from .clock import Clock, Stamps

_BLOCKS = 3  # A long series is sampled in so many stretches.
# Absent rows may make a series this many times as long, and so many more.
_GROWTH, _SPARE = 3, 2000
_LATEST = 1e15  # Steps, which a float holds exactly.


@dataclass(frozen=True, eq=False)
class Timeline:
    """The series laid end to end as one grid, of shape (times, series' columns).

    Attributes:
        places: Each table row's row in the grid, or -1 if it is left out. If the time runs across
            some `columns`, each row is a series of one column, and these have a place for each.
        ages: The number of earlier grid rows in each one's series.
        groups: The label of each grid row's series. It is negative if the series has no name.
        ticks: Each grid row's time in steps, on a count that all the series share.
        spans: The steps from each grid row to the next. That is 1, unless a long break was cut.
    """

    places: Integers
    ages: Integers
    groups: Integers
    ticks: Integers
    spans: Integers
    columns: Integers | None = None

    @classmethod
    def of(
        cls, stamps: Stamps, groups: Integers, clock: Clock | None = None
    ) -> tuple["Timeline", Clock]:
        """Sort the rows within their `groups`. Any that share a time keep the order of the rest.

        A row with no time is a series of its own.
        """
        rows = np.arange(len(groups))
        is_undated = np.isnan(stamps.values)
        strays = np.where(is_undated, rows, -1)
        stamps = stamps.take(np.where(is_undated, np.argmin(is_undated), rows))
        if is_undated.all():
            stamps = Stamps(np.zeros(len(rows)), np.zeros(len(rows)))
        ties = -rows if np.sign(np.diff(stamps.values)).sum() < 0 else rows
        order = np.lexsort((ties, stamps.values, strays, groups))
        is_continued = (np.diff(groups[order]) == 0) & (np.diff(strays[order]) == 0)
        stamps = stamps.take(order)
        clock = clock or Clock.of(stamps, is_continued)
        places = np.empty(len(rows), int)
        steps = clock.steps(stamps, is_continued)
        own = np.append(0, np.cumsum(_cut_breaks(steps)))
        spans = np.ones(own[-1] + 1, int)
        spans[own[1:] - 1] += steps - np.diff(own)
        places[order], firsts = own, np.flatnonzero(np.append(True, ~is_continued))
        lengths = np.diff(np.append(own[firsts], own[-1] + 1))
        ages = np.arange(own[-1] + 1) - np.repeat(own[firsts], lengths)
        starts = clock.readings(stamps)[firsts]
        starts = np.clip(np.rint((starts - starts.min()) / clock.step), 0, _LATEST).astype(int)
        elapsed = np.cumsum(spans) - spans
        ticks = elapsed + np.repeat(starts - elapsed[own[firsts]], lengths)
        return cls(places, ages, np.repeat(groups[order][firsts], lengths), ticks, spans), clock

    def across(self, columns: Integers, rows: int) -> "Timeline":
        """Take this for the times of some `columns`, and return so many `rows` of such series."""
        places = self.places + len(self.ages) * np.arange(rows)[:, None]
        groups = np.repeat(-1 - np.arange(rows), len(self.ages))
        ages, ticks, spans = (np.tile(each, rows) for each in (self.ages, self.ticks, self.spans))
        return Timeline(places, ages, groups, ticks, spans, columns)

    @property
    def is_panel(self) -> bool:
        """This says whether there are several series with more than one time."""
        return len(np.unique(self.groups[self.ages == 1])) > 1

    @property
    def rows(self) -> Mask:
        """This marks the table's rows that are in the grid."""
        return (self.places if self.columns is None else self.places[:, 0]) >= 0

    @property
    def absent(self) -> int:
        """This is the number of steps within the series that the table lacks."""
        return int(self.spans.sum() - np.count_nonzero(self.places >= 0))

    def gridded(self, table: Any, absent: Any = np.nan) -> Any:
        """Return a table's cells in the grid, with `absent` at the times that it lacks."""
        width, rows = table.shape[1] if self.columns is None else 1, self.rows
        grid = np.full((len(self.ages), width), absent, table.dtype)
        grid[self.places[rows]] = (
            table[rows] if self.columns is None else table[rows][:, self.columns, None]
        )
        return grid

    def tabled(self, grid: Any, others: Any) -> Any:
        """Reverse `gridded`, into a copy of `others`, which supplies the cells that it lacks."""
        table, rows = others.copy(), self.rows
        if self.columns is None:
            table[rows] = grid[self.places[rows]]
        else:
            table[np.ix_(rows, self.columns)] = grid[self.places[rows], 0]
        return table

    def packed(self) -> "Timeline":
        """Return the same order without the times that are absent."""
        is_present = np.zeros(len(self.ages), bool)
        is_present[self.places[self.places >= 0]] = True
        return self._keeping(is_present, np.cumsum(self.ages == 0))

    def _keeping(self, kept: Mask, labels: Integers) -> "Timeline":
        """Return the `kept` times, with a new series wherever their `labels` change."""
        times = np.flatnonzero(kept)
        is_first = np.diff(labels[times], prepend=-1) != 0
        ages = np.arange(len(times)) - np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
        places = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[self.places]
        return Timeline(
            places, ages, self.groups[times], self.ticks[times], self.spans[times], self.columns
        )

    def window(self, most: int) -> "Timeline":
        """Return a few evenly spaced stretches with about `most` times in all."""
        if (count := len(self.ages)) <= most:
            return self
        length, kept = most // _BLOCKS, np.zeros(count, bool)
        for start in np.linspace(0, count - length, _BLOCKS).astype(int).tolist():
            kept[start : start + length] = True
        if self.columns is not None:
            kept = np.repeat(kept[self.ages == 0], self.ages.max() + 1)
        return self._keeping(kept, np.cumsum((self.ages == 0) | ~kept))


def _cut_breaks(steps: Integers) -> Integers:
    """Shorten the longest `steps`, so that the grid stays in proportion to the table."""
    longest = steps.max(initial=1)
    while np.minimum(steps, longest).sum() > _GROWTH * len(steps) + _SPARE:
        longest = max(int(np.ceil(longest * 0.8)) - 1, 2)
    return np.minimum(steps, longest)
