"""What a fit keeps of its weights and limits, for a table that later comes without any."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..checks import Floats, Mask
from ..operators.entries import stirred
from ..selection.weights import WeightUnits
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.limits import GapLimits
from ..tables.weights import VAGUE, CellWeights

# A cell is vague if its error has this share of its column's variance, and also this many times
# that of the column's median cell.
_VAGUE_SHARE, _VAGUE_RATIO = 0.25, 10.0


@stored("cell_notes", "fingerprint notes hashes")
@dataclass(frozen=True, eq=False)
class CellNotes:
    """Some `notes` on the rows of one table, which is known again by its `fingerprint` as a whole.

    Format version 2 had no fingerprint, but the sorted `hashes` of the distinct rows with notes. A
    table is then known by having every one of those.
    """

    fingerprint: str | None
    notes: Floats
    hashes: Any = None

    @classmethod
    def of(cls, values: Floats, notes: Floats) -> "CellNotes":
        """Keep a row of `notes` for each row of `values`."""
        return cls(_fingerprint(values), notes)

    def recall(self, values: Floats, default: Floats) -> Floats:
        """Return the notes if these are the table's `values`, and otherwise rows of `default`."""
        notes = np.tile(default, (len(values), 1))
        if self.hashes is None:
            is_same = self.notes.shape == notes.shape and self.fingerprint == _fingerprint(values)
            return self.notes if is_same else notes
        hashes = _hash_rows(values)
        if np.isin(self.hashes, hashes).all():
            noted = np.isin(hashes, self.hashes)
            notes[noted] = self.notes[self.hashes.searchsorted(hashes[noted])]
        return notes

    def check_shapes(self, columns: int) -> None:
        expect(self, notes=(None if self.hashes is None else len(self.hashes), columns))


def _hash_rows(values: Floats) -> Any:
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        stirred(stirred(hashes))
    return hashes


def _fingerprint(values: Floats) -> str:
    return hashlib.sha256(_hash_rows(values).tobytes()).hexdigest()


@stored("weight_scale", "units least notes")
@dataclass(frozen=True, eq=False)
class WeightScale:
    """The map from a caller's weights to those that the models take.

    Attributes:
        units: Each column's `WeightUnits`, as an array of shape (3, columns).
        least: The weight in each column below which a cell is vague.
        notes: The weights of the fitted table's cells.
    """

    units: Floats
    least: Floats
    notes: CellNotes | None = None

    @classmethod
    def fit(cls, weights: Floats, scales: Floats, notes: CellNotes | None = None) -> "WeightScale":
        """Take `weights` that are 0 in the gaps, and the columns' standard deviations."""
        units = np.tile([[1.0], [np.inf], [1.0]], len(scales))
        least = np.zeros(len(scales))
        for at in np.flatnonzero(weights.any(axis=0)):
            column = weights[weights[:, at] > 0, at]
            found = WeightUnits.of(partial(_apply_to, column))
            units[:, at] = found.mean, found.cap, found.typical
            with np.errstate(divide="ignore", over="ignore"):
                absolute = 1 / (_VAGUE_SHARE * scales[at] ** 2)
            least[at] = min(absolute, np.median(column) / _VAGUE_RATIO)
        return cls(units, least, notes)

    def recall(self, values: Floats) -> Floats:
        """Return the fitted table's weights if these are its `values`, or else typical ones."""
        assert self.notes is not None
        return self.notes.recall(values, self.units[2])

    def __call__(self, weights: Floats) -> CellWeights:
        """Return the caller's weights as the models take them. Zeros become harmless ones."""
        means, caps, typical = self.units
        given = np.where(weights > 0, weights, typical)
        reliability = given / (given + self.least * (1 / VAGUE - 1))
        return CellWeights(given, np.minimum(given, caps) / means, reliability)

    def check_shapes(self, columns: int) -> None:
        expect(self, units=(3, columns), least=(columns,))
        if self.notes is not None:
            self.notes.check_shapes(columns)


def _apply_to(weights: Floats, function: Any) -> Any:
    return function(weights)


@stored("kept_limits", "by_column are_low notes")
@dataclass(frozen=True, eq=False)
class KeptLimits:
    """The limits of a fit.

    Attributes:
        by_column: Those that hold in any row, or infinities, of shape (2, columns).
        are_low: Whether every gap, in any row, is below a limit that is not known.
        notes: Any that were given cell by cell, with each row's low limits beside its high ones.
    """

    by_column: Floats
    are_low: bool
    notes: CellNotes | None

    @classmethod
    def of(cls, values: Floats, gaps: Mask, limits: GapLimits) -> "KeptLimits":
        """Keep the `limits` that came with the `gaps` in a table of `values`."""
        by_column = np.repeat([[-np.inf], [np.inf]], values.shape[1], axis=1)
        by_column = by_column if limits.by_column is None else limits.by_column
        kept = cls(by_column, bool(limits.is_low.any()), None)
        if np.array_equal(kept.recall(values, gaps).ends, limits.ends):
            return kept
        return cls(by_column, kept.are_low, CellNotes.of(values, np.hstack(list(limits.ends))))

    def recall(self, values: Floats, gaps: Mask) -> GapLimits:
        """Return the limits of the `gaps` in a table of `values`."""
        ends = self.by_column[:, None]
        if self.notes is not None:
            ends = np.array(np.split(self.notes.recall(values, self.by_column.ravel()), 2, axis=1))
        return GapLimits.at_gaps(ends, self.are_low, gaps)

    def check_shapes(self, columns: int) -> None:
        expect(self, by_column=(2, columns))
        if self.notes is not None:
            self.notes.check_shapes(2 * columns)
