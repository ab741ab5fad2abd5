"""Walking warm-started paths for the least held-out error."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...spectra import Penalty, Trace
from .trials import Holdout, Trial

RATIO = 0.75  # Between neighbouring thresholds.
GAIN, _LOSS = 0.999, 1.01  # Changes in the error that count.
_WEAKEST = 1e-5  # Of the threshold that gives zero.
_PATIENCE, _HORIZON = 3, 10  # In steps along a path.
_COSTLY_RANK = 64
_NEAR_BEST = 1.02
_RANK_GROWTH = 1.25

Shape = Callable[[float], Penalty]
"""A penalty as a function of its threshold."""


class Point(NamedTuple):
    shape: Shape
    tau: float
    trial: Trial
    cut_short: bool
    """Whether the path ended to save work while its error was still falling."""


class Search:
    def __init__(self, holdout: Holdout, top: float, max_rank: int | None) -> None:
        self._holdout, self._top, self._max_rank = holdout, top, max_rank

    def descend(
        self,
        shape: Shape,
        tau: float,
        start: Trial,
        rank: int | None = None,
        frugal: bool = False,
        to_beat: float = math.inf,
    ) -> Point:
        """Lower the threshold from `tau` while the error falls, and return the best point.

        The path also ends when it falls too slowly to reach `to_beat` or, if `frugal`, once the
        rank is costly and half of it is noise.
        """
        self._holdout.restart(start.estimates)
        last = best = start
        log_taus: list[float] = []
        errors: list[float] = []
        idle, cut_short = 0, False
        while idle < _PATIENCE and not cut_short:
            # One step into the noise can multiply the rank, at great cost and for no gain.
            limit = rank or max(_COSTLY_RANK, 2 * last.rank)
            trial = self._holdout.trial(shape(tau), min(limit, self._max_rank or limit))
            lowest = min(errors, default=math.inf)
            log_taus.append(math.log(tau))
            errors.append(trial.error)
            best = trial if trial.error < lowest else best
            idle = 0 if trial.error < GAIN * lowest else idle + 1
            # Where the error follows the threshold down there is no noise in sight, so hurry.
            tau *= RATIO ** (3 if trial.error < (RATIO**2 + 0.05) * last.error else 1)
            last, costly = trial, trial.rank >= _COSTLY_RANK
            if trial.error > _LOSS * lowest or tau < _WEAKEST * self._top or (costly and idle):
                break
            if trial.error - _HORIZON * abs(lowest - trial.error) > to_beat:
                break
            cut_short = frugal and costly and self._useful_rank(trial) <= trial.rank // 2
        return Point(shape, math.exp(_lowest_point(log_taus, errors)), best, cut_short)

    def vary(self, shape: Shape, near: Point, rank: int | None = None) -> Point:
        """The best point of another path, whose threshold may lie on either side of this one."""
        return self.descend(shape, near.tau / RATIO, near.trial, rank, to_beat=near.trial.error)

    def best_rank_limit(self, free: Point) -> tuple[int, Point]:
        """Raise a limit on the trace norm's rank for as long as that clearly helps."""
        rank = self._useful_rank(free.trial)
        best = self.vary(Trace, free, rank)
        while best.trial.rank == rank and rank != self._max_rank:
            higher = min(math.ceil(_RANK_GROWTH * rank), self._max_rank or 2 * rank)
            rival = self.vary(Trace, best, higher)
            if not rival.trial.clearly_beats(best.trial):
                break
            rank, best = higher, rival
        return rank, best

    def _useful_rank(self, trial: Trial) -> int:
        """The fewest leading directions that predict nearly as well as any number of them."""
        errors = self._holdout.errors_by_rank(trial.estimates)
        return int(np.argmax(errors <= _NEAR_BEST * errors.min())) + 1


def _lowest_point(x: list[float], y: list[float]) -> float:
    """Where the parabola through the least `y` and its neighbours is lowest."""
    at = int(np.argmin(y))
    if at in (0, len(y) - 1):
        return x[at]
    # The slope is linear, and at the middle of each interval it equals the chord's.
    (x0, x1, x2), (y0, y1, y2) = x[at - 1 : at + 2], y[at - 1 : at + 2]
    before, after = (y1 - y0) / (x1 - x0), (y2 - y1) / (x2 - x1)
    return (x0 + x1) / 2 + (x2 - x0) / 2 * before / (before - after)
