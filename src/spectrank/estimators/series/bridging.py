"""Gaps within an event in time, which is too rare to learn from but shows its own level."""

import numpy as np

from ...checks import Floats, Integers, Mask

_PRIOR_CHANGE = 0.1  # Of the event's height: one more step, since so few show little of its spread.


def bridge_events(values: Floats, events: Mask, ages: Integers, causal: bool) -> Floats:
    """Return a Brownian bridge's mean and deviation at each gap between two cells of an event.

    If `causal`, a gap that follows an event's cell carries it on, for no more steps than the events
    have had cells so far.

    Args:
        values: The series, centred, of shape (times, columns) and with NaN in the gaps.
        events: The cells that belong to events.
        ages: The number of earlier times in each time's series.

    Returns:
        An array of shape (2, times, columns), with NaN at all other cells.
    """
    out, series = np.full((2, *values.shape), np.nan), np.cumsum(ages == 0)
    for at in np.flatnonzero(events.any(axis=0)).tolist():
        column, is_event = values[:, at], events[:, at]
        seen, gaps = np.flatnonzero(~np.isnan(column)), np.flatnonzero(np.isnan(column))
        places = seen.searchsorted(gaps)
        before = seen[np.maximum(places - 1, 0)]
        after = before if causal else seen[np.minimum(places, len(seen) - 1)]
        is_inside = is_event[before] & is_event[after] & (column[before] * column[after] > 0)
        is_inside &= (before < gaps) & (series[before] == series[np.maximum(after, gaps)])
        is_inside &= gaps - before <= np.cumsum(is_event)[gaps] if causal else gaps < after
        gaps, before, after = gaps[is_inside], before[is_inside], after[is_inside]

        is_step = is_event[seen[1:]] & is_event[seen[:-1]]
        squares = is_step * np.diff(column[seen]) ** 2 / np.diff(seen)
        known = seen.searchsorted(before) if causal else np.full(len(gaps), len(squares))
        total, count = (np.append(0, np.cumsum(each))[known] for each in (squares, is_step))
        step_variances = (total + (_PRIOR_CHANGE * column[before]) ** 2) / (count + 1)

        shares = 0.0 if causal else (gaps - before) / (after - before)
        out[0, gaps, at] = column[before] + shares * (column[after] - column[before])
        out[1, gaps, at] = np.sqrt(step_variances * (gaps - before) * (1 - shares))
    return out
