"""The default for tables: try several models on held-out cells, and average the best."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...distributions.predictive import stretch
from ...errors import logger
from ...kernels.devices import device_namespace
from ...kernels.linalg import eigh, svd
from ...lowrank import LowRank
from ...result import Result
from ...selection import Calibration, HeldOut
from ...selection.calibration import column_quantiles
from ...selection.suspects import LEAST_SCALE, NORMAL_MEDIAN
from ...solvers.driver import State, drive
from ...solvers.learned.mixture_em import METHOD, fit_mixtures
from ...solvers.options import FitOptions
from ...tables.amounts import Amounts
from .candidates import DesignedModel, PreparedRows, RowModel, blocks, designed
from .choosing import TRIAL_WORK, Chosen, chosen, row_work
from .design import column_forests
from .design.column_forests import ColumnForests
from .design.design import Design
from .design.level_scores import CodedRows, LevelCoding
from .ensemble import Ensemble, pooled_moments, towards_means, variance_components
from .linked import Link, LinkedFactors
from .trials import FactorFits, MixtureFits, fit_factors
from .validation import TableValidation
from .weights import CellWeights, part, widened

# Trials take a sample of the rows: what is quick, but enough for each column to fix a covariance.
_MOST_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN = 20_000, 40
MOST_TERMS, MOST_SCORES = 11, 40  # The columns of one category's contrasts, and of all categories.
_REFIT_STEPS = 5  # Only a few, since the held-out error was that of a mixture stopped early.
_MIXTURES = 16  # Each kind has its weight's share of so many starts, which average out their seeds.
_PRIOR_CELLS = 3  # A column's median error is shrunk to the table's by this many.
_CLEARLY = 2.0  # Standard errors. Among many columns, some lose by one through chance.
_MATERIAL = 0.2  # Of a column's variance. A mean wins by less where held-out cells miss its tail.
_PROBE_ROWS = 100  # Enough to see whether the fills still move, at a small part of a step's cost.


class GivenFolds(NamedTuple):
    """The cells that each fold is to hide, all of them in the `rows` that trials may take.

    `rival` is the squared error there of a model that the result will be averaged with.
    """

    rows: Mask
    hidden: list[Mask]
    rival: float = math.inf

    def take(self, rows: Any, columns: Any = np.s_[:]) -> "GivenFolds":
        hidden = [each[rows][:, columns] for each in self.hidden]
        return GivenFolds(self.rows[rows], hidden, self.rival)


class RowPredictions(NamedTuple):
    """A table's held-out cells by their fold and place, with the standardised predictions."""

    folds: Integers
    rows: Integers
    cols: Integers
    held_out: HeldOut


class TrainingTable(NamedTuple):
    """Standardised columns, none of them constant, and what else is known of them.

    Fills stay within `limits`, of shape (2, columns). The origins of `amounts` are standardised.
    The columns have `counts` values in the whole table, with any copies of rows.
    """

    values: Floats
    limits: Floats
    counts: Integers
    amounts: Amounts
    weights: CellWeights | None
    levels: CodedRows | None
    folds: GivenFolds | None = None

    def take(self, rows: Any) -> "TrainingTable":
        levels = None if self.levels is None else self.levels.take(rows)
        return self._replace(
            values=self.values[rows],
            weights=part(self.weights, rows),
            levels=levels,
            folds=self.folds and self.folds.take(rows),
        )

    def prepared(self, values: Floats) -> PreparedRows:
        """Return these rows with other `values`."""
        return PreparedRows(values, np, self.weights, self.levels and self.levels.codes)


class _Errors(NamedTuple):
    """What calibrates a model: its held-out errors, and their components of variance."""

    folds: TableValidation
    held_out: HeldOut
    components: Floats
    before_and_after: tuple[float, float] = 0.0, 0.0
    """These are the squared errors of the validated fit and of the final one."""

    def calibration(self, is_determined: Callable[[Mask], Mask] | None) -> Calibration:
        """Calibrate on the cells that sums do not fix, as `is_determined` tells from the gaps."""
        folds, kept = self.folds, np.ones(len(self.held_out), bool)
        if is_determined is not None and len(kept):
            is_free = ~folds.at_held_out(is_determined(~fold.train) for fold in folds.splits)
            kept = is_free if is_free.any() else kept
        # Columns that stand in for another must not each explain their errors by their own scale.
        cols, components = folds.cols[kept], self.components[kept]
        own = None if folds.kind == "other columns" else cols
        found = Calibration.fit(self.held_out.take(kept), components, 1.0, own, folds.width, True)
        return found.tested_on(components[:, 0], cols).after_refit(*self.before_and_after)


