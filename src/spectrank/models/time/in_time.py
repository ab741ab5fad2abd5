"""The stack of a table's row-by-row model and its models in time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...checks import Floats, Integers, Mask
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.cells import Cells, split_gappy_rows
from ...tables.time.timeline import Timeline
from ..model import Model
from .series_model import SeriesModel

_VAGUER = 3.0  # A model with this many times the leader's variance begins to give way to it.


def hold_to_leader(leader: Floats, moments: Floats) -> Floats:
    """Return a model's means and variances, drawn to the `leader`'s where that is far surer.

    So interpolation fades in a long gap, and the row-by-row model in an empty row.
    """
    trust = np.minimum(_VAGUER * leader[1] / (moments[1] + 1e-300), 1)
    return np.stack([leader[0] + trust * (moments[0] - leader[0]), trust * moments[1]])


def blend_moments(members: Iterator[Floats], weights: Floats) -> Floats:
    """Return the mean, the average variance, the leader's and the discord, along a first axis.

    The first of the `members`' moments is the leader's, and `weights` has a row for each.
    """
    leader = next(members)
    shift = np.zeros(leader.shape[1:])
    squares = np.zeros(leader.shape[1:])
    variance = weights[0] * leader[1]
    for moments, weight in zip(members, weights[1:], strict=True):
        means, variances = hold_to_leader(leader, moments)
        shift += weight * (means - leader[0])
        squares += weight * (means - leader[0]) ** 2
        variance += weight * variances
    return np.stack([leader[0] + shift, variance, leader[1], np.maximum(squares - shift**2, 0)])


@stored("in_time", "by_row series weights periods row_rmse is_across")
@dataclass(frozen=True, eq=False)
class InTime(Model):
    """A weighted average of models of whole `series`, and one that takes a table `by_row`.

    Its cells must have an `order`. The first of the `series` is the leader, and gives the draws.

    Attributes:
        weights: Each model's weight in each column, with the row-by-row model's last.
        periods: The seasons that were found, in steps.
        row_rmse: The held-out error of the row-by-row model alone.
        is_across: Whether time runs across the columns, so that each row is a series of one.
    """

    components = 3

    by_row: Model
    series: list[SeriesModel]
    weights: Floats
    periods: Integers
    row_rmse: float
    is_across: bool

    @property
    def name(self) -> str:
        return " and ".join([*(model.name for model in self.series), "each row alone"])

    @property
    def parts(self) -> Sequence[Model]:
        return [self.by_row]

    @property
    def reach(self) -> int:
        """This is how many earlier rows a later stretch can make use of."""
        return 2 * int(self.periods.max(initial=0)) + 16

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        return self.blend(cells, self.predict_rows(cells))

    def predict_rows(self, cells: Cells) -> Floats:
        """Return the moments of the row-by-row model."""
        moments = np.zeros((2, *cells.values.shape))
        for rows in split_gappy_rows(cells.values, 8):
            moments[:, rows] = self.by_row.moments(cells.take(rows))
        return moments

    def blend(self, cells: Cells, by_row: Floats) -> Floats:
        """Return the stack's moments, given those `by_row` in the same units as the cells."""
        timeline, causal, table = _continue_series(cells)
        grid = timeline.gridded(table)
        by_row = np.pad(by_row, [(0, 0), (0, len(table) - len(cells)), (0, 0)])

        def members() -> Iterator[Floats]:
            for model in self.series:
                moments = model.moments(grid, timeline, causal)
                yield np.stack(list(map(timeline.tabled, moments, by_row)))
            yield by_row

        return blend_moments(members(), self.weights)[:, : len(cells)]

    def draw_scores(self, cells: Cells, rng: np.random.Generator) -> Floats:
        """Draw the leader's path through the gaps."""
        timeline, causal, table = _continue_series(cells)
        leader = self.series[0]
        known = timeline.gridded(table), timeline, causal
        path = cells.derive(leader, lambda: leader.path_sampler(*known))(rng)
        return timeline.tabled(path, rng.standard_normal(table.shape))[: len(cells)]

    def informed_rows(self, cells: Cells) -> Mask:
        return np.ones(len(cells), bool)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        self.by_row.check_shapes(columns, levels)
        expect(self, weights=(len(self.series) + 1, columns), periods=(None,))
        for model in self.series:
            model.check_shapes(1 if self.is_across else columns)


def _continue_series(cells: Cells) -> tuple[Timeline, bool, Floats]:
    """Return the timeline, whether it is causal, and the values with any earlier rows below."""
    assert cells.order is not None
    table = np.vstack([cells.precise_values, cells.order.earlier.reshape(-1, cells.width)])
    return cells.order.continued, cells.order.causal, table
