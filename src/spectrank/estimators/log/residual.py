"""A log as penalties see it: what its biases leave. The entries stay where they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...checks import Floats, Numbers
from ...lowrank import LowRank, at_cells
from ...operators import Operator
from ...operators.terms.observed import Cells, InMemory, Observed
from ...solvers.convex.path import MatrixPath
from ..penalised.measured import Measured, running_rss
from ..penalised.row_ridge import count_components
from ..selection import HeldOut, entry_folds
from .biases import Biases


@dataclass(frozen=True, eq=False)
class BiasResiduals:
    """A log's entries less their biases. Each fold, split by `seed`, fits the biases again."""

    entries: Observed
    biases: Biases
    seed: int

    @cached_property
    def _residuals(self) -> Observed:
        return self.biases.removed_from(self.entries)

    @property
    def size(self) -> int:
        return self.entries.size

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        assert isinstance(self._residuals, InMemory)
        return self._residuals.op, self._residuals.values

    def is_zero(self) -> bool:
        return not self._residuals.largest

    def gradient_bound(self) -> float:
        return float(self._residuals.summed(lambda cells: np.abs(cells.values).sum()))

    def path(self, seed: int, device: str) -> MatrixPath:
        return MatrixPath(self._residuals.term(device), self.entries.shape, seed, "auto")

    def splits(self) -> Iterator[tuple[Measured, Measured]]:
        for train, rest in entry_folds(self.entries, self.seed):
            biases = self.biases.refitted(train)
            yield BiasResiduals(train, biases, self.seed), BiasResiduals(rest, biases, self.seed)

    def predicted_by(self, W: LowRank, device: str) -> HeldOut:
        def both(cells: Cells) -> Floats:
            return np.column_stack([cells.values, at_cells(W, cells.rows, cells.cols)])

        return HeldOut(*self._residuals.listed(both).T)

    def rss_by_rank(self, W: LowRank, device: str) -> Floats:
        def rss(cells: Cells) -> Floats:
            return running_rss(cells.values, W, lambda part: at_cells(part, cells.rows, cells.cols))

        return self._residuals.summed(rss)


def held_out_count_components(entries: Observed, seed: int) -> Floats:
    """Return the `count_components` of each held-out entry, of shape (entries, 3)."""

    def of_fold(train: Observed, rest: Observed) -> Floats:
        by_row, by_col = train.counts
        return rest.listed(lambda cells: count_components(by_row[cells.rows], by_col[cells.cols]))

    return np.concatenate([np.empty((0, 3)), *(of_fold(*f) for f in entry_folds(entries, seed))])
