"""A panel as records, each of which is one series at one time, whatever the table's layout."""

from typing import Any, NamedTuple

import numpy as np

from ...checks import Integers
from ..frames import Table
from ..groups import Groups, label_rows
from ..time.clock import Stamps
from ..time.schedule import Schedule


class Records(NamedTuple):
    """A table's rows or, if time runs across, each row at each time.

    A record's fields are the table's columns, but for those of the times, which make one field.

    Attributes:
        keys: Each record's code among the `items` of each key, of shape (records, keys).
        series: A label for each record's series.
        moments: A label that ascends with time. It is shared by the records of different series
            that have the same stamp, and where a stamp repeats by those of the same turn.
        numbers, codes: The flat position of each field among the table's numbers, and its codes.
        fields: The field of each numeric column.
    """

    stamps: Stamps
    keys: Integers
    items: list[list[Any]]
    series: Integers
    moments: Integers
    numbers: Integers
    codes: Integers
    fields: Integers

    @classmethod
    def read(cls, table: Table, schedule: Schedule) -> "Records":
        keys, items = schedule.read_keys(table)
        count, width = table.numbers.shape
        rows = np.arange(count)
        numbers = np.arange(table.numbers.size).reshape(count, width)
        fields = np.arange(width)
        series = rows if schedule.across and not items else label_rows([0 * rows, *keys.T])
        if schedule.across:
            timed, stamps = schedule.read_header(table.positions)
            others = np.delete(fields, timed)
            fields[timed] = 0
            fields[others] = 1 + np.arange(len(others))
            rows = np.repeat(rows, len(timed))
            stamps = stamps.take(np.tile(np.arange(len(timed)), count))
            numbers = np.column_stack([numbers[:, timed].ravel(), numbers[:, others][rows]])
        else:
            stamps = schedule.stamps(table)
        codes = np.arange(table.codes.size).reshape(table.codes.shape)[rows]
        moments = _label_moments(stamps, series[rows])
        return cls(stamps, keys[rows], items, series[rows], moments, numbers, codes, fields)

    def label(self, keys: list[int]) -> Integers:
        """Label the records by some of their keys."""
        return label_rows([0 * self.series, *self.keys.T[keys]])

    def label_rows(self, pivots: list[int]) -> Integers:
        """Label the records by the row that they would share, if these keys ran across."""
        others = [at for at in range(len(self.items)) if at not in pivots]
        return label_rows([self.label(others), self.moments])


def _label_moments(stamps: Stamps, series: Integers) -> Integers:
    """A record with no stamp has a moment of its own. Ties go in the direction of the table."""
    records = np.arange(len(series))
    times = np.unique(stamps.values, return_inverse=True)[1]
    times = np.where(np.isnan(stamps.values), len(records) + records, times)
    order = records[:: -1 if np.nansum(np.sign(np.diff(stamps.values))) < 0 else 1]
    turns = np.empty(len(records), int)
    turns[order] = Groups(label_rows([series, times])[order]).number_rows()
    return label_rows([times, turns])
