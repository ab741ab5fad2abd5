"""Measurements by arbitrary matrices or tensors."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Floats, Numbers
from ..kernels.linalg import product
from .operator import Operator, stored


class Dense(Operator):
    """The measurements y_i = sum(conj(A[i]) * W), for `A` of shape (count, rows, columns, ...).

    `A` is not copied if it is contiguous float64 or complex128, so do not change it afterwards.
    """

    device_arrays = ("A",)

    def __init__(self, A: ArrayLike, domain: str = "general", *, real: bool = False) -> None:
        self.A = stored("A", A, max(3, np.ndim(A)))
        self.size, self.shape = len(self.A), self.A.shape[1:]
        self.is_complex = np.iscomplexobj(self.A)
        self._restrict(domain, real)

    @cached_property
    def self_adjoint(self) -> bool:  # type: ignore[override]
        def is_hermitian(matrix: Numbers) -> bool:
            return bool(np.abs(matrix - matrix.conj().T).max() <= 1e-14 * np.abs(matrix).max())

        return self.shape == (self.shape[0],) * 2 and all(map(is_hermitian, self.A))

    def forward(self, W: Numbers) -> Numbers:
        return product(self.A.reshape(self.size, -1), W.conj().ravel()).conj()

    def backward(self, r: Numbers) -> Numbers:
        return product(self.A.reshape(self.size, -1).T, r).reshape(self.shape)

    def matrices(self) -> Numbers:
        return self.A

    def spectral_norms(self) -> Floats:
        return np.linalg.norm(self.A, 2, axis=(1, 2))
