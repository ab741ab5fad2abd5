"""The models of how series move, which are stacked. They all see a grid of standardised columns.

In their methods `ages` and `causal` are those of `Autoregression`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...checks import Floats, Integers
from ...solvers.series.autoregression import Autoregression
from ...solvers.series.interpolation import interpolated
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions
from ...tables.groups import Groups
from ..row_ridge import coefficients

_CELLS_PER_FACTOR = 2  # A row with fewer has its factors from other times.
_DRIFT_REACH, _DRIFT_PRIOR = 100, 20.0  # In steps, and in cells that show no drift.
_CONTRAST_RIDGE = 0.05  # Of a standardised column's variance.


@stored("interpolation", "step_variances")
@dataclass(frozen=True, eq=False)
class Interpolation:
    """Straight lines between observed values, for walks with these variances a step."""

    step_variances: Floats

    @classmethod
    def fit(cls, grid: Floats, ages: Integers) -> "Interpolation":
        variances = np.ones(grid.shape[1])
        for at, column in enumerate(grid.T):
            times = np.flatnonzero(~np.isnan(column))
            if (is_pair := np.diff(times) <= ages[times[1:]]).any():
                variances[at] = np.mean((np.diff(column[times]) ** 2 / np.diff(times))[is_pair])
        return cls(variances + 1e-12)

    def moments(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        """Return each cell's mean and variance, along a first axis."""
        fills, steps = interpolated(grid, ages, causal)
        return np.stack([fills, np.where(np.isinf(steps), 1, steps * self.step_variances)])

    def draws(self, grid: Floats, ages: Integers, causal: bool, rng: np.random.Generator) -> Floats:
        """Draw all the gaps once, jointly."""
        walk = np.cumsum(rng.standard_normal(grid.shape), axis=0) * np.sqrt(self.step_variances)
        rest, steps = interpolated(grid - walk, ages, causal)
        return np.where(np.isinf(steps), rng.standard_normal(grid.shape), walk + rest)

    @property
    def name(self) -> str:
        return "interpolation"

    def check_shapes(self, columns: int) -> None:
        expect(self, step_variances=(columns,))


