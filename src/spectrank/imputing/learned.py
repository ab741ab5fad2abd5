"""The default fit to a table's numbers: a learned stack, its rules and its calibration."""

from dataclasses import replace

import numpy as np

from ..checks import EXACT_INTEGERS, Floats, Mask
from ..distributions.predictive import stretch
from ..distributions.zero_mass import ZeroMass, has_many_zeros
from ..kernels.threads import serial_blas
from ..losses import SQUARED, Likelihood, Logistic, Loss
from ..models.linked import Link
from ..rules.bounds import Bounds
from ..rules.floors import Floors
from ..rules.products import Products
from ..rules.reach import Reach
from ..rules.rule import Rule
from ..rules.scale_ends import ScaleEnds
from ..rules.sums import Sums
from ..selection.calibration import Calibration
from ..selection.copies import find_originals
from ..selection.likelihoods import possible_likelihood_of
from ..selection.table.folds import GivenFolds
from ..selection.table.learning import LearnedModel, learn_model
from ..selection.table.search import LinkedColumns
from ..tables.amounts import Amounts
from ..tables.cells import Cells
from .columns import ColumnSummary
from .estimate import estimate_low_rank
from .finding import find_relations
from .fitting import FitSettings, NumberFit, ScreenedFit, fit_screened
from .number_model import NumberModel, variance_components
from .screening.contamination import looks_contaminated
from .table_model import TableModel


def fit_learned(cells: Cells, settings: FitSettings) -> ScreenedFit:
    """Learn a model of each row on its own, without the table's gross errors."""
    return fit_screened(cells, settings, lambda kept: learn_numbers(kept, settings))


def learn_numbers(
    cells: Cells, settings: FitSettings, folds: GivenFolds | None = None
) -> NumberFit:
    """Learn from all the `cells`. Any `folds` are runs in time, which take the place of its own."""
    columns = ColumnSummary.of(cells.values, cells.drawn)
    varies = columns.varies
    amounts = Amounts.of(cells.values, list(settings.declared))
    reach = Reach.find(cells.values, columns.counts)
    signs = Floors.of_signs(settings.declared, reach.ends[0], reach.fences)
    scale_ends = ScaleEnds.find(cells.values)
    linked = None if folds else _find_linked_columns(cells.values, columns, settings.loss)

    has_values = np.count_nonzero(~cells.gaps & varies, axis=1) > 0
    # In time order, rows that are equal are still different times.
    used = has_values if folds else has_values & find_originals(cells)
    rows = np.flatnonzero(used)
    training = _drop_equal_weights(columns.standardise(cells.take(rows)), linked)
    ends = columns.forward(np.maximum(scale_ends.ends, signs.floors))[:, varies]
    origins = columns.forward(amounts.origins)[varies]
    with serial_blas():
        learned = learn_model(
            training,
            ends,
            amounts.take(varies)._replace(origins=origins),
            (settings.periods / columns.units)[varies],
            linked,
            settings.options,
            folds and folds.take(rows, varies),
        )
        weights = training.weights
        del training  # It is as large as the table.
        relations = []
        if settings.seeks_rules:
            relations = find_relations(learned.model, columns, cells, settings.periods)
        kinds = amounts.settled(columns.spread_over_all(np.isfinite(learned.origins)) > 0)
        rules: list[Rule] = [
            Floors.of_kinds(kinds, columns.least),
            signs,
            scale_ends,
            Bounds(),
            reach,
        ]
        model = NumberModel(
            columns,
            kinds,
            learned.model,
            _calibrate(learned, columns, relations),
            learned.origins,
            *_settle_loss(learned, linked, cells.values, varies, settings.loss),
            [rule for rule in rules if rule],
        )
        model = replace(model, zeros=_fit_zeros(learned, columns, cells, model.is_discrete))
        filled = TableModel(model).fill(replace(cells, order=None))
        estimate = estimate_low_rank(learned, columns.forward(filled), has_values, varies)

    def has_errors(judged: Mask) -> bool:
        if isinstance(model.loss, Likelihood) or not (judged & varies).any():
            return False
        scaled = replace(Cells.of(columns.forward(filled)[np.ix_(used, varies)]), weights=weights)
        is_judged = (~cells.gaps & judged)[np.ix_(used, varies)]
        return looks_contaminated(scaled, is_judged, learned.held_out, learned.folds.cols)

    result = replace(learned.result, estimate=estimate)
    rmse = learned.held_out.rmse
    return NumberFit(model, relations, result, rmse, filled, (learned, rows), has_errors)


