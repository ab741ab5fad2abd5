"""The rule that gaps lie within the bounds and the limits that the caller gave."""

from dataclasses import dataclass

import numpy as np

from ..distributions.predictive import Predictive
from ..storage.records import stored
from ..tables.cells import Cells
from .rule import Rule


@stored("bounds")
@dataclass(frozen=True)
class Bounds(Rule):
    """The bounds that the cells come with. Draws beyond them are drawn again, as under any rule."""

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        return predictive.clip(cells.bounds) if np.isfinite(cells.bounds).any() else predictive

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        """It holds no array."""
