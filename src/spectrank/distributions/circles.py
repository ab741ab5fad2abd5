"""Angles as numbers on a line, by cutting each circle where its values are scarcest."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Mask
from ..storage.records import stored
from ..storage.shapes import expect
from .marginal import Marginal


@stored("circles", "periods cuts starts")
@dataclass(frozen=True, eq=False)
class Circles(Marginal):
    """A map of each angle into the one turn that begins at its cut. It increases within that.

    Attributes:
        periods: Each column's, or NaN if it is no angle.
        cuts, starts: Where a turn begins for a model, and where it begins as the caller writes it.
    """

    periods: Floats
    cuts: Floats
    starts: Floats

    @classmethod
    def fit(cls, table: Floats, periods: Floats) -> "Circles":
        """Cut between the two values that leave the least variance."""
        cuts = np.zeros(len(periods))
        for at in np.flatnonzero(~np.isnan(periods)).tolist():
            period = periods[at]
            values = np.sort(table[~np.isnan(table[:, at]), at] % period)
            if len(values):
                # A cut before each value raises all the earlier ones by a turn.
                shares = np.arange(len(values)) / len(values)
                earlier = (values.cumsum() - values) / len(values) - shares * values.mean()
                variances = 2 * earlier + period * shares * (1 - shares)
                before = np.append(values[-1] - period, values[:-1])
                best = np.where(before < values, variances, np.inf).argmin()
                cuts[at] = (before[best] + values[best]) / 2
        is_signed = np.fmin.reduce(table, axis=0, initial=0) < 0
        return cls(periods, cuts, np.where(is_signed, -np.nan_to_num(periods) / 2, 0))

    @property
    def is_angle(self) -> Mask:
        """This marks the columns that it maps."""
        return ~np.isnan(self.periods)

    def turns(self, table: Floats, starts: Floats) -> Floats:
        """Return what brings each value into the turn from `starts`, which is 0 for no angle."""
        return np.nan_to_num(self.periods * np.ceil((starts - table) / self.periods))

    def forward(self, table: Floats) -> Floats:
        return table + self.turns(table, self.cuts)

    def inverse(self, mapped: Floats) -> Floats:
        return mapped + self.turns(mapped, self.starts)

    def moments(self, mapped: Floats, wanted: Mask | Integers | None = None) -> Floats:
        return np.stack([self.inverse(mapped[0]), mapped[1]])

    def check_shapes(self, columns: int) -> None:
        expect(self, periods=(columns,), cuts=(columns,), starts=(columns,))
