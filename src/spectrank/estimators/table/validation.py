"""A table's folds, as each design sees them, and the scoring of models on their held-out cells."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ...checks import Floats, Integers, Mask
from ...errors import logger
from ...kernels.devices import device_namespace
from ...selection import WANTED_FOR_STACKING, Fold, HeldOut, table_folds
from ...solvers.options import FitOptions
from ...tables.frames import moments
from .candidates import PreparedRows, RowModel, designed
from .design.design import Design, DesignPlan
from .design.level_scores import CodedRows
from .linked import Link
from .weights import CellWeights, part

_GAP_FREE = 0.5  # Errors count for less in a column with no gaps, which only new rows may need.
_SHIFT = 0.2  # A fold that moves a column's mean by so many standard deviations has its own units.
_LEAST_COUNT = 0.1  # Of the mean count. It keeps a column's few cells from deciding everything.


class TableValidation:
    """A table's folds, on which models are scored so that every column counts alike.

    Attributes:
        table: The columns that models see, which are those of the `plan`'s design.
        width: How many of them, the first, are the table's own.
        training: For each fold, those columns with NaN at its held-out cells too.
        splits: Each fold's cells.
        numbers: If the cells to hide were given in `hidden`, each fold's position there.
        rows, cols: The positions of all the held-out cells, fold by fold.
        column_means: The record of predicting them by their column's mean, which is 0.
        distances: The sum of squares of what is left in each one's row.
        rival: The squared error there of any model from elsewhere, such as one in time.
        kind: How they were chosen, as in `TableFolds`.
    """

    def __init__(
        self,
        table: Floats,
        options: FitOptions,
        weights: CellWeights | None = None,
        levels: CodedRows | None = None,
        hidden: list[Mask] | None = None,
        rival: float = math.inf,
    ) -> None:
        self.rival = rival
        self.table, self.plan, self._levels = table, DesignPlan(), levels
        self.width, codes = table.shape[1], None if levels is None else levels.codes
        seen, xp = ~np.isnan(table), device_namespace(options.device)
        if hidden is None:
            self.splits, self.kind = table_folds(
                table, options.seed, WANTED_FOR_STACKING, levels is not None
            )
        else:
            self.numbers = np.flatnonzero([(cells & seen).any() for cells in hidden])
            self.splits = [
                Fold(seen & ~hidden[at], np.flatnonzero(seen & hidden[at])) for at in self.numbers
            ]
            shifts = (np.abs(moments(table, ~fold.train)[0]).max() for fold in self.splits)
            self.kind = "other columns" if max(shifts, default=0) > _SHIFT else "other rows"
        self.training, actual, self._units = list[PreparedRows](), [np.empty(0)], list[Floats]()
        distances, cell_units = [np.empty(0)], [np.empty((2, 0))]
        for train, cells in self.splits:
            units = np.repeat([[0.0], [1.0]], table.shape[1], axis=1)
            if self.kind == "other columns":  # Their hidden ends must not be in their units.
                means, scales = moments(table, ~train)
                units = np.array([means, np.where(scales > 0, scales, 1)])
            scaled = (table - units[0]) / units[1]
            known, asked = np.where(train, scaled, np.nan), np.array(np.divmod(cells, self.width))
            self.training.append(PreparedRows(known, xp, weights, codes, asked))
            distances.append(np.sum(scaled**2, axis=1, where=train)[cells // table.shape[1]])
            actual.append(scaled.take(cells))
            self._units.append(units)
            cell_units.append(units[:, cells % table.shape[1]])
        self._cell_units = np.hstack(cell_units)
        cells = np.concatenate([np.empty(0, int), *(fold.held_out for fold in self.splits)])
        self.rows, self.cols = np.divmod(cells, table.shape[1])
        counts, scales = seen.sum(axis=0), np.ones(table.shape[1])
        if self.splits:
            scales = (counts + _LEAST_COUNT * counts.mean()) ** -0.5
            scales /= math.sqrt(np.mean(scales[np.nonzero(seen)[1]] ** 2))
        if self.kind == "other rows":
            scales *= np.where(seen.all(axis=0), _GAP_FREE, 1)
        values, self.distances = np.concatenate(actual), np.concatenate(distances)
        own = None if weights is None else weights.relative.take(cells)
        self.column_means = HeldOut(values, np.zeros_like(values), None, scales[self.cols], own)
        self.weights = part(weights, (self.rows, self.cols))
        self._own_table, self._own_rows = table, self.training
        self._designs: list[Design | None] = [None] * len(self.splits)

    def under(self, plan: DesignPlan) -> "TableValidation":
        """Return the same folds for models that see the columns of the design in `plan`."""
        twin = copy(self)
        twin.plan, twin.table = plan, plan.fit(self._own_table, self._levels)[1]
        twin.training, twin._designs = [], []
        for rows, (means, scales) in zip(self._own_rows, self._units, strict=True):
            origins = None if plan.origins is None else (plan.origins - means) / scales
            design, columns = plan._replace(origins=origins).fit(rows.table, self._levels)
            twin._designs.append(design)
            twin.training.append(rows.holding(columns) if design else rows)
        return twin

    def in_fold_units(self, limits: Floats) -> Floats:
        """Return the columns' `limits`, of shape (..., columns), at each held-out cell."""
        means, scales = self._cell_units
        return (limits[..., self.cols] - means) / scales

    def in_table_units(self, held_out: HeldOut, variances: Floats) -> HeldOut:
        """Return a record of the held-out cells and their `variances` in the table's units."""
        means, scales = self._cell_units
        actual, predicted = means + scales * np.array([held_out.actual, held_out.predicted])
        return HeldOut(actual, predicted, (scales**2 * variances)[:, None])

    def first_alone(self) -> "TableValidation":
        """Return the validation on the first fold, as far as `scored` needs it."""
        twin, first = copy(self), slice(len(self.splits[0].held_out))
        twin.splits, twin.training = self.splits[:1], self.training[:1]
        twin._own_rows, twin._designs = self._own_rows[:1], self._designs[:1]
        twin._units = self._units[:1]
        scales = np.broadcast_to(self.column_means.scales, len(self.cols))[first]
        twin.column_means = replace(self.column_means.take(first), scales=scales)
        return twin

    def link_of(self, link: Link, fold: int) -> Link:
        """Return `link` for the columns as one fold has them, which may be in units of its own."""
        means, scales = self._units[fold]
        return replace(link, means=link.means + link.scales * means, scales=link.scales * scales)

    def at_held_out(self, answers: Iterable[Any]) -> Any:
        """Return the held-out cells of arrays (..., rows, columns), one from each fold."""
        pairs = zip(answers, self.splits, strict=True)
        return np.hstack([x.reshape(*x.shape[:-2], -1)[..., fold.held_out] for x, fold in pairs])

    def in_own_units(self, link: Link, predicted: Floats) -> HeldOut:
        """Return the record of some predictions, in the units from before `link` standardised."""
        means, scales = self._cell_units
        actual, predicted = (
            link.means[self.cols] + link.scales[self.cols] * (means + scales * x)
            for x in (self.column_means.actual, predicted)
        )
        weights = None if self.weights is None else self.weights.given
        return HeldOut(np.clip(actual, *link.likelihood.support), predicted, weights=weights)

    def first_rows(self, table: Floats, most: int) -> tuple[Floats, Integers, Integers]:
        """Return some rows of `table` as the first fold has them, and their held-out cells.

        Those are the first held-out cells, as positions among the rows that are returned. Last come
        the rows' own positions.
        """
        train, cells = self.splits[0]
        rows, places = np.unique(self.rows[: min(most, len(cells))], return_inverse=True)
        positions = places * table.shape[1] + self.cols[: len(places)]
        return np.where(train[rows], table[rows], np.nan), positions, rows

    def scored(self, models: Sequence[RowModel]) -> HeldOut:
        """Return the held-out predictions of one model from each fold."""
        models = list(map(designed, self._designs, models))
        pairs = zip(models, self._own_rows, strict=True)
        answers = (model.conditional_moments(rows, True) for model, rows in pairs)
        means, variances = self.at_held_out(answers)
        held_out = replace(self.column_means, predicted=means, variances=variances[:, None])
        logger.info("trying %s: held-out RMSE %.4g", models[0].name, math.sqrt(held_out.mse))
        return held_out
