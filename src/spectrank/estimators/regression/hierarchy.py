"""The learned prior across tasks, as a rival to the penalised fits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ...checks import Floats, Mask
from ...kernels.linalg import svd
from ...lowrank import LowRank
from ...result import Result
from ...selection import HeldOut
from ...solvers.driver import drive
from ...solvers.learned.task_prior import METHOD, HierarchicalFit, Lines
from ...solvers.numerics.factors import as_svd

MOST_FEATURES = 200  # Each step is cubic in them, and so wide a covariance needs a low rank.
_AMPLE_LINES, _AMPLE_TASKS = 60_000, 200  # More would change neither the prior nor the choice.
_MOST_STEPS = 1024
_LOOKS = {2**k for k in range(1, 11)}  # The steps at which held-out targets are predicted.
_HOPELESS = 2.0  # Standard errors behind, at which the prior is given up.


def sample_tasks(lines: Lines, seed: int) -> Lines:
    """Return the lines of enough random tasks to choose a model on. They may be all there are."""
    wanted = max(lines.task_count * _AMPLE_LINES // len(lines.y), _AMPLE_TASKS)
    if 2 * wanted > lines.task_count:  # Should a penalty win, it is tuned again on all.
        return lines
    is_chosen = np.random.default_rng(seed).permutation(lines.task_count) < wanted
    renumbered = lines._replace(tasks=(np.cumsum(is_chosen) - 1)[lines.tasks], task_count=wanted)
    some = renumbered.take(is_chosen[lines.tasks])
    rows, samples = np.unique(some.samples, return_inverse=True)
    return some._replace(X=lines.X[rows], samples=samples)


def _predict(fit: HierarchicalFit, rest: Lines) -> HeldOut:
    slopes, offsets = fit.coefficients()
    predicted = np.vecdot(rest.X[rest.samples], slopes[rest.tasks]) + offsets[rest.tasks]
    return HeldOut(rest.y, predicted, weights=rest.weights)


def score_prior(
    lines: Lines, intercepts: str, train_masks: Sequence[Mask], rival: HeldOut
) -> HeldOut | None:
    """Return the prior's held-out predictions if they beat those of `rival`, on the same folds."""
    records = list[HeldOut]()
    for train in train_masks:
        fit, rest = HierarchicalFit(lines.take(train), intercepts), lines.take(~train)
        theirs = rival.take(slice(sum(map(len, records)) + len(rest.y)))
        before = math.inf
        for step, state in enumerate(islice(fit.states(), _MOST_STEPS), 1):
            if not (state.finished or step in _LOOKS):
                continue
            ours = HeldOut.joined([*records, record := _predict(fit, rest)])
            # Each doubling of the steps gains less, so the last gain bounds what is still to come.
            is_spent = state.finished or ours.mse - theirs.mse > 2 * (before - ours.mse)
            if is_spent and theirs.clearly_beats(ours, _HOPELESS):
                return None
            if state.finished:
                break
            before = ours.mse
        records.append(record)
    # Where the tasks share a unit, only the prior has a mean to offer a new one, so it wins ties.
    return ours if ours.clearly_beats(rival, 0 if intercepts == "shared" else 1) else None


def fit_prior(
    lines: Lines, sample: Lines, intercepts: str, max_iter: int | None
) -> tuple[Result, Floats]:
    """Learn the prior on `sample`, and return the fit to all `lines` with its intercepts."""
    fit = HierarchicalFit(sample, intercepts)
    result, prior = drive(fit.states(), METHOD, max_iter or _MOST_STEPS), fit.prior
    if sample is not lines:
        fit = HierarchicalFit(lines, intercepts)
        fit.prior = prior
    slopes, offsets = fit.coefficients()
    if intercepts != "shared":  # A task with no lines has no scale to put the prior's mean in.
        slopes[np.bincount(lines.tasks, minlength=lines.task_count) == 0] = 0
    return replace(result, estimate=as_svd(LowRank(*svd(slopes)).T)), offsets
