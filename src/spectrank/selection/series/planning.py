"""Whether a table is worth modelling in time, and on which stretches and held-out runs."""

from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...solvers.series.seasons import has_memory, seasons
from ...tables.time.timeline import Timeline
from ..gap_runs import held_out_runs
from ..suspects import may_have_implausible, plausible_range

_FEWEST_TIMES, _MOST_TIMES, _MOST_CELLS = 3000, 24_000, 1_500_000  # Of the final fit.
_TRIED_CELLS, _TRIED_PERIODS = 30_000, 12  # Trials see so many cells, and of the longest season.
_WANTED = 2000  # Held-out cells.


class SeriesPlan(NamedTuple):
    """The stretches of a timeline of so many `times` on which models are `tried`, and `fitted`.

    Attributes:
        periods: The seasons, in steps.
        folds: The table's cells that each fold hides.
    """

    times: int
    tried: Timeline
    fitted: Timeline
    periods: list[int]
    folds: list[Mask]
    causal: bool
    seed: int


def plan_series(
    values: Floats, scaled: Floats, gaps: Mask, timeline: Timeline, causal: bool, seed: int
) -> SeriesPlan | None:
    """Plan for standardised columns with these `gaps`, or return None if they ignore their past.

    Seasons are sought in the same values as `scaled` within each series.
    """
    if not values.size or (timeline.columns is not None and len(timeline.columns) < 3):
        return None
    width = values.shape[1] if timeline.columns is None else 1
    most = int(np.clip(_MOST_CELLS // width, _FEWEST_TIMES, _MOST_TIMES))
    long = timeline.window(most)
    grid = _tame(long.gridded(values))
    periods = seasons(_tame(long.gridded(scaled)) if timeline.is_panel else grid, long.ages)
    if not (periods or has_memory(grid, long.ages)):
        return None
    enough = max(_TRIED_CELLS // width, _FEWEST_TIMES, _TRIED_PERIODS * max(periods, default=0))
    short = timeline.window(min(enough, most))
    folds = held_out_runs(short, ~np.isnan(values), gaps, _WANTED, seed)
    if not folds:
        return None
    return SeriesPlan(len(timeline.ages), short, long, periods, folds, causal, seed)


def _tame(grid: Floats) -> Floats:
    """Hide the values far beyond their column's tail, since one typo would drown the rest."""
    grid = grid.copy()
    for column in (grid[:, at] for at in np.flatnonzero(may_have_implausible(grid.T))):
        low, high = plausible_range(column[~np.isnan(column)])
        column[(column < low) | (column > high)] = np.nan
    return grid
