"""The rule that a column in which nothing was observed has no answers to give."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Mask
from ..storage.records import stored
from ..storage.shapes import expect_positions
from ..tables.cells import Cells
from .rule import Naming, Rule


@stored("empty_columns", "columns")
@dataclass(frozen=True, eq=False)
class EmptyColumns(Rule):
    """The numeric `columns` that had no value and no limit. None of their gaps applies."""

    columns: Integers

    @classmethod
    def find(cls, cells: Cells) -> "EmptyColumns | None":
        """Return the rule, if the table has such columns."""
        is_blank = cells.gaps if cells.limits is None else cells.gaps & ~cells.limits.cells
        columns = np.flatnonzero(is_blank.all(axis=0))
        return cls(columns) if len(columns) else None

    def find_skipped(self, values: Floats, cells: Cells) -> Mask:
        return np.isin(np.arange(cells.variables.shape[1]), self.columns)

    def describe(self, naming: Naming) -> list[str]:
        return [f"{naming.names[at]} is empty" for at in self.columns.tolist()]

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_positions(self, "columns", columns)
