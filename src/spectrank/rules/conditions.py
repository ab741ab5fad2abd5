"""The rules by which some values of one column settle another: as one value, or as no value."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.predictive import Adjusted, Predictive
from ..storage.records import stored
from ..storage.shapes import expect, expect_within
from ..tables.cells import Cells
from .rule import Naming, Rounding, Rule

_MOST_SHOWN = 4  # Values in a sentence.


@dataclass(frozen=True, eq=False)
class Condition(Rule):
    """What holds of a `target` wherever a `key` has some values. Both are among the `variables`.

    It works backwards too: a gap in the key is given no value that its row's target contradicts.

    Attributes:
        choices: Every value that the key has had, in ascending order.
        holds: Whether the rule holds at each of those.
    """

    key: int
    target: int
    choices: Floats
    holds: Mask

    @abstractmethod
    def _likelihoods(self, cells: Cells) -> Floats:
        """Return the chance of each row's target under each choice, of shape (rows, choices)."""

    def _find(self, keys: Floats) -> tuple[Integers, Mask]:
        """Return each key's position among the choices, and whether the rule holds there."""
        places = np.minimum(self.choices.searchsorted(keys), len(self.choices) - 1)
        return places, (self.choices[places] == keys) & self.holds[places]

    def weigh(
        self, probabilities: Floats, cells: Cells, category: int, rng: np.random.Generator | None
    ) -> Floats:
        if self.key != cells.width + category:
            return probabilities
        odds = probabilities.copy()
        odds[:, self.choices.astype(int)] *= self._likelihoods(cells)
        return odds

    def _move_keys(self, values: Floats, cells: Cells) -> Floats:
        """Move each contradicted answer for a numeric key to the nearest choice that is not."""
        if self.key >= cells.width or not cells.is_gappy[self.key]:
            return values
        rows = np.flatnonzero(np.isnan(cells.values[:, self.key]))
        some = cells.take(rows)
        distances = np.abs(values[rows, self.key, None] - self.choices)
        is_allowed = self._likelihoods(some) > 0
        low, high = np.broadcast_to(some.bounds, (2, *some.values.shape))[..., self.key, None]
        is_open = is_allowed & (low <= self.choices) & (self.choices <= high)
        is_contradicted = ~is_allowed[np.arange(len(rows)), distances.argmin(axis=1)]
        moves = (is_contradicted | (is_allowed.sum(axis=1) == 1)) & is_open.any(axis=1)
        nearest = np.where(is_open, distances, np.inf).argmin(axis=1)
        moved = values.copy()
        moved[rows[moves], self.key] = self.choices[nearest[moves]]
        return moved

    def _describe_keys(self, naming: Naming, chosen: Mask) -> str:
        words = [naming.spell(self.key, choice) for choice in self.choices[chosen].tolist()]
        if len(words) > _MOST_SHOWN:
            words[_MOST_SHOWN - 1 :] = [f"one of {len(words) - _MOST_SHOWN + 1:,} more"]
        return f"where {naming.names[self.key]} is {' or '.join(words)}"

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_within("a rule's columns", np.array([self.key, self.target]), columns + len(levels))
        expect(self, holds=(len(self.choices),))
        if self.key >= columns:
            expect_within("a rule's levels", self.choices.astype(int), levels[self.key - columns])


