"""The contract of a rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.predictive import Predictive
from ..tables.cells import Cells
from ..tables.kinds import GAP

Rounding = Callable[[int, Integers, Floats], Floats]
"""This takes a column's position, some rows and their values, and returns those rounded."""


class Naming(NamedTuple):
    """The `names` of a table's numbers and then its categories, their `levels`, and its `group`.

    `words` has those for any codes that stand for the items of a panel's keys.
    """

    names: Sequence[str]
    levels: Sequence[Sequence[Any]]
    group: str = "groups"
    words: Sequence[Sequence[str]] = ()

    def spell_key(self, key: int, item: Any) -> str:
        """Return an item of one of the keys."""
        return self.words[key][int(item)] if key < len(self.words) else str(item)

    def spell(self, variable: int, value: float) -> str:
        """Return a number, or the level that it is the code of."""
        category = variable - len(self.names) + len(self.levels)
        return f"{value:.10g}" if category < 0 else repr(self.levels[category][int(value)])


class Rule(ABC):
    """Something that the answers for the gaps must obey, in the caller's units.

    The bounds that the cells come with prevail over every rule.
    """

    def deduce(self, cells: Cells) -> Cells:
        """Return the cells with any gaps filled that it leaves no doubt about."""
        return cells

    def weigh(
        self, probabilities: Floats, cells: Cells, category: int, rng: np.random.Generator | None
    ) -> Floats:
        """Return the odds of a category's levels in each row. With `rng`, they are for a draw."""
        return probabilities

    def find_skipped(self, values: Floats, cells: Cells) -> Mask | bool:
        """Mark the `variables` that do not apply, once the numbers have these `values`."""
        return False

    def describe(self, naming: Naming) -> list[str]:
        """Return it in sentences, unless it is a matter of one column's range."""
        return []

    def narrow(self, cells: Cells) -> Cells:
        """Return the cells with their bounds drawn in to what the rule allows."""
        return cells

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        """Return the distribution of the numeric gaps, given that they obey the rule."""
        return predictive

    def narrow_draws(self, predictive: Predictive, cells: Cells) -> Cells:
        """Return the cells with the bounds beyond which a row is drawn again."""
        return cells

    def mend(
        self, draws: Floats, predictive: Predictive, cells: Cells, rng: np.random.Generator
    ) -> Floats:
        """Return a table of new `draws`, moved as little as it takes to obey the rule."""
        return self.enforce(draws, cells)

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        """Return answers that obey it again after they were shifted or rounded.

        Gaps that must move do so by their `deviations`, and then take any `rounding`.
        """
        return values

    @abstractmethod
    def check_shapes(self, columns: int, levels: list[int]) -> None:
        """Raise `ValueError` unless its arrays suit so many numbers, and such categories."""


def find_skipped(rules: Sequence[Rule], values: Floats, cells: Cells) -> Mask:
    """Mark the gaps among the `variables` that do not apply, given the numbers' `values`."""
    skipped = np.zeros((len(cells), cells.width + len(cells.categories)), bool)
    for rule in rules:
        skipped |= rule.find_skipped(values, cells)
    if cells.limits is not None:
        skipped[:, : cells.width] &= ~cells.limits.cells
    return skipped & np.hstack([cells.gaps, cells.codes == GAP])


def rows_within(fences: Floats, cells: Cells) -> Mask:
    """Mark the rows with no value beyond its column's `fences`, with shape (rows, 1).

    A row that breaks a rule in its observed cells is not held to it in its gaps. Nor is one of a
    new series that breaks it at the nearest times.
    """
    values = cells.nearby_values
    return ~np.any((values < fences[0]) | (values > fences[1]), axis=1, keepdims=True)
