"""Dates and times of day as people type them, read as seconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Floats
from .arrow import as_text

DAY = 86_400.0
_CELL = (
    r"(?i)^\s*(?P<date>.*?)(?:(?:^|[T ,]+)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?:Z|UTC|GMT|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?\s*$"
)
_DIGITS = r"^\s*(19|20)\d{6}([01]\d|2[0-4])([0-5]\d){0,2}\s*$"  # As in 201903010010.
_QUARTER = re.compile(r"(?i)(\d{4})\W?Q([1-4])|Q([1-4])\W?(\d{4})")
# In these a space stands for any separator. Those that may be either way round come in pairs.
_FORMATS = [
    *([each] for each in ("%Y %m %d", "%Y %m", "%YM%m", "%m %Y", "%Y%m%d")),
    *([f"%d %m {year}", f"%m %d {year}"] for year in ("%Y", "%y")),
    *(
        [each.replace("%b", month)]
        for each in ("%d %b %Y", "%d %b %y", "%d%b%Y", "%b %d %Y", "%b %Y", "%Y %b", "%b %y")
        for month in ("%b", "%B")
    ),
]


class Times(NamedTuple):
    """A column's cells, in seconds.

    Attributes:
        dates: Their midnights from 1970. There are two readings if the day may come first or
            second, in that order, and none if the cells hold only times of day.
        clock: The time of day, or 0.
        offsets: How far that is ahead of universal time, or 0.
        day_first: If they have one reading, in which day and month precede the year, their order.
    """

    dates: list[Floats]
    clock: Floats
    offsets: Floats
    day_first: bool | None = None


def _midnights(texts: list[str], layout: str) -> Floats | None:
    try:
        days = [datetime.strptime(text, layout).replace(tzinfo=UTC) for text in texts]
    except ValueError:
        return None
    return np.array([day.timestamp() for day in days])


def _plain(text: str) -> str:
    if match := _QUARTER.fullmatch(text):
        return f"{match[1] or match[4]} {3 * int(match[2] or match[3]) - 2}"
    # A bare number is no date, unless it has the eight digits of one.
    is_number = re.fullmatch(r"\d*[.,]?\d*", text) and not re.fullmatch(r"[12]\d{7}", text)
    return "" if is_number else re.sub(r"[-/.,\s]+", " ", text)


def _readings(texts: list[str]) -> tuple[list[Floats], bool | None]:
    """Return the midnights in each way that `texts` can be read, and `Times.day_first`."""
    plain = list(map(_plain, texts))
    for layouts in _FORMATS:
        readings = [_midnights(plain, layout) for layout in layouts]
        if not (found := [days for days in readings if days is not None]):
            continue
        if len(found) == 1:
            return found, readings[0] is not None if len(layouts) == 2 else None
        # Nobody puts the month first with full stops.
        return found[:1] if "." in texts[0] or np.array_equal(found[0], found[1]) else found, None
    return [], None


def _split_days(local: Floats, offsets: Floats) -> Times:
    midnights = DAY * np.floor(local / DAY)
    return Times([midnights], local - midnights, offsets)


def _read_typed(cells: Any) -> Times:
    def seconds(times: Any) -> Floats:
        microseconds = times.to_numpy(zero_copy_only=False).astype("M8[us]").astype(np.int64)
        return np.asarray(microseconds / 1e6)

    universal = seconds(cells)
    local = seconds(pc.local_timestamp(cells)) if getattr(cells.type, "tz", None) else universal
    return _split_days(local, np.rint(local - universal))


def _read_iso(cells: Any) -> Times | None:
    """Read the rarer forms of ISO 8601, such as 2024-W09-5 and 20240301T0600."""
    try:
        moments = [datetime.fromisoformat(text.strip()) for text in cells.to_pylist()]
    except ValueError:
        return None
    local = [moment.replace(tzinfo=UTC).timestamp() for moment in moments]
    offsets = [(moment.utcoffset() or timedelta()).total_seconds() for moment in moments]
    return _split_days(np.array(local), np.array(offsets))


def read_times(cells: Any, is_clock: bool = False) -> Times | None:
    """Read a column that holds only dates or times, and no null, or else return None.

    If it `is_clock`, 18.30.00 is a time of day and not a date.
    """
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _read_typed(cells)
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return None
    if pa.types.is_floating(cells.type):  # A long number would be shown with an exponent.
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())
    text = as_text(cells)
    if pc.all(pc.match_substring_regex(text, _DIGITS)).as_py():
        padded = pc.utf8_rpad(pc.utf8_trim_whitespace(text), 14, "0")
        text = pc.replace_substring_regex(padded, r"(\d{8})(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4")
    is_iso = pc.all(pc.match_substring_regex(text, r"^\s*\d{4}(-|W|\d{4}T)")).as_py()
    return _read_text(text, is_clock) or (_read_iso(text) if is_iso else None)


def _read_text(text: Any, is_clock: bool) -> Times | None:
    dotted = rf"(\s{'|^' * is_clock})(\d\d?)\.(\d\d)\.(\d\d)\s*$"
    parts = pc.extract_regex(pc.replace_substring_regex(text, dotted, r"\1\2:\3:\4"), _CELL)
    if parts.null_count:
        return None

    def number(name: str) -> Floats:
        digits = pc.utf8_lpad(pc.struct_field(parts, name), 1, "0")
        return np.asarray(pc.cast(digits, pa.float64()))

    def has(name: str, pattern: str = ".") -> Any:
        return np.asarray(pc.match_substring_regex(pc.struct_field(parts, name), pattern))

    hours = np.where(has("half"), number("hour") % 12 + 12 * has("half", "[pP]"), number("hour"))
    clock = 3600 * hours + 60 * number("minute") + number("second")
    offsets = (3600 * number("hours") + 60 * number("minutes")) * (1 - 2 * has("sign", "-"))
    if not has("date").any():
        return Times([], clock, offsets) if has("hour").all() else None
    days = pc.dictionary_encode(pc.struct_field(parts, "date"))
    readings, day_first = _readings(days.dictionary.to_pylist())
    dates = [midnights[np.asarray(days.indices)] for midnights in readings]
    return Times(dates, clock, offsets, day_first) if dates else None
