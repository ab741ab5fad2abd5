"""A sparse matrix in compressed rows. Its kernels are those of the device that holds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from ..checks import Floats, Integers
from .arrays import Namespace, kernels_for, namespace, to_device
from .devices import require_memory

Arrays = tuple[Integers, Integers, Floats]
"""These are `indptr` as int64, `indices` as uint32, and the values."""

RidgeSums = tuple[float, float, Floats]
"""These are the three results of `row_loops.ridge_rows`, summed over all rows."""

Derivation = Callable[..., tuple[Floats, Floats | None, Any]]
"""From `CompressedRows` and more, it gives their new values and weights, and a summary to sum."""

SORTING_BYTES = 80  # A GPU's peak memory for each entry, while they are sorted.
WEIGHT_BYTES = 32  # What a weight adds to that.


class RidgeStep(NamedTuple):
    """The settings of `row_loops.ridge_rows`, in its order. The arrays are on the host."""

    scale: Floats
    weights: Floats
    relaxation: float
    steps: int


class PosteriorStep(NamedTuple):
    """The prior, the noise model and the settings of the kernels in `posterior_loops`."""

    other_weights: Floats
    split: int
    precision: Floats
    prior_shift: Floats
    noise: float
    dof: float
    relaxation: float


def _kernels(array: Floats | Integers) -> Any:
    return kernels_for(array, "rows")


def count_keys(keys: Integers, size: int) -> Integers:
    """Count how often each of 0 to `size` - 1 occurs among the keys."""
    return _kernels(keys).count_keys(keys, size)


def first_entries(indptr: Integers, indices: Integers) -> Integers:
    """Return the position of each distinct cell's first entry, in sorted rows on the host."""
    is_first = np.ones(len(indices) + 1, bool)
    is_first[1:-1] = indices[1:] != indices[:-1]
    is_first[indptr] = True
    return np.flatnonzero(is_first[:-1])


class Rows(Protocol):
    """The interface that solvers use, of `CompressedRows` and of rows that are kept elsewhere."""

    @property
    def indptr(self) -> Integers: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def is_weighted(self) -> bool: ...
    def astype(self, dtype: DTypeLike) -> Self: ...
    def derived(self, how: Derivation, own: Sequence[Floats], *common: Any) -> tuple[Self, Any]: ...
    def indicator(self) -> Self: ...
    def held(self, block: Floats) -> Floats: ...
    def norm(self) -> float: ...
    def longest_repeat(self) -> int: ...
    def multiply(self, block: Floats) -> Floats: ...
    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> tuple[Self, Floats]: ...
    def squared_residual(self, left: Floats, right: Floats) -> float: ...
    def product_gram(self, left: Floats, right: Floats) -> tuple[Floats, Floats]: ...
    def ridge(self, basis: Floats, factor: Floats, step: RidgeStep, gradient: Any) -> RidgeSums: ...
    def posterior(self, others: Floats, step: PosteriorStep, out: Any) -> tuple[Floats, float]: ...


Pair = tuple[Rows, Rows]
"""A pair holds one matrix by row and by column."""


