"""From a tensor with no empty slice to a fill, its error scales and its held-out predictions."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...distributions.marginal import Standardisation
from ...errors import logger
from ...kernels.modes import along
from ...losses import SQUARED, Likelihood, Logistic, Loss, Poisson
from ...selection import Calibration, HeldOut, find_runs, tensor_folds
from ...selection.likelihoods import possible_likelihood_of, try_likelihood
from ...solvers.options import FitOptions
from ...solvers.tensor.learner import TrainingTensor
from ...tables.bounds import support_limits
from .error_scales import error_scales, weighted_mean
from .learning import FitSummary, WeightedFills, learn_tensor
from .scaling import measure_scaling, scaling_at, standardise_seen

_ROUNDING = 3e-6  # Of the data's standard deviation: about what the learners resolve in float32.
_FEWEST_HELD_OUT = 10  # In a slice. With fewer, its error is too uncertain to judge.
# A slice with a tenth of the tensor's standard deviation has a hundredth of the say in its loss. It
# is swamped if its error is also clearly above its own standard deviation.
_FAINT, _SWAMPED = 0.1, 1.2
_LARGE_COUNT, _UNDER_DISPERSED = 20, 0.5  # The second is a variance over the mean.
_FULL_WEIGHT = 0.9  # Cells above this quantile count in full, or too few would to set the pace.
_LINK_REFERENCE = 4.0  # Likewise for a precision this many times that of the mean.
_SHARED_ERROR = 2.0  # Times the variance of a cell that counts in full.


class ScaledFill(NamedTuple):
    """A tensor's fill and the scale of its error in each cell, both after `scaling`."""

    values: Floats
    error_scales: Floats
    scaling: Standardisation
    calibration: Calibration
    held_out: HeldOut
    """This is in the data's units."""
    summary: FitSummary
    loss: Loss = SQUARED


