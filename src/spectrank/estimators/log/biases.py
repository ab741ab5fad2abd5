"""Row and column offsets, shrunk by as much as the data call for."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

from ...checks import Floats, Integers
from ...operators.terms.observed import Cells, Observed

_EPS = float(np.finfo(np.float64).eps)
_SHRINKAGE_RANGE = 1e-13, 1e9
_MAX_ROUNDS, _MAX_CG_STEPS = 50, 2000
_SETTLED = 1e-3  # The change in any offset's share of its raw mean at which learning stops.
_ADDITIVE = 1e-9  # A residual this small, against the spread of the values, is rounding.


class Biases(NamedTuple):
    mean: float
    rows: Floats
    cols: Floats
    shrinkage: tuple[float, float]
    """For rows and columns: how many entries' worth of pull each offset has towards zero."""

    @classmethod
    def zeros(cls, shape: tuple[int, int]) -> "Biases":
        return cls(0.0, np.zeros(shape[0]), np.zeros(shape[1]), (np.inf, np.inf))

    def at(self, rows: Integers, cols: Integers) -> Floats:
        return self.mean + self.rows[rows] + self.cols[cols]

    def misses(self, cells: Cells) -> Floats:
        return cells.values - self.at(cells.rows, cells.cols)

    def squares(self, log: Observed) -> float:
        return float(log.summed(lambda cells: np.sum(self.misses(cells) ** 2)))

    @property
    def _is_fitted(self) -> bool:
        return bool(np.isfinite(self.shrinkage).all())

    def residual(self, log: Observed) -> Observed:
        """What the biases leave, and exactly zero for an additive table."""
        if not self._is_fitted:
            return log
        left, (low, high) = log.valued(self.misses), log.extent
        rounding = _ADDITIVE * (high - low) + 8 * _EPS * log.largest
        return left if left.largest > rounding else log.valued(lambda cells: 0 * cells.values)

    def refitted(self, log: Observed) -> "Biases":
        """To other entries, with the same shrinkage."""
        return fit_biases(log, self.shrinkage) if self._is_fitted else self


class _Ridge:
    """min |y - mean - a[rows] - b[cols]|^2 + shrinkage . (|a|^2, |b|^2), over x = (mean, a, b)."""

    def __init__(self, y: Observed) -> None:
        self._links, self._cut, self.counts = y.links(), 1 + y.shape[0], y.counts
        sums = y.sums()
        self._sums, self._size = np.concatenate([[sums[0].sum()], *sums]), y.size

    def split(self, x: Floats) -> tuple[float, Floats, Floats]:
        return float(x[0]), x[1 : self._cut], x[self._cut :]

    def solve(self, shrinkage: Floats, start: Floats, accuracy: float) -> Floats:
        n_a, n_b = self.counts
        diagonal = np.concatenate([[self._size], n_a + shrinkage[0], n_b + shrinkage[1]])

        def multiply(x: Floats) -> Floats:
            mean, a, b = self.split(x)
            to_rows, to_cols = self._links(a, b)
            parts = [n_a @ a + n_b @ b], mean * n_a + to_rows, mean * n_b + to_cols
            product: Floats = diagonal * x + np.concatenate(parts)
            return product

        matrix = LinearOperator((len(start), len(start)), multiply, dtype=float)
        # The floor keeps rounding from driving the iteration along the matrix's null space.
        options = {"rtol": accuracy, "atol": 16 * _EPS * self._size**0.5, "maxiter": _MAX_CG_STEPS}
        x: Floats = cg(matrix, self._sums, start, M=diags_array(1 / diagonal), **options)[0]
        # Under weak shrinkage only this settles what belongs to the mean.
        for offsets, counts in zip(self.split(x)[1:], self.counts, strict=True):
            common = offsets[counts > 0].mean()
            offsets[counts > 0] -= common
            x[0] += common
        return x


def fit_biases(log: Observed, shrinkage: tuple[float, float] | None = None) -> Biases:
    """Ridge offsets. With no `shrinkage` given, it is learned by empirical Bayes.

    The shrinkage is the noise variance over the offsets' variance, and each variance is a sum of
    squares over its effective degrees of freedom (MacKay's fixed point).
    """
    centre = float(log.summed(lambda cells: cells.values.sum())) / log.size
    spread = max(abs(end - centre) for end in log.extent) or 1.0
    y = log.valued(lambda cells: (cells.values - centre) / spread)
    ridge = _Ridge(y)
    pulls = np.clip(shrinkage or (1.0, 1.0), *_SHRINKAGE_RANGE)
    x: Floats = np.zeros(1 + sum(log.shape))
    noise = 1.0
    for _ in range(0 if shrinkage else _MAX_ROUNDS):
        x = ridge.solve(pulls, x, max(1e-4 * noise**0.5, 1e-13))
        mean, a, b = ridge.split(x)
        squares = Biases(mean, a, b, tuple(pulls)).squares(y)
        shares = [n[n > 0] / (n[n > 0] + pull) for n, pull in zip(ridge.counts, pulls, strict=True)]
        freedom = np.array([share.sum() - share.mean() for share in shares])
        noise = squares / max(y.size - 1 - freedom.sum(), 1)
        variances = np.array([a @ a, b @ b]) / np.maximum(freedom, 1e-12)
        previous, pulls = pulls, np.clip(noise / np.maximum(variances, 1e-100), *_SHRINKAGE_RANGE)
        most = np.array([n.max() for n in ridge.counts])
        if np.all(np.abs(np.log(pulls / previous)) * most / (most + pulls) < _SETTLED):
            break
    mean, a, b = ridge.split(ridge.solve(pulls, x, 1e-13) * spread)
    return Biases(centre + mean, a, b, (float(pulls[0]), float(pulls[1])))
