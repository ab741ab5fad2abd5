"""Recovery from few entries, by `min_rank` and by the nuclear norm. See docs/benchmarks.md."""

import argparse
import statistics
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from exact_problems import conditioned, relative_error, sampled
from reporting import row, table, timed

import spectrank as sr

SIDE, RANK, TRIALS = 300, 5, 20
CONDITIONS = 1, 1e2, 1e5
OVERSAMPLINGS = 1.1, 1.2, 1.3, 1.4, 1.5, 2, 3, 4, 5, 6


def problem(oversampling, condition, trial):
    rng = np.random.default_rng([trial, int(condition)])
    truth = conditioned(SIDE, RANK, condition, rng)
    return truth, (op := sampled(SIDE, RANK, oversampling, rng)), op.apply(truth)


def attempt(solver, *case):
    truth, op, y = problem(*case)
    with warnings.catch_warnings(action="ignore", category=sr.ConvergenceWarning):
        seconds, result = timed(lambda: solver(op, y))
    return seconds, relative_error(result.estimate, truth)


def default_seconds(condition):
    def fit(trial):
        _, op, y = problem(1.5, condition, trial)
        return timed(lambda: sr.MatrixCompletion().fit(np.column_stack([op.rows, op.cols]), y))[0]

    return statistics.median([fit(trial) for trial in range(4)][1:])


def fewest():
    columns = "condition", "given rank", f"under 1e-8, of {TRIALS}", "median seconds"
    table("From 1.5 times the degrees of freedom.", *columns, "the default's")
    attempt(sr.min_rank, 3, 1, 0)
    for condition in CONDITIONS:
        default = default_seconds(condition)
        for rank in RANK, None:
            solver = partial(sr.min_rank, rank=rank)
            seconds, errors = np.transpose(
                [attempt(solver, 1.5, condition, k) for k in range(TRIALS)]
            )
            times = (f"{each:.2f}" for each in (np.median(seconds), default))
            row(f"{condition:g}", rank, np.sum(errors < 1e-8), *times)


def transition(folder, trials=8):
    import matplotlib.pyplot as plt

    # The nuclear norm's solver has a tolerance of 1e-6, so success is judged more loosely here.
    solvers = {
        "min_rank": partial(sr.min_rank, max_iter=200),
        "min_nuclear_norm": partial(sr.min_nuclear_norm, max_iter=1000),
    }
    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    table(
        f"Of {trials}, those under 1e-3, at a condition of 10.", "solver", *map(str, OVERSAMPLINGS)
    )
    for name, solver in solvers.items():
        counts = [
            sum(attempt(solver, each, 10, k)[1] < 1e-3 for k in range(trials))
            for each in OVERSAMPLINGS
        ]
        row(name, *counts)
        axes.plot(OVERSAMPLINGS, np.array(counts) / trials, "o-", label=name)
    axes.set(xlabel="entries over degrees of freedom", ylabel="share recovered")
    axes.legend(frameon=False)
    figure.savefig(folder / "exact-recovery.png", dpi=100)


def large():
    columns = "side", "entries", "relative error", "seconds", "peak, bytes an entry"
    table("Rank 10, from 3 times the degrees of freedom, with no rank given.", *columns)
    attempt(sr.min_rank, 3, 1, 0)
    for side in 5000, 20_000:
        rng = np.random.default_rng(0)
        truth, op = conditioned(side, 10, 10, rng), sampled(side, 10, 3, rng)
        y = op.apply(truth)
        tracemalloc.start()
        seconds, result = timed(partial(sr.min_rank, op, y))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        error = relative_error(result.estimate, truth)
        row(f"{side:,}", f"{op.size:,}", f"{error:.0e}", f"{seconds:.0f}", f"{peak / op.size:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all of them")
    parser.add_argument("--plots", type=Path, default=Path(__file__).parents[1] / "docs/figures")
    given = parser.parse_args()
    parts = {
        "fewest": fewest,
        "large": large,
        "transition": partial(transition, given.plots),
    }
    for part in given.parts or parts:
        parts[part]()