class TensorProblem:
    """A tensor with no empty slice, and what every fit to it shares.

    Attributes:
        numbers, seen: The values, and where they are observed.
        weights: Any precisions of the values, which are positive even in the gaps.
        limits: The support limits of the values, or infinities.
        cells: The held-out cells of all the `folds` in turn, as positions in `numbers.ravel()`.
    """

    def __init__(
        self, numbers: Floats, seen: Mask, seed: int, weights: Floats | None = None
    ) -> None:
        self.weights, self.seen, self.runs = weights, seen, find_runs(seen)
        self._seed = seed
        self.folds = tensor_folds(seen, self.runs, seed)
        self.cells = np.concatenate([np.empty(0, np.intp), *(f.held_out for f in self.folds)])
        self._hold(numbers)

    def _hold(self, numbers: Floats) -> None:
        self.numbers, self._actual = numbers, numbers.take(self.cells).astype(float)
        self.scaling = measure_scaling(numbers, self.seen)
        self.limits = support_limits(numbers[self.seen])

    def holding(self, numbers: Floats) -> "TensorProblem":
        """Return the problem with other values in the same cells and folds."""
        (twin := copy(self))._hold(numbers)
        return twin

    def without(self, cells: Mask) -> "TensorProblem":
        """Return the problem with gaps at these `cells` too, and folds of its own."""
        return TensorProblem(self.numbers, self.seen & ~cells, self._seed, self.weights)

    def averaged(
        self, fills: WeightedFills, scaling: Standardisation, values: Floats
    ) -> ScaledFill:
        """Average and calibrate the `fills`, which like the observed `values` are scaled."""
        at_cells = scaling_at(scaling, self.cells, values.shape)
        predicted = at_cells.means + at_cells.scales * weighted_mean(fills.weights, fills.held_out)
        weights = None if self.weights is None else self.weights.take(self.cells)
        held_out = HeldOut(self._actual, predicted.clip(*self.limits), weights=weights)
        fill = weighted_mean(fills.weights, fills.fills)
        floor = float(values.min())
        scales, calibration = error_scales(
            fills, fill, held_out, at_cells.units, self.cells, floor, self.runs
        )
        scales += _ROUNDING
        np.copyto(fill, values, where=self.seen)
        return ScaledFill(fill, scales, scaling, calibration, held_out, fills.summary)

    def learned(self, loss: Loss | None, options: FitOptions) -> ScaledFill:
        """Fit the default under `loss` or, for None, under whichever held-out cells prefer."""
        if isinstance(loss, Likelihood):
            return self._linked(loss, options)
        plain = self.gaussian(options)
        if loss is not None:
            return plain

        def attempt(likelihood: Likelihood, _: int) -> tuple[ScaledFill, HeldOut, float]:
            fit = self._linked(likelihood, options)
            return fit, fit.held_out, 0.0

        possible = self._possible_likelihood(plain.held_out)
        trial = try_likelihood(possible, plain.held_out, attempt)
        if trial is not None and not trial.loses_to(plain.held_out):
            return trial.fit
        # Whichever model predicts zeros and ones, its fills are probabilities.
        return plain._replace(loss=possible) if isinstance(possible, Logistic) else plain

    def _possible_likelihood(self, gaussian: HeldOut) -> Likelihood | None:
        """Return the likelihood that is worth trying against a Gaussian model with these errors."""
        values = self.numbers[self.seen].astype(float)
        possible = possible_likelihood_of(values)
        if not isinstance(possible, Poisson) or not len(gaussian):
            return possible
        # The learner of roots serves large counts, and errors below Poisson's are not counts'.
        are_large = np.median(values) >= _LARGE_COUNT
        vary_too_little = gaussian.squared_errors.mean() < _UNDER_DISPERSED * values.mean()
        return None if are_large or vary_too_little else possible

    def link_centre(self, loss: Likelihood) -> float:
        """Return the values' mean, on the scale of the link."""
        weights = None if self.weights is None else self.weights[self.seen]
        mean = np.average(self.numbers[self.seen].astype(float), weights=weights)
        return float(loss.link(loss.interior(mean)))

    def from_means(self, fills: WeightedFills, loss: Loss) -> ScaledFill:
        """Return `averaged` for fills that are in the data's units."""
        scaling = self.scaling
        at_cells = scaling_at(scaling, self.cells, self.seen.shape)
        fills = fills._replace(
            fills=[scaling.forward(fill).astype(np.float32) for fill in fills.fills],
            held_out=[at_cells.forward(each).astype(np.float32) for each in fills.held_out],
        )
        values = standardise_seen(scaling, self.numbers, self.seen)
        return self.averaged(fills, scaling, values)._replace(loss=loss)

    def _linked(self, loss: Likelihood, options: FitOptions) -> ScaledFill:
        centre, values = np.array([self.link_centre(loss)]), np.where(self.seen, self.numbers, 0)
        weights = np.ones(values.shape) if self.weights is None else self.weights
        typical = loss.hessian(centre, loss.mean(centre))[0] * weights[self.seen].mean()
        precisions = (weights / (_LINK_REFERENCE * typical)).astype(np.float32)
        data = TrainingTensor(
            values.astype(np.float32), self.seen, self.runs, precisions, loss, float(centre[0])
        )
        return self.from_means(learn_tensor(data, self.folds, options), loss)

    def gaussian(self, options: FitOptions) -> ScaledFill:
        """Fit under squared error. Error bars that explain little of the error are tempered."""
        if self.weights is None:
            return self._rescued(None, options)

        def relative(weights: Floats) -> Floats:
            return (weights / np.quantile(weights[self.seen], _FULL_WEIGHT)).astype(np.float32)

        first = self._rescued(precisions := relative(self.weights), options)
        if not first.held_out:
            return first
        components = np.column_stack([np.ones(len(self.cells)), 1 / precisions.take(self.cells)])
        unit = self.scaling.units.item()
        shared, own = Calibration.fit(first.held_out, components, unit).component_weights
        if shared < _SHARED_ERROR * own:
            return first
        second = self._rescued(precisions := relative(1 / (1 / precisions + shared / own)), options)
        judged = partial(replace, weights=precisions.take(self.cells))
        return min(first, second, key=lambda fit: judged(fit.held_out).mse)

    def _rescued(self, precisions: Floats | None, options: FitOptions) -> ScaledFill:
        """Fit once. Slices that others swamp, as when units differ, get a second fit."""
        first = self._learned_after(self.scaling, precisions, options)
        if (mode := self._swamped_mode(first)) is None:
            return first
        logger.info("learning again, with the slices of one mode standardised")
        second = self._learned_after(
            measure_scaling(self.numbers, self.seen, mode), precisions, options
        )
        return self._better_slices(first, second, mode)

    def _learned_after(
        self, scaling: Standardisation, precisions: Floats | None, options: FitOptions
    ) -> ScaledFill:
        values = standardise_seen(scaling, self.numbers, self.seen)
        fills = learn_tensor(
            TrainingTensor(values, self.seen, self.runs, precisions), self.folds, options
        )
        return self.averaged(fills, scaling, values)

    def _swamped_mode(self, fit: ScaledFill) -> int | None:
        """Return the mode with a faint slice that its own mean would fill better by the most."""
        squares, margins = fit.held_out.squared_errors, np.zeros(self.seen.ndim)
        for mode, slices in enumerate(np.unravel_index(self.cells, self.seen.shape)):
            deviations = measure_scaling(self.numbers, self.seen, mode).scales.ravel()
            counts = np.bincount(slices, minlength=len(deviations))
            faint = (deviations > 0) & (deviations < _FAINT * self.scaling.scales.item())
            if (judged := faint & (counts >= _FEWEST_HELD_OUT)).any():
                errors = np.bincount(slices, squares, len(deviations))[judged] / counts[judged]
                margins[mode] = np.max(np.sqrt(errors) / deviations[judged])
        return int(margins.argmax()) if margins.max() > _SWAMPED else None

    def _better_slices(self, first: ScaledFill, second: ScaledFill, mode: int) -> ScaledFill:
        """Return the first fit, but the second in the slices where that is clearly better."""
        slices = np.unravel_index(self.cells, self.seen.shape)[mode]
        old, new, better = first.held_out, second.held_out, np.zeros(self.seen.shape[mode], bool)
        for at in np.flatnonzero(np.bincount(slices) >= _FEWEST_HELD_OUT):
            better[at] = new.take(slices == at).clearly_beats(old.take(slices == at))
        if not better.any():
            return first
        chosen = along(better, mode, self.seen)
        scale = np.where(chosen, second.scaling.scales, first.scaling.scales)
        values = np.where(chosen, second.values, first.values) * scale
        values += np.where(chosen, second.scaling.means, first.scaling.means)
        widening = second.calibration.quantile(0.9) / (first.calibration.quantile(0.9) or 1.0)
        scales = np.where(chosen, widening * second.error_scales, first.error_scales) * scale
        a, b = first.summary, second.summary
        words = f"{a.description}; for {better.sum():,} slices on their own scale, {b.description}"
        summary = FitSummary(words, a.n_iter + b.n_iter, a.converged and b.converged)
        held_out = replace(old, predicted=np.where(better[slices], new.predicted, old.predicted))
        unscaled = Standardisation(np.zeros(1), np.ones(1))
        return ScaledFill(values, scales, unscaled, first.calibration, held_out, summary)
