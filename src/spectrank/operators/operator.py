"""The base class of operators: linear maps from matrices or tensors to their measurements."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats, Integers, Mask, Numbers
from ..kernels.arrays import Namespace, namespace, on_host, to_device
from ..kernels.devices import device_namespace, require_memory
from ..lowrank import LowRank, factors_to_device
from ..tucker import Tucker

DOMAINS = ("general", "hermitian", "psd")
# Imaginary parts below this fraction of the real ones are rounding in long float64 sums.
_ROUNDING = 1e-12


class Operator(ABC):
    """A linear map A from matrices or tensors of `shape` to vectors of `size` measurements.

    A subclass sets `shape` and `size`, and defines `forward` and `backward`. They are adjoint under
    the inner product Re sum(conj(X) * Y), and must take complex input if the data may be complex.
    """

    shape: tuple[Any, ...]
    size: int
    domain = "general"
    """Solvers look for W among "general", "hermitian" or "psd" matrices."""
    is_complex = False
    """This says whether a real W can give complex measurements."""
    real = False
    """This says whether W is known to be real, even where the measurements are not."""
    self_adjoint = False
    """This says whether every Hermitian W gives real measurements."""
    device_arrays: tuple[str, ...] | None = None
    """These name the arrays that `forward` and `backward` use, for `device="cuda"`.

    A copy of the operator gets them as CuPy arrays, and is then given CuPy arrays to work on. None
    means that the operator runs only on the CPU.
    """
    _inner_operators: tuple[str, ...] = ()
    """The names of the attributes that hold other operators, which move to a GPU with this one."""

    @abstractmethod
    def forward(self, W: Numbers) -> Numbers:
        """Return A(W) for an array, unchecked."""

    @abstractmethod
    def backward(self, r: Numbers) -> Numbers:
        """Return A*(r) as an array, unchecked."""

    def forward_factored(self, W: LowRank) -> Numbers:
        """Return A(W), unchecked. Override it where the factors save work."""
        return self.forward(W.to_dense())

    def apply(self, W: ArrayLike | LowRank | Tucker) -> Numbers:
        """Return A(W). A self-adjoint operator gives real values for a Hermitian `W`."""
        W = W.to_dense() if isinstance(W, Tucker) else W
        matrix = W if isinstance(W, LowRank) else np.asarray(W)
        if matrix.shape != self.shape:
            raise ValueError(f"W has shape {matrix.shape}, but the operator acts on {self.shape}")
        y = self.forward_factored(matrix) if isinstance(matrix, LowRank) else self.forward(matrix)
        return self._real_if_hermitian(y)

    def _real_if_hermitian(self, y: Numbers) -> Numbers:
        if self.self_adjoint and np.abs(y.imag).max() <= _ROUNDING * np.abs(y.real).max():
            return y.real.copy()
        return y

    def adjoint(self, r: ArrayLike) -> Any:
        """Return A*(r), as something that multiplies like a matrix, or as an array for a tensor."""
        return self.backward(self.per_measurement("r", r))

    def per_measurement(self, name: str, values: ArrayLike) -> Numbers:
        """Return `values`, checked to hold one finite number for each measurement."""
        values = checks.finite_array(name, values, 1)
        if len(values) != self.size:
            raise ValueError(
                f"{name} has length {len(values)}, but there are {self.size} measurements"
            )
        return values

    def matrices(self) -> Numbers | None:
        """Return the A_i with y_i = sum(conj(A_i) * W), stacked, if they are stored anyway."""
        return None

    def spectral_norms(self) -> Floats:
        """Return the top singular value of each A_i."""
        picks = (np.eye(1, self.size, at)[0] for at in range(self.size))
        return np.array([np.linalg.norm(self.backward(pick), 2) for pick in picks])

    def subset(self, keep: Mask) -> "Operator":
        """Return the operator that makes only the measurements marked in `keep`."""
        return _Subset(self, keep)

    def shuffled_parts(self, count: int, seed: int) -> Integers:
        """Return which of `count` random parts of about equal size each measurement is in."""
        return np.random.default_rng(seed).permutation(self.size) * count // self.size

    def _moved(self, xp: Namespace) -> "Operator":
        """Return a copy whose `device_arrays` are in the namespace `xp`."""
        if self.device_arrays is None:
            raise ValueError(
                f"{type(self).__name__} runs only on the CPU, since it names no device_arrays; "
                "use device='cpu'"
            )
        # Two names for one array stay so.
        arrays = {id(getattr(self, name)): getattr(self, name) for name in self.device_arrays}
        require_memory(xp, sum(array.nbytes for array in arrays.values()), str(self))
        arrays, twin = {key: to_device(xp, array) for key, array in arrays.items()}, copy(self)
        for name in self.device_arrays:
            setattr(twin, name, arrays[id(getattr(self, name))])
        for name in self._inner_operators:
            setattr(twin, name, on_device(getattr(self, name), xp))
        return twin

    def _restrict(self, domain: str, real: bool = False) -> None:
        self.domain = checks.choice("domain", domain, DOMAINS)
        self.real = checks.flag("real", real)
        if domain != "general":
            require_square(self.shape, f"domain={domain!r}")

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        return f"{type(self).__name__}({self.size} measurements of {shape}, {self.domain})"


class Wrapper(Operator):
    """An operator that passes another's measurements through a real linear map."""

    _inner_operators = ("base",)

    def __init__(self, base: Operator) -> None:
        self.base, self.shape, self.size = base, base.shape, base.size
        self.domain, self.real = base.domain, base.real
        self.is_complex, self.self_adjoint = base.is_complex, base.self_adjoint

    @abstractmethod
    def _after(self, y: Numbers) -> Numbers:
        """Apply the linear map to the base operator's measurements."""

    def forward(self, W: Numbers) -> Numbers:
        return self._after(self.base.forward(W))

    def forward_factored(self, W: LowRank) -> Numbers:
        return self._after(self.base.forward_factored(W))


