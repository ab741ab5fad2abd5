"""Averaging an ensemble, and the scale of the error in each of its cells."""

from collections.abc import Iterator

import numpy as np

from ...checks import Floats, Integers
from ...kernels.modes import along
from ..selection.calibration import Calibration

_FEWEST_IN_A_SLICE = 5  # Held-out cells, on average, for slices to get factors of their own.


def averaged(weights: Floats, fills: list[Floats]) -> Floats:
    mean = np.zeros_like(fills[0])
    for weight, fill in zip(weights.tolist(), fills, strict=True):
        mean += weight * fill
    return mean


def _parts(weights: Floats, fills: list[Floats], mean: Floats, floor: float) -> Iterator[Floats]:
    """What a variance may grow with: nothing, the level, its square, and the fills' discord."""
    yield np.ones_like(mean)
    yield np.abs(mean - floor)
    yield np.square(mean - floor)
    for weight, fill in zip(weights.tolist(), fills, strict=True):
        yield weight * np.square(fill - mean)


def _most_uneven_mode(squares: Floats, cells: Integers, shape: tuple[int, ...]) -> int | None:
    """The mode whose slices differ most in their errors, beyond what chance gives."""
    logs = np.log(squares + 0.01 * squares.mean() + 1e-30)
    logs -= logs.mean()
    merits = np.zeros(len(shape))
    for mode, slices in enumerate(np.unravel_index(cells, shape)):
        if len(cells) >= _FEWEST_IN_A_SLICE * shape[mode]:
            counts = np.bincount(slices)
            explained = np.sum(np.bincount(slices, logs) ** 2 / np.maximum(counts, 1))
            merits[mode] = explained - 2 * np.count_nonzero(counts) * logs.var()
    return int(merits.argmax()) if merits.max() > 0 else None


def error_scales(
    weights: Floats,
    fills: list[Floats],
    mean: Floats,
    held_out: list[Floats],
    squares: Floats,
    cells: Integers,
    floor: float,
) -> tuple[Floats, Calibration]:
    """For the fills' `mean`, from its squared errors at the held-out `cells`.

    `floor` is the least observed value.
    """
    shape = mean.shape
    parts = np.column_stack(list(_parts(weights, held_out, averaged(weights, held_out), floor)))
    calibration, mode = Calibration.learn(parts, squares), None
    if len(cells):
        variances = parts @ calibration.weights
        mode = _most_uneven_mode(squares / variances, cells, shape)
    if mode is not None:
        slices = np.unravel_index(cells, shape)[mode]
        calibration = Calibration.learn(parts, squares, slices, shape[mode])
    scales, pieces = np.zeros_like(mean), _parts(weights, fills, mean, floor)
    for weight in calibration.weights.tolist():
        scales += weight * next(pieces)
    np.sqrt(scales, out=scales)
    scales *= along(calibration.factors, mode or 0, scales)
    return scales, calibration
