"""Problems, and answers to them that share no code with the library."""

import warnings
from importlib import import_module
from typing import NamedTuple

import numpy as np

import spectrank as sr


class _Cvxpy:
    """Imported on first use, so that the tests for a card run on a machine that lacks it."""

    def __getattr__(self, name):
        return getattr(import_module("cvxpy"), name)


cp = _Cvxpy()


class Problem(NamedTuple):
    op: sr.Entries
    y: np.ndarray
    truth: np.ndarray


def problem(shape, rank, share, noise=0.1, seed=0, repeats=0):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    rows, cols = np.nonzero(rng.random(shape) < share)
    order = np.append(rng.permutation(len(rows)), rng.integers(len(rows), size=repeats))
    rows, cols = rows[order], cols[order]
    y = truth[rows, cols] + noise * rng.standard_normal(len(rows))
    return Problem(sr.Entries(rows, cols, shape), y, truth)


def objective(op, y, penalty, W):
    """The objective at a dense matrix, through a full SVD."""
    s = np.linalg.svd(W, compute_uv=False)
    return np.sum((y - W[op.rows, op.cols]) ** 2) / 2 + penalty.value(s)


def residual_matrix(op, y, W):
    R = np.zeros(op.shape)
    np.add.at(R, (op.rows, op.cols), y - W[op.rows, op.cols])
    return R


def dense_optimum(op, y, penalty, steps):
    """The least objective that textbook FISTA reaches, with a full SVD at each step."""
    step = 1 / residual_matrix(op, np.ones(op.size), np.zeros(op.shape)).max()
    W = ahead = np.zeros(op.shape)
    count = 0
    for _ in range(steps):
        U, s, Vt = np.linalg.svd(ahead + step * residual_matrix(op, y, ahead), full_matrices=False)
        new = (U * penalty.prox(s, step)) @ Vt
        count = 0 if np.vdot(ahead - new, new - W) > 0 else count + 1
        W, ahead = new, new + count / (count + 3) * (new - W)
    return objective(op, y, penalty, W)


def solved(expression, constraints=()):
    model = cp.Problem(cp.Minimize(expression), list(constraints))
    with warnings.catch_warnings(action="ignore"):
        model.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    assert model.status.startswith("optimal")
    return model.value


def vector_penalty(penalty, x):
    """(expression, constraints) for the penalty at a vector x >= 0, by its variational form."""
    if isinstance(penalty, sr.Trace):
        return penalty.tau * cp.sum(x), []
    if isinstance(penalty, sr.ElasticNet):
        return penalty.tau * cp.sum(x) + penalty.mu / 2 * cp.sum_squares(x), []
    p, theta, powers = penalty.p, cp.Variable(x.size), cp.Variable(x.size)
    # powers >= x^p / theta^(p - 1)
    if isinstance(penalty, sr.KSupport):
        constraints = [
            cp.PowCone3D(powers, theta, x, 1 / p),
            theta <= 1,
            cp.sum(theta) <= penalty.k,
        ]
        return penalty.weight / p * cp.sum(powers), constraints
    constraints = [cp.PowCone3D(powers, theta, x / penalty.knee, 1 / p), theta <= 1]
    return penalty.tau * penalty.knee * cp.sum(powers / p + theta * (1 - 1 / p)), constraints


def cvxpy_optimum(op, y, penalty):
    """The optimum as a conic programme."""
    W = cp.Variable(op.shape)
    expression, constraints = matrix_penalty(penalty, W)
    return solved(cp.sum_squares(W[op.rows, op.cols] - y) / 2 + expression, constraints)


def matrix_penalty(penalty, W):
    """(expression, constraints) for the penalty at a matrix.

    A penalty is the least of its values at the sorted vectors whose partial sums dominate those of
    the singular values, and those sums are the top eigenvalues of [[0, W], [W.T, 0]].
    """
    (m, n), size = W.shape, min(W.shape)
    x = cp.Variable(size, nonneg=True)
    if isinstance(penalty, sr.Trace | sr.ElasticNet):
        ridge = getattr(penalty, "mu", 0) / 2 * cp.sum_squares(W)
        return penalty.tau * cp.normNuc(W) + ridge, []
    expression, constraints = vector_penalty(penalty, x)
    lifted = cp.bmat([[np.zeros((m, m)), W], [W.T, np.zeros((n, n))]])
    constraints += [cp.lambda_sum_largest(lifted, k) <= cp.sum(x[:k]) for k in range(1, size + 1)]
    return expression, [*constraints, x[:-1] >= x[1:]]


PENALTIES = [
    sr.Trace(0.7),
    sr.ElasticNet(0.7, 0.2),
    sr.Berhu(0.7, 2.0),
    sr.Berhu(0.7, 2.0, 1.5),
    sr.Berhu(0.7, 2.0, 3),
    sr.KSupport(0.3, 2),
    sr.KSupport(0.3, 1.5),
    sr.KSupport(0.1, 0.6),
    sr.KSupport(0.3, 9),
    sr.KSupport(0.1, 2.5, 3),
    sr.KSupport(0.5, 1.5, 1.5),
]
ROUTES = [
    (penalty, method)
    for penalty in PENALTIES
    for method in ("alternating", "proximal")
    if method == "proximal" or penalty.has_ridge_weights
]


def gappy_table(rows=60, columns=8, rank=2, noise=0.05, seed=0):
    """(a table with a fifth of its cells hidden, the whole table), on very unequal scales."""
    rng = np.random.default_rng(seed)
    whole = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))
    whole = (whole + noise * rng.standard_normal(whole.shape) + 3) * np.geomspace(
        1e-3, 1e3, columns
    )
    return np.where(rng.random(whole.shape) < 0.2, np.nan, whole), whole


def ratings_log(seed=0):
    """(pairs, values, unobserved pairs, their true values): biases, rank 2 and a little noise."""
    op, y, truth = problem((40, 30), 2, 0.5, seed=seed)
    offsets = 3 + np.add.outer(np.linspace(-1, 1, 40), np.linspace(2, -2, 30))
    seen = np.zeros(op.shape, bool)
    seen[op.rows, op.cols] = True
    pairs = np.column_stack([op.rows, op.cols])
    return pairs, y + offsets[op.rows, op.cols], np.argwhere(~seen), (truth + offsets)[~seen]


def rmse(first, second):
    return np.sqrt(np.mean((np.asarray(first) - np.asarray(second)) ** 2))
