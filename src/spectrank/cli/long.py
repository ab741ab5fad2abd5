"""`fit`: a log with one cell on each line in, and a model out."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..checks import Floats
from ..errors import warn
from ..estimators.base import counted
from ..estimators.completion import MatrixCompletion
from ..estimators.ids import Vocabulary
from ..files.models import write_model
from ..files.notation import read_number
from ..files.reading import Reading
from ..files.sheet import Sheet, loose, tidy
from ..files.source import Source
from ..files.writing import packed
from ..report.cells import LogCells
from .job import Job
from .request import OPEN, Request
from .roles import log_columns, named_columns, warn_of_codes
from .summary import note_model, note_reading, spelled_gaps, write_page


def _ids(sheet: Sheet, column: int) -> NDArray[Any]:
    """Text, unless the format declares a type. Equal ids share one object."""
    typed = bool(sheet.grid.names)
    distinct, codes = sheet.ids(column, typed)
    if not typed:
        distinct, firsts = list(map(tidy, distinct)), dict[str, str]()
        for item in distinct:
            if (first := firsts.setdefault(loose(item), item)) != item:
                place = f"column {sheet.names[column]!r}"
                warn(
                    f"{place} has both {first!r} and {item!r}, which count as two ids", UserWarning
                )
                break
    return Vocabulary(distinct, sheet.names[column]).to_array()[codes]


@dataclass(frozen=True, eq=False)
class Log:
    """`names` are those of the row id, the column id and the value."""

    names: list[str]
    pairs: NDArray[Any]
    values: Floats

    @classmethod
    def of(cls, job: Job, sheet: Sheet, request: Request) -> "Log":
        chosen = request.columns
        row, col, value = named_columns(sheet, chosen) if chosen else log_columns(sheet)
        names = [sheet.names[at] for at in (row, col, value)]
        guessed = sheet.layout.header is not None and sheet.reading.header is None and not chosen
        if guessed and read_number(names[2], "."):
            raise ValueError(
                f"{sheet.name}, row {sheet.layout.first}: it may be a header or data, since "
                f"{names[2]!r} is a number; pass --header or --no-header"
            )
        parsed = sheet.checked(value, sheet.parsed(value), "name the value's column with --columns")
        observed = ~np.isnan(parsed.values)
        if not observed.any():
            raise ValueError(f"{sheet.name} has no observations in column {names[2]!r}")
        warn_of_codes(names[2], parsed.values)
        note_reading(job, sheet, [parsed])
        if skipped := len(observed) - int(np.count_nonzero(observed)):
            job.lines.append(
                f"skipped {counted(skipped, 'line')} with no value: {spelled_gaps(job, [parsed])}"
            )
        job.facts |= {"columns": names, "values": len(observed) - skipped, "skipped": skipped}
        kept = sheet.only(observed)
        return cls(
            names, np.column_stack([_ids(kept, row), _ids(kept, col)]), parsed.values[observed]
        )


def completion(request: Request) -> MatrixCompletion:
    span = request.span("a log")
    bounds = None if span == OPEN else span
    return MatrixCompletion(
        request.penalty, request.seed, request.device, bounds=bounds, max_rank=request.max_rank
    )


def fit_log(
    job: Job, source: Source, reading: Reading, request: Request, output: Path, report: Path | None
) -> None:
    model = completion(request)
    with job.timing("read"):
        sheet = Sheet.read(source, reading)
        log, named = Log.of(job, sheet, request), sheet.has_header and sheet.grid.kind != "sparse"
        del sheet
    with job.timing("fit"):
        model.fit(log.pairs, log.values)
    row, col, value = log.names
    if named and row != col:
        model.feature_names_in_ = np.array([row, col], dtype=object)
    with job.timing("write"):
        write_model(model, stream := io.BytesIO())
    job.write(output, packed(output, stream.getvalue()))
    rows, cols = model.result_.estimate.shape
    job.lines.append(
        f"fitted {counted(len(log.values), 'value')} of {value!r} for {counted(rows, 'id')} in "
        f"{row!r} by {cols:,} in {col!r}"
    )
    note_model(job, model)
    if report:
        write_page(job, report, source.name, model, LogCells(log.pairs, log.values))
