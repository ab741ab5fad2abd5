"""The start of a table in a file: under any title and header."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from statistics import fmean

from ..wording import counted
from .formats.grid import Grid
from .reading import Reading
from .rows import CONTEXT, JudgedRow, heads_a_table, judged_row, with_limit_cells

MOST_NOTES = 30  # Titles and notes are looked for in about a page of rows at each end.
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]+")
_FORMAT = re.compile(r"\d+[a-z]")  # A width and a type, as in 14n.
_YEARS = range(1800, 2200)  # Whole numbers in a header that may be taken for years.


@dataclass(frozen=True)
class Layout:
    """The header's row, the `first` row of data, and the columns' names. Rows count from 0.

    If another table was seen below, it begins at row `end`.
    """

    header: int | None
    first: int
    names: list[str]
    end: int | None = None


def find_layout(grid: Grid, name: str, reading: Reading) -> Layout:
    """Find the header and the start of the data among a grid's first rows.

    A `first_row` among the data keeps the names of the header above it.
    """
    layout = _find_from_first_row(grid, name, reading)
    if reading.first_row and reading.header is None and layout.header is None:
        with suppress(ValueError):  # The rows above may be what the option was meant to avoid.
            whole = _find_from_first_row(grid, name, replace(reading, first_row=None))
            is_above = whole.header is not None and whole.header < layout.first
            if is_above and len(whole.names) == len(layout.names) and whole.end == layout.end:
                return replace(whole, first=layout.first)
    return layout


def _find_from_first_row(grid: Grid, name: str, reading: Reading) -> Layout:
    skipped = (reading.first_row or 1) - 1
    head = list(enumerate(grid.head))[skipped : reading.last_row]
    rows = [judged_row(at, cells, reading.gaps) for at, cells in head if "".join(cells).strip()]
    comments = [row for row in rows if row.at < grid.comments]
    rows = rows[len(comments) :]
    end = _end_of_first_table(rows) if reading.last_row is None else None
    rows = [row for row in rows if end is None or row.at < end]
    if not rows:
        raise ValueError(f"{name} has no table" + f" from row {skipped + 1} on" * bool(skipped))
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    rows = [*_keep_headings(comments, width), *rows]
    # The first row that could be a header may name bands of a scale, such as <5.
    top = next((row.at for row in rows if 2 * row.used > width), 0)
    rows = [with_limit_cells(row) if row.at > top or row.numbers else row for row in rows]
    full = [row for row in rows if len(row.cells) == width]
    header, first = _header(rows, full, reading)
    dashed = [row for row in rows if row.at >= first and any(map(_DASHES.fullmatch, row.cells))]
    if header and [row.at for row in dashed] == [first] and _is_rule(dashed[0]):
        first += 1  # A row of units with none to give, since no other gap is a dash.
    titles = header.cells if header else []
    if header and len(titles) == width - 1 and any(row.cells[-1] for row in full):
        titles = ["", *titles]  # R leaves out the name of its row labels.
    elif header and (any(titles[width:]) or len(titles) < width - 1):
        raise ragged_row(name, first, full[0].cells, len(titles))
    names = [(titles[k] if k < len(titles) else "") or str(k + 1) for k in range(width)]
    return Layout(header.at if header else None, first, names, end)


def _keep_headings(comments: list[JudgedRow], width: int) -> list[JudgedRow]:
    """Return the last of the comments, as far up as they split as the table does."""
    spoken = [row for row in comments if any(map(str.isalnum, "".join(row.cells)))]
    return list(takewhile(lambda row: len(row.cells) == width, spoken[::-1]))[::-1]


def _end_of_first_table(rows: list[JudgedRow]) -> int | None:
    for k in (k for k in range(1, len(rows)) if rows[k].at > rows[k - 1].at + 1):
        above, below = rows[max(k - CONTEXT, 0) : k], rows[k : k + CONTEXT]
        widths = [max(row.used for row in each) for each in (above, below)]
        # Details of an export, as names and values above a wider table, are not one.
        is_table = widths[0] >= widths[1] or (widths[0] > 2 and 2 * widths[0] > widths[1])
        if is_table and heads_a_table(above, below):
            return rows[k].at
    return None


def _header(
    rows: list[JudgedRow], full: list[JudgedRow], reading: Reading
) -> tuple[JudgedRow | None, int]:
    """Return the row of names, if any, and the number of the first row of data."""
    if reading.first_row and reading.header is not None:
        return (rows[0], rows[0].at + 1) if reading.header else (None, rows[0].at)
    votes = Counter(column for row in full[1:] or full for column in row.numbers)
    votes.subtract(column for row in full[1:] for column in row.words)
    numeric = {column for column, lead in votes.items() if lead > 0}

    def is_data(row: JudgedRow) -> bool:
        least = max(min(2, len(numeric)), len(row.words & numeric), 1)
        return len(row.cells) == len(full[0].cells) and len(numeric & row.numbers.keys()) >= least

    start = next((k for k, row in enumerate(rows) if is_data(row)), len(rows))
    highest = 0
    for k, row in enumerate(rows[:MOST_NOTES]):
        # Details of an export, above a clear header, may hold a few numbers too.
        clear = len(numeric) > 1 and numeric - {0} <= row.words and len(row.words & numeric) > 1
        if clear and k > start and all(2 * above.used <= row.used for above in rows[:k]):
            start = k + 1
        elif clear and 1 < k <= start + 1 and _are_details(rows[k - 2], rows[k - 1], numeric):
            highest, start = k, max(start, k + 1)
    table = [row for row in full if row.at >= rows[highest].at]
    used = len({column for row in table for column in (*row.numbers, *row.words)})
    top = _keep_candidates(rows[highest:start], len(full[0].cells))
    named = [row for row in top if 2 * row.used > used and (row.words & numeric or not numeric)]
    if named and reading.header is not False:
        # With no numbers to go by, a later row that happens to be fuller is still data.
        header = max(named, key=_rank_as_header) if numeric else named[0]
        below = [row for row in rows if row.at > header.at]
        notes = takewhile(lambda row: _describes_columns(row, below, numeric), below[:-1])
        return header, [header, *notes][-1].at + 1
    # Rows of other widths above a title are notes too, however much they hold.
    lead = [row for row in rows if row.at < full[0].at]
    if lead and _is_title(lead[-1], full[0], numeric) and all(row.words for row in lead):
        rows = rows[len(lead) :]
    first = next((row for row in rows if not _is_title(row, full[0], numeric)), rows[0])
    if reading.header or (reading.header is None and _are_labels(first, full, numeric)):
        return first, first.at + 1
    return None, first.at


def _is_rule(row: JudgedRow) -> bool:
    cells = list(filter(None, row.cells))
    return len(cells) > 1 and all(map(_DASHES.fullmatch, cells))


def _is_title(row: JudgedRow, full: JudgedRow, numeric: set[int]) -> bool:
    if len(row.cells) != len(full.cells):
        return bool(row.words) and len(row.cells) < len(full.cells) - 1
    return row.used == 1 and row.words == {0} and 0 in numeric and len(row.cells) > 1


def _are_details(names: JudgedRow, values: JudgedRow, numeric: set[int]) -> bool:
    """Say whether two rows hold the `names` and the `values` of an export's details."""
    is_mixed = len(values.numbers) > 1 and len(values.words & numeric) > 1
    return is_mixed and len(names.words) >= values.used


