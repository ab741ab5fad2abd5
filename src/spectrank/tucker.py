"""A tensor held as a small core and one factor for each mode."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .checks import Numbers
from .kernels.arrays import as_array
from .storage.records import stored

# Numbers in the temporary array of `at`: 8 MB, however many cells are asked for.
_BLOCK_ITEMS = 1 << 20


@stored("tucker", "core factors")
@dataclass(frozen=True, eq=False, repr=False)
class Tucker:
    """The tensor `core`, multiplied along each mode by that mode's factor.

    In a solver's estimate the factors have orthonormal columns. It unpacks as `core, factors`,
    which is the form that TensorLy takes.
    """

    core: Numbers
    factors: list[Numbers]

    def __post_init__(self) -> None:
        object.__setattr__(self, "core", as_array(self.core))
        object.__setattr__(self, "factors", [as_array(factor) for factor in self.factors])
        shapes = [factor.shape for factor in self.factors]
        if not shapes or [shape[1:] for shape in shapes] != [(r,) for r in self.core.shape]:
            raise ValueError(
                "a core of shape (r1, r2, ...) needs factors of shapes (n1, r1), (n2, r2), ...; "
                f"got {self.core.shape} and {shapes}"
            )

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> "Tucker":
        """Return the zero tensor of this shape, with every rank 0."""
        return cls(np.zeros((0,) * len(shape)), [np.zeros((length, 0)) for length in shape])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    @property
    def ranks(self) -> tuple[int, ...]:
        """The rank of each mode."""
        return self.core.shape

    @property
    def rank(self) -> int:
        """The largest of `ranks`."""
        return max(self.ranks)

    def at(self, *indices: ArrayLike) -> Numbers:
        """Return the values at some cells, given positions for each mode, as in NumPy."""
        if len(indices) != len(self.factors):
            raise ValueError(
                f"at takes positions for each of the {len(self.factors)} modes, got {len(indices)}"
            )
        spread = np.broadcast_arrays(*indices)
        cells = checks.tensor_cells([index.ravel() for index in spread], self.shape)
        count, width = len(cells[0]), math.prod(self.ranks[1:])
        if count * width >= math.prod(self.shape):
            return self.to_dense()[tuple(cells)].reshape(spread[0].shape)[()]
        values = np.empty(count, np.result_type(self.core, *self.factors))
        length = max(1, _BLOCK_ITEMS // max(1, width))
        for start in range(0, count, length):
            block = slice(start, start + length)
            part = np.tensordot(self.factors[0][cells[0][block]], self.core, 1)
            for factor, positions in zip(self.factors[1:], cells[1:], strict=True):
                part = np.einsum("ir,ir...->i...", factor[positions[block]], part)
            values[block] = part
        return values.reshape(spread[0].shape)[()]

    def to_dense(self) -> Numbers:
        """Return the whole tensor as an array."""
        dense = self.core
        for factor in self.factors:
            dense = np.tensordot(dense, factor, (0, 1))
        return dense

    def __iter__(self) -> Iterator[Any]:
        return iter((self.core, self.factors))

    def __getitem__(self, at: int) -> Any:
        return (self.core, self.factors)[at]

    def __len__(self) -> int:
        return 2

    def __repr__(self) -> str:
        return f"Tucker(shape={self.shape}, ranks={self.ranks})"
