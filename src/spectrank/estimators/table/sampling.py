"""Multiple imputations of a table, each from its own draw of the model's parameters."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ...checks import Floats, Integers
from ...kernels.threads import serial_blas
from ...losses import SQUARED, Likelihood
from ...selection.copies import copied_rows
from ...tables.bounds import NO_LIMITS
from .bootstrap import BootstrapMixture, has_enough_rows
from .candidates import DesignedModel, MixtureModel, blocks
from .choosing import affords_mixtures
from .constraints.truncation import TruncatedCells
from .design.design import Design, DesignPlan
from .design.level_scores import CodedRows, LevelCoding
from .ensemble import Ensemble
from .filling import Answer, hard_bounds, limited_cells, uncensored
from .learning import MOST_SCORES, MOST_TERMS
from .model import TableModel
from .rows import TableRows

_BATCH_CELLS = 1 << 18  # Several imputations of a small table are drawn at once.
_REDRAWS = 10  # Then under 0.1% of rows are still out, if half of the draws are within bounds.
_FEWEST_COMPONENTS = 8  # A shape can matter to the draws though it did not to the fill.
_MOST_SLOPES = 200  # For a column. A very wide table could not hold one for every pair.
_ROWS_PER_SLOPE = 4  # With fewer, the fill's own shrinkage limits how uncertain a slope is.
_ROWS_PER_SCORE = 8  # A short table's model can afford only some of its categories.

_Draw = Callable[[Integers], Floats]
"""This draws the gaps of the rows at some positions, in the caller's units."""


class _Bootstrap(NamedTuple):
    """The bootstrap of a table's standardised numbers, and any `design` that adds its levels."""

    mixture: BootstrapMixture
    design: Design | None


def imputations(
    model: TableModel, rows: TableRows, with_levels: bool, count: int, seed: int, refits: bool
) -> Iterator[Answer]:
    """Yield `count` copies of the rows with their gaps drawn: limited ones, levels, then the rest.

    If the model `refits` and these are its training rows, each has a bootstrap refit of its own,
    unless there are weights or a link. Otherwise each perturbs the fitted model.
    """
    rng, censoring = np.random.default_rng(seed), model.censoring if rows.limits else None
    is_fitted = model.columns.describes(rows.numbers)
    if censoring is not None:
        is_fitted = censoring.fingerprint == censoring.fingerprint_of(rows.numbers)

    def with_limited_drawn(resampled: bool) -> TableRows:
        if censoring is None:
            return rows
        cells, levels = (censoring.resampled(rows, rng) if resampled else censoring).predicted(
            rows, rng
        )
        return rows.with_values(
            cells.cells, _whole_where_seen_so(rows, cells, cells.quantiles(levels))
        )

    first, posterior = with_limited_drawn(False), None
    if refits and is_fitted and rows.weights is None and model.loss == SQUARED and first.gaps.any():
        posterior = _bootstrap(model, first, seed)
    ends = _ends_of_draws(model, rows)
    if censoring is None and not with_levels:
        for numbers in _numbers(model, rows, rows, ends, posterior, count, rng):
            yield Answer(numbers, None)
        return
    for _ in range(count):
        own = with_limited_drawn(is_fitted)
        if with_levels:
            table = model.prepared(limited_cells(model, own)[0]).table
            own = replace(own, codes=model.categories.drawn(table, own.codes, rng))
        numbers = next(_numbers(model, own, rows, ends, posterior, 1, rng))
        yield Answer(numbers, own.codes if with_levels else None)


def _ends_of_draws(model: TableModel, rows: TableRows) -> Floats:
    """Return the values between which each cell's draws must lie, of shape (2, rows, columns)."""
    floors = np.broadcast_to(model.floors(rows.numbers), rows.numbers.shape)
    # A floor above 0 is no value that occurs, so a draw that has landed on it is out.
    low = np.where(floors > 0, 2 * floors, -np.inf)
    high = np.full(low.shape, np.inf)
    if model.extent is not None:
        # A Student tail goes on without end, which the tail of a measurement does not.
        nearest, high = model.extent.reach_of_draws(model.filled(rows), model.columns.counts)
        low = np.maximum(low, nearest)
    if rows.limits is not None:  # A limit may lie beyond all that was observed.
        high = np.where(rows.limits.cells, np.inf, high)
        low = np.where(rows.limits.cells & (floors <= 0), -np.inf, low)
    return np.clip([low, high], *rows.bounds)


