"""Compiled loops over a range of compressed rows.

Every factor is C-contiguous with a width that is a whole number of vectors. A row is taken in
tiles: one loop forms its errors, and a second sums along them in registers. Each loop runs several
chains of multiply-adds at once, to hide their latency. `precisions` are the entries' weights in a
sum of squares. They are None if all are 1, and are then compiled away.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import Array, helper, kernel, lean_kernel
from .simd import (
    add,
    divide,
    fma,
    lanes,
    load,
    multiply,
    prefetch,
    splat,
    store,
    store_totals,
    total,
)
from .tiles import add_gram

TILE = 96  # Entries whose gathered rows stay in the first-level cache between two loops.


@helper
def _four_offsets(indices: Array, entry: int, width: int) -> tuple[int, int, int, int]:
    at = np.uintp(entry)  # Unsigned, so that Numba adds no wrap-around test.
    return (
        indices[at] * width,
        indices[at + np.uintp(1)] * width,
        indices[at + np.uintp(2)] * width,
        indices[at + np.uintp(3)] * width,
    )


@helper
def _dots(
    indices: Array, start: int, count: int, basis: Array, x: Array, origin: int, out: Array
) -> None:
    """Set out[:count] = basis[indices[start:start + count]] @ x[origin:]."""
    width, done = basis.shape[1], 0
    while done + 4 <= count:
        offsets = _four_offsets(indices, start + done, width)
        a = b = c = d = splat(basis, 0)
        k = 0
        while True:
            piece = load(x, origin + k)
            a = fma(piece, load(basis, offsets[0] + k), a)
            b = fma(piece, load(basis, offsets[1] + k), b)
            c = fma(piece, load(basis, offsets[2] + k), c)
            d = fma(piece, load(basis, offsets[3] + k), d)
            k += lanes(basis)
            if k >= width:
                break
        store_totals(out, done, a, b, c, d)
        done += 4
    while done < count:
        offset, a, k = indices[np.uintp(start + done)] * width, splat(basis, 0), 0
        while k < width:
            a = fma(load(x, origin + k), load(basis, offset + k), a)
            k += lanes(basis)
        out[np.uintp(done)] = total(a)
        done += 1


@helper
def _weighted(vector: Any, precisions: Any, entry: int) -> Any:
    if precisions is None:
        return vector
    return multiply(splat(precisions, precisions[np.uintp(entry)]), vector)


@helper
def _accumulate(
    indices: Array, precisions: Any, start: int, count: int, basis: Array,
    errors: Array, out: Array, diagonal: Any,
) -> None:  # fmt: skip
    """Add G.T @ errors[:count] to `out`, and precisions @ G^2 to `diagonal`, for gathered G."""
    width, step, zero, one = basis.shape[1], lanes(basis), splat(basis, 0), splat(basis, 1)
    k = 0
    while k < width:
        # Two vectors, one cache line. A last odd vector is computed twice.
        next_k = min(k + step, width - step)
        low, high, low_squares, high_squares = load(out, k), load(out, next_k), zero, zero
        low_odd = high_odd = low_odd_squares = high_odd_squares = zero
        if diagonal is not None:
            low_squares, high_squares = load(diagonal, k), load(diagonal, next_k)
        done = 0
        while done < count:
            offset = indices[np.uintp(start + done)] * width
            a, b = load(basis, offset + k), load(basis, offset + next_k)
            error = splat(basis, errors[np.uintp(done)])
            low, high = fma(error, a, low), fma(error, b, high)
            low_squares = fma(_weighted(a, precisions, start + done), a, low_squares)
            high_squares = fma(_weighted(b, precisions, start + done), b, high_squares)
            if diagonal is not None and start + 2 * count < len(indices):
                # This pass reads only the cache, so it has time to fetch for the next tile.
                ahead = np.uintp(start + count + done)
                prefetch(basis, indices[ahead] * width + k)
                prefetch(basis, indices[ahead + np.uintp(1)] * width + k)
            if done + 1 == count:
                break
            offset = indices[np.uintp(start + done + 1)] * width
            a, b = load(basis, offset + k), load(basis, offset + next_k)
            error = splat(basis, errors[np.uintp(done + 1)])
            low_odd, high_odd = fma(error, a, low_odd), fma(error, b, high_odd)
            low_odd_squares = fma(_weighted(a, precisions, start + done + 1), a, low_odd_squares)
            high_odd_squares = fma(_weighted(b, precisions, start + done + 1), b, high_odd_squares)
            done += 2
        store(out, k, fma(one, low, low_odd))
        store(out, next_k, fma(one, high, high_odd))
        if diagonal is not None:
            store(diagonal, k, fma(one, low_squares, low_odd_squares))
            store(diagonal, next_k, fma(one, high_squares, high_odd_squares))
        k += 2 * step


@helper
def _gather(
    indices: Array, values: Any, precisions: Any, start: int, stop: int, basis: Array,
    x: Array, errors: Array, adds: bool, out: Array, diagonal: Any,
) -> float:  # fmt: skip
    """Return e @ P e, for the gathered rows G and e = values - G @ x, or G @ x without `values`.

    P is diag(precisions). If it `adds`, G.T @ P e is added to `out`.
    """
    squares, step = 0.0, lanes(basis)
    while start < stop:
        count = min(TILE, stop - start)
        _dots(indices, start, count, basis, x, 0, errors)
        tile_squares, done = splat(basis, 0), 0
        while done + step <= count:
            piece = load(errors, done)
            if values is not None:
                piece = fma(splat(basis, -1), piece, load(values, start + done))
            pull = piece
            if precisions is not None:
                pull = multiply(piece, load(precisions, start + done))
            if values is not None or precisions is not None:
                store(errors, done, pull)
            tile_squares = fma(pull, piece, tile_squares)
            done += step
        squares += total(tile_squares)
        while done < count:
            at = np.uintp(done)
            if values is not None:
                errors[at] = values[np.uintp(start + done)] - errors[at]
            error = errors[at]
            if precisions is not None:
                errors[at] *= precisions[np.uintp(start + done)]
            squares += errors[at] * error
            done += 1
        if adds:
            _accumulate(indices, precisions, start, count, basis, errors, out, diagonal)
        start += count
    return squares


class Rounded(NamedTuple):
    """A basis and any precisions in float32, with one thread's room for two rows and a tile."""

    basis: Array
    precisions: Any
    direction: Array
    product: Array
    errors: Array

    @classmethod
    def of(cls, basis: Array, precisions: Any) -> "Rounded":
        direction, product = np.zeros((2, basis.shape[1]), np.float32)
        return cls(basis, precisions, direction, product, np.empty(TILE, np.float32))


