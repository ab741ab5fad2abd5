"""Holding a table's fills to its rules while they are rounded for a file."""

from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers
from ..rules.rule import Rounding
from ..tables.cells import Cells
from ..tables.limits import OPEN_ENDS
from ..tables.panels.arrangement import CellMap
from .intake import Submission
from .table_model import TableModel


class RuleKeeper(NamedTuple):
    """A `model`'s rules for some `cells`. Its methods take the caller's layout.

    The cells are those of a panel's wide table if there is a map of their `places`.
    """

    model: TableModel
    cells: Cells
    places: CellMap | None

    @classmethod
    def of(cls, model: TableModel, submission: Submission) -> "RuleKeeper":
        """Take the rules of a row. Rounding keeps the order that those in time ask for."""
        cells = model.narrow(submission._replace(order=None, groups=None).to_cells())
        return cls(model, cells, submission.arrangement.numbers if submission.arrangement else None)

    @property
    def bounds(self) -> Floats:
        """These are each cell's least and greatest answer, along a first axis."""
        bounds = np.broadcast_to(self.cells.bounds, (2, *self.cells.values.shape))
        if self.places is None:
            return bounds
        return np.stack(list(map(self.places.restore, bounds, OPEN_ENDS.ravel())))

    def enforce(self, numbers: Floats, rounding: Rounding) -> Floats:
        """Return filled numbers that obey the rules, in which those that moved are rounded."""
        if (places := self.places) is None:
            return self.model.enforce(numbers, self.cells, None, rounding)

        def round_wide(column: int, rows: Integers, values: Floats) -> Floats:
            rows, columns = places.locate(rows, column)
            rounded = values.copy()
            for at in np.unique(columns[rows >= 0]).tolist():
                is_own = (columns == at) & (rows >= 0)
                rounded[is_own] = rounding(at, rows[is_own], values[is_own])
            return rounded

        wide = places.arrange(numbers, np.nan)
        is_whole = ~np.isnan(wide).any(axis=1)  # No rule binds a row that the file lacks in part.
        held = self.model.enforce(np.nan_to_num(wide), self.cells, None, round_wide)
        is_moved = is_whole[:, None] & (held != wide)
        return np.where(places.restore(is_moved, False), places.restore(held, np.nan), numbers)
