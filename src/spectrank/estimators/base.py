"""What the estimators share: settings, the tuned fit, and its report."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning as ConvergenceWarning

from .. import checks
from ..checks import Floats
from ..errors import warn_unconverged
from ..kernels.devices import device_namespace
from ..lowrank import LowRank
from ..result import Result
from ..solvers.convex.algorithm import SolveOptions, check_settings
from ..solvers.convex.path import warn_if_unconverged
from ..solvers.learned.rank_selection import Effort
from ..spectra import MirrorMap, Penalty
from ..storage.checkpoints import stage
from .penalised.measured import Measured
from .penalised.stopping import MAPS, sized_map, stopped_early
from .penalised.trials import Holdout
from .penalised.tuning import FAMILIES, Choice, choose

_logger = logging.getLogger(__name__)

LEARNED = "learned"

_SPELLINGS = {name.replace("_", ""): name for name in (*FAMILIES, *MAPS)}


class SpectralEstimator(BaseEstimator):
    """An estimator that hands its measurements to a solver."""

    _gives_intervals: ClassVar[bool] = False

    penalty: str | Penalty | MirrorMap
    penalty_: Any
    random_state: Any
    max_rank: int | None
    refit: bool
    tol: float
    max_iter: int | None
    device: str
    result_: Result

    def __getstate__(self) -> dict[str, Any]:
        from .saved.state import to_pickled  # It imports every estimator.

        return to_pickled(self, super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        from .saved.state import from_pickled

        super().__setstate__(from_pickled(self, state))

    def __copy__(self) -> Self:
        """Share the fitted state, which the default would rebuild as for a pickle."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _family(self) -> str | None:
        """Check the settings, and return the family to tune, if any."""
        device_namespace(self.device)
        check_settings(self.tol, self.max_rank, self.refit, self.max_iter)
        name = None
        if isinstance(self.penalty, str):
            spelling = self.penalty.lower().replace("_", "").replace("-", "").replace(" ", "")
            name = _SPELLINGS.get(spelling, self.penalty)
            checks.choice("penalty", name, _SPELLINGS.values())
        elif not isinstance(self.penalty, Penalty | MirrorMap):
            raise TypeError(
                f"penalty must be a family's name, a penalty or a mirror map, got {self.penalty!r}"
            )
        if (name in MAPS or isinstance(self.penalty, MirrorMap)) and (self.max_rank or self.refit):
            raise ValueError("max_rank and refit apply to a penalty, not to a mirror map")
        return name

    @property
    def _is_mirror(self) -> bool:
        return self._family() in MAPS or isinstance(self.penalty, MirrorMap)

    @property
    def _needs_psd(self) -> bool:
        return self._family() == "entropy" or getattr(self.penalty, "needs_psd", False)

    def _seed(self) -> int:
        state = self.random_state
        if state is None or isinstance(state, np.random.RandomState | np.random.Generator):
            return int(np.random.default_rng(state).integers(1 << 32))
        return checks.whole("random_state", state, 0)

    def _learns(self) -> bool:
        """Check the settings, and say whether they ask for the learned default."""
        learns = self._family() == "auto"
        if learns and self.refit:
            raise ValueError(
                'refit undoes a penalty\'s shrinkage, and "auto" has no penalty; name a family, '
                'as in penalty="trace"'
            )
        return learns

    def _effort(self) -> Effort:
        seed = stage("seed", self._seed)  # It may have been drawn at random.
        return Effort(seed, self.tol, self.max_rank, self.max_iter, self.device)

    def _report(self, penalty: Any, max_rank: int | None, result: Result, squares: Floats) -> None:
        self.penalty_, self.max_rank_, self.result_ = penalty, max_rank, result
        self.validation_rmse_ = math.sqrt(squares.mean()) if len(squares) else None
        if penalty == LEARNED and not result.converged:
            warn_unconverged(
                f"learning stopped after {result.n_iter} iterations, before it had settled; raise "
                "max_iter or tol"
            )

    def _fit_measurements(
        self, data: Measured, seed: int, choice: Choice | None = None
    ) -> tuple[LowRank, Floats]:
        """Tune and fit. Returns the estimate before any refit, and the held-out squared errors."""
        family = self._family()
        mirror = sized_map(family, *data.arrays, self.device) if family in MAPS else self.penalty
        if isinstance(mirror, MirrorMap):
            settings = seed, self.tol, self.max_iter, self.device
            result, squares = stopped_early(mirror, data, *settings)
            self._report(mirror, None, result, squares)
            return result.estimate, squares
        if family is None:
            assert isinstance(self.penalty, Penalty)
            choice = Choice(self.penalty, self.max_rank)
        elif choice is None:
            choice = choose(family, data, seed, self.max_rank, self.refit, self.device)
        _logger.info("fitting all %d values", data.size)
        goal = SolveOptions(choice.penalty, self.tol, choice.max_rank, self.refit)
        result, shrunk = stage("solve", partial(self._solved, data, seed, goal, choice.start))
        warn_if_unconverged(result, goal)
        squares = np.empty(0) if choice.squares is None else choice.squares
        if choice.squares is None and self._gives_intervals:
            squares = stage("score", partial(self._held_out, data, seed, choice, shrunk.rank))
        self._report(choice.penalty, choice.max_rank, result, squares)
        return shrunk, squares

    def _solved(
        self, data: Measured, seed: int, goal: SolveOptions, start: LowRank | None
    ) -> tuple[Result, LowRank]:
        path = data.path(seed, self.device)
        if start is not None:
            path.restart(start)
        return path.solve(goal, self.max_iter), path.shrunk

    def _held_out(self, data: Measured, seed: int, choice: Choice, rank: int) -> Floats:
        _logger.info("scoring on held-out values, for the intervals")
        holdout = Holdout(data, seed, self.refit, self.device)
        solves = holdout.size and rank
        return (holdout.trial(*choice[:2]) if solves else holdout.zero_trial()).squares

    @property
    def model_(self) -> str:
        """What was chosen, in words."""
        limit = f", limited to rank {self.max_rank_}" if self.max_rank_ else ""
        return f"{self.penalty_!r}{limit}"

    @property
    def rank_(self) -> int:
        return self.result_.estimate.rank

    @property
    def gap_(self) -> float | None:
        return self.result_.gap

    @property
    def converged_(self) -> bool:
        return self.result_.converged

    @property
    def n_iter_(self) -> int:
        return self.result_.n_iter


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """Undo a fit that fails or is interrupted, so that two fits are never mixed in one model."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise
