"""Tensor problems, and answers to them that share no code with the library."""

import cvxpy as cp
import numpy as np
from referees import matrix_penalty, solved


def low_rank(shape, ranks, seed=0):
    """A random tensor with these mode ranks, and a variance of 1."""
    rng = np.random.default_rng(seed)
    tensor = rng.standard_normal(ranks)
    for length, rank in zip(shape, ranks, strict=True):
        tensor = np.tensordot(tensor, rng.standard_normal((rank, length)), (0, 0))
    return tensor / tensor.std()


def gappy(shape, ranks, hidden=0.5, noise=0.05, seed=0):
    """(a noisy tensor with gaps, the whole of it)."""
    rng = np.random.default_rng(seed + 1)
    whole = low_rank(shape, ranks, seed) + noise * rng.standard_normal(shape)
    return np.where(rng.random(shape) < hidden, np.nan, whole), whole


def error_in_gaps(filled, X, whole):
    gaps = np.isnan(X)
    return np.linalg.norm((filled - whole)[gaps]) / np.linalg.norm(whole[gaps])


def unfold(tensor, mode):
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def summed_objective(A, y, penalty, W, weights=None):
    """For a matrix `A` that acts on `W.ravel()`, through full SVDs."""
    spectra = [np.linalg.svd(unfold(W, mode), compute_uv=False) for mode in range(W.ndim)]
    values = [penalty.value(s) for s in spectra]
    return np.sum(np.abs(y - A @ W.ravel()) ** 2) / 2 + np.dot(weights or [1] * W.ndim, values)


def summed_optimum(A, y, penalty, shape, weights=None):
    w, places = cp.Variable(A.shape[1]), np.arange(A.shape[1]).reshape(shape)
    total, constraints = cp.sum_squares(A @ w - y) / 2, []
    for mode, weight in enumerate(weights or [1] * len(shape)):
        at = unfold(places, mode)
        expression, more = matrix_penalty(penalty, cp.reshape(w[at.ravel()], at.shape, order="C"))
        total, constraints = total + weight * expression, constraints + more
    return solved(total, constraints)
