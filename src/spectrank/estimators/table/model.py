"""Fills and intervals in the caller's units, from a model of the standardised columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ...checks import Floats, Integers, Mask
from ...distributions.discrete import discrete_intervals, strictly_inside
from ...distributions.predictive import unstretch
from ...kernels.threads import serial_blas
from ...losses import SQUARED, Likelihood, Loss
from ...selection import Calibration
from ...selection.likelihoods import log_variances_of
from ...selection.suspects import Suspects, is_unexplained
from ...storage.records import stored
from ...tables.bounds import NO_LIMITS
from ...tables.markers import Markers
from ..penalised.row_ridge import RowRidge
from .candidates import PreparedRows, blocks
from .categories.model import Categories
from .constraints.censoring import Censoring
from .constraints.extent import Extent
from .constraints.memory import FittedLimits
from .constraints.relations import Relations
from .ensemble import Ensemble
from .linked import LinkedRidge
from .rows import TableRows
from .screening import Screen
from .summary import ColumnSummary
from .weights import FittedWeights, part

_SURE = 0.99  # The level of the interval by which a fill must show that it lies beyond its reach.


class _GappyRows(NamedTuple):
    """Some rows with gaps: their positions, the rows, the model's input, and what is cut off."""

    at: Integers
    rows: TableRows
    scaled: PreparedRows
    cut_off: Mask


