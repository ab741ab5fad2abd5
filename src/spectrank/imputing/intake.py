"""A caller's table as the cells that a fitted model may use, and the way back to the caller."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.circles import Circles
from ..errors import relocated
from ..kernels.threads import serial_blas
from ..storage.records import stored
from ..storage.shapes import expect, expect_positions
from ..tables.cells import Cells, Chronology
from ..tables.frames import Table
from ..tables.kinds import GAP, Category
from ..tables.limits import OPEN_ENDS, GapLimits
from ..tables.markers import Markers
from ..tables.panels.arrangement import Arrangement
from ..tables.time.absent import AbsentRows
from .memory import KeptLimits, WeightScale
from .screening.screen import Screen

_NO_SOFT_LIMIT = 'limits="low" needs a limit learned from gaps; pass it to a fit that has some'


class AddedRows(NamedTuple):
    """The table as it was `given`, and the `rows` that it lacked."""

    given: Table
    rows: AbsentRows


class Submission(NamedTuple):
    """A caller's `table`, with all that the caller has said of its numeric cells.

    Attributes:
        bounds: The least and the greatest answer. It broadcasts to (2, rows, columns).
        weights: Each cell's precision. It is 0 in the gaps, and a 0 elsewhere makes a gap.
        keys, groups: What names each row's cluster or series, and a label for that.
        arrangement: What has made the table of the caller's own, if that was a panel.
        added: Any rows by which that had first been lengthened.
    """

    table: Table
    bounds: Floats
    weights: Floats | None = None
    limits: GapLimits | None = None
    order: Chronology | None = None
    keys: Sequence[Any] = ()
    groups: Integers | None = None
    arrangement: Arrangement | None = None
    added: AddedRows | None = None

    def lengthen(self, table: Table, rows: AbsentRows) -> "Submission":
        """Return the same of a longer `table`. Its new rows have only their columns' limits."""
        limits = self.limits
        if limits is not None:
            usual = OPEN_ENDS if limits.by_column is None else limits.by_column[:, None]
            ends = rows.extend(limits.ends, usual)
            limits = GapLimits(ends, rows.extend(limits.is_low, False), limits.by_column)
        weights = None if self.weights is None else rows.extend(self.weights, 0.0)
        added = AddedRows(self.table, rows)
        return self._replace(table=table, weights=weights, limits=limits, added=added)

    def arrange(self, arrangement: Arrangement) -> "Submission":
        """Return the same of a panel's wide table."""
        return self._replace(
            table=arrangement.arrange_table(),
            bounds=arrangement.arrange_ends(self.bounds),
            weights=None if self.weights is None else arrangement.numbers.arrange(self.weights, 0),
            limits=None if self.limits is None else arrangement.arrange_limits(self.limits),
            arrangement=arrangement,
        )

    def locate_faults(self) -> AbstractContextManager[None]:
        """Return a context in which errors and warnings name the caller's own cells."""
        return relocated(self.arrangement.relocate if self.arrangement else None)

    def to_cells(self) -> Cells:
        """Return the cells, as yet unweighted."""
        table = self.table
        kinds = list(table.categories.values())
        cells = Cells(table.numbers, table.codes, kinds, order=self.order, groups=self.groups)
        cells = cells.restrict(self.bounds, self.limits)
        return cells if self.weights is None else cells.hide(self.weights == 0)


class TableReading(NamedTuple):
    """A caller's `table`, and its `cells` as a model may use them.

    Attributes:
        untouched: Its numbers that come back as they are: those used, suspects and gap markers.
        markers, suspects: Those of them that hold a gap marker, and all those that are not used.
        circles: What has cut the table's angles, if it has any.
        arrangement: What has made the cells wide, if the table is a panel.
        added: Any rows by which the table is longer than the caller's.
    """

    table: Table
    cells: Cells
    untouched: Mask
    markers: Mask
    suspects: Mask
    circles: Circles | None = None
    arrangement: Arrangement | None = None
    added: AddedRows | None = None

    def read_mask(self, where: Any) -> Mask:
        """Mark what `where` chooses. An added row is chosen in any column that another row is."""
        if self.added is None:
            return self.table.read_mask(where)
        mask = self.added.given.read_mask(where)
        return np.asarray(self.added.rows.extend(mask, mask.any(axis=0)))

    def restore_marks(self, marks: Mask) -> Mask:
        """Return some marks of the cells' variables as those of the table's."""
        return self.arrangement.restore_marks(marks) if self.arrangement else marks

    def arrange_amounts(self, amounts: Floats) -> Floats:
        """Return an amount for each of the cells, from one for each of the table's columns."""
        if self.arrangement:
            return np.asarray(self.arrangement.numbers.arrange(amounts, 0))
        return np.broadcast_to(amounts, self.cells.values.shape)

    def tabulate_odds(self, category: int, find: Callable[[int], Floats]) -> Floats:
        """Return the odds of the levels in one of the table's categories, from the cells' own."""
        if self.arrangement is None:
            return find(category)
        layout = self.arrangement.layout
        codes = self.table.codes[:, category, None]
        levels = np.arange(len(layout.categories[category].levels))
        odds = np.where(codes < 0, np.nan, codes == levels)
        targets = self.arrangement.codes.targets[:, category]
        for at in np.flatnonzero(layout.levels[0] == category).tolist():
            rows, columns = np.divmod(targets, layout.levels.shape[1])
            is_own = (columns == at) & (codes[:, 0] < 0)
            odds[is_own] = find(at)[rows[is_own]]
        return odds

    def rebuild(
        self,
        values: Floats,
        codes: Integers | None,
        wanted: Mask | None = None,
        fills: Floats | None = None,
    ) -> Any:
        """Return a table of the caller's kind, with these `values` and any `codes` in its gaps.

        Args:
            wanted: The only gaps to be filled, among the numbers and then the categories.
            fills: For the end of an interval, the fills. An angle is turned as far as its fill is.
        """
        if self.circles is not None:
            values = values + self.circles.turns(
                values if fills is None else fills, self.circles.starts
            )
        if self.arrangement is not None:
            values = self.arrangement.numbers.restore(values, np.nan)
            codes = None if codes is None else self.arrangement.codes.restore(codes, GAP)
        stays = self.untouched
        if wanted is not None:
            stays = stays | ~wanted[:, : stays.shape[1]]
            codes = None if codes is None else np.where(wanted[:, stays.shape[1] :], codes, GAP)
        return self.table.rebuilt(np.where(stays, self.table.numbers, values), codes)


