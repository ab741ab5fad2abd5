"""A sweep's time and a solve's memory as the problem grows. See docs/benchmarks.md."""

import os
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import problems
from reporting import row, table, warm_seconds

import spectrank as sr

WIDTH = 16
CASES = [
    ((20_000, 5_000), 1_500_000, 3),
    ((20_000, 5_000), 15_000_000, 10),
    ((200_000, 50_000), 15_000_000, 3.2),
    ((150_000, 50), 1_500_000, 100),
    ((50, 150_000), 1_500_000, 100),
    ((2_000_000, 50), 1_500_000, 160),
]


def memory_bandwidth():
    """Bytes a second, read and written, when each core copies an array larger than the cache."""
    pairs = [(np.ones(1 << 25), np.ones(1 << 25)) for _ in range(os.cpu_count())]
    with ThreadPoolExecutor(len(pairs)) as pool:
        seconds, _ = warm_seconds(lambda: list(pool.map(lambda pair: np.copyto(*pair), pairs)))
    return sum(2 * source.nbytes for source, _ in pairs) / seconds


def sweep_seconds(problem, tau, **options):
    """The median of the early sweeps, which carry no certificate."""
    with warnings.catch_warnings(action="ignore", category=sr.ConvergenceWarning):
        history = problem.solve(sr.Trace(tau), max_rank=WIDTH, max_iter=7, **options).history
    return np.median(np.diff([step.seconds for step in history[:-1]]))


def main():
    bandwidth = memory_bandwidth()
    table(
        f"Memory bandwidth: {bandwidth / 1e9:.0f} GB/s. Sweeps are at a working rank of {WIDTH}.",
        *("shape", "entries", "tau", "sweep, ms", "against the first", "share of bandwidth"),
        *("solve, s", "rank", "peak, bytes an entry", "of which one copy of the factors"),
    )
    first = None
    for shape, entries, tau in CASES:
        problem = problems.synthetic(shape, entries)
        sweep = np.median([sweep_seconds(problem, tau) for _ in range(3)])
        first = first or sweep
        # The least that a sweep must read: on each side an index, a value and a gathered row.
        traffic = 2 * entries * (4 + 4 + 4 * WIDTH)

        started = time.perf_counter()
        result = problem.solve(sr.Trace(tau))
        seconds = time.perf_counter() - started
        assert result.converged
        tracemalloc.start()
        problem.solve(sr.Trace(tau))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        factors = result.estimate.U.nbytes + result.estimate.Vt.nbytes
        row(
            *(f"{shape[0]:,} x {shape[1]:,}", f"{entries / 1e6:g} M", tau, f"{sweep * 1e3:.0f}"),
            *(f"{sweep / first:.1f}", f"{traffic / sweep / bandwidth:.0%}", f"{seconds:.2f}"),
            *(result.estimate.rank, f"{peak / entries:.0f}", f"{factors / entries:.1f}"),
        )


if __name__ == "__main__":
    main()
