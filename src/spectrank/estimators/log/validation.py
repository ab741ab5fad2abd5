"""Fitting the learned default with entries held out, to calibrate it and to set it a rival."""

import logging
import math
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...operators.terms.observed import Cells, Observed
from ...solvers.learned.rank_selection import SMALL, Effort, Learned
from ...solvers.learned.variational import Start
from ...storage.checkpoints import stage
from ..penalised.row_ridge import thinness
from ..penalised.trials import clearly_lower
from ..penalised.tuning import Choice
from ..selection.calibration import Calibration
from .biases import Biases
from .factor_posterior import LearnedLog, Sides, learn_log
from .folds import folds

_logger = logging.getLogger(__name__)

_MOST_FOLDS = 3


class Problem(NamedTuple):
    """If `learned`, the biases are only a start. Otherwise they are fixed."""

    log: Observed
    biases: Biases
    learned: bool
    features: Sides

    @property
    def offsets(self) -> Biases:
        if not self.learned:
            return self.biases
        return Biases.zeros(self.log.shape)._replace(mean=self.biases.mean)

    def unit(self) -> float:
        """The size of what the factors must explain."""
        return math.sqrt(self.offsets.squares(self.log) / self.log.size) or 1.0

    def fit(self, start: Start | None, effort: Effort) -> tuple[LearnedLog, Learned, float]:
        """The model, how it was reached, and the unit that it works in."""
        offsets, unit = self.offsets, self.unit()
        scaled = self.log.valued(lambda cells: offsets.misses(cells) / unit)
        first = Biases(0.0, self.biases.rows / unit, self.biases.cols / unit, self.biases.shrinkage)
        origin = start or (first if self.learned else None)
        return *learn_log(scaled, origin, self.features, effort), unit


class Validation(NamedTuple):
    """Of the learned model on held-out entries, in the data's units."""

    squares: Floats
    clipped_squares: Floats
    """With the predictions held within the ends of the scale."""
    doubts: Floats
    start: Start | None
    doubtful: bool
    """Whether a convex penalty stands a chance against it."""

    def loses_to(self, rival: Choice) -> bool:
        count = len(self.squares)
        return rival.squares is None or clearly_lower(rival.squares[:count], self.squares)


def validate(problem: Problem, ends: tuple[float, float], effort: Effort) -> Validation:
    scores, start, doubtful = np.empty((0, 4)), None, problem.log.size < SMALL
    for seen, held in islice(folds(problem.log, effort.seed), _MOST_FOLDS):
        _logger.info("learning from %d values, with the rest held out", seen.size)
        own, reached, cramped = stage("fold", partial(_tried, problem, seen, held, ends, effort))
        scores, start = np.vstack([scores, own]), start or reached
        doubtful = doubtful or cramped or not start.rank
        _logger.info("learning: held-out RMSE %.4g", math.sqrt(own[:, 0].mean()))
    return Validation(scores[:, 0], scores[:, 1], scores[:, 2:], start, doubtful)


def _tried(
    problem: Problem, seen: Observed, held: Observed, ends: tuple[float, float], effort: Effort
) -> tuple[Floats, Start, bool]:
    fold = problem._replace(log=seen, biases=problem.biases.refitted(seen))
    (model, learned, unit), offsets = fold.fit(None, effort), fold.offsets

    def scores(cells: Cells) -> Floats:
        rows, cols, answers = cells
        predictions = offsets.at(rows, cols) + unit * model.values(rows, cols)
        misses = predictions - answers, np.clip(predictions, *ends) - answers
        return np.column_stack([*np.square(misses), model.doubts(rows, cols) * unit**2])

    return held.listed(scores), learned.state.position(), learned.cramped


def residual_calibration(log: Observed, squares: Floats, seed: int) -> Calibration:
    """For a penalty, from its held-out squared errors and the counts of their ids."""
    parts = [held.listed(partial(_thinness, *seen.counts)) for seen, held in folds(log, seed)]
    return Calibration.learn(np.concatenate([np.empty((0, 3)), *parts]), squares)


def _thinness(row_counts: Integers, col_counts: Integers, cells: Cells) -> Floats:
    return thinness(row_counts[cells.rows], col_counts[cells.cols])
