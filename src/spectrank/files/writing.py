"""A table in the format that an output's name asks for."""

import csv
import gzip
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..checks import Floats
from .formats.arrays import array_bytes
from .formats.columnar import changed, parquet_bytes
from .formats.grid import Change, as_text, is_text
from .numbers.parsing import is_numeric
from .sheet import Sheet
from .source import format_suffix

_KINDS = {".csv": "text", ".tsv": "text", ".txt": "text", ".parquet": "parquet", ".pq": "parquet"}
_KINDS |= {".xlsx": "xlsx", ".xlsm": "xlsx", ".npy": "npy"}
_UNWRITTEN = (".xls", ".xlsb", ".ods", ".mtx", ".npz", ".json", ".html", ".zip", ".feather")
_BLOCK_CELLS = 1 << 18  # Cells turned into Python objects at a time, to bound their memory.
# Excel's limits: on rows, columns, a cell's characters, and whole numbers kept exactly.
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_TEXT, _EXCEL_WHOLE = 1 << 20, 1 << 14, 32_767, 10**15


def packed(path: Path, content: bytes) -> bytes:
    """Gzip the content if the path ends in .gz."""
    zipped = path.suffix.lower() == ".gz"
    return gzip.compress(content, compresslevel=3, mtime=0) if zipped else content


@dataclass(frozen=True)
class Target:
    """An output. A name with no known suffix takes the `usual` kind."""

    path: Path
    usual: str = "text"

    def __post_init__(self) -> None:
        if self.suffix in _UNWRITTEN:
            raise ValueError(f"cannot write {self.path}: name it .csv, .tsv, .parquet or .xlsx")

    @property
    def suffix(self) -> str:
        return format_suffix(self.path)

    @property
    def kind(self) -> str:
        return _KINDS.get(self.suffix, self.usual)

    def check(self, names: list[str], columns: list[Any], rows: int) -> None:
        """Refuse what this format cannot hold."""
        problem = None
        if self.kind == "xlsx" and (rows >= _EXCEL_ROWS or len(names) > _EXCEL_COLUMNS):
            problem = f"a sheet holds {_EXCEL_ROWS:,} rows and {_EXCEL_COLUMNS:,} columns"
        elif self.suffix == ".xlsm":
            problem = "a new workbook has no macros, so name it .xlsx"
        for name, column in zip(names, columns, strict=False):
            if self.kind == "npy" and not is_numeric(column.type):
                problem = f"column {name!r} is not numeric"
            elif self.kind != "parquet" and pa.types.is_nested(column.type):
                problem = f"only Parquet holds column {name!r}, of type {column.type}"
            elif self.kind == "xlsx" and is_text(column.type):
                longest = pc.max(pc.utf8_length(column)).as_py() or 0
                if max(longest, len(name)) > _EXCEL_TEXT:
                    problem = f"column {name!r} has a cell of over {_EXCEL_TEXT:,} characters"
        if problem:
            raise ValueError(f"cannot write {self.path}: {problem}")

    def new_table(self, names: list[str], columns: list[Any], header: bool = True) -> bytes:
        """Return a new file that holds these Arrow columns."""
        self.check(names, columns, len(columns[0]))
        if self.kind == "parquet":
            content = parquet_bytes(pa.Table.from_arrays(columns, _distinct(names)))
        elif self.kind == "npy":
            content = array_bytes(np.column_stack([c.cast(pa.float64(), False) for c in columns]))
        elif self.kind == "xlsx":
            content = _workbook(names if header else None, columns)
        else:
            text = io.StringIO(newline="")
            separator = "\t" if self.suffix == ".tsv" else ","
            writer = csv.writer(text, delimiter=separator, lineterminator="\n")
            writer.writerows([names] if header else [])
            writer.writerows(_rows(list(map(as_text, columns))))
            content = text.getvalue().encode()
        return packed(self.path, content)


class Rewrite:
    """A writer of a sheet with changes: as the same file if the target allows, or else anew.

    `numbers` are the values of its numeric columns, for a target that has types.
    """

    def __init__(self, sheet: Sheet, path: Path, numbers: dict[int, Floats]) -> None:
        grid, self._sheet = sheet.grid, sheet
        self.target = target = Target(path, "text" if grid.kind == "sparse" else grid.kind)
        tabs = grid.facts.get("separator") == "\t"
        tsv_to_csv = (sheet.source.suffix, target.suffix) == (".tsv", ".csv")
        renamed = tsv_to_csv if tabs else target.suffix == ".tsv"
        self.in_place = target.kind == grid.kind and not renamed
        if self.in_place:
            if target.suffix in _KINDS and grid.has_macros != (target.suffix == ".xlsm"):
                suffix = ".xlsm" if grid.has_macros else ".xlsx"
                raise ValueError(f"cannot write {path}: Excel opens this workbook only as {suffix}")
            return
        self._columns = list(sheet.columns)
        for at, values in numbers.items() if target.kind != "text" else ():
            if is_text(sheet.columns[at].type):
                self._columns[at] = pa.array(values, from_pandas=True)
        target.check(sheet.names, self._columns, len(sheet))

    def content(self, changes: list[Change]) -> bytes:
        """Return the output's bytes, with the changes made."""
        sheet = self._sheet
        if self.in_place:
            edited = sheet.grid.edited(sheet.body, sheet.layout.header, changes)
            return packed(self.target.path, edited)
        names, columns = list(sheet.names), list(self._columns)
        for change in changes:
            if change.title is None:
                columns[change.column] = changed(columns[change.column], change)
            else:
                names.append(change.title)
                columns.append(pa.array(change.values, from_pandas=True))
        header = sheet.has_header and not (sheet.grid.kind == "sparse" and names[0] == "1")
        return self.target.new_table(names, columns, header)


def _distinct(names: list[str]) -> list[str]:
    """Number any repeated names, since readers of Parquet refuse a name that occurs twice."""
    firsts = {name: at for at, name in reversed(list(enumerate(names)))}
    return [name if firsts[name] == at else f"{name} ({at + 1})" for at, name in enumerate(names)]


def _rows(columns: list[Any]) -> Iterator[tuple[Any, ...]]:
    length = max(1, _BLOCK_CELLS // len(columns))
    for start in range(0, len(columns[0]), length):
        block = [column.slice(start, length) for column in columns]
        yield from zip(*(column.to_pylist() for column in block), strict=True)


def _workbook(names: list[str] | None, columns: list[Any]) -> bytes:
    import xlsxwriter

    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        page = book.add_worksheet()
        styles = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
        formats = {kind: book.add_format({"num_format": style}) for kind, style in styles.items()}
        for row, cells in enumerate([*([names] if names else []), *_rows(columns)]):
            for column, cell in enumerate(cells):
                if cell is None or cell == "" or cell != cell:
                    continue
                if isinstance(cell, bool):
                    page.write_boolean(row, column, cell)
                elif _is_excel_number(cell):
                    page.write_number(row, column, float(cell))
                elif type(cell) in formats and getattr(cell, "tzinfo", None) is None:
                    page.write_datetime(row, column, cell, formats[type(cell)])
                else:  # Never as a formula or a link, whatever it starts with.
                    page.write_string(row, column, str(cell))
    return stream.getvalue()


def _is_excel_number(cell: Any) -> bool:
    """Return whether to write a number as one. Excel's fifteen digits would corrupt a long id."""
    if isinstance(cell, int):
        return abs(cell) < _EXCEL_WHOLE
    return isinstance(cell, float | Decimal) and math.isfinite(cell)
