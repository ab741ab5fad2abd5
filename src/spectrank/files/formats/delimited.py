"""CSV and TSV. Cells are read as text, and changes are spliced into the file's own bytes."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from ...checks import Integers, Mask
from ...tables.groups import Groups
from ...tables.text.arrow import flags
from ..reading import ALIGNED, Reading
from ..rows import JudgedRow
from ..source import Source
from .dialect import SEPARATORS, read_text, records
from .grid import Body, Change, Grid, spliced

_QUOTE, _CR, _LF = b'"\r\n'
_LINE_END = r"\r\n|\r|\n"
_MOST_RAGGED = 20_000  # More rows of the wrong width are no mere notes, so parsing stops.
_MOST_BLOCK_BYTES = 1 << 30  # Arrow's block sizes and string offsets are 32-bit integers.


class _Edit(NamedTuple):
    """New cells for some spans of the bytes. Each follows `lead`, and keeps any quotes."""

    starts: Integers
    ends: Integers
    quoted: Mask
    texts: Any
    lead: str


class DelimitedGrid(Grid):
    """A text file of separated cells, with its bytes kept so that an edit changes no others."""

    kind = "text"

    def __init__(self, source: Source, reading: Reading) -> None:
        self._name, self._limits = source.name, reading.limits
        self._end = reading.last_row or np.inf
        self._most_ragged = np.inf if reading.pad else _MOST_RAGGED
        self._own, dialect, head, self.data = read_text(source, reading)
        self.dialect = dialect
        self.comments = dialect.comments
        separator = dialect.separator
        self._data = self.dialect.masked(self._own)
        width = max((len(cells) for cells, _ in head[self.comments :]), default=0)
        marks = self._data.count(self.dialect.delimiter.encode()) + max(
            map(self._data.count, (b"\n", b"\r"))
        )
        self._limits.check(self._name, columns=width, cells=marks)
        for row, (cells, _) in enumerate(head):
            self._check_length(max(map(len, cells), default=0), row)
        self._head_texts = [text.encode() for _, text in head]
        self._extra_lines: dict[int, int] = {}
        self.facts = {"format": "text", "encoding": dialect.encoding, "separator": separator}
        separators = SEPARATORS.get(separator, repr(separator))
        self.description = f"{dialect.encoding} text with {separators}"

    def _check_length(self, length: int, row: int) -> None:
        self._limits.check(f"{self._name}, row {row + 1},", field=length)

    def pad_rows(self, rows: Sequence[JudgedRow], width: int) -> bytes:
        self._limits.check(self._name, cells=len(rows) * width)
        gap = self.dialect.written + "NA" * (self.dialect.separator == ALIGNED)
        ends = self._starts(np.array([row.at + 1 for row in rows])) - 1
        ends -= (self._bytes[ends] == _LF) & (self._bytes[ends - 1] == _CR)
        pieces = pa.array([gap * (width - len(row.cells)) for row in rows])
        return self.dialect.encoded(spliced(self._own, ends, ends, pieces))

    @cached_property
    def _bytes(self) -> NDArray[np.uint8]:
        """Return the bytes to parse: ended, and with any space before a quote moved inside it."""
        data = self._data if self._data.endswith(b"\n") else self._data + b"\n"
        if self.dialect.spaced:
            separator = self.dialect.separator.encode()
            opening = rb'%s "(?!"[^%s"\r\n])' % (re.escape(separator), re.escape(separator))
            data = re.sub(opening, lambda _: separator + b'" ', data)
        return np.frombuffer(data, np.uint8)

    def body(self, first: int, width: int) -> Body:
        offset = sum(map(len, self._head_texts[:first]))
        skipped: dict[int, str] = {}
        ragged: dict[int, list[str]] = {}

        def set_aside(row: Any) -> str:
            skipped[at := first + row.number - 1] = row.text
            if at < self._end and row.text.replace(self.dialect.delimiter, "").strip():
                ragged[at] = next(records(row.text, self.dialect))[0]
            return "skip" if len(ragged) <= self._most_ragged else "error"

        try:
            columns = self._parsed(self._bytes[offset:], width, set_aside)
        except pa.ArrowInvalid as error:
            if not ragged:
                raise ValueError(f"{self._name} cannot be read as a table: {error}") from None
            return Body([pa.array([], pa.string())] * width, np.empty(0, int), ragged)
        rows = np.arange(len(columns[0]) + len(skipped))
        body = Body(columns, first + np.delete(rows, [row - first for row in skipped]), ragged)
        above = (text.decode().removesuffix("\n").removesuffix("\r") for text in self._head_texts)
        texts = dict(zip(range(first), above, strict=False)) | skipped
        self._extra_lines = {row: len(re.findall(_LINE_END, text)) for row, text in texts.items()}
        if self._data.find(b'"', offset) >= 0:
            self._count_lines(body, len(texts))
            self._check_quotes(body)
        for column in columns:
            if (pc.max(pc.binary_length(column)).as_py() or 0) > self._limits.field:
                lengths = pc.utf8_length(column).to_numpy()
                self._check_length(lengths.max(), body.rows[lengths.argmax()])
        return body

    def _parsed(self, data: NDArray[np.uint8], width: int, on_ragged: Any) -> list[Any]:
        names = list(map(str, range(width)))
        kind = pa.string() if len(data) < _MOST_BLOCK_BYTES else pa.large_string()
        if not len(data):
            return [pa.array([], kind)] * width
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names,
                use_threads=False,  # Or ragged rows would have no numbers.
                block_size=min(len(data) + 1, _MOST_BLOCK_BYTES),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, kind), check_utf8=False),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    @cached_property
    def _line_starts(self) -> Integers:
        returns = np.flatnonzero(self._bytes[:-1] == _CR)
        ends = np.flatnonzero(self._bytes == _LF), returns[self._bytes[returns + 1] != _LF]
        return np.append(0, np.sort(np.concatenate(ends), kind="stable") + 1)

    def _count_lines(self, body: Body, other_rows: int) -> None:
        """Note the rows that take several lines, because a quoted cell holds a line end."""
        if other_rows + len(body.rows) < len(self._line_starts) - 1:
            counts = sum(pc.count_substring_regex(c, _LINE_END).to_numpy() for c in body.columns)
            tall = np.flatnonzero(counts)
            self._extra_lines |= zip(body.rows[tall].tolist(), np.take(counts, tall), strict=True)

    def _starts(self, rows: Integers) -> Integers:
        tall = np.array(sorted(self._extra_lines), int)
        shifts = np.cumsum([0, *map(self._extra_lines.__getitem__, tall.tolist())])
        return self._line_starts.take(rows + shifts[np.searchsorted(tall, rows)], mode="clip")

    def _spans(self, body: Body) -> Iterator[tuple[Integers, Integers, Mask]]:
        """Yield, for each column, its cells' starts and ends in the bytes, and which are quoted."""
        starts = self._starts(body.rows)
        for column in body.columns:
            quoted = self._bytes.take(starts, mode="clip") == _QUOTE
            ends = starts + pc.binary_length(column).to_numpy()
            if quoted.any():
                ends += quoted * (2 + pc.count_substring(column, '"').to_numpy())
            yield starts, ends, quoted
            starts = ends + 1

    def _check_quotes(self, body: Body) -> None:
        """Refuse a stray quote, which would silently swallow the rows up to the next one."""
        firsts = self._bytes.take(self._starts(body.rows), mode="clip")
        body = body.only((firsts != _CR) & (firsts != _LF))
        wrong = np.zeros(len(body.rows), bool)
        for _, ends, quoted in self._spans(body):
            last, after = (self._bytes.take(at, mode="clip") for at in (ends - 1, ends))
            closed = (last == _QUOTE) & np.isin(after, [ord(self.dialect.delimiter), _CR, _LF])
            wrong |= quoted & ~(closed & (ends < len(self._bytes)))
        if wrong.any():
            raise ValueError(
                f"{self._name}, row {body.rows[wrong.argmax()] + 1}: a cell opens with a quote "
                'that does not close at its end; quote it whole, and write a quote in it as ""'
            )

    def quoted(self, body: Body) -> list[Mask]:
        return [quoted for _, _, quoted in self._spans(body)]

    def edited(self, body: Body, header: int | None, changes: list[Change]) -> bytes:
        by_column, space = {change.column: change for change in changes}, " " * self.dialect.spaced
        edits: list[_Edit] = []
        for column, (starts, ends, quoted) in enumerate(self._spans(body)):
            if change := by_column.pop(column, None):
                at, lead = change.positions, space if column else ""
                before, after = self._padding(body.columns[column].take(at), column)
                # R quotes every word, but not NA.
                is_habit = change.levels is not None and 2 * quoted.sum() > len(quoted) - len(at)
                edits.append(
                    _Edit(
                        starts[at] + before,
                        ends[at] - after,
                        quoted[at] | is_habit,
                        self._unpadded(change.texts()),
                        lead,
                    )
                )
        lead = self.dialect.written
        for change in by_column.values():
            edits.append(_Edit(ends, ends, np.zeros(len(ends), bool), change.texts(), lead))
            if header is not None:
                *above, names = self._head_texts[: header + 1]
                end = np.array([sum(map(len, above)) + len(names.rstrip(b"\r\n"))])
                title = pa.array([change.title], pa.large_string())
                edits.append(_Edit(end, end, np.zeros(1, bool), title, lead))
        return self.dialect.encoded(self._applied(edits) if edits else self._own)

    def repeat_rows(self, body: Body, positions: Integers) -> bytes:
        """Put each copy before the next row that comes in its own place."""
        copies = Groups(positions).number_rows() > 0
        places = np.searchsorted(np.flatnonzero(~copies), np.flatnonzero(copies))
        starts = self._starts(body.rows)
        *_, (_, ends, _) = self._spans(body)
        line_end = re.search(_LINE_END.encode(), self._own)
        lines = (
            [self._own[starts[at] : ends[at]] + line_end[0] for at in positions[copies].tolist()]
            if line_end
            else []
        )
        at = starts[places]
        return self.dialect.encoded(spliced(self._own, at, at, pa.array(lines, pa.large_binary())))

    def _padding(self, cells: Any, column: int) -> tuple[Any, Any]:
        """Return how many bytes at each end of some cells belong to a long separator."""
        if self.dialect.separator != ALIGNED:
            return (len(self.dialect.separator) - 1) * bool(column), 0
        whole, *trimmed = (
            pc.binary_length(each).to_numpy()
            for each in (cells, pc.ascii_ltrim_whitespace(cells), pc.ascii_rtrim_whitespace(cells))
        )
        return whole - trimmed[0], whole - trimmed[1]

    def _unpadded(self, cells: Any) -> Any:
        """Return cells that were read from the file, less the spaces that its separator left."""
        if self.dialect.separator == ALIGNED:
            return pc.ascii_trim_whitespace(cells)
        is_padded = self.dialect.spaced or len(self.dialect.separator) > 1
        return pc.ascii_ltrim_whitespace(cells) if is_padded else cells

    def _applied(self, edits: list[_Edit]) -> bytes:
        starts, ends, quoted, texts, leads = zip(*edits, strict=True)
        cells = pa.concat_arrays(texts)
        split = flags(pc.match_substring_regex(cells, r'["\r\n]'))
        split = split | flags(pc.match_substring(cells, self.dialect.written.rstrip(" ") or " "))
        cells = pc.replace_substring(cells, '"', '""')
        marks = pa.array(["", '"'], cells.type)
        quotes = marks.take((np.concatenate(quoted) | split).view(np.int8))
        owners = np.repeat(np.arange(len(edits), dtype=np.int32), list(map(len, texts)))
        before = pa.array(leads, cells.type).take(owners)
        pieces = pc.binary_join_element_wise(before, quotes, cells, quotes, marks[0])
        return spliced(self._own, np.concatenate(starts), np.concatenate(ends), pieces)
