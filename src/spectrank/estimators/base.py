"""What the estimators share: settings, the tuned fit, and its record."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning as ConvergenceWarning  # A public name.

from .. import checks
from ..checks import Floats
from ..errors import FallbackWarning, logger, warn, warn_unconverged
from ..kernels.devices import device_namespace
from ..losses import SQUARED, Likelihood, Loss
from ..lowrank import LowRank
from ..result import Result
from ..selection import NOTHING_HELD_OUT, HeldOut
from ..selection.likelihoods import named_loss
from ..solvers.convex.algorithm import SolveOptions, check_settings
from ..solvers.convex.path import warn_if_unconverged
from ..solvers.exact import least_rank
from ..solvers.options import FitOptions
from ..spectra import MirrorMap, Penalty
from ..storage.checkpoints import NO_CHECKPOINT, Stage
from ..storage.shapes import expect
from ..storage.state import from_pickled, to_pickled
from .penalised.measured import Measured
from .penalised.stopping import MAPS, sized_map, stopped_early
from .penalised.trials import CrossValidation
from .penalised.tuning import FAMILIES, Choice, choose

LEARNED = "learned"

# The stored names of what several estimators hold, for `stored_estimator`.
INPUTS = {
    "feature_names": "feature_names_in_",
    "n_features": "n_features_in_",
    "column_labels": "column_labels_",
}
ANY_FIT = {"penalty": "penalty_", "validation_rmse": "validation_rmse_", "result": "result_"}
MATRIX_FIT = ANY_FIT | INPUTS | {"max_rank": "max_rank_"}

_SPELLINGS = {name.replace("_", ""): name for name in (*FAMILIES, *MAPS)}


class Estimator(BaseEstimator):
    """The base of every estimator: its seed, and its state under the names that outlast it."""

    random_state: Any
    n_features_in_: int

    def check_shapes(self) -> None:
        """Raise `ValueError`, naming the array, unless the fitted arrays agree with each other."""
        if hasattr(self, "feature_names_in_"):
            expect(self, feature_names_in_=(self.n_features_in_,))

    def _saved_attributes(self) -> dict[str, Any]:
        """Return the attributes for a model file or a pickle, in a new dictionary.

        An estimator may replace items in it, to save less than it holds. It may be unfitted.
        """
        return dict(vars(self))

    def __getstate__(self) -> dict[str, Any]:
        return to_pickled(self, self._saved_attributes())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_pickled(self, state))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the whole fitted state, of which the default would copy only what is saved."""
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(deepcopy(to_pickled(self, self.__dict__), memo))
        return twin

    def __copy__(self) -> Self:
        """Share the fitted state, which the default would rebuild as for a pickle."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _seed(self) -> int:
        return checks.seed(self.random_state)


class SpectralEstimator(Estimator):
    """The base of those with a penalty: its checks, the penalised fit and its attributes."""

    _gives_intervals: ClassVar[bool] = False

    loss: str | Loss = "auto"  # A pickle from 0.1.0 has none.
    penalty: str | Penalty | MirrorMap
    penalty_: Any
    max_rank: int | None
    refit: bool
    tol: float
    max_iter: int | None
    device: str
    result_: Any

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
        forced = named_loss(self.loss)
        if name in MAPS or isinstance(self.penalty, MirrorMap):
            if self.max_rank or self.refit:
                raise ValueError("max_rank and refit apply to a penalty, not to a mirror map")
            if forced not in (None, SQUARED):
                raise ValueError(f"a mirror map descends on squared error, not on {forced}")
        return name

    @property
    def _forced_loss(self) -> Loss | None:
        """This is the loss that the settings fix, or None if the values are to decide it."""
        is_open = self._family() == "auto" and not self._must_be_robust
        return named_loss(self.loss) or (None if is_open else SQUARED)

    @property
    def _must_be_robust(self) -> bool:
        return isinstance(self.loss, str) and self.loss.lower() == "robust"

    @property
    def _seeks_suspects(self) -> bool:
        return self._must_be_robust or self._forced_loss is None

    @property
    def _is_mirror(self) -> bool:
        return self._family() in MAPS or isinstance(self.penalty, MirrorMap)

    @property
    def _needs_psd(self) -> bool:
        return self._family() == "entropy" or getattr(self.penalty, "needs_psd", False)

    def _within_support(self, loss: Loss, values: Floats) -> Floats:
        """Bring new values within the support of a `loss` that the fit chose for itself."""
        if self._forced_loss is not None or not (outside := loss.outside(values)).any():
            return values
        cause = f"the fit found that {loss.requirement}, but {values[outside][0]:g} is new"
        warn(f"{cause}; such values count as the nearest in that range", FallbackWarning)
        return np.clip(values, *loss.support)

    def _learns(self) -> bool:
        """Check the settings, and say whether they ask for the learned default."""
        loss = self._forced_loss  # One that is no likelihood belongs to the convex problem.
        is_modelled = loss in (None, SQUARED) or isinstance(loss, Likelihood)
        learns = self._family() == "auto" and is_modelled
        if learns and self.refit:
            raise ValueError(
                'refit undoes a penalty\'s shrinkage, and "auto" has no penalty; name a family, '
                'as in penalty="trace"'
            )
        return learns

    def _options(self, stage: Stage = NO_CHECKPOINT) -> FitOptions:
        seed = stage.run("seed", lambda _: self._seed())  # It may be drawn at random.
        return FitOptions(
            seed, self.tol, self.max_rank, self.max_iter, self.refit, self.device, stage
        )

    def _record(
        self, penalty: Any, max_rank: int | None, result: Result, rmse: float | None
    ) -> None:
        self.penalty_, self.max_rank_, self.result_ = penalty, max_rank, result
        self.validation_rmse_ = rmse
        self._warn_if_unsettled("iterations", "max_iter or tol")

    def _warn_if_unsettled(self, steps: str, remedy: str) -> None:
        """Warn of a learned fit that neither converged nor was stopped early on purpose."""
        on_purpose = getattr(self.result_, "best_iter", None) is not None
        if self.penalty_ == LEARNED and not (self.converged_ or on_purpose):
            stop = f"learning stopped after {self.n_iter_} {steps}, before it had settled"
            warn_unconverged(f"{stop}; raise {remedy}")

    def _fit_penalised(
        self,
        data: Measured,
        options: FitOptions,
        choice: Choice | None = None,
        tuned_on: Measured | None = None,
    ) -> tuple[LowRank, HeldOut]:
        """Tune, unless given a `choice`, and fit. The estimate is that before any refit.

        `tuned_on` is the same data with other folds, where those of `data` only measure the error.
        """
        family = self._family()
        mirror = sized_map(family, *data.arrays, self.device) if family in MAPS else self.penalty
        if isinstance(mirror, MirrorMap):
            result, held_out = stopped_early(mirror, data, options)
            self._record(mirror, None, result, held_out.rmse)
            return result.estimate, held_out
        if isinstance(self.penalty, Penalty):
            choice = Choice(self.penalty, self.max_rank)
        if choice is None and tuned_on is not None:
            choice = choose(str(family), tuned_on, options)._replace(held_out=None)
        chosen = choice or choose(str(family), data, options)
        final = SolveOptions(chosen.penalty, self.tol, chosen.max_rank, self.refit)

        def solve(stage: Stage) -> tuple[Result, LowRank]:
            path = data.path(options.seed, self.device)
            if chosen.start is not None:
                path.restart(chosen.start)
            return path.solve(final, self.max_iter, stage=stage), path.shrunk

        def score(options: FitOptions) -> HeldOut:
            logger.info("scoring on held-out values, for the intervals")
            folds = CrossValidation(data, options)
            if folds.size and shrunk.rank:
                return folds.trial("given", chosen.penalty, chosen.max_rank).held_out
            return folds.zero_trial().held_out

        logger.info("fitting all %d values", data.size)
        result, shrunk = options.stage.run("solve", solve)
        warn_if_unconverged(result, final)
        held_out = chosen.held_out or NOTHING_HELD_OUT
        if not held_out and self._gives_intervals:
            held_out = options.in_stage("score", score)
        self._record(chosen.penalty, chosen.max_rank, result, held_out.rmse)
        return shrunk, held_out

    @property
    def is_exact(self) -> bool:
        """This says whether the fit handed over to `min_rank`."""
        return getattr(getattr(self, "result_", None), "method", None) == least_rank.METHOD

    @property
    def model_(self) -> str:
        """This is what was chosen, in words."""
        if self.is_exact:
            return f"an exact fit of rank {self.rank_}"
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
