"""Many linear regressions whose coefficients share a few directions."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats, Integers
from ...kernels.threads import serial_blas
from ...lowrank import LowRank
from ...selection import HeldOut
from ...solvers.learned.task_prior import Lines
from ...solvers.options import FitOptions
from ...storage.records import stored_estimator
from ...storage.shapes import expect, expect_same
from ...tables.native.names import validated
from ..base import LEARNED, MATRIX_FIT, all_or_nothing
from ..penalised.measured import Measurements
from .base import SensingRegressor
from .hierarchy import MOST_FEATURES, fit_prior, sample_tasks, score_prior
from .task_data import Scaling, TaskData, as_operator, read_long, read_targets, read_wide, task_ids
from .task_errors import TaskErrors, calibrate_tasks


@stored_estimator(
    **MATRIX_FIT, coefficients="coef_", intercept="intercept_", tasks="_ids", errors="_errors"
)
@dataclass(repr=False, eq=False)
class MultiTaskRegressor(SensingRegressor):
    """The regressions Y = X @ coef_.T + intercept_, which share what they learn.

    NaN marks a missing target.

    Args:
        penalty: "auto", for the best on held-out targets of the trace norm, a limit on its rank,
            ridge regression and, with up to 200 features, a prior learned across tasks; a family
            to tune ("trace", "elastic_net", "berhu" or "ksupport"); a penalty; or a mirror map or
            its name, which stops early instead.
        fit_intercept: Give each task an intercept, which no penalty shrinks.
        random_state: Seeds the held-out split and the solver.
        standardize: Scale each feature and each task to unit size for the fit, so that units have
            no effect. By default, only when `penalty` is a name.
        max_rank, refit, tol, max_iter, device: As in `solve`.

    Attributes:
        coef_: Of shape (tasks, features), or (features,) if Y was a vector.
        intercept_: One for each task.
        tasks_: The tasks' ids, sorted. After a fit in wide form they are the columns' positions.
        result_: The solver's `Result`, of shape (features, tasks), after any scaling. `rank_`,
            `gap_`, `converged_` and `n_iter_` come from it.
        penalty_: What was chosen, or "learned" for the prior.
        max_rank_: Any limit on the rank.
        validation_rmse_: The held-out error that it was chosen on, after any scaling, or None.
    """

    standardize: bool | None = field(default=None, kw_only=True)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        tasks: ArrayLike | None = None,
    ) -> Self:
        """Learn from `X`, of shape (samples, features), and `y`, of shape (samples, tasks).

        Args:
            sample_weight: The precision of each sample, or of each target. Zero means unobserved.
            tasks: For long form, the id of each sample's task. `y` is then a vector.
        """
        named = self._family() is not None
        scaled = named if self.standardize is None else checks.flag("standardize", self.standardize)
        scaling = Scaling(checks.flag("fit_intercept", self.fit_intercept), scaled)
        with all_or_nothing(self):
            features = self._features(X, reset=True)
            targets = read_targets(y, len(features))
            if tasks is None:
                data = read_wide(
                    features, targets.reshape(len(features), -1), sample_weight, scaling
                )
            else:
                data = read_long(features, targets, tasks, sample_weight, scaling)
            offsets = self._fit_lines(data, self._options())
            (x_mean, x_scale), (y_mean, y_scale) = data.features, data.targets
            coef = (self.result_.estimate.to_dense() / x_scale[:, None] * y_scale).T
            intercept = y_mean + offsets * y_scale - coef @ x_mean
            kept: Any = 0 if targets.ndim == 1 and tasks is None else slice(None)
            self.coef_, self.intercept_, self._ids = coef[kept], intercept[kept], data.ids
        return self

    def _measure(self, lines: Lines, seed: int) -> Measurements:
        op = as_operator(lines)
        return self._centre(op, lines.y, lines.tasks, lines.task_count, lines.weights, seed)

    def _fit_lines(self, data: TaskData, options: FitOptions) -> Floats:
        """Fit `result_` and the errors, and return the intercepts in working units."""
        lines = sample = data.lines
        may_learn = self._is_open and lines.task_count > 1 and lines.X.shape[1] <= MOST_FEATURES
        if may_learn:
            sample = sample_tasks(lines, options.seed)
        measured = self._measure(sample, options.seed)
        choice = self._choose(measured, options)
        if choice and choice.held_out is None:  # The intercepts alone fit, as for lone lines.
            zero = LowRank.zeros(measured.op.shape)
            folds = (rest.predicted_by(zero, "cpu") for _, rest in measured.splits())
            choice = choice._replace(held_out=HeldOut.joined(folds))
        if may_learn and choice and choice.held_out:
            with serial_blas():
                masks = measured.train_masks
                if held_out := score_prior(sample, data.intercepts, masks, choice.held_out):
                    result, offsets = fit_prior(lines, sample, data.intercepts, self.max_iter)
                    self._record(LEARNED, None, result, held_out.rmse)
                    self._errors = _learn_errors(data, sample, measured, held_out)
                    return offsets
        if sample is not lines:
            measured = self._measure(lines, options.seed)
            choice = self._choose(measured, options)
        held_out = self._fit_chosen(measured, options, choice)
        self._errors = _learn_errors(data, lines, measured, held_out)
        return self._intercepts(measured, lines.y, lines.task_count)

    def _features(self, X: Any, reset: bool) -> Floats:
        array = validated(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        return checks.finite_array("X", X if np.ma.is_masked(X) else array, 2, real=True)

    @property
    def tasks_(self) -> np.ndarray:
        return np.arange(np.size(self.intercept_)) if self._ids is None else self._ids.to_array()

    @property
    def model_(self) -> str:
        return "a prior learned across the tasks" if self.penalty_ == LEARNED else super().model_

    @property
    def _coefficients(self) -> Floats:
        """These are each task's slopes and then its intercept."""
        return np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)])

    def _positions(self, tasks: Any, rows: int) -> Integers:
        """Return each task's row in `coef_`, or -1 if it is unseen."""
        ids = task_ids(tasks, rows)
        if self._ids is None:
            return checks.positions("tasks", np.asarray(tasks), np.size(self.intercept_))
        return self._ids.positions(ids, "tasks")

    def predict(self, X: ArrayLike, tasks: ArrayLike | None = None) -> Floats:
        """Return every task's prediction for each row, or that of the row's own item of `tasks`.

        An unseen task gets the mean of the tasks' predictions.
        """
        check_is_fitted(self)
        features = self._features(X, reset=False)
        if tasks is None:
            return features @ self.coef_.T + self.intercept_
        table = np.vstack([known := self._coefficients, known.mean(axis=0)])
        own = table[self._positions(tasks, len(features))]
        return np.vecdot(features, own[:, :-1]) + own[:, -1]

    def predict_interval(
        self, X: ArrayLike, tasks: ArrayLike | None = None, level: float = 0.9
    ) -> tuple[Floats, Floats]:
        """Return two arrays like `predict`'s, between which a target lies with chance `level`."""
        level, centres = checks.level(level), self.predict(X, tasks)
        if (errors := self._errors) is None:
            raise ValueError(
                "intervals come from held-out targets, and this fit has none; fit again with "
                'penalty="auto" or the name of a family'
            )
        features = self._features(X, reset=False)
        if tasks is None:
            half = errors.half_widths(features, np.arange(np.size(self.intercept_))[None], level)
        else:
            at = self._positions(tasks, len(features))
            half = errors.half_widths(features, at[:, None], level)
            half[at < 0, 0] = errors.half_widths_unseen(features[at < 0], self._coefficients, level)
        return centres - half.reshape(centres.shape), centres + half.reshape(centres.shape)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        tasks: ArrayLike | None = None,
    ) -> float:
        """Return the mean R² of the columns of `y`, each on its observed targets."""
        predicted = self.predict(X, tasks)
        Y = read_targets(y, len(predicted)).reshape(len(predicted), -1)
        if Y.size != predicted.size:
            raise ValueError(
                f"y has shape {Y.shape}, but the predictions have {predicted.shape}; in long form, "
                "pass tasks"
            )
        weights = np.ones(len(Y)) if sample_weight is None else np.asarray(sample_weight)
        columns = zip(Y.T, predicted.reshape(len(Y), -1).T, ~np.isnan(Y.T), strict=True)
        scores = [
            r2_score(true[seen], guess[seen], sample_weight=weights[seen])
            for true, guess, seen in columns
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
        count = tasks[0] if tasks else 1
        self.result_.estimate.check_shapes(self.n_features_in_, count)
        expect_same("tasks", self.tasks_.shape, (count,))
        if self._errors is not None:
            self._errors.check_shapes(self.n_features_in_, count)


def _learn_errors(
    data: TaskData, scored: Lines, measured: Measurements, held_out: HeldOut
) -> TaskErrors | None:
    """Return the model of the errors, from the folds of the `scored` lines."""
    if not held_out:
        return None
    at = np.concatenate([np.flatnonzero(~train) for train in measured.train_masks])
    calibration, factors = calibrate_tasks(scored, at, held_out, scored is data.lines)
    counts = np.bincount(data.lines.tasks, minlength=data.lines.task_count)
    return TaskErrors(calibration, *data.features, counts, data.targets.scales * factors)
