"""Noticing the columns that say when each row was recorded, and to which series it belongs."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa

from ...checks import Floats, Integers
from ..groups import Groups, label_rows
from ..roles.naming import name_words
from ..text.arrow import is_text
from ..text.columns import Columns
from ..text.spellings import distinct_texts, group_spellings, loose
from .clock import Stamps
from .parts import NAMED, calendar_part, identify_parts, may_be_part
from .stamps import first_times, time_numbers

_TIME_WORDS = {"date", "datetime", "time", "timestamp", "year", "yr", "period", "day", "month"}
_SORTED = 0.8  # The share of a column's steps that go one way.
_DISTINCT = 0.8  # In a series, at least this share of the rows have a time of their own.
_FEWEST_TIMES = 4  # In a series, on average.
_FEWEST_IN_ORDER, _CLEARLY = 10, 4.0  # Rows in a series with no times, and standard errors.
_MOST_PARTS = 6  # From the year to the second.
_MOST_KEYS, _MOST_PAIRED = 12, 4  # Columns to try as the group, alone and in pairs.


def is_named_as_time(name: str) -> bool:
    return bool(_TIME_WORDS.intersection(name_words(name)))


def dated_columns(
    columns: Columns, free: Sequence[int], words: Sequence[int]
) -> Iterator[list[int]]:
    """Yield sets of the `free` columns that give dates or times of day, the likeliest first.

    Those outside `words` are numeric, and count only if their names speak of time, or if their
    values run like a calendar's.
    """
    typed = [at for at in words if _may_hold_dates(columns, at)]
    named = [at for at in free if is_named_as_time(columns.names[at])]
    digits = [at for at in free[:_MOST_KEYS] if _is_long_number(columns, at)]
    firsts = {at: first_times(columns, at) for at in sorted({*typed, *named, *digits})}
    times = {at: each for at, each in firsts.items() if each}
    clocks = [at for at, each in times.items() if not each.dates][:1]
    parts = {calendar_part(columns.names[at]): at for at in reversed(free)}
    time_of_day = clocks or [parts[part] for part in ("hour", "minute") if part in parts]
    for at, each in times.items():
        if each.dates and time_of_day and not each.clock.any():
            yield [at, *time_of_day]
        if each.dates:
            yield [at]
    yield from _run_as_parts(columns, free)
    calendar = [parts[part] for part in NAMED if part in parts]
    if len(calendar) > 1 and parts.keys() & {"year", "month"}:
        yield calendar + clocks
    yield from ([at] for at in sorted([*clocks, *([parts["year"]] if "year" in parts else [])]))


def _is_long_number(columns: Columns, at: int) -> bool:
    """Say whether a column begins with eight digits or more, as a date would have."""
    return columns.holds_numbers(at) and bool(
        re.match(r"\s*(\d{8}|[\d.]+e\+1\d)", columns.cell(0, at))
    )


def _run_as_parts(columns: Columns, free: Sequence[int]) -> Iterator[list[int]]:
    """Yield the longest run of neighbouring columns whose values are the calendar's parts."""
    numbers = {}
    for at in free[:_MOST_KEYS]:
        if columns.holds_numbers(at) and re.fullmatch(r"\s*\d{1,4}(\.0*)?\s*", columns.cell(0, at)):
            values = time_numbers(columns, at)
            if may_be_part(values) and not (values % 1).any():
                numbers[at] = values
    for length in range(_MOST_PARTS, 1, -1):
        for run in (list(range(first, first + length)) for first in numbers):
            if not numbers.keys() >= set(run):
                continue
            parts = identify_parts([columns.names[at] for at in run], [numbers[at] for at in run])
            ends = ((parts[k], numbers[run[k]]) for k in (0, -1) if parts)
            # A constant at either end may be anything, such as a station's number.
            if parts and all(np.ptp(values) or "year" in part for part, values in ends):
                yield run
                return


