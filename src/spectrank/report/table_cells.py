"""The observed numbers of a table, beside its categories and its gaps' limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ..checks import Floats, Integers
from ..imputing.finding import find_plain_rules
from ..rules.rule import find_skipped
from ..selection import Missingness, table_report_folds
from ..selection.copies import copied_rows
from ..tables.cells import Cells
from ..tables.frames import moments
from ..tables.kinds import Angle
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
        rules: Sequence[str] = (),
    ) -> None:
        markers = Markers.find(table.numbers, table.codes).marks(table.numbers)
        if suspects is not None:
            markers[tuple(suspects.T)] = True
        if table.order is None:  # A row's copy would give its hidden cells away.
            originals = np.flatnonzero(
                ~copied_rows(
                    table.numbers,
                    np.hstack([table.codes, table.ids[:, : bool(table.has_clusters)]]),
                )
            )
            if len(originals) < len(table.numbers):
                table, markers = table.take(originals), markers[originals]
                weights = None if weights is None else weights[originals]
                rows = [rows[at] for at in originals.tolist()]
        super().__init__(table.numbers, weights, np.argwhere(markers))
        self._table, width, self.kinds = table, table.numbers.shape[1], kinds
        self.rules = rules
        self.row_labels = rows
        self.column_labels = columns[:width]
        self._category_labels = columns[width:]
        self._means, scales = moments(self._numbers, np.isnan(self._numbers))
        self.units = np.where(scales > 0, scales, 1)
        cells = Cells(self._numbers, table.codes, table.categories, limits=table.limits)
        skips = find_plain_rules(cells, with_values=False) if rules and not table.order else []
        self._is_skipped = find_skipped(skips, cells.values, cells)[:, :width]
        self._is_limited = cells.gaps & (table.limits is not None and table.limits.cells)
        self._is_plain_gap = cells.gaps & ~self._is_skipped & ~self._is_limited

    @property
    def _standardised(self) -> Floats:
        return (self._numbers - self._means) / self.units

    @property
    def _applying(self) -> Floats:
        """These are the standardised numbers, with gaps only where those apply."""
        return np.where(self._is_skipped, 0, self._standardised)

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
        rows, cols = self.rows[hidden], self.cols[hidden]
        if fitted.group_ or self._table.order:
            answers = self._answered(fitted, self._without(hidden), np.s_[:], level)
        else:  # Each row is filled alone, so no others are needed.
            needed, rows = np.unique(rows, return_inverse=True)
            numbers = self._numbers[needed]
            numbers[rows, cols] = np.nan
            answers = self._answered(fitted, numbers, needed, level)
        answers = answers[..., rows, cols]
        if fitted.fitted_.intake.circles is None:
            return answers
        # An angle's error is taken the shorter way round.
        misses = self.values[hidden] - np.atleast_2d(answers).mean(axis=0)
        kinds = fitted.fitted_.kinds
        periods = np.array([x.period if isinstance(x, Angle) else np.nan for x in kinds])[cols]
        return answers + np.nan_to_num(periods * np.rint(misses / periods))

    def at_gaps(self, fitted: Any, hidden: Integers, level: float) -> tuple[Any, ...]:
        gaps = self._is_plain_gap
        answers = (
            self._answered(fitted, self._without(hidden), np.s_[:], x) for x in (None, level)
        )
        return *np.nonzero(gaps), *np.vstack([each[..., gaps] for each in answers])

    def drawn(self, fitted: Any, hidden: Integers) -> Floats:
        drawn = fitted.sample(
            self._table.array(self._without(hidden)), limits=self._table.limits, where=True
        )
        return drawn[0, :, : self.shape[1]][self._is_plain_gap]

    def folds(self, seed: int) -> list[Integers]:
        if (copied := table_report_folds(self._applying, seed)) is None:
            return super().folds(seed)
        self.hidden_on = copied.kind
        seen = ~np.isnan(self._numbers)
        folds = (np.flatnonzero(~fold.train[seen]) for fold in copied.folds)
        return [fold for fold in folds if len(fold)] or super().folds(seed)

    def missingness(self) -> Missingness:
        return Missingness.of(self._applying)

    def limited(self) -> Integers:
        return np.count_nonzero(self._is_limited, axis=0)

    def category_scores(self, seed: int) -> list[CategoryScore]:
        table = self._standardised[:, np.nansum(self._standardised**2, axis=0) > 0]
        cells = Cells(table, self._table.codes, self._table.categories)
        return scored_categories(cells, self._category_labels, seed)
