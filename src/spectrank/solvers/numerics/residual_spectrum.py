"""Upper bounds on the singular values of the residual matrix R, from products with it.

Write M = R.T @ R, and let V be the estimate's right singular vectors. At an optimum V spans the top
eigenvectors of M, and they cluster at the threshold, where no Krylov method separates them. So V
is treated exactly, and only the rest of the space ("outside") needs an iterative bound.
"""

import numpy as np
from numpy.typing import DTypeLike

from ...checks import Floats
from ...kernels.arrays import namespace, times, to_device_of
from ...kernels.linalg import (
    LANES,
    eigh,
    gram_singular_values,
    inner,
    orthonormal_complement,
    padded,
)
from ...operators import Residual
from .lanczos import Lanczos

# Columns in each product with R. More would be a little faster, but hold more memory.
_BLOCK_WIDTH = 32
# The error allowed in an eigenvalue of M, relative to the largest.
_ROUNDING = 16 * float(np.finfo(np.float64).eps)


def normal_product(residual: Residual, block: Floats) -> Floats:
    """Return M @ block, in slices so that R @ block never grows past a factor's size."""
    out = namespace(block).empty(block.shape)
    for start in range(0, block.shape[1], _BLOCK_WIDTH):
        part = block[:, start : start + _BLOCK_WIDTH]
        image = residual.transpose_times(residual.times(padded(part, np.float64)))
        out[:, start : start + _BLOCK_WIDTH] = image[:, : part.shape[1]]
    return out


def _with_rounding(singular_values: Floats) -> Floats:
    """Raise the values by the most that forming and decomposing M can have lost."""
    return np.hypot(singular_values, np.sqrt(_ROUNDING) * singular_values.max(initial=0))


def _strongest(values: Floats, vectors: Floats, level: float) -> Floats | None:
    """Return the vectors of ascending eigenpairs that are above `level`, strongest first."""
    strong = vectors[:, ::-1][:, : np.count_nonzero(values > level)]
    return strong if strong.size else None


class ExactSpectrum:
    """The singular values of R from the whole of M, for when the short side is small enough."""

    def __init__(self, residual: Residual, basis: Floats) -> None:
        self._basis = basis
        self._gram = normal_product(residual, namespace(basis).eye(len(basis)))
        self.values = _with_rounding(gram_singular_values(self._gram))

    def directions_above(self, level: float) -> Floats | None:
        """Return the outside directions along which M exceeds `level`."""
        projector = namespace(self._basis).eye(len(self._basis)) - self._basis @ self._basis.T
        values, vectors = eigh(projector @ self._gram @ projector)
        return _strongest(values, vectors, max(level, _ROUNDING * self.values[0] ** 2))


class BoundedSpectrum:
    """Bounds from two block Lanczos steps from V, closed by Gauss-Radau quadrature.

    Given a ceiling c on M outside V, this builds a matrix that dominates M, so each of its
    eigenvalues bounds the matching one of M. It is block tridiagonal with three blocks, and c times
    the identity elsewhere. See Golub and Meurant (2010), who use it to bound quadratic forms.
    """

    def __init__(self, residual: Residual, basis: Floats) -> None:
        self._residual, self._basis = residual, basis
        rank = basis.shape[1]
        self._blocks = np.zeros((2 * rank, 2 * rank))
        self._onward = np.zeros((rank, rank))
        second = basis
        if rank:
            image = normal_product(residual, basis)
            second = orthonormal_complement(basis, image)
            both = np.hstack([basis, second])
            second_image = normal_product(residual, second)
            self._blocks = np.hstack([inner(both, image), inner(both, second_image)])
            remainder = second_image - times(both, self._blocks[:, rank:])
            values, vectors = np.linalg.eigh(inner(remainder, remainder))
            self._onward = (vectors * np.sqrt(np.maximum(values, 0))).T
        self._second_values, second_vectors = np.linalg.eigh(self._blocks[rank:, rank:])
        self._onward_modes = self._onward @ second_vectors
        self._second_directions = times(second, second_vectors)

    def directions_above(self, level: float) -> Floats | None:
        """Return the outside directions seen so far along which M exceeds `level`."""
        return _strongest(self._second_values, self._second_directions, level)

    def lower_values(self) -> Floats:
        """Return lower bounds on the leading singular values."""
        return gram_singular_values(self._blocks)

    def values_under(self, ceiling: float) -> Floats:
        """Return upper bounds on all the singular values, if `ceiling` bounds M outside V."""
        rank = len(self._onward)
        ceiling = max(ceiling, self._second_values.max(initial=0) * (1 + 1e-9), 1e-300)
        dominant = np.zeros((3 * rank, 3 * rank))
        dominant[: 2 * rank, : 2 * rank] = self._blocks
        dominant[2 * rank :, rank : 2 * rank] = self._onward
        relief = (self._onward_modes / (ceiling - self._second_values)) @ self._onward_modes.T
        dominant[2 * rank :, 2 * rank :] = ceiling * np.eye(rank) - relief
        rest = np.full(len(self._basis) - 3 * rank, np.sqrt(ceiling))
        return _with_rounding(np.sort(np.append(gram_singular_values(dominant), rest))[::-1])

    def outside(self, rng: np.random.Generator, dtype: DTypeLike) -> Lanczos:
        """Return a Lanczos run on M outside V."""
        basis, residual = self._basis.astype(dtype), self._residual

        def multiply(block: Floats) -> Floats:
            image = residual.transpose_times(residual.times(block))
            image -= basis @ (basis.T @ image)
            return image

        starts = to_device_of(basis, rng.standard_normal((len(basis), LANES)))
        return Lanczos(multiply, starts - self._basis @ (self._basis.T @ starts), dtype)
