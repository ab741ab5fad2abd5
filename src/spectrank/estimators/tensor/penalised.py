"""A tensor filled under a convex penalty, which may be chosen on held-out cells."""

import logging
import math
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...kernels.unfolding import exact_mode_values
from ...operators import Entries
from ...result import Result
from ...solvers.api import warn_if_unconverged
from ...solvers.route import Goal
from ...solvers.tensor.compression import expanded
from ...solvers.tensor.path import TensorPath
from ...spectra import Penalty, Trace
from ..holdout import clearly_lower
from ..search import Shape
from ..tuning import UNVALIDATED, as_member, other_shapes
from .folds import Fold, Mask

_log = logging.getLogger(__name__)

_TOL, _MAX_STEPS = 2e-3, 60  # Predictions settle long before the gap does.
_RATIO, _GAIN, _WEAKEST = 0.5, 0.99, 1e-5


class _Trial(NamedTuple):
    penalty: Penalty
    predictions: Floats
    squares: Floats
    spectrum: Floats
    """Of the first mode, in the first fold."""


def _path(values: Floats, seen: Mask, weights: Floats) -> TensorPath:
    return TensorPath(Entries.from_mask(seen), values[seen], weights)


class _Validation:
    def __init__(self, values: Floats, folds: list[Fold], weights: Floats) -> None:
        self._folds = folds
        self._paths = [_path(values, fold.train, weights) for fold in folds]
        self._answers = np.concatenate([values.take(fold.held) for fold in folds])

    def trial(self, penalty: Penalty) -> _Trial:
        estimates = [path.solve(Goal(penalty, _TOL), _MAX_STEPS).estimate for path in self._paths]
        pairs = zip(estimates, self._folds, strict=True)
        predictions = np.concatenate([expanded(W).take(fold.held) for W, fold in pairs])
        squares = (predictions - self._answers) ** 2
        _log.info("tuning: held-out RMSE %.4g", math.sqrt(squares.mean()))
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


def solve_tensor(
    values: Floats,
    seen: Mask,
    folds: list[Fold],
    weights: Floats,
    goal: Goal | tuple[str, float],
    max_iter: int | None,
) -> tuple[Penalty, Result, Floats]:
    """For a goal, or a family and a tolerance. Also returns the held-out predictions."""
    path, predictions = _path(values, seen, weights), np.empty(0)
    top = path.top_singular_value() or 1.0
    if isinstance(goal, Goal):
        path.check(goal)
        if folds:
            predictions = _Validation(values, folds, weights).trial(goal.penalty).predictions
    elif folds:
        penalty, predictions, *_ = _Validation(values, folds, weights).choose(goal[0], top)
        goal = Goal(penalty, goal[1])
    else:
        goal = Goal(as_member(goal[0], UNVALIDATED * top, None), goal[1])
    _log.info("fitting all %d values", path.data.op.size)
    result = path.solve(goal, max_iter)
    warn_if_unconverged(result, goal)
    return goal.penalty, result, predictions
