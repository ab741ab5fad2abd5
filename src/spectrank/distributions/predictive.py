"""The distribution of every gap in some rows. A fill is its mean, and an interval two quantiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..checks import Floats


@dataclass(frozen=True, eq=False)
class Predictive(ABC):
    """A distribution for each cell, in the caller's units. Only those of the gaps mean anything.

    Arrays have shape (rows, columns). The `mean` is at hand, and the spread is found on demand.
    """

    mean: Floats

    @property
    @abstractmethod
    def deviation(self) -> Floats:
        """This is that of a Gaussian whose 90% interval is as wide, before any clipping."""

    @abstractmethod
    def quantiles(self, level: float) -> Floats:
        """Return the ends of the central range with this probability, along a first axis."""

    def interval(self, level: float) -> Floats:
        """Return those `quantiles`, moved out to the mean where a long tail puts it beyond them."""
        low, high = self.quantiles(level)
        return np.stack([np.minimum(low, self.mean), np.maximum(high, self.mean)])

    def move(self, mean: Floats) -> Self:
        """Return the same shape of distribution about another `mean`."""
        return replace(self, mean=mean)

    def clip(self, ends: Floats) -> "Predictive":
        """Return the distribution with whatever lies beyond its `ends` piled up on them."""
        mean = np.clip(self.mean, *ends)
        return Clipped(mean, self.move(mean), ends)


@dataclass(frozen=True, eq=False)
class Calibrated(Predictive):
    """Distributions with the spread and the skew that held-out errors showed.

    Attributes:
        half_widths: A function from an interval's level to half its width.
        skews: An interval reaches 1 + `skews` half-widths up, and 1 - `skews` down.
        origins: Where an amount is 0, which the low end nears and never passes, or else NaN.
    """

    half_widths: Callable[[float], Floats]
    skews: Floats | float = 0.0
    origins: Floats | float = np.nan

    @cached_property
    def deviation(self) -> Floats:
        return self.half_widths(0.9) / ndtri(0.95)

    def quantiles(self, level: float) -> Floats:
        half_widths = self.half_widths(level)
        low = self.mean + half_widths * (self.skews - 1)
        high = self.mean + half_widths * (self.skews + 1)
        return np.stack([unstretch(low, self.mean, self.origins), high])


@dataclass(frozen=True, eq=False)
class Adjusted(Predictive):
    """An `inner` distribution with another mean. Its subclasses change the quantiles too."""

    inner: Predictive

    @property
    def deviation(self) -> Floats:
        return self.inner.deviation

    def quantiles(self, level: float) -> Floats:
        return self.inner.interval(level)

    def move(self, mean: Floats) -> Self:
        return replace(self, mean=mean, inner=self.inner.move(mean))


@dataclass(frozen=True, eq=False)
class Clipped(Adjusted):
    """A distribution whose quantiles stay between `ends`."""

    ends: Floats

    def quantiles(self, level: float) -> Floats:
        return np.clip(self.inner.interval(level), *self.ends)


@dataclass(frozen=True, eq=False)
class Mapped(Adjusted):
    """An `inner` distribution on another scale, with the increasing maps to that and back."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]

    @cached_property
    def deviation(self) -> Floats:
        low, high = self.quantiles(0.9)
        return (high - low) / (2 * ndtri(0.95))

    def quantiles(self, level: float) -> Floats:
        return self.inverse(self.inner.quantiles(level))

    def move(self, mean: Floats) -> Self:
        moved = self.inner.mean + self.forward(mean) - self.forward(self.mean)
        return replace(self, mean=mean, inner=self.inner.move(moved))


def stretch(values: Floats, means: Floats, origins: Floats | float) -> Floats:
    """Return `values`, with an amount under its mean moved to where its logarithm would put it.

    Errors are calibrated on this scale, so that an interval's low end nears 0 and never passes it.
    """
    amounts = means - origins
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (values - origins) / amounts
        stretched = means + amounts * np.log(np.fmax(ratios, 1e-9))
    return np.where((ratios < 1) & (amounts > 0), stretched, values)


def unstretch(values: Floats, means: Floats, origins: Floats | float) -> Floats:
    """Reverse `stretch`."""
    amounts = means - origins
    with np.errstate(all="ignore"):
        unstretched = origins + amounts * np.exp((values - means) / amounts)
    return np.where((values < means) & (amounts > 0), unstretched, values)
