"""Measurements of single cells: completion."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import checks
from ..checks import Floats, Integers, Mask, Numbers
from ..kernels.arrays import summed_at
from ..lowrank import LowRank, at_cells
from .operator import Operator


class Entries(Operator):
    """The cells `(rows[i], cols[i])` of W, counted from 0. A repeated cell is measured again.

    For a tensor, use `from_indices` or `from_mask`. `rows` and `cols` are then positions in its
    first unfolding, `W.reshape(len(W), -1)`.
    """

    device_arrays = ("rows", "cols")

    def __init__(
        self, rows: ArrayLike, cols: ArrayLike, shape: tuple[int, int], domain: str = "general"
    ) -> None:
        self.shape = checks.matrix_shape(shape)
        rows, cols = checks.cells(rows, cols, self.shape)
        if not len(rows):
            raise ValueError("there are no observations: rows and cols are empty")
        self.size = len(rows)
        self.rows, self.cols = _frozen(rows, self.shape[0]), _frozen(cols, self.shape[1])
        self._restrict(domain)

    @classmethod
    def from_mask(cls, mask: ArrayLike) -> "Entries":
        """Return the operator that reads the cells at which `mask` is true, row by row."""
        marks = np.asanyarray(mask)
        if type(marks) is not np.ndarray or marks.dtype != bool or marks.ndim < 2:
            marks = checks.mask("mask", mask, max(2, marks.ndim))
        rows, cols = np.nonzero(marks.reshape(len(marks), math.prod(marks.shape[1:])))
        return cls._unfolded(rows, cols, marks.shape)

    @classmethod
    def from_indices(cls, indices: Any, shape: tuple[int, ...]) -> "Entries":
        """Return the operator that reads some cells of an array with any number of modes.

        `indices` has a row for each cell, as from `np.argwhere`, or one for each mode, as from
        `np.nonzero`. Where both would fit, a tuple is read by mode and anything else by cell.
        """
        shape = checks.tensor_shape(shape)
        if not (isinstance(indices, tuple) and len(indices) == len(shape)):
            table = np.asanyarray(indices)
            if table.ndim != 2 or len(shape) not in table.shape:
                raise ValueError(
                    f"indices must hold {len(shape)} positions for each cell, got shape "
                    f"{table.shape}"
                )
            indices = table.T if table.shape[1] == len(shape) else table
        rows, *others = checks.tensor_cells(indices, shape)
        return cls._unfolded(rows, np.ravel_multi_index(others, shape[1:]), shape)

    @classmethod
    def _unfolded(
        cls, rows: Integers, cols: Integers, shape: tuple[int, ...], domain: str = "general"
    ) -> "Entries":
        op = cls(rows, cols, (shape[0], math.prod(shape[1:])), domain)
        op.shape = shape
        return op

    def flat_positions(self) -> Integers:
        """Return the cells' positions in `W.ravel()`."""
        return np.multiply(self.rows, math.prod(self.shape[1:]), dtype=np.intp) + self.cols

    def forward(self, W: Numbers) -> Numbers:
        return W.take(self.flat_positions())

    def forward_factored(self, W: LowRank) -> Numbers:
        return at_cells(W, self.rows, self.cols)

    def backward(self, r: Numbers) -> Numbers:
        return summed_at(self.flat_positions(), r, math.prod(self.shape)).reshape(self.shape)

    def adjoint(self, r: ArrayLike) -> Any:
        """Return the SciPy sparse array with `r` at the cells, summed where a cell repeats."""
        from scipy.sparse import csr_array

        if len(self.shape) > 2:
            return super().adjoint(r)
        return csr_array((self.per_measurement("r", r), (self.rows, self.cols)), shape=self.shape)

    def spectral_norms(self) -> Floats:
        return np.ones(self.size)

    def subset(self, keep: Mask) -> "Entries":
        return Entries._unfolded(self.rows[keep], self.cols[keep], self.shape, self.domain)

    def shuffled_parts(self, count: int, seed: int) -> Integers:
        """Assign parts by a hash of the cell and the seed, so order has no effect on the split."""
        return hashed_parts(self.rows, self.cols, count, seed)

    def groups(self) -> tuple[Integers, Integers]:
        """Label each row and each column by its connected component in the graph of the entries.

        The data bear on a cell only if its two labels agree.
        """
        from ..kernels.cpu.index_loops import connected_groups

        labels = connected_groups(self.rows, self.cols, *self.shape)
        return labels[: self.shape[0]], labels[self.shape[0] :]


def stirred(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply one round of a multiplicative hash to `state`, in place, and return it."""
    state *= np.uint64(0x9E3779B97F4A7C15)
    state ^= state >> np.uint64(32)
    return state


def cell_hashes(rows: Integers, cols: Integers, seed: int) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each cell's position and the seed."""
    state = np.full(len(rows), np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    for positions in (rows, cols):
        state ^= positions.astype(np.uint64)
        stirred(state)
    return stirred(state)


def hashed_parts(rows: Integers, cols: Integers, count: int, seed: int) -> Integers:
    """Return which of `count` pseudo-random parts each cell is in."""
    return (cell_hashes(rows, cols, seed) % np.uint64(count)).astype(np.uint16)


def _frozen(positions: Integers, size: int) -> Integers:
    """Return a private, read-only copy: the kernels rely on the positions having been checked."""
    copy: Integers = positions.astype(np.int32 if size <= np.iinfo(np.int32).max else np.int64)
    copy.flags.writeable = False
    return copy
