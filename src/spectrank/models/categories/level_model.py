"""The model that fills a table's categories, each from all the other cells of its row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...checks import Floats, Integers
from ...errors import logger
from ...kernels.threads import serial_blas
from ...storage.records import stored
from ...storage.shapes import expect_same
from ...tables.cells import Cells
from ...tables.kinds import GAP
from .classifier import Classifier
from .row_features import RowFeatures

_BLOCK_ITEMS = 1 << 20  # Rows x levels.
_MOST_FITTED = 100_000  # Rows, which is more than a classifier takes.


@stored("level_model", "features classifiers")
@dataclass(frozen=True, eq=False)
class LevelModel:
    """One of the `classifiers` for each category. Like a `Model`, it sees standardised numbers."""

    features: RowFeatures
    classifiers: list[Classifier]

    @classmethod
    def fit(cls, cells: Cells, seed: int) -> "LevelModel":
        """Fit each category to the rows in which its level is known."""
        rng = np.random.default_rng(seed)
        classifiers = []
        with serial_blas():
            features, design = RowFeatures.fit(cells, pools=True)
            for at, kind in enumerate(cells.categories):
                logger.info("learning category %d of %d", at + 1, len(cells.categories))
                rows = rng.permutation(np.flatnonzero(cells.codes[:, at] >= 0))[:_MOST_FITTED]
                inputs = features.for_category(at, design[rows], cells.codes[rows])
                classifiers.append(Classifier.fit(*inputs, cells.codes[rows, at], kind, [seed, at]))
        return cls(features, classifiers)

    def _predict(
        self, cells: Cells, category: int, wanted: Integers, seed: int | None = None
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield blocks of the `wanted` rows with their probabilities, at any `seed`'s draw."""
        length = 1 + _BLOCK_ITEMS // max(len(cells.categories[category].levels), cells.width, 32)
        with serial_blas():
            for start in range(0, len(wanted), length):
                rows = wanted[start : start + length]
                block = cells.take(rows)
                inputs = self.features.for_category(
                    category, self.features.design(block), block.codes
                )
                rng = None if seed is None else np.random.default_rng(seed)
                yield rows, self.classifiers[category].probabilities(*inputs, rng)

    def probabilities(self, cells: Cells, category: int) -> Floats:
        """Return those of one category, of shape (rows, levels). An observed level is certain."""
        codes = cells.codes[:, category]
        table = (codes[:, None] == np.arange(len(cells.categories[category].levels))).astype(float)
        for rows, probabilities in self._predict(cells, category, np.flatnonzero(codes < 0)):
            table[rows] = probabilities
        return table

    def fill(self, cells: Cells) -> Integers:
        """Return the codes with the likeliest level in each gap."""
        codes = cells.codes.copy()
        for at, gaps in enumerate((cells.codes == GAP).T):
            for rows, probabilities in self._predict(cells, at, np.flatnonzero(gaps)):
                codes[rows, at] = probabilities.argmax(axis=1)
        return codes

    def intervals(self, cells: Cells, level: float) -> Integers:
        """Return the codes of both ends, of shape (2, rows, categories)."""
        ends = np.stack([cells.codes, cells.codes])
        for at, gaps in enumerate((cells.codes == GAP).T):
            for rows, probabilities in self._predict(cells, at, np.flatnonzero(gaps)):
                ends[:, rows, at] = cells.categories[at].interval(probabilities, level)
        return ends

    def draw(self, cells: Cells, rng: np.random.Generator) -> Integers:
        """Draw the gaps' levels in turn, so that those in one row agree with each other."""
        drawn = replace(cells, codes=cells.codes.copy())
        for at in rng.permutation(len(cells.categories)).tolist():
            gaps = np.flatnonzero(cells.codes[:, at] == GAP)
            for rows, probabilities in self._predict(drawn, at, gaps, int(rng.integers(1 << 62))):
                below = probabilities.cumsum(axis=1)[:, :-1]
                drawn.codes[rows, at] = np.sum(below < rng.random((len(rows), 1)), axis=1)
        return drawn.codes

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_same("level_model.classifiers", (len(self.classifiers),), (len(levels),))
        self.features.check_shapes(columns, levels)
        for at, classifier in enumerate(self.classifiers):
            width = self.features.width - int(np.sum(self.features.level_scores.owners == at))
            classifier.check_shapes(levels[at], width, int(np.sum(self.features.uncoded != at)))
