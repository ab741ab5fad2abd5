"""The matrix of least rank that matches the measurements exactly."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Numbers
from ...errors import warn_unconverged
from ...kernels.threads import blas_threads
from ...lowrank import LowRank
from ...operators import Entries, Operator, SensingTerm
from ...operators.operator import checked
from ...operators.terms.constraint import Constraint, EntriesConstraint
from ...result import Result
from ..driver import Callback, check_run, drive
from .reweighting import Reweighting
from .whitening import SensingConstraint

METHOD, TOL = "reweighting", 1e-12
_COUNT_POWERS = 0.5, 1.0  # Near the fewest entries, the few cases that each one loses differ.


def min_rank(
    op: Operator,
    y: ArrayLike,
    rank: int | None = None,
    *,
    tol: float = TOL,
    max_iter: int | None = None,
    callback: Callback | None = None,
    random_state: checks.Seed = 0,
    device: str = "cpu",
) -> Result:
    """Return a matrix of low rank with op(W) = y, from far fewer values than the trace norm needs.

    The method is MatrixIRLS (Kümmerle and Mayrink Verdun, 2021). Real entries of a general matrix
    stay factored.

    Args:
        rank: A limit on the rank. The answer's is lower if that matches. By default it is found.
        tol: The relative `residual` to reach. Raise it above the rounding of rounded values.
        max_iter: By default 500 reweightings, for each of up to two attempts on entries.
        callback, random_state, device: As in `solve`.

    Returns:
        A `Result` whose `objective` is the rank, and whose `gap` is None. `converged` says that the
        estimate matches y. If others of its rank do too, `trouble` is "undetermined".

    Warns:
        ConvergenceWarning: If it finds no match, or the measurements are too few to determine one.
    """
    tol = checks.number("tol", tol, 0, strict=True)
    rank = None if rank is None else checks.whole("rank", rank, 1)
    seed = checks.seed(random_state)
    check_run(max_iter, callback, device)
    y = checked(op).per_measurement("y", y)
    result = least_rank(op, y, rank, tol, max_iter, seed, device, callback)
    if result.trouble == "undetermined":
        warn_unconverged(
            f"the measurements are too few to determine a matrix of rank {result.estimate.rank}: "
            "others match them as well; measure more, in every row and column, or use solve if "
            "they are noisy"
        )
    elif not result.converged:
        remedy = "raise rank" if rank else "measure more"
        warn_unconverged(
            f"min_rank {result.trouble or 'stopped'} after {result.n_iter} iterations, at rank "
            f"{result.estimate.rank} and a relative residual of {result.residual:.2g}, short of "
            f"tol={tol:g}; {remedy if result.trouble else 'raise max_iter'}, raise tol for rounded "
            "values, or use solve for noisy ones"
        )
    return result


def least_rank(
    op: Operator,
    y: Numbers,
    rank: int | None,
    tol: float,
    max_iter: int | None,
    seed: int,
    device: str,
    callback: Callback | None = None,
    start: LowRank | None = None,
) -> Result:
    """Do as `min_rank` does, for checked arguments and without its warnings. Try a `start` once."""

    def run(data: Constraint) -> Result:
        with blas_threads(data.blas_threads):
            return drive(
                Reweighting(data, rank, tol, rng).states(start), METHOD, max_iter or 500, callback
            )

    rng, failures = np.random.default_rng(seed), []
    if not isinstance(op, Entries) or op.domain != "general" or np.iscomplexobj(y):
        whole = SensingTerm(op, y, device=device)
        whole.require_whole("only real entries of a general matrix have a factored route")
        return run(SensingConstraint(whole, rng))
    for power in _COUNT_POWERS:
        result = run(data := EntriesConstraint(op, y, power, device))
        if result.converged and data.shape != op.shape and result.estimate.rank:
            return replace(result, trouble="undetermined")  # Some rows or columns are empty.
        if result.trouble is None or start is not None:
            return result
        failures.append(result)
    return min(failures, key=lambda each: (max(each.residual or 0, tol), each.objective))
