"""What the estimators of logs share: reading pairs, finding ids, and listing the best columns."""

from collections.abc import Iterable
from contextlib import ExitStack
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Array, Integers
from ...errors import FallbackWarning, warn
from ...operators.terms.observed import InMemory
from ...tables.ids import Vocabulary, distinct_ids, id_array, id_columns, is_lazy
from ...tables.native.names import validated
from ...wording import listing
from .observations import CodedEntries, in_memory
from .ranking import Candidates, Ranked
from .seen import SeenCells

UNSEEN = ("warn", "ignore", "nan", "error")


class LogEstimator:
    """The base of `MatrixCompletion` and `Ranker`, whose fitted model is `_model`."""

    _model: Any
    unseen: str

    _unknown_rows = "get a typical row's list"
    _fitted_pairs: Any = None
    """This is the Dask frame of a fit on a cluster, from which `recommend` reads the seen cells."""

    def recommend(
        self,
        row_ids: Any,
        n: int = 10,
        *,
        candidates: Any = None,
        exclude_seen: bool = True,
        seen: Any = None,
    ) -> Any:
        """Return, for each row, the `n` column ids with the highest predictions, best first.

        `MatrixCompletion` predicts what a row would rate highest, if it rated it. `Ranker` predicts
        what it will choose, which is what a list of recommendations usually needs. Each list has
        the predictions as `.scores`, and is shorter if too few columns qualify. A single id gives a
        single list.

        Args:
            candidates: The column ids to choose among. By default, all that are known.
            exclude_seen: Leave out the columns that the row has entries for.
            seen: More pairs to count as entries, in memory or as a Dask frame. A model that was
                fitted on a cluster and then saved needs its log here.
        """
        n, (by_row, by_col) = checks.whole("n", n, 1), self._vocabularies
        rows = self._positions(by_row, row_ids, "row_ids", self._unknown_rows)
        among, skips = self._candidates(candidates), checks.flag("exclude_seen", exclude_seen)
        if seen is not None and not skips:
            raise ValueError("seen has no effect with exclude_seen=False; leave one of them out")
        ranked = self._best_columns(rows, among, n, self._seen_by(rows, seen) if skips else None)
        if self.unseen == "nan":
            ranked.scores[rows < 0] = -np.inf
        return lists_for(row_ids, ranked, by_col)

    @property
    def row_ids_(self) -> Array:
        return self._vocabularies[0].to_array()

    @property
    def col_ids_(self) -> Array:
        return self._vocabularies[1].to_array()

    def _best_columns(
        self, rows: Integers, among: Candidates, n: int, seen: SeenCells | None
    ) -> Ranked:
        raise NotImplementedError

    @property
    def _vocabularies(self) -> tuple[Vocabulary, Vocabulary]:
        if not hasattr(self, "_model"):  # The check itself takes as long as a short list.
            check_is_fitted(self)
        return self._model.vocabularies

    def _candidates(self, ids: Any) -> Candidates:
        if ids is None:
            return self._model.every_column
        cols = self._positions(by_col := self._vocabularies[1], ids, "candidates", "are left out")
        return Candidates.of(np.unique(cols[cols >= 0]), len(by_col.ids))

    def _coded(self, pairs: Any, values: Any, weights: Any, stack: ExitStack) -> CodedEntries:
        """Read the entries and their ids. Those on a cluster last until `stack` closes."""
        self._fitted_pairs = None
        if is_lazy(pairs):
            from .lazy import LazyEntries, header, on_workers

            lazy = LazyEntries.of(pairs, values, weights)
            coded, pairs = stack.enter_context(on_workers(lazy)), header(lazy.pairs)
            if not isinstance(coded.entries, InMemory):
                self._fitted_pairs = lazy.observed_pairs()
        else:
            coded = in_memory(pairs, values, weights)
        shaped = np.empty((0, 2)) if scipy.sparse.issparse(pairs) else pairs
        validated(self, shaped, skip_check_array=True)
        return coded

    def _seen_by(self, rows: Integers, seen: Any) -> SeenCells:
        model = self._model
        sources = [pairs for pairs in (self._fitted_pairs, seen) if pairs is not None]
        if not (model.seen.complete or sources):
            raise ValueError(
                "the model was fitted on a cluster, so it does not hold the seen cells; pass the "
                "log's pairs as seen, or exclude_seen=False"
            )
        marks, (by_row, by_col) = model.seen, model.vocabularies
        for pairs in sources:
            if is_lazy(pairs):
                from .lazy import pairs_of_rows

                asked = [by_row.ids[at] for at in np.unique(rows[rows >= 0])]
                pairs = pairs_of_rows(pairs, by_row, asked)
            row_ids, col_ids = id_columns(pairs)
            own, cols = by_row.positions(row_ids, "seen"), by_col.positions(col_ids, "seen")
            known = (own >= 0) & (cols >= 0)
            marks = marks.extended(own[known], cols[known], len(by_row.ids))
        return marks

    def _lazily(self, pairs: Any, method: str, names: list[str], kind: type, **options: Any) -> Any:
        from .lazy import answered, header, pairs_frame

        self._check_names(header(pairs := pairs_frame(pairs)))
        # A copy is safe from a later fit, and need not carry what a prediction does not use.
        model: Any = copy(self)
        model.result_ = model._fitted_pairs = None
        model._model = self._model.for_pairs()
        return tuple(answered(pairs, partial(getattr(model, method), **options), names, kind))

    def _check_names(self, pairs: Any) -> None:
        check_is_fitted(self)
        labels = (
            list(pairs.columns) if hasattr(pairs, "index") and hasattr(pairs, "columns") else []
        )
        is_swapped = labels[::-1] == getattr(self, "column_labels_", None)
        if is_swapped or (hasattr(self, "feature_names_in_") and hasattr(pairs, "columns")):
            validated(self, pairs, reset=False, skip_check_array=True)

    def _positions(self, vocabulary: Vocabulary, ids: Any, name: str, fate: str) -> Integers:
        if type(ids) in (int, str) and (at := vocabulary.position(ids)) >= 0:
            return np.array([at], np.int32)
        items = id_vector(ids, name)
        found = vocabulary.positions(items, name)
        if unseen := distinct_ids(items[found < 0]):
            self._object(f"{name} has unseen {vocabulary.axis} ids {listing(unseen)}", fate)
        return found

    def _object(self, cause: str, fate: str) -> None:
        if checks.choice("unseen", self.unseen, UNSEEN) == "error":
            raise ValueError(cause)
        if self.unseen == "warn":
            warn(f"{cause}; they {fate}", FallbackWarning)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.string = True
        return tags


def _is_single(ids: Any) -> bool:
    return (
        isinstance(ids, int | str) or not isinstance(ids, Iterable) or getattr(ids, "ndim", 1) == 0
    )


def id_vector(ids: Any, name: str) -> Array:
    if hasattr(ids, "__array__"):
        items = np.atleast_1d(id_array(ids))
    else:
        items = np.fromiter([ids] if _is_single(ids) else ids, object)
    if items.ndim != 1 or np.ma.is_masked(ids):
        raise ValueError(f"{name} must be one id or a flat list of them, with none masked")
    return items


def known_positions(vocabulary: Vocabulary, ids: Any, name: str) -> Integers:
    """Return the positions of some ids, and refuse any that is unseen."""
    positions = vocabulary.positions(items := id_vector(ids, name), name)
    if unseen := distinct_ids(items[positions < 0]):
        raise ValueError(f"{name} has unseen {vocabulary.axis} ids {listing(unseen)}")
    return positions


def lists_for(asked: Any, ranked: Ranked, vocabulary: Vocabulary) -> Any:
    """Return a list of ids for each id that was `asked` about, or the one for a single id."""
    lists = ranked.lists(vocabulary.ids)
    return lists[0] if _is_single(asked) else lists
