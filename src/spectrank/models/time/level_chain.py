"""What a category's levels at the neighbouring times say of a gap between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...solvers.series.interpolation import neighbours
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.cells import Chronology

_MOST_LEVELS = 60  # More have too many transitions to count.
_FARTHEST = 200  # Steps, beyond which a neighbour says nothing.
_PRIOR_STEPS = 1.0  # From each level, which are spread as the levels are.
_POWERS = np.array([0.25, 0.5, 0.75, 1.0])
_CLEAR = 5.0  # Nats.


class Neighbours(NamedTuple):
    """The nearest known levels before and after each row, and how many `steps` away they are.

    Both have shape (2, rows). A neighbour that does not exist is at `_FARTHEST`.
    """

    levels: Integers
    steps: Integers

    @classmethod
    def find(cls, codes: Integers, order: Chronology) -> "Neighbours":
        """Look along each row's series, past the row's own code. A negative one is not known."""
        timeline = order.timeline
        grid = timeline.gridded(np.where(codes < 0, np.nan, codes)[:, None])
        back, on = (each[:, 0] for each in neighbours(grid, timeline.ages))
        back = np.where(timeline.ages > 0, np.roll(back, 1) + 1, np.inf)
        on = np.where(
            (np.roll(timeline.ages, -1) > 0) & (not order.causal), np.roll(on, -1) + 1, np.inf
        )
        steps = np.minimum([back, on], _FARTHEST).astype(int)[:, timeline.places]
        times = timeline.places + np.where(steps < _FARTHEST, steps, 0) * [[-1], [1]]
        return cls(np.nan_to_num(grid[times, 0]).astype(int), steps)

    def take(self, rows: Integers) -> "Neighbours":
        return Neighbours(self.levels[:, rows], self.steps[:, rows])


@stored("level_chain", "transitions shares power")
@dataclass(frozen=True, eq=False)
class LevelChain:
    """A Markov chain of a category's levels, whose evidence is taken to some `power`.

    The power is below 1 where the row's own cells already say much of the same.

    Attributes:
        transitions: The probability of each next level, of shape (levels, levels).
        shares: How common each level is.
    """

    transitions: Floats
    shares: Floats
    power: float

    @classmethod
    def fit(cls, codes: Integers, around: Neighbours, odds: Floats) -> "LevelChain | None":
        """Return the chain, if it clearly improves the `odds` of some rows' known `codes`."""
        count = odds.shape[1]
        if count > _MOST_LEVELS:
            return None
        shares = (np.bincount(codes, minlength=count) + 1) / (len(codes) + count)
        is_next = around.steps[0] == 1
        pairs = np.bincount(count * around.levels[0, is_next] + codes[is_next], minlength=count**2)
        counts = pairs.reshape(count, count) + _PRIOR_STEPS * shares
        chain = cls(counts / counts.sum(axis=1, keepdims=True), shares, 1.0)
        evidence = chain.weigh(around)

        def score(power: float) -> float:
            weighed = odds * evidence**power + 1e-300
            return float(np.log(weighed[np.arange(len(codes)), codes] / weighed.sum(axis=1)).sum())

        gains = np.array([score(power) for power in _POWERS]) - score(0)
        # Each transition that was counted here gains about a nat by chance, on its two sides.
        is_clear = gains.max() > _CLEAR + np.count_nonzero(pairs)
        return cls(chain.transitions, shares, float(_POWERS[gains.argmax()])) if is_clear else None

    def weigh(self, around: Neighbours) -> Floats:
        """Return the factor by which the neighbours multiply each level's odds, in each row."""
        moves = np.empty((int(around.steps.max(initial=0)) + 1, *self.transitions.shape))
        moves[0] = np.eye(len(self.shares))
        for steps in range(1, len(moves)):
            moves[steps] = moves[steps - 1] @ self.transitions
        moves[_FARTHEST:] = self.shares
        arriving = moves[around.steps[0], around.levels[0]] / self.shares
        leaving = moves[around.steps[1], :, around.levels[1]]
        return (arriving * leaving) ** self.power

    def draw_quantiles(self, order: Chronology, rng: np.random.Generator) -> Floats:
        """Return a uniform number for each row, which lasts as long as levels do."""
        timeline = order.timeline
        chance = self.shares @ self.shares
        staying = (self.shares @ self.transitions.diagonal() - chance) / (1 - chance + 1e-12)
        is_fresh = (rng.random(len(timeline.ages)) > staying) | (timeline.ages == 0)
        return rng.random(len(is_fresh))[np.cumsum(is_fresh) - 1][timeline.places]

    def check_shapes(self, levels: int) -> None:
        expect(self, transitions=(levels, levels), shares=(levels,))
