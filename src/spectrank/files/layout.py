"""The start of a table, found by working upwards from its data."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from ..wording import counted
from .reading import Reading
from .rows import NUMBER, JudgedRow, Pattern
from .runs import LikeRows

_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]+")
_YEARS = range(1800, 2200)  # Whole numbers in a header that may be taken for years.
_MOST_ODD = 2  # Rows of another width, such as one of units, that may part a table from its top.


@dataclass(frozen=True)
class Layout:
    """The header's row, the `first` row of data, and the columns' names. Rows count from 0."""

    header: int | None
    first: int
    names: list[str]


def find_layout(data: LikeRows, comments: int, name: str, reading: Reading) -> Layout:
    """Find the header above some `data`. A `first_row` among the data keeps its names."""
    skipped = (reading.first_row or 1) - 1
    every = data.head[: data.stop]
    rows = [row for row in every if row.at >= skipped]
    if reading.first_row and reading.header is not None:
        header, first = rows[0] if reading.header else None, rows[0].at + reading.header
    else:
        header, first = _find_top(rows, data, comments, reading.header)
        if header is None and reading.header is None and skipped:
            header = _find_top(every, data, comments, None)[0]

    width = data.pattern.width
    titles = header.cells if header else []
    if reading.pad:
        below = (row for row in rows if row.at >= first)
        width = max([len(titles), *(len(row.cells) for row in below)])
    if header and len(titles) == width - 1 and any(row.cells[-1] for row in data.rows):
        titles = ["", *titles]  # R leaves out the name of its row labels.
    elif header and (any(titles[width:]) or len(titles) < width - 1):
        raise ragged_row(name, data.rows[0], len(titles), data)
    names = [(titles[k] if k < len(titles) else "") or str(k + 1) for k in range(width)]
    return Layout(header.at if header else None, first, names)


def _find_top(
    rows: list[JudgedRow], data: LikeRows, comments: int, has_header: bool | None
) -> tuple[JudgedRow | None, int]:
    """Return the row of names, if any, and the number of the first row of data."""
    pattern = data.pattern
    start = _find_start(rows, pattern, comments)
    header = None if has_header is False else _find_names(rows[:start], data, comments)
    if header:
        between = [row for row in rows[: min(start, len(rows) - 1)] if row.at > header.at]
        notes = (row for k, row in enumerate(between) if _describes(row, data, k > 0))
        return header, [header, *notes][-1].at + 1
    if not pattern.figures:
        start -= 1
    while start and rows[start - 1].at >= comments and not _is_title(rows[start - 1], pattern):
        start -= 1
    first = rows[start]
    numeric = {k for k, kind in pattern.figures.items() if kind == NUMBER}
    if has_header or (has_header is None and _are_labels(first, data.rows, numeric)):
        return first, first.at + 1
    return None, first.at


def _find_start(rows: list[JudgedRow], pattern: Pattern, comments: int) -> int:
    """Return the position of the highest of the `rows` that is clearly data.

    If the table has no figures to go by, that is the one after its first full row.
    """
    start = len(rows) - 1
    odd = 0
    for k in range(len(rows) - 1, -1, -1):
        row = rows[k]
        odd = odd + 1 if len(row.cells) != pattern.width and not pattern.is_data(row) else 0
        if row.at < comments or odd > _MOST_ODD or _begins_table(rows, k, pattern):
            break
        if pattern.is_data(row):
            start = k
        elif not pattern.figures and not odd and _is_full(row, pattern):
            start = k + 1
    return max(start, not pattern.figures)


def _begins_table(rows: list[JudgedRow], k: int, pattern: Pattern) -> bool:
    """Say whether a row is so clearly a header that figures above it are an export's details."""
    if not k or not pattern.is_header(rows[k]):
        return False
    above = rows[k - 1]
    if above.at < rows[k].at - 1 or len(above.cells) != pattern.width:
        return True
    is_below_data = pattern.is_data(above) and not pattern.find_misfits(above)
    return len(pattern.find_misfits(rows[k])) > 1 and not is_below_data


def _is_full(row: JudgedRow, pattern: Pattern) -> bool:
    return 2 * row.used > len(pattern.common)


def _find_names(above: list[JudgedRow], data: LikeRows, comments: int) -> JudgedRow | None:
    """Return the fullest row of names in the block `above` the data, and of equals the highest."""
    pattern, width = data.pattern, data.pattern.width
    spacing = min((b.at - a.at for a, b in pairwise(data.rows)), default=1)
    found = list[JudgedRow]()
    odd = 0
    spoken = [row for row in above[::-1] if any(map(str.isalnum, "".join(row.cells)))]
    for below, row in pairwise([*spoken[:1], *spoken]):
        splits = len(row.cells) >= width - 1 and not any(row.cells[width:])
        is_comment = row.at < comments
        if found and below.at - row.at > spacing:
            break
        if pattern.is_labelled(row):
            continue
        if found and pattern.count_fits(row) > 1:
            break
        names = {k for k in row.words if pattern.figures.get(k) not in (None, row.kinds.get(k))}
        is_named = _is_full(row, pattern) and (bool(names) or not pattern.figures)
        if is_named and (len(row.cells) == width or (splits and not is_comment)):
            found.append(row)
        elif len(row.cells) != width:
            odd += 1
            if found or is_comment or odd > _MOST_ODD:
                break
    if not found and above and above[-1].at >= comments and pattern.is_header(above[-1]):
        # It may have more names than the data has cells, or fewer.
        return above[-1] if _is_full(above[-1], pattern) and not above[-1].numbers else None

    def rank(row: JudgedRow) -> tuple[int, bool]:
        return len(row.words & pattern.common), not row.cells[0].startswith(("# ", "% "))

    return max(found[::-1], key=rank, default=None)


def _describes(row: JudgedRow, data: LikeRows, is_among_notes: bool) -> bool:
    """Say whether a row under the header gives units, questions or codes.

    A lone stray word in the first row of data does not, and nor do dashes if they mark other gaps.
    """
    pattern = data.pattern
    misfits = pattern.find_misfits(row)
    is_lone = is_among_notes or len(pattern.figures) < pattern.width or pattern.width > 2
    if pattern.is_labelled(row) or (_is_rule(row) and not any(map(_has_dash, data.rows[1:]))):
        return True
    return not pattern.count_fits(row) and (
        len(misfits) > 1 or (is_lone and misfits == row.words != set())
    )


def _has_dash(row: JudgedRow) -> bool:
    return any(map(_DASHES.fullmatch, row.cells))


def _is_rule(row: JudgedRow) -> bool:
    return len(row.cells) > 1 and bool(_DASHES.fullmatch("".join(row.cells)))


def _is_title(row: JudgedRow, pattern: Pattern) -> bool:
    if len(row.cells) != pattern.width:
        return bool(row.words)
    return pattern.is_labelled(row) or (
        row.used == 1 < pattern.width and pattern.find_misfits(row) == {0}
    )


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


def ragged_row(name: str, row: JudgedRow, width: int, data: LikeRows) -> ValueError:
    """Return the error for a row that does not have `width` cells."""
    if len(row.cells) > width:
        remedy = "quote any cell that holds the separator"
    elif data.pattern.find_misfits(row):
        remedy = f"if it is no data, remove it or pass --last-row {row.at}"
    elif data.is_aligned:
        remedy = "write NA in each gap, since spaces do not show which cells are empty"
    else:
        remedy = "pass --pad if the rest are gaps"
    count = counted(len(row.cells), "cell")
    return ValueError(f"{name}, row {row.at + 1}: it has {count}, not {width:,}; {remedy}")
