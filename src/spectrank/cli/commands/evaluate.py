"""`evaluate`: the methods and some baselines, on cells hidden from them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...estimators.penalised.tuning import FAMILIES
from ...files.formats.arrays import read_array
from ...files.sheet import Sheet
from ...files.source import Source
from ...files.writing import Target
from ...report.assessment import LEVEL
from ...report.categories import CategoryScore
from ...report.cells import ArrayCells, LogCells, TestableCells
from ...report.comparison import Score, compare
from ...report.series_cells import SeriesCells
from ...tables.roles.logs import looks_like_log
from ...wording import listing
from ..inputs.array import tensor_imputer
from ..inputs.log import Log, completion, why_ranked
from ..inputs.table import WideTable
from ..job import Job
from ..options import TimeOptions
from ..request import Request
from .evaluate_ranking import evaluate_ranking


class Trials(NamedTuple):
    """Any `penalties` to try, whether the file is a `log`, and whether to split one `by_time`."""

    penalties: list[str] | None
    log: bool | None
    by_time: bool


def _is_log(sheet: Sheet, request: Request, trials: Trials) -> bool:
    if trials.log is not None:
        return trials.log
    is_told = bool(request.columns) or request.asks_to_rank or trials.by_time
    is_open = not (any(request.roles) or request.time.group)
    return is_told or (is_open and (sheet.is_matrix or looks_like_log(sheet)))


def _laid_out(scores: list[Score], categories: list[CategoryScore]) -> bytes:
    lines = [f"{'method':24}{'RMSE':>10}{'MAE':>10}{f'{LEVEL:.0%} intervals':>16}{'seconds':>10}"]
    for method, rmse, mae, coverage, seconds in scores:
        rest = "" if coverage is None else f"{f'held {coverage:.0%}':>16}{seconds:10.2f}"
        lines.append(f"{method:24}{rmse:#10.4g}{mae:#10.4g}{rest}")
    if categories:
        lines = [*lines, ""] if scores else []
        lines.append(f"{'category':24}{'tested':>10}{'wrong':>10}{'by the commonest level':>26}")
    for column, _, tested, ours, theirs in categories:
        lines.append(f"{listing([column])[1:-1]:24}{tested:10,}{ours:10.1%}{theirs:26.1%}")
    return "\n".join([*lines, ""]).encode()


def evaluate_methods(
    job: Job, source: Source, request: Request, trials: Trials, output: Path | None
) -> None:
    target, entries = output and Target(output), None
    cells: TestableCells
    make: Callable[[Request], Any]
    with job.timing("read"):
        if source.kind == "npy":
            cells, make = ArrayCells(read_array(source)), tensor_imputer
        elif _is_log(
            sheet := Sheet.read(source, job.reading, trials.log is False), request, trials
        ):
            entries = Log.of(job, sheet, request)
        else:
            table = WideTable.of(job, sheet, replace(request, categories=True))
            cells, make = table.cells(), table.imputer
    scores: list[Any]
    if entries and (
        reason := why_ranked(request, entries.lack, np.quantile(entries.values, [0, 1]))
    ):
        scores = evaluate_ranking(job, sheet, entries, request, reason, trials.by_time)
    elif request.asks_to_rank or trials.by_time:
        raise ValueError("--rank, --liked, --pairs and --by-time apply to a log that is ranked")
    else:
        if entries:
            row, col, value = entries.names
            job.lines.append(f"took it for a log of {value!r} by {row!r} and {col!r} (see --table)")
            cells, make = LogCells(entries.pairs, entries.values), completion
        scores = _compared(job, cells, make, request, trials.penalties)
    if target:
        fields = list(scores[0]._fields if scores else Score._fields)
        columns = [pa.array([score[k] for score in scores]) for k in range(len(fields))]
        job.write(target.path, target.new_table(fields, columns))


def _compared(
    job: Job,
    cells: TestableCells,
    make: Callable[[Request], Any],
    request: Request,
    penalties: list[str] | None,
) -> list[Score]:
    by_row = replace(request, time=TimeOptions(no_time=True, no_group=request.time.no_group))
    models = {name: make(replace(by_row, penalty=name)) for name in penalties or FAMILIES}
    if isinstance(cells, SeriesCells) and "auto" in models:
        models["auto, in time order"] = make(request)
    with job.timing("fit"):
        scores, hidden = compare(cells, models, request.seed) if cells.shape[1] else ([], 0)
        categories = cells.category_scores(request.seed)
    hidden += sum(score.tested for score in categories) * (not scores)
    unit = "standard deviations of their columns" if cells.kind == "table" else "the data's units"
    job.lines.append(
        f"tested on {hidden:,} cells, hiding up to a tenth at a time; errors are in {unit}"
    )
    job.facts |= {"hidden_cells": hidden, "scores": [score._asdict() for score in scores]}
    job.facts["categories"] = [score._asdict() for score in categories]
    # Another output that goes there takes its place.
    job.standard_output = _laid_out(scores, categories)
    return scores
