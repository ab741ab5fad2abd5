"""Hiding some of a table's levels, and counting how many are found again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats
from ..estimators.table.categories.model import Categories
from ..estimators.table.design.level_scores import CodedRows
from ..selection import report_folds
from ..tables.kinds import GAP


class CategoryScore(NamedTuple):
    """The share of one category's `tested` cells that were wrong, by the model and by the mode."""

    column: Any
    gaps: int
    tested: int
    error_rate: float
    commonest_error_rate: float


def scored_categories(
    table: Floats, levels: CodedRows, labels: Sequence[Any], seed: int
) -> list[CategoryScore]:
    """Score each category that has cells to hide, given the standardised numbers in `table`."""
    codes, count = levels.codes, len(levels.kinds)
    cells, tallies = np.flatnonzero(codes >= 0), np.zeros((3, count), int)
    for fold in report_folds(len(cells), count, seed):
        known, (rows, cols) = codes.copy(), np.divmod(cells[fold], count)
        known[rows, cols] = GAP
        fitted = Categories(np.arange(count), levels.kinds).fitted(table, known, seed)
        some, places = np.unique(rows, return_inverse=True)
        modes = np.array(
            [CodedRows(known, levels.kinds).counts(at).argmax() for at in range(count)]
        )
        guesses = GAP, fitted.filled(table[some], known[some])[places, cols], modes[cols]
        tallies += [
            np.bincount(cols[codes[rows, cols] != each], minlength=count) for each in guesses
        ]
    gaps = np.count_nonzero(codes == GAP, axis=0).tolist()
    return [
        CategoryScore(labels[at], gaps[at], tested, ours / tested, theirs / tested)
        for at, (tested, ours, theirs) in enumerate(tallies.T.tolist())
        if tested
    ]


def pooled_rates(scores: Sequence[CategoryScore]) -> tuple[float, float]:
    """Return the model's error rate over all the tested cells, and the commonest levels'."""
    ours, theirs = np.average([each[3:] for each in scores], 0, [each.tested for each in scores])
    return float(ours), float(theirs)
