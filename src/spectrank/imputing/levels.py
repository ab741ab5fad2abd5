"""The answers for a table's categories: those of their model, under the table's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers, Mask
from ..kernels.threads import serial_blas
from ..models.categories.level_model import LevelModel
from ..rules.rule import Rule
from ..tables.cells import Cells, split_wanted_rows
from ..tables.kinds import GAP


class LevelAnswers(NamedTuple):
    """A `model` of the categories, some `cells` as it takes them, and as the `rules` take them."""

    model: LevelModel
    scaled: Cells
    cells: Cells
    rules: Sequence[Rule] = ()

    def _predict(
        self, category: int, wanted: Mask, chosen: Integers, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield blocks of the `wanted` rows with their probabilities, given any `chosen` levels."""
        width = max(len(self.cells.categories[category].levels), self.cells.width, 32)
        # A draw is given the earlier ones, and a fill only what was observed.
        scaled = self.scaled if rng is None else replace(self.scaled, codes=chosen)
        cells = replace(self.cells, chosen=chosen)
        seed = None if rng is None else int(rng.integers(1 << 62))
        with serial_blas():
            for rows in split_wanted_rows(wanted, width, cells.groups):
                odds = self.model.probabilities(scaled.take(rows), category, seed, rng)
                block = cells.take(rows)
                for rule in self.rules:
                    weighed = rule.weigh(odds, block, category, rng)
                    if weighed is not odds:  # A row that no level could suit is exempt.
                        odds = np.where(weighed.any(axis=1, keepdims=True), weighed, odds)
                odds = odds[wanted[rows]]
                yield rows[wanted[rows]], odds / odds.sum(axis=1, keepdims=True)

    def probabilities(self, category: int) -> Floats:
        """Return those of one category, of shape (rows, levels). An observed level is certain."""
        codes = self.cells.codes[:, category]
        table = 1.0 * (codes[:, None] == np.arange(len(self.cells.categories[category].levels)))
        for rows, probabilities in self._predict(category, codes < 0, self.cells.codes):
            table[rows] = probabilities
        return table

    def fill(self) -> Integers:
        """Return the codes with the likeliest level in each gap."""
        codes = self.cells.codes.copy()
        for at, gaps in enumerate((self.cells.codes == GAP).T):
            for rows, probabilities in self._predict(at, gaps, codes):
                codes[rows, at] = probabilities.argmax(axis=1)
        return codes

    def intervals(self, level: float) -> Integers:
        """Return the codes of both ends, of shape (2, rows, categories)."""
        codes = self.cells.codes
        ends = np.stack([codes, codes])
        for at, gaps in enumerate((codes == GAP).T):
            for rows, probabilities in self._predict(at, gaps, codes):
                ends[:, rows, at] = self.cells.categories[at].interval(probabilities, level)
        return ends

    def draw(self, rng: np.random.Generator) -> Integers:
        """Draw the gaps' levels in turn, so that those in one row agree with each other."""
        codes = self.cells.codes.copy()
        for at in rng.permutation(codes.shape[1]).tolist():
            for rows, probabilities in self._predict(at, codes[:, at] == GAP, codes.copy(), rng):
                below = probabilities.cumsum(axis=1)[:, :-1]
                codes[rows, at] = np.sum(below <= rng.random((len(rows), 1)), axis=1)
        return codes
