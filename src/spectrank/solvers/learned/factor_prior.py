"""The learned prior on one side's factors: a regression on features, and a covariance about it.

This is the regression-based latent factor model (Agarwal and Chen, 2009), fitted by variational EM.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...checks import Floats
from ...kernels.arrays import Namespace, namespace, on_host, times, to_device, to_device_of
from ...kernels.linalg import column_dots, combine, eigh, inner, inverse_cholesky
from ...storage.records import stored
from ...storage.shapes import expect, expect_same

_MOST_COMPONENTS = 256  # Each sweep costs ids x components x rank, which this keeps minor.
_INITIAL_FRACTION = 0.5  # Of the variance, put down to a group of features before any evidence.
_SHRINKAGE = 0.3  # A few dozen slopes cannot fix their covariance, so it leans on the factors'.
_LEAST_VARIANCE = 1e-14  # Near float64's rounding at unit size; it keeps covariances invertible.


@stored("principal_components", "mean loadings")
@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """The map from a group of features to their centred principal components.

    `mean` has shape (features,), and `loadings` (features, components).
    """

    mean: Floats
    loadings: Floats

    @classmethod
    def fit(cls, features: Floats) -> "PrincipalComponents":
        """Find the components of `features`, of shape (ids, features), that are not rounding."""
        mean = features.mean(axis=0)
        eigenvalues, vectors = eigh(inner(features - mean, features - mean))
        kept = np.flatnonzero(eigenvalues > 1e-10 * max(eigenvalues.max(initial=0), len(features)))
        kept = kept[-_MOST_COMPONENTS:]
        scale = np.sqrt(eigenvalues[kept].sum() / len(features))
        return cls(on_host(mean), vectors[:, kept] / scale)

    def __call__(self, features: Floats) -> Floats:
        """Return a design matrix: orthogonal columns, whose mean squares sum to 1 in the fit."""
        return times(features - to_device_of(features, self.mean), self.loadings)

    def check_shapes(self) -> None:
        expect(self, loadings=(len(self.mean), None))


@stored("factor_prior", "has_bias covariance intercept slopes slope_covariances")
@dataclass(frozen=True, eq=False)
class FactorPrior:
    """The Gaussian prior on each row's (or column's) vector x: its factors, then any bias.

    x ~ N(intercept + the sum over groups of design @ slopes, covariance). Each group of features
    has a design matrix, and `slopes` of shape (components, len(x)), whose rows have the prior
    N(0, that group's slope covariance). Only the bias has an intercept.
    """

    has_bias: bool
    covariance: Floats
    intercept: Floats
    slopes: list[Floats] = field(default_factory=list)
    slope_covariances: list[Floats] = field(default_factory=list)

    @classmethod
    def centred(cls, has_bias: bool, covariance: Floats, designs: list[Floats]) -> "FactorPrior":
        """Return the prior with this covariance and a mean of zero."""
        size = len(covariance)
        slopes: list[Floats] = [np.zeros((design.shape[1], size)) for design in designs]
        covariances = [_INITIAL_FRACTION * covariance for _ in designs]
        covariance = covariance + _LEAST_VARIANCE * np.eye(size)
        return cls(has_bias, covariance, np.zeros(size), slopes, covariances)

    @cached_property
    def _roots(self) -> tuple[Floats, Floats]:
        """These are the covariance's lower Cholesky factor, and its inverse."""
        return inverse_cholesky(self.covariance)

    def means(self, designs: list[Floats], count: int, xp: Namespace = np) -> Floats:
        """Return the prior means of `count` rows, of shape (count, len(x))."""
        means = xp.empty((count, len(self.intercept)))
        means[:] = to_device(xp, self.intercept)
        for design, slopes in zip(designs, self.slopes, strict=True):
            means += combine(design, slopes)[:, : len(self.intercept)]
        return means

    def transformed(self, mixing: Floats, added: Floats) -> "FactorPrior":
        """Return the prior of x @ mixing, plus independent noise with the variances `added`."""
        if not self.has_bias:
            mixing, added = mixing[:-1, :-1], added[:-1]
        to_slopes = np.diag(_INITIAL_FRACTION * added)
        return replace(
            self,
            covariance=mixing.T @ self.covariance @ mixing + np.diag(added + _LEAST_VARIANCE),
            intercept=self.intercept @ mixing,
            slopes=[slopes @ mixing for slopes in self.slopes],
            slope_covariances=[mixing.T @ T @ mixing + to_slopes for T in self.slope_covariances],
        )

    def precision(self, absent_bias: float) -> Floats:
        """Return the precision of (factors, bias). That of an `absent_bias` holds it at zero."""
        # The kernel reads one triangle, and that of a plain inverse can be far from definite.
        whiten = self._roots[1]
        size = len(whiten)
        precision = absent_bias * np.eye(size + (not self.has_bias))
        precision[:size, :size] = whiten.T @ whiten
        return precision

    def m_step(
        self,
        designs: list[Floats],
        means: Floats,
        summed_covariance: Floats,
        jitter: float | None,
        expected: Floats | None = None,
    ) -> tuple["FactorPrior", float]:
        """Refit the prior to posteriors with these `means` and this sum of their covariances.

        The covariance's diagonal is raised by the fraction `jitter`; with None, every covariance
        stays fixed. Also returns the prior's term in the free energy: its expected negative log
        density at the posteriors, less constants, plus the slopes' KL divergence from their prior.
        Any `expected` are this prior's own `means` of the rows, which the caller has at hand.
        """
        count, size = means.shape
        (root, whiten), intercept = self._roots, np.zeros(size)
        if self.has_bias:
            intercept[-1] = whiten[-1] @ on_host(means.sum(axis=0)) * root[-1, -1] / count
        if expected is None:
            expected = self.means(designs, count, namespace(means))
        residuals = means - expected
        if self.has_bias:
            residuals[:, -1] -= intercept[-1] - self.intercept[-1]
        slopes, slope_covariances, energy = list[Floats](), list[Floats](), 0.0
        for design, old, T in zip(designs, self.slopes, self.slope_covariances, strict=True):
            # In these axes both covariances are diagonal, so each slope is a scalar problem.
            prior_variances, axes = eigh(whiten @ T @ whiten.T)
            prior_variances, back = np.maximum(prior_variances, _LEAST_VARIANCE), (root @ axes).T
            sums_of_squares = column_dots(design, design)[:, None]
            variances = prior_variances / (sums_of_squares * prior_variances + 1)
            cross = inner(design, residuals) + sums_of_squares * old
            fitted = cross @ whiten.T @ axes * variances
            slopes.append(new := fitted @ back)
            residuals -= combine(design, new - old)[:, :size]
            added = (back.T * (sums_of_squares * variances).sum(axis=0)) @ back
            summed_covariance = summed_covariance + added
            second_moments = (fitted**2 + variances) / prior_variances
            energy += np.sum(second_moments - 1 - np.log(variances / prior_variances)) / 2
            if jitter is not None and new.size:
                own = (fitted.T @ fitted + np.diag(variances.sum(axis=0))) / len(new)
                pooled = (1 - _SHRINKAGE) * own + _SHRINKAGE * np.trace(own) / size * np.eye(size)
                T = back.T @ pooled @ back
            slope_covariances.append(T)
        scatter, covariance = inner(residuals, residuals) + summed_covariance, self.covariance
        if jitter is not None:
            covariance = scatter / count
            covariance.flat[:: size + 1] = (1 + jitter) * covariance.diagonal() + _LEAST_VARIANCE
        prior = FactorPrior(self.has_bias, covariance, intercept, slopes, slope_covariances)
        root, whiten = prior._roots
        energy += count * np.log(root.diagonal()).sum() + np.vdot(whiten @ scatter, whiten) / 2
        return prior, float(energy)

    def check_shapes(self, rank: int, widths: list[int]) -> None:
        """Check a prior on `rank` factors, whose design matrices have these `widths`."""
        size = rank + self.has_bias
        expect(self, covariance=(size, size), intercept=(size,))
        groups = zip(self.slopes, self.slope_covariances, widths, strict=True)
        for slopes, covariance, width in groups:
            expect_same("factor_prior.slopes", slopes.shape, (width, size))
            expect_same("factor_prior.slope_covariances", covariance.shape, (size, size))
