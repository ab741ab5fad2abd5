"""A log's held-out entries, and the log as tuning sees it. The entries stay where they are."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...checks import Floats, Numbers
from ...lowrank import LowRank, at_cells
from ...operators import Operator
from ...operators.entries import cell_hashes, hashed_parts
from ...operators.terms.observed import Cells, InMemory, Observed
from ...solvers.convex.path import MatrixPath
from ..penalised.measured import PARTS, Measured, held_out_parts, peeled
from .biases import Biases

MOST_SCORED = 200_000  # Roughly. More would cost time and memory, and decide nothing.


def folds(log: Observed, seed: int) -> Iterator[tuple[Observed, Observed]]:
    """For each fold: the training entries, and the held-out ones that are to be scored."""

    def part_sizes(cells: Cells) -> Numbers:
        return np.bincount(hashed_parts(cells.rows, cells.cols, PARTS, seed), minlength=PARTS)

    sizes = log.summed(part_sizes)
    for part in held_out_parts(sizes):
        yield _fold(log, seed, part, MOST_SCORED / sizes[part])


def _fold(log: Observed, seed: int, part: int, share: float) -> tuple[Observed, Observed]:
    def is_held(cells: Cells) -> NDArray[np.bool_]:
        return hashed_parts(cells.rows, cells.cols, PARTS, seed) == part

    seen, held = log.where(lambda cells: ~is_held(cells)), log.where(is_held)
    if share >= 1:
        return seen, held
    # A few cells, much repeated, might otherwise leave the sample empty.
    least: float = held.reduced(lambda cells: _draws(cells, seed).min(), min)
    return seen, held.where(lambda cells: _draws(cells, seed) <= max(share, least))


def _draws(cells: Cells, seed: int) -> Floats:
    return cell_hashes(cells.rows, cells.cols, seed + 1) / 2.0**64


class LogResidual(Measured):
    """What the biases leave of a log. Each fold learns them again from its training entries."""

    def __init__(self, log: Observed, biases: Biases) -> None:
        self._logger, self._biases, self.size = log, biases, log.size

    @cached_property
    def _left(self) -> Observed:
        return self._biases.residual(self._logger)

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        assert isinstance(self._left, InMemory)
        return self._left.op, self._left.values

    def is_zero(self) -> bool:
        return not self._left.largest

    def pull(self) -> float:
        return float(self._left.summed(lambda cells: np.abs(cells.values).sum()))

    def path(self, seed: int, device: str) -> MatrixPath:
        return MatrixPath(self._left.term(device), self._left.shape, random_state=seed)

    def splits(self, seed: int) -> Iterator[tuple[Self, Self]]:
        for seen, held in folds(self._logger, seed):
            biases = self._biases.refitted(seen)
            yield type(self)(seen, biases), type(self)(held, biases)

    def squares(self, W: LowRank, device: str) -> Floats:
        return self._left.listed(lambda cells: (cells.values - at_cells(W, *cells[:2])) ** 2)

    def squares_by_rank(self, W: LowRank, device: str) -> Floats:
        return self._left.summed(
            lambda cells: peeled(cells.values, W, lambda part: at_cells(part, *cells[:2]))
        )
