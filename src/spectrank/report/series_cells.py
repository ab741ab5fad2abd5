"""The observed numbers of a table in time order, which are hidden in runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..checks import Floats, Integers
from ..selection import Missingness
from ..selection.gap_runs import held_out_runs
from ..solvers.series.interpolation import interpolated
from ..tables.time.timeline import Timeline
from .table_cells import TableCells

_WANTED = 1500  # Hidden cells. They come in runs, so they say less than scattered ones.
_LONG = 2  # Steps in a run of gaps, on average.


class SeriesCells(TableCells):
    """The observed cells of a table on a `timeline`, where a fill depends on other rows."""

    def __init__(self, timeline: Timeline, *table: Any) -> None:
        super().__init__(*table)
        self._timeline = timeline

    def folds(self, seed: int) -> list[Integers]:
        seen = ~np.isnan(self._numbers)
        if not (folds := held_out_runs(self._timeline, seen, self._is_plain_gap, _WANTED, seed)):
            return super().folds(seed)
        self.hidden_on = "runs"
        return [np.flatnonzero(fold[seen]) for fold in folds]

    def missingness(self) -> Missingness:
        """Judge from rows that are farther apart than most runs, since its tests need them free."""
        gaps = self._timeline.gridded(self._is_plain_gap, False)
        length = gaps.sum() / max(np.count_nonzero(gaps[1:] & ~gaps[:-1]), 1)
        if self._timeline.columns is not None or length < _LONG:
            return super().missingness()
        return Missingness.of(self._standardised[self._timeline.places % int(2 * length) == 0])

    def baselines(self) -> dict[str, Callable[[Integers], Floats]]:
        def straight_lines(hidden: Integers) -> Floats:
            table, timeline = self._without(hidden) - self._means, self._timeline
            filled = timeline.tabled(interpolated(timeline.gridded(table), timeline.ages)[0], table)
            return (np.nan_to_num(filled) + self._means)[self.rows[hidden], self.cols[hidden]]

        return {"interpolation": straight_lines}
