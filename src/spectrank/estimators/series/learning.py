"""Trying the models in time on held-out runs, and stacking them with the row-by-row model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...distributions.predictive import stretch
from ...errors import logger
from ...kernels.threads import over_items
from ...selection import Calibration, Candidate, HeldOut, Race, stacked
from ..table.ensemble import Ensemble
from ..table.estimation import FittedTable
from .ensemble import SeriesEnsemble, blended, held_to
from .members import SeriesModel
from .planning import SeriesPlan
from .trials import Recipe, fitted, recipes

_GAIN = 0.997
_RUN = 8  # Held-out cells within so many steps count as one, since they err together.
_FEWEST_RUNS = 32  # A short series has shorter ones, to leave so many.
_OPTIMISM = 2.0  # A gain's variance counts double, since the weights were fitted to the same cells.
_PRIOR_CELLS = 150  # A column's own weights are shrunk to the table's by so many.
_MOST_SEPARATE = 64  # With more columns, all have the same weights.
_NEAR = 1.25  # Times the least squared error.
_HELPS = 0.99  # Of the row-by-row model's squared error.
_RATIO = 2.0  # A positive column that spans so much is also tried on a log scale.

Trial = Candidate[tuple[Recipe, SeriesModel]]
"""This is a recipe, with its model of the first fold."""


class SeriesFit(NamedTuple):
    """An ensemble, with its predictions of the held-out cells and its calibration on them."""

    ensemble: SeriesEnsemble
    held_out: HeldOut
    calibration: Calibration


def _record(actual: Floats, moments: Floats) -> HeldOut:
    return HeldOut(actual, moments[0], moments[1, :, None])


def _moments(held_out: HeldOut) -> Floats:
    return np.stack([held_out.predicted, held_out.variances[:, 0]])


def _log_origins(fit: FittedTable) -> Floats:
    """Return the standardised zero of each column that is worth a log scale, and else NaN."""
    columns, varies = fit.model.columns, fit.model.columns.scales > 0
    least = np.broadcast_to(columns.least, varies.shape)[varies]
    is_wide = (least > 0) & (np.nanmax(fit.rows.numbers[:, varies], axis=0) > _RATIO * least)
    return np.where(is_wide, -columns.means[varies] / columns.scales[varies], np.nan)


def _tried(
    values: Floats, plan: SeriesPlan, fit: FittedTable, causal: bool, seed: int
) -> list[Trial]:
    """Return the best of each path of recipes, on the row-by-row model's held-out cells."""
    window, by_row, scales = plan.tried, fit.by_row, fit.model.columns.scales
    assert by_row is not None
    grids = [window.gridded(np.where(hidden, np.nan, values)) for hidden in plan.folds]
    actual, own = values[by_row.rows, by_row.cols], _moments(by_row.held_out)
    numbers = np.arange(grids[0].size).reshape(grids[0].shape)
    cells = window.tabled(numbers, np.full(values.shape, -1))[by_row.rows, by_row.cols]
    origins = _log_origins(fit) if window.columns is None else np.full(1, np.nan)
    paths = recipes(grids[0], window.ages, plan.periods, origins, scales[scales > 0], plan.times)

    def best(path: list[Recipe]) -> Trial:
        race = Race[tuple[Recipe, SeriesModel]](_GAIN, 1)
        models: list[Any] = [None] * len(grids)
        for recipe in path:
            moments = own.copy()
            for fold, grid in enumerate(grids):
                models[fold] = fitted(recipe, grid, window.ages, window.groups, seed, models[fold])
                answers = models[fold].moments(grid, window.ages, window.groups, causal)
                at = (by_row.folds == fold) & (cells >= 0)
                moments[:, at] = answers.reshape(2, -1)[:, cells[at]]
            tried = race.enter(Candidate((recipe, models[0]), _record(actual, moments)))
            logger.info("trying %s: held-out RMSE %.4g", models[0].name, tried.mse**0.5)
            if race.is_over:
                break
        return race.best

    return over_items(best, list(paths))


