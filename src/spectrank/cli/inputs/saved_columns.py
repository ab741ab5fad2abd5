"""Where a sheet has a saved imputer's columns, and the frame in which the imputer takes them."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from ...estimators.series.imputer import TimeSeriesImputer
from ...estimators.series.renaming import Renaming
from ...estimators.table.base import TableImputer
from ...files.categories import SheetRoles
from ...files.sheet import Sheet
from ...tables.text.spellings import loose_key
from ...tables.time.noticing import dated_columns, series_labels
from ...tables.time.order import RowOrder
from ...tables.time.stamps import TimeReading, read_stamps
from ...wording import counted, listing
from .clusters import read_ids
from .time_order import check_series, list_series


class ColumnPlaces(NamedTuple):
    """The sheet's positions of what an imputer of so many columns, its `width`, needs.

    Attributes:
        modelled: Those of its numbers and then its categories, by their positions in the fit.
        times: Those of its time.
        groups: Those that name its clusters or series, by the fit's keys for them.
    """

    width: int
    modelled: dict[int, int]
    times: list[int]
    groups: dict[Any, int]

    @classmethod
    def find(cls, imputer: TableImputer, sheet: Sheet, model: str) -> "ColumnPlaces":
        """Match the columns by name or, if the `model`'s had none, by position."""
        labels = imputer.column_labels
        has_names = labels != list(range(len(labels)))
        if not has_names and len(sheet.names) != len(labels):
            raise ValueError(
                f"{model} was fitted to {counted(len(labels), 'column')} with no names, so they go "
                f"by position, but {sheet.name} has {len(sheet.names):,}"
            )

        def locate(key: Any) -> int:
            if key is None:
                return _find_times(sheet, model)
            if isinstance(key, int) and not has_names:
                return key
            name = str(labels[key] if isinstance(key, int) and key not in labels else key)
            if not sheet.find(name):
                raise ValueError(
                    f"{sheet.name} lacks the column {name!r}, which {model} needs; it has "
                    f"{listing(sheet.names, 20)}"
                )
            return sheet.position(name)

        schedule = imputer.schedule_ if isinstance(imputer, TimeSeriesImputer) else None
        time, keys = (schedule.time, schedule.keys) if schedule else ([], imputer.group_)
        modelled = [*imputer.columns_.tolist(), *imputer.fitted_.categories]
        positions = {k: locate(labels[k]) for k in modelled}
        return cls(len(labels), positions, list(map(locate, time)), {x: locate(x) for x in keys})

    @property
    def inputs(self) -> list[int | None]:
        """These are the sheet's positions of the frame's columns: the fit's, and then the keys."""
        return [*map(self.modelled.get, range(self.width)), *self.times, *self.groups.values()]

    def build_frame(
        self, imputer: TableImputer, sheet: Sheet, roles: SheetRoles
    ) -> tuple[TableImputer, Any]:
        """Return a copy of the imputer whose levels and keys are text, and a frame for it."""
        names = _name_apart(["" if at is None else sheet.names[at] for at in self.inputs])
        keys = {key: at for at, key in enumerate(self.groups, self.width + len(self.times))}
        imputer = Renaming(
            names, keys, lambda _, x: spell_item(x), lambda _, x: spell_item(x)
        ).apply(imputer)
        cells = [_read_column(sheet, roles, at) for at in self.inputs[: self.width]]
        cells += [sheet.columns[at] for at in self.times]
        cells += [_read_key(sheet, at, _list_known(imputer)) for at in self.groups.values()]
        return imputer, pa.table(cells, names)

    def read_order(
        self, imputer: TimeSeriesImputer, sheet: Sheet, frame: Any, day_first: bool | None
    ) -> RowOrder:
        """Point the imputer at the frame's times, and return where its rows lie."""
        day_first = imputer.schedule_.day_first if day_first is None else day_first
        time = list(range(self.width, self.width + len(self.times)))
        imputer.schedule_ = schedule = replace(imputer.schedule_, time=time, day_first=day_first)
        if self.times:  # Any fault is then named by its place in the sheet.
            read_stamps(sheet, self.times, day_first, True, schedule.parts)
        table = imputer.read_table(frame)
        reading = TimeReading(schedule.stamps(table))
        groups = list(self.groups.values())
        order = RowOrder(*schedule.timeline(table, table.positions), self.times, groups, reading)
        check_series(sheet, order, groups)
        return order


def _find_times(sheet: Sheet, model: str) -> int:
    """Return the column of times, for a fit that took those from an index with no name."""
    every = range(len(sheet.names))
    for found in dated_columns(sheet, every, every):
        if len(found) == 1:
            return found[0]
    raise ValueError(f"{model} needs a column of times, and {sheet.name} has none")


def spell_item(item: Any) -> str:
    """Return a level, or an item that names a series, as a file would have it."""
    return f"{item:.15g}" if isinstance(item, float) else str(item)


def _name_apart(names: list[str]) -> list[str]:
    """Add spaces to the names that repeat, as that of a column that is also the time does."""
    seen = Counter[str]()
    apart = []
    for name in names:
        apart.append(name + " " * seen[name])
        seen[name] += 1
    return apart


def _read_column(sheet: Sheet, roles: SheetRoles, at: int | None) -> Any:
    if at is None:
        return pa.nulls(len(sheet), pa.float64())
    if at in roles.modelled:
        return pa.array(roles.modelled[at].values)
    levels = roles.categories[at]
    return pa.array(levels.kind.levels, pa.string()).take(
        pa.array(levels.codes, mask=levels.codes < 0)
    )


def _list_known(imputer: TableImputer) -> dict[Any, str]:
    """Return the items that name the fit's series, by what their spellings share."""
    if not isinstance(imputer, TimeSeriesImputer):
        return {}
    layout = imputer.fitted_.layout
    names = [*imputer.schedule_.groups, *(layout.lanes if layout else ())]
    return {loose_key(item): item for name in names for item in name if isinstance(item, str)}


def _read_key(sheet: Sheet, at: int, known: dict[Any, str]) -> Any:
    """Return a key's items as text, in the spellings that are `known`."""
    exact = set(known.values())
    items = [x if x in exact else known.get(loose_key(x), x) for x in list_series(sheet, at)]
    is_gap = None if known else read_ids(sheet, [at])[:, 0] < 0
    return pa.array(items, pa.string()).take(pa.array(series_labels(sheet, [at]), mask=is_gap))
