"""The prox of a spectral penalty at a dense matrix that changes little from one call to the next.

Only the values above the threshold matter, so a large matrix gets one step of subspace iteration
from the directions of the call before. That becomes exact as the iteration around it settles.
"""

from collections.abc import Callable

import numpy as np

from ...checks import Floats, Numbers
from ...kernels.arrays import to_device_of, weighted
from ...kernels.linalg import adjoint, eigh, svd
from ...lowrank import LowRank, decompose

# Up to this short side, a full decomposition costs little more than a partial one.
_WHOLE_SIDE = 32
# Directions beyond the rank. More speed up subspace iteration, but make each call dearer.
_SPARE = 6


class Shrinker:
    """Singular value thresholding (Cai, Candès and Shen, 2010), for any spectral prox.

    The subspace step is warm-started (compare Halko, Martinsson and Tropp, 2011).
    """

    def __init__(self, domain: str, rng: np.random.Generator, directions: Numbers) -> None:
        self._rng, self._is_psd, self._is_hermitian = rng, domain == "psd", domain != "general"
        self._block, self._width = directions, directions.shape[1] + 2 * _SPARE
        self.crowded = False
        """This says whether the last result may lack directions for want of room."""

    def widen(self, kept: Numbers, directions: Numbers) -> None:
        """Start the next call from the right singular directions `kept` and `directions`."""
        self._block = np.hstack([kept, directions])
        self._width = self._block.shape[1] + _SPARE

    def shrunk(self, matrix: Numbers, prox: Callable[[Floats], Floats], rank_limit: int) -> LowRank:
        """Return `matrix` with `prox` applied to its singular values, as a thin SVD."""
        short, width = min(matrix.shape), min(self._width, rank_limit + _SPARE)
        whole = short <= _WHOLE_SIDE or (4 if self._is_hermitian else 2) * width > short
        parts = decompose(matrix, self._is_hermitian) if whole else self._leading(matrix, width)
        allowed = parts.s if self._is_psd else np.abs(parts.s)
        order = np.argsort(-allowed, kind="stable")
        s = prox(np.maximum(allowed[order[:rank_limit]], 0))
        rank = int(np.count_nonzero(s))
        self.crowded = not whole and rank + 2 > width
        self._width = rank + _SPARE + rank // (2 if self.crowded else 8)
        self._block = adjoint(parts.Vt[order[: self._width]])
        live = order[:rank]
        Vt = weighted(parts.Vt[live].T, np.sign(parts.s[live])).T
        return LowRank(parts.U[:, live], s[:rank], Vt)

    def _leading(self, matrix: Numbers, width: int) -> LowRank:
        block = self._block[:, :width]
        if block.shape[1] < width:
            fresh = self._rng.standard_normal((len(block), width - block.shape[1]))
            block = np.hstack([block, adjoint(matrix) @ (matrix @ to_device_of(matrix, fresh))])
        if not self._is_hermitian:
            columns = np.linalg.qr(matrix @ block)[0]
            right, s, mixing = svd(adjoint(matrix) @ columns)
            return LowRank(columns @ adjoint(mixing), s, adjoint(right))
        # The block stays in the search space, or strong negative values would crowd it out.
        basis = np.linalg.qr(np.hstack([block, matrix @ block]))[0]
        values, mixing = eigh(adjoint(basis) @ matrix @ basis)
        vectors = basis @ mixing
        return LowRank(vectors, values, adjoint(vectors))
