"""The runs of gaps in a table's series, by which a caller limits what is filled."""

from typing import NamedTuple

import numpy as np

from ...checks import Integers, Mask
from .timeline import Timeline


class RunLengths(NamedTuple):
    """The run that each cell of a table lies in.

    Attributes:
        lengths: Its length in steps, with any absent rows. It is 0 where a cell has a value.
        is_outer: Whether it reaches an end of its series, so that a fill would be an extrapolation.
    """

    lengths: Integers
    is_outer: Mask

    @classmethod
    def of(cls, gaps: Mask, timeline: Timeline) -> "RunLengths":
        """Measure the `gaps`. Where time runs across some columns, the others have no runs."""
        grid = timeline.gridded(gaps, True)
        is_first = timeline.ages == 0
        is_end = is_first | np.roll(is_first, -1)
        lengths = np.zeros(grid.shape, int)
        is_outer = np.zeros(grid.shape, bool)
        for at, is_gap in enumerate(grid.T):
            runs = np.cumsum(~is_gap | is_first)[is_gap]
            lengths[is_gap, at] = np.bincount(runs, timeline.spans[is_gap])[runs]
            is_outer[is_gap, at] = np.isin(runs, runs[is_end[is_gap]])
        return cls(
            timeline.tabled(lengths, np.zeros(gaps.shape, int)),
            timeline.tabled(is_outer, np.zeros(gaps.shape, bool)),
        )

    def mark_allowed(self, max_gap: int | None, extrapolate: bool) -> Mask:
        """Mark the cells outside the runs that are too long, or that are not to be extrapolated."""
        is_short = self.lengths <= (np.inf if max_gap is None else max_gap)
        return is_short & (extrapolate | ~self.is_outer)
