"""A sheet's time order under the options, and what the user should know of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ...errors import warn
from ...files.categories import SheetRoles
from ...files.sheet import Sheet
from ...report.stretches import SeriesLabels
from ...tables.groups import Groups
from ...tables.text.arrow import as_text
from ...tables.time.noticing import series_labels
from ...tables.time.order import RowOrder, find_order
from ...tables.time.stamps import TimeReading
from ...wording import counted
from ..job import Job
from ..request import Request


def sheet_order(job: Job, sheet: Sheet, roles: SheetRoles, request: Request) -> RowOrder | None:
    """Return the order, or None if the rows are no series."""
    options = request.time
    times = sheet.positions(*options.time or ())
    groups = sheet.positions(*options.group or ())
    if not request.allows_time or not roles.modelled:
        return None
    order, faults = find_order(sheet, roles, times, groups, options.day_first)
    job.lines += [f"did not use time order: {fault}" for fault in faults[:1]]
    if order is not None:
        check_series(sheet, order, groups)
    return order


def check_series(sheet: Sheet, order: RowOrder, groups: list[int]) -> None:
    """Refuse a row that lacks one of the `groups`, and warn of doubtful or missing times."""
    for at in groups:
        is_blank = pc.equal(pc.utf8_trim_whitespace(as_text(sheet.columns[at])), "")
        for row in np.flatnonzero(is_blank)[:1].tolist():
            raise sheet.fault(row, at, "is empty, but --group needs each row's series")
    warn_of_doubtful_dates(order.reading)
    if undated := int(np.count_nonzero(np.isnan(order.reading.stamps.values))):
        problem = f"{sheet.names[order.times[0]]!r} is missing in {counted(undated, 'row')}"
        warn(f"the time {problem}, and such a row is filled on its own", UserWarning)


def warn_of_doubtful_dates(reading: TimeReading) -> None:
    if reading.doubt:
        taken, other = ("day", "month") if reading.day_first else ("month", "day")
        problem = f"the dates in {reading.doubt} could have the day or the month first"
        warn(f"{problem}; took the {taken} first (see --{other}-first)", UserWarning)


def list_series(sheet: Sheet, key: int) -> list[str]:
    """Return the word for each code that the items of a key are given."""
    firsts = Groups(series_labels(sheet, [key])).firsts
    return [text.strip() for text in as_text(sheet.columns[key]).take(firsts).to_pylist()]


def order_labels(sheet: Sheet, roles: SheetRoles, order: RowOrder) -> SeriesLabels:
    """Return the words by which a report names the columns, the times and the series."""

    def joined(columns: list[int]) -> Sequence[Any]:
        texts = [as_text(sheet.columns[at]).to_pylist() for at in columns]
        rows = [f"row {number}" for number in sheet.row_numbers.tolist()]
        return list(map(" ".join, zip(*texts, strict=True))) or rows

    names = [sheet.names[at] for at in roles.modelled]
    return SeriesLabels(names, joined(order.times), joined(order.groups))
