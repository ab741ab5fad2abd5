"""What can be asked of a fitted log, by raw ids."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats, Integers, Mask
from ...kernels.devices import device_namespace
from ...tables.bounds import parse_bounds
from ...tables.ids import distinct_ids, id_columns, is_lazy
from ...wording import listing
from .axis import Axis, apart
from .base import LogEstimator, known_positions, lists_for
from .fitted import CompletionModel, most_similar
from .ranking import Candidates, Ranked
from .seen import SeenCells


class CompletionQueries(LogEstimator):
    """The methods of `MatrixCompletion` that read a fitted model."""

    _model: CompletionModel
    device: str
    bounds: tuple[float | None, float | None] | None

    def predict(self, pairs: Any) -> Any:
        """Return each `(row id, column id)` pair's value. A Dask frame gives a lazy series."""
        if is_lazy(pairs):
            return self._lazily(pairs, "predict", ["prediction"], float)[0]
        rows, cols, blank = self._answerable(pairs)
        return np.where(blank, np.nan, self._bounded(self._model.values(rows, cols)))

    def predict_interval(self, pairs: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Return `(low, high)`, between which a pair's value lies with probability `level`."""
        level = checks.level(level)
        if is_lazy(pairs):
            return self._lazily(pairs, "predict_interval", ["low", "high"], float, level=level)
        rows, cols, blank = self._answerable(pairs)
        centres = self._bounded(self._model.values(rows, cols))
        ends = self._model.intervals(rows, cols, centres, level)
        low, high = np.where(blank, np.nan, self._bounded(ends))
        return low, high

    def is_determined(self, pairs: Any) -> Any:
        """Say for each pair whether both ids are known, and not from disconnected groups."""
        if is_lazy(pairs):
            return self._lazily(pairs, "is_determined", ["determined"], bool)[0]
        return self._locate(pairs)[2]

    def similar_rows(self, row_ids: Any, n: int = 10) -> Any:
        """Return, for each row, the `n` others most like it, in lists like those of `recommend`.

        A score is the cosine between two rows of the low-rank term, so biases play no part.
        """
        check_is_fitted(self)
        return _similar(self._model.rows, self._model.cols, row_ids, "row_ids", n)

    def similar_columns(self, col_ids: Any, n: int = 10) -> Any:
        """Return for columns what `similar_rows` does for rows."""
        check_is_fitted(self)
        return _similar(self._model.cols, self._model.rows, col_ids, "col_ids", n)

    def _best_columns(
        self, rows: Integers, among: Candidates, n: int, seen: SeenCells | None
    ) -> Ranked:
        ranked = self._model.best_columns(rows, among, n, seen, device_namespace(self.device))
        return ranked if self.bounds is None else ranked.mapped(self._bounded)

    def _bounded(self, values: Floats) -> Floats:
        return np.clip(values, *parse_bounds(self.bounds, 1))

    def _locate(self, pairs: Any) -> tuple[Integers, Integers, Mask]:
        """Return positions, with -1 for an unseen id, and whether the data bear on each pair."""
        check_is_fitted(self)
        (row_ids, col_ids), model = id_columns(pairs), self._model
        self._check_names(pairs)
        rows = model.rows.vocabulary.positions(row_ids)
        cols = model.cols.vocabulary.positions(col_ids)
        linked = ~apart(model.rows.groups[rows], model.cols.groups[cols])
        return rows, cols, (rows >= 0) & (cols >= 0) & linked

    def _answerable(self, pairs: Any) -> tuple[Integers, Integers, Mask]:
        """Return positions, and which pairs are to get NaN."""
        rows, cols, determined = self._locate(pairs)
        if not determined.all() and self.unseen not in ("ignore", "nan"):
            cause = _undetermined(pairs, rows, cols, determined)
            self._object(cause, "fall back to what the known ids and the means say")
        return rows, cols, ~determined & (self.unseen == "nan")


def _similar(own: Axis, other: Axis, ids: Any, name: str, n: int) -> Any:
    positions = known_positions(own.vocabulary, ids, name)
    if not own.factors.size:
        raise ValueError("the model has rank 0, so ids differ only by their biases")
    ranked = most_similar(own, other, positions, checks.whole("n", n, 1))
    return lists_for(ids, ranked, own.vocabulary)


def _undetermined(pairs: Any, rows: Integers, cols: Integers, determined: Mask) -> str:
    causes = []
    for axis, ids, found in zip(("row", "column"), id_columns(pairs), (rows, cols), strict=True):
        if unseen := distinct_ids(ids[found < 0]):
            causes.append(f"unseen {axis} ids {listing(unseen)}")
    across = ~determined & (rows >= 0) & (cols >= 0)
    if across.any():
        causes.append(f"ids from disconnected groups, first in pairs[{np.argmax(across)}]")
    count = f"{np.count_nonzero(~determined):,} of {len(rows):,} pairs"
    return f"the data cannot determine {count} ({'; '.join(causes)})"
