"""Objects as named records, and records as JSON beside NumPy arrays. See docs/models.md."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, BinaryIO, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

T = TypeVar("T")

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(AttributeError, LookupError, TypeError, ValueError),
)
"""These are the errors that reading a damaged archive can raise."""

_SCALARS = {int, float, str, bool, type(None)}


@dataclass(frozen=True)
class Record:
    """An object's state under the names that a file uses, which outlast the code's own."""

    kind: str
    fields: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


def mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Apply `convert` to each object within lists, tuples and records, innermost first."""
    if type(value) in (list, tuple):
        items = (item if type(item) in _SCALARS else mapped(item, convert) for item in value)
        return type(value)(items)
    if isinstance(value, Record):
        value = Record(value.kind, {k: mapped(item, convert) for k, item in value.fields.items()})
    return convert(value)


class Stored:
    """A class, and the stored name of each of its attributes that is saved.

    Each word of `names` is stored as itself, and `renamed` gives `stored_name="attribute"`.
    """

    def __init__(self, cls: type, names: str = "", /, **renamed: str) -> None:
        self.cls, self.attributes = cls, {name: name for name in names.split()} | renamed


RECORDS: dict[str, Stored] = {}
"""These are the stored classes of the modules that have been imported, by their stored names."""

ESTIMATORS: dict[str, Stored] = {}
"""These are the estimators that have been imported, likewise."""


def stored(kind: str, names: str = "", /, **renamed: str) -> Callable[[type[T]], type[T]]:
    """Declare the name under which a class is saved, and its saved attributes as in `Stored`.

    To rename an attribute in the code, give `stored_name="attribute"`. To change a stored name or
    its meaning, or to add a field that has no default, add a step to the migrations.
    """

    def declare(cls: type[T]) -> type[T]:
        RECORDS[kind] = Stored(cls, names, **renamed)
        return cls

    return declare


def stored_estimator(**attributes: str) -> Callable[[type[T]], type[T]]:
    """Declare an estimator's fitted state, as `stored_name="attribute"`.

    It is saved under its public name. Its module must import every class that it can hold, since
    loading imports nothing else.
    """

    def declare(cls: type[T]) -> type[T]:
        ESTIMATORS[cls.__name__] = Stored(cls, **attributes)
        return cls

    return declare


def stored_path(owner: object, attribute: str) -> str:
    """Return what a file calls one of an object's attributes, as in "mixture.covariances"."""
    for kind, row in (RECORDS | ESTIMATORS).items():
        if row.cls is type(owner):
            names = {own: name for name, own in row.attributes.items()}
            return f"{kind}.{names.get(attribute, attribute)}"
    return f"{type(owner).__name__}.{attribute}"


class Schema:
    """A table of stored names, which turns objects into records and back.

    `plain` is applied to every value that the table does not cover.
    """

    def __init__(
        self, table: Mapping[str, Stored], plain: Callable[[Any], Any] = lambda value: value
    ) -> None:
        self._table, self._plain = table, plain

    def to_records(self, value: Any) -> Any:
        """Replace each object in `value` that the table covers by its record. Arrays are shared."""

        kinds = {row.cls: kind for kind, row in self._table.items()}

        def convert(item: Any) -> Any:
            if (kind := kinds.get(type(item))) is None:
                return self._plain(item)
            names = self._table[kind].attributes
            return Record(kind, {k: self.to_records(getattr(item, names[k])) for k in names})

        return mapped(value, convert)

    def from_records(self, value: Any) -> Any:
        """Reverse `to_records`. A field that a record lacks takes its default."""

        def convert(item: Any) -> Any:
            if not isinstance(item, Record):
                return item
            row = self._table[item.kind]
            return row.cls(**{row.attributes[k]: field for k, field in item.fields.items()})

        return mapped(value, convert)


def _time_as_text(time: datetime) -> str:
    """Return ISO 8601 text, followed by the name of any zone in brackets."""
    name = time.tzinfo.key if isinstance(time.tzinfo, ZoneInfo) else None
    return f"{time.isoformat()}[{name}]" if name else time.isoformat()


def _time_from_text(text: str) -> datetime:
    """Reverse `_time_as_text`. Where this machine lacks the zone, the offset fixes the instant."""
    stamp, _, name = text.removesuffix("]").partition("[")
    time = datetime.fromisoformat(stamp)
    with suppress(ZoneInfoNotFoundError):
        return time.astimezone(ZoneInfo(name)) if name else time
    return time


class Archive:
    """The arrays of an .npz file, and the coding of the JSON header that refers to them."""

    def __init__(self, arrays: Any = None) -> None:
        self._arrays = {} if arrays is None else arrays

    @classmethod
    @contextmanager
    def opened(cls, stream: BinaryIO) -> Iterator[tuple["Archive", Any]]:
        """Give the archive and its header, whose values are still to be decoded."""
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            yield cls(arrays), json.loads(arrays["header"].tobytes())

    def write(self, stream: BinaryIO, header: Any) -> None:
        """Write `header`, and every array that has been encoded."""
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        np.savez(stream, header=text, **self._arrays)

    def encode(self, value: Any) -> Any:
        """Turn whatever JSON lacks into an object with one key, which names its kind."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if isinstance(value, datetime):
            return {"datetime": _time_as_text(value)}
        if isinstance(value, date):
            return {"date": value.isoformat()}
        if isinstance(value, list | tuple):
            items = list(map(self.encode, value))
            return {"tuple": items} if isinstance(value, tuple) else items
        if isinstance(value, Mapping) or (hasattr(value, "keys") and np.ndim(value) == 1):
            return {"mapping": [self.encode(list(pair)) for pair in value.items()]}
        if isinstance(value, Record):
            return {value.kind: {name: self.encode(item) for name, item in value.fields.items()}}
        if hasattr(value, "__array__"):
            array, name = np.asarray(value), f"array{len(self._arrays)}"
            if array.dtype.hasobject:
                return {"objects": self.encode(array.tolist())}
            self._arrays[name] = array
            return {"shaped_array": [name, *array.shape]}
        raise TypeError(
            f"cannot save {value!r}: a model holds only numbers, text, dates, arrays and the "
            "built-in penalties and losses"
        )

    def decode(self, value: Any) -> Any:
        """Reverse `encode`."""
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
                return _time_from_text(content)
            case "tuple":
                return tuple(self.decode(content))
            case "mapping":
                return dict(self.decode(content))
            case "objects":
                return np.array(self.decode(content), dtype=object)
            case "array":  # Version 1 did not record shapes.
                return self._arrays[content]
            case "shaped_array":
                name, *shape = content
                if (array := self._arrays[name]).shape != tuple(shape):
                    raise ValueError(f"{name} has shape {array.shape}, not {tuple(shape)}")
                return array
        return Record(kind, {name: self.decode(item) for name, item in content.items()})
