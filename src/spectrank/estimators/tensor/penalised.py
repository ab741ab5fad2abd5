"""A tensor filled under a convex penalty, which may be chosen on held-out cells."""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from ...checks import Floats, Integers, Mask
from ...errors import logger
from ...kernels.unfolding import exact_mode_values
from ...losses import Huber, Likelihood, Loss, Squared
from ...losses.shifted import Shifted
from ...operators import Entries
from ...operators.terms.misfit import Misfit
from ...result import Result
from ...selection import NOTHING_HELD_OUT, Candidate, Fold, HeldOut, Race
from ...solvers.convex.algorithm import SolveOptions
from ...solvers.convex.path import warn_if_unconverged
from ...solvers.options import FitOptions
from ...solvers.tensor.compression import expanded
from ...solvers.tensor.path import TensorPath
from ...spectra import Penalty, Trace
from ...tucker import Tucker
from ..penalised.measured import scored
from ..penalised.search import WEAKEST, PenaltyAt
from ..penalised.tuning import UNVALIDATED, as_member, other_paths
from .fitting import ScaledFill, TensorProblem
from .learning import FitSummary, WeightedFills
from .scaling import subtract_from_seen

_TOL, _MAX_STEPS = 3e-4, 1000  # Few cells observed can take hundreds of steps to settle.
_RATIO, _GAIN = 0.5, 0.99  # Coarser than for a matrix, since each trial holds whole tensors.


class _Tried(NamedTuple):
    """A penalty, its threshold, and the first mode's singular values on the first fold."""

    penalty: Penalty
    tau: float
    spectrum: Floats


@dataclass(frozen=True, eq=False)
class ConvexProblem:
    """A tensor's values, loss and any weights, which can be solved for on any of its cells."""

    values: Floats
    loss: Loss
    weights: Floats | None
    mode_weights: Floats
    device: str

    def misfit(self, cells: Integers) -> Misfit:
        weights = None if self.weights is None else self.weights.take(cells)
        return Misfit(self.loss, self.values.take(cells), weights)

    def path(self, seen: Mask) -> TensorPath:
        own, op = self.misfit(np.flatnonzero(seen)), Entries.from_mask(seen)
        return TensorPath(op, own.y, self.mode_weights, "auto", self.device, self.loss, own.weights)


class TensorValidation:
    """A tensor's folds, each with a solver that starts where its last trial ended."""

    def __init__(self, problem: ConvexProblem, folds: list[Fold]) -> None:
        self._problem, self._folds = problem, folds
        self._paths = [problem.path(fold.train) for fold in folds]

    def trial(self, penalty: Penalty, tau: float = 0.0) -> Candidate[_Tried]:
        """Solve roughly on each fold, and predict what it holds out."""
        rough = SolveOptions(penalty, _TOL)
        estimates: list[Any] = [path.solve(rough, _MAX_STEPS).estimate for path in self._paths]
        held_out = HeldOut.joined(
            scored(self._problem.misfit(fold.held_out), expanded(W).take(fold.held_out))
            for W, fold in zip(estimates, self._folds, strict=True)
        )
        logger.info("tuning: held-out RMSE %.4g", held_out.rmse)
        return Candidate(_Tried(penalty, tau, exact_mode_values(estimates[0].core, 0)), held_out)

    def _descend(self, penalty_at: PenaltyAt, tau: float, top: float) -> Candidate[_Tried]:
        race = Race[_Tried](_GAIN, patience=2)
        race.enter(self.trial(penalty_at(tau), tau))
        while not race.is_over and (tau := tau * _RATIO) > WEAKEST * top:
            race.enter(self.trial(penalty_at(tau), tau))
        return race.best

    def choose(self, family: str, top: float) -> tuple[Penalty, HeldOut]:
        """Return the family's best member, searching down from the weight `top` that gives zero."""
        (_, tau, spectrum), trace = self._descend(Trace, top * _RATIO, top)
        penalty, best = as_member(family, tau, spectrum), trace
        for _, penalty_at in other_paths(family, tau, spectrum):
            rival, held_out = self._descend(penalty_at, tau / _RATIO, top)
            if held_out.mse < best.mse and held_out.clearly_beats(trace):
                penalty, best = rival.penalty, held_out
        return penalty, best


def fit_penalised(
    problem: TensorProblem,
    penalty: Penalty | str,
    loss: Loss,
    mode_weights: Floats,
    options: FitOptions,
) -> tuple[Penalty, Result, ScaledFill]:
    """Fit under a penalty, or tune the family of that name.

    It acts on the data less their mean, or on the scale of a link less that of their mean.
    """
    scaling, folds, held_out = problem.scaling, problem.folds, NOTHING_HELD_OUT
    solved = loss
    if isinstance(loss, Squared | Huber):
        values = subtract_from_seen(problem.numbers, problem.seen, scaling.means)
        centre = scaling.means.item()
    else:
        offset = problem.link_centre(loss) if isinstance(loss, Likelihood) else scaling.means.item()
        values, centre, solved = problem.numbers.astype(float), 0.0, Shifted(loss, offset)
    convex = ConvexProblem(values, solved, problem.weights, mode_weights, options.device)
    validation = TensorValidation(convex, folds)
    if isinstance(penalty, str):
        top = convex.path(problem.seen).top_singular_value() or 1.0
        untuned = as_member(penalty, UNVALIDATED * top), held_out
        penalty, held_out = validation.choose(penalty, top) if folds else untuned
    elif folds:
        held_out = validation.trial(penalty).held_out
    del validation  # Its solvers hold whole tensors.
    logger.info("fitting all %d values", np.count_nonzero(problem.seen))
    final = SolveOptions(penalty, options.tol)
    result = convex.path(problem.seen).solve(final, options.max_iter)
    warn_if_unconverged(result, final)
    fills = WeightedFills(
        weights=np.ones(1),
        fills=[centre + solved.mean(expanded(cast(Tucker, result.estimate)))],
        held_out=[centre + held_out.predicted],
        summary=FitSummary(repr(penalty), result.n_iter, result.converged),
    )
    return penalty, result, problem.from_means(fills, loss)
