"""Fitting candidate models to a table with some cells hidden, and scoring them there."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...kernels.devices import device_namespace
from ...kernels.sparse import by_row_and_column
from ...solvers.learned.mixture import Mixture, Shrinkage, learning
from ...solvers.learned.rank_selection import Effort, Learned, learn_factors
from ...solvers.learned.variational import Start
from .candidates import FactorFill, Member, MixtureFill, Views
from .normalising import Warp

_logger = logging.getLogger(__name__)

_FIRST_PULL, _PULL_RATIO, _LEAST_PULL = 0.3, 0.3, 1e-11  # To the identity, over the rows.
_PATH_STEPS, _MOST_PATH_STEPS, _MIXTURE_STEPS = 3, 30, 8
_MOST_PATIENCE = 6
_GAIN = 0.995
_FREEDOM = 5.0
_POOLING = 0.15  # Rows' worth for each column.
_ROWS_EACH, _MOST_COMPONENTS, _MOST_INVERSION = 8, 64, 1 << 27


class Fold(NamedTuple):
    views: Views
    """With NaN at the held-out cells too."""
    rows: Integers
    cols: Integers
    answers: Floats
    emphasis: Floats
    """The factor on each cell's error, so that columns count alike however many gaps they have."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One kind of model, fitted on each fold."""

    members: list[Member]
    moments: Floats
    """The means and variances at all the held-out cells."""
    error: float
    shrinkage: Shrinkage | None = None
    start: Start | None = None


def patience(table: Floats) -> int:
    """A factor on the steps of EM, each of which corrects a column by its observed share."""
    least_share = max(np.count_nonzero(~np.isnan(table), axis=0).min(), 1) / len(table)
    return min(math.ceil(0.5 / least_share), _MOST_PATIENCE)


def _scored(members: list[Member], folds: list[Fold]) -> Trial:
    pairs = zip(members, folds, strict=True)
    moments = np.hstack([member.moments(f.views, True)[:, f.rows, f.cols] for member, f in pairs])
    answers, emphasis = np.hstack([(fold.answers, fold.emphasis) for fold in folds])
    error = float(np.mean(((moments[0] - answers) * emphasis) ** 2))
    _logger.info("trying %s: held-out RMSE %.4g", members[0].name, math.sqrt(error))
    return Trial(members, moments, error)


class MixtureTrials:
    def __init__(self, folds: list[Fold], warp: Warp | None, seed: int) -> None:
        self._folds, self._warp, self._seed = folds, warp, seed
        self._rows = [fold.views.after(warp) for fold in folds]
        self._count, self._columns = folds[0].views.table.shape
        self._patience = patience(folds[0].views.table)

    def _trial(self, mixtures: list[Mixture], shrinkage: Shrinkage) -> Trial:
        members: list[Member] = [MixtureFill(mixture, self._warp) for mixture in mixtures]
        return replace(_scored(members, self._folds), shrinkage=shrinkage)

    def _advanced(self, mixtures: list[Mixture], shrinkage: Shrinkage) -> list[Mixture]:
        return [
            _after(learning([rows], mixture, shrinkage), _PATH_STEPS * self._patience)
            for rows, mixture in zip(self._rows, mixtures, strict=True)
        ]

    def _gaussian(self) -> tuple[Trial, list[Mixture], float]:
        """Weaken the pull to the identity for as long as the held-out error falls."""
        mixtures = [Mixture.independent(self._columns)] * len(self._folds)
        pull, best = max(_FIRST_PULL * self._count, self._columns), None
        for _ in range(_MOST_PATH_STEPS):
            mixtures = self._advanced(mixtures, Shrinkage(pull))
            trial = self._trial(mixtures, Shrinkage(pull))
            lowest = math.inf if best is None else best[0].error
            if best is None or trial.error < lowest:
                best = trial, mixtures, pull
            if trial.error > _GAIN * lowest:
                break
            pull = max(pull * _PULL_RATIO, _LEAST_PULL * self._count)
        assert best is not None
        return best

    def _split(self, at: int, whole: Mixture, count: int, shrinkage: Shrinkage) -> Mixture:
        """A mixture that starts from the rows nearest each of `count` scattered ones."""
        from sklearn.cluster import kmeans_plusplus  # Slow to import, and only this needs it.

        rows, seed = self._rows[at], np.random.SeedSequence([self._seed, at, count])
        filled = np.tanh(whole.moments(rows, False)[0][rows.order] / 3)  # No seeds at outliers.
        centres = kmeans_plusplus(filled, count, random_state=seed.generate_state(1)[0])[0]
        nearness = centres @ filled.T - np.sum(centres**2, axis=1)[:, None] / 2
        same = np.zeros(count, int)
        start = Mixture(
            np.ones(count) / count, whole.centres[same], whole.covariances[same], _FREEDOM
        )
        return _after(learning([rows], start, shrinkage, [nearness]), _MIXTURE_STEPS)

    def __iter__(self) -> Iterator[Trial]:
        """A Gaussian, a Student distribution, then larger mixtures until two bring no gain."""
        trial, mixtures, pull = self._gaussian()
        yield trial
        lowest, idle, count = trial.error, 0, 2
        shrinkage = Shrinkage(pull, _POOLING * self._columns + 1)
        mixtures = [replace(mixture, freedom=_FREEDOM) for mixture in mixtures]
        mixtures = self._advanced(mixtures, shrinkage)
        yield self._trial(mixtures, shrinkage)
        most = min(_MOST_COMPONENTS, _MOST_INVERSION / self._columns**3)
        most = min(most, self._count / max(_ROWS_EACH, self._columns / 2))
        while count <= most and idle < 2:
            split = [self._split(at, one, count, shrinkage) for at, one in enumerate(mixtures)]
            yield (trial := self._trial(split, shrinkage))
            idle = 0 if trial.error < _GAIN * lowest else idle + 1
            lowest, count = min(lowest, trial.error), 2 * count


def _after(steps: Iterator[tuple[Mixture, float]], count: int) -> Mixture:
    return next(islice(steps, count - 1, None))[0]


def fit_factors(table: Floats, start: Start | None, effort: Effort) -> tuple[FactorFill, Learned]:
    rows, cols = np.nonzero(~np.isnan(table))
    shape, xp = (len(table), table.shape[1]), device_namespace(effort.device)
    entries = by_row_and_column(rows, cols, table[rows, cols], shape, xp=xp)
    start = start or Start.of_biases((None, np.zeros(table.shape[1])), 1.0, entries, ([], []))
    learned = learn_factors(entries, ([], []), start, effort)
    state = learned.state
    fill = FactorFill(state.cols.beliefs(), state.rows.prior, state.rows.freedom, state.noise)
    return fill, learned


def factor_trial(folds: list[Fold], effort: Effort) -> Trial:
    fills, fits = zip(*(fit_factors(fold.views.table, None, effort) for fold in folds), strict=True)
    return replace(_scored(list(fills), folds), start=fits[0].state.position())
