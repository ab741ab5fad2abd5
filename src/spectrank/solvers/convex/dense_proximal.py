"""Accelerated proximal gradient for any operator and domain, on a matrix that is held whole.

The step follows the loss's curvature along the moves that are made. On low-rank moves that is often
far below the Lipschitz constant, and by linearity it costs no extra product to measure.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...checks import Floats, Numbers
from ...kernels.linalg import adjoint, squared_norm, svd
from ...lowrank import LowRank
from ...operators import SensingTerm
from ...operators.terms.misfit import DualValue
from ...spectra import Penalty
from ..numerics.factors import with_values
from ..numerics.shrinker import Shrinker
from .algorithm import Algorithm, Iteration
from .certificate import Certificate, Claim, Conjugate, Figures, relative_gap
from .working_penalty import WorkingPenalty

# The step grows by the first factor each iteration: gently, as a refused step wastes a
# decomposition. It then falls to the second times what the curvature allows, so that the retry is
# likely to pass.
_GROWTH, _MARGIN = 1.1, 0.8
# The remaining gradient, over the threshold, at which the penalty is lowered. Near 1, the iterate's
# own error would come in as new directions.
_LAG_TO_DESCEND = 0.3
_ROUNDING = 1e-14  # The relative error allowed for a decomposition: about 50 float64 epsilons.


class DenseProximal(Algorithm[SensingTerm]):
    """FISTA (Beck and Teboulle, 2009) with a step that may grow.

    The momentum restarts when it opposes the gradient (O'Donoghue and Candès, 2015).
    """

    name = "proximal"
    default_max_iter = 20_000

    def load(self, start: LowRank) -> None:
        data = self.data
        if start.rank and (data.hermitian or np.iscomplexobj(start.U)):
            parts = data.decomposed(data.projected(start.to_dense()))
            start = with_values(parts, np.sign(parts.s) * data.strengths(parts.s), _ROUNDING)
        self._current, self._threshold = start, 0.0
        self._size = data.norm**2 if data.is_quadratic else len(data.y)
        self._shrinker = Shrinker(data.domain, self.rng, adjoint(start.Vt))
        slope = data.first_descent()
        slope = slope / (float(np.linalg.norm(slope)) or 1)
        image = data.forward(slope) * np.sqrt(data.misfit.squares(np.zeros_like(data.y))[1])
        self._step = 1 / (squared_norm(image) or data.mean_square)

    def claim(self) -> Claim:
        return Claim(self._current)

    def widen(self, directions: Numbers) -> None:
        self._shrinker.widen(adjoint(self._current.Vt), directions)

    def _figures(self, penalty: Penalty, fitted: Floats, dual: DualValue) -> Figures:
        s = self._current.s
        return Figures(
            self.data.misfit.value(fitted) + penalty.value(s), penalty.threshold(s), dual
        )

    def _conjugate(self, penalty: Penalty, slope: Numbers) -> Conjugate:
        """Return what gives the conjugate of all the penalties at multiples of `slope`."""
        return penalty

    def _whole(self) -> tuple[Numbers, Floats]:
        """Return the iterate as a matrix W, and A(W)."""
        return self._current.to_dense(), self.data.forward(self._current)

    def _shrink(self, target: Numbers, step: float, working: WorkingPenalty, limit: int) -> None:
        """Make the prox at `target` the iterate."""
        prox = partial(working.penalty.prox, step=step * working.boost)
        self._current = self._shrinker.shrunk(target, prox, limit)

    def _has_overshot(self, move: Numbers, stride: Numbers, objective: float) -> bool:
        return bool(np.vdot(move, stride).real < 0)

    def _lean(self, momentum: float) -> None:
        """Carry on by `momentum` in whatever the iterate has beside W."""

    def certify(self, penalty: Penalty, tol: float, insist: bool) -> Certificate:
        data, current = self.data, self._current
        fitted = self._whole()[1]
        residual = data.misfit.dual_point(fitted)
        figures = self._figures(penalty, fitted, data.misfit.dual(fitted, residual))
        slope = data.backward(residual)
        sigma = data.dual_spectrum(slope)
        gap = relative_gap(self._conjugate(penalty, slope), figures, sigma + _ROUNDING * sigma[0])
        missing = None
        if gap > tol and not insist:
            slope = slope - (slope @ adjoint(current.Vt)) @ current.Vt
            outside = data.decomposed(slope - current.U @ (adjoint(current.U) @ slope))
            level = max(figures.threshold, _ROUNDING * sigma[0])
            wanted = np.flatnonzero(data.strengths(outside.s) > level)
            missing = adjoint(outside.Vt[wanted]) if wanted.size else None
        return Certificate(current, figures.objective, gap, missing)

    def iterate(self, penalty: Penalty, tol: float, rank_limit: int) -> Iterator[Iteration]:
        data, working = self.data, WorkingPenalty(penalty, 0.0)
        W, fitted = self._whole()
        ahead, fitted_ahead = W.astype(data.dtype), fitted
        clock, started = 1.0, False
        while True:
            residual = data.misfit.residual(fitted_ahead)
            slope, dual = data.backward(residual), data.misfit.dual(fitted_ahead, residual)
            if not started:
                started, top = True, self._threshold or data.dual_spectrum(slope)[0]
                working.begin_below(top, self._current.s)
            previous, fitted_before = W, fitted
            W, fitted, move = self._step_from(ahead, fitted_ahead, slope, working, rank_limit)
            rank = self._current.rank

            figures = self._figures(penalty, fitted, dual)
            sigma = svd(slope @ adjoint(self._current.Vt), compute_uv=False)
            local_gap = math.inf
            if working.has_arrived and not self._shrinker.crowded:
                conjugate = self._conjugate(penalty, slope)
                local_gap = relative_gap(conjugate, figures, sigma, proof=False)
            self._threshold = working.boost * figures.threshold
            yield Iteration(figures.objective, local_gap, rank)

            # Lower the penalty once what is left of the gradient would bring in no direction.
            lag = math.sqrt(squared_norm(move) / max(rank, 1)) / self._step
            if lag <= _LAG_TO_DESCEND * self._threshold or not self._threshold:
                working.update(0.0, dual, 1, notches=1)
            stride = W - previous
            if self._has_overshot(move, stride, figures.objective):
                clock = 1.0
            clock, earlier = (1 + math.sqrt(1 + 4 * clock**2 / _GROWTH)) / 2, clock
            momentum = (earlier - 1) / clock
            self._lean(momentum)
            ahead = W + momentum * stride
            fitted_ahead = fitted + momentum * (fitted - fitted_before)

    def _step_from(
        self, ahead: Numbers, before: Floats, slope: Numbers, working: WorkingPenalty, limit: int
    ) -> tuple[Numbers, Floats, Numbers]:
        """Take the longest step that the curvature allows, and return W, A(W) and the move."""
        step = self._step * _GROWTH
        while True:
            self._shrink(ahead + step * slope, step, working, limit)
            W, fitted = self._whole()
            move = W - ahead
            length, rise = squared_norm(move), self.data.misfit.rise(before, fitted)
            if not squared_norm(fitted - before) > _ROUNDING**2 * self._size or not length:
                return W, fitted, move  # Too short a move to measure the curvature by.
            if step * rise <= length:
                self._step = step
                return W, fitted, move
            step = max(_MARGIN * length / rise, step / 8)
