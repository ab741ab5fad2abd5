"""A table sorted by its patterns of gaps. Its kernels are those of the device that holds it."""

from typing import Any

import numpy as np

from ..checks import Floats
from .arrays import Namespace, kernels_for, to_device
from .devices import require_memory
from .linalg import padded_width

_GPU_COPIES = 8  # An allowance for the table-sized arrays that exist while it is conditioned.


def row_costs(gaps: Any, columns: int) -> Floats:
    """Estimate the vector operations in conditioning a row with this many gaps."""
    return 100 + columns * (8 + columns / 4) + gaps**2 * (2 + gaps / 8)


class RowsByPattern:
    """A table with its rows sorted by pattern of gaps, for the E-step of a mixture.

    The rows of `values` are `table[order]`. `values` and the patterns are on the device; arguments
    and results are on the host. `means` is (components, columns), and `precisions` comes from
    `padded_precisions`. Weights and responsibilities (`resp`) are (components, rows).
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
        """Return `rows` in the order of the table."""
        out = np.empty_like(rows)
        out[self.order] = rows
        return out

    def scores(self, means: Floats, precisions: Floats, wanted: Floats) -> tuple[Floats, Floats]:
        """Return squared Mahalanobis distances, and log determinants of the gaps' precisions.

        Both are (components, rows). A distance is infinite where it is not `wanted`.
        """
        return kernels_for(self.values, "gaps").scores(self, means, precisions, wanted)

    def statistics(
        self, means: Floats, precisions: Floats, weights: Floats, resp: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the weighted sums of deviations and of their expected products, then `scores`.

        These are the sufficient statistics of EM with gaps (Ghahramani and Jordan, 1994).
        Deviations count with `weights`, and the gaps' covariances with `resp`.
        """
        kernels = kernels_for(self.values, "gaps")
        return kernels.statistics(self, means, precisions, weights, resp)

    def moments(
        self, means: Floats, precisions: Floats, resp: Floats, scaled_resp: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return each cell's conditional mean and, given `scaled_resp`, its mean square.

        `scaled_resp` weights the gaps' variances: it is `resp` times a Student component's scale.
        """
        return kernels_for(self.values, "gaps").moments(self, means, precisions, resp, scaled_resp)


def padded_precisions(covariances: Floats) -> tuple[Floats, Floats]:
    """Return the inverses, padded for the kernels, and the covariances' log determinants."""
    from scipy.linalg import lapack

    count, columns = covariances.shape[:2]
    width = padded_width(columns)
    precisions, log_dets = np.zeros((count, width, width)), np.empty(count)
    for k, covariance in enumerate(covariances):
        root, failed = lapack.dpotrf(covariance, lower=True)
        if failed:
            raise FloatingPointError("a covariance has lost its definiteness")
        log_dets[k] = 2 * np.log(root.diagonal()).sum()
        inverse = lapack.dtrtri(root, lower=True)[0]
        precisions[k, :columns, :columns] = inverse.T @ inverse
    return precisions, log_dets
