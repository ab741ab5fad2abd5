"""`solve` and `solve_path`, which check the request and choose the algorithm."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from ..checks import Seed
from ..losses import SQUARED, Loss
from ..lowrank import LowRank
from ..operators import Operator
from ..operators.operator import checked
from ..result import Result
from ..spectra import Penalty
from ..tucker import Tucker
from .convex.algorithm import SolveOptions
from .convex.path import MatrixPath, warn_if_unconverged
from .driver import Callback, check_run
from .tensor.path import TensorPath


def solve(
    op: Operator,
    y: ArrayLike,
    penalty: Penalty,
    tol: float = 1e-4,
    *,
    method: str = "auto",
    max_iter: int | None = None,
    max_rank: int | None = None,
    refit: bool = False,
    init: LowRank | Tucker | None = None,
    callback: Callback | None = None,
    random_state: Seed = 0,
    device: str = "cpu",
    mode_weights: ArrayLike | None = None,
    loss: Loss | None = None,
    weights: ArrayLike | None = None,
) -> Result:
    """Minimise sum(weights * loss(op(W), y)) + penalty(W). By default the loss is (z - y)^2 / 2.

    If `op` acts on three or more modes, or `mode_weights` is given, the penalty is summed over the
    unfoldings, the method is "admm", and the estimate is a `Tucker`.

    Args:
        op: What was measured, such as `Entries` or `Dense`. Its domain says where W may lie.
        y: The measured values.
        penalty: A function of the singular values, with its weight.
        tol: The relative duality gap to reach.
        method: "alternating", "proximal", or "auto" for the first wherever it applies.
        max_iter: By default 3,000 sweeps, or 20,000 proximal steps.
        max_rank: A limit on the rank. Where it binds, the problem is not convex and `gap` is None.
        refit: Finish by minimising the loss alone over the singular values. `gap` is then None.
        init: An estimate to start from.
        callback: Called with each `Step`. Returning True stops the solve.
        random_state: Seeds the first directions and the certificate's probes. It is a whole number,
            a NumPy generator to draw one from, or None for a fresh one.
        device: "cpu", or "cuda" for an NVIDIA GPU. Arguments and results are NumPy arrays on both.
        mode_weights: What each unfolding's penalty is multiplied by. By default, 1.
        loss: A `Loss` such as `Huber(1.0)`. The estimate is on the scale of its link, so the mean
            of a measurement is `loss.mean(op.apply(estimate))`.
        weights: The precision of each measurement, such as 1 / sd**2. Zero means unobserved.

    Warns:
        ConvergenceWarning: If the solve stops short. `converged` is then False.

    Raises:
        DeviceError: For "cuda" with no CuPy or no GPU.
        MemoryError: If the GPU is too small.
    """
    return solve_path(
        op,
        y,
        [penalty],
        tol,
        method=method,
        max_iter=max_iter,
        max_rank=max_rank,
        refit=refit,
        init=init,
        callback=callback,
        random_state=random_state,
        device=device,
        mode_weights=mode_weights,
        loss=loss,
        weights=weights,
    )[0]


def solve_path(
    op: Operator,
    y: ArrayLike,
    penalties: Iterable[Penalty],
    tol: float = 1e-4,
    *,
    method: str = "auto",
    max_iter: int | None = None,
    max_rank: int | None = None,
    refit: bool = False,
    init: LowRank | Tucker | None = None,
    callback: Callback | None = None,
    random_state: Seed = 0,
    device: str = "cpu",
    mode_weights: ArrayLike | None = None,
    loss: Loss | None = None,
    weights: ArrayLike | None = None,
) -> list[Result]:
    """Run `solve` for each penalty in turn, each from the last solution.

    Put the strongest first.
    """
    if not isinstance(penalties, Iterable):
        raise TypeError(f"penalties must be a sequence of penalties, got {penalties!r}")
    check_run(max_iter, callback, device)
    requests = [SolveOptions(penalty, tol, max_rank, refit) for penalty in penalties]
    loss = SQUARED if loss is None else loss
    path: Any
    if len(checked(op, tensors=True).shape) > 2 or mode_weights is not None:
        path = TensorPath(op, y, mode_weights, method, device, loss, weights)
    else:
        path = MatrixPath.of(op, y, random_state, device, method, loss, weights)
    for options in requests:
        path.check(options)
    if init is not None:
        path.restart(init)
    results = []
    for options in requests:
        results.append(path.solve(options, max_iter, callback))
        warn_if_unconverged(results[-1], options)
    return results
