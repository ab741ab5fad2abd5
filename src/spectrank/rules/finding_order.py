"""Finding the pairs of columns that keep an order which any smooth model of them would break."""

import math
from graphlib import CycleError, TopologicalSorter

import numpy as np
from scipy.special import ndtr, ndtri

from ..checks import Floats, Mask
from .order import Order

_MOST_COLUMNS, _FIRST_ROWS, _MOST_ROWS = 300, 40, 4000
_NATS = 5.0  # Beyond the log of the number of pairs that are tested.


def find_order(values: Floats, equations: Mask) -> Order | None:
    """Return any order that every row keeps.

    Args:
        equations: The columns in each exact equation, of shape (equations, columns). Those of one
            equation keep their order by it.
    """
    if not 2 <= values.shape[1] <= _MOST_COLUMNS:
        return None
    sample = values[:: 1 + len(values) // _MOST_ROWS]
    head = sample[:: 1 + len(sample) // _FIRST_ROWS]
    ordered = np.sort(sample, axis=0)
    is_varied = np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) > 1  # Flags fix each other.
    greatest = np.fmax.reduce(sample, axis=0)
    is_possible = np.outer(is_varied, is_varied) & (greatest[:, None] > ordered[0])
    wanted = _NATS + math.log(max(int(np.sum(is_possible & is_possible.T)), 2) / 2)
    is_possible &= ~(head[:, :, None] > head[:, None]).any(axis=0) & ~(equations.T @ equations)
    np.fill_diagonal(is_possible, False)
    surprises = np.zeros(is_possible.shape)
    for low, high in np.argwhere(is_possible).tolist():
        if (sample[:, low] > sample[:, high]).any() or (values[:, low] > values[:, high]).any():
            continue
        # Two amounts that are 0 in the same rows show no order by that.
        rows = ~np.isnan(sample[:, low]) & (sample[:, high] > ordered[0, high])
        surprises[low, high] = _measure_surprise(sample[rows][:, [low, high]])
    # Pairs with a column in common vouch for each other, so each needs less evidence of its own.
    is_likely = surprises >= wanted / 2
    pairs_in = is_likely.sum(axis=0) + is_likely.sum(axis=1)
    is_kept = is_likely & (np.add.outer(pairs_in, pairs_in) > 2)
    is_kept = (is_kept & (surprises[is_kept].sum() >= 2 * wanted)) | (surprises >= wanted)
    below = {high: np.flatnonzero(lows).tolist() for high, lows in enumerate(is_kept.T)}
    try:
        pairs = _drop_implied(below)
    except CycleError:  # Columns that share few rows can each lie below the next.
        return None
    lower, upper = np.array(pairs, int).reshape(-1, 2).T
    return Order(lower, upper, equations.sum(axis=0) > 0) if pairs else None


def _measure_surprise(pair: Floats) -> float:
    """Return the fewest rows of two columns that any of three accounts has out of order.

    They are that the columns are independent, that their difference is Gaussian, and that it is so
    once both are on one scale with no skew. That is minus the log of the chance of seeing none.
    """
    if len(pair) < _NATS or (plain := _expect_breaches(pair[:, 1] - pair[:, 0])) < _NATS / 2:
        return 0.0
    independent = float(np.sort(pair[:, 1]).searchsorted(pair[:, 0]).mean())
    pooled = np.sort(pair, axis=None)
    ranks = pooled.searchsorted(pair) + pooled.searchsorted(pair, "right")
    scores = ndtri(ranks / (2 * pair.size))
    return min(plain, independent, _expect_breaches(scores[:, 1] - scores[:, 0]))


def _expect_breaches(differences: Floats) -> float:
    """Return how many would be negative, under a Gaussian like the lower half of `differences`."""
    lower, median = np.quantile(differences, [ndtr(-1), 0.5])
    if median == 0:  # Ties are no breach, and without an order the rest would go either way.
        return np.count_nonzero(differences) / 2
    if lower == median:
        return 0.0
    return float(
        min(len(differences) * ndtr(-median / (median - lower)), np.count_nonzero(differences) / 2)
    )


def _drop_implied(below: dict[int, list[int]]) -> list[tuple[int, int]]:
    """Return the pairs that no chain of others implies, each after those that lie below it."""
    pairs = []
    beneath: dict[int, set[int]] = {}
    for high in TopologicalSorter(below).static_order():
        lows = below[high]
        implied = set[int]().union(*(beneath[low] for low in lows))
        pairs += [(low, high) for low in lows if low not in implied]
        beneath[high] = implied.union(lows)
    return pairs
