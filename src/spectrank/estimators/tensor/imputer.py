"""Filling the gaps in an array with any number of modes."""

import hashlib
import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats
from ...kernels.threads import serial_blas
from ...losses import SQUARED, Loss
from ...selection.likelihoods import loss_in_words
from ...selection.suspects import ListsSuspects, Suspects
from ...solvers.tensor.path import checked_weights
from ...spectra import Penalty
from ...storage.records import stored_estimator
from ..base import ANY_FIT, all_or_nothing
from .arrays import GappyArray
from .estimation import TensorEstimation
from .filling import TensorFill, principal_tucker


def _digest(weights: Floats | None) -> str:
    return "" if weights is None else hashlib.sha256(weights.astype("<f8").tobytes()).hexdigest()


@stored_estimator(**ANY_FIT, model="_fill", tucker="tucker_")
@dataclass(repr=False, eq=False)
class TensorImputer(ListsSuspects, TransformerMixin, TensorEstimation, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fills the gaps in an array, a masked array or an xarray `DataArray`.

    A gap is NaN or a masked cell. Observed cells come back untouched. A slice in which nothing is
    observed gets the mean of the other slices along its mode, and a gap between disconnected
    groups of slices gets the overall mean. Both come with a `FallbackWarning`. A `DataArray` with a
    dimension of time is also modelled as series, which fills a time with nothing observed.

    Complex values are modelled with their real and imaginary parts as one more mode. Intervals,
    `validation_rmse_` and `outliers_` are then of those parts.

    Args:
        penalty: "auto", to learn the spectra; a family to tune on held-out cells ("trace",
            "elastic_net", "berhu" or "ksupport"); or a penalty. A penalty is summed over the
            unfoldings of the data less their mean.
        bounds: `(low, high)` for fills and intervals. Each side is None or a number.
        random_state: Seeds the held-out split.
        loss: "auto" lets the values and held-out cells choose, and leaves out gross errors; under a
            named penalty it is squared error. "squared", "robust", "logistic", "poisson" or a
            `Loss` forces one.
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
        loss_: The loss.
        outliers_: The positions of the cells that were left out as gross errors, one in each row,
            worst first. `outlier_values_` has their values, and `outlier_expected_` the model's.
        result_: Under a penalty, the solver's `Result`, with its `gap_`. Otherwise None.
    """

    max_rank, refit = None, False

    penalty: str | Penalty = "auto"
    bounds: tuple[float | None, float | None] | None = None
    random_state: int | None = 0
    _: KW_ONLY
    loss: str | Loss = "auto"
    mode_weights: ArrayLike | None = None
    tol: float = 1e-4
    max_iter: int | None = None
    device: str = "cpu"

    def fit(self, X: Any, y: Any = None, *, cell_weight: Any = None) -> Self:
        """Learn from the observed cells of `X`. `y` is ignored.

        Args:
            cell_weight: Each cell's precision, such as 1 / sd**2, in the shape of `X`. Zero makes a
                cell a gap.
        """
        array = GappyArray.read_parts(X)
        self._fit(array, array.weights(cell_weight))
        return self

    def fit_transform(self, X: Any, y: Any = None, *, cell_weight: Any = None) -> Any:
        """Call `fit`, then `transform` on the same array."""
        array = GappyArray.read_parts(X)
        self._fit(array, array.weights(cell_weight))
        return self._rebuilt(array.without(self._fill.unobserved), self._fill)

    def transform(self, X: Any, *, cell_weight: Any = None) -> Any:
        """Return `X`, which has the fitted shape, with its gaps filled.

        If its observed cells, or any `cell_weight`, are not the fitted ones, it gets a fit of its
        own, which is not kept.
        """
        return self._rebuilt(*self._read(X, cell_weight))

    def transform_interval(
        self, X: Any, level: float = 0.9, *, cell_weight: Any = None
    ) -> tuple[Any, Any]:
        """Return two arrays, between which a gap's true value lies with probability `level`.

        An observed cell has its own value in both.
        """
        level, (array, fill) = checks.level(level), self._read(X, cell_weight)
        low, high = map(
            array.rebuilt, fill.interval_ends(self._bounds(), array.numbers.dtype, level)
        )
        return low, high

    def is_determined(self, X: Any) -> Any:
        """Say for each cell of `X` whether it is observed or modelled, and not given a mean."""
        check_is_fitted(self)
        return GappyArray.read_parts(X).determined(self._fill.time_mode)

    @property
    def ranks_(self) -> tuple[int, ...]:
        return self.tucker_.ranks

    @property
    def rank_(self) -> int:
        return self.tucker_.rank

    @property
    def model_(self) -> str:
        return self._fill.description + loss_in_words(self.loss_, len(self.outlier_values_))

    @property
    def loss_(self) -> Loss:
        return self._fill.loss

    @property
    def _suspects(self) -> Suspects:
        return self._fill.suspects or Suspects.none(self._fill.values.ndim)

    @property
    def gap_(self) -> float | None:
        return getattr(self.result_, "gap", None)

    @property
    def converged_(self) -> bool:
        return self._fill.converged

    @property
    def n_iter_(self) -> int:
        return self._fill.n_iter

    def _rebuilt(self, array: GappyArray, fill: TensorFill) -> Any:
        return array.rebuilt(fill.restored(self._bounds(), array.numbers.dtype))

    def _read(self, X: Any, cell_weight: Any) -> tuple[GappyArray, TensorFill]:
        check_is_fitted(self)
        array = GappyArray.read_parts(X)
        if array.shape != self.tucker_.shape:
            raise ValueError(
                f"X has shape {array.shape}, but the fit was to {self.tucker_.shape}; use "
                "fit_transform"
            )
        weights, fill = array.weights(cell_weight), self._fill
        has_same_weights = weights is None or _digest(weights) == fill.weights_fingerprint
        if has_same_weights and array.fingerprint() == fill.fingerprint:
            (array := array.without(fill.unobserved)).warn_of_fallbacks(fill.time_mode)
            return array, fill
        other = clone(self)
        other._fit(array, weights)
        return array.without(other._fill.unobserved), other._fill

    def _check_settings(self, array: GappyArray) -> None:
        family = self._family()
        if self._is_mirror:
            raise ValueError(f"{self.penalty} is a mirror map, which applies only to matrices")
        if family == "auto" and self.mode_weights is not None:
            raise ValueError(
                'mode_weights weigh a penalty, and "auto" has none; name a family, as in '
                'penalty="trace"'
            )
        checked_weights(self.mode_weights, len(array.shape))
        if np.isfinite(self._bounds()).any() and array.is_complex:
            raise ValueError("bounds apply to real values, but X is complex")
        if array.is_complex and self._forced_loss is not None:
            self._forced_loss.check_complex("X is complex")

    def _fit(self, given: GappyArray, weights: Floats | None) -> None:
        self._check_settings(given)
        zeros = np.empty(0, int) if weights is None else np.flatnonzero(given.seen & (weights == 0))
        array = given.without(zeros)
        if (loss := self._forced_loss) not in (None, SQUARED):
            loss.check_values(np.where(array.seen, array.numbers, np.nan), "X")
        with all_or_nothing(self), serial_blas():
            fill, self.validation_rmse_ = self._fit_fill(array, weights)
            digests = given.fingerprint(), _digest(weights)
            self._fill = replace(
                fill, fingerprint=digests[0], weights_fingerprint=digests[1], unobserved=zeros
            )
            filled = self._fill.restored(self._bounds(), array.numbers.dtype)
            trusted = array.without(
                np.ravel_multi_index(tuple(self.outliers_.T), filled.shape)
            ).seen
            np.copyto(filled, array.numbers, where=trusted)
            # Only the observed cells carry noise into the filled array.
            noise = (self.validation_rmse_ or 0.0) * math.sqrt(array.seen.mean())
            self.tucker_ = principal_tucker(
                array.joined(filled), noise * 2 ** (array.is_complex / 2)
            )
        array.warn_of_fallbacks(fill.time_mode)
        self._warn_if_unsettled("steps", "max_iter")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def check_shapes(self) -> None:
        super().check_shapes()
        self._fill.check_shapes(self.tucker_.shape + (2,) * np.iscomplexobj(self.tucker_.core))
