"""The answers for a table's categories: those of their model, under the table's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers, Mask
from ..kernels.threads import serial_blas
from ..models.categories.level_model import LevelModel
from ..models.time.level_chain import LevelChain, Neighbours
from ..rules.rule import Rule
from ..tables.cells import Cells, Chronology, split_wanted_rows
from ..tables.kinds import GAP

_MOST_JUDGED = 20_000  # Rows, on which a chain is fitted.


class LevelAnswers(NamedTuple):
    """A `model` of the categories, some `cells` as it takes them, and as the `rules` take them.

    In time order, each category may also have one of the `chains`.
    """

    model: LevelModel
    scaled: Cells
    cells: Cells
    rules: Sequence[Rule] = ()
    chains: Sequence[LevelChain | None] = ()

    def fit_chains(self) -> list[LevelChain | None]:
        """Return a chain for each category whose neighbours in time add to its own row."""
        order = self.cells.order
        if order is None or order.timeline.columns is not None:
            return []
        chains: list[LevelChain | None] = []
        for at, codes in enumerate(self.cells.codes.T):
            is_judged = (codes >= 0) & (np.cumsum(codes >= 0) <= _MOST_JUDGED)
            found = list(self._replace(rules=())._predict(at, is_judged, self.cells.codes))
            if not found:
                chains.append(None)
                continue
            rows, odds = map(np.concatenate, zip(*found, strict=True))
            chains.append(
                LevelChain.fit(codes[rows], Neighbours.find(codes, order).take(rows), odds)
            )
        return chains if any(chains) else []

    def _chain(self, category: int) -> tuple[LevelChain, Chronology] | None:
        chain = self.chains[category] if self.chains else None
        return (chain, self.cells.order) if chain and self.cells.order else None

    def _predict(
        self, category: int, wanted: Mask, chosen: Integers, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield blocks of the `wanted` rows with their probabilities, given any `chosen` levels."""
        if rng is None and not wanted.any():
            return
        width = max(len(self.cells.categories[category].levels), self.cells.width, 32)
        # A draw is given the earlier ones, and a fill only what was observed.
        scaled = self.scaled if rng is None else replace(self.scaled, codes=chosen)
        cells = replace(self.cells, chosen=chosen)
        seed = None if rng is None else int(rng.integers(1 << 62))
        in_time = self._chain(category)
        around = in_time and Neighbours.find(self.cells.codes[:, category], in_time[1])
        with serial_blas():
            for rows in split_wanted_rows(wanted, width, cells.groups):
                odds = self.model.probabilities(scaled.take(rows), category, seed, rng)
                if in_time and around:
                    odds = odds * in_time[0].weigh(around.take(rows))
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
            in_time = self._chain(at)
            lasting = in_time[0].draw_quantiles(in_time[1], rng) if in_time else None
            for rows, probabilities in self._predict(at, codes[:, at] == GAP, codes.copy(), rng):
                quantiles = rng.random(len(rows)) if lasting is None else lasting[rows]
                below = probabilities.cumsum(axis=1)[:, :-1]
                codes[rows, at] = np.sum(below <= quantiles[:, None], axis=1)
        return codes
