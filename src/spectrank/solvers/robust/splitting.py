"""The split of a matrix: by clipped projections, and by convex pursuit where they are in doubt."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ...checks import Mask, Numbers
from ...kernels.linalg import row_dots
from ...lowrank import LowRank, factors_to_device
from ..driver import Outcome, State
from .clipped import SHORT_SIDE, ClippedProjections
from .evidence import Evidence, Leftovers
from .pursuit import pursue, pursuit_weight

METHOD = "clipped projections"
UNVERIFIED = "stalled"
_PURSUIT_TOL = 1e-4  # Projections give the last digits sooner.
# The most steps of one attempt on a whole matrix, and on one with gaps, which slow it.
_PATIENCE, _GAPPY_PATIENCE = 400, 2000
_ALLOWANCE = 0.05  # Nats for each cell, for the sampling error of a code length.
# A direction whose `spread` is under 1 is cheaper as sparse. Errors that were taken for rank may
# show over twice their own, since the decomposition mixes them with true directions.
_DOUBTFUL_SPREAD = 3.0
_LONE = 0.99  # A row or column with this leverage has a direction to itself, errors and all.
_LEAST_START = 0.01  # Of a typical value. Pursuit's own errors must not pass for gross ones.


class CheckedSplit:
    """A search for a low-rank part that passes the checks of `Evidence`.

    The arguments are those of `ClippedProjections`. With no `max_rank`, it is half the short side.

    Attributes:
        solver: That which holds the estimate.
    """

    def __init__(self, values: Numbers, seen: Mask | None, max_rank: int | None, seed: int) -> None:
        self._values, self._seen, self._max_rank, self._seed = values, seen, max_rank, seed
        self._most = max_rank or max(min(values.shape) // 2, 1)
        self._evidence = Evidence(values, seen, seed)
        self._share = self._evidence.count / values.size
        self._weight = pursuit_weight(values.shape, self._share)
        self._patience = min(int(_PATIENCE / self._share), _GAPPY_PATIENCE)
        self.solver = self._new_solver(self._most)

    def _new_solver(self, max_rank: int) -> ClippedProjections:
        return ClippedProjections(self._values, self._seen, max_rank, self._seed)

    def states(self, tol: float) -> Iterator[State]:
        """Step until an estimate passes. If none does, end at pursuit's, as not converged."""
        first, rank = self.solver, 0
        for state in islice(first.states(tol), self._patience):
            has_grown, rank = first.estimate.rank > rank, first.estimate.rank
            if (has_grown or state.finished) and self._spread() < _DOUBTFUL_SPREAD:
                break
            if state.finished and self._is_doubtful(tol):
                break
            yield self._with_outcome(state)

        self.solver = convex = self._new_solver(self._most)
        steps = pursue(self._values, self._seen, self._share, self._most, self._seed)
        for estimate, misfit in islice(steps, self._patience):
            convex.estimate = estimate
            yield self._with_outcome(State(misfit, rank=estimate.rank))
            if misfit < _PURSUIT_TOL:
                break

        floor = max(_LEAST_START / 10, convex.resolution(tol))
        sizes = self._evidence.residual_sizes(estimate)
        lengths = self._evidence.code_lengths(sizes, floor)
        rank, longest = int(lengths.argmin()), lengths.min() + _ALLOWANCE
        typical = max(float(np.median(sizes[rank])), _LEAST_START)
        for solver in self._candidates(estimate.truncated(rank), typical, first):
            self.solver = solver
            for state in islice(solver.states(tol), self._patience):
                if state.finished:
                    break
                yield self._with_outcome(state)
            is_capped = solver.estimate.rank == self._max_rank
            is_brief = is_capped or self._code_length(floor) <= longest
            if state.finished and is_brief and self._passes(tol):
                yield self._with_outcome(state)

        convex.start_from(estimate, typical)
        self.solver = convex
        yield self._with_outcome(State(typical, rank=estimate.rank, finished=True), UNVERIFIED)

    def _candidates(
        self, start: LowRank, typical: float, first: ClippedProjections
    ) -> Iterator[ClippedProjections]:
        """Yield projections from `start`, at its rank and then at any, and last the `first`."""
        for max_rank in start.rank, self._most:
            solver = self._new_solver(max_rank)
            solver.start_from(start, typical)
            yield solver
        yield first

    def _spread(self) -> float:
        return self._evidence.spread(self.solver.estimate, self._weight)

    def _code_length(self, floor: float) -> float:
        sizes = self._evidence.residual_sizes(self.solver.estimate)
        return float(self._evidence.code_lengths(sizes, floor)[-1])

    def _leftovers(self, tol: float) -> Leftovers:
        return self._evidence.leftovers(self.solver.estimate, self.solver.resolution(tol))

    def _is_doubtful(self, tol: float) -> bool:
        """Say whether pursuit might do better than an estimate that was found without it."""
        left = self._leftovers(tol)
        is_short = min(self._values.shape) <= SHORT_SIDE  # The checks then have little power.
        return (is_short and left.is_hazy) or not self._explains(left)

    def _passes(self, tol: float) -> bool:
        return self._spread() >= 1 and self._explains(self._leftovers(tol))

    def _explains(self, left: Leftovers) -> bool:
        """Say whether only noise and few enough errors are left, or the rank may go no higher."""
        estimate = self.solver.estimate
        rank = estimate.rank
        leverage = max(float(row_dots(x, x).real.max()) for x in (estimate.U, estimate.Vt.T))
        # As in decoding, an error in an unknown place uses up two redundant cells.
        is_unique = self._evidence.freedom(rank) + 2 * left.gross_share <= 1 and leverage < _LONE
        return rank == self._max_rank or (is_unique and not left.has_structure)

    def _with_outcome(self, state: State, trouble: str | None = None) -> State:
        def conclude() -> Outcome:
            estimate: LowRank = factors_to_device(self.solver.estimate, np)
            converged = state.finished and not trouble
            return Outcome(estimate, state.objective, None, converged, trouble=trouble)

        return replace(state, conclude=conclude)
