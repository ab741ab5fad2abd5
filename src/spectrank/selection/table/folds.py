"""A table's folds, as each design sees them, and the scoring of models on their held-out cells."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...distributions.marginal import Standardisation
from ...errors import logger
from ...models.model import Model
from ...tables.cells import Cells
from ...tables.groups import Groups
from ..holdout import Fold, count_wanted_for_stacking, table_folds
from ..scores import HeldOut
from .design import Design, Wrap

_GAP_FREE = 0.5  # Errors count for less in a column with no gaps, which only new rows may need.
_SHIFT = 0.2  # A fold that moves a column's mean by so many standard deviations has its own units.
_LEAST_COUNT = 0.1  # Of the mean count. It keeps a column's few cells from deciding everything.


class GivenFolds(NamedTuple):
    """The cells that each fold is to hide, all of them in the `rows` that trials may take."""

    rows: Mask
    hidden: list[Mask]

    def take(self, rows: Any, columns: Any = np.s_[:]) -> "GivenFolds":
        """Return the folds of a part of the table."""
        hidden = [each[rows][:, columns] for each in self.hidden]
        return GivenFolds(self.rows[rows], hidden)


class TableFold(NamedTuple):
    """One fold of a table.

    Attributes:
        number: Its place among any folds that were given.
        held_out: The flat positions of the cells that it hides.
        units: The map from the table's units to the fold's.
        known: The table without those cells, in these units.
        tested: Those of its rows that a model needs for the held-out cells, which are `asked`.
        training: `known` under a design, for a model that `wrap` then makes one of `known`.
    """

    number: int
    held_out: Integers
    units: Standardisation
    known: Cells
    tested: Cells
    training: Cells
    wrap: Wrap

    def predict(self, model: Model) -> Floats:
        """Return the means and the variances of the held-out cells, along a first axis."""
        assert self.tested.asked is not None
        rows, cols = self.tested.asked
        return model.moments(self.tested)[:2, rows, cols]


@dataclass(frozen=True, eq=False)
class FoldedTable:
    """Standardised `cells` and their `folds`, on which every column counts alike in a score.

    Arrays for the held-out cells go fold by fold, each in its fold's units.

    Attributes:
        kind: How the cells were chosen, as in `TableFolds`.
        design: What the models are fitted to.
    """

    cells: Cells
    folds: list[TableFold]
    kind: str
    design: Design = field(default_factory=Design)

    @classmethod
    def split(cls, cells: Cells, seed: int, given: GivenFolds | None = None) -> "FoldedTable":
        """Hold out cells like the gaps, or else those `given`. A drawn value is never held out."""
        seen = ~cells.gaps
        if given is None:
            table = cells.values
            if cells.skipped is not None:  # As values, they lend the folds no pattern of gaps.
                table = np.where(cells.skipped, 0, table)
            has_more = bool(cells.categories) or cells.groups is not None
            splits, kind = table_folds(table, seed, count_wanted_for_stacking(seen), has_more)
        else:
            splits = [
                Fold(seen & ~hidden, np.flatnonzero(seen & hidden)) for hidden in given.hidden
            ]
            means = (Standardisation.fit(cells.hide(x).values).means for x in given.hidden)
            is_shifted = any(np.abs(each).max(initial=0) > _SHIFT for each in means)
            kind = "other columns" if is_shifted else "other rows"
        folds = []
        for number, (train, grouped) in enumerate(_hide_by_cluster(cells, splits)):
            hidden = seen & ~train if cells.drawn is None else seen & ~train & ~cells.drawn
            if hidden.any():
                folds.append(_make_fold(number, grouped, hidden, kind == "other columns"))
        return cls(cells, folds, kind)

    def under(self, design: Design) -> "FoldedTable":
        """Return the same folds for models that see the columns of a `design`."""
        folds = []
        for fold in self.folds:
            origins = None if design.origins is None else fold.units.forward(design.origins)
            wrap, training = Design(origins, design.coding).fit(fold.known)
            folds.append(fold._replace(training=training, wrap=wrap))
        return replace(self, folds=folds, design=design)

    def first_alone(self) -> "FoldedTable":
        """Return the table with only its first fold, for a quick look."""
        return replace(self, folds=self.folds[:1])

    @cached_property
    def designed(self) -> Floats:
        """These are the design's columns for all the cells."""
        return self.design.fit(self.cells)[1].values

    @property
    def training(self) -> list[Cells]:
        """These are what a model is fitted to in each fold."""
        return [fold.training for fold in self.folds]

    @property
    def is_panel(self) -> bool:
        """This says whether held-out cells stand in for other columns' gaps, as in a panel."""
        return self.kind == "other columns"

    @cached_property
    def _positions(self) -> Integers:
        return np.concatenate([np.empty(0, int), *(fold.held_out for fold in self.folds)])

    @cached_property
    def rows(self) -> Integers:
        """These are the rows of the held-out cells."""
        return self._positions // max(self.cells.width, 1)

    @cached_property
    def cols(self) -> Integers:
        """These are their columns."""
        return self._positions % max(self.cells.width, 1)

    @cached_property
    def units(self) -> Standardisation:
        """This maps a vector for the held-out cells from the table's units to their folds'."""
        shape = self.cells.values.shape
        means = self.at_held_out(np.broadcast_to(x.units.means, shape) for x in self.folds)
        scales = self.at_held_out(np.broadcast_to(x.units.units, shape) for x in self.folds)
        return Standardisation(means, scales)

    @cached_property
    def column_means(self) -> HeldOut:
        """This is the record of predicting each held-out cell by its column's mean, which is 0."""
        seen = ~self.cells.gaps
        counts = seen.sum(axis=0)
        scales = np.ones(len(counts))
        if self.folds:
            scales = (counts + _LEAST_COUNT * counts.mean()) ** -0.5
            scales /= math.sqrt(np.average(scales**2, weights=counts))
        if self.kind == "other rows":
            scales *= np.where(seen.all(axis=0), _GAP_FREE, 1)
        actual = self.units.forward(self.cells.values[self.rows, self.cols])
        weights = self.cells.weights
        relative = None if weights is None else weights.relative[self.rows, self.cols]
        return HeldOut(actual, np.zeros(len(actual)), None, scales[self.cols], relative)

    def at_held_out(self, answers: Iterable[Any]) -> Any:
        """Return the held-out cells of arrays (..., rows, columns), one from each fold."""
        pairs = zip(answers, self.folds, strict=True)
        found = [x[(..., *np.divmod(fold.held_out, self.cells.width))] for x, fold in pairs]
        return np.hstack(found) if found else np.empty(0)

    def score(self, models: Sequence[Model]) -> HeldOut:
        """Return the held-out predictions of one model of the design from each fold."""
        wrapped = [fold.wrap(model) for fold, model in zip(self.folds, models, strict=True)]
        pairs = zip(wrapped, self.folds, strict=True)
        held_out = self.record(np.hstack([fold.predict(model) for model, fold in pairs]))
        logger.info("trying %s: held-out RMSE %.4g", wrapped[0].name, math.sqrt(held_out.mse))
        return held_out

    def column_errors(self, held_out: HeldOut) -> Floats:
        """Return the mean squared error in each column, or 0 if it has no held-out cell."""
        width = self.cells.width
        counts = np.maximum(np.bincount(self.cols, minlength=width), 1)
        return np.bincount(self.cols, held_out.squared_errors, width) / counts

    def record(self, moments: Floats) -> HeldOut:
        """Return the record of these means and variances for the held-out cells."""
        return replace(self.column_means, predicted=moments[0], variances=moments[1, :, None])


