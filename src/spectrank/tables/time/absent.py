"""The steps of a table's series that have no row, and their times as its columns write them."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Floats, Integers, Mask
from ...wording import counted
from ..groups import Groups
from ..text.arrow import as_text, is_text
from ..text.columns import Columns
from ..text.dates import DAY
from ..text.imitation import imitate_times
from ..text.spellings import distinct_texts
from .clock import Clock, Stamps

_GROWTH, _SPARE = 20, 100_000  # At most so many rows are added for each one, and so many more.


class AbsentRows(NamedTuple):
    """Some new rows, each of which follows in time one of a table's that is its `model`.

    Attributes:
        order: The rows of the longer table, as positions among the table's and then the new ones.
    """

    models: Integers
    stamps: Stamps
    order: Integers
    clock: Clock

    @classmethod
    def find(cls, stamps: Stamps, labels: Integers, clock: Clock) -> "AbsentRows":
        """Find the steps between each series' first row and its last that have none."""
        dated = np.flatnonzero(~np.isnan(stamps.values))
        rows = dated[np.lexsort((stamps.values[dated], labels[dated]))]
        steps = clock.steps(stamps.take(rows), np.diff(labels[rows]) == 0)
        if (count := int((steps - 1).sum())) > _GROWTH * len(labels) + _SPARE:
            problem = f"{counted(count, 'step')} of {clock.words} have no row"
            raise ValueError(f"{problem}, which is too many to add to {len(labels):,}")
        pairs = np.repeat(np.arange(len(steps)), steps - 1)
        shares = (1 + Groups(pairs).number_rows()) / steps[pairs]
        before, after = rows[pairs], rows[pairs + 1]
        new = _interpolate(stamps.take(before), stamps.take(after), shares, clock)
        return cls(before, new, _place_rows(stamps.values, before, new.values), clock)

    @property
    def sources(self) -> Integers:
        """These are, for each row of the longer table, itself or its model in the table."""
        return np.append(np.arange(len(self.order) - len(self.models)), self.models)[self.order]

    @property
    def is_new(self) -> Mask:
        """This marks the new rows in the longer table."""
        return self.order >= len(self.order) - len(self.models)

    def extend(self, cells: Any, new: Any) -> Any:
        """Return the longer table of some `cells` of shape (..., rows, columns)."""
        return np.where(self.is_new[:, None], new, cells[..., self.sources, :])

    def spell(self, columns: Columns, at: int, stamps: Stamps) -> Any:
        """Return the new rows' cells in one of the columns that gave the table's `stamps`.

        They are in the order of the longer table.
        """
        order = self.order[self.is_new] - (len(self.order) - len(self.models))
        cells, new, models = columns.cells(at), self.stamps.take(order), self.models[order]
        kind = cells.type
        if pa.types.is_duration(kind):
            return pa.array(np.rint(1e6 * new.values).astype("m8[us]")).cast(kind, safe=False)
        if new.local is None or stamps.local is None:
            texts = [f"{value:.15g}" for value in new.values.tolist()]
            mark = columns.shown_decimal(at) or "."
            return pa.array([text.replace(".", mark) for text in texts]).cast(kind)
        if pa.types.is_temporal(kind):
            return _as_typed(new, kind, self.clock)
        texts = as_text(cells if is_text(kind) else cells.cast(pa.int64()))
        return pa.array(imitate_times(texts, stamps.local, models, new.local)).cast(kind)


def is_constant(columns: Columns, at: int, labels: Integers) -> bool:
    """Say whether a column has one item in each series, which a new row can take over."""
    if pa.types.is_nested(columns.cells(at).type) or pa.types.is_null(columns.cells(at).type):
        return False
    items = distinct_texts(columns.cells(at))[1]
    return not np.isnan(Groups(labels).shared(1.0 * items)).any()


def _interpolate(before: Stamps, after: Stamps, shares: Floats, clock: Clock) -> Stamps:
    """Return the times that lie such `shares` of the way, in the clock's own unit."""
    if before.local is None or after.local is None:
        return Stamps(before.values + shares * (after.values - before.values))
    days = (before.local // DAY).astype(int).astype("M8[D]")
    if clock.unit == "second":
        moved = np.round(shares * (after.values - before.values), 0 if clock.step > 2 else 6)
    elif clock.unit == "day":
        moved = DAY * np.rint(shares * (after.local - before.local) / DAY)
    else:
        units = np.rint(shares * (clock.readings(after) - clock.readings(before))).astype(int)
        if clock.unit == "month":
            later = _add_months(days, (after.local // DAY).astype(int).astype("M8[D]"), units)
        else:
            later = np.busday_offset(days, units, roll="backward")
        moved = DAY * (later - days).astype(float)
    return Stamps(before.values + moved, before.local + moved)


def _add_months(days: Any, next_days: Any, months: Integers) -> Any:
    """Keep the later day of the month of the two neighbours, or the last day if both are that."""
    offsets = [each - each.astype("M8[M]") for each in (days, next_days)]
    are_last = [(each + 1).astype("M8[M]") > each.astype("M8[M]") for each in (days, next_days)]
    month = days.astype("M8[M]") + months
    last = (month + 1).astype("M8[D]") - 1
    return np.where(np.all(are_last, axis=0), last, np.minimum(month + np.maximum(*offsets), last))


def _place_rows(times: Floats, models: Integers, new: Floats) -> Integers:
    """Keep a table that is sorted by time so, and else put each row beside its model."""
    steps = np.diff(times)
    way = -1 if np.nansum(np.sign(steps)) < 0 else 1
    rows = np.arange(len(times))
    times = way * np.append(times, new)
    if (way * steps >= 0).all():
        return np.argsort(times, kind="stable")
    return np.lexsort((times, np.append(rows, models)))


def _as_typed(stamps: Stamps, kind: Any, clock: Clock) -> Any:
    """Return dates or times. In a zone, whole days keep to the wall clock when that changes."""
    zone = getattr(kind, "tz", None)
    seconds = (
        stamps.values if stamps.local is None or (zone and clock.unit == "second") else stamps.local
    )
    cells = pa.array(np.rint(1e6 * seconds).astype("M8[us]"))
    if zone and clock.unit != "second":
        cells = pc.assume_timezone(cells, zone, ambiguous="earliest", nonexistent="latest")
    return cells.cast(kind, safe=False)
