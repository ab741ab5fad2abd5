"""An assessment in plain words: whether to trust the fill, and where not to."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Integers
from ..wording import counted
from .assessment import LEVEL, Assessment

_GOOD, _USELESS = 0.6, 0.92  # The error, over the mean's.
_FEWEST_TESTED, _FEWEST_IN_COLUMN, _FEWEST_IN_LOG = 30, 10, 5
_SHIFT, _SHORTFALL, _COLUMN_SHORTFALL = 0.5, 0.05, 0.1
_DOUBTFUL, _MOST_LISTED = 1.75, 15


class Doubt(NamedTuple):
    label: Any
    reason: str


@dataclass(frozen=True)
class Verdict:
    """`grade` is "yes", "care", "no" or "unknown". The lists hold the worst of their counts."""

    grade: str
    headline: str
    reasons: list[str]
    columns: list[Doubt]
    column_count: int
    rows: list[Doubt]
    row_count: int


def column_ratios(test: Assessment, errors: Floats) -> Floats:
    theirs = test.baseline_errors
    return np.divide(errors, theirs, out=np.full(len(theirs), np.nan), where=theirs > 0)


def _falls_short(share: Any, count: Any, margin: float = _SHORTFALL) -> Any:
    """Whether intervals cover less than they claim, by more than chance explains."""
    chance = 3 * np.sqrt(LEVEL * (1 - LEVEL) / np.maximum(count, 1))
    return share < LEVEL - np.maximum(margin, chance)


def _column_doubts(test: Assessment) -> tuple[list[Doubt], Integers]:
    """The worst, and the positions of all."""
    ratios, counts, gaps = (
        column_ratios(test, test.expected_errors),
        test.column_counts,
        test.column_gaps,
    )
    hits = np.bincount(test.columns, test.covered[LEVEL], len(ratios)) / np.maximum(test.tested, 1)
    is_log = test.kind == "log"
    thin = counts < (_FEWEST_IN_LOG if is_log else _FEWEST_IN_COLUMN)
    blind = (ratios >= _USELESS) & (test.tested >= (_FEWEST_TESTED if is_log else 1))
    leaky = _falls_short(hits, test.tested, _COLUMN_SHORTFALL) & (test.tested >= _FEWEST_TESTED)
    shifted = (np.abs(test.shifts) > _SHIFT + 2 / np.sqrt(np.maximum(gaps, 1))) & (gaps >= 10)
    found = np.flatnonzero((thin | blind | leaky | shifted) & (gaps > 0))

    def reason(at: int) -> str:
        if thin[at]:
            return f"it has only {counted(counts[at], 'observed value')}"
        if blind[at] and column_ratios(test, test.column_errors)[at] < _USELESS:
            return "its gaps come with gaps in the columns that would predict it"
        if blind[at]:
            return f"its fills are little or no better than the {test.baseline_name}"
        if leaky[at]:
            return f"its {LEVEL:.0%} intervals held only {hits[at]:.0%} of its hidden values"
        side = "above" if test.shifts[at] > 0 else "below"
        return (
            f"its fills lie {abs(test.shifts[at]):.1f} standard deviations {side} its observed "
            "values, so its gaps are not a random sample"
        )

    worst = found[np.lexsort((counts[found], thin[found] & is_log))]
    return [Doubt(test.column_labels[at], reason(at)) for at in worst[:_MOST_LISTED]], found


def _row_doubts(test: Assessment) -> tuple[list[Doubt], int]:
    counts, doubts = test.row_counts, np.nan_to_num(test.row_doubts)
    room = len(test.column_labels) * test.depth
    thin = counts < (min(_FEWEST_IN_LOG, room) if test.kind == "log" else 1)
    found = np.flatnonzero(thin | (doubts > _DOUBTFUL))

    def reason(at: int) -> str:
        if not counts[at]:
            return "nothing is observed in it, so its fills are only means"
        if thin[at]:
            return f"it has only {counted(counts[at], 'observed value')}"
        return (
            f"its fills are {doubts[at]:.1f} times as uncertain as usual, with "
            f"{counts[at]:,} of {room:,} cells observed"
        )

    worst = found[np.lexsort((counts[found], -doubts[found], ~thin[found]))]
    return [Doubt(test.row_labels[at], reason(at)) for at in worst[:_MOST_LISTED]], len(found)


def _percent(ratio: float) -> str:
    return "under 1%" if ratio < 0.01 else f"{ratio:.0%}"


def judge(test: Assessment, converged: bool) -> Verdict:
    (columns, doubted), (rows, row_count) = _column_doubts(test), _row_doubts(test)
    column_count, widespread = len(doubted), test.weights[doubted].sum() > test.weights.sum() / 4
    tested = int(test.relevant.sum())
    ratio, expected, rival = test.error_ratio, test.expected_ratio, test.baseline_name
    fills = "predictions" if test.kind == "log" else "fills"
    reasons, leaky = [], False
    if not math.isnan(ratio):
        reasons.append(
            f"On {counted(tested, 'known value')} hidden from the fit, its error was "
            f"{_percent(ratio)} of the error from using the {rival}."
        )
        if expected > ratio + 0.05:
            reasons.append(
                "The real gaps are harder than the hidden cells, since less is known around them. "
                f"Expect about {_percent(expected)} there."
            )
        leaky = bool(_falls_short(share := test.coverage[LEVEL], tested))
        reasons.append(
            f"Its {LEVEL:.0%} intervals held {share:.0%} of the hidden values"
            + (", so they are too narrow." if leaky else ".")
        )
    if not converged:
        reasons.append("The fit stopped before it had converged.")
    if column_count or row_count:
        parts = [
            counted(n, noun) for n, noun in ((column_count, "column"), (row_count, "row")) if n
        ]
        reasons.append(f"Distrust the {fills} in {' and '.join(parts)}.")

    if tested < _FEWEST_TESTED:
        grade, headline = "unknown", "There is too little data to tell."
    elif math.isnan(ratio):
        grade, headline = "unknown", "The observed values do not vary, so there is nothing to test."
    elif expected >= _USELESS:
        grade, headline = "no", f"No. The {fills} are little or no better than the {rival}."
    elif expected > _GOOD:
        grade, headline = "care", f"With care. The {fills} beat the {rival}, but they are rough."
    elif widespread:
        grade, headline = "care", f"With care. Many of the {fills} are in columns to distrust."
    elif leaky or not converged:
        grade, headline = "care", f"With care. The {fills} beat the {rival}, but a check failed."
    else:
        answer = "Yes, mostly" if column_count else "Yes"
        grade, headline = "yes", f"{answer}. The {fills} are much better than the {rival}."
    return Verdict(grade, headline, reasons, columns, column_count, rows, row_count)
