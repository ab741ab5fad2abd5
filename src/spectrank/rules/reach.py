"""The rule that rows like the fitted ones get no answer far outside the fitted columns."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers
from ..distributions.predictive import Adjusted, Predictive
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells
from ..tables.frames import extremes
from .rule import Rule, rows_within

_FEW = 4  # The range of about so few values is half that of their distribution.
_TAIL = 4  # Values. A new one seldom passes the last by twice the span of so many.
_MOST_ROWS = 5000  # They show how a tail thins out.
_SURE = 0.99  # The level of the interval by which a fill must show that it lies beyond its reach.


@stored("reach", "ends fences counts")
@dataclass(frozen=True, eq=False)
class Reach(Rule):
    """A fill lies at most one range outside its column, unless it surely lies farther.

    No held-out cell lay out there, so nothing has tested that the model's slopes carry on.

    Attributes:
        ends: Each column's least and greatest value, of shape (2, columns), or NaN if it had none.
        fences: How far beyond those another sample might reach. A new row with a value past them
            lies outside the fitted ones, so its fills may be far.
        counts: How many values each column had.
    """

    ends: Floats
    fences: Floats
    counts: Integers

    @classmethod
    def find(cls, values: Floats, counts: Integers) -> "Reach":
        """Measure the columns of a table, and how their tails thin out."""
        ends = extremes(values)
        ordered = np.sort(values[:: 1 + len(values) // _MOST_ROWS], axis=0)
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
        depths = np.minimum(_TAIL, last // _TAIL)
        inner = np.take_along_axis(ordered, np.array([depths, last - depths]), axis=0)
        fences = np.where(ends[0] < ends[1], ends + 2 * (ends - inner), np.nan)
        fences[0] = np.where(ends[0] >= 0, np.maximum(fences[0], 0), fences[0])
        return cls(ends, fences, counts)

    @property
    def _ranges(self) -> Floats:
        """These are infinite for the columns that show no range."""
        return np.where(self.ends[0] < self.ends[1], self.ends[1] - self.ends[0], np.inf)

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        low, high = np.nan_to_num(self.ends) + np.outer([-1, 1], self._ranges)
        is_far = ((predictive.mean < low) | (predictive.mean > high)) & cells.gaps
        if not is_far.any():
            return predictive
        near = np.clip(np.clip(predictive.mean, low, high), *cells.bounds)
        least, greatest = predictive.interval(_SURE)
        is_held = is_far & rows_within(self.fences, cells) & (least < near) & (near < greatest)
        return Adjusted(np.where(is_held, near, predictive.mean), predictive)

    def narrow_draws(self, predictive: Predictive, cells: Cells) -> Cells:
        """Bound the draws at a range beyond their column and their fill, or more if that is far.

        A Student tail goes on without end, which the tail of a measurement does not.
        """
        low = np.fmin(self.ends[0], predictive.mean)
        high = np.fmax(self.ends[1], predictive.mean)
        margins = self._ranges * (1 + _FEW / np.maximum(self.counts, 1))
        margins = np.maximum(margins, high - low - self._ranges)
        return cells.narrow(np.stack([low - margins, high + margins]))

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect(self, ends=(2, columns), fences=(2, columns), counts=(columns,))
