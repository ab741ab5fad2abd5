"""Dates and times of day as people type them, read as seconds."""

import re
from datetime import UTC, datetime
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
    """

    dates: list[Floats]
    clock: Floats
    offsets: Floats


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


def _readings(texts: list[str]) -> list[Floats]:
    plain = list(map(_plain, texts))
    for layouts in _FORMATS:
        found = [days for layout in layouts if (days := _midnights(plain, layout)) is not None]
        if found:
            # Nobody puts the month first with full stops.
            return found[:1] if "." in texts[0] or np.array_equal(found[0], found[-1]) else found
    return []


def read_times(cells: Any, is_clock: bool = False) -> Times | None:
    """Read a column that holds only dates or times, or else return None.

    If it `is_clock`, 18.30.00 is a time of day and not a date.
    """
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return None
    text = as_text(cells)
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
    readings = _readings(days.dictionary.to_pylist())
    return (
        Times([x[np.asarray(days.indices)] for x in readings], clock, offsets) if readings else None
    )
