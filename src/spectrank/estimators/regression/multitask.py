"""Many linear regressions whose coefficients share a few directions."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, check_is_fitted

from ... import checks
from ...checks import Floats
from ...errors import FallbackWarning, warn
from ...operators import MultiTask
from ...storage.records import stored_estimator
from ...storage.shapes import expect
from ...tables.frames import moments
from ...tables.native.names import validated
from ...wording import listing
from ..base import MATRIX_FIT, all_or_nothing
from .base import SensingRegressor


@stored_estimator(**MATRIX_FIT, coefficients="coef_", intercept="intercept_")
@dataclass(repr=False, eq=False)
class MultiTaskRegressor(SensingRegressor):
    """The regressions Y = X @ coef_.T + intercept_, with a low-rank `coef_`.

    NaN marks a missing target.

    Args:
        penalty: "auto", for the best on held-out targets of the trace norm, a limit on its rank,
            and ridge regression; a family to tune ("trace", "elastic_net", "berhu" or "ksupport");
            a penalty; or a mirror map or its name, which stops early instead.
        fit_intercept: Give each task an intercept, which is not penalised.
        random_state: Seeds the held-out split and the solver.
        standardize: Scale each feature and each task to unit size for the fit, so that units have
            no effect. By default, only when `penalty` is a name.
        max_rank, refit, tol, max_iter, device: As in `solve`.

    Attributes:
        coef_: Of shape (tasks, features), or (features,) if Y was a vector.
        intercept_: One for each task.
        result_: The solver's `Result`, of shape (features, tasks), after any scaling. `rank_`,
            `gap_`, `converged_` and `n_iter_` come from it.
        penalty_: What was chosen.
        max_rank_: Any limit on the rank.
        validation_rmse_: The held-out error that it was chosen on, after any scaling, or None.
    """

    standardize: bool | None = field(default=None, kw_only=True)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from `X`, of shape (samples, features), and `y`, of shape (samples, tasks).

        `sample_weight` is the precision of each sample, or of each target. Zero means unobserved.
        """
        named = self._family() is not None
        scaled = named if self.standardize is None else checks.flag("standardize", self.standardize)
        with all_or_nothing(self):
            features = self._features(X, reset=True)
            targets = _targets(y, len(features))
            Y = targets.reshape(len(features), -1)
            weights = _target_weights(sample_weight, Y)
            Y = Y if weights is None else np.where(weights > 0, Y, np.nan)
            _check_tasks(seen := ~np.isnan(Y))
            by_sample = None if weights is None else weights.max(axis=1, keepdims=True)
            x_mean, x_scale = self._centre_and_scale(features, scaled, by_sample)
            y_mean, y_scale = self._centre_and_scale(Y, scaled, weights)
            op = MultiTask((features - x_mean) / x_scale, seen)
            values = ((Y - y_mean) / y_scale)[seen]
            own = None if weights is None else weights[seen]
            offsets = self._fit_groups(op, values, np.nonzero(seen)[1], Y.shape[1], own)
            coef = (self.result_.estimate.to_dense() / x_scale[:, None] * y_scale).T
            intercept = y_mean + offsets * y_scale - coef @ x_mean
            tasks: Any = slice(None) if targets.ndim == 2 else 0
            self.coef_, self.intercept_ = coef[tasks], intercept[tasks]
        return self

    def _features(self, X: Any, reset: bool) -> Floats:
        array = validated(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        return checks.finite_array("X", X if np.ma.is_masked(X) else array, 2, real=True)

    def _centre_and_scale(
        self, columns: Floats, scaled: bool, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        means, scales = moments(columns, np.isnan(columns), weights)
        if not checks.flag("fit_intercept", self.fit_intercept):
            means, scales = np.zeros_like(means), np.hypot(means, scales)
        return means, np.where(scaled & (scales > 0), scales, 1.0)

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._features(X, reset=False) @ self.coef_.T + self.intercept_

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean over the tasks of R², each on its observed targets."""
        predicted = self.predict(X)
        Y = _targets(y, len(predicted)).reshape(len(predicted), -1)
        weights = np.ones(len(Y)) if sample_weight is None else np.asarray(sample_weight)
        tasks = zip(Y.T, predicted.reshape(len(Y), -1).T, ~np.isnan(Y.T), strict=True)
        scores = [
            r2_score(true[seen], guess[seen], sample_weight=weights[seen])
            for true, guess, seen in tasks
            if seen.sum() > 1
        ]
        return float(np.mean(scores)) if scores else np.nan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def check_shapes(self) -> None:
        super().check_shapes()
        tasks = np.shape(self.intercept_)
        expect(self, coef_=(*tasks, self.n_features_in_))
        self.result_.estimate.check_shapes(self.n_features_in_, tasks[0] if tasks else 1)


def _targets(y: Any, samples: int) -> Floats:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if isinstance(y, np.ma.MaskedArray):
        y = np.ma.filled(y.astype(float), np.nan)
    y = checks.nulls_as_nan(y)
    Y = check_array(y, dtype=np.float64, ensure_all_finite=False, ensure_2d=False, input_name="y")
    if len(Y) != samples:
        raise ValueError(f"X and y differ in their samples: {samples} and {len(Y)}")
    for at in np.argwhere(np.isinf(Y))[:1].tolist():
        raise ValueError(f"Input y contains infinity, at y{at}; mark a missing target with NaN")
    return Y


def _target_weights(sample_weight: Any, Y: Floats) -> Floats | None:
    """Return a checked weight for each target, which is 0 where that is missing."""
    if sample_weight is None:
        return None
    given = sample_weight if np.ma.isMaskedArray(sample_weight) else np.asarray(sample_weight)
    if given.shape == Y.shape:
        return checks.weights("sample_weight", given, Y.shape, ~np.isnan(Y))
    return checks.weights("sample_weight", given, Y.shape[:1])[:, None] * ~np.isnan(Y)


def _check_tasks(seen: Any) -> None:
    if not seen.any():
        raise ValueError("Input y contains NaN only, so there are no observations")
    if empty := np.flatnonzero(~seen.any(axis=0)).tolist():
        warn(
            f"nothing was observed for task {listing(empty)}, so an empty task falls back to the "
            "mean of the other tasks' means, or to 0 without an intercept",
            FallbackWarning,
        )
