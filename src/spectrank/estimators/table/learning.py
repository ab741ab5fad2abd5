"""The default for tables: try several models on held-out cells, and average the best."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...checks import Floats, Integers
from ...kernels.devices import device_namespace
from ...kernels.gaps import RowsByPattern, row_costs
from ...kernels.linalg import eigh
from ...lowrank import LowRank
from ...operators import Entries
from ...result import Result
from ...solvers.driver import Outcome, State, drive
from ...solvers.learned.mixture import Mixture, Shrinkage, learning
from ...solvers.learned.rank_selection import Effort
from ..penalised.measured import training_masks
from ..selection.calibration import Calibration
from ..selection.stacking import stacking_weights
from .candidates import Blend, Member, MixtureFill, Views, blended, blocks
from .normalising import Warp
from .trials import Fold, MixtureTrials, Trial, factor_trial, fit_factors, patience

_logger = logging.getLogger(__name__)

METHOD = "expectation-maximisation"

_WANTED_HELD_OUT = 20_000
_TRIAL_WORK, _MOST_TRIAL_ROWS, _TRIAL_ROWS_PER_COLUMN = 4e7, 20_000, 40
_MOST_ROW_WORK, _MOST_WORK, _MOST_COLUMNS = (
    2e5,
    2e8,
    1000,
)  # Beyond these, only factors are affordable.
_AMPLE_ROWS_PER_COLUMN = 30  # With these a full covariance is about as sure as factors are.
_LEAST_COUNT = 0.1  # Of the mean count. It keeps a few cells from deciding everything.
_NEARLY_EXACT = 0.01  # A squared error below which EM crawls.
_KNOWABLE = 0.99
_WARP_STRENGTH = 0.5
_LAST_STEPS = 5


class Learnt(NamedTuple):
    blend: Blend
    calibration: Calibration
    squares: Floats
    cols: Integers
    """The held-out squared errors, and their columns."""
    result: Result
    """Its estimate is empty, unless the heaviest model has factors."""


def _folds(table: Floats, effort: Effort) -> list[Fold]:
    if np.isnan(table).all():
        return []
    op, folds = Entries.from_mask(~np.isnan(table)), []
    counts = np.bincount(op.cols, minlength=table.shape[1])
    emphasis = (counts + _LEAST_COUNT * counts.mean()) ** -0.5
    emphasis /= math.sqrt(np.mean(emphasis[op.cols] ** 2))
    for train in training_masks(op, effort.seed, _WANTED_HELD_OUT):
        rows, cols, seen = op.rows[~train], op.cols[~train], table.copy()
        seen[rows, cols] = np.nan
        views = Views(seen, device_namespace(effort.device))
        folds.append(Fold(views, rows, cols, table[rows, cols], emphasis[cols]))
    return folds


def _trials(folds: list[Fold], warp: Warp | None, effort: Effort) -> list[Trial]:
    """Mixtures are tried if there is a `warp`."""
    table = folds[0].views.table
    trials: list[Trial] = []
    for view in (None, warp) if warp else ():
        trials += MixtureTrials(folds, view, effort.seed)
    scarce = np.count_nonzero(~np.isnan(table)) < _AMPLE_ROWS_PER_COLUMN * table.shape[1] ** 2
    crawls = patience(table) > 1 or any(trial.error < _NEARLY_EXACT for trial in trials)
    if not trials or scarce or crawls:
        trials.append(factor_trial(folds, effort))
    return trials


def learn_table(table: Floats, ends: Floats, effort: Effort) -> Learnt:
    """For standardised columns, none of them constant, whose fills are clipped to `ends`."""
    count, columns = table.shape
    work = float(row_costs(np.isnan(table).sum(axis=1), columns).mean()) if count else 1.0
    wanted = max(min(int(_TRIAL_WORK / work), _MOST_TRIAL_ROWS), _TRIAL_ROWS_PER_COLUMN * columns)
    chosen = np.sort(np.random.default_rng(effort.seed).permutation(count)[:wanted])
    folds = _folds(table[chosen], effort)
    if not folds:
        calibration = Calibration.learn(np.empty((0, 1)), np.empty(0), None, columns)
        return Learnt(
            Blend([], np.empty(0)), calibration, np.empty(0), np.empty(0, int), _means_only(table)
        )

    affordable = work < max(_MOST_ROW_WORK, _MOST_WORK / count) and columns <= _MOST_COLUMNS
    warp = Warp.of(table[chosen], _WARP_STRENGTH) if affordable and not effort.max_rank else None
    trials = _trials(folds, warp, effort) if columns > 1 else []
    rows, cols, answers, emphasis = (
        np.concatenate(part) for part in list(zip(*folds, strict=True))[1:]
    )
    misses = np.array([*(trial.moments[0] - answers for trial in trials), -answers])
    if trials:
        # The few cells that no model can know must not decide between the models.
        doubts = min(trials, key=lambda trial: trial.error).moments[1] + 1e-30
        emphasis *= np.sqrt(np.minimum(np.quantile(doubts, _KNOWABLE) / doubts, 1))
    weights = stacking_weights(misses * emphasis, rows, effort.seed)[:-1]
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    trials, weights = [trials[at] for at in order], weights[order]
    mean, variance = blended([trial.moments for trial in trials], weights, answers.shape)
    squares = (np.clip(mean, *ends[:, cols]) - answers) ** 2
    calibration = Calibration.learn(variance[:, None], squares, cols, columns)

    _logger.info("fitting all %d rows", count)
    fits = [list(_on_all_rows(trial, table, len(chosen) == count, effort)) for trial in trials]
    blend = Blend([[member for member, _ in kind] for kind in fits], weights)
    results = [result for kind in fits for _, result in kind]
    result = results[0] if results else _means_only(table)
    result = replace(result, converged=all(each.converged for each in results))
    return Learnt(blend, calibration, squares, cols, result)


def _on_all_rows(
    trial: Trial,
    table: Floats,
    same_rows: bool,
    effort: Effort,
) -> Iterator[tuple[Member, Result]]:
    """Each fold's mixture differs by its start, so all are kept. Other models need only one."""
    xp = device_namespace(effort.device)
    rows: list[RowsByPattern] = []
    for member in trial.members:
        if not isinstance(member, MixtureFill):
            fill, learned = fit_factors(table, trial.start if same_rows else None, effort)
            yield fill, learned.result
            return
        rows = rows or [Views(table[block], xp).after(member.warp) for block in blocks(table)]
        assert trial.shrinkage is not None
        mixture, result = _refined(rows, member.mixture, trial.shrinkage, effort)
        yield MixtureFill(mixture, member.warp), result
        if len(mixture.shares) == 1:
            return


