"""Scoring penalties on values that the solver has not seen."""

import numpy as np

from ...checks import Floats
from ...errors import logger
from ...lowrank import LowRank
from ...operators import SensingTerm
from ...selection import Candidate, HeldOut
from ...solvers.convex.algorithm import SolveOptions
from ...solvers.options import FitOptions
from ...spectra import Penalty
from .measured import Measured

_TOL, _MAX_SWEEPS, _MAX_STEPS = 2e-3, 30, 200  # Predictions settle long before the gap does.

Trial = Candidate[list[LowRank]]
"""A trial has one estimate for each fold, from before any refit."""


def rank_of(trial: Trial) -> int:
    return max(estimate.rank for estimate in trial.fits)


class CrossValidation:
    """The folds of a matrix problem, each with a solver that starts where its last trial ended."""

    def __init__(self, data: Measured, options: FitOptions) -> None:
        folds = [(train.path(options.seed, options.device), rest) for train, rest in data.splits()]
        self._paths, self._held_out = [path for path, _ in folds], [rest for _, rest in folds]
        self._options, self.size = options, sum(rest.size for rest in self._held_out)

    def top_singular_value(self) -> float:
        return max(path.top_singular_value() for path in self._paths)

    def _scored(self, estimates: list[LowRank]) -> HeldOut:
        pairs = zip(self._held_out, estimates, strict=True)
        return HeldOut.joined(rest.predicted_by(W, self._options.device) for rest, W in pairs)

    def zero_trial(self) -> Trial:
        """Return the trial of predicting zero everywhere."""
        estimates = [path.shrunk.truncated(0) for path in self._paths]
        return Candidate(estimates, self._scored(estimates))

    def restart(self, trial: Trial) -> None:
        for path, estimate in zip(self._paths, trial.fits, strict=True):
            path.restart(estimate)

    def trial(self, name: str, penalty: Penalty, max_rank: int | None) -> Trial:
        """Solve roughly on each fold, as the checkpoint stage called `name`."""
        rough = SolveOptions(penalty, _TOL, max_rank, self._options.refit, proof=False)
        max_iter = _MAX_STEPS if isinstance(self._paths[0].data, SensingTerm) else _MAX_SWEEPS

        def solved(_: object) -> HeldOut:
            return self._scored([path.solve(rough, max_iter).estimate for path in self._paths])

        held_out = self._options.stage.run(name, solved, changed=self._paths)
        trial = Candidate([path.shrunk for path in self._paths], held_out)
        logger.info("tuning: rank %d, held-out RMSE %.4g", rank_of(trial), held_out.rmse)
        return trial

    def loss_by_rank(self, trial: Trial) -> Floats:
        """Return the held-out loss with the trial's estimates cut to rank 1, 2 and so on."""
        losses = np.zeros(rank_of(trial))
        for rest, W in zip(self._held_out, trial.fits, strict=True):
            own = rest.loss_by_rank(W, self._options.device)
            losses += np.pad(own, (0, len(losses) - W.rank), mode="edge")[1:]
        return losses
