"""The learned prior on one side's factors: a regression on features, and a covariance about it."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import block_diag

from ...checks import Floats
from ...kernels.arrays import Namespace, namespace, on_host, times, to_device, to_device_of
from ...kernels.linalg import column_dots, combine, eigh, inner

_MOST_FEATURES = 256
_FIRST_SHARE = 0.5  # Of the variance, that a group of features is at first expected to explain.
_POOLING = 0.3  # A few dozen slopes cannot fix their own covariance, so it leans on the factors'.
_LEAST_VARIANCE = 1e-14


@dataclass(frozen=True, eq=False)
class Basis:
    """The map from a group of features to their centred principal components."""

    centre: Floats
    rotation: Floats

    @classmethod
    def of(cls, features: Floats) -> "Basis":
        centre = features.mean(axis=0)
        energies, vectors = eigh(inner(features - centre, features - centre))
        kept = np.flatnonzero(energies > 1e-10 * max(energies.max(initial=0), len(features)))
        kept = kept[-_MOST_FEATURES:]
        return cls(
            on_host(centre), vectors[:, kept] / np.sqrt(energies[kept].sum() / len(features))
        )

    def __call__(self, features: Floats) -> Floats:
        """A design: orthogonal columns, whose mean squares sum to 1 on the fitted rows."""
        return times(features - to_device_of(features, self.centre), self.rotation)


@dataclass(frozen=True, eq=False)
class Prior:
    """x ~ N(intercept + sum of design @ slopes, covariance), and each slope ~ N(0, its spread).

    x holds the factors and then, if `biased`, the bias. Only the bias has an intercept.
    """

    biased: bool
    covariance: Floats
    intercept: Floats
    slopes: list[Floats] = field(default_factory=list)
    spreads: list[Floats] = field(default_factory=list)

    @classmethod
    def about_zero(cls, biased: bool, covariance: Floats, designs: list[Floats]) -> "Prior":
        size = len(covariance)
        slopes: list[Floats] = [np.zeros((design.shape[1], size)) for design in designs]
        spreads = [_FIRST_SHARE * covariance for _ in designs]
        return cls(
            biased, covariance + _LEAST_VARIANCE * np.eye(size), np.zeros(size), slopes, spreads
        )

    def means(self, designs: list[Floats], rows: int, xp: Namespace = np) -> Floats:
        means = xp.empty((rows, len(self.intercept)))
        means[:] = to_device(xp, self.intercept)
        for design, slopes in zip(designs, self.slopes, strict=True):
            means += combine(design, slopes)[:, : len(self.intercept)]
        return means

    def mapped(self, mixing: Floats, fresh: Floats) -> "Prior":
        """The prior of x @ mixing, with independent variances `fresh` added."""
        if not self.biased:
            mixing, fresh = mixing[:-1, :-1], fresh[:-1]
        return replace(
            self,
            covariance=mixing.T @ self.covariance @ mixing + np.diag(fresh + _LEAST_VARIANCE),
            intercept=self.intercept @ mixing,
            slopes=[slopes @ mixing for slopes in self.slopes],
            spreads=[mixing.T @ T @ mixing + np.diag(_FIRST_SHARE * fresh) for T in self.spreads],
        )

    def precision(self, pinned: float) -> Floats:
        """Of the factors and the bias. An absent bias is held at zero by the precision `pinned`."""
        # The kernel reads one triangle, and that of a plain inverse can be far from definite.
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariance))
        inverse = whiten.T @ whiten
        return inverse if self.biased else block_diag(inverse, pinned)

    def learned(
        self, designs: list[Floats], means: Floats, uncertainty: Floats, jitter: float | None
    ) -> tuple["Prior", float]:
        """One step of EM, from posteriors with these `means` and summed covariance.

        The variances are held if `jitter` is None. Also returns the new prior's expected negative
        log density at the posteriors, less constants, plus the slopes' divergence from theirs.
        """
        rows, size = means.shape
        root = np.linalg.cholesky(self.covariance)
        whiten, intercept = np.linalg.inv(root), np.zeros(size)
        if self.biased:
            intercept[-1] = whiten[-1] @ on_host(means.mean(axis=0)) * root[-1, -1]
        left = means - replace(self, intercept=intercept).means(designs, rows, namespace(means))
        slopes, spreads, cost = [], [], 0.0
        for design, old, spread in zip(designs, self.slopes, self.spreads, strict=True):
            # In these axes both covariances are diagonal, so each slope is a scalar problem.
            sizes, axes = eigh(whiten @ spread @ whiten.T)
            sizes, back = np.maximum(sizes, _LEAST_VARIANCE), (root @ axes).T
            energies = column_dots(design, design)[:, None]
            doubts = sizes / (energies * sizes + 1)
            fitted = (inner(design, left) + energies * old) @ whiten.T @ axes * doubts
            new = fitted @ back
            left -= combine(design, new - old)[:, :size]
            uncertainty = uncertainty + (back.T * (energies * doubts).sum(axis=0)) @ back
            cost += np.sum((fitted**2 + doubts) / sizes - 1 - np.log(doubts / sizes)) / 2
            if jitter is not None and new.size:
                own = (fitted.T @ fitted + np.diag(doubts.sum(axis=0))) / len(new)
                pooled = (1 - _POOLING) * own + _POOLING * np.trace(own) / size * np.eye(size)
                spread = back.T @ pooled @ back
            slopes.append(new)
            spreads.append(spread)
        scatter, covariance = inner(left, left) + uncertainty, self.covariance
        if jitter is not None:
            covariance = (scatter + np.diag(jitter * scatter.diagonal())) / rows
            covariance += _LEAST_VARIANCE * np.eye(size)
        cost += rows * np.linalg.slogdet(covariance)[1] / 2
        cost += np.trace(np.linalg.solve(covariance, scatter)) / 2
        return Prior(self.biased, covariance, intercept, slopes, spreads), float(cost)
