"""Some rows of a table, in the caller's units, with all that is known of their cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...checks import Floats, Integers, Mask
from ...tables.limits import GapLimits
from .weights import CellWeights, part


@dataclass(frozen=True, eq=False)
class TableRows:
    """A model's input. Indexing selects rows.

    Attributes:
        numbers: Of shape (rows, columns), with NaN in the gaps.
        codes: The categories' levels, of shape (rows, categories).
        bounds: Each cell's least and greatest fill, of shape (2, rows or 1, columns).
        weights, limits: Any of the cells'.
        forecast: If other rows have a say, each varying column's standardised mean and its
            components of variance, along a third axis. They replace the model's.
    """

    numbers: Floats
    codes: Integers
    bounds: Floats
    weights: CellWeights | None = None
    limits: GapLimits | None = None
    forecast: Floats | None = None

    @classmethod
    def of(
        cls,
        numbers: Floats,
        codes: Integers,
        bounds: Floats,
        weights: CellWeights | None = None,
        limits: GapLimits | None = None,
    ) -> "TableRows":
        """Take the columns' `bounds`, of shape (2, columns). A limit outside them prevails."""
        if limits is None or not limits.cells.any():
            return cls(numbers, codes, bounds[:, None], weights)
        return cls(numbers, codes, np.clip(bounds[:, None], *limits.ends), weights, limits)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "TableRows":
        bounds = self.bounds if self.limits is None else self.bounds[:, rows]
        limits = None if self.limits is None else self.limits[rows]
        forecast = None if self.forecast is None else self.forecast[rows]
        return TableRows(
            self.numbers[rows], self.codes[rows], bounds, part(self.weights, rows), limits, forecast
        )

    @property
    def gaps(self) -> Mask:
        return np.isnan(self.numbers)

    def with_values(self, cells: Mask, values: Floats) -> "TableRows":
        """Return the rows as if these `cells` had been observed."""
        numbers = self.numbers.copy()
        numbers[cells] = values
        return replace(self, numbers=numbers)
