"""The routes from a tensor's numbers to its fill: learned or penalised, less any suspects."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...checks import Floats, Mask
from ...distributions.discrete import strictly_inside
from ...errors import collected_warnings, warn
from ...losses import SQUARED, Likelihood
from ...selection.likelihoods import likeliest_dispersion
from ...selection.suspects import Suspects, is_unexplained
from ...solvers.options import FitOptions
from ...solvers.tensor.path import checked_weights
from ...tables.bounds import parse_bounds
from ..base import LEARNED, SpectralEstimator
from .arrays import GappyArray
from .filling import TensorFill
from .fitting import ScaledFill, TensorProblem
from .log_scale import amounts_of, on_log_scale
from .penalised import fit_penalised
from .screening import has_scale, ill_fitting, implausible, sparing_slices

_LINK_MARGIN = 0.01  # Of a Gaussian model's margin. It keeps float32's rounding inside the support.


class TensorEstimation(SpectralEstimator):
    """The methods of `TensorImputer` that fit its array."""

    bounds: tuple[float | None, float | None] | None
    mode_weights: ArrayLike | None

    def _bounds(self) -> tuple[float, float]:
        low, high = parse_bounds(self.bounds, 1)
        return float(low[0]), float(high[0])

    def _resisting(
        self, array: GappyArray, weights: Floats | None
    ) -> tuple[TensorProblem, ScaledFill, Mask]:
        """Fit the occupied slices without any suspects. Also mark those that are merely extreme."""
        options, numbers, seen = (
            self._options(),
            array.inner(array.numbers),
            array.inner(array.seen),
        )
        if weights is not None:
            weights = array.inner(np.where(array.seen, weights, weights.max()))
        extreme = np.zeros(seen.shape, bool)
        if self._seeks_suspects:
            extreme = sparing_slices(implausible(numbers, seen), seen)

        def gaussian(kept: Mask) -> tuple[TensorProblem, ScaledFill]:
            part = TensorProblem(numbers, kept, options.seed, weights)
            return part, part.gaussian(options)

        problem, fit = TensorProblem(numbers, seen & ~extreme, options.seed, weights), None
        with collected_warnings() as caught:  # They wait, since this fit may be replaced.
            if self._learns() or not self._must_be_robust:
                fit = self._estimated(problem, array, options)
        if (
            self._seeks_suspects
            and (fit is None or fit.loss == SQUARED)
            and has_scale(numbers, seen)
        ):
            with collected_warnings():
                first = fit or problem.gaussian(options)
                marks = ill_fitting(problem, first, gaussian, self._must_be_robust)
            if marks.any():
                problem, fit = (
                    TensorProblem(numbers, problem.seen & ~marks, options.seed, weights),
                    None,
                )
        if fit is None:
            fit, caught = self._estimated(problem, array, options), []
        for message, category in caught:
            warn(message, category)
        return problem, fit, extreme

    def _estimated(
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

    def _fitted(self, array: GappyArray, weights: Floats | None) -> tuple[TensorFill, float | None]:
        problem, fit, extreme = self._resisting(array, weights)
        limits, dispersion, origin = problem.limits, 0.0, None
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
                fit.loss, problem.scaling.centre.item(), int(problem.seen.sum())
            )
            limits = inside[0] * _LINK_MARGIN, 1 - (1 - inside[1]) * _LINK_MARGIN
            dispersion = likeliest_dispersion(fit.held_out) if math.isinf(limits[1]) else 0.0
        fill = TensorFill(
            values=values,
            error_scales=error_scales,
            centre=fit.scaling.centre.item(),
            scale=fit.scaling.scale.item(),
            limits=limits,
            calibration=fit.calibration,
            fingerprint="",
            loss=fit.loss,
            dispersion=dispersion,
            origin=origin,
            **fit.summary._asdict(),
        )
        fill.hold_to_limits()
        if array.disconnected is not None:
            fill.fall_back(array.disconnected, problem.numbers[problem.seen])
        if (left_out := array.inner(array.seen) & ~problem.seen).any():
            cells = array.inner(np.arange(values.size).reshape(values.shape))[left_out]
            observed, median = (
                problem.numbers[left_out].astype(float),
                np.median(problem.numbers[problem.seen]),
            )
            expected = fill.restored(self._bounds(), np.dtype(float)).take(cells)
            kept = ~extreme[left_out] | is_unexplained(observed, expected, float(median))
            places = np.column_stack(np.unravel_index(cells[kept], values.shape))
            fill = replace(
                fill, suspects=Suspects.of(places, observed[kept], expected[kept], np.ones(1))
            )
        return fill, fit.held_out.clipped(*self._bounds()).rmse

    def _inner_weights(self, array: GappyArray) -> Floats:
        weights = checked_weights(self.mode_weights, array.seen.ndim)[array.varying_modes]
        if not weights.any():
            raise ValueError("mode_weights must be above 0 for a mode that has several slices")
        return weights if len(weights) > 1 else np.append(weights, 0)
