"""What the regressors share: intercepts that the penalty leaves alone."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from ... import checks
from ...checks import Floats, Integers, Mask, Numbers
from ...operators import Operator
from ...operators.centred import Centred
from ...selection import measurement_folds
from ...selection.exactness import exact_fit, looks_exact
from ...solvers.options import FitOptions
from ...spectra import MirrorMap, Penalty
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

    def _fit_groups(
        self, op: Operator, y: Numbers, groups: Integers, count: int, weights: Floats | None
    ) -> Numbers:
        """Fit `result_`, and return one intercept for each of `count` groups of measurements.

        Any `weights` are positive.
        """

        def centred_on(train: Mask) -> tuple[Centred, Numbers]:
            centred = Centred(op, groups, count, train if weights is None else train * weights)
            return centred, centred.centred(y)

        if not checks.flag("fit_intercept", self.fit_intercept):
            self._fit_centred(Measurements(op, y, weights=weights))
            return np.zeros(count)
        whole, values = centred_on(np.ones(op.size, bool))
        self._fit_centred(Measurements(whole, values, centred_on=centred_on, weights=weights))
        return whole.means(y - op.apply(self.result_.estimate))

    def _fit_centred(self, data: Measurements) -> None:
        """Under "auto", a low rank must clearly beat ridge regression, and that must beat zero."""
        options, choice = self._options(), None
        folds = measurement_folds(data.op, options.seed)
        data = replace(data, train_masks=[fold.train for fold in folds])
        if self._family() == "auto" and not (self.max_rank or self.refit):
            choice = choose("auto", data, options)
            if self._matched(data, choice, options):
                return
            ridge = ridge_choice(data, self.device)
            if ridge and ridge.held_out and choice.held_out:
                wins = choice.held_out.clearly_beats(ridge.held_out)
                holds = choice.start is None and not ridge.held_out.clearly_beats(choice.held_out)
                choice = choice if wins or holds else ridge
        self._fit_penalised(data, options, choice)

    def _matched(self, data: Measurements, choice: Choice, options: FitOptions) -> bool:
        """Hand over to `min_rank` if held-out values show no noise, and say if it matched."""
        if (
            choice.start is None
            or choice.held_out is None
            or not looks_exact(choice.held_out, _PRECISION)
        ):
            return False
        if result := exact_fit(data.op, data.y, choice.start, options):
            self._record(choice.penalty, None, result, choice.held_out.rmse)
        return result is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A penalty that is given, not tuned, may be too strong for the checks' data.
        tags.regressor_tags.poor_score = not isinstance(self.penalty, str)
        return tags
