"""The weighted average of several models of a table's rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...storage.records import stored
from ...wording import counted
from .candidates import DesignedModel, PreparedRows, RowModel, is_on_log_scale
from .design.column_forests import ColumnForests
from .design.log_scale import guarded
from .linked import LinkedFactors


def pooled_moments(moments: list[Any], weights: Floats, shape: tuple[int, ...]) -> Floats:
    """Return the mean and variance of a mixture of predictions, from each one's own two.

    Any weight left over goes to the column means, which predict 0 with a variance of 1.
    """
    mean, variance = out = np.zeros((2, *shape))
    for (means, _), weight in zip(moments, weights, strict=True):
        mean += weight * means
    variance += max(1 - weights.sum(), 0) * (1 + mean**2)
    for (means, variances), weight in zip(moments, weights, strict=True):
        variance += weight * (variances + (means - mean) ** 2)
    return out


def towards_means(moments: Floats, shares: Floats | float) -> Floats:
    """Return means and variances of which the column means, at 0 and 1, take all but `shares`."""
    means, variances = moments
    return np.stack([shares * means, shares * variances + (1 - shares)])


def variance_components(variances: Floats, leverages: Floats) -> Floats:
    """Return what an error's variance may grow with, along a last axis.

    That is the model's variance, and that times the row's leverage, which marks extrapolation.
    """
    return np.stack([variances, variances * leverages], -1)


@stored("ensemble", "candidates weights guard origins forests shares")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """A stacked average of candidate models, on standardised columns.

    Attributes:
        candidates: For each kind of model, its fits from different starts, which count equally.
        weights: Each kind's weight. What they leave of 1 goes to the column means.
        guard: A model on a log scale, which keeps the others' small amounts plausible.
        origins: Where each column that it guards is 0, and NaN for the others.
        forests: What corrects the average's means in some columns.
        shares: How far each column follows all that. The rest goes to its mean.
    """

    candidates: list[list[RowModel]]
    weights: Floats
    guard: RowModel | None = None
    origins: Floats | float = np.nan
    forests: ColumnForests | None = None
    shares: Floats | float = 1.0

    def _weighted_fits(self) -> Iterator[tuple[RowModel, float]]:
        for fits, weight in zip(self.candidates, self.weights.tolist(), strict=True):
            yield from ((fit, weight / len(fits)) for fit in fits)

    def _moments(self, rows: PreparedRows, with_variance: bool) -> Iterator[Floats]:
        """Yield each kind's means and, at least if asked, its variances, along a first axis."""
        guard = None
        for fits in self.candidates:
            is_guarded = self.guard is not None and not is_on_log_scale(fits[0])
            each = (fit.conditional_moments(rows, with_variance or is_guarded) for fit in fits)
            moments: Floats = sum(each, np.zeros(1)) / len(fits)
            if self.guard is not None and is_guarded:
                guard = self.guard.conditional_moments(rows, True) if guard is None else guard
                moments = guarded(moments, guard, self.origins)
            yield moments

    def conditional_means(self, rows: PreparedRows) -> Floats:
        """Return each gap's mean, given its row's observed cells, in the shape of the table."""
        pairs = zip(self.weights.tolist(), self._moments(rows, False), strict=True)
        means = sum((weight * moments[0] for weight, moments in pairs), np.zeros(rows.table.shape))
        return self.shares * self._corrected(means, rows)

    def conditional_moments(self, rows: PreparedRows) -> Floats:
        """Return each gap's mean and variance, along a first axis."""
        moments = pooled_moments(list(self._moments(rows, True)), self.weights, rows.table.shape)
        moments[0] = self._corrected(moments[0], rows)
        return towards_means(moments, self.shares)

    def _corrected(self, means: Floats, rows: PreparedRows) -> Floats:
        if self.forests is None or rows.codes is None:
            return means
        return self.forests.corrected(means, rows.table, rows.codes, np.asarray(self.origins))

    def variance_components(self, rows: PreparedRows, counts: Integers) -> Floats:
        """Return each gap's `variance_components`. The columns were fitted on `counts` cells."""
        moments, table = list(self._moments(rows, True)), rows.table
        leverages = np.nansum(table**2, axis=1, keepdims=True) / counts
        pooled = pooled_moments(moments, self.weights, table.shape)
        return variance_components(towards_means(pooled, self.shares)[1], leverages)

    def standardised_draws(self, rows: PreparedRows, rng: np.random.Generator) -> Floats:
        """Draw the gaps once, with mean 0 and variance 1. A row comes from one model."""
        table, codes = rows.table, rows.codes
        out, uniforms = rng.standard_normal(table.shape), rng.random(len(table))
        for fit, weight in self._weighted_fits():
            chosen = (uniforms >= 0) & (uniforms < weight)
            uniforms -= weight
            if chosen.any():
                own = PreparedRows(table[chosen], codes=None if codes is None else codes[chosen])
                means, variances = fit.conditional_moments(own, True)
                deviations = np.sqrt(np.where(variances > 0, variances, np.inf))
                out[chosen] = (fit.draws(own, rng) - means) / deviations
        return out

    @property
    def categories(self) -> list[int]:
        """These are the categories that any of the models sees."""
        designs = [fits[0].design for fits in self.candidates if isinstance(fits[0], DesignedModel)]
        used = [design.level_scores.categories for design in designs if design.level_scores]
        if self.forests is not None:
            used += [self.forests.features.level_scores.categories, self.forests.features.uncoded]
        return sorted({at for each in used for at in each.tolist()})

    @property
    def is_linked(self) -> bool:
        """This says whether it is one factor model under a link, and nothing else."""
        return self.weights.tolist() == [1] and isinstance(self.candidates[0][0], LinkedFactors)

    @property
    def description(self) -> str:
        """This names each kind of model, with its weight."""
        names = [*(fits[0].name for fits in self.candidates), "the column means"]
        pairs = zip(names, [*self.weights, 1 - self.weights.sum()], strict=True)
        words = ", ".join(f"{name} ({weight:.0%})" for name, weight in pairs if weight > 1e-9)
        corrected = counted(len(self.forests.columns), "column") if self.forests else None
        return f"{words}, with a forest for {corrected}" if corrected else words
