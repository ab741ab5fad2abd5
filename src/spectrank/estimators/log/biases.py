"""Row and column offsets, shrunk by as much as the data call for."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

from ...checks import Floats, Integers
from ...losses import SQUARED, Likelihood, Loss, Squared
from ...operators.terms.misfit import Misfit, working_unit
from ...operators.terms.observed import EntryGroup, Observed

_EPS = float(np.finfo(np.float64).eps)
_SHRINKAGE_RANGE = 1e-13, 1e9  # From none to total, while the equations stay solvable.
_MAX_ROUNDS, _MAX_CG_STEPS = 50, 2000  # Backstops. The tolerances end both loops far sooner.
_SETTLED = 1e-3  # A smaller change in the shrinkage moves no offset by a thousandth.
_ADDITIVE = 1e-9  # A residual this small, against the scale of the values, is rounding.
_INNER_ROUNDS = 20
_MAX_REWEIGHTINGS, _LEARNING_ROUNDS, _SETTLED_LOSS = 30, 3, 1e-5


class Biases(NamedTuple):
    """The additive part of a log: an overall mean, and an offset for each row and column."""

    mean: float
    rows: Floats
    cols: Floats
    shrinkage: tuple[float, float]
    """This is how many entries' worth of shrinkage to zero a row's, and a column's, offset has."""

    @classmethod
    def zeros(cls, shape: tuple[int, int]) -> "Biases":
        return cls(0.0, np.zeros(shape[0]), np.zeros(shape[1]), (np.inf, np.inf))

    def at(self, rows: Integers, cols: Integers) -> Floats:
        return self.mean + self.rows.take(rows) + self.cols.take(cols)

    def residuals(self, cells: EntryGroup) -> Floats:
        return cells.values - self.at(cells.rows, cells.cols)

    def rss(self, entries: Observed) -> float:
        return float(
            entries.summed(lambda cells: np.sum(cells.weighted(self.residuals(cells) ** 2)))
        )

    @property
    def is_fitted(self) -> bool:
        return bool(np.isfinite(self.shrinkage).all())

    def removed_from(self, entries: Observed) -> Observed:
        """Return what the biases leave, which is exactly zero for an additive table."""
        if not self.is_fitted:
            return entries
        rest, (low, high) = entries.valued(self.residuals), entries.extent
        rounding = _ADDITIVE * (high - low) + 8 * _EPS * entries.largest
        return rest if rest.largest > rounding else entries.valued(lambda cells: 0 * cells.values)

    def loss(self, loss: Loss, cells: EntryGroup) -> float:
        return Misfit(loss, cells.values, cells.weights).value(self.at(cells.rows, cells.cols))

    def refitted(self, entries: Observed, loss: Loss = SQUARED) -> "Biases":
        """Return the biases of other entries, under the same shrinkage."""
        return fit_biases_under(loss, entries, self.shrinkage) if self.is_fitted else self


class _BiasEquations:
    """The normal equations of ridge regression on row and column indicators.

    Over x = (mean, a, b), they minimise
    weights @ (y - mean - a[rows] - b[cols])^2 + shrinkage . (|a|^2, |b|^2).
    """

    def __init__(self, y: Observed) -> None:
        self._links, self._cut, self.counts = y.links(), 1 + y.shape[0], y.total_weights
        sums = y.sums()
        self._sums, self._size = np.concatenate([[sums[0].sum()], *sums]), y.total_weight

    def split(self, x: Floats) -> tuple[float, Floats, Floats]:
        return float(x[0]), x[1 : self._cut], x[self._cut :]

    def solve(self, shrinkage: Floats, start: Floats, accuracy: float) -> Floats:
        n_a, n_b = self.counts
        diagonal = np.concatenate([[self._size], n_a + shrinkage[0], n_b + shrinkage[1]])

        def multiply(x: Floats) -> Floats:
            mean, a, b = self.split(x)
            to_rows, to_cols = self._links(a, b)
            parts = [n_a @ a + n_b @ b], mean * n_a + to_rows, mean * n_b + to_cols
            return diagonal * x + np.concatenate(parts)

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


def _degrees_of_freedom(counts: Floats, shrinkage: float) -> float:
    leverages = counts / (counts + shrinkage)
    return float(leverages.sum() - leverages.mean())


