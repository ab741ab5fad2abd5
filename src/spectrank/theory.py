"""The bounds of Wu and Rebeschini (2021) for mirror descent in matrix sensing.

Each refuses parameters that are outside its hypotheses. See docs/mirror.md.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .checks import Floats, Numbers
from .kernels.linalg import adjoint, eigh, squared_norm, svd
from .lowrank import LowRank
from .operators import Operator
from .operators.operator import require_square
from .solvers.mirror.problem import checked_mirror, mirror_problem
from .solvers.mirror.step_rules import cautious_step
from .spectra import MirrorMap

Matrix = ArrayLike | LowRank
# The relative asymmetry or negativity put down to rounding. It is far above float64's epsilon, as
# inputs come from long computations.
_ROUNDING = 1e-10


def _dense(name: str, X: Matrix) -> Numbers:
    return checks.finite_array(name, X.to_dense() if isinstance(X, LowRank) else X, 2)


def _parts(mirror: MirrorMap, name: str, X: Numbers) -> LowRank:
    """Return the whole decomposition that the map acts on."""
    if not mirror.needs_psd:
        return LowRank(*svd(X))
    require_square((X.shape[0], X.shape[1]), str(mirror))
    if np.abs(X - adjoint(X)).max() > _ROUNDING * np.abs(X).max():
        raise ValueError(f"{mirror} needs a Hermitian matrix, and {name} is not one")
    values, vectors = eigh(X)
    if values[0] < -_ROUNDING * np.abs(values).max():
        raise ValueError(
            f"{mirror} needs a positive semidefinite matrix, but {name} has the eigenvalue "
            f"{values[0]:.3g}"
        )
    return LowRank(vectors, np.maximum(values, 0), adjoint(vectors))


def effective_rank(X: Matrix) -> float:
    """Return exp(entropy of s / sum(s)), the effective rank (Roy and Vetterli, 2007).

    `X` is a matrix, or a vector s of singular values. The result for zero is 0.
    """
    s: Floats
    if isinstance(X, LowRank):
        s = np.abs(X.s)
    elif np.ndim(X) == 1:
        s = np.abs(checks.finite_vector("X", X))
    else:
        s = svd(_dense("X", X), compute_uv=False)
    if not s.any():
        return 0.0
    p = s / s.max() / np.sum(s / s.max())
    return math.exp(-p[p > 0] @ np.log(p[p > 0]))


def bregman_divergence(mirror: MirrorMap, X: Matrix, Y: Matrix | None = None) -> float:
    """Return the map's divergence of `X` from `Y`, by default the start: 0, or alpha I."""
    X = _dense("X", X)
    own = checked_mirror(mirror).divergence(_parts(mirror, "X", X).s)
    if Y is None:
        return own
    Y = _dense("Y", Y)
    if X.shape != Y.shape:
        raise ValueError(f"X and Y differ in shape: {X.shape} and {Y.shape}")
    base = _parts(mirror, "Y", Y)
    along = np.einsum("ik,ij,kj->k", base.U.conj(), X - Y, base.Vt.conj(), optimize=True).real
    # The entropy's slope is infinite at 0, which counts only where X leaves the range of Y.
    live = base.s > (1e-15 * base.s.max() if mirror.needs_psd else -1)
    if np.any(along[~live] > _ROUNDING * np.abs(X).max()):
        return math.inf
    slope = float(mirror.dual(base.s[live]) @ along[live])
    return max(own - mirror.divergence(base.s) - slope, 0.0)


def step_bound(op: Operator, y: ArrayLike, mirror: MirrorMap, X: Matrix | None = None) -> float:
    """Return the longest step from `X`, by default the start, for which the risk provably falls.

    It is min((128 L f)^(-1/2), 1 / (4 L (|X|_* + d beta))), where f is the risk, d the shorter
    side, and L the mean of the squared spectral norms of the A_i. The entropy has no d beta.
    """
    data, _ = mirror_problem(op, y, mirror, "cpu")
    if X is None:
        X = np.eye(*op.shape) * (mirror.size if mirror.needs_psd else 0.0)
    X = _dense("X", X)
    risk = squared_norm(op.apply(X) - op.per_measurement("y", y)) / (2 * op.size)
    norm = float(_parts(mirror, "X", X).s.sum())
    room = 0.0 if mirror.needs_psd else min(op.shape) * mirror.size
    return cautious_step(data.mean_square_spectral_norm(), risk, norm, room)


