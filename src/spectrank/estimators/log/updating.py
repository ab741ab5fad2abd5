"""More entries for rows that a fitted log already has.

The model keeps no values, so a row's earlier entries act through what was learned from them.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...checks import Floats
from ...losses import SQUARED, Likelihood
from ...models.row_ridge import RowRidge, reweighted
from ...operators.terms.misfit import Misfit
from ...operators.terms.observed import EntryGroup
from ...solvers.learned.posterior import Posterior
from .axis import ANY_GROUP, apart
from .factor_posterior import FactorPosterior
from .fitted import CompletionModel


def _ridge_move(model: CompletionModel, ridge: RowRidge, row: int, new: EntryGroup) -> Floats:
    """Return the change in a row's factors and bias, with its earlier entries as fitted."""
    if not model.seen.complete:
        raise ValueError(
            "the model was fitted on a cluster under a penalty, so it lacks the known rows' entries"
        )
    earlier = model.seen.of_rows(np.array([row]))[1]
    offsets = model.links(np.array([row]), cols := np.append(earlier, new.cols))
    values = np.append(model.loss.mean(offsets[: len(earlier)]), new.values)
    weights = np.append(np.ones(len(earlier)), new.weighted(np.ones(len(new.cols))))
    move = ridge.of_entries(
        cols, Misfit(model.loss, values, weights), offsets, model.bias_shrinkage
    )
    return np.append(move[:-1] @ (ridge.basis.T @ model.cols.factors[:-1]), move[-1])


def _updated(
    model: CompletionModel, fitted: FactorPosterior, row: int, new: EntryGroup
) -> Posterior:
    """Return a row's posterior, with the present one as its prior."""
    own, loss = fitted.rows.posterior.take(slice(row, row + 1)), model.loss
    variances, axes = np.linalg.eigh(own.covariances()[0].astype(float))
    root = axes * np.sqrt(np.maximum(variances, 0))
    basis = fitted.cols.posterior.take(new.cols).means[:, :-1] @ root[:-1] + root[-1]
    precisions = new.weighted(np.ones(len(new.cols)))
    if not isinstance(loss, Likelihood):  # What is unknown of a column adds to its entry's noise.
        signal, noise = fitted.variance_components(new.rows, new.cols).T
        loss, rest = SQUARED, np.maximum(signal - np.vecdot(basis, basis), 0)
        precisions = 1 / (noise / precisions + rest)
    misfit = Misfit(loss, new.values[None] / model.unit, precisions[None])
    offsets = model.links(new.rows, new.cols) / model.unit
    move = reweighted(misfit, offsets, basis, np.ones(len(root)))[0]
    curvatures = misfit.squares(offsets[None] + basis @ move)[1][0]
    covariance = root @ np.linalg.solve(np.eye(len(root)) + basis.T * curvatures @ basis, root.T)
    return Posterior.of(own.means + root @ move, covariance, own.noise_weights)


def with_entries(model: CompletionModel, cells: EntryGroup) -> CompletionModel:
    """Return a copy in which the rows of `cells` have those entries too."""
    cells = cells._replace(weights=model.weight_units(cells.weights, cells.values.shape)).sorted()
    axis, inference = model.rows, model.inference
    means, groups = np.column_stack([axis.factors, axis.biases]), axis.groups.copy()
    if isinstance(inference, FactorPosterior):
        posterior = replace(before := inference.rows.posterior, moments=before.moments.copy())
        inference = replace(inference, rows=replace(inference.rows, posterior=posterior))
    rows, firsts = np.unique(cells.rows, return_index=True)
    for row, ends in zip(rows.tolist(), pairwise([*firsts, len(cells.rows)]), strict=True):
        new = cells.take(np.arange(*ends))
        if isinstance(inference, RowRidge):
            means[row] += _ridge_move(model, inference, row, new)
        else:
            after = _updated(model, inference, row, new)
            means[row] += model.unit * (after.means - posterior.take(slice(row, row + 1)).means)[0]
            posterior.moments[row] = after.moments[0]
    groups[cells.rows[apart(groups[cells.rows], model.cols.groups[cells.cols])]] = ANY_GROUP
    counts = axis.counts + np.bincount(cells.rows, minlength=len(groups))
    axis = replace(axis, factors=means[:, :-1].copy(), biases=means[:, -1].copy())
    seen = model.seen.extended(cells.rows, cells.cols, len(axis.vocabulary.ids))
    return replace(
        model, rows=replace(axis, counts=counts, groups=groups), seen=seen, inference=inference
    )
