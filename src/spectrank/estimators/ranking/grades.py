"""A log's pairs as grades, from which a filter takes its matrix of choices.

A pair is passed over (0), chosen (1), or chosen strongly (2). One that is repeated has its best.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...kernels.linalg import padded
from ...kernels.sparse import CompressedRows, Pair, first_entries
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

    def __call__(self, values: Floats) -> Integers:
        return np.add(values > self.floor, values >= self.threshold, dtype=np.int8)

    @property
    def wanted(self) -> int:
        """This is the least grade that a list should hold."""
        return STRONG if self.floor == -np.inf else 1


def _logs(cells: EntryGroup) -> Floats:
    chosen = cells.values[cells.values > 0]
    return np.array([np.log(chosen).sum(), len(chosen)])


def _zero_repeats(grading: Grading, rows: CompressedRows) -> tuple[Floats, None, int]:
    values, firsts = np.zeros(rows.size, np.float32), first_entries(rows.indptr, rows.indices)
    if len(firsts):
        values[firsts] = np.maximum.reduceat(grading(rows.values), firsts)
    return values, None, 0


def graded_on_cluster(entries: Observed, grading: Grading) -> Pair:
    """Return the grades by row and by column. A cell's repeats stay, as zeros."""
    by_row, by_column = (
        side.derived(partial(_zero_repeats, grading), [])[0] for side in entries.compressed("cpu")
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
