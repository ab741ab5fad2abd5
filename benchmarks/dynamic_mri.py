"""`robust_solve` beside iterative soft-thresholding in NumPy, on a simulated cardiac scan."""

import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
from reporting import row, table, timed

import spectrank as sr

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/cardiac_scan.py"))


def soft_thresholding(mask, maps, y, tau, delta):
    """Yield (seconds, objective, film) from the iteration of Otazo, Candès and Sodickson (2015).

    The objective costs it nothing: it comes from what each step computes anyway.
    """
    started, frames = time.perf_counter(), mask.shape[2]
    data = np.zeros((len(maps), *mask.shape), complex)
    data[:, mask] = y.reshape(len(maps), -1)

    def back(spectra):
        images = np.fft.ifft2(spectra, axes=(1, 2), norm="ortho")
        return np.einsum("chw,chwt->hwt", maps.conj(), images).reshape(-1, frames)

    M = low = back(data)
    sparse = np.zeros_like(M)
    while True:
        U, s, Vt = np.linalg.svd(M - sparse, full_matrices=False)
        coefficients = np.fft.fft(M - low, norm="ortho")
        sizes, s = np.maximum(np.abs(coefficients), delta), np.maximum(s - tau, 0)
        low, sparse = U * s @ Vt, np.fft.ifft(coefficients * (1 - delta / sizes), norm="ortho")
        images = maps[..., None] * (low + sparse).reshape(mask.shape)
        misfit = np.fft.fft2(images, axes=(1, 2), norm="ortho") * mask - data
        objective = np.vdot(misfit, misfit).real / 2 + tau * s.sum() + delta * (sizes - delta).sum()
        yield time.perf_counter() - started, objective, low + sparse
        M = low + sparse - back(misfit)


def main():
    film = EXAMPLE["beating_heart"](128, 40)
    mask, maps, y = EXAMPLE["scan"](film, 8, np.random.default_rng(0))
    op, truth = sr.Fourier(mask, coils=maps), film.reshape(-1, 40)

    def show(name, seconds, objective, W):
        error = np.linalg.norm(W - truth) / np.linalg.norm(truth)
        row(name, f"{seconds:.0f}", f"{objective:.4f}", f"{error:.4f}")

    table("128 x 128 x 40, 8 coils, eightfold", "method", "seconds", "objective", "error")
    solve = partial(sr.robust_solve, op, y, transform="fourier", tol=0.01)
    seconds, tuned = timed(solve)
    show(
        "ours, tuning included", seconds, tuned.objective, tuned.estimate.to_dense() + tuned.sparse
    )

    steps, objectives = [], []
    solve(tuned.penalty, sparsity=tuned.sparsity, callback=steps.append)
    peer = soft_thresholding(mask, maps, y, tuned.penalty.tau, tuned.sparsity)
    for seconds, objective, W in peer:  # noqa: B007  # The last is shown.
        objectives.append((seconds, objective))
        if objective <= 1.001 * tuned.objective or seconds > 10 * steps[-1].seconds:
            break
    show("soft-thresholding", seconds, objective, W)

    table("Time to come within a share of our objective", "share", "ours", "theirs", "sooner")
    for share in 0.1, 0.01, 0.001:
        level = (1 + share) * tuned.objective
        ours = next(step.seconds for step in steps if step.objective <= level)
        theirs = next((at for at, objective in objectives if objective <= level), np.nan)
        row(share, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x")

    table("Low rank alone", "tau", "seconds", "objective", "error")
    penalties = [sr.Trace(tuned.penalty.tau * factor) for factor in (4, 2, 1, 0.5, 0.25)]
    for penalty, result in zip(penalties, sr.solve_path(op, y, penalties, 0.01), strict=True):
        seconds = result.history[-1].seconds
        show(f"{penalty.tau:.3g}", seconds, result.objective, result.estimate.to_dense())


if __name__ == "__main__":
    main()
