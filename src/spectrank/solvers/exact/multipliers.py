"""The exact fit of least trace norm to many real entries, by the method of multipliers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...checks import Floats
from ...operators import Operator
from ...operators.operator import measured
from ...spectra import Trace
from ..convex.algorithm import SolveOptions
from ..convex.path import MatrixPath
from ..driver import Outcome, State

# The penalty's weight, over the one that gives zero. Less needs fewer solves, but slower ones.
_WEIGHT_FRACTION = 0.02


def multiplier_states(
    op: Operator, y: Floats, tol: float, seed: int, device: str
) -> Iterator[State]:
    """Solve with a fixed weight, add the residual to the data, and repeat (Hestenes, 1969)."""
    path = MatrixPath.of(op, y, seed, device)
    size = float(np.linalg.norm(y)) or 1.0
    penalty = Trace(_WEIGHT_FRACTION * path.top_singular_value() or 1.0)
    target, misfit = y, 1.0
    while True:
        inner_tol = max(tol / 10, misfit / 100)
        result = path.solve(SolveOptions(penalty, inner_tol))
        estimate, norm = result.estimate, float(result.estimate.s.sum())
        residual = y - measured(op, estimate, device)
        misfit = float(np.linalg.norm(residual)) / size
        finished = misfit <= tol and inner_tol <= tol and result.converged
        ending = partial(Outcome, estimate, norm, None, finished, misfit)
        yield State(norm, None, estimate.rank, finished, ending)
        target = target + residual
        path = MatrixPath.of(op, target, seed, device)
        path.restart(estimate)
