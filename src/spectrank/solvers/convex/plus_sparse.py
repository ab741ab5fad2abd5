"""Low rank plus sparse from any operator, with a duality gap (Otazo, Candès and Sodickson, 2015).

It minimises |y - A(L + S)|^2 / 2 + penalty(L) + sparsity |T S|_1, for a unitary T. The loss sees
only W = L + S, so this is proximal gradient on W. Each prox is one sweep over S and L.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from ...checks import Floats, Numbers
from ...kernels.arrays import is_on_gpu, on_host, soft_threshold
from ...lowrank import LowRank
from ...operators import SensingTerm
from ...operators.terms.misfit import DualValue
from ...spectra import Penalty
from .certificate import Conjugate, Figures
from .dense_proximal import DenseProximal
from .working_penalty import WorkingPenalty

TRANSFORMS = (None, "fourier")
_ROUNDING = 1e-14  # The relative error allowed for a transform.


@dataclass(frozen=True)
class SparseBasis:
    """The unitary T: the identity, or Fourier's transform along each of the caller's rows."""

    data: SensingTerm
    transform: str | None

    def analyse(self, matrix: Numbers) -> Numbers:
        """Return T of a working matrix."""
        return self._along_rows("fft", matrix) if self.transform else matrix

    def synthesise(self, coefficients: Numbers) -> Numbers:
        """Return the working matrix that has these coefficients."""
        if not self.transform:
            return coefficients
        return self.data.projected(self._along_rows("ifft", coefficients))

    def _along_rows(self, name: str, matrix: Numbers) -> Numbers:
        transform = getattr(np.fft if is_on_gpu(matrix) else scipy.fft, name)
        return transform(matrix, axis=0 if self.data.is_transposed else 1, norm="ortho")

    def largest(self, matrix: Numbers) -> float:
        """Return max |T matrix|, the dual norm of the sparse part's."""
        return float(np.abs(self.analyse(matrix)).max())


class _WithinBox(NamedTuple):
    """A penalty's conjugate, where the sparse part allows a dual point only up to `most` times."""

    penalty: Penalty
    most: float

    def conjugate(self, u: ArrayLike) -> float:
        return self.penalty.conjugate(u)

    def dual_scale(self, u: ArrayLike) -> float:
        return min(self.penalty.dual_scale(u), self.most)


class PlusSparse(DenseProximal):
    """`DenseProximal` on the sum of its low-rank iterate and a sparse matrix.

    Set `sparsity`, in the caller's units, before each solve.
    """

    name = "proximal plus sparse"
    sparsity = math.inf

    def __init__(self, basis: SparseBasis, rng: np.random.Generator) -> None:
        data, self._basis = basis.data, basis
        self._sparse = data.xp.zeros(data.shape, data.dtype)
        self._low = self._low_before = self._low_ahead = self._sparse
        self._sparse_norm, self._objective = 0.0, math.inf
        super().__init__(data, data.to_working(LowRank.zeros(data.op.shape)), rng)

    @property
    def sparse(self) -> Numbers:
        """This is the sparse part in the caller's shape and units, on the host."""
        matrix = on_host(self._sparse) * self.data.unit
        return matrix.T if self.data.is_transposed else matrix

    @property
    def _level(self) -> float:
        return self.sparsity / self.data.unit / self.data.weight_unit

    def _figures(self, penalty: Penalty, fitted: Floats, dual: DualValue) -> Figures:
        figures = super()._figures(penalty, fitted, dual)
        return figures._replace(objective=figures.objective + self._level * self._sparse_norm)

    def _conjugate(self, penalty: Penalty, slope: Numbers) -> Conjugate:
        largest = self._basis.largest(slope) * (1 + _ROUNDING)
        return _WithinBox(penalty, self._level / largest if largest else 1.0)

    def _whole(self) -> tuple[Numbers, Floats]:
        W = self._low + self._sparse
        return W, self.data.forward(W)

    def _shrink(self, target: Numbers, step: float, working: WorkingPenalty, limit: int) -> None:
        level = step * working.boost * self._level
        self._fit_sparse(target - self._low_ahead, level)
        super()._shrink(target - self._sparse, step, working, limit)
        self._low = self._current.to_dense()
        self._sparse_norm = float(np.abs(self._fit_sparse(target - self._low, level)).sum())

    def _fit_sparse(self, rest: Numbers, level: float) -> Numbers:
        """Make the sparse part the prox at `rest`, and return its coefficients."""
        coefficients = soft_threshold(self._basis.analyse(rest), level)
        self._sparse = self._basis.synthesise(coefficients)
        return coefficients

    def _has_overshot(self, move: Numbers, stride: Numbers, objective: float) -> bool:
        # A step with no momentum always descends, so restarting on a rise ensures convergence.
        before, self._objective = self._objective, objective
        return objective > before

    def _lean(self, momentum: float) -> None:
        self._low_ahead = self._low + momentum * (self._low - self._low_before)
        self._low_before = self._low
