"""Excel workbooks. Some cells of one sheet change, and formulas over them lose their results."""

import io
import os
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from functools import cached_property
from itertools import islice
from typing import Any
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook

from ...checks import EXACT_INTEGERS, Integers, Mask
from ...errors import warn
from ...tables.text.arrow import is_text
from ...tables.text.notation import Notation
from ...tables.text.parsing import SAMPLE, decimal_evidence
from ...wording import listing
from ..reading import Reading
from ..runs import LikeRows, find_data, list_runs
from ..source import Source, damaged
from .formulas import Area, Formula, find_outdated
from .grid import Body, Change, Grid
from .worksheet import CopyOf, Worksheet

_BOOK, _LINKS, _STRINGS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/sharedStrings.xml"
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_CALCULATION = re.compile(rb"<((?:\w+:)?calcPr)\b")
_BEFORE_CALCULATION = re.compile(
    rb"</(\w+:)?(?:sheets|functionGroups|externalReferences|definedNames)>"
)
_DAMAGE = (CalamineError, ExpatError, ElementTree.ParseError, LookupError, OverflowError)
_OUTDATED = (
    "formulas that may rest on a filled cell have no results until they are recalculated; to get "
    "them, fill into a workbook, and open and save it in Excel or LibreOffice"
)


class WorkbookGrid(Grid):
    """One sheet of an .xlsx or .xlsm workbook."""

    kind = "xlsx"

    def __init__(self, source: Source, reading: Reading) -> None:
        self._source, self._decimal = source, reading.decimal
        try:
            with source.archive() as archive:
                sheets = dict(_sheets(archive, hidden=reading.sheet is not None))
                self.has_macros = b"macroEnabled.main" in archive.read("[Content_Types].xml")
                name = self._choose(archive, sheets, reading)
        except _DAMAGE as error:
            raise damaged(source.name, error) from None
        others = [other for other in sheets if other != name]
        self.facts = {"format": "xlsx", "sheet": name}
        hint = f" (--sheet takes {listing(others)} instead)" if others and not reading.sheet else ""
        self.description = f"sheet {name!r}{hint}"

    def _choose(self, archive: zipfile.ZipFile, sheets: dict[str, str], reading: Reading) -> str:
        """Load the named sheet, or else the first that is more than a cover or a page of notes."""
        if reading.sheet is not None and reading.sheet not in sheets:
            names = listing([*sheets], 20)
            raise ValueError(f"{self._source.name} has no sheet {reading.sheet!r}; it has {names}")
        fullest, most = None, -1
        for name in sheets if reading.sheet is None else [reading.sheet]:
            self._load(archive, name, sheets[name], reading)
            if self.data and self.data.has_measurements:
                return name
            if (size := sum(row.used for row in self.data.head) if self.data else 0) > most:
                fullest, most = name, size
        if fullest is None:
            raise ValueError(f"{self._source.name} has no visible worksheet")
        if fullest != name:
            self._load(archive, fullest, sheets[fullest], reading)
        return fullest

    def _load(self, archive: zipfile.ZipFile, name: str, part: str, reading: Reading) -> None:
        source, limits = self._source, reading.limits
        self._part, self._cells = part, Worksheet(archive.read(part), source.name, limits)
        strings = archive.read(_STRINGS) if _STRINGS in archive.namelist() else b""
        lengths = list(map(len, re.split(rb"<(?:\w+:)?si\b", strings)[1:]))
        limits.check(source.name, bytes=self._cells.shared_bytes(lengths, limits.bytes))
        with _unpanicked(), CalamineWorkbook.from_filelike(io.BytesIO(source.data)) as book:
            self._rows: list[list[Any]] = book.get_sheet_by_name(
                name, load_merged_cells=False
            ).to_python(False)
        for (row, column), error in self._cells.errors().items():
            if row < len(self._rows) and column < len(self._rows[row]):
                computed = self._cells.formulas(column, np.array([row]))[0]
                self._rows[row][column] = "" if computed else error

        def read_runs(depth: int) -> tuple[list[LikeRows], bool]:
            rows = self._rows[: depth + (reading.first_row or 0)]
            return list_runs((list(map(_text, row)) for row in rows), reading), len(rows) >= depth

        self.data = find_data(read_runs)

    def body(self, first: int, width: int) -> Body:
        rows = np.arange(first, len(self._rows))
        arrays = [self._read_column(rows, column) for column in range(width)]
        for texts in (array for array in arrays if is_text(array.type)):
            longest = pc.max(pc.utf8_length(texts)).as_py() or 0
            self._source.limits.check(self._source.name, field=longest)
        return Body(arrays, rows)

    def retype(self, body: Body) -> Body:
        columns = enumerate(body.columns)
        arrays = [self._read_column(body.rows, k) if is_text(x.type) else x for k, x in columns]
        return Body(arrays, body.rows)

    def _read_column(self, rows: Integers, column: int) -> Any:
        return _typed([self._rows[row][column] for row in rows.tolist()], self._decimal)

    def formulas(self, column: int, rows: Integers) -> Mask:
        return self._cells.formulas(column, rows)

    def locked(self, column: int, rows: Integers) -> Mask:
        return self.formulas(column, rows) | self._cells.covered(column, rows)

    def outdated(self, body: Body, filled: Mapping[int, Integers]) -> dict[int, Mask]:
        masks = {}
        for area in self._find_outdated(body, filled):
            if area.sheet != self.facts["sheet"]:
                continue
            start, end = np.searchsorted(body.rows, [area.top, area.bottom + 1])
            for column in range(area.left, min(area.right + 1, len(body.columns))):
                if column not in masks:
                    masks[column] = np.zeros(len(body.rows), bool)
                masks[column][start:end] = True
        masks = {column: mask for column, mask in masks.items() if mask.any()}
        if masks:
            warn(_OUTDATED, UserWarning)
        return masks

    def _find_outdated(self, body: Body, filled: Mapping[int, Integers]) -> list[Area]:
        rows = ((column, body.rows[positions].tolist()) for column, positions in filled.items())
        return find_outdated(self._formulas, self.facts["sheet"], rows) if filled else []

    @cached_property
    def _parts(self) -> dict[str, str]:
        """These are the parts of the archive that hold the worksheets, hidden or not, by name."""
        with self._source.archive() as archive:
            return dict(_sheets(archive, hidden=True))

    @cached_property
    def _worksheets(self) -> dict[str, Worksheet]:
        """These are the table's sheet, and any others that have formulas, by name."""
        source = self._source
        worksheets = {}
        with source.archive() as archive:
            for name, part in self._parts.items():
                if part == self._part:
                    worksheets[name] = self._cells
                elif _FORMULA.search(xml := archive.read(part)):
                    worksheets[name] = Worksheet(xml, source.name, source.limits)
        return worksheets

    @cached_property
    def _formulas(self) -> list[Formula]:
        try:
            return [
                formula
                for name, worksheet in self._worksheets.items()
                for formula in worksheet.read_formulas(name, self._parts)
            ]
        except _DAMAGE as error:
            raise damaged(self._source.name, error) from None

    def _level_contents(self, body: Body, change: Change) -> list[Any]:
        """Return each level as a copy of a cell that holds it, so that every reader finds it equal.

        A formula is not copied, but only its result. A level that no cell holds is written anew.
        """
        column = change.column
        found = pc.index_in(change.levels, body.columns[column]).fill_null(-1).to_numpy()
        rows = body.rows[found]
        is_copied = (found >= 0) & ~self.formulas(column, rows)
        return [
            CopyOf(row) if copied else level if at < 0 else _plain(self._rows[row][column])
            for at, row, level, copied in zip(
                found, rows.tolist(), change.levels.to_pylist(), is_copied, strict=True
            )
        ]

    def edited(self, body: Body, header: int | None, changes: list[Change]) -> bytes:
        cells: list[tuple[int, Integers, Any]] = []
        for change in changes:
            if change.levels is not None:
                levels = self._level_contents(body, change)
                cells.append((change.column, body.rows[change.positions], levels))
                continue
            known = ~np.isnan(change.values)
            plain = change.precision.notation.unit == Notation.unit
            contents = (pa.array(change.values) if plain else change.texts()).filter(known)
            cells.append((change.column, body.rows[change.positions[known]], contents.to_pylist()))
            if change.title is not None and header is not None:
                cells.append((change.column, np.array([header]), [change.title]))
        filled = {change.column: change.positions for change in changes if change.title is None}
        outdated = defaultdict[str, list[Area]](list)
        for area in self._find_outdated(body, filled):
            outdated[area.sheet].append(area)
        if outdated:
            warn(_OUTDATED, UserWarning)
        names = {self._parts[name]: name for name in outdated}
        stream = io.BytesIO()
        with self._source.archive() as old, zipfile.ZipFile(stream, "w") as new:
            for entry in old.infolist():
                data = old.read(entry)
                if entry.filename == self._part:
                    data = self._cells.edited(cells, outdated.get(self.facts["sheet"], ()))
                elif name := names.get(entry.filename):
                    data = self._worksheets[name].edited([], outdated[name])
                elif entry.filename == _BOOK and outdated:
                    data = _recalculating(data)
                new.writestr(entry, data, compresslevel=3)
        return stream.getvalue()


