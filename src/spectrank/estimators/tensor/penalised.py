"""A tensor filled under a convex penalty, which may be chosen on held-out cells."""

import logging
import math
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...kernels.unfolding import exact_mode_values
from ...operators import Entries
from ...result import Result
from ...solvers.convex.algorithm import SolveOptions
from ...solvers.convex.path import warn_if_unconverged
from ...solvers.tensor.compression import expanded
from ...solvers.tensor.path import TensorPath
from ...spectra import Penalty, Trace
from ...tucker import Tucker
from ..penalised.search import Shape
from ..penalised.trials import clearly_lower
from ..penalised.tuning import UNVALIDATED, as_member, other_shapes
from .fitting import Fit, Task
from .folds import Fold, Mask
from .learning import Ensemble, Report

_logger = logging.getLogger(__name__)

_TOL, _MAX_STEPS = 3e-4, 1000  # Few cells observed can take hundreds of steps to settle.
_RATIO, _GAIN, _WEAKEST = 0.5, 0.99, 1e-5


class _Trial(NamedTuple):
    penalty: Penalty
    predictions: Floats
    squares: Floats
    spectrum: Floats
    """Of the first mode, in the first fold."""


def _path(values: Floats, seen: Mask, weights: Floats, device: str) -> TensorPath:
    return TensorPath(Entries.from_mask(seen), values[seen], weights, device=device)


def _estimate(result: Result) -> Tucker:
    assert isinstance(result.estimate, Tucker)
    return result.estimate


class _Validation:
    def __init__(self, values: Floats, folds: list[Fold], weights: Floats, device: str) -> None:
        self._folds = folds
        self._paths = [_path(values, fold.train, weights, device) for fold in folds]
        self._answers = np.concatenate([values.take(fold.held) for fold in folds])

    def trial(self, penalty: Penalty) -> _Trial:
        goal = SolveOptions(penalty, _TOL)
        estimates = [_estimate(path.solve(goal, _MAX_STEPS)) for path in self._paths]
        pairs = zip(estimates, self._folds, strict=True)
        predictions = np.concatenate([expanded(W).take(fold.held) for W, fold in pairs])
        squares = (predictions - self._answers) ** 2
        _logger.info("tuning: held-out RMSE %.4g", math.sqrt(squares.mean()))
        return _Trial(penalty, predictions, squares, exact_mode_values(estimates[0].core, 0))

    def descend(self, shape: Shape, tau: float, weakest: float) -> tuple[float, _Trial]:
        """Lower the threshold for as long as that pays."""
        best, idle = (tau, self.trial(shape(tau))), 0
        while idle < 2 and (tau := tau * _RATIO) > weakest:
            trial, error = self.trial(shape(tau)), best[1].squares.mean()
            idle = 0 if trial.squares.mean() < _GAIN * error else idle + 1
            best = (tau, trial) if trial.squares.mean() < error else best
        return best

    def choose(self, family: str, top: float) -> _Trial:
        tau, trace = self.descend(Trace, top * _RATIO, _WEAKEST * top)
        best = trace._replace(penalty=as_member(family, tau, trace.spectrum))
        for shape in other_shapes(family, tau, trace.spectrum):
            rival = self.descend(shape, tau / _RATIO, _WEAKEST * top)[1]
            better = rival.squares.mean() < best.squares.mean()
            best = rival if better and clearly_lower(rival.squares, trace.squares) else best
        return best


def fit_penalised(
    task: Task,
    penalty: Penalty | str,
    weights: Floats,
    tol: float,
    max_iter: int | None,
    device: str,
) -> tuple[Penalty, Result, Fit]:
    """For a penalty, or the name of a family to tune. It acts on the data less their mean."""
    values, units, folds = task.units.centred(task.numbers, task.seen), task.units, task.folds
    guesses: Floats = np.empty(0)
    if isinstance(penalty, Penalty):
        if folds:
            guesses = _Validation(values, folds, weights, device).trial(penalty).predictions
    else:
        top = _path(values, task.seen, weights, device).top_singular_value() or 1.0
        if folds:
            penalty, guesses, *_ = _Validation(values, folds, weights, device).choose(penalty, top)
        else:
            penalty = as_member(penalty, UNVALIDATED * top, None)
    _logger.info("fitting all %d values", np.count_nonzero(task.seen))
    result = _path(values, task.seen, weights, device).solve(SolveOptions(penalty, tol), max_iter)
    warn_if_unconverged(result, SolveOptions(penalty, tol))
    fills = [units.standardised(expanded(_estimate(result)))]
    held_out = [units.at(task.cells, values.shape).standardised(guesses)]
    report = Report(repr(penalty), result.n_iter, result.converged)
    ensemble = Ensemble(np.ones(1), fills, held_out, report)
    return penalty, result, task.blended(ensemble, units, units.standardised(values))
