"""Checks on a low-rank part, from a sample of the matrix. The problem has no certificate."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Mask, Numbers
from ...kernels.arrays import on_host, to_device_of, weighted
from ...kernels.linalg import adjoint, squared_norm
from ...lowrank import LowRank

_SIDE, _CELLS = 512, 1 << 14  # The most rows or columns, and the single cells, that are looked at.
_FARTHEST = 4.0  # Times the median. A residual beyond it is a gross error, and may take any sign.
_NOISY = 0.1  # Of a typical value.
_SLACK, _DEVIATIONS = 1.2, 4.0  # How far beyond chance the residuals' correlations may be.


class Leftovers(NamedTuple):
    """What a low-rank part leaves unexplained."""

    is_hazy: bool
    """This says whether the residuals are large enough to hide gross errors among them."""
    gross_share: float
    has_structure: bool
    """This says whether the other residuals' signs are more correlated than noise's would be."""


class Evidence:
    """A random submatrix of `values`, and random cells of that, on the host."""

    def __init__(self, values: Numbers, seen: Mask | None, seed: int) -> None:
        rng, self._shape = np.random.default_rng(seed), values.shape
        self._rows, self._cols = (
            to_device_of(values, np.sort(rng.permutation(length)[:_SIDE])) for length in self._shape
        )
        block = self._rows[:, None], self._cols
        self._values = on_host(values[block])
        self._seen = np.ones(self._values.shape, bool) if seen is None else on_host(seen[block])
        self.count = values.size if seen is None else int(seen.sum())
        """This is the number of observed cells."""
        cells = np.flatnonzero(self._seen)
        cells = cells if len(cells) <= _CELLS else rng.choice(cells, _CELLS, shuffle=False)
        self._cells = np.divmod(cells, len(self._cols))

    def _factors(self, estimate: LowRank) -> tuple[Numbers, Numbers]:
        left = weighted(estimate.U[self._rows], estimate.s)
        return on_host(left), on_host(estimate.Vt.T[self._cols])

    def _terms(self, estimate: LowRank) -> Numbers:
        """Return what each direction adds to each cell, in shape (rank, cells)."""
        left, right = self._factors(estimate)
        return np.ascontiguousarray((left[self._cells[0]] * right[self._cells[1]]).T)

    def spread(self, estimate: LowRank, weight: float) -> float:
        """Return the least ratio of pursuit's cost for some last directions, as sparse to as is."""
        tails = np.cumsum(self._terms(estimate)[::-1], axis=0)
        as_sparse = weight * self.count * np.abs(tails).sum(axis=1) / max(tails.shape[1], 1)
        return float(np.min(as_sparse / np.cumsum(estimate.s[::-1]), initial=math.inf))

    def freedom(self, rank: Any) -> Any:
        """Return the parameters of a matrix of this rank, for each observed cell."""
        return rank * (sum(self._shape) - rank) / self.count

    def residual_sizes(self, estimate: LowRank) -> Floats:
        """Return the cells' sorted residual sizes with `estimate` cut to rank 0, 1 and so on."""
        steps = np.vstack([self._values[self._cells], -self._terms(estimate)])
        return np.sort(np.abs(np.cumsum(steps, axis=0)))

    def code_lengths(self, sizes: Floats, floor: float) -> Floats:
        """Return the nats for each cell that describe the matrix, from `residual_sizes`.

        A residual costs the logarithm of its size (Rissanen, 1978). Each parameter costs as a
        typical value does, which is 0, and stands in for one residual that it could have zeroed.
        """
        shares = self.freedom(np.arange(len(sizes)))
        is_paid = np.arange(sizes.shape[1]) >= shares[:, None] * sizes.shape[1]
        return np.sum(np.log(sizes + floor) * is_paid, axis=1) / max(sizes.shape[1], 1)

    def leftovers(self, estimate: LowRank, floor: float) -> Leftovers:
        """Describe the residuals, of which those under `floor` count as zero."""
        left, right = self._factors(estimate)
        residuals = (self._values - left @ right.T) * self._seen
        sizes = np.abs(residuals)
        typical = float(np.median(sizes[self._seen])) if self._seen.any() else 0.0
        is_gross = sizes > max(_FARTHEST * typical, floor)
        signs = np.where((sizes > floor) & ~is_gross, residuals, 0) / np.maximum(sizes, floor)
        share = float(is_gross.sum() / max(self._seen.sum(), 1))
        is_hazy = typical > _NOISY
        if not is_hazy:  # What lies along the factors is then only their own small error.
            for basis in (np.linalg.qr(factor)[0] for factor in (left, right)):
                signs = (signs - basis @ (adjoint(basis) @ signs)).T
        return Leftovers(is_hazy, share, _are_correlated(signs, estimate.rank))


def _are_correlated(signs: Numbers, rank: int) -> bool:
    """Test the sum of the squared products between columns against chance (John, 1971)."""
    signs = signs.T if len(signs) < signs.shape[1] else signs
    long, short = signs.shape
    if rank >= short:
        return False
    signs = signs.astype(np.complex64 if np.iscomplexobj(signs) else np.float32)
    products, squares = adjoint(signs) @ signs, np.abs(signs) ** 2
    np.fill_diagonal(products, 0)
    # A fit confines its residuals to `rank` fewer directions, which correlates them too.
    confined = long / (long - rank) + long * rank / (short * (short - rank))
    by_chance = confined * (squared_norm(squares.sum(axis=1)) - squared_norm(squares))
    return squared_norm(products) > (_SLACK + _DEVIATIONS * 2 / short) * by_chance + 1
