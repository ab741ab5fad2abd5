"""The rule that some columns have one value in each cluster, as a patient has one sex."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers
from ..distributions.predictive import Adjusted, Predictive
from ..storage.records import stored
from ..storage.shapes import expect_positions
from ..tables.cells import Cells
from ..tables.groups import Groups
from .rule import Naming, Rounding, Rule


@stored("constant_within", "variables")
@dataclass(frozen=True, eq=False)
class ConstantWithin(Rule):
    """The `variables` that are constant within groups. A group with no value gets one answer."""

    variables: Integers

    @classmethod
    def find(cls, cells: Cells) -> "ConstantWithin | None":
        """Return the rule, if the rows are in groups and any column obeys it."""
        if cells.groups is None:
            return None
        variables = np.flatnonzero(Groups(cells.groups).find_constant(cells.observed_variables))
        return cls(variables) if len(variables) else None

    def deduce(self, cells: Cells) -> Cells:
        if (groups := _group(cells)) is None:
            return cells
        shared = groups.shared(cells.variables[:, self.variables])[groups.places]
        for variable, known in zip(self.variables.tolist(), shared.T, strict=True):
            # A level that was not fitted has no code to copy.
            is_code = variable >= cells.width
            cells = cells.settle(variable, np.where(is_code & (known < 0), np.nan, known))
        return cells

    def weigh(
        self, probabilities: Floats, cells: Cells, category: int, rng: np.random.Generator | None
    ) -> Floats:
        if cells.width + category not in self.variables or (groups := _group(cells)) is None:
            return probabilities
        pooled = groups.means(probabilities)
        # A level that another rule excludes in one row is excluded in them all.
        pooled *= groups.reduce(np.minimum, probabilities) > 0
        if rng is not None:  # The greatest of these odds is a draw from them.
            odds = pooled / rng.exponential(size=pooled.shape)
            pooled = 1.0 * (odds == odds.max(axis=1, keepdims=True))
        return pooled[groups.places]

    def share(self, values: Floats, cells: Cells, is_draw: bool) -> Floats:
        """Give the gaps of a group that has no value the mean of their `values`, or the first."""
        columns = self.variables[self.variables < cells.width]
        if (groups := _group(cells)) is None or not cells.gaps[:, columns].any():
            return values
        own = values[:, columns]
        common = own[groups.firsts] if is_draw else groups.means(own)
        is_open = groups.counts(cells.values[:, columns]) == 0
        bounds = np.broadcast_to(cells.bounds, (2, *values.shape))[..., columns]
        shared = values.copy()
        shared[:, columns] = np.where(
            is_open[groups.places], np.clip(common[groups.places], *bounds), own
        )
        return shared

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        return _SharedInGroups(self.share(predictive.mean, cells, False), predictive, self, cells)

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        return self.share(values, cells, True)

    def describe(self, naming: Naming) -> list[str]:
        names = (naming.names[at] for at in self.variables.tolist())
        return [
            f"{name} is constant within {naming.group}" for name in names if name != naming.group
        ]

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect_positions(self, "variables", columns + len(levels))


def _group(cells: Cells) -> Groups | None:
    labels = cells.groups
    return None if labels is None else cells.derive(Groups, lambda: Groups(labels))


@dataclass(frozen=True, eq=False)
class _SharedInGroups(Adjusted):
    """A distribution whose quantiles, like its mean, are shared as a `rule` shares them."""

    rule: ConstantWithin
    cells: Cells

    def quantiles(self, level: float) -> Floats:
        return np.stack([self.rule.share(x, self.cells, False) for x in self.inner.interval(level)])
