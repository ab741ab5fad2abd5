"""Telling whether some rows are a subgroup that their other cells pick out, or a chance few."""

import numpy as np
from scipy.special import bdtrc

from ..checks import Floats, Integers, Mask

_CHANCE = 0.01  # Of finding a subgroup among rows that were chosen at random.


def in_subgroup(chosen: Mask, numbers: Floats, codes: Integers) -> Mask:
    """Mark the `chosen` rows that make up most of a level, or of a stretch of a numeric column.

    They must be more than chance would put there, by a binomial test with Bonferroni's correction.

    Args:
        chosen: A mask of the rows.
        numbers: Other columns, of shape (rows, columns), with NaN in the gaps.
        codes: The levels, of shape (rows, categories), which are negative where unknown.
    """
    found = np.zeros(len(chosen), bool)
    if np.count_nonzero(chosen) < 2:
        return found
    partitions = [*codes.T, *(_stretch(chosen, column) for column in numbers.T)]
    for labels in partitions:
        is_known = labels >= 0
        sizes = np.bincount(labels[is_known], minlength=1)
        hits = np.bincount(labels[is_known & chosen], minlength=len(sizes))
        tests = len(partitions) * len(chosen) / np.maximum(sizes, 1)
        chances = tests * bdtrc(hits - 1, sizes, chosen.mean())
        is_subgroup = (2 * hits > sizes) & (chances < _CHANCE)
        found |= chosen & is_known & is_subgroup[np.maximum(labels, 0)]
    return found


def _stretch(chosen: Mask, values: Floats) -> Integers:
    """Return 0 where a column lies among the middle values of the `chosen` rows, and else -1."""
    own = np.sort(values[chosen & ~np.isnan(values)])
    if not len(own):
        return np.full(len(values), -1)
    strays = len(own) // 8
    return np.where((values >= own[strays]) & (values <= own[-1 - strays]), 0, -1)
