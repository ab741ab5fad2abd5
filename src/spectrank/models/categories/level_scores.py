"""Categories as numeric columns: contrasts where levels are few, and level means where many."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...checks import Floats, Integers, Mask
from ...kernels.linalg import eigh, svd
from ...storage.records import stored
from ...storage.shapes import expect_positions, expect_same
from ...tables.cells import Cells
from ...tables.groups import Groups

MOST_TERMS, MOST_SCORES = 11, 40  # The columns of one category's contrasts, and of all categories.
_FEWEST_ROWS, _LEAST_SHARE = 3, 0.001  # A rarer level is pooled with the other rare ones.
_MOST_DIRECTIONS = 8  # Of the level means of one category.
_ROWS_PER_LEVEL = 4
_FAINT = 0.01  # A share of a column's variance between levels that is not worth a score.


@stored("level_scores", "categories scores")
@dataclass(frozen=True, eq=False)
class LevelScores:
    """For each of some `categories`, a row of `scores` for each of its levels."""

    categories: Integers
    scores: list[Floats]

    def __call__(self, codes: Integers) -> Floats:
        """Return the rows' scores side by side, with NaN where a level is not known."""
        parts = [np.empty((len(codes), 0))]
        for levels, scores in zip(codes[:, self.categories].T, self.scores, strict=True):
            parts.append(np.where(levels[:, None] >= 0, scores[np.maximum(levels, 0)], np.nan))
        return np.hstack(parts)

    @property
    def owners(self) -> Integers:
        """This is the category of each column of scores."""
        widths = np.array([scores.shape[1] for scores in self.scores], int)
        return np.repeat(self.categories, widths)

    def check_shapes(self, levels: list[int]) -> None:
        expect_positions(self, "categories", len(levels))
        for at, scores in zip(self.categories.tolist(), self.scores, strict=True):
            expect_same("level_scores.scores", scores.shape, (levels[at], None))


class _Contrasts(NamedTuple):
    """Fixed `scores` for a category with few levels, of shape (levels, terms)."""

    scores: Floats

    @classmethod
    def of(cls, basis: Floats, counts: Integers) -> "_Contrasts":
        """Take terms with the span of `basis`, which over the rows are centred and orthonormal."""
        if not basis.size:
            return cls(basis)
        shares = counts / counts.sum()
        centred = basis - shares @ basis
        values, vectors = eigh(centred.T * shares @ centred)
        kept = values > 1e-10
        return cls(centred @ (vectors[:, kept] / np.sqrt(values[kept])))

    @property
    def width(self) -> int:
        return int(self.scores.shape[1])

    def fit(self, table: Floats, codes: Integers) -> tuple[Floats, Floats]:
        """Return the scores of the levels, and those of these rows."""
        return self.scores, self.scores[np.maximum(codes, 0)]


class _Pooling(NamedTuple):
    """How the means of the numbers in each of many `levels` become their scores.

    Each column's means are shrunk to 0 by `prior_rows`, and the `loadings` then combine them.
    """

    prior_rows: Floats
    loadings: Floats
    levels: int

    @classmethod
    def of(cls, table: Floats, codes: Integers, counts: Integers, between: Floats) -> "_Pooling":
        """Take the leading directions of the levels' best linear predictors, at unit variance."""
        prior_rows = np.clip((1 - between) / np.maximum(between, 1e-9), 1e-3, None)
        if not (between > _FAINT).any():
            return cls(prior_rows, np.empty((len(between), 0)), len(counts))
        sums, sizes = level_sums(table, codes, len(counts))
        means = sums / (sizes + prior_rows) * np.sqrt(counts / counts.sum())[:, None]
        _, values, directions = svd(means)
        is_clear = values**2 > _FAINT**2 + _FAINT * values[0] ** 2 / 10
        kept = np.flatnonzero(is_clear)[:_MOST_DIRECTIONS]
        return cls(prior_rows, directions[kept].T / values[kept], len(counts))

    @property
    def width(self) -> int:
        return int(self.loadings.shape[1])

    def fit(self, table: Floats, codes: Integers) -> tuple[Floats, Floats]:
        """Return the scores of the levels, and those of these rows, each left out of its own."""
        sums, counts = level_sums(table, codes, self.levels)
        levels = np.maximum(codes, 0)
        others = counts[levels] - ~np.isnan(table) + self.prior_rows
        left_out = (sums[levels] - np.nan_to_num(table)) / np.maximum(others, 1e-9)
        return sums / (counts + self.prior_rows) @ self.loadings, left_out @ self.loadings


