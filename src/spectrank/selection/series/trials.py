"""Which models of a series' dynamics are worth trying, and fitting each one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...distributions.log_scale import LogScale
from ...kernels.linalg import svd
from ...models.time.dynamics import (
    Drifting,
    DynamicFactors,
    Dynamics,
    Interpolation,
    OwnPasts,
)
from ...models.time.series_model import SeriesModel
from ...solvers.series.autoregression import Autoregression
from ...solvers.series.comovement import share_shocks
from ...solvers.series.estimation import Prior, fit_autoregression
from ...solvers.series.interpolation import interpolated
from ...tables.frames import moments
from ...tables.time.timeline import Timeline
from .planning import SeriesPlan

MOST_JOINT, _FEWEST_FOR_FACTORS, _FEWEST_WALKS = 24, 16, 5  # Columns.
_MOST_WALKS, _MOST_RANK, _CLASSES = 100, 12, 4  # Beyond the first, only factors are affordable.
_FEWEST_TIMES, _TIMES_PER_LAG = 12, 30
_SHORT = 1000  # With fewer times, one lag may do better than several.
_JOINT_LAGS, _OWN_LAGS = 3, 8  # The most consecutive ones.
_MOST_BAND, _MOST_WORK = 1500, 6e8  # A joint model's longest lag x columns; and gaps x band^2.
_UNLIKE = 3.0  # A column whose spread is further from the usual one is in another unit.
_CROSS = 3.0, 30.0, 300.0, 3000.0
_MOST_IN_NETWORK, _DOF = 100, 3.0  # Columns, and the degrees of freedom of their noise.
_NETWORK_CROSS = 300.0
_PANEL_DOF = 4.0
_SERIES_CLASSES = 3
_FIRST_STEPS, _LATER_STEPS, _MOST_FITTED = 6, 3, 60_000  # The last is cells, for one class.


class SeriesRecipe(NamedTuple):
    """What to fit: a family of dynamics, its prior, and any `origins` of a log scale.

    `units` are the columns' own standard deviations, for a family that needs them in one unit. A
    joint model may have levels that `drift`.
    """

    family: Literal["interpolation", "own", "joint", "factors"]
    prior: Prior = Prior([])
    origins: Floats | None = None
    units: Floats | None = None
    drift: bool = False
    shares_path: bool = False
    by_roughness: bool = False


def _lags(ages: Integers, count: int, most: int, periods: list[int]) -> list[list[int]]:
    """Return groups of lags: the first, those that follow it, and those around each period.

    Only `count` of the times have a value.
    """
    depth = max(min(most, 1 + count // _TIMES_PER_LAG, int(np.quantile(ages, 0.7))), 1)
    groups, last = [[1], list(range(2, depth + 1))], depth
    for period in periods:
        groups.append([lag for lag in (period - 1, period, period + 1) if lag > last])
        last = max(last, period + 1)
    return [group for group in groups if group]


def list_recipes(
    grid: Floats, origins: Floats, units: Floats, plan: SeriesPlan
) -> Iterator[list[SeriesRecipe]]:
    """Yield paths of recipes that each start from the last."""
    for path in _list_paths(grid, origins, units, plan):
        yield list(map(_suit_panel, path)) if plan.tried.is_panel else path


def _suit_panel(recipe: SeriesRecipe) -> SeriesRecipe:
    """Keep a wild series from swaying the rest, and give each of a series' first rows its lags."""
    lags = recipe.prior.lags
    if len(lags) > 1 and lags[1][0] == 2:
        lags = [lags[0], *([lag] for lag in lags[1]), *lags[2:]]
    return recipe._replace(prior=recipe.prior._replace(lags=lags, degrees_of_freedom=_PANEL_DOF))


def vary_for_panel(recipe: SeriesRecipe, grid: Floats, plan: SeriesPlan) -> Iterator[SeriesRecipe]:
    """Yield variants of a good recipe: with trends, a shared path, or classes of series."""
    if recipe.family not in ("own", "joint") or recipe.drift:
        return
    trend = recipe._replace(prior=recipe.prior._replace(on_steps=True))
    trends = [] if recipe.prior.is_walk else [trend]
    yield from trends
    if plan.causal:  # The others are judged from whole series.
        return
    if share_shocks(grid, plan.tried.ages, plan.tried.ticks):
        yield from (each._replace(shares_path=True) for each in (recipe, *trends))
    if grid.shape[1] == 1:  # It may then hold quite different things.
        yield recipe._replace(by_roughness=True)


