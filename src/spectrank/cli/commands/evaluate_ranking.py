"""`evaluate` for a log that is ranked: its lists beside popularity's, on hidden pairs."""

from ...checks import Floats
from ...files.sheet import Sheet
from ...report.ranking import ListScore, assess_ranker
from ...tables.roles.logs import holds_timestamps
from ...tables.time.stamps import read_stamps
from ...wording import counted
from ..inputs.log import Log, ranker
from ..inputs.time_order import warn_of_doubtful_dates
from ..job import Job
from ..request import Request


def _times(job: Job, sheet: Sheet, log: Log, request: Request) -> Floats:
    others = [at for at, name in enumerate(sheet.names) if name not in log.names[:2]]
    columns = sheet.positions(*request.time.time or ())
    if not (columns := columns or [at for at in others if holds_timestamps(sheet, at)][:1]):
        raise ValueError(f"--by-time found no times in {sheet.name}; name them with --time")
    job.lines.append(
        f"hid the latest pairs by {' and '.join(repr(sheet.names[k]) for k in columns)}"
    )
    reading = read_stamps(sheet.only(log.lines), columns, request.time.day_first)
    warn_of_doubtful_dates(reading)
    return reading.stamps.values


def evaluate_ranking(
    job: Job, sheet: Sheet, log: Log, request: Request, reason: str, by_time: bool
) -> list[ListScore]:
    row, col, *_ = log.names
    job.lines.append(f"ranked {col!r} for each {row!r}, since {reason} (see --no-rank, --table)")
    times = _times(job, sheet, log, request) if by_time or request.time.time else None
    with job.timing("fit"):
        test = assess_ranker(ranker(request), log.pairs, log.values, times)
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
