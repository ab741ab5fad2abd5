"""The choice of the iterate of a descent that best predicts held-out measurements."""

import math

import numpy as np

from ...checks import Floats
from ...lowrank import LowRank
from ...operators import SensingTerm
from .flows import Point

# A fall in the held-out error counts as a gain from 0.1%, so a slow drift cannot delay the stop.
_GAIN = 0.999
# The fewest steps after a gain before stopping, so that one bad step cannot end the run.
_PATIENCE = 5
# A rise in the held-out error of this many standard errors is unlikely to be chance.
_STANDARD_ERRORS = 3
# With no gain, stop once the training risk has halved or the sum of the steps has grown eightfold.
# Less would risk stopping on a plateau, and more would waste steps.
_OVERFIT_RISK, _OVERFIT_TIME = 0.5, 8.0


class EarlyStopping:
    """A record of the best iterate on held-out data, which sets `done` once the fit overfits."""

    def __init__(self, train: SensingTerm, held_out: SensingTerm, start: Point) -> None:
        self._train, self._held_out = train, held_out
        self._least = self._squared_errors(start.estimate)
        self.best, self.best_iter, self.done = start, 0, False
        # The held-out error, the training risk, the time and the iteration at the last gain.
        self._gain_rss = float(self._least.sum())
        self._gain_risk = float(start.residual @ start.residual)
        self._gain_time, self._gain_iter = 0.0, 0

    def _squared_errors(self, estimate: LowRank) -> Floats:
        """Return the squared errors, in the training data's working unit."""
        held_out, train = self._held_out, self._train
        return np.square(held_out.y * (held_out.unit / train.unit) - held_out.forward(estimate))

    def record(self, point: Point, iteration: int, time: float) -> float:
        """Score `point` and return its held-out RMSE. `time` is the sum of the steps."""
        errors, risk = self._squared_errors(point.estimate), float(point.residual @ point.residual)
        if errors.sum() < self._least.sum():
            self._least, self.best, self.best_iter = errors, point, iteration
        if errors.sum() < _GAIN * self._gain_rss:
            self._gain_rss, self._gain_risk = float(errors.sum()), risk
            self._gain_time, self._gain_iter = time, iteration
        # A small start rests between directions, so idle steps alone prove nothing.
        excess = (errors - self._least) / (float(errors.max()) or 1.0)
        worse = excess.mean() > _STANDARD_ERRORS * excess.std() / math.sqrt(len(excess))
        outlasted = self._gain_time > 0 and time > _OVERFIT_TIME * self._gain_time
        overfits = bool(worse or outlasted or risk < _OVERFIT_RISK * self._gain_risk)
        self.done = iteration >= self._gain_iter + _PATIENCE and overfits
        return math.sqrt(errors.sum() / self._held_out.size) * self._train.unit
