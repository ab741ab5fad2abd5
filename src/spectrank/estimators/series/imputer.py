"""Filling the gaps in a table whose rows are in time order."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ... import checks
from ...checks import Floats, Integers, Mask
from ...imputing.fitting import FitSettings, ScreenedFit
from ...imputing.in_order import fit_in_order
from ...imputing.intake import TableReading
from ...models.time.in_time import InTime
from ...storage.records import stored_estimator
from ...storage.shapes import expect
from ...tables.cells import Cells, Chronology
from ...tables.frames import Table, moments
from ...tables.kinds import GAP, Kind
from ...tables.time.planning import plan_schedule, reserved_kinds
from ...tables.time.runs import RunLengths
from ..base import MATRIX_FIT
from ..table.base import TableImputer


@stored_estimator(**MATRIX_FIT, columns="columns_", table="fitted_", schedule="schedule_")
@dataclass(repr=False, eq=False)
class TimeSeriesImputer(TableImputer):
    """Fills the gaps in a table from each row's other cells and from the neighbouring times.

    It has the methods and the attributes of `LowRankImputer`, and gives that estimator's answers if
    time does not help. Rows may be in any order, and come back in that order.

    Args:
        time: The column or level of the index that holds numbers, dates or ISO 8601 text. By
            default it is an index of times, else a column of dates, else the rows' order. If time
            runs across the columns, it is a mapping from those to their times.
        group: The column or level, or a list of them, that names each row's series. The series
            share one model.
        causal: Whether a fill may use only its own row and earlier ones. The model is still
            learned from all the rows of the fit.
        max_gap: A longer run of gaps is left whole. It is in steps, and absent rows count.
        extrapolate: Whether to fill the gaps before a series' first value, and after its last.
        bounds, random_state, fill_categories, kinds, missing, rules: As in `LowRankImputer`.

    Attributes:
        uses_time_: Whether time helped on held-out runs.
        seasons_: The periods that were found, in steps.
        step_: The length of a step, in words.
    """

    # The row-by-row model has the defaults of `LowRankImputer`.
    penalty, loss, device = "auto", "auto", "cpu"
    max_rank, refit, tol, max_iter = None, False, 1e-4, None

    time: Any = None
    group: Any = None
    causal: bool = False
    _: KW_ONLY
    max_gap: int | None = None
    extrapolate: bool = True
    bounds: Any = None
    random_state: int | None = 0
    fill_categories: bool = True
    kinds: Mapping[Any, Any] | None = None
    missing: Any = None
    rules: bool = True

    @property
    def dynamics_(self) -> InTime | None:
        """This is the model in time, if time helped."""
        model = self.fitted_.model.numbers.model
        return model if isinstance(model, InTime) else None

    @property
    def uses_time_(self) -> bool:
        return self.dynamics_ is not None

    @property
    def seasons_(self) -> list[int]:
        return self.dynamics_.periods.tolist() if self.dynamics_ else []

    @property
    def step_(self) -> str:
        assert self.schedule_.clock is not None
        return self.schedule_.clock.words

    def _reserved(self, source: Any) -> dict[int, Kind]:
        self.schedule_ = plan_schedule(source, self.time, self.group)
        return reserved_kinds(source, self.schedule_)

    def _check_runs(self) -> tuple[int | None, bool]:
        max_gap = None if self.max_gap is None else checks.whole("max_gap", self.max_gap, 1)
        return max_gap, checks.flag("extrapolate", self.extrapolate)

    def _choose(self, reading: TableReading, where: Any) -> Mask | None:
        wanted = super()._choose(reading, where)
        max_gap, extrapolate = self._check_runs()
        if (max_gap is None and extrapolate) or not len(reading.cells):
            return wanted
        table = reading.table
        gaps = np.hstack([~reading.untouched | reading.markers, table.codes == GAP])
        runs = RunLengths.of(gaps, self.schedule_.timeline(table, table.positions)[0])
        allowed = runs.mark_allowed(max_gap, extrapolate)
        return allowed if wanted is None else allowed & wanted

    def _find_group(self, table: Table) -> tuple[Table, list[Any]]:
        """Take several series for clusters too, unless a fill must not read later rows."""
        if checks.flag("causal", self.causal) or len(self.schedule_.labels(table)[1]) < 2:
            return table, []
        return table, list(self.schedule_.keys)

    def label_groups(self, table: Table, group: list[Any]) -> Integers | None:
        return self.schedule_.labels(table)[0] if group else None

    def _order(self, table: Table, known: Floats | None) -> Chronology | None:
        causal = checks.flag("causal", self.causal)
        earlier: Floats
        if known is not None:
            varies = moments(known, np.isnan(known))[1] > 0
            continued, self.schedule_ = self.schedule_.timeline(table, table.positions[varies])
            earlier = np.empty((0, int(varies.sum())))
        elif len(table.numbers) and (self.fitted_.model.needs_order or self.fitted_.intake.screen):
            modelled = self.columns_[self.fitted_.model.numbers.columns.varies]
            continued, earlier = self.schedule_.continued(table, modelled)
        else:
            return None
        timeline = self.schedule_.timeline(table, table.positions)[0]
        return Chronology(timeline, causal, continued, earlier)

    def _fit_numbers(self, cells: Cells, settings: FitSettings) -> ScreenedFit:
        return fit_in_order(cells, settings)

    def _fit(self, X: Any, cell_weight: Any, limits: Any) -> tuple[TableReading, Floats | None]:
        """Fit, and keep the last rows of each series, from which a later stretch goes on."""
        self._check_runs()
        reading, filled = super()._fit(X, cell_weight, limits)
        if self.dynamics_ and (order := reading.cells.order):
            values = self.fitted_.model.numbers.standardise(reading.cells).precise_values
            reach = self.dynamics_.reach
            self.schedule_ = self.schedule_.remembering(
                reading.table, values, order.continued, reach
            )
        return reading, filled

    def check_shapes(self) -> None:
        super().check_shapes()
        if self.schedule_.recent is not None:
            varying = int(self.fitted_.model.numbers.columns.varies.sum())
            expect(self.schedule_, recent=(None, 3 + varying))
