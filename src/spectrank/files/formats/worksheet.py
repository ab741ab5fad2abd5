"""The places of a worksheet's cells in its XML, so that some can change and no other byte does."""

import html
import re
from array import array
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from statistics import mode
from typing import Any, NamedTuple
from xml.parsers import expat
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa

from ...checks import Integers, Mask
from ..limits import Limits
from .formulas import Area, Formula, column_number, read_area, read_inputs
from .grid import spliced

_WIDEST = 1 << 14  # Excel's limit on columns.
_NEIGHBOURS = 10  # New cells whose surroundings vote on a style. A few show a column's habit.
_DIGITS = "0123456789"
_CELL = re.compile(rb"<[^>]*?/>|<([\w:]+).*?</\1\s*>", re.DOTALL)
_STYLE = re.compile(rb"""<[^>]*?\ss=["'](\d+)""")
_VALUE = re.compile(rb"<(?:\w+:)?v>([^<]*)")
_TYPE = re.compile(rb"""<[^>]*?\st=["'](\w+)""")
_CONTENT = re.compile(rb"<((?:\w+:)?(?:v|is))(?:\s[^>]*)?(?<!/)>.*?</\1\s*>", re.DOTALL)
_FORMULA = re.compile(rb"<(?:\w+:)?f(?:\s[^>]*)?(?<!/)>([^<]*)")
_DIMENSION = re.compile(rb"<(?:\w+:)?dimension [^>]*/>")
_UNWRITABLE = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]"  # XML bars these, but for \r, which it loses.
_ESCAPED = re.compile(rf"{_UNWRITABLE}|_(?=x[0-9A-Fa-f]{{4}}(?:_|{_UNWRITABLE}))")


class CopyOf(NamedTuple):
    """The content of another row's cell in the same column, exactly as it is stored."""

    row: int


@cache
def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)


