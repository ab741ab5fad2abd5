"""A new Excel workbook. Whatever Excel's numbers or dates would change is written as text."""

import io
import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np

from ..limits import Limits
from .worksheet import Worksheet

_DIGITS = 15  # Excel shows no more, which would corrupt a long id.
_FIRST_DAY = date(1900, 3, 1)  # Excel has no earlier year, and takes 1900 for a leap year.
_STYLES = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
# XlsxWriter may take the first for markup, and misses an escape that overlaps another.
_MISWRITTEN = re.compile(r"^<r>|_x[0-9A-Fa-f]{4}(_x|[\x00-\x1f\ufffe\uffff])")


class _Unrounded(float):
    """A float that prints whole, where XlsxWriter would keep 16 of its 17 digits."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).removesuffix(".0")


def _is_number(cell: Any) -> bool:
    if isinstance(cell, int | Decimal):
        digits = "".join(map(str, Decimal(cell).as_tuple().digits)).strip("0")
        return abs(cell) < 10**_DIGITS and len(digits) <= _DIGITS
    return isinstance(cell, float) and math.isfinite(cell)


def _is_moment(cell: Any) -> bool:
    """Say whether Excel holds a date or a time, which it does to a millisecond and with no zone."""
    if type(cell) not in _STYLES or getattr(cell, "tzinfo", None):
        return False
    is_early = isinstance(cell, date) and cell.toordinal() < _FIRST_DAY.toordinal()
    return not (is_early or getattr(cell, "microsecond", 0) % 1000)


def new_workbook(rows: Iterable[Sequence[Any]]) -> bytes:
    import xlsxwriter

    deferred = defaultdict[int, dict[int, str]](dict)
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True}) as book:
        page = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": style}) for kind, style in _STYLES.items()}
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                if cell is None or cell == "" or cell != cell:
                    continue
                if isinstance(cell, bool):
                    page.write_boolean(row, column, cell)
                elif _is_number(cell):
                    page.write_number(row, column, _Unrounded(cell))
                elif _is_moment(cell):
                    page.write_datetime(row, column, cell, formats[type(cell)])
                elif _MISWRITTEN.search(text := str(cell)):
                    page.write_number(row, column, 0)
                    deferred[column][row] = text
                else:  # Never as a formula or a link, whatever it starts with.
                    page.write_string(row, column, text)
    return _with_texts(stream, deferred) if deferred else stream.getvalue()


def _with_texts(book: io.BytesIO, texts: dict[int, dict[int, str]]) -> bytes:
    """Return a workbook of one sheet with `texts`, by column and row, in place of some cells."""
    cells = [(column, np.array(list(own)), list(own.values())) for column, own in texts.items()]
    stream = io.BytesIO()
    with zipfile.ZipFile(book) as old, zipfile.ZipFile(stream, "w") as new:
        for entry in old.infolist():
            data = old.read(entry)
            if entry.filename == "xl/worksheets/sheet1.xml":
                data = Worksheet(data, "the new workbook", Limits()).edited(cells, ())
            new.writestr(entry, data)
    return stream.getvalue()
