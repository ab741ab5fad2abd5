"""The limit of mirror descent, by damped Newton steps on its dual.

Mirror descent is gradient descent on J(nu) = potential(A*(nu)) - <nu, y>, whose gradient is the
misfit A(X) - y. Every nu gives the matrix of least divergence for its own measurements, so a small
misfit is a complete test.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Floats
from ...errors import warn_unconverged
from ...kernels.linalg import squared_norm
from ...kernels.threads import blas_threads
from ...operators import Operator, SensingTerm
from ...result import Result
from ...spectra import MirrorMap
from ..driver import Callback, Outcome, State, check_run, drive
from ..numerics.normal_equations import NormalEquations
from .dual_point import DualPoint
from .problem import mirror_problem, significant, significant_rank

METHODS = ("auto", "dense", "matrix_free")
# A floor that keeps a singular Hessian solvable, yet barely alters the step.
_LEAST_DAMPING = 1e-10
# After this many, a step is 1e-18 of its first length, which is lost in rounding.
_MOST_HALVINGS = 60
# The data are called inconsistent once any exact fit is proved to need this many times the
# iterate's nuclear norm. It is large so that slow progress is not mistaken for that.
_IMPLAUSIBLE = 1e3
# Nearly undamped steps with no gain before a stall is declared. Newton's method should need only a
# few, so this is lenient.
_PATIENCE = 40


class _Newton:
    """Newton's method on the dual J, with adaptive damping and a backtracking line search."""

    def __init__(self, data: SensingTerm, mirror: MirrorMap, delta: float, method: str) -> None:
        self.data, self.mirror, self.delta = data, mirror, delta
        count, (long, short) = len(data.y), data.shape
        width = (4 if data.dtype is complex else 1) * long * short
        product = data.product_cost + 8 * width * short + 8 * count**2
        factor = count * (6 * width * short + count * width / 4 + count**2 / 4)
        affordable = factor / product / 2 if data.can_stack else None
        self._systems = NormalEquations({"auto": affordable, "dense": 0}.get(method))
        self._damping = 1.0

    def misfit(self, point: DualPoint) -> Floats:
        """Return minus the gradient of J: y - A(X) - delta nu."""
        return point.residual - self.delta * point.nu

    def _dual(self, point: DualPoint) -> tuple[float, float]:
        """Return J and the size of its rounding error."""
        if point.overflows:
            return math.inf, 0.0
        potential, linear = self.mirror.potential(point.z), float(point.nu @ self.data.y)
        ridge = squared_norm(math.sqrt(self.delta) * point.nu) / 2
        spread = float(np.abs(point.nu) @ np.abs(self.data.y))
        noise = potential * np.abs(point.z).max() + spread + ridge
        return potential - linear + ridge, 1e-15 * (potential + noise)

    def step(self, point: DualPoint) -> DualPoint | None:
        """Return the next point, or None if rounding leaves no way down."""
        data, misfit = self.data, self.misfit(point)
        size = float(np.linalg.norm(misfit))
        shift = self.delta + self._damping * size * math.sqrt(data.mean_square / data.cells)

        def form() -> Floats:
            hessian = point.hessian()
            np.fill_diagonal(hessian, hessian.diagonal() + shift)
            return hessian

        unit = misfit / size
        move = size * self._systems.solve(
            lambda v: point.hessian_times(v) + shift * v, form, unit, rtol=0.1
        )
        (value, noise), slope = self._dual(point), float(move @ misfit)
        for halvings in range(_MOST_HALVINGS):
            fraction = 0.5**halvings
            trial = DualPoint(data, self.mirror, point.nu + fraction * move)
            if self._dual(trial)[0] <= value - 1e-4 * fraction * slope + noise:
                change = 4.0 if halvings else 0.25
                self._damping = max(self._damping * change, _LEAST_DAMPING)
                return trial
        return None

    def _is_inconsistent(self, point: DualPoint) -> bool:
        """Return whether nu proves that any exact fit would be implausibly large.

        Any solution X has <nu, y> = <Z, X>, which is at most `top` times its nuclear norm.
        """
        plausible = _IMPLAUSIBLE * float(np.abs(point.estimate.s).sum())
        dual_norm = max(point.top, float(self.mirror.dual(np.abs(point.estimate.s).max() + 1e-300)))
        return not self.delta and float(point.nu @ self.data.y) > plausible * dual_norm > 0

    def _objective(self, point: DualPoint) -> float:
        loss = squared_norm(point.residual) / (2 * self.delta) if self.delta else 0.0
        return (self.mirror.divergence(point.estimate.s) + loss) * self.data.unit

    def _outcome(self, point: DualPoint, converged: bool, trouble: str | None) -> Outcome:
        data, objective, gap = self.data, self._objective(point), None
        if self.delta:
            slack = squared_norm(self.misfit(point)) / (2 * self.delta) * data.unit
            gap = min(slack / objective, 1.0) if objective > 0 else 0.0
        residual = float(np.linalg.norm(point.residual)) / (data.norm or 1.0)
        estimate = data.from_working(significant(point.estimate))
        return Outcome(estimate, objective, gap, converged, residual, trouble=trouble)

    def states(self, tol: float) -> Iterator[State]:
        point = best = DualPoint(self.data, self.mirror, np.zeros_like(self.data.y))
        least, idle = float(np.linalg.norm(self.misfit(point))), 0
        target = tol * (self.data.norm or least)
        while True:
            trouble = None
            if least > target:
                moved = self.step(point)
                point = moved or point
                size = float(np.linalg.norm(self.misfit(point)))
                resting = size >= 0.999 * least and self._damping < 1e-3
                idle = idle + 1 if resting else 0
                if size <= least:
                    best, least = point, size
                if least > target and idle and self._is_inconsistent(point):
                    trouble = "inconsistent"
                elif moved is None or idle >= _PATIENCE:
                    trouble = "stalled"
            ending = partial(self._outcome, best, least <= target, trouble)
            finished = least <= target or trouble is not None
            rank = significant_rank(point.estimate)
            yield State(self._objective(point), None, rank, finished, ending)


