"""Alternating ridge regression, with control of the rank and the precision around its sweeps.

Ridge steps move a weak direction slowly and never to or from zero, so each sweep is followed by a
proximal step on the small core, which does both at once. A few spare directions are kept at zero,
for that step to bring in.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats
from ...kernels.arrays import to_device
from ...kernels.linalg import combine, padded, padded_width, svd
from ...lowrank import LowRank
from ...operators.terms.linearised import LinearisedTerm
from ...operators.terms.misfit import DualValue
from ...spectra import Penalty
from ..numerics.factors import extended, polished
from .algorithm import FactoredAlgorithm, Iteration
from .certificate import Certificate, Claim, Figures, relative_gap
from .over_relaxation import OverRelaxation, SweepSettings
from .safeguard import OvershootError, Safeguard
from .sweep import Sweep, sweep
from .working_penalty import WorkingPenalty

_LARGE = 20_000  # Entries. Below this a sweep is all overhead, so float32 and margins gain nothing.
# Columns at the start: few, as a sweep's cost grows with them and they can double.
_FIRST_WIDTH = 16
_SPARE = 2  # Directions kept at zero. With none the rank could not grow, and each one costs time.
_SETTLING_SWEEPS = 4  # New directions need this long to show whether they are wanted.
# Sweeps without a 10% gain in the gap before float32 is blamed. Fewer would give up its speed on
# problems that are only slow.
_STALLED_SWEEPS = 25
_POWER_STEP = SweepSettings(1.0, 1)  # From zero, a sweep only finds directions.
# The largest `_lag` at which to lower the boost, and to widen the factors. Both are of order 1,
# where the iterate's error starts to pass for new directions. Widening costs more, so it waits
# longer.
_LAG_TO_DESCEND, _LAG_TO_GROW = 2.0, 0.6


class _Fallback(NamedTuple):
    """An iterate to go back to, with its offsets and its true loss."""

    position: tuple[Any, ...]
    offsets: tuple[Floats, Floats] | None
    s: Floats
    loss: float


class Alternating(FactoredAlgorithm):
    """Alternating ridge regression on real entries (compare Hastie et al., 2015)."""

    name = "alternating"
    default_max_iter = 3000

    def load(self, start: LowRank) -> None:
        self.dtype = np.float32 if self.data.size >= _LARGE else np.float64
        self._left, self._right = padded(start.U, self.dtype), padded(start.Vt.T, self.dtype)
        self._s, self._rank = start.s.copy(), start.rank
        self._threshold = 0.0

    def position(self) -> tuple[Any, ...]:
        return self._left, self._right, self._s, self._rank, self._threshold

    def resume(self, position: tuple[Any, ...]) -> None:
        *factors, self._s, self._rank, self._threshold = position
        self.dtype = factors[0].dtype.type
        self._left, self._right = (padded(to_device(self.data.xp, f), self.dtype) for f in factors)

    def claim(self) -> Claim:
        live = np.count_nonzero(self._s)
        left, right = polished(self._left[:, :live]), polished(self._right[:, :live])
        witness = LowRank(left, self._s[:live], right.T)
        return Claim(witness, self._working.boost, bool(live == self._rank_limit))

    def certify(self, penalty: Penalty, tol: float, insist: bool) -> Certificate:
        found = super().certify(penalty, tol, insist)
        if not self.data.is_quadratic and found.missing is None and (found.gap or 0) > tol:
            # The margins were sized for the squares, and may cost more under the loss itself.
            allowance = self._working.allowance
            self._working.allowance = min(max(allowance / 2, tol / 64), allowance)
        return found

    def widen(self, directions: Floats) -> None:
        live = int(np.count_nonzero(self._s))
        self._resize(live)
        self._resize(padded_width(live + directions.shape[1]), directions)

    def iterate(self, penalty: Penalty, tol: float, rank_limit: int) -> Iterator[Iteration]:
        self._rank_limit, self._over_relaxation, self._settling = rank_limit, OverRelaxation(), 0
        self._damping, self._ceiling = 1.0, math.inf
        self._best_gap, self._stalled = math.inf, 0
        self._safeguard = Safeguard()
        self._fallback: _Fallback | None = None
        self._resize(max(len(self._s), _FIRST_WIDTH, padded_width(self._rank + _SPARE)))
        working = self._working = WorkingPenalty(penalty, tol if self.data.size >= _LARGE else 0.0)
        cold = self._rank == 0
        working.begin_below(0.0 if cold else self._threshold, self._s)
        while True:
            settings = _POWER_STEP if cold else self._over_relaxation.settings
            swept = self._sweep(settings)
            objective = swept.loss + penalty.value(swept.s)
            local_gap, lag = self._local_gap(swept, objective), self._lag(swept, objective)
            strongest, weakest = (swept.s * swept.curvatures)[[0, -1]].tolist()
            # If even the last direction is far above the iterate's error, they are all wanted.
            may_grow = self._lag(swept, objective, weakest) <= _LAG_TO_GROW and not cold
            arrived, descend = working.has_arrived, lag <= _LAG_TO_DESCEND and not cold
            self._step_core(swept, objective, cold, descend)
            if cold or (descend and not arrived):
                self._over_relaxation.forget()
            else:
                self._over_relaxation.record(swept.fall)
            del swept  # It holds two old factors.

            crowded = self._rank == len(self._s) < rank_limit
            yield Iteration(objective, math.inf if crowded else local_gap, self._rank)

            self._adapt_width(may_grow, may_shrink=arrived)
            self._adapt_precision(strongest, local_gap, tol)
            cold = False

    @property
    def _eps(self) -> float:
        return float(np.finfo(self.dtype).eps)

    def _sweep(self, settings: SweepSettings) -> Sweep:
        """Sweep once, going back and trying shorter steps for as long as the loss runs away."""
        linearise = None if self.data.is_quadratic else self._linearise
        while True:
            try:
                iterate = self._left, self._s, self._right
                return sweep(self.data, *iterate, self._working, settings, linearise)
            except OvershootError:
                assert self._fallback is not None
                position, self.data.offsets, *_ = self._fallback
                self._left, self._right, self._s, self._rank, _ = position
                self._fallback = None
                self._resize(len(self._s))
                self._over_relaxation.forget()

    def _linearise(self, side: int, basis: Floats, factor: Floats, scale: Floats) -> None:
        assert isinstance(self.data, LinearisedTerm)
        loss = self.data.linearise(side, basis, factor, scale, self._safeguard.stiffness)
        s, working, last = scale[: len(self._s)], self._working, self._fallback
        if last is not None:
            before = last.loss + working.boost * working.penalty.value(last.s)
            slack = 100 * self._eps * before + working.barrier * len(s) + self.data.rounding
            self._safeguard.review(loss + working.boost * working.penalty.value(s), before, slack)
        if side == 0:
            kept = combine(self._left, np.eye(len(s)))  # The sweep overwrites the factor.
            self._fallback = _Fallback((kept, *self.position()[1:]), self.data.offsets, s, loss)

    def _local_gap(self, swept: Sweep, objective: float) -> float:
        if objective <= self.data.rounding:
            return 0.0
        penalty, dot_fit = self._working.penalty, float(np.vdot(swept.core, swept.slope))
        dual = DualValue.modelled(self.data.kind_of_loss, swept.loss, swept.rss, dot_fit)
        figures = Figures(objective, penalty.threshold(swept.s), dual)
        gap = relative_gap(penalty, figures, swept.sigma, self._working.boost)
        # That gap covers only the side just solved. The fall in the objective covers both.
        return max(gap, self._over_relaxation.still_to_fall(swept.fall) / max(objective, 1e-300))

    def _lag(self, swept: Sweep, objective: float, margin: float = 0.0) -> float:
        """Return the gradient that the sweep removed, over what a new direction needs to come in.

        While this is large, the directions that come in are the iterate's own error. Any `margin`
        is how far above the threshold the direction in question stands.
        """
        if swept.fall <= self._eps * objective:
            return 0.0
        removed = math.sqrt(swept.fall * swept.curvature / max(self._rank, 1))
        return removed / max(self._working.threshold + margin, float(swept.sigma[-1]), 1e-300)

    def _step_core(self, swept: Sweep, objective: float, cold: bool, descend: bool) -> None:
        """Take a proximal step on the core, and lower the boost if `descend` is set."""
        working, width = self._working, len(self._s)
        if swept.loss_before + working.boost * working.penalty.value(self._s) > self._ceiling:
            self._damping /= 2  # The last such step went uphill.
        step = max(self._damping / swept.curvature, 1 / self.data.lipschitz)
        a, stepped, bt = svd(swept.core + step * swept.slope)
        if cold:
            working.begin_below(float(swept.sigma[0]), stepped)
        # At a limit on the rank there is no growth to hold back, so the descent can be steeper.
        notches = 2 if self._rank == self._rank_limit < self.data.shape[1] else 1
        rss = swept.rss * self._safeguard.stiffness
        dual = DualValue.modelled(self.data.kind_of_loss, swept.loss, rss, 0.0)
        working.update(objective, dual, width, notches if descend else 0)
        self._s, self._rank = working.prox(stepped, step)
        self._left = combine(swept.left, bt.T)
        self._right = combine(swept.base, swept.mixing @ a)
        self._threshold = working.threshold
        boosted = swept.loss + working.boost * (objective - swept.loss)
        self._ceiling = boosted * (1 + 100 * self._eps) + working.barrier * width

    def _adapt_width(self, may_grow: bool, may_shrink: bool) -> None:
        """Double the factors' width when the spare directions run out, or trim an excess."""
        width, rank = len(self._s), self._rank
        self._settling -= 1
        enough = padded_width(rank + 2 * _SPARE + rank // 8)
        if may_grow and width < min(rank + _SPARE, self._rank_limit):
            self._resize(padded_width(2 * width))
        elif may_shrink and enough < width and self._settling <= 0:
            self._resize(enough)

    def _adapt_precision(self, strongest: float, local_gap: float, tol: float) -> None:
        """Leave float32 when rounding in the strongest direction starts to show in the gap."""
        self._stalled += 1
        if local_gap < 0.9 * self._best_gap:
            self._best_gap, self._stalled = local_gap, 0
        noise = 4 * self._eps * strongest / max(self._working.threshold, 1e-300)
        too_coarse = noise > max(tol, local_gap / 30) or self._stalled > _STALLED_SWEEPS
        if self.dtype is np.float32 and too_coarse:
            self.dtype = np.float64
            self._resize(len(self._s))

    def _resize(self, width: int, directions: Floats | None = None) -> None:
        width = min(width, self._rank_limit)
        kept = min(width, len(self._s))
        if width > kept:
            self.data.require_room(width)
            self._settling = _SETTLING_SWEEPS
            self._best_gap = math.inf  # The gap among more directions starts higher.
            self._over_relaxation.forget()
        self._left = padded(self._left[:, :kept], self.dtype, width)
        basis = self._right[:, :kept].astype(self.dtype)
        self._right = extended(basis, width, self.rng, directions)
        self._s = np.append(self._s[:kept], np.zeros(width - kept))
        self._rank = min(self._rank, kept)
