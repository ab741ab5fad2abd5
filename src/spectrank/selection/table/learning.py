"""The default for tables: try several models on held-out cells, and refit the best to all rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...errors import logger
from ...kernels.devices import device_namespace
from ...losses import Likelihood
from ...models.categories.level_scores import LevelCoding
from ...models.model import Model
from ...models.stack import Stack
from ...result import Result
from ...solvers.driver import State, drive
from ...solvers.learned.mixture_em import METHOD
from ...solvers.options import FitOptions
from ...tables.amounts import Amounts
from ...tables.cells import Cells
from ...tables.groups import Groups
from ..scores import HeldOut
from .angles import try_angles
from .choosing import Selection, select_models
from .design import Design, Wrap
from .folds import FoldedTable, GivenFolds
from .forests import try_forests
from .search import FinalFit, LinkedColumns, ModelSearch, Trial, View
from .work import TRIAL_WORK, row_work

# Trials take a sample of the rows: what is quick, but enough for each column to fix a covariance.
_MOST_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN = 20_000, 40


class LearnedModel(NamedTuple):
    """A model of a table's standardised numbers, and how it did on held-out cells.

    Attributes:
        origins: The standardised origin of each column that proved to be an amount, or else NaN.
        likelihood: Any that has won the linked columns.
        tried: The rows that the `folds` are of.
        result: The run of the heaviest member. Its estimate is None unless that has factors.
    """

    model: Model
    origins: Floats
    likelihood: Likelihood | None
    tried: Integers
    folds: FoldedTable
    held_out: HeldOut
    result: Result


def learn_model(
    cells: Cells,
    ends: Floats,
    amounts: Amounts,
    periods: Floats,
    linked: LinkedColumns | None,
    options: FitOptions,
    given: GivenFolds | None = None,
) -> LearnedModel:
    """Learn a model of standardised columns, none of them constant.

    Args:
        ends: What the fills will be clipped to, of shape (2, columns). Held-out cells are too.
        amounts: What the columns say for a log scale, with standardised origins.
        periods: The standardised period of each angle, and NaN for the other columns.
        linked: Any columns that may follow a likelihood.
        given: The cells to hold out, if they are not to be chosen here.
    """
    cells = replace(cells, xp=device_namespace(options.device))
    coding = (LevelCoding(cells) or None) if cells.categories and cells.width else None
    tried = _sample_rows(cells, coding, given, options.seed)
    folds = FoldedTable.split(cells.take(tried), options.seed, given and given.take(tried))
    cell_ends = folds.units.forward(ends[:, folds.cols])
    selection = Selection([], np.empty((0, cells.width)))
    if folds.folds and (views := _make_views(folds, amounts, coding)):
        selection = select_models(
            ModelSearch(folds, views, len(cells), amounts, cell_ends, linked, options)
        )
    origins = selection.guard.origins if selection.guard else np.full(cells.width, np.nan)

    logger.info("fitting all %d rows", len(cells))
    model, result = _refit_stack(selection, cells, origins, options)
    held_out = selection.held_out(folds)
    may_correct = bool(selection.trials) and not (selection.likelihood or options.max_rank)
    if may_correct and (forests := try_forests(folds, held_out, origins, options.seed)):
        correct, held_out = forests
        model = correct(model)
    model, held_out = try_angles(model, cells, periods, folds, held_out.clipped(*cell_ends))
    return LearnedModel(model, origins, selection.likelihood, tried, folds, held_out, result)


def _sample_rows(
    cells: Cells, coding: LevelCoding | None, given: GivenFolds | None, seed: int
) -> Integers:
    """Return the rows on which models are to be tried, in ascending order."""
    order = np.random.default_rng(seed).permutation(len(cells))
    widest = coding.fit(cells.take(order[:_MOST_TRIAL_ROWS]))[1] if coding else cells
    quick = min(int(TRIAL_WORK / row_work(widest.values)), _MOST_TRIAL_ROWS)
    wanted = max(quick, _TRIAL_ROWS_PER_COLUMN * widest.width, coding.rows_needed if coding else 0)
    if cells.groups is not None:  # A sample of rows would make the clusters look smaller.
        order = np.argsort(order[Groups(cells.groups).places], kind="stable")
    if given is not None:
        order = order[given.rows[order]]
    return np.sort(order[:wanted])


def _make_views(folds: FoldedTable, amounts: Amounts, coding: LevelCoding | None) -> list[View]:
    """Return the numbers alone, if anything can predict them, and then with any categories."""
    plain = [folds] if folds.cells.width > 1 or folds.cells.groups is not None else []
    plain += [folds.under(Design(None, coding))] if coding else []
    if np.isnan(amounts.origins).all():
        return [View(each, each) for each in plain]
    return [View(x, folds.under(Design(amounts.origins, x.design.coding))) for x in plain]


def _refit_stack(
    selection: Selection, cells: Cells, origins: Floats, options: FitOptions
) -> tuple[Model, Result]:
    """Refit the selected trials, and any guard that they need, to all the rows."""
    designs: dict[tuple[bool, LevelCoding | None], tuple[Wrap, Cells]] = {}

    def refit(trial: Trial, weight: float) -> FinalFit:
        design = trial.fits.design
        if (key := (design.is_logged, design.coding)) not in designs:
            designs[key] = design.fit(cells)
        wrap, designed = designs[key]
        final = trial.fits.refit(designed, weight)
        return final._replace(model=wrap(final.model))

    finals = [
        refit(x, row.mean()) for x, row in zip(selection.trials, selection.weights, strict=True)
    ]
    guard = None
    if selection.guard and not all(trial.fits.design.is_logged for trial in selection.trials):
        pairs = zip(selection.trials, finals, strict=True)
        members = [final for trial, final in pairs if trial.fits is selection.guard.trial.fits]
        guard = (members[0] if members else refit(selection.guard.trial, 1.0)).model
    stack = Stack([final.model for final in finals], selection.weights, guard, origins)
    return stack, _summarise_runs(finals, selection.weights, cells, options.tol)


def _summarise_runs(finals: list[FinalFit], weights: Floats, cells: Cells, tol: float) -> Result:
    """Return the heaviest member's run, marked as converged or not for the stack as a whole.

    Mixtures have converged if their last step moved their average fill by a mean square of at most
    `tol`. If not, they were stopped early on purpose.
    """
    if not finals or finals[0].result is None:
        loss = float(np.nansum(cells.values**2 + math.log(2 * math.pi))) / 2
        return drive([State(loss, finished=True)], METHOD, 1)
    moves = (np.atleast_2d(final.move)[:, : cells.width] for final in finals)
    move = sum(weight * each for weight, each in zip(weights, moves, strict=True))
    is_finished = all(final.is_finished for final in finals)
    converged = is_finished and bool(np.mean(np.square(move)) <= tol)
    result = finals[0].result
    best_iter = result.n_iter if is_finished and not converged else None
    return replace(result, converged=converged, best_iter=best_iter)
