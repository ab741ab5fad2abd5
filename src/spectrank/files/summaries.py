"""Rows that sum up others: a mean, a spread or a count at the foot, and subtotals on the way."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ..checks import Floats, Integers, Mask
from ..tables.text.arrow import as_text, flags, is_text
from ..tables.text.notation import read_either_way
from .extent import TOTAL, judge_rows
from .sheet import Sheet

_MOST_ROWS, _MOST_COLUMNS = 20_000, 40  # Nobody types into a longer table; and enough to tell.
_MOST_AT_FOOT, _MOST_IN_GROUP = 10, 2000
_TRIES, _COARSE = 7, 0.1  # Statistics that a row may match; and standard deviations.
_RARE, _RARE_UNLABELLED = 1e-3, 1e-7  # Chances that a row of data would match as well.


def _numbers(sheet: Sheet) -> Floats:
    found = []
    for at in range(min(len(sheet.names), _MOST_COLUMNS)):
        if at in sheet.aside:
            continue
        if plain := sheet.plain_columns.get(at):
            found.append(plain.values)
        elif not (texts := sheet.sample(at)[:20]) or any(map(read_either_way, texts)):
            with suppress(ValueError):  # The fault is named once the column is modelled.
                found.append(sheet.parsed(at).values)
    return np.column_stack([np.empty((len(sheet), 0)), *found])


def _rounding(values: Floats) -> Floats:
    """Return half a unit in each value's last decimal place."""
    units = np.full(values.shape, 1e-9)
    for places in range(8, -1, -1):
        units[np.abs(values - values.round(places)) < 1e-11] = 10.0**-places
    return units / 2 + 1e-9 * np.abs(values)


def _statistics(data: Floats) -> Iterator[tuple[Floats, bool]]:
    """Yield each summary of the columns, and whether it is one that rows of data often equal."""
    known = np.ma.masked_invalid(data)
    counts, spreads = known.count(axis=0), known.std(axis=0, ddof=1)
    rare = [known.sum(axis=0), known.mean(axis=0), counts, spreads, known.std(axis=0), spreads**2]
    medians = [np.median(own.compressed()) if own.count() else np.nan for own in known.T]
    common = [known.min(axis=0), known.max(axis=0), medians, len(data) - counts]
    for at, each in enumerate([*rare, spreads / np.sqrt(np.maximum(counts, 1)), *common]):
        yield np.ma.asarray(each, float).filled(np.nan), at > len(rare)


def _chance(row: Floats, matches: Mask, data: Floats) -> float:
    """Return about how likely a row of `data` is to be as near to `row` in these columns."""
    known, own = np.ma.masked_invalid(data[:, matches]), row[matches]
    rounding, spreads = _rounding(own), known.std(axis=0) + 1e-300
    normal = (
        rounding
        / spreads
        * np.exp(-(np.minimum(np.abs(own - known.mean(axis=0)) / spreads, 4) ** 2) / 2)
    )
    ties = (np.abs(known - own) <= rounding).mean(axis=0)
    # Small whole numbers meet a rounded mean or a short sum all the time.
    is_coarse = (rounding > _COARSE * spreads) & (np.abs(own - known.mean(axis=0)) < 4 * spreads)
    return float(
        np.prod(np.ma.filled(np.maximum(np.maximum(normal, ties), is_coarse), 1).clip(max=1))
    )


def _as_summary(row: Floats, data: Floats) -> tuple[float, int] | None:
    """Return the `_chance` of a row that is one summary of `data` in most cells, and which."""
    found, count = [], np.count_nonzero(~np.isnan(row))
    for at, (expected, is_common) in enumerate(_statistics(data)):
        if 2 * (matches := np.abs(row - expected) <= _rounding(row)).sum() > count:
            found.append((1.0 if is_common else min(_TRIES * _chance(row, matches, data), 1), at))
    return min(found, default=None)