def _find_linked_columns(
    values: Floats, columns: ColumnSummary, loss: Loss | None
) -> LinkedColumns | None:
    """Return the varying columns that must, or may, follow one likelihood.

    Its model sees no other column, so unless it is forced they must be most of the table.
    """
    varies = columns.varies
    is_linked = varies
    if loss is None:
        is_linked = columns.is_whole & (columns.least >= 0) & (columns.means < EXACT_INTEGERS)
        is_most = 2 * is_linked.sum() > varies.sum()
        likelihood = possible_likelihood_of(values[:, is_linked]) if is_most else None
    else:
        likelihood = loss if isinstance(loss, Likelihood) else None
    if likelihood is None:
        return None
    link = Link(likelihood, columns.means[is_linked], columns.scales[is_linked])
    return LinkedColumns(link, is_linked[varies], is_forced=loss is not None)


def _drop_equal_weights(cells: Cells, linked: LinkedColumns | None) -> Cells:
    """Return the cells without weights that say nothing. Under a link, weights are counts."""
    if cells.weights is None:
        return cells
    weights = cells.weights.given if linked else cells.weights.relative
    return replace(cells, weights=None) if np.allclose(weights, 1, rtol=1e-12, atol=0) else cells


def _settle_loss(
    learned: LearnedModel,
    linked: LinkedColumns | None,
    values: Floats,
    varies: Mask,
    forced: Loss | None,
) -> tuple[Loss, Mask]:
    """Return the loss that the fit ended under, and the columns that have it as a likelihood."""
    if linked is None:
        return SQUARED, np.zeros(len(varies), bool)
    loss = forced or linked.link.likelihood
    if learned.likelihood is not None:
        loss = learned.likelihood
    elif not (forced or (isinstance(loss, Logistic) and linked.columns.all())):
        return SQUARED, np.zeros(len(varies), bool)
    is_discrete = np.count_nonzero(loss.outside(values), axis=0) == 0  # So may a constant one be.
    is_discrete[varies] = linked.columns
    return loss, is_discrete


def _fit_zeros(
    learned: LearnedModel, columns: ColumnSummary, cells: Cells, is_discrete: Mask
) -> ZeroMass | None:
    """Learn from the held-out cells how to draw the columns that have many exact zeros."""
    if not (has_zeros := has_many_zeros(cells.observed_values) & ~is_discrete).any():
        return None
    cols = np.flatnonzero(columns.varies)[learned.folds.cols]
    both = learned.folds.units.inverse(
        np.array([learned.held_out.actual, learned.held_out.predicted])
    )
    return ZeroMass.fit(has_zeros, cols, *(columns.means[cols] + columns.scales[cols] * both))


def _calibrate(learned: LearnedModel, columns: ColumnSummary, relations: list[Rule]) -> Calibration:
    """Calibrate the model's variances on the held-out cells that no equation fixes."""
    folds = learned.folds
    cols = folds.cols
    distances = folds.at_held_out(
        np.broadcast_to(np.nansum(x.known.values**2, axis=1, keepdims=True), x.known.values.shape)
        for x in folds.folds
    )
    leverages = distances / columns.counts[columns.varies][cols]
    components = variance_components(learned.held_out.variances[:, 0], leverages)
    origins = folds.units.forward(learned.origins[cols])
    stretched = stretch(learned.held_out.actual, learned.held_out.predicted, origins)
    is_free = np.ones(len(cols), bool)
    equations = [x.logs if isinstance(x, Products) else x for x in relations if len(cols)]
    for sums in (each for each in equations if isinstance(each, Sums)):
        gaps = (columns.spread_over_all(fold.known.gaps) > 0 for fold in folds.folds)
        errors = folds.at_held_out(sums.rounding_errors(x)[:, columns.varies] for x in gaps)
        is_free &= np.isnan(errors) | ~np.isnan(errors[is_free]).any()
    held_out = replace(learned.held_out, actual=stretched).take(is_free)
    components, cols = components[is_free], cols[is_free]
    # Columns that stand in for another must not each explain their errors by their own scale.
    by_column = None if folds.is_panel else cols
    calibration = Calibration.fit(held_out, components, 1.0, by_column, folds.cells.width, True)
    return calibration.tested_on(components[:, 0], cols)
