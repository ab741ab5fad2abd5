"""A fitted ranking of a log, by position."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ...checks import Floats, Integers
from ...kernels.sparse import CompressedRows
from ...solvers.ranking.filter import Filter
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.ids import Vocabulary
from ..log.ranking import Candidates, Ranked, top
from ..log.seen import SeenCells
from .grades import Grading
from .search import Search
from .tuning import FilterSettings

_BLOCK_CELLS = 1 << 23  # Of the scores that a prediction of pairs holds at once.


def precedence_of(popularity: Integers, seed: int) -> Integers:
    """Return each column's place in a tie: the more popular first, and then by lot."""
    lots = np.random.default_rng(seed).permutation(len(popularity))
    return np.argsort(np.lexsort((lots, -popularity)))


@stored("ranking_model", "rows cols seen strengths popularity precedence grading settings filter")
@dataclass(frozen=True, eq=False)
class RankingModel:
    """A filter with the log that it ranks.

    Attributes:
        strengths: The size of each `seen` cell's choice.
        popularity: The number of rows that chose each column, or that liked it.
        precedence: Each column's place in a tie.
    """

    rows: Vocabulary
    cols: Vocabulary
    seen: SeenCells
    strengths: Floats
    popularity: Integers
    precedence: Integers
    grading: Grading
    settings: FilterSettings
    filter: Filter

    @property
    def vocabularies(self) -> tuple[Vocabulary, Vocabulary]:
        return self.rows, self.cols

    def for_pairs(self) -> "RankingModel":
        return self

    @cached_property
    def every_column(self) -> Candidates:
        return Candidates.of(np.arange(len(self.popularity)), len(self.popularity))

    @cached_property
    def entries(self) -> CompressedRows:
        return CompressedRows(self.seen.indptr, self.seen.indices, self.strengths)

    @cached_property
    def _search(self) -> Search:
        return Search(self.filter, self.precedence)

    @cached_property
    def _shares(self) -> Floats:
        """These are the scores for a row of which nothing is known."""
        return self.popularity / len(self.rows.ids)

    def _best(
        self,
        scores_of: Callable[[Integers], Floats],
        entries: CompressedRows,
        rows: Integers,
        among: Candidates,
        n: int,
        seen: SeenCells | None,
    ) -> Ranked:
        """Rank some rows of `entries`, among which -1 is an unknown one."""

        def block_of(block: slice) -> Floats:
            scores = scores_of(known := np.maximum(own := rows[block], 0))
            if seen is None:  # A seen cell is scored by its row's others.
                for row, at in zip(scores, known.tolist(), strict=True):
                    cols, sizes = entries.row(at)
                    row[cols] -= sizes * self.filter.self_influences[cols]
            if min(own.tolist()) < 0:
                scores[own < 0] = self._shares
            scores = scores if among.are_all else scores.take(among.columns, axis=1)
            if seen is not None:
                seen.strike(scores, own, among.places)
            return scores

        if among.are_all:
            return top(block_of, len(rows), self.precedence, n)
        at, scores = top(
            block_of, len(rows), self.precedence[among.columns], n, width=len(among.places)
        )
        return Ranked(among.columns[at], scores)

    def best_columns(
        self, rows: Integers, among: Candidates, n: int, seen: SeenCells | None
    ) -> Ranked:
        """Return each fitted row's `n` best columns, but for those `seen`."""
        if seen is not None and among.are_all:
            if min(rows.tolist(), default=0) >= 0:
                return self._search.best(self.entries, rows, n, seen)
            ranked = self._search.best(self.entries, np.maximum(rows, 0), n, seen)
            ranked.positions[rows < 0], ranked.scores[rows < 0] = self.popular_columns(
                np.array([-1]), n
            )
            return ranked
        scores_of = partial(self.filter.fitted_scores, self.entries)
        return self._best(scores_of, self.entries, rows, among, n, seen)

    def popular_columns(self, rows: Integers, n: int) -> Ranked:
        """Return the `n` most popular columns that each row has not seen."""

        def shares(own: Integers) -> Floats:
            return np.tile(self._shares, (len(own), 1))

        return self._best(shares, self.entries, rows, self.every_column, n, self.seen)

    def best_for(self, baskets: CompressedRows, among: Candidates, n: int, skips: bool) -> Ranked:
        """Return the same for new rows. If it `skips`, their own columns are left out."""
        rows = np.where(np.diff(baskets.indptr) > 0, np.arange(len(baskets.indptr) - 1), -1)
        seen = SeenCells(baskets.indptr, baskets.indices) if skips else None
        return self._best(partial(self.filter.scores, baskets), baskets, rows, among, n, seen)

    def values(self, rows: Integers, cols: Integers) -> Floats:
        """Return some cells' scores. An unknown row has the popular ones, and a column 0."""
        scores = np.where(cols >= 0, self._shares[cols], 0)
        known = np.flatnonzero((rows >= 0) & (cols >= 0))
        known = known[np.argsort(rows[known], kind="stable")]
        firsts = np.flatnonzero(np.diff(rows[known], prepend=-1))
        for first, last in pairwise(
            [*firsts[:: 1 + _BLOCK_CELLS // len(self._shares)], len(known)]
        ):
            at = known[first:last]
            scores[at] = self.filter.at(self.entries, rows[at], cols[at])
        if len(known):
            shape = len(self.rows.ids) + 1, len(self.cols.ids)
            own = csr_array((self.strengths, self.seen.indices, self.seen.indptr), shape)
            scores[known] -= (
                own[rows[known], cols[known]] * self.filter.self_influences[cols[known]]
            )
        return scores

    def contributions(self, cols: Integers, sizes: Floats, column: int, n: int) -> Ranked:
        """Return the `n` of a row's entries that add most to a column's score."""
        parts = sizes * self.filter.influences(column)[cols]
        parts[(cols == column) | (sizes == 0)] = -np.inf
        at, scores = top(lambda _: parts[None], 1, self.precedence[cols], n)
        return Ranked(cols[at], scores)

    def check_shapes(self) -> None:
        rows, cols = len(self.rows.ids), len(self.cols.ids)
        self.seen.check_shapes(rows, cols)
        expect(self, strengths=self.seen.indices.shape, popularity=(cols,), precedence=(cols,))
        self.filter.check_shapes(rows, cols)
