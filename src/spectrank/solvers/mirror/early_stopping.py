"""Choosing the iterate of a descent that best predicts measurements that it has not seen."""

import math

import numpy as np

from ...checks import Floats
from ...lowrank import LowRank
from ...operators import SensingTerm
from .flows import Point

_GAIN = 0.999
_PATIENCE = 5
_STANDARD_ERRORS = 3
_OVERFIT_RISK, _OVERFIT_TIME = 0.5, 8.0  # Against their values at the last gain.


class EarlyStopping:
    def __init__(self, train: SensingTerm, held_out: SensingTerm, start: Point) -> None:
        self._train, self._held_out = train, held_out
        self._first_risk = float(start.residual @ start.residual)
        self._least = self._squares(start.estimate)
        self.best, self.best_iter, self.done = start, 0, False
        self._mark = float(self._least.sum()), self._first_risk, 0.0, 0

    def _squares(self, estimate: LowRank) -> Floats:
        """The squared errors, in the training data's working unit."""
        held_out, train = self._held_out, self._train
        return np.square(held_out.y * (held_out.unit / train.unit) - held_out.forward(estimate))

    def record(self, point: Point, iteration: int, time: float) -> float:
        """Returns the held-out RMSE. `time` is the sum of the steps."""
        squares, risk = self._squares(point.estimate), float(point.residual @ point.residual)
        if squares.sum() < self._least.sum():
            self._least, self.best, self.best_iter = squares, point, iteration
        if squares.sum() < _GAIN * self._mark[0]:
            self._mark = float(squares.sum()), risk, time, iteration
        _, marked_risk, marked_time, marked_iteration = self._mark
        # A small start rests between directions, so idle steps alone prove nothing.
        losses = (squares - self._least) / (float(squares.max()) or 1.0)
        worse = losses.mean() > _STANDARD_ERRORS * losses.std() / math.sqrt(len(losses))
        outlasted = marked_time > 0 and time > _OVERFIT_TIME * marked_time
        self.done = iteration >= marked_iteration + _PATIENCE and bool(
            worse or outlasted or risk < _OVERFIT_RISK * marked_risk
        )
        return math.sqrt(squares.sum() / self._held_out.size) * self._train.unit
