"""The one container of a table's cells, on their way from a caller to a model."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..checks import Floats, Integers, Mask
from ..kernels.arrays import Namespace
from ..solvers.series.interpolation import interpolated
from .kinds import GAP, Category
from .limits import OPEN_ENDS, GapLimits
from .time.timeline import Timeline
from .weights import CellWeights

T = TypeVar("T")

# A block is 8 MB of cells at most, and a mixture's responsibilities for its rows 16 MB.
_BLOCK_CELLS, _MOST_BLOCK_ROWS = 1 << 20, 1 << 15


def split_rows(table: Floats | Mask, copies: int = 1) -> list[slice]:
    """Return ranges of rows that bound the memory in use, when each is held `copies` times."""
    length = min(1 + _BLOCK_CELLS // (copies * max(table.shape[1], 1)), _MOST_BLOCK_ROWS)
    return [slice(start, start + length) for start in range(0, len(table), length)]


def split_wanted_rows(wanted: Mask, width: int, groups: Integers | None = None) -> list[Integers]:
    """Return the positions of the `wanted` rows, in blocks that can hold `width` items for each.

    If the rows are in `groups`, each comes with the rest of its group, and in the same block.
    """
    rows = np.flatnonzero(wanted)
    if groups is not None:
        rows = np.flatnonzero(np.isin(groups, groups[rows]))
        rows = rows[np.argsort(groups[rows], kind="stable")]
    starts = [block.start for block in split_rows(np.broadcast_to(False, (len(rows), width)))]
    if groups is not None:
        starts = np.unique(groups[rows].searchsorted(groups[rows[starts]])).tolist()
    return list(np.split(rows, starts)[1:])


def split_gappy_rows(
    values: Floats, copies: int = 1, groups: Integers | None = None
) -> list[Integers]:
    """Return the rows that have gaps, as `split_wanted_rows` does."""
    has_gaps = np.count_nonzero(np.isnan(values), axis=1) > 0
    return split_wanted_rows(has_gaps, copies * values.shape[1], groups)


class Chronology(NamedTuple):
    """Where a table's rows lie in time.

    Attributes:
        timeline: The places of all the numeric cells.
        causal: Whether an answer may use only its own row and earlier ones.
        continued: The places of the columns that vary, with the `earlier` rows after the table's.
        earlier: The standardised rows from which the fitted series go on.
        is_keyed: Whether the series have names, so that another table may bring new ones.
        events: Extreme values that their neighbours bear out, with NaN elsewhere, if there are any.
    """

    timeline: Timeline
    causal: bool
    continued: Timeline
    earlier: Floats
    is_keyed: bool = False
    events: Floats | None = None


@dataclass(frozen=True, eq=False)
class Cells:
    """Some rows of a table, with all that is known of their cells.

    Attributes:
        values: The numbers, of shape (rows, columns), with NaN in the gaps. They are in the
            caller's units, or on their way to a model in the units and the columns that it sees.
        codes: The levels of the `categories`, of shape (rows, categories), negative in the gaps.
        bounds: The least and the greatest answer for each gap. It broadcasts to (2, rows, columns).
        limits: What was measured of some gaps, which also says something of the rest of their rows.
        weights: The precision of each value.
        drawn: Any values that stand in for gaps, and were not observed.
        order: The rows' places in time, if they are to inform each other.
        groups: A label from 0 for each row's cluster or series, if the rows come in those.
        skipped: Any gaps that do not apply, which no held-out cell is to imitate.
        chosen: The codes with any levels that have been chosen for their gaps. Rules see those.
        asked: If only some gaps matter, their rows and their columns. A model may skip the others.
        xp: The array module of the device on which models are to work.
    """

    values: Floats
    codes: Integers
    categories: Sequence[Category] = ()
    bounds: Floats = field(default_factory=OPEN_ENDS.copy)
    limits: GapLimits | None = None
    weights: CellWeights | None = None
    drawn: Mask | None = None
    order: Chronology | None = None
    groups: Integers | None = None
    skipped: Mask | None = None
    chosen: Integers | None = None
    asked: Integers | None = None
    xp: Namespace = np
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, values: Floats) -> "Cells":
        """Return the cells of plain numbers."""
        return cls(values, np.empty((len(values), 0), int))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        """This is the number of numeric columns."""
        return int(self.values.shape[1])

    @property
    def gaps(self) -> Mask:
        """This marks the numbers that are not known."""
        return np.isnan(self.values)

    @property
    def unbounded(self) -> "Cells":
        """These are the same cells with no bounds on their gaps."""
        return replace(self, bounds=OPEN_ENDS)

    @property
    def observed_values(self) -> Floats:
        """These are the values without any that were drawn."""
        return self.values if self.drawn is None else np.where(self.drawn, np.nan, self.values)

    @property
    def precise_values(self) -> Floats:
        """These are the values for a model that cannot weigh a cell: the vague ones are gaps."""
        if self.weights is None:
            return self.values
        return np.where(self.weights.vague, np.nan, self.values)

    @property
    def nearby_values(self) -> Floats:
        """These are the values with, in a series, those next to each gap interpolated into it."""

        def interpolate(order: Chronology) -> Floats:
            timeline = order.timeline
            fills, steps = interpolated(timeline.gridded(self.values), timeline.ages, order.causal)
            return np.asarray(
                timeline.tabled(np.where(np.isinf(steps), np.nan, fills), self.values)
            )

        order = self.order
        if order is None or not (order.is_keyed or order.timeline.columns is not None):
            return self.values
        return self.derive("nearby", partial(interpolate, order))

    @property
    def variables(self) -> Floats:
        """These are the numbers and then the codes. A level that was not fitted is `UNKNOWN`."""

        def join() -> Floats:
            return np.hstack([self.values, np.where(self.codes == GAP, np.nan, self.codes)])

        return self.derive("variables", join)

    @property
    def is_gappy(self) -> Mask:
        """This marks the `variables` that have any gap."""
        return self.derive("gappy", lambda: np.count_nonzero(np.isnan(self.variables), 0) > 0)

    @property
    def observed_variables(self) -> Floats:
        """These are the `variables` without any values that were drawn."""
        return np.hstack([self.observed_values, self.variables[:, self.width :]])

    def complete(self, variable: int, values: Floats) -> Floats:
        """Return one of the `variables`, with `values` or the chosen levels in its gaps."""
        if variable < self.width:
            known = self.values[:, variable]
            return np.where(np.isnan(known), values[:, variable], known)
        codes = (self.codes if self.chosen is None else self.chosen)[:, variable - self.width]
        return np.where(codes == GAP, np.nan, codes)

    def count_levels(self, category: int) -> Integers:
        """Return how often each level of a category occurs."""
        codes = self.codes[:, category]
        return np.bincount(codes[codes >= 0], minlength=len(self.categories[category].levels))

    def take(self, rows: Any) -> "Cells":
        """Return some rows, without their `order` or the gaps `asked` about."""
        return Cells(
            self.values[rows],
            self.codes[rows],
            self.categories,
            self.bounds[:, rows] if self.bounds.shape[1] > 1 else self.bounds,
            None if self.limits is None else self.limits[rows],
            None if self.weights is None else self.weights[rows],
            None if self.drawn is None else self.drawn[rows],
            groups=None if self.groups is None else self.groups[rows],
            skipped=None if self.skipped is None else self.skipped[rows],
            chosen=None if self.chosen is None else self.chosen[rows],
            xp=self.xp,
        )

    def take_columns(self, columns: Mask) -> "Cells":
        """Return some numeric columns for a model, which sees no bounds or limits."""
        return Cells(
            self.values if columns.all() else self.values.compress(columns, axis=1),
            self.codes,
            self.categories,
            weights=None if self.weights is None else self.weights[:, columns],
            drawn=None if self.drawn is None else self.drawn[:, columns],
            order=self.order,
            groups=self.groups,
            skipped=None if self.skipped is None else self.skipped[:, columns],
            xp=self.xp,
        )

    def with_values(self, values: Floats) -> "Cells":
        """Return the same rows with other `values`. Any further columns have typical weights."""
        weights = None if self.weights is None else self.weights.widen(values.shape[1])
        if values.shape == self.values.shape:
            return replace(self, values=values, weights=weights)
        return replace(self, values=values, weights=weights, drawn=None, skipped=None)

    def hide(self, cells: Mask) -> "Cells":
        """Return the rows with gaps at these `cells` too."""
        return self.with_values(np.where(cells, np.nan, self.values)) if cells.any() else self

    def reveal(self, cells: Mask, values: Floats) -> "Cells":
        """Return the rows as if these `cells` had been observed, with one of `values` each."""
        revealed = self.values.copy()
        revealed[cells] = values
        drawn = cells if self.drawn is None else cells | self.drawn
        return replace(self, values=revealed, drawn=drawn)

    def settle(self, variable: int, known: Floats) -> "Cells":
        """Return the rows with the gaps of one of their `variables` taken from `known`, unless NaN.

        A gap whose bounds exclude that value stays.
        """
        rows = np.isnan(self.variables[:, variable]) & ~np.isnan(known)
        if variable < self.width:
            low, high = np.broadcast_to(self.bounds, (2, *self.values.shape))[..., variable]
            rows &= (low <= known) & (known <= high)
        if not rows.any():
            return self
        if variable < self.width:
            return self.reveal(np.outer(rows, np.arange(self.width) == variable), known[rows])
        codes = self.codes.copy()
        codes[rows, variable - self.width] = known[rows]
        return replace(self, codes=codes)

    def narrow(self, ends: Floats) -> "Cells":
        """Return the rows with their gaps held between `ends` too, as far as their bounds allow."""
        return replace(self, bounds=np.clip(ends, *self.bounds))

    def restrict(self, bounds: Floats, limits: GapLimits | None) -> "Cells":
        """Take the caller's `bounds`. A limit outside them prevails."""
        if limits is None or not limits.cells.any():
            return self.narrow(bounds)
        return replace(self, bounds=limits.ends, limits=limits).narrow(bounds)

    def derive(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something of these cells once, for all the models that ask with this `key`."""
        if key not in self._derived:
            self._derived[key] = compute()
        found: T = self._derived[key]
        return found
