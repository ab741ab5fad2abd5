"""The distribution of each numeric gap in the caller's units, from a model of standardised ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from ..checks import Floats, Mask
from ..distributions.discrete import Discrete, bring_inside, discrete_quantiles
from ..distributions.predictive import Calibrated, Mapped, Predictive
from ..distributions.series_scales import SeriesScales, SeriesUnits
from ..distributions.zero_mass import ZeroMass
from ..losses import Likelihood, Loss
from ..models.model import Model
from ..models.time.in_time import InTime
from ..rules.floors import Floors
from ..rules.reach import Reach
from ..rules.rule import Rule
from ..selection.calibration import Calibration
from ..storage.records import stored
from ..storage.shapes import expect, expect_optional, expect_same
from ..tables.cells import Cells
from ..tables.kinds import Number
from .columns import ColumnSummary

_IGNORANT = 1e100  # A variance at which a member of the stack has no say.


def variance_components(variances: Floats, leverages: Floats) -> Floats:
    """Return what an error's variance may grow with, along a last axis.

    That is the model's variance, and that times the row's leverage, which marks extrapolation.
    """
    return np.stack([variances, variances * leverages], -1)


@stored(
    "number_model", "columns kinds model calibration origins loss is_discrete rules zeros scales"
)
@dataclass(frozen=True, eq=False)
class NumberModel:
    """A `model` of the standardised `columns`, with all that makes its answers the caller's.

    Attributes:
        kinds: Each numeric column's kind.
        calibration: The map from the model's variances to the widths of intervals.
        origins: The standardised origin of each varying column's log scale, or NaN if it has none.
        loss: What it was fitted under.
        is_discrete: Whether each column follows that loss as its likelihood.
        rules: What each column obeys by itself, in the order in which they apply.
        zeros: How to draw any amounts that have many exact zeros.
        scales: Any marginals of a panel's series, in whose units a model in time then works.
    """

    columns: ColumnSummary
    kinds: Sequence[Number]
    model: Model
    calibration: Calibration
    origins: Floats | float
    loss: Loss
    is_discrete: Mask
    rules: Sequence[Rule]
    zeros: ZeroMass | None = None
    scales: SeriesScales | None = None

    @property
    def is_positive(self) -> Mask:
        """This marks the columns that are always above 0."""
        return Floors.of_kinds(self.kinds, self.columns.least).floors > 0

    def predict(self, cells: Cells, with_spread: bool = False) -> Predictive:
        """Return the distribution of the gaps. Asking `with_spread` only saves time later."""
        columns = self.columns
        cut_off = columns.find_cut_off(cells.gaps, self.model.informed_rows(cells))
        units = self._measure_series(cells)
        if units is None:
            moments = self.model.moments(columns.standardise(cells), with_spread)
        else:
            moments = self._blend_series(cells, units)
        means = np.where(cut_off, 0, columns.spread_over_all(moments[0]))

        @cache
        def components() -> Floats:
            scaled = columns.standardise(cells)
            spreads = moments[1:] if len(moments) > 1 else self.model.spreads(scaled)
            if len(spreads) > 1:
                return np.moveaxis(spreads, 0, -1)
            distances = np.nansum(scaled.values**2, axis=1, keepdims=True)
            return variance_components(spreads[0], distances / columns.counts[columns.varies])

        def half_widths(level: float) -> Floats:
            """A gap that the model has nothing to say of is Gaussian, like its whole column."""
            normal = ndtri((1 + level) / 2)
            unmodelled = np.broadcast_to(normal * columns.deviations, cut_off.shape)
            if not columns.varies.any():
                return unmodelled
            widths = self.calibration.half_widths(components(), level)
            if (is_discrete := self.is_discrete[columns.varies]).any():
                widths = np.where(is_discrete, normal * np.sqrt(components()[..., 0]), widths)
            widths = columns.scales * columns.spread_over_all(widths)
            return np.where(cut_off | ~columns.varies, unmodelled, widths)

        count = int(columns.varies.sum())
        skews = columns.spread_over_all(np.broadcast_to(self.calibration.skews, count))
        origins = columns.spread_over_all(np.broadcast_to(self.origins, count), np.nan)
        predictive: Predictive = Calibrated(
            columns.inverse(means),
            half_widths,
            np.where(cut_off, 0, skews) if cut_off.any() else skews,
            columns.inverse(np.where(cut_off, np.nan, origins) if cut_off.any() else origins),
        )
        if units is not None:
            predictive = self._map_to_series(predictive, units)
        if isinstance(self.loss, Likelihood):
            predictive = self._discretise(predictive, self.loss, cells.gaps & self.is_discrete)
        for rule in self.rules:
            predictive = rule.impose(predictive, cells)
        return predictive

    def standardise(self, cells: Cells) -> Cells:
        """Return the cells as its `model` takes them."""
        if (units := self._measure_series(cells)) is None:
            return self.columns.standardise(cells)
        varying = cells.take_columns(self.columns.varies)
        return varying.with_values(units.forward(varying.values))

    def _measure_series(self, cells: Cells) -> SeriesUnits | None:
        """Return the units of the cells in the columns that vary, if the series have their own."""
        if self.scales is None or (order := cells.order) is None:
            return None
        varies = self.columns.varies
        table = np.vstack([cells.precise_values[:, varies], order.earlier * np.nan])
        units = self.scales.measure(table, order.continued, order.causal, self.columns.take(varies))
        return units.take(np.s_[: len(cells), :])

    def _blend_series(self, cells: Cells, units: SeriesUnits) -> Floats:
        """Return the moments in the series' `units`. Only its rows can speak for an empty one."""
        assert isinstance(self.model, InTime)
        columns = self.columns
        moments = self.model.predict_rows(columns.standardise(cells))
        by_row = units.match(columns.moments(columns.spread_over_all(moments))[..., columns.varies])
        varying = cells.take_columns(columns.varies)
        trusted = by_row.copy()
        if units.is_new.any():
            trusted[1][self._mark_strangers(varying, units)] = _IGNORANT
        blend = self.model.blend(varying.with_values(units.forward(varying.values)), trusted)
        return np.where(units.is_empty, [*by_row, by_row[1], 0 * by_row[1]], blend)

    def _mark_strangers(self, cells: Cells, units: SeriesUnits) -> Mask:
        """Mark the cells of new series for which a row alone cannot speak.

        That is so if it is empty, or if the series goes far beyond the fitted columns.
        """
        reach = next(rule for rule in self.rules if isinstance(rule, Reach))
        low, high = reach.fences[:, self.columns.varies]
        if cells.order and cells.order.timeline.columns is not None:
            low, high = low.min(), high.max()
        is_far = (units.inverse(np.array(-0.5)) < low) | (units.inverse(np.array(0.5)) > high)
        return units.is_new & (is_far | cells.gaps.all(axis=1, keepdims=True))

    def _map_to_series(self, predictive: Predictive, units: SeriesUnits) -> Predictive:
        """Take a distribution whose standardised values are in the series' `units`."""
        columns = self.columns
        units = units._replace(
            levels=columns.spread_over_all(units.levels, columns.means),
            spreads=columns.spread_over_all(units.spreads, 1.0),
            knees=columns.spread_over_all(units.knees, np.nan),
        )
        variances = (predictive.deviation / columns.units) ** 2
        return Mapped(
            units.mean(columns.forward(predictive.mean), variances),
            predictive,
            lambda values: columns.inverse(units.forward(values)),
            lambda values: units.inverse(columns.forward(values)),
        )

    def _discretise(
        self, predictive: Predictive, likelihood: Likelihood, cells: Mask
    ) -> Predictive:
        counts = self.columns.counts * self.is_discrete
        overall = float(np.average(self.columns.means, weights=counts))
        inside = bring_inside(likelihood, predictive.mean, overall, int(counts.sum()))
        means = np.where(cells, inside, predictive.mean)
        return Discrete(means, predictive.move(means), likelihood, cells)

    def values_at(self, means: Floats, deviations: Floats, scores: Floats, gaps: Mask) -> Floats:
        """Return the values at standard `scores`. Discrete `gaps` take values that can occur."""
        values: Floats = means + deviations * scores
        if self.zeros is not None:
            values = self.zeros.values_at(values, means, scores)
        # A flag's errors are mostly tiny, so its intervals say nothing of how often it is raised.
        flags = self.columns.is_flag
        least = self.columns.least[flags]
        values[:, flags] = least + (ndtr(scores[:, flags]) > 1 - (means[:, flags] - least))
        if isinstance(self.loss, Likelihood):
            at = gaps & self.is_discrete
            values[at] = discrete_quantiles(
                self.loss, means[at], deviations[at] ** 2, ndtr(scores[at])
            )
        return values

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        self.columns.check_shapes(columns)
        varying = int(self.columns.varies.sum())
        expect_same("number_model.kinds", (len(self.kinds),), (columns,))
        expect(self, is_discrete=(columns,))
        expect_optional(self, varying, "origins")
        self.model.check_shapes(varying, levels)
        self.calibration.check_shapes(self.model.components, varying or None)
        if self.scales is not None:
            if not isinstance(self.model, InTime):
                raise ValueError("number_model.scales belong to a model in time")
            self.scales.check_shapes(1 if self.model.is_across else varying)
        if self.zeros is not None:
            self.zeros.check_shapes(columns)
        for rule in self.rules:
            rule.check_shapes(columns, levels)
