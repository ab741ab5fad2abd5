"""The rule that a column whose values pile up at an extreme, as ratings do, ends there."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..distributions.predictive import Predictive
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.bounds import support_limits
from ..tables.cells import Cells
from ..tables.limits import OPEN_ENDS
from .rule import Rule, rows_within


@stored("scale_ends", "ends")
@dataclass(frozen=True, eq=False)
class ScaleEnds(Rule):
    """The `ends` of each column's scale, or infinities, of shape (2, columns).

    An end is a value that occurs, so whatever a model puts beyond it belongs on it.
    """

    ends: Floats

    @classmethod
    def find(cls, values: Floats) -> "ScaleEnds":
        """Take each extreme of a varying column at which there is a point mass."""
        ends = np.tile([[-np.inf], [np.inf]], values.shape[1])
        for at, column in enumerate(values.T):
            seen = column[~np.isnan(column)]
            if len(seen) and seen.min() < seen.max():
                ends[:, at] = support_limits(seen)
        return cls(ends)

    def __bool__(self) -> bool:
        return bool(np.isfinite(self.ends).any())

    def _ends(self, cells: Cells) -> Floats:
        holds = rows_within(self.ends, cells)
        return np.where(holds, self.ends[:, None], OPEN_ENDS)

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        return predictive.clip(self._ends(cells))

    def mend(
        self, draws: Floats, predictive: Predictive, cells: Cells, rng: np.random.Generator
    ) -> Floats:
        return np.clip(draws, *self._ends(cells))

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect(self, ends=(2, columns))
