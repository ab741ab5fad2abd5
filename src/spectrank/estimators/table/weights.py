"""The weights of a table's cells: the caller's, and the form in which the models take them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...checks import Floats, Mask
from ...kernels.sparse import CompressedRows
from ...selection.weights import WeightUnits
from ...storage.records import stored
from ...tables.recall import first_rows, recalled

# A cell is too vague for a mixture if its error has this share of its column's variance, and also
# this many times that of the column's median cell.
_VAGUE_SHARE, _VAGUE_RATIO = 0.25, 10.0


@dataclass(frozen=True, eq=False)
class CellWeights:
    """The weights of some cells. Indexing selects from all its arrays, which have one shape.

    Attributes:
        given: The caller's.
        relative: Those over their column's mean, and so the same in any units.
        vague: Whether a model that cannot weigh a cell does better without it.
    """

    given: Floats
    relative: Floats
    vague: Mask

    def __getitem__(self, which: Any) -> "CellWeights":
        return CellWeights(self.given[which], self.relative[which], self.vague[which])


def widened(weights: CellWeights | None, columns: int) -> CellWeights | None:
    """Return a table's weights, with typical ones for any further `columns` of its design."""
    if weights is None:
        return None
    more = (0, 0), (0, columns - weights.given.shape[1])
    given, relative = (
        np.pad(x, more, constant_values=1) for x in (weights.given, weights.relative)
    )
    return CellWeights(given, relative, np.pad(weights.vague, more))


def part(weights: CellWeights | None, which: Any) -> CellWeights | None:
    return None if weights is None else weights[which]


def tempered(weights: CellWeights | None, floor: float) -> Floats | None:
    """Return the relative weights of cells that also share an error with the variance `floor`."""
    return None if weights is None else (1 + floor) / (1 / weights.relative + floor)


def by_row(table: Floats, weights: Floats | None) -> CompressedRows:
    """Return a table's observed cells, with any of their weights."""
    rows, cols = np.nonzero(~np.isnan(table))
    own = None if weights is None else weights[rows, cols]
    return CompressedRows.from_entries(rows, cols, table[rows, cols], 1.0, len(table), own)


def _on(weights: Floats, function: Any) -> Any:
    return function(weights)


@stored("fitted_weights", "units least hashes rows")
@dataclass(frozen=True, eq=False)
class FittedWeights:
    """What a fit keeps of its weights, for the rows that it is later given without any.

    Attributes:
        units: Each column's `WeightUnits`, as an array of shape (3, columns).
        least: The weight in each column below which a cell is vague.
        hashes: A sorted hash of each fitted row's values, by which that row is known again.
        rows: The weights of those rows, in the same order.
    """

    units: Floats
    least: Floats
    hashes: Any
    rows: Floats

    @classmethod
    def of(cls, numbers: Floats, weights: Floats, scales: Floats) -> "FittedWeights":
        """Take `weights` that are 0 in the gaps, and the columns' standard deviations."""
        units, least = np.tile([[1.0], [np.inf], [1.0]], len(scales)), np.zeros(len(scales))
        for at in np.flatnonzero(weights.any(axis=0)):
            own = weights[weights[:, at] > 0, at]
            found = WeightUnits.of(partial(_on, own))
            units[:, at] = found.mean, found.cap, found.typical
            with np.errstate(divide="ignore", over="ignore"):
                least[at] = min(1 / (_VAGUE_SHARE * scales[at] ** 2), np.median(own) / _VAGUE_RATIO)
        hashes, first = first_rows(numbers)
        return cls(units, least, hashes, weights[first])

    def recalled(self, numbers: Floats) -> Floats:
        """Return the weights that these rows were fitted with, or each column's typical one."""
        return recalled(numbers, self.hashes, self.rows, self.units[2])

    def __call__(self, weights: Floats) -> CellWeights:
        """Return the caller's weights as the models take them. Zeros become harmless ones."""
        means, caps, typical = self.units
        given = np.where(weights > 0, weights, typical)
        return CellWeights(given, np.minimum(given, caps) / means, given < self.least)
