"""A model's fills as changes to a sheet, rounded like their columns or spelled as levels."""

import numpy as np

from ..checks import Floats, Integers, Mask
from ..files.formats.grid import Change
from ..files.precision import Precision
from ..tables.text.notation import Notation
from .filler import Filler
from .inputs.table import WideTable


class FilledCells:
    """The gaps of a table that may be written, and how each is.

    Its methods take arrays like the model's input. A `way` to round is down (-1), to the nearest
    (0) or up (1).

    Attributes:
        gaps: For each column of that input, the rows that may be written.
        locked: How many more gaps hold a formula or are merged.
    """

    def __init__(
        self,
        table: WideTable,
        filler: Filler,
        filled: Floats,
        is_wanted: Mask,
        decimals: int | None,
    ) -> None:
        """Take the `filler`'s array with every gap `filled`, and the wanted cells."""
        sheet, array = table.sheet, filler.array
        self._table = table
        self._filled = filled[:, : len(table.columns)]
        self._is_exact = decimals is not None
        self._rules = filler.keep_rules()
        self._bounds = self._rules.bounds
        self._stays = np.isnan(array) & ~is_wanted
        self.gaps = list[Integers]()
        self._precisions = dict[int, Precision]()
        self.locked = 0
        for k, at in enumerate(table.positions):
            rows = np.flatnonzero(np.isnan(array[:, k]))
            if len(rows) and (parsed := table.columns.get(at)):
                given = table.precisions.get(at) if decimals is None else None
                self._precisions[k] = given or Precision.of(
                    parsed.values, parsed.notation, decimals
                )
            rows = rows[is_wanted[rows, k]]
            is_locked = sheet.grid.locked(at, sheet.body.rows[rows]) if len(rows) else rows < 0
            self.gaps.append(rows[~is_locked])
            self.locked += int(is_locked.sum())

    def list_written(self, values: Floats) -> list[Integers]:
        """Return, for each column, the rows that these values change."""
        return [rows[~np.isnan(values[rows, k])] for k, rows in enumerate(self.gaps)]

    def rounded(self, values: Floats, way: int = 0) -> Floats:
        """Return the values with their numbers' fills rounded, so that the rules still hold."""
        limits = self._table.plain.limits
        width = len(self._table.columns)

        def rounding(column: int, rows: Integers, own: Floats) -> Floats:
            bounds, fine = self._bounds[:, rows, column], np.zeros(1, bool)
            if limits is not None:
                is_stated = np.isfinite(limits.ends[:, rows, column])
                fine = np.asarray(is_stated.any(axis=0) & (not self._is_exact))
                # An interval may end on a strict limit.
                bounds = np.where(
                    is_stated & bool(way), np.nextafter(bounds, [[-np.inf], [np.inf]]), bounds
                )
            return self._precisions[column].rounded(np.clip(own, *bounds), bounds, way, fine)

        def round_all(numbers: Floats) -> Floats:
            for k in self._precisions:
                rows = np.flatnonzero(np.isnan(self._table.plain.numbers[:, k]))
                numbers[rows, k] = rounding(k, rows, numbers[rows, k])
            return numbers

        numbers = np.where(np.isnan(values[:, :width]), self._filled, values[:, :width])
        # Rounding a key can bring a rule into force, so the rules come again after it.
        for _ in range(0 if way or not self._rules.model.rules else 2):
            numbers = round_all(self._rules.enforce(numbers, rounding))
        out = np.hstack([round_all(numbers), values[:, width:]])
        return np.where(np.isnan(values) | self._stays, np.nan, out)

    def changes(self, values: Floats, way: int) -> list[Change]:
        changes, values = [], self.rounded(values, way)
        written = zip(self._table.positions, self.list_written(values), strict=True)
        for k, (at, rows) in enumerate(written):
            if not len(rows):
                continue
            if levels := self._table.roles.categories.get(at):
                codes = values[rows, k]
                cells = levels.cells.take(codes.astype(int))
                changes.append(Change(at, rows, codes, Precision(Notation()), levels=cells))
            else:
                changes.append(Change(at, rows, values[rows, k], self._precisions[k]))
        return changes
