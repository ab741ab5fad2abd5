"""A penalty summed over the unfoldings, by consensus ADMM. See docs/mathematics.md.

Each penalised mode has a low-rank copy of W, which is never stored, and a scaled multiplier.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ...checks import Floats, Numbers
from ...kernels.arrays import on_host
from ...kernels.linalg import squared_norm
from ...kernels.unfolding import Unfolding, exact_mode_values, mode_values
from ...operators.terms.tensor import TensorTerm
from ...spectra import Penalty
from ...spectra.rescaled import Rescaled
from ...tucker import Tucker
from ..convex.algorithm import SolveOptions
from ..convex.certificate import Figures, relative_gap
from ..driver import Outcome, State
from .compression import compressed, expanded

# ADMM converges for any value in (0, 2), and 1.5 to 1.8 is usual (Boyd et al., 2011).
_RELAXATION = 1.7
# The first threshold, as a fraction of the data's norm. It needs only the right order of size, as
# `_balance` corrects it.
_FIRST_CUT = 0.1
# rho changes only by more than the first factor, so that it can settle, and by at most the second,
# so that one odd step cannot throw it far.
_IMBALANCE, _MOST_CHANGE = 1.2, 4.0
_ROUNDED_UP = 1 + 1e-13  # Covers the rounding of the top singular values in a Gram matrix.
_SPARE = 3  # Values that the prox must leave at zero, for a guessed span to be wide enough.
_REVIEW_GROWTH = 1.15  # Changes of step grow ever rarer, so that ADMM's convergence holds.


@dataclass(frozen=True)
class _Summed:
    """A penalty on several spectra, laid end to end, as far as a duality gap needs it."""

    penalty: Penalty
    weights: Floats
    lengths: list[int]

    def conjugate(self, u: ArrayLike) -> float:
        """Return the conjugate at `u`: each multiplier's singular values over its weight."""
        parts = np.split(np.asarray(u), np.cumsum(self.lengths)[:-1])
        return float(self.weights @ [self.penalty.conjugate(part) for part in parts])

    def dual_scale(self, u: ArrayLike) -> float:
        parts = np.split(np.asarray(u), np.cumsum(self.lengths)[:-1])
        return min(self.penalty.dual_scale(part) for part in parts)