class TableFit(NamedTuple):
    """The learned model of a table, with its predictions of the held-out cells in `cols`."""

    ensemble: Ensemble
    errors: _Errors
    held_out: HeldOut
    tried: Integers
    """These are the rows that the folds are of."""
    result: Result
    """This is the heaviest model's run. Its estimate is None unless that model has factors."""

    @property
    def cols(self) -> Integers:
        return self.errors.folds.cols

    def row_predictions(self, rows: Integers) -> RowPredictions:
        """Return the held-out cells of given folds, in a table of which it saw these `rows`."""
        folds, sizes = self.errors.folds, [len(fold.held_out) for fold in self.errors.folds.splits]
        held_out = folds.in_table_units(self.held_out, self.errors.components[:, 0])
        places = np.repeat(folds.numbers, sizes), rows[self.tried[folds.rows]], folds.cols
        return RowPredictions(*places, held_out)

    def standardised_errors(self) -> Floats:
        """Return the held-out errors, each over its column's robust scale and times its weight."""
        errors = np.abs(self.held_out.residuals)
        errors = errors if self.held_out.weights is None else errors * self.held_out.weights**0.5
        medians = column_quantiles(errors, self.cols, int(self.cols.max(initial=0)) + 1, [0.5])[0]
        counts, pooled = np.bincount(self.cols, minlength=1), np.median(np.append(errors, 0))
        medians = (counts * medians + _PRIOR_CELLS * pooled) / (counts + _PRIOR_CELLS)
        return errors / np.maximum(medians / NORMAL_MEDIAN, LEAST_SCALE)[self.cols]


