"""The part of each series' path that follows the others of a panel, as in a common recession."""

import numpy as np

from ...checks import Floats, Integers
from .interpolation import interpolated, neighbours

_PRIOR_SERIES = 1.0  # With few others at some time, their mean step is shrunk to nothing.
_PRIOR_STEPS = 20.0  # A series' loading is shrunk to the usual one by so many.


def trace_shared_path(values: Floats, ages: Integers, ticks: Integers) -> Floats:
    """Return the running total of the other series' mean step, times each series' loading on it.

    It has the shape of the `values`, and a mean of 0 over a series' observed cells. `ticks` give
    the times that the series have in common.
    """
    series = np.cumsum(ages == 0) - 1
    firsts = np.flatnonzero(ages == 0)
    times = np.unique(ticks, return_inverse=True)[1]
    back, on = neighbours(values, ages)
    is_step = np.isfinite(np.roll(back, 1, axis=0) + on) & (ages > 0)[:, None]
    steps = is_step * np.diff(interpolated(values, ages)[0], axis=0, prepend=0)
    seen = ~np.isnan(values)
    is_seen_step = is_step & seen & np.roll(seen, 1, axis=0)

    def sum_others(terms: Floats) -> Floats:
        return np.column_stack([np.bincount(times, x)[times] - x for x in terms.T])

    def sum_own(terms: Floats) -> Floats:
        sums: Floats = np.add.reduceat(terms, firsts)
        return sums

    shared = sum_others(steps) / (sum_others(1.0 * is_step) + _PRIOR_SERIES)
    products = sum_own(is_seen_step * shared * steps)
    squares = sum_own(is_seen_step * shared**2)
    usual = products.sum(axis=0) / (squares.sum(axis=0) + 1e-300)
    prior = _PRIOR_STEPS * squares.sum(axis=0) / np.maximum(is_seen_step.sum(axis=0), 1)
    loadings = (products + prior * usual) / (squares + prior + 1e-300)
    path = loadings[series] * np.cumsum(shared, axis=0)
    counts = sum_own(1.0 * seen)
    centres = np.where(counts > 0, sum_own(seen * path) / np.maximum(counts, 1), path[firsts])
    return path - centres[series]
