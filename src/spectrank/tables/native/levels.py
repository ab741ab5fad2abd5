"""A frame's columns of words, as codes and back, in each library's own types."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Integers, Mask
from ..kinds import GAP, UNKNOWN, plain_level


def find_present(column: nw.Series[Any]) -> Mask:
    """Mark the items of a series that are not null."""
    if column.implementation.is_pandas():  # It would take longer to wrap the answer in a series.
        return ~np.asarray(column.to_native().array.isna())
    return ~column.is_null().to_numpy().astype(bool)


def drop_gaps(column: nw.Series[Any]) -> nw.Series[Any]:
    """Return the items of a series that are not null, whatever its type."""
    native = column.to_native()
    if column.implementation.is_pyarrow():
        native = without_views(native).drop_null()
    elif hasattr(native.dtype, "pyarrow_dtype"):
        cells = without_views(pa.array(native)).drop_null()
        native = type(native)(cells, dtype=type(native.dtype)(cells.type))
    else:
        return column.drop_nulls()
    return nw.from_native(native, series_only=True).alias(column.name)


def without_views(cells: Any) -> Any:
    """Return Arrow `cells` with plain text for any views, which Arrow cannot filter or take."""
    kind = _type_without_views(cells.type)
    return cells if kind == cells.type else cells.cast(kind)


def _type_without_views(kind: Any) -> Any:
    def convert(field: Any) -> Any:
        return field.with_type(_type_without_views(field.type))

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _type_without_views(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(map(convert, kind))
    if pa.types.is_map(kind):
        return pa.map_(convert(kind.key_field), convert(kind.item_field), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(convert(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(convert(kind.value_field), getattr(kind, "list_size", -1))
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def distinct_items(column: Any) -> tuple[list[Any], Integers]:
    """Return the distinct items of a series or a vector, and each cell's position among them."""
    if isinstance(column, np.ndarray):
        present, items = ~np.isnan(column), column[~np.isnan(column)].tolist()
    else:
        present = find_present(column)
        items = list(compress(column.to_list(), present.tolist()))
    codes = np.full(len(column), GAP)
    try:
        places = dict.fromkeys(items, GAP)
        seen = [x for x in places if x == x]
        places.update(zip(seen, range(len(seen)), strict=True))
        codes[present] = np.fromiter(map(places.__getitem__, items), int, len(items))
    except (TypeError, ValueError):  # Lists and the like are no levels.
        return [], np.where(present, UNKNOWN, GAP)
    return list(map(plain_level, seen)), codes


def own_order(column: Any) -> list[Any]:
    """Return the levels that a column's type lists, unless they are only in order of appearance."""
    if isinstance(column, np.ndarray) or column.dtype not in (nw.Categorical, nw.Enum):
        return []
    if column.implementation.is_pandas_like() and hasattr(column.to_native(), "cat"):
        return list(map(plain_level, column.to_native().cat.categories))
    if isinstance(column.dtype, nw.Enum):
        return list(column.dtype.categories)
    if column.implementation.is_pyarrow() and column.to_native().type.ordered:
        cells = without_views(column.to_native()).combine_chunks()
        return list(map(plain_level, cells.dictionary.to_pylist()))
    return []


def with_levels(column: nw.Series[Any], rows: Integers, levels: Sequence[Any]) -> nw.Series[Any]:
    """Return `column` with these `levels` at these `rows`, in its own type if that holds them."""
    native, library = column.to_native(), column.implementation
    fill = _in_polars if library.is_polars() else _in_arrow if library.is_pyarrow() else _in_pandas
    return nw.from_native(fill(native, rows, list(levels)), series_only=True).alias(column.name)


def _in_pandas(series: Any, rows: Integers, levels: list[Any]) -> Any:
    if hasattr(series, "cat"):
        own = {plain_level(item): item for item in series.cat.categories}
        if new := [level for level in dict.fromkeys(levels) if level not in own]:
            series = series.cat.add_categories(new)
        levels = [own.get(level, level) for level in levels]
    elif hasattr(series.dtype, "pyarrow_dtype"):
        cells = _in_arrow(pa.chunked_array(pa.array(series)), rows, levels)
        return type(series)(cells, series.index, type(series.dtype)(cells.type))
    elif series.dtype.kind in "fiuM" and isinstance(levels[0], str | bool):
        series = series.astype(object)  # A column of gaps alone has no type to go by.
    series = series.copy()
    is_whole = series.dtype.kind in "iu" and all(isinstance(level, int) for level in levels)
    series.iloc[rows] = np.array(levels, series.dtype.type) if is_whole else levels
    return series


def _in_polars(series: Any, rows: Integers, levels: list[Any]) -> Any:
    cells = series.to_list()
    for row, level in zip(rows.tolist(), levels, strict=True):
        cells[row] = level
    is_untyped = series.dtype.is_(type(series)([None]).dtype) or series.dtype.is_numeric()
    if is_untyped and (isinstance(levels[0], str | bool) or not series.dtype.is_numeric()):
        return type(series)([cell if cell == cell else None for cell in cells], strict=False)
    return type(series)(cells, dtype=series.dtype, strict=not series.dtype.is_numeric())


def _in_arrow(cells: Any, rows: Integers, levels: list[Any]) -> Any:
    plain = without_views(cells).combine_chunks()
    filled = with_items(plain, rows, pa.array(levels))
    return pa.chunked_array([filled.cast(cells.type) if filled.type == plain.type else filled])


def with_items(cells: Any, rows: Integers, items: Any) -> Any:
    """Return Arrow `cells` with `items` at the ascending `rows`. A dictionary keeps its order."""
    if pa.types.is_dictionary(kind := cells.type):
        items = items.cast(kind.value_type)
        new = pc.unique(items.filter(pc.invert(pc.is_in(items, cells.dictionary))))
        dictionary = pa.concat_arrays([cells.dictionary, new])
        indices = with_items(cells.indices, rows, pc.index_in(items, dictionary))
        return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=kind.ordered)
    is_word = not (pa.types.is_integer(items.type) or pa.types.is_floating(items.type))
    if pa.types.is_null(kind) or (pa.types.is_floating(kind) and is_word):
        cells = pa.nulls(len(cells), items.type)  # A column of gaps alone has no type to go by.
    chosen = np.arange(len(cells))
    chosen[rows] = len(cells) + np.arange(len(rows))
    return pa.concat_arrays([cells, items.cast(cells.type)]).take(chosen)
