"""The one record of held-out predictions, and the scores that come from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...checks import Floats, Numbers


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A model's predictions of values that it was not fitted to, with one fold after another.

    Attributes:
        actual: The values, of shape (values,).
        predicted: The model's prediction of each.
        variances: Its predictive variance for each, of shape (values, components), if it has any.
        scales: What each residual is multiplied by in `mse` and `mae`, but not in `rmse`.
    """

    actual: Numbers
    predicted: Numbers
    variances: Any = None
    scales: Floats | float = 1.0

    @classmethod
    def joined(cls, folds: Iterable["HeldOut"]) -> "HeldOut":
        """Put several folds' unscaled records end to end. There may be none."""
        parts = [(fold.actual, fold.predicted, fold.variances) for fold in folds]
        actual, predicted, variances = zip(*parts or [(np.empty(0),) * 3], strict=True)
        joined = None if variances[0] is None else np.concatenate(variances)
        return cls(np.concatenate(actual), np.concatenate(predicted), joined)

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, which: Any) -> "HeldOut":
        """Return the values and predictions at some positions."""
        return HeldOut(self.actual[which], self.predicted[which])

    def clipped(self, low: Any, high: Any) -> "HeldOut":
        """Return the record with its predictions held within these limits."""
        return replace(self, predicted=np.clip(self.predicted, low, high))

    @property
    def residuals(self) -> Numbers:
        return self.predicted - self.actual

    @property
    def squared_errors(self) -> Floats:
        return np.abs(self.residuals) ** 2

    @cached_property
    def mse(self) -> float:
        """This is the mean of the squared, scaled residuals, by which candidates are raced."""
        return float(np.mean(np.abs(self.residuals * self.scales) ** 2))

    @property
    def mae(self) -> float:
        """This is the mean absolute scaled residual."""
        return float(np.mean(np.abs(self.residuals * self.scales)))

    @property
    def rmse(self) -> float | None:
        """This is the unscaled root-mean-square error, or None if nothing was held out."""
        return math.sqrt(self.squared_errors.mean()) if len(self) else None

    def clearly_beats(self, other: "HeldOut") -> bool:
        """Say whether the error is lower by over one standard error of the paired difference."""
        ours, theirs = self.squared_errors, other.squared_errors
        gains = (theirs - ours) / (max(ours.max(), theirs.max()) or 1)
        return bool(gains.mean() > max(gains.std() / math.sqrt(len(gains)), 1e-14))  # Or rounding.


NOTHING_HELD_OUT = HeldOut.joined([])