@helper
def _bend(
    indices: Array, precisions: Any, start: int, stop: int, basis: Array, rounded: Any,
    direction: Array, size: float, errors: Array, adds: bool, out: Array,
) -> float:  # fmt: skip
    """Return the curvature along a `direction`. If it `adds`, G.T @ P @ G @ direction joins `out`.

    Any `rounded` arrays stand in for the basis. The direction is then scaled by its `size`, which
    is roughly that curvature, so that nothing underflows.
    """
    if rounded is None:
        return _gather(
            indices, None, precisions, start, stop, basis, direction, errors, adds, out, None
        )
    length = np.sqrt(size) if size > 0 else 1.0
    for k in range(np.uintp(len(direction))):
        rounded.direction[k] = direction[k] / length
        rounded.product[k] = 0
    curvature = _gather(
        indices, None, rounded.precisions, start, stop, rounded.basis,
        rounded.direction, rounded.errors, adds, rounded.product, None,
    )  # fmt: skip
    for k in range(np.uintp(len(direction))):
        out[k] += length * rounded.product[k]
    return length * length * curvature


@kernel
def ridge_rows(
    first: int, last: int, indptr: Array, indices: Array, values: Array, precisions: Any,
    basis: Array, factor: Array, scale: Array, weights: Array, relaxation: float, steps: int,
    gradient: Array, rounded: Any,
) -> tuple[float, float, Array]:  # fmt: skip
    """Move each row x of `factor * scale` towards the minimiser of its ridge problem.

    The problem is precisions @ (values - basis[indices] @ x)^2 + weights @ x^2. The move is `steps`
    of Jacobi-preconditioned conjugate gradients, stretched by `relaxation`, and overwrites
    `factor`. `gradient`, unless empty, receives (precisions * the new residual) @ basis.

    `rounded` is None or a `Rounded`. The steps then use that and only the residual is exact, as in
    iterative refinement. So their rounding error shrinks with the move.

    Returns the squared residual before the move; the fall in the ridge objectives that the
    unstretched move gives; and for each direction, its sum of rss over the observed cells.
    """
    width, step = basis.shape[1], lanes(basis)
    scratch, errors = np.zeros((8, width), basis.dtype), np.empty(TILE, basis.dtype)
    x, slope, diagonal, direction = scratch[0], scratch[1], scratch[2], scratch[3]
    bend, move, initial_slope, seen = scratch[4], scratch[5], scratch[6], scratch[7]
    zero, one, minus_one = splat(basis, 0), splat(basis, 1), splat(basis, -1)
    stretch, overshoot = splat(basis, relaxation), splat(basis, 1 - relaxation)
    # In float64, so that how the rows are shared out changes no float32 iterate.
    rss, fall, observed = 0.0, 0.0, np.zeros(width)
    for row in range(first, last):
        start, stop = indptr[row], indptr[row + 1]
        for k in range(0, width, step):
            piece = multiply(load(factor, row * width + k), load(scale, k))
            store(x, k, piece)
            store(slope, k, multiply(minus_one, multiply(load(weights, k), piece)))
            store(diagonal, k, zero)
            store(direction, k, zero)
            store(move, k, zero)
        rss += _gather(
            indices, values, precisions, start, stop, basis, x, errors, True, slope, diagonal
        )
        for k in range(0, width, step):
            store(initial_slope, k, load(slope, k))
        previous = np.inf
        for remaining in range(steps - 1, -1, -1):
            sizes = zero
            for k in range(0, width, step):
                scaled = divide(load(slope, k), fma(one, load(diagonal, k), load(weights, k)))
                store(bend, k, scaled)
                sizes = fma(scaled, load(slope, k), sizes)
            size = total(sizes)
            memory, ridge = splat(basis, size / previous), zero
            for k in range(0, width, step):
                piece = fma(memory, load(direction, k), load(bend, k))
                shrinkage = multiply(load(weights, k), piece)
                store(direction, k, piece)
                store(bend, k, shrinkage)
                ridge = fma(shrinkage, piece, ridge)
            curvature = total(ridge) + _bend(
                indices, precisions, start, stop, basis, rounded,
                direction, size, errors, remaining > 0 or gradient.size > 0, bend,
            )  # fmt: skip
            if not (curvature > 0 and size > 0):
                break
            length = splat(basis, size / curvature)
            fall += size * size / curvature
            for k in range(0, width, step):
                store(move, k, fma(length, load(direction, k), load(move, k)))
                store(slope, k, fma(multiply(minus_one, length), load(bend, k), load(slope, k)))
            previous = size
        for k in range(0, width, step):
            piece = fma(stretch, load(move, k), load(x, k))
            store(factor, row * width + k, piece)
            if gradient.size:
                left = fma(stretch, load(slope, k), multiply(overshoot, load(initial_slope, k)))
                store(gradient, row * width + k, fma(load(weights, k), piece, left))
                store(seen, k, multiply(multiply(piece, load(diagonal, k)), piece))
        if gradient.size:
            for k in range(np.uintp(width)):
                observed[k] += seen[k]
    return rss, fall, observed


