"""Settling which cells of a table are left out: those that a screen marks and nothing explains."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...selection.copies import copied_rows
from ...selection.explanations import explained
from ...selection.suspects import LEAST_RATIO
from ...solvers.options import FitOptions
from .screening import Screen, judged_columns, searched
from .weights import CellWeights

_MOST_SEARCHES = 4  # A column that the detector has wrong can hide that it has another wrong too.

EventFinder = Callable[[Floats, Mask], Mask]
"""This takes each cell's departure from its column's centre, and some marked cells. It marks those
that their neighbours in time bear out."""


def without(numbers: Floats, cells: Mask) -> Floats:
    """Return the table with gaps at the `cells`, which is no copy if there are none."""
    return np.where(cells, np.nan, numbers) if cells.any() else numbers


class Screened(NamedTuple):
    """The cells that a screen marks, sorted into the `suspects` and the `events` in time.

    A model sees neither the suspects nor the events beyond its plausible ranges, which would set
    the scale for all the rest. Those are the cells that are `left_out`.
    """

    suspects: Mask
    events: Mask
    left_out: Mask

    @classmethod
    def of(
        cls, screen: Screen, numbers: Floats, marks: Mask, find_events: EventFinder | None
    ) -> "Screened":
        if find_events is None or not marks.any():
            return cls(marks, np.zeros(marks.shape, bool), marks)
        departures = numbers.copy()
        for at in np.flatnonzero(marks.any(axis=0)).tolist():
            departures[:, at] -= screen.centre(at)
        events = find_events(departures, marks)
        return cls(marks & ~events, events, marks & (~events | screen.implausible(numbers)))


class Inquiry:
    """The search of one table for gross errors. It starts with each column's own tail.

    A column in which marked values turn out to be data is not Gaussian given the others, so the
    detector no longer sees it, and its plausible range takes those values in.

    Attributes:
        screen: The rule as it stands.
        found: What it finds among the cells that `are_given`.
        judged: The columns that a detector may judge.
    """

    found: Screened

    def __init__(
        self, numbers: Floats, codes: Integers, are_given: Mask, find_events: EventFinder | None
    ) -> None:
        self._numbers, self._codes, self._are_given = numbers, codes, are_given
        self._find_events = find_events
        self.screen = Screen.of(numbers)
        self._is_spared = self._apply(None)
        self.judged = judged_columns(without(numbers, self.found.left_out)) & ~self._is_spared

    def search(self, weights: CellWeights | None, options: FitOptions, most_rows: int) -> bool:
        """Look for errors that only a cell's row shows. Say if other cells are now left out."""
        first, ranges = self.found, self.screen.ranges
        for _ in range(_MOST_SEARCHES):
            if not self.judged.any():
                break
            kept = without(self._numbers, first.left_out | self._is_spared)
            detector = searched(kept, weights, self.judged, options, most_rows)
            self.screen = replace(self.screen, detector=detector)
            is_spared = self._apply(weights)
            if (is_spared & self.judged).any():
                self._is_spared |= is_spared
                self.judged &= ~is_spared
            elif all(map(np.array_equal, self.found, first)):
                break
            else:
                return not np.array_equal(self.found.left_out, first.left_out)
        self.screen, self.found = Screen(ranges), first
        return False

    def _apply(self, weights: CellWeights | None) -> Mask:
        """Screen the table, less the values that are data. Mark the columns that have such."""
        marks = self.screen.marks(self._numbers, weights) & self._are_given
        is_spared: Mask = np.zeros(marks.shape[1], bool)
        if marks.any():
            originals = ~copied_rows(self._numbers, self._codes)  # Copies make no cluster.
            numbers = self._numbers[originals]
            spared = explained(numbers, self._codes[originals], marks[originals])
            is_spared = np.count_nonzero(spared, axis=0) > 0
        if is_spared.any():
            self.screen = replace(self.screen, ranges=_widened(self.screen.ranges, numbers, spared))
            marks = self.screen.marks(self._numbers, weights) & self._are_given
        self.found = Screened.of(self.screen, self._numbers, marks, self._find_events)
        return is_spared


def _widened(ranges: Floats, numbers: Floats, cells: Mask) -> Floats:
    """Return plausible `ranges` that take in some `cells`, and any values that are like them."""
    ranges = ranges.copy()
    for at in np.flatnonzero(cells.any(axis=0)):
        centre = np.nanmedian(numbers[:, at])
        reach = LEAST_RATIO * np.abs(numbers[cells[:, at], at] - centre).max()
        ranges[:, at] = min(ranges[0, at], centre - reach), max(ranges[1, at], centre + reach)
    return ranges
