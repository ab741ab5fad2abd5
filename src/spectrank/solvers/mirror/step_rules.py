"""The rules for the length of each step of a descent."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ...checks import Floats
from ...kernels.linalg import squared_norm
from .flows import Flow, Point

Steps = Iterator[tuple[Point, float]]
"""Each iterate, with the step that led to it. It ends when no further step can be taken."""

_GROWTH = 2.0  # The most that a step may grow. One halving undoes it.
_MOST_REFUSALS = 40  # Halvings, which shrink a step by 1e12, before the descent gives up.
_SLACK = 1 + 1e-15  # A rise in the residual of a few float64 epsilons is rounding.


def cautious_step(mean_square_norm: float, risk: float, nuclear_norm: float, room: float) -> float:
    """Return the step of the convergence theorem (Wu and Rebeschini, 2021).

    `room` is d * beta, or 0 for the entropy.
    """
    by_risk = math.sqrt(128 * mean_square_norm * risk)
    inverse = max(by_risk, 4 * mean_square_norm * (nuclear_norm + room))
    return 1 / inverse if inverse else math.inf


def prescribed(flow: Flow, point: Point, length: Callable[[Point], float]) -> Steps:
    """Yield steps of the size that `length` gives at each point, until one overflows."""
    while True:
        step = length(point)
        with np.errstate(over="ignore", invalid="ignore"):
            moved = flow.moved(point, step) if math.isfinite(step) else None
            if moved is None or not math.isfinite(squared_norm(moved.residual)):
                return
        point = moved
        yield point, step


def adaptive(flow: Flow, point: Point, total: float = math.inf) -> Steps:
    """Yield spectral steps (Barzilai and Borwein, 1988), halved until the risk does not rise.

    The first moves the dual matrix by at most 1, and suits the curvature at the start, so neither
    the data's scale nor the map's size matters. Their sum stays within `total`.
    """
    slope = flow.slope_norm(point.residual)
    if not slope:
        return
    stiffness = flow.mirror.size * (slope / _norm(point.residual)) ** 2
    step = 1 / max(slope, 4 * stiffness)
    while True:
        step = min(step, flow.longest_step(point), total)
        for _ in range(_MOST_REFUSALS):
            with np.errstate(over="ignore", invalid="ignore"):
                moved = flow.moved(point, step)
                if moved is not None and _norm(moved.residual) <= _norm(point.residual) * _SLACK:
                    break
            step /= 2
        else:
            return
        change = point.residual - moved.residual
        size, rounding = _norm(change), 1e-13 * _norm(point.residual)
        # The multiple of this step that would have left the least residual.
        best = float(point.residual @ (change / size)) / size if size > rounding else _GROWTH
        point, total = moved, total - step
        yield point, step
        step *= min(best, _GROWTH) if best > 0 else 1


def _norm(vector: Floats) -> float:
    return math.sqrt(squared_norm(vector))
