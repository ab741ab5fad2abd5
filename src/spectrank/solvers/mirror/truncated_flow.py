"""Mirror descent on real entries, with no rows x columns array.

The dual matrix Z is as sparse as the data. The map shrinks all but its leading values
exponentially, so those are found by Chebyshev-filtered subspace iteration from the directions of
the step before, on Z.T @ Z or, for the entropy, on Z itself.
"""

import math

import numpy as np

from ...checks import Floats
from ...kernels.arrays import on_host, times, to_device_of, weighted
from ...kernels.devices import require_memory
from ...kernels.linalg import eigh, inner, padded_width, qr
from ...lowrank import LowRank
from ...operators.terms.sparse_dual import SparseDual, SparseSensingTerm
from ...spectra import MirrorMap
from ..numerics.factors import extended
from .dual_point import LARGEST
from .flows import Mirror, Point

# The block's first width, and the directions kept beyond the rank. The filter separates only what
# is well above the block's last value, and each direction costs time.
_FIRST_WIDTH, _GUARD = 16, 8
# Limits on one filter. A higher degree wastes products between tests of the error, and a larger
# gain would lose the block's weak directions in rounding.
_MOST_DEGREE, _MOST_AMPLIFICATION = 6, 1e7
# A cap on one step's time. A block that starts warm should need far fewer rounds.
_MOST_ROUNDS = 100
_MOST_FACTOR_ITEMS = 1 << 28  # Numbers in the two factors: 2 GB in float64.
_FACTOR_BYTES = 64  # GPU memory for each number in the factors: room for eight float64 copies.


class TruncatedMirror(Mirror):
    """Mirror descent that keeps only the leading directions of the estimate.

    They come from Chebyshev-filtered subspace iteration (Zhou et al., 2006).
    """

    name = "factored mirror descent"
    data: SparseSensingTerm

    def __init__(
        self, data: SparseSensingTerm, mirror: MirrorMap, truncation: float, seed: int
    ) -> None:
        super().__init__(data, mirror)
        self._truncation, self._rng = truncation, np.random.default_rng(seed)
        self._block: Floats = data.xp.zeros((data.shape[1], 0))
        self._resize(_FIRST_WIDTH)
        self._misfit = 1.0

    def slope_norm(self, residual: Floats) -> float:
        return self.data.sparse_backward(residual).norm

    def moved(self, point: Point, step: float) -> Point | None:
        self._misfit = min(float(np.linalg.norm(point.residual)) / (self.data.norm or 1.0), 1.0)
        return super().moved(point, step)

    def _resize(self, width: int) -> None:
        width = min(padded_width(width), self.data.shape[1])
        if width * sum(self.data.shape) > _MOST_FACTOR_ITEMS:
            raise ValueError(
                f"the estimate needs more than {self._block.shape[1]:,} directions to stay within "
                "truncation; use a smaller beta or alpha, stop sooner, or raise truncation"
            )
        needed = _FACTOR_BYTES * width * sum(self.data.shape)
        require_memory(self.data.xp, needed, f"{width} directions, on top of the entries")
        self._block = extended(self._block, width, self._rng)[:, :width]

    def _times(self, Z: SparseDual, block: Floats) -> Floats:
        return Z.times(block) if self.mirror.needs_psd else Z.transpose_times(Z.times(block))

    def _at(self, nu: Floats) -> Point | None:
        Z, short = self.data.sparse_backward(nu), self.data.shape[1]
        if not math.isfinite(Z.norm):
            return None
        # A direction that the block has lost altogether could never come back.
        nudge = self._rng.standard_normal((short, 1)) / (30 * short**0.5)
        self._block[:, -_GUARD // 2 :] += to_device_of(nu, nudge)
        for count in range(_MOST_ROUNDS):
            block = qr(self._block)[0]
            image = self._times(Z, block)
            theta, rotation = (part[..., ::-1] for part in eigh(inner(block, image)))
            self._block, image = times(block, rotation), times(image, rotation)
            z = theta if self.mirror.needs_psd else np.sqrt(np.maximum(theta, 0))
            if not z[0] < self.mirror.dual(LARGEST):
                return None
            x = self.mirror.primal(z)
            size = max(float(np.linalg.norm(x)), self.data.norm)
            allowed = self._truncation * self._misfit * size / 2
            rank = int(np.count_nonzero(self._tails(Z, z, x) > allowed))
            errors = on_host(np.linalg.norm(image - weighted(self._block, theta), axis=0))
            errors *= self.mirror.slopes(z, z[-1])
            errors /= 1 if self.mirror.needs_psd else np.maximum(z, 1e-300)
            wanted = min(rank + _GUARD + rank // 8, short)
            settled = len(z) == short or not Z.norm or (count and np.linalg.norm(errors) <= allowed)
            if settled and wanted <= len(z):
                break
            self._filter(Z, theta, image)
            if wanted > len(z):
                self._resize(wanted + rank // 4 if rank == len(z) else wanted)
        estimate = self._estimate(Z, z[:rank], x[:rank])
        if padded_width(wanted + _GUARD) < len(z):
            self._resize(wanted + _GUARD)
        return Point(nu, estimate, self.data.y - self.data.forward(estimate))

    def _tails(self, Z: SparseDual, z: Floats, x: Floats) -> Floats:
        """Return, for each k, a bound on the Frobenius norm lost by keeping only k values."""
        by_count = np.sqrt(self.data.shape[1] - np.arange(len(z))) * x
        if self.mirror.needs_psd:
            return by_count
        rest = np.sqrt(np.maximum(Z.norm**2 * (1 + 1e-14) - np.cumsum(z**2) + z**2, 0))
        return np.minimum(by_count, self.mirror.slopes(z, 0.0) * rest)

    def _filter(self, Z: SparseDual, theta: Floats, image: Floats) -> None:
        """Damp the spectrum below the block's. `image` is the product with the block."""
        low = -Z.spectral_bound if self.mirror.needs_psd else 0.0
        high = max(theta[-1], low + 1e-6 * (theta[0] - low), low + 1e-150)
        centre, radius = (high + low) / 2, (high - low) / 2
        growth = math.acosh(max((theta[0] - centre) / radius, 1.001))
        degree = min(int(math.log(_MOST_AMPLIFICATION) / growth), _MOST_DEGREE)
        before, block = self._block, (image - centre * self._block) / radius
        for _ in range(degree - 1):
            before, block = block, (self._times(Z, block) - centre * block) * (2 / radius) - before
        self._block = qr(block)[0]

    def _estimate(self, Z: SparseDual, z: Floats, x: Floats) -> LowRank:
        right = self._block[:, : len(z)].copy()
        if self.mirror.needs_psd:
            return LowRank(right, x, right.T)
        return LowRank(Z.times(right / to_device_of(right, z)), x, right.T)
