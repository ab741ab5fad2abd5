"""The matrices that match some measurements exactly, as the solver of least rank sees them."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from ...checks import Floats, Integers, Numbers
from ...kernels.arrays import Namespace, namespace, on_host, to_device
from ...kernels.linalg import adjoint, padded, qr, squared_norm, svd
from ...kernels.sparse import CompressedRows
from ...losses import SQUARED
from ...lowrank import LowRank, as_product
from ..entries import Entries
from .entries import WorkingEntries

_MOST_COUNT = 4.0  # Times the median. A few full rows must not become the whole matrix.
# With even counts of so many entries for each direction, the rows' blocks are all much alike.
_AMPLE, _UNEVEN = 2, 4
_MOST_GRAM_ITEMS = 32  # For each entry. Past that, the rows' blocks cost more than they save.
_POWER_STEPS = 2  # For each iterate, from the last one's directions.


class Constraint(ABC):
    """The affine set of W with A(W) = y, in multiples of `unit`.

    A matrix of low rank is given as `left @ adjoint(right)`. One in the span of the measurements is
    in a form of the subclass's own, for `times` and `adjoint_times`.
    """

    shape: tuple[int, int]
    xp: Namespace
    dtype: type
    unit: float
    count: int
    """This is the number of real numbers that were measured."""
    density: float
    """This is the share of a typical matrix's square that lies in the measurements' span."""
    blas_threads = 1

    def degrees_of_freedom(self, rank: int) -> int:
        """Return how many real numbers describe a matrix of this rank."""
        return rank * (sum(self.shape) - rank)

    @abstractmethod
    def correction(self, left: Numbers, right: Numbers) -> Any:
        """Return the least matrix that, added to this one, makes it match."""

    @abstractmethod
    def measured_part(self, left: Numbers, right: Numbers) -> Any:
        """Return the orthogonal projection of this matrix on the measurements' span."""

    @abstractmethod
    def times(self, matrix: Any, block: Numbers) -> Numbers: ...

    @abstractmethod
    def adjoint_times(self, matrix: Any, block: Numbers) -> Numbers: ...

    def row_grams(self, U: Numbers, V: Numbers, free: int) -> tuple[Floats, Floats] | None:
        """Return any blocks of `measured_part` that act on one row of either factor.

        They are worth having only if some rows have few measurements for their `free` directions.
        """
        return None

    @abstractmethod
    def leading(self, left: Numbers, right: Numbers, basis: Numbers) -> LowRank:
        """Return the nearest match's leading singular triplets, from a guess at the right ones."""

    @abstractmethod
    def residual(self, W: LowRank) -> float:
        """Return |A(W) - y| / |y|."""

    @abstractmethod
    def to_working(self, W: LowRank) -> LowRank:
        """Reverse `from_working`."""

    @abstractmethod
    def from_working(self, W: LowRank) -> LowRank:
        """Return W in the caller's shape and units, on the host, as any product of factors."""


def _count_scales(keys: Integers, power: float) -> tuple[Floats, Integers]:
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.minimum(counts / np.median(counts), _MOST_COUNT) ** power, places


class EntriesConstraint(Constraint):
    """The real matrices with given values at some cells. A cell that repeats gets its mean.

    The working matrix has each row and column times a `power` of its count (compare Salakhutdinov
    and Srebro, 2010). That keeps the rank, and makes thin rows less apt to attract a direction.
    """

    dtype = float

    def __init__(self, op: Entries, y: Floats, power: float, device: str) -> None:
        cells, places, repeats = np.unique(
            op.flat_positions(), return_inverse=True, return_counts=True
        )
        size = float(np.abs(y).max()) or 1.0
        means = np.bincount(places, y / size) / repeats
        self._total = squared_norm(y / size) or 1.0
        self._contradiction = squared_norm(y / size - means[places])
        distinct = Entries(*np.divmod(cells, op.shape[1]), op.shape)
        (a, rows), (b, cols) = (_count_scales(x, power) for x in (distinct.rows, distinct.cols))
        self._scales, gains = (a, b), a[rows] * b[cols]
        sides, self._axes, scale, _ = WorkingEntries.of(
            distinct, means * gains, None, SQUARED, device
        )
        by_row, by_col = sides
        assert isinstance(by_row, CompressedRows)
        assert isinstance(by_col, CompressedRows)
        self._by_row, self._by_col, self.xp = by_row, by_col, namespace(by_row.values)
        self.shape = len(by_row.indptr) - 1, len(by_col.indptr) - 1
        self.unit = size * scale
        self.count = len(cells)
        self.density = len(cells) / math.prod(self.shape)
        counts = [on_host(np.diff(side.indptr)) for side in sides]
        is_even = all(each.max() < _UNEVEN * each.min() for each in counts)
        self._fewest = min(each.min() for each in counts) if is_even else 0
        self._weights = to_device(self.xp, repeats * (scale / gains) ** 2)
        self._to_columns = to_device(self.xp, np.argsort(distinct.cols, kind="stable"))

    def correction(self, left: Floats, right: Floats) -> Floats:
        return self._by_row.values - self.measured_part(left, right)

    def measured_part(self, left: Floats, right: Floats) -> Floats:
        return self._by_row.fitted(padded(left, float), padded(right, float))

    def times(self, matrix: Floats, block: Floats) -> Floats:
        rows = replace(self._by_row, values=matrix)
        return rows.multiply(padded(block, float))[:, : block.shape[1]]

    def adjoint_times(self, matrix: Floats, block: Floats) -> Floats:
        cols = replace(self._by_col, values=matrix.take(self._to_columns))
        return cols.multiply(padded(block, float))[:, : block.shape[1]]

    def row_grams(self, U: Floats, V: Floats, free: int) -> tuple[Floats, Floats] | None:
        rank = U.shape[1]
        if (
            self._fewest > _AMPLE * free
            or sum(self.shape) * rank**2 > _MOST_GRAM_ITEMS * self.count
        ):
            return None
        ones = np.ones_like(self._by_row.values)
        grams = [self.xp.empty((side, rank, rank)) for side in self.shape]
        for k in range(rank):
            grams[0][:, k] = self.times(ones, V * V[:, k, None])
            grams[1][:, k] = self.adjoint_times(ones, U * U[:, k, None])
        return grams[0], grams[1]

    def leading(self, left: Floats, right: Floats, basis: Floats) -> LowRank:
        sparse = self.correction(left, right)
        for _ in range(_POWER_STEPS):
            U = qr(left @ (right.T @ basis) + self.times(sparse, basis))[0]
            basis, upper = qr(right @ (left.T @ U) + self.adjoint_times(sparse, U))
        a, s, bt = svd(upper)
        return LowRank(U @ to_device(self.xp, bt.T), s, to_device(self.xp, a.T) @ adjoint(basis))

    def residual(self, W: LowRank) -> float:
        errors = self.correction(*as_product(W))
        return math.sqrt((float(errors**2 @ self._weights) + self._contradiction) / self._total)

    def to_working(self, W: LowRank) -> LowRank:
        left, right = (
            to_device(self.xp, factor[axis.occupied] * scales[:, None])
            for axis, factor, scales in zip(self._axes, (W.U, W.Vt.T), self._scales, strict=True)
        )
        return LowRank(left, W.s / self.unit, right.T)

    def from_working(self, W: LowRank) -> LowRank:
        left, right = (
            axis.expand(on_host(factor) / scales[:, None])
            for axis, factor, scales in zip(self._axes, (W.U, W.Vt.T), self._scales, strict=True)
        )
        return LowRank(left, W.s * self.unit, right.T)
