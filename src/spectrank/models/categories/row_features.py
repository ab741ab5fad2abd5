"""What one column is predicted from: its row's other cells, with their own gaps filled."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from ...checks import Floats, Integers
from ...distributions.normal_scores import NormalScores
from ...kernels.gaps import RowsByPattern
from ...kernels.linalg import svd
from ...solvers.learned.mixture import Mixture
from ...solvers.learned.mixture_em import Shrinkage, fit_mixture
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions
from ...tables.cells import Cells
from .level_scores import LevelCoding, LevelScores, level_sums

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
    def fit(cls, cells: Cells, pools: bool) -> tuple["RowFeatures", Floats]:
        """Return the map, and the `design` of these rows, each left out of its own scores.

        `pools` is as in `LevelCoding`.
        """
        table = _discount_errors(cells)
        some = slice(None, None, 1 + len(table) // _MOST_ROWS)
        columns: Integers = np.arange(cells.width)
        loadings: Floats = np.empty((cells.width, 0))
        if cells.width > _MOST_NUMBERS:
            columns = _find_telling_columns(cells.with_values(table).take(some))
            _, values, directions = svd(np.nan_to_num(table[some]))
            kept = np.flatnonzero(values > 1e-9 * values[0])[: min(_COMPONENTS, len(table) // 4)]
            loadings = directions[kept].T / values[kept] * len(table[some]) ** 0.5
        transform = NormalScores.fit(table[some][:, columns])
        numbers = _reduce_numbers(table, columns, loadings, transform)
        reduced = Cells(numbers, cells.codes, cells.categories)
        scores, design = LevelCoding(reduced, _MOST_TERMS, _MOST_SCORES, pools).fit(reduced)
        sizes = np.array([len(kind.levels) for kind in cells.categories])
        uncoded = np.flatnonzero(np.bincount(scores.owners, minlength=len(sizes)) < sizes - 1)
        gaussian = fit_gaussian(design.values)
        return cls(columns, loadings, transform, scores, gaussian, uncoded), design.values

    @property
    def width(self) -> int:
        """This is the number of columns in a `design`."""
        return len(self.columns) + int(self.loadings.shape[1]) + len(self.level_scores.owners)

    def design(self, cells: Cells) -> Floats:
        """Return the numbers and the scores, with NaN in their gaps."""
        table = _discount_errors(cells)
        numbers = _reduce_numbers(table, self.columns, self.loadings, self.transform)
        return np.hstack([numbers, self.level_scores(cells.codes)])

    def for_category(self, category: int, design: Floats, codes: Integers) -> tuple[Floats, Floats]:
        """Return the features for all of a category's models, and those for its forest alone."""
        owners = self.level_scores.owners
        is_own = np.append(np.zeros(design.shape[1] - len(owners), bool), owners == category)
        others = design[:, ~is_own]
        if np.isnan(others).any():
            kept = np.flatnonzero(~is_own)
            means = self.gaussian.means.take(kept, axis=1)
            covariances = self.gaussian.scale_matrices[:, kept[:, None], kept]
            marginal = Mixture(self.gaussian.proportions, means, covariances, np.inf)
            others = marginal.conditional_moments(RowsByPattern(others), False)[0]
        uncoded = codes[:, self.uncoded[self.uncoded != category]]
        return others, np.maximum(uncoded, -1).astype(float)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_positions(self, "columns", columns)
        expect_positions(self, "uncoded", len(levels))
        expect(self, loadings=(columns, None))
        self.transform.check_shapes(len(self.columns))
        self.level_scores.check_shapes(levels)
        self.gaussian.check_shapes(self.width)


def fit_gaussian(design: Floats) -> Mixture:
    """Return a rough Gaussian model of some standardised columns."""
    start = Mixture.standard_normal(design.shape[1])
    if not design.size:
        return start
    rows = RowsByPattern(design[:: 1 + len(design) // _MOST_ROWS])
    return fit_mixture([rows], start, Shrinkage(1 + design.shape[1] / 4), _STEPS).mixture


def _discount_errors(cells: Cells) -> Floats:
    """Return each value shrunk to its column's mean by its reliability, or a gap if it is vague."""
    if cells.weights is None:
        return cells.values
    return cells.precise_values * cells.weights.reliability


def _reduce_numbers(
    table: Floats, columns: Integers, loadings: Floats, transform: NormalScores
) -> Floats:
    unskewed = transform.forward(table[:, columns]) if len(columns) else table[:, :0]
    return np.hstack([unskewed, np.nan_to_num(table) @ loadings])


def _find_telling_columns(cells: Cells) -> Integers:
    """Return the columns whose means differ most clearly between levels, by Fisher's F test."""
    least = np.ones(cells.width)
    for codes, kind in zip(cells.codes.T, cells.categories, strict=True):
        sums, counts = level_sums(cells.values, codes, len(kind.levels))
        sizes = counts.sum(axis=0)
        groups = np.count_nonzero(counts, axis=0)
        explained = np.sum(sums**2 / np.maximum(counts, 1), axis=0)
        within = np.maximum(np.nansum(cells.values[codes >= 0] ** 2, axis=0) - explained, 1e-12)
        between = np.maximum(explained - sums.sum(axis=0) ** 2 / np.maximum(sizes, 1), 0)
        ratios = between / np.maximum(groups - 1, 1) * (sizes - groups) / within
        least = np.fmin(least, fdtrc(groups - 1, sizes - groups, ratios))
    best = np.argsort(least, kind="stable")[: _MOST_NUMBERS - _COMPONENTS]
    return np.sort(best[least[best] < _FALSE_ALARMS / len(least)])
