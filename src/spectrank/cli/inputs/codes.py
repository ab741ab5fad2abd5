"""Numbers that measure nothing: columns of codes, and values that mark a gap."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from ...checks import Floats
from ...errors import warn
from ...files.sheet import Sheet
from ...tables.correlation import rank_correlation
from ...tables.kinds import name_words
from ...tables.markers import isolated_values
from ...wording import listing

_FEWEST, _MOST_ROWS, _MOST_OTHERS = 8, 5000, 50  # Values to judge by; and enough of a table.
_COUNTERS = {"no", "nr", "number", "num", "key", "index"}
_FLAT = 2.4  # A kurtosis between a uniform distribution's and a normal one's.


def _are_dates(known: Floats) -> bool:
    """Say whether whole numbers of one width read as 202401, 20240131 or 202401311830."""
    if (width := len(f"{known[0]:.0f}")) not in (6, 8, 10, 12, 14):
        return False
    parts = [known // 10 ** (width - 4), *(known // 10**k % 100 for k in range(width - 6, -1, -2))]
    ranges = (1800, 2200), (1, 12), (1, 31), (0, 24), (0, 59), (0, 59)
    return all(
        low <= x.min() and x.max() <= high for x, (low, high) in zip(parts, ranges, strict=False)
    )


def _is_unrelated(values: Floats, others: list[Floats]) -> bool:
    """Say whether a column has no clear rank correlation with any other, or with its last value."""
    for other in np.append(np.nan, values[:-1]), *others:
        both = ~np.isnan(values + other)
        if both.sum() >= _FEWEST // 2 and np.ptp(values[both]) and np.ptp(other[both]):
            correlation = rank_correlation(values[both], other[both])
            if abs(correlation) > np.clip(3 / np.sqrt(both.sum()), 0.2, 0.8):
                return False
    return True


def _are_codes(name: str, values: Floats, others: list[Floats]) -> bool:
    """Judge by the spread of whole numbers. An amount is round, or goes with other columns."""
    rows = np.flatnonzero(~np.isnan(values))
    known, last_word = values[rows], "".join(name_words(name)[-1:])
    if len(known) < _FEWEST or (known % 1).any() or not 0 <= known.min() < known.max() < 1e18:
        return False
    distinct, width = np.unique(known), len(f"{known.max():.0f}")
    is_even, is_unique = width == len(f"{known.min():.0f}"), len(distinct) == len(known)
    if last_word == "code" or (is_even and _are_dates(known)):
        return True
    is_serial = is_unique and width > 3 and np.ptp(known) < 3 * len(values) and known.max() > 2200
    if is_serial or (last_word in _COUNTERS and is_unique and (np.diff(known) > 0).all()):
        return True
    spacing = np.gcd.reduce(np.diff(distinct).astype(np.int64))
    is_scattered = np.ptp(distinct) > 3 * len(distinct) * spacing and np.mean(known % 5 == 0) < 0.5
    has_levels = 2 < len(distinct) <= len(known) / 3
    is_flat = np.mean((known - known.mean()) ** 4) < _FLAT * known.var() ** 2
    has_shape = width > 7 or (width > 1 and has_levels) or (width > 3 and is_flat)
    return bool(is_even and is_scattered and has_shape and others) and _is_unrelated(values, others)


def non_measurements(
    sheet: Sheet, columns: dict[int, Floats], kept: Collection[int]
) -> dict[int, str]:
    """Return those of the numeric `columns`, but any `kept`, whose gaps should stay, and why."""
    shares = {at: float(np.mean(~np.isnan(values))) for at, values in columns.items()}
    is_full, found = bool(shares) and np.median([*shares.values()]) > 0.5, {}
    some = {at: columns[at][:_MOST_ROWS] for at in list(columns)[:_MOST_OTHERS]}
    for at, values in columns.items():
        if at in kept or shares[at] == 1 or sheet.grid.kind == "sparse":
            continue
        is_scarce = is_full and shares[at] < 0.5 and len(values) >= _FEWEST
        if is_scarce and np.nanmin(values) == np.nanmax(values):
            found[at] = "too few values"
        elif (
            is_scarce
            and sheet.has_header
            and sheet.names[at] == str(at + 1)
            and sheet.names[at - 1] != str(at)
        ):
            found[at] = "beside the table"
        elif _are_codes(
            sheet.names[at], values[:_MOST_ROWS], [x for k, x in some.items() if k != at]
        ):
            found[at] = "codes"
    return found if len(found) < len(columns) else {}


def warn_of_markers(columns: dict[str, Floats]) -> None:
    """Warn of values such as -999 or -200, which may mark gaps."""
    holders = defaultdict(list)
    for name, values in columns.items():
        for marker in isolated_values(values):
            holders[marker + 0].append(name)
    for marker, names in list(holders.items())[:_FEWEST]:
        problem = f"column {listing(names)} holds {marker:.10g}, far from its other values"
        remedy = (
            f"--missing {marker:.10g}, or for one column --missing {f'{names[0]}={marker:.10g}'!r}"
        )
        warn(f"{problem}; if that marks a gap, pass {remedy}", UserWarning)
