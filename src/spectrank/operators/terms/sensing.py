"""The loss for any operator, on matrices that are held whole."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Floats, Numbers
from ...kernels.arrays import contiguous, on_host, to_device
from ...kernels.devices import device_namespace, require_memory
from ...kernels.linalg import adjoint, eigenvalues, squared_norm, svd
from ...kernels.threads import thread_count
from ...losses import SQUARED, Loss
from ...losses.paired import Paired
from ...lowrank import LowRank, decompose, factors_to_device
from ..operator import Operator, checked, on_device, require_square
from .misfit import Misfit, working_unit
from .term import DataTerm

MOST_CELLS = 1 << 26  # One float64 matrix of this size takes 512 MB, and a solve holds many.
_MOST_STACKED = 1 << 25  # Numbers in `stack`, or in its Gram matrix: 256 MB in float64.
_THREADED_CELLS, _THREADED_STACK = 1 << 15, 1 << 19  # Below these, BLAS's threads only cost.
# Imaginary parts below this fraction of the largest measurement are taken for rounding.
_ROUNDING = 1e-10
# About the most arrays of each kind that an algorithm holds at once, with workspace.
_MATRICES, _VECTORS = 20, 16


class SensingTerm(DataTerm):
    """A real-linear map from the domain's span to `len(y)` real numbers.

    A complex measurement counts as two, and the adjoint lands in the domain, so solvers need not
    ask whether the problem is complex or Hermitian.
    """

    def __init__(
        self,
        op: Operator,
        y: ArrayLike,
        domain: str | None = None,
        *,
        is_complex: bool = False,
        device: str = "cpu",
        loss: Loss = SQUARED,
        weights: Floats | None = None,
    ) -> None:
        """Take positive `weights`. Only the convex solvers heed them, or the `loss`."""
        y = checked(op).per_measurement("y", y)
        self.op, self.domain = op, domain or op.domain
        self.device, self.xp = device, device_namespace(device)
        self.hermitian = self.domain != "general"
        if self.hermitian:
            require_square(op.shape, f"domain={self.domain!r}")
        self.shape = max(op.shape), min(op.shape)
        self.cells, self.is_transposed = op.shape[0] * op.shape[1], op.shape[0] < op.shape[1]
        self.size, self.unit = op.size, working_unit(loss, checks.summable("y", y))

        imaginary = np.abs(y.imag) > _ROUNDING * self.unit
        complex_map = is_complex or op.is_complex or bool(imaginary.any())
        self.dtype = complex if complex_map and not op.real else float
        self._paired = op.is_complex or self.dtype is complex
        if self._paired and self.hermitian and op.self_adjoint:
            self._paired = False
        if imaginary.any() and not self._paired:
            at = np.argmax(imaginary)
            raise ValueError(
                f"y[{at}] is {y[at]:g}, but these measurements of a "
                f"{'real' if op.real else 'Hermitian'} matrix are real"
            )
        self.y = self._as_reals(to_device(self.xp, y / self.unit))
        if weights is not None:
            self.weight_unit = float(weights.mean())
            weights = to_device(self.xp, np.repeat(weights / self.weight_unit, 1 + self._paired))
        self.misfit = Misfit(loss.rescaled(self.unit), self.y, weights)
        self.is_quadratic = self.misfit.is_quadratic
        if self._paired and not self.is_quadratic:
            loss.check_complex(f"those of {op} are complex")
            self.misfit = Misfit(Paired(self.misfit.loss), self.y, weights)
        steps, precisions = self.misfit.squares(np.zeros_like(self.y))
        self.norm = float(np.linalg.norm(steps * np.sqrt(precisions)))
        stored = op.matrices()
        if self.cells >= _THREADED_CELLS or (stored is not None and stored.size >= _THREADED_STACK):
            self.blas_threads = thread_count()

    @cached_property
    def _map(self) -> Operator:
        return on_device(self.op, self.xp)

    def for_other(self, op: Operator, y: ArrayLike) -> "SensingTerm":
        """Return the term for other measurements of the same matrix."""
        return SensingTerm(op, y, self.domain, is_complex=self.dtype is complex, device=self.device)

    @property
    def kind_of_matrix(self) -> str:
        """The domain in words, such as "real Hermitian matrix", for use in a message."""
        kind = {"psd": "positive semidefinite ", "hermitian": "Hermitian "}.get(self.domain, "")
        return f"{'real ' if self.op.real else ''}{kind}matrix"

    def require_whole(self, remedy: str) -> None:
        """Refuse a matrix that is too large to hold."""
        if self.cells > MOST_CELLS:
            raise ValueError(
                f"this route holds the whole {self.op.shape[0]:,} x {self.op.shape[1]:,} matrix, "
                f"which is past its limit of {MOST_CELLS:,} cells; {remedy}"
            )
        held = _MATRICES * self.cells * np.dtype(self.dtype).itemsize + _VECTORS * self.y.nbytes
        require_memory(self.xp, held, f"a solve, on top of {self._map}")

    def _as_reals(self, values: Numbers) -> Floats:
        return contiguous(values, complex).view(float) if self._paired else values.real

    def projected(self, matrix: Numbers) -> Numbers:
        """Return the nearest matrix in the domain's span, to one or to each in a stack."""
        matrix = matrix.real if self.dtype is float else matrix.astype(complex, copy=False)
        return (matrix + adjoint(matrix)) / 2 if self.hermitian else matrix

    def forward(self, W: Numbers | LowRank) -> Floats:
        """Return A(W) as real numbers, for a working matrix W."""
        W = W.T if self.is_transposed else W
        measure = self._map.forward_factored(W) if isinstance(W, LowRank) else self._map.forward(W)
        return self._as_reals(measure)

    def backward(self, r: Floats) -> Numbers:
        """Return A*(r) as a working matrix in the domain's span."""
        matrix = self._map.backward(contiguous(r).view(complex) if self._paired else r)
        return contiguous(self.projected(matrix.T if self.is_transposed else matrix))

    def decomposed(self, matrix: Numbers) -> LowRank:
        """Return the thin SVD or, for a Hermitian domain, the signed eigendecomposition."""
        return decompose(matrix, self.hermitian)

    def strengths(self, values: Floats) -> Floats:
        """Return the sizes of signed values, with 0 for a negative one if the domain is "psd"."""
        return np.maximum(values, 0) if self.domain == "psd" else np.abs(values)

    def dual_spectrum(self, matrix: Numbers) -> Floats:
        """Return the dual spectrum for a conjugate: the `strengths` of `matrix`, descending."""
        values = eigenvalues(matrix) if self.hermitian else svd(matrix, compute_uv=False)
        return np.sort(self.strengths(values))[::-1]

    @cached_property
    def mean_square(self) -> float:
        """An estimate of the mean of |A_i|^2, from one random probe."""
        signs = to_device(self.xp, np.random.default_rng(0).standard_normal(len(self.y)))
        probe = squared_norm(self.backward(signs)) / squared_norm(signs)
        if not np.isfinite(probe):
            raise ValueError(f"{self.op} returned values that are not finite")
        return probe or 1.0

    def mean_square_spectral_norm(self) -> float:
        """Return the L of the step bound. A complex measurement counts for both its parts."""
        return float(np.sum(self.op.spectral_norms() ** 2)) * len(self.y) / self.size**2

    @property
    def can_stack(self) -> bool:
        """This says whether `stack` and its Gram matrix are small enough to form."""
        return len(self.y) * self.cells <= _MOST_STACKED and len(self.y) ** 2 <= _MOST_STACKED

    @cached_property
    def stack(self) -> Numbers:
        """The matrices A_i, as `backward` of each unit vector: shape (len(y), *shape)."""
        stored = self._map.matrices()
        if stored is None or self._paired:
            picks = (self.xp.eye(1, len(self.y), at)[0] for at in range(len(self.y)))
            return np.stack([self.backward(pick) for pick in picks])
        return contiguous(self.projected(stored.mT if self.is_transposed else stored))

    @property
    def product_cost(self) -> float:
        """This is about the cost of `forward` and `backward`, in BLAS multiply-adds."""
        stored = self.op.matrices()
        return 1e6 + 100 * self.cells + (0 if stored is None else 16 * stored.size)

    def loss(self, left: Numbers, right: Numbers) -> float:
        W = LowRank(left, np.ones(left.shape[1]), right.T)
        return self.misfit.value(self.forward(W))

    def along(self, W: LowRank) -> tuple[Floats, Floats]:
        directions = (LowRank(W.U[:, k, None], np.ones(1), W.Vt[k, None]) for k in range(W.rank))
        images = np.stack([self.forward(direction) for direction in directions])
        steps, precisions = self.misfit.squares(to_device(self.xp, W.s) @ images)
        weighted = images * precisions
        return on_host(weighted @ images.T), on_host(weighted @ steps)

    def first_descent(self) -> Numbers:
        """Return the negative gradient at W = 0, which is A*(y) under plain squared error."""
        return self.backward(self.misfit.residual(np.zeros_like(self.y)))

    def to_working(self, estimate: LowRank) -> LowRank:
        scaled = LowRank(estimate.U, estimate.s / self.unit, estimate.Vt)
        working = factors_to_device(scaled, self.xp)
        return working.T if self.is_transposed else working

    def from_working(self, estimate: LowRank) -> LowRank:
        restored = factors_to_device(LowRank(estimate.U, estimate.s * self.unit, estimate.Vt), np)
        return restored.T if self.is_transposed else restored
