"""Measurements by any SciPy linear operator."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import checks
from ..checks import Numbers
from .operator import Operator


class Linear(Operator):
    """y = linear_operator @ W.ravel(), for a `LinearOperator`, a sparse matrix or an array.

    It runs only on the CPU.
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
        self.shape = checks.tensor_shape(shape)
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

    def _through(self, function: Callable[[Numbers], Numbers], vector: Numbers) -> Numbers:
        """The user's function gets a private vector of its own kind, and its result is copied."""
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
