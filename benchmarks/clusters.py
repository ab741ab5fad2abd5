"""Imputations of clustered rows: their pooled intervals, their variances, and time beside mice."""

import argparse
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from reporting import row, table, timed
from scipy.special import expit
from threadpoolctl import threadpool_limits

import spectrank as sr

DESIGNS = list(product([30, 100], [5, 20]))
SLOPE, BETWEEN, DRAWS = 0.5, 0.5, 20


def simulate(clusters, size, seed):
    """The whole table, and the same with 40% of x and of y missing by the complete w and z."""
    rng = np.random.default_rng([clusters, size, seed])
    cluster = np.repeat(np.arange(clusters), size)
    z, level, intercept = rng.normal(size=(3, clusters))[:, cluster]
    w, own, noise = rng.normal(size=(3, len(cluster)))
    x = 0.3 * z + 0.5 * level + 0.3 * w + own
    y = SLOPE * x + SLOPE * z + 0.3 * w + BETWEEN**0.5 * intercept + noise
    whole = pd.DataFrame({"cluster": cluster, "z": z, "w": w, "x": x, "y": y})
    chances = expit(np.array([w + 0.5 * z, 0.5 * z - w]) - 0.5)
    gaps = rng.random(chances.shape) < chances
    return whole, whole.assign(x=whole.x.mask(gaps[0]), y=whole.y.mask(gaps[1]))


def regress(design, y, df):
    """The first coefficient, its variance, and the residual variance."""
    inverse = np.linalg.inv(design.T @ design)
    slopes = inverse @ design.T @ y
    variance = np.sum((y - design @ slopes) ** 2) / df
    return slopes[0], variance * inverse[0, 0], variance


def analyse(frame, clusters):
    """The slope on x within clusters, that on z between them, and the variance between them.

    With equal sizes, these regressions are the random-intercept model with the clusters' means.
    """
    cube = frame[["z", "x", "w", "y"]].to_numpy().reshape(clusters, -1, 4)
    means = cube.mean(axis=1)
    rest = (cube - means[:, None]).reshape(-1, 4)
    within = regress(rest[:, 1:3], rest[:, 3], len(rest) - clusters - 2)
    between = regress(np.column_stack([means[:, :3], np.ones(clusters)]), means[:, 3], clusters - 4)
    return [*within[:2], *between[:2], between[2] - within[2] / cube.shape[1]]


def impute(gappy):
    return sr.LowRankImputer(group="cluster").fit(gappy).sample(gappy, DRAWS)


def replicate(clusters, size, seed):
    """Each slope's estimate and whether its interval holds, and the two variances between."""
    whole, gappy = simulate(clusters, size, seed)
    with threadpool_limits(1), sr.threads(1):
        figures = np.array([analyse(each, clusters) for each in impute(gappy)]).T
    found = []
    for at, df in (0, len(whole) - clusters - 2), (2, clusters - 4):
        pooled = sr.pool(figures[at], figures[at + 1], df)
        low, high = pooled.interval()
        found += [pooled.estimate, low < SLOPE < high]
    return [*found, figures[4].mean(), analyse(whole, clusters)[4]]


def coverage(replications):
    heads = (
        "slope within",
        "covered",
        "slope between",
        "covered",
        "variance between",
        "with no gaps",
    )
    table(f"{replications} replications; each truth is 0.5", "clusters", "size", *heads)
    impute(simulate(30, 5, 0)[1])  # To compile, before the workers are forked.
    covered = []
    with ProcessPoolExecutor() as workers:
        for design in DESIGNS:
            runs = workers.map(partial(replicate, *design), range(replications))
            means = np.mean(list(runs), axis=0)
            covered += [means[1], means[3]]
            row(*design, *(f"{x:.3f}" for x in means))
    print(f"\nOver all eight, the intervals cover {np.mean(covered):.3f}.")


def mice_seconds(rscript, gappy, method):
    with tempfile.TemporaryDirectory() as folder:
        gappy.to_csv(path := Path(folder) / "table.csv", index=False)
        script = Path(__file__).with_name("mice_two_level.R")
        return float(subprocess.check_output([rscript, script, path, method, str(DRAWS)]))


def speed(rscript):
    methods = "2l.pan", "2l.lmer"
    table(f"Seconds for a fit and {DRAWS} imputations", "clusters", "size", "spectrank", *methods)
    impute(simulate(30, 5, 0)[1])
    for design in DESIGNS:
        tables = [simulate(*design, seed)[1] for seed in range(5)]
        ours = np.median([timed(partial(impute, gappy))[0] for gappy in tables])
        theirs = (mice_seconds(rscript, tables[0], method) for method in methods)
        row(*design, f"{ours:.2f}", *(f"{x:.1f} ({x / ours:.0f}x)" for x in theirs))


def scale():
    table("Seconds for 50,000 rows", "clusters", "fit and fill", "5 imputations")
    for clusters in None, 100, 1000, 10_000:
        gappy = simulate(clusters or 100, 50_000 // (clusters or 100), 0)[1]
        imputer = sr.LowRankImputer(group="cluster" if clusters else False)
        seconds = (
            timed(partial(imputer.fit_transform, gappy)),
            timed(partial(imputer.sample, gappy, 5)),
        )
        row(clusters or "none", *(f"{x[0]:.1f}" for x in seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="coverage, speed or scale; by default all")
    parser.add_argument("--replications", type=int, default=300)
    parser.add_argument("--rscript", default=os.environ.get("RSCRIPT", "Rscript"))
    given = parser.parse_args()
    parts = {
        "coverage": partial(coverage, given.replications),
        "speed": partial(speed, given.rscript),
        "scale": scale,
    }
    for part in given.parts or parts:
        parts[part]()
