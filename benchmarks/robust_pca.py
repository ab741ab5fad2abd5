"""`RobustPCA` beside principal component pursuit, on low-rank matrices with gross errors."""

import runpy
import warnings
from functools import partial
from itertools import product
from operator import itemgetter
from pathlib import Path

import numpy as np
from reporting import row, table, timed, warm_seconds
from scipy.sparse.linalg import svds

import spectrank as sr

EXAMPLE = Path(__file__).parents[1] / "examples/video_background.py"


def corrupted(size, rank, share=0.1, seed=0):
    """(a matrix of variance 1 with errors of up to 10 in a `share` of its cells, the matrix)."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(size, rank)) @ rng.normal(size=(rank, size)) / np.sqrt(rank)
    return truth + (rng.random(truth.shape) < share) * rng.uniform(-10, 10, truth.shape), truth


def by_propack(matrix, count):
    U, s, Vt = svds(matrix, count, solver="propack", random_state=0, maxiter=20 * count + 200)
    return U[:, ::-1], s[::-1], Vt[::-1]


def inexact_alm(X, leading=by_propack, tol=1e-7):
    """The inexact augmented Lagrangian method of Lin, Chen and Ma (2010)."""
    weight, top, norm = 1 / np.sqrt(max(X.shape)), leading(X, 1)[1][0], np.linalg.norm(X)
    multiplier, mu = X / max(top, np.abs(X).max() / weight), 1.25 / top
    low, count = np.zeros_like(X), 10
    while True:
        target = X + multiplier / mu
        rest = target - low
        sparse = rest - np.clip(rest, -weight / mu, weight / mu)
        U, s, Vt = leading(target - sparse, count)
        rank = np.count_nonzero(s > 1 / mu)
        count = rank + 1 if rank < count else rank + min(X.shape) // 20
        low = U[:, :rank] * (s[:rank] - 1 / mu) @ Vt[:rank]
        misfit = X - low - sparse
        if np.linalg.norm(misfit) < tol * norm:
            return low
        multiplier += mu * misfit
        mu *= 1.5


def alm_by_full_svd(X):
    """The same, for small matrices and noisy ones, on which PROPACK fails or is slower."""
    return inexact_alm(X, lambda matrix, _: np.linalg.svd(matrix, full_matrices=False))


def relative_error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def race(name, X, truth, peer):
    ours, model = warm_seconds(partial(sr.RobustPCA().fit, X))
    theirs, low = min((timed(partial(peer, X)) for _ in range(2)), key=itemgetter(0))
    errors = (f"{relative_error(x, truth):.0e}" for x in (model.low_rank_.to_dense(), low))
    row(name, *errors, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


def moving_blocks(shape, share, rng):
    """A mask of two runs of rows that slide in opposite directions as the columns go by."""
    rows, cols = np.indices(shape)
    speeds = rng.uniform(0.6, 1.5, 2) * [1, -1] * shape[0] / shape[1]
    places = ((rows - rng.integers(shape[0]) - speed * cols) % shape[0] for speed in speeds)
    return np.any([place < share * shape[0] / 2 for place in places], axis=0)


def grid(in_blocks):
    """Count the problems that each method recovers to 1e-3, and our convergence when 10% off."""
    rng, counts = np.random.default_rng(0), np.zeros(5, int)
    shapes, ranks, shares = (
        [(100, 100), (400, 60), (60, 300)],
        [1, 2, 5, 10, 20],
        [2, 5, 10, 20, 30],
    )
    for shape, rank, percent in product(shapes, ranks, shares):
        truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])) / rank**0.5
        scattered = (rng.random(shape) < percent / 100) * rng.uniform(-10, 10, shape)
        X = truth + (3 * moving_blocks(shape, percent / 100, rng) if in_blocks else scattered)
        with warnings.catch_warnings(action="ignore", category=sr.ConvergenceWarning):
            model = sr.RobustPCA().fit(X)
        ours, theirs = (
            relative_error(x, truth) for x in (model.low_rank_.to_dense(), alm_by_full_svd(X))
        )
        is_fooled = model.converged_ and ours > 0.1
        counts += [1, ours < 1e-3, theirs < 1e-3, theirs < 1e-3 <= ours, is_fooled]
    row("moving blocks" if in_blocks else "scattered", *counts)


def main():
    table("Robust PCA", "matrix", "error", "ALM's error", "seconds", "ALM's", "sooner")
    for size, rank in (200, 5), (2000, 5), (2000, 50):
        race(f"{size:,} square, rank {rank}", *corrupted(size, rank), inexact_alm)
    street = runpy.run_path(str(EXAMPLE))["street"]
    for noise, peer in (0, inexact_alm), (0.01, alm_by_full_svd):
        video, truth = (x.reshape(-1, 100) for x in street(np.random.default_rng(0), noise=noise))
        race(f"3,072 x 100 video, noise {noise}", video, truth, peer)
    table("Recovery", "errors", "problems", "ours", "ALM", "ALM alone", "converged but wrong")
    grid(in_blocks=False)
    grid(in_blocks=True)


if __name__ == "__main__":
    main()
