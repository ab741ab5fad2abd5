"""Fills, intervals and samples in the caller's units, from a model of the standardised columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ...checks import Floats, Integers
from ...kernels.threads import serial_blas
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
        return self._confined(columns.means + columns.scales * fills, known, bounds)

    def _half_widths(self, known: Floats, scaled: Floats, level: float) -> Floats:
        """Return half the width of each gap's interval. With no model, it is Gaussian."""
        columns, varies = self.columns, self.columns.scales > 0
        marginal = ndtri((1 + level) / 2) * columns.standard_deviations()
        half_widths = np.tile(marginal, (len(known), 1))
        if varies.any():
            own = self.calibration.half_widths(self.model.variance_components(scaled), level)
            half_widths[:, varies] = own * columns.scales[varies]
        return np.where(columns.cut_off(np.isnan(known)), marginal, half_widths)

    def _confined(self, values: Floats, known: Floats, bounds: Floats) -> Floats:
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
        out = np.stack([numbers, numbers])
        for rows, known, scaled in self._gappy(numbers, 8):
            half_widths = self._half_widths(known, scaled, level)
            values = self._centres(known, scaled, bounds) + np.stack([-half_widths, half_widths])
            out[:, rows] = self._confined(values, known, bounds)
        return out

    def samples(
        self, numbers: Floats, bounds: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Return `count` draws, which the model shapes and the 90% intervals scale."""
        samples = np.tile(numbers, (count, 1, 1))
        for rows, known, scaled in self._gappy(numbers, max(count, 8)):
            draws = rng.standard_normal((count, *known.shape))
            draws[..., self.columns.scales > 0] = self.model.standardised_draws(scaled, count, rng)
            deviations = self._half_widths(known, scaled, 0.9) / ndtri(0.95)
            values = self._centres(known, scaled, bounds) + deviations * draws
            samples[:, rows] = self._confined(values, known, bounds)
        return samples
