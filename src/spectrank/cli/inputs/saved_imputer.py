"""A saved imputer of tables, and a sheet's columns in the roles that they had in its fit."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...estimators.series.imputer import TimeSeriesImputer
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
from ..job import Job
from ..request import Request
from ..summary import note_reading
from ..table_summary import note_roles
from .roles import check_numbers
from .saved_columns import ColumnPlaces, spell_item
from .table import WideTable, to_plain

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
        places = ColumnPlaces.find(self.imputer, sheet, self.name)
        sheet = drop_summaries(self._read_alike(sheet, places.modelled))
        roles = self._read_roles(sheet, list(places.modelled.values()))
        note_reading(job, sheet, roles.modelled.values())
        note_roles(job, sheet, roles, request.categories)
        imputer, frame = places.build_frame(self.imputer, sheet, roles)
        imputer.set_params(random_state=request.seed or imputer.random_state)
        order = None
        if isinstance(imputer, TimeSeriesImputer):
            imputer.set_params(max_gap=None, extrapolate=True, add_rows=False)  # See `extend`.
            order = places.read_order(imputer, sheet, frame, request.time.day_first)
        plain = to_plain(job, sheet, roles, request, self.reading.limits)
        precisions = self._list_precisions(roles)
        saved = imputer, frame
        table = WideTable(sheet, roles, plain, order, [], places.inputs, saved, precisions)
        table.label(job)
        return table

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
        categories = {}
        for at, kind in zip(rest.tolist(), self.imputer.fitted_.categories.values(), strict=True):
            known = replace(kind, levels=list(map(spell_item, kind.levels)))
            categories[at] = read_known_levels(sheet, at, known)
        return replace(
            roles,
            modelled={at: roles.modelled[at] for at in numeric.tolist()},
            categories=categories,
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
                places = max(2 - int(np.floor(np.log10(scale))), 0) if scale else None
                found[at] = Precision(parsed.notation, 0 if isinstance(kind, Count) else places)
        return found
