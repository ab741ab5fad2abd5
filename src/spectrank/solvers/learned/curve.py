"""A mixture whose means lie along a parabola, for columns that bend with one of the others.

It is a factor model with one latent variable t and the terms 1, t and t^2, with t on a grid as in
the generative topographic mapping (Bishop, Svensén and Williams, 1998). So a bend costs one
parameter for each column, where a free component would cost a whole covariance.
"""

import numpy as np
from scipy.special import softmax

from ...checks import Floats
from ...kernels.gaps import RowsByPattern
from .mixture import Mixture

_GRID = np.linspace(-3.25, 3.25, 14)  # Half a standard deviation apart, and out to 1 in 1,000.
_LOADING = 0.96  # It leaves the column enough noise to smooth over the grid's spacing.
_BEYOND_CHANCE = 1.5  # Times the score's null mean. Held-out rows then judge the curve itself.

CURVE_BASIS = np.vander(_GRID, 3)


def bending_column(gaussian: Mixture, table: Floats) -> int | None:
    """Return the column whose square best predicts what a Gaussian leaves, by a score test."""
    seen = ~np.isnan(table)
    centred = gaussian.conditional_moments(RowsByPattern(table), False)[0] - gaussian.means[0]
    counts = np.maximum(seen.sum(axis=0), 1)
    own = seen * (centred - np.sum(seen * centred, axis=0) / counts)
    squares = own**2 - seen * np.sum(own**2, axis=0) / counts
    squares -= own * np.sum(own * squares, axis=0) / (np.sum(own**2, axis=0) + 1e-9)
    products = squares.T @ centred
    scores = np.vecdot(products, np.linalg.solve(gaussian.scale_matrices[0], products.T).T)
    scores /= np.sum(squares**2, axis=0) + 1e-9
    return int(scores.argmax()) if scores.max() > _BEYOND_CHANCE * table.shape[1] else None


def along_column(gaussian: Mixture, column: int) -> Mixture:
    """Return a Gaussian as a mixture whose latent variable is nearly one `column`."""
    covariance = gaussian.scale_matrices[0]
    loadings = _LOADING * covariance[column] / np.sqrt(covariance[column, column])
    rest = np.repeat((covariance - np.outer(loadings, loadings))[None], len(_GRID), 0)
    means = gaussian.means[0] + np.outer(_GRID, loadings)
    return Mixture(softmax(-(_GRID**2) / 2), means, rest, gaussian.degrees_of_freedom)