@contextmanager
def _unpanicked() -> Iterator[None]:
    """Turn a panic in calamine, which has no class to catch and prints itself, into its error."""
    with open(os.dup(2), "wb") as errors, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            raise CalamineError(str(error)) from None
        finally:
            os.dup2(errors.fileno(), 2)


def _sheets(archive: zipfile.ZipFile, hidden: bool) -> Iterator[tuple[str, str]]:
    """Yield each worksheet's name, and its part of the archive."""
    parts = {
        link.get("Id"): posixpath.normpath(posixpath.join("/xl", link.attrib["Target"]))[1:]
        for link in ElementTree.fromstring(archive.read(_LINKS))
        if link.attrib["Type"].endswith("/worksheet")
    }
    for sheet in ElementTree.fromstring(archive.read(_BOOK)).iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if link in parts and (hidden or sheet.get("state", "visible") == "visible"):
            yield sheet.attrib["name"], parts[link]


def _recalculating(book: bytes) -> bytes:
    """Mark the workbook to recalculate on opening, since some formulas have no results."""
    book = re.sub(rb' fullCalcOnLoad="\w+"', b"", book)
    if _CALCULATION.search(book):
        return _CALCULATION.sub(rb'<\1 fullCalcOnLoad="1"', book)
    *_, last = _BEFORE_CALCULATION.finditer(book)
    element = b'<%scalcPr fullCalcOnLoad="1"/>' % (last[1] or b"")
    return book[: last.end()] + element + book[last.end() :]


