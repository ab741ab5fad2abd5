"""Gap markers: numbers such as -999 that were written where nothing was measured."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Floats, Integers, Mask
from ..errors import MarkerWarning, warn
from ..storage.records import stored
from .frames import extremes
from .subgroups import in_subgroup

# From 99 to 999999999, and with decimals as in 999.9, in either sign and precision.
_NINES = np.array(
    [
        float(precision(f"{sign}{'9' * digits}.{'9' * decimals}"))
        for digits in range(2, 10)
        for decimals in range(4)
        for sign in "+-"
        for precision in (np.float64, np.float32)
    ]
)
_FAR = 1.5  # Times the range of the other values.
_FAR_ABOVE = 8.0  # A heavy tail reaches upwards, so there a value needs more unless it is nines.
_FEWEST = 8  # Values. Fewer show no range, and fewer distinct ones may be the steps of a scale.
_FEWEST_TIES = 5  # Rounding can tie a few values in a heavy tail.
_MOST_MARKERS = 4  # At one end of a column, as in 96 to 99 for the kinds of non-response.
_MOST_ROWS = 20_000  # A marker too rare to show in so many is found as a gross error.


@stored("markers", "columns values spans")
@dataclass(frozen=True, eq=False)
class Markers:
    """The markers that a fit found, and the rule by which a new row's are known.

    Attributes:
        columns, values: Each marker's column and value.
        spans: Each column's low and high limit, of shape (2, columns). Beyond those, a run of nines
            or another column's marker is a marker too.
    """

    columns: Integers
    values: Floats
    spans: Floats

    @classmethod
    def find(cls, numbers: Floats, codes: Integers) -> "Markers":
        """Look for repeated values that lie far from the rest, and that nothing accounts for."""
        some = slice(None, None, 1 + len(numbers) // _MOST_ROWS)
        sample, codes = numbers[some], codes[some]
        isolated = [
            (at, value)
            for at in np.flatnonzero(_has_telling_end(sample)).tolist()
            for value in isolated_values(sample[:, at])
        ]
        rest = _without(sample, isolated)
        repeats = Counter[float]()
        for at, value in isolated:
            repeats[value] += int(np.count_nonzero(sample[:, at] == value))
        sure = {
            value
            for at, value in isolated
            if repeats[value] > 1 and _is_marker(value, sample[:, at], rest, at, codes)
        }
        found = [(at, value) for at, value in isolated if value in sure]
        columns = np.array([at for at, _ in found], int)
        values = np.array([value for _, value in found], float)
        return cls(columns, values, _spans(_without(sample, found)))

    def marks(self, numbers: Floats) -> Mask:
        """Mark the cells of some rows that hold a marker."""
        marks = (numbers < self.spans[0]) | (numbers > self.spans[1])
        if marks.any():
            marks[marks] = np.isin(numbers[marks], np.append(_NINES, self.values))
        for at, value in zip(self.columns, self.values, strict=True):
            marks[:, at] |= numbers[:, at] == value
        return marks


def warn_of_markers(numbers: Floats, marks: Mask, names: list[Any]) -> None:
    """Name the markers at the `marks`, and the columns that hold each."""
    if not marks.any():
        return
    cols, values = np.nonzero(marks)[1], numbers[marks]
    for value in np.unique(values).tolist():
        message = (
            f"column {{columns}} holds {value:.10g}, far from its other values, so that is left "
            f"out of the model and not changed; if it marks a gap, pass missing={value:.10g}"
        )
        columns = np.unique(cols[values == value]).tolist()
        warn(MarkerWarning.at(message, names, columns=columns), MarkerWarning)


def _has_telling_end(numbers: Floats) -> Mask:
    """Mark the columns whose least or greatest value repeats, or is a run of nines."""
    ends = extremes(numbers)
    ties = np.count_nonzero(numbers == ends[:, None], axis=1)
    return ((ties > 1) | np.isin(ends, _NINES)).any(axis=0)


def _without(numbers: Floats, markers: list[tuple[int, float]]) -> Floats:
    rest = numbers.copy() if markers else numbers
    for at, value in markers:
        rest[rest[:, at] == value, at] = np.nan
    return rest


def _spans(numbers: Floats) -> Floats:
    low, high = extremes(numbers)
    with np.errstate(over="ignore"):
        spans = np.array([low - _FAR * (high - low), high + _FAR * (high - low)])
    has_range = np.count_nonzero(~np.isnan(numbers), axis=0) >= _FEWEST
    return np.where(has_range, spans, [[-np.inf], [np.inf]])


def _is_with_nines(value: float, values: Floats) -> bool:
    """Say whether a value is a run of nines among `values`, or a code beside one, as 98 is."""
    return bool((np.abs(values[np.isin(values, _NINES)] - value) < _MOST_MARKERS).any())


def isolated_values(values: Floats) -> Iterator[float]:
    """Yield the whole numbers that repeat, and runs of nines, that lie far from all other values.

    Zero is never one: it is what many things measure when they are off.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_nines = np.isin(distinct, _NINES)
    is_code = is_nines | ((counts > 1) & (distinct % 1 == 0) & (distinct != 0))
    for way in 1, -1:
        inwards = np.arange(len(distinct))[::way]
        for count in range(min(_MOST_MARKERS, len(distinct) - 2), 0, -1):
            outer, inner = inwards[:count], inwards[count:]
            if not is_code[outer].all():
                continue
            if is_nines[inner[-1]] and len(inner) > 2:  # The far end may be a marker too.
                inner = inner[:-1]
            nearest = distinct[outer[-1]]
            # Several values are a cluster of data, unless they are nines or of the wrong sign.
            changes_sign = nearest < 0 <= distinct[inner].min()
            are_codes = count == 1 or changes_sign or _is_with_nines(nearest, distinct[outer])
            if not (are_codes and counts[inner].sum() >= _FEWEST):
                continue
            gap = abs(distinct[inner[0]] - nearest)
            spread = np.ptp(distinct[inner])
            is_varied = len(inner) >= _FEWEST or _is_with_nines(nearest, distinct[outer])
            stands_out = changes_sign and counts[outer[0]] > 2 and gap > 3 * spread / len(inner)
            if is_varied and (gap > _FAR * spread or stands_out):
                yield from distinct[outer].tolist()
                break


def _has_form_of_marker(value: float, values: Floats, least_other: float) -> bool:
    return value < 0 <= least_other or _is_with_nines(value, values)


def markers_among(values: Floats) -> Floats:
    """Return the markers among some of a log's or a tensor's values, as their form alone shows."""
    isolated = list(isolated_values(values))
    least = values[~np.isin(values, isolated)].min(initial=np.inf)
    repeated = (value for value in isolated if np.count_nonzero(values == value) > 1)
    return np.array([value for value in repeated if _has_form_of_marker(value, values, least)])


def _is_marker(value: float, column: Floats, rest: Floats, at: int, codes: Integers) -> bool:
    """Say whether an isolated value marks gaps, or is that of a subgroup such as one country."""
    low, high = extremes(rest[:, at])
    if _has_form_of_marker(value, column, low):
        return True
    if 0 < value - high < _FAR_ABOVE * (high - low):
        return False
    seen = ~np.isnan(column)
    holders = column[seen] == value
    others = np.delete(rest[seen], at, axis=1)
    return holders.sum() >= _FEWEST_TIES and not in_subgroup(holders, others, codes[seen]).any()
