"""The readings of a sensor that is stuck at one value while related ones move."""

from dataclasses import dataclass

import numpy as np

from ...checks import Floats, Integers, Mask
from ...selection.suspects import largest, plausible_distance, tail_length
from ...solvers.series.comovement import find_partner
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.cells import Cells

_MOVING = 0.5  # Of its usual mean step: what a related sensor must keep up.
_NEAR = 3.0  # Mean steps. A value so near the rest, at an end of them, is the end of a scale.


@stored("stuck_runs", "limits ends")
@dataclass(frozen=True, eq=False)
class StuckRuns:
    """Runs of equal values that are longer than their column's `limits`, which may be infinite.

    A run at one of its column's `ends`, of shape (2, columns), is spared. Those are NaN unless the
    column comes to them by small steps, as a count does to 0.
    """

    limits: Floats
    ends: Floats

    @classmethod
    def find(cls, cells: Cells) -> "StuckRuns | None":
        """Return the rule, if some run is far longer than the others of its column."""
        if cells.order is None or cells.order.timeline.columns is not None or cells.width < 2:
            return None
        ages = cells.order.timeline.ages
        grid = cells.order.timeline.gridded(cells.observed_values)
        limits = np.full(cells.width, np.inf)
        ends = np.full((2, cells.width), np.nan)
        for at, column in enumerate(grid.T):
            times, runs = _label_runs(column, ages)
            lengths = np.bincount(runs)
            limit = plausible_distance(largest(lengths.astype(float), tail_length(len(lengths))))
            if np.isinf(limit):
                continue
            values = column[times]
            steps = np.diff(values)[np.diff(times) <= ages[times[1:]]]
            if steps.min() >= 0 or steps.max() <= 0:  # A running total may well pause.
                continue
            distinct = np.unique(values)
            is_near = np.diff(distinct)[[0, -1]] < _NEAR * np.abs(steps[steps != 0]).mean()
            ends[:, at] = np.where(is_near, distinct[[0, -1]], np.nan)
            stuck = times[(lengths[runs] > limit) & ~np.isin(values, ends[:, at])]
            if len(stuck) and _has_moving_partner(grid, ages, at, stuck):
                limits[at] = limit
        return cls(limits, ends) if np.isfinite(limits).any() else None

    def mark(self, cells: Cells) -> Mask:
        """Mark the runs. If their later rows must not be read, mark each once it is too long."""
        marks = np.zeros(cells.values.shape, bool)
        if (order := cells.order) is None:
            return marks
        grid = order.timeline.gridded(cells.observed_values)
        found = np.zeros(grid.shape, bool)
        for at in np.flatnonzero(np.isfinite(self.limits)).tolist():
            times, runs = _label_runs(grid[:, at], order.timeline.ages)
            so_far = 1 + np.arange(len(runs)) - runs.searchsorted(runs)
            lengths = so_far if order.causal else np.bincount(runs)[runs]
            is_spared = np.isin(grid[times, at], self.ends[:, at])
            found[times, at] = (lengths > self.limits[at]) & ~is_spared
        return np.asarray(order.timeline.tabled(found, marks))

    def check_shapes(self, columns: int) -> None:
        expect(self, limits=(columns,), ends=(2, columns))


def _label_runs(column: Floats, ages: Integers) -> tuple[Integers, Integers]:
    """Return the times of a column's values, and a label that successive equal ones share."""
    times = np.flatnonzero(~np.isnan(column))
    is_new = (np.diff(column[times]) != 0) | (np.diff(times) > ages[times[1:]])
    return times, np.append(0, np.cumsum(is_new))[: len(times)]


def _has_moving_partner(grid: Floats, ages: Integers, column: int, stuck: Integers) -> bool:
    """Say whether a column that this one otherwise follows goes on moving at the `stuck` times."""
    rest = grid.copy()
    rest[stuck, column] = np.nan
    if (partner := find_partner(rest, ages, column)) is None:
        return False
    sizes = np.abs(np.where(ages > 0, np.diff(grid[:, partner], prepend=0), np.nan))
    during = sizes[stuck][~np.isnan(sizes[stuck])]
    return bool(len(during) and during.mean() > _MOVING * np.nanmean(sizes))
