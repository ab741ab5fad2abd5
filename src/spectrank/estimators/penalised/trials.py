"""Scoring penalties on entries that the solver has not seen."""

import logging
import math
from typing import NamedTuple

import numpy as np

from ...checks import Floats
from ...lowrank import LowRank
from ...operators import SensingTerm
from ...solvers.convex.algorithm import SolveOptions
from ...spectra import Penalty
from ...storage.checkpoints import stage
from .measured import Measured

_logger = logging.getLogger(__name__)

_TOL, _MAX_SWEEPS, _MAX_STEPS = 2e-3, 30, 200  # Predictions settle long before the gap does.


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


class Holdout:
    """The folds, each with a warm path of its own."""

    def __init__(self, data: Measured, seed: int, refit: bool, device: str) -> None:
        self._refit, self._device = refit, device
        folds = [(seen.path(seed, device), held) for seen, held in data.splits(seed)]
        self._paths, self._held = [path for path, _ in folds], [held for _, held in folds]
        self.size = sum(held.size for held in self._held)

    def top_singular_value(self) -> float:
        return max(path.top_singular_value() for path in self._paths)

    def _squares(self, estimates: list[LowRank]) -> Floats:
        pairs = zip(self._held, estimates, strict=True)
        return np.concatenate([np.empty(0), *(held.squares(W, self._device) for held, W in pairs)])

    def zero_trial(self) -> Trial:
        """The trial of predicting zero everywhere."""
        estimates = [path.shrunk.truncated(0) for path in self._paths]
        return Trial(self._squares(estimates), estimates)

    def restart(self, estimates: list[LowRank]) -> None:
        for path, estimate in zip(self._paths, estimates, strict=True):
            path.restart(estimate)

    def trial(self, penalty: Penalty, max_rank: int | None) -> Trial:
        goal = SolveOptions(penalty, _TOL, max_rank, self._refit, proof=False)
        max_iter = _MAX_STEPS if isinstance(self._paths[0].data, SensingTerm) else _MAX_SWEEPS

        def solved() -> Floats:
            return self._squares([path.solve(goal, max_iter).estimate for path in self._paths])

        trial = Trial(stage("trial", solved, self._paths), [path.shrunk for path in self._paths])
        _logger.info("tuning: rank %d, held-out RMSE %.4g", trial.rank, math.sqrt(trial.error))
        return trial

    def errors_by_rank(self, estimates: list[LowRank]) -> Floats:
        """The errors with the estimates cut to rank 1, 2 and so on."""
        squares = np.zeros(max(estimate.rank for estimate in estimates))
        for held, W in zip(self._held, estimates, strict=True):
            own = held.squares_by_rank(W, self._device)
            squares += np.pad(own, (0, len(squares) - W.rank), mode="edge")[1:]
        return squares / self.size
