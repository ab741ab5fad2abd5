"""Exact sums among a table's columns, such as parts and a total, and fills that keep to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....checks import Floats, Integers, Mask
from ....storage.records import stored
from ..candidates import blocks

_RIDGE, _REFINEMENTS = 1e-9, 2  # The ridge lets sums disagree by their rounding.
_DETERMINED = 1e-5  # A gap with less of its variance left is fixed by the sums.
_SUREST = 1e-4  # No deviation counts as less than this much of the greatest in its row.

Rounding = Callable[[int, Integers, Floats], Floats]
"""This takes a column's position, some rows and their values, and returns those rounded."""


@stored("relations", "columns signs totals tolerances scales floors")
@dataclass(frozen=True, eq=False)
class Relations:
    """Sums of each row: `numbers[:, columns] @ signs.T` is `totals`, within `tolerances`.

    Attributes:
        columns: The positions of the columns that are in any sum, smallest first.
        signs: 1, -1 or 0, of shape (sums, columns).
        scales: Those columns' standard deviations.
        floors: 0 for one that has had no negative value, or else minus infinity.
    """

    columns: Integers
    signs: Floats
    totals: Floats
    tolerances: Floats
    scales: Floats
    floors: Floats

    def rows_of(self, gaps: Mask) -> Integers:
        """Return the rows that have a gap in a sum."""
        return np.flatnonzero(gaps[:, self.columns].any(axis=1))

    def _gains(self, variances: Floats) -> Floats:
        """Return each cell's move for each sum's shortfall, of shape (rows, columns, sums)."""
        weighted = self.signs * variances[:, None]
        systems, diagonal = weighted @ self.signs.T, np.arange(len(self.signs))
        sizes = systems[:, diagonal, diagonal]
        systems[:, diagonal, diagonal] += np.where(sizes > 0, _RIDGE * sizes, 1)
        return np.linalg.solve(systems, weighted).mT

    def _projected(self, values: Floats, variances: Floats) -> Floats:
        gains = self._gains(variances)
        for _ in range(_REFINEMENTS):
            values = values + (gains @ (self.totals - values @ self.signs.T)[..., None])[..., 0]
        return values

    def _variances(self, gaps: Mask, deviations: Floats | None) -> Floats:
        own = gaps[:, self.columns] * (
            self.scales if deviations is None else deviations[:, self.columns]
        )
        own = np.maximum(own / (own.max(axis=1, keepdims=True) + 1e-300), _SUREST)
        return gaps[:, self.columns] * own**2

    def _within(self, values: Floats, variances: Floats, low: Floats, high: Floats) -> Floats:
        """Project, and hold each cell that passes a bound on it, while others can make that up."""
        free = variances.copy()
        for _ in self.columns:
            values = self._projected(values, free)
            if not (outside := (free > 0) & ((values < low) | (values > high))).any():
                break
            values, free = np.where(outside, np.clip(values, low, high), values), free * ~outside
        return values if (free == variances).all() else self._projected(values, variances)

    def imposed(
        self,
        values: Floats,
        gaps: Mask,
        bounds: Floats,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        """Move the `values` at the `gaps` least, in their `deviations`, for the sums to hold.

        `bounds` has shape (2, rows or 1, columns), and prevails over a sum. With `rounding`, the
        columns are rounded in turn, and the later ones make up the difference.
        """
        out, rows = values.copy(), self.rows_of(gaps)
        for block in blocks(gaps[rows], len(self.signs)):
            cells: Any = np.ix_(at := rows[block], self.columns)
            low, high = (np.broadcast_to(end, gaps.shape)[cells] for end in bounds)
            variances = self._variances(gaps[at], None if deviations is None else deviations[at])
            floors = np.clip(self.floors, low, high)
            own = self._within(values[cells], variances, floors, high)
            for k, column in enumerate(self.columns.tolist() if rounding else ()):
                assert rounding is not None
                if len(places := np.flatnonzero(variances[:, k])):
                    own[places, k], variances[places, k] = (
                        rounding(column, at[places], own[places, k]),
                        0,
                    )
                    own[places] = self._within(
                        own[places], variances[places], floors[places], high[places]
                    )
            # A part that rounding alone puts below 0 is 0.
            own = np.where((own < floors) & (own >= floors - self.tolerances.max()), floors, own)
            out[cells] = np.where(gaps[cells], np.clip(own, low, high), values[cells])
        return out

    def half_widths(self, gaps: Mask) -> Floats:
        """Return the rounding error of each gap that the sums determine, and else NaN."""
        out, rows = np.full(gaps.shape, np.nan), self.rows_of(gaps)
        for block in blocks(gaps[rows], len(self.signs)):
            cells = np.ix_(rows[block], self.columns)
            gains = self._gains(gaps[cells] * 1.0)
            is_determined = 1 - np.vecdot(gains, self.signs.T) < _DETERMINED
            out[cells] = np.where(
                is_determined, np.abs(gains) @ self.tolerances * (1 + _DETERMINED), np.nan
            )
        return out

    def determined(self, among: Mask, gaps: Mask) -> Mask:
        """Mark those of the `gaps` that the sums fix, in a table of the columns marked `among`."""
        whole = np.zeros((len(gaps), len(among)), bool)
        whole[:, among] = gaps
        return ~np.isnan(self.half_widths(whole))[:, among]

    def in_words(self, names: list[Any]) -> list[str]:
        """Return each sum as an equation in the numeric columns' `names`."""

        def side(chosen: Mask) -> list[str]:
            return [str(names[at]) for at in np.sort(self.columns[chosen])]

        equations = []
        for signs, total in zip(self.signs, self.totals.tolist(), strict=True):
            right = [*side(signs < 0), *[f"{total:.10g}"] * (total != 0 or not (signs < 0).any())]
            equations.append(
                f"{' + '.join(side(signs > 0))} = {' + '.join(right)}".replace("+ -", "- ")
            )
        return equations
