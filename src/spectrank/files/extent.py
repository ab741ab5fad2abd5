"""Where a table ends: above any notes, totals or second table, and short of any box beside it."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..checks import Integers, Mask
from ..tables.text.arrow import as_text, flags, is_text
from .formats.grid import Body, Grid
from .layout import Layout, ragged_row
from .reading import Reading
from .rows import MOST_COLUMNS, WORD, JudgedRow, Pattern, judge_row

TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum(me|a)?|gesamt|average|mean|median|合计|合計):?")
_MOST_BREAKS = 200  # Empty rows that are examined. A file with more is only spaced out.
_FOOT = 30  # Rows that are examined for notes at a time.
_ALIKE = 0.9  # A block with values in this share of the table's rows is part of it.


class Trimmed(NamedTuple):
    """A table's body, the rows that were `passed_over` by the reason, and the columns `aside`.

    Any `short` rows are to be padded.
    """

    body: Body
    passed_over: dict[str, Any]
    aside: frozenset[int]
    short: list[JudgedRow]


def _is_empty(cells: Any) -> Mask:
    is_blank = pc.equal(pc.utf8_trim_whitespace(cells), "") if is_text(cells.type) else None
    return flags(cells.is_null() if is_blank is None else is_blank)


def _blank(columns: list[Any], among: Integers) -> Integers:
    """Return those positions `among` some at which all the columns are empty."""
    for cells in columns:
        if not len(
            among := among[_is_empty(cells.take(among) if len(among) < len(cells) else cells)]
        ):
            break
    return among


def judge_rows(body: Body, positions: Integers, reading: Reading) -> list[JudgedRow]:
    texts = [as_text(column.take(positions)).to_pylist() for column in body.columns[:MOST_COLUMNS]]
    return [
        judge_row(at, cells, reading.gaps)
        for at, *cells in zip(positions.tolist(), *texts, strict=True)
    ]


def _aside(body: Body, layout: Layout, inside: Integers) -> frozenset[int]:
    """Return the blocks of columns, between empty ones, whose rows are not the fullest's."""
    if layout.header is None:
        return frozenset()
    unnamed = [at for at, name in enumerate(layout.names) if name == str(at + 1)]
    empty = [at for at in unnamed if _is_empty(body.columns[at])[inside].all()]
    if not empty:
        return frozenset()
    counts = [np.count_nonzero(~_is_empty(cells)[inside]) for cells in body.columns]
    edges = [-1, *empty, len(counts)]
    blocks = [range(low + 1, high) for low, high in pairwise(edges) if high > low + 1]
    if len(blocks) < 2:
        return frozenset()
    used = {
        own: np.setdiff1d(inside, _blank(body.columns[own.start : own.stop], inside))
        for own in blocks
    }
    main = used[max(blocks, key=lambda own: sum(counts[at] for at in own))]

    def is_apart(rows: Integers) -> bool:
        is_unbroken = not len(rows) or int(np.ptp(rows)) < 1.5 * len(rows) + 3
        return is_unbroken and len(np.intersect1d(rows, main)) < _ALIKE * max(len(rows), len(main))

    return frozenset(at for own, rows in used.items() if is_apart(rows) for at in own)


class _RowFacts(NamedTuple):
    """A file's rows below its header: those of the `body`, and the `ragged` ones by their place."""

    body: Body
    ragged: dict[int, JudgedRow]
    reading: Reading

    @classmethod
    def read(cls, grid: Grid, layout: Layout, pattern: Pattern, reading: Reading) -> "_RowFacts":
        """Read them, and put in the body any that are only longer by a remark."""
        width = len(layout.names)
        body = grid.body(layout.first, width)
        rows = [judge_row(at, cells, reading.gaps) for at, cells in body.ragged.items()]
        cut = {x.at: body.ragged[x.at][:width] for x in rows if _has_remark(x, pattern, width)}
        return cls(body.insert(cut), {row.at: row for row in rows if row.at not in cut}, reading)

    def judge(self, places: Integers) -> list[JudgedRow]:
        even = [at for at in places.tolist() if at not in self.ragged]
        rows = judge_rows(self.body, self.body.rows.searchsorted(even), self.reading)
        found = {at: row._replace(at=at) for at, row in zip(even, rows, strict=True)}
        return [self.ragged.get(at) or found[at] for at in places.tolist()]


