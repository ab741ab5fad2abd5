"""A marginal for each series of a panel: its level, its spread, and logarithms if it grows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Mask
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.groups import Groups
from ..tables.time.timeline import Timeline
from .log_scale import KNEE, MOST_VARIANCE, soft_exp, soft_log
from .marginal import Standardisation

_CLEAR, _LEANING = 4.0, 40.0  # Nats: for a column's logarithms, and to overrule it in one series.
_SAMPLING = 3.0  # Over its steps, the variance of a log mean square. Gaussian ones would give 2.
_NOTHING = np.log(100)  # On a log scale, a value that is no amount lies so far below the level.
_TINY = 1e-150


class SeriesUnits(NamedTuple):
    """The map of each cell to the units of its series. All arrays have the cells' shape.

    Attributes:
        levels, spreads: What is subtracted and divided by, after taking any logarithm.
        knees: The logarithm past which that scale turns linear, or NaN if it is not taken.
        is_empty, is_new: Whether the series has no value to go by, and whether the fit lacked it.
    """

    levels: Floats
    spreads: Floats
    knees: Floats
    is_empty: Mask
    is_new: Mask

    def forward(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            logs = np.where(values <= 0, self.levels - _NOTHING, soft_log(values, self.knees))
        return (np.where(np.isnan(self.knees), values, logs) - self.levels) / self.spreads

    def inverse(self, scaled: Floats) -> Floats:
        values = self.levels + self.spreads * scaled
        return np.where(np.isnan(self.knees), values, soft_exp(values, self.knees))

    def mean(self, means: Floats, variances: Floats) -> Floats:
        """Return the mean of each cell that is Gaussian in its series' units.

        No variance counts beyond the series' own, or lifts a mean past all its values.
        """
        lifts = np.minimum(self.spreads**2 * np.minimum(variances, 1), MOST_VARIANCE) / 2
        room = np.maximum(self.knees - KNEE - self.levels - self.spreads * means, 0)
        return self.inverse(means + np.nan_to_num(np.minimum(lifts, room)) / self.spreads)

    def slopes(self, values: Floats) -> Floats:
        """Return how much one of the series' units is worth at these values."""
        return self.spreads * np.where(np.isnan(self.knees), 1, np.abs(values) + _TINY)

    def match(self, moments: Floats) -> Floats:
        """Return means and variances in the series' units, from those in the caller's."""
        means, variances = moments
        is_log = ~np.isnan(self.knees)
        least = np.exp(np.where(is_log, self.levels - _NOTHING, 0))
        amounts = np.where(is_log, np.maximum(means, least), 1)
        scaled = self.forward(np.where(is_log, amounts, means))
        return np.stack([scaled, variances / (amounts * self.spreads) ** 2])

    def take(self, cells: Any) -> "SeriesUnits":
        """Return the units of some cells."""
        return SeriesUnits(
            self.levels[cells],
            self.spreads[cells],
            self.knees[cells],
            self.is_empty[cells],
            self.is_new[cells],
        )


class _StepSums(NamedTuple):
    """The `counts` of some series' values and their `totals`, and so for their squared steps."""

    counts: Floats
    totals: Floats
    steps: Floats
    squares: Floats

    @classmethod
    def of_cells(cls, grid: Floats, timeline: Timeline) -> "_StepSums":
        """Return each cell's terms. A step over a gap is shared among the times that it spans."""
        times = np.arange(len(grid))[:, None]
        seen = ~np.isnan(grid)
        before = np.maximum.accumulate(np.where(seen, times, -1))
        before = np.vstack([np.full(grid.shape[1], -1), before[:-1]])
        is_step = seen & (times - before <= timeline.ages[:, None])
        changes = grid - np.take_along_axis(grid, before, 0)
        squares = np.where(is_step, changes**2 / (times - before), 0)
        return cls(1.0 * seen, np.nan_to_num(grid), 1.0 * is_step, squares)

    def by_series(self, series: Groups) -> "_StepSums":
        return _StepSums(*(series.reduce(np.add, each) for each in self))

    def so_far(self, series: Groups) -> "_StepSums":
        return _StepSums(*map(series.accumulate, self))

    @property
    def means(self) -> Floats:
        return self.totals / np.where(self.counts > 0, self.counts, np.nan)

    @property
    def log_steps(self) -> Floats:
        """These are the logarithms of the root-mean-square steps, or NaN where nothing moves."""
        return np.log(np.where(self.squares > 0, self.squares, np.nan) / self.steps) / 2


