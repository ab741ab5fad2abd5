"""Kinds of cluster, such as the arms of a trial, in which the rows have different relations.

One model of all the rows would weaken an interaction between a cluster's kind and a slope within
it. So where the relations clearly differ, each kind gets a bootstrap of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ...checks import Floats, Integers, Mask
from ...models.model import Generative, Model
from ...tables.cells import Cells
from ...tables.groups import Groups
from .bootstrap import MixtureBootstrap

_MOST_KINDS, _ROWS_PER_COLUMN, _FEWEST_PAIRS = 4, 10, 20
_CHANCE = 0.01  # A needless split costs only a little precision.
_MOST_ROWS, _MOST_COLUMNS = 20_000, 12


def find_strata(table: Floats, departures: Floats, is_constant: Mask) -> int | None:
    """Return the constant column of a `table` by which the rows' covariances differ most clearly.

    `departures` are the numbers less their clusters' levels, with NaN in the gaps.
    """
    some = np.s_[:: 1 + len(table) // _MOST_ROWS]
    first, second = np.triu_indices(min(departures.shape[1], _MOST_COLUMNS))
    products = departures[some, first] * departures[some, second]
    chances = {}
    for at in np.flatnonzero(is_constant).tolist():
        is_known = ~np.isnan(table[some, at])
        kinds = Groups(table[some, at][is_known])
        if len(kinds) > _MOST_KINDS or kinds.sizes.min() < _ROWS_PER_COLUMN * table.shape[1]:
            continue
        own = products[is_known][:, kinds.counts(products[is_known]).min(axis=0) >= _FEWEST_PAIRS]
        means = kinds.means(own)
        precisions = kinds.counts(own) / (kinds.means(own**2) - means**2 + 1e-12)
        common = np.sum(precisions * means, axis=0) / precisions.sum(axis=0)
        statistics = np.sum(precisions * (means - common) ** 2, axis=0)
        chances[at] = len(first) * chdtrc(len(kinds) - 1, statistics.max(initial=0))
    best = min(chances, key=chances.__getitem__, default=None)
    return best if best is not None and len(chances) * chances[best] < _CHANCE else None


def _assign(keys: Floats, values: Floats) -> Iterator[Mask]:
    """Mark the rows nearest to each of the `values`. A gap goes to the first."""
    nearest = np.nan_to_num(np.abs(keys[:, None] - values)).argmin(axis=1)
    return (nearest == at for at in range(len(values)))


@dataclass(frozen=True, eq=False)
class Stratified(Generative):
    """One of the `models` of the other columns, for each of the `values` of a `key` column."""

    key: int
    values: Floats
    models: list[Model]

    @property
    def name(self) -> str:
        return f"{self.models[0].name} for each kind of cluster"

    def _split(self, cells: Cells) -> Iterator[tuple[Model, Mask, Cells, float]]:
        strata = _assign(cells.values[:, self.key], self.values)
        for model, rows, value in zip(self.models, strata, self.values.tolist(), strict=True):
            if rows.any():
                yield model, rows, Cells.of(np.delete(cells.values[rows], self.key, axis=1)), value

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        moments = np.empty((2, *cells.values.shape))
        for model, rows, others, value in self._split(cells):
            moments[:, rows] = np.insert(model.moments(others), self.key, 0, axis=2)
            moments[0, rows, self.key] = value
        return moments

    def draw(self, cells: Cells, rng: np.random.Generator) -> Floats:
        draws = np.empty(cells.values.shape)
        for model, rows, others, value in self._split(cells):
            draws[rows] = np.insert(model.draw(others, rng), self.key, value, axis=1)
        return draws

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        for model in self.models:
            model.check_shapes(columns - 1, levels)


class StratifiedBootstrap:
    """A `MixtureBootstrap` for each of the `values` of a table's `key` column."""

    def __init__(
        self,
        key: int,
        values: Floats,
        table: Floats,
        is_scored: Mask,
        groups: Integers,
        most: int,
        seed: int,
    ) -> None:
        self._key = key
        self._values = values
        self._strata = list(_assign(table[:, key], values))
        others = np.delete(table, key, axis=1)
        self._bootstraps = [
            MixtureBootstrap(others[rows], np.delete(is_scored, key), groups[rows], most, seed)
            for rows in self._strata
        ]

    @property
    def model(self) -> Model:
        """This is the mixtures as fitted to the rows themselves."""
        return Stratified(self._key, self._values, [each.model for each in self._bootstraps])

    def draw_model(self, rng: np.random.Generator, table: Floats | None = None) -> Model:
        """Return the mixtures as refitted to randomly weighted rows, of a later `table`."""
        assert table is not None
        others = np.delete(table, self._key, axis=1)
        pairs = zip(self._bootstraps, self._strata, strict=True)
        return Stratified(
            self._key, self._values, [x.draw_model(rng, others[rows]) for x, rows in pairs]
        )
