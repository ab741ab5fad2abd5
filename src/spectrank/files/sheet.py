"""A table as it was found in a file of any format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..checks import Integers, Mask
from ..errors import warn
from ..tables.text.arrow import as_text
from ..tables.text.columns import Columns
from ..tables.text.marks import find_gap_word, parse_flagged
from ..tables.text.notation import read_either_way
from ..tables.text.parsing import Parsed, decimal_evidence, parse_plain
from ..tables.text.spellings import loose
from ..wording import listing
from .extent import trim_table
from .formats.columnar import ParquetGrid
from .formats.delimited import DelimitedGrid
from .formats.grid import Body, Grid
from .formats.labelled import PROGRAMS, LabelledGrid
from .formats.sparse import SparseGrid
from .layout import Layout, find_layout
from .reading import Reading
from .source import Source

_BLOCK_CELLS = 1 << 18  # Cells parsed together: many, to save calls, but with small temporaries.
_UNREADABLE = {
    "xls": "an old or password-protected workbook; save it as a plain .xlsx",
    "zip": "an archive, but not an .xlsx workbook; unpack it, or save it as .xlsx",
    "npy": "a .npy array, which only fill and evaluate take",
}


def open_grid(source: Source, reading: Reading, wide: bool = False) -> Grid:
    """Open a file by its format. A sparse matrix is a log or, if `wide`, a table with gaps."""
    if source.kind in _UNREADABLE:
        raise ValueError(f"{source.name} is {_UNREADABLE[source.kind]}")
    if source.kind == "xlsx":
        from .formats.workbook import WorkbookGrid

        return WorkbookGrid(source, reading)
    if source.kind in PROGRAMS:
        return LabelledGrid(source)
    if source.kind in ("mtx", "npz"):
        return SparseGrid(source, wide)
    return ParquetGrid(source) if source.kind == "parquet" else DelimitedGrid(source, reading)


@dataclass(frozen=True, eq=False)
class Sheet(Columns):
    """A table found in a file.

    A column with no name has its number, from 1. `passed_over` says which rows were left out, and
    `aside` which columns are of a box beside the table. Any `gap_word` is its own for a gap.
    """

    source: Source
    reading: Reading
    grid: Grid
    layout: Layout
    body: Body
    passed_over: dict[str, Any]
    aside: frozenset[int] = frozenset()
    gap_word: str | None = None

    @classmethod
    def read(cls, source: Source, reading: Reading, wide: bool = False) -> "Sheet":
        return cls.of(source, reading, open_grid(source, reading, wide))

    @classmethod
    def of(cls, source: Source, reading: Reading, grid: Grid) -> "Sheet":
        if grid.names:
            layout = Layout(None, 0, list(grid.names))
            return cls(source, reading, grid, layout, grid.body(0, len(grid.names)), {})
        if grid.data is None:
            start = f" from row {reading.first_row} on" * bool(reading.first_row)
            raise ValueError(f"{source.name} has no table{start}")
        layout = find_layout(grid.data, grid.comments, source.name, reading)
        body, passed, aside, short = trim_table(grid, layout, source.name, reading)
        if short:
            padded = replace(source, data=grid.pad_rows(short, len(layout.names)))
            return cls.read(padded, replace(reading, pad=False))
        above = [x.at + 1 for x in grid.data.head if layout.header != x.at < layout.first]
        passed = {why: rows for why, rows in {"above": above, **passed}.items() if rows}
        return cls(source, reading, grid, layout, body, passed, aside)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def names(self) -> list[str]:
        return self.layout.names

    @property
    def columns(self) -> list[Any]:
        return self.body.columns

    @property
    def has_header(self) -> bool:
        return self.layout.header is not None or bool(self.grid.names)

    @property
    def row_numbers(self) -> Integers:
        """Return the rows' numbers as a spreadsheet shows them."""
        return self.body.rows + 1

    @property
    def is_matrix(self) -> bool:
        return self.grid.kind == "sparse"

    def __len__(self) -> int:
        return len(self.body.rows)

    def cells(self, column: int) -> Any:
        return self.columns[column]

    def quoted(self, column: int) -> Mask:
        return self._quoted[column]

    @cached_property
    def _quoted(self) -> list[Mask]:
        return self.grid.quoted(self.body)

    def is_unnamed(self, column: int) -> bool:
        is_numbered = self.names[column] == str(column + 1)
        return self.has_header and is_numbered and self.names[column - 1] != str(column)

    def only(self, kept: Mask) -> "Sheet":
        return replace(self, body=self.body.only(kept))

    def find(self, name: str) -> list[int]:
        """Return the positions of the columns called `name`, exactly or else in another case."""
        exact = [at for at, own in enumerate(self.names) if own == name]
        return exact or [at for at, own in enumerate(self.names) if loose(own) == loose(name)]

    def _matching(self, name: str) -> list[int]:
        if found := self.find(name):
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return [int(name) - 1]
        pattern = loose(name).replace("[", "[[]")
        return [at for at, own in enumerate(self.names) if fnmatchcase(loose(own), pattern)]

    def positions(self, *names: str) -> list[int]:
        """Return those of columns given by name, by number from 1, or by a pattern."""
        found = []
        for name in names:
            if not (own := self._matching(name)):
                names_shown = listing(self.names, 20)
                raise ValueError(f"{self.name} has no column {name!r}; it has {names_shown}")
            found += own if len(self.find(name)) < 2 else [self.position(name)]
        return list(dict.fromkeys(found))

    def position(self, name: str) -> int:
        """Return that of the one column that is given as for `positions`."""
        if len(found := self._matching(name) or self.positions(name)) > 1:
            remedy = f"give its number, such as {found[0] + 1}"
            raise ValueError(f"{self.name} has more than one column {name!r}; {remedy}")
        return found[0]

    @cached_property
    def _markers(self) -> dict[int | None, list[str]]:
        """These are the --missing of some columns, and under None those of all."""
        markers: dict[int | None, list[str]] = {None: []}
        for marker in self.reading.missing:
            splits = ((marker[:k], marker[k + 1 :]) for k, c in enumerate(marker) if k and c == "=")
            found = ((own, code) for name, code in splits if (own := self._matching(name)))
            columns, code = next(found, ([None], marker))
            if columns == [None] and re.match(r"[\w*?].*=", marker):
                warn(
                    f"--missing {marker!r} names no column of {self.name}, so it is one word",
                    UserWarning,
                )
            for column in columns:
                markers.setdefault(column, []).append(code)
        return markers

    def markers(self, column: int) -> list[str]:
        """Return what --missing says marks a column's gaps."""
        return [*self._markers[None], *self._markers.get(column, ())]

    def gaps(self, column: int) -> frozenset[str]:
        """Return every spelling of a gap in a column, in lower case."""
        return self.reading.gaps_with([*self.markers(column), self.gap_word or ""])

    def with_gap_word(self) -> "Sheet":
        """Return the same sheet, in which any word that clearly marks its gaps does so."""
        word = find_gap_word(self) if self.reading.usual_missing and len(self) else None
        return replace(self, gap_word=word) if word else self

    def fault(self, position: int, column: int, problem: str) -> ValueError:
        """Return an error that quotes a cell and names its place."""
        place = f"row {self.row_numbers[position]}, column {self.names[column]!r}"
        return ValueError(f"{self.name}, {place}: {self.cell(position, column)!r} {problem}")

    def _decimal(self, column: int) -> str:
        if self.reading.decimal:
            return self.reading.decimal
        if mark := self.shown_decimal(column):
            return mark
        separator = self.grid.facts.get("separator")
        for text in self.sample(column) if decimal_evidence(self.sample(column)) == "?" else ():
            usual = separator == "," or ("," not in text and separator != ";")
            if decimal_evidence([text]) == "?" and (self.decimal_marks or not usual):
                at = pc.index(pc.utf8_trim_whitespace(self.columns[column]), text).as_py()
                problem = "may have a decimal mark or a thousands mark"
                raise self.fault(at, column, f"{problem}; pass --decimal . or --decimal ,")
        return "."

    def parsed(self, column: int) -> Parsed:
        kind = self.columns[column].type
        if not (self.holds_numbers(column) or pa.types.is_null(kind)):
            raise ValueError(f"{self.name}, column {self.names[column]!r}: {kind} is not a number")
        return parse_flagged(self.columns[column], self._decimal(column), self.gaps(column))

    @cached_property
    def plain_columns(self) -> dict[int, Parsed]:
        """These are what `parsed` gives for the columns that hold only gaps and plain numbers."""
        marks, found = self.decimal_marks, dict[int, Parsed]()
        usual = "." if self.grid.facts.get("separator") == "," and not marks else None
        decimal = self.reading.decimal or (min(marks) if len(marks) == 1 else usual)
        for kind in pa.string(), pa.large_string():
            texts = [at for at, column in enumerate(self.columns) if column.type == kind]
            texts = [at for at in texts if at not in self._markers]
            for start in range(0, len(texts), step := 1 + _BLOCK_CELLS // len(self)):
                block = texts[start : start + step]
                parsed = parse_plain(
                    [self.columns[at] for at in block], decimal, self.gaps(block[0])
                )
                found |= {at: one for at, one in zip(block, parsed, strict=True) if one}
        return found

    def checked(self, column: int, parsed: Parsed, remedy: str) -> Parsed:
        """Return `parsed`, but refuse a column with anything but finite numbers and gaps."""
        for at in np.flatnonzero(parsed.words)[:1].tolist():
            count, word = np.count_nonzero(parsed.words), self.cell(at, column).strip()
            others = f" (nor are {count - 1:,} more cells)" if count > 1 else ""
            problem = f"is not a number like the rest of its column{others}"
            remedies = ", ".join(["correct it", *self._advise(parsed, word)])
            raise self.fault(at, column, f"{problem}; {remedies}, or {remedy}")
        for at in np.flatnonzero(np.isinf(parsed.values))[:1].tolist():
            word = self.cell(at, column).strip()
            raise self.fault(at, column, f"is infinite; correct it, or pass --missing {word!r}")
        return parsed

    def _advise(self, parsed: Parsed, word: str) -> Iterator[str]:
        """Yield the options that would mend a column's words, by where those stand."""
        rows = self.row_numbers[parsed.words]
        numbered = self.row_numbers[~np.isnan(parsed.values)]
        if not re.search(r"\d", word):  # A cell with digits holds a value, which would be lost.
            yield f"pass --missing {word!r} if it marks a gap"
        if self.grid.names or not len(numbered):
            return
        if rows[-1] < numbered[0]:
            yield f"pass --first-row {rows[-1] + 1} if the data start there"
        elif rows[0] > numbered[-1]:
            yield f"pass --last-row {rows[0] - 1} if the data end there"
        elif len(rows) == 1 and np.mean(numbered < rows[0]) < 0.5:
            others = (self.cell(int(parsed.words.argmax()), at) for at in range(len(self.names)))
            if not any(map(read_either_way, others)):
                yield f"pass --first-row {rows[0]} if it is the header"

    def ids(self, column: int, typed: bool) -> tuple[list[Any], Integers]:
        """Return the distinct cells, as text or in their own type, and each row's index in them."""
        cells = self.columns[column]
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if pa.types.is_nested(cells.type):
            raise ValueError(f"{self.name}, column {self.names[column]!r}: {cells.type} is no id")
        coded = pc.dictionary_encode(cells, null_encoding="encode")
        distinct = (coded.dictionary if typed else as_text(coded.dictionary)).to_pylist()
        codes = coded.indices.to_numpy()
        for index, item in enumerate(distinct):
            if item is None or item != item or (isinstance(item, str) and not item.strip()):
                raise self.fault(int(np.argmax(codes == index)), column, "is an empty id")
        return distinct, codes
