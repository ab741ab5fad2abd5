"""The scale of the error in each cell of an average of fills."""

from collections.abc import Iterator

import numpy as np

from ...checks import Floats, Integers
from ...kernels.modes import along
from ...selection import Calibration, HeldOut, run_labels
from ...solvers.tensor.learner import GapRuns
from .learning import WeightedFills

_FEWEST_IN_A_SLICE = 5  # Held-out cells or runs, on average. With fewer, its scale is noise.


def weighted_mean(weights: Floats, fills: list[Floats]) -> Floats:
    mean = np.zeros_like(fills[0])
    for weight, fill in zip(weights.tolist(), fills, strict=True):
        mean += weight * fill
    return mean


def _components(
    weights: Floats, fills: list[Floats], mean: Floats, floor: float
) -> Iterator[Floats]:
    """Yield what a variance may grow with: 1, the level, its square, and the fills' discord."""
    yield np.ones_like(mean)
    yield np.abs(mean - floor)
    yield np.square(mean - floor)
    for weight, fill in zip(weights.tolist(), fills, strict=True):
        yield weight * np.square(fill - mean)


def _most_uneven_mode(
    squares: Floats, cells: Integers, shape: tuple[int, ...], runs: GapRuns
) -> int | None:
    """Return the mode whose slices differ most in their errors, beyond what chance gives."""
    logs = np.log(squares + 0.01 * squares.mean() + 1e-30)
    logs -= logs.mean()
    labels, merits = run_labels(cells, shape, runs), np.zeros(len(shape))
    # The cells of a run err together, so between them they count as about one.
    together = np.sum(np.bincount(labels, logs) ** 2) / len(cells)
    for mode, slices in enumerate(np.unravel_index(cells, shape)):
        count, chance = (
            (len(cells), logs.var()) if mode == runs.mode else (labels.max() + 1, together)
        )
        if count >= _FEWEST_IN_A_SLICE * shape[mode]:
            counts = np.bincount(slices)
            explained = np.sum(np.bincount(slices, logs) ** 2 / np.maximum(counts, 1))
            merits[mode] = explained - 2 * np.count_nonzero(counts) * chance
    return int(merits.argmax()) if merits.max() > 0 else None


def error_scales(
    fills: WeightedFills,
    mean: Floats,
    held_out: HeldOut,
    unit: Floats,
    cells: Integers,
    low: float,
    runs: GapRuns,
) -> tuple[Floats, Calibration]:
    """Return the error scale of the fills' `mean` in every cell, and the calibration behind it.

    `held_out` has that mean's predictions of the `cells`, in which one of the fills' units is
    `unit`. `low` is the least observed value, in the fills' units.
    """
    shape, weights = mean.shape, fills.weights
    at_cells = weighted_mean(weights, fills.held_out)
    components = np.column_stack(list(_components(weights, fills.held_out, at_cells, low)))
    calibration, mode = Calibration.fit(held_out, components, unit), None
    if len(cells):
        variances = components @ calibration.component_weights
        mode = _most_uneven_mode(held_out.squared_errors / unit**2 / variances, cells, shape, runs)
    if mode is not None:
        slices = np.unravel_index(cells, shape)[mode]
        calibration = Calibration.fit(held_out, components, unit, slices, shape[mode])
    scales, everywhere = np.zeros_like(mean), _components(weights, fills.fills, mean, low)
    for weight in calibration.component_weights.tolist():
        scales += weight * next(everywhere)
    np.sqrt(scales, out=scales)
    scales *= along(calibration.column_scales, mode or 0, scales)
    return scales, calibration
