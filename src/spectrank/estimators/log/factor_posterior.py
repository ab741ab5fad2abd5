"""The default for logs: factors, biases and noise under learned priors."""

from dataclasses import dataclass, replace

import numpy as np

from ...checks import Floats, Integers
from ...kernels.arrays import on_host, to_device_of
from ...kernels.sparse import CompressedRows, Pair
from ...operators.terms.observed import Observed
from ...solvers.learned.factor_prior import Basis, Prior
from ...solvers.learned.pattern_features import Pattern
from ...solvers.learned.posterior import Beliefs, Side, folded_in
from ...solvers.learned.rank_selection import Effort, Learned, learn_factors
from ...solvers.learned.variational import Start
from .biases import Biases

_COLD_STEPS = 12

Sides = tuple[Floats, Floats]
"""The side features of the rows and of the columns, with a last line for an unseen id."""


@dataclass(frozen=True, eq=False)
class Design:
    """How one side's entries and side features become the regressors of its prior."""

    pattern: Pattern
    bases: tuple[Basis, Basis]

    @classmethod
    def of(cls, entries: Pair, features: Floats, seed: int) -> tuple["Design", list[Floats]]:
        pattern = Pattern.of(entries, seed)
        given = to_device_of(entries[0].indptr, features[: len(entries[0].indptr) - 1])
        groups = pattern.features(entries[0]), given
        design = cls(pattern, (Basis.of(groups[0]), Basis.of(groups[1])))
        return design, _regressors(design.bases, groups)

    def __call__(self, entries: CompressedRows, features: Floats) -> list[Floats]:
        return _regressors(self.bases, (self.pattern.features(entries), features))


def _regressors(bases: tuple[Basis, Basis], groups: tuple[Floats, Floats]) -> list[Floats]:
    return [basis(group) for basis, group in zip(bases, groups, strict=True) if basis.rotation.size]


@dataclass(frozen=True, eq=False)
class LearnedSide:
    beliefs: Beliefs
    """For each id, and last for an unseen one."""
    design: Design
    prior: Prior
    freedom: float

    @classmethod
    def of(cls, side: Side, design: Design, features: Floats) -> "LearnedSide":
        """Ids with no entries get a regression of the others on their counts and side features."""
        count, free = len(side.means), len(side.prior.covariance)
        counts = np.pad(on_host(side.counts), (0, len(features) - count))
        cold, logs = np.flatnonzero(counts == 0), design.pattern.count_features(counts)
        bases = Basis.of(logs[:count]), design.bases[1]
        regressors = _regressors(bases, (logs, features))
        fitted, means = [part[:count] for part in regressors], on_host(side.means)[:, :free]
        prior = Prior.about_zero(side.prior.biased, side.prior.covariance, fitted)
        for _ in range(_COLD_STEPS if free else 0):
            prior = prior.learned(fitted, means, side.uncertainty, 1e-9)[0]
        guesses = np.zeros((len(cold), side.means.shape[1]))
        guesses[:, :free] = prior.means([part[cold] for part in regressors], len(cold))
        order = np.arange(len(counts))
        order[cold] = count + np.arange(len(cold))
        beliefs = side.beliefs().joined(
            Beliefs.about(guesses, prior.covariance, np.ones(len(cold)))
        )
        return cls(beliefs.take(order), design, side.prior, side.freedom)


@dataclass(frozen=True, eq=False)
class LearnedLog:
    """Of values that were brought to unit size."""

    rows: LearnedSide
    cols: LearnedSide
    noise: float

    def values(self, rows: Integers, cols: Integers) -> Floats:
        left, right = self.rows.beliefs.means[rows], self.cols.beliefs.means[cols]
        return np.vecdot(left[:, :-1], right[:, :-1]) + left[:, -1] + right[:, -1]

    def doubts(self, rows: Integers, cols: Integers) -> Floats:
        """The parts of each cell's variance: that of its noiseless value, and of its noise."""
        left, right = self.rows.beliefs, self.cols.beliefs
        noises = self.noise / (left.weights[rows] * right.weights[cols])
        return np.column_stack([left.variances(rows, right, cols), noises])

    def new_rows(self, entries: CompressedRows, features: Floats) -> Beliefs:
        design, cols = self.rows.design, self.cols.beliefs
        missing = len(cols.weights) - len(design.pattern.projection)
        projection = np.pad(design.pattern.projection, ((0, missing), (0, 0)))
        design = replace(design, pattern=replace(design.pattern, projection=projection))
        regressors = design(entries, features)
        return folded_in(entries, regressors, self.rows.prior, self.rows.freedom, cols, self.noise)


def learn_log(
    log: Observed, start: Start | Biases | None, features: Sides, effort: Effort
) -> tuple[LearnedLog, Learned]:
    """From an earlier fit's position, from biases, or from None for a model that has no biases."""
    entries = log.compressed(effort.device)
    by_row, row_regressors = Design.of(entries, features[0], effort.seed)
    by_col, col_regressors = Design.of((entries[1], entries[0]), features[1], effort.seed)
    regressors = row_regressors, col_regressors
    if isinstance(start, Start):
        start = start.to_device_of(entries[0]).with_designs(regressors)
    elif start is None:
        start = Start.of_biases((None, None), log.mean_square(), entries, regressors)
    else:
        noise = start.squares(log) / log.size
        start = Start.of_biases((start.rows, start.cols), noise, entries, regressors)
    learned = learn_factors(entries, regressors, start, effort)
    rows = LearnedSide.of(learned.state.rows, by_row, features[0])
    cols = LearnedSide.of(learned.state.cols, by_col, features[1])
    return LearnedLog(rows, cols, learned.state.noise), learned
