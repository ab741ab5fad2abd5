"""A log's pairs as grades, from which a filter takes its matrix of choices.

A pair is passed over (0), chosen (1), or chosen strongly (2). One that is repeated has its best.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...kernels.linalg import padded
from ...kernels.sparse import CompressedRows, Pair
from ...operators.terms.observed import EntryGroup, Observed
from ...storage.records import stored

STRONG = 2


@stored("grading", "floor threshold")
@dataclass(frozen=True)
class Grading:
    """A value is chosen if it is above `floor`, and strongly from `threshold` on."""

    floor: float
    threshold: float

    @classmethod
    def of(cls, entries: Observed, liked: float | None) -> "Grading":
        """Without `liked`, the strong values are those above the geometric mean of the chosen."""
        low, high = entries.extent
        if liked is not None:
            if high < liked:
                raise ValueError(f"liked is {liked:g}, but the highest value is {high:g}")
            return cls(-np.inf, liked)
        if high <= 0:
            raise ValueError("no value is above 0, so nothing was chosen; see liked")
        if low == high:
            return cls(0.0, high)
        total, count = entries.summed(_logs)
        return cls(0.0, float(np.exp(total / count - 1e-9)))

    def __call__(self, values: Floats) -> Floats:
        return np.add(values > self.floor, values >= self.threshold, dtype=np.float32)


def _logs(cells: EntryGroup) -> Floats:
    chosen = cells.values[cells.values > 0]
    return np.array([np.log(chosen).sum(), len(chosen)])


def _merged(rows: CompressedRows, grading: Grading) -> tuple[Integers, Floats]:
    """Return the first entry of each distinct cell in sorted rows, and its best grade."""
    is_first, grades = np.ones(rows.size + 1, bool), grading(rows.values)
    is_first[1:-1] = rows.indices[1:] != rows.indices[:-1]
    is_first[rows.indptr] = True
    firsts = np.flatnonzero(is_first[:-1])
    return firsts, grades if len(firsts) == rows.size else np.maximum.reduceat(grades, firsts)


def compacted(rows: CompressedRows, grading: Grading) -> CompressedRows:
    """Return the grades, with each cell once."""
    firsts, grades = _merged(rows, grading)
    return CompressedRows(firsts.searchsorted(rows.indptr), rows.indices[firsts], grades)


def _zero_repeats(grading: Grading, rows: CompressedRows) -> tuple[Floats, None, int]:
    values, (firsts, grades) = np.zeros(rows.size, np.float32), _merged(rows, grading)
    values[firsts] = grades
    return values, None, 0


def graded(entries: Observed, grading: Grading) -> Pair:
    """Return the grades by row and by column. On a cluster, a cell's repeats stay as zeros."""
    by_row, by_column = (
        compacted(side, grading)
        if isinstance(side, CompressedRows)
        else side.derived(partial(_zero_repeats, grading), [])[0]
        for side in entries.compressed("cpu")
    )
    return by_row, by_column


def _strengths(weak: float, rows: CompressedRows) -> tuple[Floats, None, int]:
    return np.array([0, weak, 1], np.float32)[rows.values.astype(np.int8)], None, 0


def strengths(grades: Any, weak: float) -> Any:
    """Return rows with 1 for a strong choice and `weak` for another."""
    return grades.derived(partial(_strengths, weak), [])[0]


def _counted(least: int, rows: CompressedRows) -> tuple[Floats, None, int]:
    return (rows.values >= least).astype(np.float32), None, 0


def counts(grades: Any, others: int, least: int) -> Integers:
    """Count each row's grades of at least `least`, among so many `others`."""
    ones = padded(np.ones((others, 1)), np.float32)
    return grades.derived(partial(_counted, least), [])[0].multiply(ones)[:, 0].astype(int)