class Consensus:
    """Over-relaxed consensus ADMM (Boyd et al., 2011), warm-started from one solve to the next.

    It has one copy for each mode (Gandy, Recht and Yamada, 2011) and a weighted sum over the
    unfoldings (Liu et al., 2013), generalised to any spectral penalty.
    """

    name, default_max_iter = "admm", 10_000

    def __init__(self, data: TensorTerm, mode_weights: Floats, start: Numbers) -> None:
        self._data, self._W = data, start
        self._modes: list[int] = np.flatnonzero(mode_weights).tolist()
        self._weights = mode_weights[self._modes]
        self._multipliers = [np.zeros_like(start) for _ in self._modes]
        self._rho = self._slope = 0.0
        self._bases: list[Numbers] = []
        self._guesses: dict[int, Floats | None] = {}
        self._spectra: dict[int, Floats] = {}

    def states(self, options: SolveOptions) -> Iterator[State]:
        """Yield a `State` for each step, with a gap wherever one was computed."""
        penalty = Rescaled(options.penalty, self._data.unit, self._data.weight_unit)
        data = self._data
        self._choose_rho(penalty)

        def conclude() -> Outcome:
            return self._restored(self._outcome(penalty, options.tol))

        review, latest, gap_per_move = 3.0, 3, math.inf
        for count in itertools.count(1):
            primal_residual, dual_residual = self._step(penalty)
            move = math.hypot(primal_residual, dual_residual)
            # A certificate costs about two steps. The gap follows the moves, which say when to try.
            if count >= latest or gap_per_move * move <= options.tol:
                outcome = self._outcome(penalty, options.tol)
                assert outcome.gap is not None
                latest, gap_per_move = count + 5 + count // 2, 1.2 * outcome.gap / (move or 1.0)
                rank, ending = outcome.estimate.rank, partial(self._restored, outcome)
                yield State(outcome.objective, outcome.gap, rank, outcome.converged, ending)
                del outcome, ending
            else:
                # Along a long mode, the copy's values stand in for those of W, which cost more.
                spectra = [
                    mode_values(self._W, mode)
                    if self._guesses[mode] is None
                    else self._spectra[mode]
                    for mode in self._modes
                ]
                objective = self._objective(penalty, self._W, spectra) * data.objective_unit
                rank = max(basis.shape[1] for basis in self._bases)
                yield State(objective, None, rank, False, conclude)
            if count >= review:
                review = max(review * _REVIEW_GROWTH, count + 3)
                self._balance(primal_residual, dual_residual)

    def _choose_rho(self, penalty: Penalty) -> None:
        """Choose a step at which the first prox makes a moderate cut, whatever the units."""
        size = self._data.norm / math.sqrt(self._data.curvature) or 1.0
        cut = _FIRST_CUT * size
        slope = penalty.value([cut]) / cut * float(self._weights.mean())
        if self._rho:
            # Multipliers grow with the penalty, so the scaled ones stay as they are.
            self._rho *= slope / self._slope
        else:
            self._rho = min(slope / cut, self._data.curvature)
        self._slope = slope

    def _step(self, penalty: Penalty) -> tuple[float, float]:
        """Take one step, and return how far the copies are from W and how far W has moved."""
        W, count, primal_residual = self._W, len(self._modes), 0.0
        copy, centre, self._bases = np.empty_like(W), np.zeros_like(W), []
        for mode, weight, multiplier in self._each_mode():
            np.add(W, multiplier, out=copy)
            unfolding, values = self._shrunk(penalty, copy, mode, weight)
            self._bases.append(unfolding.basis(int(np.count_nonzero(values))))
            unfolding.reshaped(values, copy)
            copy -= W
            primal_residual += squared_norm(copy)
            multiplier -= np.multiply(copy, _RELAXATION, out=copy)
            centre += multiplier
        centre /= -count
        centre += W
        self._data.move_to_nearest(centre, count * self._rho, W)
        self._W, move = centre, np.subtract(centre, W, out=copy)
        for multiplier in self._multipliers:
            multiplier += move
        return math.sqrt(primal_residual), math.sqrt(count * squared_norm(move))

    def _shrunk(
        self, penalty: Penalty, tensor: Numbers, mode: int, weight: float
    ) -> tuple[Unfolding, Floats]:
        """Return an unfolding and its prox's values. A long one starts from the last span."""
        guess = self._guesses.get(mode)
        while True:
            unfolding = Unfolding(tensor, mode, guess)
            values = penalty.prox(unfolding.values, weight / self._rho)
            if guess is None or not values[-_SPARE:].any():
                break
            guess = None
        rank, is_real = int(np.count_nonzero(values)), not np.iscomplexobj(tensor)
        self._guesses[mode] = unfolding.guess(rank) if is_real else None
        self._spectra[mode] = values
        return unfolding, values

    def _each_mode(self) -> Iterator[tuple[int, float, Numbers]]:
        return zip(self._modes, self._weights.tolist(), self._multipliers, strict=True)

    def _balance(self, primal_residual: float, dual_residual: float) -> None:
        """Change rho to balance the normalised residuals (Wohlberg, 2017).

        The primal residual is measured against W, and the dual one against the multipliers.
        Without those scales, a step that is far too loose looks balanced.
        """
        sizes = [squared_norm(multiplier) for multiplier in self._multipliers]
        primal = primal_residual * math.sqrt(sum(sizes) / len(sizes))
        dual = dual_residual * math.sqrt(squared_norm(self._W))
        if not primal and not dual:
            return
        change = math.sqrt(primal / dual) if dual else _MOST_CHANGE
        change = min(max(change, 1 / _MOST_CHANGE), _MOST_CHANGE)
        if max(change, 1 / change) > _IMBALANCE:
            self._rho *= change
            for multiplier in self._multipliers:
                multiplier /= change

    def _objective(self, penalty: Penalty, W: Numbers, spectra: list[Floats]) -> float:
        loss = self._data.misfit.value(self._data.op.forward(W))
        return loss + float(self._weights @ [penalty.value(s) for s in spectra])

    def _outcome(self, penalty: Penalty, tol: float) -> Outcome:
        """Return W within the spans of the copies, with the gap that the multipliers prove."""
        data, bases = self._data, dict(zip(self._modes, self._bases, strict=True))
        estimate = compressed(self._W, bases)
        spectra = [exact_mode_values(estimate.core, mode) for mode in self._modes]
        objective = self._objective(penalty, expanded(estimate), spectra)

        # The multipliers must sum to A*(residual). Each takes an equal part of what is left over.
        z = data.op.forward(self._W)
        residual = data.misfit.dual_point(z)
        leftover = data.backward(residual) / self._rho
        for multiplier in self._multipliers:
            leftover -= multiplier
        leftover /= len(self._modes)
        dual_spectra = [
            mode_values(multiplier + leftover, mode) * (self._rho / weight)
            for mode, weight, multiplier in self._each_mode()
        ]
        threshold = min(penalty.threshold(s) for s in spectra)
        figures = Figures(objective, threshold, data.misfit.dual(z, residual))
        summed = _Summed(penalty, self._weights, [len(u) for u in dual_spectra])
        gap = relative_gap(summed, figures, np.concatenate(dual_spectra) * _ROUNDED_UP)
        return Outcome(estimate, objective * data.objective_unit, gap, gap <= tol)

    def _restored(self, outcome: Outcome) -> Outcome:
        """Return `outcome` with its estimate on the host, in the caller's units."""
        assert isinstance(outcome.estimate, Tucker)
        core, factors = outcome.estimate
        estimate = Tucker(on_host(core) * self._data.unit, list(map(on_host, factors)))
        return replace(outcome, estimate=estimate)
