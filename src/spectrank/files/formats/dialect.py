"""A text file's encoding and separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from bs4.dammit import UnicodeDammit

from ..numbers.notation import read_either_way
from ..reading import Reading
from ..source import Source
from .grid import HEAD_ROWS

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}

_NEITHER = "latin-1"  # It decodes any bytes, so it stands for "none of the others".
_HINT = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)
_LEAST_HEAD_BYTES = 1 << 22  # The separator is judged from the first 4 MiB or more, not all.


@dataclass(frozen=True)
class Dialect:
    """The conventions of a text file. `spaced` says that a space follows each separator."""

    separator: str = ","
    spaced: bool = False
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""

    def encoded(self, utf8: bytes) -> bytes:
        """Convert UTF-8 content back to the file's own encoding and byte-order mark."""
        same = self.encoding == "utf-8"
        return self.byte_order_mark + (utf8 if same else utf8.decode().encode(self.encoding))


def decoded(source: Source, encoding: str | None) -> tuple[bytes, Dialect]:
    """Return the content as UTF-8 with no byte-order mark, and what it takes to write it back."""
    if encoding is None:
        found = UnicodeDammit(source.data, user_encodings=["utf-8", "windows-1252", _NEITHER])
        text, encoding = found.unicode_markup or "", found.original_encoding or _NEITHER
        mark = source.data[: len(source.data) - len(found.markup)]
        if encoding == _NEITHER or "\0" in text[:4]:
            raise ValueError(
                f"{source.name} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order "
                "mark; name its encoding, as in --encoding cp932 or --encoding utf-16-le"
            )
    else:
        try:
            text = source.data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"--encoding {encoding} does not fit {source.name}: {error}") from None
        mark = text[0].encode(encoding) if text.startswith("\ufeff") else b""
    return text.removeprefix("\ufeff").encode(), Dialect(encoding=encoding, byte_order_mark=mark)


def records(text: str, dialect: Dialect) -> Generator[tuple[list[str], str]]:
    """Yield each row's cells, and its own text with the line end."""
    lines: list[str] = []

    def remembered() -> Iterator[str]:
        for line in io.StringIO(text, newline=""):
            lines.append(line)
            yield line

    before = csv.field_size_limit(max(len(text), 1))  # The limit is checked with a better message.
    try:
        separator, spaced = dialect.separator, dialect.spaced
        for cells in csv.reader(remembered(), delimiter=separator, skipinitialspace=spaced):
            yield cells, "".join(lines)
            lines.clear()
    finally:
        csv.field_size_limit(before)


def head_records(data: bytes, dialect: Dialect, reading: Reading) -> list[tuple[list[str], str]]:
    """Return the first `records`, without a last one that may have been cut short."""
    limits, count = reading.limits, HEAD_ROWS + (reading.first_row or 0)
    size = max(_LEAST_HEAD_BYTES, 80 * limits.columns, 8 * limits.field, 1000 * count)
    with closing(records(data[:size].decode(errors="ignore"), dialect)) as rows:
        head = list(islice(rows, count + 1))
    cut_short = len(data) > size or len(head) > count
    return head[:-1] if cut_short and len(head) > 1 else head


def find_separator(data: bytes, source: Source, reading: Reading) -> tuple[str, bool]:
    """Return the separator that splits the most rows alike, and whether a space follows it."""
    hint = _HINT.match(data[:9].decode("ascii", "ignore"))
    stated = reading.separator or (hint and hint[1])
    fallback = "\t" if source.suffix == ".tsv" else ","
    best, best_score = (stated or fallback, False), (0, 0.0)
    for separator in [stated] if stated else SEPARATORS:
        for spaced in (True, False) if separator != " " else (False,):
            if data.find((separator + " " * spaced).encode(), 0, _LEAST_HEAD_BYTES) < 0:
                continue
            head = head_records(data, Dialect(separator, spaced), reading)
            rows = [(cells, text) for cells, text in head if "".join(cells).strip()]
            widths = Counter(len(cells) for cells, _ in rows)
            width = max(widths, key=lambda width: (widths[width], width), default=1)
            full = [(cells, text) for cells, text in rows if len(cells) == width]
            if width == 1 or (spaced and not _is_spaced(full, separator)):
                continue
            # Decimal commas split every row alike too, but they leave fewer whole numbers.
            cells = [cell.strip() for cell in full[-1][0][:50]]
            numbers = sum(bool(read_either_way(cell)) for cell in cells)
            if (score := (len(full), numbers / len(cells))) > best_score:
                best, best_score = (separator, spaced), score
    return best


def _is_spaced(rows: list[tuple[list[str], str]], separator: str) -> bool:
    counts = [(text.count(separator + " "), len(cells)) for cells, text in rows]
    first_is_spaced = all(count >= width - 1 for count, width in counts[:1])
    return first_is_spaced and all(count >= width - 2 for count, width in counts)
