"""A table in the format that an output's name asks for."""

import csv
import gzip
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..checks import Floats
from ..tables.text.arrow import as_text, is_text
from ..tables.text.parsing import as_floats, is_numeric
from .formats.arrays import array_bytes
from .formats.columnar import changed, parquet_bytes
from .formats.grid import Change, with_nulls
from .formats.labelled import PROGRAMS
from .formats.new_workbook import new_workbook
from .sheet import Sheet
from .source import format_suffix

_KINDS = {".csv": "text", ".tsv": "text", ".txt": "text", ".parquet": "parquet", ".pq": "parquet"}
_KINDS |= {".xlsx": "xlsx", ".xlsm": "xlsx", ".npy": "npy", ".dta": "dta", ".sav": "sav"}
_UNWRITTEN: tuple[str, ...] = (
    ".xls",
    ".xlsb",
    ".ods",
    ".mtx",
    ".npz",
    ".json",
    ".html",
    ".zip",
    ".feather",
)
_UNWRITTEN += (".sas7bdat", ".xpt", ".zsav")
_BLOCK_CELLS = 1 << 18  # Cells turned into Python objects at a time, to bound their memory.
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_TEXT = 1 << 20, 1 << 14, 32_767  # The last is characters.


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
        elif self.kind in PROGRAMS:
            problem = (
                f"only a {PROGRAMS[self.kind]} file's own table is written as one; name it .csv"
            )
        elif self.suffix == ".xlsm":
            problem = "a new workbook has no macros, so name it .xlsx"
        for name, column in zip(names, columns, strict=False) if self.kind != "parquet" else ():
            problem = problem or self._unfit(name, column)
        if problem:
            raise ValueError(f"cannot write {self.path}: {problem}")

    def _unfit(self, name: str, column: Any) -> str | None:
        """Say why a format with fewer types than Parquet would change a column."""
        try:
            cells = _plain(column)
        except (pa.ArrowException, NotImplementedError):
            return f"only Parquet holds column {name!r}, of type {column.type}"
        if self.kind == "npy":
            if not is_numeric(cells.type):
                return f"column {name!r} is not numeric"
            if not pa.types.is_floating(cells.type) and not all(
                map(_is_float, cells.drop_null().to_pylist())
            ):
                return f"column {name!r} has more digits than a float holds"
        elif self.kind == "xlsx":
            lengths = pc.utf8_length(cells).fill_null(0) if is_text(cells.type) else []
            for row in np.flatnonzero(np.append(len(name), lengths) > _EXCEL_TEXT)[:1].tolist():
                return f"row {row + 1}, column {name[:80]!r} has over {_EXCEL_TEXT:,} characters"
        return None

    def new_table(self, names: list[str], columns: list[Any], header: bool = True) -> bytes:
        """Return a new file that holds these Arrow columns."""
        self.check(names, columns, len(columns[0]))
        if self.kind == "parquet":
            content = parquet_bytes(pa.Table.from_arrays(columns, _distinct(names)))
        elif self.kind == "npy":
            content = array_bytes(np.column_stack([as_floats(_plain(c)) for c in columns]))
        elif self.kind == "xlsx":
            content = new_workbook(chain([names] * header, _rows(list(map(_plain, columns)))))
        else:
            # The writer quotes only what is in its own line end, so that is cut afterwards.
            text, separator = io.StringIO(newline=""), "\t" if self.suffix == ".tsv" else ","
            lines: Any = SimpleNamespace(write=lambda line: text.write(f"{line[:-2]}\n"))
            rows = _rows([as_text(_plain(column)) for column in columns])
            csv.writer(lines, delimiter=separator).writerows(chain([names] * header, rows))
            content = text.getvalue().encode()
        return packed(self.path, content)


class Rewrite:
    """A writer of a sheet with changes: as the same file if the target allows, or else anew.

    `numbers` are the values of its numeric columns, for a target that has types.
    """

    def __init__(self, sheet: Sheet, path: Path, numbers: dict[int, Floats]) -> None:
        grid, self._sheet = sheet.grid, sheet
        self.target = target = Target(path, grid.kind if grid.kind in _KINDS.values() else "text")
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
        filled = {change.column: change.positions for change in changes if change.title is None}
        for at, is_outdated in sheet.grid.outdated(sheet.body, filled).items():
            columns[at] = with_nulls(columns[at], is_outdated)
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


def _plain(cells: Any) -> Any:
    """Return the same cells in a type that Python's own objects hold exactly, or else as text."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    kind = cells.type
    if getattr(kind, "unit", None) == "ns" and not pa.types.is_duration(kind):
        coarser = pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else pa.time64("us")
        with suppress(pa.ArrowInvalid):
            return cells.cast(coarser)
    elif pa.types.is_duration(kind):
        return pc.binary_join_element_wise(cells.cast(pa.string()), kind.unit, " ")
    elif pa.types.is_primitive(kind) or is_numeric(kind) or is_text(kind):
        return cells
    return cells.cast(pa.large_string())


def _is_float(number: int | Decimal) -> bool:
    return Decimal(repr(float(number))) == number
