"""The Gaussian posteriors of the rows', or the columns', factors and biases."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ...checks import Floats, Integers
from ...kernels.arrays import Namespace, contiguous, namespace
from ...kernels.devices import require_memory
from ...kernels.linalg import aligned_empty, lower_triangle, padded_width
from ...storage.records import stored
from ...storage.shapes import expect

_BLOCK_ITEMS = 1 << 18  # The moments gathered for this many numbers stay in the cache.
_GPU_COPIES = 2  # A GPU also holds each row's sum of the other side's packed moments.


@stored("posterior", "moments noise_weights")
@dataclass(frozen=True, eq=False)
class Posterior:
    """The variational posterior of each row of one side of a factor model.

    With t = (factors, 1, bias), a cell's value is the dot product of its row's t with its column's
    (factors, bias, 1). So first and second moments of t give every mean and variance.

    Attributes:
        moments: The lower triangle of each E[t t.T], of shape (rows, (rank + 2)(rank + 3) / 2).
        noise_weights: Each row's relative precision. An entry's noise variance is the model's,
            divided by the weights of its row and its column.
    """

    moments: Floats
    noise_weights: Floats

    @classmethod
    def of(cls, means: Floats, covariance: Floats | None, noise_weights: Floats) -> "Posterior":
        """Build it from each row's (factors, bias), and one covariance for all, or None for 0."""
        rank = means.shape[1] - 1
        t, (i, j) = with_ones(means, rank), lower_triangle(rank + 2)
        moments = contiguous(t[:, i] * t[:, j])
        if covariance is not None:
            whole = np.pad(covariance, (0, rank + 1 - len(covariance)))
            moments += np.insert(np.insert(whole, rank, 0, axis=0), rank, 0, axis=1)[i, j]
        return cls(moments, noise_weights)

    @property
    def rank(self) -> int:
        return math.isqrt(2 * self.moments.shape[1]) - 2

    def _mean_positions(self) -> Integers:
        """Return where E[t] lies in the triangle: at the products with the constant."""
        first = self.rank * (self.rank + 1) // 2
        return np.append(first + np.arange(self.rank + 1), self.moments.shape[1] - 2)

    @property
    def means(self) -> Floats:
        """These are each row's factors and then its bias, of shape (rows, rank + 1)."""
        return self.moments[:, np.delete(self._mean_positions(), -2)].astype(float)

    def packed(self, dtype: DTypeLike) -> Floats:
        """Return the moments times the noise weights, in the layout that the kernels read."""
        packed, split = packed_zeros(len(self.moments), self.rank, dtype, namespace(self.moments))
        packed[:, : self.moments.shape[1]] = self.moments
        packed[:, split : split + self.rank + 2] = self.moments[:, self._mean_positions()]
        packed *= self.noise_weights[:, None].astype(dtype)
        return packed

    def take(self, rows: Integers | slice) -> "Posterior":
        return Posterior(self.moments[rows], self.noise_weights[rows])

    def joined(self, other: "Posterior") -> "Posterior":
        moments = np.vstack([self.moments, other.moments], dtype=self.moments.dtype)
        return Posterior(moments, np.concatenate([self.noise_weights, other.noise_weights]))

    def covariances(self) -> Floats:
        """Return the covariance of each (factors, bias), of shape (rows, rank + 1, rank + 1)."""
        size = self.rank + 2
        whole, (i, j) = np.empty((len(self.moments), size, size)), lower_triangle(size)
        whole[:, i, j] = whole[:, j, i] = self.moments
        whole -= whole[:, -2, :, None] * whole[:, None, -2]
        return np.delete(np.delete(whole, -2, axis=1), -2, axis=2)

    def draws(self, rng: np.random.Generator) -> Floats:
        """Draw each row's (factors, bias) once."""
        rounding, size = 1e-13 * np.abs(self.moments).max(axis=1), self.rank + 1
        roots = np.linalg.cholesky(self.covariances() + rounding[:, None, None] * np.eye(size))
        return self.means + (roots @ rng.standard_normal((len(roots), size, 1)))[..., 0]

    def _swapped(self) -> tuple[Floats, Floats]:
        """Return the moments and means of (factors, bias, 1), to dot with the other side's."""
        places, repeats, swap = swapped_positions(self.rank)
        moments = self.moments[:, places] * repeats
        return moments, self.moments[:, self._mean_positions()[swap]].astype(float)

    def all_variances(self, other: "Posterior") -> Floats:
        """Return the variance of every cell's noiseless value, of shape (rows, other's rows)."""
        moments, means = other._swapped()
        means = self.moments[:, self._mean_positions()] @ means.T
        return np.maximum(self.moments @ moments.T - means**2, 0)

    def variances(self, rows: Integers, other: "Posterior", cols: Integers) -> Floats:
        """Return the variance of the noiseless value of each cell `(rows[i], cols[i])`."""
        out, length = np.empty(len(rows)), 1 + _BLOCK_ITEMS // self.moments.shape[1]
        for start in range(0, len(rows), length):
            block = slice(start, start + length)
            own, (moments, means) = self.moments[rows[block]], other.take(cols[block])._swapped()
            means = np.vecdot(own[:, self._mean_positions()], means)
            out[block] = np.vecdot(own, moments) - means**2
        return np.maximum(out, 0)

    def check_shapes(self, count: int, rank: int) -> None:
        expect(self, moments=(count, (rank + 2) * (rank + 3) // 2), noise_weights=(count,))


def swapped_positions(rank: int) -> tuple[Integers, Floats, Integers]:
    """Return where t's triangle has (factors, bias, 1), their repeats, and the swap."""
    (i, j), swap = lower_triangle(rank + 2), np.r_[:rank, rank + 1, rank]
    high, low = np.maximum(swap[i], swap[j]), np.minimum(swap[i], swap[j])
    return high * (high + 1) // 2 + low, np.where(i == j, 1.0, 2.0), swap


def packed_split(rank: int) -> int:
    """Return the column where E[t] starts, in the layout of `Posterior.packed`."""
    return padded_width((rank + 2) * (rank + 3) // 2)


def with_ones(block: Floats, at: int) -> Floats:
    """Return `block` with a column of ones put in before column `at`."""
    ones = namespace(block).ones((len(block), 1), block.dtype)
    return np.hstack([block[:, :at], ones, block[:, at:]])


def packed_zeros(rows: int, rank: int, dtype: DTypeLike, xp: Namespace) -> tuple[Floats, int]:
    """Return zeros in the layout of `Posterior.packed`, and the column where E[t] starts."""
    split = packed_split(rank)
    width = split + padded_width(rank + 2)
    needed = _GPU_COPIES * rows * width * np.dtype(dtype).itemsize
    require_memory(xp, needed, f"the covariances of {rows:,} ids at rank {rank}")
    packed = aligned_empty(rows, width, dtype, xp)
    packed[:] = 0
    return packed, split
