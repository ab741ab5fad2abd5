"""What the regressors share: intercepts that the penalty leaves alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from ... import checks
from ...checks import Integers, Numbers
from ...operators import Operator
from ...operators.centred import Centred
from ..base import SpectralEstimator
from ..penalised.measured import Measured, Measurements
from ..penalised.trials import clearly_lower
from ..penalised.tuning import choose
from .ridge import ridge_choice


class SensingRegressor(RegressorMixin, SpectralEstimator):
    fit_intercept: bool
    coef_: Numbers
    intercept_: Any

    def _fit_groups(self, op: Operator, y: Numbers, groups: Integers, count: int) -> Numbers:
        """Fit `result_`, and return one intercept for each of `count` groups of measurements."""
        if not checks.flag("fit_intercept", self.fit_intercept):
            self._fit_centred(Measurements(op, y))
            return np.zeros(count)

        def targets(train: NDArray[np.bool_]) -> tuple[Centred, Numbers]:
            centred = Centred(op, groups, count, train)
            return centred, centred.centred(y)

        whole, values = targets(np.ones(op.size, bool))
        self._fit_centred(Measurements(whole, values, targets))
        return whole.means(y - op.apply(self.result_.estimate))

    def _fit_centred(self, data: Measured) -> None:
        """Under "auto", a low rank must clearly beat ridge regression, and that must beat zero."""
        seed, choice = self._seed(), None
        if self._family() == "auto" and not (self.max_rank or self.refit):
            choice = choose("auto", data, seed, None, False, self.device)
            ridge = ridge_choice(data, seed, self.device)
            if ridge and ridge.squares is not None and choice.squares is not None:
                wins = clearly_lower(choice.squares, ridge.squares)
                holds = choice.start is None and not clearly_lower(ridge.squares, choice.squares)
                choice = choice if wins or holds else ridge
        self._fit_measurements(data, seed, choice)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A penalty that is given, not tuned, may be too strong for the checks' data.
        tags.regressor_tags.poor_score = not isinstance(self.penalty, str)
        return tags
