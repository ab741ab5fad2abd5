"""The log scale for a table's positive amounts, and its hold on the models that lack it."""

import math
from dataclasses import dataclass

import numpy as np

from ....checks import Floats
from ....storage.records import stored

# Past this many times the greatest value the scale is linear, so no extrapolation can explode.
_KNEE = math.log(3)
_MOST_VARIANCE = 4.0  # Of a logarithm. A mean would otherwise rest on a tail that no data showed.
_ROUNDING = 1e-14  # Of a column's mean: what standardising has left of a tiny value.
_VAGUER = 9.0  # A model with this many times the variance of the log scale's begins to give way.


@stored("log_scale", "origins means scales ranges")
@dataclass(frozen=True, eq=False)
class LogScale:
    """A map of some standardised columns to the standardised logarithms of their amounts.

    Attributes:
        origins: Where each column's amounts are 0, or NaN for a column that is left as it is.
        means, scales: The mean and standard deviation of each mapped column's logarithms.
        ranges: Their least and greatest, of shape (2, mapped columns).
    """

    origins: Floats
    means: Floats
    scales: Floats
    ranges: Floats

    @classmethod
    def fit(cls, table: Floats, origins: Floats) -> "LogScale":
        at = ~np.isnan(origins)
        logs = np.log(np.maximum(table[:, at] - origins[at], _ROUNDING * np.abs(origins[at])))
        logs = np.where(np.isnan(logs).all(axis=0), np.log(np.abs(origins[at])), logs)
        ranges = np.array([np.nanmin(logs, axis=0), np.nanmax(logs, axis=0)])
        scales = np.nanstd(logs, axis=0)
        return cls(origins, np.nanmean(logs, axis=0), np.where(scales > 1e-9, scales, 1), ranges)

    def forward(self, table: Floats) -> Floats:
        """Map a table. A value that is no amount counts as half the least that was fitted."""
        at, out, knees = ~np.isnan(self.origins), table.copy(), self.ranges[1] + _KNEE
        amounts = table[:, at] - self.origins[at]
        is_nothing = amounts <= _ROUNDING * np.abs(self.origins[at])
        ratios = np.where(is_nothing, np.exp(self.ranges[0]) / 2, amounts) / np.exp(knees)
        logs = knees + np.where(ratios > 1, ratios - 1, np.log(ratios))
        out[:, at] = (logs - self.means) / self.scales
        return out

    def _amounts(self, logs: Floats) -> Floats:
        beyond = logs - (knees := self.ranges[1] + _KNEE)
        return np.exp(knees) * (np.exp(np.minimum(beyond, 0)) + np.maximum(beyond, 0))

    def backward(self, table: Floats) -> Floats:
        at, out = ~np.isnan(self.origins), table.copy()
        out[:, at] = self.origins[at] + self._amounts(self.means + self.scales * table[:, at])
        return out

    def moments(self, mapped: Floats) -> Floats:
        """Return log-normal means and variances, along a first axis, from the `mapped` cells'."""
        at, out = ~np.isnan(self.origins), mapped.copy()
        logs = self.means + self.scales * mapped[0][:, at]
        variances = np.minimum(self.scales**2 * np.minimum(mapped[1][:, at], 1), _MOST_VARIANCE)
        means = self._amounts(np.minimum(logs + variances / 2, np.maximum(logs, self.ranges[1])))
        out[0][:, at], out[1][:, at] = self.origins[at] + means, means**2 * np.expm1(variances)
        return out


def guarded(moments: Floats, guard: Floats, origins: Floats | float) -> Floats:
    """Return a model's means and variances, drawn to the `guard`'s where that is far surer.

    The guard works on a log scale, in the cells whose `origins` are not NaN. Squared error hardly
    sees a small amount, so without it a village could be filled with the error of a city.
    """
    (means, variances), (their_means, their_variances) = moments, guard
    with np.errstate(divide="ignore", invalid="ignore"):
        trust = np.where(means > origins, np.fmin(_VAGUER * their_variances / variances, 1), 0)
    trust = np.where(np.isnan(origins), 1, trust)
    shared = np.where(trust > 0, trust * variances, their_variances)
    return np.stack([their_means + trust * (means - their_means), shared])


def stretched_below(values: Floats, centres: Floats, origins: Floats) -> Floats:
    """Return `values`, with an amount under its centre moved to where its logarithm would put it.

    Errors are calibrated on this scale, so that an interval's low end nears 0 and never passes it.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (values - origins) / (centres - origins)
        is_below = (ratios < 1) & (centres > origins)
        return np.where(
            is_below, centres + (centres - origins) * np.log(np.fmax(ratios, 1e-9)), values
        )


def unstretched(values: Floats, centres: Floats, origins: Floats) -> Floats:
    """Reverse `stretched_below`."""
    with np.errstate(all="ignore"):
        amounts = (centres - origins) * np.exp((values - centres) / (centres - origins))
    return np.where((values < centres) & (centres > origins), origins + amounts, values)
