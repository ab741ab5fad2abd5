"""The prox of a power, which Berhu and the support norms share."""

import numpy as np

from ..checks import Floats

# Only a safeguard: the steps descend monotonically, and stop once nothing changes.
_MAX_NEWTON_STEPS = 100


def power_prox(a: Floats, log_weight: float, p: float) -> Floats:
    """Return the x with x + weight * x**(p - 1) = a, for positive `a`.

    The weight comes as a logarithm because it leaves the range of floats for large p.
    """
    if p == 2:
        return a * float(np.exp(-np.logaddexp(0, log_weight)))
    # In log x the equation is convex and increasing, so Newton's method descends from above.
    log_a = np.log(a)
    log_x = np.minimum(log_a, (log_a - log_weight) / (p - 1))
    for _ in range(_MAX_NEWTON_STEPS):
        linear, power = np.exp(log_x - log_a), np.exp(log_weight + (p - 1) * log_x - log_a)
        lowered = log_x - np.maximum(linear + power - 1, 0) / (linear + (p - 1) * power)
        if np.array_equal(lowered, log_x):
            break
        log_x = lowered
    return np.minimum(np.exp(log_x), a)