def risk_bound(mirror: MirrorMap, solution: Matrix, steps: ArrayLike) -> Floats:
    """Return the bound on the risk after each of `steps`, which must each be within `step_bound`.

    It is the divergence of any exact `solution` over the sum of the steps. The limit's is least.
    """
    steps = checks.finite_vector("steps", steps)
    for at in np.flatnonzero(steps <= 0)[:1]:
        raise ValueError(f"steps[{at}] is {steps[at]:g}; every step must be positive")
    return bregman_divergence(mirror, solution) / np.cumsum(steps)


def _excess(mirror: MirrorMap, shape: tuple[int, int], nuclear_norm: float) -> float:
    """Return how far the limit's nuclear norm can exceed the truth's."""
    if checked_mirror(mirror).needs_psd:
        raise ValueError(f"these bounds are known for Hypentropy only, got {mirror}")
    side, beta = min(checks.matrix_shape(shape)), mirror.size
    norm = checks.number("nuclear_norm", nuclear_norm, 0, strict=True)
    most = norm / (1.05 * math.e * side)
    if not beta < most:
        raise ValueError(
            f"the bound needs beta < nuclear_norm / (1.05 e min(shape)) = {most:.4g}, got {beta:g}"
        )
    depth = math.log(norm) - math.log(beta) - 1
    factor = 1 / (depth / math.log(1.05 * side) - 1)
    return factor * norm + (1 + factor) * side * beta / depth


def _rank(rank: int, shape: tuple[int, int]) -> int:
    if checks.whole("rank", rank, 1) > min(shape):
        raise ValueError(f"rank is {rank}, above the {min(shape)} that the shape {shape} allows")
    return rank


def nuclear_norm_bound(mirror: MirrorMap, shape: tuple[int, int], nuclear_norm: float) -> float:
    """Bound the limit's nuclear norm, given that a matrix of this `nuclear_norm` fits the data."""
    return _excess(mirror, shape, nuclear_norm) + nuclear_norm


def sensing_recovery_bound(
    mirror: MirrorMap, shape: tuple[int, int], nuclear_norm: float, rank: int, delta: float
) -> float:
    """Return a bound on |limit - truth|_F under restricted isometry.

    That is, |A(X)| / sqrt(m) is within a factor 1 ± `delta` of |X|_F up to five times the `rank`.
    """
    excess, root = _excess(mirror, shape, nuclear_norm), math.sqrt(2 / 3)
    margin = 1 - root - checks.number("delta", delta, 0) * (1 + root)
    if margin <= 0:
        raise ValueError(f"the bound needs delta < {(1 - root) / (1 + root):.4f}, got {delta:g}")
    return 2 * excess / (margin * math.sqrt(3 * _rank(rank, shape)))


def completion_recovery_bound(
    mirror: MirrorMap, shape: tuple[int, int], nuclear_norm: float, rank: int, m: int, c: float
) -> float:
    """Bound |limit - truth|_F from `m` uniform entries, more probably for a larger `c` > 1.

    The truth must also be incoherent, which is not checked.
    """
    excess, c = _excess(mirror, shape, nuclear_norm), checks.number("c", c, 1, strict=True)
    log_squared = math.log(max(shape)) ** 2
    fewest = 64 * c * _rank(rank, shape) * min(shape) * log_squared
    if checks.whole("m", m, 1) < fewest:
        raise ValueError(
            f"the bound needs m >= 64 c rank min(shape) log(max(shape))^2 = {fewest:.6g}, got {m}"
        )
    return 6 * excess * (1 + math.sqrt(128 * c * shape[0] * shape[1] * log_squared / (9 * m)))
