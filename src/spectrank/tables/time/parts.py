"""The calendar's parts in columns of whole numbers, known by their names or by how they run."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations

import numpy as np

from ...checks import Floats
from ..roles.naming import name_words
from ..text.dates import DAY

RANGES = {
    "year": (1, 9999),
    "two-digit year": (0, 99),
    "quarter": (1, 4),
    "month": (1, 12),
    "day": (1, 31),
    "day of the year": (1, 366),
    "hour": (0, 24),
    "time of day": (0, 2400),
    "minute": (0, 59),
    "second": (0, 60),
}
"""These are the parts, each with its least and greatest value. A time of day is as in 1830."""

NAMED = "year", "quarter", "month", "day", "hour", "minute"
"""These are the parts that a column's name can give."""

_SHORT = {"yr": "year", "qtr": "quarter", "mo": "month", "hr": "hour"}
_YEARS = 1800, 2200
# A year beside a number from 1 to 12 may be a panel of twelve, so values alone must reach a day.
_DATES = (
    ("year", "month", "day"),
    ("year", "day of the year"),
    ("two-digit year", "month", "day"),
    ("month", "day"),
)
_CLOCKS = (), ("hour",), ("time of day",), ("hour", "minute"), ("hour", "minute", "second")
_EVEN, _TURNS = 0.7, 200  # Of the steps at which a part turns, and how many of those are judged.
_FEW, _NEARLY = 12, 0.8  # A step of up to so many usual ones counts for so much.
_FIRST_ROWS = 200


def calendar_part(name: str) -> str | None:
    """Return the part of the calendar that a column is named for, if any."""
    words = " ".join(name_words(name))
    part = _SHORT.get(words, words)
    return part if part in NAMED else None


def join_dates(parts: dict[str, Floats], count: int) -> Floats:
    """Return `count` midnights, in seconds from 1970, from some `parts` of the calendar."""
    years = parts.get("year", 2000)
    if (short := parts.get("two-digit year")) is not None:
        years = 1969 + (short - 69) % 100  # As POSIX has it.
    month = parts.get("month", 3 * parts.get("quarter", np.ones(count)) - 2)
    months = (12 * (years - 1970) + month - 1).astype(int)
    firsts: Floats = months.astype("M8[M]").astype("M8[s]").astype(float)
    return firsts + DAY * (parts.get("day", parts.get("day of the year", 1)) - 1)


def join_clock(parts: dict[str, Floats]) -> Floats | float:
    """Return the seconds since midnight that some `parts` give."""
    hours, minutes = np.divmod(parts.get("time of day", 0.0), 100)
    hours, minutes = parts.get("hour", hours), parts.get("minute", minutes)
    return 3600 * hours + 60 * minutes + parts.get("second", 0.0)


def may_be_part(values: Floats) -> bool:
    """Say whether a column begins like one of an odometer's: still, counting, or turning over."""
    first = values[:_FIRST_ROWS]
    if not ((first % 1 == 0) & (first >= 0) & (first <= RANGES["year"][1])).all():
        return False
    counts = np.sort(np.unique_counts(np.diff(first)).counts)
    return bool(counts[-3:].sum() >= _EVEN * (len(first) - 1))


def identify_parts(names: Sequence[str], columns: Sequence[Floats]) -> list[str] | None:
    """Return the part that each column holds, if together they tell an even run of times.

    The evidence is that a step is as long as any other where a part turns over, as from the 30th
    of April to the 1st of May.
    """
    turns = [np.flatnonzero(np.diff(column)) for column in columns]
    turns = [rows[:: 1 + len(rows) // _TURNS] for rows in turns if len(rows)]
    if len(turns) < 2:
        return None
    pairs = np.concatenate([(rows := np.concatenate(turns)), rows + 1])
    owners = np.repeat(np.arange(len(turns)), list(map(len, turns)))
    best, least = None, _EVEN
    for parts in _list_readings(names, columns):
        values = {part: column[pairs] for part, column in zip(parts, columns, strict=True)}
        before, after = np.split(join_dates(values, len(pairs)) + join_clock(values), 2)
        steps = np.abs(after - before)
        distinct, counts = np.unique_counts(steps)
        usual = distinct[counts.argmax()]
        # A panel's next series starts its times afresh, which says nothing either way.
        is_even = 1.0 * ((steps == usual) | (steps > 0.9 * np.ptp([before, after])))
        if len(turns) > 2:  # There is then evidence enough to allow for some absent rows.
            is_even = np.maximum(is_even, _NEARLY * ((steps > usual) & (steps <= _FEW * usual)))
        share = float(np.mean(np.bincount(owners, is_even) / np.bincount(owners)))
        if share > least:
            best, least = list(parts), share
    return best


def _list_readings(names: Sequence[str], columns: Sequence[Floats]) -> Iterator[tuple[str, ...]]:
    """Yield the ways to give each column a part that its name and its range allow.

    A larger part may not turn more often than a smaller, and enough must turn to rule out chance.
    """
    allowed = [_allow_parts(name, column) for name, column in zip(names, columns, strict=True)]
    turns = [int(np.count_nonzero(np.diff(column))) for column in columns]
    for chain in (date + clock for date in _DATES for clock in _CLOCKS):
        for parts in permutations(chain) if len(chain) == len(columns) else ():
            if not all(part in own for part, own in zip(parts, allowed, strict=True)):
                continue
            moving = {part: count for part in chain if (count := turns[parts.index(part)])}
            is_nested = all(slow <= fast for slow, fast in pairwise(moving.values()))
            has_date = moving.keys() >= {"month", "day"} and "two-digit year" in parts
            if is_nested and ("year" in parts or has_date or len(moving) > 2 or len(parts) > 4):
                yield parts


def _allow_parts(name: str, column: Floats) -> set[str]:
    low, high = column.min(), column.max()
    parts = {part for part, ends in RANGES.items() if ends[0] <= low and high <= ends[1]}
    if not _YEARS[0] <= low <= high <= _YEARS[1]:
        parts.discard("year")
    if (column % 100 > 59).any() or high < 100:
        parts.discard("time of day")
    kin = {"year": "two-digit year", "day": "day of the year", "hour": "time of day"}
    named = calendar_part(name)
    return parts & {named, kin.get(named)} if named else parts
