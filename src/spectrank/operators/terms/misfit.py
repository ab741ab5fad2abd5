"""A loss summed over measurements, as a function of their predictions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Numbers
from ...kernels.linalg import squared_norm
from ...losses import Loss, Squared

# In working units, where predictions are of order 1. It bounds the targets of the squares that
# stand in for a loss whose curvature vanishes.
_LONGEST_STEP = 64.0
_LEAST_CURVATURE = 1e-30  # Positive in float32.


class DualValue(NamedTuple):
    """The loss's part of the dual objective at c times a residual r, for c from 0 to 1.

    Under squared error it is c <r, y> - c^2 |r|^2 / 2. Under another loss that formula, plus the
    `constant`, is only a cheap model by which to choose c, and `exact` gives the value.
    """

    squared_norm: float
    dot_data: float
    constant: float = 0.0
    exact: Callable[[float], float] | None = None

    @classmethod
    def modelled(cls, loss: Loss, value: float, rss: float, dot_fit: float) -> "DualValue":
        """Return it from the loss's `value`, the `rss` of its squares, and <r, A(W)>."""
        # Straight parts make the dual fall to first order in 1 - c. This is exact for Huber's loss.
        bend = rss if loss.is_strictly_convex else min(max(2 * (rss - value), 0.0), rss)
        return cls(bend, rss + dot_fit, value - rss + bend / 2)

    def model(self, scale: float) -> float:
        return self.constant + scale * (self.dot_data - scale * self.squared_norm / 2)


def working_unit(loss: Loss, largest: float) -> float:
    """Return the unit of the predictions, given the `largest` size of a value."""
    unit = loss.unit(largest) or 1.0
    # Dividing by a power of two is exact, so no value leaves the support of its loss.
    return unit if isinstance(loss, Squared) else 2.0 ** math.ceil(math.log2(unit))


@dataclass(frozen=True)
class Misfit:
    """The sum of weights * loss(z, y) over some measurements, in working units.

    The values may be complex only if the loss `takes_complex`.
    """

    loss: Loss
    y: Numbers
    weights: Floats | None = None

    @property
    def is_quadratic(self) -> bool:
        return type(self.loss) is Squared

    def weighted(self, terms: Numbers) -> Numbers:
        return terms if self.weights is None else terms * self.weights

    def value(self, z: Numbers) -> float:
        if self.is_quadratic:
            errors = self.y - z
            return float(np.vdot(errors, self.weighted(errors)).real) / 2
        return float(self.weighted(self.loss.value(z, self.y)).sum())

    def residual(self, z: Numbers) -> Numbers:
        """Return the negative gradient, which is y - z under plain squared error."""
        return self.weighted(self.y - z if self.is_quadratic else -self.loss.gradient(z, self.y))

    def squares(self, z: Numbers) -> tuple[Numbers, Floats]:
        """Return the steps from z to the targets of the squares that stand in, and their weights.

        This is one linearisation of iteratively reweighted least squares (Green, 1984).
        """
        if self.is_quadratic:
            return self.y - z, self.weighted(np.ones_like(self.y, self.y.real.dtype))
        gradient = self.loss.gradient(z, self.y)
        least = np.abs(gradient) * (1 / _LONGEST_STEP) + _LEAST_CURVATURE
        curvature = np.maximum(self.loss.curvature(z, self.y), least)
        return -gradient / curvature, self.weighted(curvature)

    def rise(self, before: Numbers, after: Numbers) -> float:
        """Return the mean second derivative along the move from `before` to `after`."""
        if self.is_quadratic and self.weights is None:
            return squared_norm(after - before)
        return float(np.vdot(self.residual(before) - self.residual(after), after - before).real)

    def dual_point(self, z: Numbers, dtype: np.dtype | None = None) -> Numbers:
        """Return the `residual`, shrunk so that no rounding leaves the conjugate's domain."""
        residual = self.residual(z)
        if self.is_quadratic:
            return residual if dtype is None else residual.astype(dtype, copy=False)
        dtype = residual.dtype if dtype is None else dtype
        return (residual * (1 - 4 * float(np.finfo(dtype).eps))).astype(dtype, copy=False)

    def dual_terms(self, residual: Floats, scale: float) -> Floats:
        """Return each measurement's part of the dual objective at `scale` times `residual`."""
        slopes = np.multiply(residual, -scale, dtype=np.result_type(residual.dtype, np.float64))
        slopes = slopes if self.weights is None else slopes / self.weights
        return -self.weighted(self.loss.conjugate(slopes, self.y))

    def dual(self, z: Numbers, residual: Numbers) -> DualValue:
        """Return the dual objective along `residual`, which is the `dual_point` at z."""
        if self.is_quadratic:
            errors = residual if self.weights is None else residual / self.weights
            sums = np.vdot(residual, errors), np.vdot(residual, self.y)
            return DualValue(float(sums[0].real), float(sums[1].real))
        rss, dot_fit = (float(np.vdot(residual, x).real) for x in (self.squares(z)[0], z))
        model = DualValue.modelled(self.loss, self.value(z), rss, dot_fit)
        return model._replace(exact=partial(self._dual_sum, residual))

    def _dual_sum(self, residual: Floats, scale: float) -> float:
        return float(self.dual_terms(residual, scale).sum())