def _escape_text(text: str) -> str:
    """Return the XML that reads back as `text`, by the rules of ECMA-376's ST_Xstring."""
    return escape(_ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", text))


class Worksheet:
    """An index of the cells in a sheet's XML. A cell's key is row * `_WIDEST` + column."""

    def __init__(self, xml: bytes, name: str, limits: Limits) -> None:
        self._xml, self._prefix = xml, ""
        self._merged: list[Area] = []
        self._formula_attributes: dict[int, dict[str, str]] = {}
        self._errors, self._shared = array("q"), array("q")
        keys, starts, valued, formulas = (array("q") for _ in range(4))
        parser, row, key = expat.ParserCreate(), -1, -1

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal row, key
            if tag == "v" or tag == "is":  # It runs for every element, so common ones come first.
                valued.append(key)
            elif tag == "c":
                reference = attributes.get("r")
                if reference:
                    key = row * _WIDEST + column_number(reference.rstrip(_DIGITS))
                else:
                    key += 1
                if "t" in attributes and (kind := attributes["t"]) in ("e", "s"):
                    (self._errors if kind == "e" else self._shared).append(len(keys))
                keys.append(key)
                starts.append(parser.CurrentByteIndex)
            elif tag == "row":
                row = int(attributes.get("r", row + 2)) - 1
                key = row * _WIDEST - 1
            elif tag == "f":
                formulas.append(key)
                if attributes:
                    self._formula_attributes[key] = attributes
                if attributes.get("t") in ("array", "dataTable"):
                    self._cover(attributes.get("ref", ""))
            elif tag == "mergeCell":
                self._cover(attributes["ref"])
            elif tag.endswith(":worksheet"):
                self._prefix = tag.removesuffix("worksheet")
            elif self._prefix and tag.startswith(self._prefix):
                start(tag.removeprefix(self._prefix), attributes)

        parser.StartElementHandler = start
        limits.check(name, cells=xml.count(b"<c "))
        try:
            parser.Parse(xml, True)
        except ValueError as error:  # A reference that is no number.
            raise expat.ExpatError(error) from None
        self._keys, self._starts, self._formulas = map(np.array, (keys, starts, formulas))
        is_utf8 = xml.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<")
        if (np.diff(self._keys) <= 0).any() or not is_utf8:
            raise expat.ExpatError("its cells are out of order, or not in UTF-8")
        rows, columns = np.divmod(np.array(valued), _WIDEST)
        self.shape = int(rows.max(initial=-1)) + 1, int(columns.max(initial=-1)) + 1
        limits.check(name, columns=self.shape[1], cells=self.shape[0] * self.shape[1])

    def _cover(self, span: str) -> None:
        if ":" in span:
            self._merged.append(read_area("", span))

    def _element(self, index: int) -> re.Match[bytes]:
        match = _CELL.match(self._xml, self._starts[index])
        assert match is not None
        return match

    def _value(self, index: int) -> str:
        return "".join(map(bytes.decode, _VALUE.findall(self._element(index)[0])))

    def errors(self) -> dict[tuple[int, int], str]:
        """Return the text of each error value, such as #N/A, by row and column."""
        return {divmod(int(self._keys[at]), _WIDEST): self._value(at) for at in self._errors}

    def shared_bytes(self, lengths: list[int], limit: int) -> int:
        """Bound the total size of shared strings of these `lengths`. Past `limit` it is exact."""
        if (most := max(lengths, default=0) * len(self._shared)) <= limit:
            return most
        return sum(lengths[int(self._value(at) or 0)] for at in self._shared)

    def formulas(self, column: int, rows: Integers) -> Mask:
        own = self._formulas[self._formulas % _WIDEST == column]
        return np.isin(rows, own // _WIDEST)

    def covered(self, column: int, rows: Integers) -> Mask:
        """Return the cells under a merged cell or an array formula. `rows` ascend."""
        covered = np.zeros(len(rows), bool)
        for _, top, left, bottom, right in self._merged:
            if left <= column <= right:
                start, end = np.searchsorted(rows, [top + (column == left), bottom + 1])
                covered[start:end] = True
        return covered

    def read_formulas(self, sheet: str, sheets: Collection[str]) -> Iterator[Formula]:
        """Yield the formulas of this `sheet`, in a workbook that has those `sheets`."""
        shared: dict[str | None, tuple[str, Area]] = {}
        indices = np.searchsorted(self._keys, self._formulas).tolist()
        for key, index in zip(self._formulas.tolist(), indices, strict=True):
            row, column = divmod(key, _WIDEST)
            attributes = self._formula_attributes.get(key, {})
            text = html.unescape(b"".join(_FORMULA.findall(self._element(index)[0])).decode())
            results = Area(sheet, row, column, row, column)
            origin = results
            if attributes.get("t") == "shared" and text:
                shared[attributes.get("si")] = text, origin
            elif attributes.get("t") == "shared":  # It is a copy of the first in its group.
                text, origin = shared.get(attributes.get("si"), (text, origin))
            elif "ref" in attributes:
                block = read_area(sheet, attributes["ref"])
                bottom = min(block.bottom, self.shape[0] - 1)
                results = block._replace(bottom=bottom, right=min(block.right, self.shape[1] - 1))
            inputs = read_inputs(text, sheet, sheets, row - origin.top, column - origin.left)
            yield Formula(results, inputs)

    def edited(
        self, cells: list[tuple[int, Integers, list[Any]]], outdated: Iterable[Area]
    ) -> bytes:
        """Return the XML with new contents in some cells, and no results in the `outdated` ones.

        Each row that gets a new content has a cell already.
        """
        spans = list(self._content_spans(outdated))
        pieces = [""] * len(spans)
        tag = self._prefix
        for column, rows, contents in sorted(cells, key=lambda item: item[0]):
            keys, usual = rows * _WIDEST + column, self._usual_style(column, rows)
            after = np.searchsorted(self._keys, keys)
            following = np.where(after < len(self._keys), self._keys.take(after, mode="clip"), -1)
            places = (each.tolist() for each in (rows, keys, after, following))
            for row, key, at, found, content in zip(*places, contents, strict=True):
                style = usual
                if found == key:
                    span, style = self._element(at).span(), self._style(at) or usual
                elif found // _WIDEST == row:
                    span = self._starts[at], self._starts[at]
                else:
                    span = (self._element(at - 1).end(),) * 2
                kind, inner = self._markup(content, column)
                spans.append(span)
                reference = f"{_letters(column)}{row + 1}"
                pieces.append(f'<{tag}c r="{reference}"{style}{kind}>{inner}</{tag}c>')
        starts, ends = np.array(spans, int).reshape(-1, 2).T
        xml = spliced(self._xml, starts, ends, pa.array(pieces, pa.large_string()))
        widened = any(column >= self.shape[1] for column, _, _ in cells)
        return _DIMENSION.sub(b"", xml, count=1) if widened else xml  # It is optional, and stale.

    def _content_spans(self, areas: Iterable[Area]) -> Iterator[tuple[int, int]]:
        keys = [
            row * _WIDEST + column
            for area in areas
            for row in range(area.top, area.bottom + 1)
            for column in range(area.left, area.right + 1)
        ]
        for index in np.flatnonzero(np.isin(self._keys, keys)).tolist():
            if content := _CONTENT.search(self._xml, *self._element(index).span()):
                yield content.span()

    def _markup(self, content: Any, column: int) -> tuple[str, str]:
        """Return the attribute that gives a cell's type, and the element that holds its content."""
        tag = self._prefix
        if isinstance(content, CopyOf):
            index = int(self._keys.searchsorted(content.row * _WIDEST + column))
            element = self._element(index)[0]
            kind = _TYPE.match(element)
            inner = b"".join(match[0] for match in _CONTENT.finditer(element))
            return f' t="{kind[1].decode()}"' if kind else "", inner.decode()
        if isinstance(content, bool):
            return ' t="b"', f"<{tag}v>{content:d}</{tag}v>"
        if isinstance(content, int | float):
            return "", f"<{tag}v>{content!r}</{tag}v>"
        text = f'<{tag}t xml:space="preserve">{_escape_text(str(content))}</{tag}t>'
        return ' t="inlineStr"', f"<{tag}is>{text}</{tag}is>"

    def _style(self, index: int) -> str:
        match = _STYLE.match(self._xml, self._starts[index])
        return f' s="{int(match[1])}"' if match else ""

    def _usual_style(self, column: int, rows: Integers) -> str:
        """Return the commonest style nearby, so that a new cell looks like its neighbours."""
        near = np.unique(rows[:_NEIGHBOURS, None] + np.arange(-5, 6)) * _WIDEST + column
        found = np.searchsorted(self._keys, near).clip(max=len(self._keys) - 1)
        return mode([*map(self._style, found[self._keys[found] == near])] or [""])
