"""The loss on observed cells, held once by row and once by column."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ... import checks
from ...checks import Floats, Integers, Numbers
from ...kernels.arrays import namespace, on_host, to_device
from ...kernels.devices import device_namespace, require_memory
from ...kernels.linalg import padded
from ...kernels.sparse import (
    SORTING_BYTES,
    WEIGHT_BYTES,
    CompressedRows,
    Pair,
    RidgeStep,
    Rows,
    by_row_and_column,
    count_keys,
)
from ...losses import SQUARED, Loss
from ...lowrank import LowRank, as_product, factors_to_device
from ..condensing import Condensed
from ..entries import Entries
from .misfit import DualValue, working_unit
from .passes import Totals
from .term import DataTerm

# The bytes that a certificate takes on a GPU, for each entry and for each number in a factor.
_RESIDUAL_BYTES, _FACTOR_BYTES = 36, 48
_LEAST_WIDTH = 16  # The first check of memory allows for the width at which the algorithms start.


def _read_only(array: Numbers) -> Numbers:
    """Return a read-only view, so that Numba sees one array type and compiles once."""
    if namespace(array) is np:
        array = np.ascontiguousarray(array).view()
        array.flags.writeable = False
    return array


@dataclass(frozen=True)
class Occupied:
    """The rows (or columns) that have entries. The others are zero in every solution."""

    size: int
    occupied: Integers

    @classmethod
    def of(cls, keys: Integers, size: int) -> tuple["Occupied", Integers]:
        """Return the axis, and the keys renumbered along it."""
        if size > 4 * len(keys):
            occupied, keys = np.unique(keys, return_inverse=True)
        else:
            counts = count_keys(keys, size)
            occupied = np.flatnonzero(counts)
            if len(occupied) < size:
                keys = (np.cumsum(counts > 0, dtype=np.int32) - 1)[keys]
        return cls(size, on_host(occupied)), _read_only(keys.astype(np.int32, copy=False))

    def expand(self, factor: Floats) -> Floats:
        """Return `factor` on the host, with rows of zeros where the axis has no entries."""
        full = np.zeros((self.size, factor.shape[1]))
        full[self.occupied if len(factor) < self.size else slice(None)] = on_host(factor)
        return full


@dataclass(frozen=True)
class Residual:
    """The loss's negative gradient r, which is y - A(W) under squared error, and R = A*(r).

    R is held by row and by column, and may be rounded. `loss` is exact. `dual`, the loss's part of
    the dual objective along r, is that of the stored vector, which is as good a point as any.
    """

    by_row: Rows
    by_col: Rows
    loss: float
    dual: DualValue

    def times(self, block: Floats) -> Floats:
        """Return R @ block, for a padded block."""
        return self.by_row.multiply(block)

    def transpose_times(self, block: Floats) -> Floats:
        """Return R.T @ block, for a padded block."""
        return self.by_col.multiply(block)

    def along(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Return the Hessian H and the negative gradient g of the loss along these directions.

        Adding (left * d) @ right.T to W adds d @ H @ d / 2 - g @ d to the loss, or to the squares
        that stand in for it.
        """
        dtype, rank = self.by_row.dtype, left.shape[1]
        gram, slope = self.by_row.product_gram(padded(left, dtype), padded(right, dtype))
        return gram[:rank, :rank], slope[:rank]


class RowSolve(NamedTuple):
    """The sums that one pass of ridge updates computes on its way."""

    rss: float
    """The residual sum of squares |r|^2, before the move."""
    fall: float
    """The fall in |r|^2 + ridge that the move gives at a relaxation of 1."""
    observed: Floats
    """Each direction's |A(direction)|^2 after the move, if the gradient was asked for."""
    constant: float = 0.0
    """The loss less rss / 2, where squares only stand in for it."""


class WorkingEntries(NamedTuple):
    """Entries on the occupied rows and columns only, with values and weights in working units."""

    sides: Pair
    axes: tuple[Occupied, Occupied]
    unit: float
    weight_unit: float

    @classmethod
    def of(
        cls, op: Entries, y: Floats, weights: Floats | None, loss: Loss, device: str
    ) -> "WorkingEntries":
        """Return the values `y` at the cells of `op`, on `device`."""
        xp = device_namespace(device)
        factors = _FACTOR_BYTES * _LEAST_WIDTH * sum(min(side, len(y)) for side in op.shape)
        each = SORTING_BYTES + 8 + (0 if weights is None else WEIGHT_BYTES)
        require_memory(xp, each * len(y) + factors, f"{len(y):,} entries")
        by_row, rows = Occupied.of(to_device(xp, op.rows), op.shape[0])
        by_col, cols = Occupied.of(to_device(xp, op.cols), op.shape[1])
        # In units of the largest value float32 has room, and the caller's units are forgotten.
        unit, weight_unit = working_unit(loss, checks.summable("y", y)), 1.0
        if weights is not None:
            weight_unit = float(weights.mean())
            weights = _read_only(weights / weight_unit)
        shape = len(by_row.occupied), len(by_col.occupied)
        sides = by_row_and_column(rows, cols, _read_only(y), shape, 1 / unit, xp, weights)
        return cls(sides, (by_row, by_col), unit, weight_unit)


def _heaviest(rows: CompressedRows) -> tuple[Floats, Floats | None, Totals]:
    assert rows.weights is not None
    return rows.values, rows.weights, Totals(np.zeros(0), float(rows.weights.max()))


