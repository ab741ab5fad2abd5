"""Monotone maps that bring skewed columns closer to Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ..checks import Floats, Integers, Mask
from ..storage.records import stored
from ..storage.shapes import expect_same
from .marginal import Marginal

_KNOTS = 33  # Even in the normal score, so the tails get as many as the middle.
STRENGTH = 0.5  # Full normal scores would bend the linear relations between columns too far.
_NODES = np.array([-(3**0.5), 0, 3**0.5])  # Three-point Gauss-Hermite quadrature.
_NODE_WEIGHTS = np.array([1, 4, 1]) / 6
_CLOSEST = 1e-9  # Of a column's range. Nearer knots would fall together by rounding.


class _ColumnMaps:
    """Piecewise linear maps, which go on beyond their knots with the slope of the outer quarter.

    The columns' knots are laid end to end, so that one search serves for them all.
    """

    def __init__(self, knots: list[Floats], images: list[Floats]) -> None:
        sizes = np.array([len(each) for each in knots])
        x = np.concatenate(knots)
        y = np.concatenate(images)
        last = np.cumsum(sizes) - 1
        first = last - sizes + 1
        span = np.maximum(sizes // 4, 1)
        quarters = (first, first + span), (last - span, last)
        self._ends = x[first], x[last]
        self._slopes = [(y[b] - y[a]) / (x[b] - x[a]) for a, b in quarters]
        self._shifts = np.cumsum(x[last] - x[first] + 1) - x[last]
        self._knots = x + np.repeat(self._shifts, sizes)
        self._images = y

    def __call__(self, values: Floats, cols: Integers | slice = slice(None)) -> Floats:
        """Map `values`, whose last axis lies in the columns `cols`."""
        inside = np.clip(values, self._ends[0][cols], self._ends[1][cols])
        beyond = values - inside
        beyond *= np.where(beyond < 0, self._slopes[0][cols], self._slopes[1][cols])
        return np.interp(inside + self._shifts[cols], self._knots, self._images) + beyond


@stored("normalising_transform", "knots images")
@dataclass(frozen=True, eq=False)
class NormalScores(Marginal):
    """A map of each column to a standardised average of its values and their normal scores.

    It is piecewise linear, and takes each column's ascending `knots` to its `images`.
    """

    words = " on unskewed columns"

    knots: list[Floats]
    images: list[Floats]

    @classmethod
    def fit(
        cls, table: Floats, strengths: Floats | float = STRENGTH, count: int = _KNOTS
    ) -> "NormalScores":
        """Fit up to `count` knots. The normal scores get a weight of `strengths` in each column."""
        pairs = zip(table.T, np.broadcast_to(strengths, table.shape[1]), strict=True)
        maps = [_fit_column(column, strength, count) for column, strength in pairs]
        return cls([knots for knots, _ in maps], [images for _, images in maps])

    @cached_property
    def _forward(self) -> _ColumnMaps:
        return _ColumnMaps(self.knots, self.images)

    @cached_property
    def _inverse(self) -> _ColumnMaps:
        return _ColumnMaps(self.images, self.knots)

    def forward(self, table: Floats) -> Floats:
        return self._forward(table)

    def inverse(self, mapped: Floats) -> Floats:
        return self._inverse(mapped)

    def moments(self, mapped: Floats, wanted: Mask | Integers | None = None) -> Floats:
        wanted = np.ones(mapped.shape[1:], bool) if wanted is None else wanted
        rows, cols = np.nonzero(wanted.T)[::-1] if wanted.dtype == bool else wanted
        means, variances = mapped[:2, rows, cols]
        values = self._inverse(means + np.sqrt(variances) * _NODES[:, None], cols)
        centres = _NODE_WEIGHTS @ values
        moments = np.zeros((2, *mapped.shape[1:]))
        moments[0, rows, cols] = centres
        moments[1, rows, cols] = _NODE_WEIGHTS @ (values - centres) ** 2
        return moments

    def check_shapes(self, columns: int) -> None:
        expect_same("normalising_transform.knots", (len(self.knots),), (columns,))
        for knots, images in zip(self.knots, self.images, strict=True):
            expect_same("normalising_transform.images", images.shape, (len(knots),))


def _fit_column(column: Floats, strength: float, count: int) -> tuple[Floats, Floats]:
    """Return the knots and their images for one column. A constant one is left as it is."""
    values = np.sort(column[~np.isnan(column)])
    if not len(values) or values[-1] == values[0]:
        return np.array([0.0, 1.0]), np.array([0.0, 1.0])
    lowest = ndtri(0.5 / len(values))
    places = ndtr(np.linspace(lowest, -lowest, count)) * len(values)
    knots = values[places.astype(int)]
    knots = knots[np.diff(knots, prepend=-np.inf) > _CLOSEST * (values[-1] - values[0])]
    ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
    images = (1 - strength) * knots + strength * ndtri(ranks / (2 * len(values)))
    mapped = np.interp(values, knots, images)
    return knots, (images - mapped.mean()) / mapped.std()
