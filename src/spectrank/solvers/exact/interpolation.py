"""The matrix of least trace norm that matches the measurements exactly."""

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...errors import warn_unconverged
from ...kernels.threads import blas_threads
from ...operators import Entries, Operator, SensingTerm
from ...operators.operator import checked
from ...result import Result
from ..driver import Callback, check_run, drive
from .multipliers import multiplier_states
from .splitting import Splitting

# Above about 1,000 x 1,000 cells, splitting's dense matrices cost too much time and memory.
_FACTORED_CELLS = 1 << 20


def min_nuclear_norm(
    op: Operator,
    y: ArrayLike,
    psd: bool = False,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    callback: Callback | None = None,
    random_state: checks.Seed = 0,
    device: str = "cpu",
) -> Result:
    """Minimise the trace norm of W subject to op(W) = y: the limit of `Trace(tau)` as tau -> 0.

    This is the problem of Candès and Recht (2009) for entries, and of Recht, Fazel and Parrilo
    (2010) for any operator. To recover a matrix of low rank, `min_rank` needs far fewer values.

    Args:
        psd: Keep W positive semidefinite, whatever the operator's domain.
        tol: For both the relative `residual` and the `gap`.
        max_iter: By default 20,000 steps, or 500 solves in factored form.
        callback, random_state, device: As in `solve`.

    Returns:
        A `Result` whose `objective` is the trace norm. Once the residual is within `tol`, `gap`
        bounds how much lower an exact fit could be. Real entries of a general matrix with over
        2^20 cells stay factored; their `gap` is None, and `tol` applies to each penalised solve.

    Warns:
        ConvergenceWarning: If it stops short, or the measurements are inconsistent.
    """
    tol = checks.number("tol", tol, 0, strict=True)
    seed = checks.seed(random_state)
    check_run(max_iter, callback, device)
    y = checked(op).per_measurement("y", y)
    data = SensingTerm(op, y, "psd" if checks.flag("psd", psd) else None, device=device)
    sparse = isinstance(op, Entries) and not data.hermitian and data.dtype is float
    if sparse and data.cells > _FACTORED_CELLS:
        states = multiplier_states(op, y.real, tol, seed, device)
        result = drive(states, "multipliers", max_iter or 500, callback)
    else:
        data.require_whole("only real entries of a general matrix have a factored route")
        with blas_threads(data.blas_threads):
            states = Splitting(data, np.random.default_rng(seed), tol).states()
            result = drive(states, "splitting", max_iter or 20_000, callback)
    if result.trouble:
        warn_unconverged(
            f"the measurements are inconsistent: no {data.kind_of_matrix} matches them; for noisy "
            "data, or values that contradict each other, use solve with a penalty"
        )
    elif not result.converged:
        warn_unconverged(
            f"min_nuclear_norm stopped after {result.n_iter} iterations at a relative residual of "
            f"{result.residual:.2g}, short of tol={tol:g}; raise max_iter or tol, or use solve if "
            "the measurements contradict each other"
        )
    return result
