"""The steps, the stopping rule and the result of a descent on the risk |A(X) - y|^2 / (2m)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...kernels.linalg import squared_norm
from ...operators import SensingTerm
from ..driver import Outcome, State
from .early_stopping import EarlyStopping
from .flows import Flow, Point
from .problem import significant, significant_rank
from .step_rules import Steps, adaptive, cautious_step, prescribed

# A descent has stalled when the residual has not fallen by 1e-10 of itself in this many steps. Both
# are lenient, because the risk has long plateaus.
_STALL_STEPS, _STALL_GAIN = 100, 1 - 1e-10


@dataclass(frozen=True)
class Descent:
    """One run of a flow, with its step rule, its tolerance and any held-out measurements."""

    flow: Flow
    step: float | str | None
    tol: float
    held_out: SensingTerm | None = None
    horizon: float = math.inf
    """The sum of the steps at which to stop."""

    def _steps(self, start: Point) -> Steps:
        flow, data = self.flow, self.flow.data
        if self.step is None:
            return adaptive(flow, start, self.horizon * data.unit / data.size)
        if not isinstance(self.step, str):
            fixed = self.step * data.unit / data.size
            return prescribed(flow, start, lambda point: fixed)
        square_norm, mirror = data.mean_square_spectral_norm(), flow.mirror
        room = 0.0 if mirror.needs_psd else data.shape[1] * mirror.size

        def cautious(point: Point) -> float:
            norm = float(np.abs(point.estimate.s).sum())
            risk = squared_norm(point.residual) / (2 * data.size)
            return cautious_step(square_norm, risk, norm, room) / data.size

        return prescribed(flow, start, cautious)

    def _risk(self, point: Point) -> float:
        data = self.flow.data
        return squared_norm(point.residual) / (2 * data.size) * data.unit**2

    def _outcome(
        self, point: Point, early: EarlyStopping | None, converged: bool, trouble: str | None
    ) -> Outcome:
        data, best_iter = self.flow.data, None
        if early is not None:
            point, best_iter = early.best, early.best_iter
        estimate = data.from_working(significant(point.estimate))
        residual = float(np.linalg.norm(point.residual)) / (data.norm or 1.0)
        return Outcome(estimate, self._risk(point), None, converged, residual, best_iter, trouble)

    def states(self) -> Iterator[State]:
        """Yield a `State` for each step, until the descent converges, stalls or diverges."""
        data, point = self.flow.data, self.flow.start()
        early = None if self.held_out is None else EarlyStopping(data, self.held_out, point)
        steps, size = self._steps(point), float(np.linalg.norm(point.residual))
        target = self.tol * (data.norm or size)
        time, iteration, least, least_at = 0.0, 0, size, 0
        # The risk rests while a direction grows from the start's size, which may be tiny.
        plateau = 10 * max(-math.log(self.flow.mirror.size), 0)
        patience = _STALL_STEPS + plateau if self.tol else math.inf
        while True:
            iteration += 1
            moved, step = next(steps, (None, 0.0)) if size > target else (point, 0.0)
            if moved is not None and not math.isfinite(self._risk(moved)):
                moved, step = None, 0.0
            point, step = moved or point, step * data.size / data.unit
            size, time = float(np.linalg.norm(point.residual)), time + step
            if size < _STALL_GAIN * least:
                least, least_at = size, iteration
            error = None if early is None else early.record(point, iteration, time)

            arrived = time >= self.horizon * (1 - 1e-9)
            converged = size <= target or arrived or (early is not None and early.done)
            trouble = None
            if self.step is None and (moved is None or iteration >= least_at + patience):
                # Where the aim was never to fit the data, least squares is as far as it can go.
                converged |= early is not None or math.isfinite(self.horizon)
                trouble = None if converged else "stalled"
            elif moved is None:
                trouble = "diverged"
            ending = partial(self._outcome, point, early, converged, trouble)
            finished, rank = converged or trouble is not None, significant_rank(point.estimate)
            yield State(self._risk(point), None, rank, finished, ending, step, error)
