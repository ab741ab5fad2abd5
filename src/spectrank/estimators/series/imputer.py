"""Filling the gaps in a table whose rows are in time order."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats, Mask
from ...imputing.fitting import FitSettings, ScreenedFit
from ...imputing.in_order import fit_in_order
from ...imputing.intake import Submission, TableReading
from ...models.time.in_time import InTime
from ...storage.records import stored_estimator
from ...storage.shapes import expect
from ...tables.cells import Cells, Chronology
from ...tables.frames import Table, moments
from ...tables.kinds import GAP
from ...tables.native.cubes import Cube, is_xarray
from ...tables.panels.arrangement import Arrangement
from ...tables.panels.layout import PanelLayout
from ...tables.time.planning import find_time_dimension, notice_row_keys, plan_schedule
from ...tables.time.runs import RunLengths
from ...tables.time.schedule import SeriesRows
from ...tables.time.timeline import Timeline
from ...wording import listing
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
            runs across the columns, it is a mapping from those to their times. In xarray it is
            a dimension, and the others name the series.
        group: The column or level, or a list of them, that names each row's series. Each series
            has its own scale, and those that move together inform each other.
        causal: Whether a fill may use only its own row and earlier ones. The model is still
            learned from all the rows of the fit.
        max_gap: A longer run of gaps is left whole. It is in steps, and absent rows count.
        extrapolate: Whether to fill the gaps before a series' first value, and after its last.
        add_rows: Whether the results get a row for each step that a series lacks between its first
            row and its last.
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
    add_rows: bool = False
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

    def _read_new(self, X: Any) -> Table:
        """Read a table, or a cube. An array of two dimensions is wide, if it is mostly time."""
        time, group, cube = self.time, self.group, None
        if is_xarray(X, "DataArray", "Dataset"):
            time = find_time_dimension(X) if time is None else time
            if time is None:
                raise ValueError(
                    f"none of the dimensions {listing(list(X.dims))} is a time; name it in time"
                )
            cube = Cube.of(X, time, group is None and X.sizes.get(time) == max(X.sizes.values()))
            X, group = cube.to_frame(), cube.keys

        def reserve(source: Any) -> list[Any]:
            self.schedule_ = plan_schedule(source, time, group)
            return [*self.schedule_.time, *self.schedule_.keys]

        return replace(Table.read(self, X, reserved=reserve), cube=cube)

    def read_table(self, X: Any) -> Table:
        if not is_xarray(X, "DataArray", "Dataset"):
            return super().read_table(X)
        check_is_fitted(self)
        cube = Cube.of(X, next(iter(self.schedule_.time), None), not self.schedule_.keys)
        return replace(super().read_table(cube.to_frame()), cube=cube)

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

    def _place(self, submission: Submission, is_fitting: bool) -> Submission:
        """Make a panel wide. Its units are clusters too, unless a fill must not read later rows."""
        table = submission.table
        if checks.flag("add_rows", self.add_rows):
            table, absent = self.schedule_.add_rows(table)
            submission = submission.lengthen(table, absent) if absent else submission
        causal = checks.flag("causal", self.causal)
        layout = self._find_layout(table) if is_fitting else self.fitted_.layout
        schedule = self.schedule_
        rows = None
        if layout is not None:
            arrangement = Arrangement.of(table, layout, schedule)
            submission = submission.arrange(arrangement)
            rows = arrangement.rows
        elif not schedule.across and (is_fitting or submission.keys or self._reads_time):
            rows = schedule.read_rows(table)
        if rows is not None and is_fitting and len(rows.groups) > 1 and not causal:
            pivots = layout.pivots if layout else []
            keys = [key for at, key in enumerate(schedule.keys) if at not in pivots]
            submission = submission._replace(keys=keys)
        if rows is not None and submission.keys:
            submission = submission._replace(groups=rows.labels)
        if is_fitting or (len(table.numbers) and self._reads_time):
            submission = submission._replace(order=self._order(submission, rows, is_fitting))
        return submission

    @property
    def _reads_time(self) -> bool:
        """This says whether any of the fit's answers depend on the rows' times."""
        return self.fitted_.model.needs_order or self.fitted_.intake.screen is not None

    def _find_layout(self, table: Table) -> PanelLayout | None:
        """Where time runs across, any keys that name the rows are kept only if they are needed."""
        schedule = self.schedule_
        if schedule.across and not schedule.keys:
            schedule = replace(schedule, keys=notice_row_keys(table.source))
        if layout := PanelLayout.find(table, schedule):
            self.schedule_ = schedule
        return layout

    def _order(
        self, submission: Submission, rows: SeriesRows | None, is_fitting: bool
    ) -> Chronology:
        """Return where the cells lie in time. There are no `rows` if that runs across them."""
        table = submission.table
        schedule = self.schedule_
        if is_fitting:
            known = submission.to_cells().values
            varies = moments(known, np.isnan(known))[1] > 0
        else:
            varies = self.fitted_.model.numbers.columns.varies
        earlier: Floats = np.empty((0, int(varies.sum())))
        if rows is None:
            continued, clock = schedule.timeline(table, table.positions[varies])
            timeline = replace(schedule, clock=clock).timeline(table, table.positions)[0]
        else:
            timeline, clock = Timeline.of(rows.stamps, rows.labels, schedule.clock)
            continued = timeline
            if schedule.recent is not None:
                continued, earlier = schedule.continue_from(schedule.recent, rows)
        if is_fitting:
            self.schedule_ = replace(schedule, clock=clock, groups=rows.groups if rows else [])
        return Chronology(timeline, bool(self.causal), continued, earlier, bool(schedule.keys))

    def _fit_numbers(self, cells: Cells, settings: FitSettings) -> ScreenedFit:
        return fit_in_order(cells, settings)

    def _fit(self, X: Any, cell_weight: Any, limits: Any) -> tuple[TableReading, Floats | None]:
        """Fit, and keep the last rows of each series, from which a later stretch goes on."""
        self._check_runs()
        reading, filled = super()._fit(X, cell_weight, limits)
        if self.dynamics_ and self.schedule_.time and (order := reading.cells.order):
            values = self.fitted_.model.numbers.standardise(reading.cells).precise_values
            schedule = self.schedule_
            arrangement = reading.arrangement
            rows = arrangement.rows if arrangement else schedule.read_rows(reading.table)
            self.schedule_ = schedule.remember(rows, values, order.continued, self.dynamics_.reach)
        return reading, filled

    def check_shapes(self) -> None:
        super().check_shapes()
        if self.schedule_.recent is not None:
            varying = int(self.fitted_.model.numbers.columns.varies.sum())
            expect(self.schedule_, recent=(None, 3 + varying))
