"""The rule that amounts, and other columns that have shown no sign, are not negative."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..distributions.predictive import Predictive
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from ..tables.kinds import NEARLY_ZERO, Number
from .rule import Rule, rows_within


@stored("floors", "floors least fences")
@dataclass(frozen=True, eq=False)
class Floors(Rule):
    """The least value that each column can take, in the rows that lie within some `fences`.

    Attributes:
        floors: 0 where 0 occurs, just above 0 where it does not, or else minus infinity.
        least: The least value that was seen in each column.
        fences: Of shape (2, columns).
    """

    floors: Floats
    least: Floats
    fences: Floats

    @classmethod
    def of_kinds(cls, kinds: Sequence[Number], least: Floats) -> "Floors":
        """Take the floors of amounts and counts, which hold unless a row has a negative one."""
        floors = np.array([kind.floor(x) for kind, x in zip(kinds, least.tolist(), strict=True)])
        low = np.where(floors >= 0, 0, -np.inf)
        return cls(floors, least, np.array([low, np.full(len(low), np.inf)]))

    @classmethod
    def of_signs(cls, declared: Sequence[Number | None], least: Floats, fences: Floats) -> "Floors":
        """Put a floor under each column with no negative value, unless it is a declared number."""
        is_open = np.array([kind != Number() for kind in declared], bool)
        floors = np.where(is_open & (least >= 0), NEARLY_ZERO * least, -np.inf)
        return cls(floors, np.nan_to_num(least), fences)

    def __bool__(self) -> bool:
        return bool(np.isfinite(self.floors).any())

    def _ends(self, cells: Cells) -> Floats:
        """Return each cell's floor and no ceiling. A bound below 0 shows that there is a sign."""
        holds = rows_within(self.fences, cells) & (cells.bounds[1] >= 0)
        floors = np.where(holds, self.floors, -np.inf)
        return np.stack([floors, np.full(floors.shape, np.inf)])

    def narrow(self, cells: Cells) -> Cells:
        return cells.narrow(self._ends(cells))

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        ends = self._ends(cells)
        # An amount that the model takes for nothing is small, but hardly as small as its floor.
        return predictive.move(
            np.where(predictive.mean < ends[0], self.least / 2, predictive.mean)
        ).clip(ends)

    def narrow_draws(self, predictive: Predictive, cells: Cells) -> Cells:
        """A floor above 0 is no value that occurs, so a draw that falls to it is drawn again."""
        ends = self._ends(cells)
        return cells.narrow(np.stack([np.where(ends[0] > 0, ends[0], -np.inf), ends[1]]))

    def mend(
        self, draws: Floats, predictive: Predictive, cells: Cells, rng: np.random.Generator
    ) -> Floats:
        return np.where((self._ends(cells)[0] == 0) & (draws < 0), 0.0, draws)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect(self, floors=(columns,), least=(columns,), fences=(2, columns))
