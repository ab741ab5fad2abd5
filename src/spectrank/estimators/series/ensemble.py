"""The stack of a table's row-by-row model and its models in time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...checks import Floats, Integers
from ...storage.records import stored
from ...tables.time.timeline import Timeline
from .members import SeriesModel

_VAGUER = 3.0  # A model with this many times the leader's variance begins to give way to it.


def held_to(leader: Floats, moments: Floats) -> Floats:
    """Return a model's means and variances, drawn to the `leader`'s where that is far surer.

    So interpolation fades in a long gap, and the row-by-row model in an empty row.
    """
    trust = np.minimum(_VAGUER * leader[1] / (moments[1] + 1e-300), 1)
    return np.stack([leader[0] + trust * (moments[0] - leader[0]), trust * moments[1]])


def blended(members: Iterator[Floats], weights: Floats) -> Floats:
    """Return the mean and the components of variance, along a last axis.

    The first of the `members`' moments is the leader's, and `weights` has a row for each. The
    components are the average variance, the leader's, and the members' discord.
    """
    leader = next(members)
    out = np.zeros((*leader.shape[1:], 4))
    out[..., 1], out[..., 2] = weights[0] * leader[1], leader[1]
    for moments, weight in zip(members, weights[1:], strict=True):
        means, variances = held_to(leader, moments)
        out[..., 0] += weight * (means := means - leader[0])
        out[..., 1] += weight * variances
        out[..., 3] += weight * means**2
    out[..., 3] = np.maximum(out[..., 3] - out[..., 0] ** 2, 0)
    out[..., 0] += leader[0]
    return out


@stored("series_ensemble", "models weights periods row_rmse")
@dataclass(frozen=True, eq=False)
class SeriesEnsemble:
    """Models of a table's standardised columns in time, of which the first is the leader.

    Attributes:
        weights: Each model's weight in each column, and last the row-by-row model's.
        periods: The seasons that were found, in steps.
        row_rmse: The held-out error of the row-by-row model alone.
    """

    models: list[SeriesModel]
    weights: Floats
    periods: Integers
    row_rmse: float

    def forecast(self, table: Floats, by_row: Floats, timeline: Timeline, causal: bool) -> Floats:
        """Return `blended` for a table, given the row-by-row model's means and variances."""
        grid = timeline.gridded(table)

        def members() -> Iterator[Floats]:
            for model in self.models:
                found = model.moments(grid, timeline.ages, timeline.groups, causal)
                yield np.stack(list(map(timeline.tabled, found, by_row)))
            yield by_row

        return blended(members(), self.weights)

    def standardised_draws(
        self, table: Floats, timeline: Timeline, causal: bool, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Yield the leader's paths through the gaps, each cell with mean 0 and variance 1."""
        paths = self.models[0].standardised_draws(
            timeline.gridded(table), timeline.ages, timeline.groups, causal, rng
        )
        return (timeline.tabled(path, rng.standard_normal(table.shape)) for path in paths)

    @property
    def reach(self) -> int:
        """This is how many earlier rows a later stretch can make use of."""
        return 2 * int(self.periods.max(initial=0)) + 16

    @property
    def description(self) -> str:
        names = [*(model.name for model in self.models), "each row alone"]
        shares = self.weights.mean(axis=1)
        kept = [at for at in np.argsort(-shares, kind="stable") if shares[at] > 0.005]
        return ", ".join(f"{names[at]} ({shares[at]:.0%})" for at in kept)
