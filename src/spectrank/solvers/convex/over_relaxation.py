"""The over-relaxation of the sweeps of alternating ridge."""

import math
from typing import NamedTuple

# Over-relaxation converges only below 2, and ever more slowly near it. A value of 1 is a plain
# sweep; the start is a mild step beyond that.
_LEAST_RELAXATION, _MOST_RELAXATION = 1.25, 1.98


class SweepSettings(NamedTuple):
    """The over-relaxation factor, and the number of conjugate-gradient steps for each row."""

    relaxation: float
    steps: int


class OverRelaxation:
    """Successive over-relaxation, tuned from the observed rate (after Young, 1954).

    With two blocks of unknowns, the best relaxation takes the square root of the number of sweeps,
    as momentum would, and needs no memory. It assumes exact row solves, so a slow problem also gets
    more conjugate-gradient steps. The problem is not linear, so Young's formula is a heuristic.
    """

    def __init__(self) -> None:
        self.relaxation = _LEAST_RELAXATION
        self._falls: list[float] = []

    @property
    def settings(self) -> SweepSettings:
        """The settings for the next sweep."""
        return SweepSettings(self.relaxation, round(2 / math.sqrt(2 - self.relaxation)))

    def still_to_fall(self, fall: float) -> float:
        """Estimate the total fall of the sweeps to come, after one that offered `fall`."""
        return fall / (2 - self.relaxation) * (self.relaxation - 1)

    def forget(self) -> None:
        """Discard the observed rate, because the problem has changed."""
        self._falls.clear()

    def record(self, fall: float) -> None:
        """Take note of the fall in the objective that a sweep's row solves offered."""
        self._falls.append(fall)
        relaxation, room = self.relaxation, 2 - self.relaxation
        span = max(2, int(1 / room))
        if len(self._falls) < span + 2 or not self._falls[-1 - span] > 0:
            return
        rate = (fall / self._falls[-1 - span]) ** (0.5 / span)
        if rate < (relaxation - 1) ** 0.75:
            # At or past the best value the rate is relaxation - 1, so try a little less.
            self.relaxation = max(_LEAST_RELAXATION, 2 - 1.2 * room)
        elif rate < 1:
            jacobi_rate = (rate + relaxation - 1) / (relaxation * math.sqrt(rate))
            best = 2 / (1 + math.sqrt(max(1 - jacobi_rate**2, 0)))
            self.relaxation = min(best, 2 - room / 2, _MOST_RELAXATION)
        self.forget()
