"""A sweep and a certified solve on 100 M entries, on a card and on the CPU. See docs/gpu.md."""

import argparse
import os
import statistics

import numpy as np
import problems
from reporting import row, table, timed

import spectrank as sr
from spectrank.kernels.arrays import on_host, to_device
from spectrank.kernels.devices import DEVICES, device_namespace
from spectrank.kernels.linalg import padded
from spectrank.kernels.sparse import by_row_and_column
from spectrank.kernels.threads import serial_blas
from spectrank.operators import data_term
from spectrank.solvers.convex.over_relaxation import OverRelaxation
from spectrank.solvers.convex.sweep import sweep
from spectrank.solvers.convex.working_penalty import WorkingPenalty
from spectrank.spectra.rescaled import Rescaled

SHAPE, ENTRIES, RANK, NOISE = (480_000, 18_000), 100_000_000, 64, 0.1
SETTINGS = OverRelaxation().settings
TARGET_SECONDS, TARGET_RATIO = 0.060, 3


def timed_sweep(term, data, penalty, rank=RANK, dtype=np.float32, steps=SETTINGS.steps):
    """The median time of a whole sweep, and its result. Each starts from one point."""
    rng, s = np.random.default_rng(1), np.linspace(2, 1, rank) * data.norm
    left, right = (
        to_device(data.xp, rng.standard_normal((side, rank), np.float32) / side**0.5)
        for side in data.shape
    )
    working, seconds = WorkingPenalty(Rescaled(penalty, data.unit), 0.0), []
    working.begin_below(0.0, s)
    settings = SETTINGS._replace(steps=steps)
    for _ in range(4 if data.xp is np else 21):
        start = padded(left, dtype), s, padded(right, dtype)
        on_host(start[2][0])  # Waits for the card, as the end of a sweep does.
        with serial_blas():
            taken, swept = timed(lambda: sweep(term, *start, working, settings))  # noqa: B023
        seconds.append(taken)
    return statistics.median(seconds[1:]), swept


def peer_sweeps(problem, data, penalty, expected):
    from cusparse_peer import SPMM_ALGORITHMS, CusparseTerm

    entries = by_row_and_column(*problem, 1 / data.unit, data.xp)
    for name, algorithm in SPMM_ALGORITHMS.items():
        try:
            term = CusparseTerm(entries, data.norm, RANK, algorithm)
            seconds, swept = timed_sweep(term, data, penalty)
        except RuntimeError as error:
            print(f"cuSPARSE with {name} failed: {error}")
            continue
        np.testing.assert_allclose(swept.s, expected.s, rtol=1e-2)
        yield f"cuSPARSE, {name}", seconds


def compare_sweeps(problem, penalty, devices):
    op, times = sr.Entries(problem.rows, problem.cols, problem.shape), {}
    for device in devices:
        data = data_term(op, problem.y, device)
        times[device], swept = timed_sweep(data, data, penalty)
        if device == "cuda":
            peers = dict(peer_sweeps(problem, data, penalty, swept))
            times |= peers
    gathered = 2 * (1 + SETTINGS.steps) * len(problem.y) * RANK * 4
    title = f"A sweep at rank {RANK}, which gathers {gathered / 1e9:.3g} GB"
    table(title, "with", "ms", "gathered, GB/s")
    for name, seconds in times.items():
        row(name, f"{seconds * 1e3:,.1f}", f"{gathered / seconds / 1e9:,.0f}")
    if "cuda" in devices and peers:
        print(
            f"\n{times['cuda'] * 1e3:.1f} ms, and {min(peers.values()) / times['cuda']:.1f} times "
            f"as fast as cuSPARSE. At full size on an H100 the targets are "
            f"{TARGET_SECONDS * 1e3:.0f} ms and {TARGET_RATIO} times."
        )


def compare_solves(problem, penalty, devices):
    title = f"The certified solve for {penalty}, from the caller's arrays"
    table(title, "device", "seconds", "sweeps", "rank", "gap", "objective")
    objectives = []
    for device in devices:
        if device == "cuda":
            problem.solve(penalty, device=device)  # Compiles the kernels.
        else:
            problems.synthetic((2000, 500), 100_000).solve(sr.Trace(3))
        seconds, result = timed(lambda: problem.solve(penalty, device=device))  # noqa: B023
        figures = result.n_iter, result.estimate.rank, f"{result.gap:.1e}"
        row(device, f"{seconds:.1f}", *figures, f"{result.objective:.8g}")
        assert result.converged
        objectives.append(result.objective)
    np.testing.assert_allclose(objectives, objectives[0], rtol=1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", choices=DEVICES, default=["cuda", "cpu"])
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the rows and the entries")
    options = parser.parse_args()
    if "cuda" in options.devices:
        cupy = device_namespace("cuda")
        card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        print(f"Card: {card['name'].decode()}, with CuPy {cupy.__version__}")
    print(f"CPU: {os.cpu_count()} cores")
    shape = max(int(SHAPE[0] * options.scale), SHAPE[1]), SHAPE[1]
    problem = problems.heavy_tailed(shape, int(ENTRIES * options.scale), RANK, NOISE)
    print(f"{len(problem.y):,} entries of a {shape[0]:,} x {shape[1]:,} matrix")
    for name, positions in ("row", problem.rows), ("column", problem.cols):
        counts = np.bincount(positions)
        print(f"Entries in a {name}: median {np.median(counts):,.0f}, most {counts.max():,}")
    penalty = sr.Trace(round(0.6 * float(counts.max()) ** 0.5))  # It leaves the true rank.
    compare_sweeps(problem, penalty, options.devices)
    compare_solves(problem, penalty, options.devices)


if __name__ == "__main__":
    main()
