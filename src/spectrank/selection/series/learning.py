"""Trying the models in time on held-out runs, and stacking them with the row-by-row model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...distributions.predictive import stretch
from ...errors import logger
from ...kernels.threads import over_items
from ...models.time.dynamics import SeriesModel
from ...models.time.in_time import InTime, blend_moments, hold_to_leader
from ..calibration import Calibration
from ..racing import Candidate, Race
from ..scores import HeldOut
from ..stacking import stacked
from ..table.learning import LearnedModel
from .planning import SeriesPlan
from .trials import SeriesRecipe, fit_recipe, list_recipes

_GAIN = 0.997
_RUN = 8  # Held-out cells within so many steps count as one, since they err together.
_FEWEST_RUNS = 32  # A short series has shorter ones, to leave so many.
_OPTIMISM = 2.0  # A gain's variance counts double, since the weights were fitted to the same cells.
_PRIOR_CELLS = 150  # A column's own weights are shrunk to the table's by so many.
_MOST_SEPARATE = 64  # With more columns, all have the same weights.
_NEAR = 1.25  # Times the least squared error.
_HELPS = 0.99  # Of the row-by-row model's squared error.
_RATIO = 2.0  # A positive column that spans so much is also tried on a log scale.

SeriesTrial = Candidate[tuple[SeriesRecipe, SeriesModel]]
"""This is a recipe, with its model of the first fold."""


class SeriesFit(NamedTuple):
    """A model in time, with its predictions of the held-out cells and its calibration on them."""

    model: InTime
    held_out: HeldOut
    calibration: Calibration


class _RowPredictions(NamedTuple):
    """The held-out cells by their fold and place, and the row-by-row model's moments for them."""

    folds: Integers
    rows: Integers
    cols: Integers
    moments: Floats

    @classmethod
    def of(cls, by_row: LearnedModel, fitted_rows: Integers) -> "_RowPredictions":
        folds = by_row.folds
        sizes = [len(fold.held_out) for fold in folds.folds]
        numbers = np.repeat([fold.number for fold in folds.folds], sizes)
        rows = fitted_rows[by_row.tried[folds.rows]]
        return cls(numbers, rows, folds.cols, folds.units.moments(by_row.held_out.moments))


def learn_series(
    values: Floats,
    zeros: Floats,
    units: Floats,
    by_row: LearnedModel,
    fitted_rows: Integers,
    plan: SeriesPlan,
) -> SeriesFit | None:
    """Stack models of the standardised `values` with their model `by_row`, if time helps.

    Args:
        zeros, units: Where 0 lies in each standardised column, and its standard deviation.
        fitted_rows: The rows of `values` that the row-by-row model saw, on the `plan`'s folds.
    """
    if not by_row.folds.folds:
        return None
    tested = _RowPredictions.of(by_row, fitted_rows)
    least = np.nanmin(values, axis=0) - zeros
    is_wide = (least > 0) & (np.nanmax(values, axis=0) - zeros > _RATIO * least)
    trials = _try_recipes(values, np.where(is_wide, zeros, np.nan), units, tested, plan)
    # A walk's variance grows without end, so it leads only if nothing else could be fitted.
    trials.sort(key=lambda trial: (trial.fits[0].family == "interpolation", trial.mse))
    actual = trials[0].held_out.actual
    moments = [*(trial.held_out.moments for trial in trials), tested.moments]
    members = [HeldOut(actual, hold_to_leader(moments[0], each)[0]) for each in moments]
    weights = _weigh_by_column(trials, members, tested, plan, values.shape[1])
    kept = (weights.max(axis=1) > 0.1) | (weights.mean(axis=1) > 0.03)
    kept[[0, -1]] = True
    weights = weights[kept] + 1e-12
    weights /= weights.sum(axis=0)
    blend = blend_moments(compress(moments, kept), weights[:, tested.cols])
    held_out = HeldOut(actual, blend[0])
    row_mse = HeldOut(actual, tested.moments[0]).mse
    if held_out.mse > _HELPS * row_mse:
        return None

    logger.info("fitting the models in time")
    timeline = plan.fitted
    grid = timeline.gridded(values)

    def refit(trial: SeriesTrial) -> SeriesModel:
        recipe, start = trial.fits
        return fit_recipe(recipe, grid, timeline.ages, timeline.groups, plan.seed, start)

    series = over_items(refit, list(compress(trials, kept)))
    periods = np.array(plan.periods, int)
    model = InTime(
        by_row.model, series, weights, periods, row_mse**0.5, timeline.columns is not None
    )
    errors = replace(held_out, actual=stretch(actual, blend[0], by_row.origins[tested.cols]))
    calibration = Calibration.fit(errors, blend[1:].T, 1.0, tested.cols, len(zeros), skewed=True)
    return SeriesFit(model, held_out, calibration.tested_on(blend[1], tested.cols))


def _try_recipes(
    values: Floats, origins: Floats, units: Floats, tested: _RowPredictions, plan: SeriesPlan
) -> list[SeriesTrial]:
    """Return the best of each path of recipes, on the row-by-row model's held-out cells."""
    window = plan.tried
    grids = [window.gridded(np.where(hidden, np.nan, values)) for hidden in plan.folds]
    actual = values[tested.rows, tested.cols]
    numbers = np.arange(grids[0].size).reshape(grids[0].shape)
    places = window.tabled(numbers, np.full(values.shape, -1))[tested.rows, tested.cols]
    origins = origins if window.columns is None else np.full(1, np.nan)

    def follow(path: list[SeriesRecipe]) -> SeriesTrial:
        race = Race[tuple[SeriesRecipe, SeriesModel]](_GAIN, 1)
        models: list[Any] = [None] * len(grids)
        for recipe in path:
            moments = tested.moments.copy()
            for fold, grid in enumerate(grids):
                known = grid, window.ages, window.groups
                models[fold] = fit_recipe(recipe, *known, plan.seed, models[fold])
                answers = models[fold].moments(*known, plan.causal)
                at = (tested.folds == fold) & (places >= 0)
                moments[:, at] = answers.reshape(2, -1)[:, places[at]]
            held_out = HeldOut(actual, moments[0], moments[1, :, None])
            race.enter(Candidate((recipe, models[0]), held_out))
            logger.info("trying %s: held-out RMSE %.4g", models[0].name, held_out.mse**0.5)
            if race.is_over:
                break
        return race.best

    paths = list_recipes(grids[0], window.ages, plan.periods, origins, units, plan.times)
    return over_items(follow, list(paths))


def _weigh_by_column(
    trials: list[SeriesTrial],
    members: list[HeldOut],
    tested: _RowPredictions,
    plan: SeriesPlan,
    width: int,
) -> Floats:
    """Return each member's weight in each column. The last member is the row-by-row model."""
    window = plan.tried
    places = window.places if window.columns is None else window.places[:, 0]
    runs = places[tested.rows] // min(_RUN, 1 + len(window.ages) // _FEWEST_RUNS)
    # A few runs choose badly among near equals, and the joint model is seldom far from the best.
    usual = np.array([*(trial.fits[0].family == "joint" for trial in trials), False], float)
    usual = usual if usual.any() else np.ones(len(members))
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
