"""The model that fills a table's categories, each from all the other cells of its row."""

from dataclasses import dataclass, replace

import numpy as np

from ...checks import Floats
from ...errors import logger
from ...kernels.threads import serial_blas, side_by_side
from ...storage.records import stored
from ...storage.shapes import expect_optional, expect_same
from ...tables.cells import Cells, split_wanted_rows
from ...tables.groups import Groups
from .classifier import Classifier
from .cluster_odds import fit_prior_rows, update_by_cluster
from .level_scores import find_crossed
from .row_features import RowFeatures

_MOST_FITTED = 100_000  # Rows, which is more than a classifier takes.


@stored("level_model", "features classifiers prior_rows")
@dataclass(frozen=True, eq=False)
class LevelModel:
    """One of the `classifiers` for each category. Like a `Model`, it sees standardised numbers.

    If the rows come in clusters, each category has its `prior_rows`, as from `fit_prior_rows`.
    """

    features: RowFeatures
    classifiers: list[Classifier]
    prior_rows: Floats | None = None

    @classmethod
    def fit(cls, cells: Cells, seed: int) -> "LevelModel":
        """Fit each category to the rows in which its level is known."""

        def learn(at: int) -> Classifier:
            logger.info("learning category %d of %d", at + 1, len(cells.categories))
            known = np.flatnonzero(cells.codes[:, at] >= 0)
            rows = np.random.default_rng([seed, at, 2]).permutation(known)[:_MOST_FITTED]
            inputs = features.for_category(at, design[rows], cells.codes[rows])
            return Classifier.fit(*inputs, cells.codes[rows, at], cells.categories[at], [seed, at])

        with serial_blas():
            features, design = RowFeatures.fit(cells, pools=True)
            classifiers = side_by_side(learn, len(cells.categories))
            model = cls(features, classifiers)
            if cells.groups is None:
                return model
            crossed = np.flatnonzero(find_crossed(cells)).tolist()
            prior_rows = np.full(len(classifiers), np.inf)
            prior_rows[crossed] = [model._fit_prior_rows(cells, at) for at in crossed]
        return replace(model, prior_rows=prior_rows)

    def probabilities(
        self,
        cells: Cells,
        category: int,
        seed: int | None = None,
        rng: np.random.Generator | None = None,
    ) -> Floats:
        """Return the odds of a category's levels in each row, as if its own level were a gap.

        For a draw, a `seed` gives the coefficients, and `rng` what belongs to these rows' clusters.
        """
        inputs = self.features.for_category(category, self.features.design(cells), cells.codes)
        classifier = self.classifiers[category]
        found = classifier.probabilities(
            *inputs, None if seed is None else np.random.default_rng(seed)
        )
        if cells.groups is None or not self.is_clustered(category):
            return found
        assert self.prior_rows is not None
        prior = self.prior_rows[category] * classifier.shares
        return update_by_cluster(found, cells.codes[:, category], Groups(cells.groups), prior, rng)

    def is_clustered(self, category: int) -> bool:
        """Say whether a row's level is told by those of its cluster's other rows."""
        return self.prior_rows is not None and bool(np.isfinite(self.prior_rows[category]))

    def _fit_prior_rows(self, cells: Cells, category: int) -> float:
        """Judge from the first clusters that have enough known levels between them."""
        width = max(len(cells.categories[category].levels), cells.width, 200)
        known = cells.take(cells.codes[:, category] >= 0)
        some = known.take(split_wanted_rows(np.ones(len(known), bool), width, known.groups)[0])
        assert some.groups is not None
        found = self.probabilities(some, category)
        shares = self.classifiers[category].shares
        return fit_prior_rows(found, some.codes[:, category], Groups(some.groups), shares)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_same("level_model.classifiers", (len(self.classifiers),), (len(levels),))
        expect_optional(self, len(levels), "prior_rows")
        self.features.check_shapes(columns, levels)
        for at, classifier in enumerate(self.classifiers):
            width = self.features.width - int(np.sum(self.features.level_scores.owners == at))
            classifier.check_shapes(levels[at], width, int(np.sum(self.features.uncoded != at)))
