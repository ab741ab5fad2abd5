"""The gaps of a vector autoregression, given all the observed cells or only the earlier ones.

The gaps are numbered in order of time, and those at time t begin at `starts[t]`. Their precision
matrix is stored by its lower profile: row i holds the columns from `firsts[i]`, at `offsets[i]`.
Time t obeys equation `levels[t]`, which has the first `counts[level]` of the `lags`, 0 among them.
"""

import numpy as np

from .jit import Array, kernel, reordering


@reordering
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@kernel
def assemble(
    values: Array, starts: Array, cols: Array, levels: Array, lags: Array, counts: Array,
    weights: Array, targets: Array, precisions: Array, firsts: Array, offsets: Array,
    profile: Array, slopes: Array,
) -> None:  # fmt: skip
    """Add the gaps' precisions to `profile`, and the log density's gradient to `slopes`.

    A whitened error is the sum of values[t - lag] @ weights[level, lag], less its target. Those at
    each time have its item of `precisions`.
    """
    width = values.shape[1]
    errors, gaps = np.empty(width), np.empty(len(lags) * width, np.int64)
    terms = np.empty((len(gaps), width))
    for t in range(len(values)):
        level, size = levels[t], 0
        for p in range(counts[level] - 1, -1, -1):
            for gap in range(starts[t - lags[p]], starts[t - lags[p] + 1]):
                gaps[size] = gap
                for j in range(width):
                    terms[size, j] = weights[level, p, cols[gap], j]
                size += 1
        for j in range(width):
            errors[j] = -targets[level, j]
        for p in range(counts[level] if size else 0):
            for i in range(width):
                for j in range(width):
                    errors[j] += values[t - lags[p], i] * weights[level, p, i, j]
        for a in range(size):
            slopes[gaps[a]] -= precisions[t] * _dot(terms[a], errors)
            head = offsets[gaps[a]] - firsts[gaps[a]]
            for b in range(a + 1):
                profile[head + gaps[b]] += precisions[t] * _dot(terms[a], terms[b])


@kernel
def factor(firsts: Array, offsets: Array, profile: Array) -> None:
    """Overwrite the matrix with its Cholesky factor L."""
    for i in range(len(firsts)):
        row = profile[offsets[i] : offsets[i + 1]]
        for k in range(len(row) - 1):
            last = offsets[firsts[i] + k + 1] - 1
            row[k] = (row[k] - _dot(row[:k], profile[last - k : last])) / profile[last]
        row[-1] = np.sqrt(max(row[-1] - _dot(row[:-1], row[:-1]), 1e-14 * row[-1]))


@kernel
def substitute(firsts: Array, offsets: Array, profile: Array, x: Array, is_forward: bool) -> None:
    """Overwrite `x` with the solution of L y = x or, unless `is_forward`, of L.T y = x."""
    for step in range(len(x)):
        i = step if is_forward else len(x) - 1 - step
        row, earlier = profile[offsets[i] : offsets[i + 1] - 1], x[firsts[i] : i]
        if is_forward:
            x[i] -= _dot(row, earlier)
        x[i] /= profile[offsets[i + 1] - 1]
        value = x[i]
        for k in range(0 if is_forward else len(row)):
            earlier[k] -= row[k] * value


@kernel
def invert(firsts: Array, offsets: Array, profile: Array) -> None:
    """Overwrite L with the inverse's entries in the profile (Takahashi, Fagan and Chen, 1973)."""
    last = len(firsts) - 1
    column, product = np.empty(len(firsts)), np.empty(len(firsts))
    for j in range(len(firsts) - 1, -1, -1):
        while firsts[last] > j:
            last -= 1
        size, pivot = last - j, profile[offsets[j + 1] - 1]
        for k in range(size):
            column[k] = profile[offsets[j + k + 2] - k - 2] / pivot
        for k in range(size):
            row, value = profile[offsets[j + k + 2] - k - 1 : offsets[j + k + 2]], column[k]
            for m in range(k):
                product[m] += row[m] * value
            product[k] = _dot(row, column)
        for k in range(size):
            profile[offsets[j + k + 2] - k - 2] = -product[k]
        profile[offsets[j + 1] - 1] = 1 / pivot**2 + _dot(column[:size], product)


@kernel
def kalman_filter(
    values: Array, levels: Array, lags: Array, counts: Array, slopes: Array, intercepts: Array,
    covariances: Array, depth: int, noise: Array, bound: float, variances: Array,
) -> None:  # fmt: skip
    """Fill the NaN in `values`, and their `variances`, from each row and the earlier ones.

    The state is the last `depth` rows, which must be the first lags. A longer lag is taken for an
    independent, uncertain number. If `noise` has rows, each gap is drawn and then counts as seen.
    """
    width = values.shape[1]
    size = depth * width
    mean, spread, gains = np.zeros(size), np.zeros((size, size)), np.empty(size)
    new, crossed, own = np.empty(width), np.empty((width, size)), np.empty((width, width))
    for t in range(len(values)):
        level = levels[t]
        near = min(counts[level] - 1, depth)
        for j in range(width):
            new[j] = intercepts[level, j]
            for k in range(size):
                crossed[j, k] = 0.0
            for k in range(width):
                own[j, k] = covariances[level, j, k]
            for p in range(1, counts[level]):
                for i in range(width):
                    slope = slopes[level, p, i, j]
                    if p <= near:
                        new[j] += slope * mean[(p - 1) * width + i]
                        for k in range(size):
                            crossed[j, k] += slope * spread[(p - 1) * width + i, k]
                    else:
                        new[j] += slope * values[t - lags[p], i]
                        for k in range(width if variances[t - lags[p], i] else 0):
                            own[j, k] += (
                                slope * variances[t - lags[p], i] * slopes[level, p, i, k] / 2
                            )
            for k in range(near * width):
                for i in range(width):
                    own[j, i] += crossed[j, k] * slopes[level, 1 + k // width, k % width, i]
        for a in range(size - 1, -1, -1):
            mean[a] = mean[a - width] if a >= width else min(max(new[a], -bound), bound)
            for b in range(size - 1, -1, -1):
                if a >= width and b >= width:
                    spread[a, b] = spread[a - width, b - width]
                elif a < width and b < width:
                    spread[a, b] = (own[a, b] + own[b, a]) / 2
                else:
                    spread[a, b] = crossed[min(a, b), max(a, b) - width]
        for turn in range(2 * width if len(noise) else width):
            j = turn % width
            value, variance = values[t, j], max(spread[j, j], 1e-14)
            if (value == value) == (turn < width):
                move = value - mean[j] if turn < width else np.sqrt(variance) * noise[t, j]
                for a in range(size):
                    gains[a] = spread[a, j]
                for a in range(size):
                    mean[a] += gains[a] * move / variance
                    for b in range(size):
                        spread[a, b] -= gains[a] * gains[b] / variance
        widest = 0.0
        for j in range(width):
            widest = max(widest, spread[j, j])
            if values[t, j] != values[t, j]:
                values[t, j], variances[t, j] = mean[j], min(max(spread[j, j], 0.0), bound**2)
        if widest > bound**2:
            spread *= bound**2 / widest
