"""The family of filters, and what each of its forms can do.

For choices X with row sums r and column sums c, let Z = diag(r^-a) X diag(c^-b) = U diag(s) V.T,
f = s^2 / (s^2 + ridge) and d = (V * V) f. A row x then gives its other columns the scores

    x diag(c^-b) V diag(f) V.T diag(c^(b + g) / (1 - d)).

At a = b = g = 0 this is EASE (Steck, 2019).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...kernels.linalg import padded
from ...kernels.sparse import CompressedRows, Pair

Cells = tuple[Integers, Integers]
"""These are the rows and the columns of some scores."""


class Choices(NamedTuple):
    """The matrix X in float32, by row and by column, with its sums. A sum of 0 counts as 1."""

    sides: Pair
    row_sums: Floats
    column_sums: Floats

    @classmethod
    def of(cls, sides: Pair) -> "Choices":
        ones = (padded(np.ones((len(side.indptr) - 1, 1)), np.float32) for side in sides[::-1])
        sums = (side.multiply(block)[:, 0] for side, block in zip(sides, ones, strict=True))
        return cls(sides, *(np.where(each > 0, each, 1) for each in sums))


@dataclass(frozen=True, eq=False)
class Filter(ABC):
    """A fitted filter. Its scores are linear in a row's entries, and end with the column `weights`.

    Its methods take some rows' `entries`, and any positions of those `rows` in the fit, or else -1.
    Scores have shape (rows, columns).
    """

    weights: Floats

    @abstractmethod
    def scores(self, entries: CompressedRows, rows: Integers) -> Floats:
        """Return every score."""

    def at(self, entries: CompressedRows, rows: Integers, cells: Cells) -> Floats:
        """Return some of the scores."""
        return self.scores(entries, rows)[cells]

    @abstractmethod
    def influences(self, column: int) -> Floats:
        """Return what a unit in each column adds to this one's score."""

    @property
    @abstractmethod
    def self_influences(self) -> Floats:
        """This is what a unit in each column adds to its own score."""

    @property
    @abstractmethod
    def name(self) -> str:
        """This is the form, in words."""

    @abstractmethod
    def check_shapes(self, rows: int, cols: int) -> None:
        """Check the arrays against a log of this shape."""


def unit_row(column: int) -> CompressedRows:
    """Return one row, with a 1 in this column."""
    return CompressedRows(np.arange(2), np.array([column], np.uint32), np.ones(1, np.float32))
