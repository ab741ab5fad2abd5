"""A text file's encoding and separator."""

import csv
import io
import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from ..reading import ALIGNED, Reading
from ..runs import LikeRows, find_data, list_runs
from ..source import Source

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", "::": "double colons"}
SEPARATORS[ALIGNED] = "runs of spaces"

_STAND_IN = "\x1f"  # The parsers take one character, so this marks where a longer separator begins.
_FIRST_SPACE = rb"(?<=\S)[ \t](?=[ \t]*+\S)"
_HINT = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)
_COMMENTS = re.compile(rb"(?:[ \t]*+(?:[#%](?!N/A|NULL!)[^\r\n]*+)?(?:\r\n?|\n))*+")
_LEAST_HEAD_BYTES = 1 << 22  # The separator is judged from the first 4 MiB or more, not all.


@dataclass(frozen=True)
class Dialect:
    """The conventions of a text file.

    `spaced` says that a space follows each separator, and `comments` how many lines of them open
    the file.
    """

    separator: str = ","
    spaced: bool = False
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    comments: int = 0

    @property
    def delimiter(self) -> str:
        """This is the character that separates the cells of `masked` content."""
        return self.separator if len(self.separator) == 1 else _STAND_IN

    @property
    def written(self) -> str:
        """This is what goes before a new column."""
        return " " if self.separator == ALIGNED else self.separator + " " * self.spaced

    def masked(self, data: bytes) -> bytes:
        """Return content of the same length, with each separator as a `delimiter` and spaces."""
        if self.comments:  # A stray quote there would swallow the rows up to the next one.
            lines = _find_comments(data)
            closed = (x.replace(b'"', b"'") if x.count(b'"') % 2 else x for x in lines)
            data = b"".join([*closed, data[sum(map(len, lines)) :]])
        if len(self.separator) == 1:
            return data
        is_aligned = self.separator == ALIGNED
        pattern = _FIRST_SPACE if is_aligned else re.escape(self.separator.encode())
        mask = _STAND_IN.ljust(1 if is_aligned else len(self.separator)).encode()
        if b'"' not in data or not is_aligned:
            return re.sub(pattern, mask, data)
        quoted = rb'(?<!\S)("[^"\r\n]*")|'
        return re.sub(quoted + pattern, lambda found: found[1] or mask, data)

    def encoded(self, utf8: bytes) -> bytes:
        """Convert UTF-8 content back to the file's own encoding and byte-order mark."""
        same = self.encoding == "utf-8"
        return self.byte_order_mark + (utf8 if same else utf8.decode().encode(self.encoding))


def _decode(source: Source, encoding: str | None) -> tuple[bytes, Dialect]:
    """Return the content as UTF-8 with no byte-order mark, and what it takes to write it back."""
    data, found = source.data, json.detect_encoding(source.data).removesuffix("-sig")
    if found in ("utf-16", "utf-32"):  # Naming the byte order keeps the mark, to be written back.
        found += "le" if data[0] == 0xFF else "be"
    # Excel's plain CSV is in Windows-1252.
    for name in [encoding] if encoding else [found, "windows-1252"]:
        try:
            text = data.decode(name)
        except (LookupError, UnicodeError) as error:
            fault = error
        else:
            mark = text[0].encode(name) if text.startswith("\ufeff") else b""
            return text.removeprefix("\ufeff").encode(), Dialect(
                encoding=name, byte_order_mark=mark
            )
    if encoding:
        raise ValueError(f"--encoding {encoding} does not fit {source.name}: {fault}")
    raise ValueError(
        f"{source.name} is not text in UTF-8, UTF-16 or Windows-1252; name its encoding, as in "
        "--encoding cp932"
    )


def _find_comments(data: bytes) -> list[bytes]:
    """Return the lines that open a file with # or %, and the empty ones among them.

    There are none if nothing follows, or if there is just one, which may be a header.
    """
    block = _COMMENTS.match(data)
    assert block is not None
    lines = block[0].splitlines(keepends=True)
    is_several = sum(bool(line.strip()) for line in lines) > 1
    return lines if is_several and data[block.end() : block.end() + 1] not in b"#%" else []


