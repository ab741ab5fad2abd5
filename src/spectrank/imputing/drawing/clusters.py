"""The posterior of each cluster's own levels, given which its rows are independent."""

from dataclasses import replace
from itertools import islice

import numpy as np
import scipy.linalg

from ...checks import Floats, Integers
from ...distributions.normal_scores import NormalScores
from ...models.clustered import ClusteredModel, sort_into_clusters
from ...models.mixture import MixtureModel
from ...models.model import Model
from ...models.transformed import Transformed
from ...tables.cells import Cells
from ...tables.groups import Groups
from .bootstrap import count_knots, find_skewed

MOST_COLUMNS = 40
"""A step of the sampler costs the cube of the columns, for each row."""

_MOST_LEVELS = 10  # Directions in which the clusters differ most.
# Steps between two draws. With half the information missing, each leaves half of the last one.
_THINNING, _LEAST_THINNING, _LARGE = 10, 5, 20_000


class ClusterSampler:
    """A sampler of the clusters in a standardised `table`, whose first `width` columns are numbers.

    Its current draw gives each row its cluster's levels as further columns. Those serve either its
    own `gaussian`, or a mixture that is fitted to them.
    """

    def __init__(self, table: Floats, labels: Integers, width: int, seed: int) -> None:
        is_number = np.arange(table.shape[1]) < width
        is_skewed = find_skewed(table) & is_number
        self._unskewing = NormalScores.fit(table, is_skewed * 1.0, count_knots(len(table)))
        cells = replace(Cells.of(self._unskewing.forward(table)), groups=labels)
        start = ClusteredModel.fit(cells).gaussian
        groups = Groups(labels)
        self._labels = groups.labels
        self.is_constant = groups.find_constant(table)
        # A row on its own is left to the model of rows, in which large clusters count for more.
        self._is_drawn = np.outer(groups.sizes > 1, self.is_constant & is_number)
        self._directions = np.eye(cells.width)[:, ~self.is_constant]
        if self._directions.shape[1] > _MOST_LEVELS:
            varying = np.ix_(~self.is_constant, ~self.is_constant)
            vectors = scipy.linalg.eigh(start.between[varying], start.within[varying])[1]
            self._directions = self._directions @ vectors[:, -_MOST_LEVELS:]
        thinning = _THINNING if table.size < _LARGE else _LEAST_THINNING
        blocks = [rows for _, rows in sort_into_clusters(cells)]
        chain = start.chain(blocks, np.random.default_rng([seed, 2]))
        self._draws = islice(chain, 0, None, thinning)
        self._model, self._levels = next(self._draws)

    def advance(self) -> None:
        """Go on to the next draw."""
        self._model, self._levels = next(self._draws)

    @property
    def gaussian(self) -> Model:
        """This is the two-level model of the rows, as they are `with_levels`."""
        line = [np.array([0.0, 1.0])] * len(self._model.means)
        scale = NormalScores(self._unskewing.knots + line, self._unskewing.images + line)
        return Transformed(scale, MixtureModel(self._model.joint))

    def with_levels(self, table: Floats, labels: Integers) -> Floats:
        """Return some rows, and beside them the levels of the clusters with their `labels`."""
        return np.hstack([table, self._levels[self._labels.searchsorted(labels)]])

    def find_departures(self, table: Floats, labels: Integers) -> Floats:
        """Return some rows with their skew and their clusters' levels taken off."""
        return self._unskewing.forward(table) - self._levels[self._labels.searchsorted(labels)]

    def with_scores(self, table: Floats, labels: Integers) -> Floats:
        """Return them for a mixture: with their constants filled, and a few standardised levels."""
        places = self._labels.searchsorted(labels)
        scores = self._levels @ self._directions
        scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-300)
        constants = self._unskewing.inverse(self._levels)[places]
        filled = np.where(self._is_drawn[places] & np.isnan(table), constants, table)
        return np.hstack([filled, scores[places]])
