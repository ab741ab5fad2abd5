"""Fitting an autoregression to series with gaps, by stochastic EM (Celeux and Diebolt, 1985)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ...checks import Floats, Integers
from .autoregression import Autoregression, GapPosterior
from .interpolation import interpolated

_LEAST_VARIANCE = 1e-9  # Of a standardised column. It keeps an exact relation invertible.
_DIFFUSE = 100.0  # Times a column's variance, that of a first value when only steps are modelled.
_DECAYS = 4  # A lag's precision grows as the square of its place, up to this one.
_FEW_CELLS = 20_000  # A smaller table takes several draws a step, since one would be noisy.


class Prior(NamedTuple):
    """A Minnesota prior (Litterman, 1986). Slopes are shrunk to a random walk, or to no dynamics.

    Attributes:
        lags: Groups of lags. Each level of the model adds one group.
        own, cross: The precisions of a slope on a column's own past, and on another's.
        is_walk: Whether to fit no slopes, but take all columns for walks that tend to move alike.
        degrees_of_freedom: Those of the noise.
        on_steps: Whether it is the steps that follow their lags. A trend then goes on, as damped
            as the slopes make it, and no level draws a series back.
    """

    lags: list[list[int]]
    own: float = 4.0
    cross: float = 100.0
    is_walk: bool = False
    degrees_of_freedom: float = np.inf
    on_steps: bool = False


def _products(
    values: Floats, ages: Integers, lags: Integers, counts: Integers, weights: Floats
) -> list[Floats]:
    """Return each level's weighted sums of products of a 1, a row and its lags, if those exist."""
    found, later = list[Floats](), np.zeros(len(ages), bool)
    for count in counts[::-1]:
        rows = np.flatnonzero((ages >= lags[count - 1]) & ~later)
        design = np.hstack([np.ones((len(rows), 1)), *(values[rows - lag] for lag in lags[:count])])
        design *= np.sqrt(weights[rows, None])
        size, later = design.shape[1], ages >= lags[count - 1]
        found.append(design.T @ design + (found[-1][:size, :size] if found else 0))
    return found[::-1]


