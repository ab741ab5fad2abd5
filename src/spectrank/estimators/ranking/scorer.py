"""Scores from a row's events: the filter's, those of transitions, and those of its own repeats."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...kernels.arrays import ranking_loops
from ...kernels.sparse import CompressedRows
from ...solvers.ranking.filter import Cells, Filter
from ...solvers.ranking.links import Links
from ...storage.records import stored
from ...storage.shapes import expect
from ..log.ranking import Candidates, Ranked, top
from ..log.seen import SeenCells
from .history import History
from .settings import FilterSettings

_NO_AGES = np.empty(0, np.int32)


class Query(NamedTuple):
    """Some rows' distinct cells, with what each puts into the three terms of a score.

    Attributes:
        rows: The rows' positions in the fit, or -1.
        entries: The cells, with their sizes for the filter.
        latest: Their sizes for transitions.
        repeats: What each adds to its own score.
    """

    rows: Integers
    entries: CompressedRows
    latest: Floats
    repeats: Floats


@stored("scorer", "settings wanted filter transitions trends")
@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted way to score the columns for any history.

    Attributes:
        wanted: The least grade of an event that counts as a repeat.
        transitions: Any links from a column to those that follow it.
        trends: What multiplies those, for each column. The filter's weights hold it too.
    """

    settings: FilterSettings
    wanted: int
    filter: Filter
    transitions: Links | None = None
    trends: Floats | None = None

    @cached_property
    def _weighing(self) -> tuple[Floats, Floats]:
        """These are the `sizes` and the `fades` of `ranking_loops.weigh_events`."""
        own = self.settings
        sizes = [0, own.weak, 1], [0, own.weak, 1], own.repeat * (np.arange(3) >= self.wanted)
        return np.array(sizes, np.float32), np.array([own.fade, 1 / own.reach, own.lapse])

    @cached_property
    def _places(self) -> Integers:
        return np.arange(len(self.filter.weights))

    def read(self, history: History, rows: Integers, is_fitted: bool = True) -> Query:
        """Weigh some rows' events. If it `is_fitted`, the history has the rows of the fit."""
        ages = _NO_AGES if history.ages is None else history.ages
        events = history.seen.indptr, history.cols, history.grades, ages
        rows = rows.astype(np.int64, copy=False)
        indptr, cols, values = ranking_loops().weigh_events(rows, *events, *self._weighing)
        sizes, latest, repeats = values[:, : len(cols)]
        fitted = rows if is_fitted else np.full(len(rows), -1)
        return Query(fitted, CompressedRows(indptr, cols, sizes), latest, repeats)

    def _sparse_terms(self, query: Query, scores_seen: bool) -> Floats:
        """Return the scores less the filter's. A seen cell's are right only if it `scores_seen`."""
        entries = query.entries
        scores = np.zeros((len(query.rows), len(self._places)), np.float32)
        if self.transitions is not None and self.trends is not None:
            latest = replace(entries, values=query.latest)
            self.transitions.add_to(scores, latest, self.settings.order, self.trends)
        if scores_seen:
            # The filter scores a seen cell by its row's others.
            own = entries.values * self.filter.self_influences[entries.indices]
            scores[entries.owners(), entries.indices] += query.repeats - own
        return scores

    def at(self, query: Query, cells: Cells) -> Floats:
        """Return some of the scores of a query's rows."""
        filtered = self.filter.at(query.entries, query.rows, cells)
        return filtered + self._sparse_terms(query, True)[cells]

    def contributions(self, query: Query, column: int) -> Floats:
        """Return what each cell of a query adds to a column's score, or NaN if it has no say."""
        cols = query.entries.indices
        parts = query.entries.values * self.filter.influences(column)[cols]
        if self.transitions is not None and self.trends is not None:
            links = self.transitions.into(column)[cols]
            parts += self.settings.order * self.trends[column] * query.latest * links
        parts[query.entries.values == 0] = np.nan
        return np.where(cols == column, np.where(query.repeats > 0, query.repeats, np.nan), parts)

    def best(
        self,
        history: History,
        rows: Integers,
        among: Candidates,
        n: int,
        seen: SeenCells | None,
        precedence: Integers,
        is_fitted: bool = True,
    ) -> Ranked:
        """Return some rows' `n` best columns, but for those `seen`, which must hold their own."""

        def scores_of(block: slice) -> Floats:
            query = self.read(history, rows[block], is_fitted)
            scores = self._sparse_terms(query, seen is None)
            if seen is not None:
                seen.strike(scores, rows[block], self._places)
            if among.are_all:
                self.filter.add_to_best(scores, query.entries, query.rows, n)
                return scores
            scores += self.filter.scores(query.entries, query.rows)
            return scores.take(among.columns, axis=1)

        if among.are_all:
            return top(scores_of, len(rows), precedence, n)
        at, scores = top(scores_of, len(rows), precedence[among.columns], n, width=len(precedence))
        return Ranked(among.columns[at], scores)

    def check_shapes(self, rows: int, cols: int) -> None:
        self.filter.check_shapes(rows, cols)
        if self.transitions is not None:
            self.transitions.check_shapes(cols)
            expect(self, trends=(cols,))
