"""The weights of a table's cells, in the forms in which the models take them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Floats, Mask

VAGUE = 0.8
"""A model that cannot weigh a cell does better without one whose reliability is below this."""


@dataclass(frozen=True, eq=False)
class CellWeights:
    """The weights of some cells. Indexing selects from all its arrays, which have one shape.

    Attributes:
        given: The caller's.
        relative: Those over their column's mean, and so the same in any units.
        reliability: The share of a value's variance that is not its own error.
    """

    given: Floats
    relative: Floats
    reliability: Floats

    def __getitem__(self, which: Any) -> "CellWeights":
        return CellWeights(self.given[which], self.relative[which], self.reliability[which])

    @property
    def vague(self) -> Mask:
        """This marks the cells that are too unreliable to take at face value."""
        return self.reliability < VAGUE

    def widen(self, columns: int) -> "CellWeights":
        """Return a table's weights with typical ones added on the right, up to so many columns."""
        if not (more := columns - self.given.shape[1]):
            return self
        arrays = self.given, self.relative, self.reliability
        return CellWeights(*(np.pad(x, [(0, 0), (0, more)], constant_values=1) for x in arrays))

    def temper(self, floor: float) -> Floats:
        """Return the relative weights of cells that also share an error of variance `floor`."""
        return (1 + floor) / (1 / self.relative + floor)
