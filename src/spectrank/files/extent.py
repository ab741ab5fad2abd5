"""Where a table ends: above any notes, totals or second table, and short of any box beside it."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..checks import Integers, Mask
from ..tables.text.arrow import as_text, flags, is_text
from .formats.grid import Body, Grid
from .layout import MOST_NOTES, Layout, ragged_row
from .reading import Reading
from .rows import CONTEXT, MOST_COLUMNS, JudgedRow, heads_a_table, judged_row, with_limit_cells

TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum(me|a)?|gesamt|average|mean|median|合计|合計):?")
_MOST_BREAKS = 200  # Empty rows that are examined. A file with more is only spaced out.
_ALIKE = 0.9  # A block with values in this share of the table's rows is part of it.


class Trimmed(NamedTuple):
    """A table's body, the rows that were `passed_over` by the reason, and the columns `aside`."""

    body: Body
    passed_over: dict[str, Any]
    aside: frozenset[int]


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


def judged_rows(body: Body, positions: Integers, reading: Reading) -> list[JudgedRow]:
    texts = [as_text(column.take(positions)).to_pylist() for column in body.columns[:MOST_COLUMNS]]
    return [
        judged_row(at, cells, reading.gaps)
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


def _second_table(body: Body, used: Integers, reading: Reading) -> int | None:
    """Return the row at which another table begins, below an empty row."""
    rows = (
        np.union1d(body.rows[used], [*body.ragged]).astype(int) if body.ragged else body.rows[used]
    )

    def judged(some: Integers) -> list[JudgedRow]:
        even = [row for row in some.tolist() if row not in body.ragged]
        found = dict(
            zip(even, judged_rows(body, body.rows.searchsorted(even), reading), strict=True)
        )
        return [found.get(k) or judged_row(k, body.ragged[k], reading.gaps) for k in some.tolist()]

    breaks = np.flatnonzero(np.diff(rows) > 1) + 1
    for k in breaks.tolist() if len(breaks) <= _MOST_BREAKS else ():
        if (below := judged(rows[k : k + 4]))[0].words and heads_a_table(
            judged(rows[max(k - CONTEXT, 0) : k]), below
        ):
            return int(rows[k])
    return None


def trimmed(body: Body, grid: Grid, layout: Layout, name: str, reading: Reading) -> Trimmed:
    """Drop the empty rows, any second table, and the totals and notes at the end."""
    end, width = layout.end, len(body.columns)
    inside = np.flatnonzero(body.rows < (end or reading.last_row or np.inf))
    aside, kept = _aside(body, layout, inside), np.zeros(len(body.rows), bool)
    own = replace(body, columns=[c for at, c in enumerate(body.columns) if at not in aside])
    kept[inside], kept[blank := _blank(own.columns, inside)] = True, False
    if not (end or reading.last_row) and (
        end := _second_table(body, np.flatnonzero(kept), reading)
    ):
        kept &= body.rows < end
    last, ragged = body.rows[kept].max(initial=-1), [k for k in body.ragged if k < (end or np.inf)]
    for row in ragged:
        said = judged_row(row, cells := body.ragged[row], reading.gaps)
        if last < 0 or row < last or said.numbers or len(cells) > 2:
            raise ragged_row(name, row, cells, width)
    footers = (
        _footers(body, np.flatnonzero(kept), grid, reading) if reading.last_row is None else []
    )
    kept[footers] = False
    passed = {
        "below": [row + 1 for row in sorted([*body.rows[footers].tolist(), *ragged])],
        "empty": int(np.count_nonzero(body.rows[blank] < body.rows[kept].max(initial=-1))),
        "second_table": end and end + 1,
    }
    return Trimmed(body.only(kept), passed, aside)


def _footers(body: Body, positions: Integers, grid: Grid, reading: Reading) -> list[int]:
    """Return those of the last `positions` that are rows of totals, lone remarks or a legend."""
    tail = positions[1:][-MOST_NOTES:]
    rows = judged_rows(body, tail, reading)
    counts = Counter(column for row in rows for column in row.numbers)
    formulas = {column: grid.formulas(column, body.rows[tail]) for column in counts}
    count = _count_legend(rows, body.rows[tail])
    for k, row in reversed(list(enumerate(rows[: len(rows) - count]))):
        label = row.cells[min(row.words)] if row.words else ""
        remark = row.used == 1 and row.words == {0} and len(row.cells) > 1
        if remark and counts[0] < len(rows) / 2:  # It may be an id whose cells are all gaps.
            above = rows[: k + 1]
            while len(above) > 1 and above[-2].used == 1:
                above.pop()
            remark = body.rows[above[-1].at] - body.rows[above[-2].at] > 1 if above[1:] else False
        own = {column for column, computed in formulas.items() if computed[k]}
        computed = row.numbers.keys() <= own and any(formulas[c].mean() < 0.5 for c in own)
        total = TOTAL.fullmatch(label) and sum(label in other.cells for other in rows) == 1
        if not (remark or computed or total):
            break
        count += 1
    return tail[len(tail) - count :].tolist()


def _count_legend(rows: list[JudgedRow], places: Integers) -> int:
    """Return how many last `rows`, below an empty one, hold only words where numbers belong."""
    start = max((k + 1 for k, row in enumerate(rows) if with_limit_cells(row).numbers), default=0)
    if not 0 < start < len(rows) or places[start] == places[start - 1] + 1:
        return 0
    counts = Counter(column for row in rows[:start] for column in row.numbers)
    numeric = {column for column, count in counts.items() if 2 * count > start}
    return (len(rows) - start) * any(row.words & numeric for row in rows[start:])
