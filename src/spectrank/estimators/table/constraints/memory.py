"""What a fit keeps of its limits, for the rows that it is later given without any."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....checks import Floats
from ....storage.records import stored
from ....tables.limits import GapLimits
from ....tables.recall import first_rows, recalled


@stored("fitted_limits", "are_low hashes rows")
@dataclass(frozen=True, eq=False)
class FittedLimits:
    """The limits of the fitted rows that had any.

    Attributes:
        are_low: Whether every gap, in any row, is below a limit that is not known.
        hashes: A sorted hash of each such row's values, by which that row is known again.
        rows: Their low limits beside their high ones, of shape (rows, 2 x columns).
    """

    are_low: bool
    hashes: Any
    rows: Floats

    @classmethod
    def of(cls, numbers: Floats, limits: GapLimits) -> "FittedLimits":
        """Keep them. Rows with equal values and other limits get the widest of those."""
        limited = np.flatnonzero(np.isfinite(limits.ends).any(axis=(0, 2)))
        hashes, _ = first_rows(numbers[limited])
        places = recalled(numbers, hashes, np.arange(len(hashes))[:, None], np.array([-1]))[:, 0]
        ends: Any = np.repeat([[[np.inf]], [[-np.inf]]], len(hashes), 1).repeat(numbers.shape[1], 2)
        for end, own, widest in zip(ends, limits.ends, (np.minimum, np.maximum), strict=True):
            widest.at(end, places[places >= 0], own[places >= 0])
        return cls(bool(limits.is_low.any()), hashes, np.hstack(list(ends)))

    def recalled(self, numbers: Floats) -> GapLimits:
        none = np.repeat([-np.inf, np.inf], numbers.shape[1])
        ends = np.split(recalled(numbers, self.hashes, self.rows, none), 2, axis=1)
        return GapLimits(np.array(ends), np.isnan(numbers) & self.are_low)
