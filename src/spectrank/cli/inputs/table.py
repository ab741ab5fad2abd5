"""A wide table with one column for each variable, and the estimator for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...checks import Floats
from ...estimators.series.imputer import TimeSeriesImputer
from ...estimators.table.base import TableImputer
from ...estimators.table.imputer import LowRankImputer
from ...files.categories import SheetRoles
from ...files.formats.columnar import type_bounds
from ...files.precision import Precision
from ...files.sheet import Sheet
from ...files.summaries import drop_summaries
from ...report.series_cells import SeriesCells
from ...report.stretches import stretches
from ...report.table_cells import TableCells
from ...rules.rule import Naming
from ...tables.kinds import Kind, Number
from ...tables.plain import PlainTable
from ...tables.text.parsing import Parsed
from ...tables.time.order import RowOrder
from ..job import Job
from ..request import OPEN, Request, Span
from ..summary import note_reading
from ..table_summary import note_roles
from .clusters import list_repeating, read_ids, set_aside
from .detection_limits import gap_limits
from .roles import table_roles
from .time_order import list_series, order_labels, sheet_order


@dataclass(frozen=True, eq=False)
class WideTable:
    """A sheet's columns in their `roles`, and as a model takes them with any columns of `ids`.

    Attributes:
        inputs: The sheet's position, if any, of each column that the model takes.
        saved: Any imputer that is already fitted, and the frame that it takes.
        precisions: Any that such an imputer gives to numeric columns, by position.
    """

    sheet: Sheet
    roles: SheetRoles
    plain: PlainTable
    order: RowOrder | None
    ids: list[int]
    inputs: list[int | None]
    saved: tuple[TableImputer, Any] | None = None
    precisions: dict[int, Precision] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, sheet: Sheet, request: Request) -> "WideTable":
        sheet = drop_summaries(sheet.with_gap_word())
        roles, spans = table_roles(sheet, request.roles, not request.categories), request.spans()
        own = dict[int, Span]()
        for name in filter(None, spans):
            if not roles.modelled.keys() & (named := sheet.positions(name)):
                raise ValueError(
                    f"--bounds names column {sheet.names[named[0]]!r}, which is not modelled"
                )
            own |= dict.fromkeys(named, spans[name])
        note_reading(job, sheet, roles.modelled.values())
        order = sheet_order(job, sheet, roles, request)
        ids = []
        if order is None and request.allows_clusters:
            ids = sheet.positions(*request.time.group or ()) or list_repeating(sheet, roles)
            roles = set_aside(roles, ids)
        elif (
            order
            and order.groups
            and order.times
            and roles.modelled.keys() - {*order.times, *order.groups}
        ):
            roles = set_aside(roles, [*order.times, *order.groups])
        note_roles(job, sheet, roles, request.categories)
        bounds = [_within(own.get(at, spans.get("", OPEN)), sheet, at) for at in roles.modelled]
        plain = to_plain(job, sheet, roles, request)._replace(
            bounds=np.reshape(bounds, (-1, 2)).T,
            ids=read_ids(sheet, ids),
            has_clusters=bool(ids and request.time.group) or None,
            order=order.to_plain(sheet) if order else None,
        )
        inputs: list[int | None] = [*roles.modelled, *roles.categories, *ids]
        if order:  # The array has the codes of its keys last, after any time.
            inputs += [*[None] * (order.timeline.columns is None), *order.groups]
        table = cls(sheet, roles, plain, order, ids, inputs)
        table.label(job)
        return table

    def label(self, job: Job) -> None:
        """Have the job's messages name cells by the sheet's rows and columns."""
        names = [self.sheet.names[at] for at in self.positions]
        job.labels = self.sheet.row_numbers.tolist(), names

    @property
    def columns(self) -> dict[int, Parsed]:
        """These are the numeric columns, by their positions in the sheet."""
        return self.roles.modelled

    @property
    def positions(self) -> list[int]:
        """These are the sheet's positions of the columns that a model takes, in its order."""
        return [*self.roles.modelled, *self.roles.categories]

    def imputer(self, request: Request) -> TableImputer:
        settings: dict[str, Any] = self.plain.settings
        settings |= {"fill_categories": request.categories, "rules": not request.gaps.no_rules}
        if self.order and request.allows_time:
            settings |= self.plain.time_settings
            return TimeSeriesImputer(random_state=request.seed, **settings)
        if not request.allows_clusters:
            settings["group"] = False
        return LowRankImputer(max_rank=request.max_rank, **settings, **request.settings)

    def kinds(self, imputer: TableImputer) -> list[Kind]:
        """Return the kind of each of the sheet's columns, as a fit found them."""
        kinds = dict(zip(self.inputs, imputer.column_kinds(), strict=False))
        kinds = {at: kind for at, kind in kinds.items() if at in self.columns}
        kinds |= {at: levels.kind for at, levels in self.roles.categories.items()}
        return [kinds.get(at, Kind()) for at in range(len(self.sheet.names))]

    def naming(self, imputer: TableImputer) -> Naming:
        """Return the sheet's own words for the columns, the levels and the group of a fit."""
        categories = [at for k in imputer.fitted_.categories if (at := self.inputs[k]) is not None]
        names = [self.sheet.names[at] for at in [*self.columns, *categories]]
        levels = [self.roles.categories[at].kind.levels for at in categories]
        coded = self.order.groups if self.order and not self.saved else ()
        words = [list_series(self.sheet, at) for at in coded]
        return Naming(names, levels, " and ".join(self.group_names(imputer)), words)

    def group_names(self, imputer: TableImputer) -> list[str]:
        """Return the names of the columns that a fit took for its clusters or its series."""
        positions = (self.inputs[k] for k in imputer.group_ if k < len(self.inputs))
        return [self.sheet.names[at] for at in positions if at is not None]

    def cells(
        self, weights: Floats | None = None, fitted: TableImputer | None = None
    ) -> TableCells:
        """Return the cells to test, less the suspects of any `fitted` model."""
        names, rows = self.sheet.names, self.sheet.row_numbers.tolist()
        labels = [names[at] for at in self.positions]
        parts: list[Any] = [self.plain, rows, labels, weights]
        if fitted is not None:
            words = (kind.words for kind in self.kinds(fitted))
            parts += [fitted.outliers_, list(zip(names, words, strict=True))]
            parts.append(fitted.fitted_.describe_rules(self.naming(fitted)))
        if self.order is None:
            return TableCells(*parts)
        cells = SeriesCells(self.order.timeline, *parts)
        if isinstance(fitted, TimeSeriesImputer) and fitted.uses_time_:
            data, limits = self.plain.array(), self.plain.limits
            ends = fitted.transform_interval(data, limits=limits)
            shown = np.array([data, fitted.transform(data, limits=limits), *ends])
            named = order_labels(self.sheet, self.roles, self.order)
            cells.stretches = stretches(self.order.timeline, shown[..., : len(self.columns)], named)
        return cells


def to_plain(
    job: Job, sheet: Sheet, roles: SheetRoles, request: Request, limits: Sequence[str] = ()
) -> PlainTable:
    """Return the numbers and the categories alone. `limits` are any earlier values of --limit."""
    numbers = (parsed.values for parsed in roles.modelled.values())
    codes = (levels.codes for levels in roles.categories.values())
    none = np.empty((len(sheet), 0), int)
    return PlainTable(
        np.column_stack([1.0 * none, *numbers]),
        [x if isinstance(x := roles.declared.get(at), Number) else None for at in roles.modelled],
        np.tile(OPEN, (len(roles.modelled), 1)).T,
        gap_limits(job, sheet, roles, request.roles, limits),
        np.column_stack([none, *codes]),
        [levels.kind for levels in roles.categories.values()],
        none,
        None,
    )


def _within(span: Span, sheet: Sheet, column: int) -> Span:
    """Narrow `span` to the column's type, which in Parquet may be a small integer."""
    low, high = type_bounds(sheet.columns[column].type) if sheet.grid.kind == "parquet" else OPEN
    return max(span[0], low), min(span[1], high)
