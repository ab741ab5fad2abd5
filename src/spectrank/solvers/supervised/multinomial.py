"""Multinomial logistic regression, with a ridge that the evidence sets (MacKay, 1992)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import log_softmax, softmax

from ...checks import Floats, Integers
from ...kernels.linalg import svd
from ...storage.records import stored
from ...storage.shapes import expect

_MOST_STEPS, _MOST_HALVINGS, _SETTLED = 25, 8, 1e-3  # The last is a move in the log odds.
_LEAST_RIDGE, _MOST_RIDGE, _INTERCEPT_RIDGE = 1e-2, 1e5, 1e-2  # Separable classes need the first.
_SHARED = 1.0  # A feature's own ridge is shrunk to the common one by this many coefficients.
_MOST_ROOT_ITEMS = 1 << 18  # A larger posterior is not kept, and its draws are all its mode.


@stored("multinomial", "coefficients roots")
@dataclass(frozen=True, eq=False)
class Multinomial:
    """A Gaussian posterior of each class's coefficients, the last of which is an intercept.

    Attributes:
        coefficients: The mode, of shape (features + 1, classes).
        roots: A factor of each class's covariance, of shape (classes, features + 1, any).
    """

    coefficients: Floats
    roots: Floats

    def probabilities(self, features: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Return each row's class probabilities, at the mode or, with `rng`, at one draw."""
        coefficients = self.coefficients
        if rng is not None:
            draws = rng.standard_normal((len(self.roots), self.roots.shape[2], 1))
            coefficients = coefficients + (self.roots @ draws)[..., 0].T
        return softmax(features @ coefficients[:-1] + coefficients[-1], axis=1)

    def check_shapes(self, features: int, classes: int) -> None:
        expect(self, coefficients=(features + 1, classes), roots=(classes, features + 1, None))


class MultinomialFit(NamedTuple):
    """A model, and each row's probabilities from a fit without it, of shape (rows, classes)."""

    model: Multinomial
    left_out: Floats


def fit_multinomial(
    features: Floats, labels: Integers, classes: int, ridge: float | None = None
) -> MultinomialFit:
    """Take Newton's steps for all classes at once, each on its own block of the Hessian.

    Rows are left out by one such step (Rahnama Rad and Maleki, 2020). A given `ridge` is kept.
    """
    rows = np.arange(len(labels))
    design = np.asfortranarray(np.column_stack([features, np.ones(len(labels))]))
    targets = np.asfortranarray(np.eye(classes)[labels])
    free = 1 - 1 / classes  # One class's log odds are redundant.
    coefficients = np.zeros((design.shape[1], classes))
    ridges = np.full(design.shape[1], ridge or 4.0)
    coefficients[-1], ridges[-1] = np.log(targets.mean(axis=0) + 1e-9), _INTERCEPT_RIDGE
    coefficients[-1] -= coefficients[-1].mean()

    def log_odds(coefficients: Floats) -> Floats:
        # Each class's are contiguous, since NumPy is slow to sum along a short last axis.
        return (coefficients.T @ design.T).T

    def objective(coefficients: Floats, logits: Floats) -> float:
        fit = log_softmax(logits, axis=1)[rows, labels].sum()
        return float(ridges @ np.sum(coefficients**2, axis=1) / 2 - fit)

    for step in range(_MOST_STEPS):
        probabilities = softmax(logits := log_odds(coefficients), axis=1)
        variances = probabilities * (1 - probabilities)
        curvatures = [_weighted_gram(design, each) for each in variances.T]
        if 0 < step < _MOST_STEPS - 1 and len(ridges) > 1 and ridge is None:
            spreads = [_variances(_factor(each, free * ridges)) for each in curvatures]
            ridges[:-1] = _likelier_ridges(ridges, coefficients, np.array(spreads), free)
        factors = [_factor(each, free * ridges) for each in curvatures]
        if step == _MOST_STEPS - 1:
            break
        gradient = design.T @ (targets - probabilities) - ridges[:, None] * coefficients
        solved = [lapack.dpotrs(*pair, 1)[0] for pair in zip(factors, gradient.T, strict=True)]
        move = free * np.array(solved).T
        before, shift = objective(coefficients, logits), log_odds(move)
        for _ in range(_MOST_HALVINGS):
            if objective(coefficients + move, logits + shift) <= before:
                break
            move, shift = move / 2, shift / 2
        if step > 1 and np.sum(variances * shift**2) < _SETTLED**2 * len(labels) * 10:
            break
        coefficients = coefficients + move
    inverse_roots = np.array([lapack.dtrtri(each, 1)[0] for each in factors])
    covariances = inverse_roots.mT @ inverse_roots
    leverages = np.array([np.vecdot(design @ each, design) for each in covariances]).T
    own = free * (targets - probabilities) * leverages / np.maximum(1 - variances * leverages, 0.05)
    is_kept = covariances.size <= _MOST_ROOT_ITEMS
    roots = np.linalg.cholesky(free * covariances) if is_kept else covariances[..., :0].copy()
    return MultinomialFit(Multinomial(coefficients, roots), softmax(logits - own, axis=1))


