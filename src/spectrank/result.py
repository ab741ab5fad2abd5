"""What every solver returns."""

from dataclasses import dataclass, field
from typing import Any

from .lowrank import LowRank
from .storage.records import stored

Estimate = LowRank | Any
"""It is a `Tucker` for a tensor. `Any` spares callers, who know which, from narrowing."""


@stored("step", "iteration objective gap rank seconds step_size validation_rmse")
@dataclass(frozen=True)
class Step:
    """The figures of one iteration. `gap` is None unless the iterate was certified.

    A tensor's `rank` is the largest of its modes'. A descent also records its `step_size`, and its
    `validation_rmse` if it holds data out.
    """

    iteration: int
    objective: float
    gap: float | None
    rank: int
    seconds: float
    step_size: float | None = None
    validation_rmse: float | None = None


@stored(
    "result", "estimate objective gap converged n_iter history method residual best_iter trouble"
)
@dataclass(frozen=True, eq=False)
class Result:
    """An estimate, and the evidence on how good it is.

    Attributes:
        estimate: A matrix as a `LowRank`, or a tensor as a `Tucker`.
        objective: What the solver minimises, at `estimate`. For `solve`, loss plus penalty.
        gap: (objective - dual bound) / objective, which bounds the relative suboptimality. None
            after a refit, under a rank limit that binds, and for a descent.
        converged: Whether the gap is within `tol`. With no gap, whether the solve before the refit
            converged, the rank-limited estimate is stationary, or the solver's own test was met.
        n_iter: The number of iterations.
        history: One `Step` for each iteration. The last, or `best_iter`, describes `estimate`.
        method: The algorithm that was used.
        residual: |A(estimate) - y| / |y|, from the solvers that aim to match y.
        best_iter: With early stopping, the iteration that gave `estimate`. 0 is the start.
        trouble: Why the solver gave up early, if it did: "inconsistent", "stalled" or "diverged".
    """

    estimate: Estimate
    objective: float
    gap: float | None
    converged: bool
    n_iter: int
    history: tuple[Step, ...] = field(repr=False)
    method: str
    residual: float | None = None
    best_iter: int | None = None
    trouble: str | None = None
