"""What the learned fills have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...checks import Floats
from ...kernels.arrays import Namespace, on_host, to_device


class Clumps(NamedTuple):
    """Gaps that come in runs along one mode, as when a sensor is down or a whole pixel is lost."""

    mode: int = 0
    length: int = 1
    share: float = 0.0
    """Of all the gaps."""


@dataclass(frozen=True, eq=False)
class Observed:
    values: Floats
    """In float32, with a variance near 1. Only the cells that are `seen` may be used."""
    seen: NDArray[np.bool_]
    clumps: Clumps

    @cached_property
    def share(self) -> float:
        return int(np.count_nonzero(self.seen)) / self.seen.size

    def moved(self, xp: Namespace) -> "Observed":
        return Observed(to_device(xp, self.values), to_device(xp, self.seen), self.clumps)


class Draft(NamedTuple):
    """A fill, and what a learner needs to take it up again. Later steps leave both alone."""

    estimate: Floats
    state: Any


class Learner(ABC):
    """A fill that grows more detailed with each step, until held-out cells say to stop."""

    name: ClassVar[str]
    _settling_steps: ClassVar[int]

    patience = 10
    """How many steps without a gain show that the best has passed."""
    draft: Draft

    def __init__(self, data: Observed) -> None:
        self._data = data

    @abstractmethod
    def start(self, seed: Floats | None, error: float) -> None:
        """Set out from the best fill so far, if any, which has this mean squared error."""

    @abstractmethod
    def step(self, gain: float | None) -> None:
        """`gain` is the share of the held-out error that the last step removed.

        With None, the step adds no detail.
        """

    @abstractmethod
    def _resume(self, draft: Draft) -> None: ...

    def is_ripe(self, error: float) -> bool:
        """Whether a pause at this mean squared error may be taken for the end."""
        return True

    def predicted(self, cells: Any) -> Floats:
        """The fill at these positions in the flattened tensor, on the host."""
        return on_host(self.draft.estimate.reshape(-1)[cells])

    def settled(self, draft: Draft) -> Floats:
        """The fill once a draft that was made from fewer cells has taken in all of these."""
        self._resume(draft)
        del draft
        for _ in range(self._settling_steps):
            self.step(None)
        return self.predicted(slice(None)).reshape(self._data.seen.shape)
