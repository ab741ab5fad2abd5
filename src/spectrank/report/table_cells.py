"""The observed numbers of a table, beside its categories and its gaps' limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ..checks import Floats, Integers
from ..selection import Missingness, table_report_folds
from ..selection.copies import copied_rows
from ..tables.cells import Cells
from ..tables.frames import moments
from ..tables.markers import Markers
from ..tables.plain import PlainTable
from .categories import CategoryScore, scored_categories
from .cells import DenseCells


class TableCells(DenseCells):
    """The observed cells of a table, whose errors count in each column's standard deviations.

    Gap markers and copies of rows are left out. Its models are fitted to the `table`'s array, and
    `columns` labels the columns of that.
    """

    kind = "table"

    def __init__(
        self,
        table: PlainTable,
        rows: Sequence[Any],
        columns: Sequence[Any],
        weights: Floats | None = None,
        suspects: Integers | None = None,
        kinds: Sequence[tuple[Any, str]] = (),
    ) -> None:
        markers = Markers.find(table.numbers, table.codes).marks(table.numbers)
        if suspects is not None:
            markers[tuple(suspects.T)] = True
        if table.order is None:  # A row's copy would give its hidden cells away.
            originals = np.flatnonzero(~copied_rows(table.numbers, table.codes))
            if len(originals) < len(table.numbers):
                table, markers = table.take(originals), markers[originals]
                weights = None if weights is None else weights[originals]
                rows = [rows[at] for at in originals.tolist()]
        super().__init__(table.numbers, weights, np.argwhere(markers))
        self._table, width, self.kinds = table, table.numbers.shape[1], kinds
        self.row_labels = rows
        self.column_labels = columns[:width]
        self._category_labels = columns[width:]
        self._means, scales = moments(self._numbers, np.isnan(self._numbers))
        self.units = np.where(scales > 0, scales, 1)
        self._is_plain_gap = np.isnan(self._numbers)
        if table.limits is not None:
            self._is_plain_gap &= ~table.limits.cells

    @property
    def _standardised(self) -> Floats:
        return (self._numbers - self._means) / self.units

    def fit(self, model: Any, hidden: Integers) -> Any:
        fresh, table = clone(model).set_params(fill_categories=False), self._table
        return fresh.fit(
            table.array(self._without(hidden)), cell_weight=self._weights, limits=table.limits
        )

    def _answered(self, fitted: Any, numbers: Floats, rows: Any, level: float | None) -> Floats:
        """Return the fills or the intervals of some `rows`, which now hold these `numbers`."""
        table = self._table.take(rows)
        array, given = table.array(numbers), {"limits": table.limits}
        found = (
            fitted.transform_interval(array, level, **given)
            if level
            else fitted.transform(array, **given)
        )
        return np.asarray(found)[..., : numbers.shape[1]]

    def predictions(self, fitted: Any, hidden: Integers, level: float | None = None) -> Floats:
        rows, places = np.unique(self.rows[hidden], return_inverse=True)  # Rows are filled alone.
        numbers = self._numbers[rows]
        numbers[places, self.cols[hidden]] = np.nan
        return self._answered(fitted, numbers, rows, level)[..., places, self.cols[hidden]]

    def at_gaps(self, fitted: Any, hidden: Integers, level: float) -> tuple[Any, ...]:
        gaps = self._is_plain_gap
        answers = (
            self._answered(fitted, self._without(hidden), np.s_[:], x) for x in (None, level)
        )
        return *np.nonzero(gaps), *np.vstack([each[..., gaps] for each in answers])

    def drawn(self, fitted: Any, hidden: Integers) -> Floats:
        drawn = fitted.sample(self._table.array(self._without(hidden)), limits=self._table.limits)
        return drawn[0, :, : self.shape[1]][self._is_plain_gap]

    def folds(self, seed: int) -> list[Integers]:
        if (copied := table_report_folds(self._standardised, seed)) is None:
            return super().folds(seed)
        self.hidden_on = copied.kind
        return self._positions(copied.folds)

    def missingness(self) -> Missingness:
        return Missingness.of(self._standardised)

    def limited(self) -> Integers:
        return np.count_nonzero(np.isnan(self._numbers) & ~self._is_plain_gap, axis=0)

    def category_scores(self, seed: int) -> list[CategoryScore]:
        table = self._standardised[:, np.nansum(self._standardised**2, axis=0) > 0]
        cells = Cells(table, self._table.codes, self._table.categories)
        return scored_categories(cells, self._category_labels, seed)
