"""Measurements by any SciPy linear operator."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import checks
from ..checks import Numbers
from ..kernels.arrays import Namespace, summed_at
from .dense import Dense
from .operator import Operator, on_device


class _Coordinates(Operator):
    """A sparse matrix's products, from its list of entries."""

    device_arrays = ("rows", "cols", "values")

    def __init__(self, matrix: Any, shape: tuple[int, ...]) -> None:
        self.rows, self.cols, self.values = matrix.row, matrix.col, matrix.data
        self.size, self.shape = matrix.shape[0], shape

    def forward(self, W: Numbers) -> Numbers:
        return summed_at(self.rows, self.values * W.take(self.cols), self.size)

    def backward(self, r: Numbers) -> Numbers:
        terms = self.values.conj() * r[self.rows]
        return summed_at(self.cols, terms, math.prod(self.shape)).reshape(self.shape)


class Linear(Operator):
    """The measurements y = linear_operator @ W.ravel().

    It may be a SciPy `LinearOperator`, a sparse matrix or an array. A `LinearOperator` runs only on
    the CPU.
    """

    def __init__(
        self,
        linear_operator: Any,
        shape: tuple[int, ...],
        domain: str = "general",
        *,
        real: bool = False,
    ) -> None:
        from scipy.sparse.linalg import aslinearoperator

        try:
            self.linear_operator = aslinearoperator(linear_operator)
        except TypeError:
            raise TypeError(
                "linear_operator must be a LinearOperator, a sparse matrix or an array, got "
                f"{type(linear_operator).__name__}"
            ) from None
        self._given, self.shape = linear_operator, checks.tensor_shape(shape)
        self.size, cells = map(int, self.linear_operator.shape)
        if cells != math.prod(self.shape):
            raise ValueError(
                f"linear_operator has {cells} columns, but an array of shape {self.shape} has "
                f"{math.prod(self.shape)} cells"
            )
        if not self.size:
            raise ValueError("there are no measurements: linear_operator has no rows")
        self.is_complex = np.dtype(self.linear_operator.dtype).kind == "c"
        self._restrict(domain, real)
        try:
            self.linear_operator.rmatvec(np.zeros(self.size))
        except NotImplementedError:
            raise ValueError("linear_operator has no adjoint; give it an rmatvec") from None

    def _moved(self, xp: Namespace) -> Operator:
        from scipy.sparse import issparse

        if type(self) is not Linear:  # Its own `forward` would be passed over.
            return super()._moved(xp)
        if issparse(self._given):
            return on_device(_Coordinates(self._given.tocoo(), self.shape), xp)
        if isinstance(self._given, np.ndarray):
            return on_device(Dense(np.asarray(self._given).conj().reshape(-1, *self.shape)), xp)
        raise ValueError(
            "a LinearOperator runs only on the CPU; give Linear a sparse matrix or an array, or "
            "use device='cpu'"
        )

    def _through(self, function: Callable[[Numbers], Numbers], vector: Numbers) -> Numbers:
        """Call the user's function on a private vector of its own dtype, and copy the result."""
        if np.iscomplexobj(vector) and not self.is_complex:
            return self._through(function, vector.real) + 1j * self._through(function, vector.imag)
        dtype = complex if self.is_complex else float
        result = np.asarray(function(vector.astype(dtype)))
        if np.iscomplexobj(result) and not self.is_complex:
            raise TypeError("linear_operator returned complex values; give it dtype=complex")
        return result.astype(dtype)

    def forward(self, W: Numbers) -> Numbers:
        return self._through(self.linear_operator.matvec, W.ravel())

    def backward(self, r: Numbers) -> Numbers:
        return self._through(self.linear_operator.rmatvec, r).reshape(self.shape)