@stored(
    "table_model",
    "columns model calibration loss weights screen suspects "
    "categories limits censoring relations extent markers",
)
@dataclass(frozen=True, eq=False)
class TableModel:
    """A fitted table model, with the scaling that returns its fills to the caller's units.

    Its methods answer for the numbers, within their bounds. The module `filling` adds what its
    `censoring` and its `relations` say.
    """

    columns: ColumnSummary
    model: Ensemble | RowRidge | LinkedRidge
    calibration: Calibration
    loss: Loss = SQUARED
    weights: FittedWeights | None = None
    screen: Screen | None = None
    """This marks the cells of any row that are taken for gross errors."""
    suspects: Suspects = field(default_factory=Suspects.none)
    categories: Categories = field(default_factory=Categories.none)
    limits: FittedLimits | None = None
    censoring: Censoring | None = None
    relations: Relations | None = None
    extent: Extent | None = None
    markers: Markers | None = None

    @property
    def predictors(self) -> list[int]:
        """These are the categories, counted from 0, that the numbers' fills depend on."""
        return self.model.categories if isinstance(self.model, Ensemble) else []

    def informed(self, rows: TableRows) -> Mask:
        """Mark the rows that have a level, or other rows, to go by."""
        known = np.count_nonzero(rows.codes[:, self.predictors] >= 0, axis=1)
        return (known > 0) | (rows.forecast is not None)

    def prepared(self, rows: TableRows) -> PreparedRows:
        """Return the columns that vary, standardised."""
        varies = self.columns.scales > 0
        scaled = self.columns.standardised(rows.numbers).compress(varies, axis=1)
        return PreparedRows(scaled, np, part(rows.weights, np.s_[:, varies]), rows.codes)

    def _gappy(self, rows: TableRows, copies: int = 1) -> Iterator[_GappyRows]:
        """Yield blocks of the rows that have gaps."""
        with serial_blas():
            for block in blocks(rows.numbers, copies):
                at = block.start + np.flatnonzero(np.isnan(rows.numbers[block]).any(axis=1))
                if len(own := rows[at]):
                    cut_off = self.columns.cut_off(own.gaps, self.informed(own))
                    yield _GappyRows(at, own, self.prepared(own), cut_off)

    def _centres(self, block: _GappyRows, bounds: Floats) -> Floats:
        columns, known = self.columns, block.rows.numbers
        fills = np.zeros(known.shape)
        forecast = block.rows.forecast
        own = self.model.conditional_means(block.scaled) if forecast is None else forecast[..., 0]
        fills[:, columns.scales > 0] = own
        fills[block.cut_off] = 0
        fills = columns.means + columns.scales * fills
        if isinstance(self.loss, Likelihood):
            low, high = self.loss.support
            mean, count = np.average(columns.means, weights=columns.counts), columns.counts.sum()
            floor, ceiling = strictly_inside(self.loss, float(mean), int(count))
            fills = np.where(fills <= low, floor, np.where(fills >= high, ceiling, fills))
        # An amount that the model takes for nothing is small, but hardly as small as its floor.
        fills = np.where(fills < self.floors(known), columns.least / 2, fills)
        return self.confined(fills, known, bounds)

    def _within_reach(self, block: _GappyRows, centres: Floats) -> Floats:
        """Hold back the `centres` that lie far outside their columns, unless they surely do.

        No held-out cell lay there, so nothing has tested that the model's slopes carry on.
        """
        if self.extent is None:
            return centres
        if (near := self.extent.within_reach(block.rows.numbers, centres)) is centres:
            return centres
        near = np.clip(near, *block.rows.bounds)
        excess = np.abs(centres - near) * block.rows.gaps
        if not excess.any():
            return centres
        return np.where((excess > 0) & (excess < self._half_widths(block, _SURE)), near, centres)

    def _half_widths(self, block: _GappyRows, level: float) -> Floats:
        """Return half the width of each gap's interval. With no model, it is Gaussian.

        Under a likelihood it is Gaussian too, with the model's own variance.
        """
        columns, varies, normal = self.columns, self.columns.scales > 0, ndtri((1 + level) / 2)
        marginal = normal * columns.standard_deviations()
        half_widths = np.tile(marginal, (len(block.rows), 1))
        if varies.any():
            if block.rows.forecast is None:
                components = self.model.variance_components(block.scaled, columns.counts[varies])
            else:
                components = block.rows.forecast[..., 1:]
            if isinstance(self.loss, Likelihood):
                own = normal * np.sqrt(components[..., 0])
            else:
                own = self.calibration.half_widths(components, level)
            half_widths[:, varies] = own * columns.scales[varies]
        return np.where(block.cut_off, marginal, half_widths)

    def floors(self, known: Floats) -> Floats:
        """Return bounds that broadcast to the cells. A row with a negative amount has none."""
        floors = self.columns.floors[None]
        if (floors >= 0).any():
            is_signed = ((known < 0) & (floors >= 0)).any(axis=1, keepdims=True)
            floors = np.where(is_signed, -np.inf, floors)
        return floors if self.extent is None else np.maximum(floors, self.extent.floors(known))

    def confined(self, values: Floats, known: Floats, bounds: Floats) -> Floats:
        """Put `values` in the gaps, within the bounds and any limits that the row keeps to."""
        low, high = self.columns.limits
        breaks = ((known < low) | (known > high)).any(axis=1, keepdims=True)
        values = np.where(breaks, values, np.clip(values, low, high))
        values = np.maximum(values, self.floors(known))
        return np.where(np.isnan(known), np.clip(values, *bounds), known)

    def filled(self, rows: TableRows) -> Floats:
        filled = rows.numbers.copy()
        for block in self._gappy(rows):
            filled[block.at] = self._within_reach(block, self._centres(block, block.rows.bounds))
        return filled

    def intervals(self, rows: TableRows, level: float) -> Floats:
        """Return the low and the high end of each cell's interval, of shape (2, rows, columns)."""
        out, columns, varies = np.stack([rows.numbers] * 2), self.columns, self.columns.scales > 0
        skews, origins = np.zeros(len(varies)), np.full(len(varies), np.nan)
        skews[varies] = self.calibration.skews
        if isinstance(self.model, Ensemble):
            origins[varies] = columns.means[varies] + columns.scales[varies] * self.model.origins
        for block in self._gappy(rows, 8):
            gaps, centres = block.rows.gaps, self._centres(block, block.rows.bounds)
            values, half_widths = np.stack([centres] * 2), self._half_widths(block, level)
            if isinstance(self.loss, Likelihood):
                means = np.maximum(centres[gaps], 1e-100)
                spreads = log_variances_of(means, (half_widths[gaps] / ndtri((1 + level) / 2)) ** 2)
                values[:, gaps] = discrete_intervals(self.loss, means, 0.0, spreads, level)
            else:
                leans = np.where(block.cut_off, 0, skews)
                values += half_widths * np.stack([leans - 1, leans + 1])
                values[0] = unstretch(values[0], centres, np.where(block.cut_off, np.nan, origins))
            fills = self._within_reach(block, centres)
            values = np.stack([np.minimum(values[0], fills), np.maximum(values[1], fills)])
            out[:, block.at] = self.confined(values, block.rows.numbers, block.rows.bounds)
        return out

    def with_suspects(
        self, rest: TableRows, numbers: Floats, marks: Mask, is_extreme: Mask | None = None
    ) -> "TableModel":
        """Add the marked cells of `numbers` to its suspects, with what it expects from the `rest`.

        A cell that was marked only as it `is_extreme` is not listed if the model accounts for it.
        """
        if not len(at := np.flatnonzero(marks.any(axis=1))):
            return self
        cells, values = np.argwhere(marks), numbers[marks]
        expected = self.centres_and_deviations(rest[at])[0][marks[at]]
        kept = np.ones(len(cells), bool)
        if is_extreme is not None:
            means = self.columns.means[cells[:, 1]]
            kept = ~is_extreme[marks] | is_unexplained(values, expected, means)
        cells = np.vstack([self.suspects.cells, cells[kept]])
        values = np.append(self.suspects.values, values[kept])
        expected = np.append(self.suspects.expected, expected[kept])
        scales = np.where(self.columns.scales > 0, self.columns.scales, 1)[cells[:, 1]]
        return replace(self, suspects=Suspects.of(cells, values, expected, scales))

    def row_moments(self, rows: TableRows) -> Floats:
        """Return each gap's standardised mean and variance given its row, on a first axis."""
        assert isinstance(self.model, Ensemble)
        out = np.zeros((2, len(rows), np.count_nonzero(self.columns.scales)))
        for block in self._gappy(rows, 8):
            out[:, block.at] = self.model.conditional_moments(block.scaled)
        return out

    def centres_and_deviations(self, rows: TableRows) -> Floats:
        """Return each gap's fill, without bounds, and the deviation that its interval implies."""
        out = np.stack([rows.numbers, np.zeros(rows.numbers.shape)])
        for block in self._gappy(rows, 8):
            out[0, block.at] = self._centres(block, np.array(NO_LIMITS))
            out[1, block.at] = self._half_widths(block, 0.9) / ndtri(0.95)
        return out
