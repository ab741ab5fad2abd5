"""A noiseless log, whose factors come from `min_rank`."""

from dataclasses import replace

import numpy as np

from ....checks import Floats
from ....kernels.arrays import on_host
from ....lowrank import LowRank, as_product, at_cells
from ....operators.terms.observed import EntryGroup, InMemory
from ....result import Result
from ....selection.exactness import exact_fit
from ....solvers.learned.factor_prior import FactorPrior
from ....solvers.learned.initial_state import LEAST_NOISE, InitialState
from ....solvers.learned.posterior import with_ones
from ....solvers.learned.side_update import SideParameters
from ....solvers.numerics.factors import as_svd
from ....solvers.options import FitOptions
from .validation import CompletionProblem

_NEGLIGIBLE = 1e-10  # Of the largest singular value: what is left of a direction that was a bias.


def exact_start(
    problem: CompletionProblem, fold: InitialState, options: FitOptions
) -> tuple[InitialState, Result] | None:
    """Return the factor model's position at the exact fit, and that fit, if the data determine one.

    The posterior that follows from there still answers for new rows and unseen ids.
    """
    entries, has_biases = problem.entries, problem.learn_biases
    if not isinstance(entries, InMemory):
        return None
    op = entries.op
    y = problem.offsets.residuals(
        EntryGroup(entries.op.rows, entries.op.cols, entries.values, None)
    )
    rank = fold.rank
    y = y + problem.offsets.mean * has_biases  # Without its mean, a matrix has one rank more.
    left = with_ones(on_host(fold.rows.means), rank)
    right = with_ones(on_host(fold.cols.means), rank + 1)
    guess = at_cells(LowRank(left, np.ones(rank + 2), right.T), op.rows, op.cols)
    # The fold had its own unit and mean, and may have left a few rows far out.
    near = np.ones(len(y), bool)
    for _ in range(2):
        (slope, level), *_ = np.linalg.lstsq(
            np.column_stack([guess, np.ones(len(y))])[near], y[near]
        )
        errors = np.abs(y - slope * guess - level)
        near = errors <= np.quantile(errors, 0.75)
    right = slope * right
    right[:, rank] += level
    result = exact_fit(op, y, LowRank(left, np.ones(rank + 2), right.T), options)
    if result is None or not result.estimate.rank:
        return None
    unit, W = problem.unit(), result.estimate
    left, right = as_product(replace(W, s=W.s / unit))
    centres = left.mean(axis=0) * has_biases, right.mean(axis=0) * has_biases
    left, right = left - centres[0], right - centres[1]
    level = centres[0] @ centres[1] - problem.offsets.mean * has_biases / unit
    product = as_svd(LowRank(left, np.ones(W.rank), right.T))
    product = product.truncated(int(np.count_nonzero(product.s > _NEGLIGIBLE * W.s[0] / unit)))
    roots, aspect = np.sqrt(product.s), (len(left) / len(right)) ** 0.25
    rows = _side(product.U * roots * aspect, left @ centres[1], has_biases)
    cols = _side(product.Vt.T * roots / aspect, right @ centres[0] + level, has_biases)
    return (InitialState(rows, cols, LEAST_NOISE), result) if product.rank else None


def _side(factors: Floats, biases: Floats, has_bias: bool) -> SideParameters:
    means = np.column_stack([factors, biases])
    free = means if has_bias else factors
    covariance = free.T @ free / len(free)
    prior = FactorPrior.centred(has_bias, covariance + 1e-9 * np.diag(covariance.diagonal()), [])
    return SideParameters(means, prior, np.ones(len(means)))
