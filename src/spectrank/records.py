"""Values as JSON beside NumPy arrays, with no pickle. See docs/models.md."""

import dataclasses
import json
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any, BinaryIO

import numpy as np

from .kernels.arrays import on_host

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(AttributeError, KeyError, TypeError, ValueError),
)
"""What reading a damaged archive can raise."""


class Archive:
    """`kinds` are the dataclasses that it may hold."""

    def __init__(self, kinds: Collection[type], arrays: Any = None) -> None:
        self._kinds = {kind.__name__: kind for kind in kinds}
        self._arrays = {} if arrays is None else arrays

    @classmethod
    @contextmanager
    def opened(cls, stream: BinaryIO, kinds: Collection[type]) -> Iterator[tuple["Archive", Any]]:
        """The archive and its header."""
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            yield cls(kinds, arrays), json.loads(arrays["header"].tobytes())

    def write(self, stream: BinaryIO, header: Any) -> None:
        """With the arrays of all that was encoded."""
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        np.savez(stream, header=text, **self._arrays)

    def encode(self, value: Any) -> Any:
        """Whatever JSON lacks becomes an object with one key, which names its kind."""
        if isinstance(value := on_host(value), np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if isinstance(value, date):
            return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
        if isinstance(value, list | tuple):
            items = list(map(self.encode, value))
            return {"tuple": items} if isinstance(value, tuple) else items
        if dataclasses.is_dataclass(value) and type(value) in self._kinds.values():
            names = [field.name for field in dataclasses.fields(value)]
            return {type(value).__name__: {key: self.encode(getattr(value, key)) for key in names}}
        if hasattr(value, "__array__"):
            array, name = np.asarray(value), f"array{len(self._arrays)}"
            if array.dtype.hasobject:
                return {"objects": self.encode(array.tolist())}
            self._arrays[name] = array
            return {"array": name}
        raise TypeError(
            f"cannot save {value!r}: a model holds only numbers, text, dates, arrays and the "
            "built-in penalties"
        )

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "float":
                return float(content)
            case "complex":
                return complex(*content)
            case "date":
                return date.fromisoformat(content)
            case "datetime":
                return datetime.fromisoformat(content)
            case "tuple":
                return tuple(self.decode(content))
            case "objects":
                return np.array(self.decode(content), dtype=object)
            case "array":
                return self._arrays[content]
        return self._kinds[kind](**{name: self.decode(item) for name, item in content.items()})
