"""Hiding some of each row's pairs from a fresh `Ranker`, and scoring its lists on them."""

import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..checks import Floats, Integers, Mask
from ..errors import logger
from ..estimators.log.observations import in_memory
from ..estimators.ranking.grades import Grading
from ..estimators.ranking.metrics import Relevant, cell_keys
from ..estimators.ranking.ranker import Ranker, ones_for
from ..estimators.ranking.validation import PARTS, SHOWN
from ..operators.terms.observed import InMemory
from ..tables.time.events import event_times
from ..wording import counted
from .assessment import seed_of
from .verdict import Verdict

_MOST_ROWS, _FEWEST_ROWS = 20_000, 30  # That are tested.
_MUCH_BETTER = 1.2  # Times popularity's NDCG.
_SIZES = 1, 5, 20, 100  # Rows are also scored in bands, from so many entries on.


class ListScore(NamedTuple):
    """One method's lists of ten: their mean NDCG and recall, and the share of columns shown."""

    method: str
    ndcg: float
    recall: float
    catalogue_coverage: float
    seconds: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class RankingAssessment:
    """The record of how well a `Ranker` finds hidden choices. `assess` makes one.

    Attributes:
        scores: The `ndcg`, `recall` and `catalogue_coverage` of the model, and then of popularity.
        row_ndcg: Each tested row's NDCG@10 under those two, of shape (2, rows).
        row_counts: How many pairs each had left.
        hidden: The number of choices that were to be found.
        by_time: Whether those were each row's latest, and not a random fifth.
    """

    scores: list[ListScore]
    row_ndcg: Floats
    row_counts: Integers
    hidden: int
    by_time: bool

    def __repr__(self) -> str:
        ours, theirs = (score.ndcg for score in self.scores)
        return f"RankingAssessment(NDCG@10 {ours:.3f}, popularity's {theirs:.3f})"

    def bands(self) -> list[tuple[str, int, float, float]]:
        """Return, for rows of several sizes, those in words, their number and the two NDCGs."""
        bands, found = np.searchsorted(_SIZES, self.row_counts, "right"), []
        for band in np.unique(bands).tolist():
            most = f"to {_SIZES[band] - 1}" if band < len(_SIZES) else "or more"
            own = self.row_ndcg[:, bands == band]
            found.append((f"{_SIZES[band - 1]} {most}", len(own[0]), own[0].mean(), own[1].mean()))
        return found


def _hidden(rows: Integers, cols: Integers, times: Floats | None, seed: int) -> Mask:
    """Mark a fifth of the distinct pairs of a sample of the rows. A pair's time is its first."""
    rng = np.random.default_rng([seed, 1])  # Apart from the split that the fit is tuned on.
    keys, pairs = np.unique(cell_keys(rows, cols), return_inverse=True)
    owners, lots = keys >> 32, rng.random(len(keys))
    is_hidden, counts = lots < 1 / PARTS, np.bincount(owners)
    if times is not None:
        np.minimum.at(firsts := np.full(len(keys), np.inf), pairs, times)
        later = np.cumsum(counts)[owners] - 1 - np.argsort(np.lexsort((lots, firsts, owners)))
        is_hidden = later < np.ceil(counts / PARTS)[owners]
    is_usable = np.bincount(owners, is_hidden) < counts
    is_usable[rng.permutation(np.flatnonzero(is_usable))[_MOST_ROWS:]] = False
    return (is_hidden & is_usable[owners])[pairs]


def _known(rows: Integers, times: Floats | None, hidden: Mask) -> Mask:
    """Mark what a fit may see. In time, that is not a repeat after its row's first hidden pair."""
    if times is None:
        return ~hidden
    np.minimum.at(ends := np.full(rows.max() + 1, np.inf), rows[hidden], times[hidden])
    return ~hidden & (times <= ends[rows])


def assess_ranker(
    model: Ranker, pairs: Any, values: Any, times: Any = None, fits_times: bool = True
) -> RankingAssessment:
    """Test a ranker's settings. With the pairs' `times`, each row's latest are hidden.

    The fit is given the times of the rest if it `fits_times`.
    """
    entries = in_memory(pairs, ones_for(pairs) if values is None else values).entries
    assert isinstance(entries, InMemory)
    rows, cols, values = entries.op.rows, entries.op.cols, entries.values
    times = None if times is None else event_times(times, len(rows))
    hidden = _hidden(rows, cols, times, seed_of(model))
    known, grading = _known(rows, times, hidden), Grading.of(entries, model.liked)
    is_wanted = grading(values) >= grading.wanted
    if not ((is_wanted & hidden).any() and (is_wanted & known).any()):
        raise ValueError(f"{counted(len(rows), 'pair')} are too few to hide a fifth of")
    logger.info("testing on hidden pairs")
    started = time.perf_counter()
    earlier = times[known] if fits_times and times is not None else None
    fitted = clone(model).fit(np.column_stack([rows, cols])[known], values[known], times=earlier)
    seconds, fresh, columns = time.perf_counter() - started, fitted._model, fitted.col_ids_
    relevant = Relevant.of(rows[is_wanted & hidden], cols[is_wanted & hidden])
    own, scores, row_ndcg = fresh.rows.positions(relevant.rows), [], []
    lists = {
        "Ranker": fresh.best_columns(own, fresh.every_column, SHOWN, fresh.seen),
        "popularity": fresh.popular_columns(own, fresh.every_column, SHOWN),
    }
    for (method, ranked), spent in zip(lists.items(), (seconds, None), strict=True):
        hits = relevant.hits(ranked._replace(positions=columns[ranked.positions]))
        row_ndcg.append(ndcg := relevant.ndcg(hits, SHOWN))
        shown = len(np.unique(ranked.positions[ranked.scores > -np.inf])) / entries.shape[1]
        recall = float(np.mean(hits.sum(axis=1) / relevant.counts))
        scores.append(ListScore(method, float(ndcg.mean()), recall, shown, spent))
    sizes = np.diff(fresh.history.cells().indptr)[own]
    return RankingAssessment(
        scores, np.array(row_ndcg), sizes, len(relevant.keys), times is not None
    )


def judge_ranking(test: RankingAssessment) -> Verdict:
    (ours, theirs), gains = test.scores, test.row_ndcg[0] - test.row_ndcg[1]
    reasons = [
        f"On {counted(test.hidden, 'choice')} of {counted(len(gains), 'row')} hidden from the fit, "
        f"its lists of ten had an NDCG of {ours.ndcg:.3f}, against {theirs.ndcg:.3f} for the most "
        "popular columns. A perfect list has 1.",
        f"They held {ours.recall:.0%} of a row's hidden choices, against {theirs.recall:.0%}.",
        f"Between them they showed {ours.catalogue_coverage:.1%} of the columns, against "
        f"{theirs.catalogue_coverage:.1%}.",
    ]
    if len(gains) < _FEWEST_ROWS:
        grade, headline = "unknown", "There is too little data to tell."
    elif gains.mean() <= 2 * gains.std() / math.sqrt(len(gains)):
        grade, headline = "no", "No. The lists are not clearly better than the most popular."
    elif ours.ndcg < _MUCH_BETTER * theirs.ndcg:
        grade, headline = "care", "With care. The lists beat the most popular, but not by much."
    else:
        grade, headline = "yes", "Yes. The lists are much better than the most popular."
    return Verdict(grade, headline, reasons, [], 0, [], 0)
