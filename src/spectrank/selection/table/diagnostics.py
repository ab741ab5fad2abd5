"""Quick tests of a standardised table, which rule some models out before they are fitted."""

import math

import numpy as np

from ...checks import Floats, Integers
from ...kernels.linalg import eigenvalues

_NEARLY_NORMAL = 0.004  # Twice a column's negentropy. A transform could gain no more than that.
_CLEAR_GAP = 1.5  # The ratio of the last factor's eigenvalue to the next.
_CELLS_PER_FACTOR = 8  # In a row. With these, its factors are known whatever their distribution.


def has_normal_columns(table: Floats) -> bool:
    """Say whether the columns' skewness and kurtosis are surely near a Gaussian's.

    The measure is the mean of Jarque and Bera's (1980) statistic, less what chance gives it.
    """
    seen = ~np.isnan(table)
    values, counts = np.where(seen, table, 0), np.maximum(seen.sum(axis=0), 1)
    values = seen * (values - values.sum(axis=0) / counts)
    squares = values * values
    second, third, fourth = (
        np.einsum("ij,ij->j", a, b) / counts
        for a, b in ((values, values), (squares, values), (squares, squares))
    )
    second = np.maximum(second, 1e-30)
    excess = third**2 / second**3 / 6 + (fourth / second**2 - 3) ** 2 / 24 - 2 / counts
    error = np.mean(2 / counts) / math.sqrt(len(counts))
    return bool(max(excess.mean(), 0) + 2 * error < _NEARLY_NORMAL)


def most_sure_factors(table: Floats) -> int:
    """Return how many factors a row's observed cells determine well."""
    return int(np.count_nonzero(~np.isnan(table)) / len(table) / _CELLS_PER_FACTOR)


def has_spectral_gap(table: Floats) -> bool:
    """Say whether a few leading singular values stand clear of the rest."""
    values = np.where(np.isnan(table), 0, table).astype(np.float32)
    gram = values.T @ values if len(values) > values.shape[1] else values @ values.T
    leading = eigenvalues(gram)[::-1][: min(most_sure_factors(table) + 1, len(gram) // 2)]
    return bool((leading[:-1] > _CLEAR_GAP * leading[1:]).any())


def linear_share(residuals: Floats, cells: Integers, held_out: Floats) -> float:
    """Return the share of some held-out residuals' variance that their rows' others predict.

    `residuals` has NaN wherever the fit saw nothing, which includes the flat positions `cells`.
    The predictor is one step of regression from zero, and its share by chance is taken off.
    """
    known = np.where(np.isnan(residuals), 0, residuals)
    scales = np.sqrt(np.mean(known**2, axis=0)) + 1e-30
    known = (known / scales).astype(np.float32)
    if len(known) > known.shape[1]:
        predicted = (known @ (known.T @ known)).take(cells).astype(float)
    else:
        predicted = ((known @ known.T) @ known).take(cells).astype(float)
    actual = held_out / scales[cells % len(scales)]
    sizes = float((predicted @ predicted) * (actual @ actual)) or 1.0
    return max(float(predicted @ actual), 0) ** 2 / sizes - 1 / len(cells)
