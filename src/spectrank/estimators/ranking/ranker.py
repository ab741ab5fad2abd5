"""Recommending from a log of choices that is known by raw row and column ids."""

from contextlib import ExitStack
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from ... import checks
from ...checks import Floats, Integers
from ...storage.records import stored_estimator
from ...tables.ids import distinct_ids, id_columns, is_lazy
from ...tables.time.events import event_times
from ..base import INPUTS, Estimator, all_or_nothing
from ..log.base import UNSEEN, LogEstimator, known_positions, lists_for
from ..log.observations import observations
from ..log.ranking import Candidates, Ranked, Ranking
from ..log.seen import SeenCells
from .grades import STRONG
from .history import History
from .learning import learn_ranking
from .model import RankingModel


@stored_estimator(
    **INPUTS, validation_ndcg="validation_ndcg_", time_gain="time_gain_", model="_model"
)
@dataclass(repr=False, eq=False)
class Ranker(LogEstimator, Estimator):
    """Ranks a log's columns by what each row will choose, with a filter that it tunes itself.

    For what a row would rate a column, use `MatrixCompletion`. Scores order a row's columns, and
    are not probabilities. Ties go to the more popular column, and then by lot.

    Args:
        liked: Rank by what will be chosen and also given at least this value.
        random_state: Seeds the held-out pairs, and the lots.
        unseen: For an unknown id: "warn", "ignore" it, give "nan" or an empty list, or raise an
            "error". Under the first two, an unknown row gets the popular columns.

    Attributes:
        model_: What was chosen, in words.
        validation_ndcg_: NDCG@10 on the pairs that chose it, or None for too few.
        time_gain_: How much time added to the held-out NDCG@10. It is 0 if time did not clearly
            help, and was left out, and None for a fit without `times`.
        row_ids_: The row ids, sorted, and then any that were folded in.
        col_ids_: The column ids, sorted.
        popularity_: The number of rows that chose each column, or that liked it.
    """

    _unknown_rows = "get the popular columns"

    liked: float | None = None
    random_state: checks.Seed = 0
    _: KW_ONLY
    unseen: str = "warn"

    def fit(self, pairs: Any, values: Any = None, *, times: Any = None) -> Self:
        """Learn from `(row id, column id)` pairs, or from a SciPy sparse matrix.

        A pair that is repeated tells of other columns once, with its highest value. Its repeats
        add to its own score, by as much as held-out pairs suggest.

        Args:
            pairs: An array or a frame. A Dask frame is fitted on the current client's cluster, and
                may hold the values as a third column.
            values: Any counts or ratings. The lower ones count for less, by as much as held-out
                pairs suggest. Without `liked`, a value of 0 or less was seen but not chosen.
            times: Any number or date for each pair. The lists then aim at what comes next. A row's
                pairs at one time make one step, such as a basket.
        """
        liked = None if self.liked is None else checks.number("liked", self.liked, -np.inf)
        checks.choice("unseen", self.unseen, UNSEEN)
        if times is not None and is_lazy(pairs):
            raise ValueError("a Dask frame is fitted without times; compute it, or leave them out")
        if values is None and (values := ones_for(pairs)) is not None and liked is not None:
            raise ValueError("liked needs the pairs' values")
        with all_or_nothing(self), ExitStack() as stack:
            coded = self._coded(pairs, values, None, stack)
            learned = learn_ranking(coded, _read(times, coded.entries.size), liked, self._seed())
            self._model: RankingModel
            self._model, self.validation_ndcg_, self.time_gain_ = learned
        return self

    def fold_in(self, pairs: Any, values: Any = None, *, times: Any = None) -> Self:
        """Return a copy of the model that also knows more pairs, with no refit.

        The arguments are those of `fit`, in memory. The pairs may be of new rows, or be more of
        known ones, and change only those rows' lists. One in an unseen column is left out, with a
        warning. Without `values` they are strong choices. Without `times` they are the latest,
        oldest first.
        """
        self._check_names(pairs)
        model = self._model
        if values is None and not scipy.sparse.issparse(pairs):
            values = np.full(len(pairs), model.grading.threshold)
        row_ids, col_ids, values, _ = observations(pairs, values)
        times = _read(times, len(values))
        cols = self._positions(model.cols, col_ids, "pairs", "are left out")
        by_row = model.rows.extended(distinct_ids(row_ids[cols >= 0]))
        more = model.history_of(by_row.positions(row_ids), cols, values, times, len(by_row.ids))
        twin = copy(self)
        twin._model = model.with_events(by_row, more)
        return twin

    def recommend_for(
        self,
        column_ids: Any,
        n: int = 10,
        *,
        values: Any = None,
        times: Any = None,
        candidates: Any = None,
        exclude_seen: bool = True,
    ) -> Ranking:
        """Return the `n` best columns for a basket, or for a visitor that the fit never saw.

        Args:
            column_ids: What was chosen, oldest first if the model uses time. Unknown ids are left
                out, and none gives the popular ones.
            values: Any count or rating of each. By default all are strong choices.
            times: Any time of each, in place of their order. Equal ones make a basket.
            candidates, exclude_seen: As in `recommend`.
        """
        n, by_col = checks.whole("n", n, 1), self._vocabularies[1]
        cols, model = self._positions(by_col, column_ids, "column_ids", "are left out"), self._model
        values = np.full(len(cols), model.grading.threshold) if values is None else values
        if len(values := checks.finite_vector("values", np.atleast_1d(values))) != len(cols):
            raise ValueError(
                f"column_ids and values differ in length: {len(cols)} and {len(values)}"
            )
        visitor = model.history_of(np.zeros_like(cols), cols, values, _read(times, len(cols)), 1)
        among, skips = self._candidates(candidates), checks.flag("exclude_seen", exclude_seen)
        return model.best_for(visitor, among, n, skips).lists(by_col.ids)[0]

    def similar_columns(self, column_ids: Any, n: int = 10) -> Any:
        """Return, for each column, the `n` others that choosing it alone most suggests."""
        cols = known_positions(by_col := self._vocabularies[1], column_ids, "column_ids")
        model = self._model
        baskets = _strong_choices(np.arange(len(cols)), cols, (len(cols), len(by_col.ids)))
        ranked = model.best_for(baskets, model.every_column, checks.whole("n", n, 1), True)
        return lists_for(column_ids, ranked, by_col)

    def explain(self, row_id: Any, column_id: Any, n: int = 10, *, seen: Any = None) -> Ranking:
        """Return the `n` columns of a row's entries that add most to its score for a column.

        Their `.scores` are what they add, and over all its entries they sum to that score. The
        column itself is among them if its repeats count. `seen` is as in `recommend`. After a fit
        on a cluster, every entry counts as a strong choice.
        """
        (by_row, by_col), model = self._vocabularies, self._model
        rows = known_positions(by_row, row_id, "row_id")
        if len(rows) != 1 or len(cols := known_positions(by_col, column_id, "column_id")) != 1:
            raise ValueError("explain takes one row id and one column id")
        history = model.history
        if not model.seen.complete:
            own = self._seen_by(rows, seen).of_rows(rows)[1]
            history = _strong_choices(rows.repeat(len(own)), own, (len(by_row.ids), history.width))
        query = model.scorer.read(history, rows)
        ranked = model.contributions(query, int(cols[0]), checks.whole("n", n, 1))
        return ranked.lists(by_col.ids)[0]

    def predict(self, pairs: Any) -> Any:
        """Return each `(row id, column id)` pair's score. A Dask frame gives a lazy series."""
        if is_lazy(pairs):
            return self._lazily(pairs, "predict", ["prediction"], float)[0]
        self._check_names(pairs)
        found = list[Integers]()
        for vocabulary, ids in zip(self._vocabularies, id_columns(pairs), strict=True):
            fate = "score 0" if found else "get the columns' popularity"
            found.append(self._positions(vocabulary, ids, "pairs", fate))
        is_blank = (np.minimum(*found) < 0) & (self.unseen == "nan")
        return np.where(is_blank, np.nan, self._model.values(*found))

    def _best_columns(
        self, rows: Integers, among: Candidates, n: int, seen: SeenCells | None
    ) -> Ranked:
        return self._model.best_columns(rows, among, n, seen)

    @property
    def model_(self) -> str:
        return f"{self._model.scorer.filter.name}, with {self._model.scorer.settings.words}"

    @property
    def popularity_(self) -> Integers:
        return self._model.popularity

    def check_shapes(self) -> None:
        super().check_shapes()
        self._model.check_shapes()


def _read(times: Any, count: int) -> Floats | None:
    return None if times is None else event_times(times, count)


def _strong_choices(rows: Integers, cols: Integers, shape: tuple[int, int]) -> History:
    return History.of(rows, cols, np.full(len(cols), STRONG, np.int8), None, shape)


def ones_for(pairs: Any) -> Any:
    """Return a 1 for each pair, or None if they come with their own values."""
    if is_lazy(pairs):
        from ..log.lazy import lazy_ones

        return lazy_ones(pairs)
    return None if scipy.sparse.issparse(pairs) else np.ones(len(pairs))
