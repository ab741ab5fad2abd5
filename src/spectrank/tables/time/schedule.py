"""What a fit keeps of its times and groups, and the timeline that it makes of a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...storage.records import stored
from ..frames import Table
from ..native.columns import FrameColumns
from ..native.index import column_of
from ..native.levels import distinct_items
from ..text.arrow import is_text
from .clock import Clock, Stamps
from .stamps import calendar_dates, read_stamps, time_numbers
from .timeline import Timeline


@stored("schedule", "time across keys groups clock recent day_first")
@dataclass(frozen=True, eq=False)
class Schedule:
    """How a table is put in time order.

    Attributes:
        time: The keys of the columns that give its time, or none if the rows' order is the time.
        across: If the time runs across some columns instead, their positions and their times.
        keys: The columns that name a row's series.
        groups: The fitted series, each as a list of its items in those.
        recent: The last fitted rows of each series: its label, two readings of the time, and then
            the standardised numbers. A later stretch continues from them.
        day_first: Whether the dates that the fit read as text had the day before the month.
    """

    time: list[Any]
    across: list[tuple[int, Any]]
    keys: list[Any]
    groups: list[list[Any]]
    clock: Clock | None = None
    recent: Floats | None = None
    day_first: bool | None = None

    def labels(self, table: Table) -> tuple[Integers, list[list[Any]]]:
        """Return each row's label and the series, with any that the fit lacked after its own."""
        columns = [distinct_items(column_of(table.source, key, "group")) for key in self.keys]
        for key, (_, codes) in zip(self.keys, columns, strict=True):
            for row in np.flatnonzero(codes < 0)[:1].tolist():
                raise ValueError(
                    f"the group {key!r} is missing at row {row}; drop that row, or give it one"
                )
        if not columns:
            return np.zeros(len(table.numbers), int), [[]]
        distinct, places = np.unique([codes for _, codes in columns], axis=1, return_inverse=True)
        found = [
            tuple(items[k] for (items, _), k in zip(columns, each, strict=True))
            for each in distinct.T
        ]
        labels = {tuple(group): at for at, group in enumerate(self.groups)}
        for group in sorted(found, key=repr):  # So that the rows' order changes nothing.
            labels.setdefault(group, len(labels))
        return np.array([labels[group] for group in found])[places.ravel()], list(map(list, labels))

    def stamps(self, table: Table) -> Stamps:
        """Return each row's time. If that is the rows' order, it counts within each series."""
        if self.time:
            return self._read(columns_at(table.source, self.time, "time"))
        return Stamps.of_rows(self.labels(table)[0])

    def _read(self, columns: FrameColumns) -> Stamps:
        """Read times as the fit did, where a cell such as 2024 may be a number or a date."""
        is_dated = None if self.clock is None else bool(self.clock.unit)
        if is_dated is False and np.isfinite(numbers := time_numbers(columns, 0)).all():
            return Stamps(numbers)
        positions = range(len(columns.names))
        stamps = read_stamps(columns, positions, self.day_first, allows_gaps=True).stamps
        if is_dated and not stamps.is_dated and is_text(columns.cells(0).type):
            dates = calendar_dates({"year": stamps.values}, len(columns))
            return Stamps(dates, dates)
        return stamps

    def timeline(self, table: Table, modelled: Integers) -> tuple[Timeline, "Schedule"]:
        """Return that of the columns at the `modelled` positions, and the fitted schedule."""
        if not self.across:
            labels, groups = self.labels(table)
            timeline, clock = Timeline.of(self.stamps(table), labels, self.clock)
            return timeline, replace(self, clock=clock, groups=groups)
        pairs = [(at, time) for at, time in self.across if at in modelled]
        stamps = self._read(FrameColumns.of_items("time", [time for _, time in pairs] or [0]))
        timeline, clock = Timeline.of(stamps, np.zeros(len(stamps.values), int), self.clock)
        columns = modelled.searchsorted([at for at, _ in pairs])
        return timeline.across(columns, len(table.numbers)), replace(self, clock=clock)

    def remembering(
        self, table: Table, values: Floats, timeline: Timeline, reach: int
    ) -> "Schedule":
        """Keep each series' rows within `reach` of its end."""
        if not self.time:
            return self
        stamps, labels = self.stamps(table), timeline.groups[timeline.places]
        is_dated = ~np.isnan(stamps.values)
        ends = np.zeros(len(self.groups), int)
        np.maximum.at(ends, labels[is_dated], timeline.places[is_dated])
        rows = np.flatnonzero(is_dated & (timeline.places > ends[labels] - reach))
        rows = rows[np.argsort(timeline.places[rows])]
        stamps = stamps.take(rows)
        readings = stamps.values, stamps.values if stamps.local is None else stamps.local
        return replace(self, recent=np.column_stack([labels[rows], *readings, values[rows]]))

    def continued(self, table: Table, modelled: Integers) -> tuple[Timeline, Floats]:
        """Return a timeline for the table and then any recent rows before it, and those."""
        if self.recent is None:
            return self.timeline(table, modelled)[0], np.empty((0, len(modelled)))
        (labels, groups), stamps = self.labels(table), self.stamps(table)
        firsts, ends = np.full((2, len(groups)), [[np.inf], [-np.inf]])
        np.fmin.at(firsts, labels, stamps.values)
        np.maximum.at(ends, own := self.recent[:, 0].astype(int), self.recent[:, 1])
        recent = self.recent[(np.isfinite(firsts) & (firsts > ends))[own]]
        local = None if stamps.local is None else np.append(stamps.local, recent[:, 2])
        stamps = Stamps(np.append(stamps.values, recent[:, 1]), local)
        labels = np.append(labels, recent[:, 0].astype(int))
        return Timeline.of(stamps, labels, self.clock)[0], recent[:, 3:]


def columns_at(source: Any, keys: list[Any], argument: str) -> FrameColumns:
    """Return the columns or levels of the index that a setting, called `argument`, names."""
    series = [column_of(source, key, argument) for key in keys]
    return FrameColumns(["index" if key is None else key for key in keys], series)
