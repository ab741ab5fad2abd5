"""NumPy's .npy and .npz files, without pickle."""

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ...checks import Array
from ..source import Source


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, TokenError) as error:
        raise ValueError(
            f"{source.name} does not hold plain arrays, or is damaged or truncated ({error})"
        ) from None


def _check_header(stream: IO[bytes], size: int, source: Source) -> None:
    """Check an array's size first, as NumPy allocates whatever a header asks for."""
    with _reading(source):
        first = npy.read_magic(stream) == (1, 0)
        shape, _, kind = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
        if math.prod(shape) * kind.itemsize > size:
            raise ValueError(f"it is too short for its shape of {shape}")
    source.limits.check(source.name, cells=math.prod(shape))


def check_arrays(source: Source) -> None:
    """Check the size of each array in an .npz file, before anything loads it."""
    with source.archive() as archive:
        for entry in archive.infolist():
            with archive.open(entry) as stream:
                _check_header(stream, entry.file_size, source)


def read_array(source: Source) -> Array:
    _check_header(io.BytesIO(source.data), len(source.data), source)
    with _reading(source):
        return np.load(io.BytesIO(source.data), allow_pickle=False)


def read_arrays(source: Source, wanted: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """Return those of the `wanted` arrays that an .npz file has, and the names of all."""
    if source.kind != "npz":
        raise ValueError(f"{source.name} is not an .npz file")
    check_arrays(source)
    with source.archive() as archive, _reading(source):
        parts = {part.removesuffix(".npy"): part for part in archive.namelist()}
        streams = {name: io.BytesIO(archive.read(parts[name])) for name in wanted if name in parts}
        return {name: np.load(one, allow_pickle=False) for name, one in streams.items()}, [*parts]


def array_bytes(array: Array) -> bytes:
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()
