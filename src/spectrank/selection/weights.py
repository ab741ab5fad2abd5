"""The units in which the learned models take a caller's weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Floats
from ..storage.records import stored

# Times the weights' geometric mean. A value with more is as good as exact, and would only make
# the learned noise, by which a model sizes its start, say nothing of the others.
_MOST_WEIGHT = 1e4


@stored("weight_units", "mean cap typical")
@dataclass(frozen=True)
class WeightUnits:
    """The map from a caller's weights to those of a model: held below `cap`, and over `mean`.

    A value that comes with no weight has the `typical` one, which is their harmonic mean.
    """

    mean: float = 1.0
    cap: float = math.inf
    typical: float = 1.0

    @classmethod
    def of(cls, summed: Callable[[Callable[[Any], Any]], Any]) -> "WeightUnits":
        """Learn them through `summed`, which sums a function over groups of positive weights."""
        count, logs, inverses = summed(lambda w: np.array([len(w), np.log(w).sum(), (1 / w).sum()]))
        cap = _MOST_WEIGHT * math.exp(logs / count)
        mean = summed(lambda weights: np.minimum(weights, cap).sum()) / count
        return cls(float(mean), cap, float(count / inverses))

    def __call__(self, weights: Floats | None, shape: tuple[int, ...]) -> Floats | None:
        """Return the model's weights for values of this shape, or None if all are 1."""
        if weights is None:
            return None if self.typical == self.mean else np.full(shape, self.typical / self.mean)
        return np.minimum(weights, self.cap) / self.mean
