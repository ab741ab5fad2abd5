"""Hiding some of a table's levels, and counting how many are found again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..imputing.levels import LevelAnswers
from ..models.categories.level_model import LevelModel
from ..selection import report_folds
from ..tables.cells import Cells
from ..tables.kinds import GAP


class CategoryScore(NamedTuple):
    """The share of one category's `tested` cells that were wrong, by the model and by the mode."""

    column: Any
    gaps: int
    tested: int
    error_rate: float
    commonest_error_rate: float


def scored_categories(cells: Cells, labels: Sequence[Any], seed: int) -> list[CategoryScore]:
    """Score each category that has cells to hide. The numbers are standardised."""
    codes = cells.codes
    count = len(cells.categories)
    observed = np.flatnonzero(codes >= 0)
    tallies = np.zeros((3, count), int)
    for fold in report_folds(len(observed), count, seed):
        rows, cols = np.divmod(observed[fold], count)
        known = replace(cells, codes=codes.copy())
        known.codes[rows, cols] = GAP
        some, places = np.unique(rows, return_inverse=True)
        tested = known.take(some)
        filled = LevelAnswers(LevelModel.fit(known, seed), tested, tested).fill()
        modes = np.array([known.count_levels(at).argmax() for at in range(count)])
        guesses = GAP, filled[places, cols], modes[cols]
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
