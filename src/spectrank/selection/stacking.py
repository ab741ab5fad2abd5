"""Stacking: weights for averaging candidates, from their held-out errors (Breiman, 1996)."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy.optimize import nnls

from ..checks import Floats, Integers
from .racing import Candidate
from .scores import HeldOut

T = TypeVar("T")

# Resampling 32 groups of clusters, not the cells, needs only small Gram matrices. The mean of 24
# resamples has a fifth of the noise of one.
_GROUPS, _RESAMPLES = 32, 24
_NEGLIGIBLE = 0.04  # A lighter candidate would cost a whole refit, and barely move the average.


def _least_errors(grams: Floats) -> Floats:
    """Return, for each of some Gram matrices, the point of the simplex that minimises w @ G @ w."""
    sizes, identity = np.sqrt(grams.diagonal(0, 1, 2)), np.eye(grams.shape[1] + 1)
    if not sizes.all():
        return identity[sizes.argmin(axis=1), :-1]
    # In these units a model that is far better than the rest does not vanish in their rounding.
    correlations = grams / sizes[:, None] / sizes[..., None] + 1e-10 * identity[1:, 1:]
    sums = sizes.min(axis=1, keepdims=True) / sizes
    systems = np.hstack([np.linalg.cholesky(correlations).mT, sums[:, None]])
    weights = sums * [nnls(system, identity[-1], maxiter=1000)[0] for system in systems]
    return weights / weights.sum(axis=1, keepdims=True)


def stacked(
    others: Sequence[Candidate[T]],
    baseline: Candidate[T],
    clusters: Integers,
    seed: int,
    scales: Floats | float = 1.0,
) -> list[tuple[Candidate[T], float]]:
    """Return the candidates worth averaging, each with its weight, heaviest first.

    The `baseline` stands alone unless the average clearly beats it. Held-out values that are not
    independent share a label in `clusters`, and `scales` multiplies their residuals. The weights
    are averaged over a Bayesian bootstrap of the clusters (Rubin, 1981), or they would fit noise.
    """
    candidates = [*others, baseline]
    residuals = np.array([each.held_out.residuals for each in candidates]) * scales
    groups, zeros = clusters % _GROUPS, np.zeros(len(clusters))
    grams = np.array([(part := residuals[:, groups == at]) @ part.T for at in range(_GROUPS)])
    resampled = np.random.default_rng(seed).exponential(size=(_RESAMPLES, _GROUPS))
    totals, kept = np.tensordot(resampled, grams, 1), np.ones(len(candidates), bool)
    while True:
        weights = np.zeros(len(candidates))
        weights[kept] = _least_errors(totals[:, kept][..., kept]).mean(axis=0)
        if not (slight := kept & (weights < min(_NEGLIGIBLE, weights.max()))).any():
            break
        # Similar models share their weight, so the lighter half goes first.
        kept &= ~slight | (weights > np.median(weights[slight]))
    if not HeldOut(zeros, weights @ residuals).clearly_beats(HeldOut(zeros, residuals[-1])):
        return [(baseline, 1.0)]
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    return [(candidates[at], float(weights[at])) for at in order]
