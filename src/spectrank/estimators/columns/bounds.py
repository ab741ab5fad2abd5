"""Limits on filled values."""

from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...operators.terms.observed import Observed

OPEN_ENDS = -np.inf, np.inf
_PILE, _PILE_SHARE = 5, 0.005


def parse_bounds(bounds: Any, columns: int) -> tuple[Floats, Floats]:
    """`(low, high)` as two vectors. Each side is None, a number, or one for each column."""
    if bounds is None:
        bounds = None, None
    if isinstance(bounds, str) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be (low, high), with None for an open side; got {bounds!r}")
    low, high = _side(bounds[0], -np.inf, columns), _side(bounds[1], np.inf, columns)
    empty = ~(low <= high) | (low == np.inf) | (high == -np.inf)
    if empty.any():
        at = np.argmax(empty)
        place = "" if empty.all() else f" for column {at}"
        raise ValueError(
            f"bounds leave no room{place}: low is {low[at]:g} and high is {high[at]:g}"
        )
    return low, high


def _side(side: Any, open_end: float, columns: int) -> Floats:
    items = np.array(side, dtype=object)
    if items.shape not in ((), (columns,)):
        raise ValueError(
            f"a side of bounds must hold 1 value or {columns}, got shape {items.shape}"
        )
    try:
        values = np.array([open_end if item is None else float(item) for item in items.flat])
    except (TypeError, ValueError):
        raise TypeError(f"bounds must hold numbers or None, got {side!r}") from None
    return np.broadcast_to(values, columns)


def hard_ends(values: Floats) -> tuple[float, float]:
    """The extremes at which values pile up, as at the ends of a rating scale. Others are open."""
    ends = float(values.min()), float(values.max())
    return _piled(ends, _counts_at(ends, values), len(values))


def hard_ends_of_log(log: Observed) -> tuple[float, float]:
    ends = log.extent
    return _piled(ends, log.summed(lambda cells: _counts_at(ends, cells.values)), log.size)


def _counts_at(ends: tuple[float, float], values: Floats) -> Integers:
    return np.array([np.count_nonzero(values == end) for end in ends])


def _piled(ends: tuple[float, float], counts: Integers, size: int) -> tuple[float, float]:
    low, high = counts >= max(_PILE, _PILE_SHARE * size)
    return ends[0] if low else -np.inf, ends[1] if high else np.inf
