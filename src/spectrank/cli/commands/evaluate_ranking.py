"""`evaluate` for a log that is ranked: its lists beside popularity's, on hidden pairs."""

from ...files.sheet import Sheet
from ...report.ranking import ListScore, assess_ranker
from ...wording import counted
from ..inputs.log import Log, ranker
from ..job import Job
from ..request import Request


def evaluate_ranking(
    job: Job, sheet: Sheet, log: Log, request: Request, reason: str, by_time: bool
) -> list[ListScore]:
    row, col, *_ = log.names
    job.lines.append(f"ranked {col!r} for each {row!r}, since {reason} (see --no-rank, --table)")
    fits_times = not request.time.no_time
    times = log.times(sheet, request) if fits_times or by_time else None
    if times:
        job.lines.append(f"hid the latest pairs by {times.source}")
        job.lines[-1] += ", and fitted the rest with their times (see --no-time)" * fits_times
    elif by_time:
        raise ValueError(f"--by-time found no times in {sheet.name}; name them with --time")
    with job.timing("fit"):
        stamps = times.values if times else None
        test = assess_ranker(ranker(request), log.pairs, log.values, stamps, fits_times)
    tested = f"{counted(test.hidden, 'choice')} of {counted(len(test.row_counts), 'row')}"
    job.lines.append(f"tested lists of ten on {tested}, hiding a fifth of each one's pairs")
    job.facts |= {"hidden_cells": test.hidden, "scores": [score._asdict() for score in test.scores]}
    job.facts["ranks"] = True
    request.note_cpu_only(job, "the ranker")
    lines = [f"{'method':16}{'NDCG@10':>10}{'recall':>10}{'catalogue':>12}{'seconds':>10}"]
    for method, ndcg, recall, coverage, seconds in test.scores:
        spent = "" if seconds is None else f"{seconds:10.2f}"
        lines.append(f"{method:16}{ndcg:10.3f}{recall:10.1%}{coverage:12.1%}{spent}")
    job.standard_output = "\n".join([*lines, ""]).encode()
    return test.scores