def _equation(products: Floats, width: int, prior: Prior) -> tuple[Floats, Floats, Floats]:
    """Return the slopes, of shape (lags x columns, columns), the intercepts and the covariance."""
    count, identity = max(products[0, 0], 1), np.eye(width)
    means = products[0, 1:] / count
    scatter = products[1:, 1:] - count * np.outer(means, means)
    own, crossed, gram = scatter[:width, :width], scatter[width:, :width], scatter[width:, width:]
    slopes, sizes, spent = np.zeros(crossed.shape), own.diagonal() + _LEAST_VARIANCE, 1.0
    if len(gram) and prior.is_walk:
        slopes = identity
        steps = (
            own
            - crossed
            - crossed.T
            + gram
            + count * np.outer(drifts := means[:width] - means[width:], drifts)
        )
        return slopes, 0 * drifts, _towards_alike(steps, count)
    if len(gram):
        persistence = np.clip(
            crossed.diagonal() / (gram.diagonal()[:width] + _LEAST_VARIANCE), 0, 1
        )
        slopes[:width], noise = np.diag(persistence), sizes / count * (1 - persistence**2) + 1e-4
        is_own, centres = np.tile(identity, len(gram) // width) > 0, slopes
        decay = np.repeat(np.minimum(np.arange(1, len(gram) // width + 1), _DECAYS) ** 2, width)
        for _ in range(2):
            ridges = np.where(is_own, prior.own, prior.cross) * decay * noise[:, None]
            systems = gram + ridges[:, None] * np.eye(len(gram))
            slopes = np.linalg.solve(systems, (crossed.T + ridges * centres.T)[..., None])[..., 0].T
            noise = (
                np.maximum(sizes - np.vecdot(slopes.T, (2 * crossed - gram @ slopes).T), 0) / count
                + 1e-8
            )
        spent += len(gram) / width
    errors = own - slopes.T @ crossed - crossed.T @ slopes + slopes.T @ gram @ slopes
    variances = np.maximum(errors.diagonal(), 0) + (not len(gram)) + _LEAST_VARIANCE * count
    pooling = min(width**2 / count**2, 0.5)
    covariance = (1 - pooling) * (errors + errors.T) / 2 + np.diag(
        variances - (1 - pooling) * errors.diagonal()
    )
    return (
        slopes,
        means[:width] - means[width:] @ slopes,
        covariance / max(count - spent, count / 2),
    )


def _equation_of_steps(products: Floats, width: int, prior: Prior) -> tuple[Floats, Floats, Floats]:
    """Return what `_equation` does, from a regression of each step on the earlier ones."""
    count = (len(products) - 1) // width
    if count == 1:
        slopes, intercepts, covariance = _equation(products, width, prior)
        return slopes, intercepts, _DIFFUSE * covariance
    differences = np.kron(np.eye(count - 1, count) - np.eye(count - 1, count, 1), np.eye(width))
    change = block_diag(1, differences)
    slopes, intercepts, covariance = _equation(change @ products @ change.T, width, prior)
    levels = differences[width:, width:].T @ slopes
    levels[:width] += np.eye(width)
    return levels, intercepts, covariance


def _towards_alike(steps: Floats, count: float) -> Floats:
    """Shrink the steps' products to those of exchangeable columns, by four rows for each column."""
    width, variance = len(steps), steps.diagonal().mean() / count + _LEAST_VARIANCE
    shared = np.clip(
        (steps.sum() - steps.trace()) / max(width**2 - width, 1) / count, 0, 0.99 * variance
    )
    return (steps + 4 * width * (shared + (variance - shared) * np.eye(width))) / (
        count + 4 * width
    )


def fit_autoregression(
    values: Floats,
    ages: Integers,
    prior: Prior,
    steps: int,
    seed: int,
    start: Autoregression | None = None,
) -> Autoregression:
    """Alternate draws of the gaps and ridge regressions.

    The first draw is from `start`, or else from a regression on the interpolated series.
    """
    lags = np.array([0, *(lag for group in prior.lags for lag in group)])
    counts, width = np.cumsum([1, *map(len, prior.lags)]), values.shape[1]
    anchors, rng = interpolated(values, ages)[0], np.random.default_rng(seed)
    steps *= bool(np.isnan(values).any())
    products = [] if start and steps else _products(anchors, ages, lags, counts, np.ones(len(ages)))

    regress = _equation_of_steps if prior.on_steps else _equation

    def regressed() -> Autoregression:
        found, intercepts, covariances = zip(
            *(regress(x, width, prior) for x in products), strict=True
        )
        slopes = np.zeros((len(counts), len(lags), width, width))
        for level, each in enumerate(found):
            slopes[level, 1 : counts[level]] = each.reshape(-1, width, width)
        return Autoregression(
            lags,
            counts,
            slopes,
            np.array(intercepts),
            np.array(covariances),
            prior.degrees_of_freedom,
        )

    precisions: Floats = np.ones(len(ages))
    for step in range(steps):
        model = start if start and not step else regressed()
        posterior = GapPosterior(model, values, ages, anchors, precisions)
        draws = [posterior.draws(rng)]
        if values.size < _FEW_CELLS:  # Its mirror image cancels most of a draw's noise.
            draws.append(2 * posterior.means - draws[0])
        precisions = model.weigh_times(draws[0], ages, width)
        weights = np.tile(precisions, len(draws))
        fresh = _products(np.vstack(draws), np.tile(ages, len(draws)), lags, counts, weights)
        share = 0.5 if step == steps - 1 > 1 else 1
        products = [
            (1 - share) * old + share * new / len(draws)
            for old, new in zip(products or fresh, fresh, strict=True)
        ]
    return regressed()
