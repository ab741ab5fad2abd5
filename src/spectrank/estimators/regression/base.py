"""What the regressors share: intercepts that the penalty leaves alone."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from ... import checks
from ...checks import Floats, Integers, Mask, Numbers
from ...operators import Operator
from ...operators.centred import Centred
from ...selection import HeldOut, measurement_folds
from ...selection.exactness import exact_fit, looks_exact
from ...solvers.options import FitOptions
from ...spectra import ElasticNet, MirrorMap, Penalty
from ..base import SpectralEstimator
from ..penalised.measured import Measurements
from ..penalised.tuning import Choice, choose
from .ridge import ridge_choice

_PRECISION = 1e-3  # The weakest penalty that is tried still shrinks by about a tenth of this.


@dataclass(repr=False, eq=False)
class SensingRegressor(RegressorMixin, SpectralEstimator):
    """The base of the regressors, whose targets are linear in a low-rank `coef_`."""

    penalty: str | Penalty | MirrorMap = "auto"
    fit_intercept: bool = True
    random_state: int | None = 0
    _: KW_ONLY
    max_rank: int | None = None
    refit: bool = False
    tol: float = 1e-4
    max_iter: int | None = None
    device: str = "cpu"

    def _centre(
        self,
        op: Operator,
        y: Numbers,
        groups: Integers,
        count: int,
        weights: Floats | None,
        seed: int,
    ) -> Measurements:
        """Return the measurements with their folds, less an intercept for each of `count` groups.

        Any `weights` are positive.
        """

        def centred_on(train: Mask) -> tuple[Centred, Numbers]:
            centred = Centred(op, groups, count, train if weights is None else train * weights)
            return centred, centred.centred(y)

        masks = [fold.train for fold in measurement_folds(op, seed)]
        if not checks.flag("fit_intercept", self.fit_intercept):
            return Measurements(op, y, masks, weights=weights)
        return Measurements(*centred_on(np.ones(op.size, bool)), masks, centred_on, weights=weights)

    def _intercepts(self, data: Measurements, y: Numbers, count: int) -> Numbers:
        """Return those that go with `result_`, given the values `y` before they were centred."""
        if not isinstance(op := data.op, Centred):
            return np.zeros(count)
        return op.means(y - op.base.apply(self.result_.estimate))

    @property
    def _is_open(self) -> bool:
        """This says whether the settings leave the kind of model to held-out measurements."""
        return self._family() == "auto" and not (self.max_rank or self.refit)

    def _choose(self, data: Measurements, options: FitOptions) -> Choice | None:
        """Under "auto", a low rank must clearly beat ridge regression, and that must beat zero."""
        if not self._is_open:
            return None
        choice = choose("auto", data, options)
        ridge = None if _seems_noiseless(choice) else ridge_choice(data, self.device)
        if not (ridge and ridge.held_out and choice.held_out):
            return choice
        wins = choice.held_out.clearly_beats(ridge.held_out)
        holds = choice.start is None and not ridge.held_out.clearly_beats(choice.held_out)
        return choice if wins or holds else ridge

    def _fit_chosen(
        self, data: Measurements, options: FitOptions, choice: Choice | None
    ) -> HeldOut:
        """Fit `result_`, by `min_rank` if the `choice` shows no noise, and return any evidence."""
        if choice and choice.start and choice.held_out and _seems_noiseless(choice):
            result = exact_fit(data.op, data.y, choice.start, options)
            if result is not None:
                self._record(choice.penalty, None, result, choice.held_out.rmse)
                return choice.held_out
        return self._fit_penalised(data, options, choice)[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A penalty that is given, not tuned, may be too strong for the checks' data.
        tags.regressor_tags.poor_score = not isinstance(self.penalty, str)
        return tags


def _seems_noiseless(choice: Choice) -> bool:
    """Say whether a low rank was chosen, and its held-out values show no noise."""
    if choice.start is None or choice.held_out is None or isinstance(choice.penalty, ElasticNet):
        return False
    return looks_exact(choice.held_out, _PRECISION)
