"""The gaps of a table's rows, given their observed cells, under each component of a mixture.

With the precision matrix P and deviations d that are zero at the gaps m, the gaps have covariance
inv(P[m, m]) and mean -inv(P[m, m]) @ (P @ d)[m]. Rows come sorted by their number of gaps and then
by their pattern. Neighbours with one pattern share a factorisation, and patterns of one size share
a vector's lanes.
"""

import numpy as np

from .cholesky import factor, invert, packed, solve
from .jit import Array, helper, kernel
from .simd import lanes
from .tiles import add_gram, times

SCORE, LEARN, FILL, FILL_AND_SPREAD = range(4)
_TILE = 96  # Rows conditioned together: few enough to stay in the cache, and a multiple of four.
_RUN = _TILE // 4  # The most rows in one lane, so that even a single pattern occupies every lane.


@helper
def _next_runs(patterns: Array, starts: Array, rows: Array, count: int, edges: Array) -> int:
    """Mark a run of rows for each lane, from edges[0] on. Return how many lanes have one."""
    at, used = edges[0], 0
    size = starts[patterns[rows[at]] + 1] - starts[patterns[rows[at]]]
    while used < len(edges) - 1 and at < count:
        pattern = patterns[rows[at]]
        if starts[pattern + 1] - starts[pattern] != size:
            break
        while at < count and patterns[rows[at]] == pattern and at - edges[used] < _RUN:
            at += 1
        used += 1
        edges[used] = at
    return used


@kernel
def _condition(
    patterns: Array, starts: Array, gaps: Array, rows: Array, count: int, precision: Array,
    mode: int, tile: Array, slopes: Array, system: Array, log_dets: Array, resp: Array,
    spread: Array,
) -> None:  # fmt: skip
    """Fill the gaps in `tile`, and add their covariances, times `resp`, to `spread`.

    Each row of `tile` holds deviations d, and the same row of `slopes` holds P @ d.
    """
    step = lanes(system)
    x, scratch = np.zeros((tile.shape[1], step)), np.empty((2 * tile.shape[1], step))
    edges, origins, lane_log_dets = (
        np.zeros(step + 1, np.intp),
        np.empty(step, np.intp),
        np.empty(step),
    )
    while edges[0] < count:
        used, longest, size = _next_runs(patterns, starts, rows, count, edges), 0, 0
        for lane in range(step):
            run = min(lane, used - 1)
            pattern = patterns[rows[edges[run]]]
            origins[lane], size = starts[pattern], starts[pattern + 1] - starts[pattern]
            longest = max(longest, edges[run + 1] - edges[run])
            columns = gaps[origins[lane] : origins[lane] + size]
            for i in range(size):
                precision_row, head = precision[columns[i]], np.uintp(packed(i, 0))
                for j in range(np.uintp(i + 1)):
                    system[head + j, lane] = precision_row[columns[j]]
        factor(system, size, scratch, lane_log_dets)
        for turn in range(longest):
            for lane in range(used):
                at = min(edges[lane] + turn, edges[lane + 1] - 1)
                for i in range(size):
                    x[i, lane] = -slopes[at, gaps[origins[lane] + i]]
            solve(system, size, x)
            for lane in range(used):
                at = min(edges[lane] + turn, edges[lane + 1] - 1)
                log_dets[at] = lane_log_dets[lane]
                for i in range(size):
                    tile[at, gaps[origins[lane] + i]] = x[i, lane]
        if mode in (LEARN, FILL_AND_SPREAD):
            invert(system, size, scratch)
            for lane in range(used):
                columns, total_resp = gaps[origins[lane] : origins[lane] + size], 0.0
                for at in range(edges[lane], edges[lane + 1]):
                    total_resp += resp[rows[at]]
                    for i in range(size if mode == FILL_AND_SPREAD else 0):
                        variance = system[packed(i, i), lane]
                        spread[rows[at], columns[i]] += resp[rows[at]] * variance
                for i in range(size if mode == LEARN else 0):
                    for j in range(i + 1):
                        spread[columns[j], columns[i]] += total_resp * system[packed(i, j), lane]
        edges[0] = edges[used]


@kernel
def mixture_rows(
    first: int, last: int, table: Array, patterns: Array, starts: Array, gaps: Array,
    means: Array, precisions: Array, mode: int, weights: Array, resp: Array,
    distances: Array, log_dets: Array, sums: Array, seconds: Array,
) -> None:  # fmt: skip
    """Visit each component k and row i with weights[k, i] > 0. Gaps in `table` are NaN.

    SCORE and LEARN set the squared Mahalanobis distance of the observed cells, and the log
    determinant of the gaps' precision. LEARN adds the weighted deviations to sums[k], and their
    products to the upper triangle of seconds[k]. FILL adds the weighted rows to `sums`, and
    FILL_AND_SPREAD also their squares to seconds[0]. The gaps' covariance counts with `resp`:
    the responsibilities, which for FILL_AND_SPREAD come multiplied by a Student scale.
    """
    columns, width = table.shape[1], precisions.shape[1]
    tile, slopes = np.zeros((_TILE, width)), np.empty((_TILE, width))
    most = starts[patterns[last - 1] + 1] - starts[patterns[last - 1]]
    system = np.empty((packed(most, 0) + 1, lanes(tile)))
    rows, tile_log_dets = np.empty(_TILE, np.intp), np.empty(_TILE)
    for k in range(len(means)):
        mean, row = means[k], first
        while row < last:
            count = 0
            while row < last and count < _TILE:
                if weights[k, row] > 0:
                    for j in range(columns):
                        value = table[row, j]
                        tile[count, j] = value - mean[j] if value == value else 0.0
                    rows[count] = row
                    count += 1
                row += 1
            times(tile, count, precisions[k], slopes)
            spread = seconds[k if mode == LEARN else 0]
            _condition(
                patterns, starts, gaps, rows, count, precisions[k],
                mode, tile, slopes, system, tile_log_dets, resp[k], spread,
            )  # fmt: skip
            for at in range(count):
                i, deviation = rows[at], tile[at]
                weight = weights[k, i]
                if mode <= LEARN:
                    distance = 0.0
                    for j in range(columns):
                        distance += deviation[j] * slopes[at, j]
                    distances[k, i], log_dets[k, i] = max(distance, 0.0), tile_log_dets[at]
                if mode == LEARN:
                    root = np.sqrt(weight)
                    for j in range(columns):
                        sums[k, j] += weight * deviation[j]
                        deviation[j] *= root
                for j in range(columns if mode >= FILL else 0):
                    sums[i, j] += weight * (mean[j] + deviation[j])
                for j in range(columns if mode == FILL_AND_SPREAD else 0):
                    spread[i, j] += weight * (mean[j] + deviation[j]) ** 2
            if mode == LEARN:
                add_gram(tile, count, spread)
