"""`robust_solve`, which chooses any weight that it is not given on held-out measurements."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Floats, Numbers, Seed
from ...kernels.threads import blas_threads
from ...losses import SQUARED
from ...operators import Operator, SensingTerm
from ...operators.operator import checked
from ...operators.terms.choice import observed_part
from ...result import Result
from ...selection import HeldOut, measurement_folds
from ...solvers.convex.algorithm import SolveOptions, check_penalty_type, check_settings
from ...solvers.convex.path import warn_if_unconverged
from ...solvers.convex.plus_sparse import TRANSFORMS, PlusSparse, SparseBasis
from ...solvers.driver import Callback, check_run, drive
from ...solvers.robust.pursuit import pursuit_weight
from ...spectra import Penalty, Trace

# Of the weight that gives zero. The path has an end, since exact data would lead down for ever.
_SHARES = (0.4 ** np.arange(1, 12)).tolist()
_RATIO_STRIDE = 1.6  # Between one path's sparsity over its penalty and the next path's.
_MATERIAL = 0.01  # Of the median error.
_TRIAL_TOL, _TRIAL_STEPS = 0.05, 30  # Enough to rank the weights, from a neighbour's solution.


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustResult(Result):
    """A `Result` whose `estimate` is the low-rank part.

    Attributes:
        sparse: The other part, as an array of the same shape. It is its transform that is sparse.
        penalty, sparsity: What was given or chosen.
    """

    sparse: Numbers = field(repr=False)
    penalty: Penalty
    sparsity: float


class _Weights(NamedTuple):
    """The penalty on the low-rank part, and the weight of the sparse part."""

    penalty: Penalty
    sparsity: float


def robust_solve(
    op: Operator,
    y: ArrayLike,
    penalty: Penalty | None = None,
    *,
    sparsity: float | None = None,
    transform: str | None = None,
    tol: float = 1e-4,
    max_iter: int | None = None,
    weights: ArrayLike | None = None,
    callback: Callback | None = None,
    random_state: Seed = 0,
    device: str = "cpu",
) -> RobustResult:
    """Minimise sum(weights * |y - op(L + S)|^2) / 2 + penalty(L) + sparsity * sum(|T S|).

    The result has L as its `estimate`, S as `sparse`, and the `penalty` and `sparsity`.

    Args:
        op, y: The operator and its measurements, real or complex.
        penalty: Any penalty. By default, the trace norm that is best on held-out measurements.
        sparsity: The weight of the sparse part. By default it is chosen in the same way.
        transform: T. It is the identity, or "fourier" along each row, which is time in a film.
        tol, max_iter, weights, callback, random_state, device: As in `solve`.

    Warns:
        ConvergenceWarning: If the solve stops short. `converged` is then False.
    """
    check_run(max_iter, callback, device)
    check_settings(tol, None, False, max_iter)
    if penalty is not None:
        check_penalty_type(penalty)
        if penalty.value([1.0]) == 0:
            raise ValueError(f"{penalty} is zero everywhere; use a positive weight")
    if sparsity is not None:
        sparsity = checks.number("sparsity", sparsity, 0, strict=True)
    if transform not in TRANSFORMS:
        raise ValueError(f"transform must be None or 'fourier', got {transform!r}")
    if transform and checked(op).domain != "general":
        raise ValueError(f"transform={transform!r} needs domain='general', got {op.domain!r}")
    problem = _Problem(*observed_part(checked(op), y, SQUARED, weights), transform, device)
    seed = checks.seed(random_state)
    basis = problem.basis()
    with blas_threads(basis.data.blas_threads):
        if penalty is None or sparsity is None:
            penalty, sparsity = _WeightSearch(problem, basis, seed).choose(penalty, sparsity)
        solver = PlusSparse(basis, np.random.default_rng(seed))
        solver.sparsity, options = sparsity, SolveOptions(penalty, tol)
        most = max_iter or solver.default_max_iter
        result = drive(solver.states(options), solver.name, most, callback)
    warn_if_unconverged(result, options)
    return RobustResult(**vars(result), sparse=solver.sparse, penalty=penalty, sparsity=sparsity)


class _Problem(NamedTuple):
    """Checked measurements with positive weights, and how to solve for them."""

    op: Operator
    y: Numbers
    weights: Floats | None
    transform: str | None
    device: str

    def part(self, keep: checks.Mask) -> "_Problem":
        weights = None if self.weights is None else self.weights[keep]
        return self._replace(op=self.op.subset(keep), y=self.y[keep], weights=weights)

    def basis(self) -> SparseBasis:
        data = SensingTerm(self.op, self.y, device=self.device, weights=self.weights)
        data.require_whole("a sparse part has no factored route")
        return SparseBasis(data, self.transform)


class _Trial(NamedTuple):
    """Weights, and the absolute errors that they gave on held-out measurements."""

    weights: _Weights
    held_out: HeldOut

    def beats(self, other: "_Trial") -> bool:
        """Say whether it gains a share of the typical error, and not by chance."""
        typical = np.median(np.abs(other.held_out.residuals))
        is_material = other.held_out.mse - self.held_out.mse > _MATERIAL * typical
        return bool(is_material) and self.held_out.clearly_beats(other.held_out)


class _WeightSearch:
    """A search down paths of weights. It goes by absolute errors, since some will be gross."""

    def __init__(self, problem: _Problem, basis: SparseBasis, seed: int) -> None:
        self._seed = seed
        self._folds = [
            (problem.part(fold.train).basis(), problem.part(~fold.train))
            for fold in measurement_folds(problem.op, seed)
        ]
        if not self._folds:
            raise ValueError("there is no measurement to hold out; give penalty and sparsity")
        data = basis.data
        slope = data.first_descent() * (data.unit * data.weight_unit)
        self._tau = float(data.dual_spectrum(slope)[0]) or 1.0
        self._delta = basis.largest(slope) or 1.0
        self._ratio = pursuit_weight(data.shape, min(data.size / data.cells, 1))

    def choose(self, penalty: Penalty | None, sparsity: float | None) -> _Weights:
        """Return the best weights that keep whichever of the two is given."""
        if penalty is not None:
            tau = self._find_threshold(penalty)
            return self._walk(lambda ratio: self._try_afresh(_Weights(penalty, tau * ratio)))
        if sparsity is not None:
            return self._walk(
                lambda ratio: self._try_afresh(_Weights(Trace(sparsity / ratio), sparsity))
            )
        return self._walk(self._descend)

    def _walk(self, try_ratio: Callable[[float], _Trial]) -> _Weights:
        """Raise or else lower the ratio of the sparsity to the threshold, while that helps."""
        best = first = try_ratio(self._ratio)
        for stride in _RATIO_STRIDE, 1 / _RATIO_STRIDE:
            ratio = self._ratio * stride
            while (trial := try_ratio(ratio)).beats(best):
                best, ratio = trial, ratio * stride
            if best is not first:
                break
        return best.weights

    def _find_threshold(self, penalty: Penalty) -> float:
        """Return the trace norm's weight that it is like. Some penalties' depends on the fit."""
        if threshold := penalty.threshold([]):
            return threshold
        solvers = self._new_solvers()
        self._try(_Weights(penalty, self._delta), solvers, _TRIAL_STEPS)
        return penalty.threshold(solvers[0].claim().witness.s * solvers[0].data.unit) or self._tau

    def _new_solvers(self) -> list[PlusSparse]:
        return [PlusSparse(basis, np.random.default_rng(self._seed)) for basis, _ in self._folds]

    def _try_afresh(self, weights: _Weights) -> _Trial:
        return self._try(weights, self._new_solvers(), _TRIAL_STEPS * len(_SHARES))

    def _descend(self, ratio: float) -> _Trial:
        """Solve with ever weaker weights, until they have helped and no longer do."""
        top, solvers = max(self._tau, self._delta / ratio), self._new_solvers()
        path = (_Weights(Trace(top * share), top * share * ratio) for share in _SHARES)
        trials = (self._try(weights, solvers, _TRIAL_STEPS) for weights in path)
        best = first = next(trials)
        for trial in trials:
            if trial.beats(best):
                best = trial
            elif best is not first or best.beats(trial):
                break
        return best

    def _try(self, weights: _Weights, solvers: list[PlusSparse], steps: int) -> _Trial:
        options, records = SolveOptions(weights.penalty, _TRIAL_TOL, proof=False), []
        for solver, (_, rest) in zip(solvers, self._folds, strict=True):
            solver.sparsity = weights.sparsity
            low = drive(solver.states(options), solver.name, steps).estimate
            predicted = rest.op.apply(low.to_dense() + solver.sparse)
            errors = np.abs(predicted - rest.y)
            records.append(HeldOut(rest.y, predicted, weights=rest.weights, losses=errors))
        return _Trial(weights, HeldOut.joined(records))
