"""The public functions for mirror descent and for the methods that it is compared with."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Mask
from ...errors import warn_unconverged
from ...kernels.threads import blas_threads
from ...operators import Entries, Operator
from ...operators.operator import checked
from ...operators.terms.sparse_dual import SparseSensingTerm
from ...result import Result
from ...spectra import MirrorMap
from ..driver import Callback, check_run, drive
from .descent import Descent
from .flows import Exponentiated, Factored, Flow, Mirror
from .problem import mirror_problem
from .truncated_flow import TruncatedMirror

METHODS = ("auto", "dense", "factored")
# The defaults of `max_iter` and `truncation`. A smaller truncation keeps more directions.
MAX_ITER, TRUNCATION = 10_000, 1e-3
# "auto" stays dense up to either size: there a full decomposition is cheap, or the block of leading
# directions would span much of the short side.
_FACTORED_CELLS, _FACTORED_SIDE = 1 << 17, 64
_PARTS = 1000  # Measurements are held out in this many parts, so `validation` is resolved to 0.1%.


def mirror_flow(
    op: Operator,
    y: ArrayLike,
    mirror: MirrorMap,
    method: str = "auto",
    truncation: float = TRUNCATION,
    seed: int = 0,
    device: str = "cpu",
) -> Flow:
    """Return the dense or the factored form of mirror descent, as `method` asks."""
    data, working = mirror_problem(op, y, mirror, device)
    possible = isinstance(op, Entries) and data.dtype is float
    if method == "factored" and not possible:
        raise ValueError(f"method='factored' needs real entries, got {op}; use method='dense'")
    large = data.cells > _FACTORED_CELLS and data.shape[1] > _FACTORED_SIDE
    if method == "factored" or (method == "auto" and possible and large):
        assert isinstance(op, Entries)
        sparse = SparseSensingTerm(op, y, data.domain, device)
        return TruncatedMirror(sparse, working, truncation, seed)
    data.require_whole("only real entries have a factored route")
    return Mirror(data, working)


def run(
    descent: Descent, max_iter: int, callback: Callback | None = None, quiet: bool = False
) -> Result:
    """Run `descent` and return its result, with a warning if it stopped short, unless `quiet`."""
    with blas_threads(descent.flow.data.blas_threads):
        result = drive(descent.states(), descent.flow.name, max_iter, callback)
    if quiet:
        return result
    where = f"after {result.n_iter} iterations, at a relative residual of {result.residual:.2g}"
    if result.trouble == "diverged":
        warn_unconverged(f"{result.method} diverged {where}; use a smaller step, or step=None")
    elif result.trouble == "stalled" and descent.tol:
        own = "P has lost its definiteness, " if isinstance(descent.flow, Exponentiated) else ""
        warn_unconverged(
            f"{result.method} stalled {where}, so {own}the measurements are inconsistent, or tol "
            "is too small; for noisy data pass validation=0.1"
        )
    elif not result.converged and descent.tol:
        remedy = "raise max_iter"
        if descent.held_out is None and math.isinf(descent.horizon):
            remedy += " or tol, use mirror_limit for the limit, or pass validation for noisy data"
        warn_unconverged(f"{result.method} stopped {where}; {remedy}")
    return result


def _held_out(op: Operator, validation: Any, seed: int) -> Mask:
    """Return the mask of held-out measurements, from a mask or a fraction."""
    if np.ndim(validation):
        held = checks.mask("validation", op.per_measurement("validation", validation), 1)
    else:
        fraction = checks.number("validation", validation, 0, strict=True)
        held = op.shuffled_parts(_PARTS, seed) < fraction * _PARTS
    if held.all() or not held.any():
        raise ValueError(
            f"validation holds out {held.sum()} of {op.size} measurements; it must be a share "
            "below 1, or a mask, that leaves some on each side"
        )
    return held


def _descend(
    build: Any,
    op: Operator,
    y: ArrayLike,
    step: float | str | None,
    max_iter: int,
    tol: float,
    validation: Any,
    callback: Callback | None,
    random_state: checks.Seed,
    device: str,
) -> Result:
    check_run(checks.whole("max_iter", max_iter, 1), callback, device)
    tol = checks.number("tol", tol, 0)
    seed = checks.seed(random_state)
    y = checked(op).per_measurement("y", y)
    if validation is None:
        return run(Descent(build(op, y), step, tol), max_iter, callback)
    held = _held_out(op, validation, seed)
    flow = build(op.subset(~held), y[~held])
    held_out = flow.data.for_other(op.subset(held), y[held])
    return run(Descent(flow, step, tol, held_out), max_iter, callback)


def _checked_step(step: Any) -> float | None:
    return None if step is None else checks.number("step", step, 0, strict=True)


def mirror_descent(
    op: Operator,
    y: ArrayLike,
    mirror: MirrorMap,
    step: float | str | None = None,
    max_iter: int = MAX_ITER,
    *,
    tol: float = 1e-8,
    validation: float | ArrayLike | None = None,
    method: str = "auto",
    truncation: float = TRUNCATION,
    callback: Callback | None = None,
    random_state: checks.Seed = 0,
    device: str = "cpu",
) -> Result:
    """Descend on the risk |op(X) - y|^2 / (2m), by Z <- Z - step * gradient and X = mirror(Z).

    The limit is the exact fit of least Bregman divergence (Wu and Rebeschini, 2021).

    Args:
        mirror: `Hypentropy(beta)`, or `Entropy(alpha)` for a positive semidefinite X.
        step: A number for the plain iteration, "cautious" for the step of the convergence theorem,
            or None to adapt. All lead to the same limit.
        tol: Stop at this relative residual. With 0, take `max_iter` steps and do not warn.
        validation: For noisy data: a fraction of the measurements to hold out, or a mask of them.
            The estimate is then the iterate that predicts them best.
        method: "dense"; "factored", which keeps only the leading directions, for real entries; or
            "auto" for that where the matrix is large.
        truncation: The factored form's error in X, as a fraction of the larger of |X| and |y| times
            the relative residual.
        callback, random_state, device: As in `solve`.

    Returns:
        A `Result` whose `objective` is the risk, and whose `gap` is None.

    Warns:
        ConvergenceWarning: If it stops short, stalls, or diverges under a fixed step.
    """
    checks.choice("method", method, METHODS)
    truncation = checks.number("truncation", truncation, 0, strict=True)
    named = isinstance(step, str)
    step = checks.choice("step", step, ["cautious"]) if named else _checked_step(step)
    seed = checks.seed(random_state)

    def build(op: Operator, y: ArrayLike) -> Flow:
        return mirror_flow(op, y, mirror, method, truncation, seed, device)

    return _descend(build, op, y, step, max_iter, tol, validation, callback, seed, device)


def _symmetric_flow(kind: type[Flow], mirror: MirrorMap, device: str) -> Any:
    def build(op: Operator, y: ArrayLike) -> Flow:
        data, working = mirror_problem(op, y, mirror, device, kind.name)
        data.require_whole("use mirror_descent")
        return kind(data, working)

    return build


def exponentiated_gradient(
    op: Operator,
    y: ArrayLike,
    mirror: MirrorMap,
    step: float | None = None,
    max_iter: int = MAX_ITER,
    *,
    tol: float = 1e-8,
    validation: float | ArrayLike | None = None,
    callback: Callback | None = None,
    random_state: checks.Seed = 0,
    device: str = "cpu",
) -> Result:
    """Fit a Hermitian X = P - N by P <- sym(P exp(-step G)) and N <- sym(N exp(step G)).

    G is the gradient of the risk. The update is that of Wu and Rebeschini (2021); compare Tsuda,
    Rätsch and Warmuth (2005).

    `mirror` gives the start: P = N = (beta / 2) I, or P = alpha I and N = 0. This equals
    `mirror_descent`, whose arguments it takes, if the measurements commute. Otherwise P can lose
    its definiteness.
    """
    build, step = _symmetric_flow(Exponentiated, mirror, device), _checked_step(step)
    return _descend(build, op, y, step, max_iter, tol, validation, callback, random_state, device)


def factored_descent(
    op: Operator,
    y: ArrayLike,
    mirror: MirrorMap,
    step: float | None = None,
    max_iter: int = MAX_ITER,
    *,
    tol: float = 1e-8,
    validation: float | ArrayLike | None = None,
    callback: Callback | None = None,
    random_state: checks.Seed = 0,
    device: str = "cpu",
) -> Result:
    """Fit a Hermitian X = U U^H - V V^H by U <- U - 2 step G U and V <- V + 2 step G V.

    G is the gradient of the risk. This is gradient descent on the factors (Gunasekar et al., 2017),
    in the form of Wu and Rebeschini (2021).

    `mirror` gives the start: U = V = sqrt(beta / 2) I, or U = sqrt(alpha) I and V = 0. The other
    arguments are those of `mirror_descent`, which this matches to first order at a quarter of the
    step.
    """
    build, step = _symmetric_flow(Factored, mirror, device), _checked_step(step)
    return _descend(build, op, y, step, max_iter, tol, validation, callback, random_state, device)
