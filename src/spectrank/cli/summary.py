"""What a command assumed and found, in lines for people and as facts for programs."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from ..errors import warn
from ..estimators.base import LEARNED, SpectralEstimator
from ..estimators.ranking.ranker import Ranker
from ..estimators.table.base import TableImputer
from ..files.categories import ParsedLevels
from ..files.sheet import Sheet
from ..losses import SQUARED
from ..report.assessment import assess_cells
from ..report.cells import TestableCells
from ..report.ranking import assess_ranker, judge_ranking
from ..report.suspects import named_suspects
from ..report.verdict import Verdict, gaps_look_low, judge
from ..selection.likelihoods import loss_in_words
from ..spectra import MirrorMap
from ..tables.text.parsing import Parsed
from ..wording import counted, listing
from .job import Job, Notes

_MOST_SUSPECTS, _MOST_FACTS = 10, 100_000  # In the terminal, and in the JSON summary.
_INDENT = "  "


def note_reading(job: Notes, sheet: Sheet, numbers: Collection[Parsed] = ()) -> None:
    header, passed = sheet.layout.header, sheet.passed_over
    commas = any(parsed.notation.decimal == "," for parsed in numbers)
    parts = [sheet.grid.description, *["decimal commas"] * commas]
    if not sheet.grid.names:
        parts.append("no header" if header is None else f"header in row {header + 1}")
    job.lines.append(f"read {counted(len(sheet), 'row')} of {sheet.name}: {', '.join(parts)}")
    skipped = [
        f"row {listing(passed[side])} {side} the table (see --{flag}-row)"
        for side, flag in (("above", "first"), ("below", "last"))
        if side in passed
    ] + ([counted(passed["empty"], "empty row")] if "empty" in passed else [])
    if "summaries" in passed:
        skipped.append(f"row {listing(passed['summaries'])}, as a summary of others")
    if "second_table" in passed:
        problem = (
            f"{sheet.name} has another table from row {passed['second_table']}, which is left alone"
        )
        warn(f"{problem}; --first-row {passed['second_table']} takes that one", UserWarning)
    if skipped:
        job.lines.append(f"passed over {'; '.join(skipped)}")
    if sheet.gap_word:
        job.lines.append(
            f"took {sheet.gap_word!r} for a gap, as the only word among the numbers "
            "(see --no-usual-missing)"
        )
    if flagged := sum(parsed.flagged for parsed in numbers):
        job.lines.append(f"read {counted(flagged, 'number')} with a status flag, which stays")
    job.facts["input"] = {
        "name": sheet.name,
        **sheet.grid.facts,
        "decimal": "," if commas else ".",
        "header_row": None if header is None else header + 1,
        "rows": len(sheet),
        "passed_over": passed,
    }


def spelled_gaps(job: Notes, numbers: Iterable[Parsed | ParsedLevels]) -> str:
    """Return how the gaps were written, as in "3 empty, 1 'NA'"."""
    spellings: Counter[str] = Counter()
    for parsed in numbers:
        spellings.update(parsed.spellings)
    job.facts["gap_spellings"] = dict(spellings)
    return ", ".join(
        f"{n:,} {repr(word) if word else 'empty'}" for word, n in spellings.most_common(8)
    )


def note_model(job: Job, model: SpectralEstimator, unit: str = "") -> None:
    learned = model.penalty_ == LEARNED or model.is_exact
    parts = [f"used {model.model_}" if learned else f"rank {model.rank_}"]
    if learned and isinstance(model, TableImputer):
        job.lines.append(model.model_)
        parts = []
    loss = getattr(model, "loss_", SQUARED)
    if not learned:
        parts[0] += loss_in_words(loss, 0)
    if model.validation_rmse_ is not None:
        parts.append(f"held-out RMSE {model.validation_rmse_:.4g}{unit}")
    if not model.converged_:
        parts.append("not converged")
    elif isinstance(model.penalty_, MirrorMap):
        parts.append(f"stopped after {model.n_iter_:,} steps")
    elif model.gap_ is not None:
        parts.append(f"converged with a duality gap of {model.gap_:.1e}")
    elif not learned:
        parts.append("stationary under its rank limit")
    if parts:
        job.lines.append(("; " if learned else ", ").join(parts))
    job.facts["model"] = {
        "description": model.model_,
        "loss": repr(loss),
        "rank": int(model.rank_),
        "validation_rmse": model.validation_rmse_,
        "converged": bool(model.converged_),
        "gap": model.gap_,
        "iterations": int(model.n_iter_),
    }
    if isinstance(model, TableImputer):
        job.facts["model"]["weights"] = model.member_weights()


def note_ranker(job: Job, model: Ranker, reason: str, times: str | None) -> None:
    """Say what a ranker used. `times` names any columns that gave the times."""
    aim = "chosen" if model.liked is None else f"chosen and rated {model.liked:g} or more"
    job.lines.append(f"it ranks by what will be {aim}, since {reason} (see --no-rank)")
    ndcg = model.validation_ndcg_
    job.lines.append(
        f"used {model.model_}" + ("" if ndcg is None else f"; held-out NDCG@10 {ndcg:.3f}")
    )
    if times and model.time_gain_:
        gain = f"it added {model.time_gain_:.3f} to the held-out NDCG@10"
        job.lines.append(f"the time in {times} helped: {gain} (see --no-time)")
    elif times:
        job.lines.append(f"the time in {times} did not clearly help, so it was left out")
    job.facts["ranks"], job.facts["suspect_count"], job.facts["suspects"] = True, 0, []
    job.facts["model"] = dict.fromkeys(["loss", "validation_rmse", "gap"]) | {
        "description": model.model_,
        "rank": model._model.scorer.settings.rank,
        "validation_ndcg": ndcg,
        "time_gain": model.time_gain_,
        "converged": True,
        "iterations": 0,
    }


def note_suspects(job: Job, model: Any, names: tuple[str, str] = ("row", "column")) -> None:
    """Name the values that the fit left out. `names` are the words for a row and a column."""
    count, listed = len(model.outliers_), named_suspects(model, job.labels, _MOST_FACTS)
    job.facts |= {"suspect_count": count, "suspects": [each._asdict() for each in listed]}
    if count:
        job.lines.append(
            f"found {counted(count, 'suspect value')}, left out of the fit but not changed:"
        )
    for row, column, value, expected in listed[:_MOST_SUSPECTS]:
        place = (
            f"cell {row}"
            if column is None
            else f"{names[0]} {listing([row])}, {names[1]} {listing([column])}"
        )
        job.lines.append(f"{_INDENT}{place} is {value:.10g}, where {expected:.4g} was expected")
    if count > _MOST_SUSPECTS:
        job.lines.append(f"{_INDENT}and {count - _MOST_SUSPECTS:,} more; see --json")


def _write(job: Job, path: Path, name: str, model: Any, test: Any, verdict: Verdict) -> None:
    from ..report.page import render  # Matplotlib is slow to load.

    title = Path(name).name  # A page that is passed on should not show the folders.
    lines = [line.removesuffix(":") for line in job.lines if not line.startswith(_INDENT)]
    for source in job.facts.get("inputs", [{"name": name}]):
        lines = [line.replace(source["name"], Path(source["name"]).name) for line in lines]
    notes = [line[0].upper() + line[1:] for line in lines]
    with job.timing("report"):
        page = render(model, test, title, [note for note in notes if not note.startswith("Wrote")])
    job.write(path, page)
    job.lines.append(f"can it be trusted? {verdict.headline} See {path}")


def write_ranking_page(job: Job, path: Path, name: str, model: Ranker, *log: Any) -> None:
    with job.timing("report"):
        test = assess_ranker(model, *log)
    _write(job, path, name, model, test, verdict := judge_ranking(test))
    job.facts["report"] = dict.fromkeys(["error_ratio", "expected_ratio"]) | {
        "verdict": verdict.grade,
        "hidden_cells": test.hidden,
        "coverage": {},
        "scores": [score._asdict() for score in test.scores],
    }


def write_page(job: Job, path: Path, name: str, model: Any, cells: TestableCells) -> None:
    with job.timing("report"):
        test = assess_cells(cells, model)
    _write(job, path, name, model, test, verdict := judge(test, model.converged_))
    job.facts["report"] = {
        "verdict": verdict.grade,
        "hidden_cells": len(test.actual),
        "error_ratio": None if math.isnan(test.error_ratio) else test.error_ratio,
        "expected_ratio": None if math.isnan(test.expected_ratio) else test.expected_ratio,
        "coverage": test.coverage,
        "categories": [score._asdict() for score in test.categories],
        "gaps_look_low": gaps_look_low(test),
    }
