"""`MultiTaskRegressor` in long form: on Lenk's ratings of computers, and on very many tasks."""

import argparse
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from reporting import row, table, timed

import spectrank as sr


def scores(model, X, y, tasks):
    low, high = model.predict_interval(X, tasks)
    rmse = np.sqrt(np.mean((model.predict(X, tasks) - y) ** 2))
    return f"{rmse:.3f}", f"{np.mean((low <= y) & (y <= high)):.3f}"


def lenk(path):
    lines = pd.read_csv(path)
    train, test = lines[lines.split == "train"], lines[lines.split != "train"]
    table("Lenk's ratings", "lines for each person", "RMSE", "coverage")
    for count in 16, 8:
        some = train.groupby("person").head(count)
        model = sr.MultiTaskRegressor().fit(some.filter(regex="^x"), some.rating, tasks=some.person)
        row(count, *scores(model, test.filter(regex="^x"), test.rating, test.person))


def many_tasks(count, lines=20, features=10):
    rng = np.random.default_rng(0)
    W = 1 + rng.normal(size=(count, features)) @ rng.normal(size=(features, features)) / features
    tasks = np.repeat(np.arange(count), lines)
    X, new = rng.normal(size=(2, len(tasks), features))
    y, actual = (np.vecdot(x, W[tasks]) + rng.normal(size=len(tasks)) for x in (X, new))
    tracemalloc.start()
    seconds, model = timed(partial(sr.MultiTaskRegressor().fit, X, y, tasks=tasks))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row(f"{count:,}", f"{seconds:.1f}", f"{peak / 1e6:.0f}", *scores(model, new, actual, tasks))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lenk", help="a CSV with person, split, x1 to x14 and rating")
    if path := parser.parse_args().lenk:
        lenk(path)
    table("Tasks of 20 lines and 10 features", "tasks", "seconds", "peak MB", "RMSE", "coverage")
    for count in 10_000, 30_000, 100_000:
        many_tasks(count)


if __name__ == "__main__":
    main()
