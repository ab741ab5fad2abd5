"""The logistic loss."""

import math
from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..storage.records import stored
from .likelihood import Likelihood, x_log_x


def expit(z: Floats) -> Floats:
    """Return 1 / (1 + e^-z), which keeps its relative accuracy near 0 and never reaches it."""
    return 1 / (1 + np.exp(np.minimum(-z, math.log(np.finfo(z.dtype).max) - 4)))


def softplus(z: Floats) -> Floats:
    """Return log(1 + e^z)."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


@stored("logistic")
@dataclass(frozen=True)
class Logistic(Likelihood):
    """The loss log(1 + e^z) - y z, for a value y of 0 or 1 whose log-odds are z.

    A y between them is a proportion, and its weight is then the number of trials.
    """

    support = 0.0, 1.0

    def value(self, z: Floats, y: Floats) -> Floats:
        return (np.maximum(z, 0) - y * z) + np.log1p(np.exp(-np.abs(z)))

    def gradient(self, z: Floats, y: Floats) -> Floats:
        return expit(z) - y

    def conjugate(self, a: Floats, y: Floats) -> Floats:
        ones, zeros = y + a, (1 - y) - a
        return np.where(np.minimum(ones, zeros) >= 0, x_log_x(ones) + x_log_x(zeros), np.inf)

    def hessian(self, z: Floats, y: Floats) -> Floats:
        return self.variance(expit(-np.abs(z)))

    def curvature(self, z: Floats, y: Floats) -> Floats:
        # Newton's weight vanishes for a value that is badly missed, and would send z far past 0.
        p = expit(z)
        return np.maximum(p * (1 - p), np.abs(p - y) / (4 + np.abs(z))) + 1e-30

    def mean(self, z: Floats) -> Floats:
        return np.minimum(expit(z), 1 - np.finfo(z.dtype).epsneg)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def posterior_mean(self, mean: Floats, variance: Floats) -> Floats:
        # The usual probit approximation is far too high in the tail, where rare ones lie.
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        deviation, rule = np.sqrt(variance), zip(nodes.tolist(), weights.tolist(), strict=True)
        first, *rest = (weight * expit(mean + node * deviation) for node, weight in rule)
        average = sum(rest, first) / float(weights.sum())
        return np.minimum(average, 1 - np.finfo(average.dtype).epsneg)
