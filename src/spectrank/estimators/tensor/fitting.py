"""From a tensor with no empty slice to a fill, its error scales and its held-out predictions."""

from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...errors import logger
from ...kernels.modes import along
from ...solvers.options import FitOptions
from ...solvers.tensor.learner import TrainingTensor
from ..columns.bounds import support_limits
from ..selection import Calibration, HeldOut, find_runs, tensor_folds
from .error_scales import error_scales, weighted_mean
from .learning import FitSummary, WeightedFills, learn_tensor
from .scaling import Scaling

_ROUNDING = 3e-6  # Of the data's standard deviation: about what the learners resolve in float32.
_FEWEST_HELD_OUT = 10  # In a slice. With fewer, its error is too uncertain to judge.
# A slice with a tenth of the tensor's standard deviation has a hundredth of the say in its loss. It
# is swamped if its error is also clearly above its own standard deviation.
_FAINT, _SWAMPED = 0.1, 1.2


class ScaledFill(NamedTuple):
    """A tensor's fill and the scale of its error in each cell, both after `scaling`."""

    values: Floats
    error_scales: Floats
    scaling: Scaling
    calibration: Calibration
    held_out: HeldOut
    """This is in the data's units."""
    summary: FitSummary


class TensorProblem:
    """A tensor with no empty slice, and what every fit to it shares.

    Attributes:
        numbers, seen: The values, and where they are observed.
        limits: The support limits of the values, or infinities.
        cells: The held-out cells of all the `folds` in turn, as positions in `numbers.ravel()`.
    """

    def __init__(self, numbers: Floats, seen: Mask, seed: int) -> None:
        self.numbers, self.seen, self.runs = numbers, seen, find_runs(seen)
        self.scaling, self.limits = Scaling.fit(numbers, seen), support_limits(numbers[seen])
        self.folds = tensor_folds(seen, self.runs, seed)
        self.cells = np.concatenate([np.empty(0, np.intp), *(f.held_out for f in self.folds)])
        self._actual = numbers.take(self.cells).astype(float)

    def averaged(self, fills: WeightedFills, scaling: Scaling, values: Floats) -> ScaledFill:
        """Average and calibrate the `fills`, which like the observed `values` are scaled."""
        centre, scale = scaling.at(self.cells, values.shape)
        predicted = centre + scale * weighted_mean(fills.weights, fills.held_out)
        held_out = HeldOut(self._actual, predicted.clip(*self.limits))
        fill, unit = weighted_mean(fills.weights, fills.fills), np.where(scale, scale, 1)
        floor = float(values.min())
        scales, calibration = error_scales(
            fills, fill, held_out, unit, self.cells, floor, self.runs
        )
        scales += _ROUNDING
        np.copyto(fill, values, where=self.seen)
        return ScaledFill(fill, scales, scaling, calibration, held_out, fills.summary)

    def learned(self, options: FitOptions) -> ScaledFill:
        """Fit the default. Slices that others swamp, as when units differ, get a second fit."""
        first = self._learned_after(self.scaling, options)
        if (mode := self._swamped_mode(first)) is None:
            return first
        logger.info("learning again, with the slices of one mode standardised")
        second = self._learned_after(Scaling.fit(self.numbers, self.seen, mode), options)
        return self._better_slices(first, second, mode)

    def _learned_after(self, scaling: Scaling, options: FitOptions) -> ScaledFill:
        values = scaling.standardised(scaling.centred(self.numbers, self.seen))
        fills = learn_tensor(TrainingTensor(values, self.seen, self.runs), self.folds, options)
        return self.averaged(fills, scaling, values)

    def _swamped_mode(self, fit: ScaledFill) -> int | None:
        """Return the mode with a faint slice that its own mean would fill better by the most."""
        squares, margins = fit.held_out.squared_errors, np.zeros(self.seen.ndim)
        for mode, slices in enumerate(np.unravel_index(self.cells, self.seen.shape)):
            deviations = Scaling.fit(self.numbers, self.seen, mode).scale.ravel()
            counts = np.bincount(slices, minlength=len(deviations))
            faint = (deviations > 0) & (deviations < _FAINT * self.scaling.scale.item())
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
        scale = np.where(chosen, second.scaling.scale, first.scaling.scale)
        values = np.where(chosen, second.values, first.values) * scale
        values += np.where(chosen, second.scaling.centre, first.scaling.centre)
        widening = second.calibration.quantile(0.9) / (first.calibration.quantile(0.9) or 1.0)
        scales = np.where(chosen, widening * second.error_scales, first.error_scales) * scale
        a, b = first.summary, second.summary
        words = f"{a.description}; for {better.sum():,} slices on their own scale, {b.description}"
        summary = FitSummary(words, a.n_iter + b.n_iter, a.converged and b.converged)
        held_out = HeldOut(old.actual, np.where(better[slices], new.predicted, old.predicted))
        unscaled = Scaling(np.zeros(1), np.ones(1))
        return ScaledFill(values, scales, unscaled, first.calibration, held_out, summary)
