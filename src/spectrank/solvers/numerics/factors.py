"""Operations on the factors of an iterate."""

import numpy as np

from ...checks import Floats
from ...kernels.arrays import to_device_of, weighted
from ...kernels.linalg import orthonormal_complement, padded, qr, svd
from ...lowrank import LowRank


def polished(factor: Floats) -> Floats:
    """Make nearly orthonormal columns so to float64 precision. Earlier ones move least."""
    if not factor.shape[1]:
        return factor.astype(np.float64)
    basis, upper = qr(factor.astype(np.float64))
    return weighted(basis, np.where(np.diag(upper) < 0, -1.0, 1.0))


def with_values(matrix: LowRank, values: Floats, floor: float = 0.0) -> LowRank:
    """Return a thin SVD from orthonormal factors and signed values above `floor` in size."""
    sizes = np.abs(values)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > floor)]
    Vt = weighted(matrix.Vt[order].T, np.sign(values[order])).T
    return LowRank(matrix.U[:, order], sizes[order], Vt)


def as_svd(matrix: LowRank) -> LowRank:
    """Return any product of factors as a thin SVD, less the values that are lost in rounding."""
    if not matrix.rank:
        return matrix
    left, left_upper = np.linalg.qr(matrix.U)
    right, right_upper = np.linalg.qr(matrix.Vt.T)
    a, s, bt = svd(weighted(left_upper, matrix.s) @ right_upper.T)
    rank = np.count_nonzero(s > np.finfo(np.float64).eps * s.max(initial=0))
    return LowRank(left @ a, s, bt @ right.T).truncated(int(rank))


def extended(
    basis: Floats, width: int, rng: np.random.Generator, directions: Floats | None = None
) -> Floats:
    """Return `width` orthonormal columns, padded: `basis`, `directions`, then random ones."""
    kept = min(basis.shape[1], width)
    block = padded(basis[:, :kept], basis.dtype, width)
    if width > kept:
        fresh = to_device_of(basis, rng.standard_normal((len(basis), width - kept)))
        if directions is not None:
            fresh[:, : directions.shape[1]] = directions[:, : width - kept]
        block[:, kept:width] = orthonormal_complement(basis, fresh.astype(basis.dtype))
    return block
