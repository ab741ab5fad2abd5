"""Putting a sheet's rows in time order, by what is noticed or what the options say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ...checks import Integers
from ...errors import collected_warnings, warn
from ...files.sheet import Sheet
from ...report.stretches import SeriesLabels
from ...tables.text.arrow import as_text
from ...tables.text.spellings import distinct_texts, group_spellings, loose
from ...tables.time.clock import Clock, Stamps
from ...tables.time.timeline import Timeline
from ..job import Job
from ..request import Request
from .roles import UNSELECTED, SheetRoles
from .time_columns import noticed_times, stamps_in, times_across

_DISTINCT = 0.8  # In a series, at least this share of the rows have a time of their own.
_FEWEST_TIMES, _MOST_KEYS = 4, 12  # In a series, on average; and columns to try as the group.


@dataclass(frozen=True, eq=False)
class SheetOrder:
    """A sheet's timeline, and the columns that give its `times` and its `groups`.

    With no such times, the time is the rows' order, or runs across the header.
    """

    timeline: Timeline
    clock: Clock
    times: list[int]
    groups: list[int]

    def labels(self, sheet: Sheet, roles: SheetRoles) -> SeriesLabels:
        def joined(columns: list[int]) -> Sequence[Any]:
            texts = [as_text(sheet.columns[at]).to_pylist() for at in columns]
            rows = [f"row {number}" for number in sheet.row_numbers.tolist()]
            return list(map(" ".join, zip(*texts, strict=True))) or rows

        named = self.groups if self.timeline.columns is None else _keys(sheet, roles)[:1]
        names = [sheet.names[at] for at in roles.modelled]
        return SeriesLabels(names, joined(self.times), joined(named))


def _keys(sheet: Sheet, roles: SheetRoles) -> list[int]:
    """Return the columns that could name a series."""
    left = (at for why in ("ids", "text", UNSELECTED) for at in roles.left.get(why, ()))
    return sorted([*roles.categories, *(at for at in left if sheet.holds_numbers(at))])


def _labels(sheet: Sheet, columns: list[int]) -> Integers:
    """Label each row's series, whatever slips there are in the spelling of its name."""
    labels = np.zeros(len(sheet), int)
    for at in columns:
        texts, indices = distinct_texts(sheet.columns[at])
        names = sorted(group_spellings(texts, indices, [], []), key=lambda x: loose(texts[x[0]]))
        codes = np.empty(len(texts), int)
        for code, spellings in enumerate(names):
            codes[spellings] = code
        own = codes[indices]
        labels = np.unique(labels * len(names) + own, return_inverse=True)[1]
    return labels


def _makes_series(stamps: Stamps, labels: Integers) -> bool:
    times = np.unique(stamps.values, return_inverse=True)[1]
    distinct = len(np.unique(labels * len(times) + times))
    return distinct >= max(_DISTINCT * len(times), _FEWEST_TIMES * (labels.max() + 1))


def _grouped(sheet: Sheet, roles: SheetRoles, times: list[int], stamps: Stamps) -> list[int] | None:
    """Return the one or two columns, or none, within whose values the times hardly repeat."""
    if _makes_series(stamps, _labels(sheet, [])):
        return []
    whole = [at for at, own in roles.modelled.items() if not (own.values % 1).any()]
    keys = [at for at in [*_keys(sheet, roles), *whole] if at not in times][:_MOST_KEYS]
    keys = [at for at in keys if not pc.any(pc.equal(as_text(sheet.columns[at]), "")).as_py()]
    choices = [[at] for at in keys] + [[a, b] for a in keys[:4] for b in keys[:4] if a < b]
    return next((each for each in choices if _makes_series(stamps, _labels(sheet, each))), None)


def sheet_order(job: Job, sheet: Sheet, roles: SheetRoles, request: Request) -> SheetOrder | None:
    """Return the order, or None if the rows are to be filled each on its own."""
    options = request.time
    times, groups = (sheet.positions(*x or ()) for x in (options.time, options.group))
    if not request.allows_time or not roles.modelled:
        return None
    for at in groups:
        is_blank = pc.equal(pc.utf8_trim_whitespace(as_text(sheet.columns[at])), "")
        for row in np.flatnonzero(is_blank)[:1].tolist():
            raise sheet.fault(row, at, "is empty, but --group needs each row's series")

    def ordered(stamps: Stamps, times: list[int], groups: list[int]) -> SheetOrder:
        return SheetOrder(*Timeline.of(stamps, _labels(sheet, groups)), times, groups)

    if times:
        stamps = stamps_in(sheet, times, options.day_first)
        return ordered(stamps, times, groups or _grouped(sheet, roles, times, stamps) or [])
    free = sorted({*range(len(sheet.names))} - {*roles.left.get("ignored", ()), *sheet.aside})
    faults = []
    for times in noticed_times(sheet, free, [at for at in free if at not in roles.modelled]):
        try:
            with collected_warnings() as caught:  # They wait, since these may be passed over.
                stamps = stamps_in(sheet, times, options.day_first)
        except ValueError as error:
            faults.append(str(error))
            continue
        if (found := groups or _grouped(sheet, roles, times, stamps)) is not None:
            for message, category in caught:
                warn(message, category)
            return ordered(stamps, times, found)
    if groups:
        return ordered(
            Stamps(np.argsort(np.argsort(_labels(sheet, groups), kind="stable")) * 1.0), [], groups
        )
    names = [sheet.names[at] for at in roles.modelled] if sheet.has_header else []
    if across := times_across(names, options.day_first):
        timeline, clock = Timeline.of(across[1], np.zeros(len(across[0]), int))
        return SheetOrder(timeline.across(np.array(across[0]), len(sheet)), clock, [], [])
    job.lines += [f"did not use time order: {fault}" for fault in faults[:1]]
    return None
