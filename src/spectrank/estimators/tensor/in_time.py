"""A tensor's fill, averaged with that of its series if it is labelled with a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...errors import collected_warnings, logger
from ...selection import Calibration, HeldOut
from ...tables.native.cubes import is_xarray
from ...tables.time.planning import find_time_dimension
from .arrays import GappyArray
from .filling import TensorFill

_SERIES_PER_TIME = 10  # With more, as in a video, it is the other modes that tell.
_PRIOR_CELLS = 20  # A series' own weight is shrunk to that of all by so many.


def find_time_mode(array: GappyArray) -> int | None:
    """Return the mode along which a labelled array's series run, if they are worth modelling."""
    source = array.source
    if array.is_complex or not is_xarray(source, "DataArray"):
        return None
    if (time := find_time_dimension(source)) is None:
        return None
    times = source.sizes[time]
    return source.dims.index(time) if source.size <= _SERIES_PER_TIME * times**2 else None


def blend_in_time(
    fill: TensorFill,
    array: GappyArray,
    weights: Floats | None,
    mode: int,
    cells: Integers,
    held_out: HeldOut,
    seed: int,
) -> tuple[TensorFill, HeldOut]:
    """Return the average and its held-out record, or the `fill` and its own if time is no help.

    Each series weighs the two by their errors at the held-out `cells`, which are flat positions.
    """
    from ..series.imputer import TimeSeriesImputer

    logger.info("learning again, as series in time")
    known = np.where(array.seen, array.numbers, np.nan).astype(float)
    if fill.suspects is not None:
        known[tuple(fill.suspects.cells.T)] = np.nan
    hidden = known.copy()
    hidden.flat[cells] = np.nan
    imputer = TimeSeriesImputer(array.source.dims[mode], random_state=seed)

    def answer(values: Floats) -> tuple[Floats, Floats]:
        cube = array.source.copy(data=values)
        low, high = imputer.transform_interval(cube, cell_weight=weights)
        return imputer.transform(cube, cell_weight=weights).values, (high - low).values / 2

    with collected_warnings():  # They would name the rows of a frame that the caller never saw.
        if not imputer.fit(array.source.copy(data=hidden), cell_weight=weights).uses_time_:
            return fill, held_out
        tested, tested_widths = (each.take(cells) for each in answer(hidden))
        means, widths = answer(known)

    others = fill.restored((-math.inf, math.inf), np.dtype(float))
    low, high = fill.interval_ends((-math.inf, math.inf), np.dtype(float), 0.9)
    other_widths = (high - low) / 2
    shares = _weigh_series(known, mode, cells, held_out, tested)
    shares = np.where(np.isnan(known).all(axis=_other_modes(known, mode), keepdims=True), 1, shares)
    at_cells = shares.take(cells)
    held_out = replace(held_out, predicted=_mix(at_cells, tested, held_out.predicted))
    scales = _mix(at_cells, tested_widths, other_widths.take(cells))
    calibration = Calibration.fit(held_out, np.ones((len(cells), 1)), scales + 1e-300)
    blended = replace(
        fill,
        values=_mix(shares, means, others),
        error_scales=_mix(shares, widths, other_widths) * calibration.component_weights**0.5,
        centre=0.0,
        scale=1.0,
        origin=None,
        calibration=calibration,
        description=f"{shares.mean():.0%} series in time; the rest, {fill.description}",
        time_mode=mode,
    )
    return blended, held_out


def _other_modes(tensor: Floats, mode: int) -> tuple[int, ...]:
    return tuple(at for at in range(tensor.ndim) if at != mode)


def _mix(shares: Floats, ours: Floats, others: Any) -> Floats:
    return np.asarray(others + shares * (ours - others))


def _weigh_series(
    known: Floats, mode: int, cells: Integers, theirs: HeldOut, tested: Floats
) -> Floats:
    """Return each cell's share of the model in time, by least squares within its series."""
    shape = list(known.shape)
    shape[mode] = 1
    numbers = np.broadcast_to(np.arange(count := math.prod(shape)).reshape(shape), known.shape)
    series = numbers.take(cells)
    differences = tested - theirs.predicted
    products, squares, sizes = (
        np.bincount(series, terms, count)
        for terms in (-differences * theirs.residuals, differences**2, None)
    )
    own = np.clip(products / (squares + 1e-300), 0, 1)
    usual = np.average(own, weights=sizes)
    shares = (sizes * own + _PRIOR_CELLS * usual) / (sizes + _PRIOR_CELLS)
    return np.where(np.isnan(known).all(axis=mode, keepdims=True), 0, shares[numbers])
