"""Reading each row's time from a table's columns, or each column's from its header."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Floats, Mask
from ...wording import listing
from ..roles.naming import name_words
from ..text.arrow import flags, is_text
from ..text.columns import Columns
from ..text.dates import DAY, Times, read_times
from .clock import Stamps
from .parts import NAMED, RANGES, calendar_part, identify_parts, join_clock, join_dates

_NUMBERED = re.compile(r"(?i)([a-z_ ]{0,5})(\d+)(?:\.0| \[.*\])?")
_YEAR = re.compile(r"1[5-9]\d\d|2[01]\d\d")
_SAMPLE = 8  # Cells that are read first, to pass over a column that holds no times.
_FEWEST_ACROSS = 5


class TimeReading(NamedTuple):
    """Some `stamps`, which are NaN where a date is absent, and how their dates were read.

    Attributes:
        day_first: Whether the day comes before the month, if both come before the year.
        doubt: Where the dates are, in words, if they could have been read the other way.
        parts: The calendar's part that each of any several columns of numbers holds.
    """

    stamps: Stamps
    day_first: bool | None = None
    doubt: str | None = None
    parts: list[str] | None = None


def time_gaps(columns: Columns, at: int) -> Mask:
    """Mark the rows that have nothing in a column."""
    cells = columns.cells(at)
    if not is_text(cells.type):
        return flags(cells.is_null(nan_is_null=True))
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null("")))
    return flags(pc.is_in(texts, pa.array(sorted(columns.gaps(at)), texts.type)))


def first_times(columns: Columns, at: int) -> Times | None:
    """Read the first few cells of a column as dates or times of day, if they are."""
    rows = np.flatnonzero(~time_gaps(columns, at))[:_SAMPLE]
    return _read_cells(columns.cells(at).take(rows), columns.names[at])


def time_numbers(columns: Columns, at: int) -> Floats:
    """Return a column of numbers, or of durations in seconds, with NaN for anything else."""
    cells = columns.cells(at)
    if pa.types.is_duration(cells.type):
        return np.asarray(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    return columns.parsed(at).values if columns.holds_numbers(at) else np.full(len(cells), np.nan)


def read_stamps(
    columns: Columns,
    positions: Sequence[int],
    day_first: bool | None,
    allows_gaps: bool = False,
    parts: list[str] | None = None,
) -> TimeReading:
    """Read one column of numbers or dates, or several: a date, a clock or the calendar's parts.

    Only a date may be absent, and only if it `allows_gaps`. Any `parts` are an earlier reading's.
    """
    clock, offsets = np.zeros((2, len(columns)))
    dated: tuple[int, Times] | None = None
    numbers: dict[int, Floats] = {}
    for at in positions:
        if (times := _read_column(columns, at, allows_gaps)) is not None:
            clock = clock + times.clock
            offsets = offsets + times.offsets
            if times.dates and dated:
                names = listing([columns.names[dated[0]], columns.names[at]])
                raise ValueError(f"the time names two columns of dates: {names}")
            dated = (at, times) if times.dates else dated
        elif not np.isfinite(values := time_numbers(columns, at)).all():
            raise _first_fault(columns, at, allows_gaps)
        elif len(positions) == 1:
            return TimeReading(Stamps(values))
        else:
            numbers[at] = values
    parts = parts if parts and len(parts) == len(numbers) else _settle_parts(columns, numbers)
    for (at, values), part in zip(numbers.items(), parts, strict=True):
        _check_part(columns, at, values, part)
    by_part = dict(zip(parts, numbers.values(), strict=True))
    clock = clock + join_clock(by_part)
    if dated:
        at, times = dated
        example = columns.cell(int(np.argmax(~np.isnan(times.clock))), at)
        place = f"{columns.names[at]!r}, such as {example!r},"
        reading = _settle_dates(times._replace(clock=clock, offsets=offsets), day_first, place)
        return reading._replace(parts=parts)
    has_calendar = by_part.keys() - {"hour", "time of day", "minute", "second"}
    dates = join_dates(by_part, len(columns)) if has_calendar else _days_passed(clock)
    return TimeReading(Stamps(dates + clock - offsets, dates + clock), parts=parts)


def header_times(names: list[str], day_first: bool | None) -> tuple[list[int], TimeReading] | None:
    """Return those of a header's `names` that are years or dates, and their times, if many are."""
    years = _find_years(names)
    found = list(years)
    reading = TimeReading(Stamps(np.array(list(years.values()))))
    if len(found) < _FEWEST_ACROSS:
        found = [
            at for at, name in enumerate(names) if re.search(r"\d\D.*\d\d|\d\d\D+\d|\W\d\d", name)
        ]
        if len(found) < _FEWEST_ACROSS:
            return None
        if not (times := read_times(pa.array([names[at] for at in found], pa.string()))):
            return None
        times = times._replace(dates=times.dates or [np.zeros(len(found))])
        reading = _settle_dates(times, day_first, "the header")
    return (found, reading) if len(np.unique(reading.stamps.values)) == len(found) else None


