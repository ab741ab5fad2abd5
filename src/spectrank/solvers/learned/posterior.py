"""The posterior of every row's, or every column's, factors, bias and noise level."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import gammaln

from ...checks import Floats, Integers
from ...kernels.arrays import Namespace, contiguous, namespace, on_host, times
from ...kernels.devices import require_memory
from ...kernels.linalg import aligned_empty, padded_width
from ...kernels.sparse import Rows
from .factor_prior import Prior

_PINNED = 1e24
_FREEDOMS = 2.0, 1e4
_FREEDOM_STEPS = np.array([[0.7], [1.0], [1.4]])
_FREEDOM_ROWS = 2048  # Enough to learn one number from.
_BLOCK_ITEMS = 1 << 18
_LINE_COPIES = 2  # A card also holds each row's sum of the other side's lines.
_FOLD_IN_STEPS = 4  # A row's weight and its factors depend on each other.


@dataclass(frozen=True, eq=False)
class Beliefs:
    """For each row, with t = (factors, 1, bias): the lower triangle of E[t t.T], row by row.

    An entry's noise is the common variance over the `weights` of its row and its column.
    """

    moments: Floats
    weights: Floats

    @classmethod
    def about(cls, means: Floats, covariance: Floats | None, weights: Floats) -> "Beliefs":
        """From each row's (factors, bias), and one covariance for all."""
        rank = means.shape[1] - 1
        t, (i, j) = with_ones(means, rank), np.tril_indices(rank + 2)
        moments = contiguous(t[:, i] * t[:, j])
        if covariance is not None:
            whole = np.pad(covariance, (0, rank + 1 - len(covariance)))
            moments += np.insert(np.insert(whole, rank, 0, axis=0), rank, 0, axis=1)[i, j]
        return cls(moments, weights)

    @property
    def rank(self) -> int:
        return math.isqrt(2 * self.moments.shape[1]) - 2

    def _mean_places(self) -> Integers:
        """Where E[t] is: along the line of the constant."""
        first = self.rank * (self.rank + 1) // 2
        return np.append(first + np.arange(self.rank + 1), self.moments.shape[1] - 2)

    @property
    def means(self) -> Floats:
        """Each row's factors, and then its bias."""
        return self.moments[:, np.delete(self._mean_places(), -2)].astype(float)

    def lines(self, dtype: DTypeLike) -> Floats:
        """The layout that `posterior_loops` reads."""
        lines, split = blank_lines(len(self.weights), self.rank, dtype, namespace(self.moments))
        lines[:, : self.moments.shape[1]] = self.moments
        lines[:, split : split + self.rank + 2] = self.moments[:, self._mean_places()]
        lines *= self.weights[:, None].astype(dtype)
        return lines

    def take(self, rows: Integers | slice) -> "Beliefs":
        return Beliefs(self.moments[rows], self.weights[rows])

    def joined(self, other: "Beliefs") -> "Beliefs":
        moments = np.vstack([self.moments, other.moments], dtype=self.moments.dtype)
        return Beliefs(moments, np.concatenate([self.weights, other.weights]))

    def covariances(self) -> Floats:
        """Of each row's (factors, bias)."""
        size = self.rank + 2
        whole, (i, j) = np.empty((len(self.moments), size, size)), np.tril_indices(size)
        whole[:, i, j] = whole[:, j, i] = self.moments
        whole -= whole[:, -2, :, None] * whole[:, None, -2]
        return np.delete(np.delete(whole, -2, axis=1), -2, axis=2)

    def _facing(self) -> tuple[Floats, Floats]:
        """The moments and E[t], arranged for a dot product with the other side's."""
        size = self.rank + 2
        (i, j), swap = np.tril_indices(size), np.r_[: size - 2, size - 1, size - 2]
        high, low = np.maximum(swap[i], swap[j]), np.minimum(swap[i], swap[j])
        moments = self.moments[:, high * (high + 1) // 2 + low] * np.where(i == j, 1.0, 2.0)
        return moments, self.moments[:, self._mean_places()[swap]].astype(float)

    def all_variances(self, other: "Beliefs") -> Floats:
        """Of the noiseless value of every cell."""
        squares, means = other._facing()
        means = self.moments[:, self._mean_places()] @ means.T
        return np.maximum(self.moments @ squares.T - means**2, 0)

    def variances(self, rows: Integers, other: "Beliefs", cols: Integers) -> Floats:
        """Of the noiseless values at these cells."""
        out, length = np.empty(len(rows)), 1 + _BLOCK_ITEMS // self.moments.shape[1]
        for start in range(0, len(rows), length):
            block = slice(start, start + length)
            mine, (squares, means) = self.moments[rows[block]], other.take(cols[block])._facing()
            means = np.vecdot(mine[:, self._mean_places()], means)
            out[block] = np.vecdot(mine, squares) - means**2
        return np.maximum(out, 0)


def with_ones(block: Floats, at: int) -> Floats:
    """With a column of ones put in before column `at`."""
    ones = namespace(block).ones((len(block), 1), block.dtype)
    return np.hstack([block[:, :at], ones, block[:, at:]])


def blank_lines(rows: int, rank: int, dtype: DTypeLike, xp: Namespace) -> tuple[Floats, int]:
    """Zeroed lines, and where E[t] starts in each."""
    split = padded_width((rank + 2) * (rank + 3) // 2)
    width = split + padded_width(rank + 2)
    needed = _LINE_COPIES * rows * width * np.dtype(dtype).itemsize
    require_memory(xp, needed, f"the covariances of {rows:,} ids at rank {rank}")
    lines = aligned_empty(rows, width, dtype, xp)
    lines[:] = 0
    return lines, split


class Side:
    """The working state. A weight's prior is a gamma distribution worth `freedom` entries."""

    def __init__(
        self,
        entries: Rows,
        designs: list[Floats],
        prior: Prior,
        means: Floats,
        weights: Floats,
        freedom: float,
    ) -> None:
        self.entries, self.designs, self.prior = entries, designs, prior
        self.means, self.weights, self.freedom = (
            means.copy(),
            weights.copy(),
            freedom,
        )
        self.counts, self.squares = np.diff(entries.indptr), np.zeros_like(weights)
        rank, self._xp = means.shape[1] - 1, namespace(means)
        self.lines, self._split = blank_lines(len(means), rank, entries.dtype, self._xp)

    def infer(self, lines: Floats, weights: Floats, noise: float, relaxation: float) -> None:
        """Update each row's posterior from the other side's `lines` and `weights`."""
        size, free = self.means.shape[1], len(self.prior.covariance)
        precision, lower = self.prior.precision(_PINNED), np.tril_indices(size)
        pulls = times(self.prior.means(self.designs, len(self.means), self._xp), precision[:free])
        prior = self._split, precision[lower], pulls, float(noise), float(self.freedom)
        self.lines = self.entries.held(self.lines)
        out = self.means, self.weights, self.squares, self.lines
        packed, logs = self.entries.posterior(lines, weights, *prior, relaxation, out)
        total = np.empty((size, size))
        total[lower] = total.T[lower] = packed
        self.uncertainty = total[:free, :free]
        self._entropy = (logs + len(self.means) * (free + (size - free) * math.log(_PINNED))) / 2

    def learn(self, noise: float, held: bool) -> float:
        """Update the priors, but no variance if `held`. Returns this side's free energy."""
        jitter = None if held else float(np.finfo(self.lines.dtype).eps) ** 0.6
        means = self.means[:, : len(self.uncertainty)]
        self.prior, cost = self.prior.learned(self.designs, means, self.uncertainty, jitter)
        n, w, freedom = self.counts, self.weights, self.freedom
        logs = np.log(w)
        cost += float(np.sum(freedom * (w - logs - 1) - n * logs + np.log1p(n / freedom))) / 2
        if not held:
            self._learn_freedom(noise)
        return cost - self._entropy

    def _learn_freedom(self, noise: float) -> None:
        """A step up the marginal likelihood of the rows' residuals, which is Student's."""
        some = slice(None, None, 1 + len(self.counts) // _FREEDOM_ROWS)
        n, squares = on_host(self.counts[some]) / 2, on_host(self.squares[some]) / (2 * noise)
        tried = np.clip(self.freedom * _FREEDOM_STEPS, *_FREEDOMS)
        a = tried / 2
        fits = gammaln(a + n) - gammaln(a) + a * np.log(a) - (a + n) * np.log(a + squares)
        self.freedom = float(tried[fits.sum(axis=1).argmax(), 0])

    def beliefs(self) -> Beliefs:
        """On the host."""
        size = self.means.shape[1] + 1
        weights = self.weights[:, None].astype(self.lines.dtype)
        moments = self.lines[:, : size * (size + 1) // 2] / weights
        return Beliefs(on_host(moments), on_host(self.weights.copy()))


def folded_in(
    entries: Rows,
    designs: list[Floats],
    prior: Prior,
    freedom: float,
    other: Beliefs,
    noise: float,
) -> Beliefs:
    """The posteriors of new rows, with everything else held as it was fitted."""
    count, lines = len(entries.indptr) - 1, other.lines(float)
    side = Side(entries, designs, prior, np.zeros((count, other.rank + 1)), np.ones(count), freedom)
    for _ in range(_FOLD_IN_STEPS):
        side.infer(lines, other.weights, noise, 1.0)
    return side.beliefs()
