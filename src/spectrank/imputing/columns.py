"""Each fitted column's units, and which columns are ever observed in the same rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.marginal import Standardisation
from ..errors import CellError, FallbackWarning, warn
from ..operators import Entries
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from ..tables.frames import moments

_FARTHEST = 1e60  # Standard deviations. Their squares must stay finite.
_ONE_SCALE = 5.0  # Times the usual standard deviation. Ratings of any two films differ by less.
_SURE = 0.95  # The chance that the others' mean is a better guess than 0, for it to be used.
_LINKING_ROWS = 1000  # So few mostly show that all the columns are linked.
_PAIRING_WORK = 1e8  # Rows x columns^2, of the sample in which pairs of values are counted.

_EMPTY_COLUMN = (
    "nothing was observed in column {columns}, so the gaps in an empty column fall back to the "
    "mean of the other columns' means, or to 0 if those are on different scales"
)
_EMPTY_ROW = (
    "nothing is observed in row {rows}, so the gaps in an empty row fall back to the column means"
)
_CUT_OFF_ROW = (
    "the observed cells in row {rows} are constant, or disconnected from some of the row's gaps "
    "(their groups have no row or column in common), so those gaps fall back to the column means"
)


@stored("column_summary", "means scales counts groups least overlap", whole="is_whole")
@dataclass(frozen=True, eq=False)
class ColumnSummary(Standardisation):
    """The fitted table's numeric columns. No model sees one that is constant or empty.

    Attributes:
        counts: How many of each column's cells are observed.
        groups: A label that columns share if some chain of rows links them.
        is_whole: Whether it varies, and all its values are whole numbers.
        least: Its least value.
        overlap: The fewest rows in which any two columns are both observed, if that was counted.
    """

    counts: Integers
    groups: Integers
    is_whole: Mask
    least: Floats
    overlap: int = 0

    @classmethod
    def of(cls, values: Floats, drawn: Mask | None = None) -> "ColumnSummary":
        """Summarise a table with NaN in its gaps. Values that were `drawn` need not be whole."""
        seen = ~np.isnan(values)
        means, scales = moments(values, ~seen)
        if not _share_one_scale(means[seen.any(axis=0)], scales[seen.any(axis=0)]):
            means[~seen.any(axis=0)] = 0
        varies = scales > 0
        is_fraction = (values != np.rint(values)) & (seen if drawn is None else seen & ~drawn)
        is_whole = ~is_fraction.any(axis=0) & varies
        least = np.nan_to_num(np.fmin.reduce(values, axis=0, initial=np.nan))
        groups = _label_groups(seen & varies)
        overlap = count_overlap(seen, varies)
        return cls(means, scales, seen.sum(axis=0), groups, is_whole, least, overlap)

    @property
    def varies(self) -> Mask:
        """This marks the columns that a model sees."""
        return self.scales > 0

    @property
    def is_flag(self) -> Mask:
        """This marks the columns of two adjacent whole numbers, which their moments give away."""
        shares = np.clip(self.means - self.least, 0, 1)
        return self.is_whole & np.isclose(self.scales, np.sqrt(shares * (1 - shares)), 1e-9, 0)

    def standardise(self, cells: Cells) -> Cells:
        """Return the columns that vary, as a model takes them."""
        return cells.with_values(self.forward(cells.values)).take_columns(self.varies)

    def spread_over_all(self, modelled: Floats | Mask, others: Floats | float = 0.0) -> Floats:
        """Return an array for all the columns, from one whose last axis is those that vary."""
        whole = np.empty((*modelled.shape[:-1], len(self.scales)))
        whole[...] = others
        whole[..., self.varies] = modelled
        return whole

    @property
    def deviations(self) -> Floats:
        """These are the columns' standard deviations, or guesses where there are too few values."""
        seen = self.counts > 0
        offsets = self.means - self.means[seen].mean()
        between = np.hypot.reduce(np.hypot(offsets, self.scales)[seen]) / np.sqrt(seen.sum())
        return np.select([~seen, self.counts == 1], [between, np.abs(self.means)], self.scales)

    @cached_property
    def _linked_columns(self) -> list[Mask]:
        return [self.varies & (self.groups == x) for x in np.unique(self.groups[self.varies])]

    def find_cut_off(self, gaps: Mask, is_informed: Mask) -> Mask:
        """Mark the gaps that no observed cell is linked to, in rows that have nothing else."""
        cut_off = np.zeros(gaps.shape, bool)
        for group in self._linked_columns:
            cut_off[gaps[:, group].all(axis=1) & ~is_informed] |= group
        return cut_off

    def warn_of_fallbacks(self, gaps: Mask, is_informed: Mask, names: list[Any]) -> None:
        """Warn of the `gaps`, of shape (rows, columns), that can only be given a mean."""
        is_blank = gaps.all(axis=1) & ~is_informed
        is_cut_off = self.find_cut_off(gaps, is_informed).any(axis=1) & ~is_blank
        if empty := np.flatnonzero((self.counts == 0) & gaps.any(axis=0)).tolist():
            warn(FallbackWarning.at(_EMPTY_COLUMN, names, columns=empty), FallbackWarning)
        for message, rows in (_EMPTY_ROW, is_blank), (_CUT_OFF_ROW, is_cut_off):
            if rows.any():
                positions = np.flatnonzero(rows).tolist()
                warn(FallbackWarning.at(message, names, positions), FallbackWarning)

    def check_range(self, values: Floats, names: list[Any]) -> None:
        """Refuse a value so far from its column that its square would overflow."""
        is_far = (np.abs(values - self.means) / _FARTHEST > self.scales) & self.varies
        for row, column in np.argwhere(is_far)[:1].tolist():
            message = (
                f"the value at row {{rows}}, column {{columns}} is {values[row, column]:g}, over "
                f"{_FARTHEST:g} standard deviations from the fitted mean; mark a gap with NaN"
            )
            raise CellError.at(message, names, [row], [column])

    def check_shapes(self, columns: int) -> None:
        super().check_shapes(columns)
        each = (columns,)
        expect(self, counts=each, groups=each, is_whole=each, least=each)


