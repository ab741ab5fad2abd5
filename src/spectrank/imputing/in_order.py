"""The fit to a table whose rows are in time order."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..checks import Mask
from ..distributions.marginal import Standardisation
from ..distributions.series_scales import SeriesScales
from ..errors import collected_warnings, issue_warnings
from ..kernels.threads import serial_blas
from ..rules.bridges import Bridges
from ..rules.in_time import ClockZeros, RunningTotals
from ..rules.rule import Rule
from ..selection.series.held_out import SeriesFolds
from ..selection.series.learning import learn_series
from ..selection.series.planning import SeriesPlan, plan_series
from ..selection.table.folds import GivenFolds
from ..tables.cells import Cells
from .fitting import FitSettings, ScreenedFit, fit_screened
from .learned import fit_learned, learn_numbers


def fit_in_order(cells: Cells, settings: FitSettings) -> ScreenedFit:
    """Fit the rows and their dynamics, or the rows alone if time is no help on held-out runs."""
    plan, varies = _plan(cells, settings.options.seed)
    screened = None
    if plan is not None:
        with collected_warnings() as held_back:
            screened = _fit_in_time(cells, settings, plan, varies)
        issue_warnings(held_back if screened else [])
    fit, used, inquiry = screened or fit_learned(cells, settings)
    bridges = Bridges(fit.model.columns.means, spans_all=screened is None)
    rules = _find_rules(used) if settings.seeks_rules else []
    # Equations come after those, since they keep to every rule's bounds.
    return ScreenedFit(fit._replace(rules=[*rules, *fit.rules, bridges]), used, inquiry)


def _plan(cells: Cells, seed: int) -> tuple[SeriesPlan | None, Mask]:
    """Return any plan for the columns that vary, and mark those."""
    assert cells.order is not None
    scale = Standardisation.fit(cells.observed_values)
    varies = scale.scales > 0
    timeline = cells.order.continued
    # Times across the columns were laid out before any that varied only by a marker dropped out.
    if not varies.any() or (
        timeline.columns is not None and cells.order.earlier.shape[1] != varies.sum()
    ):
        return None, varies
    table = cells.observed_values[:, varies]
    scale = scale.take(varies)
    values = scaled = scale.forward(table)
    if timeline.is_panel:
        units = SeriesScales.fit(table, timeline).measure(table, timeline, False, scale)
        scaled = units.forward(table)
    gaps = cells.gaps[:, varies]
    plan = plan_series(values, scaled, gaps, timeline, cells.order.causal, seed)
    if plan is None and timeline.columns is not None:
        # One huge row sets every time's scale, and hides that the others keep their levels.
        pooled = table / np.nanmax(np.abs(table))
        plan = plan_series(pooled, scaled, gaps, timeline, cells.order.causal, seed)
    return plan, varies


def _find_rules(cells: Cells) -> list[Rule]:
    """Return any running totals, and any zeros that follow the clock."""
    assert cells.order is not None
    values = cells.observed_values
    if cells.order.events is not None:
        values = np.where(np.isnan(values), cells.order.events, values)
    timeline = cells.order.timeline
    found = RunningTotals.find(values, timeline), ClockZeros.find(values, timeline)
    return [rule for rule in found if rule is not None]


def _fit_in_time(
    cells: Cells, settings: FitSettings, plan: SeriesPlan, varies: Mask
) -> ScreenedFit | None:
    """Fit the model of a row on the `plan`'s held-out runs, and stack the models in time on it."""
    hidden = np.zeros((len(plan.folds), *cells.values.shape), bool)
    hidden[..., varies] = plan.folds
    folds = GivenFolds(plan.tried.rows, list(hidden))
    fit_rows = partial(learn_numbers, settings=settings, folds=folds)
    by_row = replace(cells, groups=None)  # The models in time give each series its level.
    fit, used, inquiry = fit_screened(by_row, settings, fit_rows, int(folds.rows.sum()) + 1)
    columns = fit.model.columns
    if not np.array_equal(columns.varies, varies):  # Its suspects were all that varied in a column.
        return None
    assert fit.learned is not None
    assert used.order is not None
    learned, rows = fit.learned
    if not learned.folds.folds:
        return None
    timeline = used.order.continued
    table = used.precise_values[:, varies]
    units = columns.take(varies)
    tested = SeriesFolds.of(units.forward(table), learned, rows, plan)
    zeros = units.forward(np.zeros(table.shape[1]))
    sizes = units.scales
    scales = None
    if timeline.is_panel:
        scales = SeriesScales.fit(table, timeline)
        tested = tested.rescale(table, units, scales, timeline, plan)
        zeros, sizes = zeros * np.nan, np.ones(len(zeros))
    elif cells.order and cells.order.is_keyed:
        scales = SeriesScales.of_columns(table, timeline, units)
    with serial_blas():
        series = learn_series(tested, zeros, sizes, learned, plan)
    if series is None:
        return None
    model = replace(
        fit.model,
        model=series.model,
        calibration=series.calibration,
        origins=series.origins,
        scales=scales,
    )
    return ScreenedFit(fit._replace(model=model, rmse=series.held_out.mse**0.5), used, inquiry)
