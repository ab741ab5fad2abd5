"""A saved imputer of tables, and a sheet's columns in the roles that they had in its fit."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...estimators.series.imputer import TimeSeriesImputer
from ...estimators.series.renaming import Renaming
from ...estimators.table.base import TableImputer
from ...files.categories import SheetRoles, read_known_levels, read_levels
from ...files.models import FileReading, read_source
from ...files.precision import Precision
from ...files.sheet import Sheet
from ...files.source import Source
from ...files.summaries import drop_summaries
from ...tables.kinds import Count, Kind, Number
from ...tables.native.missing import code_text, declared_codes
from ...tables.roles.finding import Reason, find_roles
from ...tables.roles.remarks import read_remarks
from ...tables.text.spellings import loose_key
from ...tables.time.noticing import dated_columns, series_labels
from ...tables.time.order import RowOrder
from ...tables.time.stamps import TimeReading, read_stamps
from ...wording import counted, listing
from ..job import Job
from ..request import Request
from ..summary import note_reading
from ..table_summary import note_roles
from .clusters import read_ids
from .roles import check_numbers
from .table import WideTable, to_plain
from .time_order import check_series, list_series

_FEWEST_SHOWN = 20  # Values from which a column's own precision can be told.


class SavedImputer(NamedTuple):
    """An `imputer` from the file with this `name`, and how its own table was read."""

    name: str
    imputer: TableImputer
    reading: FileReading

    @classmethod
    def load(cls, source: Source, device: str) -> "SavedImputer":
        model, reading = read_source(source, device)
        if not isinstance(model, TableImputer):
            raise ValueError(
                f"{source.name} holds a {type(model).__name__}; --model needs a LowRankImputer or "
                "a TimeSeriesImputer"
            )
        return cls(source.name, model, reading)

    def extend(self, request: Request) -> Request:
        """Return the request with what the fit was asked for, unless it says otherwise."""
        reading, settings, gaps = self.reading, self.imputer.get_params(), request.gaps
        roles = request.roles._replace(
            gaps_are_low=request.roles.gaps_are_low or reading.gaps_are_low
        )
        gaps = gaps._replace(
            predictor=[*reading.predictors, *(gaps.predictor or ())],
            fill_skipped=gaps.fill_skipped or reading.fills_skipped,
            max_gap=gaps.max_gap or settings.get("max_gap"),
            no_extrapolate=gaps.no_extrapolate or not settings.get("extrapolate", True),
            add_rows=gaps.add_rows or settings.get("add_rows", False),
        )
        categories = request.categories and self.imputer.fill_categories
        return replace(request, roles=roles, gaps=gaps, categories=categories)

    def read_table(self, job: Job, sheet: Sheet, request: Request) -> WideTable:
        """Return a sheet's columns, with the frame of them that a copy of the imputer takes."""
        old = self.imputer
        labels = old.column_labels
        schedule = old.schedule_ if isinstance(old, TimeSeriesImputer) else None
        time, keys = (schedule.time, schedule.keys) if schedule else ([], old.group_)
        modelled = [*old.columns_.tolist(), *old.fitted_.categories]
        found = self._find_columns(sheet, [*(labels[k] for k in modelled), *time, *keys])
        positions, times, groups = map(
            np.ndarray.tolist, np.split(found, np.cumsum([len(modelled), len(time)]))
        )
        sheet = drop_summaries(self._read_alike(sheet, dict(zip(modelled, positions, strict=True))))
        roles = self._read_roles(sheet, positions)
        note_reading(job, sheet, roles.modelled.values())
        note_roles(job, sheet, roles, request.categories)

        inputs: list[int | None] = [None] * len(labels)
        for k, at in zip(modelled, positions, strict=True):
            inputs[k] = at
        inputs += [*times, *groups]
        names = _name_apart(
            [str(labels[k]) if at is None else sheet.names[at] for k, at in enumerate(inputs)]
        )
        places = dict(zip(keys, range(len(inputs) - len(keys), len(inputs)), strict=True))
        imputer = Renaming(names, places, lambda _, x: _spell(x), lambda _, x: _spell(x)).apply(old)
        imputer.set_params(random_state=request.seed or old.random_state)

        cells = [_read_column(sheet, roles, at) for at in inputs[: len(labels)]]
        cells += [sheet.columns[at] for at in times]
        cells += [_read_key(sheet, at, _list_known(imputer)) for at in groups]
        frame = pa.table(cells, names)
        order = None
        if isinstance(imputer, TimeSeriesImputer):
            imputer.set_params(max_gap=None, extrapolate=True, add_rows=False)
            order = _read_order(imputer, sheet, frame, times, groups, request.time.day_first)
        plain = to_plain(job, sheet, roles, request, self.reading.limits)
        precisions = self._list_precisions(roles)
        table = WideTable(sheet, roles, plain, order, [], inputs, (imputer, frame), precisions)
        table.label(job)
        return table

    def _find_columns(self, sheet: Sheet, keys: list[Any]) -> Any:
        """Return the sheet's position of each of the fit's keys, by name if the fit had names."""
        old = self.imputer
        labels = old.column_labels
        if not hasattr(old, "feature_names_in_") and labels == list(range(len(labels))):
            if len(sheet.names) != len(labels):
                raise ValueError(
                    f"{self.name} was fitted to {counted(len(labels), 'column')} with no names, so "
                    f"they go by position, but {sheet.name} has {len(sheet.names):,}"
                )
            names = [str(key + 1) if isinstance(key, int) else key for key in keys]
            return np.array(
                [
                    int(x) - 1
                    if x in map(str, range(1, len(labels) + 1))
                    else self._find_index(sheet)
                    for x in names
                ],
                int,
            )
        names = [labels[x] if x not in labels and isinstance(x, int) else x for x in keys]
        if absent := [
            str(x) for x in dict.fromkeys(names) if x is not None and not sheet.find(str(x))
        ]:
            raise ValueError(
                f"{sheet.name} lacks the column {listing(absent)}, which {self.name} needs; it has "
                f"{listing(sheet.names, 20)}"
            )
        return np.array(
            [self._find_index(sheet) if x is None else sheet.position(str(x)) for x in names], int
        )

    def _find_index(self, sheet: Sheet) -> int:
        """Return the column of times, for a fit that took those from an index with no name."""
        every = range(len(sheet.names))
        for found in dated_columns(sheet, every, every):
            if len(found) == 1:
                return found[0]
        raise ValueError(f"{self.name} needs a column of times, and {sheet.name} has none")

    def _read_alike(self, sheet: Sheet, positions: dict[int, int]) -> Sheet:
        """Return the sheet with the fit's codes for gaps, and its decimal mark if none shows."""
        if not len(sheet):
            raise ValueError(f"{sheet.name} has no rows under its header")
        given = sheet.reading
        codes = declared_codes(self.imputer.missing, self.imputer.column_labels)
        decimal = self.reading.decimals.get(sheet.grid.facts.get("separator", ""))
        decimal = given.decimal or (None if sheet.decimal_marks else decimal)
        mark = decimal or min(sheet.decimal_marks, default=".")
        markers = (
            f"{sheet.names[at]}={x if isinstance(x, str) else code_text(x).replace('.', mark)}"
            for k, at in positions.items()
            for x in codes.get(k, ())
        )
        reading = replace(
            given,
            missing=(*given.missing, *markers),
            usual_missing=given.usual_missing and self.reading.usual_missing,
            decimal=decimal,
        )
        return replace(sheet, reading=reading).with_gap_word()

    def _read_roles(self, sheet: Sheet, positions: list[int]) -> SheetRoles:
        numeric, rest = np.split(positions, [len(self.imputer.columns_)])
        others = [at for at in range(len(sheet.names)) if at not in positions]
        declared = dict.fromkeys(rest.tolist(), Kind()) | dict.fromkeys(numeric.tolist(), Number())
        roles = find_roles(
            sheet, partial(read_levels, sheet), declared, dict.fromkeys(others, Reason.TEXT)
        )
        roles = read_remarks(sheet, roles).leave(others, Reason.UNFITTED)
        check_numbers(sheet, roles, "leave the cell empty")
        kinds = (
            replace(x, levels=list(map(_spell, x.levels)))
            for x in self.imputer.fitted_.categories.values()
        )
        return replace(
            roles,
            modelled={at: roles.modelled[at] for at in numeric.tolist()},
            categories={
                at: read_known_levels(sheet, at, x)
                for at, x in zip(rest.tolist(), kinds, strict=True)
            },
            left={Reason.UNFITTED: others} if others else {},
        )

    def _list_precisions(self, roles: SheetRoles) -> dict[int, Precision]:
        """Return the fit's own precisions or else, where few values show one, a fine enough one."""
        old = self.imputer
        found = {}
        fitted = zip(old.columns_.tolist(), old.fitted_.kinds, old.scale_, strict=True)
        for (at, parsed), (k, kind, scale) in zip(roles.modelled.items(), fitted, strict=True):
            if saved := self.reading.precisions.get(old.column_labels[k]):
                found[at] = Precision(parsed.notation, *saved)
            elif np.count_nonzero(~np.isnan(parsed.values)) < _FEWEST_SHOWN:
                is_whole = isinstance(kind, Count) or not scale
                places = 0 if is_whole else max(2 - int(np.floor(np.log10(scale))), 0)
                found[at] = Precision(parsed.notation, places if scale else None)
        return found


def _spell(item: Any) -> str:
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


def _read_order(
    imputer: TimeSeriesImputer,
    sheet: Sheet,
    frame: Any,
    times: list[int],
    groups: list[int],
    day_first: bool | None,
) -> RowOrder:
    """Point the imputer at the frame's columns of `times`, and return where its rows lie."""
    schedule = imputer.schedule_
    first = frame.num_columns - len(groups) - len(times)
    day_first = schedule.day_first if day_first is None else day_first
    schedule = replace(schedule, time=list(range(first, first + len(times))), day_first=day_first)
    imputer.schedule_ = schedule
    if times:  # Any fault is then named by its place in the sheet.
        read_stamps(sheet, times, day_first, True, schedule.parts)
    table = imputer.read_table(frame)
    reading = TimeReading(schedule.stamps(table))
    order = RowOrder(*schedule.timeline(table, table.positions), times, groups, reading)
    check_series(sheet, order, groups)
    return order
