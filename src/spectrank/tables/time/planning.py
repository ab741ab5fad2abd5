"""The time and the groups of a frame or an array, from an imputer's settings."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from ...errors import warn
from ...wording import counted
from ..kinds import plain_level
from ..native.columns import FrameColumns
from ..native.cubes import is_dated
from ..native.index import index_levels, list_keys, position_of
from ..text.arrow import is_text
from .noticing import dated_columns, find_row_keys, is_named_as_time, makes_series, series_labels
from .schedule import Schedule, columns_at
from .stamps import TimeReading, read_stamps, time_gaps


def plan_schedule(source: Any, time: Any, group: Any) -> Schedule:
    """Return the unfitted schedule of a Narwhals frame or an array.

    `time` and `group` are as in `TimeSeriesImputer`.
    """
    keys = list_keys(group)
    if isinstance(time, Mapping):
        return Schedule([], _times_across(source, time), keys, [])
    if time is None:
        times, reading = _notice_time(source, keys)
    else:
        times = time if isinstance(time, list) else [time]
        reading = _read_named_time(source, times)
    if reading is None:
        return Schedule([], [], keys, [])
    if reading.doubt:
        taken = "day" if reading.day_first else "month"
        problem = f"the dates in {reading.doubt} could have the day or the month first"
        remedy = "convert them, as with pandas.to_datetime"
        warn(f"{problem}; took the {taken} first. To settle it, {remedy}", UserWarning)
    if undated := int(np.count_nonzero(np.isnan(reading.stamps.values))):
        problem = f"the time {times[0] or 'index'!r} is missing in {counted(undated, 'row')}"
        warn(f"{problem}, and such a row is filled on its own", UserWarning)
    return Schedule(list(times), [], keys, [], day_first=reading.day_first, parts=reading.parts)


def find_time_dimension(cube: Any) -> Any:
    """Return the dimension of an xarray object that holds dates or is named as a time, or None."""
    dated = [name for name in cube.dims if name in cube.coords and is_dated(cube[name])]
    return next(iter([*dated, *(x for x in cube.dims if is_named_as_time(str(x)))]), None)


def notice_row_keys(source: Any) -> list[Any]:
    """Return any columns of words, or levels of the index, that tell a frame's rows apart."""
    if not isinstance(source, nw.DataFrame):
        return []
    keys, columns = _read_with_index(source)
    words = [at for at in range(len(keys)) if is_text(columns.cells(at).type)]
    return [keys[at] for at in find_row_keys(columns, words)]


def _read_with_index(source: nw.DataFrame[Any]) -> tuple[list[Any], FrameColumns]:
    """Return the keys of the index's levels and then of the columns, and those."""
    levels = {
        key: level for key, level in index_levels(source).items() if key not in source.columns
    }
    keys = [*levels, *source.columns]
    labels = ["index" if key is None else key for key in keys]
    return keys, FrameColumns(labels, [*levels.values(), *source.iter_columns()])


def _times_across(source: Any, times: Mapping[Any, Any]) -> list[tuple[int, Any]]:
    pairs = []
    for key, time in times.items():
        if (at := position_of(source, key)) is None:
            raise ValueError(f"time names {key!r}, which is not a column")
        pairs.append((at, plain_level(time)))
    return pairs


def _read_named_time(source: Any, times: list[Any]) -> TimeReading:
    columns = columns_at(source, times, "time")
    for at, key in enumerate(times):
        for row in np.flatnonzero(time_gaps(columns, at))[:1].tolist():
            raise ValueError(
                f"the time {key!r} is missing at row {row}; drop that row, or give it one"
            )
    return read_stamps(columns, range(len(times)), None)


def _notice_time(source: Any, groups: list[Any]) -> tuple[list[Any], TimeReading | None]:
    """Return the keys of the time and its reading, or none if the rows' order is the time.

    An index of times, or a whole column with a type of dates, needs no more evidence.
    """
    if not isinstance(source, nw.DataFrame) or not len(source):
        return [], None
    keys, columns = _read_with_index(source)
    for at, key in enumerate(keys):
        is_level = at < len(keys) - source.shape[1]
        if _is_index_of_times(columns, at) if is_level else _is_whole_dates(columns, at):
            return [key], read_stamps(columns, [at], None, allows_gaps=True)

    series = np.zeros(len(source), int)
    if groups:
        series = series_labels(columns_at(source, groups, "group"), range(len(groups)))
    free = [at for at, key in enumerate(keys) if key not in groups]
    faults = []
    for noticed in dated_columns(columns, free, free):
        try:
            reading = read_stamps(columns, noticed, None, allows_gaps=True)
        except ValueError as error:
            # Numbers with gaps are measurements to fill, whatever their names.
            faults += [error] * (not all(map(columns.is_numeric, noticed)))
            continue
        if makes_series(reading.stamps, series):
            return [keys[at] for at in noticed], reading
    for fault in faults[:1]:
        warn(f"took the rows' order for the time, since at {fault}", UserWarning)
    return [], None


def _is_index_of_times(columns: FrameColumns, at: int) -> bool:
    if columns.is_numeric(at):
        return is_named_as_time(columns.names[at])
    return bool(pa.types.is_temporal(columns.cells(at).type))


def _is_whole_dates(columns: FrameColumns, at: int) -> bool:
    if columns.is_numeric(at):
        return False
    cells = columns.cells(at)
    return (
        pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    ) and not cells.null_count
