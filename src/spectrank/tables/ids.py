"""Raw ids, and their positions."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np

from ..checks import EXACT_INTEGERS, Array, Integers
from ..storage.records import stored

Id = int | float | str | date

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_lazy(data: Any) -> bool:
    """Say whether it is a Dask frame, series or array."""
    return type(data).__module__.startswith("dask.")


def _wrapped(data: Any) -> Any:
    """Return a frame or a column as Narwhals' own, and anything else as it is."""
    if type(data).__module__.startswith("pyarrow"):
        import pyarrow as pa

        if isinstance(data, pa.Array):
            data = pa.chunked_array([data])
        elif isinstance(data, pa.RecordBatch):
            data = pa.table(data)
    return nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)


def id_array(ids: Any) -> Array:
    """Return an array-like of ids as an array, in which dates and zoned times stay so."""
    column = ids if isinstance(ids, np.ndarray) else _wrapped(ids)
    if not isinstance(column, nw.Series):
        return np.asarray(ids)
    items = column.to_numpy()
    if items.dtype.kind != "M":
        return items
    examples = column.drop_nulls().head(1).to_list()
    if all(id_kind(item) == "datetime" for item in examples):
        return items
    instants, firsts, codes = np.unique(items, return_index=True, return_inverse=True)
    distinct = np.fromiter(instants, object, len(instants))
    # The others stay as they are, to be refused as missing or as too fine.
    is_valid = instants == instants.astype("M8[us]")
    distinct[is_valid] = column[firsts[is_valid]].to_list()
    return distinct[codes]


def id_columns(pairs: Any) -> tuple[Array, Array]:
    """Return the row ids and the column ids, each in its own type."""
    if is_lazy(pairs):
        raise TypeError("pairs must be in memory here, but is a Dask collection; call .compute()")
    frame = _wrapped(pairs)
    if not isinstance(frame, nw.DataFrame):
        # NumPy would turn a list of ("ann", 7) into text, and one of (2**53 + 1, 0.5) into floats.
        frame = pairs if isinstance(pairs, np.ndarray) else np.array(pairs, dtype=object)
        if np.ma.is_masked(frame):
            raise ValueError(f"pairs[{np.ma.getmaskarray(frame).nonzero()[0][0]}] is masked")
        frame = np.asarray(frame).reshape(0, 2) if frame.shape == (0,) else np.asarray(frame)
    if len(frame.shape) != 2 or frame.shape[1] != 2:
        raise ValueError(
            f"pairs must have two columns, row id and column id; got shape {frame.shape}"
        )
    if isinstance(frame, nw.DataFrame):
        for axis, column in zip(("row", "column"), frame.iter_columns(), strict=True):
            for at in column.is_null().arg_true()[:1]:
                raise ValueError(f"the {axis} id in pairs[{at}] is missing (None or NaN)")
        first, second = map(id_array, frame.iter_columns())
        return first, second
    return frame[:, 0], frame[:, 1]


def _is_zoned(item: object) -> bool:
    return isinstance(item, datetime) and item.tzinfo is not None


def id_key(item: Any) -> Hashable:
    """Return what tells an id from others, which for a time with a zone is its instant.

    Python takes the two hours that share a name, when the clocks go back, for equal.
    """
    return item - _EPOCH if _is_zoned(item) else item


def id_kind(item: Id) -> str:
    """Return an id's kind. Ids of one kind can equal each other and be sorted together."""
    if isinstance(item, datetime):
        return "datetime" if item.tzinfo is None else "zoned datetime"
    return "date" if isinstance(item, date) else "text" if isinstance(item, str) else "number"


def _plain_time(item: datetime) -> datetime:
    """Return a time in the standard library's types, whichever library made it."""
    if getattr(item, "nanosecond", 0):
        raise ValueError(f"is {item}, which is finer than a microsecond; pass it as text")
    item = datetime.combine(item.date(), item.timetz())
    pytz_name = getattr(item.tzinfo, "zone", None)
    return item.astimezone(ZoneInfo(pytz_name)) if pytz_name else item


def _plain(item: Any) -> Id:
    """Return `item` as a Python scalar. An error's message continues one that names the place."""
    if hasattr(item, "as_py"):  # One of Arrow's scalars.
        item = item.as_py()
    if isinstance(item, np.datetime64) and not np.isnat(item):
        if item != item.astype("M8[us]"):
            raise ValueError(f"is {item}, which is finer than a microsecond; pass it as text")
        item = item if item.dtype == "M8[D]" else item.astype("M8[us]")
    if isinstance(item, np.generic) and not isinstance(item, np.timedelta64):
        item = item.item()
    if item is None or (isinstance(item, float | datetime) and item != item):
        raise ValueError("is missing (None or NaN)")
    if not isinstance(item, Id):
        raise TypeError(
            f"is {item!r}, of type {type(item).__name__}; ids are numbers, text or dates"
        )
    if isinstance(item, float) and abs(item) >= EXACT_INTEGERS:
        raise ValueError(f"is {item:g}, too large for a float to be exact; pass integers or text")
    return _plain_time(item) if isinstance(item, datetime) else item


