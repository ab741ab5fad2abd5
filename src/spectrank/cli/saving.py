"""An imputer that was fitted to a sheet, as a model of its named columns with their reading."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..estimators.series.imputer import TimeSeriesImputer
from ..estimators.series.renaming import Renaming
from ..estimators.table.base import TableImputer
from ..files.models import FileReading, write_model
from ..files.precision import Precision
from ..tables.text.notation import read_number
from ..tables.time.order import RowOrder
from ..tables.time.schedule import Schedule
from .inputs.table import WideTable
from .inputs.time_order import list_series
from .request import Request

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")


def check_names(table: WideTable) -> None:
    """Refuse a sheet whose columns another file could not be matched to by name."""
    names = table.sheet.names
    for at in [*table.inputs, *(table.order.times if table.order else ())]:
        if at is not None and names.count(names[at]) > 1:
            raise ValueError(f"--save-model needs distinct names, but {names[at]!r} is repeated")


def model_bytes(imputer: TableImputer, table: WideTable, request: Request) -> bytes:
    """Return the file of a model that takes a frame of the sheet's columns, or another sheet."""
    sheet = table.sheet
    named = _name_fit(imputer, table)
    codes = {sheet.names[at]: _list_codes(table, at) for at in table.positions}
    named.set_params(missing={name: own for name, own in codes.items() if own} or None)
    if isinstance(named, TimeSeriesImputer):
        named.set_params(max_gap=request.gaps.max_gap, extrapolate=not request.gaps.no_extrapolate)
    precisions = {at: Precision.of(x.values, x.notation) for at, x in table.columns.items()}
    # The ids of clusters may have become a category, but are never filled.
    ids = [at for at in table.ids if table.inputs.index(at) in imputer.fitted_.categories]
    predictors = [*sheet.positions(*request.gaps.predictor or ()), *ids]
    decimal = sheet.reading.decimal or min(sheet.decimal_marks, default=None)
    reading = FileReading(
        precisions={sheet.names[at]: (x.places, x.digits) for at, x in precisions.items()},
        decimals={sheet.grid.facts.get("separator", ""): decimal},
        usual_missing=sheet.reading.usual_missing,
        limits=request.roles.limit or [],
        gaps_are_low=request.roles.gaps_are_low,
        predictors=[sheet.names[at] for at in predictors],
        fills_skipped=request.gaps.fill_skipped,
    )
    write_model(named, stream := io.BytesIO(), reading)
    return stream.getvalue()


def _list_codes(table: WideTable, at: int) -> list[Any]:
    """Return the words and numbers that mark a column's gaps, beyond the usual ones."""
    words = [*table.sheet.markers(at), *filter(None, [table.sheet.gap_word])]
    decimal = table.columns[at].notation.decimal if at in table.columns else "."
    return [number.value if (number := read_number(x, decimal)) else x for x in words]


def _name_fit(imputer: TableImputer, table: WideTable) -> TableImputer:
    sheet, inputs = table.sheet, table.inputs

    @cache
    def list_items(column: int, is_level: bool) -> list[Any]:
        at = inputs[column]
        assert at is not None
        levels = table.roles.categories.get(at) if is_level else None
        return _as_in_a_frame(levels.kind.levels if levels else list_series(sheet, at))

    keys = imputer.schedule_.keys if isinstance(imputer, TimeSeriesImputer) else imputer.group_
    columns = {key: at for key in keys if key < len(inputs) and (at := inputs[key]) is not None}
    count = 1 + max([*imputer.columns_.tolist(), *imputer.fitted_.categories])
    order = table.order if isinstance(imputer, TimeSeriesImputer) else None
    taken = [*inputs[:count], *(order.times if order else ()), *columns.values()]
    named = Renaming(
        [sheet.names[at] for at in dict.fromkeys(taken) if at is not None],
        {key: sheet.names[at] for key, at in columns.items()},
        lambda column, code: list_items(column, True)[int(code)],
        lambda key, code: list_items(key, False)[int(code)],
    ).apply(imputer)
    if order and isinstance(named, TimeSeriesImputer):
        times = [sheet.names[at] for at in order.times]
        across = {named.feature_names_in_[at]: time for at, time in named.schedule_.across}
        named.set_params(time=across or times or None)
        if not across:
            named.schedule_ = _date_schedule(named.schedule_, order, times)
    return named


def _as_in_a_frame(texts: Sequence[str]) -> list[Any]:
    """Return a column's items as whole numbers, if any reader of the file would take them so."""
    return list(map(int, texts)) if all(map(_WHOLE.fullmatch, texts)) else list(texts)


def _date_schedule(schedule: Schedule, order: RowOrder, times: list[str]) -> Schedule:
    """Return a schedule that reads the columns of `times`, for one that was given plain numbers."""
    assert schedule.clock is not None
    stamps = order.reading.stamps
    recent = schedule.recent if times else None
    if recent is not None and stamps.local is not None:
        readings = order.clock.readings(stamps)
        rows = np.argsort(readings)
        rows = rows[readings[rows].searchsorted(recent[:, 1]).clip(max=len(rows) - 1)]
        recent = np.column_stack(
            [recent[:, 0], stamps.values[rows], stamps.local[rows], recent[:, 3:]]
        )
    return replace(
        schedule,
        time=times,
        clock=replace(schedule.clock, unit=order.clock.unit),
        recent=recent,
        day_first=order.reading.day_first,
        parts=order.reading.parts,
    )
