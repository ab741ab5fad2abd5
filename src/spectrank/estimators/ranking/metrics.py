"""How well some lists hold the columns that their rows went on to choose."""

from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ..log.ranking import Ranked


def cell_keys(rows: Integers, cols: Integers) -> Integers:
    """Return a number for each cell, which sorts by row and then by column."""
    return (rows.astype(np.int64) << 32) + cols


class Relevant(NamedTuple):
    """The `rows` that have held-out choices, how many each has, and those cells' sorted keys."""

    rows: Integers
    counts: Integers
    keys: Integers

    @classmethod
    def of(cls, rows: Integers, cols: Integers) -> "Relevant":
        keys = np.unique(cell_keys(rows, cols))
        return cls(*np.unique(keys >> 32, return_counts=True), keys)

    def hits(self, ranked: Ranked) -> Mask:
        """Mark the held-out choices in a list for each row."""
        keys = cell_keys(self.rows[:, None], ranked.positions)
        found = self.keys.take(self.keys.searchsorted(keys), mode="clip")
        return (found == keys) & (ranked.scores > -np.inf)

    def ndcg(self, hits: Mask, n: int) -> Floats:
        """Return each row's NDCG at `n` (Jarvelin and Kekalainen, 2002)."""
        discounts = 1 / np.log2(np.arange(2, n + 2))
        gains = hits[:, :n] @ discounts[: hits.shape[1]]
        return gains / np.cumsum(discounts)[np.minimum(self.counts, n) - 1]
