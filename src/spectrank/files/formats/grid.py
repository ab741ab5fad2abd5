"""The interface of a file format: its rows as they stand, and itself with some cells changed."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Floats, Integers, Mask
from ...tables.kinds import Category
from ...tables.text.arrow import as_text
from ..precision import Precision
from ..rows import JudgedRow
from ..runs import LikeRows


class Change(NamedTuple):
    """New numbers at some positions in a column of the table. One with a `title` is added.

    A category has `levels`, which are cells of its column, and its `values` are their codes.
    """

    column: int
    positions: Integers
    values: Floats
    precision: Precision
    title: str | None = None
    levels: Any = None

    def texts(self) -> Any:
        """Return the values as their column would show them, with an empty cell for NaN."""
        if self.levels is not None:
            return as_text(self.levels).cast(pa.large_string())
        if self.precision.places is not None:
            return pa.array(self.precision.texts(self.values), pa.large_string())
        shortest = as_text(pa.array(self.values))
        decimal = self.precision.notation.decimal
        return shortest if decimal == "." else pc.replace_substring(shortest, ".", decimal)


@dataclass(frozen=True, eq=False)
class Body:
    """The data's columns as Arrow arrays, and the file's row, from 0, for each position in them."""

    columns: list[Any]
    rows: Integers
    ragged: dict[int, list[str]] = field(default_factory=dict)
    """These are the cells, by row, of the rows that have too few or too many."""

    def only(self, kept: Mask) -> "Body":
        if kept.all():
            return self
        mask = pa.array(kept)
        return Body([column.filter(mask) for column in self.columns], self.rows[kept])

    def insert(self, cells: Mapping[int, list[str]]) -> "Body":
        """Return a body of text with the `cells` of some more rows, each in its place."""
        if not cells:
            return self
        rows = np.append(self.rows, list(cells))
        order = np.argsort(rows)
        added = zip(self.columns, zip(*cells.values(), strict=True), strict=True)
        columns = [pa.concat_arrays([old, pa.array(new, old.type)]) for old, new in added]
        return Body([column.take(order) for column in columns], rows[order])


class Grid(ABC):
    """A file's cells, before the table among them is found.

    `data` is a run of the table's rows, unless there are none or the format gives the `names`.
    """

    kind: str
    data: LikeRows | None = None
    names: Sequence[str] = ()
    comments = 0
    """So many of the first rows are comments, though the last of them may be a header."""
    facts: dict[str, Any]
    """These say how it was read, for the JSON summary."""
    description: str
    index: Collection[str] = ()
    """These name the columns that the file itself declares to be ids."""
    categories: Mapping[str, Category] = {}
    """These are the columns of numbers that the file itself declares to be levels, by name."""
    has_macros = False

    @abstractmethod
    def body(self, first: int, width: int) -> Body:
        """Return the rows from `first` on."""

    def retype(self, body: Body) -> Body:
        """Return a body in the types that its columns have without the rows that were dropped."""
        return body

    def pad_rows(self, rows: Sequence[JudgedRow], width: int) -> bytes:
        """Return the whole file with gaps added to some short `rows`."""
        raise NotImplementedError

    @abstractmethod
    def edited(self, body: Body, header: int | None, changes: list[Change]) -> bytes:
        """Return the whole file with the changes made. Row `header` takes any new titles."""

    def repeat_rows(self, body: Body, positions: Integers) -> bytes:
        """Return the whole file with the rows at these `positions`, in which each comes in turn."""
        raise ValueError(f"rows cannot be added to {self.description}")

    def formulas(self, column: int, rows: Integers) -> Mask:
        """Return which of these cells hold formulas."""
        return np.zeros(len(rows), bool)

    def locked(self, column: int, rows: Integers) -> Mask:
        """Return the cells that must not be overwritten, even if they show nothing."""
        return self.formulas(column, rows)

    def outdated(self, body: Body, filled: Mapping[int, Integers]) -> dict[int, Mask]:
        """Return, by column, the results of formulas that rest on the `filled` positions."""
        return {}

    def quoted(self, body: Body) -> list[Mask]:
        """Return, for each column, which cells stand in quotes."""
        return [np.zeros(len(body.rows), bool)] * len(body.columns)


def with_nulls(cells: Any, where: Mask) -> Any:
    return cells.take(pa.array(np.arange(len(cells)), mask=where))


def spliced(data: bytes, starts: Integers, ends: Integers, pieces: Any) -> bytes:
    """Return `data` with each span replaced by its piece. Pieces at one place keep their order."""
    order = np.argsort(starts + ends, kind="stable")  # The spans do not overlap.
    cuts = np.concatenate([[0], np.column_stack([starts[order], ends[order]]).ravel(), [len(data)]])
    buffers = [None, pa.py_buffer(cuts.astype(np.int64)), pa.py_buffer(data)]
    parts = pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, buffers)
    replaced = pa.array(np.arange(len(parts)) % 2 == 1)
    whole = pc.replace_with_mask(parts, replaced, pieces.take(order).cast(pa.large_binary()))
    size = pc.sum(pc.binary_length(whole)).as_py()
    return whole.buffers()[2][:size].to_pybytes()