@stored("own_pasts", "classes models cuts")
@dataclass(frozen=True, eq=False)
class OwnPasts:
    """Independent series, each of which follows one of the `models`, that of its class.

    Attributes:
        classes: Each column's class.
        cuts: If given, each series has a class of its own instead: the number of these that its
            `roughness` exceeds.
    """

    classes: Integers
    models: list[Autoregression]
    cuts: Floats | None = None

    @staticmethod
    def end_to_end(grid: Floats, ages: Integers) -> tuple[Floats, Integers]:
        """Return the columns as the series of one column."""
        return grid.T.reshape(-1, 1), np.tile(ages, grid.shape[1])

    @staticmethod
    def roughness(grid: Floats, ages: Integers) -> Floats:
        """Return, for each cell, the log of its series' mean squared step over its mean square."""
        steps = np.where(ages[:, None] > 0, np.diff(grid, axis=0, prepend=0), np.nan)
        series = Groups(np.cumsum(ages == 0))
        ratios = series.means(steps**2) / (series.means(grid**2) + 1e-300)
        return np.log(np.where(ratios > 0, ratios, 1))[series.places]

    def _answer(self, grid: Floats, ages: Integers, ask: Callable[..., Floats]) -> Floats:
        """Join what `ask` returns for each model, its series laid end to end, and their ages."""
        classes = np.broadcast_to(self.classes, grid.shape)
        if self.cuts is not None:
            classes = self.cuts.searchsorted(self.roughness(grid, ages))
        classes = classes.T.ravel()
        values, ages = self.end_to_end(grid, ages)
        out = None
        for at in np.unique(classes).tolist():
            is_own = classes == at
            found = ask(self.models[at], values[is_own], ages[is_own])[..., 0]
            out = np.empty((*found.shape[:-1], len(values))) if out is None else out
            out[..., is_own] = found
        assert out is not None
        return out.reshape(*out.shape[:-1], -1, len(grid)).mT

    def moments(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        return self._answer(grid, ages, partial(Autoregression.moments, causal=causal))

    def draws(self, grid: Floats, ages: Integers, causal: bool, rng: np.random.Generator) -> Floats:
        return self._answer(grid, ages, partial(Autoregression.draws, causal=causal, rng=rng))

    @property
    def name(self) -> str:
        owner = "column's" if self.cuts is None else "series'"
        past = "steps" if self.models[0].is_integrated else "past"
        return f"each {owner} own {past} at {lags_in_words(self.models[0])}"

    def check_shapes(self, columns: int) -> None:
        expect(self, classes=(columns,))
        expect_positions(self, "classes", len(self.models))
        if self.cuts is not None:
            expect(self, cuts=(len(self.models) - 1,))
        for model in self.models:
            model.check_shapes(1)


@stored("dynamic_factors", "loadings scales factors rest")
@dataclass(frozen=True, eq=False)
class DynamicFactors:
    """Columns that are `loadings` times autoregressive `factors`, plus `scales` times a `rest`.

    Factors are estimated row by row and then smoothed (Doz, Giannone and Reichlin, 2011).
    """

    loadings: Floats
    scales: Floats
    factors: Autoregression
    rest: OwnPasts

    @staticmethod
    def scores(grid: Floats, loadings: Floats, scales: Floats) -> Floats:
        """Return each row's factors by weighted ridge regression, or NaN for too few cells."""
        rank, counts = loadings.shape[1], np.count_nonzero(~np.isnan(grid), axis=1)
        found = coefficients(grid / scales, loadings / scales[:, None], np.ones(rank))
        return np.where(counts[:, None] < min(_CELLS_PER_FACTOR * rank, len(scales)), np.nan, found)

    def moments(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        means, variances = self.factors.moments(
            self.scores(grid, self.loadings, self.scales), ages, causal
        )
        shared = means @ self.loadings.T
        out = self.rest.moments((grid - shared) / self.scales, ages, causal)
        out[0] = shared + self.scales * out[0]
        out[1] = variances @ self.loadings.T**2 + self.scales**2 * out[1]
        return out

    def draws(self, grid: Floats, ages: Integers, causal: bool, rng: np.random.Generator) -> Floats:
        factors = self.factors.draws(
            self.scores(grid, self.loadings, self.scales), ages, causal, rng
        )
        shared = factors @ self.loadings.T
        return shared + self.scales * self.rest.draws(
            (grid - shared) / self.scales, ages, causal, rng
        )

    @property
    def name(self) -> str:
        return f"{self.loadings.shape[1]} dynamic factors at {lags_in_words(self.factors)}"

    def check_shapes(self, columns: int) -> None:
        expect(self, loadings=(columns, None), scales=(columns,))
        self.factors.check_shapes(self.loadings.shape[1])
        self.rest.check_shapes(columns)


@stored("drifting", "contrasts network")
@dataclass(frozen=True, eq=False)
class Drifting:
    """A `network` of sensors, each of which drifts slowly from what the others lead one to expect.

    A whole row times the square matrix of `contrasts` is each sensor's excess over that.
    """

    contrasts: Floats
    network: Autoregression

    @classmethod
    def around(cls, network: Autoregression, grid: Floats, ages: Integers) -> "Drifting":
        """Regress each sensor on the others, with the gaps filled by the `network`."""
        covariance = np.cov(network.condition(grid, ages).means.T)
        precision = np.linalg.inv(covariance + _CONTRAST_RIDGE * np.eye(len(covariance)))
        return cls(precision / precision.diagonal(), network)

    def drifts(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        """Return each sensor's mean excess around each time, shrunk where few cells show it."""
        if causal:
            filled = self.network.moments(grid, ages, causal)[0]
        else:
            filled = self.network.condition(grid, ages).means
        seen = ~np.isnan(grid)
        excess = _sum_nearby(seen * (filled @ self.contrasts), ages, causal)
        return excess / (_sum_nearby(1.0 * seen, ages, causal) + _DRIFT_PRIOR)

    def moments(self, grid: Floats, ages: Integers, causal: bool) -> Floats:
        drifts = self.drifts(grid, ages, causal)
        out = self.network.moments(grid - drifts, ages, causal)
        out[0] += drifts
        return out

    def draws(self, grid: Floats, ages: Integers, causal: bool, rng: np.random.Generator) -> Floats:
        drifts = self.drifts(grid, ages, causal)
        return drifts + self.network.draws(grid - drifts, ages, causal, rng)

    @property
    def name(self) -> str:
        return f"{describe_autoregression(self.network)} with drifting levels"

    def check_shapes(self, columns: int) -> None:
        expect(self, contrasts=(columns, columns))
        self.network.check_shapes(columns)


def _sum_nearby(values: Floats, ages: Integers, causal: bool) -> Floats:
    """Return sums over each time's series, with weights that fall off linearly from about 1."""
    times = np.arange(len(ages))
    starts = times - ages
    firsts = np.maximum(times - _DRIFT_REACH, starts)
    ends = np.minimum(times + 1 + _DRIFT_REACH * (not causal), starts.searchsorted(starts, "right"))
    for _ in range(2):
        sums = np.pad(values.cumsum(axis=0), [(1, 0), (0, 0)])
        values = sums[ends] - sums[firsts]
    return values / (ends - firsts)[:, None]


Dynamics = Interpolation | OwnPasts | DynamicFactors | Autoregression | Drifting


def describe_autoregression(model: Autoregression) -> str:
    if np.array_equal(model.slopes[-1, -1], np.eye(model.slopes.shape[-1])):
        return "walks that move alike"
    article = "a Student" if np.isfinite(model.degrees_of_freedom) else "an"
    return f"{article} autoregression{' of steps' * model.is_integrated} at {lags_in_words(model)}"


def lags_in_words(model: Autoregression) -> str:
    """Return the lags as ranges, as in "lags 1-3 and 23-25"."""
    lags = model.lags[1:]
    runs = np.split(lags, np.flatnonzero(np.diff(lags) > 1) + 1)
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return "lag" + "s" * (len(lags) > 1) + " " + " and ".join(spans)
