"""How closely one column's order follows another's."""

import numpy as np

from ..checks import Floats, Integers


def rank_correlation(x: Floats | Integers, y: Floats | Integers) -> float:
    """Return Spearman's (1904) correlation of two vectors that vary. Ties share a mid-rank."""
    # scipy.stats has this too, but is slow to import.
    ranks = [
        ordered.searchsorted(values) + ordered.searchsorted(values, "right")
        for values, ordered in ((x, np.sort(x)), (y, np.sort(y)))
    ]
    return float(np.corrcoef(ranks)[0, 1])