def _at_foot(sheet: Sheet, numbers: Floats) -> range:
    count, most = len(numbers), min(_MOST_AT_FOOT, len(numbers) - 4)
    rows = judge_rows(sheet.body, np.arange(count - max(most, 0), count), sheet.reading)
    for k, row in enumerate(rows):
        data, rest = numbers[: row.at], rows[k:]
        labels = [own.cells[min(own.words)] if own.words else "" for own in rest]
        is_labelled = all(labels) and len(set(labels)) == len(labels)
        # What follows a typed mean is seldom data, whatever it was worked out from.
        means = [x for x in labels if TOTAL.fullmatch(x) and x.lower().startswith(("me", "av"))]
        if (
            is_labelled
            and labels[0] in means
            and 1 < len(rest) < 7
            and _count(sheet, labels[0]) == 1
        ):
            return range(row.at, count)
        few = np.flatnonzero(~np.isnan(numbers[row.at]))[:3]  # These rule most rows out quickly.
        if not (
            _as_summary(numbers[row.at, few], data[:, few])
            and (first := _as_summary(numbers[row.at], data))
        ):
            continue
        others = [_as_summary(numbers[own.at], data) for own in rest[1:] if own.numbers]
        chances = {at: chance for chance, at in filter(None, [first, *others])}
        is_each_another = 4 * len(chances) >= 3 * (1 + len(others))
        rare = _RARE if is_labelled else _RARE_UNLABELLED
        if is_each_another and np.prod([*chances.values()]) < rare:
            return range(row.at, count)
    return range(0)


def _count(sheet: Sheet, label: str) -> int:
    texts = (cells for cells in sheet.columns[:_MOST_COLUMNS] if is_text(cells.type))
    return sum(int(flags(pc.equal(pc.utf8_trim_whitespace(x), label)).sum()) for x in texts)


def _subtotals(sheet: Sheet, numbers: Floats) -> Iterator[int]:
    """Yield the rows that add up those since the last such row."""
    is_named, is_plain = np.zeros((2, len(numbers)), bool)
    for cells in (x for x in sheet.columns[:_MOST_COLUMNS] if is_text(x.type)):
        is_named |= flags(pc.match_substring_regex(as_text(cells), r"(?i)total|summe"))[
            : len(numbers)
        ]
        is_plain |= flags(pc.match_substring_regex(cells, r"(?i)\bsub-? ?total"))[: len(numbers)]
    sums, start = np.cumsum(np.nan_to_num(numbers), axis=0) - np.nan_to_num(numbers), 0
    counts = np.count_nonzero(~np.isnan(numbers) & (numbers != 0), axis=1)
    while start < len(numbers):
        own = slice(start, start + _MOST_IN_GROUP)
        misses = np.abs(numbers[own] - (sums[own] - sums[start]))
        matches = (misses <= 1e-9 * np.abs(sums[own])) & (numbers[own] != 0)
        matches[:2] = False
        hits = matches.sum(axis=1)
        is_sure = is_plain[own] | (is_named[own] & (hits > 0))
        for k in np.flatnonzero(is_sure | ((hits > 1) & (2 * hits > counts[own]))).tolist():
            around = (
                numbers[start : start + k] if k >= _MOST_AT_FOOT else np.delete(numbers[own], k, 0)
            )
            if is_sure[k] or _chance(numbers[start + k], matches[k], around) < _RARE_UNLABELLED:
                yield start + k
                break
        else:
            yield from (own.stop + np.flatnonzero(is_plain[own.stop :])).tolist()
            return
        start += k + 1


def drop_summaries(sheet: Sheet) -> Sheet:
    """Return the sheet without its `summary_rows`, which it notes as passed over."""
    if not len(summaries := summary_rows(sheet)):
        return sheet
    passed = sheet.passed_over | {"summaries": sheet.row_numbers[summaries].tolist()}
    return replace(sheet.only(~np.isin(np.arange(len(sheet)), summaries)), passed_over=passed)


def summary_rows(sheet: Sheet) -> Integers:
    """Return the positions of those in a typed table. With --last-row, its foot is data."""
    if (
        sheet.grid.names
        or not 3 < len(sheet) <= _MOST_ROWS
        or not (numbers := _numbers(sheet)).size
    ):
        return np.empty(0, int)
    with np.errstate(all="ignore"):
        foot = range(0) if sheet.reading.last_row else _at_foot(sheet, numbers)
        return np.array([*_subtotals(sheet, numbers[: len(numbers) - len(foot)]), *foot], int)
