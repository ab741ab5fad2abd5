"""A run of similar positive semidefinite systems, solved by whichever way has proved cheaper."""

from collections.abc import Callable

import numpy as np

from ...checks import Floats
from ...kernels.linalg import cholesky, cholesky_solve

_MOST_PRODUCTS = 500  # A cap on one solve's time. The callers can work with an inexact answer.
_JITTER = 1e-14  # The first relative ridge on the diagonal: about the rounding in it.


class NormalEquations:
    """Conjugate gradients, until they have cost as much as forming and factoring the matrix.

    The factor then preconditions the later systems, until it has grown too stale to pay.
    """

    def __init__(self, factor_cost: float | None) -> None:
        """Take the cost of a factorisation, counted in products, or None to stay matrix-free."""
        self._cost, self._spent = factor_cost, 0
        self._upper: Floats | None = None

    def solve(
        self,
        multiply: Callable[[Floats], Floats],
        form: Callable[[], Floats],
        b: Floats,
        rtol: float,
        fixed: bool = False,
    ) -> Floats:
        """Return an x with |multiply(x) - b| about `rtol` |b|, or the best that was reached.

        With `fixed`, the matrix is the same in every call.
        """
        if fixed and self._upper is not None:
            return self._preconditioned(b)
        x, residual = np.zeros_like(b), b
        direction, previous, target = x, 1.0, rtol**2 * float(b @ b)
        for count in range(_MOST_PRODUCTS):
            if residual @ residual <= target:
                break
            if self._cost is not None and count and self._spent >= self._cost:
                self._factor(form())
                return self._preconditioned(b)
            self._spent += count > 0
            smoothed = self._preconditioned(residual)
            size = float(residual @ smoothed)
            direction, previous = smoothed + size / previous * direction, size
            image = multiply(direction)
            curvature = float(direction @ image)
            if not curvature > 0:
                break
            x, residual = x + size / curvature * direction, residual - size / curvature * image
        return x

    def _factor(self, matrix: Floats) -> None:
        """Store the Cholesky factor of `matrix`, raising its diagonal until there is one."""
        diagonal, jitter = matrix.diagonal().copy(), _JITTER
        diagonal[diagonal <= 0] = float(diagonal.max()) or 1.0
        while True:
            np.fill_diagonal(matrix, diagonal * (1 + jitter))
            self._upper = cholesky(matrix)
            if self._upper is not None:
                break
            jitter *= 100
        self._spent = 0

    def _preconditioned(self, vector: Floats) -> Floats:
        return vector if self._upper is None else cholesky_solve(self._upper, vector)