@stored("fixed", "key target choices holds fixed")
@dataclass(frozen=True, eq=False)
class Fixed(Condition):
    """A target that has one value at some choices of the key. `fixed` has that for each choice."""

    fixed: Floats

    def _look_up(self, keys: Floats) -> Floats:
        places, holds = self._find(keys)
        return np.where(holds, self.fixed[places], np.nan)

    def _likelihoods(self, cells: Cells) -> Floats:
        targets = cells.complete(self.target, cells.values)[:, None]
        return 1.0 * (np.isnan(targets) | ~self.holds | (targets == self.fixed))

    def implies(self, other: "Fixed") -> bool:
        """Say whether another rule is only this one read backwards."""
        if (other.key, other.target) != (self.target, self.key):
            return False
        choices, values = other.choices[other.holds, None], other.fixed[other.holds, None]
        return bool(((self.choices == values) | (self.holds & (self.fixed != choices))).all())

    def deduce(self, cells: Cells) -> Cells:
        if not cells.is_gappy[self.target]:
            return cells
        return cells.settle(self.target, self._look_up(cells.variables[:, self.key]))

    def weigh(
        self, probabilities: Floats, cells: Cells, category: int, rng: np.random.Generator | None
    ) -> Floats:
        if self.target != cells.width + category:
            return super().weigh(probabilities, cells, category, rng)
        codes = self._look_up(cells.complete(self.key, cells.values))[:, None]
        return np.where(np.isnan(codes), probabilities, codes == np.arange(probabilities.shape[1]))

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        values = self._move_keys(values, cells)
        if self.target >= cells.width or not cells.is_gappy[self.target]:
            return values
        settled = cells.settle(self.target, self._look_up(cells.complete(self.key, values)))
        return np.where(cells.gaps & ~settled.gaps, settled.values, values)

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        return Adjusted(self.enforce(predictive.mean, cells), predictive)

    def describe(self, naming: Naming) -> list[str]:
        name = naming.names[self.target]
        values = np.unique(self.fixed[self.holds]).tolist()
        if len(values) > 2:
            return [f"{naming.names[self.key]} fixes {name}"]
        return [
            f"{name} is {naming.spell(self.target, value)} "
            + self._describe_keys(naming, self.holds & (self.fixed == value))
            for value in values
        ]

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        super().check_shapes(columns, levels)
        expect(self, fixed=(len(self.choices),))
        if self.target >= columns:
            codes = self.fixed[self.holds].astype(int)
            expect_within("a rule's levels", codes, levels[self.target - columns])


@stored("skipped", "key target choices holds blank_rate share")
@dataclass(frozen=True, eq=False)
class Skipped(Condition):
    """A target that is blank at some choices of the key, as a question is that was not asked.

    So its being blank speaks for those choices, where the key is a gap too.

    Attributes:
        blank_rate: How often it is blank at the other choices.
        share: The share of the rows that have those others.
    """

    blank_rate: float
    share: float

    def _likelihoods(self, cells: Cells) -> Floats:
        is_blank = np.isnan(cells.variables[:, self.target, None])
        return np.where(self.holds, is_blank, np.where(is_blank, self.blank_rate, 1))

    def _update_keys(self, values: Floats, cells: Cells, rng: np.random.Generator | None) -> Floats:
        """Apply Bayes' rule to a numeric key, whose model could not see that a target is blank."""
        if self.key >= cells.width:
            return values
        values = self._move_keys(values, cells)
        rows = np.flatnonzero(np.isnan(cells.variables[:, [self.key, self.target]]).all(axis=1))
        keys = values[rows, self.key]
        skips = self.choices[self.holds]
        nearest = skips[np.abs(keys[:, None] - skips).argmin(axis=1)]
        kept = self.blank_rate / (self.blank_rate * self.share + 1 - self.share)
        keeps = kept if rng is None else rng.random(len(rows)) < kept
        bounds = np.broadcast_to(cells.bounds, (2, *values.shape))[:, rows, self.key]
        values[rows, self.key] = np.clip(keeps * keys + (1 - keeps) * nearest, *bounds)
        return values

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        return Adjusted(self._update_keys(predictive.mean, cells, None), predictive)

    def mend(
        self, draws: Floats, predictive: Predictive, cells: Cells, rng: np.random.Generator
    ) -> Floats:
        return self._update_keys(draws, cells, rng)

    def find_skipped(self, values: Floats, cells: Cells) -> Mask:
        keys = cells.complete(self.key, values)
        if self.key < cells.width:  # A fill stands for the choice that is nearest to it.
            nearest = self.choices[np.abs(keys[:, None] - self.choices).argmin(axis=1)]
            keys = np.where(cells.gaps[:, self.key] & ~np.isnan(keys), nearest, keys)
        return np.outer(self._find(keys)[1], np.arange(cells.variables.shape[1]) == self.target)

    def describe(self, naming: Naming) -> list[str]:
        keys = self._describe_keys(naming, self.holds)
        return [f"{naming.names[self.target]} does not apply {keys}"]
