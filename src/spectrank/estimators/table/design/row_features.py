"""What one column is predicted from: its row's other cells, with their own gaps filled."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from ....checks import Floats, Integers
from ....distributions.normal_scores import NormalScores
from ....kernels.gaps import RowsByPattern
from ....kernels.linalg import svd
from ....solvers.learned.mixture import Mixture
from ....solvers.learned.mixture_em import Shrinkage, fit_mixture
from ....storage.records import stored
from .level_scores import CodedRows, LevelCoding, LevelScores, level_sums

_MOST_TERMS, _MOST_SCORES = 24, 80  # The columns of one category's contrasts, and of all of them.
_MOST_NUMBERS, _COMPONENTS = 50, 10  # A wider table gives its telling columns, and its components.
_MOST_ROWS, _STEPS = 3000, 8  # For the Gaussian, whose fills need only be rough.
_FALSE_ALARMS = 0.05  # The columns that are expected to look telling by chance.


@stored("row_features", "columns loadings transform level_scores gaussian uncoded")
@dataclass(frozen=True, eq=False)
class RowFeatures:
    """The map from standardised numbers and codes to the features of one column.

    Attributes:
        columns, loadings: The numbers that are used as they are, and components of them all.
        transform: What makes the former less skewed.
        level_scores: The categories as numbers.
        gaussian: The distribution of those three side by side, which fills their gaps.
        uncoded: The categories that lack full contrasts, whose codes a forest also sees.
    """

    columns: Integers
    loadings: Floats
    transform: NormalScores
    level_scores: LevelScores
    gaussian: Mixture
    uncoded: Integers

    @classmethod
    def fit(cls, table: Floats, levels: CodedRows, pools: bool) -> tuple["RowFeatures", Floats]:
        """Return the map, and the `design` of these rows, each left out of its own scores.

        `pools` is as in `LevelCoding`.
        """
        some = slice(None, None, 1 + len(table) // _MOST_ROWS)
        columns: Integers
        columns, loadings = np.arange(table.shape[1]), np.empty((table.shape[1], 0))
        if len(columns) > _MOST_NUMBERS:
            columns = _telling_columns(table[some], levels.take(some))
            _, values, directions = svd(np.nan_to_num(table[some]))
            kept = np.flatnonzero(values > 1e-9 * values[0])[: min(_COMPONENTS, len(table) // 4)]
            loadings = directions[kept].T / values[kept] * len(table[some]) ** 0.5
        transform = NormalScores.fit(table[some][:, columns])
        numbers = _numbers(table, columns, loadings, transform)
        scores, own = LevelCoding(numbers, levels, _MOST_TERMS, _MOST_SCORES, pools).fit(
            numbers, levels
        )
        design = np.hstack([numbers, own])
        sizes = np.array([len(kind.levels) for kind in levels.kinds])
        uncoded = np.flatnonzero(np.bincount(scores.owners, minlength=len(sizes)) < sizes - 1)
        return cls(columns, loadings, transform, scores, fit_gaussian(design), uncoded), design

    def design(self, table: Floats, codes: Integers) -> Floats:
        """Return the numbers and the scores, with NaN in their gaps."""
        numbers = _numbers(table, self.columns, self.loadings, self.transform)
        return np.hstack([numbers, self.level_scores(codes)])

    def of(self, category: int, design: Floats, codes: Integers) -> tuple[Floats, Floats]:
        """Return the features for all of a category's models, and those for its forest alone."""
        owners = self.level_scores.owners
        is_own = np.append(np.zeros(design.shape[1] - len(owners), bool), owners == category)
        others, more = design[:, ~is_own], codes[:, self.uncoded[self.uncoded != category]]
        if np.isnan(others).any():
            whole, kept = self.gaussian, np.flatnonzero(~is_own)
            matrices = whole.scale_matrices[:, kept[:, None], kept]
            marginal = Mixture(whole.proportions, whole.means.take(kept, axis=1), matrices, np.inf)
            others = marginal.conditional_moments(RowsByPattern(others), False)[0]
        return others, np.maximum(more, -1).astype(float)


def fit_gaussian(design: Floats) -> Mixture:
    """Return a rough Gaussian model of some standardised columns."""
    start, shrinkage = Mixture.standard_normal(design.shape[1]), Shrinkage(1 + design.shape[1] / 4)
    if not design.size:
        return start
    rows = RowsByPattern(design[:: 1 + len(design) // _MOST_ROWS])
    return fit_mixture([rows], start, shrinkage, _STEPS).mixture


def _numbers(table: Floats, columns: Integers, loadings: Floats, transform: NormalScores) -> Floats:
    own = transform.forward(table[:, columns]) if len(columns) else table[:, :0]
    return np.hstack([own, np.nan_to_num(table) @ loadings])


def _telling_columns(table: Floats, levels: CodedRows) -> Integers:
    """Return the columns whose means differ most clearly between levels, by Fisher's F test."""
    least = np.ones(table.shape[1])
    for codes, kind in zip(levels.codes.T, levels.kinds, strict=True):
        sums, counts = level_sums(table, codes, len(kind.levels))
        sizes, groups = counts.sum(axis=0), np.count_nonzero(counts, axis=0)
        explained = np.sum(sums**2 / np.maximum(counts, 1), axis=0)
        within = np.maximum(np.nansum(table[codes >= 0] ** 2, axis=0) - explained, 1e-12)
        between = np.maximum(explained - sums.sum(axis=0) ** 2 / np.maximum(sizes, 1), 0)
        ratios = between / np.maximum(groups - 1, 1) * (sizes - groups) / within
        least = np.fmin(least, fdtrc(groups - 1, sizes - groups, ratios))
    best = np.argsort(least, kind="stable")[: _MOST_NUMBERS - _COMPONENTS]
    return np.sort(best[least[best] < _FALSE_ALARMS / len(least)])
