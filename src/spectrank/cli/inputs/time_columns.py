"""The columns of a sheet that say when each row was recorded, and the times that they make."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Floats
from ...errors import warn
from ...files.sheet import Sheet
from ...tables.kinds import name_words
from ...tables.text.arrow import as_text, is_text
from ...tables.text.dates import DAY, Times, read_times
from ...tables.time.clock import Stamps
from ...tables.time.stamps import TIME_WORDS
from ...wording import listing

# The calendar's parts in numeric columns, each with its least and its greatest value.
_PARTS = {"year": (1, 9999), "quarter": (1, 4), "month": (1, 12), "day": (1, 31)}
_PARTS |= {"hour": (0, 24), "minute": (0, 59)}
_SHORT = {"yr": "year", "qtr": "quarter", "mo": "month", "hr": "hour"}
_YEAR = re.compile(r"(?i)(?:[a-z_ ]{0,5})(1[5-9]\d\d|2[01]\d\d)(?:\.0| \[.*\])?")
_SAMPLE, _SORTED = 8, 0.8  # Cells that are read first; and the share of steps that go one way.
_FEWEST_ACROSS = 5


def _part(sheet: Sheet, at: int) -> str | None:
    name = " ".join(name_words(sheet.names[at]))
    return name if (name := _SHORT.get(name, name)) in _PARTS else None


def _times(sheet: Sheet, at: int, most: int | None = None) -> Times | None:
    cells, words = sheet.columns[at].slice(0, most), set(name_words(sheet.names[at]))
    if most:
        cells = cells.filter(pc.not_equal(as_text(cells), ""))
    return read_times(cells, "time" in words and "date" not in words) if len(cells) else None


def _numbers(sheet: Sheet, at: int) -> Floats | None:
    if pa.types.is_duration(sheet.columns[at].type):
        values = sheet.columns[at].to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    else:
        values = sheet.parsed(at).values if sheet.holds_numbers(at) else np.full(1, np.nan)
    return values if np.isfinite(values).all() else None


def noticed_times(sheet: Sheet, free: list[int], words: list[int]) -> Iterator[list[int]]:
    """Yield sets of the `free` columns that may give the time. Only `words` can be dates."""
    kinds = {at: sheet.columns[at].type for at in words}
    typed = [at for at, kind in kinds.items() if is_text(kind) or pa.types.is_temporal(kind)]
    named = [at for at in free if TIME_WORDS.intersection(name_words(sheet.names[at]))]
    read = {at: own for at in sorted({*typed, *named}) if (own := _times(sheet, at, _SAMPLE))}
    parts = {part: at for at in free[::-1] if (part := _part(sheet, at))}
    clocks = [at for at, own in read.items() if not own.dates][:1]
    for at in (at for at, own in read.items() if own.dates):
        if not read[at].clock.any():
            yield [at, *(clocks or [parts[x] for x in ("hour", "minute") if x in parts])]
        yield [at]
    calendar = [parts[part] for part in _PARTS if part in parts]
    if len(calendar) > 1 and parts.keys() & {"year", "month"}:
        yield calendar + clocks
    for at in sorted({*named, *clocks}):
        values = _numbers(sheet, at)
        signs = np.sign(np.diff(values)) if values is not None else np.zeros(0)
        # A reaction time is a measurement, and is not in order.
        is_sorted = abs(signs.sum()) > (2 * _SORTED - 1) * np.count_nonzero(signs)
        if at in clocks or at == parts.get("year") or is_sorted:
            yield [at]


def _unevenness(dates: Floats) -> tuple[float, float]:
    signs, steps = np.sign(np.diff(dates)), np.diff(np.unique(dates))
    turns = min(np.count_nonzero(signs > 0), np.count_nonzero(signs < 0))
    return float(turns), round(steps.max() / steps.min()) if len(steps) else 1


def _either_way(readings: list[Floats], clock: Floats, what: str, day_first: bool | None) -> Floats:
    """Return the reading of dates that is asked for, or else the more regular one."""
    if len(readings) > 1 and day_first is None:
        day_first = _unevenness(readings[0] + clock) <= _unevenness(readings[1] + clock)
        taken, other = ("day", "month") if day_first else ("month", "day")
        problem = f"the dates in {what} could have the day or the month first"
        warn(f"{problem}; took the {taken} first (see --{other}-first)", UserWarning)
    return readings[0 if day_first else -1]


def _fault(sheet: Sheet, at: int) -> ValueError:
    """Name the first cell that the column's earlier cells do not lead one to expect."""
    low, high, cells = 0, len(sheet), sheet.columns[at]
    if sheet.holds_numbers(at) and np.isfinite(values := sheet.parsed(at).values)[0]:
        low = high = int(np.argmin(np.isfinite(values)))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if read_times(cells[:middle]) else (low, middle)
    return sheet.fault(low, at, "is not a time like the rest of its column")


