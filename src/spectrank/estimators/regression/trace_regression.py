"""Matrix sensing as a regression on matrices."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ...checks import Numbers
from ...losses import SQUARED
from ...operators import Dense, Operator
from ...operators.terms.choice import observed_part
from ...storage.records import stored_estimator
from ..base import MATRIX_FIT, all_or_nothing
from .base import SensingRegressor


@stored_estimator(**MATRIX_FIT, coefficients="coef_", intercept="intercept_")
@dataclass(repr=False, eq=False)
class TraceRegressor(SensingRegressor):
    """The regression y_i = sum(conj(A[i]) * coef_) + intercept_, with a low-rank `coef_`.

    `A` is an array of shape (measurements, rows, columns), or any operator, real or complex.

    Args:
        penalty: "auto", for the best on held-out measurements of the trace norm, a limit on its
            rank, and ridge regression; a family to tune ("trace", "elastic_net", "berhu" or
            "ksupport"); a penalty; or a mirror map or its name, which stops early instead.
            With no noise, "auto" hands over to `min_rank`.
        fit_intercept: Add an intercept, which is not penalised.
        random_state: Seeds the held-out split and the solver.
        domain: For an array: "general", "hermitian" or "psd". An operator states its own.
        max_rank, refit, tol, max_iter, device: As in `solve`.

    Attributes:
        coef_: The matrix, as an array.
        intercept_: A number.
        result_: The solver's `Result`. `rank_`, `gap_`, `converged_` and `n_iter_` come from it.
        penalty_: What was chosen.
        max_rank_: Any limit on the rank.
        validation_rmse_: The held-out error that it was chosen on, or None.
    """

    fit_intercept: bool = False
    domain: str | None = field(default=None, kw_only=True)

    def fit(
        self, A: ArrayLike | Operator, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from `y`, whose precisions are any `sample_weight`. Zero means unobserved."""
        self._family()
        op = A if isinstance(A, Operator) else Dense(A, self.domain or "general")
        if self.domain not in (None, op.domain):
            raise ValueError(f"domain is {self.domain!r}, but the operator's is {op.domain!r}")
        op, values, weights = observed_part(op, y, SQUARED, sample_weight, "sample_weight")
        with all_or_nothing(self):
            self.n_features_in_ = op.shape[0] * op.shape[1]
            options = self._options()
            data = self._centre(op, values, np.zeros(op.size, int), 1, weights, options.seed)
            self._fit_chosen(data, options, self._choose(data, options))
            self.intercept_ = self._intercepts(data, values, 1).item()
            self.coef_ = self.result_.estimate.to_dense()
        return self

    def predict(self, A: ArrayLike | Operator) -> Numbers:
        check_is_fitted(self)
        op = A if isinstance(A, Operator) else Dense(A)
        if op.shape != self.coef_.shape:
            raise ValueError(
                f"A measures matrices of shape {op.shape}, but the fit's is {self.coef_.shape}"
            )
        return op.apply(self.coef_) + self.intercept_

    def score(self, A: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², in which a complex error counts by its modulus."""
        predicted = self.predict(A)
        if np.shape(y) != predicted.shape:
            raise ValueError(
                f"y has shape {np.shape(y)}, but there are {len(predicted)} measurements"
            )
        values = np.asarray(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        deviations = values - np.average(values, weights=weights)
        spread = np.average(np.abs(deviations) ** 2, weights=weights)
        error = np.average(np.abs(values - predicted) ** 2, weights=weights)
        return float(1 - error / spread) if spread else float(not error)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def check_shapes(self) -> None:
        super().check_shapes()
        self.result_.estimate.check_shapes(*self.coef_.shape)
