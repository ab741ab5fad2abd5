"""A table sorted by its patterns of gaps. Its kernels are those of the device that holds it."""

from typing import Any

import numpy as np

from ..checks import Floats
from .arrays import Namespace, kernels_for, to_device
from .devices import require_memory
from .linalg import padded_width

_GPU_COPIES = 8  # Of the table, while it is conditioned.


def row_costs(gaps: Any, columns: int) -> Floats:
    """Roughly the vector operations in conditioning a row with this many gaps."""
    costs: Floats = 100 + columns * (8 + columns / 4) + gaps**2 * (2 + gaps / 8)
    return costs


class RowsByPattern:
    """The rows of `values` are `table[order]`. Weights have a line for each component.

    `values` and the patterns are on the device. Arguments and results are on the host.
    """

    def __init__(self, table: Floats, xp: Namespace = np) -> None:
        require_memory(xp, _GPU_COPIES * table.nbytes, f"a table of shape {table.shape}")
        missing = np.isnan(table)
        counts, bits = missing.sum(axis=1), np.packbits(missing, axis=1)
        self.order = np.lexsort((*bits.T, counts))
        self.values = to_device(xp, table[self.order])
        bits, counts = bits[self.order], counts[self.order]
        self.observed = table.shape[1] - counts
        fresh = np.concatenate([[True], (bits[1:] != bits[:-1]).any(axis=1)])
        self.patterns = to_device(xp, np.cumsum(fresh) - 1)
        self.starts = to_device(xp, np.concatenate([[0], np.cumsum(counts[fresh])]))
        self.gaps = to_device(xp, np.nonzero(missing[self.order[fresh]])[1].astype(np.uint32))
        self.costs = np.cumsum(row_costs(counts * fresh, table.shape[1]))

    def unsorted(self, rows: Floats) -> Floats:
        """`rows` in the order of the table."""
        out = np.empty_like(rows)
        out[self.order] = rows
        return out

    def scores(self, centres: Floats, precisions: Floats, wanted: Floats) -> tuple[Floats, Floats]:
        """Squared distances, infinite where not `wanted`, and log determinants at the gaps."""
        return kernels_for(self.values, "gaps").scores(self, centres, precisions, wanted)

    def statistics(
        self, centres: Floats, precisions: Floats, weights: Floats, shares: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The weighted sums of the deviations and of their expected products, then `scores`."""
        kernels = kernels_for(self.values, "gaps")
        return kernels.statistics(self, centres, precisions, weights, shares)

    def moments(
        self, centres: Floats, precisions: Floats, weights: Floats, shares: Floats | None
    ) -> tuple[Floats, Floats]:
        """Each cell's weighted mean and, given `shares`, its mean square."""
        return kernels_for(self.values, "gaps").moments(self, centres, precisions, weights, shares)


def padded_precisions(covariances: Floats) -> tuple[Floats, Floats]:
    """The inverses, as the kernels read them, and the covariances' log determinants."""
    from scipy.linalg import lapack

    count, columns = covariances.shape[:2]
    width = padded_width(columns)
    precisions, logs = np.zeros((count, width, width)), np.empty(count)
    for k, covariance in enumerate(covariances):
        root, failed = lapack.dpotrf(covariance, lower=True)
        if failed:
            raise FloatingPointError("a covariance has lost its definiteness")
        logs[k] = 2 * np.log(root.diagonal()).sum()
        inverse = lapack.dtrtri(root, lower=True)[0]
        precisions[k, :columns, :columns] = inverse.T @ inverse
    return precisions, logs
