"""A frame's series as columns whose roles and times can be read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import EXACT_INTEGERS, Floats, Integers
from ..kinds import GAP, UNKNOWN, Category, Ordered
from ..roles.categories import Levels
from ..roles.finding import Reason
from ..roles.gap_words import GapHabits
from ..text.arrow import is_text
from ..text.columns import Columns
from ..text.notation import Notation
from ..text.parsing import Parsed, decimal_evidence, parse
from ..text.usual_gaps import USUAL_GAPS
from .levels import distinct_items, drop_gaps, find_present, own_order, without_views
from .missing import Code, code_text, is_code, without_codes

_UNTYPED = nw.Object, nw.Unknown
_SCALAR_TYPES = nw.String, nw.Boolean, nw.Datetime, nw.Date, nw.Duration, nw.Time


class FrameColumns(Columns):
    """The `series` of a frame or the vectors of an array, with their `labels`.

    `missing` has the codes that the caller says are gaps, by position.
    """

    def __init__(
        self,
        labels: Sequence[Any],
        series: Sequence[Any],
        missing: Mapping[int, list[Code]] | None = None,
    ) -> None:
        self.labels = labels
        self._series = series
        self._missing = missing or {}
        self._is_numeric: dict[int, bool] = {}
        self._cells: dict[int, Any] = {}
        self._parsed: dict[int, Parsed] = {}

    @classmethod
    def of_items(cls, label: str, items: list[Any]) -> "FrameColumns":
        """Return one column of these `items`, which are numbers or text."""
        cells = pa.array(items if all(map(is_number, items)) else list(map(str, items)))
        return cls([label], [nw.from_native(pa.chunked_array([cells]), series_only=True)])

    @cached_property
    def names(self) -> list[str]:
        return list(map(str, self.labels))

    @property
    def is_matrix(self) -> bool:
        return not any(isinstance(label, str) for label in self.labels)

    @property
    def stated(self) -> dict[int, Reason]:
        """These are the columns whose type says that they hold levels, even numeric ones."""
        return {at: Reason.TEXT for at, each in enumerate(self._series) if _is_categorical(each)}

    def __len__(self) -> int:
        return len(self._series[0]) if self._series else 0

    def cells(self, column: int) -> Any:
        if column not in self._cells:
            series = self._series[column]
            is_numeric = self.is_numeric(column)
            cells = pa.array(self.parsed(column).values) if is_numeric else _as_arrow(series)
            self._cells[column] = cells
        return self._cells[column]

    def markers(self, column: int) -> list[str]:
        return list(map(code_text, self._missing.get(column, ())))

    def gaps(self, column: int) -> frozenset[str]:
        return frozenset(["", *USUAL_GAPS, *(word.lower() for word in self.markers(column))])

    def fault(self, position: int, column: int, problem: str) -> ValueError:
        place = f"row {position}, column {self.labels[column]!r}"
        return ValueError(f"{place}: {self.cell(position, column)!r} {problem}")

    def is_numeric(self, column: int) -> bool:
        """Say whether a column holds numbers as such, and not as text."""
        if column not in self._is_numeric:
            self._is_numeric[column] = _is_numeric(self._series[column])
        return self._is_numeric[column]

    def parsed(self, column: int) -> Parsed:
        if column not in self._parsed:
            self._parsed[column] = self._parse(column)
        return self._parsed[column]

    def _parse(self, column: int) -> Parsed:
        series = self._series[column]
        if self.is_numeric(column) or series.dtype == nw.Boolean:
            values = without_codes(_as_floats(series), self._missing.get(column, []))
            spellings = +Counter({"": int(np.count_nonzero(np.isnan(values)))})
            return Parsed(values, np.zeros(len(values), bool), spellings, Notation(), plain=True)
        if not is_text((cells := self.cells(column)).type):
            return Parsed(np.full(len(self), np.nan), find_present(series), Counter(), Notation())
        mark = self.shown_decimal(column)
        parsed = parse(cells, mark or ".", self.gaps(column))
        if mark is None and decimal_evidence(self.sample(column)) == "?":
            # Nothing says whether 1,234 is a thousand or one, so it is not read as either.
            has_comma = np.asarray(pc.match_substring(cells, ",").fill_null(False))
            parsed.values[has_comma] = np.nan
            parsed.words[has_comma] = True
        return parsed

    def numbers(self, column: int, requirement: str = "must hold numbers") -> Floats:
        """Return a column as floats with NaN for the gaps, and refuse anything else in it."""
        series, label = self._series[column], self.labels[column]
        if isinstance(series, np.ndarray) or _holds_plain_floats(series):
            return without_codes(_as_floats(series), self._missing.get(column, []))
        parsed = self.parsed(column)
        for row in np.flatnonzero(parsed.words)[:1].tolist():
            raise TypeError(f"column {label!r} {requirement}, but row {row} is {series[row]!r}")
        if not series.dtype.is_float():
            for row in np.flatnonzero(np.abs(parsed.values) >= EXACT_INTEGERS).tolist():
                if series.dtype.is_integer():
                    check_exact(np.array([series[row]]), label)
                elif _is_long_id(item := series[row]):
                    raise TypeError(f"column {label!r} {requirement}, but row {row} is {item!r}")
        return parsed.values

    def read_levels(
        self, column: int, declared: Category | None, habits: GapHabits
    ) -> Levels | None:
        """Read a column as a category whose levels are its own items, of whatever type."""
        series = self._series[column]
        if declared is None and not _may_hold_levels(series):
            return None
        distinct, places = self._distinct(column)
        present = [distinct[k] for k in np.unique(places[places >= 0]).tolist()]
        listed = list(declared.levels) if declared else []
        words = [item for item in present if isinstance(item, str) and item not in listed]
        is_gap = habits.mark_words(column, [word.strip() for word in words])
        gap_words = sorted(compress(words, is_gap))
        levels = [item for item in present if item not in gap_words]
        for stray in [level for level in levels if listed and level not in listed][:1]:
            problem = f"holds {stray!r}, which is not among its given levels"
            raise ValueError(f"column {self.labels[column]!r} {problem}")
        order = listed or own_order(series)
        if declared is None:
            declared = Ordered() if order and nw.is_ordered_categorical(series) else Category()
        kind = type(declared)(order, gap_words).fitted_to(levels)
        return Levels(kind, _coded(distinct, places, kind), Counter())

    def codes(self, column: int, kind: Category) -> Integers:
        """Return each cell's position among the levels of `kind`, or `GAP` or `UNKNOWN`."""
        return _coded(*self._distinct(column), kind)

    def _distinct(self, column: int) -> tuple[list[Any], Integers]:
        """Return the distinct items, and each cell's position among them or else `GAP`."""
        series, codes = self._series[column], self._missing.get(column, [])
        distinct, places = distinct_items(series)
        if codes and self.is_numeric(column):
            places[np.isnan(self.parsed(column).values)] = GAP
        elif codes:
            marked = [k for k, item in enumerate(distinct) if is_code(item, codes)]
            places[np.isin(places, marked)] = GAP
        return distinct, places


