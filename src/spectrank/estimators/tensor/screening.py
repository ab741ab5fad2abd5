"""Finding the gross errors in a tensor."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...kernels.modes import along
from ...selection import slice_counts, suspects
from ...selection.outliers import trim_and_refit
from ...selection.suspects import ResidualTail, size_counts
from ...solvers.options import FitOptions
from ...tables.markers import markers_among
from ...tucker import Tucker
from .filling import principal_tucker
from .fitting import ScaledFill, TensorProblem

_SAMPLE = 50_000  # Values, for their mode and their markers.
_FEWEST_HELD_OUT = 30  # Fewer give no scale to judge by.
_SHOULDER = 8.0  # Up to this many scales, errors are counted on held-out cells, which hide nothing.
# A cell that has this leverage, where the mean is below the second, has directions of its own.
_OWN_LEVERAGE, _LOW_LEVERAGE = 0.8, 0.1
_LEAST_RATIO = 0.5  # Of the calibrated scales, which exact data fall far below.


def implausible(numbers: Floats, seen: Mask) -> Mask:
    """Mark the gap markers, and the lone values that lie far beyond the rest's tail."""
    values = numbers[seen]
    if len(markers := markers_among(values[:: 1 + len(values) // _SAMPLE].astype(float))):
        marks = np.ascontiguousarray(seen & np.isin(numbers, markers))
        return marks | implausible(numbers, seen & ~marks)
    low, high = suspects.plausible_range(values)
    if math.isinf(high):
        return np.zeros(seen.shape, bool)
    marks = extremes = np.ascontiguousarray(seen & ((numbers < low) | (numbers > high)))
    for mode in range(seen.ndim):
        is_real = suspects.in_company(slice_counts(extremes, mode), slice_counts(seen, mode))
        marks = marks & ~along(is_real, mode, marks)
    return marks


def has_scale(numbers: Floats, seen: Mask) -> bool:
    """Say whether no one value is so common that the errors would have no scale."""
    values = numbers[seen][:: 1 + seen.size // _SAMPLE]
    return np.unique(values, return_counts=True)[1].max() < suspects.POINT_MASS * len(values)


def _absorbed(tucker: Tucker) -> Mask | bool:
    """Mark the cells that a low-rank approximation fits by directions of their own."""
    leverages = [np.sum(factor**2, axis=1) for factor in tucker.factors]
    if math.prod(each.mean() for each in leverages) > _LOW_LEVERAGE:
        return False
    if math.prod(each.max() for each in leverages) < _OWN_LEVERAGE:
        return False
    return reduce(np.multiply.outer, leverages) > _OWN_LEVERAGE


class _JudgedCells(NamedTuple):
    """The size of each cell's error under a fit without those `left_out`, and the tail of those.

    `scale` is the tail's, in the data's units.
    """

    sizes: Floats
    left_out: Mask
    tail: ResidualTail
    scale: float


def _judge(whole: TensorProblem, problem: TensorProblem, fit: ScaledFill) -> _JudgedCells:
    """Measure the errors in the `whole` of a `fit` to the cells of `problem`.

    A cell that was left out is compared with its fill, and any other with the fill's low-rank part.
    """
    centre, unit = fit.scaling.means.item(), fit.scaling.units.item()
    left_out, held_out = whole.seen & ~problem.seen, fit.held_out
    noise = math.sqrt(held_out.squared_errors.mean() * problem.seen.mean()) / unit
    tucker = principal_tucker(fit.values, noise)
    sizes = tucker.to_dense().astype(np.float32)
    np.copyto(sizes, fit.values, where=left_out)
    np.subtract(sizes, (whole.numbers - centre) / unit, out=sizes, where=whole.seen)
    scales = np.maximum(fit.error_scales, suspects.LEAST_SCALE)
    errors = held_out.residuals / unit / scales.take(problem.cells)
    typical = float(np.median(scales.take(problem.cells))) * unit
    sizes = np.divide(np.abs(sizes, out=sizes), scales, out=sizes) * whole.seen
    if whole.weights is not None:
        # A precise cell gets no stricter test, since the fill has errors of its own.
        roots = np.sqrt(np.minimum(whole.weights / np.median(whole.weights[whole.seen]), 1))
        sizes, errors = sizes * roots, errors * roots.take(problem.cells)
    shoulder = _SHOULDER * ResidualTail(size_counts(errors), _LEAST_RATIO).scale
    counts = size_counts(errors[np.abs(errors) < shoulder]) * problem.seen.sum() / len(errors)
    if np.any(absorbed := problem.seen & _absorbed(tucker)):
        sizes[absorbed] = np.inf
    tail = ResidualTail(counts + size_counts(sizes[left_out | (sizes >= shoulder)]), _LEAST_RATIO)
    return _JudgedCells(sizes, left_out, tail, tail.scale * typical)


def find_ill_fitted(
    whole: TensorProblem, first: ScaledFill, options: FitOptions, *, insist: bool
) -> Mask | None:
    """Mark the cells that no fit comes near, if there are any.

    `first` is a fit to the `whole`. There is a search if its errors look contaminated, or with
    `insist`.
    """
    if len(first.held_out) < _FEWEST_HELD_OUT:
        return None
    judged = _judge(whole, whole, first)
    if not (insist or judged.tail.looks_contaminated):
        return None

    def refit(last: _JudgedCells, _: int) -> _JudgedCells:
        trimmed = sparing_slices(last.sizes > suspects.TRIM * last.tail.scale, whole.seen)
        rest = whole.without(trimmed)
        return _judge(whole, rest, rest.gaussian(options))

    judged = trim_and_refit(judged, refit)
    if math.isinf(judged.tail.limit):
        return None
    marks = sparing_slices(judged.left_out & (judged.sizes >= judged.tail.limit), whole.seen)
    return marks if marks.any() else None


def sparing_slices(marks: Mask, seen: Mask) -> Mask:
    """Return `marks`, except in any slice that they would leave empty."""
    for mode in range(seen.ndim):
        marks = marks & along(
            slice_counts(np.ascontiguousarray(seen & ~marks), mode) > 0, mode, marks
        )
    return marks
