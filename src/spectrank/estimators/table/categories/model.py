"""A table's categories: their kinds and, if they are to be filled, their models."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ....checks import Floats, Integers
from ....errors import logger
from ....kernels.threads import serial_blas
from ....storage.records import stored
from ....tables.kinds import GAP, Category
from ..design.level_scores import CodedRows
from ..design.row_features import RowFeatures
from .classifier import Classifier

_BLOCK_ITEMS = 1 << 20  # Rows x levels.
_MOST_FITTED = 100_000  # Rows, which is more than a classifier takes.


@stored("categories", "positions kinds features classifiers")
@dataclass(frozen=True, eq=False)
class Categories:
    """The categories at some `positions` in a table.

    In its methods, `table` holds the standardised numbers that vary, and `codes` the levels.
    """

    positions: Integers
    kinds: list[Category]
    features: RowFeatures | None = None
    classifiers: list[Classifier] = field(default_factory=list)

    @classmethod
    def none(cls) -> "Categories":
        return cls(np.empty(0, int), [])

    @classmethod
    def of(cls, kinds: dict[int, Category]) -> "Categories":
        return cls(np.array(list(kinds), int), list(kinds.values()))

    @property
    def by_position(self) -> dict[int, Category]:
        return dict(zip(self.positions.tolist(), self.kinds, strict=True))

    def fitted(self, table: Floats, codes: Integers, seed: int) -> "Categories":
        """Return them with a classifier for each."""
        rng, classifiers = np.random.default_rng(seed), []
        with serial_blas():
            features, design = RowFeatures.fit(table, CodedRows(codes, self.kinds), pools=True)
            for at, kind in enumerate(self.kinds):
                logger.info("learning category %d of %d", at + 1, len(self.kinds))
                rows = rng.permutation(np.flatnonzero(codes[:, at] >= 0))[:_MOST_FITTED]
                own = features.of(at, design[rows], codes[rows])
                classifiers.append(Classifier.fit(*own, codes[rows, at], kind, [seed, at]))
        return replace(self, features=features, classifiers=classifiers)

    def _predicted(
        self, at: int, table: Floats, codes: Integers, rows: Integers, seed: int | None = None
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield blocks of `rows` with their probabilities, at any `seed`'s draw of the model."""
        assert self.features is not None
        length = 1 + _BLOCK_ITEMS // max(len(self.kinds[at].levels), table.shape[1], 32)
        with serial_blas():
            for block in np.split(rows, range(length, len(rows), length)) if len(rows) else ():
                design = self.features.design(table[block], codes[block])
                rng = None if seed is None else np.random.default_rng(seed)
                own = self.features.of(at, design, codes[block])
                yield block, self.classifiers[at].probabilities(*own, rng)

    def probabilities(self, at: int, table: Floats, codes: Integers) -> Floats:
        """Return one category's, of shape (rows, levels). An observed level is certain."""
        out = (codes[:, at, None] == np.arange(len(self.kinds[at].levels))).astype(float)
        for rows, found in self._predicted(at, table, codes, np.flatnonzero(codes[:, at] < 0)):
            out[rows] = found
        return out

    def filled(self, table: Floats, codes: Integers) -> Integers:
        """Return the codes with the likeliest level in each gap."""
        out = codes.copy()
        for at, gaps in enumerate((codes == GAP).T):
            for rows, probabilities in self._predicted(at, table, codes, np.flatnonzero(gaps)):
                out[rows, at] = probabilities.argmax(axis=1)
        return out

    def intervals(self, table: Floats, codes: Integers, level: float) -> Integers:
        """Return the codes of both ends, of shape (2, rows, categories)."""
        out = np.stack([codes, codes])
        for at, gaps in enumerate((codes == GAP).T):
            for rows, probabilities in self._predicted(at, table, codes, np.flatnonzero(gaps)):
                out[:, rows, at] = self.kinds[at].interval(probabilities, level)
        return out

    def drawn(self, table: Floats, codes: Integers, rng: np.random.Generator) -> Integers:
        """Draw the gaps' levels in turn, so that those in one row agree with each other."""
        out = codes.copy()
        for at in rng.permutation(len(self.kinds)).tolist():
            gaps, seed = np.flatnonzero(codes[:, at] == GAP), int(rng.integers(1 << 62))
            for rows, probabilities in self._predicted(at, table, out, gaps, seed):
                below = probabilities.cumsum(axis=1)[:, :-1]
                out[rows, at] = np.sum(below < rng.random((len(rows), 1)), axis=1)
        return out
