"""What tuning needs of the measurements: to solve for them, to split them and to predict them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ...checks import Floats, Mask, Numbers
from ...losses import SQUARED, Loss
from ...lowrank import LowRank
from ...operators import Entries, Operator
from ...operators.operator import measured
from ...operators.terms.misfit import Misfit
from ...operators.weighted import with_unit_weights
from ...selection import HeldOut
from ...solvers.convex.path import MatrixPath


class Measured(Protocol):
    """The measurements y = A(W) + noise that a penalty is fitted to, wherever they are kept."""

    @property
    def size(self) -> int: ...

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        """These are the operator and y with any weights folded in, for plain least squares."""

    def is_zero(self) -> bool: ...

    def gradient_bound(self) -> float:
        """Return the sum of the magnitudes in the gradient at 0, which bounds its spectrum."""

    def path(self, seed: int, device: str) -> MatrixPath: ...

    def splits(self) -> Iterator[tuple["Measured", "Measured"]]:
        """Yield each fold's training measurements and its held-out ones."""

    def predicted_by(self, W: LowRank, device: str) -> HeldOut:
        """Return the measurements beside those of `W`."""

    def loss_by_rank(self, W: LowRank, device: str) -> Floats:
        """Return the loss with `W` cut to rank 0, 1 and so on."""


@dataclass(frozen=True, eq=False)
class Measurements:
    """An operator and its values, in memory. `train_masks` marks each fold's training ones."""

    op: Operator
    y: Numbers
    train_masks: Sequence[Mask] = ()
    centred_on: Callable[[Mask], tuple[Operator, Numbers]] | None = None
    """This gives the whole problem less the intercepts that a fold's training values imply."""
    loss: Loss = SQUARED
    weights: Floats | None = None

    @property
    def _misfit(self) -> Misfit:
        return Misfit(self.loss, self.y, self.weights)

    @property
    def size(self) -> int:
        return self.op.size

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        return with_unit_weights(self.op, self.y, self.weights)

    def is_zero(self) -> bool:
        return not self._misfit.residual(np.zeros(self.size)).any()

    def gradient_bound(self) -> float:
        residual = self._misfit.residual(np.zeros(self.size))
        gradient = residual if isinstance(self.op, Entries) else self.op.backward(residual)
        return float(np.abs(gradient).sum())

    def path(self, seed: int, device: str) -> MatrixPath:
        return MatrixPath.of(self.op, self.y, seed, device, "auto", self.loss, self.weights)

    def splits(self) -> Iterator[tuple["Measurements", "Measurements"]]:
        for train in self.train_masks:
            op, y = self.centred_on(train) if self.centred_on else (self.op, self.y)
            yield self._part(op, y, train), self._part(op, y, ~train)

    def _part(self, op: Operator, y: Numbers, keep: Mask) -> "Measurements":
        weights = None if self.weights is None else self.weights[keep]
        return Measurements(op.subset(keep), y[keep], loss=self.loss, weights=weights)

    def predicted_by(self, W: LowRank, device: str) -> HeldOut:
        return scored(self._misfit, measured(self.op, W, device))

    def loss_by_rank(self, W: LowRank, device: str) -> Floats:
        measure = partial(measured, self.op, device=device)
        return running_losses(self._misfit, np.zeros(self.size), W, measure)


def running_losses(
    misfit: Misfit, z: Numbers, W: LowRank, measure: Callable[[LowRank], Numbers]
) -> Floats:
    """Return the loss at the predictions `z`, and as each direction of `W` in turn is added."""
    losses = [misfit.value(z)]
    for k in range(W.rank):
        z = z + measure(LowRank(W.U[:, [k]], W.s[[k]], W.Vt[[k]]))
        losses.append(misfit.value(z))
    return np.array(losses)


def scored(misfit: Misfit, z: Numbers) -> HeldOut:
    """Return the values of `misfit` beside the predictions `z`, on the scale of the values."""
    losses = None if misfit.is_quadratic else 2 * misfit.loss.value(z, misfit.y)
    return HeldOut(misfit.y, misfit.loss.mean(z), weights=misfit.weights, losses=losses)
