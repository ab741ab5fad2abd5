"""Low rank in every unfolding, by ADMM with a falling threshold that spares strong directions."""

import numpy as np

from ...checks import Floats
from ...kernels.unfolding import Unfolding, mode_values
from .learner import Draft, Learner, Observed

_COOLING = 0.93
_MEMORY = 0.8  # Multipliers fade, or those from a higher threshold would keep the fill ringing.
_FULL_PACE = 0.2  # With a smaller share of cells observed, each step achieves less in proportion.
_WORTH_WAITING = 0.05  # While steps at full pace gain this much, the threshold stays.
_OFFSET_RATE = 0.2
_LOWEST = 1e-4  # Of the first threshold. Gram matrices in float32 resolve no less.


class Annealing(Learner):
    """A singular value s above the threshold t becomes s - t^2 / s. Observed cells stay exact."""

    name, _settling_steps = "low rank", 12

    def __init__(self, data: Observed) -> None:
        super().__init__(data)
        self._pace = min(data.share / _FULL_PACE, 1.0)
        self.patience = round(12 / max(self._pace, 0.25))
        # A matrix's two unfoldings are the same.
        self._modes = range(data.seen.ndim if data.seen.ndim > 2 else 1)
        self._multipliers = [np.zeros_like(data.values) for _ in self._modes]
        self._guesses: list[Floats | None] = [None] * len(self._modes)

    def start(self, seed: Floats | None, error: float) -> None:
        W = self._data.values * self._data.seen
        threshold = max(mode_values(W, mode)[0] for mode in self._modes)
        self.draft, self._lowest = Draft(W, (threshold, 0.0)), _LOWEST * threshold

    def _resume(self, draft: Draft) -> None:
        W = np.where(self._data.seen, self._data.values, draft.estimate)
        self.draft = Draft(W, draft.state)

    def step(self, gain: float | None) -> None:
        W, (threshold, offset) = self.draft
        if gain is not None and gain < _WORTH_WAITING * self._pace:
            threshold = max(threshold * _COOLING, self._lowest)
        copy, total = np.empty_like(W), np.zeros_like(W)
        for mode, multiplier in zip(self._modes, self._multipliers, strict=True):
            multiplier *= _MEMORY
            multiplier += W
            multiplier -= offset
            unfolding = Unfolding(multiplier, mode, self._guesses[mode])
            s = unfolding.values
            kept = s[s > threshold]
            unfolding.reshaped(kept - threshold**2 / kept, copy)
            self._guesses[mode] = unfolding.guess(len(kept))
            multiplier -= copy
            total += copy
            total -= multiplier
        total /= len(self._modes)
        total += offset
        np.subtract(self._data.values, total, out=copy)
        total += np.multiply(copy, self._data.seen, out=copy)
        # A wrong offset would cost every mode a direction, so it is fitted too.
        offset += _OFFSET_RATE * float(copy.mean()) / self._data.share
        self.draft = Draft(total, (threshold, offset))

    def is_ripe(self, error: float) -> bool:
        """What is left to find stays under the threshold until that has fallen to its size."""
        threshold, seen = self.draft.state[0], self._data.share * self._data.seen.size
        return threshold <= self._lowest or threshold**2 < error * seen * self._data.share
