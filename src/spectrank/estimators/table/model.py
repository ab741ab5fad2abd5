"""Fills and intervals in the caller's units, from a model of the standardised columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...checks import Floats, Integers
from ...kernels.threads import serial_blas
from ..columns.bounds import NO_LIMITS
from ..penalised.row_ridge import RowRidge
from ..selection import Calibration
from .candidates import blocks
from .ensemble import Ensemble
from .summary import ColumnSummary


@dataclass(frozen=True, eq=False)
class TableModel:
    """A fitted table model, with the scaling that returns its fills to the caller's units.

    In its methods, `numbers` has shape (rows, columns) with NaN in the gaps, and `bounds` holds the
    caller's lower and upper bounds, of shape (2, columns).
    """

    columns: ColumnSummary
    model: Ensemble | RowRidge
    calibration: Calibration

    def _gappy(self, numbers: Floats, copies: int = 1) -> Iterator[tuple[Integers, Floats, Floats]]:
        """Yield blocks of rows with gaps: their positions, their cells, and the model's input."""
        varies = self.columns.scales > 0
        with serial_blas():
            for block in blocks(numbers, copies):
                rows = block.start + np.flatnonzero(np.isnan(numbers[block]).any(axis=1))
                if len(known := numbers[rows]):
                    yield rows, known, self.columns.standardised(known).compress(varies, axis=1)

    def _centres(self, known: Floats, scaled: Floats, bounds: Floats) -> Floats:
        columns, fills = self.columns, np.zeros(known.shape)
        fills[:, columns.scales > 0] = self.model.conditional_means(scaled)
        fills[columns.cut_off(np.isnan(known))] = 0
        return self.confined(columns.means + columns.scales * fills, known, bounds)

    def _half_widths(self, known: Floats, scaled: Floats, level: float) -> Floats:
        """Return half the width of each gap's interval. With no model, it is Gaussian."""
        columns, varies = self.columns, self.columns.scales > 0
        marginal = ndtri((1 + level) / 2) * columns.standard_deviations()
        half_widths = np.tile(marginal, (len(known), 1))
        if varies.any():
            components = self.model.variance_components(scaled, columns.counts[varies])
            own = self.calibration.half_widths(components, level)
            half_widths[:, varies] = own * columns.scales[varies]
        return np.where(columns.cut_off(np.isnan(known)), marginal, half_widths)

    def confined(self, values: Floats, known: Floats, bounds: Floats) -> Floats:
        """Put `values` in the gaps, within the bounds and any limits that the row keeps to."""
        low, high = self.columns.limits
        breaks = ((known < low) | (known > high)).any(axis=1, keepdims=True)
        values = np.where(breaks, values, np.clip(values, low, high))
        return np.where(np.isnan(known), np.clip(values, *bounds), known)

    def filled(self, numbers: Floats, bounds: Floats) -> Floats:
        filled = numbers.copy()
        for rows, known, scaled in self._gappy(numbers):
            filled[rows] = self._centres(known, scaled, bounds)
        return filled

    def intervals(self, numbers: Floats, bounds: Floats, level: float) -> Floats:
        """Return the low and the high end of each cell's interval, of shape (2, rows, columns)."""
        out, skews = np.stack([numbers, numbers]), np.zeros(numbers.shape[1])
        skews[self.columns.scales > 0] = self.calibration.skews
        for rows, known, scaled in self._gappy(numbers, 8):
            half_widths = self._half_widths(known, scaled, level)
            leans = np.where(self.columns.cut_off(np.isnan(known)), 0, skews)
            reaches = half_widths * np.stack([leans - 1, leans + 1])
            values = self._centres(known, scaled, bounds) + reaches
            out[:, rows] = self.confined(values, known, bounds)
        return out

    def centres_and_deviations(self, numbers: Floats) -> Floats:
        """Return each gap's fill, without bounds, and the deviation that its interval implies."""
        out = np.stack([numbers, np.zeros(numbers.shape)])
        for rows, known, scaled in self._gappy(numbers, 8):
            out[0, rows] = self._centres(known, scaled, np.array(NO_LIMITS))
            out[1, rows] = self._half_widths(known, scaled, 0.9) / ndtri(0.95)
        return out
