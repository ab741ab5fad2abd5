"""The loss for any operator, on tensors that are held whole."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Floats, Numbers
from ...kernels.arrays import contiguous, to_device
from ...kernels.devices import device_namespace, require_memory
from ...kernels.linalg import conjugate_gradients, squared_norm, svd
from ...losses import SQUARED, Loss
from ..entries import Entries
from ..operator import Operator, on_device
from .choice import observed_part
from .misfit import Misfit, working_unit

# One float64 tensor of this size takes 2 GB, and a solve holds more than a dozen.
MOST_CELLS = 1 << 28
_MOST_FACTORED = 1 << 23  # Numbers in a stored operator whose SVD is worth its cost.
_TENSORS = 12  # About the most that a solve holds at once, beside one for each mode.
# Conjugate gradients stop after this many products, or once their residual has fallen by this
# factor. They start from the last answer, so a loose solve still improves as ADMM settles.
_MOST_PRODUCTS, _REDUCTION = 200, 1e-3


def check_tensor_size(shape: tuple[int, ...]) -> None:
    """Refuse a tensor that is too large to hold whole."""
    if math.prod(shape) > MOST_CELLS:
        raise ValueError(
            f"a tensor is held whole, and one of shape {shape} is past the limit of "
            f"{MOST_CELLS:,} cells"
        )


class TensorTerm:
    """The sum of weights * loss(A(W), y) on a tensor, in the working units of a `DataTerm`."""

    def __init__(
        self,
        op: Operator,
        y: ArrayLike,
        device: str = "cpu",
        loss: Loss = SQUARED,
        weights: ArrayLike | None = None,
    ) -> None:
        op, y, weights = observed_part(op, y, loss, weights)
        if op.domain != "general":
            raise ValueError(f"mode_weights need domain='general', got {op.domain!r}")
        check_tensor_size(op.shape)
        self.xp, self.shape = device_namespace(device), op.shape
        self.unit, self.weight_unit = working_unit(loss, checks.summable("y", y)), 1.0
        self.dtype = complex if (op.is_complex or np.iscomplexobj(y)) and not op.real else float
        held = (_TENSORS + len(op.shape)) * math.prod(op.shape) * np.dtype(self.dtype).itemsize
        self.op = on_device(op, self.xp)
        require_memory(self.xp, held + 6 * y.nbytes, f"a solve, on top of {op}")
        self.y = to_device(self.xp, y / self.unit)
        if weights is not None:
            self.weight_unit = float(weights.mean())
            weights = to_device(self.xp, weights / self.weight_unit)
        self.misfit = Misfit(loss.rescaled(self.unit), self.y, weights)
        if op.is_complex:
            loss.check_complex(f"those of {op} are complex")
        self.objective_unit = self.unit**2 * self.weight_unit
        steps, precisions = self.misfit.squares(np.zeros_like(self.y))
        self.norm = math.sqrt(squared_norm(steps * np.sqrt(precisions)))

    def backward(self, r: Numbers) -> Numbers:
        """Return A*(r) as a contiguous tensor, which is real if W is."""
        image = self.op.backward(r)
        return contiguous(image.real if self.dtype is float else image, self.dtype)

    def first_descent(self) -> Numbers:
        """Return the negative gradient at W = 0, which is A*(y) under plain squared error."""
        return self.backward(self.misfit.residual(np.zeros_like(self.y)))

    @cached_property
    def curvature(self) -> float:
        """A typical non-zero eigenvalue of the loss's Hessian at W = 0."""
        gradient, precisions = self.first_descent(), self.misfit.squares(np.zeros_like(self.y))[1]
        image = self.op.forward(gradient) * np.sqrt(precisions)
        size = squared_norm(image) / (squared_norm(gradient) or 1.0)
        if not math.isfinite(size):
            raise ValueError(f"{self.op} returned values that are not finite")
        return size or 1.0

    def move_to_nearest(self, centre: Numbers, weight: float, last: Numbers) -> None:
        """Move `centre` to the W that minimises the loss plus (weight / 2)|W - centre|^2.

        `last` is the previous answer, from which a solve that is not direct sets out.
        """
        is_plain = self.misfit.is_quadratic and self.misfit.weights is None
        if is_plain and isinstance(self.op, Entries):
            cells, counts, sums = self._tallies
            flat = centre.reshape(-1)
            flat[cells] = (weight * flat[cells] + sums) / (weight + counts)
        elif is_plain and self._factors is not None:
            U, s, Vt = self._factors
            move = (s / (s**2 + weight) * ((self.y - self.op.forward(centre)) @ U)) @ Vt
            centre += move.reshape(self.shape)
        else:
            centre[...] = self._reweighted_step(centre, weight, last)

    @cached_property
    def _tallies(self) -> tuple[Numbers, Numbers | int, Numbers]:
        """The distinct cells, how often each was measured, and the sum of its values."""
        assert isinstance(self.op, Entries)
        cells = self.op.flat_positions()
        if (cells[1:] > cells[:-1]).all():
            return cells, 1, self.y.real if self.dtype is float else self.y
        cells, counts = np.unique(cells, return_counts=True)
        return cells, counts, self.backward(self.y).take(cells)

    @cached_property
    def _factors(self) -> tuple[Floats, Floats, Floats] | None:
        stored = self.op.matrices()
        if stored is None or stored.size > _MOST_FACTORED or self.op.is_complex:
            return None
        U, s, Vt = svd(stored.reshape(len(stored), -1))
        return U, to_device(self.xp, s), Vt

    def _reweighted_step(self, centre: Numbers, weight: float, last: Numbers) -> Numbers:
        """Minimise the squares that stand in for the loss at `last`, and go back if it rises."""
        z = self.op.forward(last)
        steps, precisions = self.misfit.squares(z)
        descent = self.backward(precisions * steps) + weight * (centre - last)

        def multiply(W: Numbers) -> Numbers:
            return self.backward(precisions * self.op.forward(W)) + weight * W

        if isinstance(self.op, Entries):
            move = descent / (self.backward(precisions) + weight)
        else:
            move = conjugate_gradients(multiply, descent, _REDUCTION, _MOST_PRODUCTS)
        if self.misfit.is_quadratic:
            return last + move
        image, length = self.op.forward(move), 1.0
        slope, ridge = float(np.vdot(descent, move).real), weight * squared_norm(move)
        # The slope at the far end is known without the cancellation in a difference of losses.
        while length > 1e-9:
            if self.misfit.rise(z, z + length * image) / length + length * ridge <= 1.5 * slope:
                break
            length /= 2
        return last + length * move
