"""Monotone maps that bring skewed columns closer to Gaussian."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ...checks import Floats

_KNOTS = 33
_NODES = np.array([-(3**0.5), 0, 3**0.5]), np.array([1, 4, 1]) / 6  # Gauss-Hermite.


def _through(x: Floats, knots: Floats, images: Floats) -> Floats:
    """Piecewise linear. Beyond the ends it continues with the slope of the outer quarter."""
    reach = max(1, len(knots) // 4)
    low = (images[reach] - images[0]) / (knots[reach] - knots[0])
    high = (images[-1] - images[-1 - reach]) / (knots[-1] - knots[-1 - reach])
    beyond = low * np.minimum(x - knots[0], 0) + high * np.maximum(x - knots[-1], 0)
    return np.interp(x, knots, images) + beyond


@dataclass(frozen=True, eq=False)
class Warp:
    """For each column, a blend of its values and their normal scores, standardised."""

    knots: list[Floats]
    images: list[Floats]

    @classmethod
    def of(cls, table: Floats, strength: float) -> "Warp":
        all_knots, all_images = [], []
        for column in table.T:
            values = np.sort(column[~np.isnan(column)])
            knots = images = np.array([0.0, 1.0])
            if len(values) and values[-1] > values[0]:
                reach = ndtri(0.5 / len(values))
                places = ndtr(np.linspace(reach, -reach, _KNOTS)) * len(values)
                knots = np.unique(values[places.astype(int)])
                ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
                images = (1 - strength) * knots + strength * ndtri(ranks / (2 * len(values)))
                warped = np.interp(values, knots, images)
                images = (images - warped.mean()) / warped.std()
            all_knots.append(knots)
            all_images.append(images)
        return cls(all_knots, all_images)

    def forward(self, table: Floats) -> Floats:
        return np.column_stack(list(map(_through, table.T, self.knots, self.images)))

    def backward(self, table: Floats) -> Floats:
        return np.column_stack(list(map(_through, table.T, self.images, self.knots)))

    def moments(self, warped: Floats, gaps: NDArray[np.bool_]) -> Floats:
        """The means and variances at the gaps before the warp, from those after it."""
        (nodes, weights), out = _NODES, np.zeros(warped.shape)
        for at, column in enumerate(gaps.T):
            rows = np.flatnonzero(column)
            means, variances = warped[:, rows, at]
            points = means + np.sqrt(variances) * nodes[:, None]
            values = _through(points, self.images[at], self.knots[at])
            out[0, rows, at] = centres = weights @ values
            out[1, rows, at] = weights @ (values - centres) ** 2
        return out
