"""A loss on observed cells, minimised over an intercept or over row and column offsets.

The second is matrix completion with two-way fixed effects (Athey et al., 2021). A dual point must
then sum to zero along each row and column, as the residual does at the best offsets.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...checks import Floats
from ...kernels.linalg import conjugate_gradients, padded
from ...kernels.sparse import CompressedRows, RidgeStep, Rows
from ...losses import Likelihood, Loss
from ...lowrank import LowRank, as_product
from .entries import Residual, RowSolve, WorkingEntries
from .linearised import LinearisedTerm, Offsets
from .misfit import Misfit

# A row of zeros has no finite log-odds. This ridge on each sweep's move stops it near -25.
_MOVE_RIDGE = 1e-9
_MOST_STEPS, _MOST_PRODUCTS = 100, 500  # Backstops, for Newton's method and for each of its steps.
_STEP_ACCURACY = 1e-5
_ROUNDING = 1e-12  # Of a loss, relatively.
# What rounding leaves of the residual's sums is charged to the gap as if every offset could still
# move by this many times the spread of the data.
_RADIUS = 100.0


def _newton(damping: float, nudge: float, misfit: Misfit, z: Floats, fits: Floats) -> Any:
    # The loss's own curvature may be a majoriser's, with which the steps would converge slowly.
    second = (misfit.residual(z - nudge) - misfit.residual(z + nudge)) / (2 * nudge)
    weights = np.maximum(second, 0) + damping * misfit.squares(z)[1]
    residual = misfit.residual(z)
    return residual, weights, [misfit.value(z), residual.sum(), weights.sum()]


def _constant_step(misfit: Misfit, z: Floats, fits: Floats) -> Any:
    steps, weights = misfit.squares(z)
    return None, None, [(steps * weights).sum(), weights.sum()]


def _weights_as_values(rows: CompressedRows) -> Any:
    return rows.weights, None, 0


def _times(rows: Rows, vector: Floats) -> Floats:
    return rows.multiply(padded(vector[:, None], np.float64))[:, 0]


class _Linearisation(NamedTuple):
    """The loss at some offsets, with its first and second derivatives."""

    loss: float
    sums: Floats
    """The residual's sum over the entries of each free offset."""
    hessian: Any
    """The sum of Newton's weights for an intercept, or else rows and columns that hold them."""

    @property
    def imbalance(self) -> float:
        return float(np.abs(self.sums).sum())


class _MinimisedTerm(LinearisedTerm):
    """The least, over some offsets, of the sum of weights_i loss(W[rows_i, cols_i] + offsets, y_i).

    `offsets` holds the last that were found, from which the next search sets out.
    """

    offsets: Offsets

    def __init__(self, entries: WorkingEntries, loss: Loss, start: Offsets) -> None:
        has_link, self._spread = isinstance(loss, Likelihood), 1.0
        # Values are of order 1 in working units. A likelihood rounds to first order in them.
        self.rounding = entries.sides[0].size * (1e-14 if has_link else 1e-28)
        super().__init__(entries, loss, start)
        if not has_link:
            self._spread = max(self.norm / math.sqrt(self.size), 1e-9)

    @abstractmethod
    def _linearisation(self, factors: tuple[Floats, Floats], damping: float) -> _Linearisation:
        """Return the state of Newton's method at the current offsets."""

    @abstractmethod
    def _newton_step(self, here: _Linearisation) -> tuple[Any, Any]:
        """Return the moves of the rows' offsets and of the columns'."""

    def offsets_at(self, estimate: LowRank) -> Offsets:
        self._minimise(*as_product(self.to_working(estimate)))
        return super().offsets_at(estimate)

    def loss(self, left: Floats, right: Floats) -> float:
        return self._minimise(left, right).loss

    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> Residual:
        charge = _RADIUS * self._spread * self._minimise(left, right).imbalance
        residual = super().residual(left, right, np.float64)  # Float32 would unbalance it.
        unbalanced = residual.dual.exact
        assert unbalanced is not None
        dual = residual.dual._replace(exact=lambda scale: unbalanced(scale) - scale * charge)
        return replace(residual, dual=dual)

    def _minimise(self, left: Floats, right: Floats) -> _Linearisation:
        """Find the best offsets for W = left @ right.T, by Levenberg and Marquardt's method."""
        factors, damping = (padded(left, np.float64), padded(right, np.float64)), 1e-4
        here = self._linearisation(factors, damping)
        for _ in range(_MOST_STEPS):
            if _RADIUS * self._spread * here.imbalance <= _ROUNDING * here.loss + self.rounding:
                break
            before, step = self.offsets, self._newton_step(here)
            self.offsets = before[0] + step[0], before[1] + step[1]
            there = self._linearisation(factors, damping / 4)
            is_level = abs(there.loss - here.loss) <= _ROUNDING * here.loss
            if there.imbalance < 0.9 * here.imbalance if is_level else there.loss < here.loss:
                here, damping = there, damping / 4
                continue
            self.offsets, damping = before, max(16 * damping, 0.01)
            if is_level or damping > 1e6:
                break
            here = self._linearisation(factors, damping)
        return here


