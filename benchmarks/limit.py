"""`mirror_limit` against plain mirror descent, to the same residual. See docs/benchmarks.md."""

import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from mirror_problems import instances
from reporting import row, table

import spectrank as sr

TOL, MOST_STEPS = 1e-6, 200_000


def cpu_timed(solver, *args, **options):
    started = time.process_time()
    with sr.threads(1), warnings.catch_warnings(action="ignore", category=sr.ConvergenceWarning):
        result = solver(*args, tol=TOL, **options)
    return time.process_time() - started, result


def race(case):
    """Return how many times sooner the limit is reached, and the case's row of figures."""
    instance, kind, size = case
    problem = instance.op, instance.y, kind(size)
    timings = [cpu_timed(sr.mirror_limit, *problem) for _ in range(3)]
    ours, limit = statistics.median(seconds for seconds, _ in timings), timings[0][1]
    assert limit.residual <= TOL
    theirs, plain = cpu_timed(sr.mirror_descent, *problem, instance.step, MOST_STEPS)
    steps = plain.n_iter if plain.converged else f"{plain.n_iter}, at {plain.residual:.0e}"
    figures = limit.n_iter, f"{ours:.3f}", steps, f"{theirs:.1f}"
    return theirs / ours, (instance.name, problem[2], *figures)


def main():
    ratios = []
    columns = "problem", "map", "Newton steps", "seconds", "plain steps", "seconds", "ratio"
    table(f"To a relative residual of {TOL:g}, in CPU seconds on one thread.", *columns)
    cases = product(instances(), (sr.Hypentropy, sr.Entropy), (1e-2, 1e-6, 1e-10))
    with ProcessPoolExecutor() as workers:
        for ratio, figures in workers.map(race, cases):
            ratios.append(ratio)
            row(*figures, f"{ratio:.0f}x")
    print(f"\nMedian: {statistics.median(ratios):.0f}x")


if __name__ == "__main__":
    main()