@dataclass(frozen=True, eq=False)
class CompressedRows:
    """A sparse matrix as in CSR, except that a repeated cell stays a repeated entry.

    Blocks must come `linalg.padded`, on the same device. Sums over the rows return to the host.
    """

    indptr: Integers
    indices: Integers
    values: Floats
    weights: Floats | None = None
    """These are the entries' positive precisions, in the type of the values, or None for ones."""
    plans: dict[Any, Any] = field(default_factory=dict)
    """These say how the kernels share out the rows. Copies with other values keep them."""

    @classmethod
    def from_entries(
        cls,
        rows: Integers,
        cols: Integers,
        values: Floats,
        factor: float,
        n_rows: int,
        weights: Floats | None = None,
    ) -> "CompressedRows":
        """Return `values * factor`, grouped by row and unsorted within rows."""
        group = _kernels(values).group_entries
        if weights is not None:
            weights = group(rows, cols, weights, 1.0, n_rows)[2]
        indptr, indices, values = group(rows, cols, values, factor, n_rows)
        return cls(indptr, indices, values, weights)

    def transposed(self, n_cols: int) -> "CompressedRows":
        """Return the transpose, with sorted rows."""
        transpose, weights = _kernels(self.values).transpose, self.weights
        if weights is not None:
            weights = transpose(replace(self, values=weights), n_cols)[2]
        indptr, indices, values = transpose(self, n_cols)
        return CompressedRows(indptr, indices, values, weights)

    def astype(self, dtype: DTypeLike) -> "CompressedRows":
        return self._holding(self.values.astype(dtype, copy=False), self.weights)

    def _holding(self, values: Floats, weights: Floats | None) -> Self:
        # The kernels read both as one type.
        weights = None if weights is None else weights.astype(values.dtype, copy=False)
        return replace(self, values=values, weights=weights)

    def derived(self, how: Derivation, own: Sequence[Floats], *common: Any) -> tuple[Self, Any]:
        """Return the same cells as `how(self, *own, *common)` revalues them, and its summary.

        Each array in `own` has a row for each row. On a cluster `how` is called on each block of
        rows, with those rows of `own`, and the summaries are added up.
        """
        values, weights, summary = how(self, *own, *common)
        return self._holding(values, weights), summary

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def size(self) -> int:
        return len(self.indices)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def indicator(self) -> "CompressedRows":
        """Return the same cells with ones for values and weights."""
        return self._holding(np.ones_like(self.values, np.float32), None)

    def held(self, block: Floats) -> Floats:
        """Return a block that a kernel will overwrite, in the form in which it is best kept."""
        return block

    def norm(self) -> float:
        """Return the root of the weighted sum of the squared values."""
        roots = self.values if self.weights is None else self.values * np.sqrt(self.weights)
        return float(np.linalg.norm(roots))

    def row(self, at: int) -> tuple[Integers, Floats]:
        """Return one row's columns and values."""
        span = slice(*self.indptr[at : at + 2])
        return self.indices[span], self.values[span]

    def owners(self) -> Integers:
        """Return the row of each entry."""
        return _kernels(self.values).owners(self)

    def longest_repeat(self) -> int:
        """Return the most times that one cell occurs in sorted rows."""
        return _kernels(self.values).longest_repeat(self)

    def multiply(self, block: Floats) -> Floats:
        """Return the matrix of the values, without their weights, times `block`."""
        return _kernels(self.values).multiply(self, block)

    def fitted(self, left: Floats, right: Floats) -> Floats:
        """Return left @ right.T at the entries, in the type of those blocks."""
        return _kernels(self.values).fitted(self, left, right)

    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> tuple[Self, Floats]:
        """Return weights * (values - left @ right.T), and `row_loops.residual_rows`' sums."""
        out = namespace(self.values).empty(len(self.values), dtype)
        return self._holding(out, self.weights), _kernels(out).residual(self, left, right, out)

    def squared_residual(self, left: Floats, right: Floats) -> float:
        nowhere = namespace(self.values).empty(0, np.float32)
        return float(_kernels(nowhere).residual(self, left, right, nowhere)[0])

    def ridge(self, basis: Floats, factor: Floats, step: RidgeStep, gradient: Any) -> RidgeSums:
        """Run `row_loops.ridge_rows` on every row, and write `gradient` unless it is None."""
        out = factor[:0] if gradient is None else gradient
        return _kernels(basis).ridge(self, basis, factor, step, out)

    def posterior(self, others: Floats, step: PosteriorStep, out: Any) -> tuple[Floats, float]:
        """Run the `posterior_loops` on every row. `out` holds the four outputs of the last."""
        return _kernels(others).posterior(self, others, step, out)

    def product_gram(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Return P.T @ diag(weights) @ P and values @ P, for P = left[rows] * right[cols]."""
        return _kernels(left).product_gram(self, left, right)


def by_row_and_column(
    rows: Integers,
    cols: Integers,
    y: Floats,
    shape: tuple[int, int],
    scale: float = 1.0,
    xp: Namespace = np,
    weights: Floats | None = None,
) -> tuple[CompressedRows, CompressedRows]:
    """Return y * scale by row and by column, sorted so that the entries' order is forgotten."""
    each = SORTING_BYTES + (0 if weights is None else WEIGHT_BYTES)
    require_memory(xp, each * len(y), f"{len(y):,} entries")
    rows, cols, y = (to_device(xp, array) for array in (rows, cols, y))
    weights = None if weights is None else to_device(xp, weights)
    by_row = CompressedRows.from_entries(cols, rows, y, scale, shape[1], weights).transposed(
        shape[0]
    )
    return by_row, by_row.transposed(shape[1])