def _weighted_gram(design: Floats, weights: Floats) -> Floats:
    scaled = design * np.sqrt(weights)[:, None]
    return scaled.T @ scaled  # BLAS then computes only one triangle.


def _factor(curvature: Floats, ridges: Floats) -> Floats:
    """Return the lower Cholesky factor of a class's block of the Hessian."""
    root, failed = lapack.dpotrf((curvature + np.diag(ridges)).T, lower=1, overwrite_a=1)
    if failed:  # The ridges were lost in the rounding of a huge feature.
        return np.linalg.cholesky(curvature + np.diag(ridges + 1e-10 * curvature.diagonal()))
    return root


def _variances(factor: Floats) -> Floats:
    """Return the diagonal of the inverse of factor @ factor.T."""
    inverse = lapack.dtrtri(factor, lower=1)[0].T
    return np.vecdot(inverse, inverse)


def _likelier_ridges(ridges: Floats, coefficients: Floats, spreads: Floats, free: float) -> Floats:
    """Return each feature's ridge: its well-determined coefficients over their sum of squares."""
    determined = free * np.maximum(1 - free * ridges[:-1] * spreads[:, :-1], 1e-9).sum(axis=0)
    squares = np.sum(coefficients[:-1] ** 2, axis=1) + 1e-12
    common = determined.sum() / squares.sum()
    own = (determined + _SHARED) / (squares + _SHARED / common)
    return np.clip(own, _LEAST_RIDGE, _MOST_RIDGE)


def fit_ordinal(features: Floats, labels: Integers, scores: Floats) -> MultinomialFit:
    """Fit the stereotype model (Anderson, 1984), in which one direction separates all the classes.

    That direction is a ridge regression of the classes' ascending `scores`.
    """
    targets, means = scores[labels] - scores[labels].mean(), features.mean(axis=0)
    U, s, Vt = svd(features - means)
    shares = s**2 / (s**2 + np.geomspace(0.01, 10 * len(labels), 12)[:, None])
    leverages = np.minimum(shares @ (U**2).T + 1 / len(labels), 1 - 1e-9)
    errors = (targets - (shares * (targets @ U)) @ U.T) / (1 - leverages)
    best = int(np.argmin(np.sum(errors**2, axis=1)))
    slopes = Vt.T @ (shares[best] / np.maximum(s, 1e-12) * (targets @ U))
    left_out = targets - errors[best]
    if left_out @ targets <= 0:  # With nothing to go on, a row's absence alone would predict it.
        slopes, left_out = 0 * slopes, 0 * left_out
    unit = float(left_out.std()) or 1.0
    inner = fit_multinomial(left_out[:, None] / unit, labels, len(scores))
    lift = np.array([[*slopes / unit, -means @ slopes / unit], [*0 * slopes, 1]]).T
    model = Multinomial(lift @ inner.model.coefficients, lift @ inner.model.roots)
    return MultinomialFit(model, inner.left_out)
