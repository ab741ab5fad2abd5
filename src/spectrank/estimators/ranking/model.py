"""A fitted ranking of a log, by position."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...checks import Floats, Integers
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.ids import Vocabulary
from ..log.ranking import Candidates, Ranked, top
from ..log.seen import SeenCells
from .grades import Grading
from .history import History
from .scorer import Query, Scorer

_BLOCK_CELLS = 1 << 23  # Of the scores that a prediction of pairs holds at once.


def precedence_of(popularity: Integers, seed: int) -> Integers:
    """Return each column's place in a tie: the more popular first, and then by lot."""
    lots = np.random.default_rng(seed).permutation(len(popularity))
    return np.argsort(np.lexsort((lots, -popularity)))


@stored("ranking_model", "rows cols history popularity precedence grading scorer")
@dataclass(frozen=True, eq=False)
class RankingModel:
    """A scorer with the log that it ranks.

    Attributes:
        popularity: The number of rows that chose each column, or that liked it.
        precedence: Each column's place in a tie.
    """

    rows: Vocabulary
    cols: Vocabulary
    history: History
    popularity: Integers
    precedence: Integers
    grading: Grading
    scorer: Scorer

    @property
    def vocabularies(self) -> tuple[Vocabulary, Vocabulary]:
        return self.rows, self.cols

    @property
    def seen(self) -> SeenCells:
        return self.history.seen

    def for_pairs(self) -> "RankingModel":
        return self

    @cached_property
    def every_column(self) -> Candidates:
        return Candidates.of(np.arange(len(self.popularity)), len(self.popularity))

    @cached_property
    def _shares(self) -> Floats:
        """These are the scores for a row of which nothing is known."""
        return self.popularity / len(self.rows.ids)

    def history_of(
        self, rows: Integers, cols: Integers, values: Floats, times: Floats | None, count: int
    ) -> History:
        """Return some events of `count` rows, with times if the model's own have them.

        Those in column -1 are left out. Without `times`, they are taken to follow each other,
        after all of the model's.
        """
        if self.history.times is None:
            times = None
        elif times is None:
            tick = 2 * np.spacing(abs(self._last_time) + 1)
            times = self._last_time + tick * np.arange(1, len(rows) + 1)
        kept, shape = cols >= 0, (count, len(self.popularity))
        times = None if times is None else times[kept]
        return History.of(rows[kept], cols[kept], self.grading(values[kept]), times, shape)

    @cached_property
    def _last_time(self) -> float:
        return 0.0 if self.history.times is None else float(self.history.times.max())

    def with_events(self, rows: Vocabulary, more: History) -> "RankingModel":
        """Return a copy that knows `more` events of its `rows`, which may end in new ones."""
        return replace(self, rows=rows, history=self.history.joined(more))

    def _best(
        self, history: History, rows: Integers, among: Candidates, n: int, seen: SeenCells | None
    ) -> Ranked:
        """Rank some rows of a history, among which -1 is an unknown one."""
        lists = among, n, seen, self.precedence, history is self.history
        if min(rows.tolist(), default=0) >= 0:
            return self.scorer.best(history, rows, *lists)
        positions, scores = self.popular_columns(np.array([-1]), among, n)
        ranked = Ranked(positions.repeat(len(rows), axis=0), scores.repeat(len(rows), axis=0))
        is_known = rows >= 0
        found = self.scorer.best(history, rows[is_known], *lists)
        ranked.positions[is_known], ranked.scores[is_known] = found
        return ranked

    def best_columns(
        self, rows: Integers, among: Candidates, n: int, seen: SeenCells | None
    ) -> Ranked:
        """Return each of the model's rows' `n` best columns, but for those `seen`."""
        return self._best(self.history, rows, among, n, seen)

    def best_for(self, baskets: History, among: Candidates, n: int, skips: bool) -> Ranked:
        """Return the same for new rows. If it `skips`, their own columns are left out."""
        rows = np.where(np.diff(baskets.seen.indptr[:-1]) > 0, np.arange(baskets.row_count), -1)
        return self._best(baskets, rows, among, n, baskets.seen if skips else None)

    def popular_columns(self, rows: Integers, among: Candidates, n: int) -> Ranked:
        """Return the `n` most popular columns that each row has not seen."""

        def shares(block: slice) -> Floats:
            scores = np.tile(self._shares[among.columns], (len(rows[block]), 1))
            self.seen.strike(scores, rows[block], among.places)
            return scores

        at, scores = top(shares, len(rows), self.precedence[among.columns], n)
        return Ranked(among.columns[at], scores)

    def values(self, rows: Integers, cols: Integers) -> Floats:
        """Return some cells' scores. An unknown row has the popular ones, and a column 0."""
        scores = np.where(cols >= 0, self._shares[cols], 0)
        known = np.flatnonzero((rows >= 0) & (cols >= 0))
        known = known[np.argsort(rows[known], kind="stable")]
        firsts = np.flatnonzero(np.diff(rows[known], prepend=-1))
        edges = [*firsts[:: 1 + _BLOCK_CELLS // len(self._shares)], len(known)]
        for first, last in pairwise(edges):
            at = known[first:last]
            distinct, owners = np.unique(rows[at], return_inverse=True)
            query = self.scorer.read(self.history, distinct)
            scores[at] = self.scorer.at(query, (owners, cols[at]))
        return scores

    def contributions(self, query: Query, column: int, n: int) -> Ranked:
        """Return the `n` of one row's cells that add most to a column's score."""
        cols, parts = query.entries.indices, self.scorer.contributions(query, column)
        parts[np.isnan(parts)] = -np.inf
        at, scores = top(lambda _: parts[None], 1, self.precedence[cols], n)
        return Ranked(cols[at], scores)

    def check_shapes(self) -> None:
        rows, cols = len(self.rows.ids), len(self.cols.ids)
        self.history.check_shapes(rows, cols)
        expect(self, popularity=(cols,), precedence=(cols,))
        self.scorer.check_shapes(rows, cols)
