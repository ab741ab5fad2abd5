"""The row solves of a sweep, from cuSPARSE's products in place of the fused kernel.

CuPy does not wrap SDDMM, so the library is called directly. Descriptors, buffers and preprocessing
are made once, outside the timing.
"""

import ctypes
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p
from functools import cache

import cupy
import numpy as np

from spectrank.operators.terms.term import RowSolve

SPMM_ALGORITHMS = {"CSR_ALG2": 6, "CSR_ALG3": 12}
PLAIN, TRANSPOSED, FLOAT32, INT32, FROM_ZERO, ROW_MAJOR, SDDMM_DEFAULT = 0, 1, 0, 2, 0, 2, 0


@cache
def library():
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cusparse").abs_path)


def call(name, *arguments):
    if status := getattr(library(), f"cusparse{name}")(*arguments):
        raise RuntimeError(f"cusparse{name} returned status {status}")


def created(name, *arguments):
    call(name, byref(descriptor := c_void_p()), *arguments)
    return descriptor


def address(array):
    return c_void_p(array.data.ptr)


def dense(block):
    sizes = map(c_int64, (*block.shape, block.shape[1]))
    return created("CreateDnMat", *sizes, address(block), FLOAT32, ROW_MAJOR)


def prepared(name, second, alpha, a, b, beta, c, algorithm):
    """A function that sets c = alpha * a @ second(b) + beta * c."""
    scales = [byref(c_float(scale)) for scale in (alpha, beta)]
    arguments = created("Create"), PLAIN, second, scales[0], a, b, scales[1], c, FLOAT32, algorithm
    call(f"{name}_bufferSize", *arguments, byref(size := c_size_t()))
    buffer = cupy.empty(size.value + 1, np.uint8)
    call(f"{name}_preprocess", *arguments, address(buffer))
    return lambda: call(name, *arguments, address(buffer))


class Side:
    """Products between fixed arrays, for the rows of one factor."""

    def __init__(self, entries, columns, width, algorithm):
        rows, self.y = len(entries.indptr) - 1, entries.values.astype(np.float32)
        self.pattern = entries.indptr.astype(np.int32), entries.indices.astype(np.int32)
        self.errors, self.ones = cupy.zeros_like(self.y), cupy.ones_like(self.y)
        self.x, self.out = cupy.zeros((2, rows, width), np.float32)
        self.basis, self.squares = cupy.zeros((2, columns, width), np.float32)
        self.unit, self.sums = (
            cupy.ones((columns, 1), np.float32),
            cupy.zeros((rows, 1), np.float32),
        )

        def sparse(values):
            sizes, arrays = map(c_int64, (rows, columns, len(values))), (*self.pattern, values)
            kinds = INT32, INT32, FROM_ZERO, FLOAT32
            return created("CreateCsr", *sizes, *map(address, arrays), *kinds)

        def sampled(alpha, beta):
            operands = alpha, dense(self.x), dense(self.basis), beta, sparse(self.errors)
            return prepared("SDDMM", TRANSPOSED, *operands, SDDMM_DEFAULT)

        def product(values, block, out):
            return prepared(
                "SpMM", PLAIN, 1, sparse(values), dense(block), 0, dense(out), algorithm
            )

        self.subtract_fit, self.fit = sampled(-1, 1), sampled(1, 0)
        self.pull = product(self.errors, self.basis, self.out)
        self.find_diagonal = product(self.ones, self.squares, self.out)
        self.sum_errors = product(self.errors, self.unit, self.sums)

    def solve(self, basis, factor, scale, weights, relaxation, steps, gradient=None):
        """The steps of `row_loops.ridge_rows`, on all the rows at once."""
        x, weights = factor * cupy.asarray(scale), cupy.asarray(weights)
        self.x[:], self.basis[:], self.squares[:], self.errors[:] = x, basis, basis**2, self.y
        self.find_diagonal()
        diagonal = self.out.copy()
        self.subtract_fit()
        squares = float(cupy.vdot(self.errors, self.errors))
        self.pull()
        slope = initial = self.out - weights * x
        smoother, direction, move, previous, fall = 1 / (diagonal + weights), 0, 0, 1, 0.0
        for remaining in reversed(range(steps)):
            scaled = slope * smoother
            size = row_dots(scaled, slope)
            self.x[:] = direction = scaled + size / previous * direction
            self.fit()
            bend = weights * direction
            if remaining or gradient is not None:
                self.pull()
                bend += self.out
                curvature = row_dots(direction, bend)
            else:
                self.errors *= self.errors
                self.sum_errors()
                curvature = self.sums + row_dots(direction, bend)
            length = cupy.where(curvature > 0, size / curvature, 0)
            move, slope = move + length * direction, slope - length * bend
            fall += float((size * length).sum(dtype=float))
            previous = cupy.where(size > 0, size, 1)
        factor[:], observed = x + relaxation * move, np.zeros(len(scale))
        if gradient is not None:
            gradient[:] = weights * factor + relaxation * slope + (1 - relaxation) * initial
            observed = (factor**2 * diagonal).sum(axis=0, dtype=float).get()
        return RowSolve(squares, fall, observed)


def row_dots(left, right):
    return (left * right).sum(axis=1, keepdims=True)


class CusparseTerm:
    """As much of a data term as `sweep` uses."""

    def __init__(self, entries, norm, width, algorithm):
        self.xp, self.norm = cupy, norm
        pairs = zip(entries, reversed(entries), strict=True)
        self.sides = [Side(own, len(other.indptr) - 1, width, algorithm) for own, other in pairs]

    def solve_rows(self, side, basis, factor, step, gradient):
        return self.sides[side].solve(basis, factor, *step, gradient)
