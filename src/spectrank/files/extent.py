"""Where a table ends: above any notes, totals or second table, and short of any box beside it."""

import re
from collections.abc import Callable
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

    `short` has the cells of any of its rows that are to be padded.
    """

    body: Body
    passed_over: dict[str, Any]
    aside: frozenset[int]
    short: dict[int, list[str]]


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


def trimmed(grid: Grid, layout: Layout, name: str, reading: Reading) -> Trimmed:
    """Read the body, and drop its empty rows, any second table, and the totals and notes below."""
    assert grid.data is not None
    pattern, width = grid.data.pattern, len(layout.names)
    body = grid.body(layout.first, width)
    ragged = {at: judge_row(at, cells, reading.gaps) for at, cells in body.ragged.items()}
    remarked = [at for at, row in ragged.items() if _has_remark(row, pattern, width)]
    body = body.insert({at: body.ragged[at][:width] for at in remarked})
    ragged = {at: ragged[at] for at in ragged.keys() - set(remarked)}
    inside = np.flatnonzero(body.rows < (reading.last_row or np.inf))
    aside = _aside(body, layout, inside)
    blank = _blank([c for at, c in enumerate(body.columns) if at not in aside], inside)
    rows = np.delete(body.rows[inside], blank)
    rows = np.union1d(rows, [*ragged]).astype(int) if ragged else rows

    def judge(some: Integers) -> list[JudgedRow]:
        even = [at for at in some.tolist() if at not in ragged]
        found = dict(
            zip(even, judge_rows(body, body.rows.searchsorted(even), reading), strict=True)
        )
        return [ragged.get(at) or found[at]._replace(at=at) for at in some.tolist()]

    end = None if reading.last_row else _find_second_table(rows, judge, pattern)
    rows = rows[: rows.searchsorted(end or np.inf)]
    count = len(rows)
    while reading.last_row is None and count > 1:
        foot = judge(rows[max(count - _FOOT, 0) : count])
        if not (notes := _count_notes(foot, pattern, width) or _is_total(foot, grid)):
            break
        count -= notes
    rows, below = np.split(rows, [count])
    short = (
        {at: ragged[at].cells for at in np.intersect1d(rows, [*ragged]).astype(int).tolist()}
        if ragged
        else {}
    )
    for at in short:
        if not reading.pad or len(short[at]) > width:
            raise ragged_row(name, ragged[at], width, grid.data)
    passed = {
        "below": (below + 1).tolist(),
        "empty": int(np.count_nonzero(body.rows[blank] < rows.max(initial=-1))),
        "second_table": end and end + 1,
    }
    if len(rows) < len(body.rows):
        body = body.only(np.isin(body.rows, rows))
    return Trimmed(grid.retype(body) if end or len(below) else body, passed, aside, short)


def _has_remark(row: JudgedRow, pattern: Pattern, width: int) -> bool:
    """Say whether a long row is data with words after it. A slip would have put a figure there."""
    is_ended = width - 1 in pattern.figures and row.kinds.get(width) == WORD
    return is_ended and pattern.is_data(row)


def _find_second_table(
    rows: Integers, judge: Callable[[Integers], list[JudgedRow]], pattern: Pattern
) -> int | None:
    """Return the one of the `rows` at which another table begins, below an empty one."""
    breaks = np.flatnonzero(np.diff(rows) > 1) + 1
    for k in breaks[breaks > 1].tolist() if len(breaks) <= _MOST_BREAKS else ():
        for row, following in pairwise(judge(rows[k : k + 4])):
            if pattern.count_fits(row):
                break
            if pattern.is_header(row) and following.numbers:
                return int(rows[k])
    return None


def _count_notes(rows: list[JudgedRow], pattern: Pattern, width: int) -> int:
    """Return how many of the last `rows`, but for the first, are remarks or a legend."""
    count = 0
    has_misfits = False
    for k in range(len(rows) - 1, 0, -1):
        row = rows[k]
        is_apart = row.at > rows[k - 1].at + 1
        is_ragged = len(row.cells) != min(width, MOST_COLUMNS) and len(row.cells) != width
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
