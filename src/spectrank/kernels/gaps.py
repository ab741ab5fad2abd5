"""A table sorted by its patterns of gaps, and mixtures as its device's kernels take them."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from ..checks import Floats, Integers, Mask
from .arrays import Namespace, kernels_for, to_device
from .devices import require_memory
from .linalg import inverse_cholesky, padded_width

NEGLIGIBLE = 1e-3
"""A smaller responsibility is dropped, so that a kernel can skip its row."""

GROUP = 4
"""So many neighbouring components are scored together, since they fill a vector."""

CONTENDING_NATS = 7.0
"""A group that is less likely than a row's best by more than this would hardly win the row back."""

_GPU_COPIES = 8  # An allowance for the table-sized arrays that exist while it is conditioned.


def row_costs(gaps: Any, columns: int) -> Floats:
    """Estimate the vector operations in conditioning a row with this many gaps."""
    return 100 + columns * (8 + columns / 4) + gaps**2 * (2 + gaps / 8)


@dataclass(frozen=True, eq=False)
class Components:
    """A batch of mixtures of one size, whose arrays are `Mixture`'s with an axis in front."""

    proportions: Floats
    means: Floats
    scale_matrices: Floats
    degrees_of_freedom: float
    layouts: dict[Any, Any] = field(default_factory=dict)
    """These are the forms in which the kernels have arranged them."""

    @cached_property
    def inverses(self) -> tuple[Floats, Floats]:
        """These are the precisions, padded for the kernels, and the scales' log determinants."""
        *leading, _, columns = self.scale_matrices.shape
        width = padded_width(columns)
        stack = self.scale_matrices.reshape(-1, columns, columns)
        inverse_roots = np.zeros((len(stack), width, width))
        for matrix, out in zip(stack, inverse_roots[:, :columns, :columns], strict=True):
            out[:] = inverse_cholesky(matrix.T)[1]
        log_dets = -2 * np.log(inverse_roots.diagonal(0, 1, 2)[:, :columns]).sum(axis=1)
        precisions = inverse_roots.mT @ inverse_roots
        return precisions.reshape(*leading, width, width), log_dets.reshape(leading)


@lru_cache(16)
def density_norms(columns: int, dof: float) -> Floats:
    """Return the constant in the log density of 0 to so many `columns`.

    The rest is minus half of: the scale's log determinant, and for the squared Mahalanobis distance
    q of n cells either q or, if the degrees of freedom are finite, (dof + n) log(dof + q).
    """
    counts = np.arange(columns + 1)
    if math.isinf(dof):
        return -counts * math.log(2 * math.pi) / 2
    ratios = gammaln((dof + counts) / 2) - gammaln(dof / 2)
    return ratios - counts / 2 * math.log(math.pi) + dof / 2 * math.log(dof)


class Scores(NamedTuple):
    """What a mixture says of sorted rows: their log `densities`, and two arrays (rows, components).

    A row's scale is 1 / E[u], for Student's latent precision u: a far row is less sure.
    """

    densities: Floats
    responsibilities: Floats
    scales: Floats


class Statistics(NamedTuple):
    """The expected sufficient statistics of EM with gaps (Ghahramani and Jordan, 1994).

    Each array's first axes are the mixtures and their components.

    Attributes:
        counts, masses: The sums of the responsibilities, and of those over the rows' scales.
        sums, products: Those of the deviations from the means, and of their outer products.
        log_likelihood: That of all the mixtures together, or 0 for rows that had labels.
    """

    counts: Floats
    masses: Floats
    sums: Floats
    products: Floats
    log_likelihood: float

    def join(self, other: "Statistics") -> "Statistics":
        """Return those of both sets of rows."""
        return Statistics(*map(operator.add, self, other))


def _pack_rows(marks: Mask) -> Integers:
    """Return the rows as bits, of shape (words, rows). NumPy sorts such short words by radix."""
    whole = np.zeros((len(marks), -(-marks.shape[1] // 16) * 16), bool)
    whole[:, : marks.shape[1]] = marks
    return np.packbits(whole).view(np.uint16).reshape(len(marks), whole.shape[1] // 16).T.copy()


class RowsByPattern:
    """A table with its rows sorted by pattern of gaps, for the E-step of a mixture.

    The rows of `values` are `table[order]`. `values` and the patterns are on the device; arguments
    and results are on the host.
    """

    def __init__(self, table: Floats, xp: Namespace = np) -> None:
        require_memory(xp, _GPU_COPIES * table.nbytes, f"a table of shape {table.shape}")
        missing = np.isnan(table)
        bits = _pack_rows(missing)
        counts = np.bitwise_count(bits).sum(axis=0, dtype=np.min_scalar_type(table.shape[1]))
        self.order = np.lexsort((*bits, counts))
        self.values = to_device(xp, table.take(self.order, 0))
        bits, counts = bits.take(self.order, 1), counts[self.order].astype(int)
        self.observed = table.shape[1] - counts
        self.tallies = np.bincount(self.observed, minlength=table.shape[1] + 1)
        """These count the rows that have each number of observed cells."""
        fresh = np.concatenate([[True], (bits[:, 1:] != bits[:, :-1]).any(axis=0)])
        self.patterns = to_device(xp, np.cumsum(fresh) - 1)
        self.starts = to_device(xp, np.concatenate([[0], np.cumsum(counts[fresh])]))
        cells = np.flatnonzero(missing.take(self.order[fresh], 0))
        self.gaps = to_device(xp, (cells % max(table.shape[1], 1)).astype(np.uint32))
        self.costs = np.cumsum(row_costs(counts * fresh, table.shape[1]))
        self.plans: dict[int, list[int]] = {}
        """These say how the kernels cut the rows into so many pieces."""
        self.ones = np.ones(len(table))
        self.kernels = kernels_for(self.values, "gaps")

    def __len__(self) -> int:
        return len(self.order)

    def unsorted(self, rows: Floats) -> Floats:
        """Return `rows` in the order of the table."""
        out = np.empty_like(rows)
        out[self.order] = rows
        return out

    def scores(self, mixtures: Components, at: int) -> Scores:
        """Score the rows under one mixture of a batch."""
        found: Scores = self.kernels.scores(self, mixtures, at)
        return found

    def moments(
        self, mixtures: Components, at: int, with_variance: bool, labels: Integers | None = None
    ) -> Floats:
        """Return each cell's conditional mean and any variance, in the order of the table.

        Any `labels` say to which component each sorted row belongs.
        """
        return self.kernels.moments(self, mixtures, at, with_variance, labels)


class TrainingRows(NamedTuple):
    """Some sorted `rows`, with what one run of EM knows of each.

    Attributes:
        weights: What each counts for in the statistics, though not in the likelihood.
        contenders: Which groups of components it is still scored in, of shape (rows, groups).
        labels: Any component to which it wholly belongs, and in which it has a scale of 1.
    """

    rows: RowsByPattern
    weights: Floats
    contenders: Mask
    labels: Integers | None = None

    @classmethod
    def of(
        cls, rows: RowsByPattern, components: int, weights: Floats | None = None
    ) -> "TrainingRows":
        """Return rows for which all of so many `components` contend."""
        weights = rows.ones if weights is None else weights
        return cls(rows, weights, np.ones((len(rows), -(-components // GROUP)), bool))


def expect_statistics(mixtures: Components, tables: Sequence[TrainingRows]) -> Statistics:
    """Take the E step of each mixture on its own table, and strike out its hopeless contenders."""
    found: Statistics = tables[0].rows.kernels.statistics(mixtures, tables)
    return found
