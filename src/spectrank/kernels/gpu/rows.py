"""The work on compressed rows, on a GPU. The functions are those of `cpu.rows`."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from ...checks import Floats, Integers
from ..arrays import contiguous, namespace, on_host, to_device_of
from ..linalg import inner, padded
from ..sparse import Arrays, CompressedRows, PosteriorStep, RidgeStep
from .launch import RESIDENT_WARPS, WARP, Variant, launch
from .segments import Segments

_PRODUCT_ITEMS = 1 << 25  # Products are formed 256 MiB at a time, to bound their memory.


def _segments(matrix: CompressedRows) -> Segments:
    if "segments" not in matrix.plans:
        matrix.plans["segments"] = Segments.of(matrix.indptr, matrix.indices)
    return matrix.plans["segments"]


def _reading(
    name: str, block: Floats, matrix: CompressedRows, stored: DTypeLike = float
) -> Variant:
    variant = Variant.reading(name, block, matrix.values, stored)
    return variant._replace(weighted=int(matrix.is_weighted))


def _entries(matrix: CompressedRows) -> tuple[Integers, Floats, Floats]:
    """Return the indices, the values and the weights. Absent weights need a stand-in."""
    weights = matrix.values if matrix.weights is None else matrix.weights
    return matrix.indices, matrix.values, weights


def _run_edges(ascending: Integers, size: int) -> Integers:
    """Return where the run of each of 0 to `size` - 1 starts, and then where the last one ends."""
    xp = namespace(ascending)
    edges = xp.zeros(size + 1, np.int64)
    edges[1:] = xp.searchsorted(ascending, xp.arange(size, dtype=ascending.dtype), side="right")
    return edges


def count_keys(keys: Integers, size: int) -> Integers:
    # CuPy's bincount uses CUB's histogram. With millions of bins, that overflows its 32-bit offsets
    # and takes scratch memory that no estimate of ours includes.
    edges = _run_edges(namespace(keys).sort(keys), size)
    return edges[1:] - edges[:-1]


def group_entries(
    rows: Integers, cols: Integers, values: Floats, factor: float, n_rows: int
) -> Arrays:
    order = rows.argsort(kind="stable")
    indptr = _run_edges(rows[order], n_rows)
    grouped = values[order].astype(np.float64, copy=False)
    grouped *= factor
    return indptr, cols[order].astype(np.uint32, copy=False), grouped


def transpose(matrix: CompressedRows, n_cols: int) -> Arrays:
    return group_entries(matrix.indices, owners(matrix), matrix.values, 1.0, n_cols)


def owners(matrix: CompressedRows) -> Integers:
    xp = namespace(matrix.indptr)
    entries = xp.arange(len(matrix.indices), dtype=np.int64)
    return xp.searchsorted(matrix.indptr[1:], entries, side="right").astype(np.uint32)


def longest_repeat(matrix: CompressedRows) -> int:
    xp, rows, cols = namespace(matrix.indptr), owners(matrix), matrix.indices
    is_edge = xp.ones(len(cols) + 1, bool)
    is_edge[1:-1] = (rows[1:] != rows[:-1]) | (cols[1:] != cols[:-1])
    return 1 if is_edge.all() else int(xp.diff(xp.flatnonzero(is_edge)).max())


def multiply(matrix: CompressedRows, block: Floats) -> Floats:
    return _sum_rows(replace(matrix, weights=None), block)


def _sum_rows(
    matrix: CompressedRows, block: Floats, split: int = 0, squared: bool = False
) -> Floats:
    """Return matrix @ block, but with the block's columns before `split` summed as they are.

    Each entry counts by its weight. If `squared`, the matrix's values are squared first.
    """
    segments, width = _segments(matrix), block.shape[1]
    out = namespace(block).empty((len(segments.rows), width), block.dtype)
    parts, sums = segments.scratch(width, 1)
    banded = _reading("multiply", block, matrix)._replace(pieces=1)
    bands = -(-width * block.itemsize // banded.band_bytes)
    rest = *_entries(matrix), parts, sums, block, width, split, squared, out
    launch(banded, len(segments.parts), segments.parts, *rest, bands=bands)
    segments.join(parts, sums)
    launch(banded, len(segments.rows), segments.rows, *rest, bands=bands)
    return out


def residual(matrix: CompressedRows, left: Floats, right: Floats, out: Floats) -> Floats:
    table = _segments(matrix).table
    figures = namespace(right).empty((len(table), 3))
    variant = _reading("residual", right, matrix, out.dtype)
    rest = left, right, right.shape[1], out.size, out, figures
    launch(variant, len(table), table, *_entries(matrix), *rest)
    return on_host(figures.sum(axis=0))


def fitted(matrix: CompressedRows, left: Floats, right: Floats) -> Floats:
    zeros, out = (namespace(right).zeros(matrix.size, right.dtype) for _ in range(2))
    residual(replace(matrix, values=zeros, weights=None), -left, right, out)
    return out


def ridge(
    matrix: CompressedRows, basis: Floats, factor: Floats, step: RidgeStep, gradient: Floats
) -> tuple[float, float, Floats]:
    xp, segments, width = namespace(basis), _segments(matrix), basis.shape[1]
    parts, sums = segments.scratch(2 * width + 1, step.steps + 1)
    observed, figures = xp.empty_like(gradient), xp.empty((len(factor), 2))
    scale, weights = to_device_of(basis, step.scale), to_device_of(basis, step.weights)
    problem = basis, width, factor, scale, weights, float(step.relaxation), step.steps
    rest = parts, sums, *problem, gradient.size, gradient, observed, figures
    variant = _reading("ridge", basis, matrix)

    def run(table: Integers, stage: int) -> None:
        launch(variant, len(table), table, *_entries(matrix), stage, segments.cut_count, *rest)

    for stage in range(step.steps + 1):
        run(segments.parts, stage)
        segments.join(parts, sums[stage])
    run(segments.rows, step.steps + 1)
    rss, fall = on_host(figures.sum(axis=0)).tolist()
    return rss, fall, on_host(observed.sum(axis=0, dtype=np.float64))


def posterior(
    matrix: CompressedRows, others: Floats, step: PosteriorStep, out: tuple[Floats, ...]
) -> tuple[Floats, float]:
    (rows, size), items = step.prior_shift.shape, len(step.precision)
    summed = _sum_rows(matrix, others, step.split)
    weights = step.other_weights[:, None]
    y_squares = _sum_rows(matrix, padded(weights, float), squared=True)[:, 0].copy()
    totals = namespace(others).zeros((min(rows, RESIDENT_WARPS), items + 1))
    data = rows, matrix.indptr, summed, others.shape[1], step.split, y_squares
    prior = size, to_device_of(others, step.precision), contiguous(step.prior_shift)
    xp, length = namespace(others), items + 2 * size
    room = xp.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
    spilled = length * (length * others.itemsize > room)
    spill = spilled, xp.empty(len(totals) * spilled + 1, others.dtype)
    rest = *data, *prior, step.noise, step.dof, float(step.relaxation), *out, *spill, totals
    variant = Variant.reading("posterior", others, others)._replace(group=WARP, pieces=1)
    launch(variant, len(totals), *rest, shared_bytes=max(length - spilled, 1) * others.itemsize)
    total = on_host(totals.sum(axis=0))
    return total[:-1], float(total[-1])


def product_gram(matrix: CompressedRows, left: Floats, right: Floats) -> tuple[Floats, Floats]:
    rows, width = owners(matrix), left.shape[1]
    gram, slope, length = np.zeros((width, width)), np.zeros(width), _PRODUCT_ITEMS // width
    for start in range(0, len(rows), length):
        some = slice(start, start + length)
        products = (left[rows[some]] * right[matrix.indices[some]]).astype(np.float64, copy=False)
        weights = matrix.weights
        gram += inner(products, products if weights is None else products * weights[some, None])
        slope += inner(matrix.values[some, None], products)[0]
    return gram, slope
