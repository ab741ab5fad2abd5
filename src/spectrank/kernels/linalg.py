"""Dense linear algebra on tall, thin blocks and on the small matrices that they reduce to.

A block stays on its device. Small matrices, and singular values and eigenvalues, are on the host.
"""

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike

from ..checks import Floats, Integers, Numbers
from .arrays import Namespace, is_on_gpu, namespace, on_host, times, to_device_of
from .threads import over_ranges, piece_count

LOST_DEFINITENESS = "a covariance has lost its definiteness"
LANES = 8  # The float32 items in a vector. Kernels read whole vectors, so blocks are padded.
_CACHE_LINE = 64  # In bytes, on most processors.
_BLAS_SPEEDUP = 8  # A dense multiply-add is this much cheaper than a gathered one.
_SUM_ROWS = 8192  # Rows summed at a time, since longer float32 sums would lose digits.
_WIDENED_ROWS = 2048  # Rows widened to float64 at a time, so that the copy stays in the cache.
_FEW_ITEMS = 8192  # Cutting up so small a product would take longer than the product.
_WIDENED_ITEMS = 1 << 26  # A GPU multiplies blocks in float64, 512 MiB at a time.


class Held(ABC):
    """A block that stays where a kernel wrote it. Only `factor_qr` and `combine` need no copy."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @abstractmethod
    def gram(self) -> Floats:
        """Return block.T @ block, multiplied in float64."""

    @abstractmethod
    def combined(self, mixing: Floats) -> Any:
        """Return block @ mixing, held in the same way."""

    @abstractmethod
    def fetched(self) -> Floats:
        """Return the block as an array."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Floats:
        return self.fetched()[key]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.fetched(), dtype)