def records(text: str, dialect: Dialect) -> Generator[tuple[list[str], str]]:
    """Yield each row of masked text as its cells, and its own text with the line end."""
    lines: list[str] = []

    def remembered() -> Iterator[str]:
        for line in io.StringIO(text, newline=""):
            lines.append(line)
            yield line

    before = csv.field_size_limit(max(len(text), 1))  # The limit is checked with a better message.
    try:
        separator, spaced = dialect.delimiter, dialect.spaced
        for cells in csv.reader(remembered(), delimiter=separator, skipinitialspace=spaced):
            yield cells, "".join(lines)
            lines.clear()
    finally:
        csv.field_size_limit(before)


def _head_records(
    data: bytes, dialect: Dialect, reading: Reading, depth: int
) -> list[tuple[list[str], str]]:
    """Return the `records` to some `depth` past the comments, but not one that was cut short."""
    limits, count = reading.limits, depth + max(reading.first_row or 0, dialect.comments)
    size = max(_LEAST_HEAD_BYTES, 80 * limits.columns, 8 * limits.field, 1000 * count)
    with closing(records(dialect.masked(data[:size]).decode(errors="ignore"), dialect)) as rows:
        head = list(islice(rows, count + 1))
    cut_short = len(data) > size or len(head) > count
    return head[:-1] if cut_short and len(head) > 1 else head


class Text(NamedTuple):
    """A file's `content` in UTF-8, its `dialect`, its first records and any run of its `data`."""

    content: bytes
    dialect: Dialect
    head: list[tuple[list[str], str]]
    data: LikeRows | None


def read_text(source: Source, reading: Reading) -> Text:
    """Decode a file, and let its data alone decide the separator."""
    content, plain = _decode(source, reading.encoding)
    comments = _find_comments(content)
    hint = _HINT.match(content[:9].decode("ascii", "ignore"))
    stated = reading.separator or (hint and hint[1])
    usual = stated or ("\t" if source.suffix == ".tsv" else ",")
    plain = replace(plain, separator=usual, comments=len(comments))
    dialects = _list_dialects(content, sum(map(len, comments)), plain, bool(stated))
    heads = {}

    def read_runs(depth: int) -> tuple[list[LikeRows], bool]:
        runs = list[LikeRows]()
        for dialect in dialects:
            head = heads[dialect] = _head_records(content, dialect, reading, depth)
            is_aligned = dialect.separator == ALIGNED
            found = list_runs((x for x, _ in head), reading, len(comments), dialect, is_aligned)
            runs += [x for x in found if dialect == plain or _is_split_by(dialect, x, head)]
        is_reached = any(_reaches_table(content, x, head) for x, head in heads.items())
        return runs, len(heads[plain]) >= depth and not is_reached

    data = find_data(read_runs)
    dialect = data.dialect if data else plain
    return Text(content, dialect, heads[dialect], data)


def _list_dialects(content: bytes, start: int, plain: Dialect, is_stated: bool) -> list[Dialect]:
    """Return the `plain` dialect among those whose separators occur past the `start`."""
    found = []
    for separator in [plain.separator] if is_stated else SEPARATORS:
        for spaced in (True, False) if separator != " " and len(separator) == 1 else (False,):
            dialect = replace(plain, separator=separator, spaced=spaced)
            place = content.find(dialect.written.encode(), start, start + _LEAST_HEAD_BYTES)
            found += [dialect] * (place >= 0 or dialect == plain)
    return found


def _reaches_table(content: bytes, dialect: Dialect, head: list[tuple[list[str], str]]) -> bool:
    """Say whether the `head` of a large file already ends in a line like one at its middle."""
    if len(content) < _LEAST_HEAD_BYTES or len(dialect.separator) > 1:
        return False
    middle = content[(half := len(content) // 2) : half + 8 * len(head[-1][1])].splitlines()[1:2]
    return any(
        0 < line.count(dialect.separator.encode()) == len(head[-1][0]) - 1 for line in middle
    )


def _is_split_by(dialect: Dialect, run: LikeRows, head: list[tuple[list[str], str]]) -> bool:
    """Say whether a run could show a dialect other than the usual one."""
    width = run.pattern.width
    if run.is_aligned:  # Names, dates and thousands have spaces too.
        return len(run.pattern.figures) > 1 or (run.is_heading and width > 1)
    if not dialect.spaced:
        return width > 1
    spaces = [head[row.at][1].count(dialect.written) for row in run.rows]
    return min(spaces) >= width - 2 and max(spaces) >= width - 1 > 0