def _weights(members: list[HeldOut], usual: Floats, clusters: Integers, seed: int) -> Floats:
    """Return the stack's weights, shrunk to the `usual` ones as by James and Stein."""
    found, heaviest = [Candidate(at, each) for at, each in enumerate(members)], int(usual.argmax())
    weights, baseline = np.zeros(len(members)), found.pop(heaviest)
    for each, weight in stacked(found, baseline, clusters, seed):
        weights[each.fits] = weight
    before, after = (np.array([usual, weights]) @ [each.residuals for each in members]) ** 2
    gains = np.bincount(clusters, before - after)[np.unique(clusters)]
    noise, gain = _OPTIMISM * len(gains) * gains.var(), max(gains.sum(), 0)
    share = 1 - noise / gain**2 if gain**2 > noise else 0.0
    return share * weights + (1 - share) * usual


def learn_series(
    values: Floats, plan: SeriesPlan, fit: FittedTable, causal: bool, seed: int
) -> SeriesFit | None:
    """Stack models of the standardised `values` with their row-by-row `fit`, if time helps."""
    if (by_row := fit.by_row) is None or not len(by_row.rows):
        return None
    window, cols, width = plan.tried, by_row.cols, values.shape[1]
    found = sorted(_tried(values, plan, fit, causal, seed), key=lambda each: each.mse)
    # A walk's variance grows without end, so it leads only if nothing else could be fitted.
    found.sort(key=lambda each: each.fits[0].family == "interpolation")
    actual = found[0].held_out.actual
    moments = [*(_moments(each.held_out) for each in found), _moments(by_row.held_out)]
    members = [_record(actual, held_to(moments[0], each)) for each in moments]
    places = window.places if window.columns is None else window.places[:, 0]
    clusters = places[by_row.rows] // min(_RUN, 1 + len(window.ages) // _FEWEST_RUNS)
    # A few runs choose badly among near equals, and the joint model is seldom far from the best.
    usual = np.array([*(each.fits[0].family == "joint" for each in found), False], float)
    mses = np.array([each.mse for each in members])
    usual = usual if usual.any() else np.ones(len(members))
    usual *= mses <= _NEAR * mses[usual > 0].min()
    usual /= usual.sum()
    weights = np.tile(_weights(members, usual, clusters, seed)[:, None], width)
    for column in np.unique(cols).tolist() if 1 < width <= _MOST_SEPARATE else ():
        at = cols == column
        own = _weights([each.take(at) for each in members], usual, clusters[at], seed)
        weights[:, column] += at.sum() / (at.sum() + _PRIOR_CELLS) * (own - weights[:, column])
    kept = (weights.max(axis=1) > 0.1) | (weights.mean(axis=1) > 0.03)
    kept[[0, -1]] = True
    weights = weights[kept] + 1e-12
    weights /= weights.sum(axis=0)
    blend = blended(compress(moments, kept), weights[:, cols])
    held_out, rival = HeldOut(actual, blend[:, 0]), _record(actual, moments[-1])
    if held_out.mse > _HELPS * rival.mse:
        return None
    logger.info("fitting the models in time")
    grid, long = plan.fitted.gridded(values), plan.fitted

    def refitted(trial: Trial) -> SeriesModel:
        return fitted(trial.fits[0], grid, long.ages, long.groups, seed, trial.fits[1])

    models = over_items(refitted, list(compress(found, kept)))
    assert isinstance(fit.model.model, Ensemble)
    floors = np.broadcast_to(fit.model.model.origins, width)
    errors = replace(held_out, actual=stretch(actual, held_out.predicted, floors[cols]))
    calibration = Calibration.fit(errors, blend[:, 1:], 1.0, cols, width, skewed=True)
    ensemble = SeriesEnsemble(models, weights, np.array(plan.periods, int), rival.mse**0.5)
    return SeriesFit(ensemble, held_out, calibration.tested_on(blend[:, 1], cols))
