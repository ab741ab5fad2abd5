"""A table sorted by its patterns of gaps. Its kernels are those of the device that holds it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ..checks import Floats
from .arrays import Namespace, is_on_gpu, kernels_for, to_device
from .devices import require_memory
from .linalg import padded_width
from .threads import piece_count, side_by_side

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
        self.plans: dict[int, list[int]] = {}
        """These say how the kernels cut the rows into so many pieces."""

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


class RowsInBatch:
    """Tables of one shape, each for its own mixture. Every array has a first axis for them.

    On a small table, a step of EM for several folds then costs little more than that for one.
    """

    def __init__(self, tables: Sequence[RowsByPattern]) -> None:
        self.tables, self.observed = tables, np.array([[rows.observed] for rows in tables])

    def _each(self, method: Callable[..., Any], *arrays: Floats) -> Any:
        def run(at: int) -> Any:
            return method(self.tables[at], *(array[at] for array in arrays))

        first, count = self.tables[0], len(self.tables)
        work = int(first.costs[-1] * np.count_nonzero(arrays[-1]) / len(first.values))
        is_serial = is_on_gpu(first.values) or piece_count(work) == 1
        results = map(run, range(count)) if is_serial else side_by_side(run, count)
        return tuple(map(np.array, zip(*results, strict=True)))

    def scores(self, means: Floats, precisions: Floats, wanted: Floats) -> tuple[Floats, Floats]:
        return self._each(RowsByPattern.scores, means, precisions, wanted)

    def statistics(
        self, means: Floats, precisions: Floats, weights: Floats, resp: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        return self._each(RowsByPattern.statistics, means, precisions, weights, resp)


AnyRows = RowsByPattern | RowsInBatch


def padded_precisions(covariances: Floats) -> tuple[Floats, Floats]:
    """Return the inverses, padded for the kernels, and the covariances' log determinants."""
    *leading, _, columns = covariances.shape
    width, stack = padded_width(columns), covariances.reshape(-1, columns, columns)
    inverse_roots = np.zeros((len(stack), width, width))
    for covariance, out in zip(stack, inverse_roots[:, :columns, :columns], strict=True):
        root, failed = lapack.dpotrf(covariance.T, 1)
        if failed:
            raise FloatingPointError("a covariance has lost its definiteness")
        out[:] = lapack.dtrtri(root, 1)[0]
    log_dets = -2 * np.log(inverse_roots.diagonal(0, 1, 2)[:, :columns]).sum(axis=1)
    precisions = inverse_roots.mT @ inverse_roots
    return precisions.reshape(*leading, width, width), log_dets.reshape(leading)