class EntriesTerm(DataTerm):
    """The loss (1/2) sum weights_i (y_i - W[rows_i, cols_i])^2.

    It separates by the rows of either factor, and never needs W whole.
    """

    kind_of_loss: Loss = SQUARED
    """This is the loss of one measurement, in working units."""
    offsets: tuple[Floats, Floats] | None = None
    """These are added to the rows and to the columns of W before it is compared with the data."""

    def __init__(self, entries: WorkingEntries) -> None:
        sides, axes, self.unit, self.weight_unit = entries
        self._transposed = len(axes[0].occupied) < len(axes[1].occupied)
        if self._transposed:
            sides, axes = sides[::-1], axes[::-1]
        self._axes, self._exact, self._working = axes, sides, sides
        self.xp = namespace(sides[0].indptr)
        self.shape = len(axes[0].occupied), len(axes[1].occupied)
        self.size, self.norm = sides[0].size, sides[0].norm()

    @cached_property
    def _repeats(self) -> float:
        return float(self._exact[0].longest_repeat())

    @cached_property
    def _heaviest(self) -> float:
        by_row = self._exact[0]
        return by_row.derived(_heaviest, ())[1].heaviest if by_row.is_weighted else 1.0

    @property
    def lipschitz(self) -> float:
        """A bound on the curvature of the squares that were last used."""
        return self._repeats * self._heaviest

    @property
    def fits_exactly(self) -> bool:
        is_whole = self.size == self._axes[0].size * self._axes[1].size
        return self.is_quadratic and is_whole and self._repeats == 1

    def require_room(self, width: int) -> None:
        """Refuse factors of this width if the device could not hold a solve with them."""
        needed = _RESIDUAL_BYTES * self.size + _FACTOR_BYTES * width * sum(self.shape)
        require_memory(self.xp, needed, f"factors of rank {width}, on top of the entries")

    def held(self, left: Floats) -> Floats:
        """Return `left`, or a `linalg.Held` in its place, for `solve_rows` to overwrite."""
        return self._exact[0].held(left)

    def solve_rows(
        self, side: int, basis: Floats, factor: Floats, step: RidgeStep, gradient: Floats | None
    ) -> RowSolve:
        """Overwrite `factor` with B, which improves on `factor * step.scale` in a ridge problem.

        The problem is |r|^2 + sum(step.weights * B**2), at W = B @ basis.T on side 0 and its
        transpose on side 1. The move is `step.steps` of conjugate gradients times its relaxation.
        Any `gradient` receives the new R @ basis (side 0) or R.T @ basis (side 1). All blocks are
        padded.
        """
        return RowSolve(*self._side(side, basis.dtype).ridge(basis, factor, step, gradient))

    def _side(self, side: int, dtype: DTypeLike) -> Rows:
        if self._working[side].dtype != dtype:
            self._working = self._exact[0].astype(dtype), self._exact[1].astype(dtype)
        return self._working[side]

    def loss(self, left: Floats, right: Floats) -> float:
        left, right = padded(left, np.float64), padded(right, np.float64)
        return self._exact[0].squared_residual(left, right) / 2

    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> Residual:
        """Return the residual of W = left @ right.T, computed in float64 and stored as `dtype`."""
        if np.dtype(dtype) == np.float64:
            self._working = self._exact  # Frees the float32 copy, to make room.
        left, right = padded(left, np.float64), padded(right, np.float64)
        # Both passes round alike, so they hold the same vector.
        by_row, (rss, squared_norm, dot_data) = self._exact[0].residual(left, right, dtype)
        by_col, _ = self._exact[1].residual(right, left, dtype)
        return Residual(by_row, by_col, rss / 2, DualValue(squared_norm, dot_data))

    def along(self, W: LowRank) -> tuple[Floats, Floats]:
        return self.residual(*as_product(W), float).along(W.U, W.Vt.T)

    def to_working(self, estimate: LowRank) -> LowRank:
        W = estimate.T if self._transposed else estimate
        long, short = self._axes
        working = LowRank(W.U[long.occupied], W.s / self.unit, W.Vt.T[short.occupied].T)
        return factors_to_device(working, self.xp)

    def from_working(self, estimate: LowRank) -> LowRank:
        left, right = self._axes[0].expand(estimate.U), self._axes[1].expand(estimate.Vt.T)
        restored = LowRank(left, estimate.s * self.unit, right.T)
        return restored.T if self._transposed else restored


class CondensedTerm(EntriesTerm):
    """The term of a `Condensed` problem, which answers for the whole one, or for its transpose."""

    def __init__(self, problem: Condensed, is_transposed: bool, device: str) -> None:
        super().__init__(WorkingEntries.of(problem.op, problem.y, None, SQUARED, device))
        self._rotation, self._is_wide = problem.rotation, is_transposed

    @property
    def fits_exactly(self) -> bool:
        return False

    def to_working(self, estimate: LowRank) -> LowRank:
        W = estimate.T if self._is_wide else estimate
        return super().to_working(LowRank(self._rotation.T @ W.U, W.s, W.Vt))

    def from_working(self, estimate: LowRank) -> LowRank:
        small = super().from_working(estimate)
        W = LowRank(self._rotation @ small.U, small.s, small.Vt)
        return W.T if self._is_wide else W
