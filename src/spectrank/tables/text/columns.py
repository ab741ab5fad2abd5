"""The columns of a file or a frame as they were recorded, before they are given roles."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...checks import Mask
from .arrow import as_text, is_text
from .parsing import Parsed, decimal_evidence, is_numeric, sample

_MOST_SHOWN = 60  # Characters of a cell that a one-line message quotes.
_MOST_VOTERS = 200  # Columns that are asked for the decimal mark.


class Columns(ABC):
    """What the readers of roles and times need of a table. A column is given by its position."""

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """These are the columns' names, as text."""

    @property
    @abstractmethod
    def is_matrix(self) -> bool:
        """This says whether the columns are those of a matrix, whose numbers are never codes."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @abstractmethod
    def cells(self, column: int) -> Any:
        """Return a column as an Arrow array."""

    @abstractmethod
    def markers(self, column: int) -> list[str]:
        """Return what the user says marks a column's gaps."""

    @abstractmethod
    def gaps(self, column: int) -> frozenset[str]:
        """Return every spelling of a gap in a column, in lower case."""

    @abstractmethod
    def parsed(self, column: int) -> Parsed:
        """Read a column as numbers."""

    @abstractmethod
    def fault(self, position: int, column: int, problem: str) -> ValueError:
        """Return an error that quotes a cell and names its place."""

    @property
    def plain_columns(self) -> dict[int, Parsed]:
        """These are any columns already parsed, which hold only gaps and plain numbers."""
        return {}

    def quoted(self, column: int) -> Mask:
        """Mark the cells that stand in quotes."""
        return np.zeros(len(self), bool)

    def is_unnamed(self, column: int) -> bool:
        """Say whether a column has no name, though the one before it has."""
        return False

    def holds_numbers(self, column: int) -> bool:
        """Say whether the column's type allows numbers."""
        return is_text(kind := self.cells(column).type) or is_numeric(kind)

    def cell(self, position: int, column: int) -> str:
        """Return a cell's text, shortened for a message."""
        text = as_text(self.cells(column).slice(position, 1))[0].as_py()
        return text if len(text) <= _MOST_SHOWN else text[:_MOST_SHOWN] + "..."

    def sample(self, column: int) -> list[str]:
        """Return cells from all along a column of text, other than gaps."""
        if column not in self._samples:
            cells = self.cells(column)
            self._samples[column] = sample(cells, self.gaps(column)) if is_text(cells.type) else []
        return self._samples[column]

    @cached_property
    def _samples(self) -> dict[int, list[str]]:
        return {}

    @cached_property
    def decimal_marks(self) -> set[str]:
        """These are the decimal marks that the first columns clearly show."""
        voters = range(min(len(self.names), _MOST_VOTERS))
        shown = {decimal_evidence(self.sample(at)) for at in voters}
        return {mark for mark in ".," if mark in shown}

    def shown_decimal(self, column: int) -> str | None:
        """Return the decimal mark that a column shows, or else the one that the others show."""
        if (mark := decimal_evidence(self.sample(column))) in (".", ","):
            return mark
        return min(self.decimal_marks) if len(self.decimal_marks) == 1 else None
