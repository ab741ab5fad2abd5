"""Scoring penalties on entries that the solver has not seen."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checks import Floats, Numbers
from ..lowrank import LowRank
from ..operators import Operator, SensingTerm
from ..operators.operator import measured
from ..solvers.api import Path
from ..solvers.route import Goal
from ..spectra import Penalty

_log = logging.getLogger(__name__)

PARTS = 10
_MOST_FOLDS = 5
_WANTED_HELD_OUT = 4000  # Small data take several folds, to steady the score.
_TOL, _MAX_SWEEPS, _MAX_STEPS = 2e-3, 30, 200  # Predictions settle long before the gap does.

Targets = Callable[[NDArray[np.bool_]], tuple[Operator, Numbers]]
"""From a mask of training measurements, the whole problem less what was first learned on them."""


def training_masks(
    op: Operator, seed: int, wanted: int = _WANTED_HELD_OUT
) -> Iterator[NDArray[np.bool_]]:
    """Up to five folds, each with a tenth held out, until `wanted` measurements have been."""
    parts, held_out, folds = op.shuffled_parts(PARTS, seed), 0, 0
    for part in range(PARTS):
        if held_out >= wanted or folds == _MOST_FOLDS:
            break
        train = parts != part
        if train.any() and not train.all():
            yield train
            held_out, folds = held_out + int(np.count_nonzero(~train)), folds + 1


def splits(
    op: Operator, targets: Targets, seed: int
) -> Iterator[tuple[Operator, Numbers, Operator, Numbers]]:
    """For each fold: what is seen, its values, the rest, and theirs."""
    for train in training_masks(op, seed):
        whole, values = targets(train)
        yield whole.subset(train), values[train], whole.subset(~train), values[~train]


def clearly_lower(squares: Floats, others: Floats) -> bool:
    """Whether the error is lower by more than the standard error of the paired difference."""
    gains = (others - squares) / (max(squares.max(), others.max()) or 1)
    return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


class Trial(NamedTuple):
    squares: Floats
    """The squared error of each held-out entry."""
    estimates: list[LowRank]
    """One for each fold, before any refit."""

    @property
    def error(self) -> float:
        return float(self.squares.mean())

    @property
    def rank(self) -> int:
        return max(estimate.rank for estimate in self.estimates)

    def clearly_beats(self, other: "Trial") -> bool:
        return clearly_lower(self.squares, other.squares)


@dataclass(frozen=True)
class _Fold:
    path: Path
    held_out: Operator
    values: Numbers


class Holdout:
    """The folds, each with a warm path of its own."""

    def __init__(self, op: Operator, targets: Targets, seed: int, refit: bool, device: str) -> None:
        self._refit, self._device = refit, device
        self._folds = [
            _Fold(Path(seen, values, random_state=seed, device=device), unseen, answers)
            for seen, values, unseen, answers in splits(op, targets, seed)
        ]
        self.size = sum(fold.held_out.size for fold in self._folds)

    def top_singular_value(self) -> float:
        return max(fold.path.top_singular_value() for fold in self._folds)

    def _squares(self, estimates: list[LowRank]) -> Floats:
        pairs = zip(self._folds, estimates, strict=True)
        misses = [fold.values - measured(fold.held_out, W, self._device) for fold, W in pairs]
        return np.abs(np.concatenate([np.empty(0), *misses])) ** 2

    def zero_trial(self) -> Trial:
        """The trial of predicting zero everywhere."""
        estimates = [LowRank.zeros(fold.held_out.shape) for fold in self._folds]
        return Trial(self._squares(estimates), estimates)

    def restart(self, estimates: list[LowRank]) -> None:
        for fold, estimate in zip(self._folds, estimates, strict=True):
            fold.path.restart(estimate)

    def trial(self, penalty: Penalty, max_rank: int | None) -> Trial:
        goal = Goal(penalty, _TOL, max_rank, self._refit, proof=False)
        max_iter = _MAX_STEPS if isinstance(self._folds[0].path.data, SensingTerm) else _MAX_SWEEPS
        estimates = [fold.path.solve(goal, max_iter).estimate for fold in self._folds]
        shrunk = [fold.path.shrunk for fold in self._folds]
        trial = Trial(self._squares(estimates), shrunk)
        _log.info("tuning: rank %d, held-out RMSE %.4g", trial.rank, math.sqrt(trial.error))
        return trial

    def errors_by_rank(self, estimates: list[LowRank]) -> Floats:
        """The errors with the estimates cut to rank 1, 2 and so on."""
        squares = np.zeros(max(estimate.rank for estimate in estimates))
        for fold, estimate in zip(self._folds, estimates, strict=True):
            left = fold.values
            for k in range(len(squares)):
                if k < estimate.rank:
                    direction = LowRank(estimate.U[:, [k]], estimate.s[[k]], estimate.Vt[[k]])
                    left = left - measured(fold.held_out, direction, self._device)
                squares[k] += np.vdot(left, left).real
        return squares / self.size
