"""The map of each column to the scale on which it is modelled."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..checks import Floats, Integers, Mask
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.frames import moments

_STEP = 0.02  # A slope is taken over this much each way, so that near ties cannot make it huge.


class Marginal(ABC):
    """An increasing map of each column. Tables have shape (rows, columns), and NaN stays NaN."""

    words: ClassVar[str] = ""
    """This follows the name of a model that works on the mapped columns."""

    @abstractmethod
    def forward(self, table: Floats) -> Floats:
        """Map values to the model's scale."""

    @abstractmethod
    def inverse(self, mapped: Floats) -> Floats:
        """Map values back."""

    @abstractmethod
    def moments(self, mapped: Floats, wanted: Mask | Integers | None = None) -> Floats:
        """Return means and variances, along a first axis, from those of Gaussian `mapped` cells.

        If only some cells are `wanted`, as a mask or as rows and columns, others may be skipped.
        """

    @abstractmethod
    def check_shapes(self, columns: int) -> None:
        """Raise `ValueError` unless its arrays suit so many columns."""

    def log_jacobians(self, table: Floats) -> Floats:
        """Return the log of the map's slope, summed over each standardised row's observed cells."""
        rises = self.forward(table + _STEP) - self.forward(table - _STEP)
        return np.nansum(np.log(rises / (2 * _STEP)), axis=1)


@stored("standardisation", "means scales")
@dataclass(frozen=True, eq=False)
class Standardisation(Marginal):
    """Each column less its mean, over its scale. A constant column has a scale of 0."""

    means: Floats
    scales: Floats

    @classmethod
    def fit(cls, table: Floats) -> "Standardisation":
        """Take the mean and the standard deviation of each column's observed cells."""
        return cls(*moments(table, np.isnan(table)))

    def take(self, columns: Mask | Integers) -> "Standardisation":
        """Return that of some columns."""
        return Standardisation(self.means[columns], self.scales[columns])

    @property
    def units(self) -> Floats:
        """These are the scales, with 1 for a constant column."""
        return np.where(self.scales > 0, self.scales, 1)

    def forward(self, table: Floats) -> Floats:
        centred = table - self.means
        return np.divide(centred, self.units, out=centred)

    def inverse(self, mapped: Floats) -> Floats:
        return self.means + self.units * mapped

    def moments(self, mapped: Floats, wanted: Mask | Integers | None = None) -> Floats:
        return np.stack([self.inverse(mapped[0]), self.units**2 * mapped[1]])

    def check_shapes(self, columns: int) -> None:
        expect(self, means=(columns,), scales=(columns,))
