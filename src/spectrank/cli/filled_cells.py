"""A model's fills as changes to a sheet, rounded like their columns or spelled as levels."""

import numpy as np

from ..checks import Floats, Integers
from ..files.formats.grid import Change
from ..files.precision import Precision
from ..imputing.table_model import TableModel
from ..tables.cells import Cells
from ..tables.text.notation import Notation
from .inputs.table import WideTable


class FilledCells:
    """The gaps of a table that may be written, and how each is.

    Its methods take arrays like the model's input. A `way` to round is down (-1), to the nearest
    (0) or up (1).

    Attributes:
        gaps: For each column of that input, the rows to write.
        locked: How many more gaps hold a formula or are merged.
    """

    def __init__(
        self, table: WideTable, model: TableModel, decimals: int | None, with_levels: bool
    ) -> None:
        plain, sheet, self._table, self._model = table.plain, table.sheet, table, model
        self._cells = model.narrow(Cells.of(plain.numbers).restrict(plain.bounds, plain.limits))
        self._bounds = np.broadcast_to(self._cells.bounds, (2, *plain.numbers.shape))
        is_gap = np.isnan(plain.array() if with_levels else plain.numbers)
        self.gaps, self._precisions = list[Integers](), dict[int, Precision]()
        for k, at in enumerate(table.positions[: is_gap.shape[1]]):
            rows = np.flatnonzero(is_gap[:, k])
            self.gaps.append(
                rows[~sheet.grid.locked(at, sheet.body.rows[rows])] if len(rows) else rows
            )
            if len(rows) and (parsed := table.columns.get(at)):
                self._precisions[k] = Precision.of(parsed.values, parsed.notation, decimals)
        self.locked, self._is_exact = int(is_gap.sum()) - self.count, decimals is not None

    @property
    def count(self) -> int:
        return sum(map(len, self.gaps))

    def rounded(self, values: Floats, way: int = 0) -> Floats:
        """Return the values with their numbers' fills rounded, so that any sums still hold."""
        out, limits, width = values.copy(), self._cells.limits, len(self._table.columns)

        def rounding(column: int, rows: Integers, own: Floats) -> Floats:
            bounds, fine = self._bounds[:, rows, column], np.zeros(1, bool)
            if limits is not None:
                is_stated = np.isfinite(limits.ends[:, rows, column])
                fine = np.asarray(is_stated.any(axis=0) & (not self._is_exact))
                # An interval may end on a strict limit.
                bounds = np.where(
                    is_stated & bool(way), np.nextafter(bounds, [[-np.inf], [np.inf]]), bounds
                )
            return self._precisions[column].rounded(own, bounds, way, fine)

        if self._model.sums and not way:
            out[:, :width] = self._model.sums.balance(out[:, :width], self._cells, None, rounding)
        for k in self._precisions:
            out[self.gaps[k], k] = rounding(k, self.gaps[k], out[self.gaps[k], k])
        return out

    def changes(self, values: Floats, way: int) -> list[Change]:
        changes, values = [], self.rounded(values, way)
        for k, (at, rows) in enumerate(zip(self._table.positions, self.gaps, strict=False)):
            if not len(rows := rows[~np.isnan(values[rows, k])]):
                continue
            if levels := self._table.roles.categories.get(at):
                codes = values[rows, k]
                cells = levels.cells.take(codes.astype(int))
                changes.append(Change(at, rows, codes, Precision(Notation()), levels=cells))
            else:
                changes.append(Change(at, rows, values[rows, k], self._precisions[k]))
        return changes
