"""Fills, intervals and samples in the caller's units, from a model of the standardised columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...checks import Floats, Integers
from ...kernels.threads import serial_blas
from ..penalised.row_ridge import Ridge
from ..selection.calibration import Calibration
from .candidates import Blend, blocks
from .summary import Columns


@dataclass(frozen=True, eq=False)
class Filler:
    """`bounds` holds a line of lows and a line of highs."""

    columns: Columns
    model: Blend | Ridge
    calibration: Calibration

    def _gappy(self, numbers: Floats, copies: int = 1) -> Iterator[tuple[Integers, Floats, Floats]]:
        """Blocks of the rows with gaps: their positions, their cells, and what the model sees."""
        with serial_blas():
            for block in blocks(numbers, copies):
                rows = block.start + np.flatnonzero(np.isnan(numbers[block]).any(axis=1))
                if len(rows):
                    known = numbers[rows]
                    view = self.columns.standardised(known).compress(
                        self.columns.scales > 0, axis=1
                    )
                    yield rows, known, view

    def _centres(self, known: Floats, view: Floats, bounds: Floats) -> Floats:
        columns, fills = self.columns, np.zeros(known.shape)
        fills[:, columns.scales > 0] = self.model.fills(view)
        fills[columns.cut_off(np.isnan(known))] = 0
        return self._confined(columns.means + columns.scales * fills, known, bounds)

    def _reaches(self, known: Floats, view: Floats, level: float) -> Floats:
        """Half the width of each gap's interval."""
        columns, varies = self.columns, self.columns.scales > 0
        blind = ndtri((1 + level) / 2) * columns.spreads()
        reaches = np.tile(blind, (len(known), 1))
        if varies.any():
            widths = self.calibration.half_widths(self.model.doubts(view), level)
            reaches[:, varies] = widths * columns.scales[varies]
        return np.where(columns.cut_off(np.isnan(known)), blind, reaches)

    def _confined(self, values: Floats, known: Floats, bounds: Floats) -> Floats:
        """`values` at the gaps, within the bounds and, unless the row breaks them, the ends."""
        low, high = self.columns.ends
        breaks = ((known < low) | (known > high)).any(axis=1, keepdims=True)
        values = np.where(breaks, values, np.clip(values, low, high))
        return np.where(np.isnan(known), np.clip(values, *bounds), known)

    def filled(self, numbers: Floats, bounds: Floats) -> Floats:
        filled = numbers.copy()
        for rows, known, view in self._gappy(numbers):
            filled[rows] = self._centres(known, view, bounds)
        return filled

    def intervals(self, numbers: Floats, bounds: Floats, level: float) -> Floats:
        ends = np.stack([numbers, numbers])
        for rows, known, view in self._gappy(numbers, 8):
            centres, reaches = self._centres(known, view, bounds), self._reaches(known, view, level)
            ends[:, rows] = self._confined(centres + np.stack([-reaches, reaches]), known, bounds)
        return ends

    def samples(
        self, numbers: Floats, bounds: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """The model shapes the draws, and they are scaled to match the 90% intervals."""
        samples = np.tile(numbers, (count, 1, 1))
        for rows, known, view in self._gappy(numbers, max(count, 8)):
            shocks = rng.standard_normal((count, *known.shape))
            shocks[..., self.columns.scales > 0] = self.model.shocks(view, count, rng)
            deviations = self._reaches(known, view, 0.9) / ndtri(0.95)
            draws = self._centres(known, view, bounds) + deviations * shocks
            samples[:, rows] = self._confined(draws, known, bounds)
        return samples