def _hide_by_cluster(cells: Cells, splits: list[Fold]) -> Iterator[tuple[Mask, Cells]]:
    """Yield each split's training cells, and the table with the clusters that its rows then have.

    Any other of a cluster's rows would give away a constant column, so it is hidden in them all.
    But a row whose id is itself hidden is on its own, as one with a gap there is.
    """
    if cells.groups is None:
        yield from ((split.train, cells) for split in splits)
        return
    groups = Groups(cells.groups)
    is_constant = groups.find_constant(cells.observed_values)
    has_company = groups.sizes[groups.places] > 1
    is_id = is_constant & cells.gaps.any(axis=0) & ~cells.gaps[has_company].any(axis=0)
    leaders = groups.find_leaders(~cells.gaps), np.arange(cells.width)
    for train, _ in splits:
        own = np.where(
            (~train & is_id).any(axis=1), len(groups) + np.arange(len(cells)), groups.places
        )
        yield np.where(is_constant & ~is_id, train[leaders], train), replace(cells, groups=own)


def _make_fold(number: int, cells: Cells, hidden: Mask, has_own_units: bool) -> TableFold:
    """Hide some cells. If they are the ends of columns, those must not be in the columns' units."""
    known = cells.hide(hidden)
    units = Standardisation(np.zeros(cells.width), np.ones(cells.width))
    if has_own_units:
        units = Standardisation.fit(known.values)
    known = known.with_values(units.forward(known.values))
    rows = hidden.any(axis=1) | (cells.groups is not None)
    tested = replace(known.take(rows), asked=np.array(np.nonzero(hidden[rows])))
    return TableFold(number, np.flatnonzero(hidden), units, known, tested, known, lambda x: x)
