"""One sweep of alternating ridge: the rows, then the columns.

Holding V orthonormal, the penalty on W = B @ V.T lies under (1/2) sum_k w_k |B_k|^2 plus a
constant, so each row of B is a small ridge problem. Directions at zero ride along at a negligible
size; for them a sweep is a step of power iteration on the residual.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...checks import Floats
from ...kernels.linalg import aligned_empty, combine, factor_qr, gram_singular_values, inner, svd
from ...kernels.sparse import RidgeStep
from ...operators import EntriesTerm
from .over_relaxation import SweepSettings
from .working_penalty import WorkingPenalty


@dataclass(frozen=True)
class Sweep:
    """The iterate after a sweep, W.T = Q @ core @ left.T with Q = combine(base, mixing)."""

    left: Floats
    base: Floats
    mixing: Floats
    core: Floats
    s: Floats
    """The singular values of the core, with zeros for the negligible ones."""
    slope: Floats
    """Q.T @ R.T @ left, the descent direction for the core."""
    sigma: Floats
    """The singular values of R.T @ left."""
    curvatures: Floats
    """The loss's curvature along each direction."""
    loss_before: float
    loss: float
    rss: float
    """The weighted sum of squares, which is twice `loss` unless they only stand in for it."""
    fall: float
    """Twice the fall in the objective that the row solves offered."""

    @property
    def curvature(self) -> float:
        """The largest of `curvatures`, kept above zero."""
        return max(float(self.curvatures.max()), 1e-12)


def sweep(
    data: EntriesTerm,
    left: Floats,
    s: Floats,
    right: Floats,
    working: WorkingPenalty,
    settings: SweepSettings,
    linearise: Callable[[int, Floats, Floats, Floats], None] | None = None,
) -> Sweep:
    """Improve (left * s) @ right.T. The factors are padded, and `left` is overwritten.

    Any `linearise` is called before each side is solved, with its basis, factor and scale.
    """
    width, eps = len(s), float(np.finfo(left.dtype).eps)
    # Too small to disturb the residual's spectrum or, under a huge threshold, the objective.
    threshold = min(max(working.threshold, eps * data.norm), data.norm / eps)
    negligible = eps * min(threshold, data.norm**2 / threshold)

    def ridge_step(s: Floats) -> RidgeStep:
        sizes, weights = np.zeros(left.shape[1]), np.ones(left.shape[1])
        sizes[:width] = np.maximum(s, negligible)
        weights[:width] = working.ridge_weights(sizes[:width])
        return RidgeStep(sizes.astype(left.dtype), weights.astype(left.dtype), relaxation, steps)

    relaxation, steps = settings
    left, step = data.held(left), ridge_step(s)
    if linearise:
        linearise(0, right, left, step.scale)
    rows = data.solve_rows(0, right, left, step, None)
    # Where it is cheap, extra precision keeps the iterate independent of how rows are partitioned.
    base, mixing, upper = factor_qr(left, width, widened=data.size >= 16 * len(left))
    a, s, bt = svd(upper)
    left, right = combine(base, mixing @ a), combine(right, bt.T)

    sizes, weights, *_ = step = ridge_step(s)
    gradient = aligned_empty(right.shape[0], right.shape[1], right.dtype, data.xp)
    if linearise:
        linearise(1, left, right, sizes)
    cols = data.solve_rows(1, left, right, step, gradient)
    base, mixing, core = factor_qr(right, width)

    # The new loss follows from how much the ridge objective fell, with no pass over the data.
    squared_sizes = np.square(core).sum(axis=0)
    ridge_fall = weights[:width] @ (np.square(sizes[:width], dtype=np.float64) - squared_sizes)
    rss = cols.rss + ridge_fall - relaxation * (2 - relaxation) * cols.fall
    s = svd(core, compute_uv=False)
    return Sweep(
        left,
        base,
        mixing,
        core,
        s=np.where(s > 2 * negligible, s, 0),
        slope=mixing.T @ inner(base, gradient)[:width, :width],
        sigma=gram_singular_values(inner(gradient, gradient)[:width, :width]),
        curvatures=cols.observed[:width] / np.maximum(squared_sizes, 1e-300),
        loss_before=rows.rss / 2 + rows.constant,
        loss=max(float(rss) / 2 + cols.constant, 0.0),
        rss=max(float(rss), 0.0),
        fall=rows.fall + cols.fall,
    )
