"""The units in which a model of censored cells sees each column, and the choice of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Floats, Mask
from ..solvers.censored.factors import CensoredRows, fit_censored, independent_start
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from ..tables.frames import moments

MARGINAL_STEPS = 30  # Of EM, for columns that are taken to be independent.
_OTHERS_NATS = 3.0  # The most that the other columns may say for or against one's log scale.
_SAME_UNITS = 0.8  # Columns whose log spreads vary by less are taken to be in one unit.


@stored("censored_scale", "is_log means scales")
@dataclass(frozen=True, eq=False)
class CensoredScale:
    """Each column's values, or their logs, less a mean and over a scale.

    A column with a scale of 0 has too few values, and is left out.
    """

    is_log: Mask
    means: Floats
    scales: Floats

    @classmethod
    def fit(cls, cells: Cells, is_log: Mask) -> tuple["CensoredScale", Floats]:
        """Also return offsets that put the columns' soft limits in one unit, if they share one."""
        assert cells.limits is not None
        values = cls(is_log, np.zeros(1), np.ones(1)).forward(cells.precise_values)
        means, scales = moments(values, np.isnan(values))
        counts = np.sum(~np.isnan(values), axis=0)
        sure = scales[(scales > 0) & (counts >= np.median(counts))]
        are_alike = len(sure) and np.ptp(is_log * 1) == 0 and np.log(sure).std() < _SAME_UNITS
        if not (cells.limits.is_low.any() and are_alike):
            return cls(is_log, means, scales), np.zeros(len(means))
        scale = np.median(sure)
        means = np.where(counts, means, np.nanquantile(values, 0.01))
        return cls(is_log, means, np.full(len(means), scale)), (means - means.mean()) / scale

    @property
    def kept(self) -> Mask:
        """This marks the columns that are modelled."""
        return self.scales > 0

    def forward(self, values: Floats) -> Floats:
        """Map values, or limits, whose last axis is the columns."""
        with np.errstate(divide="ignore"):
            values = np.where(self.is_log, np.log(np.maximum(values, 0)), values)
        return (values - self.means) / np.where(self.kept, self.scales, 1)

    def prepare(self, cells: Cells, censored: Mask, scores: Floats) -> CensoredRows:
        """Return the modelled columns with their `censored` cells, and any levels' `scores`."""
        assert cells.limits is not None

        def widen(array: Any, fill: float = 0) -> Any:
            beside = np.full((*array.shape[:-1], scores.shape[1]), fill, array.dtype)
            return np.concatenate([array[..., self.kept], beside], -1)

        table = self.forward(cells.values)
        table = np.hstack([np.where(np.isinf(table), np.nan, table)[:, self.kept], scores])
        is_soft = censored & cells.limits.is_low
        weights = np.ones((len(cells), 1))
        if cells.weights is not None:  # Error bars are seldom all of what the factors leave.
            weights = widen(np.where(cells.gaps, 1, cells.weights.temper(1.0)), 1)
        ends = widen(self.forward(cells.limits.ends))
        return CensoredRows(table, ends, widen(censored & ~is_soft), widen(is_soft), weights)

    def check_shapes(self, columns: int) -> None:
        expect(self, is_log=(columns,), means=(columns,), scales=(columns,))


def choose_log_columns(cells: Cells, censored: Mask, is_possible: Mask, is_sure: Mask) -> Mask:
    """Mark the columns whose values and limits are likelier if log-normal than if normal."""
    assert cells.limits is not None
    if not is_possible.any():
        return is_possible
    as_logs = _log_likelihoods(cells, censored, is_possible)
    as_values = _log_likelihoods(cells, censored, np.zeros_like(is_possible))
    gains = (as_logs - as_values) * is_possible
    if cells.limits.is_low.any() and is_possible.all():  # One instrument has one scale.
        gains[:] = gains.sum()
    others = np.clip(gains.sum() - gains, -_OTHERS_NATS, _OTHERS_NATS)
    return is_possible & (is_sure | (gains + others > -1))


def _log_likelihoods(cells: Cells, censored: Mask, is_log: Mask) -> Floats:
    """Return each column's own log likelihood, in the caller's units."""
    scale, offsets = CensoredScale.fit(cells, is_log)
    kept = scale.kept
    totals = np.zeros(cells.width)
    if kept.any():
        rows = scale.prepare(cells, censored, np.empty((len(cells), 0)))
        fit = fit_censored(rows, independent_start(rows), offsets[kept], MARGINAL_STEPS)
        slopes = np.where(is_log | cells.gaps, cells.values, 1)[:, kept] * scale.scales[kept]
        totals[kept] = fit.log_likelihoods - np.nansum(np.log(slopes), axis=0)
    return totals