def _next_shrinkage(offsets: Floats, counts: Floats, shrinkage: float, noise: float) -> float:
    """Take several steps of the fixed point with the other side held, which need no entries."""
    sums = offsets * (counts + shrinkage)
    for _ in range(_INNER_ROUNDS):
        offsets, dof = sums / (counts + shrinkage), _degrees_of_freedom(counts, shrinkage)
        variance = max(float(offsets @ offsets) / max(dof, 1e-12), 1e-100)
        shrinkage = float(np.clip(noise / variance, *_SHRINKAGE_RANGE))
    return shrinkage


def fit_biases(entries: Observed, shrinkage: tuple[float, float] | None = None) -> Biases:
    """Fit ridge offsets. With no `shrinkage` given, it is learned by empirical Bayes.

    The shrinkage is the noise variance over the offsets' variance, and each variance is a sum of
    squares over its effective degrees of freedom (MacKay, 1992). It is in the units of the weights.
    """
    mean_weight = entries.total_weight / entries.size
    entries = entries.with_weights_over(mean_weight)
    if shrinkage:
        shrinkage = shrinkage[0] / mean_weight, shrinkage[1] / mean_weight
    total = entries.summed(lambda cells: cells.weighted(cells.values).sum())
    centre = float(total) / entries.total_weight
    scale = max(abs(end - centre) for end in entries.extent) or 1.0
    y = entries.valued(lambda cells: (cells.values - centre) / scale)
    equations = _BiasEquations(y)
    strengths = np.clip(shrinkage or (1.0, 1.0), *_SHRINKAGE_RANGE)
    x: Floats = np.zeros(1 + sum(entries.shape))
    noise, occupied = 1.0, [n[n > 0] for n in equations.counts]
    for _ in range(0 if shrinkage else _MAX_ROUNDS):
        x = equations.solve(strengths, x, max(1e-4 * noise**0.5, 1e-13))
        mean, a, b = equations.split(x)
        rss = Biases(mean, a, b, tuple(strengths)).rss(y)
        previous, dof = strengths, sum(map(_degrees_of_freedom, occupied, strengths))
        noise = rss / max(y.size - 1 - dof, 1)
        sides = zip((a, b), equations.counts, strengths, strict=True)
        strengths = np.array(
            [_next_shrinkage(x[n > 0], n[n > 0], old, noise) for x, n, old in sides]
        )
        most = np.array([n.max() for n in equations.counts])
        if np.all(np.abs(np.log(strengths / previous)) * most / (most + strengths) < _SETTLED):
            break
    mean, a, b = equations.split(equations.solve(strengths, x, 1e-13) * scale)
    return Biases(
        centre + mean, a, b, (float(strengths[0] * mean_weight), float(strengths[1] * mean_weight))
    )


def fit_biases_under(
    loss: Loss, entries: Observed, shrinkage: tuple[float, float] | None = None
) -> Biases:
    """Fit ridge offsets under any loss, by reweighted least squares on the scale of its link.

    Any shrinkage is learned in the first rounds, as in penalised quasi-likelihood (Breslow and
    Clayton, 1993).
    """
    if type(loss) is Squared:
        return fit_biases(entries, shrinkage)
    mean = float(entries.summed(lambda cells: cells.weighted(cells.values).sum()))
    mean, unit = mean / entries.total_weight, working_unit(loss, entries.largest)
    if isinstance(loss, Likelihood):
        mean = float(loss.link(loss.interior(mean)))
    biases, working = Biases.zeros(entries.shape)._replace(mean=mean), loss.rescaled(unit)

    def squares(biases: Biases, part: int, cells: EntryGroup) -> Floats:
        z = biases.at(cells.rows, cells.cols)
        steps, weights = Misfit(working, cells.values / unit, cells.weights).squares(z / unit)
        return weights if part else z + unit * steps

    before = math.inf
    for count in range(_MAX_REWEIGHTINGS):
        linearised = entries.valued(partial(squares, biases, 0), partial(squares, biases, 1))
        biases = fit_biases(linearised, shrinkage)
        shrinkage = biases.shrinkage if count + 1 >= _LEARNING_ROUNDS else shrinkage
        reached = float(entries.summed(partial(biases.loss, loss)))
        if shrinkage and abs(before - reached) <= _SETTLED_LOSS * reached:
            break
        before = reached
    return biases
