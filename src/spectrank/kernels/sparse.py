"""A sparse matrix in compressed rows. Its kernels are those of the device that holds it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..checks import Floats, Integers
from .arrays import Namespace, kernels_for, namespace, placed
from .devices import require_memory

Arrays = tuple[Integers, Integers, Floats]
"""indptr as int64, indices as uint32, and values."""

SORTING_BYTES = 80  # For each entry, at the peak, on a card.


def _kernels(array: Floats | Integers) -> Any:
    return kernels_for(array, "rows")


def count_keys(keys: Integers, size: int) -> Integers:
    return _kernels(keys).count_keys(keys, size)


@dataclass(frozen=True, eq=False)
class CompressedRows:
    """Like CSR, but a repeated cell stays a repeated entry.

    Blocks must come `linalg.padded`, on the same device. Sums over the rows return to the host.
    """

    indptr: Integers
    indices: Integers
    values: Floats
    plans: dict[Any, Any] = field(default_factory=dict)
    """How the kernels share out the rows. Copies with other values keep them."""

    @classmethod
    def from_entries(
        cls, rows: Integers, cols: Integers, values: Floats, factor: float, n_rows: int
    ) -> "CompressedRows":
        """`values * factor`, grouped by row and unsorted within rows."""
        return cls(*_kernels(values).group_entries(rows, cols, values, factor, n_rows))

    def transposed(self, n_cols: int) -> "CompressedRows":
        """The transpose, with sorted rows."""
        return CompressedRows(*_kernels(self.values).transpose(self, n_cols))

    def astype(self, dtype: DTypeLike) -> "CompressedRows":
        return replace(self, values=self.values.astype(dtype, copy=False))

    def owners(self) -> Integers:
        """The row of each entry."""
        return _kernels(self.values).owners(self)

    def longest_repeat(self) -> int:
        """The most times that one cell occurs in sorted rows."""
        return _kernels(self.values).longest_repeat(self)

    def multiply(self, block: Floats) -> Floats:
        return _kernels(self.values).multiply(self, block)

    def residual(
        self, left: Floats, right: Floats, dtype: DTypeLike
    ) -> tuple["CompressedRows", Floats]:
        """self - left @ right.T at the entries, and the sums of `row_loops.residual_rows`."""
        out = namespace(self.values).empty(len(self.values), dtype)
        return replace(self, values=out), _kernels(out).residual(self, left, right, out)

    def squared_residual(self, left: Floats, right: Floats) -> float:
        nowhere = namespace(self.values).empty(0, np.float32)
        return float(_kernels(nowhere).residual(self, left, right, nowhere)[0])

    def ridge(
        self,
        basis: Floats,
        factor: Floats,
        scale: Floats,
        weights: Floats,
        relaxation: float,
        steps: int,
        gradient: Floats | None,
    ) -> tuple[float, float, Floats]:
        """`row_loops.ridge_rows` on every row. `scale` and `weights` are on the host."""
        out = factor[:0] if gradient is None else gradient
        return _kernels(basis).ridge(self, basis, factor, scale, weights, relaxation, steps, out)

    def posterior(self, others: Floats, *arguments: Any) -> tuple[Floats, float]:
        """`posterior_loops.posterior_rows` on every row, with its four outputs in one tuple."""
        return _kernels(others).posterior(self, others, *arguments)

    def product_gram(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """P.T @ P and values @ P, for P = left[rows] * right[cols]."""
        return _kernels(left).product_gram(self, left, right)


def by_row_and_column(
    rows: Integers,
    cols: Integers,
    y: Floats,
    shape: tuple[int, int],
    scale: float = 1.0,
    xp: Namespace = np,
) -> tuple[CompressedRows, CompressedRows]:
    """Each transpose sorts, so the order in which the entries came is forgotten."""
    require_memory(xp, SORTING_BYTES * len(y), f"{len(y):,} entries")
    rows, cols, y = (placed(xp, array) for array in (rows, cols, y))
    by_row = CompressedRows.from_entries(cols, rows, y, scale, shape[1]).transposed(shape[0])
    return by_row, by_row.transposed(shape[1])
