"""Features from which cells a row observed: who rates a film says much about how they will."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...checks import Floats
from ...kernels.arrays import on_host, to_device_of
from ...kernels.linalg import column_dots, padded
from ...kernels.sparse import Pair, Rows
from ...storage.records import stored
from ...storage.shapes import expect
from .initial_state import leading_right_vectors

_MOST_DIRECTIONS = 48  # Six SIMD vectors. Later directions cost as much, and are mostly noise.
_IDS_PER_DIRECTION = 8  # So that each slope of the prior has several ids to be learned from.


@stored("pattern_features", "projection count_range")
@dataclass(frozen=True, eq=False)
class PatternFeatures:
    """The map from a row's set of observed columns to regressors for its prior.

    They are the log of its count, and its coordinates along the leading singular directions of the
    0/1 matrix of observed cells. Compare the implicit feedback of SVD++ (Koren, 2008).

    Attributes:
        projection: Those directions, of shape (columns, directions).
        count_range: The least and the greatest number of entries in a fitted row.
    """

    projection: Floats
    count_range: tuple[float, float]

    @classmethod
    def fit(
        cls, entries: Pair, seed: int, earlier: "PatternFeatures | None" = None
    ) -> tuple["PatternFeatures", Floats]:
        """Return the map, and the features of these rows.

        Those of an `earlier` fit to most of the same entries serve as its directions.
        """
        own, other = (np.maximum(np.diff(side.indptr), 1) for side in entries)
        count = min(_MOST_DIRECTIONS, min(len(own), len(other)) // _IDS_PER_DIRECTION)
        directions: Floats = np.zeros((len(other), 0))
        if earlier is not None:
            directions = earlier.projection
        elif count:
            # Halfway between letting the popular columns decide and weighing all columns alike.
            a, b = own**-0.5, other**-0.25
            matrix = entries[0].indicator(), entries[1].indicator()
            found = leading_right_vectors(matrix, (a, b), count, np.random.default_rng(seed))
            directions = on_host(found * b[:, None])
        unscaled = cls(directions.astype(np.float32), (float(own.min()), float(own.max())))
        features = unscaled(entries[0])
        coordinates = features[:, 1:]
        size = (
            math.sqrt(column_dots(coordinates, coordinates).sum() / max(coordinates.size, 1)) or 1.0
        )
        coordinates /= size
        return replace(unscaled, projection=unscaled.projection / size), features

    def log_counts(self, counts: Floats) -> Floats:
        """Return the first feature, held within the fitted range, beyond which slopes are blind."""
        return np.log1p(np.clip(counts, *self.count_range))[:, None]

    def __call__(self, entries: Rows) -> Floats:
        """Return each row's features, of shape (rows, 1 + directions)."""
        counts, width = np.diff(entries.indptr).astype(float), self.projection.shape[1]
        projection = padded(to_device_of(counts, self.projection), np.float32)
        sums = entries.indicator().multiply(projection)
        coordinates = sums[:, :width] / np.sqrt(np.maximum(counts, 1))[:, None]
        return np.hstack([self.log_counts(counts), coordinates])

    def check_shapes(self, columns: int, features: int) -> None:
        expect(self, projection=(columns, features - 1))
