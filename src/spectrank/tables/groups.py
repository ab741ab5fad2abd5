"""Rows that fall into groups, such as clusters or the levels of a column, and sums over those."""

from functools import cached_property
from typing import Any

import numpy as np

from ..checks import Floats, Integers, Mask

_FEWEST_AGREEMENTS = 10.0  # Nats. Chance would give so many once in 20,000 columns.


class Groups:
    """Some rows, grouped by their `labels`. Tables have shape (rows, columns), with NaN for gaps.

    Attributes:
        labels: The distinct labels, in ascending order.
        firsts: The first row of each group.
        places: The position of each row's group among them.
        sizes: The number of rows in each group.
    """

    def __init__(self, labels: Integers | Floats) -> None:
        self.labels: Any
        self.labels, self.firsts, self.places, self.sizes = np.unique_all(labels)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _order(self) -> Integers:
        return np.argsort(self.places, kind="stable")

    def reduce(self, operation: np.ufunc, table: Floats | Integers) -> Floats:
        """Return a row for each group, by an `operation` such as `np.fmin`."""
        reduced: Floats = operation.reduceat(table[self._order], self.sizes.cumsum() - self.sizes)
        return reduced

    def number_rows(self) -> Integers:
        """Return how many earlier rows each row's group has."""
        numbers = np.empty(len(self.places), int)
        firsts = np.repeat(self.sizes.cumsum() - self.sizes, self.sizes)
        numbers[self._order] = np.arange(len(numbers)) - firsts
        return numbers

    def accumulate(self, table: Floats) -> Floats:
        """Return each row plus the earlier ones of its group."""
        sums = np.empty(table.shape)
        for rows in np.split(self._order, self.sizes.cumsum()[:-1]):
            sums[rows] = table[rows].cumsum(axis=0)
        return sums

    def counts(self, table: Floats) -> Floats:
        """Return how many values each group has in each column."""
        return self.reduce(np.add, ~np.isnan(table) * 1.0)

    def means(self, table: Floats) -> Floats:
        """Return each group's means, which are NaN where it has no value."""
        counts = self.counts(table)
        return self.reduce(np.add, np.nan_to_num(table)) / np.where(counts, counts, np.nan)

    def quantiles(self, table: Floats, level: float) -> Floats:
        """Return each group's lower quantile in each column, which is NaN where it has no value."""
        ranks = (level * np.maximum(self.counts(table) - 1, 0)).astype(int)
        places = (self.sizes.cumsum() - self.sizes)[:, None] + ranks
        ordered = np.column_stack([x[np.lexsort((x, self.places))] for x in table.T])
        return np.take_along_axis(ordered, places, 0)

    def tabulate(self, figures: Floats) -> Floats:
        """Return `figures` of shape (..., groups, columns) with a row for each label from 0."""
        is_named = self.labels >= 0
        count = max(int(self.labels.max()) + 1, 0)
        table = np.full((*figures.shape[:-2], count, figures.shape[-1]), np.nan)
        table[..., self.labels[is_named], :] = figures[..., is_named, :]
        return table

    @staticmethod
    def look_up(table: Floats, labels: Integers) -> Floats:
        """Return the rows of such a `table` for some labels, with NaN for those that it lacks."""
        blank = np.full((*table.shape[:-2], 1, table.shape[-1]), np.nan)
        return np.append(table, blank, axis=-2)[..., np.clip(labels, -1, table.shape[-2]), :]

    def shared(self, table: Floats) -> Floats:
        """Return the one value that each group has in each column, or NaN for none or several."""
        least = self.reduce(np.fmin, table)
        return np.where(least == self.reduce(np.fmax, table), least, np.nan)

    def find_leaders(self, seen: Mask) -> Integers:
        """Return, for each cell, the last row of its group that is `seen` in its column, or 0."""
        rows = np.where(seen, np.arange(len(seen))[:, None], 0)
        return self.reduce(np.maximum, rows).astype(int)[self.places]

    def find_constant(self, table: Floats) -> Mask:
        """Mark the columns that vary between groups and never within one, beyond chance."""
        counts = self.counts(table)
        shared = self.shared(table)
        is_constant: Mask = (np.isnan(shared) == (counts == 0)).all(axis=0)
        for at in np.flatnonzero(is_constant):
            has_value = counts[:, at] > 0
            nats = agreement_nats(shared[has_value, at], counts[has_value, at])
            is_constant[at] = nats > _FEWEST_AGREEMENTS + np.log(table.shape[1])
        return is_constant


def agreement_nats(values: Floats, counts: Floats) -> float:
    """Return minus the log of the chance that groups of `counts` rows each keep to their `values`.

    That is if each further row took a value as often as the rows of all the groups do.
    """
    kinds = np.unique(values, return_inverse=True)[1]
    shares = np.bincount(kinds, counts)[kinds] / max(counts.sum(), 1)
    return float(-np.sum((counts - 1) * np.log(shares)))


def label_rows(keys: list[Integers]) -> Integers:
    """Label the rows by their codes in some `keys`. One with a gap in any is a group of its own."""
    codes = np.array(keys)
    strays = np.where((codes < 0).any(axis=0), np.arange(codes.shape[1]), -1)
    labels = np.zeros(len(strays), int)
    for column in strays, *codes:
        distinct, places = np.unique(column, return_inverse=True)
        labels = np.unique(labels * len(distinct) + places, return_inverse=True)[1]
    return labels
