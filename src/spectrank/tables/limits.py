"""What a caller knows of each gap's value: that it lies between limits, or is too low to detect."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from ..checks import Floats, Mask, nulls_as_nan
from ..errors import CellError
from .frames import Table
from .kinds import is_by_column

_FORMS = 'limits must be (low, high), with NaN or None for no limit, or "low"'
OPEN_ENDS = np.reshape([-np.inf, np.inf], (2, 1, 1))
"""These are a low and a high end that leave every cell free."""


@dataclass(frozen=True, eq=False)
class GapLimits:
    """The limits of some rows' gaps. Indexing selects rows.

    Attributes:
        ends: Each cell's low and high limit, or infinities, of shape (2, rows, columns).
        is_low: Whether each cell is missing for being below a limit that is not known.
        by_column: Any of those `ends` that were given for whole columns, of shape (2, columns).
    """

    ends: Floats
    is_low: Mask
    by_column: Floats | None = None

    @classmethod
    def at_gaps(
        cls, ends: Floats, are_low: bool, gaps: Mask, by_column: Floats | None = None
    ) -> "GapLimits":
        """Take `ends` that broadcast to the cells, and keep those of the `gaps`."""
        return cls(np.where(gaps, ends, OPEN_ENDS), gaps & are_low, by_column)

    @classmethod
    def read(cls, limits: Any, table: Table, weights: Floats | None = None) -> "GapLimits":
        """Check a caller's `limits`. Those at observed cells count only if their weight is 0."""
        if isinstance(limits, GapLimits):
            return limits
        gaps = np.isnan(table.numbers) if weights is None else weights == 0
        if isinstance(limits, str) and limits == "low":
            return cls.at_gaps(OPEN_ENDS, True, gaps)
        if isinstance(limits, np.ndarray) and limits.ndim == 3 and limits.shape[2] == 2:
            limits = limits[..., 0], limits[..., 1]
        if not isinstance(limits, tuple | list) or len(limits) != 2:
            raise ValueError(f"{_FORMS}; got {limits!r:.80}")
        ends = np.empty((2, *gaps.shape))
        by_column = np.repeat(OPEN_ENDS[:, 0], gaps.shape[1], axis=1)
        for at, side in enumerate(limits):
            given = _read_side(side, table)
            given = np.where(np.isnan(given), OPEN_ENDS[at].item(), given)
            ends[at] = given
            if given.ndim < 2 or len(given) == 1 < len(gaps):
                by_column[at] = given
        found = cls.at_gaps(ends, False, gaps, by_column)
        _check_room(found.ends, table, "the limits at row {rows}, column {columns}")
        _check_room(by_column[:, None], table, "the limits of column {columns}")
        return found

    def __getitem__(self, rows: Any) -> "GapLimits":
        return GapLimits(self.ends[:, rows], self.is_low[rows])

    @property
    def cells(self) -> Mask:
        """This marks the gaps that have a limit of either sort."""
        return self.is_low | np.isfinite(self.ends).any(axis=0)


def _check_room(ends: Floats, table: Table, place: str) -> None:
    low, high = ends
    for row, column in np.argwhere((low > high) | (low == np.inf) | (high == -np.inf))[:1].tolist():
        cause = f"leave no room: low is {low[row, column]:g} and high is {high[row, column]:g}"
        raise CellError.at(f"{place} {cause}", table.names, [row], [column])


def _take_own_rows(frame: Any, table: Table) -> Any:
    """Return the rows of a longer pandas frame that the table has, as in cross-validation."""
    ours = nw.maybe_get_index(table.source) if isinstance(table.source, nw.DataFrame) else None
    theirs = nw.maybe_get_index(nw.from_native(frame))
    if ours is None or theirs is None or len(theirs) <= len(ours) or not theirs.is_unique:
        return frame
    return frame.loc[ours] if ours.isin(theirs).all() else frame


def _read_side(side: Any, table: Table) -> Floats:
    """Return one side of the limits, which broadcasts to the table's numeric columns."""
    side = table.cube.lay_like(side) if table.cube else side
    if is_by_column(side):
        by_name = dict(side.items())
        if by_name.keys() & set(table.all_names):
            for stray in [name for name in by_name if name not in table.all_names][:1]:
                raise ValueError(f"limits name column {stray!r}, which the table lacks")
            side = [by_name.get(name) for name in table.all_names]
    elif isinstance(nw.from_native(side, eager_only=True, pass_through=True), nw.DataFrame):
        side = table.aligned(_take_own_rows(side, table), "limits", fill=np.nan)
    try:
        values: Floats = np.ma.filled(
            np.ma.asanyarray(np.nan if side is None else nulls_as_nan(side), float), np.nan
        )
    except (TypeError, ValueError):
        raise TypeError(f"{_FORMS}; one side is {side!r:.80}") from None
    values = table.numeric_part(values)
    try:
        np.broadcast_to(values, table.numbers.shape)
    except ValueError:
        raise ValueError(
            f"a side of limits has shape {values.shape}, which does not broadcast against the "
            f"table's {table.source.shape}"
        ) from None
    return values
