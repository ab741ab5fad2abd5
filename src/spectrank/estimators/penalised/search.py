"""Walking warm-started regularisation paths for the least held-out error."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...lowrank import LowRank
from ...selection import Race
from ...spectra import Penalty, Trace
from .trials import CrossValidation, Trial, rank_of

RATIO = 0.75  # Between neighbouring thresholds: close enough for a parabola to find the best.
GAIN, _LOSS = 0.999, 1.01  # Smaller changes in the error are within a rough solve's own.
WEAKEST = 1e-5  # Of the threshold that gives zero. By then exact data are fitted to five digits.
_PATIENCE = 3  # Steps. The error can pause while the threshold passes between two directions.
_HORIZON = 10  # Steps, at the current rate, within which a path must be able to take the lead.
_COSTLY_RANK = 64  # From here a trial takes long, so each step must earn the next.
_NEAR_BEST = 1.02  # Directions that together gain less than this are taken for noise.
_RANK_GROWTH = 1.25  # Geometric, so that a high limit takes few trials.

PenaltyAt = Callable[[float], Penalty]
"""It gives the penalties along one path, as a function of their threshold."""


class PathOptimum(NamedTuple):
    """The best trial on one path, and the threshold `tau` at which the error should be least."""

    penalty_at: PenaltyAt
    tau: float
    trial: Trial
    cut_short: bool
    """This says whether the path ended, to save work, while its error was still falling."""


@dataclass(frozen=True)
class PathSearch:
    """A search over thresholds, downwards from `top`, which gives zero.

    Each path is given a `name`, which must be its own, for its trials' checkpoints.
    """

    folds: CrossValidation
    top: float
    max_rank: int | None

    def descend(
        self,
        name: str,
        penalty_at: PenaltyAt,
        tau: float,
        start: Trial,
        rank: int | None = None,
        frugal: bool = False,
        to_beat: float = math.inf,
    ) -> PathOptimum:
        """Lower the threshold from `tau` while the error falls, under any limit on the `rank`.

        The path also ends when it falls too slowly to reach `to_beat` or, if `frugal`, once the
        rank is costly and half of it is noise.
        """
        self.folds.restart(start)
        race, errors = Race[list[LowRank]](GAIN, _PATIENCE), dict[float, float]()
        last, cut_short = start, False
        while not (race.is_over or cut_short):
            # One step into the noise can multiply the rank, at great cost and for no gain.
            limit, lowest = rank or max(_COSTLY_RANK, 2 * rank_of(last)), race.lowest
            limit = min(limit, self.max_rank or limit)
            trial = race.enter(self.folds.trial(f"{name}-{len(errors)}", penalty_at(tau), limit))
            errors[math.log(tau)] = error = trial.mse
            # Where the error follows the threshold down there is no noise in sight, so hurry.
            tau *= RATIO ** (3 if error < (RATIO**2 + 0.05) * last.mse else 1)
            last, costly = trial, rank_of(trial) >= _COSTLY_RANK
            if error > _LOSS * lowest or tau < WEAKEST * self.top or (costly and race.idle):
                break
            if error - _HORIZON * abs(lowest - error) > to_beat:
                break
            cut_short = frugal and costly and self._useful_rank(trial) <= rank_of(trial) // 2
        best_tau = math.exp(_lowest_point(list(errors), list(errors.values())))
        return PathOptimum(penalty_at, best_tau, race.best, cut_short)

    def vary(
        self, name: str, penalty_at: PenaltyAt, near: PathOptimum, rank: int | None = None
    ) -> PathOptimum:
        """Search another path, whose best threshold may lie on either side of that of `near`."""
        tau = near.tau / RATIO
        return self.descend(name, penalty_at, tau, near.trial, rank, to_beat=near.trial.mse)

    def best_rank_limit(self, free: PathOptimum) -> tuple[int, PathOptimum]:
        """Raise a limit on the trace norm's rank for as long as that clearly helps."""
        rank = self._useful_rank(free.trial)
        best = self.vary(f"rank-{rank}", Trace, free, rank)
        while rank_of(best.trial) == rank and rank != self.max_rank:
            higher = min(math.ceil(_RANK_GROWTH * rank), self.max_rank or 2 * rank)
            rival = self.vary(f"rank-{higher}", Trace, best, higher)
            if not rival.trial.held_out.clearly_beats(best.trial.held_out):
                break
            rank, best = higher, rival
        return rank, best

    def _useful_rank(self, trial: Trial) -> int:
        """Return the fewest leading directions that predict nearly as well as any number do."""
        errors = self.folds.loss_by_rank(trial)
        return int(np.argmax(errors <= _NEAR_BEST * errors.min())) + 1


def _lowest_point(x: list[float], y: list[float]) -> float:
    """Return where the parabola through the least `y` and its neighbours is lowest."""
    at = int(np.argmin(y))
    if at in (0, len(y) - 1):
        return x[at]
    # The slope is linear, and at the middle of each interval it equals the chord's.
    (x0, x1, x2), (y0, y1, y2) = x[at - 1 : at + 2], y[at - 1 : at + 2]
    before, after = (y1 - y0) / (x1 - x0), (y2 - y1) / (x2 - x1)
    return (x0 + x1) / 2 + (x2 - x0) / 2 * before / (before - after)