@lean_kernel
def residual_rows(
    first: int, last: int, indptr: Array, indices: Array, values: Array, precisions: Any,
    left: Array, right: Array, out: Array, fitted: Array,
) -> tuple[float, float, float]:  # fmt: skip
    """Set out = precisions * r, unless it is empty, for r = values - left @ right.T at the entries.

    Returns precisions @ r^2 before rounding to the type of `out`, then the sum of
    out^2 / precisions, and out @ values. `fitted` is room for a tile.
    """
    exact = squares = inner = 0.0
    for row in range(first, last):
        for start in range(indptr[row], indptr[row + 1], TILE):
            count = TILE if start + TILE < indptr[row + 1] else indptr[row + 1] - start
            _dots(indices, start, count, right, left, row * right.shape[1], fitted)
            for k in range(count):
                at = np.uintp(start + k)
                error = values[at] - fitted[k]
                precision = 1.0 if precisions is None else precisions[at]
                exact += precision * error * error
                if out.size:
                    out[at] = precision * error
                    stored = np.float64(out[at])
                    squares += stored * stored / precision
                    inner += stored * values[at]
    return exact, squares, inner


@lean_kernel
def fitted_rows(
    first: int, last: int, indptr: Array, indices: Array, left: Array, right: Array, out: Array
) -> None:
    """Set out = left @ right.T at the entries."""
    for row in range(first, last):
        start, stop = indptr[row], indptr[row + 1]
        _dots(indices, start, stop - start, right, left, row * right.shape[1], out[start:stop])


