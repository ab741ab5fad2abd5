"""Copying a table's real gaps onto observed cells, which are then as hard to fill as they are."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..checks import Floats, Integers, Mask

_POOL = 600  # Donors are sought among this many rows at a time, which keeps matching linear.
# Costs, beside a squared distance in standard deviations: for a donor that an earlier fold used,
# and for one with wholly other gaps. A donor with nothing to hide is the last resort.
_REUSE, _OTHER_GAPS, _USELESS = 0.1, 0.4, 100.0
_MOST_DONORS = 1 / 3  # Of the rows, so that each pattern still has a choice of them.
_MOST_HIDDEN = 2  # Times the intended fraction. No column may lose more, or its fit would starve.


def on_matched_rows(
    table: Floats, relevance: Floats, fraction: float, rng: np.random.Generator
) -> Iterator[Mask]:
    """Yield sets of cells to hide, about a `fraction` of the observed ones in columns with gaps.

    Rows with gaps take turns, and each one's pattern goes to the donor row that is nearest in the
    columns that it has, weighted by their `relevance`. Donors recur where they are scarce.
    """
    gaps = np.isnan(table)
    patterned = rng.permutation(np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)))
    counts, observed = gaps[patterned].sum(axis=0), np.count_nonzero(~gaps, axis=0)
    if not counts.any():
        return
    wanted = fraction * observed * len(patterned) / np.maximum(counts, 1)
    typical = float(np.quantile(wanted, 0.5, weights=counts, method="inverted_cdf"))
    size, uses = math.ceil(min(typical, _MOST_DONORS * len(table))), np.zeros(len(table))
    values = np.arcsinh(table[:, relevance > 0])  # Or a long tail would decide the matches.
    weights, pools = relevance[relevance > 0] / (relevance.sum() or 1), 1 + len(table) // _POOL
    for fold in count():
        turn = patterned.take(np.arange(fold * size, (fold + 1) * size), mode="wrap")
        hidden = np.zeros(gaps.shape, bool)
        for at, pool in enumerate(np.array_split(rng.permutation(len(table)), pools)):
            rows = turn[at::pools]
            costs = _distances(values[rows], values[pool], weights) + _REUSE * uses[pool]
            chosen, donors = linear_sum_assignment(costs + _mismatches(gaps[rows], gaps[pool]))
            hidden[pool[donors]] = gaps[rows[chosen]]
            uses[pool[donors]] += 1
        yield _thinned(hidden, gaps, _MOST_HIDDEN * fraction, rng.permutation(len(table)))


def _distances(rows: Floats, donors: Floats, weights: Floats) -> Floats:
    """Return expected squared distances over what `rows` observe, of shape (rows, donors)."""
    known, left, right = ~np.isnan(rows) * weights, np.nan_to_num(rows), np.nan_to_num(donors)
    own = np.sum(known * left**2, axis=1, keepdims=True)
    return own - 2 * (known * left) @ right.T + known @ (right**2 + np.isnan(donors)).T


def _mismatches(patterns: Mask, donors: Mask) -> Floats:
    """Return the cost of each donor's own gaps, which hide too much or leave less to hide."""
    sizes, shared = patterns.sum(axis=1, keepdims=True), patterns.astype(float) @ donors.T
    return _OTHER_GAPS * donors.sum(axis=1) / sizes + _USELESS * (shared == sizes)


def on_earlier_rows(gaps: Mask, fraction: float, rng: np.random.Generator) -> Iterator[Mask]:
    """Yield the gaps moved ever further up the table, so that runs of rows stay runs."""
    observed = np.count_nonzero(~gaps, axis=0)[gaps.any(axis=0)]
    step = math.ceil(fraction * float(np.median(observed)))
    for fold in count(1):
        order = np.roll(np.arange(len(gaps)), rng.integers(len(gaps)))
        yield _thinned(np.roll(gaps, -fold * step, axis=0), gaps, fraction, order)


def _thinned(hidden: Mask, gaps: Mask, fraction: float, order: Integers) -> Mask:
    """Keep the observed cells, up to a `fraction` of a column's in this `order` of rows.

    No row or column is left empty, since it could only be given a mean.
    """
    hidden = hidden & ~gaps
    hidden[(hidden | gaps).all(axis=1)] = False
    observed = np.count_nonzero(~gaps, axis=0)
    most = np.minimum(np.ceil(fraction * observed), observed - 2)
    hidden[order] &= np.cumsum(hidden[order], axis=0, dtype=np.int32) <= most
    return hidden
