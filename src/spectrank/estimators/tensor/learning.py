"""The default for tensors: several learners, each stopped early, and their best average."""

import logging
import math
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...errors import FallbackWarning, warn
from ...kernels.arrays import namespace
from ...kernels.devices import device_namespace, require_memory
from ...solvers.tensor.annealing import Annealing
from ...solvers.tensor.learner import Draft, Learner, Observed
from ...solvers.tensor.message_passing import Kronecker, RootKronecker, Smooth
from ..selection.stacking import stacking_weights
from .folds import Fold

_logger = logging.getLogger(__name__)

_MOST_STEPS = 2000
_GAIN = 0.996  # Of the squared error. Less of a fall does not renew a learner's patience.
_EXACT, _NEARLY_EXACT = 1e-11, 1e-7  # Mean squared errors, where the data have a variance of 1.
_HOPELESS = 1.5  # Times the best error so far, for a learner that is gaining slowly.
_SKEWED = 1.0
_TENSORS, _TENSORS_PER_FOLD = 10, 8  # About the most that a card holds, beside one a mode and fold.


class Report(NamedTuple):
    description: str
    steps: int
    converged: bool


class Ensemble(NamedTuple):
    """Fills of the whole tensor, to be averaged."""

    weights: Floats
    fills: list[Floats]
    held_out: list[Floats]
    """Each fill's predictions of the folds' held-out cells, made without them."""
    report: Report


class _Run(NamedTuple):
    kind: type[Learner]
    drafts: list[Draft]
    """One for each fold."""
    predictions: Floats
    error: float
    steps: int
    converged: bool


def learn_tensor(
    data: Observed, folds: list[Fold], seed: int, max_iter: int | None, device: str
) -> Ensemble:
    if not folds:
        if not data.seen.all() and data.values.any():
            warn(
                "too few cells are observed to hold any out and test a model, so the gaps fall "
                "back to the mean",
                FallbackWarning,
            )
        fills = [np.zeros_like(data.values)]
        return Ensemble(np.ones(1), fills, [np.empty(0)], Report("the mean", 0, True))

    answers = np.concatenate([data.values.take(fold.held) for fold in folds]).astype(float)
    xp, kinds = device_namespace(device), _kinds(data)
    held = _TENSORS + len(folds) * (_TENSORS_PER_FOLD + data.seen.ndim)
    require_memory(xp, held * data.values.nbytes, f"a tensor of shape {data.seen.shape}")
    data = data.moved(xp)
    runs: list[_Run] = []
    for kind in kinds:
        _logger.info("learning: %s", kind.name)
        runs.append(_run(kind, data, folds, answers, runs[-1] if runs else None, max_iter))
        runs.sort(key=lambda run: -run.error)
        if runs[-1].error < _NEARLY_EXACT:
            break
    misses = np.array([run.predictions - answers for run in runs])
    weights = stacking_weights(misses, np.arange(len(answers)), seed)
    steps, order = sum(run.steps for run in runs), np.argsort(-weights)[: np.count_nonzero(weights)]
    runs, weights = [runs[at] for at in order], weights[order]

    _logger.info("taking in the held-out cells")
    fills = []
    for run in runs:
        del run.drafts[1:]
        fills.append(run.kind(data).settled(run.drafts.pop()))
    names = [f"{run.kind.name} ({weight:.0%})" for run, weight in zip(runs, weights, strict=True)]
    report = Report(", ".join(names), steps, all(run.converged for run in runs))
    return Ensemble(weights, fills, [run.predictions for run in runs], report)


def _kinds(data: Observed) -> list[type[Learner]]:
    """Roots come last, since their drafts cannot seed another learner."""
    skew = np.mean(data.values[data.seen].astype(float) ** 3)
    return [Annealing, Smooth, Kronecker, *([RootKronecker] if skew > _SKEWED else [])]


def _run(
    kind: type[Learner],
    data: Observed,
    folds: list[Fold],
    answers: Floats,
    leader: _Run | None,
    max_iter: int | None,
) -> _Run:
    """Step the folds together, and keep the drafts at which their pooled error is least."""
    xp = namespace(data.values)
    learners = [kind(Observed(data.values, fold.train, data.clumps).moved(xp)) for fold in folds]
    to_beat = leader.error if leader else math.inf
    for at, learner in enumerate(learners):
        learner.start(leader.drafts[at].estimate if leader else None, to_beat)
    best, last, gain, mark, idle = None, math.inf, 0.0, math.inf, 0
    for steps in range(1, (max_iter or _MOST_STEPS) + 1):
        for learner in learners:
            learner.step(gain)
        pairs = zip(learners, folds, strict=True)
        predictions = np.concatenate([learner.predicted(fold.held) for learner, fold in pairs])
        error = float(np.mean((predictions - answers) ** 2))
        _logger.debug("step %d", steps)
        if best is None or error < best.error:
            best = _Run(kind, [learner.draft for learner in learners], predictions, error, 0, False)
        wanted = _GAIN if error < _HOPELESS * to_beat else 1 / _HOPELESS
        mark, idle = (error, 0) if error < wanted * mark else (mark, idle + 1)
        if error < _EXACT or (idle >= learners[0].patience and learners[0].is_ripe(error)):
            return best._replace(steps=steps, converged=True)
        gain, last = 1 - error / last if steps > 1 else 0.0, error
    assert best is not None
    return best._replace(steps=steps)