def padded_width(width: int, dtype: DTypeLike = np.float32) -> int:
    """Round `width` up to a whole number of vectors, and at least one."""
    lanes = LANES * 4 // np.dtype(dtype).itemsize
    return max(lanes, -(-width // lanes) * lanes)


def aligned_empty(rows: int, width: int, dtype: DTypeLike, xp: Namespace = np) -> Floats:
    """Allocate a block that starts on a cache line, so that no vector load straddles two."""
    if xp is not np:
        return xp.empty((rows, width), dtype)
    size = rows * width * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # `raw.ctypes` is slow.
    return np.ndarray((rows, width), dtype, raw, -address % _CACHE_LINE)


def vector_zeros(dtype: DTypeLike, *shapes: tuple[int, ...]) -> list[Floats]:
    """Return aligned arrays of zeros of these `shapes`, each with a last axis for the lanes."""
    ends, lanes = list(accumulate(map(math.prod, shapes), initial=0)), padded_width(1, dtype)
    block = aligned_empty(ends[-1], lanes, dtype)
    block.fill(0)
    return [block[a:b].reshape(*x, lanes) for (a, b), x in zip(pairwise(ends), shapes, strict=True)]


def padded(block: Floats, dtype: DTypeLike, width: int | None = None) -> Floats:
    """Return a copy of `block` that the kernels can read, filled out with zero columns."""
    width = padded_width(width or block.shape[1], dtype)
    out = aligned_empty(len(block), width, dtype, namespace(block))
    out[:, : block.shape[1]] = block
    out[:, block.shape[1] :] = 0
    return out


@lru_cache(16)
def lower_triangle(size: int) -> tuple[Integers, Integers]:
    """Return the rows and the columns of a packed triangle's items, which must not be changed."""
    rows, cols = np.tril_indices(size)
    return rows, cols


def _row_edges(block: Floats, work_per_row: int) -> list[int]:
    rows = len(block)
    pieces = 1 if is_on_gpu(block) else piece_count(rows * work_per_row // _BLAS_SPEEDUP)
    # Each piece also reads or writes a small matrix, which must stay small beside its rows.
    pieces = min(pieces, 1 << (rows // (8 * block.shape[1] + 1)).bit_length())
    return [rows * piece // pieces for piece in range(pieces + 1)]


def inner(left: Floats, right: Floats, widened: bool = False) -> Floats:
    """Return adjoint(left) @ right, summed in float64 and, if `widened`, multiplied in it too."""
    if np.iscomplexobj(left) or np.iscomplexobj(right):
        return on_host(adjoint(left) @ right)
    if left.size + right.size <= _FEW_ITEMS and isinstance(left, np.ndarray):
        return np.matmul(left.T, right, dtype=np.float64)
    length = _WIDENED_ROWS if widened else _SUM_ROWS
    if is_on_gpu(left):
        widened, length = True, _WIDENED_ITEMS // max(left.shape[1], right.shape[1], 1)

    def piece(first: int, last: int) -> Floats:
        out = np.zeros((left.shape[1], right.shape[1]))
        for start in range(first, last, length):
            rows = slice(start, min(start + length, last))
            a, b = left[rows], right[rows]
            if widened:
                a = a.astype(np.float64, copy=False)
                b = a if right is left else b.astype(np.float64, copy=False)
            out += on_host(a.T @ b)
        return out

    parts = over_ranges(piece, _row_edges(left, left.shape[1] * right.shape[1]))
    return sum(parts[1:], parts[0])


def combine(block: Floats | Held, mixing: Floats, out: Floats | None = None) -> Floats:
    """Return block[:, :len(mixing)] @ mixing as a padded block, in the precision of `block`."""
    small = np.zeros((len(mixing), padded_width(mixing.shape[1], block.dtype)), block.dtype)
    small[:, : mixing.shape[1]] = mixing
    if isinstance(block, Held):
        return block.combined(small)
    if out is None:
        out = aligned_empty(len(block), small.shape[1], block.dtype, namespace(block))
    small = to_device_of(block, small)

    def piece(first: int, last: int) -> None:
        np.matmul(block[first:last, : len(small)], small, out=out[first:last])

    over_ranges(piece, _row_edges(block, small.size))
    return out


def column_dots(left: Floats, right: Floats) -> Floats:
    """Return the diagonal of `inner`."""
    if is_on_gpu(left):
        return on_host(np.multiply(left, right, dtype=np.float64).sum(axis=0))
    return np.einsum("ij,ij->j", left, right, dtype=np.float64)


def row_dots(left: Numbers, right: Numbers) -> Numbers:
    """Return each row's inner product, as does `numpy.vecdot`, which CuPy lacks."""
    return (left.conj() * right).sum(axis=-1) if is_on_gpu(left) else np.vecdot(left, right)


def _householder(block: Floats) -> tuple[Floats, Floats]:
    if is_on_gpu(block):
        return np.linalg.qr(block)
    return scipy.linalg.qr(block, mode="economic", check_finite=False)


def factor_qr(block: Any, rank: int, widened: bool = False) -> tuple[Floats, Floats, Floats]:
    """Return (base, mixing, R) such that Q = combine(base, mixing) and block[:, :rank] = Q @ R.

    Q is left unformed so that the caller can fold its own rotation into `mixing`. Cholesky runs on
    the Gram matrix of the normalised columns, so a tiny column is as accurate as a large one.
    Nearly dependent columns go to Householder's method.
    """
    products = block.gram() if isinstance(block, Held) else inner(block, block, widened)
    products = products[:rank, :rank]
    norms = np.sqrt(np.diag(products))
    if norms.all():
        upper, failed = scipy.linalg.lapack.dpotrf(products / norms / norms[:, None])
        if not failed:
            inverse = scipy.linalg.lapack.dtrtri(upper)[0]
            # Q loses orthogonality in proportion to the square of the inverse.
            if np.abs(inverse).max() < 30:
                return block, inverse / norms[:, None], upper * norms
    base, upper = _householder(block[:, :rank])
    return padded(base, block.dtype), np.eye(rank), on_host(upper).astype(np.float64)


def qr(block: Floats) -> tuple[Floats, Floats]:
    """Return the thin QR decomposition."""
    if np.iscomplexobj(block):
        base, upper = _householder(block)
        return base, on_host(upper)
    rank = block.shape[1]
    base, mixing, upper = factor_qr(block, rank)
    return combine(base, mixing)[:, :rank], upper


def orthonormal_complement(basis: Floats, block: Floats) -> Floats:
    """Return orthonormal columns, orthogonal to `basis`, that with it span `block`."""
    for _ in range(2):
        block = qr(block - times(basis, inner(basis, block).astype(block.dtype)))[0]
    if np.abs(inner(basis, block)).max(initial=0) > 100 * np.finfo(block.dtype).eps:
        # Some of the block lay inside the basis.
        block = _householder(np.hstack([basis, block]))[0][:, basis.shape[1] :]
    return block


def product(matrix: Numbers, block: Numbers) -> Numbers:
    """Return matrix @ block, without the complex copy that NumPy would make of a real `matrix`."""
    if np.iscomplexobj(matrix) or not np.iscomplexobj(block):
        return matrix @ block
    return matrix @ block.real.copy() + 1j * (matrix @ block.imag.copy())


def adjoint(matrix: Numbers) -> Numbers:
    """Return the conjugate transpose of a matrix, or of each in a stack."""
    return matrix.conj().mT


def squared_norm(array: Numbers) -> float:
    return float(np.vdot(array, array).real)


def conjugate_gradients(
    multiply: Callable[[Numbers], Numbers], b: Numbers, rtol: float, most_products: int
) -> Numbers:
    """Return an x with |multiply(x) - b| below `rtol` |b|, or the best that was reached."""
    x, remainder, direction, size = np.zeros_like(b), b, b, squared_norm(b)
    target = rtol**2 * size
    for _ in range(most_products):
        if size <= target:
            break
        image = multiply(direction)
        if not (curvature := float(np.vdot(direction, image).real)) > 0:
            break
        x += size / curvature * direction
        remainder = remainder - size / curvature * image
        size, previous = squared_norm(remainder), size
        direction = remainder + size / previous * direction
    return x


def _on_gpu(function: Any, matrix: Numbers, **options: Any) -> Any:
    """Run a decomposition so that it raises if it fails to converge, which CuPy would ignore."""
    with import_module("cupyx").errstate(linalg="raise"):
        return function(matrix, **options)


def eigenvalues(matrix: Numbers) -> Floats:
    """Return the eigenvalues of a Hermitian matrix, ascending."""
    if is_on_gpu(matrix):
        return on_host(_on_gpu(np.linalg.eigvalsh, matrix))
    return np.linalg.eigvalsh(matrix)


def eigh(matrix: Numbers) -> tuple[Floats, Numbers]:
    """Return ascending eigenvalues and their vectors, by the slow driver if the fast one fails."""
    if is_on_gpu(matrix):
        values, vectors = _on_gpu(np.linalg.eigh, matrix)
        return on_host(values), vectors
    try:
        return np.linalg.eigh(matrix)
    except np.linalg.LinAlgError:
        return scipy.linalg.eigh(matrix, driver="ev")


def svd(matrix: Numbers, compute_uv: Any = True) -> Any:
    """Return the thin SVD. If LAPACK's fast driver fails on a finite matrix, use the slow one."""
    if is_on_gpu(matrix):
        parts = _on_gpu(np.linalg.svd, matrix, full_matrices=False, compute_uv=compute_uv)
        return (parts[0], on_host(parts[1]), parts[2]) if compute_uv else on_host(parts)
    try:
        return np.linalg.svd(matrix, full_matrices=False, compute_uv=compute_uv)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(
            matrix, full_matrices=False, compute_uv=compute_uv, lapack_driver="gesvd"
        )


def cholesky(matrix: Floats) -> Floats | None:
    """Return R with R.T @ R = matrix in the upper triangle, or None if not positive definite."""
    if not is_on_gpu(matrix):
        upper, failed = scipy.linalg.lapack.dpotrf(matrix.T, clean=False)
        return None if failed else upper
    try:
        return _on_gpu(np.linalg.cholesky, matrix).T
    except np.linalg.LinAlgError:
        return None


def inverse_cholesky(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the lower Cholesky factor of a covariance on the host, and that factor's inverse."""
    if not matrix.size:
        return matrix, matrix
    root, failed = scipy.linalg.lapack.dpotrf(matrix, 1)
    if failed:
        raise FloatingPointError(LOST_DEFINITENESS)
    return root, scipy.linalg.lapack.dtrtri(root, 1)[0]


def cholesky_solve(upper: Floats, vector: Floats) -> Floats:
    """Solve R.T @ R @ x = vector, for the factor R from `cholesky`."""
    if is_on_gpu(upper):
        solve = import_module("cupyx.scipy.linalg").solve_triangular
        return solve(upper, solve(upper, vector, trans=1))
    return scipy.linalg.blas.dtrsv(upper, scipy.linalg.blas.dtrsv(upper, vector, trans=1))


def gram_singular_values(gram: Floats) -> Floats:
    """Return the singular values, descending, of a matrix with this Gram matrix."""
    return np.sqrt(np.maximum(eigenvalues(gram)[::-1], 0))
