"""A log less some held-out events, on which scorers are tested."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...kernels.sparse import CompressedRows, Pair
from ...operators.entries import hashed_parts
from ..log.ranking import Candidates
from ..log.seen import SeenCells
from .history import History
from .metrics import Relevant, cell_keys
from .scorer import Scorer

PARTS = 5  # A fifth of a tested row's pairs are held out.
SHOWN, DEEP = 10, 50  # The lengths of list that are scored. The longer one steadies the choice.
_NEXT = 5  # In time, about so many of a row's events are held out.
_WANTED_ROWS, _MOST_ROWS = 1500, 4000


class ListTest(NamedTuple):
    """The events that some rows have `left`, their `relevant` choices, and any `seen` to skip."""

    left: History
    relevant: Relevant
    seen: SeenCells | None

    def scored(self, scorer: Scorer, precedence: Integers) -> Floats:
        """Return each row's NDCG at the two lengths, of shape (2, rows)."""
        among = Candidates.of(np.arange(len(precedence)), len(precedence))
        ranked = scorer.best(self.left, self.relevant.rows, among, DEEP, self.seen, precedence)
        hits = self.relevant.hits(ranked)
        return np.array([self.relevant.ndcg(hits, n) for n in (SHOWN, DEEP)])


class RankingFold(NamedTuple):
    """A log with some events held out.

    Attributes:
        grades, history: What is left to fit. Held-out cells and events have a grade of 0.
        new: The test of choices that are new to their rows.
        every: The test of all choices, repeats too.
    """

    grades: Pair
    history: History
    new: ListTest
    every: ListTest


def tested_rows(counts: Integers, seed: int) -> Mask:
    """Mark a sample of the rows that have more than one cell."""
    tested = np.zeros(len(counts), bool)
    tested[np.random.default_rng(seed).permutation(np.flatnonzero(counts > 1))[:_MOST_ROWS]] = True
    return tested


class _Hiding(NamedTuple):
    """Which events of a sample are `hidden`, and which of those are `sought`."""

    hidden: Mask
    sought: Mask


def _at_random(sample: History, seed: int) -> Iterator[_Hiding]:
    """Yield fifths of the events. The lot of a cell's first does not hang on its repeats."""
    turns = np.arange(len(sample.cols)) - sample.first_of_each
    parts = hashed_parts(sample.rows, sample.cols + turns * sample.width, PARTS, seed)
    for part in range(PARTS):
        yield _Hiding(parts == part, parts == part)


def _latest(sample: History) -> Iterator[_Hiding]:
    """Yield each row's last few steps, then those before them, and so on."""
    assert sample.ages is not None
    keys = cell_keys(sample.rows, sample.ages)
    later = np.sort(keys).searchsorted(keys) - sample.seen.indptr[sample.rows]
    few = np.minimum(np.ceil(np.diff(sample.seen.indptr) / PARTS), _NEXT)[sample.rows]
    # A row keeps its first step, or there would be nothing to go on.
    np.maximum.at(oldest := np.zeros(sample.row_count, int), sample.rows, sample.ages)
    for part in range(PARTS):
        is_hidden = (later < (part + 1) * few) & (sample.ages < oldest[sample.rows])
        yield _Hiding(is_hidden, is_hidden & (later >= part * few))


def _test(sample: History, is_left: Mask, is_sought: Mask, skips: bool) -> ListTest:
    left = sample.take(is_left)
    is_sought = is_sought & (np.diff(left.seen.indptr) > 0)[sample.rows]
    relevant = Relevant.of(sample.rows[is_sought], sample.cols[is_sought])
    return ListTest(left, relevant, left.seen if skips else None)


def _without(
    gone: Integers, tested: Mask, side: int, grades: CompressedRows, numbers: Integers
) -> tuple[Floats, None, int]:
    """Zero the cells with the keys that are `gone`, which are all in `tested` rows."""
    own = np.repeat(numbers, np.diff(grades.indptr)), grades.indices
    rows, cols = own[side], own[1 - side]
    at = np.flatnonzero(tested[rows])
    values = grades.values.copy()
    values[at[np.isin(cell_keys(rows[at], cols[at]), gone)]] = 0
    return values, None, 0


def ranking_folds(
    grades: Pair, history: History, sample: History, wanted: int, seed: int
) -> list[RankingFold]:
    """Hold out events from a `sample` of whole rows: the latest, if they have times.

    Those with a grade of `wanted` are to be found.
    """
    shape = history.row_count, history.width
    tested, keys = np.diff(sample.seen.indptr)[:-1] > 0, cell_keys(sample.rows, sample.cols)
    is_timed, is_wanted = sample.times is not None, sample.grades >= wanted
    folds: list[RankingFold] = []
    for part in _latest(sample) if is_timed else _at_random(sample, seed):
        # A cell whose first event is hidden is kept from the fit, and is a new choice.
        is_gone = part.hidden[sample.first_of_each]
        # At random, the test of new choices takes whole cells, and so is blind to repeats.
        cells = part if is_timed else _Hiding(is_gone, is_gone)
        new = _test(sample, ~cells.hidden, cells.sought & is_gone & is_wanted, skips=True)
        every = _test(sample, ~part.hidden, part.sought & is_wanted, skips=False)
        if not (len(new.relevant.rows) or len(every.relevant.rows)):
            continue
        by_row, by_column = (
            own.derived(
                partial(_without, keys[is_gone], tested, side), [np.arange(count, dtype=np.int32)]
            )[0]
            for side, (own, count) in enumerate(zip(grades, shape, strict=True))
        )
        left = history
        if is_timed:
            left = replace(history, grades=history.grades.copy())
            left.grades[history.seen.entries_of(np.flatnonzero(tested))[1][part.hidden]] = 0
        folds.append(RankingFold((by_row, by_column), left, new, every))
        count = sum(len(fold.new.relevant.rows) for fold in folds)
        if count >= _WANTED_ROWS or tested.sum() == _MOST_ROWS:
            break
    return folds
