"""The default for tensors: several learners, each stopped early, and their best average."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...errors import FallbackWarning, logger, warn
from ...kernels.arrays import namespace
from ...kernels.devices import device_namespace, require_memory
from ...losses import SQUARED, Likelihood
from ...operators.terms.misfit import Misfit
from ...selection import Candidate, Fold, Race, is_setback, run_labels, stacked
from ...solvers.driver import State, drive
from ...solvers.options import FitOptions
from ...solvers.tensor.annealing import AnnealedLowRank
from ...solvers.tensor.learner import Iterate, Learner, TrainingTensor
from ...solvers.tensor.message_passing import Kronecker, RootKronecker, Smooth
from ..penalised.measured import scored

_MOST_STEPS = 2000  # A backstop. Annealing reaches its lowest threshold in 130 steps that cool.
_GAIN = 0.996  # A smaller fall in the squared error, even over many steps, is not worth them.
_EXACT, _NEARLY_EXACT = 1e-11, 1e-7  # Squared errors: float32's rounding, and not worth bettering.
_HOPELESS = 1.5  # A learner this many times behind the leader must gain by as much to go on.
_SKEWED = 1.0  # The skewness of Poisson counts with a mean of 1. Below it, roots change little.
_HARMLESS = 1e-5  # Below this squared error, a refit's move is as likely to be its last digits.
_VARIANCE_FLOOR = 0.1  # Of the mean variance.
_SHIFT_STEPS = 4  # Of Newton's method, for one number.
_HIGHEST = 2.0  # A fill under a link is at most this many times the greatest value.
_PROBES = 20_000  # Enough cells to see how far a refit has moved the fill.
_TENSORS, _TENSORS_PER_FOLD = 10, 8  # About the most that a GPU holds, beside one a mode and fold.


class FitSummary(NamedTuple):
    """A fit's description, its number of steps, and whether it met its stopping rule."""

    description: str
    n_iter: int
    converged: bool


class WeightedFills(NamedTuple):
    """Several estimates of the whole tensor, to be averaged with these `weights`."""

    weights: Floats
    fills: list[Floats]
    held_out: list[Floats]
    """These are each model's predictions of the folds' held-out cells, made without them."""
    summary: FitSummary


class _Iterates(NamedTuple):
    """One kind of learner's iterate on each fold, after the same number of steps."""

    kind: type[Learner]
    iterates: list[Iterate]
    mse: float
    """This is the held-out error as the learners measure it, on the scale of any link."""
    shift: float
    """On that scale, this is added to the estimates for their means to be right."""


def learn_tensor(data: TrainingTensor, folds: list[Fold], options: FitOptions) -> WeightedFills:
    """Run each learner from the best fill so far, stack them, and refit those that are kept.

    Under a link, the fills are the values' means.
    """
    if not folds:
        if not data.seen.all() and data.values.any():
            warn(
                "too few cells are observed to hold any out and test a model, so the gaps fall "
                "back to the mean",
                FallbackWarning,
            )
        fills = [data.loss.mean(np.full_like(data.values, data.centre))]
        return WeightedFills(np.ones(1), fills, [np.empty(0)], FitSummary("the mean", 0, True))

    cells = np.concatenate([fold.held_out for fold in folds])
    actual, has_link = data.at(cells), data.loss != SQUARED
    xp, ceiling = device_namespace(options.device), _HIGHEST * float(data.values.max()) + 1
    skewed = not has_link and np.mean(data.values[data.seen].astype(float) ** 3) > _SKEWED
    tensors = _TENSORS + len(folds) * (_TENSORS_PER_FOLD + data.seen.ndim)
    tensors += 0 if data.is_plain else _TENSORS + len(folds)
    require_memory(xp, tensors * data.values.nbytes, f"a tensor of shape {data.seen.shape}")
    data, found = data.to_device(xp), list[Candidate[_Iterates]]()
    summaries: dict[type[Learner], FitSummary] = {}
    # Roots come last, since their iterates cannot start another learner.
    kinds: list[type[Learner]] = [AnnealedLowRank, Smooth, Kronecker]
    for kind in kinds + ([RootKronecker] if skewed else []):
        logger.info("learning: %s", kind.name)
        race = Race[_Iterates](_GAIN, kind.patience, cumulative=True)
        states = _validated_steps(kind, data, folds, actual, found[-1] if found else None, race)
        result = drive(states, kind.name, options.max_iter or _MOST_STEPS)
        summaries[kind] = FitSummary(kind.name, result.n_iter, result.converged)
        found = sorted([*found, race.best], key=lambda each: -each.mse)
        del race, states
        if found[-1].mse < _NEARLY_EXACT:
            break
    best, labels = found[-1].held_out, run_labels(cells, data.seen.shape, data.runs)
    precisions = np.ones(len(cells)) if best.weights is None else best.weights
    if isinstance(data.loss, Likelihood):  # These are Pearson's residuals, kept from being huge.
        variances = data.loss.variance(best.predicted)
        precisions = precisions / (variances + _VARIANCE_FLOOR * variances.mean() + 1e-300)
    kept = stacked(found[:-1], found[-1], labels, options.seed, np.sqrt(precisions))
    del found

    logger.info("taking in the held-out cells")
    fills, names, converged = [], [], True
    for ((kind, iterates, mse, shift), _), weight in kept:
        del iterates[1:]
        fill = _refitted(kind, iterates.pop(), data, folds[0], mse)
        if has_link:  # An exponential turns a stray extrapolation into an absurd one.
            fill = np.minimum(data.loss.mean(fill + (data.centre + shift)), ceiling)
        fills.append(fill)
        names.append(f"{kind.name} ({weight:.0%})")
        converged &= summaries[kind].converged
    summary = FitSummary(", ".join(names), sum(s.n_iter for s in summaries.values()), converged)
    predictions = [candidate.held_out.predicted for candidate, _ in kept]
    return WeightedFills(np.array([weight for _, weight in kept]), fills, predictions, summary)


