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

    def error(W):
        return f"{np.linalg.norm(W - truth) / np.linalg.norm(truth):.4f}"

    def show(name, seconds, objective, W):
        row(name, f"{seconds:.0f}", f"{objective:.2f}", error(W))

    table("128 x 128 x 40, 8 coils, eightfold", "method", "seconds", "objective", "error")
    solve = partial(sr.robust_solve, op, y, transform="fourier", tol=0.01)
    seconds, tuned = timed(solve)
    show(
        "ours, tuning included", seconds, tuned.objective, tuned.estimate.to_dense() + tuned.sparse
    )

    print(f"\n{tuned.penalty}, sparsity {tuned.sparsity:.3g}")

    steps, columns = [], ("their steps", "objective", "their error", "seconds", "ours", "sooner")
    solve(tuned.penalty, sparsity=tuned.sparsity, callback=steps.append)
    table("Time to reach soft-thresholding's objective", *columns)
    peer = soft_thresholding(mask, maps, y, tuned.penalty.tau, tuned.sparsity)
    for count, (theirs, objective, W) in zip(range(1, 201), peer, strict=False):
        if count in (25, 50, 100, 200):
            ours = next(step.seconds for step in steps if step.objective <= objective)
            times = f"{theirs:.0f}", f"{ours:.1f}", f"{theirs / ours:.1f}x"
            row(count, f"{objective:.2f}", error(W), *times)

    table("Low rank alone", "tau", "seconds", "objective", "error")
    penalties = [sr.Trace(tuned.penalty.tau * factor) for factor in (4, 2, 1, 0.5, 0.25)]
    for penalty, result in zip(penalties, sr.solve_path(op, y, penalties, 0.01), strict=True):
        seconds = result.history[-1].seconds
        show(f"{penalty.tau:.3g}", seconds, result.objective, result.estimate.to_dense())


if __name__ == "__main__":
    main()
