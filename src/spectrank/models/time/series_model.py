"""Some dynamics, with the scale and the levels around which they move."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...checks import Floats
from ...distributions.log_scale import LogScale
from ...solvers.series.autoregression import Autoregression
from ...solvers.series.shared_path import trace_shared_path
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.time.timeline import Timeline
from ..model import standard_scores
from .dynamics import Dynamics, describe_autoregression


@stored("series_model", "log_scale means offsets scales dynamics shares_path")
@dataclass(frozen=True, eq=False)
class SeriesModel:
    """Some `dynamics` of the columns: on any `log_scale`, less their series' levels, over `scales`.

    Attributes:
        means: Each column's level.
        offsets: Each fitted group's own level beyond that, of shape (groups, columns). Only
            format version 2 has several, since `SeriesScales` now takes those levels out.
        shares_path: Whether a series' level follows the path of the others that come with it.
    """

    log_scale: LogScale | None
    means: Floats
    offsets: Floats
    scales: Floats
    dynamics: Dynamics
    shares_path: bool = False

    def split(self, grid: Floats, timeline: Timeline) -> tuple[Floats, Floats]:
        """Return the cells' levels, and the rest as the dynamics see it."""
        values = self.log_scale.forward(grid) if self.log_scale else grid
        levels = self.means
        if len(self.offsets) > 1:
            is_known = (timeline.groups >= 0) & (timeline.groups < len(self.offsets))
            levels = levels + is_known[:, None] * self.offsets[timeline.groups * is_known]
        if self.shares_path:
            levels = levels + trace_shared_path(values, timeline.ages, timeline.ticks)
        return levels, (values - levels) / self.scales

    def moments(self, grid: Floats, timeline: Timeline, causal: bool) -> Floats:
        """Return each cell's mean and variance, along a first axis."""
        levels, scaled = self.split(grid, timeline)
        out = self.dynamics.moments(scaled, timeline.ages, causal)
        out[0] = levels + self.scales * out[0]
        out[1] = self.scales**2 * out[1]
        return self.log_scale.moments(out) if self.log_scale else out

    def path_sampler(
        self, grid: Floats, timeline: Timeline, causal: bool
    ) -> Callable[[np.random.Generator], Floats]:
        """Return a function that draws all the gaps jointly, each with mean 0 and variance 1."""
        known = self.split(grid, timeline)[1], timeline.ages, causal
        means, variances = self.dynamics.moments(*known)

        def draw(rng: np.random.Generator) -> Floats:
            return standard_scores(self.dynamics.draws(*known, rng), means, variances)

        return draw

    @property
    def name(self) -> str:
        dynamics = self.dynamics
        if isinstance(dynamics, Autoregression):
            name = describe_autoregression(dynamics)
        else:
            name = dynamics.name
        name += " around a shared path" * self.shares_path
        return name + (self.log_scale.words if self.log_scale else "")

    def check_shapes(self, columns: int) -> None:
        expect(self, means=(columns,), offsets=(None, columns), scales=(columns,))
        self.dynamics.check_shapes(columns)
        if self.log_scale is not None:
            self.log_scale.check_shapes(columns)