class InterceptTerm(_MinimisedTerm):
    """The loss with fixed row and column offsets, and the best constant beside them."""

    def linearise(
        self, side: int, basis: Floats, factor: Floats, scale: Floats, stiffness: float
    ) -> float:
        if side == 0:
            totals = self._pass(_constant_step, 0, (factor, basis), basis.dtype, scale)[1]
            descent, bend = totals.sums.tolist()
            self.offsets = self.offsets[0] + descent / bend / stiffness, self.offsets[1]
        return super().linearise(side, basis, factor, scale, stiffness)

    def _linearisation(self, factors: tuple[Floats, Floats], damping: float) -> _Linearisation:
        totals = self._pass(partial(_newton, damping, 1e-6 * self._spread), 0, factors)[1]
        return _Linearisation(float(totals.sums[0]), totals.sums[1:2], float(totals.sums[2]))

    def _newton_step(self, here: _Linearisation) -> tuple[Any, Any]:
        return float(here.sums[0]) / here.hessian, 0.0


class JointTerm(_MinimisedTerm):
    """The loss with the best row and column offsets."""

    def __init__(self, entries: WorkingEntries, loss: Loss) -> None:
        rows, cols = (np.zeros(axis.size) for axis in entries.axes)
        super().__init__(entries, loss, (rows, cols))

    def held(self, left: Floats) -> Floats:
        return left

    def solve_rows(
        self, side: int, basis: Floats, factor: Floats, step: RidgeStep, gradient: Floats | None
    ) -> RowSolve:
        """Also move this side's offsets, as the coefficients of a further column of ones."""
        width, dtype = basis.shape[1], basis.dtype
        basis, wider = padded(basis, dtype, width + 1), padded(factor, dtype, width + 1)
        basis[:, width], added = 1, (0, basis.shape[1] - width)
        weights = np.pad(step.weights, added, constant_values=_MOVE_RIDGE)
        step = step._replace(scale=np.pad(step.scale, added), weights=weights)
        slopes = None if gradient is None else padded(wider, dtype)
        solved = super().solve_rows(side, basis, wider, step, slopes)
        factor[...], moved = wider[:, :width], self.offsets[side] + wider[:, width]
        self.offsets = (self.offsets[0], moved) if side else (moved, self.offsets[1])
        if gradient is not None and slopes is not None:
            gradient[...] = slopes[:, :width]
        return solved

    def _linearisation(self, factors: tuple[Floats, Floats], damping: float) -> _Linearisation:
        work = partial(_newton, damping, 1e-6 * self._spread)
        (by_row, totals), (by_col, _) = (self._pass(work, side, factors) for side in (0, 1))
        return _Linearisation(float(totals.sums[0]), self._sums([by_row, by_col]), [by_row, by_col])

    def _sums(self, sides: list[Rows], x: Floats | None = None) -> Floats:
        """Return the row sums and then the column sums, each weighted by the other's part of x."""
        x, cut = self.xp.ones(sum(self.shape)) if x is None else x, self.shape[0]
        return np.concatenate([_times(sides[0], x[cut:]), _times(sides[1], x[:cut])])

    def _newton_step(self, here: _Linearisation) -> tuple[Any, Any]:
        links = [side.derived(_weights_as_values, ())[0] for side in here.hessian]
        scale = 1 / np.sqrt(self._sums(links) + 1e-300)

        def multiply(x: Floats) -> Floats:
            # A constant can pass from the rows to the columns, so the matrix needs a small ridge.
            return (1 + 1e-9) * x + scale * self._sums(links, scale * x)

        x = scale * conjugate_gradients(multiply, scale * here.sums, _STEP_ACCURACY, _MOST_PRODUCTS)
        return x[: self.shape[0]], x[self.shape[0] :]
