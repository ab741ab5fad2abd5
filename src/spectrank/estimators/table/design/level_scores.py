"""Categories as numeric columns: contrasts where levels are few, and level means where many."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ....checks import Floats, Integers
from ....kernels.linalg import eigh, svd
from ....storage.records import stored
from ....tables.kinds import Category

_FEWEST_ROWS, _LEAST_SHARE = 3, 0.001  # A rarer level is pooled with the other rare ones.
_MOST_DIRECTIONS = 8  # Of the level means of one category.
_ROWS_PER_LEVEL = 4
_FAINT = 0.01  # A share of a column's variance between levels that is not worth a score.


class CodedRows(NamedTuple):
    """The `codes` of some rows, of shape (rows, categories), and each category's kind."""

    codes: Integers
    kinds: list[Category]

    def take(self, rows: Any) -> "CodedRows":
        return CodedRows(self.codes[rows], self.kinds)

    def counts(self, category: int) -> Integers:
        codes = self.codes[:, category]
        return np.bincount(codes[codes >= 0], minlength=len(self.kinds[category].levels))


class _Pooling(NamedTuple):
    """How a category's level means become its scores.

    Each column's means are shrunk to 0 by `prior_rows`, and the `loadings` then combine them.
    """

    prior_rows: Floats
    loadings: Floats
    levels: int


@stored("level_scores", "categories scores")
@dataclass(frozen=True, eq=False)
class LevelScores:
    """For each of some `categories`, a row of `scores` for each of its levels."""

    categories: Integers
    scores: list[Floats]

    def __call__(self, codes: Integers) -> Floats:
        """Return the rows' scores side by side, with NaN where a level is not known."""
        parts = [np.empty((len(codes), 0))]
        for own, scores in zip(codes[:, self.categories].T, self.scores, strict=True):
            parts.append(np.where(own[:, None] >= 0, scores[np.maximum(own, 0)], np.nan))
        return np.hstack(parts)

    @property
    def owners(self) -> Integers:
        """This is the category of each column of scores."""
        return np.repeat(
            self.categories, np.array([scores.shape[1] for scores in self.scores], int)
        )


class LevelCoding:
    """The choice of which categories a model sees, and how. It holds for all of a table's folds.

    A category with up to `most_terms` contrasts gets those. If it `pools`, another gets the
    shrunk means of the numbers in each level, so its width does not grow with its levels. Those
    that say most about the numbers come first, until there are `most_columns`.
    """

    def __init__(
        self, table: Floats, rows: CodedRows, most_terms: int, most_columns: int, pools: bool = True
    ) -> None:
        fewest, found = max(_FEWEST_ROWS, int(_LEAST_SHARE * len(table))), []
        for at, kind in enumerate(rows.kinds):
            if np.count_nonzero(counts := rows.counts(at)) < 2:
                continue
            between = between_variances(table, rows.codes[:, at], len(counts))
            way: Floats | _Pooling
            if kind.term_count(counts, fewest) <= most_terms:
                way = _contrasts(kind.basis(counts, fewest), counts)
            elif pools:
                way = _pooling(table, rows.codes[:, at], counts, between)
            else:
                continue
            found.append((-between.sum(), at, way))
        self._ways, room = dict[int, Floats | _Pooling](), most_columns
        for _, at, way in sorted(found, key=lambda each: each[:2]):
            if 0 < (width := (way.loadings if isinstance(way, _Pooling) else way).shape[1]) <= room:
                self._ways[at], room = way, room - width

    def __bool__(self) -> bool:
        return bool(self._ways)

    @property
    def rows_needed(self) -> int:
        """This is how many rows a sample needs for the level means to be of use."""
        return _ROWS_PER_LEVEL * max(
            [0, *(x.levels for x in self._ways.values() if isinstance(x, _Pooling))]
        )

    def fit(self, table: Floats, rows: CodedRows) -> tuple[LevelScores, Floats]:
        """Return the scores, and those of these rows, which have no part in their own means."""
        all_scores, own = list[Floats](), list[Floats]([np.empty((len(table), 0))])
        scores: Floats
        at_rows: Floats
        for at, way in self._ways.items():
            codes = rows.codes[:, at]
            if isinstance(way, _Pooling):
                sums, counts = level_sums(table, codes, len(rows.kinds[at].levels))
                scores = sums / (counts + way.prior_rows) @ way.loadings
                others = counts[np.maximum(codes, 0)] - ~np.isnan(table) + way.prior_rows
                means = (sums[np.maximum(codes, 0)] - np.nan_to_num(table)) / np.maximum(
                    others, 1e-9
                )
                at_rows = means @ way.loadings
            else:
                scores, at_rows = way, way[np.maximum(codes, 0)]
            all_scores.append(scores)
            own.append(np.where(codes[:, None] >= 0, at_rows, np.nan))
        return LevelScores(np.array(list(self._ways), int), all_scores), np.hstack(own)


def _contrasts(basis: Floats, counts: Integers) -> Floats:
    """Return terms with the span of `basis`, which over the rows are centred and orthonormal."""
    if not basis.size:
        return basis
    shares = counts / counts.sum()
    centred = basis - shares @ basis
    values, vectors = eigh(centred.T * shares @ centred)
    return centred @ (vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))


def level_sums(table: Floats, codes: Integers, levels: int) -> tuple[Floats, Floats]:
    """Return the sum and the number of each level's values, both of shape (levels, columns)."""
    rows = np.flatnonzero(codes >= 0)
    members = sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), (levels, len(table)))
    return members @ np.nan_to_num(table), members @ (~np.isnan(table)).astype(float)


def between_variances(table: Floats, codes: Integers, levels: int) -> Floats:
    """Return each column's share of variance between levels, by the method of moments."""
    sums, counts = level_sums(table, codes, levels)
    sizes, groups = np.maximum(counts.sum(axis=0), 1), np.count_nonzero(counts, axis=0)
    explained = np.sum(sums**2 / np.maximum(counts, 1), axis=0)
    rest = np.maximum(np.nansum(table[codes >= 0] ** 2, axis=0) - explained, 0)
    within = np.where(sizes > groups, rest / np.maximum(sizes - groups, 1), 1)
    explained -= sums.sum(axis=0) ** 2 / sizes + (groups - 1) * within
    between = np.maximum(explained, 0) / np.maximum(sizes - np.sum(counts**2, axis=0) / sizes, 1)
    return between / (between + within + 1e-12)


def _pooling(table: Floats, codes: Integers, counts: Integers, between: Floats) -> _Pooling:
    """Return the leading directions of the levels' best linear predictors, at unit variance."""
    prior_rows = np.clip((1 - between) / np.maximum(between, 1e-9), 1e-3, None)
    if not (between > _FAINT).any():
        return _Pooling(prior_rows, np.empty((len(between), 0)), len(counts))
    sums, sizes = level_sums(table, codes, len(counts))
    means = sums / (sizes + prior_rows) * np.sqrt(counts / counts.sum())[:, None]
    _, values, directions = svd(means)
    kept = np.flatnonzero(values**2 > _FAINT**2 + _FAINT * values[0] ** 2 / 10)[:_MOST_DIRECTIONS]
    return _Pooling(prior_rows, directions[kept].T / values[kept], len(counts))
