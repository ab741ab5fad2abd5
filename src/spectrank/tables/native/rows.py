"""A frame or an array with further rows, in its own library's types."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import narwhals as nw
import numpy as np

from ...checks import Integers, Mask
from .index import index_levels, position_of
from .levels import with_levels


def insert_rows(
    source: Any, rows: Integers, is_new: Mask, items: Mapping[Any, list[Any]], kept: Sequence[int]
) -> Any:
    """Return these `rows` of a source. The new ones have `items` under some keys, and else gaps.

    They keep what they copy in the columns at the `kept` positions, and in any index of labels.
    """
    places = np.flatnonzero(is_new)
    given = {position_of(source, key): own for key, own in items.items()}
    blank = [at for at in range(source.shape[1]) if at not in kept and at not in given]
    if isinstance(source, np.ndarray):
        array = source[rows]
        array[places[:, None], blank] = np.nan
        for at, own in given.items():
            array[places, at] = own
        return array
    longer = source[rows.tolist()]
    levels = {
        key: _with_times(x, places, items.get(key)) for key, x in index_levels(longer).items()
    }
    frame = nw.maybe_reset_index(longer)
    is_old = nw.new_series("", ~is_new, backend=frame.implementation)
    columns = [_blank(frame[:, at], is_old) for at in blank]
    columns += [
        _with_times(frame[:, at], places, own) for at, own in given.items() if at is not None
    ]
    native = frame.with_columns(*columns).to_native()
    if any(
        key is not None or key in items or not x.dtype.is_integer() for key, x in levels.items()
    ):
        pandas = nw.get_native_namespace(frame)
        arrays = [pandas.Index(level.to_native(), name=key) for key, level in levels.items()]
        native.index = pandas.MultiIndex.from_arrays(arrays) if len(arrays) > 1 else arrays[0]
    return nw.from_native(native, eager_only=True)


def _blank(column: nw.Series[Any], is_old: nw.Series[Any]) -> nw.Series[Any]:
    if column.implementation.is_pandas_like():
        return nw.from_native(column.to_native().where(is_old.to_native()), series_only=True)
    return column.to_frame().select(nw.when(is_old).then(column).alias(column.name))[:, 0]


def _with_times(column: nw.Series[Any], rows: Integers, items: list[Any] | None) -> nw.Series[Any]:
    """Put `items` at some rows, as objects of the kind that stood there."""
    if not items:
        return column
    example = column[int(rows[0])]
    if hasattr(example, "to_timestamp"):
        items = [type(example)(item, example.freq) for item in items]
    elif isinstance(example, date) and isinstance(items[0], str):
        items = list(map(type(example).fromisoformat, items))
    elif column.dtype.is_integer():
        items = list(map(round, items))
    return with_levels(column, rows, items)
