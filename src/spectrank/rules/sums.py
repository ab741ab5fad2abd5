"""The rule of exact sums among a table's columns, such as parts and their total."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.predictive import Adjusted, Predictive
from ..storage.records import stored
from ..storage.shapes import expect, expect_positions
from ..tables.cells import Cells, split_rows
from .rule import Naming, Rounding, Rule

_RIDGE, _REFINEMENTS = 1e-9, 2  # The ridge lets sums disagree by their rounding.
_DETERMINED = 1e-5  # A gap with less of its variance left is fixed by the sums.
_SUREST = 1e-4  # No deviation counts as less than this much of the greatest in its row.


@stored("sums", "columns signs totals tolerances scales floors ceilings is_whole")
@dataclass(frozen=True, eq=False)
class Sums(Rule):
    """Sums of each row: `values[:, columns] @ signs.T` is `totals`, within `tolerances`.

    Attributes:
        columns: The positions of the columns that are in any sum, smallest first.
        signs: 1, -1 or 0, of shape (sums, columns).
        scales: Those columns' standard deviations.
        floors, ceilings: What each keeps within while the others can make up for it: 0 if it has
            had no negative value, the ends of its scale, or else infinities.
        is_whole: Whether it has had only whole numbers.
    """

    columns: Integers
    signs: Floats
    totals: Floats
    tolerances: Floats
    scales: Floats
    floors: Floats
    ceilings: Floats
    is_whole: Mask

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        if not cells.gaps[:, self.columns].any():
            return predictive
        mean = self.enforce(
            np.where(cells.gaps, predictive.mean, cells.values), cells, predictive.deviation
        )
        return _Balanced(mean, predictive, self, cells)

    def mend(
        self, draws: Floats, predictive: Predictive, cells: Cells, rng: np.random.Generator
    ) -> Floats:
        return self.enforce(draws, cells, predictive.deviation, self.round_whole)

    @property
    def round_whole(self) -> Rounding | None:
        """This rounds the columns that have had only whole numbers, if there are any."""
        whole = self.columns[self.is_whole]

        def rounding(column: int, _: Integers, values: Floats) -> Floats:
            return np.rint(values) + 0.0 if column in whole else values

        return rounding if len(whole) else None

    def mark_columns(self, width: int) -> Mask:
        """Mark the columns in each sum, with shape (sums, `width`)."""
        marks = np.zeros((len(self.signs), width), bool)
        marks[:, self.columns] = self.signs != 0
        return marks

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        """Move the `values` in the gaps as little as makes the sums hold, in their `deviations`.

        With `rounding`, the columns are rounded in turn, and the later ones make up the difference.
        """
        balanced = values.copy()
        gaps = cells.gaps
        for rows in self._blocks(gaps):
            at: Any = np.ix_(rows, self.columns)
            low, high = (np.broadcast_to(end, gaps.shape)[at] for end in cells.bounds)
            floors = np.clip(self.floors, low, high)
            ceilings = np.clip(self.ceilings, low, high)
            variances = _variances(gaps[at], self.scales if deviations is None else deviations[at])
            moved = self._project_within(values[at], variances, floors, ceilings)
            for k, column in enumerate(self.columns.tolist()):
                if rounding and len(free := np.flatnonzero(variances[:, k])):
                    moved[free, k] = rounding(column, rows[free], moved[free, k])
                    variances[free, k] = 0
                    rest = moved[free], variances[free], floors[free], ceilings[free]
                    moved[free] = self._project_within(*rest)
            # A part that rounding alone puts below 0 is 0.
            is_nothing = (moved < floors) & (moved >= floors - self.tolerances.max())
            moved = np.clip(np.where(is_nothing, floors, moved), low, high)
            balanced[at] = np.where(gaps[at], moved, values[at])
        return balanced

    def _blocks(self, gaps: Mask) -> list[Integers]:
        """Return the rows that have a gap in a sum, in blocks."""
        rows = np.flatnonzero(gaps[:, self.columns].any(axis=1))
        return [rows[block] for block in split_rows(gaps[rows], len(self.signs))]

    def _gains(self, variances: Floats) -> Floats:
        """Return each cell's move for each sum's shortfall, of shape (rows, columns, sums)."""
        weighted = self.signs * variances[:, None]
        systems = weighted @ self.signs.T
        diagonal = np.arange(len(self.signs))
        sizes = systems[:, diagonal, diagonal]
        systems[:, diagonal, diagonal] += np.where(sizes > 0, _RIDGE * sizes, 1)
        return np.linalg.solve(systems, weighted).mT

    def _project(self, values: Floats, variances: Floats) -> Floats:
        gains = self._gains(variances)
        for _ in range(_REFINEMENTS):
            values = values + (gains @ (self.totals - values @ self.signs.T)[..., None])[..., 0]
        return values

    def _project_within(
        self, values: Floats, variances: Floats, low: Floats, high: Floats
    ) -> Floats:
        """Project, and hold each cell that passes a bound on it, while others can make that up."""
        free = variances
        for _ in self.columns:
            values = self._project(values, free)
            outside = (free > 0) & ((values < low) | (values > high))
            if not outside.any():
                break
            values = np.where(outside, np.clip(values, low, high), values)
            free = free * ~outside
        # If every gap has been held, the sums prevail.
        return values if free is variances else self._project(values, variances)

    def rounding_errors(self, gaps: Mask) -> Floats:
        """Return the greatest error of each gap that the sums determine, and NaN for the others."""
        errors = np.full(gaps.shape, np.nan)
        for rows in self._blocks(gaps):
            at = np.ix_(rows, self.columns)
            gains = self._gains(gaps[at] * 1.0)
            is_determined = 1 - np.vecdot(gains, self.signs.T) < _DETERMINED
            greatest = np.abs(gains) @ self.tolerances * (1 + _DETERMINED)
            errors[at] = np.where(is_determined, greatest, np.nan)
        return errors

    def describe(self, naming: Naming) -> list[str]:
        def side(chosen: Mask) -> list[str]:
            return [naming.names[at] for at in np.sort(self.columns[chosen])]

        equations = []
        for signs, total in zip(self.signs, self.totals.tolist(), strict=True):
            right = side(signs < 0)
            if total or not right:
                right.append(f"{total:.10g}")
            equation = f"{' + '.join(side(signs > 0))} = {' + '.join(right)}"
            equations.append(equation.replace("+ -", "- "))
        return equations

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_positions(self, "columns", columns)
        each = (len(self.columns),)
        expect(self, signs=(len(self.totals), *each), tolerances=(len(self.totals),))
        expect(self, scales=each, floors=each, ceilings=each, is_whole=each)


def _variances(gaps: Mask, deviations: Floats) -> Floats:
    """Return the gaps' variances over the greatest in their row, and 0 for the observed cells."""
    deviations = gaps * deviations
    relative = deviations / (deviations.max(axis=1, keepdims=True) + 1e-300)
    return gaps * np.maximum(relative, _SUREST) ** 2


@dataclass(frozen=True, eq=False)
class _Balanced(Adjusted):
    """A distribution that has moved with its mean, and is exact wherever the `sums` fix a gap."""

    sums: Sums
    cells: Cells

    def quantiles(self, level: float) -> Floats:
        ends = self.inner.interval(level)
        errors = self.sums.rounding_errors(self.cells.gaps)
        exact = [self.mean - errors, self.mean + errors]
        moved = np.where(np.isnan(errors), ends + (self.mean - self.inner.mean), exact)
        at = self.sums.columns
        low, high = np.broadcast_to(self.cells.bounds, ends.shape)[..., at]
        low = np.minimum(np.clip(self.sums.floors, low, high), self.mean[:, at])
        high = np.maximum(np.clip(self.sums.ceilings, low, high), self.mean[:, at])
        ends[..., at] = np.clip(moved[..., at], low, high)
        return ends
