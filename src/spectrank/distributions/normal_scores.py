"""Monotone maps that bring skewed columns closer to Gaussian."""

from dataclasses import dataclass
from functools import cached_property, partial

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
    """Piecewise linear maps, which go on beyond their knots with the slope of the outer quarter."""

    def __init__(self, knots: list[Floats], images: list[Floats]) -> None:
        from ..kernels.cpu.knot_loops import map_values

        sizes = np.array([len(each) for each in knots])
        x = np.concatenate(knots)
        y = np.concatenate(images)
        starts = np.append(0, np.cumsum(sizes))
        first, last = starts[:-1], starts[1:] - 1
        span = np.maximum(sizes // 4, 1)
        quarters = (first, first + span), (last - span, last)
        slopes = np.column_stack([(y[b] - y[a]) / (x[b] - x[a]) for a, b in quarters])
        self._map = partial(map_values, starts, x, y, slopes)
        self._columns = np.arange(len(knots))

    def __call__(self, values: Floats, cols: Integers | None = None) -> Floats:
        """Map `values`, whose last axis lies in the columns `cols`, or else in them all."""
        cols = self._columns if cols is None else np.ascontiguousarray(cols, np.intp)
        mapped = np.empty((*values.shape[:-1], len(cols)))
        mapped[...] = values
        if mapped.size:
            self._map(cols, mapped.reshape(-1, len(cols)))
        return mapped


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
        width = mapped.shape[2]
        if wanted is None or wanted.dtype == bool:
            cells = np.arange(mapped[0].size) if wanted is None else np.flatnonzero(wanted)
            cols = cells % width
        else:
            cells, cols = wanted[0] * width + wanted[1], wanted[1]
        means, variances = mapped[0].take(cells), mapped[1].take(cells)
        values = self._inverse(means + np.sqrt(variances) * _NODES[:, None], cols)
        centres = _NODE_WEIGHTS @ values
        moments = np.zeros((2, *mapped.shape[1:]))
        moments[0].put(cells, centres)
        moments[1].put(cells, _NODE_WEIGHTS @ (values - centres) ** 2)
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
