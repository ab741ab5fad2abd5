"""The cells that a workbook's formulas read, and so the results that a change outdates."""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple
from xml.parsers.expat import ExpatError

_LAST = 1 << 20  # No row or column lies past it.
_MOST_SWEEPS = 20  # A chain that turns back more often is not followed, and all results go.
_CELL = r"\$?[A-Z]{1,3}\$?\d+"
_TOKEN = re.compile(
    rf"""
    "[^"]*" | \#[A-Z/0]+[!?]?
    | (?:(?:'(?P<quoted>(?:[^']|'')+)' | (?P<sheet>[\w.]+))!)?
      (?P<area>{_CELL}(?::{_CELL})? | \$?[A-Z]{{1,3}}:\$?[A-Z]{{1,3}} | \$?\d+:\$?\d+)(?![\w.(!\[])
    | (?P<function>[\w.]+)\(
    | (?:[\d.]+(?:E[-+]?\d+)? | TRUE | FALSE)(?![\w.])
    | (?P<unknown>[^-+*/^&=<>%,;(){{}}\s])
    """,
    re.VERBOSE,
)
_CORNER = re.compile(r"(?:(\$?)([A-Z]+))?(?:(\$?)(\d+))?")
_READ_BEYOND_ARGUMENTS = {"INDIRECT", "OFFSET", "SUMIF", "AVERAGEIF"}


class Area(NamedTuple):
    """A block of cells, with its edges included. Rows and columns count from 0."""

    sheet: str
    top: int
    left: int
    bottom: int
    right: int


class Formula(NamedTuple):
    """The cells that hold a formula's `results`, and its `inputs`, or None if any may be one."""

    results: Area
    inputs: list[Area] | None


@cache
def column_number(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ExpatError(f"{letters!r} is not a column")
    return sum((ord(letter) - 64) * 26**k for k, letter in enumerate(reversed(letters))) - 1


def read_area(sheet: str, reference: str, down: int = 0, across: int = 0) -> Area:
    """Read a reference such as B2, $A1:C9 or D:D, as if it were copied `down` and `across`."""
    rows = []
    columns = []
    for corner in reference.split(":"):
        if not (match := _CORNER.fullmatch(corner)):
            raise ExpatError(f"{reference!r} is not a range of cells")
        is_column_fixed, letters, is_row_fixed, digits = match.groups()
        if letters:
            columns.append(column_number(letters) + (0 if is_column_fixed else across))
        if digits:
            rows.append(int(digits) - 1 + (0 if is_row_fixed else down))
    rows = rows or [0, _LAST]
    columns = columns or [0, _LAST]
    return Area(sheet, min(rows), min(columns), max(rows), max(columns))


def read_inputs(
    text: str, sheet: str, sheets: Collection[str], down: int, across: int
) -> list[Area] | None:
    """Return the areas that a formula on `sheet` reads, once it is copied `down` and `across`.

    Names, tables and computed references are not followed, and give None.
    """
    areas = []
    for token in _TOKEN.finditer(text):
        if token["unknown"] or (token["function"] or "").upper() in _READ_BEYOND_ARGUMENTS:
            return None
        if token["area"]:
            name = token["sheet"] or (token["quoted"] or "").replace("''", "'") or sheet
            if name not in sheets:
                return None
            areas.append(read_area(name, token["area"], down, across))
    return areas if text else None


def find_outdated(
    formulas: list[Formula], sheet: str, changed: Iterable[tuple[int, list[int]]]
) -> list[Area]:
    """Return the results that rest on some cells of `sheet`, which are given as rows by column."""
    dirty = defaultdict[str, dict[int, list[int]]](dict)
    dirty[sheet] = {column: sorted(rows) for column, rows in changed if rows}
    if not dirty[sheet]:
        return []
    outdated = []
    pending = formulas
    for _ in range(_MOST_SWEEPS):
        current = []
        for formula in pending:
            inputs = formula.inputs
            if inputs is not None and not any(_overlaps(x, dirty[x.sheet]) for x in inputs):
                current.append(formula)
                continue
            outdated.append(formula.results)
            _add(formula.results, dirty[formula.results.sheet])
        if len(current) == len(pending):
            return outdated
        pending = current[::-1]  # So a chain takes one sweep, whether it runs down or up.
    return [formula.results for formula in formulas]


def _overlaps(area: Area, cells: dict[int, list[int]]) -> bool:
    return any(
        bisect_left(rows, area.top) < bisect_left(rows, area.bottom + 1)
        for column, rows in cells.items()
        if area.left <= column <= area.right
    )


def _add(area: Area, cells: dict[int, list[int]]) -> None:
    for column in range(area.left, area.right + 1):
        for row in range(area.top, area.bottom + 1):
            insort(cells.setdefault(column, []), row)
