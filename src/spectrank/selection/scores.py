"""The one record of held-out predictions, and the scores that come from it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import Floats, Numbers

_ROUNDING = 1e-14
_ARRAYS = "actual", "predicted", "variances", "weights", "losses"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A model's predictions of values that it was not fitted to, with one fold after another.

    Attributes:
        actual: The values, of shape (values,).
        predicted: The model's prediction of each.
        variances: Its predictive variance for each, of shape (values, components), if it has any.
        scales: What each residual is multiplied by in `mse` and `mae`, but not in `rmse`.
        weights: Each value's precision, if they differ.
        losses: Twice each prediction's loss, if that takes the place of its squared error.
    """

    actual: Numbers
    predicted: Numbers
    variances: Any = None
    scales: Floats | float = 1.0
    weights: Floats | None = None
    losses: Floats | None = None

    @classmethod
    def joined(cls, folds: Iterable["HeldOut"]) -> "HeldOut":
        """Put several folds' unscaled records end to end. There may be none."""
        parts = list(folds) or [cls(np.empty(0), np.empty(0), np.empty(0))]
        names = [name for name in _ARRAYS if getattr(parts[0], name) is not None]
        return cls(**{k: np.concatenate([getattr(part, k) for part in parts]) for k in names})

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, which: Any) -> "HeldOut":
        """Return the unscaled record at some positions."""
        names = [name for name in _ARRAYS if getattr(self, name) is not None]
        return HeldOut(**{name: getattr(self, name)[which] for name in names})

    def clipped(self, low: Any, high: Any) -> "HeldOut":
        """Return the record with its predictions held within these limits."""
        return replace(self, predicted=np.clip(self.predicted, low, high))

    @property
    def moments(self) -> Floats:
        """These are the predictions and their first component of variance, along a first axis."""
        return np.stack([self.predicted, self.variances[:, 0]])

    @property
    def residuals(self) -> Numbers:
        return self.predicted - self.actual

    @property
    def squared_errors(self) -> Floats:
        return np.abs(self.residuals) ** 2

    def _weighted(self, terms: Floats) -> Floats:
        return terms if self.weights is None else terms * (self.weights / self.weights.mean())

    @property
    def _scores(self) -> Floats:
        return self._weighted(self.squared_errors if self.losses is None else self.losses)

    @cached_property
    def mse(self) -> float:
        """This is the weighted mean of the scaled squares or losses, on which candidates race."""
        return float(np.mean(self._scores * np.square(self.scales)))

    @property
    def mae(self) -> float:
        """This is the mean absolute scaled residual."""
        return float(np.mean(self._weighted(np.abs(self.residuals * self.scales))))

    @property
    def rmse(self) -> float | None:
        """This is the unscaled, weighted root-mean-square error, or None with nothing held out."""
        return math.sqrt(self._weighted(self.squared_errors).mean()) if len(self) else None

    def clearly_beats(self, other: "HeldOut", by: float = 1.0) -> bool:
        """Say whether the error is lower by so many standard errors of the paired difference."""
        ours, theirs = self._scores, other._scores
        gains = (theirs - ours) / (max(ours.max(), theirs.max()) or 1)
        return bool(gains.mean() > max(by * gains.std() / math.sqrt(len(gains)), _ROUNDING))


NOTHING_HELD_OUT = HeldOut.joined([])
