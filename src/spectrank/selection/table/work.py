"""What a full covariance of a table would cost to fit, and whether its rows suffice for one."""

import math

import numpy as np

from ...checks import Floats
from ...kernels.gaps import row_costs
from .folds import FoldedTable

TRIAL_WORK = 4e7  # Work is in multiplications for one step of EM, by `row_costs`.
_MOST_ROW_WORK, _MOST_WORK = 2e5, 2e8  # Past both, for a row and in all, mixtures are too slow.
_MOST_COLUMNS = 1000  # Beyond, inverting one covariance is.
_MOST_SLOWDOWN = 6  # Where EM would crawl more than this, the factor model is the better tool.
_FEW_ROWS_PER_COLUMN = 5  # With fewer, a spiked covariance's asymptotic shrinkage is too rough.
_FEW_WITH_LEVELS = 2  # Contrasts fit a factor model badly, and slow it.


def row_work(table: Floats) -> float:
    """Return the mean work of conditioning one of a table's rows."""
    costs = row_costs(np.isnan(table).sum(axis=1), table.shape[1])
    return float(costs.mean()) if len(table) else 1.0


def affords_mixtures(table: Floats, rows: int) -> bool:
    """Say whether models with a full covariance are quick enough for so many `rows` like these."""
    most = max(_MOST_ROW_WORK, _MOST_WORK / rows)
    return table.shape[1] <= _MOST_COLUMNS and row_work(table) < most


def is_costly(table: Floats) -> bool:
    """Say whether rows have so many gaps that trying mixtures on them would take minutes."""
    return row_work(table) > max(_MOST_ROW_WORK, TRIAL_WORK / len(table))


def em_slowdown(table: Floats) -> int:
    """Return a multiple for the steps of EM, which slows once a column is under half observed."""
    least_fraction = max(np.count_nonzero(~np.isnan(table), axis=0).min(), 1) / len(table)
    return min(math.ceil(0.5 / least_fraction), _MOST_SLOWDOWN)


def rows_per_column(folds: FoldedTable) -> float:
    """Return how many complete rows' worth of cells there are for each of a design's columns."""
    training = folds.training[0]
    return int(np.count_nonzero(~training.gaps)) / training.width**2


def has_few_rows(folds: FoldedTable) -> bool:
    """Say whether a full covariance is so unsure that a factor model may well do better."""
    return rows_per_column(folds) < (
        _FEW_WITH_LEVELS if folds.design.coding else _FEW_ROWS_PER_COLUMN
    )
