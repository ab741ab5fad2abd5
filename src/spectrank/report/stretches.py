"""The stretches of a table's series that the report shows, with their fills and intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Integers
from ..tables.time.timeline import Timeline

_MOST_SERIES, _MOST_STEPS = 16, 160  # More would not be legible.


class Stretch(NamedTuple):
    """Part of one series: its cells' `steps` in time and what those `times` are called.

    `values` has rows for the observed values, the fills and the two ends of their intervals.
    """

    label: str
    steps: Integers
    times: list[Any]
    values: Floats


class SeriesLabels(NamedTuple):
    """What a table's numeric columns are called, each row's time, and each row's series."""

    columns: Sequence[Any]
    times: Sequence[Any]
    series: Sequence[Any]


def _busiest(steps: Integers, is_gap: Any) -> slice:
    """Return the cells at ascending `steps` of a window that is nearest to one third gaps."""
    ends, gaps = steps.searchsorted(steps + _MOST_STEPS), np.append(0, np.cumsum(is_gap))
    counts = gaps[ends] - gaps[:-1]
    first = int(np.argmax(np.minimum(2 * counts, ends - np.arange(len(steps)) - counts)))
    first = min(first, int(steps.searchsorted(steps[-1] - _MOST_STEPS + 1)))
    return slice(first, ends[first])


def stretches(timeline: Timeline, values: Floats, labels: SeriesLabels) -> list[Stretch]:
    """Return those of the series with most gaps, from `values` of shape (4, rows, columns)."""
    gaps, found = np.isnan(values[0]), []
    if timeline.columns is not None:
        order = np.argsort(timeline.places[0])
        steps, columns = timeline.places[0, order], timeline.columns[order]
        for row in np.sort(np.argsort(-gaps[:, columns].sum(axis=1), kind="stable")[:_MOST_SERIES]):
            at = _busiest(steps, gaps[row, columns])
            times = [labels.columns[k] for k in columns[at].tolist()]
            own = values[:, row, columns[at]]
            found.append(Stretch(str(labels.series[int(row)]), steps[at], times, own))
    else:
        groups = timeline.groups[timeline.places]
        counts = np.zeros((groups.max() + 1, gaps.shape[1]), int)
        np.add.at(counts, groups, gaps)
        # Each column's worst series comes before any column's second worst.
        ranks = np.argsort(np.argsort(-counts, axis=0, kind="stable"), axis=0)
        chosen = np.lexsort((-counts.ravel(), ranks.ravel(), counts.ravel() == 0))[:_MOST_SERIES]
        for group, column in (divmod(k, gaps.shape[1]) for k in np.sort(chosen).tolist()):
            if not counts[group, column]:
                continue
            rows = np.flatnonzero(groups == group)
            rows = rows[np.argsort(timeline.places[rows])]
            rows = rows[_busiest(timeline.places[rows], gaps[rows, column])]
            label = str(labels.columns[column])
            label += f", {labels.series[int(rows[0])]}" if len(counts) > 1 else ""
            times = [labels.times[row] for row in rows.tolist()]
            found.append(Stretch(label, timeline.places[rows], times, values[:, rows, column]))
    return [each for each in found if np.isnan(each.values[0]).any()]
