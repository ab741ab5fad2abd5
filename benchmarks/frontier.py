"""Time against error on ratings: the default, LIBMF and myfm. It draws the manual's figure."""

import argparse
import itertools
import os
import tempfile
from functools import partial
from pathlib import Path

import bayesian_fm
import matplotlib.pyplot as plt
import numpy as np
import problems
from reporting import row, table, timed, warm_seconds
from speed import run_peer

import spectrank as sr

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "ratings-frontier.png"


def rmse(found, values):
    return float(np.sqrt(np.mean((found - values) ** 2)))


def default(pairs, values, test):
    model = sr.MatrixCompletion(unseen="ignore")
    seconds, found = warm_seconds(
        lambda: model.fit(pairs[~test], values[~test]).predict(pairs[test])
    )
    yield "the default", seconds, rmse(found, values[test])


def myfm(pairs, values, test):
    for rank, sweeps in (5, 10), (5, 30), (10, 50), (10, 200):
        seconds, found = timed(partial(bayesian_fm.predictions, pairs, values, test, rank, sweeps))
        yield f"rank {rank}, {sweeps} sweeps", seconds, rmse(found, values[test])


def libmf(rscript, pairs, values, test):
    """Each size gets its best penalty, rate and centring, by the test, and only that run's time."""
    rows, cols = (np.unique(ids, return_inverse=True)[1] for ids in pairs.T)
    shape = rows.max() + 1, cols.max() + 1
    with tempfile.TemporaryDirectory() as folder:
        splits = []
        for centre in 0, values[~test].mean():
            whole = problems.Problem(rows, cols, values - centre, shape)
            parts = {f"{centre}.train": ~test, f"{centre}.test": test}
            splits.append([whole.subset(x).write(Path(folder, name)) for name, x in parts.items()])
        for factors, passes in (10, 5), (10, 20), (40, 20), (100, 50):
            runs = [
                run_peer(rscript, "libmf", *files, factors, penalty, rate, passes, os.cpu_count())
                for files, penalty, rate in itertools.product(splits, (0.03, 0.1), (0.05, 0.1))
            ]
            yield f"{factors} factors, {passes} passes", *min(runs, key=lambda run: run[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", required=True, help="with recosystem")
    parser.add_argument("--ratings", required=True, help="ratings.csv of MovieLens ml-latest-small")
    given = parser.parse_args()
    pairs, values = problems.ratings(given.ratings)
    split = pairs, values, problems.held_out(len(values))
    methods = {"spectrank": default, "LIBMF": partial(libmf, given.rscript), "myfm": myfm}
    figure, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
    table("Ratings", "method", "setting", "seconds", "test RMSE")
    for name, method in methods.items():
        points = list(method(*split))
        for setting, seconds, error in points:
            row(name, setting, f"{seconds:.2f}", f"{error:.4f}")
        axes.plot(*list(zip(*points, strict=True))[1:], "o-", label=name)
    axes.set(xscale="log", xlabel="seconds", ylabel="test RMSE")
    axes.legend(frameon=False)
    figure.savefig(FIGURE, dpi=100)


if __name__ == "__main__":
    main()
