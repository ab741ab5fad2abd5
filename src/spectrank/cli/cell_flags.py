"""A record of what became of each of a table's cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..checks import Floats, Integers
from ..files.gaps import with_empty_gaps
from ..files.sheet import Sheet
from ..files.writing import Target
from ..tables.text.arrow import flags
from .inputs.table import WideTable

_WORDS = ("observed", "filled", "suspect", "left")
_OBSERVED, _FILLED, _SUSPECT, _LEFT = range(len(_WORDS))


@dataclass(frozen=True, eq=False)
class CellFlags:
    """The flag of each cell of a `sheet`, as `codes` of shape (columns, rows)."""

    sheet: Sheet
    codes: NDArray[np.int8]

    @classmethod
    def of(
        cls, table: WideTable, array: Floats, written: Sequence[Integers], suspects: Integers
    ) -> "CellFlags":
        """Take the model's `array`, the rows `written` in each column, and its suspect cells."""
        sheet, positions = table.sheet, np.array(table.positions, int)
        codes = np.full((len(sheet.names), len(sheet)), _OBSERVED, np.int8)
        codes[positions] = np.where(np.isnan(array[:, : len(positions)].T), _LEFT, _OBSERVED)
        others = sorted(set(range(len(codes))) - set(table.positions))
        for at, cells in with_empty_gaps(sheet, others, list(table.columns)).items():
            codes[at, flags(cells.is_null(nan_is_null=True))] = _LEFT
        codes[positions[suspects[:, 1]], suspects[:, 0]] = _SUSPECT
        for at, rows in zip(positions, written, strict=True):
            codes[at, rows] = _FILLED
        return cls(sheet, codes)

    def count(self) -> list[dict[str, Any]]:
        """Return each column's name, and how many of its cells have each flag."""
        counts = (np.bincount(own, minlength=len(_WORDS)).tolist() for own in self.codes)
        return [
            {"column": name, **dict(zip(_WORDS, own, strict=True))}
            for name, own in zip(self.sheet.names, counts, strict=True)
        ]

    def content(self, target: Target) -> bytes:
        """Return a file of the flags as words, with any header that the sheet has."""
        columns = [pa.array(_WORDS).take(own) for own in self.codes]
        return target.new_table(self.sheet.names, columns, self.sheet.has_header)


def check_flags_fit(target: Target, sheet: Sheet) -> None:
    """Refuse a target that cannot hold the sheet's flags."""
    target.check(sheet.names, [pa.array(_WORDS)] * len(sheet.names), len(sheet))