def imputations_along(
    model: TableModel,
    rows: TableRows,
    with_levels: bool,
    paths: Iterator[Floats],
    rng: np.random.Generator,
) -> Iterator[Answer]:
    """Yield an imputation for each path, which is a standardised draw of the varying columns.

    A path is bent into any bounds by its quantiles, since drawing a row again would break it.
    """
    known, varies = uncensored(model, rows), model.columns.scales > 0
    moments, ends = model.centres_and_deviations(known), _ends_of_draws(model, known)
    gaps = TruncatedCells.matching(known.gaps, moments, model.columns.floors > 0, ends)
    for path in paths:
        draws, own = rng.standard_normal(known.numbers.shape), rows
        draws[:, varies] = path
        if rows.limits is not None and model.censoring is not None:
            cells, levels = model.censoring.predicted(rows, rng)
            own = rows.with_values(
                cells.cells, _whole_where_seen_so(rows, cells, cells.quantiles(levels))
            )
        values = own.with_values(
            gaps.cells, _whole_where_seen_so(rows, gaps, gaps.quantiles(ndtr(draws[gaps.cells])))
        )
        numbers = _adding_up(
            model, rows, model.confined(values.numbers, own.numbers, rows.bounds), moments[1]
        )
        table = model.prepared(replace(rows, numbers=numbers)).table
        yield Answer(
            numbers, model.categories.drawn(table, rows.codes, rng) if with_levels else None
        )


def _whole_where_seen_so(rows: TableRows, cells: TruncatedCells, values: Floats) -> Floats:
    """Round the draws in columns of whole numbers, as for small counts that were suppressed."""
    is_whole = (np.nansum(rows.numbers % 1, axis=0) == 0) & ~rows.gaps.all(axis=0)
    low, high = np.ceil(cells.ends[0]), np.floor(cells.ends[1])
    low = np.where(cells.is_log, np.maximum(low, 1), low)
    rounds = is_whole[np.nonzero(cells.cells)[1]] & (low < high)
    return np.where(rounds, np.clip(np.rint(values), low, high), values)


