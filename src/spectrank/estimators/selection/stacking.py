"""Weights for averaging models, from their errors on held-out cells."""

import numpy as np
from scipy.optimize import nnls

from ...checks import Floats, Integers
from ..penalised.trials import clearly_lower

_GROUPS, _RESAMPLES = 32, 24
_NEGLIGIBLE = 0.04


def _least_error(gram: Floats) -> Floats:
    """The point of the simplex that minimises w @ gram @ w."""
    sizes = np.sqrt(gram.diagonal())
    if not sizes.all():
        return np.eye(len(gram))[sizes.argmin()]
    # In these units a model that is far better than the rest does not vanish in their rounding.
    root = np.linalg.cholesky(gram / np.outer(sizes, sizes) + 1e-10 * np.eye(len(gram))).T
    sums = sizes.min() / sizes
    weights = nnls(np.vstack([root, sums]), np.eye(len(gram) + 1)[-1], maxiter=1000)[0] * sums
    return weights / weights.sum()


def stacking_weights(misses: Floats, rows: Integers, seed: int) -> Floats:
    """For a line of `misses` from each model. The last model stands unless it is clearly beaten.

    Averaging the best weights over resampled rows keeps them from fitting the cells' noise.
    """
    groups = rows % _GROUPS
    grams = np.array([(part := misses[:, groups == at]) @ part.T for at in range(_GROUPS)])
    resampled = np.random.default_rng(seed).exponential(size=(_RESAMPLES, _GROUPS))
    totals, kept = np.tensordot(resampled, grams, 1), np.ones(len(misses), bool)
    while True:
        weights = np.zeros(len(misses))
        weights[kept] = np.mean([_least_error(gram[kept][:, kept]) for gram in totals], axis=0)
        slight = kept & (weights < min(_NEGLIGIBLE, weights.max()))
        if not slight.any():
            clear = clearly_lower((weights @ misses) ** 2, misses[-1] ** 2)
            return weights if clear else np.eye(len(misses))[-1]
        # Similar models share their weight, so the lighter half goes first.
        kept &= ~slight | (weights > np.median(weights[slight]))