def _keep_candidates(rows: list[JudgedRow], width: int) -> list[JudgedRow]:
    """Return those `rows` above the data that split as it does, or that stand right above it."""
    nearest = takewhile(lambda row: len(row.cells) == len(rows[-1].cells), rows[::-1])
    near = {row.at for row in nearest}
    return [
        row
        for row in rows
        if row.at in near or (len(row.cells) >= width - 1 and not any(row.cells[width:]))
    ]


def _rank_as_header(row: JudgedRow) -> tuple[int, bool]:
    """Put the fullest row first, and among equals one that is not written as a comment."""
    return row.used, not row.cells[0].startswith(("# ", "% "))


def _describes_columns(row: JudgedRow, rows: list[JudgedRow], numeric: set[int]) -> bool:
    """Say whether one of the first `rows` under a header holds units, questions or codes."""

    def is_labelled(row: JudgedRow) -> bool:
        return row.cells[0].endswith(":") and 0 in row.words and len(row.cells[0]) > 1

    def has_formats(row: JudgedRow) -> bool:
        return len(row.cells) > 1 and all(map(_FORMAT.fullmatch, row.cells))

    return _are_units(row, numeric) or any(
        trait(row) and 2 * sum(map(trait, rows)) < len(rows) for trait in (is_labelled, has_formats)
    )


