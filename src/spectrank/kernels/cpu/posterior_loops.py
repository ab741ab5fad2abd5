"""The Gaussian posterior of each row's factors, given the moments of the columns'.

A row's unknowns are x = (factors, bias). The other side sees it as t = (factors, 1, bias), through
one row of `moments`: the packed E[t t.T], padding, then E[t] and padding, all times the row's
weight. So a row's whole Gram matrix is a plain sum of the packed moments of its columns.
"""

from typing import Any

import numpy as np

from .cholesky import factor, invert, log_determinants, packed, solve
from .jit import Array, helper, kernel
from .simd import fma, lanes, load, multiply, splat, store

# Entries summed in the working precision before a fresh sum begins, which limits float32 rounding.
_TILE = 512


@helper
def _multipliers(values: Array, precisions: Any, entry: int, moments: Array) -> tuple[Any, Any]:
    """Return vectors of an entry's precision, and of that times its value."""
    at = np.uintp(entry)
    if precisions is None:
        return splat(moments, 1), splat(moments, values[at])
    return splat(moments, precisions[at]), splat(moments, precisions[at] * values[at])


@helper
def _add_moments(
    indices: Array, values: Array, precisions: Any, start: int, stop: int,
    moments: Array, split: int, out: Array,
) -> None:  # fmt: skip
    """Add the entries' weighted moments to `out`, with items from `split` on times the value."""
    width, step, one = moments.shape[1], lanes(moments), splat(moments, 1)
    while start + 4 <= stop:
        at = np.uintp(start)
        a, b = indices[at] * width, indices[at + np.uintp(1)] * width
        c, d = indices[at + np.uintp(2)] * width, indices[at + np.uintp(3)] * width
        weight_a, value_a = _multipliers(values, precisions, start, moments)
        weight_b, value_b = _multipliers(values, precisions, start + 1, moments)
        weight_c, value_c = _multipliers(values, precisions, start + 2, moments)
        weight_d, value_d = _multipliers(values, precisions, start + 3, moments)
        k = 0
        while k < split:
            left = fma(weight_a, load(moments, a + k), multiply(weight_b, load(moments, b + k)))
            right = fma(weight_c, load(moments, c + k), multiply(weight_d, load(moments, d + k)))
            store(out, k, fma(one, fma(one, left, right), load(out, k)))
            k += step
        while k < width:
            sums = fma(value_a, load(moments, a + k), load(out, k))
            sums = fma(value_b, load(moments, b + k), sums)
            sums = fma(value_c, load(moments, c + k), sums)
            store(out, k, fma(value_d, load(moments, d + k), sums))
            k += step
        start += 4
    while start < stop:
        a, k = indices[np.uintp(start)] * width, 0
        weight_a, value_a = _multipliers(values, precisions, start, moments)
        while k < width:
            times = weight_a if k < split else value_a
            store(out, k, fma(times, load(moments, a + k), load(out, k)))
            k += step
        start += 1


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
    for k in range(rank):
        out[ones + k] = out[split + k] = weight * x[k, lane]
        out[biases + k] = weight * second[ones + k, lane]
    out[ones + rank] = out[split + rank] = weight
    out[biases + rank] = out[split + rank + 1] = weight * x[rank, lane]
    out[biases + rank + 1] = weight * second[ones + rank, lane]


@kernel
def posterior_rows(
    first: int, last: int, indptr: Array, indices: Array, values: Array, precisions: Any,
    others: Array, other_weights: Array, split: int, precision: Array, prior_shift: Array,
    noise: float, dof: float, relaxation: float,
    means: Array, weights: Array, rss: Array, moments: Array,
) -> tuple[Array, float]:  # fmt: skip
    """Update `means`, `weights`, `rss` and `moments` for a range of rows.

    This is the mean-field update (Lim and Teh, 2007), with biases, Student row weights and
    over-relaxation added. The prior has the packed `precision`, and `prior_shift` is that times
    each row's prior mean. An entry's noise variance is `noise` over its item of any `precisions`
    and the weights of its row and column. A weight's prior has `dof` degrees of freedom. `rss` is a
    row's expected sum of squared residuals, each times its precision and its column's weight.

    Returns the packed sum of the covariances, and the sum of their log determinants.
    """
    size, width, step, kind = means.shape[1], others.shape[1], lanes(others), others.dtype
    items = packed(size, 0)
    tile_sum, sums = np.empty(width, kind), np.zeros((width, step), kind)
    system, x = np.empty((items, step), kind), np.zeros((size, step), kind)
    scratch, gains = np.empty((2 * size, step), kind), np.zeros(step, kind)
    log_dets, y_squares = np.empty(step, kind), np.empty(step)
    covariance, log_determinant = np.zeros(items), 0.0
    for head in range(first, last, step):
        count = min(step, last - head)
        for lane in range(count):
            row = head + lane
            start, stop, y_square = indptr[row], indptr[row + 1], 0.0
            for tile in range(start, max(stop, start + 1), _TILE):
                tile_sum[:] = 0
                _add_moments(
                    indices,
                    values,
                    precisions,
                    tile,
                    min(tile + _TILE, stop),
                    others,
                    split,
                    tile_sum,
                )
                if tile == start:
                    for at in range(np.uintp(width)):
                        sums[at, lane] = tile_sum[at]
                else:
                    for at in range(np.uintp(width)):
                        sums[at, lane] += tile_sum[at]
            for at in range(np.uintp(start), np.uintp(stop)):
                square = other_weights[indices[at]] * values[at] * values[at]
                y_square += square if precisions is None else precisions[at] * square
            gains[lane], y_squares[lane] = weights[row] / noise, y_square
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
            rss[row] = max(y_squares[lane] + scratch[0, lane], 0.0)
            entries = indptr[row + 1] - indptr[row]
            weights[row] = (dof + entries) / (dof + rss[row] / noise)
            _write_moments(x, system, lane, kind.type(weights[row]), split, moments[row])
    return covariance, log_determinant
