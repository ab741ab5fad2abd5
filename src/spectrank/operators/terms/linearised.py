"""Any loss on observed cells, through the squares that stand in for it near the iterate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...checks import Floats
from ...kernels.arrays import on_host, to_device, weighted
from ...kernels.linalg import padded
from ...kernels.sparse import CompressedRows, RidgeStep, Rows
from ...losses import Loss
from ...lowrank import LowRank, as_product, factors_to_device
from .entries import EntriesTerm, Residual, RowSolve, WorkingEntries
from .misfit import DualValue, Misfit
from .passes import Revalued, Totals, revalued

Offsets = tuple[Floats, Floats]
"""These are a number for each row, and one for each column."""

Work = Callable[[Misfit, Floats, Floats], Revalued]
"""From some entries, their predictions and W's part of those, it gives values, weights and sums."""


@dataclass(frozen=True)
class _Pass:
    """The `Derivation` that does `work` on every entry, and stores what it gives as `dtype`."""

    work: Work
    loss: Loss
    dtype: DTypeLike
    scale: Floats | None
    other_offsets: Floats | None

    def __call__(self, rows: CompressedRows, own: Floats, *blocks: Floats) -> Any:
        other = blocks[-1]
        if self.scale is not None:
            own = padded(weighted(own, self.scale), own.dtype)
        fits = z = rows.fitted(own, other)
        if self.other_offsets is not None:
            z = fits + (blocks[0][rows.owners()] + self.other_offsets[rows.indices])

        def work(part: slice) -> Revalued:
            weights = None if rows.weights is None else rows.weights[part]
            return self.work(Misfit(self.loss, rows.values[part], weights), z[part], fits[part])

        return revalued(rows, self.dtype, work)


def _squares(stiffness: float, misfit: Misfit, z: Floats, fits: Floats) -> Revalued:
    steps, weights = misfit.squares(z)
    if stiffness != 1:
        steps, weights = steps / stiffness, weights * stiffness
    return fits + steps, weights, [misfit.value(z)]


def _value(misfit: Misfit, z: Floats, fits: Floats) -> Revalued:
    return None, None, [misfit.value(z)]


def _dual_point(dtype: np.dtype[Any], misfit: Misfit, z: Floats, fits: Floats) -> Revalued:
    return misfit.dual_point(z, dtype), None, []


def _dual_model(dtype: np.dtype[Any], misfit: Misfit, z: Floats, fits: Floats) -> Revalued:
    residual, (steps, weights) = misfit.dual_point(z, dtype), misfit.squares(z)
    return residual, weights, [misfit.value(z), (residual * steps).sum(), (residual * fits).sum()]


def _dual_value(
    dtype: np.dtype[Any], scale: float, misfit: Misfit, z: Floats, fits: Floats
) -> Revalued:
    residual = misfit.dual_point(z, dtype)
    return None, None, [(misfit.dual_terms(residual, scale) - (z - fits) * scale * residual).sum()]


class LinearisedTerm(EntriesTerm):
    """The sum of weights_i loss(W[rows_i, cols_i] + offsets, y_i), for any fixed offsets."""

    is_quadratic = False

    def __init__(self, entries: WorkingEntries, loss: Loss, offsets: Offsets | None) -> None:
        """Take `offsets` for all of the caller's rows and columns, in the caller's units."""
        super().__init__(entries)
        self.kind_of_loss = loss.rescaled(self.unit)
        if offsets is not None:
            given = zip(offsets[::-1] if self._transposed else offsets, self._axes, strict=True)
            long, short = (to_device(self.xp, x[axis.occupied] / self.unit) for x, axis in given)
            self.offsets = long, short
        self._zero = as_product(factors_to_device(LowRank.zeros(self.shape), self.xp))
        self.norm = math.sqrt(self.residual(*self._zero, np.float64).dual.squared_norm)

    def offsets_at(self, estimate: LowRank) -> Offsets:
        """Return the offsets that go with a caller's `estimate`, in the caller's form."""
        assert self.offsets is not None
        own = zip(self.offsets, self._axes, strict=True)
        long, short = (axis.expand(on_host(x)[:, None])[:, 0] * self.unit for x, axis in own)
        return (short, long) if self._transposed else (long, short)

    def _pass(
        self,
        work: Work,
        side: int,
        factors: tuple[Floats, Floats],
        dtype: DTypeLike = np.float64,
        scale: Floats | None = None,
    ) -> tuple[Rows, Totals]:
        """Do `work` at W = (left * scale) @ right.T, for the padded `factors` (left, right)."""
        own, other = [factors[side]], factors[1 - side]
        if self.offsets is None:
            rows = self._exact[side] if other.dtype == np.float64 else self._side(side, other.dtype)
            return rows.derived(_Pass(work, self.kind_of_loss, dtype, scale, None), own, other)
        # Offsets may dwarf the rest of a value, so they are added in float64.
        how = _Pass(work, self.kind_of_loss, dtype, scale, self.offsets[1 - side])
        return self._exact[side].derived(how, [*own, self.offsets[side]], other)

    def linearise(
        self, side: int, basis: Floats, factor: Floats, scale: Floats, stiffness: float
    ) -> float:
        """Return the loss where `solve_rows` will start, and let squares stand in for it there.

        Their weights are multiplied by `stiffness`.
        """
        factors = (basis, factor) if side else (factor, basis)
        squares, totals = self._pass(
            partial(_squares, stiffness), side, factors, basis.dtype, scale
        )
        self._squares: Rows = squares
        self._heaviest, self._last_loss = totals.heaviest, float(totals.sums[0])
        return self._last_loss

    def solve_rows(
        self, side: int, basis: Floats, factor: Floats, step: RidgeStep, gradient: Floats | None
    ) -> RowSolve:
        rss, fall, observed = self._squares.ridge(basis, factor, step, gradient)
        del self._squares
        return RowSolve(rss, fall, observed, self._last_loss - rss / 2)

    def loss(self, left: Floats, right: Floats) -> float:
        factors = padded(left, np.float64), padded(right, np.float64)
        return float(self._pass(_value, 0, factors)[1].sums[0])

    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> Residual:
        if (dtype := np.dtype(dtype)) == np.float64:
            self._working = self._exact  # Frees the float32 copy, to make room.
        factors, offsets = (padded(left, np.float64), padded(right, np.float64)), self.offsets
        by_row, totals = self._pass(partial(_dual_model, dtype), 0, factors, dtype)
        by_col, _ = self._pass(partial(_dual_point, dtype), 1, factors, dtype)
        self._heaviest, (loss, rss, dot_fit) = totals.heaviest, totals.sums.tolist()

        def exact(scale: float) -> float:
            latest, self.offsets = self.offsets, offsets
            found = self._pass(partial(_dual_value, dtype, scale), 0, factors)[1]
            self.offsets = latest
            return float(found.sums[0])

        dual = DualValue.modelled(self.kind_of_loss, loss, rss, dot_fit)._replace(exact=exact)
        return Residual(by_row, by_col, loss, dual)
