"""The fit to a table's numbers under a penalty or a mirror map, which an estimator tunes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...checks import Integers
from ...imputing.columns import ColumnSummary
from ...imputing.finding import find_relations
from ...imputing.fitting import FitSettings, NumberFit
from ...imputing.number_model import NumberModel
from ...kernels.linalg import svd
from ...losses import SQUARED, Likelihood, Loss
from ...lowrank import LowRank
from ...models.categories.level_scores import LevelCoding
from ...models.linked import Link, LinkedRidge
from ...models.model import Model
from ...models.row_ridge import RowRidge, count_components
from ...operators import Entries
from ...operators.terms.observed import InMemory
from ...result import Result
from ...rules.bounds import Bounds
from ...rules.floors import Floors
from ...rules.rule import Rule
from ...selection import NOTHING_HELD_OUT, Calibration, Fold, HeldOut, table_folds
from ...selection.likelihoods import dispersion_under
from ...selection.table.design import Design
from ...solvers.options import FitOptions
from ...spectra import MirrorMap, Penalty
from ...tables.cells import Cells
from ...tables.kinds import Number
from ..log.biases import Biases
from ..log.residual import EntriesUnderLoss
from ..penalised.measured import Measured, Measurements

_BY_COLUMN = 1e9, 0.5  # The shrinkage of a fold's biases, which leaves only the columns'.


class Solution(NamedTuple):
    """A tuned `penalty`'s `result`, its estimate before any refit, and its held-out cells."""

    penalty: Penalty | MirrorMap
    result: Result
    shrunk: LowRank
    held_out: HeldOut

    def as_ridge(self, data: Measured) -> RowRidge:
        """Return it in the form that fills any row."""
        rmse = self.held_out.rmse
        return RowRidge.of(self.shrunk, self.result, self.penalty, lambda: data.arrays[1], rmse)


Solve = Callable[[Measured], Solution]


def fit_penalised(cells: Cells, settings: FitSettings, solve: Solve) -> NumberFit:
    """Fit the standardised columns, or under a likelihood the values on the scale of its link.

    A named penalty is the whole model, and sees the numbers alone. One that only serves a
    loss such as Huber's has the help of the categories and the rules, as the default does.
    """
    columns = ColumnSummary.of(cells.values, cells.drawn)
    loss = settings.loss or SQUARED
    kept = cells.hide(~cells.gaps & ~columns.varies) if columns.varies.any() else cells
    if isinstance(loss, Likelihood):
        model, calibration, solution = _fit_on_link(kept, columns, loss, settings.options, solve)
    else:
        scaled = kept.with_values(columns.forward(kept.values))
        coding = None if settings.is_bare else LevelCoding(scaled) or None
        model, calibration, solution = _fit_standardised(
            scaled, columns, Design(None, coding), loss, settings.options, solve
        )
    relations = []
    if settings.seeks_rules and not settings.is_bare:
        relations = find_relations(model, columns, cells, settings.periods)
    kinds = [kind or Number() for kind in settings.declared]
    is_discrete = np.full(cells.width, isinstance(loss, Likelihood))
    rules: list[Rule] = [Floors.of_kinds(kinds, columns.least), Bounds()]
    rules = [rule for rule in rules if rule]
    numbers = NumberModel(columns, kinds, model, calibration, np.nan, loss, is_discrete, rules)
    result = replace(
        solution.result, estimate=_first_columns(solution.result.estimate, cells.width)
    )
    return NumberFit(numbers, relations, result, solution.held_out.rmse)


def _first_columns(estimate: LowRank, count: int) -> LowRank:
    """Return an estimate without the columns of any scores for levels."""
    if estimate.shape[1] == count:
        return estimate
    if not estimate.rank:
        return LowRank.zeros((estimate.shape[0], count))
    rotation, s, Vt = svd(estimate.s[:, None] * estimate.Vt[:, :count])
    return LowRank(estimate.U @ rotation, s, Vt)


def _fit_standardised(
    cells: Cells,
    columns: ColumnSummary,
    design: Design,
    loss: Loss,
    options: FitOptions,
    solve: Solve,
) -> tuple[Model, Calibration, Solution]:
    """Fit a `design` of all the standardised columns. Only observed numbers are held out."""
    wrap, designed = design.fit(cells)
    seen = ~designed.gaps
    splits, kind = table_folds(cells.values, options.seed, has_categories=bool(design.coding))
    is_observed = ~np.isnan(cells.observed_values)
    scores = [(0, 0), (0, designed.width - cells.width)]
    hidden = [np.pad(is_observed & ~fold.train, scores) for fold in splits]
    folds = [Fold(seen & ~each, np.flatnonzero(each)) for each in hidden if each.any()]
    masks = [fold.train[seen] for fold in folds]
    weights = None if designed.weights is None else designed.weights.relative[seen]
    values = designed.values[seen]
    data = Measurements(Entries.from_mask(seen), values, masks, loss=loss, weights=weights)
    solution = solve(data)
    counts: list[Integers] = [np.empty(0, int)]
    cols: list[Integers] = [np.empty(0, int)]
    among_varying = np.maximum(np.cumsum(columns.varies) - 1, 0)
    for fold in folds:
        rows, held_out_cols = np.divmod(fold.held_out, designed.width)
        counts.append(fold.train.sum(axis=1)[rows])
        cols.append(among_varying[held_out_cols])
    components = count_components(np.concatenate(counts))
    by_column = None if kind == "other columns" else np.concatenate(cols)
    width = int(columns.varies.sum()) or 1
    calibration = Calibration.fit(solution.held_out, components, 1.0, by_column, width, skewed=True)
    ridge = solution.as_ridge(data)
    basis = ridge.basis[np.pad(columns.varies, scores[1], constant_values=True)]
    return wrap(replace(ridge, basis=basis, loss=loss)), calibration, solution


def _fit_on_link(
    cells: Cells, columns: ColumnSummary, loss: Likelihood, options: FitOptions, solve: Solve
) -> tuple[Model, Calibration, Solution]:
    """Fit beside the link of each column's mean. The likelihood itself gives the intervals."""
    seen = ~cells.gaps
    varies = columns.varies
    weights = None if cells.weights is None else cells.weights.given[seen]
    entries = InMemory(Entries.from_mask(seen), cells.values[seen], weights)
    offsets = loss.link(loss.interior(columns.means))
    biases = Biases(0.0, np.zeros(len(cells)), offsets, _BY_COLUMN)
    data = EntriesUnderLoss(entries, loss, biases, options)
    solution = solve(data)
    offsets = offsets + data.biases_at(solution.result.estimate).mean
    dispersion = dispersion_under(loss, solution.held_out)
    link = Link(loss, columns.means[varies], columns.scales[varies], dispersion)
    ridge = solution.as_ridge(data)
    model = LinkedRidge(link, offsets[varies], replace(ridge, basis=ridge.basis[varies]))
    unused = Calibration.fit(NOTHING_HELD_OUT, np.empty((0, 2)), columns=int(varies.sum()) or 1)
    return model, unused, solution