@lean_kernel
def multiply_rows(
    first: int, last: int, indptr: Array, indices: Array, values: Array, block: Array, out: Array
) -> None:
    """Set out = (the sparse matrix) @ block."""
    width, step, zero = block.shape[1], lanes(block), splat(block, 0)
    for row in range(first, last):
        stop, k = indptr[row + 1], 0
        while k < width:
            # Two vectors, one cache line. A last odd vector is computed twice.
            reach = step if k + step < width else 0
            low = high = low_odd = high_odd = zero
            entry = indptr[row]
            while entry < stop:
                at = np.uintp(entry)
                offset, value = indices[at] * width + k, splat(block, values[at])
                low = fma(value, load(block, offset), low)
                high = fma(value, load(block, offset + reach), high)
                if entry + 1 == stop:
                    break
                at += np.uintp(1)
                offset, value = indices[at] * width + k, splat(block, values[at])
                low_odd = fma(value, load(block, offset), low_odd)
                high_odd = fma(value, load(block, offset + reach), high_odd)
                entry += 2
            store(out, row * width + k, add(low, low_odd))
            store(out, row * width + k + reach, add(high, high_odd))
            k += 2 * step


@kernel
def product_gram_rows(
    first: int, last: int, indptr: Array, indices: Array, values: Array, precisions: Any,
    left: Array, right: Array,
) -> Array:  # fmt: skip
    """Return the upper triangle of P.T @ diag(precisions) @ P, then a row of values @ P.

    P is left[rows] * right[cols].
    """
    width, count = left.shape[1], 0
    tile, out = np.empty((TILE, width), left.dtype), np.zeros((width + 1, width), left.dtype)
    for row in range(first, last):
        for entry in range(indptr[row], indptr[row + 1]):
            offset, value = indices[np.uintp(entry)] * width, splat(left, values[np.uintp(entry)])
            root = splat(left, 1 if precisions is None else np.sqrt(precisions[np.uintp(entry)]))
            k = 0
            while k < width:
                piece = multiply(load(left, row * width + k), load(right, offset + k))
                store(tile, count * width + k, multiply(root, piece))
                store(out, width * width + k, fma(value, piece, load(out, width * width + k)))
                k += lanes(left)
            count += 1
            if count == TILE:
                add_gram(tile, count, out)
                count = 0
    add_gram(tile, count, out)
    return out