def trim_table(grid: Grid, layout: Layout, name: str, reading: Reading) -> Trimmed:
    """Read the body, and drop its empty rows, any second table, and the totals and notes below."""
    assert grid.data is not None
    pattern, width = grid.data.pattern, len(layout.names)
    rows = _RowFacts.read(grid, layout, pattern, reading)
    body = rows.body
    inside = np.flatnonzero(body.rows < (reading.last_row or np.inf))
    aside = _aside(body, layout, inside)
    blank = _blank([c for at, c in enumerate(body.columns) if at not in aside], inside)
    places = np.delete(body.rows[inside], blank)
    places = np.insert(places, places.searchsorted([*rows.ragged]), [*rows.ragged])
    end = None if reading.last_row else _find_second_table(rows, places, pattern)
    places = places[: places.searchsorted(end or np.inf)]
    count = len(places)
    while reading.last_row is None and count > 1:
        foot = rows.judge(places[max(count - _FOOT, 0) : count])
        if not (notes := _count_notes(foot, pattern, width) or _is_total(foot, grid)):
            break
        count -= notes
    places, below = np.split(places, [count])
    last = places.max(initial=-1)
    short = [row for row in rows.ragged.values() if row.at <= last]
    for row in (row for row in short if not reading.pad or len(row.cells) > width):
        raise ragged_row(name, row, width, grid.data)
    passed = {
        "below": (below + 1).tolist(),
        "empty": int(np.count_nonzero(body.rows[blank] < last)),
        "second_table": end and end + 1,
    }
    is_kept = body.rows <= last
    is_kept[blank] = False
    body = body.only(is_kept)
    return Trimmed(grid.retype(body) if end or len(below) else body, passed, aside, short)


def _has_remark(row: JudgedRow, pattern: Pattern, width: int) -> bool:
    """Say whether a long row is data with words after it. A slip would have put a figure there."""
    is_ended = width - 1 in pattern.figures and row.kinds.get(width) == WORD
    return is_ended and pattern.is_data(row)


def _find_second_table(rows: _RowFacts, places: Integers, pattern: Pattern) -> int | None:
    """Return the one of the `places` at which another table begins, below an empty row."""
    breaks = np.flatnonzero(np.diff(places) > 1) + 1
    for k in breaks[breaks > 1].tolist() if len(breaks) <= _MOST_BREAKS else ():
        for row, following in pairwise(rows.judge(places[k : k + 4])):
            if pattern.count_fits(row):
                break
            if pattern.is_header(row) and following.numbers:
                return int(places[k])
    return None


def _count_notes(rows: list[JudgedRow], pattern: Pattern, width: int) -> int:
    """Return how many of the last `rows`, but for the first, are remarks or a legend."""
    count = 0
    has_misfits = False
    for k in range(len(rows) - 1, 0, -1):
        row = rows[k]
        is_apart = row.at > rows[k - 1].at + 1
        is_ragged = len(row.cells) not in (width, min(width, MOST_COLUMNS))
        fits, misfits = pattern.count_fits(row), len(pattern.find_misfits(row))
        goes_on = not is_apart and pattern.is_data(rows[k - 1]) and not (is_ragged and misfits)
        if (fits and goes_on) or (fits > misfits and pattern.is_data(row)):
            break
        if not pattern.figures and row.used > 1 + is_ragged:
            break
        has_misfits |= misfits > 0
        # A lone word right under the data may be an id whose cells are all gaps.
        is_lone = row.used == 1 < width and (is_apart or misfits > 0)
        if is_ragged or is_lone or (is_apart and has_misfits):
            count = len(rows) - k
    return count


def _is_total(rows: list[JudgedRow], grid: Grid) -> bool:
    """Say whether the last of some `rows` is named as a total, or is computed as no other is."""
    last = rows[-1]
    label = last.cells[min(last.words)] if last.words else ""
    if TOTAL.fullmatch(label) and sum(label in row.cells for row in rows) == 1:
        return True
    formulas = [grid.formulas(k, np.array([row.at for row in rows])) for k in last.numbers]
    return all(x[-1] for x in formulas) and any(x.mean() < 0.5 for x in formulas)
