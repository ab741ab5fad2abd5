"""A log's choices less some held-out ones, on which filters are scored."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...checks import Floats, Integers, Mask
from ...kernels.sparse import CompressedRows, Pair, by_row_and_column
from ...operators.entries import hashed_parts
from ...operators.terms.observed import EntryGroup, Observed
from ...solvers.ranking.filter import Filter
from ..log.seen import SeenCells
from .grades import Grading, compacted, strengths
from .metrics import Relevant
from .search import Search

PARTS = 5  # A fifth of a tested row's pairs are held out.
SHOWN, DEEP = 10, 50  # The lengths of list that are scored. The longer one steadies the choice.
_WANTED_ROWS, _MOST_ROWS = 1500, 4000


def _is_held(tested: Mask, part: int, seed: int, rows: Integers, cols: Integers) -> Mask:
    is_held = tested[rows]
    is_held[is_held] = hashed_parts(rows[is_held], cols[is_held], PARTS, seed) == part
    return is_held


def _without(
    is_held: "partial[Mask]", side: int, grades: CompressedRows, numbers: Integers
) -> tuple[Floats, None, int]:
    own = np.repeat(numbers, np.diff(grades.indptr)), grades.indices
    return np.where(is_held(own[side], own[1 - side]), 0, grades.values), None, 0


def _joined(parts: list[EntryGroup]) -> EntryGroup:
    return EntryGroup(*(np.concatenate([part[k] for part in parts]) for k in range(3)))


@dataclass(frozen=True, eq=False)
class RankingFold:
    """The `grades` that are left, those of the tested rows alone, and the choices held out."""

    grades: Pair
    tested: CompressedRows
    relevant: Relevant

    def scored(self, fitted: Filter, weak: float, precedence: Integers) -> Floats:
        """Return each tested row's NDCG at the two lengths, of shape (2, rows)."""
        entries = strengths(self.tested, weak)
        seen = SeenCells(entries.indptr, entries.indices)
        ranked = Search(fitted, precedence).best(entries, self.relevant.rows, DEEP, seen)
        hits = self.relevant.hits(ranked)
        return np.array([self.relevant.ndcg(hits, n) for n in (SHOWN, DEEP)])


def ranking_folds(
    entries: Observed, grades: Pair, grading: Grading, least: int, seed: int
) -> list[RankingFold]:
    """Hold out pairs from a sample of the rows. Those with a grade of `least` are to be found."""
    usable, tested = np.flatnonzero(entries.counts[0] > 1), np.zeros(entries.shape[0], bool)
    tested[np.random.default_rng(seed).permutation(usable)[:_MOST_ROWS]] = True
    if not tested.any():
        return []
    cells = entries.reduced(lambda cells: cells.take(tested[cells.rows]), _joined)
    folds = list[RankingFold]()
    for part in range(PARTS):
        is_held = partial(_is_held, tested, part, seed)
        marks = is_held(cells.rows, cells.cols)
        rest, held = cells.take(~marks), cells.take(marks)
        held = held.take((grading(held.values) >= least) & np.isin(held.rows, rest.rows))
        if not len(held.rows):
            continue
        by_row, by_column = (
            own.derived(partial(_without, is_held, side), [np.arange(count, dtype=np.int32)])[0]
            for side, (own, count) in enumerate(zip(grades, entries.shape, strict=True))
        )
        own = compacted(by_row_and_column(*rest[:3], entries.shape)[0], grading)
        folds.append(RankingFold((by_row, by_column), own, Relevant.of(held.rows, held.cols)))
        if sum(len(fold.relevant.rows) for fold in folds) >= _WANTED_ROWS or tested.sum() < len(
            usable
        ):
            break
    return folds
