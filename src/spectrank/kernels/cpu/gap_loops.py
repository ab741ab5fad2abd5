"""The gaps of a table's rows, given their observed cells, under one distribution.

With the precision matrix P and deviations d that are zero at the gaps m, the gaps have covariance
inv(P[m, m]) and mean -inv(P[m, m]) @ (P @ d)[m]. Rows come sorted by their number of gaps and then
by their pattern. Neighbours with one pattern share a factorisation, and patterns of one size share
a vector's lanes.
"""

import math

import numpy as np

from .cholesky import factor, invert, log_determinants, packed, solve
from .jit import Array, helper, lean_kernel, routine
from .simd import fma, lanes, load, splat, store, total
from .tiles import add_gram, times

SCORE, LEARN, FILL, FILL_AND_SPREAD = range(4)
TILE = 96  # Rows conditioned together: few enough to stay in the cache, and a multiple of four.
_RUN = TILE // 4  # The most rows in one lane, so that even a single pattern occupies every lane.


@routine
def begin_fills(
    first: int, last: int, table: Array, patterns: Array, starts: Array, order: Array,
    moments: Array,
) -> int:  # fmt: skip
    """Copy the observed cells to their means, and return the first row that has a gap."""
    for row in range(np.uintp(first), np.uintp(last)):
        for j in range(np.uintp(table.shape[1])):
            value = table[row, j]
            moments[0, order[row], j] = value if value == value else 0.0
    while first < last and starts[patterns[first] + 1] == 0:
        first += 1
    return first


@helper
def _next_runs(patterns: Array, starts: Array, edges: Array) -> int:
    """Mark a run of rows for each lane, from edges[0] on. Return how many lanes have one."""
    at, used = edges[0], 0
    size = starts[patterns[at] + 1] - starts[patterns[at]]
    while used < len(edges) - 1 and at < len(patterns):
        pattern = patterns[at]
        if starts[pattern + 1] - starts[pattern] != size:
            break
        while at < len(patterns) and patterns[at] == pattern and at - edges[used] < _RUN:
            at += 1
        used += 1
        edges[used] = at
    return used


@routine
def _condition(
    patterns: Array, starts: Array, gaps: Array, precision: Array, mode: int, weights: Array,
    log_dets: Array, sums: Array, tiles: Array, system: Array, x: Array, marks: Array,
) -> None:  # fmt: skip
    """Fill the gaps in tiles[0], which holds deviations d, from tiles[1], which holds P @ d.

    LEARN adds the gaps' covariances to `sums`. FILL_AND_SPREAD puts their variances in tiles[2].
    """
    scratch, edges, origins, step = x[len(precision) :], marks[0], marks[1], lanes(x)
    edges[0] = 0
    while edges[0] < len(patterns):
        used, longest = _next_runs(patterns, starts, edges), 0
        size = starts[patterns[edges[0]] + 1] - starts[patterns[edges[0]]]
        for lane in range(step):
            run = lane if lane < used else used - 1
            origins[lane] = starts[patterns[edges[run]]]
            length = edges[run + 1] - edges[run]
            longest = length if length > longest else longest
            at, origin = np.uintp(0), np.uintp(origins[lane])
            for i in range(origin, origin + np.uintp(size)):
                for j in range(origin, i + np.uintp(1)):
                    system[at, lane] = precision[gaps[i], gaps[j]]
                    at += np.uintp(1)
        factor(system, size, scratch)
        store(scratch, 0, log_determinants(system, size))
        for turn in range(longest):
            for lane in range(used):
                row, origin = np.uintp(edges[lane] + turn), np.uintp(origins[lane])
                if edges[lane] + turn < edges[lane + 1]:
                    for i in range(np.uintp(size)):
                        x[i, lane] = -tiles[1, row, gaps[origin + i]]
            solve(system, size, x)
            for lane in range(used):
                row, origin = np.uintp(edges[lane] + turn), np.uintp(origins[lane])
                if edges[lane] + turn < edges[lane + 1]:
                    log_dets[row] = scratch[0, lane]
                    for i in range(np.uintp(size)):
                        tiles[0, row, gaps[origin + i]] = x[i, lane]
            for k in range(size):  # An idle lane's values would otherwise grow with each turn.
                store(x, k * step, splat(x, 0))
        if mode == LEARN or mode == FILL_AND_SPREAD:  # noqa: SIM109  # `in` compiles slowly.
            invert(system, size, scratch)
            for lane in range(used):
                at, origin, weight = np.uintp(0), np.uintp(origins[lane]), 0.0
                for member in range(edges[lane], edges[lane + 1]):
                    if mode == LEARN:
                        weight += weights[member]
                        continue
                    for k in range(size):
                        tiles[2, member, gaps[origin + np.uintp(k)]] = system[packed(k, k), lane]
                for i in range(origin, origin + np.uintp(size * (mode == LEARN))):
                    for j in range(origin, i + np.uintp(1)):
                        sums[gaps[j], gaps[i]] += weight * system[at, lane]
                        at += np.uintp(1)
        edges[0] = edges[used]


