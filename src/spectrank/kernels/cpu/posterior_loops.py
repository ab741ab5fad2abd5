"""The Gaussian posterior of each row's factors, given the moments of the columns'.

A row's unknowns are x = (factors, bias). The other side sees it as t = (factors, 1, bias), through
one row of `moments`: the packed E[t t.T], padding, then E[t] and padding, all times the row's
weight. So a row's whole Gram matrix is a plain sum of the packed moments of its columns.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ..linalg import padded_width, vector_zeros
from .cholesky import factor, invert, log_determinants, packed, solve
from .jit import Array, helper, lean_kernel
from .simd import add, fma, lanes, load, multiply, splat, store

# Entries summed in the working precision before a fresh sum begins, which limits float32 rounding.
_TILE = 512
_KEPT_ROOMS = 32  # One for each thread, at the rank in use.


@helper
def _read_entry(
    entry: int, indices: Array, values: Array, precisions: Any, stop: int,
    others: Array, weights: Array,
) -> tuple[int, Any, Any, float]:  # fmt: skip
    """Return where an entry's moments start, their two multipliers, and its weighted square.

    The multipliers are vectors of its precision, and of that times its value. An entry from `stop`
    on counts for nothing.
    """
    at = np.uintp(entry if entry < stop else stop - 1)
    precision = (entry < stop) * (1.0 if precisions is None else precisions[at])
    column, pull = indices[at], precision * values[at]
    square = weights[column] * pull * values[at]
    return column * others.shape[1], splat(others, precision), splat(others, pull), square


@lean_kernel
def add_moments(
    first: int, last: int, indptr: Array, indices: Array, values: Array, precisions: Any,
    others: Array, weights: Array, split: int, slab: int, sums: Array, squares: Array,
    cursors: Array, tile_sum: Array,
) -> None:  # fmt: skip
    """Add the weighted moments of each row's entries, with items from `split` on times the value.

    `squares` gets their squares, each times its precision and its column's item of `weights`. The
    rows take turns over one `slab` of columns at a time, whose moments then stay in the cache.
    Their `cursors` start at their first entries. Unsorted rows lose only that gain. `tile_sum`
    starts and ends as zeros.
    """
    width, step, edge = others.shape[1], lanes(others), 0
    while edge < len(others):
        edge += slab
        for row in range(first, last):
            at, stop, total = cursors[row - first], indptr[row + 1], 0.0
            end = at + _TILE
            is_within = at < stop and indices[np.uintp(at)] < edge
            while is_within:
                entries = indices, values, precisions, stop, others, weights
                a, by_a, pull_a, q = _read_entry(at, *entries)
                b, by_b, pull_b, r = _read_entry(at + 1, *entries)
                c, by_c, pull_c, s = _read_entry(at + 2, *entries)
                d, by_d, pull_d, t = _read_entry(at + 3, *entries)
                total += (q + r) + (s + t)
                k, part = 0, split
                while k < width:
                    while k < part:
                        four = multiply(by_a, load(others, a + k))  # The sum is rounded only once.
                        four = fma(by_b, load(others, b + k), four)
                        four = fma(by_c, load(others, c + k), four)
                        four = fma(by_d, load(others, d + k), four)
                        store(tile_sum, k, add(four, load(tile_sum, k)))
                        k += step
                    by_a, by_b, by_c, by_d, part = pull_a, pull_b, pull_c, pull_d, width
                at += 4
                is_within = at < stop and indices[np.uintp(at)] < edge
                if at == end or not is_within:
                    k, origin, end = 0, row * width, at + _TILE
                    while k < width:
                        store(sums, origin + k, add(load(sums, origin + k), load(tile_sum, k)))
                        store(tile_sum, k, splat(others, 0))
                        k += step
            cursors[row - first] = at
            squares[row] += total


@helper
def _expected_rss(sums: Array, split: int, size: int, x: Array, second: Array, out: Array) -> None:
    """Turn the covariance in `second` into E[x x.T], and set out = E[rss] - sum(weight * y^2)."""
    step, two, minus_two = lanes(x), splat(x, 2), splat(x, -2)
    offsets, cross = packed(size, 0) * step, split * step
    rss = fma(minus_two, load(sums, cross + size * step), load(sums, offsets + size * step))
    for i in range(size):
        row, item = packed(i, 0) * step, load(x, i * step)
        along = fma(splat(x, -1), load(sums, cross + i * step), load(sums, offsets + i * step))
        along, at = multiply(along, item), 0
        while at < i * step:
            moment = fma(item, load(x, at), load(second, row + at))
            store(second, row + at, moment)
            along = fma(moment, load(sums, row + at), along)
            at += step
        moment = fma(item, item, load(second, row + at))
        store(second, row + at, moment)
        rss = fma(two, along, fma(moment, load(sums, row + at), rss))
    store(out, 0, rss)


@helper
def _write_moments(x: Array, second: Array, lane: int, weight: Any, split: int, out: Array) -> None:
    """Write one lane's packed moments, times `weight`, to `out`."""
    rank = len(x) - 1
    ones, biases = packed(rank, 0), packed(rank + 1, 0)
    for at in range(np.uintp(ones)):
        out[at] = weight * second[at, lane]
    for k in range(rank + 1):
        mean = weight * x[np.uintp(k), lane]
        out[np.uintp(biases + k + (k == rank))] = weight * second[np.uintp(ones + k), lane]
        out[np.uintp(ones + k if k < rank else biases + k)] = mean
        out[np.uintp(split + k + (k == rank))] = mean
    out[np.uintp(ones + rank)] = out[np.uintp(split + rank)] = weight


