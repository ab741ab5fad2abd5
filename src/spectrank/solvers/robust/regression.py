"""Regression of rows with gross errors on known directions."""

import numpy as np

from ...checks import Mask, Numbers

_STEPS = 20  # Of each kind.
_CAUCHY = 3.5  # Times the median residual. It keeps 95% of the efficiency under Gaussian noise.
_ROUNDING = 1e-13
_BLOCK_ITEMS = 1 << 22  # Of the weighted directions, for a block of rows.


def robust_coordinates(values: Numbers, seen: Mask, directions: Numbers) -> Numbers:
    """Return C such that C @ directions fits each row of `values` but for its gross errors.

    Least absolute deviations, which are convex, give the start for Cauchy's loss, which a gross
    error does not bias. Both are by reweighted least squares (Holland and Welsch, 1977).
    """
    length = 1 + _BLOCK_ITEMS // max(directions.size, 1)
    blocks = (slice(start, start + length) for start in range(0, len(values), length))
    return np.vstack([_fit_rows(values[rows], seen[rows], directions) for rows in blocks])


def _fit_rows(values: Numbers, seen: Mask, directions: Numbers) -> Numbers:
    rank, counts = len(directions), seen.sum(axis=1, keepdims=True)
    middle = np.minimum((counts + rank) // 2, counts - 1)  # A fit can zero `rank` residuals.
    sizes = np.abs(values)
    for step in range(2 * _STEPS):
        typical = np.take_along_axis(np.sort(np.where(seen, sizes, np.inf)), middle, axis=1)
        sizes = np.minimum(sizes / np.clip(typical, _ROUNDING, 1 / _ROUNDING), 1 / _ROUNDING)
        weights = 1 / (np.maximum(sizes, 0.1) if step < _STEPS else 1 + (sizes / _CAUCHY) ** 2)
        weighted = (weights * seen)[:, None] * directions.conj()
        gram = weighted @ directions.T + _ROUNDING * np.eye(rank)
        coordinates = np.linalg.solve(gram, weighted @ values[..., None])[..., 0]
        sizes = np.abs(values - coordinates @ directions)
    return coordinates
