"""Amounts with many exact zeros, in two parts: whether there is any, and if so how much.

This is the two-part model of Cragg (1971).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri

from ..checks import Floats, Integers, Mask
from ..solvers.supervised.multinomial import fit_multinomial
from ..storage.records import stored
from ..storage.shapes import expect, expect_positions

_MOST_ROWS, _FEWEST, _FEWEST_DISTINCT = 4000, 10, 7
_LEAST_SHARE = 0.1  # Fewer zeros are well enough drawn as the end of the scale.
_SPIKE = 3.0  # Times as many as any other value has. Plain counts have no such step.


def has_many_zeros(values: Floats) -> Mask:
    """Mark the columns of amounts whose zeros are a point mass, apart from their other values."""
    sample = values[:: 1 + len(values) // _MOST_ROWS]
    zeros = np.count_nonzero(sample == 0, axis=0)
    fewest = np.maximum(_FEWEST, _LEAST_SHARE * np.count_nonzero(~np.isnan(sample), axis=0))
    marks: Mask = zeros >= fewest
    for at in np.flatnonzero(marks).tolist():
        counts = np.unique(sample[sample[:, at] > 0, at], return_counts=True)[1]
        is_amount = len(counts) >= _FEWEST_DISTINCT and not (values[:, at] < 0).any()
        marks[at] = is_amount and counts.sum() >= _FEWEST and zeros[at] >= _SPIKE * counts.max()
    return marks


@stored("zero_mass", "columns units odds logs spreads")
@dataclass(frozen=True, eq=False)
class ZeroMass:
    """The distribution of a gap in such `columns`, given only its predicted mean.

    Attributes:
        units: Each column's mean. Both parts are lines in the root of a prediction over that.
        odds: The intercept and the slope of the log odds of any amount, of shape (2, columns).
        logs, spreads: Those of the amount's logarithm, and its standard deviation about the line.
    """

    columns: Integers
    units: Floats
    odds: Floats
    logs: Floats
    spreads: Floats

    @classmethod
    def fit(cls, columns: Mask, cols: Integers, actual: Floats, means: Floats) -> "ZeroMass | None":
        """Learn from held-out cells: their `cols`, their `actual` values and predicted `means`."""
        found = []
        for at in np.flatnonzero(columns).tolist():
            values = actual[cols == at]
            is_any = values > 1e-9 * values.max(initial=0)
            if np.count_nonzero(is_any) < 3:
                continue
            roots = np.sqrt(np.maximum(means[cols == at], 0) / values.mean())
            fit = fit_multinomial(roots[:, None], is_any * 1, 2).model
            odds = fit.coefficients[::-1] @ [-1, 1]
            design = np.column_stack([np.ones(len(roots)), roots])[is_any]
            # A slight ridge keeps the slope from resting on predictions that hardly differ.
            gram = design.T @ design + np.diag([0, 0.1])
            line = np.linalg.solve(gram, design.T @ np.log(values[is_any]))
            spread = np.std(np.log(values[is_any]) - design @ line, ddof=2)
            found.append((at, values.mean(), odds, line, spread))
        return cls(*(np.array(each).T for each in zip(*found, strict=True))) if found else None

    def values_at(self, values: Floats, means: Floats, scores: Floats) -> Floats:
        """Return a table of `values`, with those of its own columns at the standard `scores`."""
        roots = np.sqrt(np.maximum(means[:, self.columns], 0) / self.units)
        chances = np.maximum(expit(self.odds[0] + self.odds[1] * roots), 1e-12)
        tails = ndtr(-scores[:, self.columns]) / chances
        logs = (
            self.logs[0]
            + self.logs[1] * roots
            - self.spreads * ndtri(np.clip(tails, 1e-6, 1 - 1e-6))
        )
        values = values.copy()
        values[:, self.columns] = np.where(tails < 1, np.exp(np.minimum(logs, 700)), 0)
        return values

    def check_shapes(self, columns: int) -> None:
        expect_positions(self, "columns", columns)
        each = self.columns.shape
        expect(self, units=each, odds=(2, *each), logs=(2, *each), spreads=each)
