"""Looking up a column or a level of the index, by its name or its position."""

from typing import Any

import narwhals as nw

from ...wording import listing


def list_keys(group: Any) -> list[Any]:
    """Return the columns that a setting names, as a list."""
    if group is None or group is False:
        return []
    if group is True:
        raise TypeError("group must name columns, or be None to look for one, or False; got True")
    return list(group) if isinstance(group, list | tuple) else [group]


def index_levels(source: Any) -> dict[Any, nw.Series[Any]]:
    """Return the levels of a pandas index as series, by their names."""
    index = nw.maybe_get_index(source) if isinstance(source, nw.DataFrame) else None
    levels = [] if index is None else map(index.get_level_values, range(index.nlevels))
    return {each.name: nw.from_native(each.to_series(), series_only=True) for each in levels}


def position_of(source: Any, key: Any) -> int | None:
    """Return the position of the column with this name, or else this position, if there is one."""
    names = source.columns if isinstance(source, nw.DataFrame) else []
    if key in names or key in index_levels(source):
        return names.index(key) if key in names else None
    return int(key) if key in range(source.shape[1]) else None


def has_key(source: Any, key: Any) -> bool:
    """Say whether a key is that of a column or of a level of the index."""
    return position_of(source, key) is not None or key in index_levels(source)


def column_of(source: Any, key: Any, argument: str) -> Any:
    """Return a column, or a level of the index, as a series or a vector."""
    if (at := position_of(source, key)) is not None:
        return source[:, at]
    if key not in (levels := index_levels(source)):
        names = [*getattr(source, "columns", range(source.shape[1])), *filter(None, levels)]
        raise ValueError(f"{argument} names {key!r}, but the table has {listing(names, 20)}")
    return levels[key]
