"""The rule that marks the suspect cells of any row, and what becomes of those cells."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...selection.explanations import in_events
from ...selection.suspects import in_company, may_have_implausible, plausible_range
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.cells import Cells, split_rows
from .centres import SeriesCentres
from .detector import Detector
from .stuck import StuckRuns


class Findings(NamedTuple):
    """The cells that a screen marks, sorted into the `suspects` and the `events` in time.

    A model sees neither the suspects nor the events beyond its plausible ranges, which would set
    the scale for all the rest. Those are the cells that are `left_out`.
    """

    suspects: Mask
    events: Mask
    left_out: Mask

    def apply(self, cells: Cells) -> Cells:
        """Return the cells less those that are left out, with the events noted in their order."""
        if cells.order is not None and self.events.any():
            events = np.where(self.events, cells.values, np.nan)
            cells = replace(cells, order=cells.order._replace(events=events))
        return cells.hide(self.left_out)


@stored("screen", "ranges detector centres stuck")
@dataclass(frozen=True, eq=False)
class Screen:
    """The rule that marks a row's suspect cells.

    Attributes:
        ranges: Each column's plausible least and greatest value, of shape (2, columns).
        detector: What judges the rest, if the fitted table had errors that only it could find.
        centres: In a panel, the units of each series, in which those two see the values.
        stuck: What finds any sensors that are stuck.
    """

    ranges: Floats
    detector: Detector | None = None
    centres: SeriesCentres | None = None
    stuck: StuckRuns | None = None

    @classmethod
    def of_tails(cls, cells: Cells) -> "Screen":
        """Return the screen of the values that lie far beyond their column's tail, or are stuck."""
        centres = SeriesCentres.fit(cells)
        values = _view(cells, centres).values
        ranges = np.tile([[-np.inf], [np.inf]], values.shape[1])
        for some in split_rows(values.T):
            columns = values.T[some]
            for at in np.flatnonzero(may_have_implausible(columns)):
                column = columns[at]
                ranges[:, some.start + at] = plausible_range(column[~np.isnan(column)])
        return cls(ranges, None, centres, StuckRuns.find(cells))

    def view(self, cells: Cells) -> Cells:
        """Return the cells in the units in which it judges them."""
        return _view(cells, self.centres)

    def find_implausible(self, values: Floats) -> Mask:
        """Mark the values outside their columns' ranges."""
        return (values < self.ranges[0]) | (values > self.ranges[1])

    def mark(self, cells: Cells) -> Mask:
        """Mark the observed cells that stand out, unless so many do that their row is unusual."""
        cells = self.view(cells)
        counts = np.count_nonzero(~cells.gaps, axis=1)

        def keep_lone(marks: Mask) -> Mask:
            return marks & ~in_company(marks.sum(axis=1), counts)[:, None]

        marks = keep_lone(self.find_implausible(cells.values))
        if self.detector is not None:
            marks |= keep_lone(self.detector.measure(cells.hide(marks)) >= self.detector.limit)
        return marks if cells.drawn is None else marks & ~cells.drawn

    def examine(self, cells: Cells, marks: Mask | None = None) -> Findings:
        """Sort its `marks`, which it finds if they are not given, by what time says of them."""
        found = self._sort(self.view(cells), self.mark(cells) if marks is None else marks)
        if self.stuck is None:
            return found
        is_stuck = self.stuck.mark(cells)
        return Findings(
            found.suspects | is_stuck, found.events & ~is_stuck, found.left_out | is_stuck
        )

    def _sort(self, cells: Cells, marks: Mask) -> Findings:
        if cells.order is None or not marks.any():
            return Findings(marks, np.zeros(marks.shape, bool), marks)
        departures = cells.values.copy()
        for at in np.flatnonzero(marks.any(axis=0)).tolist():
            departures[:, at] -= self._centre(at)
        timeline = cells.order.timeline
        grids = timeline.gridded(departures), timeline.gridded(marks, False)
        in_grid = in_events(*grids, timeline.ages, cells.order.causal)
        events = timeline.tabled(in_grid, np.zeros(marks.shape, bool))
        left_out = marks & (~events | self.find_implausible(cells.values))
        return Findings(marks & ~events, events, left_out)

    def _centre(self, column: int) -> float:
        """Return the middle of a column in which it can mark a cell."""
        if self.detector is None or np.isfinite(self.ranges[:, column]).all():
            return float(self.ranges[:, column].mean())
        return float(self.detector.means[column])

    def check_shapes(self, columns: int) -> None:
        expect(self, ranges=(2, columns))
        for part in filter(None, [self.detector, self.centres, self.stuck]):
            part.check_shapes(columns)


def _view(cells: Cells, centres: SeriesCentres | None) -> Cells:
    if centres is None or cells.order is None:
        return cells
    return cells.derive(
        centres, lambda: cells.with_values(centres.measure(cells).forward(cells.values))
    )
