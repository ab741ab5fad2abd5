"""Features from which cells a row observed: who rates a film says much about how they will."""

from dataclasses import dataclass

import numpy as np

from ...checks import Floats
from ...kernels.arrays import on_host, to_device_of
from ...kernels.linalg import padded
from ...kernels.sparse import Pair, Rows
from .variational import leading_right

_MOST_DIRECTIONS, _IDS_PER_DIRECTION = 48, 8


@dataclass(frozen=True, eq=False)
class Pattern:
    """A row's log count, and its place along the pattern's leading directions."""

    projection: Floats
    count_range: tuple[float, float]

    @classmethod
    def of(cls, entries: Pair, seed: int) -> "Pattern":
        own, other = (np.maximum(np.diff(side.indptr), 1) for side in entries)
        count = min(_MOST_DIRECTIONS, min(len(own), len(other)) // _IDS_PER_DIRECTION)
        # Halfway between letting the popular columns decide and weighing all columns alike.
        a, b = own**-0.5, other**-0.25
        matrix = entries[0].indicator().scaled(a, b), entries[1].indicator().scaled(b, a)
        projection = np.zeros((len(other), 0), np.float32)
        if count:
            directions = leading_right(matrix, count, np.random.default_rng(seed))
            size = np.sqrt(np.mean(matrix[0].multiply(padded(directions, np.float32)) ** 2))
            projection = on_host((directions * b[:, None] / size).astype(np.float32))
        return cls(projection, (float(own.min()), float(own.max())))

    def count_features(self, counts: Floats) -> Floats:
        """Held within the fitted range, since the slopes say nothing beyond it."""
        return np.log1p(np.clip(counts, *self.count_range))[:, None]

    def features(self, entries: Rows) -> Floats:
        counts = np.diff(entries.indptr).astype(float)
        places = entries.indicator().multiply(
            padded(to_device_of(counts, self.projection), np.float32)
        )
        places = places[:, : self.projection.shape[1]] / np.sqrt(np.maximum(counts, 1))[:, None]
        return np.hstack([self.count_features(counts), places])
