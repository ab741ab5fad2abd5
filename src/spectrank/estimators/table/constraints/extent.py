"""Where a table's columns were seen to lie, which keeps the answers for rows like its own sane."""

from dataclasses import dataclass

import numpy as np

from ....checks import Floats, Integers, Mask
from ...columns.kinds import NEARLY_ZERO, Number

_FEW = 4  # The range of about so few values is half that of their distribution.


@dataclass(frozen=True, eq=False)
class Extent:
    """The span of each fitted column. It says nothing of a new row with a value outside it.

    In its methods, `known` holds some rows in the caller's units, with NaN in the gaps.

    Attributes:
        ends: Each column's least and greatest value, of shape (2, columns), or NaN if it had none.
        is_unsigned: Whether it had no negative value, and was not declared a plain number.
    """

    ends: Floats
    is_unsigned: Mask

    @classmethod
    def of(cls, numbers: Floats, declared: list[Number | None]) -> "Extent":
        ends = np.array([end.reduce(numbers, axis=0, initial=np.nan) for end in (np.fmin, np.fmax)])
        is_open = np.array([kind != Number() for kind in declared], bool)
        return cls(ends, is_open & (ends[0] >= 0))

    def _covers(self, known: Floats) -> Mask:
        """Mark the rows that lie within the fitted ones, with shape (rows, 1)."""
        return ~((known < self.ends[0]) | (known > self.ends[1])).any(axis=1, keepdims=True)

    def floors(self, known: Floats) -> Floats:
        """Return the bound under each cell. It is 0 only in a column where 0 was seen."""
        return np.where(self._covers(known) & self.is_unsigned, NEARLY_ZERO * self.ends[0], -np.inf)

    def _margins(self, known: Floats) -> Floats:
        ranges = self.ends[1] - self.ends[0]
        return np.where(self._covers(known) & (ranges > 0), ranges, np.inf)

    def reach_of_fills(self, known: Floats) -> Floats:
        """Return the values one range outside each cell's column, of shape (2, rows, columns)."""
        low, high = np.nan_to_num(self.ends)
        margins = self._margins(known)
        return np.stack([low - margins, high + margins])

    def reach_of_draws(self, known: Floats, fills: Floats, counts: Integers) -> Floats:
        """Return the same about the column and the cell's fill, for columns of `counts` values."""
        margins = self._margins(known) * (1 + _FEW / np.maximum(counts, 1))
        low, high = np.fmin(self.ends[0], fills), np.fmax(self.ends[1], fills)
        return np.stack([low - margins, high + margins])
