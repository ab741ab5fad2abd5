"""The rule that one column is never above another, as a day's low price is never above its high."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.predictive import Clipped, Predictive
from ..storage.records import stored
from ..storage.shapes import expect, expect_positions
from ..tables.cells import Cells
from .rule import Naming, Rounding, Rule


@stored("order", "lower upper is_held")
@dataclass(frozen=True, eq=False)
class Order(Rule):
    """Pairs of columns, with each `lower` one at most its `upper` one.

    A pair comes after every pair that lies below it. A column that `is_held` is in an exact
    equation too, so the others give way to it.
    """

    lower: Integers
    upper: Integers
    is_held: Mask

    def _envelopes(self, low: Floats, high: Floats) -> Floats:
        """Raise each of `low` to those below it, and lower each of `high` to those above it."""
        ends = np.stack([low.T, high.T])
        pairs = list(zip(self.lower.tolist(), self.upper.tolist(), strict=True))
        for below, above in pairs:
            np.maximum(ends[0, above], ends[0, below], out=ends[0, above])
        for below, above in reversed(pairs):
            np.minimum(ends[1, below], ends[1, above], out=ends[1, below])
        return ends.mT

    def narrow(self, cells: Cells) -> Cells:
        """Bound each gap by the cells below and above it, unless those are out of order."""
        low, high = self._envelopes(*np.where(cells.gaps, cells.bounds, cells.values))
        return cells.narrow(np.where(low <= high, [low, high], cells.bounds))

    def narrow_draws(self, predictive: Predictive, cells: Cells) -> Cells:
        return self.narrow(cells)

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        """Move the `values` in the gaps to the middle of their envelopes, which are in order."""
        values = np.clip(values, *self.narrow(cells).bounds)
        held = cells.gaps & self.is_held
        bounds = self.narrow(cells.reveal(held, values[held])).bounds
        free = np.where(held, values, np.clip(values, *bounds))
        # A row whose observed cells are out of order would otherwise drag its gaps after them.
        ends = np.where(cells.gaps, free, np.reshape([-np.inf, np.inf], (2, 1, 1)))
        low, high = self._envelopes(*ends)
        middles = np.where(cells.gaps, low, 0) / 2 + np.where(cells.gaps, high, 0) / 2
        moved = np.where(held | (low == high), free, np.clip(middles, *bounds))
        return np.where(cells.gaps, moved, cells.values)

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        mean = self.enforce(predictive.mean, cells)
        return Clipped(mean, predictive, self.narrow(cells).bounds)

    def describe(self, naming: Naming) -> list[str]:
        pairs = zip(self.lower.tolist(), self.upper.tolist(), strict=True)
        return [f"{naming.names[below]} is at most {naming.names[above]}" for below, above in pairs]

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_positions(self, "lower", columns)
        expect_positions(self, "upper", columns)
        expect(self, upper=self.lower.shape, is_held=(columns,))
