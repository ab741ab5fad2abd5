"""A fitted log, by position: predictions, intervals, rankings and new rows."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ...checks import Floats, Integers
from ...kernels.arrays import Namespace, to_device
from ...kernels.linalg import eigh, inner
from ...kernels.sparse import CompressedRows
from ...lowrank import LowRank
from ...operators.terms.observed import InMemory, Observed
from ..columns.ids import Vocabulary
from ..penalised.row_ridge import Ridge, thinness
from ..selection.calibration import Calibration
from .axis import ANY_GROUP, Axis, apart
from .factor_posterior import LearnedLog
from .features import Encoding
from .ranking import top

Ranked = list[tuple[Integers, Floats]]


@dataclass(frozen=True, eq=False)
class Seen:
    """The columns of each row's entries, with an empty last row for an unseen id.

    It is not `complete` after a fit on a cluster, whose entries never reach the model.
    """

    indptr: Integers
    indices: Integers
    complete: bool = True

    @classmethod
    def of_log(cls, log: Observed, count: int) -> "Seen":
        if isinstance(log, InMemory):
            return cls.of(log.op.rows, log.op.cols, count)
        return cls(np.zeros(count + 2, np.int32), np.empty(0, np.int32), complete=False)

    @classmethod
    def of(cls, rows: Integers, cols: Integers, count: int) -> "Seen":
        marks = csr_array(
            (np.ones(len(rows), bool), (rows, cols)), (count + 1, cols.max(initial=0) + 1)
        )
        return cls(marks.indptr, marks.indices)

    def extended(self, rows: Integers, cols: Integers, count: int) -> "Seen":
        owners, seen = self.of_rows(np.arange(len(self.indptr) - 1))
        both = Seen.of(np.append(owners, rows), np.append(seen, cols), count)
        return replace(both, complete=self.complete)

    def of_rows(self, rows: Integers) -> tuple[Integers, Integers]:
        """For each entry of `rows`: the index of its row among them, and its column."""
        starts, lengths = self.indptr[:-1][rows], self.indptr[1:][rows] - self.indptr[:-1][rows]
        owners = np.repeat(np.arange(len(rows)), lengths)
        return owners, self.indices[
            (starts - np.cumsum(lengths) + lengths)[owners] + np.arange(len(owners))
        ]


@dataclass(frozen=True, eq=False)
class LogModel:
    """A cell is the mean, plus two biases, plus the product of two factors.

    `core` and `calibration` work in multiples of `unit`. `ends` are where the values pile up, and
    `shrinkage` is that of a row bias which is fitted before the factors.
    """

    mean: float
    unit: float
    rows: Axis
    cols: Axis
    seen: Seen
    ends: tuple[float, float]
    shrinkage: float
    core: LearnedLog | Ridge
    calibration: Calibration
    row_encoding: Encoding

    def values(self, rows: Integers, cols: Integers) -> Floats:
        left, right = self.rows.factors, self.cols.factors
        product = LowRank(left, np.ones(left.shape[1]), right.T)
        values = product.at(rows % len(left), cols % len(right))
        values[apart(self.rows.groups[rows], self.cols.groups[cols])] = 0
        return np.clip(
            values + self.mean + self.rows.biases[rows] + self.cols.biases[cols], *self.ends
        )

    def half_widths(self, rows: Integers, cols: Integers, level: float) -> Floats:
        # Across two groups, a row says no more of a cell than an unseen one would.
        rows = np.where(apart(self.rows.groups[rows], self.cols.groups[cols]), -1, rows)
        if isinstance(self.core, Ridge):
            parts = thinness(self.rows.counts[rows], self.cols.counts[cols])
        else:
            parts = self.core.doubts(rows, cols)
        return self.unit * self.calibration.half_widths(parts, level)

    def best_columns(
        self, rows: Integers, cols: Integers, n: int, skip_seen: bool, xp: Namespace
    ) -> Ranked:
        """Among the distinct `cols`. They are ranked before the values are clipped."""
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
        return [(cols[at], np.clip(scores + base, *self.ends)) for (at, scores), base in pairs]

    def with_rows(
        self, new: Vocabulary, rows: Integers, cols: Integers, values: Floats, features: Floats
    ) -> "LogModel":
        """With the `new` ids, at whose positions `rows` points. Known ones are replaced."""
        count, core = len(new.ids), self.core
        y = values - self.mean
        if isinstance(core, Ridge) or not core.rows.prior.biased:
            y -= self.cols.biases[cols]
        biases = np.bincount(rows, y, count) / (np.bincount(rows, minlength=count) + self.shrinkage)
        entries = CompressedRows.from_entries(rows, cols, y - biases[rows], 1 / self.unit, count)
        old = self.rows.vocabulary
        ids = old.ids + [item for item in new.ids if item not in old]
        places = Vocabulary(ids, old.axis).positions(new.to_array())
        order = np.append(np.arange(len(ids)), len(old.ids))
        order[places] = len(old.ids) + 1 + np.arange(count)
        if isinstance(core, Ridge):
            lines = (slice(*ends) for ends in pairwise(entries.indptr))
            solved = [core.of_entries(entries.indices[at], entries.values[at]) for at in lines]
            means = np.array(solved) @ (core.basis.T @ self.cols.factors[:-1])
            means = np.pad(means, ((0, 0), (0, 1)))
        else:
            beliefs = core.new_rows(entries, features)
            means, joined = beliefs.means, core.rows.beliefs.joined(beliefs).take(order)
            core = replace(core, rows=replace(core.rows, beliefs=joined))
        means = self.unit * means
        means[:, -1] += biases
        added = Axis.of(new, means, np.bincount(rows), self._groups_of(rows, cols, count))
        marks = self.seen.extended(places[rows], cols, len(ids))
        return replace(self, rows=self.rows.rearranged(ids, added, order), seen=marks, core=core)

    def _groups_of(self, rows: Integers, cols: Integers, count: int) -> Integers:
        """The group of each new row's columns, if they have only one."""
        labels, groups = self.cols.groups[cols], np.full(count, ANY_GROUP)
        rows, labels = rows[labels != ANY_GROUP], labels[labels != ANY_GROUP]
        groups[rows] = labels
        groups[rows[groups[rows] != labels]] = ANY_GROUP
        return groups


def most_similar(own: Axis, other: Axis, positions: Integers, n: int) -> Ranked:
    """By the cosine between whole lines of the low-rank term."""
    energies, axes = eigh(inner(other.factors[:-1], other.factors[:-1]))
    points = own.factors[:-1] @ (axes * np.sqrt(np.maximum(energies, 0)))
    lengths = np.linalg.norm(points, axis=1)
    points /= np.where(lengths > 0, lengths, 1)[:, None]

    def amend(block: slice, scores: Floats) -> None:
        asked = positions[block]
        scores[apart(own.groups[asked, None], own.groups[:-1]) | (lengths == 0)] = -np.inf
        scores[lengths[asked] == 0] = scores[np.arange(len(asked)), asked] = -np.inf

    return top(points[positions], points, n, amend)
