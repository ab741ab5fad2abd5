"""A matrix held as its thin singular value decomposition."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .checks import Floats, Integers, Numbers
from .kernels.arrays import Namespace, as_array, to_device, weighted
from .kernels.cells import values_at
from .kernels.linalg import adjoint, eigh, svd
from .storage.records import stored
from .storage.shapes import expect


@stored("low_rank", "U s Vt")
@dataclass(frozen=True, eq=False, repr=False)
class LowRank:
    """The matrix `U @ diag(s) @ Vt`.

    In a solver's estimate, `U` has orthonormal columns, `Vt` has orthonormal rows, and `s` is
    positive and descending. For a complex matrix `Vt` is the conjugate transpose of V.
    """

    U: Numbers
    s: Floats
    Vt: Numbers

    def __post_init__(self) -> None:
        for name in ("U", "s", "Vt"):
            object.__setattr__(self, name, as_array(getattr(self, name)))
        U, s, Vt = self.U.shape, self.s.shape, self.Vt.shape
        if (len(U), len(s), len(Vt)) != (2, 1, 2) or not U[1] == s[0] == Vt[0]:
            raise ValueError(f"U, s and Vt need shapes (m, r), (r,), (r, n); got {U}, {s}, {Vt}")

    @classmethod
    def zeros(cls, shape: tuple[int, int]) -> "LowRank":
        """Return the zero matrix of this shape, with rank 0."""
        return cls(np.zeros((shape[0], 0)), np.zeros(0), np.zeros((0, shape[1])))

    @property
    def T(self) -> "LowRank":
        """The transpose, with no conjugate."""
        return LowRank(self.Vt.T, self.s, self.U.T)

    @property
    def shape(self) -> tuple[int, int]:
        return self.U.shape[0], self.Vt.shape[1]

    @property
    def rank(self) -> int:
        return len(self.s)

    def at(self, rows: ArrayLike, cols: ArrayLike) -> Numbers:
        """Return the values at the cells `(rows[i], cols[i])`, without forming the matrix.

        Positions that are not both vectors are broadcast against each other, as in NumPy.
        """
        if np.ndim(rows) != 1 or np.ndim(cols) != 1:
            rows, cols = np.broadcast_arrays(rows, cols)
            return self.at(rows.ravel(), cols.ravel()).reshape(rows.shape)[()]
        return at_cells(self, *checks.cells(rows, cols, self.shape))

    def truncated(self, rank: int) -> "LowRank":
        """Return the leading `rank` directions."""
        rank = checks.whole("rank", rank, 0)
        return LowRank(self.U[:, :rank], self.s[:rank], self.Vt[:rank])

    def to_dense(self) -> Numbers:
        """Return the whole matrix as an array."""
        return weighted(self.U, self.s) @ self.Vt

    def leading_vector(self) -> Numbers:
        """Return the x for which x x^H is nearest a PSD estimate, as in phase retrieval.

        Its phase is chosen so that the first entry within 0.1% of the largest is real and positive.
        """
        if not self.rank:
            return np.zeros(len(self.U), self.U.dtype)
        x = self.U[:, 0] * np.sqrt(self.s[0])
        anchor = x[np.argmax(np.abs(x) >= 0.999 * np.abs(x).max())]
        return x * (abs(anchor) / anchor)

    def __repr__(self) -> str:
        return f"LowRank(shape={self.shape}, rank={self.rank})"

    def check_shapes(self, rows: int | None, cols: int) -> None:
        """Raise `ValueError` unless the matrix has this shape. None stands for any length."""
        expect(self, U=(rows, None), Vt=(None, cols))


def decompose(matrix: Numbers, is_hermitian: bool) -> LowRank:
    """Return the thin SVD or, for a Hermitian matrix, the signed eigendecomposition."""
    if not is_hermitian:
        return LowRank(*svd(matrix))
    values, vectors = eigh(matrix)
    return LowRank(vectors, values, adjoint(vectors))


def factors_to_device(matrix: LowRank, xp: Namespace) -> LowRank:
    """Return `matrix` with its factors in the namespace `xp`. Its values stay on the host."""
    return LowRank(to_device(xp, matrix.U), matrix.s, to_device(xp, matrix.Vt))


def as_product(matrix: LowRank) -> tuple[Numbers, Numbers]:
    """Return (left, right) such that the matrix is left @ right.T."""
    return matrix.U, weighted(matrix.Vt.T, matrix.s)


def at_cells(matrix: LowRank, rows: Integers, cols: Integers) -> Numbers:
    """Return `LowRank.at` for checked positions, on the device that holds the factors."""
    return values_at(matrix.U, matrix.s, matrix.Vt.T, rows, cols)
