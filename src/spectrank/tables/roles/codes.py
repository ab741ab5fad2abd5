"""Whole numbers that measure nothing: ids, codes and dates."""

import re

import numpy as np
import pyarrow as pa

from ...checks import EXACT_INTEGERS, Floats
from ..correlation import rank_correlation
from ..text.columns import Columns
from ..text.parsing import Parsed
from .naming import head_word, is_named_as_counter, is_named_as_id

FEWEST_VALUES = 8  # Fewer show no pattern.
_FEWEST_COUNTED = 10  # Fewer values could count up by chance.
_COUNTERS = {"no", "nr", "number", "num", "key", "index"}
_FLAT = 2.4  # A kurtosis between a uniform distribution's and a normal one's.


def has_few_levels(known: Floats) -> bool:
    """Say whether there are no more distinct values than there are rows for each, on average."""
    return len(np.unique(known)) ** 2 <= len(known)


def are_labels(columns: Columns, at: int, parsed: Parsed) -> bool:
    """Say whether a column's name, or the way it is written, shows its whole numbers as labels."""
    name, kind, values = columns.names[at], columns.cells(at).type, parsed.values
    if is_named_as_id(name):
        return True
    if head_word(name) == "code" and np.count_nonzero(~np.isnan(values)) >= FEWEST_VALUES:
        return True
    texts = [] if parsed.plain else columns.sample(at)
    is_complete = not np.isnan(values).any()
    has_one_width = len(set(map(len, texts))) == 1
    if any(re.fullmatch(r"0\d+", text) for text in texts) and (is_complete or has_one_width):
        return True
    if np.nanmax(np.abs(values)) >= EXACT_INTEGERS:
        return pa.types.is_integer(kind) or any(map(str.isdecimal, texts))
    if is_complete and is_named_as_counter(name):  # NO may as well be a gas.
        return len(np.unique(values)) == len(values)
    return False


def counts_rows(values: Floats) -> bool:
    return len(values) >= _FEWEST_COUNTED and values[0] % 1 == 0 and (np.diff(values) == 1).all()


def look_like_dates(values: Floats) -> bool:
    """Say whether the values read as 202401, 20240131 or 202401311830."""
    known = _whole_numbers(values)
    if known is None or _width(known.min()) != (width := _width(known.max())):
        return False
    if width not in (6, 8, 10, 12, 14):
        return False
    parts = [known // 10 ** (width - 4), *(known // 10**k % 100 for k in range(width - 6, -1, -2))]
    ranges = (1800, 2200), (1, 12), (1, 31), (0, 24), (0, 59), (0, 59)
    return all(
        low <= x.min() and x.max() <= high for x, (low, high) in zip(parts, ranges, strict=False)
    )


def look_like_codes(name: str, values: Floats, others: list[Floats]) -> bool:
    """Judge by the spread of whole numbers. An amount is round, or mostly goes with `others`."""
    if (known := _whole_numbers(values)) is None:
        return False
    distinct, width = np.unique(known), _width(known.max())
    if len(distinct) == len(known):
        is_serial = width > 3 and np.ptp(known) < 3 * len(values) and known.max() > 2200
        if is_serial or (head_word(name) in _COUNTERS and (np.diff(known) > 0).all()):
            return True
    if width != _width(known.min()) or not others:
        return False
    spacing = np.gcd.reduce(np.diff(distinct).astype(np.int64))
    is_scattered = np.ptp(distinct) > 3 * len(distinct) * spacing and np.mean(known % 5 == 0) < 0.5
    has_levels = 2 < len(distinct) <= len(known) / 3
    is_flat = np.mean((known - known.mean()) ** 4) < _FLAT * known.var() ** 2
    if is_scattered and has_levels and width > 3 and has_few_levels(known):
        return True  # Like postcodes, they may well go with the rest of their rows.
    has_shape = width > 7 or (width > 1 and has_levels) or (width > 3 and is_flat)
    return bool(is_scattered and has_shape) and _is_unrelated(values, others)


def _whole_numbers(values: Floats) -> Floats | None:
    """Return the known values, if they are enough to judge by, whole, varied and not negative."""
    known = values[~np.isnan(values)]
    if len(known) < FEWEST_VALUES or not 0 <= known.min() < known.max() < 1e18:
        return None
    return None if (known % 1).any() else known


def _width(number: float) -> int:
    return len(f"{number:.0f}")


def _is_unrelated(values: Floats, others: list[Floats]) -> bool:
    """Say whether a column has no clear rank correlation with any other, or with its last value."""
    for other in np.append(np.nan, values[:-1]), *others:
        both = ~np.isnan(values) & np.isfinite(other)
        if both.sum() >= FEWEST_VALUES // 2 and np.ptp(values[both]) and np.ptp(other[both]):
            correlation = rank_correlation(values[both], other[both])
            if abs(correlation) > np.clip(3 / np.sqrt(both.sum()), 0.2, 0.8):
                return False
    return True
