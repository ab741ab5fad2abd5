"""The rule that a gap within an event in time keeps to the event's own level.

An event is too rare for a model to learn from, so models do not see its values.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..checks import Floats, Integers, Mask
from ..distributions.predictive import Adjusted, Predictive
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from ..tables.groups import Groups
from .rule import Rule

_PRIOR_CHANGE = 0.1  # Of the event's height: one more step, since so few show little of its spread.


@stored("bridges", "centres spans_all")
@dataclass(frozen=True, eq=False)
class Bridges(Rule):
    """Brownian bridges between the cells of events, whose heights count from these `centres`.

    In a panel they count from their series' means. Unless it `spans_all`, it leaves to a model in
    time the mild events, which that can see.
    """

    centres: Floats
    spans_all: bool

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        if (order := cells.order) is None or order.events is None:
            return predictive
        is_event = ~np.isnan(order.events) & (cells.gaps | self.spans_all)
        timeline = order.timeline
        centres = self.centres
        if timeline.is_panel and not order.causal:
            series = Groups(timeline.groups)
            means = np.nan_to_num(series.means(timeline.gridded(cells.values)))[series.places]
            centres = timeline.tabled(means, np.zeros(is_event.shape))
        heights = np.where(is_event, order.events, cells.values) - centres
        grids = timeline.gridded(heights), timeline.gridded(is_event, False)
        found = _bridge_events(*grids, timeline.ages, order.causal)
        means, deviations = (timeline.tabled(x, np.full(heights.shape, np.nan)) for x in found)
        means = np.clip(centres + means, *cells.bounds)
        return _Bridged(
            np.where(np.isnan(means), predictive.mean, means), predictive, deviations, cells.bounds
        )

    def mend(
        self, draws: Floats, predictive: Predictive, cells: Cells, rng: np.random.Generator
    ) -> Floats:
        """Give each bridged gap the standard score that it had."""
        bridged = cells.derive((self, predictive), lambda: self.impose(predictive, cells))
        if not isinstance(bridged, _Bridged):
            return draws
        scores = (draws - predictive.mean) / np.where(
            predictive.deviation > 0, predictive.deviation, np.inf
        )
        return bridged.at_scores(scores, draws)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect(self, centres=(columns,))


@dataclass(frozen=True, eq=False)
class _Bridged(Adjusted):
    """A distribution that is Gaussian, within `bounds`, in the cells that have `spreads`."""

    spreads: Floats
    bounds: Floats

    @property
    def deviation(self) -> Floats:
        return np.where(np.isnan(self.spreads), self.inner.deviation, self.spreads)

    def at_scores(self, scores: Floats, others: Floats) -> Floats:
        """Return the bridged cells' values at these standard `scores`, and else the `others`."""
        values = np.clip(self.mean + scores * self.spreads, *self.bounds)
        return np.where(np.isnan(self.spreads), others, values)

    def quantiles(self, level: float) -> Floats:
        scores = ndtri((1 + level) / 2) * np.reshape([-1, 1], (2, 1, 1))
        return self.at_scores(scores, self.inner.interval(level))


def _bridge_events(values: Floats, events: Mask, ages: Integers, causal: bool) -> Floats:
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
    found = np.full((2, *values.shape), np.nan)
    series = np.cumsum(ages == 0)
    for at in np.flatnonzero(events.any(axis=0)).tolist():
        column = values[:, at]
        is_event = events[:, at]
        seen = np.flatnonzero(~np.isnan(column))
        gaps = np.flatnonzero(np.isnan(column))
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
        found[0, gaps, at] = column[before] + shares * (column[after] - column[before])
        found[1, gaps, at] = np.sqrt(step_variances * (gaps - before) * (1 - shares))
    return found
