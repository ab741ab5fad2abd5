"""Principal component pursuit (Candès, Li, Ma and Wright, 2011).

It minimises |L|_* + weight |X - L|_1 over the observed cells, by the inexact augmented Lagrangian
method of Lin, Chen and Ma (2010).
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...checks import Mask, Numbers
from ...kernels.arrays import namespace, soft_threshold
from ...kernels.linalg import squared_norm
from ...lowrank import LowRank
from ..numerics.shrinker import Shrinker

_FIRST = 0.8  # The first threshold, over the top singular value.
_FALL = 0.5  # Its rate of fall on a whole matrix. Gaps take longer to fill, and so must it.
_LARGEST = 100.0  # Times a typical value. A farther one counts the same, and would only add steps.


def pursuit_weight(shape: tuple[int, ...], share_seen: float) -> float:
    """Return the weight of the sparse part under which recovery is proved."""
    return 1 / math.sqrt(share_seen * max(shape))


def pursue(
    values: Numbers, seen: Mask | None, share_seen: float, max_rank: int, seed: int
) -> Iterator[tuple[LowRank, float]]:
    """Yield each step's L, and the root mean square by which the two parts miss the values.

    `values` have a typical size of 1, with 0 wherever not `seen`.
    """
    values = values - soft_threshold(values, _LARGEST)
    weight, fall = pursuit_weight(values.shape, share_seen), 1 + _FALL * share_seen
    xp, rng = namespace(values), np.random.default_rng(seed)
    shrinker = Shrinker("general", rng, xp.zeros((values.shape[1], 0), values.dtype))
    top = float(shrinker.shrunk(values, np.abs, 1).s.max(initial=0)) or 1.0
    threshold, low = _FIRST * top, xp.zeros_like(values)
    multiplier = values * (threshold / max(top, float(np.abs(values).max()) / weight))
    while True:  # The multiplier is held times the threshold.
        rest = values - low
        rest += multiplier
        rest -= soft_threshold(rest, weight * threshold)
        if seen is not None:
            rest *= seen
        target = np.add(rest, low, out=rest)
        estimate = shrinker.shrunk(target, partial(soft_threshold, level=threshold), max_rank)
        low = estimate.to_dense()
        target -= low
        multiplier -= target
        yield estimate, math.sqrt(squared_norm(multiplier) / values.size)
        multiplier = np.multiply(target, 1 / fall, out=target)
        threshold /= fall
