"""How much a cluster's other rows change the odds of a category's levels.

Each cluster multiplies each level's probability by its own gamma variable, of mean 1. Where the
rows' own probabilities are equal, that is the Dirichlet-multinomial model.
"""

import numpy as np

from ...checks import Floats, Integers
from ...tables.groups import Groups

_PRIOR_ROWS = np.geomspace(0.03, 300, 17)
_LEAST_NATS = 2.0


def _tally(probabilities: Floats, codes: Integers, groups: Groups) -> tuple[Floats, Floats]:
    """Return each cluster's count of each level, and what the `probabilities` expect of that."""
    indicators = 1.0 * (codes[:, None] == np.arange(probabilities.shape[1]))
    expected = probabilities * (codes[:, None] >= 0)
    return groups.reduce(np.add, indicators), groups.reduce(np.add, expected)


def fit_prior_rows(probabilities: Floats, codes: Integers, groups: Groups, shares: Floats) -> float:
    """Return the rows that a cluster's prior is worth, as best predicts each row from its others.

    It is infinite if they tell nothing more. Every code is known, and the levels have `shares`.
    """
    counts, expected = (each[groups.places] for each in _tally(probabilities, codes, groups))
    rows = np.arange(len(codes))
    counts[rows, codes] -= 1
    expected = np.maximum(expected - probabilities, 0)

    def log_likelihood(odds: Floats) -> float:
        return float(np.log(odds[rows, codes] / odds.sum(axis=1) + 1e-300).sum())

    priors = np.multiply.outer(_PRIOR_ROWS, shares)
    fits = [log_likelihood(probabilities * (x + counts) / (x + expected)) for x in priors]
    is_better = max(fits) > log_likelihood(probabilities) + _LEAST_NATS
    return float(_PRIOR_ROWS[np.argmax(fits)]) if is_better else np.inf


def update_by_cluster(
    probabilities: Floats,
    codes: Integers,
    groups: Groups,
    prior: Floats,
    rng: np.random.Generator | None,
) -> Floats:
    """Return the odds given each cluster's known `codes`. With `rng`, its multipliers are drawn."""
    counts, expected = _tally(probabilities, codes, groups)
    shapes = prior + counts
    multipliers = (shapes if rng is None else rng.gamma(shapes) + 1e-300) / (prior + expected)
    return probabilities * multipliers[groups.places]
