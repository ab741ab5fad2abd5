"""Maps between Berhu and k-support parameters that share a solution.

With real k the two families contain the same non-zero estimators, for any convex smooth loss. The
map depends on the solution, so each function takes its singular values.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Floats
from .berhu import Berhu
from .ksupport import KSupport
from .penalty import magnitudes


def _nonzero(s: ArrayLike) -> Floats:
    s = magnitudes(s)
    if not s.any():
        raise ValueError(
            "the solution is zero, and only non-zero solutions belong to both families"
        )
    return s[s > 0]


def berhu_to_ksupport(penalty: Berhu, s: ArrayLike) -> KSupport:
    """Return the k-support penalty with the same solution, whose singular values are `s`."""
    s = _nonzero(s)
    # Every knee from the top singular value upwards gives the trace-norm solution.
    knee = float(s.sum()) if math.isinf(penalty.knee) else penalty.knee
    k = float(np.minimum(s, knee).sum()) / knee
    return KSupport(penalty.tau / knee ** (penalty.p - 1), k, penalty.p)


def ksupport_to_berhu(penalty: KSupport, s: ArrayLike) -> Berhu:
    """Return the Berhu penalty with the same solution, whose singular values are `s`."""
    s = _nonzero(s)
    knee = penalty.knee(s) or float(s.min())
    return Berhu(penalty.weight * knee ** (penalty.p - 1), knee, penalty.p)