def _distinct(ids: Array, axis: str, name: str) -> tuple[list[Id], Integers]:
    """Return the distinct ids, and each entry's index among them."""
    found: Iterable[Any]
    ids = np.ascontiguousarray(ids)
    if ids.dtype.kind == "O":
        seen: dict[Any, int] = {}
        codes = np.fromiter((seen.setdefault(item, len(seen)) for item in ids), np.intp, len(ids))
        found = seen
        if any(map(_is_zoned, seen)):  # Only its fold tells a repeated hour from the first.
            folds = np.fromiter((getattr(item, "fold", 0) for item in ids), np.intp, len(ids))
            _, firsts, codes = np.unique(2 * codes + folds, return_index=True, return_inverse=True)
            found = ids[firsts]
    elif ids.dtype.kind in "iu" and len(ids) and 0 <= ids.min() <= ids.max() < 2 * len(ids):
        is_used = np.zeros(int(ids.max()) + 1, bool)  # Small numbers need no sort.
        is_used[ids] = True
        numbers: list[Any] = np.flatnonzero(is_used).tolist()
        return numbers, (np.cumsum(is_used, dtype=np.int32) - 1)[ids]
    else:
        found, codes = np.unique(ids, return_inverse=True)
    distinct: list[Id] = []
    try:
        distinct.extend(map(_plain, found))
    except (TypeError, ValueError) as error:
        at = np.argmax(codes == len(distinct))
        raise type(error)(f"the {axis} id in {name}[{at}] {error}") from None
    return distinct, codes


def distinct_ids(ids: Array) -> list[Id]:
    """Return the distinct ones among ids that have been checked, as Python scalars."""
    return _distinct(ids, "", "ids")[0]


def _described(item: Id) -> str:
    """Return an id's type in words, for a message."""
    if isinstance(item, datetime):
        return "datetime with a time zone" if _is_zoned(item) else "datetime with no time zone"
    return type(item).__name__


@stored("vocabulary", "ids axis naive_is_utc")
@dataclass
class Vocabulary:
    """The ids of one axis. Sorting them makes a fit independent of the order of the entries.

    Attributes:
        naive_is_utc: Whether a time with a zone finds the id that is its UTC time with no zone.
            Models from 0.2.0 and earlier need that, since they stored a frame's times so.
    """

    ids: list[Id]
    axis: str
    naive_is_utc: bool = True

    @classmethod
    def learn(cls, ids: Array, axis: str, name: str = "pairs") -> tuple["Vocabulary", Integers]:
        distinct, codes = _distinct(ids, axis, name)
        vocabulary = cls([], axis, naive_is_utc=False).extended(distinct)
        return vocabulary, vocabulary._look_up(distinct)[codes]

    def extended(self, ids: list[Id]) -> "Vocabulary":
        """Return a copy with those of `ids` that are new, sorted, at the end."""
        new = {id_key(item): item for item in self.unseen(ids)}
        order = sorted(new, key=lambda key: (id_kind(new[key]), key))
        return replace(self, ids=self.ids + [new[key] for key in order])

    def unseen(self, ids: list[Id]) -> list[Id]:
        """Return those of `ids` that are new, in order, in the form that this axis would hold."""
        return [item for item in map(self._conformed, ids) if id_key(item) not in self._positions]

    def _conformed(self, item: Any) -> Any:
        """Return a date or a time in a kind that this axis has, if that names the same moment."""
        if not isinstance(item, date) or id_kind(item) in self._kinds:
            return item
        if not isinstance(item, datetime):
            return datetime.combine(item, time()) if "datetime" in self._kinds else item
        if item.tzinfo is None:
            return item.date() if "date" in self._kinds and item.time() == time() else item
        if self.naive_is_utc and "datetime" in self._kinds:
            return item.astimezone(UTC).replace(tzinfo=None)
        return item

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {id_key(item): position for position, item in enumerate(self.ids)}

    @cached_property
    def _kinds(self) -> set[str]:
        return set(map(id_kind, self.ids))

    def _look_up(self, distinct: list[Id]) -> Integers:
        return np.fromiter(map(self.position, distinct), np.int32, len(distinct))

    def position(self, item: object) -> int:
        """Return one id's position, or -1 if it is unseen."""
        if isinstance(item, date):
            item = id_key(self._conformed(item))
        return self._positions.get(item, -1)

    def positions(self, ids: Array, name: str = "pairs") -> Integers:
        """Return each id's position, or -1 if it is unseen."""
        distinct, codes = _distinct(ids, self.axis, name)
        found = self._look_up(distinct)
        for index in np.flatnonzero(found < 0):
            if id_kind(item := self._conformed(distinct[index])) not in self._kinds:
                known = self.ids[0]
                raise TypeError(
                    f"the {self.axis} id in {name}[{np.argmax(codes == index)}] is {item!r}, of "
                    f"type {_described(item)}, but the model was fitted on ids of type "
                    f"{_described(known)}, such as {known!r}; convert them to match"
                )
        return found[codes]

    def examples(self) -> list[Id]:
        """Return one id of each kind."""
        return list({id_kind(item): item for item in self.ids}.values())

    def from_text(self, text: str) -> Id:
        """Return the id that `text` spells, in a kind that this axis has, or else `text`."""
        if text in self._positions:
            return text
        for parse in (int, float, date.fromisoformat, datetime.fromisoformat):
            with suppress(ValueError):
                item = self._conformed(parse(text))
                if id_kind(item) in self._kinds and ("text" not in self._kinds or item in self):
                    return item
        return text

    def __contains__(self, item: object) -> bool:
        return self.position(item) >= 0

    def to_array(self) -> Array:
        exact = all(type(item) is int and abs(item) < 2**63 for item in self.ids)
        return np.array(self.ids, dtype=np.int64 if exact else object)