def mirror_limit(
    op: Operator,
    y: ArrayLike,
    mirror: MirrorMap,
    tol: float = 1e-8,
    *,
    delta: float = 0.0,
    method: str = "auto",
    max_iter: int = 500,
    callback: Callback | None = None,
    device: str = "cpu",
) -> Result:
    """Return the limit of mirror descent: the X of least divergence with op(X) = y.

    Args:
        mirror: `Hypentropy(beta)`, or `Entropy(alpha)` for a positive semidefinite X.
        tol: The relative residual to reach: |op(X) - y + delta nu| / |y|, for the multipliers nu.
        delta: For noisy data. X then minimises divergence + |op(X) - y|^2 / (2 delta).
        method: "dense" factors the Hessian, "matrix_free" uses conjugate gradients, and "auto"
            uses them until they have cost as much as a factorisation.
        max_iter, callback, device: As in `solve`.

    Returns:
        A `Result` whose `objective` is that divergence or sum. With `delta` it has a `gap`.

    Warns:
        ConvergenceWarning: If it stops short, or the measurements are inconsistent. The estimate
            is then the iterate that fits them best.
    """
    tol, delta = checks.number("tol", tol, 0, strict=True), checks.number("delta", delta, 0)
    check_run(checks.whole("max_iter", max_iter, 1), callback, device)
    checks.choice("method", method, METHODS)
    data, working = mirror_problem(op, y, mirror, device)
    data.require_whole("mirror_descent works in factored form on real entries")
    if method == "dense" and not data.can_stack:
        raise ValueError(f"the Hessian for {op} is too large to form; use method='matrix_free'")
    with blas_threads(data.blas_threads):
        states = _Newton(data, working, delta / data.unit, method).states(tol)
        result = drive(states, "newton", max_iter, callback)
    if result.trouble == "inconsistent":
        warn_unconverged(
            f"the measurements are inconsistent: no {data.kind_of_matrix} matches them, and the "
            f"best fit found has a relative residual of {result.residual:.2g}; for noisy data pass "
            "delta > 0"
        )
    elif not result.converged:
        remedy = "raise tol" if result.trouble else "raise max_iter or tol"
        warn_unconverged(
            f"mirror_limit {result.trouble or 'stopped'} after {result.n_iter} iterations at a "
            f"relative residual of {result.residual:.2g}, short of tol={tol:g}; {remedy}, or "
            "pass delta > 0 if the measurements may be inconsistent"
        )
    return result
