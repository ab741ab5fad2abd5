"""Filling the gaps in an array with any number of modes."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats
from ...kernels.threads import serial_blas
from ...solvers.tensor.path import checked_weights
from ...spectra import Penalty
from ..base import LEARNED, SpectralEstimator, all_or_nothing
from ..columns.bounds import parse_bounds
from .arrays import GappyArray
from .filling import TensorFill, principal_tucker
from .fitting import TensorProblem
from .penalised import fit_penalised


@dataclass(repr=False, eq=False)
class TensorImputer(TransformerMixin, SpectralEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fills the gaps in an array, a masked array or an xarray `DataArray`.

    A gap is NaN or a masked cell. Observed cells come back untouched. A slice in which nothing is
    observed gets the mean of the other slices along its mode, and a gap between disconnected
    groups of slices gets the overall mean. Both come with a `FallbackWarning`.

    Args:
        penalty: "auto", to learn the spectra; a family to tune on held-out cells ("trace",
            "elastic_net", "berhu" or "ksupport"); or a penalty. A penalty is summed over the
            unfoldings of the data less their mean.
        bounds: `(low, high)` for fills and intervals. Each side is None or a number.
        random_state: Seeds the held-out split.
        mode_weights, tol: As in `solve`. They apply to a penalty or a family.
        max_iter: The most steps for the solver, or for each of the default's learners.
        device: As in `solve`.

    Attributes:
        validation_rmse_: The error on held-out observed cells, in the data's units, or None if
            there are too few.
        tucker_: The filled array without what is weaker than its noise, as `core, factors`.
        ranks_: The rank found for each mode. `rank_` is the largest.
        model_: What was chosen, in words.
        penalty_: The penalty, or "learned".
        result_: Under a penalty, the solver's `Result`, with its `gap_`. Otherwise None.
    """

    max_rank, refit = None, False

    penalty: str | Penalty = "auto"
    bounds: tuple[float | None, float | None] | None = None
    random_state: int | None = 0
    _: KW_ONLY
    mode_weights: ArrayLike | None = None
    tol: float = 1e-4
    max_iter: int | None = None
    device: str = "cpu"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed cells of `X`. `y` is ignored."""
        self._fit(GappyArray.read(X))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Call `fit`, then `transform` on the same array."""
        array = GappyArray.read(X)
        self._fit(array)
        return self._rebuilt(array, self.fill_)

    def transform(self, X: Any) -> Any:
        """Return `X`, which has the fitted shape, with its gaps filled.

        If its observed cells are not the fitted ones, it gets a fit of its own, which is not kept.
        """
        return self._rebuilt(*self._read(X))

    def transform_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Return two arrays, between which a gap's true value lies with probability `level`.

        An observed cell has its own value in both.
        """
        level, (array, fill) = checks.level(level), self._read(X)
        shift = fill.calibration.quantile(level)
        return self._rebuilt(array, fill, -shift), self._rebuilt(array, fill, shift)

    def is_determined(self, X: Any) -> Any:
        """Say for each cell of `X` whether it is observed or modelled, and not given a mean."""
        check_is_fitted(self)
        return GappyArray.read(X).determined()

    @property
    def ranks_(self) -> tuple[int, ...]:
        return self.tucker_.ranks

    @property
    def rank_(self) -> int:
        return self.tucker_.rank

    @property
    def model_(self) -> str:
        return self.fill_.description

    @property
    def gap_(self) -> float | None:
        return getattr(self.result_, "gap", None)

    @property
    def converged_(self) -> bool:
        return self.fill_.converged

    @property
    def n_iter_(self) -> int:
        return self.fill_.n_iter

    def _bounds(self) -> tuple[float, float]:
        low, high = parse_bounds(self.bounds, 1)
        return float(low[0]), float(high[0])

    def _rebuilt(self, array: GappyArray, fill: TensorFill, shift: float = 0) -> Any:
        return array.rebuilt(fill.restored(self._bounds(), array.numbers.dtype, shift))

    def _read(self, X: Any) -> tuple[GappyArray, TensorFill]:
        check_is_fitted(self)
        array = GappyArray.read(X)
        if array.seen.shape != self.tucker_.shape:
            raise ValueError(
                f"X has shape {array.seen.shape}, but the fit was to {self.tucker_.shape}; use "
                "fit_transform"
            )
        if array.fingerprint() == self.fill_.fingerprint:
            array.warn_of_fallbacks()
            return array, self.fill_
        other = clone(self)
        other._fit(array)
        return array, other.fill_

    def _check_settings(self, modes: int) -> None:
        family = self._family()
        if self._is_mirror:
            raise ValueError(f"{self.penalty} is a mirror map, which applies only to matrices")
        if family == "auto" and self.mode_weights is not None:
            raise ValueError(
                'mode_weights weigh a penalty, and "auto" has none; name a family, as in '
                'penalty="trace"'
            )
        checked_weights(self.mode_weights, modes)
        self._bounds()

    def _fit(self, array: GappyArray) -> None:
        self._check_settings(array.seen.ndim)
        array.warn_of_fallbacks()
        with all_or_nothing(self), serial_blas():
            self.fill_, self.validation_rmse_ = self._fitted(array)
            filled = self.fill_.restored(self._bounds(), array.numbers.dtype)
            np.copyto(filled, array.numbers, where=array.seen)
            # Only the observed cells carry noise into the filled array.
            noise = (self.validation_rmse_ or 0.0) * math.sqrt(array.seen.mean())
            self.tucker_ = principal_tucker(filled, noise)
        self._warn_if_unsettled("steps", "max_iter")

    def _fitted(self, array: GappyArray) -> tuple[TensorFill, float | None]:
        options = self._options()
        problem = TensorProblem(array.inner(array.numbers), array.inner(array.seen), options.seed)
        if self._learns():
            self.penalty_, self.result_, fit = LEARNED, None, problem.learned(options)
        else:
            penalty: Any = self._family() or self.penalty
            weights = self._inner_weights(array)
            self.penalty_, self.result_, fit = fit_penalised(problem, penalty, weights, options)
        values, error_scales = array.outer(fit.values, fit.error_scales)
        fill = TensorFill(
            values=values,
            error_scales=error_scales,
            centre=fit.scaling.centre.item(),
            scale=fit.scaling.scale.item(),
            limits=problem.limits,
            calibration=fit.calibration,
            fingerprint=array.fingerprint(),
            **fit.summary._asdict(),
        )
        fill.hold_to_limits()
        if array.disconnected is not None:
            fill.fall_back(array.disconnected, array.numbers[array.seen])
        return fill, fit.held_out.clipped(*self._bounds()).rmse

    def _inner_weights(self, array: GappyArray) -> Floats:
        weights = checked_weights(self.mode_weights, array.seen.ndim)[array.varying_modes]
        if not weights.any():
            raise ValueError("mode_weights must be above 0 for a mode that has several slices")
        return weights if len(weights) > 1 else np.append(weights, 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags
