"""Where a table's columns were seen to lie, which keeps the answers for rows like its own sane."""

from dataclasses import dataclass

import numpy as np

from ....checks import Floats, Integers, Mask
from ....storage.records import stored
from ....tables.frames import extremes
from ....tables.kinds import NEARLY_ZERO, Number

_FEW = 4  # The range of about so few values is half that of their distribution.
_TAIL = 4  # Values. A new one seldom passes the last by twice the span of so many.
_MOST_ROWS = 5000  # They show how a tail thins out.


@stored("extent", "ends fences is_unsigned")
@dataclass(frozen=True, eq=False)
class Extent:
    """The span of each fitted column, and the rows that it speaks for.

    In its methods, `known` holds some rows in the caller's units, with NaN in the gaps.

    Attributes:
        ends: Each column's least and greatest value, of shape (2, columns), or NaN if it had none.
        fences: How far beyond those another sample might reach. A new row with a value past them
            lies outside the fitted ones, so its fills may be negative or far.
        is_unsigned: Whether a column had no negative value, and was not declared a plain number.
    """

    ends: Floats
    fences: Floats
    is_unsigned: Mask

    @classmethod
    def of(cls, numbers: Floats, declared: list[Number | None]) -> "Extent":
        ends = extremes(numbers)
        ordered = np.sort(numbers[:: 1 + len(numbers) // _MOST_ROWS], axis=0)
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
        depths = np.minimum(_TAIL, last // _TAIL)
        inner = np.take_along_axis(ordered, np.array([depths, last - depths]), axis=0)
        fences = np.where(ends[0] < ends[1], ends + 2 * (ends - inner), np.nan)
        fences[0] = np.where(ends[0] >= 0, np.maximum(fences[0], 0), fences[0])
        is_open = np.array([kind != Number() for kind in declared], bool)
        return cls(ends, fences, is_open & (ends[0] >= 0))

    def _covers(self, known: Floats) -> Mask:
        """Mark the rows that are like the fitted ones, with shape (rows, 1)."""
        return ~((known < self.fences[0]) | (known > self.fences[1])).any(axis=1, keepdims=True)

    @property
    def _ranges(self) -> Floats:
        """These are infinite for the columns that show no range."""
        return np.where(self.ends[0] < self.ends[1], self.ends[1] - self.ends[0], np.inf)

    def floors(self, known: Floats) -> Floats:
        """Return bounds that broadcast to the cells. One is 0 only where 0 was seen."""
        if not self.is_unsigned.any():
            return np.full((1, known.shape[1]), -np.inf)
        return np.where(self._covers(known) & self.is_unsigned, NEARLY_ZERO * self.ends[0], -np.inf)

    def within_reach(self, known: Floats, fills: Floats) -> Floats:
        """Return the `fills` of rows like the fitted ones at most a range outside their columns."""
        low, high = np.nan_to_num(self.ends)
        low, high = low - self._ranges, high + self._ranges
        if (fills.min(axis=0) >= low).all() and (fills.max(axis=0) <= high).all():
            return fills
        return np.where(self._covers(known), np.clip(fills, low, high), fills)

    def reach_of_draws(self, fills: Floats, counts: Integers) -> Floats:
        """Return the values a range beyond each column and fill, of shape (2, rows, columns).

        The columns had `counts` values. A fill that is farther out than that has more room.
        """
        low, high = np.fmin(self.ends[0], fills), np.fmax(self.ends[1], fills)
        margins = self._ranges * (1 + _FEW / np.maximum(counts, 1))
        margins = np.maximum(margins, high - low - self._ranges)
        return np.stack([low - margins, high + margins])
