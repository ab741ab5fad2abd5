"""A fitted log, by position: predictions, intervals, rankings and new rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...checks import Floats, Integers
from ...distributions.discrete import discrete_intervals
from ...distributions.predictive import Calibrated
from ...kernels.arrays import Namespace, to_device
from ...kernels.linalg import eigh, inner
from ...kernels.sparse import CompressedRows
from ...losses import SQUARED, Likelihood, Loss
from ...lowrank import LowRank
from ...models.row_ridge import RowRidge, count_components
from ...operators.terms.misfit import Misfit
from ...operators.terms.observed import EntryGroup
from ...selection import Calibration
from ...selection.suspects import Suspects
from ...selection.weights import WeightUnits
from ...solvers.learned.posterior import Posterior
from ...solvers.learned.sites import Sites
from ...storage.records import stored
from ...tables.ids import Vocabulary
from .axis import ANY_GROUP, Axis, apart
from .factor_posterior import FactorPosterior
from .features import Encoding
from .ranking import Candidates, Ranked, top
from .seen import SeenCells

_BIAS_STEPS = 50  # Of reweighting, for one number.


@stored(
    "completion_model",
    "mean unit rows cols seen limits bias_shrinkage inference calibration row_encoding "
    "loss dispersion weight_units suspects",
)
@dataclass(frozen=True, eq=False)
class CompletionModel:
    """A fitted log, in which a cell is the mean, plus two biases, plus the product of two factors.

    Attributes:
        unit: The size, in the data's units, of one unit of `inference` and `calibration`.
        rows, cols: Each id's factors and bias, in the data's units.
        limits: The support limits of the values, which no prediction passes, or infinities.
        bias_shrinkage: The ridge weight on a new row's bias, if that is fitted before its factors.
        inference: What gives the variances and the factors of new rows.
        row_encoding: How new rows' side features become numbers.
        loss: It gives the mean of a value from the sum above, which is on the scale of its link.
        dispersion: For counts, their variance beyond Poisson's over their squared mean.
        weight_units: How new rows' weights become those of `inference`.
    """

    mean: float
    unit: float
    rows: Axis
    cols: Axis
    seen: SeenCells
    limits: tuple[float, float]
    bias_shrinkage: float
    inference: FactorPosterior | RowRidge
    calibration: Calibration
    row_encoding: Encoding
    loss: Loss = SQUARED
    dispersion: float = 0.0
    weight_units: WeightUnits = field(default_factory=WeightUnits)
    suspects: Suspects = field(default_factory=Suspects.none)

    def links(self, rows: Integers, cols: Integers) -> Floats:
        """Return some cells on the scale of the link, as if all the ids were connected."""
        products = np.vecdot(self.rows.factors[rows], self.cols.factors[cols])
        return products + self.mean + self.rows.biases[rows] + self.cols.biases[cols]

    def values(self, rows: Integers, cols: Integers) -> Floats:
        left, right = self.rows.factors, self.cols.factors
        product = LowRank(left, np.ones(left.shape[1]), right.T)
        values = product.at(rows % len(left), cols % len(right))
        values[apart(self.rows.groups[rows], self.cols.groups[cols])] = 0
        values = values + self.mean + self.rows.biases[rows] + self.cols.biases[cols]
        if isinstance(self.loss, Likelihood) and isinstance(self.inference, FactorPosterior):
            return self.loss.posterior_mean(values, self._components(rows, cols)[:, 0])
        return np.clip(self.loss.mean(values), *self.limits)

    def _components(self, rows: Integers, cols: Integers) -> Floats:
        # Across two groups, a row says no more of a cell than an unseen one would.
        rows = np.where(apart(self.rows.groups[rows], self.cols.groups[cols]), -1, rows)
        if isinstance(self.inference, RowRidge):
            return count_components(self.rows.counts[rows], self.cols.counts[cols])
        return self.inference.variance_components(rows, cols)

    def intervals(self, rows: Integers, cols: Integers, centres: Floats, level: float) -> Floats:
        """Return the low and the high ends, of shape (2, cells), around the predictions."""
        components = self._components(rows, cols)
        if isinstance(self.loss, Likelihood):
            variances = 0.0 if isinstance(self.inference, RowRidge) else components[:, 0]
            return np.stack(
                discrete_intervals(self.loss, centres, self.dispersion, variances, level)
            )

        def half_widths(level: float) -> Floats:
            return self.unit * self.calibration.half_widths(components, level)

        return np.clip(Calibrated(centres, half_widths).quantiles(level), *self.limits)

    @property
    def vocabularies(self) -> tuple[Vocabulary, Vocabulary]:
        return self.rows.vocabulary, self.cols.vocabulary

    def for_pairs(self) -> "CompletionModel":
        """Return a copy without what a prediction does not use."""
        return replace(self, seen=SeenCells(np.empty(0, int), np.empty(0, int)))

    @cached_property
    def every_column(self) -> Candidates:
        return Candidates.of(np.arange(count := len(self.cols.biases) - 1), count)

    @cached_property
    def _across(self) -> Floats:
        """This is each column's factors and then its bias, of shape (rank + 1, columns)."""
        return np.vstack([self.cols.factors.T, self.cols.biases])[:, :-1].copy()

    @cached_property
    def _is_connected(self) -> bool:
        return len(np.setdiff1d(self.cols.groups, [ANY_GROUP])) < 2

    def best_columns(
        self, rows: Integers, among: Candidates, n: int, seen: SeenCells | None, xp: Namespace
    ) -> Ranked:
        """Return each row's `n` best columns but those `seen`, ranked before they are clipped."""
        cols, loss, inference = among.columns, self.loss, self.inference
        across = to_device(xp, self._across if among.are_all else self._across[:, cols])
        left, bases = np.ones((len(rows), len(across))), self.mean + self.rows.biases[rows, None]
        left[:, :-1] = self.rows.factors[rows]
        # A posterior's means depend on its variances too, so they are formed before the ranking.
        unsure = isinstance(loss, Likelihood) and isinstance(inference, FactorPosterior)

        def scores_of(block: slice) -> Floats:
            scores = to_device(xp, left[block]) @ across
            if unsure or not self._is_connected:
                groups = self.rows.groups[rows[block], None], self.cols.groups[cols]
                cut_off = apart(*(to_device(xp, each) for each in groups))
                np.copyto(scores, across[-1], where=cut_off)
            if isinstance(loss, Likelihood) and isinstance(inference, FactorPosterior):
                asked, others = inference.rows.posterior, inference.cols.posterior.take(cols)
                variances = asked.take(np.append(rows[block], -1)).all_variances(others)
                variances = to_device(xp, np.where(apart(*groups), variances[-1], variances[:-1]))
                scores = loss.posterior_mean(scores + to_device(xp, bases[block]), variances)
            if seen is not None:
                seen.strike(scores, rows[block], among.places)
            return scores

        at, scores = top(scores_of, len(rows), cols, n, xp is not np)
        ranked, (low, high) = Ranked(cols[at], scores), self.limits
        return ranked if unsure else ranked.mapped(lambda z: loss.mean(z + bases).clip(low, high))

    def with_rows(self, new: Vocabulary, cells: EntryGroup, features: Floats) -> "CompletionModel":
        """Return a copy with the `new` ids, at which `cells` point. Known ones are replaced."""
        cells = cells._replace(weights=self.weight_units(cells.weights, cells.values.shape))
        count, inference, (rows, cols, *_) = len(new.ids), self.inference, cells
        old = self.rows.vocabulary
        ids = old.ids + old.unseen(new.ids)
        places = replace(old, ids=ids).positions(new.to_array())
        order = np.append(np.arange(len(ids)), len(old.ids))
        order[places] = len(old.ids) + 1 + np.arange(count)
        if isinstance(inference, RowRidge):
            means = self._ridge_rows(inference, cells, count)
        else:
            posterior, biases = self._posterior_rows(inference, cells, count, features)
            joined, means = inference.rows.posterior.joined(posterior), self.unit * posterior.means
            inference = replace(
                inference, rows=replace(inference.rows, posterior=joined.take(order))
            )
            means[:, -1] += biases
        added = Axis.of(new, means, np.bincount(rows), self._groups_of(rows, cols, count))
        marks = self.seen.extended(places[rows], cols, len(ids))
        axis = self.rows.rearranged(ids, added, order)
        return replace(self, rows=axis, seen=marks, inference=inference)

    def _first_biases(self, cells: EntryGroup, count: int, col_biases: Floats) -> Floats:
        """Return the ridge biases of new rows, which are fitted before their factors."""
        if np.isinf(self.bias_shrinkage):
            return np.zeros(count)
        biases, offsets = np.zeros(count), self.mean + col_biases[cells.cols]
        unit = self.loss.unit(float(np.abs(cells.values).max(initial=0))) or 1.0
        misfit = Misfit(self.loss.rescaled(unit), cells.values / unit, cells.weights)
        for _ in range(1 if misfit.is_quadratic else _BIAS_STEPS):
            steps, weights = misfit.squares((offsets + biases[cells.rows]) / unit)
            sums, totals = (np.bincount(cells.rows, x, count) for x in (weights * steps, weights))
            descents = unit * sums - self.bias_shrinkage * biases
            biases += descents / (totals + self.bias_shrinkage + 1e-12)
        return biases

    def _ridge_rows(self, ridge: RowRidge, cells: EntryGroup, count: int) -> Floats:
        """Return new rows' factors and then their biases, under the fitted penalty."""
        # Under another loss, a bias that is fitted first would take in some of the factors' effect.
        is_joint = self.bias_shrinkage == 0 or self.loss != SQUARED
        bias_ridge = self.bias_shrinkage if is_joint else np.inf
        biases = np.zeros(count) if is_joint else self._first_biases(cells, count, self.cols.biases)
        order, solved = np.argsort(cells.rows, kind="stable"), []
        for row, ends in enumerate(pairwise(cells.rows[order].searchsorted(range(count + 1)))):
            own = cells.take(order[slice(*ends)])
            offsets = self.mean + biases[row] + self.cols.biases[own.cols]
            misfit = Misfit(self.loss, own.values, own.weights)
            solved.append(ridge.of_entries(own.cols, misfit, offsets, bias_ridge))
        found = np.array(solved)
        factors = found[:, :-1] @ (ridge.basis.T @ self.cols.factors[:-1])
        return np.column_stack([factors, biases + found[:, -1]])

    def _posterior_rows(
        self, fitted: FactorPosterior, cells: EntryGroup, count: int, features: Floats
    ) -> tuple[Posterior, Floats]:
        """Return new rows' posteriors, and any biases that were fitted before them."""
        col_biases = self.cols.biases * (not fitted.rows.prior.has_bias)
        biases, y, sites = self._first_biases(cells, count, col_biases), cells.values, None
        if isinstance(self.loss, Likelihood):
            sites = Sites(self.loss, (self.mean + biases, col_biases))
        else:
            y = y - self.mean - col_biases[cells.cols] - biases[cells.rows]
        entries = CompressedRows.from_entries(
            cells.rows, cells.cols, y, 1 / self.unit, count, cells.weights
        )
        return fitted.new_rows(entries, features, sites), biases

    def _groups_of(self, rows: Integers, cols: Integers, count: int) -> Integers:
        """Return the group of each new row's columns, if they have only one."""
        labels, groups = self.cols.groups[cols], np.full(count, ANY_GROUP)
        rows, labels = rows[labels != ANY_GROUP], labels[labels != ANY_GROUP]
        groups[rows] = labels
        groups[rows[groups[rows] != labels]] = ANY_GROUP
        return groups

    def check_shapes(self, fitted_rows: int, fitted_cols: int) -> None:
        """Check a model whose fit had entries for so many ids. It may know of more."""
        rows, cols = (len(vocabulary.ids) for vocabulary in self.vocabularies)
        rank = self.rows.factors.shape[1]
        self.rows.check_shapes(rank)
        self.cols.check_shapes(rank)
        self.seen.check_shapes(rows, cols)
        self.suspects.check_shapes(rows, cols)
        if isinstance(self.inference, RowRidge):
            self.calibration.check_shapes(components=3, columns=1)
            self.inference.check_shapes(cols)
        else:
            self.calibration.check_shapes(components=2, columns=1)
            self.inference.rows.check_shapes(rows, rank, fitted_cols)
            self.inference.cols.check_shapes(cols, rank, fitted_rows)


def most_similar(own: Axis, other: Axis, positions: Integers, n: int) -> Ranked:
    """Rank the other ids of one axis by the cosine between their rows of the low-rank term."""
    eigenvalues, axes = eigh(inner(other.factors[:-1], other.factors[:-1]))
    points = own.factors[:-1] @ (axes * np.sqrt(np.maximum(eigenvalues, 0)))
    lengths = np.linalg.norm(points, axis=1)
    points /= np.where(lengths > 0, lengths, 1)[:, None]

    def scores_of(block: slice) -> Floats:
        scores = points[asked := positions[block]] @ points.T
        scores[apart(own.groups[asked, None], own.groups[:-1]) | (lengths == 0)] = -np.inf
        scores[lengths[asked] == 0] = scores[np.arange(len(asked)), asked] = -np.inf
        return scores

    return top(scores_of, len(positions), np.arange(len(points)), n)
