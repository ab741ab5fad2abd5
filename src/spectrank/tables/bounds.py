"""Limits on filled values: the caller's bounds, and those of the data's own support."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checks import Floats, Integers, nulls_as_nan
from ..operators.terms.observed import Observed
from .kinds import by_position, is_by_column

NO_LIMITS = -np.inf, np.inf
# So many ties at an extreme do not come from rounding a tail, so the scale must end there.
_FEWEST_TIES, _LEAST_MASS = 5, 0.005


def column_bounds(bounds: Any, names: list[Any]) -> tuple[Floats, Floats]:
    """Do as `parse_bounds` for a table, whose columns may be given by their `names`.

    Either side may map columns to numbers, or the whole may map columns to `(low, high)`.
    """
    if isinstance(bounds, Mapping):
        for name, pair in bounds.items():
            _check_pair(pair, f"the bounds of column {name!r}")
        bounds = [{name: pair[side] for name, pair in bounds.items()} for side in (0, 1)]
    if bounds is not None:
        _check_pair(bounds, "bounds")
        bounds = [_in_order(side, names) if is_by_column(side) else side for side in bounds]
    return parse_bounds(bounds, len(names))


def _in_order(side: Any, names: list[Any]) -> list[Any]:
    has_no_names = names == list(range(len(names)))
    if has_no_names and not isinstance(side, Mapping) and not set(side.keys()) <= set(names):
        return list(side)  # As when a frame's extremes bound its array.
    given = by_position(side, names, "bounds")
    items = nulls_as_nan([given.get(at) for at in range(len(names))])
    return [None if item != item else item for item in items]  # A series can hold no None.


def _check_pair(bounds: Any, what: str) -> None:
    if isinstance(bounds, str | Mapping) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"{what} must be (low, high), with None for an open side; got {bounds!r}")


def parse_bounds(bounds: Any, columns: int) -> tuple[Floats, Floats]:
    """Return `(low, high)` as two vectors. Each side is None, a number, or one for each column."""
    if bounds is None:
        bounds = None, None
    _check_pair(bounds, "bounds")
    low, high = _side(bounds[0], -np.inf, columns), _side(bounds[1], np.inf, columns)
    empty = ~(low <= high) | (low == np.inf) | (high == -np.inf)
    if empty.any():
        at = np.argmax(empty)
        place = "" if empty.all() else f" for column {at}"
        raise ValueError(
            f"bounds leave no room{place}: low is {low[at]:g} and high is {high[at]:g}"
        )
    return low, high


def _side(side: Any, unbounded: float, columns: int) -> Floats:
    items = np.array(side, dtype=object)
    if items.shape not in ((), (columns,)):
        raise ValueError(
            f"a side of bounds must hold 1 value or {columns}, got shape {items.shape}"
        )
    try:
        values = np.array([unbounded if item is None else float(item) for item in items.flat])
    except (TypeError, ValueError):
        raise TypeError(f"bounds must hold numbers or None, got {side!r}") from None
    return np.broadcast_to(values, columns)


def support_limits(values: Floats) -> tuple[float, float]:
    """Return each extreme that has a point mass, as on a rating scale, and else an infinity."""
    extremes = float(values.min()), float(values.max())
    return _point_masses(extremes, _counts_at(extremes, values), len(values))


def support_limits_of_entries(entries: Observed) -> tuple[float, float]:
    extremes = entries.extent
    counts = entries.summed(lambda cells: _counts_at(extremes, cells.values))
    return _point_masses(extremes, counts, entries.size)


def _counts_at(extremes: tuple[float, float], values: Floats) -> Integers:
    return np.array([np.count_nonzero(values == extreme) for extreme in extremes])


def _point_masses(
    extremes: tuple[float, float], counts: Integers, size: int
) -> tuple[float, float]:
    low, high = counts >= max(_FEWEST_TIES, _LEAST_MASS * size)
    return extremes[0] if low else -np.inf, extremes[1] if high else np.inf
