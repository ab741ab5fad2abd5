"""An input's bytes, from a file or a pipe, gzipped or not, and what kind of file they are."""

import gzip
import io
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from .limits import Limits

STANDARD_STREAM = Path("-")

# A stream is checked against the limit after each MiB, and spills to disk beyond 128 MiB.
_CHUNK, _IN_MEMORY = 1 << 20, 1 << 27
_SIGNATURES = {
    rb"PAR1(?![^\x00-\x08\x15]*?[\r\n])": "parquet",  # Not a header that starts so.
    rb"\x93NUMPY": "npy",
    rb"%%MatrixMarket": "mtx",
    rb"PK\x03\x04": "zip",
    rb"\xd0\xcf\x11\xe0": "xls",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": "dta",
    rb"\$FL[23]@": "sav",
    rb"\x00{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
}


@dataclass(frozen=True)
class Source:
    """An input's bytes. `name` is for messages, and `suffix` is the file's own, less any .gz."""

    name: str
    suffix: str
    data: bytes
    limits: Limits

    @classmethod
    def read(cls, path: Path, limits: Limits) -> "Source":
        name = "standard input" if path == STANDARD_STREAM else str(path)
        if path == STANDARD_STREAM:
            data = _drained(sys.stdin.buffer, name, limits)
        elif path.is_file():
            limits.check(name, bytes=path.stat().st_size)
            data = path.read_bytes()
        else:
            with open(path, "rb") as stream:
                data = _drained(stream, name, limits)
        if data.startswith(b"\x1f\x8b"):
            data = _gunzipped(data, name, limits)
        if not data:
            raise ValueError(f"{name} is empty")
        return cls(name, format_suffix(path), data, limits)

    @cached_property
    def kind(self) -> str:
        """Return the format, judged by content, since a pipe has no name and names can mislead."""
        kinds = (kind for start, kind in _SIGNATURES.items() if re.match(start, self.data))
        if (kind := next(kinds, "text")) != "zip":
            return kind
        with self.archive() as archive:
            parts = archive.namelist()
        if "xl/workbook.xml" in parts:
            return "xlsx"
        return "npz" if all(part.endswith(".npy") for part in parts) else "zip"

    @contextmanager
    def archive(self) -> Iterator[zipfile.ZipFile]:
        """Yield the bytes as a zip archive, once its unpacked size has passed the limit."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
                self.limits.check(self.name, bytes=sum(x.file_size for x in archive.infolist()))
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise damaged(self.name, error) from None


def format_suffix(path: Path) -> str:
    """Return the suffix in lower case, looking past any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def damaged(name: str, error: object) -> ValueError:
    return ValueError(f"{name} is damaged or truncated ({error})")


def _chunks(stream: IO[bytes] | gzip.GzipFile, name: str, limits: Limits) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK):
        limits.check(name, bytes=(size := size + len(chunk)))
        yield chunk


def _drained(stream: IO[bytes], name: str, limits: Limits) -> bytes:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as spool:  # An endless pipe costs no memory.
        for chunk in _chunks(stream, name, limits):
            spool.write(chunk)
        spool.seek(0)
        return spool.read()


def _gunzipped(data: bytes, name: str, limits: Limits) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            size = sum(map(len, _chunks(stream, name, limits)))  # Measured before any is kept.
            stream.seek(0)
            return stream.read(size)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise damaged(name, error) from None
