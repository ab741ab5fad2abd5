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


@dataclass(frozen=True, eq=False)
class GapLimits:
    """The limits of some rows' gaps. Indexing selects rows.

    Attributes:
        ends: Each cell's low and high limit, or infinities, of shape (2, rows, columns).
        is_low: Whether each cell is missing for being below a limit that is not known.
    """

    ends: Floats
    is_low: Mask

    @classmethod
    def read(cls, limits: Any, table: Table) -> "GapLimits":
        """Check a caller's `limits`. Those at observed cells are passed over."""
        if isinstance(limits, GapLimits):
            return limits
        gaps, is_word = np.isnan(table.numbers), isinstance(limits, str)
        if limits != "low" if is_word else not isinstance(limits, tuple | list) or len(limits) != 2:
            raise ValueError(f"{_FORMS}; got {limits!r:.80}")
        ends = np.empty((2, *gaps.shape))
        for end, side, none in zip(ends, (None, None) if is_word else limits, (-1, 1), strict=True):
            given = _side(side, table)
            end[:] = np.where(gaps & ~np.isnan(given), given, none * np.inf)
        low, high = ends
        for row, column in np.argwhere((low > high) | (low == np.inf) | (high == -np.inf))[:1]:
            cause = f"low is {low[row, column]:g} and high is {high[row, column]:g}"
            message = "the limits at row {rows}, column {columns} leave no room: " + cause
            raise CellError.at(message, table.names, [int(row)], [int(column)])
        return cls(ends, gaps & is_word)

    def __getitem__(self, rows: Any) -> "GapLimits":
        return GapLimits(self.ends[:, rows], self.is_low[rows])

    @property
    def cells(self) -> Mask:
        """This marks the gaps that have a limit of either sort."""
        return self.is_low | np.isfinite(self.ends).any(axis=0)


def _side(side: Any, table: Table) -> Floats:
    """Return one side of the limits, broadcast to the table's numeric columns."""
    if is_by_column(side):
        by_name = dict(side.items())
        if by_name.keys() & set(table.all_names):
            for stray in [name for name in by_name if name not in table.all_names][:1]:
                raise ValueError(f"limits name column {stray!r}, which the table lacks")
            side = [by_name.get(name) for name in table.all_names]
    elif isinstance(nw.from_native(side, eager_only=True, pass_through=True), nw.DataFrame):
        side = table.aligned(side, "limits", fill=np.nan)
    try:
        values: Floats = np.ma.filled(
            np.ma.asanyarray(np.nan if side is None else nulls_as_nan(side), float), np.nan
        )
    except (TypeError, ValueError):
        raise TypeError(f"{_FORMS}; one side is {side!r:.80}") from None
    if values.shape[-1:] == table.source.shape[1:]:
        values = values[..., table.positions]
    try:
        return np.broadcast_to(values, table.numbers.shape)
    except ValueError:
        raise ValueError(
            f"a side of limits has shape {values.shape}, which does not broadcast against the "
            f"table's {table.source.shape}"
        ) from None
