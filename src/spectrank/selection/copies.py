"""Rows that were copied, as by a join or by oversampling. A copy gives a held-out cell away."""

import numpy as np

from ..checks import Floats, Integers, Mask
from ..operators.entries import stirred
from ..tables.cells import Cells

_MOST_ROWS = 20_000  # Trials take no more, so copies that are rare among so many leak nothing.
_NEGLIGIBLE = 0.02  # Of the rows.
_FIRST_COLUMNS = 16  # They mostly tell a wide table's rows apart, at a fraction of the cost.
_FEWEST_ROWS = 20  # Fewer distinct ones are the cells of a design, which new rows will repeat too.


def find_originals(cells: Cells) -> Mask:
    """Mark the rows that are no copies. Equal rows in different clusters are none."""
    codes = cells.codes if cells.groups is None else np.column_stack([cells.codes, cells.groups])
    return ~copied_rows(cells.values, codes)


def copied_rows(numbers: Floats, codes: Integers) -> Mask:
    """Mark the rows that repeat an earlier one, gaps and all, and not by coincidence.

    In a table of few values rows do coincide. Then there are few distinct rows for their repeats,
    or most that repeat differ from another in one cell only. Among copies, a row with such a
    neighbour is thinned by no more than the rate at which the isolated ones repeat.
    """
    none = np.zeros(len(numbers), bool)
    if len(numbers) > _MOST_ROWS:
        some = np.random.default_rng(0).choice(len(numbers), _MOST_ROWS, replace=False)
        if not copied_rows(numbers[some], codes[some]).any():
            return none
    first = _cell_hashes(numbers[:, :_FIRST_COLUMNS]).sum(axis=1)
    if len(np.unique(first)) > (1 - _NEGLIGIBLE) * len(numbers):
        return none
    cells = _cell_hashes(np.hstack([numbers, codes]))
    hashes, firsts, groups, counts = np.unique_all(cells.sum(axis=1))
    if len(hashes) == len(numbers):
        return none
    is_isolated = np.ones(len(hashes), bool)
    for column in cells[firsts].T:  # Rows that differ only in this column hash alike without it.
        _, _, neighbourhoods, sizes = np.unique_all(hashes - column)
        is_isolated &= sizes[neighbourhoods] == 1
    repeats = counts[is_isolated]
    if len(repeats) < _FEWEST_ROWS or np.sum(repeats - 1) < _NEGLIGIBLE * len(numbers):
        return none
    if is_isolated[counts > 1].mean() < 0.5 or repeats.mean() > len(repeats) / 2:
        return none
    wanted = np.where(is_isolated, 1, np.ceil(counts / repeats.mean()))
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), int)  # Each row's place among those that equal it.
    ranks[order] = np.arange(len(groups)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks >= wanted[groups]


def _cell_hashes(table: Floats) -> Integers:
    """Hash each value with its column, so that a row's hash is a sum from which a cell can go."""
    bits = np.where(np.isnan(table), np.inf, table + 0.0).view(np.uint64)
    return stirred(stirred(bits) + stirred(np.arange(1, table.shape[1] + 1, dtype=np.uint64)))
