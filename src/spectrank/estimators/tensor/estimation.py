"""The routes from a tensor's numbers to its fill: learned or penalised, less any suspects."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...checks import Floats, Mask
from ...distributions.discrete import strictly_inside
from ...losses import SQUARED, Likelihood
from ...selection.likelihoods import dispersion_under
from ...selection.outliers import fit_without_outliers
from ...selection.suspects import Suspects, is_unexplained
from ...solvers.options import FitOptions
from ...solvers.tensor.path import checked_weights
from ...tables.bounds import parse_bounds
from ..base import LEARNED, SpectralEstimator
from .arrays import GappyArray
from .filling import TensorFill
from .fitting import ScaledFill, TensorProblem
from .in_time import blend_in_time, find_time_mode
from .log_scale import amounts_of, on_log_scale
from .penalised import fit_penalised
from .screening import find_ill_fitted, has_scale, implausible, sparing_slices

_LINK_MARGIN = 0.01  # Of a Gaussian model's margin. It keeps float32's rounding inside the support.


class TensorEstimation(SpectralEstimator):
    """The methods of `TensorImputer` that fit its array."""

    bounds: tuple[float | None, float | None] | None
    mode_weights: ArrayLike | None

    def _bounds(self) -> tuple[float, float]:
        low, high = parse_bounds(self.bounds, 1)
        return float(low[0]), float(high[0])

    def _fit_without_outliers(
        self, array: GappyArray, weights: Floats | None
    ) -> tuple[TensorProblem, ScaledFill, Mask]:
        """Fit the occupied slices without any suspects. Also mark those that are merely extreme."""
        options = self._options()
        numbers, seen = array.inner(array.numbers), array.inner(array.seen)
        if weights is not None:
            weights = array.inner(np.where(array.seen, weights, weights.max()))
        extreme = np.zeros(seen.shape, bool)
        if self._seeks_suspects:
            extreme = sparing_slices(implausible(numbers, seen), seen)
        whole = TensorProblem(numbers, seen & ~extreme, options.seed, weights)

        def fit(rest: TensorProblem | None) -> ScaledFill:
            return self._fit_once(rest or whole, array, options)

        def search(first: ScaledFill | None) -> TensorProblem | None:
            is_gaussian = first is None or first.loss == SQUARED
            if not (self._seeks_suspects and is_gaussian and has_scale(numbers, seen)):
                return None
            first = first or whole.gaussian(options)
            marks = find_ill_fitted(whole, first, options, insist=self._must_be_robust)
            return None if marks is None else whole.without(marks)

        # The search starts from a learned fit, so only a penalised one is worth skipping.
        search_first = self._must_be_robust and not self._learns()
        fill, rest = fit_without_outliers(fit, search, search_first=search_first)
        return rest or whole, fill, extreme

    def _fit_once(
        self, problem: TensorProblem, array: GappyArray, options: FitOptions
    ) -> ScaledFill:
        if self._learns():
            self.penalty_, self.result_ = LEARNED, None
            return problem.learned(self._forced_loss, options)
        family, weights = self._family(), self._inner_weights(array)
        penalty: Any = "trace" if family == "auto" else family or self.penalty
        loss = self._forced_loss or SQUARED
        self.penalty_, self.result_, fit = fit_penalised(problem, penalty, loss, weights, options)
        return fit

    def _fit_fill(
        self, array: GappyArray, weights: Floats | None
    ) -> tuple[TensorFill, float | None]:
        problem, fit, extreme = self._fit_without_outliers(array, weights)
        limits = problem.limits
        origin = None
        if self._learns() and fit.loss == SQUARED:
            amounts = amounts_of(problem)
            if (logged := on_log_scale(problem, fit, amounts, self._options())) is not None:
                fit, origin = logged, amounts.origins.item()
            (kind,) = amounts.settled(np.array([logged is not None]))
            limits = (
                max(limits[0], kind.floor(float(problem.numbers[problem.seen].min()))),
                limits[1],
            )
        values, error_scales = array.outer(fit.values, fit.error_scales)
        if isinstance(fit.loss, Likelihood):
            inside = strictly_inside(
                fit.loss, problem.scaling.means.item(), int(problem.seen.sum())
            )
            limits = inside[0] * _LINK_MARGIN, 1 - (1 - inside[1]) * _LINK_MARGIN
        fill = TensorFill(
            values=values,
            error_scales=error_scales,
            centre=fit.scaling.means.item(),
            scale=fit.scaling.scales.item(),
            limits=limits,
            calibration=fit.calibration,
            fingerprint="",
            loss=fit.loss,
            dispersion=dispersion_under(fit.loss, fit.held_out),
            origin=origin,
            **fit.summary._asdict(),
        )
        fill.hold_to_limits()
        if array.disconnected is not None:
            fill.fall_back(array.disconnected, problem.numbers[problem.seen])
        if (left_out := array.inner(array.seen) & ~problem.seen).any():
            cells = array.inner(np.arange(values.size).reshape(values.shape))[left_out]
            observed = problem.numbers[left_out].astype(float)
            median = np.median(problem.numbers[problem.seen])
            expected = fill.restored(self._bounds(), np.dtype(float)).take(cells)
            kept = ~extreme[left_out] | is_unexplained(observed, expected, float(median))
            places = np.column_stack(np.unravel_index(cells[kept], values.shape))
            fill = replace(
                fill, suspects=Suspects.of(places, observed[kept], expected[kept], np.ones(1))
            )
        held_out = fit.held_out
        mode = find_time_mode(array)
        if mode is not None and self._learns() and fit.loss == SQUARED and len(held_out):
            cells = array.inner(np.arange(values.size).reshape(values.shape)).take(problem.cells)
            fill, held_out = blend_in_time(
                fill, array, weights, mode, cells, held_out, self._seed()
            )
        return fill, held_out.clipped(*self._bounds()).rmse

    def _inner_weights(self, array: GappyArray) -> Floats:
        given = checked_weights(self.mode_weights, len(array.shape))
        weights = np.append(given, 0)[array.varying_modes]  # The parts of a complex value get none.
        if not weights.any():
            raise ValueError("mode_weights must be above 0 for a mode that has several slices")
        return weights if len(weights) > 1 else np.append(weights, 0)
