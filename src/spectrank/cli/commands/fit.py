"""`fit`: a log in one file or in several, and a model out."""

import io
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...estimators.penalised.stopping import MAPS
from ...files.models import write_model
from ...files.writing import packed
from ...report.cells import LogCells
from ...storage.atomic import Location
from ...storage.checkpoints import check_folder
from ...wording import counted
from ..inputs.log import completion, ranker, why_ranked
from ..inputs.parts import Part, note_parts, read_part
from ..job import Job
from ..options import Cluster, TimeOptions
from ..request import Request
from ..summary import note_model, note_ranker, note_suspects, write_page, write_ranking_page


class FitOutputs(NamedTuple):
    """The paths that `fit` writes to."""

    model: Path
    report: Path | None
    checkpoint: Location | None


def _check_cluster(files: list[Path], request: Request, outputs: FitOutputs) -> None:
    for file in files:
        if not file.is_file():
            raise ValueError(f"workers can read only files, and {file} is a stream")
    if outputs.report:
        raise ValueError("--report needs the whole log in one process; run it on a sample")
    if request.penalty in MAPS:
        raise ValueError("a mirror map runs in one process; leave out --workers and --scheduler")
    if request.time.time:
        raise ValueError("a cluster ranks without times; leave out --time")
    if request.device != "cpu":
        raise ValueError("a cluster fits on its workers' CPUs; leave out --device")


def _read_here(job: Job, files: list[Path], request: Request) -> tuple[Part, Any, Any, Any]:
    parts, logs = [], []
    for file in files:
        source = job.read(file)
        with job.timing("read"):
            part, log = read_part(
                source, job.reading, request, len(files) == 1, not request.time.no_time
            )
        parts.append(part)
        logs += [log] if log else []
    first = note_parts(job, parts)
    if len(logs) == 1:
        return first, logs[0].pairs, logs[0].values, logs[0].weights
    pairs, values = np.vstack([log.pairs for log in logs]), np.hstack([log.values for log in logs])
    weights = [log.weights for log in logs if log.weights is not None]
    return first, pairs, values, np.hstack(weights) if weights else None


def fit_log(
    job: Job, files: list[Path], request: Request, outputs: FitOutputs, cluster: Cluster
) -> None:
    model: Any = completion(replace(request, time=TimeOptions()))
    if outputs.checkpoint is not None:
        check_folder(outputs.checkpoint)
    with ExitStack() as stack:
        if cluster.scheduler or cluster.workers:
            _check_cluster(files, request, outputs)
            job.protect(files)
            with job.timing("read"):
                from ..inputs.workers import read_on_workers

                opened = read_on_workers(cluster, files, job.reading, request)
                parts, pairs = stack.enter_context(opened)
            first, values, weights = note_parts(job, parts), None, None
            if request.weights is not None:
                pairs, weights = pairs[[0, 1, 2]], pairs[3]
        else:
            first, pairs, values, weights = _read_here(job, files, request)
        with job.timing("fit"):
            if reason := why_ranked(request, first.lack, first.extent):
                times = first.times.values if first.times else None
                model = ranker(request).fit(pairs, values, times=times)
            elif request.time.time:
                raise ValueError("--time applies to a log that is ranked; see --rank")
            else:
                model.fit(pairs, values, sample_weight=weights, checkpoint=outputs.checkpoint)
    row, col, *value = first.columns
    if first.has_names and row != col:
        model.feature_names_in_ = np.array([row, col], dtype=object)
    with job.timing("write"):
        write_model(model, stream := io.BytesIO())
    job.write(outputs.model, packed(outputs.model, stream.getvalue()))
    rows, cols = (len(axis.ids) for axis in model._model.vocabularies)
    count, name = job.facts["values"], first.name if len(files) == 1 else f"{len(files):,} files"
    what = counted(count, "pair") if reason else f"{counted(count, 'value')} of {value[0]!r}"
    job.lines.append(f"fitted {what} for {counted(rows, 'id')} in {row!r} by {cols:,} in {col!r}")
    if reason:
        note_ranker(job, model, reason, first.times.source if first.times else None)
        request.note_cpu_only(job, "the ranker")
        if outputs.report:
            write_ranking_page(job, outputs.report, name, model, pairs, values, times)
        return
    if request.weights is not None:
        job.lines[-1] += f", weighted by {request.weights!r}"
    job.lines.append("it predicts the values; to recommend by what will be chosen, pass --rank")
    note_model(job, model)
    note_suspects(job, model, (row, col))
    if outputs.report:
        cells = LogCells(pairs, values, {"sample_weight": weights}, model.outliers_)
        write_page(job, outputs.report, name, model, cells)
