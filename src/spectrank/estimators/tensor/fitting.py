"""From a tensor with no empty slice to a fill, its error scales and its held-out predictions."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...kernels.modes import along
from ...solvers.tensor.learner import Clumps, Observed
from ..columns.bounds import hard_ends
from ..penalised.trials import clearly_lower
from ..selection.calibration import Calibration
from .folds import Fold, Mask, find_clumps, make_folds
from .learning import Ensemble, Report, learn_tensor
from .spread import averaged, error_scales
from .units import Units

_logger = logging.getLogger(__name__)

_ROUNDING = 3e-6  # Of the data's spread: about what the learners resolve in float32.
_FEWEST_HELD = 10  # In a slice, for its error to be judged.
_FAINT, _DROWNED = 0.1, 1.2  # A slice's spread over the tensor's, and its error over its spread.


class Fit(NamedTuple):
    """A cell's fill is `centre + scale * values`, and its error is about `scale * spread`."""

    values: Floats
    spread: Floats
    units: Units
    calibration: Calibration
    guesses: Floats
    """Of the held-out cells, in the data's units."""
    report: Report


@dataclass(frozen=True, eq=False)
class Task:
    numbers: Floats
    seen: Mask
    seed: int
    units: Units
    ends: tuple[float, float]
    clumps: Clumps
    folds: list[Fold]
    cells: Integers
    """The held-out ones, fold by fold."""

    @classmethod
    def of(cls, numbers: Floats, seen: Mask, seed: int) -> "Task":
        units, ends, clumps = Units.of(numbers, seen), hard_ends(numbers[seen]), find_clumps(seen)
        folds = make_folds(seen, clumps, seed)
        cells = np.concatenate([np.empty(0, np.intp), *(fold.held for fold in folds)])
        return cls(numbers, seen, seed, units, ends, clumps, folds, cells)

    @property
    def answers(self) -> Floats:
        return self.numbers.take(self.cells).astype(float)

    def standardised(self, units: Units) -> Floats:
        return units.standardised(units.centred(self.numbers, self.seen))

    def blended(self, ensemble: Ensemble, units: Units, values: Floats) -> Fit:
        """`values` are the observed cells in `units`, as the ensemble's fills are."""
        weights, fills, held_out, report = ensemble
        here = units.at(self.cells, values.shape)
        guesses = np.clip(here.centre + here.scale * averaged(weights, held_out), *self.ends)
        squares = np.square(here.standardised(guesses - self.answers), dtype=float)
        fill, floor = averaged(weights, fills), float(values.min())
        spread, calibration = error_scales(
            weights, fills, fill, held_out, squares, self.cells, floor
        )
        spread += _ROUNDING
        np.copyto(fill, values, where=self.seen)
        return Fit(fill, spread, units, calibration, guesses, report)

    def learned(self, max_iter: int | None, device: str) -> Fit:
        """Slices that the others drown, as when units differ, get a fit on an equal scale."""
        first = self._learned_in(self.units, max_iter, device)
        if (mode := self._drowning_mode(first)) is None:
            return first
        _logger.info("learning again, with the slices of one mode standardised")
        second = self._learned_in(Units.of(self.numbers, self.seen, mode), max_iter, device)
        return self._better_slices(first, second, mode)

    def _learned_in(self, units: Units, max_iter: int | None, device: str) -> Fit:
        data = Observed(self.standardised(units), self.seen, self.clumps)
        ensemble = learn_tensor(data, self.folds, self.seed, max_iter, device)
        return self.blended(ensemble, units, data.values)

    def _drowning_mode(self, fit: Fit) -> int | None:
        """The mode with a faint slice that its own mean would fill better, by the widest margin."""
        squares, margins = np.square(fit.guesses - self.answers), np.zeros(self.seen.ndim)
        for mode, slices in enumerate(np.unravel_index(self.cells, self.seen.shape)):
            spreads = Units.of(self.numbers, self.seen, mode).scale.ravel()
            counts = np.bincount(slices, minlength=len(spreads))
            faint = (spreads > 0) & (spreads < _FAINT * self.units.scale.item())
            if (judged := faint & (counts >= _FEWEST_HELD)).any():
                errors = np.bincount(slices, squares, len(spreads))[judged] / counts[judged]
                margins[mode] = np.max(np.sqrt(errors) / spreads[judged])
        return int(margins.argmax()) if margins.max() > _DROWNED else None

    def _better_slices(self, first: Fit, second: Fit, mode: int) -> Fit:
        """The first fit, but the second in the slices where that is clearly better."""
        slices = np.unravel_index(self.cells, self.seen.shape)[mode]
        old, new = (np.square(fit.guesses - self.answers) for fit in (first, second))
        better = np.zeros(self.seen.shape[mode], bool)
        for at in np.flatnonzero(np.bincount(slices) >= _FEWEST_HELD):
            better[at] = clearly_lower(new[slices == at], old[slices == at])
        if not better.any():
            return first
        chosen = along(better, mode, self.seen)
        centre, scale = (
            np.where(chosen, *pair) for pair in zip(second.units, first.units, strict=True)
        )
        values = np.where(chosen, second.values, first.values) * scale
        values += centre
        widening = second.calibration.reach(0.9) / (first.calibration.reach(0.9) or 1.0)
        spread = np.where(chosen, widening * second.spread, first.spread) * scale
        words, steps, converged = second.report
        report = Report(
            f"{first.report.description}; for {better.sum():,} slices on their own scale, {words}",
            first.report.steps + steps,
            first.report.converged and converged,
        )
        guesses = np.where(better[slices], second.guesses, first.guesses)
        return Fit(
            values, spread, Units(np.zeros(1), np.ones(1)), first.calibration, guesses, report
        )
