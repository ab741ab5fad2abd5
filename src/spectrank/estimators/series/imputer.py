"""Filling the gaps in a table whose rows are in time order."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ... import checks
from ...checks import Floats, Integers, Mask
from ...errors import collected_warnings, warn
from ...kernels.threads import serial_blas
from ...selection.explanations import in_events
from ...tables.frames import Table, moments
from ...tables.kinds import Kind
from ...tables.limits import GapLimits
from ...tables.time.planning import plan_schedule, reserved_kinds
from ...tables.time.timeline import Timeline
from ..table import filling
from ..table.base import TableImputer
from ..table.estimation import FittedTable
from ..table.learning import GivenFolds
from ..table.model import TableModel
from ..table.reading import Bridges, ReadTable
from ..table.sampling import imputations_along
from ..table.suspecting import EventFinder
from .bridging import bridge_events
from .ensemble import SeriesEnsemble
from .learning import learn_series
from .planning import planned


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
        bounds, random_state, fill_categories, kinds, missing: As in `LowRankImputer`.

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
    bounds: Any = None
    random_state: int | None = 0
    fill_categories: bool = True
    kinds: Mapping[Any, Any] | None = None
    missing: Any = None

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

    def _description(self) -> str:
        return self.dynamics_.description if self.dynamics_ else super()._description()

    def _reserved(self, source: Any) -> dict[int, Kind]:
        self.schedule_ = plan_schedule(source, self.time, self.group)
        return reserved_kinds(source, self.schedule_)

    def _fitted(
        self,
        table: Table,
        weights: Floats | None,
        limits: GapLimits | None,
        bounds: Floats,
        folds: GivenFolds | None = None,
    ) -> FittedTable:
        """Fit the rows and the dynamics on the same held-out runs. If time is no help, refit."""
        causal, seed = checks.flag("causal", self.causal), self._seed()
        known = table.numbers if weights is None else np.where(weights > 0, table.numbers, np.nan)
        means, scales = moments(known, np.isnan(known))
        varies = scales > 0
        timeline, self.schedule_ = self.schedule_.timeline(table, table.positions[varies])
        self.dynamics_: SeriesEnsemble | None = None
        values: Floats = ((known - means) / np.where(varies, scales, 1))[:, varies]
        gaps = np.isnan(values) & (True if limits is None else ~limits.cells[:, varies])
        if (plan := planned(values, gaps, timeline, causal, seed)) is None:
            return super()._fitted(table, weights, limits, bounds)
        hidden = np.zeros((len(plan.folds), *known.shape), bool)
        hidden[..., varies] = plan.folds
        folds = GivenFolds(plan.tried.rows, list(hidden), plan.rival)
        with collected_warnings() as caught:  # They wait, since this fit may be replaced.
            fit = super()._fitted(table, weights, limits, bounds, folds)
        # Suspects that were left out may have been all that varied in a column.
        is_alike = np.array_equal(fit.model.columns.scales > 0, varies)
        values = fit.model.prepared(fit.rows).table
        with serial_blas():
            found = learn_series(values, plan, fit, causal, seed) if is_alike else None
        if found is None:
            return super()._fitted(table, weights, limits, bounds)
        for message, category in caught:
            warn(message, category)
        self.dynamics_, self.validation_rmse_ = found.ensemble, found.held_out.rmse
        self.schedule_ = self.schedule_.remembering(table, values, timeline, found.ensemble.reach)
        return FittedTable(replace(fit.model, calibration=found.calibration), None, fit.rows)

    def _event_finder(self, table: Table) -> EventFinder:
        def find(departures: Floats, marks: Mask) -> Mask:
            timeline = self.schedule_.timeline(table, table.positions)[0]
            grids = timeline.gridded(departures), timeline.gridded(marks, False)
            found = in_events(*grids, timeline.ages, self.causal)
            return timeline.tabled(found, np.zeros(marks.shape, bool))

        return find

    def _on_timeline(self, read: ReadTable, model: TableModel) -> tuple[Floats, Timeline, int]:
        """Return the standardised rows and any recent ones, their timeline, and how many."""
        modelled: Integers = self.columns_[model.columns.scales > 0]
        timeline, recent = self.schedule_.continued(read.table, modelled)
        return (
            np.vstack([model.prepared(filling.uncensored(model, read.rows)).table, recent]),
            timeline,
            len(recent),
        )

    def _bridges(self, read: ReadTable, model: TableModel) -> Bridges | None:
        """Return the gaps within those events that no model in time will see."""
        events = read.events if self.dynamics_ is None else read.events & read.rows.gaps
        if not events.any():
            return None
        table, centres = read.table, model.columns.means
        timeline = self.schedule_.timeline(table, table.positions)[0]
        values = np.where(events, table.numbers, read.rows.numbers) - centres
        grids = timeline.gridded(values), timeline.gridded(events, False)
        means, deviations = (
            timeline.tabled(grid, np.full(values.shape, np.nan))
            for grid in bridge_events(*grids, timeline.ages, self.causal)
        )
        means += centres
        cells = ~np.isnan(means) & ~read.observed
        low, high = np.broadcast_to(read.rows.bounds, (2, *cells.shape))
        low = np.clip(np.where(means > 0, model.floors(read.rows.numbers), -np.inf), low, high)
        return Bridges(cells, means[cells], deviations[cells], np.array([low[cells], high[cells]]))

    def _completed(self, read: ReadTable, model: TableModel) -> ReadTable:
        read = read._replace(bridges=self._bridges(read, model))
        if self.dynamics_ is None:
            return read
        values, timeline, more = self._on_timeline(read, model)
        by_row = np.pad(
            model.row_moments(filling.uncensored(model, read.rows)), ((0, 0), (0, more), (0, 0))
        )
        with serial_blas():
            forecast = self.dynamics_.forecast(values, by_row, timeline, self.causal)
        return read._replace(rows=replace(read.rows, forecast=forecast[: len(read.rows)]))

    def _imputations(self, read: ReadTable, count: int, seed: int) -> Iterator[filling.Answer]:
        if self.dynamics_ is None:
            return super()._imputations(read, count, seed)
        (values, timeline, _), rng = (
            self._on_timeline(read, self.filler_),
            np.random.default_rng(seed),
        )
        paths = self.dynamics_.standardised_draws(values, timeline, self.causal, rng)
        own = (path[: len(read.rows)] for _, path in zip(range(count), paths, strict=False))
        return imputations_along(self.filler_, read.rows, self._fills_levels, own, rng)
