"""Monotone maps that bring skewed columns closer to Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ...checks import Floats, Integers, Mask
from ...storage.records import stored

_KNOTS = 33  # Even in the normal score, so the tails get as many as the middle.
STRENGTH = 0.5  # Full normal scores would bend the linear relations between columns too far.
_STEP = 0.02  # A slope is taken over this much each way, so that near ties cannot make it huge.
_NODES = np.array([-(3**0.5), 0, 3**0.5]), np.array([1, 4, 1]) / 6  # Three-point Gauss-Hermite.


class _ColumnMaps:
    """Piecewise linear maps, which go on beyond their knots with the slope of the outer quarter.

    The columns' knots are laid end to end, so that one search serves for them all.
    """

    def __init__(self, knots: list[Floats], images: list[Floats]) -> None:
        sizes = np.array([len(each) for each in knots])
        x, y, last = np.concatenate(knots), np.concatenate(images), np.cumsum(sizes) - 1
        first, span = last - sizes + 1, np.maximum(sizes // 4, 1)
        self._ends = x[first], x[last]
        self._slopes = [
            (y[b] - y[a]) / (x[b] - x[a]) for a, b in ((first, first + span), (last - span, last))
        ]
        self._shifts = np.cumsum(x[last] - x[first] + 1) - x[last]
        self._knots, self._images = x + np.repeat(self._shifts, sizes), y

    def __call__(self, values: Floats, cols: Integers | slice = slice(None)) -> Floats:
        """Map `values`, whose last axis lies in the columns `cols`."""
        inside = np.clip(values, self._ends[0][cols], self._ends[1][cols])
        beyond = values - inside
        beyond *= np.where(beyond < 0, self._slopes[0][cols], self._slopes[1][cols])
        return np.interp(inside + self._shifts[cols], self._knots, self._images) + beyond


@stored("normalising_transform", "knots images")
@dataclass(frozen=True, eq=False)
class NormalisingTransform:
    """A map of each column to a standardised average of its values and their normal scores.

    It is piecewise linear, and takes each column's ascending `knots` to its `images`.
    """

    knots: list[Floats]
    images: list[Floats]

    @classmethod
    def fit(
        cls, table: Floats, strengths: Floats | float = STRENGTH, count: int = _KNOTS
    ) -> "NormalisingTransform":
        """Fit up to `count` knots. The normal scores get a weight of `strengths` in each column."""
        all_knots, all_images = [], []
        for column, strength in zip(
            table.T, np.broadcast_to(strengths, table.shape[1]), strict=True
        ):
            values = np.sort(column[~np.isnan(column)])
            knots = images = np.array([0.0, 1.0])
            if len(values) and values[-1] > values[0]:
                lowest = ndtri(0.5 / len(values))
                places = ndtr(np.linspace(lowest, -lowest, count)) * len(values)
                knots = np.unique(values[places.astype(int)])
                ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
                images = (1 - strength) * knots + strength * ndtri(ranks / (2 * len(values)))
                transformed = np.interp(values, knots, images)
                images = (images - transformed.mean()) / transformed.std()
            all_knots.append(knots)
            all_images.append(images)
        return cls(all_knots, all_images)

    @cached_property
    def forward(self) -> _ColumnMaps:
        return _ColumnMaps(self.knots, self.images)

    @cached_property
    def backward(self) -> _ColumnMaps:
        return _ColumnMaps(self.images, self.knots)

    def log_jacobians(self, table: Floats) -> Floats:
        """Return the log of the map's slope, summed over each row's observed cells."""
        rises = self.forward(table + _STEP) - self.forward(table - _STEP)
        return np.nansum(np.log(rises / (2 * _STEP)), axis=1)

    def moments(self, transformed: Floats, gaps: Mask | Integers) -> Floats:
        """Return the means and variances at the gaps, from those of the `transformed` cells.

        `gaps` is a mask, or their rows and columns.
        """
        (nodes, weights), out = _NODES, np.zeros(transformed.shape)
        rows, cols = np.nonzero(gaps.T)[::-1] if gaps.dtype == bool else gaps
        means, variances = transformed[:, rows, cols]
        values = self.backward(means + np.sqrt(variances) * nodes[:, None], cols)
        out[0, rows, cols] = centres = weights @ values
        out[1, rows, cols] = weights @ (values - centres) ** 2
        return out
