"""What a fit keeps of its times and groups, and the timeline that it makes of a table."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...storage.records import stored
from ..frames import Table
from ..groups import Groups, label_rows
from ..kinds import GAP
from ..native.columns import FrameColumns
from ..native.index import column_of
from ..native.levels import distinct_items
from ..native.rows import insert_rows
from ..plain import TimeOrder
from ..text.arrow import is_text
from .absent import AbsentRows, is_constant
from .clock import Clock, Stamps
from .parts import join_dates
from .stamps import read_stamps, time_numbers
from .timeline import Timeline


class SeriesRows(NamedTuple):
    """Each row's time, and the label of its series among the `groups`, or else a negative one."""

    stamps: Stamps
    labels: Integers
    groups: list[list[Any]]


@stored("schedule", "time across keys groups clock recent day_first parts")
@dataclass(frozen=True, eq=False)
class Schedule:
    """How a table is put in time order.

    Attributes:
        time: The keys of the columns that give its time, or none if the rows' order is the time.
        across: If the time runs across some columns instead, their positions and their times.
        keys: The columns that name a row's series.
        groups: The fitted series, each as a list of its items in those that do not run across.
        recent: The last fitted rows of each series: its label, two readings of the time, and then
            the standardised numbers. A later stretch continues from them.
        day_first: Whether the dates that the fit read as text had the day before the month.
        parts: The calendar's part in each of any several columns of numbers among the `time`.
    """

    time: list[Any]
    across: list[tuple[int, Any]]
    keys: list[Any]
    groups: list[list[Any]]
    clock: Clock | None = None
    recent: Floats | None = None
    day_first: bool | None = None
    parts: list[str] | None = None

    def read_keys(self, table: Table) -> tuple[Integers, list[list[Any]]]:
        """Return each row's codes, of shape (rows, keys), and each key's items in a fixed order."""
        codes = np.empty((len(table.numbers), len(self.keys)), int)
        items = []
        for at, key in enumerate(self.keys):
            found, places = distinct_items(column_of(table.source, key, "group"))
            for row in np.flatnonzero(places < 0)[:1].tolist():
                raise ValueError(
                    f"the group {key!r} is missing at row {row}; drop that row, or give it one"
                )
            order = sorted(range(len(found)), key=lambda k: (repr(type(found[k])), found[k]))
            codes[:, at] = np.argsort(order)[places]
            items.append([found[k] for k in order])
        return codes, items

    def label(self, codes: Integers, items: list[list[Any]]) -> tuple[Integers, list[list[Any]]]:
        """Return each row's label and the series, with any that the fit lacked after its own.

        A negative one of the `codes` is no part of its series' name.
        """
        series = Groups(label_rows([np.zeros(len(codes), int), *(codes.T + 1)]))
        labels = {tuple(group): at for at, group in enumerate(self.groups)}
        found = []
        for row in codes[series.firsts].tolist():
            name = tuple(own[k] for own, k in zip(items, row, strict=True) if k >= 0)
            found.append(labels.setdefault(name, len(labels)))
        return np.array(found, int)[series.places], list(map(list, labels))

    def read_rows(self, table: Table) -> SeriesRows:
        """Return where the rows lie, if time runs down them."""
        return SeriesRows(self.stamps(table), *self.label(*self.read_keys(table)))

    def read_header(self, modelled: Integers) -> tuple[Integers, Stamps]:
        """Return those of the `modelled` positions that time runs across, and their times."""
        pairs = [(at, time) for at, time in self.across if at in modelled]
        stamps = self._read(FrameColumns.of_items("time", [time for _, time in pairs] or [0]))
        return modelled.searchsorted([at for at, _ in pairs]), stamps

    def stamps(self, table: Table) -> Stamps:
        """Return each row's time. If that is the rows' order, it counts within each series."""
        if self.time:
            return self._read(columns_at(table.source, self.time, "time"))
        return Stamps.of_rows(self.label(*self.read_keys(table))[0])

    def _read(self, columns: FrameColumns) -> Stamps:
        """Read times as the fit did, where a cell such as 2024 may be a number or a date."""
        is_dated = None if self.clock is None else bool(self.clock.unit)
        if is_dated is False and np.isfinite(numbers := time_numbers(columns, 0)).all():
            return Stamps(numbers)
        positions = range(len(columns.names))
        stamps = read_stamps(columns, positions, self.day_first, True, self.parts).stamps
        if is_dated and not stamps.is_dated and is_text(columns.cells(0).type):
            dates = join_dates({"year": stamps.values}, len(columns))
            return Stamps(dates, dates)
        return stamps

    def timeline(self, table: Table, modelled: Integers) -> tuple[Timeline, Clock]:
        """Return that of the table as it stands, for the columns at the `modelled` positions."""
        if not self.across:
            rows = self.read_rows(table)
            return Timeline.of(rows.stamps, rows.labels, self.clock)
        columns, stamps = self.read_header(modelled)
        timeline, clock = Timeline.of(stamps, np.zeros(len(stamps.values), int), self.clock)
        return timeline.across(columns, len(table.numbers)), clock

    def order(self, table: Table) -> TimeOrder:
        """Say in plain numbers where the cells of a fitted table lie."""
        assert self.clock is not None
        codes = self.read_keys(table)[0]
        if not self.across:
            return TimeOrder.down(self.clock.readings(self.stamps(table)), codes)
        columns, stamps = self.read_header(table.positions)
        return TimeOrder.along(columns, self.clock.readings(stamps), codes)

    def add_rows(self, table: Table) -> tuple[Table, AbsentRows | None]:
        """Return the table with a row of gaps for each step that its series lack."""
        if self.across:
            raise ValueError("add_rows needs the time to run down the rows, not across the columns")
        stamps, labels, _ = self.read_rows(table)
        if not self.time or np.isnan(stamps.values).all():
            return table, None
        absent = AbsentRows.find(stamps, labels, Timeline.of(stamps, labels, self.clock)[1])
        if not len(absent.models):
            return table, None
        times = columns_at(table.source, self.time, "time")
        items = {
            key: absent.spell(times, at, stamps).to_pylist() for at, key in enumerate(self.time)
        }
        others = [at for at in range(len(table.all_names)) if at not in table.modelled]
        columns = FrameColumns(others, [table.source[:, at] for at in others])
        kept = [at for k, at in enumerate(others) if is_constant(columns, k, labels)]
        longer = replace(
            table,
            source=insert_rows(table.source, absent.sources, absent.is_new, items, kept),
            numbers=absent.extend(table.numbers, np.nan),
            codes=absent.extend(table.codes, GAP),
        )
        return longer, absent

    def remember(
        self, rows: SeriesRows, values: Floats, timeline: Timeline, reach: int
    ) -> "Schedule":
        """Keep each series' rows within `reach` of its end."""
        stamps, labels, _ = rows
        is_dated = ~np.isnan(stamps.values)
        ends = np.zeros(len(self.groups), int)
        np.maximum.at(ends, labels[is_dated], timeline.places[is_dated])
        kept = np.flatnonzero(is_dated & (timeline.places > ends[labels] - reach))
        kept = kept[np.argsort(timeline.places[kept])]
        stamps = stamps.take(kept)
        readings = stamps.values, stamps.values if stamps.local is None else stamps.local
        return replace(self, recent=np.column_stack([labels[kept], *readings, values[kept]]))

    def continue_from(self, recent: Floats, rows: SeriesRows) -> tuple[Timeline, Floats]:
        """Return a timeline for the rows and then any `recent` ones before them, and those."""
        stamps, labels, groups = rows
        firsts, ends = np.full((2, len(groups)), [[np.inf], [-np.inf]])
        np.fmin.at(firsts, labels, stamps.values)
        np.maximum.at(ends, own := recent[:, 0].astype(int), recent[:, 1])
        recent = recent[(np.isfinite(firsts) & (firsts > ends))[own]]
        local = None if stamps.local is None else np.append(stamps.local, recent[:, 2])
        stamps = Stamps(np.append(stamps.values, recent[:, 1]), local)
        labels = np.append(labels, recent[:, 0].astype(int))
        return Timeline.of(stamps, labels, self.clock)[0], recent[:, 3:]


def columns_at(source: Any, keys: list[Any], argument: str) -> FrameColumns:
    """Return the columns or levels of the index that a setting, called `argument`, names."""
    series = [column_of(source, key, argument) for key in keys]
    return FrameColumns(["index" if key is None else key for key in keys], series)