def _numbers(
    model: TableModel,
    rows: TableRows,
    given: TableRows,
    ends: Floats,
    posterior: _Bootstrap | None,
    count: int,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """Yield draws of the numbers. `rows` are the `given` ones with some gaps already drawn."""
    known = rows[at := np.flatnonzero(rows.gaps.any(axis=1))]
    deviations, cells = np.tile(model.columns.scales, (len(rows), 1)), known.numbers.size
    if posterior is None or model.relations:
        centres, deviations[at] = model.centres_and_deviations(known)
    size = 1 if posterior else 1 + _BATCH_CELLS // (1 + cells + rows.numbers.shape[1] ** 2)
    for start in range(0, count, size):
        copies = min(size, count - start)
        with serial_blas():
            if posterior:
                draw = _from_refit(model, posterior, known, rng)
            else:
                draw = _from_perturbed(model, known, centres, deviations[at], copies, rng)
            tiled = np.tile(np.arange(len(at)), copies)
            values = _truncated(model, draw, known[tiled], ends[:, at[tiled]], rng)
        for each in values.reshape(copies, *known.numbers.shape):
            imputed = rows.numbers.copy()
            imputed[at] = each
            yield _adding_up(model, given, imputed, deviations)


def _adding_up(model: TableModel, rows: TableRows, values: Floats, deviations: Floats) -> Floats:
    if model.relations is None:
        return values
    whole = np.broadcast_to(model.columns.whole, values.shape[1])

    def rounding(column: int, _: Integers, own: Floats) -> Floats:
        return np.rint(own) + 0.0 if whole[column] else own

    bounds = hard_bounds(model, rows)
    return model.relations.imposed(
        values, rows.gaps, bounds, deviations, rounding if whole.any() else None
    )


def _bootstrap(model: TableModel, rows: TableRows, seed: int) -> _Bootstrap | None:
    """Return the posterior, unless the table is too wide for a full covariance.

    It sees the categories even if the fill does not, since a weak effect must not be lost.
    """
    assert isinstance(model.model, Ensemble)
    table, levels = model.prepared(rows).table, CodedRows(rows.codes, model.categories.kinds)
    if not table.size:
        return None
    originals = ~copied_rows(table, rows.codes)  # A copy adds nothing to what is known.
    table, levels = table[originals], levels.take(originals)
    kinds = [fits[0] for fits in model.model.candidates]
    kinds = [fit.model if isinstance(fit, DesignedModel) else fit for fit in kinds]
    sizes = [len(fit.mixture.means) for fit in kinds if isinstance(fit, MixtureModel)]
    with serial_blas():
        coding = LevelCoding(
            table, levels, MOST_TERMS, min(MOST_SCORES, len(table) // _ROWS_PER_SCORE)
        )
        design, columns = DesignPlan(None, coding or None).fit(table, levels)
        if not (has_enough_rows(columns) and affords_mixtures(columns, len(columns))):
            return None
        mixture = BootstrapMixture(columns, table.shape[1], max([_FEWEST_COMPONENTS, *sizes]), seed)
    return _Bootstrap(mixture, design)


def _from_refit(
    model: TableModel, posterior: _Bootstrap, known: TableRows, rng: np.random.Generator
) -> _Draw:
    columns, varies = model.columns, model.columns.scales > 0
    refit = posterior.mixture.draw(rng)

    def draw(at: Integers) -> Floats:
        draws = np.empty((len(at), len(varies)))
        rows = model.prepared(known[at])
        table = (rows.under(posterior.design) if posterior.design else rows).table
        draws[:, varies] = refit.draws(table, rng)[:, : rows.table.shape[1]]
        draws[:, ~varies] = rng.standard_normal((len(at), np.count_nonzero(~varies)))
        return columns.means + columns.standard_deviations() * draws

    return draw


def _from_perturbed(
    model: TableModel,
    known: TableRows,
    centres: Floats,
    deviations: Floats,
    copies: int,
    rng: np.random.Generator,
) -> _Draw:
    """Draw for `copies` of `known` in turn, in the model's shape and at its intervals' scale.

    Each copy errs in a column's level, slopes and spread as a regression on its cells would.
    """
    varies, counts = model.columns.scales > 0, np.maximum(model.columns.counts, 1)
    table, width = model.prepared(known).table, len(counts)
    spreads = np.sqrt((counts + 4) / rng.chisquare(counts + 6, (copies, width)))  # Mean square 1.
    levels = rng.standard_normal((copies, width)) / np.sqrt(counts)
    slope_variances = 1 / np.maximum(counts, _ROWS_PER_SLOPE * width)
    regressors = np.nan_to_num(table[:, :: 1 + width // _MOST_SLOPES])
    slopes = rng.standard_normal((copies, regressors.shape[1], width)) * np.sqrt(slope_variances)
    shifts = regressors @ slopes + levels[:, None]
    variances = 1 + 1 / counts + np.sum(regressors**2, axis=1, keepdims=True) * slope_variances

    def draw(at: Integers) -> Floats:
        copy, rows = np.divmod(at, len(known))
        draws = rng.standard_normal((len(at), width))
        draws[:, varies] = model.model.standardised_draws(
            model.prepared(replace(known[rows], weights=None)), rng
        )
        if isinstance(model.loss, Likelihood):
            return _discrete(model.loss, centres[rows], deviations[rows], draws, model)
        draws = (spreads[copy] * draws + shifts[copy, rows]) / np.sqrt(variances[rows])
        return centres[rows] + deviations[rows] * draws

    return draw


def _discrete(
    loss: Likelihood,
    centres: Floats,
    deviations: Floats,
    draws: Floats,
    model: TableModel,
) -> Floats:
    """Turn standardised draws into values that can occur, with the `centres` for their means."""
    if isinstance(model.model, Ensemble) and not model.model.is_linked:
        # Zeros and ones from a Gaussian model, through its copula.
        return (ndtr(draws) > 1 - centres).astype(float)
    return np.clip(centres + deviations * draws, *loss.support)


def _truncated(
    model: TableModel, draw: _Draw, known: TableRows, bounds: Floats, rng: np.random.Generator
) -> Floats:
    """Draw every row, and again while it breaks its `bounds`. Whole-number columns stay whole."""
    (low, high), values, floors = bounds, known.numbers.copy(), model.columns.floors
    whole = model.columns.whole & (np.ceil(low) <= np.floor(high))
    low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)

    def settled(draws: Floats, at: Integers) -> Floats:
        # A limit of the support is a value that does occur, so draws past it belong on it.
        draws = np.where(whole[at], np.rint(draws) + 0.0, draws)
        return model.confined(draws, known.numbers[at], np.array(NO_LIMITS))

    for block in blocks(values):
        at: Integers = np.arange(len(known))[block]
        for _ in range(_REDRAWS):
            values[at] = settled(draw(at), at)
            outside = np.isnan(known.numbers[at]) & (
                (values[at] < low[at]) | (values[at] > high[at])
            )
            at, outside = at[outside.any(axis=1)], outside[outside.any(axis=1)]
            if not len(at):
                break
        else:  # A bound lies far out in these cells' tails, so each is drawn by itself.
            moments, ends = model.centres_and_deviations(known[at]), np.stack([low[at], high[at]])
            draws, tails = values[at], TruncatedCells.matching(outside, moments, floors > 0, ends)
            draws[outside] = tails.quantiles(rng.random(len(tails.means)))
            values[at] = np.where(outside, settled(draws, at).clip(*ends), values[at])
    return values