@stored("series_scales", "gains priors factors fitted")
@dataclass(frozen=True, eq=False)
class SeriesScales:
    """How to measure any series of a grid, and the measures of those that were fitted.

    A series' spread is the size of its steps, shrunk by empirical Bayes to what is usual at its
    level. That is a power of the level (Taylor, 1961).

    Attributes:
        gains: The nats by which each column leans to logarithms, before a series' own evidence.
        priors: The intercept, slope and variance of a log step, given the log of the level. The
            shape is (2, 3, columns), for the plain scale and then the log scale.
        factors: What turns a column's steps into spreads that leave it a variance of 1.
        fitted: The level, spread and knee of each labelled series, of shape (3, labels, columns).
    """

    gains: Floats
    priors: Floats
    factors: Floats
    fitted: Floats

    @classmethod
    def fit(cls, table: Floats, timeline: Timeline, gains: Floats | None = None) -> "SeriesScales":
        """Learn from a `table` in the caller's units. Any `gains` are taken as they are."""
        grid = timeline.gridded(table)
        series = Groups(timeline.groups)
        plain, logged, own_gains = _summarise(grid, timeline, series)
        if gains is None:
            gains = np.clip(np.nansum(own_gains, axis=0) - _CLEAR, -_LEANING, _LEANING)
        sizes = _log_sizes(plain)
        priors = np.array([_fit_prior(each, sizes) for each in (plain, logged)])
        width = grid.shape[1]
        scales = cls(gains, priors, np.ones(width), np.empty((3, 0, width)))
        measures = scales._estimate(grid, timeline, series)
        levels, spreads, knees = measures[:, series.places]
        units = SeriesUnits(levels, spreads, knees, np.isnan(levels), np.isnan(levels))
        squares = np.nansum(units.forward(grid) ** 2, axis=0) / np.maximum(plain.counts.sum(0), 1)
        factors = np.sqrt(np.where(squares > 0, squares, 1))
        measures[1] *= factors
        return cls(gains, priors, factors, series.tabulate(measures))

    @classmethod
    def of_columns(
        cls, table: Floats, timeline: Timeline, units: Standardisation
    ) -> "SeriesScales":
        """Keep the columns' `units` for the series of a table, and bring any new one to those."""
        scales = cls.fit(table, timeline, np.full(table.shape[1], -np.inf))
        same = np.array([units.means, units.scales, units.means * np.nan])
        return replace(scales, fitted=np.repeat(same[:, None], scales.fitted.shape[1], axis=1))

    def measure(
        self, table: Floats, timeline: Timeline, causal: bool, usual: Standardisation
    ) -> SeriesUnits:
        """Return the units of a table's cells. A series that was not fitted speaks for itself.

        If it is `causal`, it does so by its rows so far. A series with no value has the `usual`
        level and spread of its column in the table.
        """
        labels = timeline.groups
        found = Groups.look_up(self.fitted, labels)
        if (is_new := np.isnan(found[0])).any():
            grid = timeline.gridded(table)
            series = Groups(labels)
            if causal:
                sums = _StepSums.of_cells(grid, timeline).so_far(series)
                spreads = self._shrink(sums, _log_sizes(sums), self.priors[0])
                own = np.array([sums.means, spreads, np.full(grid.shape, np.nan)])
            else:
                own = self._estimate(grid, timeline, series)[:, series.places]
            found = np.where(is_new, own, found)
        levels, spreads, knees = (timeline.tabled(x, np.full(table.shape, np.nan)) for x in found)
        is_empty = np.isnan(levels)
        levels = np.where(is_empty, usual.means, levels)
        spreads = np.where(is_empty, usual.scales, spreads)
        is_new = timeline.tabled(is_new, np.zeros(table.shape, bool))
        return SeriesUnits(levels, spreads, knees, is_empty, is_new)

    def _estimate(self, grid: Floats, timeline: Timeline, series: Groups) -> Floats:
        """Return each series' level, spread and knee, along a first axis."""
        plain, logged, gains = _summarise(grid, timeline, series)
        is_log = gains + self.gains > 0
        sizes = _log_sizes(plain)
        levels = np.where(is_log, logged.means, plain.means)
        spreads = [self._shrink(x, sizes, self.priors[at]) for at, x in enumerate((plain, logged))]
        knees = np.log(np.where(is_log, series.reduce(np.fmax, grid), np.nan)) + KNEE
        return np.array([levels, np.where(is_log, spreads[1], spreads[0]), knees])

    def _shrink(self, sums: _StepSums, sizes: Floats, prior: Floats) -> Floats:
        """Return the spreads. A series that has never moved is taken to move less and less."""
        usual = prior[0] + prior[1] * sizes
        own = np.where(sums.squares > 0, sums.log_steps, usual - np.log1p(sums.steps))
        trust = prior[2] * sums.steps / (prior[2] * sums.steps + _SAMPLING / 4)
        return self.factors * np.exp(usual + trust * (own - usual))

    def check_shapes(self, columns: int) -> None:
        each = (columns,)
        expect(self, gains=each, priors=(2, 3, columns), factors=each, fitted=(3, None, columns))


def _summarise(
    grid: Floats, timeline: Timeline, series: Groups
) -> tuple[_StepSums, _StepSums, Floats]:
    """Return the series' sums on both scales, and the nats by which logarithms fit their steps.

    That is the likelihood of Box and Cox (1964). It is NaN for a series that is not positive.
    """
    is_positive = series.reduce(np.fmin, grid) > 0
    logs = np.log(np.where(is_positive[series.places], grid, np.nan))
    plain, logged = (_StepSums.of_cells(x, timeline).by_series(series) for x in (grid, logs))
    gains = plain.steps * np.nan_to_num(plain.log_steps - logged.log_steps - logged.means)
    return plain, logged, np.where(is_positive, gains, np.nan)


def _log_sizes(plain: _StepSums) -> Floats:
    """Return the log of how large each series is, or 0 if it is nothing but zeros."""
    sizes = np.fmax(np.abs(plain.means), np.exp(plain.log_steps))
    return np.log(np.where(sizes > _TINY, sizes, 1))


def fit_power(log_sizes: Floats, log_spreads: Floats) -> float:
    """Return the power of its size to which a series' spread grows, shrunk if the sizes are few."""
    centred = log_sizes - log_sizes.mean()
    return float(np.clip(centred @ log_spreads / (centred @ centred + 1), -1, 1))


def _fit_prior(sums: _StepSums, sizes: Floats) -> Floats:
    """Regress the log steps of each column's series on their log `sizes`."""
    prior = np.tile([[0.0], [0.0], [1.0]], sizes.shape[1])
    for at, steps in enumerate(sums.log_steps.T):
        if (moves := ~np.isnan(steps)).any():
            x, y = sizes[moves, at], steps[moves]
            slope = fit_power(x, y)
            rest = y - slope * x
            chance = np.mean(_SAMPLING / 4 / sums.steps[moves, at])
            prior[:, at] = rest.mean(), slope, max(rest.var() - chance, 1 / len(x))
    return prior