def _list_paths(
    grid: Floats, origins: Floats, units: Floats, plan: SeriesPlan
) -> Iterator[list[SeriesRecipe]]:
    ages, periods, times = plan.tried.ages, plan.periods, plan.times
    yield [SeriesRecipe("interpolation")]
    width = grid.shape[1]
    shares = np.isnan(grid).mean(axis=0) + 0.08
    count = int(np.count_nonzero(~np.isnan(grid).all(axis=1)))
    if np.count_nonzero(ages) < _FEWEST_TIMES:
        return

    most = _MOST_WORK / len(grid) * min(1, (30 * len(grid) / times) ** 0.5)
    own_periods = [p for p in periods if np.sum(shares**3) * p**2 < most]

    def affordable(columns: int) -> list[int]:
        gaps = shares.mean() * columns
        return [p for p in periods if p * columns < _MOST_BAND and gaps**3 * p**2 < most]

    for logs in [None] if np.isnan(origins).all() else [None, origins]:
        if width == 1 or logs is None:
            yield [SeriesRecipe("own", Prior(_lags(ages, count, _OWN_LAGS, own_periods)), logs)]
            if len(grid) < _SHORT:
                yield [SeriesRecipe("own", Prior([[1]]), logs)]
        if 1 < width <= MOST_JOINT:
            lags = _lags(ages, count, _JOINT_LAGS, affordable(width))
            # Only where the slopes are many for the rows is the strongest prior worth trying.
            skipped = int(len(grid) >= min(_SHORT, _TIMES_PER_LAG * width))
            yield [
                SeriesRecipe("joint", Prior(lags, cross=cross), logs)
                for cross in _CROSS[::-1][skipped:]
            ]
        is_network = _FEWEST_FOR_FACTORS <= width <= _MOST_IN_NETWORK
        if is_network and count >= _TIMES_PER_LAG * width:
            lags = _lags(ages, count, _JOINT_LAGS, [])
            prior = Prior(lags, cross=_NETWORK_CROSS, degrees_of_freedom=_DOF)
            # From so far below 0, logarithms are about as mild as square roots.
            mild = None if logs is None else logs - (np.nanmedian(grid, axis=0) - logs)
            yield [SeriesRecipe("joint", prior, mild, drift=drift) for drift in (False, True)]
        if width >= _FEWEST_FOR_FACTORS:
            yield [
                SeriesRecipe(
                    "factors", Prior(_lags(ages, count, _JOINT_LAGS, affordable(_MOST_RANK))), logs
                )
            ]
        if _FEWEST_WALKS <= width <= _MOST_WALKS and len(grid) < _TIMES_PER_LAG * width:
            yield [SeriesRecipe("joint", Prior([[1]], is_walk=True), logs, units)]


def fit_recipe(
    recipe: SeriesRecipe,
    grid: Floats,
    timeline: Timeline,
    seed: int,
    start: SeriesModel | None = None,
) -> SeriesModel:
    """Fit a recipe. It takes fewer steps from the `start` of a like one."""
    log_scale = None if recipe.origins is None else LogScale.fit(grid, recipe.origins)
    values = log_scale.forward(grid) if log_scale else grid
    means, scales = moments(values, np.isnan(values))
    scales, offsets = np.where(scales > 0, scales, 1), np.zeros((1, len(means)))
    if recipe.units is not None:
        units = recipe.units.copy()
        if log_scale is not None:
            units[~np.isnan(log_scale.origins)] = log_scale.scales
        scales = np.clip(np.median(units) / units, 1 / _UNLIKE, _UNLIKE)
    model = SeriesModel(
        log_scale, means, offsets, scales, Interpolation(scales), recipe.shares_path
    )
    values = model.split(grid, timeline)[1]
    ages = timeline.ages
    before = start.dynamics if start else None
    dynamics: Dynamics
    if recipe.family == "joint":
        before = before.network if isinstance(before, Drifting) else before
        assert before is None or isinstance(before, Autoregression)
        steps = _LATER_STEPS if before else _FIRST_STEPS
        steps //= 2 if values.size > _MOST_FITTED else 1  # One draw of so many is hardly noisy.
        dynamics = fit_autoregression(values, ages, recipe.prior, steps, seed, before)
        if recipe.drift:
            drifting = Drifting.around(dynamics, values, ages)
            steady = values - drifting.drifts(values, ages, False)
            network = fit_autoregression(steady, ages, recipe.prior, steps, seed, dynamics)
            dynamics = replace(drifting, network=network)
    elif recipe.family == "factors":
        dynamics = _fit_factors(values, ages, recipe.prior, seed)
    elif recipe.by_roughness:
        dynamics = _fit_by_roughness(values, ages, recipe.prior, seed)
    elif recipe.family == "own":
        assert before is None or isinstance(before, OwnPasts)
        dynamics = _fit_own_pasts(values, ages, recipe.prior, seed, before)
    else:
        dynamics = Interpolation.fit(values, ages)
    return replace(model, dynamics=dynamics)