@lean_kernel
def single_rows(
    first: int, last: int, table: Array, patterns: Array, starts: Array, gaps: Array, order: Array,
    mean: Array, precision: Array, constant: float, dof: float, mode: int,
    weights: Array, densities: Array, sums: Array, moments: Array,
    tiles: Array, system: Array, x: Array, marks: Array,
) -> None:  # fmt: skip
    """Visit a range of sorted rows, whose gaps are NaN.

    It sets their log `densities`, which start from `constant` and lack `density_norms`. SCORE puts
    responsibilities of 1 in moments[0], and Student scales in moments[1]. LEARN adds to `sums`, by
    the rows' `weights`: the upper triangle of the deviations' products, a row for the deviations,
    and one that begins with the sums of the weights over the scales and of the weights. FILL sets
    the cells' means in moments[0], in the table's `order`, and FILL_AND_SPREAD also their variances
    in moments[1].
    """
    columns, width = table.shape[1], len(precision)
    tile, slopes = tiles[0], tiles[1]
    if mode >= FILL:
        first = begin_fills(first, last, table, patterns, starts, order, moments)
    while first < last:
        span = slice(first, min(first + TILE, last))
        count = span.stop - first
        for at in range(np.uintp(count)):
            for j in range(np.uintp(columns)):
                value = table[np.uintp(first) + at, j]
                tile[at, j] = value - mean[j] if value == value else 0.0
        times(tile, count, precision, slopes)
        _condition(
            patterns[span], starts, gaps, precision, mode, weights[span], densities[span],
            sums, tiles, system, x, marks,
        )  # fmt: skip
        for at in range(count):
            row, deviation = np.uintp(first + at), tile[at]
            own = gaps[starts[patterns[row]] : starts[patterns[row] + 1]]
            observed, products, item = columns - len(own), splat(tile, 0), at * width
            while item < (at + 1) * width:
                products = fma(load(tile, item), load(slopes, item), products)
                item += lanes(tile)
            distance, scale = abs(total(products)), 1.0
            if dof < math.inf:
                scale = (dof + distance) / (dof + observed)
                distance = (dof + observed) * math.log(dof + distance)
            densities[row] = constant - (densities[row] + distance) / 2
            if mode == SCORE:
                moments[0, row, 0], moments[1, row, 0] = 1, scale
            if mode == LEARN:
                weight = weights[row] / scale
                sums[width + 1, 0] += weight
                sums[width + 1, 1] += weights[row]
                root = math.sqrt(weight)
                for j in range(np.uintp(columns)):
                    sums[width, j] += weight * deviation[j]
                    deviation[j] *= root
            if mode >= FILL:
                scale /= 1 - 2 / (dof + observed)
                for gap in own:
                    moments[0, order[row], gap] = mean[gap] + deviation[gap]
                    if mode == FILL_AND_SPREAD:
                        moments[1, order[row], gap] = scale * tiles[2, at, gap]
        if mode == LEARN:
            add_gram(tile, count, sums)
        first += count
