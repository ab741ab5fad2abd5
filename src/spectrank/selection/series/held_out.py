"""A table in time order and its held-out cells, in the units of their series."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...distributions.marginal import Standardisation
from ...distributions.series_scales import SeriesScales
from ...tables.time.timeline import Timeline
from ..scores import HeldOut
from ..table.learning import LearnedModel
from .planning import SeriesPlan


class SeriesFolds(NamedTuple):
    """Some `values` as the models in time see them, and the `grids` that lack each fold's cells.

    Attributes:
        folds, rows, cols: The fold and the place of each held-out cell.
        by_row: The row-by-row model's predictions of those, with the scales of their errors.
    """

    values: Floats
    grids: list[Floats]
    folds: Integers
    rows: Integers
    cols: Integers
    by_row: HeldOut

    @classmethod
    def of(
        cls, values: Floats, by_row: LearnedModel, fitted_rows: Integers, plan: SeriesPlan
    ) -> "SeriesFolds":
        """Take standardised `values`, and a model of their `fitted_rows` on the `plan`'s folds."""
        folds = by_row.folds
        sizes = [len(fold.held_out) for fold in folds.folds]
        numbers = np.repeat([fold.number for fold in folds.folds], sizes)
        rows = fitted_rows[by_row.tried[folds.rows]]
        means, variances = folds.units.moments(by_row.held_out.moments)
        held_out = HeldOut(values[rows, folds.cols], means, variances[:, None])
        grids = [plan.tried.gridded(np.where(hidden, np.nan, values)) for hidden in plan.folds]
        return cls(values, grids, numbers, rows, folds.cols, held_out)

    def rescale(
        self,
        table: Floats,
        columns: Standardisation,
        scales: SeriesScales,
        timeline: Timeline,
        plan: SeriesPlan,
    ) -> "SeriesFolds":
        """Return them in the units of each series of a `table`, from those of its `columns`.

        A fold measures its series without its own cells. Errors are scored in the units of the
        whole series, so that one jump in a quiet series cannot decide everything.
        """
        whole = scales.measure(table, timeline, False, columns)
        moments = columns.take(self.cols).moments(self.by_row.moments)
        actual, ratios = np.empty((2, len(self.rows)))
        grids = []
        for number, hidden in enumerate(plan.folds):
            known = np.where(hidden, np.nan, table)
            own = SeriesScales.fit(known, timeline, scales.gains)
            units = own.measure(known, timeline, False, columns)
            grids.append(plan.tried.gridded(units.forward(known)))
            at = self.folds == number
            cells = self.rows[at], self.cols[at]
            units = units.take(cells)
            actual[at] = units.forward(table[cells])
            moments[:, at] = units.match(moments[:, at])
            ratios[at] = units.slopes(table[cells]) / whole.take(cells).slopes(table[cells])
        by_row = HeldOut(actual, moments[0], moments[1, :, None], ratios)
        return self._replace(values=whole.forward(table), grids=grids, by_row=by_row)

    def record(self, moments: Floats) -> HeldOut:
        """Return the record of these means and variances for the held-out cells."""
        return replace(self.by_row, predicted=moments[0], variances=moments[1, :, None])