def sorted_columns(columns: Columns, free: Sequence[int]) -> Iterator[list[int]]:
    """Yield each of the `free` columns that is named as a time and is mostly in order.

    A reaction time is a measurement, and is not in order.
    """
    for at in free:
        if is_named_as_time(columns.names[at]):
            values = time_numbers(columns, at)
            signs = np.sign(np.diff(values)) if np.isfinite(values).all() else np.zeros(0)
            if abs(signs.sum()) > (2 * _SORTED - 1) * np.count_nonzero(signs):
                yield [at]


def series_labels(columns: Columns, groups: Sequence[int]) -> Integers:
    """Label each row's series, whatever slips there are in the spelling of its name."""
    labels = np.zeros(len(columns), int)
    for at in groups:
        texts, indices = distinct_texts(columns.cells(at))
        names = sorted(group_spellings(texts, indices, [], []), key=lambda x: loose(texts[x[0]]))
        codes = np.empty(len(texts), int)
        for code, spellings in enumerate(names):
            codes[spellings] = code
        labels = np.unique(labels * len(names) + codes[indices], return_inverse=True)[1]
    return labels


def makes_series(stamps: Stamps, labels: Integers) -> bool:
    """Say whether most rows have a time, which hardly repeats among those of one label."""
    is_dated = ~np.isnan(stamps.values)
    times = np.unique(stamps.values[is_dated], return_inverse=True)[1]
    distinct = len(np.unique(labels[is_dated] * len(times) + times))
    return bool(distinct >= max(_DISTINCT * len(labels), _FEWEST_TIMES * (labels.max() + 1)))


def runs_in_order(columns: Sequence[Floats], labels: Integers) -> bool:
    """Say whether the rows of each label are a series, and not a cluster in no order.

    They are if there are enough, and if neighbours are clearly alike in most columns that vary
    within the labels, by the ratio of von Neumann (1941).
    """
    groups = Groups(labels)
    order = np.argsort(labels, kind="stable")
    is_next = np.diff(labels[order]) == 0
    alike = []
    for column in columns:
        departures = (column - groups.means(column)[groups.places])[order]
        steps = np.diff(departures)[is_next]
        steps = steps[~np.isnan(steps)]
        spare = np.maximum(groups.counts(column) - 1, 0).sum()
        if steps.any():
            ratio = np.mean(steps**2) / (2 * np.nansum(departures**2) / spare)
            alike.append(ratio < 1 - _CLEARLY / np.sqrt(len(steps)))
    return len(labels) >= _FEWEST_IN_ORDER * len(groups) and 2 * sum(alike) >= max(len(alike), 1)


def find_groups(columns: Columns, keys: Sequence[int], stamps: Stamps) -> list[int] | None:
    """Return the two `keys` or fewer within whose values the times make series, or else None."""
    if makes_series(stamps, series_labels(columns, [])):
        return []
    complete = [at for at in keys[:_MOST_KEYS] if "" not in distinct_texts(columns.cells(at))[0]]
    choices = [*combinations(complete, 1), *combinations(sorted(complete[:_MOST_PAIRED]), 2)]
    for groups in choices:
        if makes_series(stamps, series_labels(columns, groups)):
            return list(groups)
    return None


def find_row_keys(columns: Columns, keys: Sequence[int]) -> list[int]:
    """Return the fewest `keys` that tell the rows apart, by choice ones whose items repeat."""
    complete = [at for at in keys[:_MOST_KEYS] if "" not in distinct_texts(columns.cells(at))[0]]
    labels = {at: series_labels(columns, [at]) for at in complete}
    repeating = [at for at in complete if 0 < labels[at].max() < len(columns) - 1]
    for choice in *combinations(repeating, 2), *combinations(repeating, 3), *zip(complete):
        if label_rows([labels[at] for at in choice]).max() == len(columns) - 1:
            return list(choice)
    return []


def _may_hold_dates(columns: Columns, at: int) -> bool:
    return is_text(kind := columns.cells(at).type) or pa.types.is_temporal(kind)