def _are_units(row: JudgedRow, numeric: set[int]) -> bool:
    """Return whether a row gives units. A lone stray word in the first row of data does not."""
    count, unlabelled = len(row.words & numeric), row.words <= numeric != set(range(len(row.cells)))
    return not row.numbers and (count > 1 or (count == 1 and unlabelled))


def _are_labels(row: JudgedRow, full: list[JudgedRow], numeric: set[int]) -> bool:
    """Return whether a row of numbers names the columns, as years, wavelengths or codes do."""
    columns, others = sorted(numeric & row.numbers.keys()), [r for r in full if r.at > row.at]
    labels, words = [row.numbers[column] for column in columns], row.words & numeric
    if len(set(labels)) < len(labels) or numeric - {0, *columns, *words} or not (labels and others):
        return False
    if len(words) > 1 or (words == {0} and len(labels) > 1 and all(x.is_integer() for x in labels)):
        return True
    if not row.cells[0] and len(others) > 5 and all(other.cells[0] for other in others):
        index = [other.numbers.get(0, 0) for other in others]
        if len(labels) > 1 and (0 not in numeric or all(b - a == 1 for a, b in pairwise(index))):
            return True  # The blank corner above an index, and not a gap.
    rest = [[other.numbers[c] for c in columns if c in other.numbers] for other in others]
    for trait in _are_years, _are_even, _are_many_in_order:
        if trait(labels) and sum(map(trait, rest)) < len(rest) / 2 and len(labels) > 1:
            return True
    odd = sum(_stands_out(row, others, column) for column in columns)
    return len(others) > 5 and 2 * odd > len(labels) > 2


def _are_years(values: list[float]) -> bool:
    return bool(values) and all(value.is_integer() and int(value) in _YEARS for value in values)


def _are_even(values: list[float]) -> bool:
    return len(values) > 3 and len({round(b - a, 9) for a, b in pairwise(values)}) == 1


def _are_many_in_order(values: list[float]) -> bool:
    return len(values) > 7 and len({b > a for a, b in pairwise(values)}) == 1


def _stands_out(row: JudgedRow, others: list[JudgedRow], column: int) -> bool:
    own, rest = row.numbers[column], [r.numbers[column] for r in others if column in r.numbers]
    if not rest:
        return False
    low, high, fractions = min(rest), max(rest), fmean(not x.is_integer() for x in rest)
    return not 2 * low - high <= own <= 2 * high - low or (own.is_integer() and fractions > 0.8)


def ragged_row(name: str, row: int, cells: list[str], width: int) -> ValueError:
    """Return the error for a row that does not have `width` cells."""
    remedy = (
        "pass --pad if the rest are gaps"
        if len(cells) < width
        else "quote any cell that holds the separator, or check --separator and --first-row"
    )
    count = counted(len(cells), "cell")
    return ValueError(f"{name}, row {row + 1}: it has {count}, not {width:,}; {remedy}")