def learn_table(
    table: TrainingTable, options: FitOptions, link: Link | None = None, forced: bool = False
) -> TableFit:
    """Learn a table's model. One under any `link` is tried too, and if `forced` nothing else is."""
    (count, columns), coding = table.values.shape, None
    order, widest = np.random.default_rng(options.seed).permutation(count), table.values
    if table.levels and columns and not forced:
        coding = LevelCoding(table.values, table.levels, MOST_TERMS, MOST_SCORES) or None
    if coding and (first := table.take(order[:_MOST_TRIAL_ROWS])).levels:
        widest = np.hstack([first.values, coding.fit(first.values, first.levels)[1]])
    quick = min(int(TRIAL_WORK / row_work(widest)), _MOST_TRIAL_ROWS)
    wanted = max(
        quick, _TRIAL_ROWS_PER_COLUMN * widest.shape[1], coding.rows_needed if coding else 0
    )
    if table.folds is not None:
        order = order[table.folds.rows[order]]
    sample = table.take(tried := np.sort(order[:wanted]))
    levels, given = coding and sample.levels, sample.folds[1:] if sample.folds else ()
    folds = TableValidation(sample.values, options, sample.weights, levels, *given)
    choice = Chosen([])
    if folds.training and (columns > 1 or coding):
        choice = chosen(folds, count, table.amounts, coding, link, forced, options)

    weights = np.array([weight for _, weight in choice.kept])
    moments = [(each.held_out.predicted, each.held_out.variances[:, 0]) for each, _ in choice.kept]
    mean, variance = pooled_moments(moments, weights, folds.cols.shape)
    held_out = HeldOut(folds.column_means.actual, mean, weights=folds.column_means.weights)
    origins, forests = choice.guard.origins if choice.guard else np.full(columns, np.nan), None
    if sample.levels and _suits_forests(folds, choice, options):
        known = sample.values, sample.levels, folds.splits
        found, corrected = ColumnForests.fit(*known, held_out, origins, options.seed)
        if (better := replace(held_out, predicted=corrected)).clearly_beats(held_out):
            forests, mean, held_out = found, corrected, better
    limits = folds.in_fold_units(table.limits)
    shares = _column_shares(held_out.clipped(*limits), folds)
    mean, variance = towards_means(np.stack([mean, variance]), shares[folds.cols])
    held_out = replace(held_out, predicted=mean).clipped(*limits)
    components = variance_components(variance, folds.distances / table.counts[folds.cols])
    stretched = stretch(held_out.actual, held_out.predicted, folds.in_fold_units(origins))
    errors = _Errors(folds, replace(held_out, actual=stretched), components)
    if not choice.kept:
        loss = float(np.nansum(table.values**2 + math.log(2 * math.pi))) / 2
        result = drive([State(loss, finished=True)], METHOD, 1)
        return TableFit(Ensemble([], weights, None, origins), errors, held_out, tried, result)
    some = slice(None, None, 1 + len(sample.values) // _PROBE_ROWS)
    probe = sample.take(some).prepared(folds.training[0].table[some])
    ensemble, result = _refitted(choice, table, len(sample.values) == count, probe, options)
    ensemble = replace(ensemble, origins=origins, forests=forests, shares=shares)
    if folds.kind != "other columns":  # Those folds have units of their own.
        rows, cells, places = folds.first_rows(sample.values, _PROBE_ROWS)
        validated = replace(held_out, predicted=mean).take(slice(len(cells)))
        again = ensemble.conditional_means(sample.take(places).prepared(rows))
        refitted = replace(validated, predicted=again.take(cells))
        errors = errors._replace(before_and_after=(max(validated.mse, held_out.mse), refitted.mse))
    return TableFit(ensemble, errors, held_out, tried, result)


def _column_shares(held_out: HeldOut, folds: TableValidation) -> Floats:
    """Return how much of the fills' departure from its mean each column keeps.

    That is all of it, unless the column's mean clearly beats them on its own held-out cells. It is
    then the share that would have erred least.
    """
    shares = np.ones(folds.width)
    if folds.kind == "other columns":  # Those cells stand in for another column's gaps.
        return shares
    excess = held_out.squared_errors - held_out.actual**2
    for column in np.flatnonzero(np.bincount(folds.cols, excess - _MATERIAL) > 0).tolist():
        own = held_out.take(folds.cols == column)
        if replace(own, predicted=np.zeros(len(own))).clearly_beats(own, _CLEARLY):
            shares[column] = max(own.predicted @ own.actual / (own.predicted @ own.predicted), 0)
    return shares


def _suits_forests(folds: TableValidation, choice: Chosen, options: FitOptions) -> bool:
    """Say whether a table with categories has a Gaussian model, and the shape for forests."""
    is_linked = any(getattr(each.fits, "link", None) for each, _ in choice.kept)
    is_plain = not (is_linked or options.max_rank) and folds.weights is None
    has_shape = (
        folds.width <= column_forests.MOST_COLUMNS
        and len(folds.table) >= column_forests.FEWEST_ROWS
    )
    return bool(choice.kept) and is_plain and has_shape and folds.kind != "other columns"


class _FinalFit(NamedTuple):
    """One kind of model as fitted to all the rows, and how far its last step moved some fills."""

    models: list[RowModel]
    result: Result
    is_finished: bool
    move: Floats | float = 0.0


def _refitted(
    choice: Chosen, table: TrainingTable, same_rows: bool, probe: PreparedRows, options: FitOptions
) -> tuple[Ensemble, Result]:
    """Refit the chosen candidates to all the rows, which may be the `same_rows` as in the trials.

    The mixtures have converged if their last step moved their average fill of the `probe` by a mean
    square of at most `tol`. If not, the result marks them as stopped early.
    """
    logger.info("fitting all %d rows", len(table.values))
    designs: dict[tuple[bool, bool], tuple[Design | None, Floats]] = {}
    refits: dict[int, _FinalFit] = {}

    def refit(fits: MixtureFits | FactorFits, weight: float) -> _FinalFit:
        if (key := (fits.plan.origins is None, fits.plan.coding is None)) not in designs:
            designs[key] = fits.plan.fit(table.values, table.levels)
        if id(fits) not in refits:
            design, columns = designs[key]
            weights = widened(table.weights, columns.shape[1])
            if isinstance(fits, MixtureFits):
                own = probe.under(design) if design else probe
                some = fits._replace(models=fits.models[: math.ceil(weight * _MIXTURES)])
                found = _refitted_mixtures(some, columns, weights, own, options)
            else:
                found = _refitted_factors(fits, columns, weights, same_rows, options)
            refits[id(fits)] = found._replace(models=[designed(design, x) for x in found.models])
        return refits[id(fits)]

    kept = [(refit(each.fits, weight), weight) for each, weight in choice.kept]
    ensemble = Ensemble([each.models for each, _ in kept], np.array([weight for _, weight in kept]))
    if guard := choice.guard:
        is_needed = any(each.fits.plan.origins is None for each, _ in choice.kept)
        model = refit(guard.candidate.fits, 1.0).models[0] if is_needed else None
        ensemble = replace(ensemble, guard=model)
    width, result = table.values.shape[1], kept[0][0].result
    move = sum(weight * np.atleast_2d(each.move)[:, :width] for each, weight in kept)
    finished = all(each.is_finished for each, _ in kept)
    converged = finished and bool(np.mean(np.square(move)) <= options.tol)
    best_iter = result.n_iter if finished and not converged else None
    return ensemble, replace(result, converged=converged, best_iter=best_iter)


def _refitted_factors(
    fits: FactorFits,
    table: Floats,
    weights: CellWeights | None,
    same_rows: bool,
    options: FitOptions,
) -> _FinalFit:
    model: RowModel
    start = fits.start if same_rows else None
    if fits.link:
        model, fit = LinkedFactors.fit(fits.link, table, weights, start, options)
    else:
        model, fit = fit_factors(table, start, options, weights, fits.weight_floor)
    return _FinalFit([model], fit.result, fit.result.converged)


def _refitted_mixtures(
    fits: MixtureFits,
    table: Floats,
    weights: CellWeights | None,
    probe: PreparedRows,
    options: FitOptions,
) -> _FinalFit:
    xp, transform = device_namespace(options.device), fits.models[0].transform
    steps = min(options.max_iter or _REFIT_STEPS, _REFIT_STEPS)
    rows = [PreparedRows(table[at], xp, part(weights, at)).after(transform) for at in blocks(table)]
    # Each fold's mixture differs by its seeds, so several are kept. One component has no seeds.
    starts = fits.models[:1] if len(fits.models[0].mixture.means) == 1 else fits.models
    runs = fit_mixtures([rows] * len(starts), [x.mixture for x in starts], fits.shrinkage, steps)
    move = np.mean([run.last_move(probe.after(transform)) for run in runs], axis=0)
    models: list[RowModel] = [replace(starts[0], mixture=run.mixture) for run in runs]
    return _FinalFit(models, runs[0].result, steps == _REFIT_STEPS, move)


def principal_part(fit: TableFit, filled: Floats, rows: Mask, cols: Mask) -> LowRank:
    """Return a low-rank estimate of the whole table, of which `rows` and `cols` were modelled.

    A mixture has no rank, so it reports the directions of the filled table that stand above what
    noise the size of its held-out error would give (Marchenko and Pastur, 1967).
    """
    if not fit.ensemble.candidates:
        return LowRank.zeros((len(rows), len(cols)))
    own, heaviest = fit.result.estimate, fit.ensemble.candidates[0][0]
    if own is not None and len(own.U) == rows.sum() and not isinstance(heaviest, DesignedModel):
        U, V = np.zeros((len(rows), own.rank)), np.zeros((len(cols), own.rank))
        U[rows], V[cols] = own.U, own.Vt.T
        return LowRank(U, own.s, V.T)
    if own is not None:  # Its factors are of other columns or rows, so only its rank carries over.
        U, s, Vt = svd(filled)
        rank = min(own.rank, int(np.count_nonzero(s > 1e-9 * s[0])))
        return LowRank(U[:, :rank].copy(), s[:rank], Vt[:rank].copy())
    (eigenvalues, V), squares = eigh(gram := filled.T @ filled), fit.held_out.squared_errors
    sums, counts = (np.bincount(fit.cols, weights, cols.sum()) for weights in (squares, None))
    noises = np.sqrt((sums + squares.mean()) / (counts + 1) + 1e-8)
    signals = eigh(gram[np.ix_(cols, cols)] / np.outer(noises, noises))[0]
    rank = np.count_nonzero(signals > (rows.sum() ** 0.5 + cols.sum() ** 0.5) ** 2)
    kept = np.arange(len(cols))[::-1][:rank]
    s, V = np.sqrt(eigenvalues[kept]), V[:, kept]
    return LowRank(filled @ (V / s), s, V.T)
