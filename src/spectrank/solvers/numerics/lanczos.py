"""An upper bound on the top eigenvalue of a matrix that is known only through products.

Ritz values approach from below, so they prove nothing. This uses the Lanczos polynomials p_j
instead. For a start vector g and any unit eigenvector z with eigenvalue t,

    <g, z>^2 <= |g|^2 / sum_j p_j(t)^2,

and the sum grows with t beyond the top Ritz value. For independent Gaussian starts the left sides
add up to a chi-squared variable. So an eigenvalue at or above a level where the right sides are
tiny would need every start to have been almost orthogonal to it, whatever the matrix.
Compare Hochstenbach (2013), who uses one start and one polynomial.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal

from ...checks import Floats
from ...kernels.arrays import to_device_of, weighted
from ...kernels.linalg import LANES, column_dots, padded

# The chance that one upper bound is wrong. The steps needed grow only with its logarithm, so it can
# be tiny.
FAILURE_PROBABILITY = 1e-9

# P(chi-squared with 2n degrees < x) <= (x / 2)^n / n!
_LEAST_OVERLAP = 2 * (math.factorial(LANES // 2) * FAILURE_PROBABILITY) ** (2 / LANES)
_MARGINS = np.geomspace(1e-13, 1e3, 186)  # The levels tried above the top Ritz value, 22% apart.


class Lanczos:
    """Independent Lanczos runs (Lanczos, 1950) on a positive semidefinite matrix, one to a lane.

    `multiply` must map into the subspace that `starts` lie in. No basis is stored, so the memory is
    a few vectors however long the run.
    """

    def __init__(
        self, multiply: Callable[[Floats], Floats], starts: Floats, dtype: DTypeLike
    ) -> None:
        self._multiply = multiply
        self._squared_norms = column_dots(starts, starts)
        self._first = padded(starts / to_device_of(starts, np.sqrt(self._squared_norms)), dtype)
        self._run = self._recurrence()
        self._diagonal: list[Floats] = []
        self._off_diagonal: list[Floats] = []

    @property
    def steps(self) -> int:
        return len(self._diagonal)

    def _recurrence(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        vector, previous, off_diagonal = self._first, self._first, np.zeros(LANES)
        dtype = vector.dtype
        while True:
            image = self._multiply(vector)
            image -= weighted(previous, off_diagonal.astype(dtype))
            diagonal = column_dots(vector, image)
            image -= weighted(vector, diagonal.astype(dtype))
            # An exhausted lane continues with zeros.
            off_diagonal = np.maximum(np.sqrt(column_dots(image, image)), np.finfo(dtype).tiny)
            yield vector, diagonal, off_diagonal
            image /= to_device_of(image, off_diagonal.astype(dtype))
            vector, previous = image, vector

    def advance(self, steps: int) -> None:
        """Take `steps` more steps in every lane."""
        for _ in range(steps):
            _, diagonal, off_diagonal = next(self._run)
            self._diagonal.append(diagonal)
            self._off_diagonal.append(off_diagonal)

    def _tridiagonals(self) -> Iterator[tuple[Floats, Floats]]:
        off_diagonals = np.transpose(self._off_diagonal)[:, :-1]
        return zip(np.transpose(self._diagonal), off_diagonals, strict=True)

    def lower_bound(self) -> float:
        """Return the top Ritz value, which is at most the top eigenvalue."""
        # The QR drivers, here and below: the faster ones can fail on equal eigenvalues.
        lanes = self._tridiagonals()
        return max(float(eigvalsh_tridiagonal(*t, lapack_driver="sterf")[-1]) for t in lanes)

    def upper_bound(self, lower: float) -> float:
        """Return a level that no eigenvalue exceeds, but for `FAILURE_PROBABILITY`."""
        levels = max(lower, 0) * (1 + _MARGINS)
        polynomial: Floats = np.ones((len(levels), LANES))
        previous = link = np.zeros_like(polynomial)
        sums = polynomial.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for diagonal, off_diagonal in zip(self._diagonal, self._off_diagonal, strict=True):
                following = (levels[:, None] - diagonal) * polynomial - link * previous
                polynomial, previous, link = following / off_diagonal, polynomial, off_diagonal
                sums = np.fmax(sums, sums + polynomial**2)  # Stays infinite after an overflow.
        excluded = (self._squared_norms / sums).sum(axis=1) < _LEAST_OVERLAP
        return float(levels[np.argmax(excluded)]) if excluded.any() else math.inf

    def directions_above(self, level: float) -> Floats:
        """Project each start on its Ritz vectors above `level`, or else on the top one."""
        coefficients = np.empty((self.steps, LANES), self._first.dtype)
        for lane, tridiagonal in enumerate(self._tridiagonals()):
            values, vectors = eigh_tridiagonal(*tridiagonal, lapack_driver="stev")
            chosen = vectors[:, values >= min(level, values[-1])]
            coefficients[:, lane] = chosen @ chosen[0]
        directions = np.zeros_like(self._first)
        for coefficient, (vector, _, _) in zip(coefficients, self._recurrence(), strict=False):
            directions += weighted(vector, coefficient)
        return directions
