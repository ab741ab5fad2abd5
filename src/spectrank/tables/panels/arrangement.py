"""One table's cells in the wide table of a layout, and the way back."""

from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...errors import Located
from ..frames import Table
from ..groups import Groups, label_rows
from ..kinds import GAP
from ..limits import OPEN_ENDS, GapLimits
from ..time.schedule import Schedule, SeriesRows
from .layout import SHARED, PanelLayout, measure_sizes
from .records import Records

_NONE = -1


class CellMap(NamedTuple):
    """The flat position of each wide cell's source, and of each caller's cell's target, or -1."""

    sources: Integers
    targets: Integers

    @classmethod
    def of(
        cls, seen: Mask, cells: Integers, columns: Integers, rows: Integers, lanes: Integers
    ) -> "CellMap":
        """Map records with these `cells`, `rows` and `lanes` to a layout's `columns`.

        `seen` marks the caller's values. Such a cell is the source of a target that it shares.
        """
        sources = np.full((rows.max(initial=-1) + 1, columns.shape[1]), _NONE)
        targets = np.full(seen.size, _NONE)
        for at, (field, lane) in enumerate(columns.T.tolist()):
            records = np.flatnonzero((lanes == lane) | (lane == SHARED))
            records = records[np.argsort(seen.ravel()[cells[records, field]], kind="stable")]
            sources[rows[records], at] = cells[records, field]
            targets[cells[records, field]] = rows[records] * columns.shape[1] + at
        return cls(sources, targets.reshape(seen.shape))

    def arrange(self, cells: Any, absent: Any) -> Any:
        """Return the wide table of the caller's `cells`, with `absent` where it has none."""
        cells = np.broadcast_to(cells, self.targets.shape)
        return np.append(cells, np.array(absent, cells.dtype))[self.sources]

    def restore(self, cells: Any, absent: Any) -> Any:
        """Reverse `arrange`."""
        return np.append(cells, np.array(absent, cells.dtype))[self.targets]

    def locate(self, rows: Any, columns: Any) -> tuple[Integers, Integers]:
        """Return the caller's rows and columns of some wide cells. A row is negative for none."""
        return np.divmod(self.sources[rows, columns], self.targets.shape[1])


class Arrangement(NamedTuple):
    """The maps of a caller's `table` to a `layout`, and where the wide `rows` lie in time."""

    table: Table
    layout: PanelLayout
    numbers: CellMap
    codes: CellMap
    rows: SeriesRows

    @classmethod
    def of(cls, table: Table, layout: PanelLayout, schedule: Schedule) -> "Arrangement":
        """A lane that the fit lacked is a unit of its own, in the lane that is nearest in size."""
        records = Records.read(table, schedule)
        own = Groups(records.label(layout.pivots))
        known = {tuple(items): at for at, items in enumerate(layout.lanes)}
        found = (
            tuple(records.items[at][keys[at]] for at in layout.pivots)
            for keys in records.keys[own.firsts]
        )
        lanes = np.array([known.get(items, _NONE) for items in found], int)
        keys = records.keys.copy()
        keys[np.ix_(lanes[own.places] != _NONE, layout.pivots)] = _NONE
        if (lanes == _NONE).any():
            sizes = measure_sizes(table.numbers.ravel()[records.numbers], own)
            nearest = np.abs(sizes[:, None] - layout.sizes).argmin(axis=1)
            lanes = np.where(lanes == _NONE, nearest, lanes)
        units, groups = schedule.label(keys, records.items)
        if schedule.across and not records.items:
            units = -1 - records.series
        rows = Groups(label_rows([np.abs(units), records.moments]))
        places = rows.places, lanes[own.places]
        return cls(
            table,
            layout,
            CellMap.of(~np.isnan(table.numbers), records.numbers, layout.numbers, *places),
            CellMap.of(table.codes != GAP, records.codes, layout.levels, *places),
            SeriesRows(records.stamps.take(rows.firsts), units[rows.firsts], groups),
        )

    def arrange_table(self) -> Table:
        """Return the wide table, whose numbers come first."""
        table, layout = self.table, self.layout
        numbers = self.numbers.arrange(table.numbers, np.nan)
        width = numbers.shape[1]
        names = [table.all_names[at] for at in table.modelled]
        declared = dict(zip(layout.fields.tolist(), table.declared, strict=True))
        return Table(
            numbers,
            layout.name_columns(names, lambda _, item: str(item)),
            numbers,
            np.arange(width),
            self.codes.arrange(table.codes, GAP),
            {width + at: layout.categories[k] for at, k in enumerate(layout.levels[0].tolist())},
            [declared[field] for field in layout.numbers[0].tolist()],
        )

    def arrange_ends(self, ends: Floats) -> Floats:
        """Return the wide cells' low and high ends, from some that broadcast to the caller's."""
        if ends.shape[1] == 1 and (by_column := self._arrange_columns(ends[:, 0])) is not None:
            return by_column[:, None]
        return np.stack(list(map(self.numbers.arrange, ends, OPEN_ENDS.ravel())))

    def arrange_limits(self, limits: GapLimits) -> GapLimits:
        """Return the limits of the wide table's gaps."""
        ends = np.stack(list(map(self.numbers.arrange, limits.ends, OPEN_ENDS.ravel())))
        by_column = None if limits.by_column is None else self._arrange_columns(limits.by_column)
        return GapLimits(ends, self.numbers.arrange(limits.is_low, False), by_column)

    def _arrange_columns(self, ends: Floats) -> Floats | None:
        """Return the wide columns' `ends`, unless those of the caller's times differ."""
        fields = Groups(self.layout.fields)
        by_field = ends[:, fields.firsts]
        is_even = np.array_equal(by_field[:, fields.places], ends)
        return by_field[:, self.layout.numbers[0]] if is_even else None

    def restore_marks(self, marks: Mask) -> Mask:
        """Return some `marks` of the wide numbers and then categories as those of the caller's."""
        numbers, codes = np.split(marks, [self.numbers.sources.shape[1]], axis=1)
        return np.hstack([self.numbers.restore(numbers, False), self.codes.restore(codes, False)])

    def relocate(self, fault: Located) -> Located:
        """Return an error or a warning about the wide numbers as one about the caller's."""
        template = fault.template
        if template is None:
            return fault
        count, width = self.numbers.sources.shape
        in_rows = np.isin(np.arange(count), fault.rows) | (not fault.rows)
        in_columns = np.isin(np.arange(width), fault.columns) | (not fault.columns)
        is_named = np.outer(in_rows, in_columns)
        rows, columns = np.nonzero(self.numbers.restore(is_named, False))
        if not fault.rows and self.layout.pivots:
            template = template.replace("{columns}", "{columns} at row {rows}")
        places = np.unique(rows).tolist(), np.unique(columns).tolist()
        return fault.at(template, self.table.names, *places)