def _find_years(names: list[str]) -> dict[int, float]:
    """Return the years among a header's `names`, by position.

    They must be most of the numbers with their prefix, since V1 to V2000 only count the columns.
    """
    by_prefix: dict[str, dict[int, str]] = defaultdict(dict)
    for at, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name.strip()):
            by_prefix[match[1]][at] = match[2]
    found: dict[int, float] = {}
    for numbers in by_prefix.values():
        years = {at: float(number) for at, number in numbers.items() if _YEAR.fullmatch(number)}
        if 2 * len(years) > len(numbers):
            found |= years
    return dict(sorted(found.items()))


def _read_cells(cells: Any, name: str) -> Times | None:
    words = name_words(name)
    return read_times(cells, "time" in words and "date" not in words) if len(cells) else None


def _read_column(columns: Columns, at: int, allows_gaps: bool) -> Times | None:
    """Read a whole column of dates or times of day, with NaN for any absent dates."""
    if first_times(columns, at) is None:
        return None
    is_present = ~time_gaps(columns, at)
    times = _read_cells(columns.cells(at).filter(is_present), columns.names[at])
    if times is None or not (is_present.all() or (allows_gaps and times.dates)):
        return None

    def spread(values: Floats) -> Floats:
        full = np.full(len(is_present), np.nan)
        full[is_present] = values
        return full

    dates = list(map(spread, times.dates))
    return Times(dates, spread(times.clock), spread(times.offsets), times.day_first)


def _settle_parts(columns: Columns, numbers: dict[int, Floats]) -> list[str]:
    """Return the parts that some columns of `numbers` hold, by their values or else their names."""
    names = [columns.names[at] for at in numbers]
    if found := identify_parts(names, list(numbers.values())):
        return found
    for name in (name for name in names if calendar_part(name) is None):
        problem = f"the time joins {name!r} to another column, but its values do not say how"
        raise ValueError(f"{problem}; name it one of {listing(NAMED, 6)}")
    return [part for name in names if (part := calendar_part(name))]


def _check_part(columns: Columns, at: int, values: Floats, part: str) -> None:
    low, high = RANGES[part]
    for row in np.flatnonzero((values < low) | (values > high))[:1].tolist():
        raise columns.fault(row, at, f"is not a {part} from {low} to {high}")


def _days_passed(clock: Floats) -> Floats:
    """Count, in seconds, the midnights at which a clock jumps against its usual way."""
    steps = np.diff(clock, prepend=clock[0])
    way = 1 if np.sign(steps).sum() >= 0 else -1
    return way * DAY * np.cumsum(way * steps < -DAY / 2)


def _settle_dates(times: Times, day_first: bool | None, place: str) -> TimeReading:
    """Take the reading of the dates that is asked for, or else the more regular one."""
    doubt = None
    if len(times.dates) == 1:
        day_first = day_first if times.day_first is None else times.day_first
    elif day_first is None:
        by_day, by_month = (_unevenness(dates + times.clock) for dates in times.dates)
        day_first = by_day <= by_month
        doubt = place
    local = times.dates[0 if day_first else -1] + times.clock
    return TimeReading(Stamps(local - times.offsets, local), day_first, doubt)


def _unevenness(dates: Floats) -> tuple[float, float]:
    dates = dates[~np.isnan(dates)]
    signs, steps = np.sign(np.diff(dates)), np.diff(np.unique(dates))
    turns = min(np.count_nonzero(signs > 0), np.count_nonzero(signs < 0))
    return float(turns), round(steps.max() / steps.min()) if len(steps) else 1


def _first_fault(columns: Columns, at: int, allows_gaps: bool) -> ValueError:
    """Name the first cell that the column's earlier cells do not lead one to expect."""
    problem = "is not a time like the rest of its column"
    is_number, is_gap = np.isfinite(time_numbers(columns, at)), time_gaps(columns, at)
    if is_number[0]:
        return columns.fault(int(np.argmin(is_number)), at, problem)
    rows = np.flatnonzero(~is_gap)
    cells, name = columns.cells(at).take(rows), columns.names[at]
    if not len(rows) or _read_cells(cells, name) or (is_gap[0] and not allows_gaps):
        return columns.fault(int(np.argmax(is_gap)), at, problem)
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _read_cells(cells[:middle], name) else (low, middle)
    return columns.fault(int(rows[low]), at, problem if low else "is no number, date or time")
