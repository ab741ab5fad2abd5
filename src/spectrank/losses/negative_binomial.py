"""The negative binomial loss."""

import math
from dataclasses import dataclass

import numpy as np

from .. import checks
from ..checks import Floats
from ..storage.records import stored
from .likelihood import x_log_x
from .logistic import Logistic, expit, softplus
from .poisson import CountLikelihood


@stored("negative_binomial", "shape")
@dataclass(frozen=True)
class NegativeBinomial(CountLikelihood):
    """Half the deviance of a count with the mean m = e^z and the variance m + m^2 / `shape`.

    It is the logistic loss of y successes in y + `shape` trials, with log-odds of z - log `shape`.
    """

    shape: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", checks.number("shape", self.shape, 0, strict=True))

    def _log_odds(self, z: Floats) -> Floats:
        return z - math.log(self.shape)

    def _least(self, y: Floats) -> Floats:
        """Return the least over z of the logistic loss of all the trials."""
        return (y + self.shape) * np.log1p(y / self.shape) + y * math.log(self.shape) - x_log_x(y)

    def value(self, z: Floats, y: Floats) -> Floats:
        log_odds = self._log_odds(z)
        return self.shape * softplus(log_odds) + y * softplus(-log_odds) - self._least(y)

    def gradient(self, z: Floats, y: Floats) -> Floats:
        log_odds = self._log_odds(z)
        return self.shape * expit(log_odds) - y * expit(-log_odds)

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        successes, failures = y + a, self.shape - a
        entropy = x_log_x(successes) + x_log_x(failures) - x_log_x(y + self.shape)
        finite = entropy + a * math.log(self.shape) + self._least(y)
        return np.where(np.minimum(successes, failures) >= 0, finite, np.inf)

    def hessian(self, z: Floats, y: Floats) -> Floats:
        return (y + self.shape) * Logistic().hessian(self._log_odds(z), y)

    def curvature(self, z: Floats, y: Floats) -> Floats:
        return np.maximum(self.hessian(z, y), np.abs(self.gradient(z, y)) / 4)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + mean / self.shape)
