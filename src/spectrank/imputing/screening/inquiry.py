"""Settling which cells of a table are left out: those that a screen marks and nothing explains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...selection.copies import copied_rows
from ...selection.explanations import explained
from ...selection.suspects import LEAST_RATIO, POINT_MASS
from ...solvers.options import FitOptions
from ...tables.cells import Cells
from .detector import find_detector
from .screen import Findings, Screen

_MOST_SEARCHES = 4  # A column that the detector has wrong can hide that it has another wrong too.
_FEWEST_CELLS = 15  # In a column. Fewer give no scale to judge by.
_MOST_ROWS = 5000  # They show whether a column has a dominant value.


class Inquiry(NamedTuple):
    """The state of the search of one table for gross errors.

    A column in which marked values turn out to be data is not Gaussian given the others, so the
    detector no longer sees it, and its plausible range takes those values in.

    Attributes:
        screen: The rule as it stands.
        findings: What it finds in the table.
        is_spared: Whether each column has had such values.
    """

    screen: Screen
    findings: Findings
    is_spared: Mask

    @classmethod
    def of_tails(cls, cells: Cells) -> "Inquiry":
        """Begin with each column's own tail."""
        return cls.of_screen(Screen.of_tails(cells), cells)

    @classmethod
    def of_screen(cls, screen: Screen, cells: Cells) -> "Inquiry":
        """Screen the table, and widen the screen to pass whichever marked values are explained."""
        marks = screen.mark(cells)
        is_spared: Mask = np.zeros(cells.width, bool)
        if marks.any():
            originals = ~copied_rows(cells.values, cells.codes)  # Copies make no cluster.
            values = screen.view(cells).values[originals]
            spared = explained(values, cells.codes[originals], marks[originals])
            is_spared = np.count_nonzero(spared, axis=0) > 0
        if is_spared.any():
            screen = replace(screen, ranges=_widen(screen.ranges, values, spared))
            marks = screen.mark(cells)
        return cls(screen, screen.examine(cells, marks), is_spared)

    def find_judged_columns(self, cells: Cells) -> Mask:
        """Mark the columns that a detector may judge."""
        judged = self.screen.view(cells).hide(self.findings.left_out)
        return has_error_scale(judged.values) & ~self.is_spared

    def search(self, cells: Cells, options: FitOptions, most_rows: int) -> "Inquiry | None":
        """Look for errors that only a cell's row shows, and return None if there are none.

        The detector is fitted to about `most_rows`.
        """
        judged = self.find_judged_columns(cells)
        is_spared = self.is_spared
        ranges = self.screen.ranges
        for _ in range(_MOST_SEARCHES):
            if not judged.any():
                break
            kept = self.screen.view(cells).hide(self.findings.left_out | is_spared)
            detector = find_detector(kept, judged, options, most_rows)
            found = self.of_screen(replace(self.screen, ranges=ranges, detector=detector), cells)
            if not (found.is_spared & judged).any():
                is_same = all(map(np.array_equal, found.findings, self.findings))
                return None if is_same else found
            ranges = found.screen.ranges
            is_spared = is_spared | found.is_spared
            judged = judged & ~found.is_spared
        return None


def has_error_scale(values: Floats) -> Mask:
    """Mark the columns whose errors have a scale: those with many values, and no dominant one."""
    ordered = np.sort(values[:: 1 + len(values) // _MOST_ROWS], axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    places = np.arange(len(ordered))[:, None]
    is_first = np.concatenate([np.ones((1, len(counts)), bool), ordered[1:] != ordered[:-1]])
    ties = places + 1 - np.maximum.accumulate(places * is_first, axis=0)
    return (counts >= _FEWEST_CELLS) & (ties.max(axis=0) < POINT_MASS * counts)


def _widen(ranges: Floats, values: Floats, cells: Mask) -> Floats:
    """Return plausible `ranges` that take in some `cells`, and any values that are like them."""
    ranges = ranges.copy()
    for at in np.flatnonzero(cells.any(axis=0)):
        centre = np.nanmedian(values[:, at])
        reach = LEAST_RATIO * np.abs(values[cells[:, at], at] - centre).max()
        ranges[:, at] = min(ranges[0, at], centre - reach), max(ranges[1, at], centre + reach)
    return ranges
