"""Real entries as a sensing problem whose adjoint stays sparse."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...checks import Floats, Integers, Numbers
from ...kernels.arrays import namespace, summed_at, to_device, weighted
from ...kernels.devices import require_memory
from ...kernels.linalg import padded
from ...kernels.sparse import SORTING_BYTES, CompressedRows
from ...lowrank import LowRank
from ..entries import Entries
from .sensing import SensingTerm


@dataclass(frozen=True)
class SparseDual:
    """The sparse matrix A*(nu), by row and by column, with each cell stored once."""

    by_row: CompressedRows
    by_col: CompressedRows

    @cached_property
    def norm(self) -> float:
        """The Frobenius norm."""
        return float(np.linalg.norm(self.by_row.values))

    @cached_property
    def spectral_bound(self) -> float:
        """A bound on a symmetric matrix's spectral norm, by two power steps on absolute values."""
        sizes = replace(self.by_row, values=np.abs(self.by_row.values))
        ones = namespace(sizes.values).ones((len(sizes.indptr) - 1, 1))
        root = np.sqrt(_times(sizes, ones)) + 1e-300
        return float((_times(sizes, root) / root).max())

    def times(self, block: Floats) -> Floats:
        return _times(self.by_row, block)

    def transpose_times(self, block: Floats) -> Floats:
        return _times(self.by_col, block)


def _times(matrix: CompressedRows, block: Floats) -> Floats:
    return matrix.multiply(padded(block, np.float64))[:, : block.shape[1]]


def _pattern(cells: Integers, shape: tuple[int, int]) -> CompressedRows:
    """Return the sparse matrix with zeros stored at the sorted flat positions `cells`."""
    xp, (rows, cols) = namespace(cells), divmod(cells, shape[1])
    indptr = rows.searchsorted(xp.arange(shape[0] + 1))
    return CompressedRows(indptr, cols.astype(np.uint32), xp.zeros(len(cells)))


class SparseSensingTerm(SensingTerm):
    """A `SensingTerm` for real entries, whose products need no rows x columns array."""

    def __init__(self, op: Entries, y: ArrayLike, domain: str, device: str = "cpu") -> None:
        super().__init__(op, y, domain, device=device)
        stored = op.size * (1 + self.hermitian)
        require_memory(self.xp, 2 * SORTING_BYTES * stored, f"{op.size:,} entries")
        self.blas_threads = 1
        rows, cols = (op.cols, op.rows) if self.is_transposed else (op.rows, op.cols)
        rows, cols = to_device(self.xp, rows), to_device(self.xp, cols)
        if self.hermitian:  # Half of each measurement falls on the opposite cell.
            rows, cols = np.append(rows, cols), np.append(cols, rows)
        long, short = self.shape
        cells, self._cell_of = np.unique(rows.astype(np.int64) * short + cols, return_inverse=True)
        flipped = cells % short * long + cells // short
        self._by_col_order = np.argsort(flipped)
        self._by_row = _pattern(cells, self.shape)
        self._by_col = _pattern(flipped[self._by_col_order], self.shape[::-1])

    def sparse_backward(self, r: Floats) -> SparseDual:
        """Return A*(r) as a sparse matrix."""
        shares = np.append(r, r) / 2 if self.hermitian else r
        values = summed_at(self._cell_of, shares.astype(np.float64, copy=False), self._by_row.size)
        by_col = replace(self._by_col, values=values[self._by_col_order])
        return SparseDual(replace(self._by_row, values=values), by_col)

    def forward(self, W: Numbers | LowRank) -> Floats:
        if not isinstance(W, LowRank):
            return super().forward(W)
        left, right = padded(W.U, np.float64), padded(weighted(W.Vt.T, -W.s), np.float64)
        return self._by_row.residual(left, right, np.float64)[0].values[self._cell_of[: self.size]]
