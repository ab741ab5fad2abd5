"""Measurements by outer products: intensities, covariance sketches, bilinear models."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Floats, Numbers
from ..kernels.arrays import weighted
from ..kernels.linalg import product, row_dots
from ..lowrank import LowRank
from .operator import Operator, stored


class RankOne(Operator):
    """The measurements y_i = left[i] @ W @ conj(right[i]).

    Without `right`, `abs(left @ x)**2` measures W = x x^H, and the domain defaults to "psd".
    """

    device_arrays = ("left", "right")

    def __init__(
        self,
        left: ArrayLike,
        right: ArrayLike | None = None,
        domain: str | None = None,
        *,
        real: bool = False,
    ) -> None:
        self.left = stored("left", left, 2)
        self.right = self.left if right is None else stored("right", right, 2)
        if len(self.left) != len(self.right):
            raise ValueError(
                f"left and right differ in their rows: {len(self.left)} and {len(self.right)}"
            )
        self.size, self.shape = len(self.left), (self.left.shape[1], self.right.shape[1])
        self.is_complex = np.iscomplexobj(self.left) or np.iscomplexobj(self.right)
        self.self_adjoint = right is None or np.array_equal(self.left, self.right)
        self._restrict(domain or ("psd" if right is None else "general"), real)

    def forward(self, W: Numbers) -> Numbers:
        return row_dots(self.right, product(self.left, W))

    def forward_factored(self, W: LowRank) -> Numbers:
        return row_dots(product(self.right, W.Vt.conj().T), product(self.left, weighted(W.U, W.s)))

    def backward(self, r: Numbers) -> Numbers:
        return product(self.right.T, self.left.conj() * r[:, None]).T

    def spectral_norms(self) -> Floats:
        return np.linalg.norm(self.left, axis=1) * np.linalg.norm(self.right, axis=1)