class _Subset(Wrapper):
    """The measurements of `base` that are marked in `keep`."""

    device_arrays = ("_kept",)

    def __init__(self, base: Operator, keep: Mask) -> None:
        super().__init__(base)
        self._kept = np.flatnonzero(keep)
        self.size = len(self._kept)

    def _after(self, y: Numbers) -> Numbers:
        return y[self._kept]

    def backward(self, r: Numbers) -> Numbers:
        whole = namespace(r).zeros(self.base.size, r.dtype)
        whole[self._kept] = r
        return self.base.backward(whole)

    def spectral_norms(self) -> Floats:
        return self.base.spectral_norms()[self._kept]


_twins: WeakValueDictionary[int, Operator] = WeakValueDictionary()
"""The copies in use, so that the folds of one problem share its arrays on the GPU too."""


def on_device(op: Operator, xp: Namespace) -> Operator:
    """Return `op`, or a copy whose `forward`, `backward` and `matrices` work on a GPU."""
    if xp is np:
        return op
    if (twin := _twins.get(id(op))) is None:
        twin = _twins[id(op)] = op._moved(xp)
        vars(twin)["_original"] = op  # So that no other operator can take its id.
    return twin


def measured(op: Operator, W: LowRank, device: str) -> Numbers:
    """Return `op.apply(W)`, computed on `device`."""
    xp = device_namespace(device)
    y = on_device(op, xp).forward_factored(factors_to_device(W, xp))
    return op._real_if_hermitian(on_host(y))


def checked(op: object, *, tensors: bool = False) -> Operator:
    """Return `op`, which must be an operator, and on matrices unless `tensors` is set."""
    if not isinstance(op, Operator):
        raise TypeError(f"op must be an operator such as Entries or Dense, got {type(op).__name__}")
    if len(op.shape) > 2 and not tensors:
        raise ValueError(
            f"this works on matrices, but the operator acts on a tensor of shape {op.shape}; use "
            "solve or TensorImputer"
        )
    return op


def require_square(shape: tuple[int, ...], what: str) -> None:
    """Raise `ValueError`, naming `what` as the cause, unless `shape` is that of a square matrix."""
    if len(shape) > 2:
        raise ValueError(f"{what} works on Hermitian matrices, not on a tensor of shape {shape}")
    if shape[0] != shape[1]:
        raise ValueError(
            f"{what} works on Hermitian matrices, which are square, but this problem is "
            f"rectangular: {shape[0]} x {shape[1]}"
        )


def stored(name: str, values: ArrayLike, dimensions: int) -> Numbers:
    """Return a checked, read-only, contiguous array, in the caller's memory where possible."""
    array = np.ascontiguousarray(checks.finite_array(name, values, dimensions)).view()
    if not array.size:
        raise ValueError(f"there are no measurements: {name} is empty, with shape {array.shape}")
    checks.operator_scale(name, array)
    array.flags.writeable = False
    return array
