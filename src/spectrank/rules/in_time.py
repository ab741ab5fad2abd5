"""The rules that bound a gap by other times of its series: running totals, and zeros by night."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.marginal import Standardisation
from ..distributions.predictive import Clipped, Predictive
from ..solvers.series.interpolation import neighbours
from ..solvers.series.seasons import seasons
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from ..tables.time.timeline import Timeline
from .rule import Naming, Rounding, Rule

_BITS = 20  # Of evidence against chance, to which each rise of a total adds one.
_CYCLES = 3  # A zero is foretold by so many observed cycles on either side.
_MOST_TIMES = 24_000  # In which a season is sought.
_STRAYS = 0.01  # Of the misses that chance would give: those that a shifting dawn may cause.


@dataclass(frozen=True, eq=False)
class RuleInTime(Rule):
    """A rule of each series, in the columns that it holds. Cells with no `order` are not bound.

    If time `is_across` the columns, each row is a series.
    """

    is_held: Mask
    is_across: bool

    @abstractmethod
    def _find_ends(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        """Return the bounds on a grid of held columns, of shape (2, times, columns)."""

    def _held_in_grid(self, timeline: Timeline) -> Mask:
        if timeline.columns is None:
            return self.is_held
        return np.array([self.is_held[timeline.columns].any()])

    def narrow(self, cells: Cells) -> Cells:
        if cells.order is None:
            return cells
        timeline = cells.order.timeline
        grid = timeline.gridded(cells.values)
        held = self._held_in_grid(timeline)
        ends = np.full((2, *grid.shape), np.nan)
        ends[..., held] = self._find_ends(grid[:, held], timeline.ages, cells.order.causal)
        found = np.stack([timeline.tabled(x, np.full(cells.values.shape, np.nan)) for x in ends])
        return cells.narrow(np.where(np.isnan(found), cells.bounds, found))

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        return np.where(
            cells.gaps & self.is_held, np.clip(values, *self.narrow(cells).bounds), values
        )

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        return Clipped(self.enforce(predictive.mean, cells), predictive, self.narrow(cells).bounds)

    def _name_columns(self, naming: Naming) -> list[str]:
        if self.is_across:
            return ["a row"]
        return [naming.names[at] for at in np.flatnonzero(self.is_held).tolist()]

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect(self, is_held=(columns,))


@stored("running_totals", "is_held is_across")
@dataclass(frozen=True, eq=False)
class RunningTotals(RuleInTime):
    """Columns that never fall within a series."""

    @classmethod
    def find(cls, values: Floats, timeline: Timeline) -> "RunningTotals | None":
        """Return the rule, if some column has many rises and no fall."""
        grid = timeline.gridded(values)
        series = np.cumsum(timeline.ages == 0)
        is_total = np.zeros(grid.shape[1], bool)
        for at, column in enumerate(grid.T):
            seen = ~np.isnan(column)
            changes = np.diff(column[seen])[np.diff(series[seen]) == 0]
            rises = changes[changes > 0]
            if len(rises) >= _BITS and changes.min() >= 0:
                # A year or a row's number has no gaps, and only tells the time.
                has_gaps = timeline.columns is not None or np.isnan(values[:, at]).any()
                is_total[at] = has_gaps or np.median(rises) > rises.min()
        is_held = _mark_columns(is_total, timeline, values.shape[1])
        return cls(is_held, timeline.columns is not None) if is_total.any() else None

    def _find_ends(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        """Bound each gap by its observed neighbours, unless the total fell between those."""
        back, on = neighbours(grid, ages)
        low = _look_along(grid, -back)
        high = _look_along(grid, on + np.inf if causal else on)
        return np.where(low > high, np.nan, [low, high])

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        """Sort each run of gaps, which brings it no further from any rising truth.

        That is the rearrangement of Chernozhukov, Fernández-Val and Galichon (2009). A causal
        answer cannot wait for the rest of its run, so it is the greatest so far.
        """
        values = super().enforce(values, cells)
        if cells.order is None:
            return values
        timeline = cells.order.timeline
        grid = timeline.gridded(values)
        gaps = timeline.gridded(cells.gaps, True)
        for at in np.flatnonzero(self._held_in_grid(timeline)).tolist():
            times = np.flatnonzero(gaps[:, at] & ~np.isnan(grid[:, at]))
            runs = np.cumsum(~gaps[:, at] | (timeline.ages == 0))[times]
            distinct, ranks = np.unique(grid[times, at], return_inverse=True)
            keys = runs * len(distinct) + ranks
            keys = np.maximum.accumulate(keys) if cells.order.causal else np.sort(keys)
            grid[times, at] = distinct[keys - runs * len(distinct)]
        risen = np.clip(timeline.tabled(grid, values), *cells.bounds)
        return np.where(cells.gaps & self.is_held, risen, values)

    def describe(self, naming: Naming) -> list[str]:
        return [f"{name} never falls over time" for name in self._name_columns(naming)]


@stored("clock_zeros", "is_held is_across period")
@dataclass(frozen=True, eq=False)
class ClockZeros(RuleInTime):
    """Columns that are 0 wherever they were so at the same point of the nearest cycles.

    Nights may thus lengthen with the seasons. The `period` is in steps.
    """

    period: int

    @classmethod
    def find(cls, values: Floats, timeline: Timeline) -> "ClockZeros | None":
        """Return the rule for the first season of the zeros that foretells those of some column."""
        grid = timeline.gridded(values)
        has_zeros = (np.sum(grid == 0, axis=0) > _CYCLES) & (np.abs(grid) > 0).any(axis=0)
        if not has_zeros.any():
            return None
        signs = np.sign(np.abs(grid[:_MOST_TIMES, has_zeros]))
        for period in seasons(
            Standardisation.fit(signs).forward(signs), timeline.ages[:_MOST_TIMES]
        ):
            is_clocked = has_zeros.copy()
            for at in np.flatnonzero(has_zeros).tolist():
                is_clocked[at] = _follows_clock(grid[:, at], timeline.ages, period)
            if is_clocked.any():
                is_held = _mark_columns(is_clocked, timeline, values.shape[1])
                return cls(is_held, timeline.columns is not None, period)
        return None

    def _find_ends(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        is_dark = np.column_stack([_foretell_zeros(x, ages, self.period, causal) for x in grid.T])
        return np.stack([np.where(is_dark, 0.0, np.nan)] * 2)

    def describe(self, naming: Naming) -> list[str]:
        names = self._name_columns(naming)
        return [f"{name} is 0 at the same times in every {self.period} steps" for name in names]

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        super().check_shapes(columns, levels)
        if self.period < 1:
            raise ValueError(f"a period must be positive, not {self.period}")


def _mark_columns(in_grid: Mask, timeline: Timeline, width: int) -> Mask:
    """Return the marks of a grid's columns as those of a table with this `width`."""
    return in_grid if timeline.columns is None else np.isin(np.arange(width), timeline.columns)


