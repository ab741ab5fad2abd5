"""The matrix that a mirror map makes of the multipliers nu, and how it changes with them."""

from functools import cached_property

import numpy as np

from ...checks import Floats, Numbers
from ...kernels.arrays import contiguous, to_device_of
from ...kernels.linalg import adjoint
from ...lowrank import LowRank
from ...operators import SensingTerm
from ...spectra import MirrorMap

# The estimate's values may reach this multiple of the largest measurement. Their squares can then
# still be summed in float64.
LARGEST = 1e120
# Numbers in each chunk of the Hessian's work: 1 MB, so that temporaries stay small.
_CHUNK_ITEMS = 1 << 17


class DualPoint:
    """The dual matrix Z = A*(nu) and the estimate X = F(Z), from one decomposition."""

    def __init__(self, data: SensingTerm, mirror: MirrorMap, nu: Floats) -> None:
        self._data, self._mirror, self.nu = data, mirror, nu
        self._parts = data.decomposed(data.backward(nu))
        self.z = self._parts.s
        self.top = float(data.strengths(self.z).max())

    @property
    def overflows(self) -> bool:
        """This says whether X would be too large. Check it before exponentiating."""
        return not self.top < self._mirror.dual(LARGEST)

    @cached_property
    def estimate(self) -> LowRank:
        """The matrix X, whose values have the signs and the order of `z`."""
        return LowRank(self._parts.U, self._mirror.primal(self.z), self._parts.Vt)

    @cached_property
    def residual(self) -> Floats:
        """The residual y - A(X)."""
        return self._data.y - self._data.forward(self.estimate.to_dense())

    @cached_property
    def _slopes(self) -> tuple[Floats, ...]:
        """The derivative's eigenvalues: on Hermitian parts, skew parts, and outside the span."""
        z, slopes = self.z, self._mirror.slopes
        parts = [slopes(z[:, None], z)]
        if not self._data.hermitian:
            parts += slopes(z[:, None], -z), slopes(z, 0.0)
        return tuple(to_device_of(self.nu, part) for part in parts)

    def _weighted(self, H: Numbers, weights: tuple[Floats, ...]) -> Numbers:
        """Return (the derivative along H) @ V, as if its eigenvalues were `weights`."""
        U, turned = self._parts.U, H @ adjoint(self._parts.Vt)
        core = adjoint(U) @ turned
        if self._data.hermitian:
            return U @ (weights[0] * core)
        even, odd, outside = weights
        inside = (even + odd) / 2 * core + (even - odd) / 2 * adjoint(core)
        if len(U) == len(self.z):
            return U @ inside
        return U @ (inside - core * outside) + turned * outside

    def hessian_times(self, v: Floats) -> Floats:
        """Return the product of `v` with the Jacobian of nu -> A(X), the dual's Hessian."""
        change = self._weighted(self._data.backward(v), self._slopes) @ self._parts.Vt
        return self._data.forward(change)

    def hessian(self) -> Floats:
        """Form the Hessian: the Gram matrix of the A_i, each weighted by the derivative's root."""
        stack, roots = self._data.stack, tuple(map(np.sqrt, self._slopes))
        length = max(1, _CHUNK_ITEMS // self._data.cells)
        chunks = (stack[start : start + length] for start in range(0, len(stack), length))
        if self._data.hermitian:
            U, (rows, cols) = self._parts.U, np.triu_indices(len(self.z))
            weights = roots[0][rows, cols] * to_device_of(U, np.where(rows == cols, 1, np.sqrt(2)))
            cores = ((adjoint(U) @ chunk @ U).reshape(len(chunk), -1) for chunk in chunks)
            upper = to_device_of(U, rows * len(U) + cols)
            parts = [core.take(upper, axis=1) * weights for core in cores]
        else:
            parts = [self._weighted(chunk, roots) for chunk in chunks]
        features = contiguous(np.concatenate(parts)).reshape(len(stack), -1).view(float)
        return features @ features.T
