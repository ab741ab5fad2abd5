"""What a fit keeps of how its panel is made wide: a row for each unit and time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...checks import Floats, Integers, Mask
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions, expect_within
from ..frames import Table, moments
from ..groups import Groups, label_rows
from ..kinds import GAP, Category
from ..time.schedule import Schedule
from .pivots import MOST_COLUMNS, find_pivots, mark_shared
from .records import Records

SHARED = -1
"""This is the lane of a column that all the records of a wide row agree on."""


@stored(
    "panel_layout", "pivots lanes sizes fields numbers levels positions categories means scales"
)
@dataclass(frozen=True, eq=False)
class PanelLayout:
    """The columns of the wide table, which are the same whichever way the panel was written.

    The keys that are `pivots` run across. Each combination of their items is a lane, such as an
    indicator, and each combination of the other keys is a unit, such as a country.

    Attributes:
        lanes, sizes: Each lane's items, and the log of its typical value.
        fields: The field of each of the caller's numeric columns, as in `Records`.
        numbers, levels: The field and the lane of each wide column, of shape (2, columns), for the
            numbers and for the categories.
        positions, categories: Where the caller's categories stand, and their kinds.
        means, scales: Those of the caller's numeric columns.
    """

    pivots: list[int]
    lanes: list[list[Any]]
    sizes: Floats
    fields: Integers
    numbers: Integers
    levels: Integers
    positions: Integers
    categories: Sequence[Category]
    means: Floats
    scales: Floats

    @classmethod
    def find(cls, table: Table, schedule: Schedule) -> "PanelLayout | None":
        """Return that of a panel, or None if the models can take the table as it stands."""
        if not (table.numbers.size and (schedule.across or (schedule.time and schedule.keys))):
            return None
        has_empty_time = False
        if schedule.across:
            timed = schedule.read_header(table.positions)[0]
            # A model of a row across learns how the times go together, but nothing of an empty one.
            has_empty_time = bool(np.isnan(table.numbers[:, timed]).all(axis=0).any())
            # Each time's record would repeat the other columns, and so many leave no room to pivot.
            is_crowded = table.numbers.shape[1] - len(timed) > MOST_COLUMNS
            if not len(timed) or (is_crowded and not has_empty_time):
                return None
        records = Records.read(table, schedule)
        values = table.numbers.ravel()[records.numbers]
        pivots = find_pivots(records, values)
        if not (pivots or (has_empty_time if schedule.across else records.series.any())):
            return None
        lanes = Groups(records.label(pivots))
        rows = records.label_rows(pivots)
        numbers = _spread_fields(mark_shared(values, rows) | (not pivots), len(lanes))
        # One key's series keep the order of their names, which a pivot table would have.
        if len(pivots) != 1 or numbers.shape[1] != records.series.max() + 1:
            numbers = numbers[:, _sort_by_values(numbers, values, lanes.places)]
        codes = table.codes.ravel()[records.codes]
        is_shared = mark_shared(np.where(codes == GAP, np.nan, codes), rows) | (not pivots)
        levels = _spread_fields(is_shared, len(lanes))
        return cls(
            pivots,
            [[records.items[at][records.keys[k, at]] for at in pivots] for k in lanes.firsts],
            measure_sizes(values, lanes),
            records.fields,
            numbers,
            levels[:, ~_mark_restated(codes, records, lanes)[levels[0]]],
            np.array(list(table.categories), int),
            list(table.categories.values()),
            *moments(table.numbers, np.isnan(table.numbers)),
        )

    def gather(self, items: Sequence[Any], mixed: Any) -> list[Any]:
        """Return the one item that each caller's column has among the wide, or else `mixed`."""
        found: dict[int, Any] = {}
        for field, item in zip(self.numbers[0].tolist(), items, strict=True):
            found[field] = item if found.get(field, item) == item else mixed
        return [found[field] for field in self.fields.tolist()]

    def name_columns(self, names: Sequence[Any], spell: Callable[[int, Any], str]) -> list[str]:
        """Return the names of the wide numbers and categories, from those of the caller's.

        `spell` gives the word for an item of the key at some position.
        """
        lanes = [", ".join(map(spell, self.pivots, items)) for items in self.lanes]
        by_field = dict(zip(self.fields.tolist(), names, strict=False))
        is_lone = np.count_nonzero(self.numbers[1] != SHARED) == len(lanes)

        def join(name: Any, lane: int) -> str:
            return str(name) if lane == SHARED else f"{name} of {lanes[lane]}"

        return [
            *(
                lanes[lane] if is_lone and lane != SHARED else join(by_field[field], lane)
                for field, lane in self.numbers.T.tolist()
            ),
            *(join(names[len(self.fields) + field], lane) for field, lane in self.levels.T),
        ]

    def check_shapes(self, columns: int, all_columns: int) -> None:
        expect(self, fields=(columns,), means=(columns,), scales=(columns,))
        expect(self, numbers=(2, None), levels=(2, None), sizes=(len(self.lanes),))
        expect(self, positions=(len(self.categories),))
        expect_positions(self, "positions", all_columns)
        expect_positions(self, "fields", columns)
        for (fields, lanes), count in (self.numbers, columns), (self.levels, len(self.categories)):
            expect_within("layout's fields", fields, count)
            expect_within("layout's lanes", lanes - SHARED, len(self.lanes) - SHARED)


def measure_sizes(values: Floats, groups: Groups) -> Floats:
    """Return the mean log size of each group's values, or 0 if it has none."""
    logs = np.log(np.abs(np.where(values == 0, np.nan, values)))
    return np.nan_to_num(groups.means(logs)).mean(axis=1)


def _spread_fields(is_shared: Mask, lanes: int) -> Integers:
    """Return the field and the lane of each column: one for a shared field, else one a lane."""
    pairs = [
        (field, lane)
        for field, shared in enumerate(is_shared)
        for lane in ([SHARED] if shared else range(lanes))
    ]
    return np.array(pairs, int).reshape(-1, 2).T


def _sort_by_values(numbers: Integers, values: Floats, lanes: Integers) -> Integers:
    """Return an order of the columns that owes nothing to their names, or to their first order."""
    ends = np.zeros((2, numbers.shape[1]))
    for at, (field, lane) in enumerate(numbers.T.tolist()):
        own = values[(lanes == lane) | (lane == SHARED), field]
        ends[:, at] = np.fmin.reduce(own), np.fmax.reduce(own)
    return np.lexsort(ends)


def _mark_restated(codes: Integers, records: Records, lanes: Groups) -> Mask:
    """Mark the categories with no gap that only name a lane, or a key's items in other words."""
    is_restated = (np.isnan(lanes.shared(1.0 * codes)).sum(axis=0) == 0) & (len(lanes) > 1)
    for at, column in enumerate(codes.T):
        for key, items in zip(records.keys.T, records.items, strict=True):
            pairs = label_rows([key, column - column.min()]).max() + 1
            is_restated[at] |= pairs == len(items) == len(np.unique(column))
    return np.asarray(is_restated & (codes != GAP).all(axis=0))
