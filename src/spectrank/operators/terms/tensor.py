"""The loss for any operator, on tensors that are held whole."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Floats, Numbers
from ...kernels.arrays import contiguous, to_device
from ...kernels.devices import device_namespace, require_memory
from ...kernels.linalg import squared_norm, svd
from ..entries import Entries
from ..operator import Operator, checked, on_device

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
    """The loss (1/2)|y - A(W)|^2 on a tensor, in units where the largest of `y` is 1."""

    def __init__(self, op: Operator, y: ArrayLike, device: str = "cpu") -> None:
        y = checked(op, tensors=True).per_measurement("y", y)
        if op.domain != "general":
            raise ValueError(f"mode_weights need domain='general', got {op.domain!r}")
        check_tensor_size(op.shape)
        self.xp, self.shape = device_namespace(device), op.shape
        self.unit = checks.summable("y", y) or 1.0
        self.dtype = complex if (op.is_complex or np.iscomplexobj(y)) and not op.real else float
        held = (_TENSORS + len(op.shape)) * math.prod(op.shape) * np.dtype(self.dtype).itemsize
        self.op = on_device(op, self.xp)
        require_memory(self.xp, held + 6 * y.nbytes, f"a solve, on top of {op}")
        self.y = to_device(self.xp, y / self.unit)

    def backward(self, r: Numbers) -> Numbers:
        """Return A*(r) as a contiguous tensor, which is real if W is."""
        image = self.op.backward(r)
        return contiguous(image.real if self.dtype is float else image, self.dtype)

    def residual(self, W: Numbers) -> Numbers:
        return self.y - self.op.forward(W)

    @cached_property
    def curvature(self) -> float:
        """A typical non-zero eigenvalue of A*A."""
        gradient = self.backward(self.y)
        size = squared_norm(self.op.forward(gradient)) / (squared_norm(gradient) or 1.0)
        if not math.isfinite(size):
            raise ValueError(f"{self.op} returned values that are not finite")
        return size or 1.0

    def move_to_nearest(self, centre: Numbers, weight: float, last: Numbers) -> None:
        """Move `centre` to the W that minimises the loss plus (weight / 2)|W - centre|^2.

        `last` is the previous answer, from which a solve that is not direct sets out.
        """
        if isinstance(self.op, Entries):
            cells, counts, sums = self._tallies
            flat = centre.reshape(-1)
            flat[cells] = (weight * flat[cells] + sums) / (weight + counts)
        elif self._factors is not None:
            U, s, Vt = self._factors
            move = (s / (s**2 + weight) * (self.residual(centre) @ U)) @ Vt
            centre += move.reshape(self.shape)
        else:
            self._conjugate_gradients(centre, weight, last)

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

    def _conjugate_gradients(self, W: Numbers, weight: float, last: Numbers) -> None:
        remainder = self.backward(self.residual(last)) + weight * (W - last)
        W[...], direction, size = last, remainder, squared_norm(remainder)
        target = _REDUCTION**2 * size
        for _ in range(_MOST_PRODUCTS):
            if size <= target:
                break
            image = self.backward(self.op.forward(direction)) + weight * direction
            step = size / float(np.vdot(direction, image).real)
            W += step * direction
            remainder = remainder - step * image
            size, previous = squared_norm(remainder), size
            direction = remainder + size / previous * direction
