"""Noticing the columns that go round a circle: degrees, and the hours of a day."""

import numpy as np

from ..checks import Floats, Mask
from .frames import moments

_CIRCLES = (0.0, 360.0), (-180.0, 360.0), (0.0, 24.0)  # Where each starts, and its period.
_FEWEST, _MOST_ROWS, _MOST_PREDICTORS = 30, 2000, 30
_NEAR, _EACH_SIDE = 0.2, 0.15  # The share of the values nearest the seam, and of those on one side.
_WIDEST_SEAM = 8.0  # Times the spacing of those values.
_BETTER, _CLEARLY = 0.6, 4.0  # A ratio of squared errors, and standard errors of their difference.


def find_periods(values: Floats, is_open: Mask) -> Floats:
    """Return the period of each column that `is_open` and is clearly an angle, or else NaN."""
    sample = values[:: 1 + len(values) // _MOST_ROWS]
    least = np.fmin.reduce(sample, axis=0, initial=np.inf)
    greatest = np.fmax.reduce(sample, axis=0, initial=-np.inf)
    periods = np.full(values.shape[1], np.nan)
    for start, period in _CIRCLES:
        fits = is_open & (least >= start) & (greatest <= start + period)
        for at in np.flatnonzero(fits & (greatest - least > 0.8 * period)).tolist():
            column = values[:, at] - start
            if not ((column < 0) | (column > period)).any() and _crosses_seam(column, period):
                periods[at] = period
    if np.isnan(periods).all():
        return periods
    phases = 2 * np.pi * sample / periods
    for at in np.flatnonzero(~np.isnan(periods)).tolist():
        seen = ~np.isnan(sample[:, at])
        others = [np.delete(x[seen], at, axis=1) for x in (np.cos(phases), np.sin(phases), sample)]
        if not _wraps_better(phases[seen, at], np.hstack(others)):
            periods[at] = np.nan
    return periods


def _crosses_seam(column: Floats, period: float) -> bool:
    """Say whether values from 0 to `period` run on across the two ends, with no pile at either."""
    known = column[~np.isnan(column)]
    if len(known) < _FEWEST:
        return False
    offsets = np.where(known < period / 2, known, known - period)
    distinct = np.unique(offsets)
    seam = (distinct[distinct < 0].max(initial=-period) + distinct[distinct >= 0].min()) / 2
    reach = np.quantile(np.abs(offsets - seam), _NEAR)
    near = offsets[np.abs(offsets - seam) <= reach]
    if not _EACH_SIDE < np.mean(near > seam) < 1 - _EACH_SIDE:
        return False
    steps = np.diff(np.unique(near))
    return bool(2 * np.abs(near - seam).min() <= _WIDEST_SEAM * steps.mean())


def _wraps_better(phases: Floats, others: Floats) -> bool:
    """Compare regressions of some `phases`, and of their cosines and sines, on rows left out."""
    means, scales = moments(others, np.isnan(others))
    kept = np.flatnonzero(scales > 0)[: min(_MOST_PREDICTORS, len(phases) // 5)]
    design = np.nan_to_num((others[:, kept] - means[kept]) / scales[kept])
    basis = np.linalg.qr(np.column_stack([np.ones(len(phases)), design]))[0]
    targets = np.column_stack([phases, np.cos(phases), np.sin(phases)])
    rest = np.maximum(1 - np.sum(basis**2, axis=1, keepdims=True), 1e-9)
    straight, cosines, sines = (targets - (targets - basis @ (basis.T @ targets)) / rest).T
    errors = np.array([straight, np.arctan2(sines, cosines)]) - phases
    plain, wrapped = ((errors + np.pi) % (2 * np.pi) - np.pi) ** 2
    gains = plain - wrapped
    is_clear = gains.mean() > _CLEARLY * gains.std() / np.sqrt(len(gains))
    return bool(is_clear and wrapped.mean() < _BETTER * plain.mean())
