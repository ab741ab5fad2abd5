"""A caller's model and data, as cells to test and a model to fit to them."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import clone

from ..checks import Floats, Integers
from ..estimators.log.completion import MatrixCompletion
from ..estimators.series.imputer import TimeSeriesImputer
from ..estimators.table.base import TableImputer
from ..estimators.table.imputer import LowRankImputer
from ..estimators.tensor.arrays import GappyArray
from ..estimators.tensor.imputer import TensorImputer
from ..tables.frames import Table
from ..tables.kinds import Number, declared_kinds
from ..tables.limits import GapLimits
from ..tables.native.index import column_of
from ..tables.plain import PlainTable
from .cells import ArrayCells, LogCells, TestableCells
from .series_cells import SeriesCells
from .stretches import SeriesLabels, stretches
from .table_cells import TableCells


def cells_of(
    model: Any, data: Any, values: Any, features: dict[str, Any]
) -> tuple[TestableCells, Any]:
    """Return the cells of a caller's data, and a model with the same settings to fit to them."""
    if isinstance(model, MatrixCompletion):
        return LogCells(data, values, features, model.outliers_), model
    allowed = {"cell_weight", "limits"} if isinstance(model, TableImputer) else {"cell_weight"}
    if values is not None or features.keys() - allowed:
        raise TypeError(
            f"a {type(model).__name__} takes its data alone, with no values or features"
        )
    if isinstance(model, TensorImputer):
        array = GappyArray.read(data)
        suspects = _still_there(model.outliers_, model.outlier_values_, array.numbers)
        return ArrayCells(data, array.weights(features.get("cell_weight")), suspects), model
    if not isinstance(model, TableImputer):
        raise TypeError(
            "cells can be hidden only from a LowRankImputer, a TimeSeriesImputer, a "
            f"MatrixCompletion, a Ranker or a TensorImputer, not from a {type(model).__name__}"
        )
    if isinstance(model, TimeSeriesImputer):  # Only the rows that are there can be tested.
        model = copy(model).set_params(add_rows=False)
    table, fitted = model.read_table(data), model.fitted_
    index = nw.maybe_get_index(table.source) if isinstance(table.source, nw.DataFrame) else None
    rows = range(len(table.numbers)) if index is None else index
    limits = fitted.intake.recall_limits(model.submit(data, None, None))
    if features.get("limits") is not None:
        limits = GapLimits.read(features["limits"], table)
    given = declared_kinds(model.kinds, table.all_names)
    declared = [
        kind if isinstance(kind := given.get(at), Number) else None for at in table.positions
    ]
    clusters = (
        model.label_groups(table, model.group_) if isinstance(model, LowRankImputer) else None
    )
    plain = PlainTable(
        table.numbers,
        declared,
        model.numeric_bounds(),
        limits,
        table.codes,
        list(fitted.categories.values()),
        np.empty((len(table.numbers), 0), int) if clusters is None else clusters[:, None],
        clusters is not None,
    )
    labels = [*table.names, *(table.all_names[at] for at in table.categories)]
    kinds = [
        (name, kind.words) for name, kind in zip(table.all_names, model.column_kinds(), strict=True)
    ]
    weights = table.weights(features.get("cell_weight"))
    suspects = _still_there(fitted.suspects.cells, model.outlier_values_, table.numbers)
    if not isinstance(model, TimeSeriesImputer):
        fresh = clone(model).set_params(**plain.settings)
        return TableCells(plain, rows, labels, weights, suspects, kinds, model.rules_), fresh
    timeline = model.schedule_.timeline(table, table.positions)[0]
    plain = plain._replace(order=model.schedule_.order(table))
    cells = SeriesCells(timeline, plain, rows, labels, weights, suspects, kinds, model.rules_)
    if model.uses_time_:
        tables = (
            data,
            model.transform(data, **features),
            *model.transform_interval(data, **features),
        )
        shown = np.array([model.read_table(each).numbers for each in tables])
        cells.stretches = stretches(timeline, shown, _series_labels(model, table, rows))
    return cells, clone(model).set_params(**plain.settings | plain.time_settings)


def _series_labels(model: TimeSeriesImputer, table: Table, rows: Sequence[Any]) -> SeriesLabels:
    schedule = model.schedule_
    times = column_of(table.source, schedule.time[0], "time") if schedule.time else rows
    codes, groups = schedule.label(*schedule.read_keys(table))
    names = np.array([", ".join(map(str, group)) for group in groups], object)
    return SeriesLabels(table.names, times, names[codes].tolist() if schedule.keys else rows)


def _still_there(cells: Integers, values: Floats, numbers: Floats) -> Integers | None:
    """Return a model's suspect `cells`, unless `numbers` are other data than it was fitted to."""
    if cells.shape[1] != numbers.ndim or (cells >= numbers.shape).any():
        return None
    return cells if np.array_equal(numbers[tuple(cells.T)], values) else None
