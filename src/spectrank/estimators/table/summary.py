"""Each column's units, and which columns the training rows link together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...checks import Floats, Integers, Mask
from ...errors import CellError, FallbackWarning, warn
from ...operators import Entries
from ...storage.records import stored
from ...tables.bounds import support_limits
from ...tables.frames import moments
from ...tables.kinds import Number

_FARTHEST = 1e60  # Standard deviations. Their squares must stay finite.
_LINKING_ROWS = 1000  # So few mostly show that all the columns are linked.

_EMPTY_COLUMN = (
    "nothing was observed in column {columns}, so the gaps in an empty column fall back to the "
    "mean of the other columns' means"
)
_EMPTY_ROW = (
    "nothing is observed in row {rows}, so the gaps in an empty row fall back to the column means"
)
_CUT_OFF_ROW = (
    "the observed cells in row {rows} are constant, or disconnected from some of the row's gaps "
    "(their groups have no row or column in common), so those gaps fall back to the column means"
)


def _groups(linking: Mask) -> Integers:
    """Return a label that columns share if some chain of rows of `linking` cells joins them."""
    used, labels = linking.any(axis=0), np.zeros(linking.shape[1], int)
    if (linking.sum(axis=1) == used.sum()).any():
        return labels
    some = linking[:: 1 + len(linking) // _LINKING_ROWS]
    if len(some) < len(linking) and some.any() and np.ptp(_labels(some)[used]) == 0:
        return labels
    return _labels(linking)


def _labels(linking: Mask) -> Integers:
    return Entries.from_mask(linking).groups()[1]


@stored("column_summary", "means scales counts groups limits whole least kinds")
@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """The training table's columns. Each array has an item for each, and `limits` has two.

    Attributes:
        means: The mean of each column's observed cells.
        scales: Their standard deviation: 0 for a constant or empty column, which no model sees.
        counts: How many of each column's cells are observed.
        groups: A label that columns share if some chain of rows links them.
        limits: The low and the high limit of its support, or infinities, of shape (2, columns).
        whole: Whether all its values are whole numbers.
        least: Its least value.
        kinds: Its kind. With none listed, all are plain numbers.
    """

    means: Floats
    scales: Floats
    counts: Integers
    groups: Integers
    limits: Floats
    whole: Mask | bool = False
    least: Floats | float = 0.0
    kinds: Sequence[Number] = ()

    @classmethod
    def of(cls, numbers: Floats, find_limits: bool) -> "ColumnSummary":
        seen = ~np.isnan(numbers)
        means, scales = moments(numbers, ~seen)
        groups = _groups(seen & (scales > 0))
        limits = np.tile([[-np.inf], [np.inf]], len(means))
        for at in np.flatnonzero(scales) if find_limits else ():
            limits[:, at] = support_limits(numbers[seen[:, at], at])
        whole = ((numbers == np.rint(numbers)) | ~seen).all(axis=0) & (scales > 0)
        least = np.nan_to_num(np.fmin.reduce(numbers, axis=0, initial=np.nan))
        return cls(means, scales, seen.sum(axis=0), groups, limits, whole, least)

    @cached_property
    def floors(self) -> Floats:
        """These are the bounds that the columns' kinds put under their fills."""
        if not self.kinds:
            return np.full(len(self.means), -np.inf)
        leasts = np.broadcast_to(self.least, len(self.means)).tolist()
        return np.array([kind.floor(x) for kind, x in zip(self.kinds, leasts, strict=True)])

    def describes(self, numbers: Floats) -> bool:
        """Say whether `numbers` is the training table, by its columns' counts and moments."""
        gaps = np.isnan(numbers)
        if not np.array_equal(self.counts, np.count_nonzero(~gaps, axis=0)):
            return False
        misses = np.abs(np.array(moments(numbers, gaps)) - [self.means, self.scales])
        return bool((misses <= 1e-9 * self.scales + 1e-14 * np.abs(self.means)).all())

    @property
    def empty(self) -> Mask:
        return self.counts == 0

    def standardised(self, numbers: Floats) -> Floats:
        centred = numbers - self.means
        return np.divide(centred, np.where(self.scales > 0, self.scales, 1), out=centred)

    def check_range(self, numbers: Floats, names: list[Any]) -> None:
        far = (np.abs(numbers - self.means) / _FARTHEST > self.scales) & (self.scales > 0)
        for row, column in np.argwhere(far)[:1].tolist():
            message = (
                f"the value at row {{rows}}, column {{columns}} is {numbers[row, column]:g}, over "
                f"{_FARTHEST:g} standard deviations from the fitted mean; mark a gap with NaN"
            )
            raise CellError.at(message, names, [row], [column])

    def warn_of_fallbacks(self, gaps: Mask, informed: Mask, names: list[Any]) -> None:
        """Warn of the `gaps`, of shape (rows, columns), that can only be given a mean.

        The rows that are `informed` have something else to go by.
        """
        blank = gaps.all(axis=1) & ~informed
        if empty := np.flatnonzero(self.empty & gaps.any(axis=0)).tolist():
            warn(FallbackWarning.at(_EMPTY_COLUMN, names, columns=empty), FallbackWarning)
        if rows := np.flatnonzero(blank).tolist():
            warn(FallbackWarning.at(_EMPTY_ROW, names, rows), FallbackWarning)
        if rows := np.flatnonzero(self.cut_off(gaps, informed).any(axis=1) & ~blank).tolist():
            warn(FallbackWarning.at(_CUT_OFF_ROW, names, rows), FallbackWarning)

    def cut_off(self, gaps: Mask, informed: Mask) -> Mask:
        """Mark the gaps that no observed cell is linked to, in rows not otherwise `informed`."""
        cut_off, varies = np.zeros(gaps.shape, bool), self.scales > 0
        for label in np.unique(self.groups[varies]):
            group = varies & (self.groups == label)
            cut_off[np.ix_(gaps[:, group].all(axis=1) & ~informed, group)] = True
        return cut_off

    def standard_deviations(self) -> Floats:
        """Return the standard deviation of a cell about its column's mean, or a guess at it."""
        seen = ~self.empty
        between = np.hypot.reduce(np.hypot(self.means - self.means[seen].mean(), self.scales)[seen])
        guesses = [between / np.sqrt(seen.sum()), np.abs(self.means)]
        return np.select([self.empty, self.counts == 1], guesses, self.scales)