def _plain(cell: Any) -> Any:
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_INTEGERS
    return int(cell) if whole else cell


def _text(cell: Any) -> str:
    return str(_plain(cell))


def _mixed(cells: list[Any], decimal: str | None) -> Any:
    """Return the cells as text. Numbers take the decimal mark of those that were typed as text."""
    typed = list(islice((cell for cell in cells if isinstance(cell, str) and cell), SAMPLE))
    mark = "," if (decimal or decimal_evidence(typed)) == "," else "."

    def unmistakable(number: float) -> str:
        text = _text(number).replace(".", mark)
        grouped = text[-4:-3] == mark and decimal_evidence([text]) == "?"
        return f"{text}0" if grouped else text

    texts = [unmistakable(cell) if isinstance(cell, float) else _text(cell) for cell in cells]
    return pa.array(texts, pa.large_string())


def _typed(cells: list[Any], decimal: str | None) -> Any:
    """Return an array of the cells' one type, or of text if they have several."""
    present = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, present)) - {type(None)}
    if kinds <= {str}:
        return pa.array(cells, pa.large_string())
    if kinds <= {int, float}:
        numbers = pa.array(present, pa.float64())
        known = numbers.drop_null().to_numpy()
        whole = (known == np.rint(known)).all() and np.abs(known).max() < EXACT_INTEGERS
        return numbers.cast(pa.int64()) if whole else numbers
    if kinds == {date, datetime}:
        present = [datetime(c.year, c.month, c.day) if type(c) is date else c for c in present]
    elif len(kinds) > 1:
        return _mixed(cells, decimal)
    return pa.array(present)
