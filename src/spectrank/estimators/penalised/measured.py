"""What tuning needs of the measurements: to solve for them, to split them and to predict them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...checks import Floats, Mask, Numbers
from ...lowrank import LowRank
from ...operators import Entries, Operator
from ...operators.operator import measured
from ...solvers.convex.path import MatrixPath
from ..selection import HeldOut


class Measured(Protocol):
    """The measurements y = A(W) + noise that a penalty is fitted to, wherever they are kept."""

    @property
    def size(self) -> int: ...

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        """These are the operator and y, for the methods that hold W whole."""

    def is_zero(self) -> bool: ...

    def gradient_bound(self) -> float:
        """Return the sum of the magnitudes in A*(y), which none of its singular values exceeds."""

    def path(self, seed: int, device: str) -> MatrixPath: ...

    def splits(self) -> Iterator[tuple["Measured", "Measured"]]:
        """Yield each fold's training measurements and its held-out ones."""

    def predicted_by(self, W: LowRank, device: str) -> HeldOut:
        """Return the measurements beside those of `W`."""

    def rss_by_rank(self, W: LowRank, device: str) -> Floats:
        """Return the residual sum of squares with `W` cut to rank 0, 1 and so on."""


@dataclass(frozen=True, eq=False)
class Measurements:
    """An operator and its values, in memory. `train_masks` marks each fold's training ones."""

    op: Operator
    y: Numbers
    train_masks: Sequence[Mask] = ()
    centred_on: Callable[[Mask], tuple[Operator, Numbers]] | None = None
    """This gives the whole problem less the intercepts that a fold's training values imply."""

    @property
    def size(self) -> int:
        return self.op.size

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        return self.op, self.y

    def is_zero(self) -> bool:
        return not self.y.any()

    def gradient_bound(self) -> float:
        gradient = self.y if isinstance(self.op, Entries) else self.op.backward(self.y)
        return float(np.abs(gradient).sum())

    def path(self, seed: int, device: str) -> MatrixPath:
        return MatrixPath.of(self.op, self.y, seed, device)

    def splits(self) -> Iterator[tuple[Measured, Measured]]:
        for train in self.train_masks:
            op, y = self.centred_on(train) if self.centred_on else self.arrays
            own, rest = (Measurements(op.subset(keep), y[keep]) for keep in (train, ~train))
            yield own, rest

    def predicted_by(self, W: LowRank, device: str) -> HeldOut:
        return HeldOut(self.y, measured(self.op, W, device))

    def rss_by_rank(self, W: LowRank, device: str) -> Floats:
        return running_rss(self.y, W, lambda direction: measured(self.op, direction, device))


def running_rss(y: Numbers, W: LowRank, measure: Callable[[LowRank], Numbers]) -> Floats:
    """Return |y|^2, and what is left of it as each direction of `W` in turn is taken away."""
    rss = [np.vdot(y, y).real]
    for k in range(W.rank):
        y = y - measure(LowRank(W.U[:, [k]], W.s[[k]], W.Vt[[k]]))
        rss.append(np.vdot(y, y).real)
    return np.array(rss)
