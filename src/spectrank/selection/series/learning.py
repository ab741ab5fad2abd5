"""Trying the models in time on held-out runs, and stacking them with the row-by-row model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...distributions.predictive import stretch
from ...errors import logger
from ...kernels.threads import over_items
from ...models.time.in_time import InTime, blend_moments, hold_to_leader
from ...models.time.series_model import SeriesModel
from ..calibration import Calibration
from ..racing import Candidate, Race
from ..scores import HeldOut
from ..stacking import stacked
from ..table.learning import LearnedModel
from .held_out import SeriesFolds
from .planning import SeriesPlan
from .trials import SeriesRecipe, fit_recipe, list_recipes, vary_for_panel

_GAIN = 0.997
_RUN = 8  # Held-out cells within so many steps count as one, since they err together.
_FEWEST_RUNS = 32  # A short series has shorter ones, to leave so many.
_OPTIMISM = 2.0  # A gain's variance counts double, since the weights were fitted to the same cells.
_PRIOR_CELLS = 150  # A column's own weights are shrunk to the table's by so many.
_MOST_SEPARATE = 64  # With more columns, all have the same weights.
_NEAR = 1.25  # Times the least squared error.
_HELPS = 0.99  # Of the row-by-row model's squared error.
_RATIO = 2.0  # A positive column that spans so much is also tried on a log scale.

SeriesTrial = Candidate[tuple[SeriesRecipe, list[SeriesModel]]]
"""This is a recipe, with its model of each fold."""


class SeriesFit(NamedTuple):
    """A model in time, with its predictions of the held-out cells and its calibration on them."""

    model: InTime
    held_out: HeldOut
    calibration: Calibration
    origins: Floats


def learn_series(
    tested: SeriesFolds, zeros: Floats, units: Floats, by_row: LearnedModel, plan: SeriesPlan
) -> SeriesFit | None:
    """Stack models of the `tested` values with their model `by_row`, if time helps.

    Args:
        zeros: Where 0 lies in each column, or NaN if its series have their own.
        units: Each column's standard deviation.
    """
    values = tested.values
    least = np.nanmin(values, axis=0) - zeros
    is_wide = (least > 0) & (np.nanmax(values, axis=0) - zeros > _RATIO * least)
    if plan.tried.is_panel:
        tested = _even_out(tested, plan)
    paths = list_recipes(tested.grids[0], np.where(is_wide, zeros, np.nan), units, plan)
    trials = over_items(lambda path: _follow(path, tested, plan), list(paths))
    if plan.tried.is_panel:
        trials += _try_variants(trials, tested, plan)
    # A walk's variance grows without end, so it leads only if nothing else could be fitted.
    trials.sort(key=lambda trial: (trial.fits[0].family == "interpolation", trial.mse))
    moments = [*(trial.held_out.moments for trial in trials), tested.by_row.moments]
    members = [tested.record(hold_to_leader(moments[0], each)) for each in moments]
    weights = _weigh_by_column(trials, members, tested, plan)
    kept = (weights.max(axis=1) > 0.1) | (weights.mean(axis=1) > 0.03)
    kept[[0, -1]] = True
    weights = weights[kept] + 1e-12
    weights /= weights.sum(axis=0)
    blend = blend_moments(compress(moments, kept), weights[:, tested.cols])
    held_out = tested.record(blend)
    if held_out.mse > _HELPS * tested.by_row.mse:
        return None

    logger.info("fitting the models in time")
    timeline = plan.fitted
    grid = timeline.gridded(values)

    def refit(trial: SeriesTrial) -> SeriesModel:
        recipe, starts = trial.fits
        return fit_recipe(recipe, grid, timeline, plan.seed, starts[0])

    series = over_items(refit, list(compress(trials, kept)))
    periods = np.array(plan.periods, int)
    row_rmse = tested.by_row.mse**0.5
    model = InTime(by_row.model, series, weights, periods, row_rmse, timeline.columns is not None)
    origins = np.where(np.isnan(zeros), np.nan, by_row.origins)
    errors = replace(held_out, actual=stretch(held_out.actual, blend[0], origins[tested.cols]))
    calibration = Calibration.fit(errors, blend[1:].T, 1.0, tested.cols, len(zeros), skewed=True)
    return SeriesFit(model, held_out, calibration.tested_on(blend[1], tested.cols), origins)


def _even_out(tested: SeriesFolds, plan: SeriesPlan) -> SeriesFolds:
    """Score each column beside its interpolation, so that a smooth one counts as much as any."""
    plain = _follow([SeriesRecipe("interpolation")], tested, plan).held_out
    squares = (plain.residuals * plain.scales) ** 2
    cols = tested.cols * (plan.tried.columns is None)
    means = np.bincount(cols, squares) / np.maximum(np.bincount(cols), 1)
    scales = plain.scales / np.sqrt(means[cols] / (squares.mean() + 1e-300) + 1e-6)
    return tested._replace(by_row=replace(tested.by_row, scales=scales))


def _try_variants(
    trials: list[SeriesTrial], tested: SeriesFolds, plan: SeriesPlan
) -> list[SeriesTrial]:
    """Try what only a panel allows, on the best trial of each family."""
    best = {x.fits[0].family: x.fits for x in sorted(trials, key=lambda trial: -trial.mse)}
    paths = [
        ([variant], starts)
        for recipe, starts in best.values()
        for variant in vary_for_panel(recipe, tested.grids[0], plan)
    ]
    return over_items(lambda pair: _follow(pair[0], tested, plan, pair[1]), paths)


def _follow(
    path: list[SeriesRecipe],
    tested: SeriesFolds,
    plan: SeriesPlan,
    starts: list[SeriesModel] | None = None,
) -> SeriesTrial:
    """Return the best of a path of recipes on the held-out cells, from any `starts`."""
    window = plan.tried
    numbers = np.arange(tested.grids[0].size).reshape(tested.grids[0].shape)
    places = window.tabled(numbers, np.full(tested.values.shape, -1))[tested.rows, tested.cols]
    race = Race[tuple[SeriesRecipe, list[SeriesModel]]](_GAIN, 1)
    models: list[Any] = [*starts] if starts else [None] * len(tested.grids)
    for recipe in path:
        moments = tested.by_row.moments
        for fold, grid in enumerate(tested.grids):
            models[fold] = fit_recipe(recipe, grid, window, plan.seed, models[fold])
            answers = models[fold].moments(grid, window, plan.causal)
            at = (tested.folds == fold) & (places >= 0)
            moments[:, at] = answers.reshape(2, -1)[:, places[at]]
        held_out = tested.record(moments)
        race.enter(Candidate((recipe, list(models)), held_out))
        logger.info("trying %s: held-out RMSE %.4g", models[0].name, held_out.mse**0.5)
        if race.is_over:
            break
    return race.best


def _weigh_by_column(
    trials: list[SeriesTrial], members: list[HeldOut], tested: SeriesFolds, plan: SeriesPlan
) -> Floats:
    """Return each member's weight in each column. The last member is the row-by-row model."""
    window = plan.tried
    width = tested.values.shape[1]
    places = window.places if window.columns is None else window.places[:, 0]
    runs = places[tested.rows] // min(_RUN, 1 + len(window.ages) // _FEWEST_RUNS)
    members = [HeldOut(x.actual * x.scales, x.predicted * x.scales) for x in members]
    # A few runs choose badly among near equals, and the joint model is seldom far from the best.
    usual = np.array([*(trial.fits[0].family == "joint" for trial in trials), False], float)
    usual = usual if usual.any() and not window.is_panel else np.ones(len(members))
    errors = np.array([member.mse for member in members])
    usual *= errors <= _NEAR * errors[usual > 0].min()
    usual /= usual.sum()
    weights = np.tile(_weigh(members, usual, runs, plan.seed)[:, None], width)
    for column in np.unique(tested.cols).tolist() if 1 < width <= _MOST_SEPARATE else ():
        at = tested.cols == column
        separate = _weigh([member.take(at) for member in members], usual, runs[at], plan.seed)
        weights[:, column] += at.sum() / (at.sum() + _PRIOR_CELLS) * (separate - weights[:, column])
    return weights


def _weigh(members: list[HeldOut], usual: Floats, runs: Integers, seed: int) -> Floats:
    """Return the stack's weights, shrunk to the `usual` ones as by James and Stein."""
    others = [Candidate(at, member) for at, member in enumerate(members)]
    baseline = others.pop(int(usual.argmax()))
    weights = np.zeros(len(members))
    for member, weight in stacked(others, baseline, runs, seed):
        weights[member.fits] = weight
    before, after = (np.array([usual, weights]) @ [member.residuals for member in members]) ** 2
    gains = np.bincount(runs, before - after)[np.unique(runs)]
    noise = _OPTIMISM * len(gains) * gains.var()
    gain = max(gains.sum(), 0)
    share = 1 - noise / gain**2 if gain**2 > noise else 0.0
    return share * weights + (1 - share) * usual
