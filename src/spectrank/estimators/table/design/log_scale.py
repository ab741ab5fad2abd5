"""The log scale for a table's positive amounts, and its hold on the models that lack it."""

import numpy as np

from ....checks import Floats

_VAGUER = 9.0  # A model with this many times the variance of the log scale's begins to give way.


def guarded(moments: Floats, guard: Floats, origins: Floats | float) -> Floats:
    """Return a model's means and variances, drawn to the `guard`'s where that is far surer.

    The guard works on a log scale, in the cells whose `origins` are not NaN. Squared error hardly
    sees a small amount, so without it a village could be filled with the error of a city.
    """
    (means, variances), (their_means, their_variances) = moments, guard
    with np.errstate(divide="ignore", invalid="ignore"):
        trust = np.where(means > origins, np.fmin(_VAGUER * their_variances / variances, 1), 0)
    trust = np.where(np.isnan(origins), 1, trust)
    shared = np.where(trust > 0, trust * variances, their_variances)
    return np.stack([their_means + trust * (means - their_means), shared])
