"""The base of the convex algorithms, which decides when to certify and when to stop."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from ... import checks
from ...checks import Numbers
from ...lowrank import LowRank, as_product
from ...operators import DataTerm, EntriesTerm
from ...spectra import MirrorMap, Penalty
from ...spectra.rescaled import Rescaled
from ..driver import Outcome, State
from .certificate import Certificate, Claim, certify

Term = TypeVar("Term", bound=DataTerm)
_AT_REST = 20  # Iterations.
_NEARLY_EXACT = 1e-6  # An objective, over the sum of the squared values.
_ROUNDING = 1e-13


class SolveOptions(NamedTuple):
    """The penalty of one solve, with its tolerance on the gap and any limit on the rank."""

    penalty: Penalty
    tol: float
    max_rank: int | None = None
    refit: bool = False
    proof: bool = True
    """This says whether to certify. Tuning does without, and stops on the local gap."""


def check_settings(tol: float, max_rank: int | None, refit: bool, max_iter: int | None) -> None:
    """Raise if a setting of a penalised solve has the wrong type or is out of range."""
    checks.number("tol", tol, 0, strict=True)
    checks.flag("refit", refit)
    for name, limit in (("max_rank", max_rank), ("max_iter", max_iter)):
        if limit is not None:
            checks.whole(name, limit, 1)


def check_penalty_type(penalty: object) -> None:
    """Raise `TypeError` unless `penalty` is a `Penalty`."""
    if isinstance(penalty, MirrorMap):
        raise TypeError(f"{penalty} is a mirror map; give it to mirror_descent or mirror_limit")
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty must be a penalty such as Trace(1.0), got {penalty!r}")


class Iteration(NamedTuple):
    """The progress of one iteration, from quantities that it computes anyway."""

    objective: float
    local_gap: float
    """The duality gap that would hold if A*(r) lay within the directions at hand."""
    rank: int


class Algorithm(ABC, Generic[Term]):
    """An iteration in the data term's working form, warm-started from one solve to the next."""

    name: ClassVar[str]
    default_max_iter: ClassVar[int]

    def __init__(self, data: Term, start: LowRank, rng: np.random.Generator) -> None:
        self.data, self.rng = data, rng
        self.load(start)

    @abstractmethod
    def load(self, start: LowRank) -> None:
        """Make `start`, whose factors are orthonormal, the iterate."""

    @abstractmethod
    def iterate(self, penalty: Penalty, tol: float, rank_limit: int) -> Iterator[Iteration]:
        """Improve the iterate for ever."""

    @abstractmethod
    def claim(self) -> Claim:
        """Return the iterate, with factors that are orthonormal in float64."""

    @abstractmethod
    def certify(self, penalty: Penalty, tol: float, insist: bool) -> Certificate:
        """Try to show that the gap is within `tol`. With `insist`, report it however large."""

    @abstractmethod
    def widen(self, directions: Numbers) -> None:
        """Bring these right singular directions into play."""

    def _has_come_to_rest(self, recent: deque[tuple[float, int]], tol: float) -> bool:
        """Say whether an all but exact fit has stopped changing, from its objectives and ranks.

        Under a tiny weight, the residual's rounding hides that from any gap.
        """
        objectives, ranks = zip(*recent, strict=True)
        least, scale = min(objectives), self.data.norm**2
        if len(recent) < _AT_REST or least > _NEARLY_EXACT * scale or min(ranks) < max(ranks):
            return False
        return bool(
            max(objectives) - least <= max(tol / 1000, _ROUNDING) * least + _ROUNDING**2 * scale
        )

    def states(
        self, options: SolveOptions, position: Callable[[], Any] | None = None
    ) -> Iterator[State]:
        """Yield a `State` for each iteration, and certify when the local gap suggests success."""
        penalty, tol = Rescaled(options.penalty, self.data.unit, self.data.weight_unit), options.tol
        rank_limit = min(options.max_rank or self.data.shape[1], self.data.shape[1])

        def conclude(found: Certificate | None, at_limit: bool, finished: bool) -> Outcome:
            if not options.proof:
                witness = self.claim().witness
                loss = self.data.loss(*as_product(witness))
                found = Certificate(witness, loss + penalty.value(witness.s), None, None)
            elif found is None or (found.gap is None and not at_limit):
                found = self.certify(penalty, tol, insist=True)
            certified = found.gap is not None and found.gap <= tol
            gap = None if at_limit and not certified else found.gap
            estimate = self.data.from_working(found.estimate)
            objective = found.objective * self.data.objective_unit
            return Outcome(estimate, objective, gap, certified or finished)

        wait, failures, previous_gap = 0, 0, math.inf
        recent: deque[tuple[float, int]] = deque(maxlen=_AT_REST)
        for objective, local_gap, rank in self.iterate(penalty, tol, rank_limit):
            at_limit = rank == rank_limit < self.data.shape[1]
            found, finished, wait = None, False, wait - 1
            # The true gap trails the local one by about an iteration.
            steady = previous_gap <= tol or local_gap <= tol / 4 or at_limit
            previous_gap = local_gap
            if not options.proof:
                finished = local_gap <= tol
            elif local_gap <= tol and steady and wait <= 0:
                found = self.certify(penalty, tol, insist=False)
                finished = found.gap is not None and found.gap <= tol
                if at_limit:
                    # The limit binds if a direction is wanted that there is no room for.
                    finished |= found.missing is not None
                # A certificate costs several iterations, so each failure delays the next try.
                failures += 1
                wait = failures**2 // 2 + 1
            recent.append((objective, rank))
            if options.max_rank and not finished and self._has_come_to_rest(recent, tol):
                finished = at_limit = True
            gap = None if found is None or at_limit else found.gap
            ending = partial(conclude, found, at_limit, finished)
            objective *= self.data.objective_unit
            yield State(objective, gap, rank, finished, ending, position=position)
            if found is not None and found.missing is not None:
                self.widen(found.missing)


class FactoredAlgorithm(Algorithm[EntriesTerm]):
    """An algorithm that never forms the whole matrix."""

    dtype: type[np.floating]
    """The precision that the iterate is held in."""

    @abstractmethod
    def position(self) -> tuple[Any, ...]:
        """Return all that `iterate` starts from, as plain arrays."""

    @abstractmethod
    def resume(self, position: tuple[Any, ...]) -> None:
        """Go back to a `position`, whose arrays are on the host."""

    def certify(self, penalty: Penalty, tol: float, insist: bool) -> Certificate:
        return certify(self.data, penalty, self.claim(), tol, self.rng, self.dtype, insist)