def _share_one_scale(means: Floats, scales: Floats) -> bool:
    """Say whether some columns are alike enough for their mean to be a guess at another."""
    if len(means) < 2:
        return False
    # If the columns are exchangeable, this bounds that chance for one more.
    if np.count_nonzero(np.abs(means - means.mean()) < np.abs(means)) >= _SURE * (len(means) + 1):
        return True
    spread = np.median(scales)
    offsets = np.abs(means - np.median(means))
    return bool(max(offsets.max(), scales.max()) <= _ONE_SCALE * spread)


def count_overlap(seen: Mask, columns: Mask) -> int:
    """Estimate the fewest rows in which two of the `columns` are `seen`, or 0 for very many."""
    width = int(columns.sum())
    most_rows = int(_PAIRING_WORK / max(width, 1) ** 2)
    if not width or most_rows < min(width, len(seen)):
        return 0
    step = 1 + len(seen) // (most_rows + 1)
    sample = seen[::step, columns].astype(np.float32)
    return step * int((sample.T @ sample).min())


def _label_groups(linking: Mask) -> Integers:
    """Return a label that columns share if some chain of rows of `linking` cells joins them."""
    used = linking.any(axis=0)
    one_group = np.zeros(linking.shape[1], int)
    if (linking.sum(axis=1) == used.sum()).any():
        return one_group
    some = linking[:: 1 + len(linking) // _LINKING_ROWS]
    if len(some) < len(linking) and some.any() and np.ptp(_label_components(some)[used]) == 0:
        return one_group
    return _label_components(linking)


def _label_components(linking: Mask) -> Integers:
    return Entries.from_mask(linking).groups()[1]