def _refined(
    rows: list[RowsByPattern], start: Mixture, shrinkage: Shrinkage, effort: Effort
) -> tuple[Mixture, Result]:
    """A few steps only, since the held-out error was that of a model stopped early."""
    latest = [start]
    empty = LowRank.zeros((sum(len(block.values) for block in rows), start.centres.shape[1]))

    def states() -> Iterator[State]:
        for step, (latest[0], loss) in enumerate(learning(rows, start, shrinkage), 1):
            outcome = Outcome(empty, loss, None, step == _LAST_STEPS)
            yield State(loss, None, 0, outcome.converged, lambda outcome=outcome: outcome)  # type: ignore[misc]

    result = drive(states(), METHOD, effort.max_iter or _LAST_STEPS, None)
    return latest[0], result


def _means_only(table: Floats) -> Result:
    loss = float(np.nansum(table**2 + math.log(2 * math.pi))) / 2
    outcome = Outcome(LowRank.zeros((len(table), table.shape[1])), loss, None, True)
    return drive(iter([State(loss, None, 0, True, lambda: outcome)]), METHOD, 1, None)


def principal_part(
    learnt: Learnt, filled: Floats, rows: NDArray[np.bool_], cols: NDArray[np.bool_]
) -> Result:
    """The result, with an estimate of the whole table, of which `rows` and `cols` were modelled.

    A mixture has no rank, so it reports the directions of the filled table that stand above what
    noise the size of its held-out error would give (the Marchenko-Pastur edge).
    """
    own, kinds = learnt.result.estimate, learnt.blend.kinds
    U, s, V = np.zeros((len(rows), own.rank)), own.s, np.zeros((len(cols), own.rank))
    U[rows], V[cols] = own.U, own.Vt.T
    if kinds and isinstance(kinds[0][0], MixtureFill):
        energies, V = eigh(gram := filled.T @ filled)
        sums, counts = (np.bincount(learnt.cols, w, cols.sum()) for w in (learnt.squares, None))
        noises = np.sqrt((sums + learnt.squares.mean()) / (counts + 1) + 1e-8)
        signals = eigh(gram[np.ix_(cols, cols)] / np.outer(noises, noises))[0]
        rank = np.count_nonzero(signals > (rows.sum() ** 0.5 + cols.sum() ** 0.5) ** 2)
        kept = np.arange(len(cols))[::-1][:rank]
        s, V = np.sqrt(energies[kept]), V[:, kept]
        U = filled @ (V / s)
    return replace(learnt.result, estimate=LowRank(U, s, V.T))
