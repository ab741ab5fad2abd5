"""`fill`: a wide table in, and the same table out with its gaps filled."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..estimators.base import counted
from ..estimators.imputer import LowRankImputer
from ..files.columnar import type_bounds
from ..files.grid import Change
from ..files.numbers import Parsed
from ..files.precision import Precision
from ..files.reading import Reading
from ..files.sheet import Sheet
from ..files.source import Source
from ..files.writing import Rewrite
from ..report.cells import TableCells
from .job import Job
from .request import OPEN, FillOutputs, Request, Span
from .roles import table_roles
from .summary import note_model, note_reading, note_roles, spelled_gaps, write_page


@dataclass(frozen=True, eq=False)
class WideTable:
    """A sheet's modelled columns, by their positions in it."""

    sheet: Sheet
    columns: dict[int, Parsed]
    spans: list[Span]
    numbers: Floats

    @classmethod
    def of(cls, job: Job, sheet: Sheet, request: Request) -> "WideTable":
        roles, spans = table_roles(sheet, request.ignore, request.use), request.spans()
        own = {sheet.position(name): span for name, span in spans.items() if name}
        for at in own.keys() - roles.modelled.keys():
            raise ValueError(f"--bounds names column {sheet.names[at]!r}, which is not modelled")
        note_reading(job, sheet, roles.modelled.values())
        note_roles(job, sheet, roles)
        limits = [_within(own.get(at, spans.get("", OPEN)), sheet, at) for at in roles.modelled]
        numbers = np.column_stack([parsed.values for parsed in roles.modelled.values()])
        return cls(sheet, roles.modelled, limits, numbers)

    def imputer(self, request: Request) -> LowRankImputer:
        low, high = zip(*self.spans, strict=True)
        model = LowRankImputer(
            request.penalty,
            (low, high),
            request.seed,
            max_rank=request.max_rank,
            device=request.device,
        )
        model.row_numbers = self.sheet.row_numbers
        return model

    def cells(self) -> TableCells:
        names = [self.sheet.names[at] for at in self.columns]
        return TableCells(self.numbers, self.sheet.row_numbers.tolist(), names)


def _within(span: Span, sheet: Sheet, column: int) -> Span:
    """A Parquet column of small integers cannot hold every number."""
    low, high = type_bounds(sheet.columns[column].type) if sheet.grid.kind == "parquet" else OPEN
    return max(span[0], low), min(span[1], high)


def fill_table(
    job: Job, source: Source, reading: Reading, request: Request, outputs: FillOutputs
) -> None:
    with job.timing("read"):
        sheet = Sheet.read(source, reading, wide=True)
        table = WideTable.of(job, sheet, request)
        rewrite = Rewrite(sheet, outputs.main, {at: p.values for at, p in table.columns.items()})
    imputer = table.imputer(request)
    with job.timing("fit"):
        filled = imputer.fit_transform(table.numbers)

    plans = []
    with job.timing("write"):
        for index, (at, parsed) in enumerate(table.columns.items()):
            gaps = np.flatnonzero(np.isnan(parsed.values))
            if len(gaps := gaps[~sheet.grid.locked(at, sheet.body.rows[gaps])]):
                precision = Precision.of(parsed.values, parsed.notation, outputs.decimals)
                plans.append((index, at, gaps, precision))

    def content(numbers: Floats, way: int) -> bytes:
        return rewrite.content(
            [
                Change(
                    at, gaps, precision.rounded(numbers[gaps, k], table.spans[k], way), precision
                )
                for k, at, gaps, precision in plans
            ]
        )

    count = sum(len(gaps) for _, _, gaps, _ in plans)
    spellings = spelled_gaps(job, table.columns.values())
    job.lines.append(f"filled {counted(count, 'gap')}" + (f": {spellings}" if count else ""))
    job.facts["filled"] = count
    if locked := int(np.isnan(table.numbers).sum()) - count:
        job.lines[-1] += f"; {locked:,} more hold a formula or are merged, and stay as they are"
    note_model(job, imputer, " standard deviations")
    outputs.write(job, imputer, table.numbers, filled, content)
    if outputs.report:
        write_page(job, outputs.report, sheet.name, imputer, table.cells())
