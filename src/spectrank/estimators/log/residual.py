"""A log as penalties see it, beside its biases. The entries stay where they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...checks import Floats, Numbers
from ...losses import SQUARED, Likelihood, Loss
from ...lowrank import LowRank, at_cells
from ...models.row_ridge import count_components
from ...operators import Operator
from ...operators.terms.choice import OffsetChoice
from ...operators.terms.linearised import LinearisedTerm
from ...operators.terms.misfit import Misfit
from ...operators.terms.observed import EntryGroup, InMemory, Observed
from ...operators.weighted import with_unit_weights
from ...selection import HeldOut, entry_folds
from ...solvers.convex.path import MatrixPath
from ...solvers.options import FitOptions
from ..penalised.measured import Measured, running_losses, scored
from .biases import Biases


@dataclass(frozen=True, eq=False)
class BiasResiduals:
    """A log's entries less their biases. Each fold, split by `seed`, fits the biases again."""

    entries: Observed
    biases: Biases
    seed: int
    scattered: bool = False

    @cached_property
    def _residuals(self) -> Observed:
        return self.biases.removed_from(self.entries)

    @property
    def size(self) -> int:
        return self.entries.size

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        assert isinstance(self._residuals, InMemory)
        return with_unit_weights(
            self._residuals.op, self._residuals.values, self._residuals.weights
        )

    def is_zero(self) -> bool:
        return not self._residuals.largest

    def gradient_bound(self) -> float:
        return float(
            self._residuals.summed(lambda cells: cells.weighted(np.abs(cells.values)).sum())
        )

    def path(self, seed: int, device: str) -> MatrixPath:
        return MatrixPath(self._residuals.term(device), self.entries.shape, seed, "auto")

    def splits(self) -> Iterator[tuple[Measured, Measured]]:
        for train, rest in entry_folds(self.entries, self.seed, self.scattered):
            biases = self.biases.refitted(train)
            yield BiasResiduals(train, biases, self.seed), BiasResiduals(rest, biases, self.seed)

    def predicted_by(self, W: LowRank, device: str) -> HeldOut:
        return _predicted(self._residuals, SQUARED, Biases.zeros(W.shape), W)

    def loss_by_rank(self, W: LowRank, device: str) -> Floats:
        return _loss_by_rank(self._residuals, SQUARED, Biases.zeros(W.shape), W)

    def biases_at(self, W: LowRank) -> Biases:
        return self.biases


class EntriesUnderLoss:
    """A log's entries under any loss, with given biases and a free mean or, for None, all free.

    Held-out entries take their biases from the `training` ones.
    """

    def __init__(
        self,
        entries: Observed,
        loss: Loss,
        biases: Biases | None,
        options: FitOptions,
        training: "EntriesUnderLoss | None" = None,
        scattered: bool = False,
    ) -> None:
        self.entries, self.size, self._loss, self._biases = entries, entries.size, loss, biases
        self._options, self._training = options, training
        self._scattered = scattered

    @property
    def arrays(self) -> tuple[Operator, Numbers]:
        raise ValueError('a mirror map cannot fit biases="joint"; use a penalty')

    @cached_property
    def _term(self) -> LinearisedTerm:
        offsets: OffsetChoice = "joint"
        if (given := self._biases) is not None:
            offsets = (given.mean + given.rows, given.cols) if given.is_fitted else None
        term = self.entries.term(self._options.device, self._loss, offsets)
        assert isinstance(term, LinearisedTerm)
        return term

    def biases_at(self, W: LowRank) -> Biases:
        """Return the biases that go with W. Joint ones are centred, and 0 where nothing is seen."""
        if self._training is not None:
            return self._training.biases_at(W)
        if (given := self._biases) is not None:
            if not given.is_fitted:
                return given
            row = np.argmax(self.entries.counts[0])
            return given._replace(mean=float(self._term.offsets_at(W)[0][row] - given.rows[row]))
        # A row of zeros has a log-odds near minus infinity, which would swamp a mean.
        centre: Any = np.median if isinstance(self._loss, Likelihood) else np.mean
        sides = list(zip(self._term.offsets_at(W), self.entries.counts, strict=True))
        means = [float(centre(offsets[counts > 0])) for offsets, counts in sides]
        rows, cols = ((x - mean) * (n > 0) for (x, n), mean in zip(sides, means, strict=True))
        return Biases(sum(means), rows, cols, (0.0, 0.0))

    def is_zero(self) -> bool:
        return self._term.norm**2 <= self._term.rounding

    def gradient_bound(self) -> float:
        biases, loss = self.biases_at(LowRank.zeros(self.entries.shape)), self._loss

        def total(cells: EntryGroup) -> float:
            misfit = Misfit(loss, cells.values, cells.weights)
            return float(np.abs(misfit.residual(biases.at(cells.rows, cells.cols))).sum())

        return float(self.entries.summed(total))

    def path(self, seed: int, device: str) -> MatrixPath:
        return MatrixPath(self._term, self.entries.shape, seed, "auto")

    def splits(self) -> Iterator[tuple[Measured, Measured]]:
        for train, rest in entry_folds(self.entries, self._options.seed, self._scattered):
            biases = self._biases and self._biases.refitted(train, self._loss)
            training = EntriesUnderLoss(train, self._loss, biases, self._options)
            yield training, EntriesUnderLoss(rest, self._loss, biases, self._options, training)

    def predicted_by(self, W: LowRank, device: str) -> HeldOut:
        return _predicted(self.entries, self._loss, self.biases_at(W), W)

    def loss_by_rank(self, W: LowRank, device: str) -> Floats:
        return _loss_by_rank(self.entries, self._loss, self.biases_at(W), W)


def _predicted(entries: Observed, loss: Loss, biases: Biases, W: LowRank) -> HeldOut:
    def columns(cells: EntryGroup) -> Floats:
        z = biases.at(cells.rows, cells.cols) + at_cells(W, cells.rows, cells.cols)
        return np.column_stack([cells.values, z, cells.weighted(np.ones(len(z)))])

    y, z, weights = entries.listed(columns).T
    return scored(Misfit(loss, y, weights if entries.is_weighted else None), z)


def _loss_by_rank(entries: Observed, loss: Loss, biases: Biases, W: LowRank) -> Floats:
    def losses(cells: EntryGroup) -> Floats:
        misfit, z = Misfit(loss, cells.values, cells.weights), biases.at(cells.rows, cells.cols)
        return running_losses(misfit, z, W, lambda part: at_cells(part, cells.rows, cells.cols))

    return entries.summed(losses)


def held_out_count_components(entries: Observed, seed: int) -> Floats:
    """Return the `count_components` of each held-out entry, of shape (entries, 3)."""

    def of_fold(train: Observed, rest: Observed) -> Floats:
        by_row, by_col = train.counts
        return rest.listed(lambda cells: count_components(by_row[cells.rows], by_col[cells.cols]))

    return np.concatenate([np.empty((0, 3)), *(of_fold(*f) for f in entry_folds(entries, seed))])
