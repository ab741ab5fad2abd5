"""The routes from a table's numbers to its model: learned or penalised, less any suspects."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...errors import collected_warnings, warn
from ...kernels.threads import serial_blas
from ...losses import SQUARED, Likelihood, Logistic, Loss, Poisson
from ...operators import Entries
from ...operators.terms.observed import InMemory
from ...selection import NOTHING_HELD_OUT, Calibration, table_folds
from ...selection.copies import copied_rows
from ...selection.likelihoods import columns_like_counts, likeliest_dispersion, possible_likelihood
from ...solvers.options import FitOptions
from ...tables.amounts import Amounts
from ...tables.frames import Table, moments
from ...tables.kinds import Number
from ...tables.limits import GapLimits
from ..base import LEARNED, SpectralEstimator
from ..log.biases import Biases
from ..log.residual import EntriesUnderLoss
from ..penalised.measured import Measurements
from ..penalised.row_ridge import RowRidge, count_components
from .categories.model import Categories
from .constraints.censoring import Censoring
from .constraints.extent import Extent
from .constraints.finding_sums import found_relations
from .constraints.memory import FittedLimits
from .design.level_scores import CodedRows
from .learning import GivenFolds, RowPredictions, TrainingTable, learn_table, principal_part
from .linked import Link, LinkedFactors, LinkedRidge
from .model import TableModel
from .rows import TableRows
from .screening import looks_contaminated
from .summary import ColumnSummary
from .suspecting import EventFinder, Inquiry, without
from .weights import CellWeights, FittedWeights, part

_BY_COLUMN = 1e9, 0.5  # The shrinkage of a fold's biases, which leaves only the columns'.


class FittedTable(NamedTuple):
    """A table's model, with what the fit happened to learn of the table itself.

    `filled` is what the model's own `filled` gives for the rows less their suspects.
    """

    model: TableModel
    filled: Floats | None
    rows: TableRows
    """These are the rows that were fitted, with any limited cells drawn."""
    by_row: RowPredictions | None = None
    """These are the predictions of any given folds."""
    is_suspicious: bool = False


class TableEstimation(SpectralEstimator):
    """The methods of `TableImputer` that fit its table."""

    def _fitted(
        self,
        table: Table,
        weights: Floats | None,
        limits: GapLimits | None,
        bounds: Floats,
        folds: GivenFolds | None = None,
    ) -> FittedTable:
        """Fit the numbers. Those beyond a limit are drawn first, and then count as observed."""
        numbers = table.numbers if weights is None else np.where(weights > 0, table.numbers, np.nan)
        rows, options = TableRows.of(numbers, table.codes, bounds, None, limits), self._options()
        censoring = fitted_limits = None
        if rows.limits is not None:
            fitted_limits = FittedLimits.of(table.numbers, rows.limits)
            censoring = self._censoring(table, rows, options.seed)
        if censoring is not None:
            cells, levels = censoring.predicted(rows, np.random.default_rng(options.seed))
            rows = rows.with_values(cells.cells, cells.quantiles(levels))
        if rows.numbers.size and rows.gaps.all():
            raise ValueError("there are no observations: every numeric cell is a gap")
        fit = self._fit_without_suspects(
            table, TableRows.of(rows.numbers, rows.codes, bounds), weights, options, folds
        )
        model = replace(fit.model, limits=fitted_limits, censoring=censoring)
        return fit._replace(model=model, filled=None if fitted_limits else fit.filled)

    def _event_finder(self, table: Table) -> EventFinder | None:
        """Return what tells events from errors, if the table's rows have an order."""
        return None

    def _inquiry(self, table: Table, numbers: Floats) -> Inquiry | None:
        """Begin the search for suspects, if any, in some `numbers` that stand for the table's."""
        if not (self._seeks_suspects and numbers.size):
            return None
        return Inquiry(numbers, table.codes, ~np.isnan(table.numbers), self._event_finder(table))

    def _censoring(self, table: Table, rows: TableRows, seed: int) -> Censoring | None:
        fingerprint, kinds = Censoring.fingerprint_of(rows.numbers), list(table.categories.values())
        if inquiry := self._inquiry(table, rows.numbers):
            rows = replace(rows, numbers=without(rows.numbers, inquiry.found.left_out))
        return Censoring.fit(rows, kinds, table.declared, fingerprint, seed)

    def _fit_without_suspects(
        self,
        table: Table,
        rows: TableRows,
        weights: Floats | None,
        options: FitOptions,
        folds: GivenFolds | None,
    ) -> FittedTable:
        """Fit `rows` that stand for the table's, and again without any gross errors they show."""
        numbers, inquiry = rows.numbers, self._inquiry(table, rows.numbers)
        kept = without(numbers, inquiry.found.left_out) if inquiry else numbers
        judged = inquiry.judged if inquiry else np.zeros(1, bool)
        fitted_weights = None
        if weights is not None:
            scales = moments(kept, np.isnan(kept))[1]
            fitted_weights = FittedWeights.of(table.numbers, weights, scales)
            rows = replace(rows, weights=fitted_weights(weights))
        rows = replace(rows, numbers=kept)
        fit = None
        with collected_warnings() as caught:  # They wait, since this fit may be replaced.
            if not (self._must_be_robust and judged.any()):
                fit = self._estimated(table, rows, judged, options, folds)
        if inquiry and (fit is None or fit.is_suspicious):
            tried = 0 if folds is None else int(folds.rows.sum()) + 1
            with serial_blas():
                if inquiry.search(rows.weights, options, tried):
                    rows = replace(rows, numbers=without(numbers, inquiry.found.left_out))
                    fit = None
        if fit is None:
            fit = self._estimated(table, rows, np.zeros_like(judged), options, folds)
            caught = []
        for message, category in caught:
            warn(message, category)
        model = replace(fit.model, weights=fitted_weights)
        if inquiry and (inquiry.found.suspects.any() or inquiry.found.events.any()):
            model = replace(model, screen=inquiry.screen)
            suspects = inquiry.found.suspects
            is_extreme = inquiry.screen.implausible(numbers)
            model = model.with_suspects(rows, numbers, suspects, is_extreme)
        return fit._replace(model=model)

    def _estimated(
        self,
        table: Table,
        rows: TableRows,
        judged: Mask,
        options: FitOptions,
        folds: GivenFolds | None,
    ) -> FittedTable:
        """Fit, and say whether the `judged` columns look as if they hold gross errors."""
        numbers, weights, categories = rows.numbers, rows.weights, Categories.of(table.categories)
        learns, loss = self._learns() or not numbers.size, self._forced_loss
        columns = ColumnSummary.of(numbers, find_limits=learns)
        if not learns:
            columns = replace(columns, kinds=[kind or Number() for kind in table.declared])
            model = self._penalised(columns, numbers, weights, loss or SQUARED, options)
            return FittedTable(replace(model, categories=categories), None, rows)
        varies, seen = columns.scales > 0, ~np.isnan(numbers)
        likelihood = loss if isinstance(loss, Likelihood) else None
        if loss is None and folds is None and np.array_equal(columns.whole, varies):
            likelihood = _possible(numbers[:, varies])
        units = columns.means[varies], columns.scales[varies]
        link = Link(likelihood, *units) if likelihood else None
        used = has_values = np.count_nonzero(seen & varies, axis=1) > 0
        if folds is None:  # In time order, rows that are equal are still different times.
            used = used & ~copied_rows(numbers, rows.codes)
        cells = np.ix_(used, varies)
        own = part(weights, cells)
        if own and np.allclose(own.given if link else own.relative, 1, rtol=1e-12, atol=0):
            own, rows = None, replace(rows, weights=None)
        amounts = Amounts.of(numbers, table.declared)
        extent = Extent.of(numbers, table.declared)
        limits = np.maximum(columns.limits, [np.where(extent.is_unsigned, 0, -np.inf)])
        training = TrainingTable(
            columns.standardised(numbers)[cells],
            columns.standardised(limits)[:, varies],
            columns.counts[varies],
            amounts.take(varies)._replace(origins=columns.standardised(amounts.origins)[varies]),
            own,
            CodedRows(rows.codes[used], categories.kinds) if categories.kinds else None,
            folds and folds.take(used, varies),
        )
        with serial_blas():
            fit = learn_table(training, options, link, loss is not None)
            del training  # It is as large as the table.
            is_guarded = np.zeros(len(varies), bool)
            is_guarded[varies] = ~np.isnan(fit.ensemble.origins)
            columns = replace(columns, kinds=amounts.settled(is_guarded))
            if fit.ensemble.is_linked:
                chosen = fit.ensemble.candidates[0][0]
                assert isinstance(chosen, LinkedFactors)
                loss = chosen.link.likelihood
            elif (
                isinstance(likelihood, Logistic)
                and numbers[seen].max() <= 1
                and numbers[seen].min() >= 0
            ):
                loss = likelihood
            calibration = Calibration.fit(NOTHING_HELD_OUT, np.empty((0, 2)))
            model = TableModel(
                columns,
                fit.ensemble,
                calibration,
                loss or SQUARED,
                categories=categories,
                extent=extent,
            )
            filled, drawn = model.filled(rows), seen & np.isnan(table.numbers)
            relations = found_relations(without(numbers, drawn), filled, columns.scales)
            calibration = fit.errors.calibration(
                partial(relations.determined, varies) if relations else None
            )
            model = replace(model, calibration=calibration, relations=relations)
            scaled = columns.standardised(filled)
            estimate = principal_part(fit, scaled, has_values, varies)
            scaled = scaled if used.all() and varies.all() else scaled[cells]
            is_suspicious = (
                model.loss == SQUARED
                and bool((judged & varies).any())
                and looks_contaminated(
                    scaled, (seen & judged)[cells], fit.standardised_errors(), fit.cols, own
                )
            )
        self._record(LEARNED, self.max_rank, replace(fit.result, estimate=estimate), fit.held_out)
        by_row = fit.row_predictions(np.flatnonzero(used)) if folds else None
        return FittedTable(model, filled, rows, by_row, is_suspicious)

    def _penalised(
        self,
        columns: ColumnSummary,
        numbers: Floats,
        weights: CellWeights | None,
        loss: Loss,
        options: FitOptions,
    ) -> TableModel:
        varies, table = columns.scales > 0, columns.standardised(numbers)
        seen = ~np.isnan(table) & (varies | ~varies.any())
        if isinstance(loss, Likelihood):
            return self._linked(columns, np.where(seen, numbers, np.nan), weights, loss, options)
        folds, kind = table_folds(np.where(seen, table, np.nan), options.seed)
        masks, own = (
            [fold.train[seen] for fold in folds],
            None if weights is None else weights.relative[seen],
        )
        data = Measurements(Entries.from_mask(seen), table[seen], masks, loss=loss, weights=own)
        shrunk, held_out = self._fit_penalised(data, options)
        ridge = RowRidge.of(shrunk, self.result_, self.penalty_, data, self.validation_rmse_)
        counts, cols, width = [np.empty(0, int)], [np.empty(0, int)], table.shape[1]
        for fold in folds:
            counts.append(fold.train.sum(axis=1)[fold.held_out // width])
            cols.append(np.maximum(np.cumsum(varies) - 1, 0)[fold.held_out % width])
        components, count = count_components(np.concatenate(counts)), int(varies.sum()) or 1
        by_column = None if kind == "other columns" else np.concatenate(cols)
        calibration = Calibration.fit(held_out, components, 1.0, by_column, count, skewed=True)
        ridge = replace(ridge, basis=ridge.basis[varies], loss=loss)
        return TableModel(columns, ridge, calibration, loss)

    def _linked(
        self,
        columns: ColumnSummary,
        numbers: Floats,
        weights: CellWeights | None,
        loss: Likelihood,
        options: FitOptions,
    ) -> TableModel:
        """Fit a penalty on the scale of the link, beside the link of each column's mean."""
        seen, varies, high = ~np.isnan(numbers), columns.scales > 0, loss.support[1]
        entries = InMemory(
            Entries.from_mask(seen), numbers[seen], None if weights is None else weights.given[seen]
        )
        offsets = loss.link(loss.interior(columns.means))
        data = EntriesUnderLoss(
            entries, loss, Biases(0.0, np.zeros(len(seen)), offsets, _BY_COLUMN), options
        )
        shrunk, held_out = self._fit_penalised(data, options)
        ridge = RowRidge.of(shrunk, self.result_, self.penalty_, data, self.validation_rmse_)
        offsets = offsets + data.biases_at(self.result_.estimate).mean
        dispersion = likeliest_dispersion(held_out) if math.isinf(high) else 0.0
        link = Link(loss, columns.means[varies], columns.scales[varies], dispersion)
        model = LinkedRidge(link, offsets[varies], replace(ridge, basis=ridge.basis[varies]))
        unused = Calibration.fit(NOTHING_HELD_OUT, np.empty((0, 2)), columns=int(varies.sum()) or 1)
        return TableModel(columns, model, unused, loss)


def _possible(numbers: Floats) -> Likelihood | None:
    if not len(values := numbers[~np.isnan(numbers)]):
        return None
    found = possible_likelihood(lambda function: function(values), values.min(), values.max())
    return None if found == Poisson() and not columns_like_counts(numbers) else found