@lru_cache(_KEPT_ROOMS)
def workspace(size: int, width: int, dtype: np.dtype[Any], thread: int) -> tuple[Array, ...]:
    """Return the last argument of `add_moments` and those of `posterior_rows`, for one `thread`.

    A row has `size` unknowns, and the other side's moments have this `width`.
    """
    step, items = padded_width(1, dtype), size * (size + 1) // 2
    lengths = width // step, width, items, size, 2 * size, 2
    tile_sum, *by_lane = vector_zeros(dtype, *((length,) for length in lengths))
    return tile_sum.ravel(), *by_lane


@lean_kernel
def posterior_rows(
    first: int, last: int, indptr: Array, split: int, precision: Array, prior_shift: Array,
    noise: float, dof: float, relaxation: float,
    means: Array, weights: Array, rss: Array, moments: Array, covariance: Array,
    sums: Array, system: Array, x: Array, scratch: Array, by_lane: Array,
) -> float:  # fmt: skip
    """Update `means`, `weights`, `rss` and `moments` for a range of rows.

    `moments` and `rss` must hold the sums and the squares from `add_moments`.

    This is the mean-field update (Lim and Teh, 2007), with biases, Student row weights and
    over-relaxation added. The prior has the packed `precision`, and `prior_shift` is that times
    each row's prior mean. An entry's noise variance is `noise` over its item of any `precisions`
    and the weights of its row and column. A weight's prior has `dof` degrees of freedom. `rss` is a
    row's expected sum of squared residuals, each times its precision and its column's weight.

    It adds the rows' covariances to the packed `covariance`, and returns the sum of their log dets.
    """
    size, step = means.shape[1], lanes(moments)
    items, gains, log_dets, log_determinant = packed(size, 0), by_lane[0], by_lane[1], 0.0
    for head in range(first, last, step):
        count = step if head + step < last else last - head
        for lane in range(count):
            row = head + lane
            for at in range(np.uintp(len(sums))):
                sums[at, lane] = moments[row, at]
            gains[lane] = weights[row] / noise
            for k in range(size):
                cross = sums[split + k, lane] - sums[items + k, lane]
                x[k, lane] = gains[lane] * cross + prior_shift[row, k]
        gain = load(gains, 0)
        for k in range(items):
            store(system, k * step, fma(gain, load(sums, k * step), splat(sums, precision[k])))
        factor(system, size, scratch)
        store(log_dets, 0, log_determinants(system, size))
        solve(system, size, x)
        invert(system, size, scratch)
        for lane in range(count):
            log_determinant -= log_dets[lane]
            for k in range(size):
                old = means[head + lane, k]
                x[k, lane] = means[head + lane, k] = old + relaxation * (x[k, lane] - old)
            for at in range(np.uintp(items)):
                covariance[at] += system[at, lane]
        _expected_rss(sums, split, size, x, system, scratch)
        for lane in range(count):
            row = head + lane
            squares = rss[row] + scratch[0, lane]
            rss[row] = 0.0 if squares < 0 else squares
            entries = indptr[row + 1] - indptr[row]
            weights[row] = (dof + entries) / (dof + rss[row] / noise)
            gains[lane] = weights[row]  # This rounds it to the working precision.
            _write_moments(x, system, lane, gains[lane], split, moments[row])
    return log_determinant
