"""An assessment in plain words: whether to trust the fill, and where not to."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Integers
from ..tables.correlation import rank_correlation
from ..wording import counted
from .assessment import LEVEL, Assessment
from .categories import pooled_rates

# The error over the mean's: at these, about two thirds and a sixth of the variance are explained.
_GOOD, _USELESS = 0.6, 0.92
_FEWEST_TESTED, _FEWEST_IN_COLUMN, _FEWEST_IN_LOG = 30, 10, 5  # Fewer values show almost nothing.
_SHIFT = 0.5  # Standard deviations: a medium effect, which a reader of the fills would notice.
_SHORTFALL, _COLUMN_SHORTFALL = 0.05, 0.1  # In coverage. Of many columns, some will miss a little.
_LOW_SHIFT = 0.1  # Standard deviations. Fills that ignore the cause show only a little of it.
_FEWEST_RANKED, _LEAST_TREND = 20, 0.4  # Columns, and a rank correlation among them.
_MUCH_WIDER, _MOST_LISTED = 1.75, 15  # Three times the usual variance; and a screenful.


class Caveat(NamedTuple):
    """A row or a column whose fills should be distrusted, and why."""

    label: Any
    reason: str


@dataclass(frozen=True)
class Verdict:
    """The answer to whether a fill can be trusted.

    `grade` is "yes", "care", "no" or "unknown". The lists hold the worst of their counts.
    """

    grade: str
    headline: str
    reasons: list[str]
    columns: list[Caveat]
    column_count: int
    rows: list[Caveat]
    row_count: int


def column_ratios(test: Assessment, errors: Floats) -> Floats:
    theirs = test.baseline_errors
    return np.divide(errors, theirs, out=np.full(len(theirs), np.nan), where=theirs > 0)


def _falls_short(share: Any, count: Any, margin: float = _SHORTFALL) -> Any:
    """Say whether intervals cover less than they claim, by more than chance explains."""
    chance = 3 * np.sqrt(LEVEL * (1 - LEVEL) / np.maximum(count, 1))
    return share < LEVEL - np.maximum(margin, chance)


def _column_caveats(test: Assessment) -> tuple[list[Caveat], Integers]:
    """Return the worst columns' caveats, and the positions of all that have one."""
    ratios = column_ratios(test, test.expected_errors)
    counts, gaps = test.column_counts, test.column_gaps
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
            cause = (
                "its gaps come with gaps in other columns, and "
                if at in test.gap_companions
                else ""
            )
            return f"{cause}its fills are little or no better than the {test.baseline_name}"
        if leaky[at]:
            return f"its {LEVEL:.0%} intervals held only {hits[at]:.0%} of its hidden values"
        side = "above" if test.shifts[at] > 0 else "below"
        return (
            f"its fills lie {abs(test.shifts[at]):.1f} standard deviations {side} its observed "
            "values, so its gaps are not a random sample"
        )

    worst = found[np.lexsort((counts[found], thin[found] & is_log))]
    return [Caveat(test.column_labels[at], reason(at)) for at in worst[:_MOST_LISTED]], found


def _row_caveats(test: Assessment) -> tuple[list[Caveat], int]:
    counts, widenings = test.row_counts, np.nan_to_num(test.row_doubts)
    room = len(test.column_labels) * test.depth
    thin = counts < (min(_FEWEST_IN_LOG, room) if test.kind == "log" else not test.stretches)
    found = np.flatnonzero(thin | (widenings > _MUCH_WIDER))

    def reason(at: int) -> str:
        if thin[at] and not counts[at]:
            return "nothing is observed in it, so its fills are only means"
        if thin[at]:
            return f"it has only {counted(counts[at], 'observed value')}"
        return (
            f"its fills are {widenings[at]:.1f} times as uncertain as usual, with "
            f"{counts[at]:,} of {room:,} cells observed"
        )

    worst = found[np.lexsort((counts[found], -widenings[found], ~thin[found]))]
    return [Caveat(test.row_labels[at], reason(at)) for at in worst[:_MOST_LISTED]], len(found)


def gaps_look_low(test: Assessment) -> bool:
    """Say whether a table's gaps look like values that were too low to detect.

    Then the fills of most columns lie low, or the columns with the lowest values have most gaps.
    """
    gaps = test.column_gaps
    if test.kind != "table" or np.sum(test.limited) or np.count_nonzero(gaps) < 2:
        return False
    shifts = np.nan_to_num(test.shifts)
    is_common = (
        2 * np.count_nonzero(gaps) >= len(gaps) and gaps[shifts < 0].sum() > 0.8 * gaps.sum()
    )
    if is_common and np.average(shifts, weights=gaps) < -max(_LOW_SHIFT, 3 / math.sqrt(gaps.sum())):
        return True
    seen = test.column_counts > 0
    if seen.sum() < _FEWEST_RANKED or not (np.ptp(gaps[seen]) and np.ptp(test.means[seen])):
        return False
    trend = rank_correlation(gaps[seen], test.means[seen])
    return trend < -max(_LEAST_TREND, 3 / math.sqrt(seen.sum()))


def _percent(ratio: float) -> str:
    return "under 1%" if ratio < 0.01 else f"{ratio:.0%}"


def judge(test: Assessment, converged: bool) -> Verdict:
    (columns, flagged), (rows, row_count) = _column_caveats(test), _row_caveats(test)
    column_count, widespread = len(flagged), test.weights[flagged].sum() > test.weights.sum() / 4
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
    if test.hidden_on != "scattered":
        reasons.append("The gaps are not scattered at random, so the hidden values copied them.")
    if test.categories:
        ours, theirs = pooled_rates(test.categories)
        reasons.append(
            f"Of the hidden categories it got {ours:.0%} wrong, where the commonest level gets "
            f"{theirs:.0%} wrong."
        )
    if limited := int(np.sum(test.limited)):
        reasons.append(
            f"The fills of {counted(limited, 'gap')} rest on a detection limit. No test can check "
            "those, since no such value was seen."
        )
    if looks_low := gaps_look_low(test):
        reasons.append(
            "The gaps look like values that were too low to detect, and then the fills are too "
            'high. If so, pass --gaps-are-low, or limits="low".'
        )
    if not converged:
        reasons.append("The fit stopped before it had converged.")
    if column_count or row_count:
        counts = (column_count, "column"), (row_count, "row")
        parts = [counted(n, noun) for n, noun in counts if n]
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
    elif limited > test.column_gaps.sum():
        grade, headline = "care", "With care. Most of the fills are beyond a limit, and untested."
    elif leaky or looks_low or not converged:
        grade, headline = "care", f"With care. The {fills} beat the {rival}, but a check failed."
    else:
        answer = "Yes, mostly" if column_count else "Yes"
        grade, headline = "yes", f"{answer}. The {fills} are much better than the {rival}."
    return Verdict(grade, headline, reasons, columns, column_count, rows, row_count)
