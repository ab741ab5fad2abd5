"""Whole imputed tables: the censored cells are drawn, then the levels, then the other numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...distributions.predictive import Predictive
from ...distributions.truncated import TruncatedCells
from ...kernels.threads import serial_blas
from ...models.censored import CensoredModel
from ...tables.cells import Cells
from ...tables.kinds import GAP
from ..table_model import TableModel
from .posterior import DrawGaps
from .posteriors import find_posterior, is_telling

_REDRAWS = 10  # Then under 0.1% of rows are still out, if half of the draws are within bounds.


class _GappyBlock(NamedTuple):
    """Some `rows` with gaps, and the distribution of those.

    Attributes:
        given: The cells, with the bounds that an answer must keep to.
        admitted: The same with the bounds beyond which they are drawn again.
    """

    rows: Integers
    predictive: Predictive
    given: Cells
    admitted: Cells


def draw_tables(
    model: TableModel, cells: Cells, with_levels: bool, shifts: Floats, seed: int
) -> Iterator[tuple[Floats, Integers]]:
    """Yield the values and the codes of imputed tables without end, each under its own parameters.

    Unless `with_levels`, the categories keep their gaps. Each cell's draws move by its `shifts`.
    """
    rng = np.random.default_rng(seed)
    is_whole = model.numbers.columns.is_whole
    censored = model.censored if cells.limits else None
    with_levels = with_levels and bool((cells.codes == GAP).any())
    with serial_blas():
        blocks = [_prepare_block(model, *block) for block in model.split(cells)]
        first = _draw_censored(censored, cells, is_whole, rng) if censored else cells
        posterior = find_posterior(model.numbers, first, seed)
    resamples = is_telling(first, model.numbers.columns)
    # A path in time says more of a row's levels than they say of it.
    levels_first = not model.joins_rows(cells)
    while True:
        with serial_blas():
            known = cells
            if censored:
                drawn_model = censored.resample(cells, rng) if resamples else censored
                known = _draw_censored(drawn_model, cells, is_whole, rng)
            if with_levels and levels_first:
                known = model.deduce(replace(known, codes=model.answer_levels(known).draw(rng)))
            draw = posterior.draw_parameters(rng)
            values = known.values.copy()
            for block in blocks:
                values[block.rows] = _draw_block(
                    model, block, None if known is cells else known, draw, shifts, rng
                )
            codes = known.codes
            if with_levels and not levels_first:
                completed = model.standardise(replace(known, values=values, limits=None))
                codes = model.answer_levels(known)._replace(scaled=completed).draw(rng)
                values = model.enforce(values, model.narrow(replace(cells, chosen=codes)))
        yield values, codes


def _prepare_block(model: TableModel, rows: Integers, cells: Cells) -> _GappyBlock:
    predictive = model.predict_each(cells)
    admitted = cells
    for rule in *model.numbers.rules, *model.rules:
        admitted = rule.narrow_draws(predictive, admitted)
    return _GappyBlock(rows, predictive, model.narrow(cells), admitted)


def _draw_censored(
    censored: CensoredModel, cells: Cells, is_whole: Mask, rng: np.random.Generator
) -> Cells:
    """Reveal a draw of the censored cells. They are whole in a column that `is_whole`."""
    limited, draws = censored.draw(cells, rng)
    low = np.ceil(limited.ends[0])
    low = np.where(limited.is_log, np.maximum(low, 1), low)
    high = np.floor(limited.ends[1])
    # With only one whole number to fall on, the limit is rather that of a finer measurement.
    rounds = is_whole[np.nonzero(limited.cells)[1]] & (low < high)
    return cells.reveal(limited.cells, np.where(rounds, np.clip(np.rint(draws), low, high), draws))


def _draw_block(
    model: TableModel,
    block: _GappyBlock,
    known: Cells | None,
    draw: DrawGaps,
    shifts: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Draw a block's numbers under the rules, given whatever is `known` of the table by now."""
    cells = block.admitted
    given = block.given
    if known is not None:
        cells = replace(cells, values=known.values[block.rows], codes=known.codes[block.rows])
        given = replace(given, chosen=cells.codes) if model.needs_levels else given
    values = _draw_within_bounds(model, block.predictive, cells, draw, rng)
    for rule in model.rules:
        values = rule.mend(values, block.predictive, given, rng)
    shifts = shifts[block.rows]
    if not shifts.any():
        return values
    is_shifted = given.gaps & (shifts != 0)
    values = np.where(is_shifted, np.clip(values + shifts, *given.bounds), values)
    return model.enforce(values, given, block.predictive.deviation * ~is_shifted)


def _draw_within_bounds(
    model: TableModel,
    predictive: Predictive,
    cells: Cells,
    draw: DrawGaps,
    rng: np.random.Generator,
) -> Floats:
    """Draw every row, and again while it breaks its bounds. Whole-number columns stay whole."""
    low, high = np.broadcast_to(cells.bounds, (2, *cells.values.shape))
    is_whole: Mask = model.numbers.columns.is_whole & (np.ceil(low) <= np.floor(high))
    low = np.where(is_whole, np.ceil(low), low)
    high = np.where(is_whole, np.floor(high), high)

    def settle(draws: Floats) -> Floats:
        draws = np.where(is_whole, np.rint(draws) + 0.0, draws)
        for rule in model.numbers.rules:
            draws = rule.mend(draws, predictive, cells, rng)
        return np.where(cells.gaps, draws, cells.values)

    draws = draw(cells)
    for attempt in range(_REDRAWS):
        values = settle(draws)
        outside = cells.gaps & ((values < low) | (values > high))
        if not outside.any():
            return values
        if model.joins_rows(cells):
            break
        if attempt < _REDRAWS - 1:
            rows = outside.any(axis=1)
            draws[rows] = draw(cells.take(rows)) if cells.groups is None else draw(cells)[rows]
    # A bound lies far out in these cells' tails, so each is drawn by itself.
    free = model.numbers.predict(cells.unbounded, with_spread=True)
    tails = TruncatedCells.match(free, outside, model.numbers.is_positive, np.stack([low, high]))
    draws[outside] = tails.quantiles(rng.random(len(tails.scales)))
    return np.where(outside, np.clip(settle(draws), low, high), values)
