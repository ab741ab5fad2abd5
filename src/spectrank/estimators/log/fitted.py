"""A fitted log, by position: predictions, intervals, rankings and new rows."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...checks import Floats, Integers
from ...kernels.arrays import Namespace, to_device
from ...kernels.linalg import eigh, inner
from ...kernels.sparse import CompressedRows
from ...lowrank import LowRank
from ..columns.ids import Vocabulary
from ..penalised.row_ridge import RowRidge, count_components
from ..selection import Calibration
from .axis import ANY_GROUP, Axis, apart
from .factor_posterior import FactorPosterior
from .features import Encoding
from .ranking import top
from .seen import SeenCells

Ranked = list[tuple[Integers, Floats]]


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

    def values(self, rows: Integers, cols: Integers) -> Floats:
        left, right = self.rows.factors, self.cols.factors
        product = LowRank(left, np.ones(left.shape[1]), right.T)
        values = product.at(rows % len(left), cols % len(right))
        values[apart(self.rows.groups[rows], self.cols.groups[cols])] = 0
        values = values + self.mean + self.rows.biases[rows] + self.cols.biases[cols]
        return np.clip(values, *self.limits)

    def half_widths(self, rows: Integers, cols: Integers, level: float) -> Floats:
        # Across two groups, a row says no more of a cell than an unseen one would.
        rows = np.where(apart(self.rows.groups[rows], self.cols.groups[cols]), -1, rows)
        if isinstance(self.inference, RowRidge):
            components = count_components(self.rows.counts[rows], self.cols.counts[cols])
        else:
            components = self.inference.variance_components(rows, cols)
        return self.unit * self.calibration.half_widths(components, level)

    def best_columns(
        self, rows: Integers, cols: Integers, n: int, skip_seen: bool, xp: Namespace
    ) -> Ranked:
        """Return each row's `n` best of the distinct `cols`, ranked before they are clipped."""
        places = np.full(len(self.cols.biases), -1)
        places[cols] = np.arange(len(cols))
        groups, biases = self.cols.groups[cols], self.cols.biases[cols]
        connected = len(np.setdiff1d(self.cols.groups, [ANY_GROUP])) < 2

        def amend(block: slice, scores: Floats) -> None:
            if not connected:
                own = to_device(xp, self.rows.groups[rows[block], None])
                np.copyto(scores, to_device(xp, biases), where=apart(own, to_device(xp, groups)))
            if skip_seen:
                owners, seen = self.seen.of_rows(rows[block])
                scores[owners[places[seen] >= 0], places[seen][places[seen] >= 0]] = -np.inf

        left = np.column_stack([self.rows.factors[rows], np.ones(len(rows))])
        right = np.column_stack([self.cols.factors[cols], biases])
        ranked = top(to_device(xp, left), to_device(xp, right), n, amend)
        pairs = zip(ranked, self.mean + self.rows.biases[rows], strict=True)
        return [(cols[at], np.clip(scores + base, *self.limits)) for (at, scores), base in pairs]

    def with_rows(
        self, new: Vocabulary, rows: Integers, cols: Integers, values: Floats, features: Floats
    ) -> "CompletionModel":
        """Return a copy with the `new` ids, at which `rows` points. Known ones are replaced."""
        count, inference = len(new.ids), self.inference
        y = values - self.mean
        if isinstance(inference, RowRidge) or not inference.rows.prior.has_bias:
            y -= self.cols.biases[cols]
        counts = np.bincount(rows, minlength=count)
        biases = np.bincount(rows, y, count) / (counts + self.bias_shrinkage)
        entries = CompressedRows.from_entries(rows, cols, y - biases[rows], 1 / self.unit, count)
        old = self.rows.vocabulary
        ids = old.ids + [item for item in new.ids if item not in old]
        places = Vocabulary(ids, old.axis).positions(new.to_array())
        order = np.append(np.arange(len(ids)), len(old.ids))
        order[places] = len(old.ids) + 1 + np.arange(count)
        if isinstance(inference, RowRidge):
            spans = (slice(*ends) for ends in pairwise(entries.indptr))
            solved = [inference.of_entries(entries.indices[at], entries.values[at]) for at in spans]
            means = np.array(solved) @ (inference.basis.T @ self.cols.factors[:-1])
            means = np.pad(means, ((0, 0), (0, 1)))
        else:
            posterior = inference.new_rows(entries, features)
            means, joined = posterior.means, inference.rows.posterior.joined(posterior).take(order)
            inference = replace(inference, rows=replace(inference.rows, posterior=joined))
        means = self.unit * means
        means[:, -1] += biases
        added = Axis.of(new, means, np.bincount(rows), self._groups_of(rows, cols, count))
        marks = self.seen.extended(places[rows], cols, len(ids))
        axis = self.rows.rearranged(ids, added, order)
        return replace(self, rows=axis, seen=marks, inference=inference)

    def _groups_of(self, rows: Integers, cols: Integers, count: int) -> Integers:
        """Return the group of each new row's columns, if they have only one."""
        labels, groups = self.cols.groups[cols], np.full(count, ANY_GROUP)
        rows, labels = rows[labels != ANY_GROUP], labels[labels != ANY_GROUP]
        groups[rows] = labels
        groups[rows[groups[rows] != labels]] = ANY_GROUP
        return groups


def most_similar(own: Axis, other: Axis, positions: Integers, n: int) -> Ranked:
    """Rank the other ids of one axis by the cosine between their rows of the low-rank term."""
    eigenvalues, axes = eigh(inner(other.factors[:-1], other.factors[:-1]))
    points = own.factors[:-1] @ (axes * np.sqrt(np.maximum(eigenvalues, 0)))
    lengths = np.linalg.norm(points, axis=1)
    points /= np.where(lengths > 0, lengths, 1)[:, None]

    def amend(block: slice, scores: Floats) -> None:
        asked = positions[block]
        scores[apart(own.groups[asked, None], own.groups[:-1]) | (lengths == 0)] = -np.inf
        scores[lengths[asked] == 0] = scores[np.arange(len(asked)), asked] = -np.inf

    return top(points[positions], points, n, amend)
