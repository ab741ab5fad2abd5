"""Finding a table's times and groups, in its columns or its index."""

from datetime import UTC, date, datetime
from typing import Any

import narwhals as nw
import numpy as np

from ...checks import Floats
from ...wording import listing
from ..kinds import name_words
from .clock import Stamps

TIME_WORDS = {"date", "datetime", "time", "timestamp", "year", "yr", "period", "day", "month"}


def _levels(source: Any) -> dict[Any, Any]:
    """Return the levels of a pandas index as series, by their names."""
    index = nw.maybe_get_index(source) if isinstance(source, nw.DataFrame) else None
    levels = [] if index is None else map(index.get_level_values, range(index.nlevels))
    series = (
        each.to_timestamp() if hasattr(each, "freqstr") and each.dtype.kind == "O" else each
        for each in levels
    )
    return {each.name: nw.from_native(each.to_series(), series_only=True) for each in series}


def position_of(source: Any, key: Any) -> int | None:
    """Return the position of the column with this name, or else this position, if there is one."""
    names = source.columns if isinstance(source, nw.DataFrame) else []
    if key in names or key in _levels(source):
        return names.index(key) if key in names else None
    return int(key) if key in range(source.shape[1]) else None


def column_of(source: Any, key: Any, argument: str) -> Any:
    """Return a column, or a level of the index, as a series or a vector."""
    if (at := position_of(source, key)) is not None:
        return source[:, at]
    if key not in (levels := _levels(source)):
        names = [*getattr(source, "columns", range(source.shape[1])), *filter(None, levels)]
        raise ValueError(f"{argument} names {key!r}, but the table has {listing(names, 20)}")
    return levels[key]


def usual_time(source: Any) -> list[Any]:
    """Return the name of an index of times, or else of a whole column of dates, if there is one."""
    for name, level in _levels(source).items():
        is_named = level.dtype.is_numeric() and bool(TIME_WORDS & set(name_words(str(name))))
        if level.dtype.is_temporal() or is_named:
            return [name]
    columns = source.iter_columns() if isinstance(source, nw.DataFrame) else ()
    return [c.name for c in columns if c.dtype in (nw.Datetime, nw.Date) and not c.null_count()][:1]


def _seconds(times: Any) -> Floats:
    return np.asarray(times, "datetime64[us]").astype(np.int64) / 1e6


def stamps_of(column: Any, name: Any) -> Stamps:
    """Read numbers, durations, dates, or text in ISO 8601. A gap among them is refused."""
    is_gap = np.isnan(column) if isinstance(column, np.ndarray) else column.is_null().to_numpy()
    if not isinstance(column, np.ndarray) and column.dtype.is_numeric():
        is_gap = is_gap | ~np.isfinite(column.cast(nw.Float64).fill_null(0).to_numpy())
    for row in np.flatnonzero(is_gap)[:1].tolist():
        raise ValueError(
            f"the time {name!r} is missing at row {row}; drop that row, or give it one"
        )
    if isinstance(column, np.ndarray) or column.dtype.is_numeric():
        return Stamps(np.asarray(column, float))
    if column.dtype == nw.Duration:
        return Stamps(column.to_numpy() / np.timedelta64(1, "s"))
    if getattr(column.dtype, "time_zone", None):
        universal = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Stamps(
            _seconds(universal.to_numpy()), _seconds(column.dt.replace_time_zone(None).to_numpy())
        )
    if column.dtype.is_temporal():
        return Stamps(seconds := _seconds(column.to_numpy()), seconds)
    return stamps_of_items(column.to_list(), name)


def stamps_of_items(items: list[Any], name: Any) -> Stamps:
    """Read Python's numbers or dates, pandas' periods, or text in ISO 8601."""
    if all(isinstance(item, int | float | np.number) for item in items):
        return Stamps(np.array(items, float))
    found = np.empty((2, len(items)))
    for row, item in enumerate(items):
        try:
            text = item.to_timestamp() if hasattr(item, "to_timestamp") else item
            text = text.isoformat() if isinstance(text, date) else text.strip()
            moment = datetime.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
        except (ValueError, AttributeError):
            raise ValueError(
                f"the time {name!r} is {item!r} at row {row}, which is no number, date or text in "
                "ISO 8601; convert it, as with pandas.to_datetime"
            ) from None
        local = moment.replace(tzinfo=UTC).timestamp()
        found[:, row] = moment.timestamp() if moment.tzinfo else local, local
    return Stamps(found[0], found[1])