def stamps_in(sheet: Sheet, columns: list[int], day_first: bool | None) -> Stamps:
    """Read one column of numbers or dates, or several: a date, a clock or the calendar's parts."""
    readings, what, parts = list[Floats](), "", dict[str, Floats]()
    clock, offsets = np.zeros((2, len(sheet)))
    for at in columns:
        if times := _times(sheet, at):
            clock, offsets = clock + times.clock, offsets + times.offsets
            if times.dates and readings:
                raise ValueError(f"--time names two columns of dates in {sheet.name}")
            if times.dates:
                readings, what = times.dates, f"{sheet.names[at]!r}, such as {sheet.cell(0, at)!r},"
        elif (values := _numbers(sheet, at)) is None:
            raise _fault(sheet, at)
        elif len(columns) == 1:
            return Stamps(values)
        elif (part := _part(sheet, at)) is None:
            problem = f"--time joins {sheet.names[at]!r} to another column"
            raise ValueError(f"{problem}, so it must be named one of {listing(list(_PARTS), 6)}")
        else:
            low, high = _PARTS[part]
            for row in np.flatnonzero((values < low) | (values > high))[:1].tolist():
                raise sheet.fault(row, at, f"is not a {part} from {low} to {high}")
            parts[part] = values
    clock = clock + 3600 * parts.get("hour", 0) + 60 * parts.get("minute", 0)
    dates = _either_way(readings, clock, what, day_first) if readings else None
    if dates is None and parts.keys() & {"year", "quarter", "month", "day"}:
        within = parts.get("month", 3 * parts.get("quarter", np.ones(len(sheet))) - 2)
        months = (12 * (parts.get("year", 2000) - 1970) + within - 1).astype(int)
        dates = months.astype("M8[M]").astype("M8[s]").astype(float) + DAY * (
            parts.get("day", 1) - 1
        )
    if dates is None:  # A clock that jumps against its usual way has passed midnight.
        way = 1 if np.sign(steps := np.diff(clock, prepend=clock[0])).sum() >= 0 else -1
        dates = way * DAY * np.cumsum(way * steps < -DAY / 2)
    return Stamps(dates + clock - offsets, dates + clock)


def times_across(names: list[str], day_first: bool | None) -> tuple[list[int], Stamps] | None:
    """Return those of a header's `names` that are years or dates, and their times, if many are."""
    years = {
        at: float(x[1]) for at, name in enumerate(names) if (x := _YEAR.fullmatch(name.strip()))
    }
    found, stamps = list(years), Stamps(np.array(list(years.values())))
    if len(found) < _FEWEST_ACROSS:
        found = [
            at for at, name in enumerate(names) if re.search(r"\d\D.*\d\d|\d\d\D+\d|\W\d\d", name)
        ]
        times = read_times(pa.array([names[at] for at in found], pa.string())) if found else None
        if not times or len(found) < _FEWEST_ACROSS:
            return None
        dates = (
            _either_way(times.dates, times.clock, "the header", day_first) if times.dates else 0.0
        )
        stamps = Stamps(dates + times.clock - times.offsets, dates + times.clock)
    return (found, stamps) if len(np.unique(stamps.values)) == len(found) else None
