"""What tuning needs of the measurements: to solve for them, to split them and to score on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...checks import Floats, Integers, Numbers
from ...lowrank import LowRank
from ...operators import Entries, Operator
from ...operators.operator import measured
from ...solvers.convex.path import MatrixPath

PARTS = 10
_MOST_FOLDS = 5
_WANTED_HELD_OUT = 4000  # Small data take several folds, to steady the score.

Targets = Callable[[NDArray[np.bool_]], tuple[Operator, Numbers]]
"""From a mask of training measurements, the whole problem less what was first learned on them."""


def held_out_parts(sizes: Integers, wanted: int = _WANTED_HELD_OUT) -> list[int]:
    """The part to hold out in each of up to five folds, until `wanted` measurements have been."""
    usable = np.flatnonzero((sizes > 0) & (sizes < sizes.sum()))[:_MOST_FOLDS]
    return usable[np.cumsum(sizes[usable]) - sizes[usable] < wanted].tolist()


def training_masks(
    op: Operator, seed: int, wanted: int = _WANTED_HELD_OUT
) -> Iterator[NDArray[np.bool_]]:
    parts = op.shuffled_parts(PARTS, seed)
    return (parts != part for part in held_out_parts(np.bincount(parts), wanted))


class Measured(ABC):
    size: int

    @property
    @abstractmethod
    def arrays(self) -> tuple[Operator, Numbers]:
        """The operator and y, for the methods that hold W whole."""

    @abstractmethod
    def is_zero(self) -> bool: ...

    @abstractmethod
    def pull(self) -> float:
        """The sum of the magnitudes in A*(y), which none of its singular values exceeds."""

    @abstractmethod
    def path(self, seed: int, device: str) -> MatrixPath: ...

    @abstractmethod
    def splits(self, seed: int) -> Iterator[tuple[Self, Self]]:
        """For each fold: what is seen, and what is held out."""

    @abstractmethod
    def squares(self, W: LowRank, device: str) -> Floats:
        """The squared error of each measurement."""

    @abstractmethod
    def squares_by_rank(self, W: LowRank, device: str) -> Floats:
        """The summed squared errors with W cut to rank 0, 1 and so on."""


class Measurements(Measured):
    def __init__(self, op: Operator, y: Numbers, targets: Targets | None = None) -> None:
        self._op, self._y, self._targets, self.size = op, y, targets, op.size

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        return self._op, self._y

    def is_zero(self) -> bool:
        return not self._y.any()

    def pull(self) -> float:
        pulls = self._y if isinstance(self._op, Entries) else self._op.backward(self._y)
        return float(np.abs(pulls).sum())

    def path(self, seed: int, device: str) -> MatrixPath:
        return MatrixPath.of(self._op, self._y, random_state=seed, device=device)

    def splits(self, seed: int) -> Iterator[tuple[Self, Self]]:
        for train in training_masks(self._op, seed):
            whole, y = self._targets(train) if self._targets else self.arrays
            seen, held = (type(self)(whole.subset(keep), y[keep]) for keep in (train, ~train))
            yield seen, held

    def squares(self, W: LowRank, device: str) -> Floats:
        return np.abs(self._y - measured(self._op, W, device)) ** 2

    def squares_by_rank(self, W: LowRank, device: str) -> Floats:
        return peeled(self._y, W, lambda direction: measured(self._op, direction, device))


def peeled(y: Numbers, W: LowRank, measure: Callable[[LowRank], Numbers]) -> Floats:
    """|y|^2, and what is left of it as each direction of W in turn is taken away."""
    squares = [np.vdot(y, y).real]
    for k in range(W.rank):
        y = y - measure(LowRank(W.U[:, [k]], W.s[[k]], W.Vt[[k]]))
        squares.append(np.vdot(y, y).real)
    return np.array(squares)