def _refitted(
    kind: type[Learner], iterate: Iterate, data: TrainingTensor, fold: Fold, mse: float
) -> Floats:
    """Refit a `fold`'s iterate to all the data, but keep its own fill if most gaps stray far."""

    def validated(cells: slice) -> Floats:
        learner = kind(replace(data, seen=fold.train).to_device(namespace(data.values)))
        learner.iterate = iterate
        return learner.predicted(cells)

    some, fill = slice(None, None, 1 + fold.train.size // _PROBES), kind(data).refit(iterate)
    moves = (fill.ravel()[some] - validated(some))[~fold.train.ravel()[some]]
    if len(moves) and is_setback(max(mse, _HARMLESS), float(np.median(moves**2))):
        return validated(slice(None)).reshape(fill.shape)
    return fill


def _shift(actual: TrainingTensor, z: Floats) -> float:
    """Return the constant that held-out cells want added under a link, as far as they show it."""
    if not isinstance(loss := actual.loss, Likelihood):
        return 0.0
    misfit, shift = Misfit(loss, actual.values, actual.precisions), 0.0
    for _ in range(_SHIFT_STEPS):
        residuals = misfit.residual(shifted := z + actual.centre + shift)
        bend = float(misfit.weighted(loss.hessian(shifted, actual.values)).sum()) + 1e-300
        shift += float(np.clip(residuals.sum() / bend, -1, 1))
    variance = float(residuals @ residuals) / bend / bend
    return shift * max(1 - 2 * variance / (shift**2 or 1), 0)


def _validated_steps(
    kind: type[Learner],
    data: TrainingTensor,
    folds: list[Fold],
    actual: TrainingTensor,
    leader: Candidate[_Iterates] | None,
    race: Race[_Iterates],
) -> Iterator[State]:
    """Step one learner on every fold together, and enter each step's iterates in the `race`."""
    xp, to_beat = namespace(data.values), leader.mse if leader else math.inf
    learners = [kind(replace(data, seen=f.train).to_device(xp)) for f in folds]
    for at, learner in enumerate(learners):
        if leader:
            learner.start(leader.fits.iterates[at].estimate, leader.fits.mse)
        else:
            learner.start(None, math.inf)
    last, improvement, race.patience = None, 0.0, learners[0].patience
    while True:
        objective = sum(learner.step(improvement) for learner in learners) / len(learners)
        predicted = [each.predicted(f.held_out) for each, f in zip(learners, folds, strict=True)]
        shift = _shift(actual, z := np.concatenate(predicted).astype(float))
        misfit = Misfit(actual.loss, actual.values, actual.precisions)
        mse = (held_out := scored(misfit, z + (actual.centre + shift))).mse
        residuals, fraction = actual.residuals(z)
        own_mse = float(np.mean(residuals**2)) / fraction
        race.ratio = _GAIN if mse < _HOPELESS * to_beat else 1 / _HOPELESS
        race.enter(
            Candidate(
                _Iterates(kind, [each.iterate for each in learners], own_mse, shift), held_out
            )
        )
        finished = mse < _EXACT or (race.is_over and learners[0].may_stop(own_mse))
        yield State(objective, finished=finished, held_out_rmse=math.sqrt(mse))
        improvement, last = 0.0 if last is None else 1 - mse / last, mse