def _fit_own_pasts(
    grid: Floats, ages: Integers, prior: Prior, seed: int, start: OwnPasts | None = None
) -> OwnPasts:
    """Give each column a model, or each of a few classes of equally rough ones if they are many."""
    classes: Integers = np.arange(width := grid.shape[1])
    models = []
    if start:
        classes = start.classes
    elif width > MOST_JOINT:
        classes = (
            np.argsort(np.argsort(Interpolation.fit(grid, ages).step_variances)) * _CLASSES // width
        )
    for at in range(int(classes.max()) + 1):
        own = grid[:, classes == at][:, : 1 + _MOST_FITTED // len(grid)]
        steps, before = (1, start.models[at]) if start else (_FIRST_STEPS - 2, None)
        models.append(
            fit_autoregression(*OwnPasts.end_to_end(own, ages), prior, steps, seed, before)
        )
    return OwnPasts(classes, models)


def _fit_by_roughness(grid: Floats, ages: Integers, prior: Prior, seed: int) -> OwnPasts:
    """Give a model to each of a few clusters of series that are about equally rough."""
    roughness = OwnPasts.roughness(grid, ages).T.ravel()
    centres = np.quantile(roughness, (np.arange(_SERIES_CLASSES) + 0.5) / _SERIES_CLASSES)
    for _ in range(_FIRST_STEPS):  # Lloyd's algorithm. A class that is left empty drops out.
        classes = ((centres[1:] + centres[:-1]) / 2).searchsorted(roughness)
        classes = np.unique(classes, return_inverse=True)[1]
        centres = np.bincount(classes, roughness) / np.bincount(classes)
    values, ages = OwnPasts.end_to_end(grid, ages)
    chosen = (np.flatnonzero(classes == at)[:_MOST_FITTED] for at in range(len(centres)))
    models = [fit_autoregression(values[x], ages[x], prior, _FIRST_STEPS, seed) for x in chosen]
    return OwnPasts(np.zeros(grid.shape[1], int), models, (centres[1:] + centres[:-1]) / 2)


def _fit_factors(grid: Floats, ages: Integers, prior: Prior, seed: int) -> DynamicFactors:
    """Take the principal components that stand above the noise, with the gaps filled by them."""
    some = slice(None, None, 1 + grid.size // (10 * _MOST_FITTED))
    sample, gaps = interpolated(grid, ages)[0][some], np.isnan(grid[some])
    if (is_useful := ~gaps.all(axis=1)).sum() > _FEWEST_TIMES:
        sample, gaps = sample[is_useful], gaps[is_useful]
    count, width = sample.shape
    scales, most = np.ones(width), max(min(_MOST_RANK, width // 4, count // 8), 1)
    for _ in range(3):  # Each round evens out the columns' noise, as the test of the rank assumes.
        U, s, Vt = svd(sample / scales)
        noise = np.sum(s[most:] ** 2) / max((count - most) * (width - most), 1)
        rank = int(np.clip(np.sum(s > 1.1 * noise**0.5 * (count**0.5 + width**0.5)), 1, most))
        loadings = scales[:, None] * Vt[:rank].T * s[:rank] / count**0.5
        shared = count**0.5 * U[:, :rank] @ loadings.T
        squares, sample = (
            np.where(gaps, np.nan, sample - shared) ** 2,
            np.where(gaps, shared, sample),
        )
        sums = np.nansum(squares, axis=0) + np.nanmean(squares)
        # A noisy column draws a factor to itself, so its residuals are raised by its leverage.
        leverages = np.minimum(np.sum(Vt[:rank] ** 2, axis=0), 0.9)
        scales = np.sqrt(sums / (np.sum(~gaps, axis=0) + 1) + 1e-6) / (1 - leverages)
    scores = DynamicFactors.scores(grid, loadings, scales)
    factors = fit_autoregression(scores, ages, prior, _LATER_STEPS, seed)
    rest = (grid - factors.moments(scores, ages, False)[0] @ loadings.T) / scales
    return DynamicFactors(loadings, scales, factors, _fit_own_pasts(rest, ages, prior, seed))