def cut_angles(cells: Cells, circles: Circles | None) -> Cells:
    """Return the cells with each angle in the turn that models see, and so without its bounds."""
    if circles is None:
        return cells
    bounds = np.where(circles.is_angle, OPEN_ENDS, cells.bounds)
    return replace(cells, values=circles.forward(cells.values), bounds=bounds)


@stored("intake", "positions categories markers screen weights limits circles group")
@dataclass(frozen=True, eq=False)
class Intake:
    """What a fit has learned about reading a table.

    Attributes:
        positions, categories: Where its categories stand among all the columns, and their kinds.
        markers, screen: The rules for the gap markers and the gross errors, which no model sees.
        weights, limits: What is kept of those that the fit was given.
        circles: What cuts any angles.
        group: The columns, or levels of the index, that name each row's cluster.
    """

    positions: Integers
    categories: Sequence[Category]
    markers: Markers | None = None
    screen: Screen | None = None
    weights: WeightScale | None = None
    limits: KeptLimits | None = None
    circles: Circles | None = None
    group: Sequence[Any] = ()

    def read(self, submission: Submission, scales: Floats) -> TableReading:
        """Hide the markers and the gross errors. `scales` are the columns' standard deviations."""
        submission = self._complete(submission)
        cells = submission.to_cells()
        untouched = ~cells.gaps
        markers = np.zeros(untouched.shape, bool)
        if self.markers is not None:
            markers = self.markers.marks(cells.values)
        cells = cut_angles(cells.hide(markers), self.circles)
        if submission.weights is not None:
            scale = self.weights or WeightScale.fit(submission.weights, scales)
            cells = replace(cells, weights=scale(submission.weights))
        suspects = markers
        if self.screen is not None:
            with serial_blas():
                findings = self.screen.examine(cells)
            cells = findings.apply(cells)
            suspects = markers | findings.suspects
        table = submission.table
        if arrangement := submission.arrangement:
            table = arrangement.table
            seen = ~np.isnan(table.numbers)
            untouched, markers, suspects = (
                arrangement.numbers.restore(x, False) & seen for x in (untouched, markers, suspects)
            )
        return TableReading(
            table, cells, untouched, markers, suspects, self.circles, arrangement, submission.added
        )

    def recall_limits(self, submission: Submission) -> GapLimits | None:
        """Return any of the fit's limits that hold in the caller's table."""
        limits = self._complete(submission).limits
        if limits is None or (arrangement := submission.arrangement) is None:
            return limits
        ends = np.stack(list(map(arrangement.numbers.restore, limits.ends, OPEN_ENDS.ravel())))
        return GapLimits(ends, arrangement.numbers.restore(limits.is_low, False))

    def _complete(self, submission: Submission) -> Submission:
        """Supply the fit's weights and limits to a table that comes with none of its own."""
        values = submission.table.numbers
        limits = submission.limits
        if limits is not None and limits.is_low.any() and not (self.limits and self.limits.are_low):
            raise ValueError(_NO_SOFT_LIMIT)
        if submission.weights is None and self.weights is not None:
            submission = submission._replace(weights=self.weights.recall(values))
        if limits is None and self.limits is not None:
            gaps = submission.to_cells().gaps
            submission = submission._replace(limits=self.limits.recall(values, gaps))
        return submission

    def check_shapes(self, columns: int, all_columns: int) -> None:
        expect_positions(self, "positions", all_columns)
        expect(self, positions=(len(self.categories),))
        if self.markers is not None:
            expect_positions(self.markers, "columns", columns)
            expect(self.markers, values=(len(self.markers.columns),), spans=(2, columns))
        for part in filter(None, [self.screen, self.weights, self.limits, self.circles]):
            part.check_shapes(columns)
