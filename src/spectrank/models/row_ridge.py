"""Filling rows from a fitted model, one ridge regression each.

A row's coefficients b minimise |x - V b|^2 over its observed cells plus sum(weights * b^2). With
the penalty's ridge weights that is the optimality condition of the fit, so a training row gets its
fitted values back, and a row's fill never depends on the others in its batch.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Numbers
from ..losses import SQUARED, Loss
from ..lowrank import LowRank
from ..operators.terms.misfit import Misfit
from ..result import Result
from ..spectra import MirrorMap, Penalty
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from .model import Model

_BATCH_ITEMS = 1 << 21  # Each batch of systems then takes 16 MB.
_FEW = 4.0  # Entries. At this count, the variance that comes from having few is halved.
_LEAST_WEIGHT = 1e-12  # Keeps each system solvable under a vanishing penalty.
_MAX_REWEIGHTINGS, _MAX_HALVINGS = 200, 30
_SETTLED = 1e-12  # Of a row's objective.


def coefficients(rows: Floats, basis: Floats, weights: Floats) -> Floats:
    """Return b for each row, in which NaN marks a gap. Equally gappy rows are solved together."""
    columns, rank = basis.shape
    gaps = np.isnan(rows)
    ridge = np.diag(np.maximum(weights, _LEAST_WEIGHT))
    projections = np.where(gaps, 0, rows) @ basis
    # b = response.T @ x for a complete row x.
    inverse = np.linalg.inv(basis.T @ basis + ridge)
    response = basis @ inverse
    result = projections @ inverse
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[(counts > 0) & (counts < columns)]):
        members = np.flatnonzero(counts == count)
        few = count < min(rank, columns - count)
        size = count if few else columns - count
        length = max(1, _BATCH_ITEMS // (max(size, rank) * rank))
        for start in range(0, len(members), length):
            batch = members[start : start + length]
            cells = np.nonzero(gaps[batch] if few else ~gaps[batch])[1].reshape(len(batch), size)
            local = basis[cells]
            if few:
                # Solve for the gaps themselves, which is the smaller system (Woodbury).
                local_response = response[cells].mT
                system = np.eye(size) - local @ local_response
                at_gaps = np.linalg.solve(system, local @ result[batch, :, None])
                result[batch] += (local_response @ at_gaps)[..., 0]
            else:
                system = local.mT @ local + ridge
                result[batch] = np.linalg.solve(system, projections[batch, :, None])[..., 0]
    return result


def reweighted(rows: Misfit, offsets: Floats, basis: Floats, ridges: Floats) -> Floats:
    """Return each row's b under any loss, by reweighted least squares with step halving.

    The values and the weights of `rows` have shape (rows, columns), and a gap has a weight of 0.
    Its predictions are `offsets` + b @ basis.T.
    """
    assert rows.weights is not None
    ridges, b = np.maximum(ridges, _LEAST_WEIGHT), np.zeros((len(rows.y), len(ridges)))
    unit = rows.loss.unit(float(np.abs(rows.y).max())) or 1.0
    loss, y, offsets = rows.loss.rescaled(unit), rows.y / unit, offsets / unit

    def objectives(part: Misfit, b: Floats) -> Floats:
        losses = part.weighted(loss.value(offsets + b @ basis.T, part.y))
        return losses.sum(axis=1) + b**2 @ ridges / 2

    length = max(1, _BATCH_ITEMS // max(basis.size, len(ridges) ** 2, 1))
    for start in range(0, len(b), length):
        moving = np.arange(start, min(start + length, len(b)))
        for _ in range(1 if rows.is_quadratic else _MAX_REWEIGHTINGS):
            part, old = Misfit(loss, y[moving], rows.weights[moving]), b[moving]
            steps, weights = part.squares(offsets + old @ basis.T)
            systems = (basis.T * weights[:, None]) @ basis + np.diag(ridges)
            descents = (weights * steps) @ basis - ridges * old
            moves, before = (
                np.linalg.solve(systems, descents[..., None])[..., 0],
                objectives(part, old),
            )
            for _ in range(_MAX_HALVINGS):
                gains = before - objectives(part, old + moves)
                if not (uphill := ~(gains >= -_SETTLED * before)).any():
                    break
                moves[uphill] /= 2
            b[moving] += moves
            if not len(moving := moving[np.vecdot(moves, descents) > _SETTLED * before]):
                break
    return unit * b


@stored("row_ridge", "basis loss", weights="ridges", gains="refit_ratios")
@dataclass(frozen=True, eq=False)
class RowRidge(Model):
    """A penalised fit, in the form that fills any row: (b * refit_ratios) @ basis.T.

    Attributes:
        basis: The right singular vectors V, of shape (columns, rank).
        ridges: The ridge weight of each direction.
        refit_ratios: What a refit multiplied each direction by, or ones.
        loss: What a table's rows are fitted under.
    """

    basis: Floats
    ridges: Floats
    refit_ratios: Floats
    loss: Loss = SQUARED

    @classmethod
    def of(
        cls,
        shrunk: LowRank,
        result: Result,
        penalty: Penalty | MirrorMap,
        values: Callable[[], Numbers],
        rmse: float | None,
    ) -> "RowRidge":
        """Take a fit to some `values`, its estimate before any refit, and its held-out error."""
        if isinstance(penalty, Penalty):
            weights = penalty.ridge_weights(shrunk.s)
        else:
            # The noise over each direction's variance. The training error is too low a guess at
            # the noise, and the held-out error too high.
            fitted = (result.residual or 0) * np.sqrt(np.mean(values() ** 2))
            weights = fitted * (rmse or fitted) * len(shrunk.U) / shrunk.s**2
        # A refit keeps the directions, but may reorder or drop them as it changes their sizes.
        final = result.estimate
        return cls(shrunk.Vt.T, weights, np.square(shrunk.Vt @ final.Vt.T) @ final.s / shrunk.s)

    @property
    def name(self) -> str:
        return f"a penalised fit of rank {len(self.ridges)}"

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        """Return the means, and the `count_components` in place of a variance, which it lacks."""
        means = self.loss.mean(self._signals(cells))
        if not with_variance:
            return means[None]
        components = count_components(np.count_nonzero(~cells.gaps, axis=1))
        return np.stack(np.broadcast_arrays(means, *components.T[..., None]))

    def _signals(self, cells: Cells) -> Floats:
        if not self.basis.size:
            return np.zeros(cells.values.shape)
        if cells.weights is None and self.loss == SQUARED:
            b = coefficients(cells.values, self.basis, self.ridges)
        else:
            precisions = ~cells.gaps * (1.0 if cells.weights is None else cells.weights.relative)
            misfit = Misfit(self.loss, np.nan_to_num(cells.values), precisions)
            b = reweighted(misfit, np.zeros(1), self.basis, self.ridges)
        return (b * self.refit_ratios) @ self.basis.T

    def of_entries(self, cols: Integers, misfit: Misfit, offsets: Floats, ridge: float) -> Floats:
        """Return b * refit_ratios and then a bias, which has this `ridge`, for one sparse row."""
        basis = np.column_stack([self.basis[cols], np.ones(len(cols))])
        ridges = np.append(self.ridges, min(ridge, 1 / _LEAST_WEIGHT**2))
        weights = misfit.weighted(np.ones((1, len(cols))))
        rows = Misfit(misfit.loss, misfit.y[None], weights)
        return reweighted(rows, offsets, basis, ridges)[0] * np.append(self.refit_ratios, 1)

    def check_shapes(self, columns: int, levels: list[int] | None = None) -> None:
        rank = len(self.ridges)
        expect(self, basis=(columns, rank), ridges=(rank,), refit_ratios=(rank,))


def count_components(*counts: Integers) -> Floats:
    """Return stand-ins for a model's variances: a constant, and one that falls with each count."""
    return np.column_stack([np.ones(len(counts[0])), *(_FEW / (_FEW + count) for count in counts)])
