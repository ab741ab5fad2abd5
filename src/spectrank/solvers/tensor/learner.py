"""What the tensor learners have in common: their data, their iterates and their interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...kernels.arrays import Namespace, on_host, to_device
from ..driver import State, drive


class GapRuns(NamedTuple):
    """The runs in a tensor's gaps, as when a sensor is down or a whole pixel is lost.

    A `fraction` of all the gaps lie in runs along `mode`, of about this `length`.
    """

    mode: int = 0
    length: int = 1
    fraction: float = 0.0


@dataclass(frozen=True, eq=False)
class TrainingTensor:
    """A learner's data: float32 `values` with a variance near 1, to be read only where `seen`."""

    values: Floats
    seen: Mask
    runs: GapRuns

    @cached_property
    def fraction_seen(self) -> float:
        return int(np.count_nonzero(self.seen)) / self.seen.size

    def to_device(self, xp: Namespace) -> "TrainingTensor":
        return TrainingTensor(to_device(xp, self.values), to_device(xp, self.seen), self.runs)


class Iterate(NamedTuple):
    """An estimate of the whole tensor, and the `state` that its learner needs to go on from it.

    Later steps overwrite neither.
    """

    estimate: Floats
    state: Any


class Learner(ABC):
    """An iteration whose fill grows more detailed with each step, until validation stops it."""

    name: ClassVar[str]
    _refit_steps: ClassVar[int]

    patience = 10
    """This many steps without a gain show that the best has passed, though the errors wobble."""
    iterate: Iterate

    def __init__(self, data: TrainingTensor) -> None:
        self._data = data

    @abstractmethod
    def start(self, estimate: Floats | None, mse: float) -> None:
        """Start from the best `estimate` so far, if any, which has this mean squared error."""

    @abstractmethod
    def step(self, improvement: float | None) -> float:
        """Take a step, and return the mean squared residual at the observed cells.

        `improvement` is the fraction of the held-out error that the last step removed. With None,
        the step keeps the model's complexity fixed.
        """

    @abstractmethod
    def _resume(self, iterate: Iterate) -> None: ...

    def may_stop(self, mse: float) -> bool:
        """Say whether a pause at this held-out mean squared error may be taken for the end."""
        return True

    def predicted(self, cells: Any) -> Floats:
        """Return the fill at these positions in the flattened tensor, on the host."""
        return on_host(self.iterate.estimate.reshape(-1)[cells])

    def refit(self, iterate: Iterate) -> Floats:
        """Return the fill once an `iterate` from a fold has taken in all the observed cells."""
        self._resume(iterate)
        del iterate
        drive((State(self.step(None)) for _ in count()), self.name, self._refit_steps)
        return self.predicted(slice(None)).reshape(self._data.seen.shape)