def find_crossed(cells: Cells) -> Mask:
    """Mark the categories that vary within clusters, whose level means a model of those may see.

    For any other, the mean that leaves a row out would give away its departure from its cluster.
    """
    if cells.groups is None:
        return np.ones(len(cells.categories), bool)
    return ~Groups(cells.groups).find_constant(cells.variables[:, cells.width :])


class LevelCoding:
    """The choice of which categories a model sees, and how. It holds for all of a table's folds.

    A category with up to `most_terms` contrasts gets those. If it `pools`, another gets the
    shrunk means of the numbers in each level, so its width does not grow with its levels. Those
    that say most about the standardised numbers come first, until there are `most_scores`.
    """

    def __init__(
        self,
        cells: Cells,
        most_terms: int = MOST_TERMS,
        most_scores: int = MOST_SCORES,
        pools: Mask | bool = True,
    ) -> None:
        fewest = max(_FEWEST_ROWS, int(_LEAST_SHARE * len(cells)))
        codings: dict[int, _Contrasts | _Pooling] = {}
        relevance = {}
        for at, kind in enumerate(cells.categories):
            counts = cells.count_levels(at)
            if np.count_nonzero(counts) < 2:
                continue
            between = between_variances(cells.values, cells.codes[:, at], len(counts))
            relevance[at] = between.sum()
            if kind.term_count(counts, fewest) <= most_terms:
                codings[at] = _Contrasts.of(kind.basis(counts, fewest), counts)
            elif np.broadcast_to(pools, len(cells.categories))[at]:
                codings[at] = _Pooling.of(cells.values, cells.codes[:, at], counts, between)
        self._codings: dict[int, _Contrasts | _Pooling] = {}
        room = most_scores
        for at in sorted(codings, key=lambda at: -relevance[at]):
            if 0 < codings[at].width <= room:
                self._codings[at] = codings[at]
                room -= codings[at].width

    def __bool__(self) -> bool:
        return bool(self._codings)

    @property
    def rows_needed(self) -> int:
        """This is how many rows a sample needs for the level means to be of use."""
        pooled = [each.levels for each in self._codings.values() if isinstance(each, _Pooling)]
        return _ROWS_PER_LEVEL * max(pooled, default=0)

    def fit(self, cells: Cells) -> tuple[LevelScores, Cells]:
        """Return the scores, and the cells with their rows' own scores beside the numbers."""
        all_scores = []
        columns = [cells.values]
        for at, coding in self._codings.items():
            codes = cells.codes[:, at]
            scores, at_rows = coding.fit(cells.values, codes)
            all_scores.append(scores)
            columns.append(np.where(codes[:, None] >= 0, at_rows, np.nan))
        categories = np.array(list(self._codings), int)
        return LevelScores(categories, all_scores), cells.with_values(np.hstack(columns))


def level_sums(table: Floats, codes: Integers, levels: int) -> tuple[Floats, Floats]:
    """Return the sum and the number of each level's values, both of shape (levels, columns)."""
    rows = np.flatnonzero(codes >= 0)
    members = sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), (levels, len(table)))
    return members @ np.nan_to_num(table), members @ (~np.isnan(table)).astype(float)


def between_variances(table: Floats, codes: Integers, levels: int) -> Floats:
    """Return each column's share of variance between levels, by the method of moments."""
    sums, counts = level_sums(table, codes, levels)
    sizes = np.maximum(counts.sum(axis=0), 1)
    groups = np.count_nonzero(counts, axis=0)
    explained = np.sum(sums**2 / np.maximum(counts, 1), axis=0)
    rest = np.maximum(np.nansum(table[codes >= 0] ** 2, axis=0) - explained, 0)
    within = np.where(sizes > groups, rest / np.maximum(sizes - groups, 1), 1)
    explained -= sums.sum(axis=0) ** 2 / sizes + (groups - 1) * within
    between = np.maximum(explained, 0) / np.maximum(sizes - np.sum(counts**2, axis=0) / sizes, 1)
    return between / (between + within + 1e-12)
