"""Linear interpolation within each run of a table's rows, as the bridge of a random walk."""

from typing import Any

import numpy as np

from ...checks import Floats, Integers


def neighbours(values: Floats, ages: Integers) -> tuple[Any, Any]:
    """Return each cell's distance back and on to an observed one in its series, or infinity.

    A series begins wherever `ages`, the rows' positions within their series, is 0.
    """
    times, seen = np.arange(len(values), dtype=float)[:, None], ~np.isnan(values)
    back = times - np.maximum.accumulate(np.where(seen, times, -np.inf))
    on = np.minimum.accumulate(np.where(seen, times, np.inf)[::-1])[::-1] - times
    lengths = np.diff(np.append(np.flatnonzero(ages == 0), len(ages)))
    left = np.repeat(lengths, lengths) - ages - 1
    return np.where(back <= ages[:, None], back, np.inf), np.where(on <= left[:, None], on, np.inf)


def interpolated(values: Floats, ages: Integers, causal: bool = False) -> tuple[Floats, Floats]:
    """Return the fills, and their variances in steps of the walk. With nothing to go by they are 0.

    Past an end of the observed values, or if `causal`, the nearest one is carried on.
    """
    back, on = neighbours(values, ages)
    on = on + np.inf if causal else on
    times = np.arange(len(values))[:, None]
    known = np.nan_to_num(values)
    before, after = (
        np.take_along_axis(known, (times + side * np.nan_to_num(far, posinf=0)).astype(int), 0)
        for side, far in ((-1, back), (1, on))
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        variances = 1 / (1 / back + 1 / on)
        fills = np.nan_to_num((before / back + after / on) * variances)
    return np.where(np.isnan(values), fills, values), variances
