"""The time order of a table whose columns have their roles, with its series found if need be."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ..plain import TimeOrder
from ..roles.finding import ColumnRoles, Reason
from ..text.columns import Columns
from .clock import Clock, Stamps
from .noticing import (
    dated_columns,
    find_groups,
    find_row_keys,
    runs_in_order,
    series_labels,
    sorted_columns,
)
from .stamps import TimeReading, header_times, read_stamps
from .timeline import Timeline


@dataclass(frozen=True, eq=False)
class RowOrder:
    """A table's timeline, and the columns that give its `times` and its `groups`.

    With no such times, the time is the rows' order, or runs across the header.
    """

    timeline: Timeline
    clock: Clock
    times: list[int]
    groups: list[int]
    reading: TimeReading

    @classmethod
    def of(
        cls, columns: Columns, reading: TimeReading, times: list[int], groups: list[int]
    ) -> "RowOrder":
        timeline, clock = Timeline.of(reading.stamps, series_labels(columns, groups))
        return cls(timeline, clock, times, groups, reading)

    def to_plain(self, columns: Columns) -> TimeOrder:
        """Say the same in plain numbers."""
        labels = (series_labels(columns, [at]) for at in self.groups)
        codes = np.column_stack([np.empty((len(columns), 0), int), *labels])
        times = self.clock.readings(self.reading.stamps)
        if self.timeline.columns is None:
            return TimeOrder.down(times, codes)
        return TimeOrder.along(self.timeline.columns, times, codes)


def series_keys(columns: Columns, roles: ColumnRoles[Any]) -> list[int]:
    """Return the columns, other than numeric ones, that could name a series."""
    reasons = Reason.IDS, Reason.TEXT, Reason.UNSELECTED
    left = (at for why in reasons for at in roles.left.get(why, ()))
    return sorted([*roles.categories, *filter(columns.holds_numbers, left)])


def find_order(
    columns: Columns,
    roles: ColumnRoles[Any],
    times: list[int],
    groups: list[int],
    day_first: bool | None,
) -> tuple[RowOrder | None, list[str]]:
    """Return the order, noticing the `times` and the `groups` unless they are given.

    Also return the faults of any columns that began as times, but could not be read.
    """
    whole = [at for at, parsed in roles.modelled.items() if not (parsed.values % 1).any()]
    keys = [*series_keys(columns, roles), *whole]

    def groups_for(times: list[int], stamps: Stamps) -> list[int] | None:
        return groups or find_groups(columns, [at for at in keys if at not in times], stamps)

    if times:
        reading = read_stamps(columns, times, day_first)
        return RowOrder.of(columns, reading, times, groups_for(times, reading.stamps) or []), []
    excluded = {*roles.left.get(Reason.IGNORED, ()), *roles.left.get(Reason.BESIDE, ())}
    free = [at for at in range(len(columns.names)) if at not in excluded]
    words = [at for at in free if at not in roles.modelled]
    faults = []
    for noticed in chain(dated_columns(columns, free, words), sorted_columns(columns, free)):
        try:
            reading = read_stamps(columns, noticed, day_first, allows_gaps=True)
        except ValueError as error:
            faults.append(str(error))
            continue
        found = groups_for(noticed, reading.stamps) if reading.stamps.is_mostly_known else None
        if found is not None:
            return RowOrder.of(columns, reading, noticed, found), []
    if groups:
        labels = series_labels(columns, groups)
        if runs_in_order([parsed.values for parsed in roles.modelled.values()], labels):
            return RowOrder.of(columns, TimeReading(Stamps.of_rows(labels)), [], groups), []
        if labels.max() < len(labels) - 1:  # They are clusters.
            return None, faults
    across = header_times([columns.names[at] for at in roles.modelled], day_first)
    if across is None:
        return None, faults
    positions, reading = across
    timeline, clock = Timeline.of(reading.stamps, np.zeros(len(positions), int))
    timeline = timeline.across(np.array(positions), len(columns))
    groups = groups or find_row_keys(columns, series_keys(columns, roles))
    return RowOrder(timeline, clock, [], groups, reading), []
