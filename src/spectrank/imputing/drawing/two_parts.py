"""Columns with many exact zeros, as a model of whole rows takes them: a flag, and an amount."""

import numpy as np

from ...checks import Floats, Mask
from ...distributions.normal_scores import NormalScores
from .bootstrap import count_knots


class TwoParts:
    """A map of a standardised `table`, whose marked `columns` are 0 at their `origins`.

    Each such column becomes the normal scores of its amounts, with gaps for its zeros. A flag of 1
    for an amount and -1 for none comes after the last column.
    """

    def __init__(self, table: Floats, columns: Mask, origins: Floats) -> None:
        self._columns = np.flatnonzero(columns)
        self._origins = origins[columns]
        amounts = self._take_amounts(table)
        self._least = np.fmin.reduce(amounts, axis=0)
        knots = count_knots(len(table))
        self._scores = NormalScores.fit(amounts, 1.0, knots) if columns.any() else None

    def _take_amounts(self, table: Floats) -> Floats:
        own = table[:, self._columns]
        return np.where(own > self._origins, own, np.nan)

    def forward(self, table: Floats) -> Floats:
        """Return the wider table."""
        if self._scores is None:
            return table
        own = table[:, self._columns]
        wide = np.hstack([table, np.where(np.isnan(own), np.nan, 2.0 * (own > self._origins) - 1)])
        wide[:, self._columns] = self._scores.forward(self._take_amounts(table))
        return wide

    def inverse(self, wide: Floats) -> Floats:
        """Reverse `forward`, for a table with no gaps."""
        if self._scores is None:
            return wide
        table, flags = np.split(wide.copy(), [-len(self._columns)], axis=1)
        amounts = np.maximum(self._scores.inverse(table[:, self._columns]), self._least)
        table[:, self._columns] = np.where(flags > 0, amounts, self._origins)
        return table
