"""The distributions of gaps that lie between limits: truncated normal or log-normal ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..checks import Floats, Mask
from ..solvers.numerics.truncated_normal import truncated_moments, truncated_quantiles
from .predictive import Adjusted, Predictive

_MOST_LOG = 700.0  # Its exponential is still finite.


@dataclass(frozen=True, eq=False)
class TruncatedCells:
    """Normal distributions for some `cells` of a table, each cut to its `ends`.

    The other arrays have an item for each of those, and `ends` has two. `locations` and `scales`
    are those before the cut, and are of the logarithm where `is_log`. `ends` are never logarithms.
    """

    cells: Mask
    locations: Floats
    scales: Floats
    is_log: Mask
    ends: Floats

    @classmethod
    def match(
        cls, predictive: Predictive, cells: Mask, is_positive: Mask, ends: Floats
    ) -> "TruncatedCells":
        """Keep the means and deviations of some `cells`, and cut them to a table of `ends`.

        A column that `is_positive` is log-normal.
        """
        means = predictive.mean[cells]
        deviations = predictive.deviation[cells]
        ends = np.broadcast_to(ends, (2, *cells.shape))[:, cells]
        is_log = np.broadcast_to(is_positive, cells.shape)[cells] & (means > 0) & (ends[1] > 0)
        positive = np.where(is_log, means, 1)
        variances = np.log1p(np.minimum(deviations / positive, 1e3) ** 2)
        locations = np.where(is_log, np.log(positive) - variances / 2, means)
        return cls(cells, locations, np.where(is_log, variances**0.5, deviations), is_log, ends)

    def select(self, kept: Mask) -> "TruncatedCells":
        """Return those of its cells that are `kept`."""
        cells = self.cells.copy()
        cells[self.cells] = kept
        arrays = self.locations[kept], self.scales[kept], self.is_log[kept], self.ends[:, kept]
        return TruncatedCells(cells, *arrays)

    @cached_property
    def _cuts(self) -> Floats:
        """These are the ends as standard scores."""
        with np.errstate(all="ignore"):
            ends = np.where(self.is_log, np.log(np.maximum(self.ends, 0)), self.ends)
            return np.nan_to_num((ends - self.locations) / self.scales)

    def _unstandardise(self, scores: Floats) -> Floats:
        values = self.locations + self.scales * scores
        values = np.where(self.is_log, np.exp(np.minimum(values, _MOST_LOG)), values)
        return np.clip(values, *self.ends)

    @property
    def masses(self) -> Floats:
        """These are the probabilities that the cuts have left."""
        return np.exp(truncated_moments(*self._cuts)[2])

    @property
    def centres(self) -> Floats:
        """These are the means on each cell's own scale, which best stand in for it in a model."""
        return self._unstandardise(truncated_moments(*self._cuts)[0])

    @property
    def means(self) -> Floats:
        """These are the arithmetic means.

        For a standard normal z between a and b, the mean of exp(s z) is exp(s^2 / 2) times the mass
        between a - s and b - s, over that between a and b.
        """
        tilts = np.where(self.is_log, self.scales, 0)
        gains = truncated_moments(*(self._cuts - tilts))[2] - truncated_moments(*self._cuts)[2]
        logs = np.minimum(self.locations + tilts**2 / 2 + gains, _MOST_LOG)
        # Far out in a tail the two masses cancel, but the mean is never below the geometric one.
        means = np.clip(np.exp(logs), self.centres, self.ends[1])
        return np.where(self.is_log, means, self.centres)

    @property
    def uncut_means(self) -> Floats:
        """These are the arithmetic means before the cuts."""
        logs = np.minimum(self.locations + self.scales**2 / 2, _MOST_LOG)
        return np.where(self.is_log, np.exp(logs), self.locations)

    @property
    def deviations(self) -> Floats:
        """These are the standard deviations, which on a log scale are right to first order."""
        spreads = self.scales * truncated_moments(*self._cuts)[1] ** 0.5
        return spreads * np.where(self.is_log, self.centres, 1)

    def quantiles(self, levels: Floats | float) -> Floats:
        """Return the value below which each cell lies with the probability in `levels`."""
        low, high = self._cuts
        return self._unstandardise(truncated_quantiles(low, high, levels))


@dataclass(frozen=True, eq=False)
class Truncated(Adjusted):
    """A distribution in which some cells are those of `limited`."""

    limited: TruncatedCells

    @classmethod
    def of(cls, predictive: Predictive, limited: TruncatedCells) -> "Truncated":
        """Put the `limited` cells in the place of their own in `predictive`."""
        mean = predictive.mean.copy()
        mean[limited.cells] = limited.means
        return cls(mean, predictive, limited)

    @property
    def deviation(self) -> Floats:
        deviation = self.inner.deviation.copy()
        deviation[self.limited.cells] = self.limited.deviations
        return deviation

    def quantiles(self, level: float) -> Floats:
        ends = self.inner.interval(level)
        for end, side in zip(ends, (-1, 1), strict=True):
            end[self.limited.cells] = self.limited.quantiles((1 + side * level) / 2)
        return ends