def _coded(distinct: list[Any], places: Integers, kind: Category) -> Integers:
    positions = dict.fromkeys(kind.gap_words, GAP) | {x: k for k, x in enumerate(kind.levels)}
    return np.array([*(positions.get(item, UNKNOWN) for item in distinct), UNKNOWN, GAP])[places]


def is_number(item: Any) -> bool:
    return isinstance(item, Real | Decimal) and not isinstance(item, bool)


def check_exact(integers: Integers, name: Any) -> None:
    """Refuse integers that a float would round."""
    for value in integers[(integers > EXACT_INTEGERS) | (integers < -EXACT_INTEGERS)][:1]:
        raise ValueError(
            f"column {name!r} holds {value}, which would not survive as a float; make the column "
            "text to pass it through, or float to model it"
        )


def _is_categorical(series: Any) -> bool:
    return isinstance(series, nw.Series) and series.dtype in (nw.Categorical, nw.Enum)


def _may_hold_levels(series: nw.Series[Any]) -> bool:
    """Say whether the items are words or numbers. As objects, they might be anything."""
    if series.dtype not in _UNTYPED:
        return bool(series.dtype != nw.Binary)
    items = drop_gaps(series).to_list()
    return all(isinstance(item, str | bool | np.bool_) for item in items) or _is_numeric(series)


def _is_numeric(series: Any) -> bool:
    """Say whether the type is numeric, or the column holds only numbers as Python objects.

    Whole ones that a float would round are ids.
    """
    if isinstance(series, np.ndarray):
        return True
    if series.dtype not in (*_UNTYPED, nw.Decimal):
        return bool(series.dtype.is_numeric())
    present = drop_gaps(series).to_list()
    is_typed = bool(present) or series.dtype == nw.Decimal
    return is_typed and all(map(is_number, present)) and not any(map(_is_long_id, present))


def _is_long_id(item: Any) -> bool:
    is_large = isinstance(item, int | Decimal) and EXACT_INTEGERS <= abs(float(item)) < np.inf
    return is_large and item == int(item) and Decimal(repr(float(item))) != item


def _holds_plain_floats(series: Any) -> bool:
    """Say whether a series has NumPy's floats, whose only null is NaN."""
    stored = getattr(series.to_native(), "dtype", None)
    return isinstance(stored, np.dtype) and stored in (np.float32, np.float64)


def _as_floats(series: Any) -> Floats:
    """Return numbers with NaN for the nulls, in single precision if the column has that."""
    if isinstance(series, np.ndarray):
        return series
    if _holds_plain_floats(series):
        return np.asarray(series.to_native().array)
    values = np.full(len(series), np.nan, np.float32 if series.dtype == nw.Float32 else float)
    if (present := find_present(series)).any():
        values[present] = drop_gaps(series).to_numpy()
    return values


def _as_arrow(series: nw.Series[Any]) -> Any:
    """Return text, Booleans or times in their own type, and other single values as text."""
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "freq"):  # The periods of pandas.
        return pa.array(native.dt.to_timestamp())
    if series.dtype in _SCALAR_TYPES or _is_categorical(series):
        # Objects that start as text may not go on so, and Arrow does not know every time zone.
        with suppress(pa.ArrowException, UnicodeError):
            cells = without_views(series.to_arrow())
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
            if getattr(cells.type, "tz", None):
                pc.local_timestamp(cells.drop_null()[:1])
            if not isinstance(cells.type, pa.BaseExtensionType):
                return cells
    if series.dtype.is_nested():
        return pa.nulls(len(series))
    texts = np.full(len(series), None)
    texts[find_present(series)] = list(map(_item_text, drop_gaps(series).to_list()))
    return pa.array(texts, pa.large_string())


def _item_text(item: Any) -> str:
    """Return an item as text, with a period as the time at which it starts."""
    text = str(item.to_timestamp() if hasattr(item, "to_timestamp") else item)
    return text.encode(errors="backslashreplace").decode()  # Arrow holds only valid UTF-8.