def _look_along(grid: Floats, steps: Floats) -> Floats:
    """Return the value so many `steps` on from each cell, or NaN where those are infinite."""
    times = np.arange(len(grid))[:, None] + np.where(np.isinf(steps), 0, steps).astype(int)
    return np.where(np.isinf(steps), np.nan, np.take_along_axis(grid, times, 0))


def _follows_clock(column: Floats, ages: Integers, period: int) -> bool:
    """Say whether other cycles foretell the zeros far better than the rest of their own does."""
    seen = ~np.isnan(column)
    is_lit = column[seen] != 0
    is_dark = _foretell_zeros(column, ages, period, False)[seen]
    cycles = np.cumsum(ages % period == 0)[seen]
    chances = np.bincount(cycles, is_lit)[cycles] / np.bincount(cycles)[cycles]
    bits = -np.log2(1 - chances[is_dark & ~is_lit]).sum()
    return bool(bits >= _BITS and is_lit[is_dark].sum() <= _STRAYS * chances[is_dark].sum())


def _foretell_zeros(column: Floats, ages: Integers, period: int, causal: bool) -> Mask:
    """Mark the times that are 0 in all the nearest other cycles that have a value there."""
    phases = np.cumsum(ages == 0) * period + ages % period
    order = np.argsort(phases, kind="stable")
    phases = phases[order]
    seen = ~np.isnan(column[order])
    lit = np.append(0, np.cumsum(column[order][seen] != 0))
    after = np.cumsum(seen)
    before = after - seen
    first = np.maximum(before - _CYCLES, phases[seen].searchsorted(phases))
    last = np.minimum(after + _CYCLES * (not causal), phases[seen].searchsorted(phases, "right"))
    is_dark = np.empty(len(column), bool)
    is_unlit = (lit[before] == lit[first]) & (lit[last] == lit[after])
    is_dark[order] = is_unlit & (before - first + last - after >= _CYCLES)
    return is_dark
