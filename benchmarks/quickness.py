"""The default's time on real tables, on categories, on one row and on logs, and a solve's.

Run it with a commit to compare with, as in `make bench-quickness AGAINST=commit`.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import problems
from everyday import log_fit
from gpu import timed_sweep
from real_methods import read_table
from reporting import row, table, timed, warm_seconds
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import spectrank as sr
from spectrank.operators import data_term

NAMES = (Path(__file__).parent / "real_tables.txt").read_text().split()
MIXED = "modeldata/ames", "ggplot2/diamonds"
SERVED = "MASS/Boston", "palmerpenguins/penguins", "modeldata/credit_data", "modeldata/ames"


def standardised(masked):
    numbers = masked.seen[masked.numeric].astype(float)
    numbers = numbers.loc[:, numbers.std() > 0]
    return ((numbers - numbers.mean()) / numbers.std()).to_numpy()


def numeric():
    ratios = []
    for name in NAMES:
        if (numbers := standardised(read_table(name))).shape[1] > 1:
            imputers = sr.LowRankImputer(), IterativeImputer(random_state=0)
            works = [partial(imputer.fit_transform, numbers) for imputer in imputers]
            ours, theirs = (min(timed(work)[0] for _ in range(2)) for work in works)
            ratios.append(ours / theirs)
    table("Numeric columns: time over IterativeImputer's", "tables", "median", "ninth decile")
    row(len(ratios), *(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0.5, 0.9])))


def categories():
    heads = "seconds", "error", "levels wrong", "seconds on its numbers alone"
    table("With categories filled", "table", *heads)
    sr.LowRankImputer(fill_categories=True).fit_transform(read_table(SERVED[2]).seen)
    for name in MIXED:
        masked = read_table(name)
        fill = sr.LowRankImputer(fill_categories=True).fit_transform
        seconds, filled = timed(partial(fill, masked.seen))
        is_wrong = filled[masked.categories] != masked.whole[masked.categories]
        wrong = is_wrong.to_numpy()[masked.hidden[masked.categories].to_numpy()].mean()
        alone = timed(partial(fill, masked.seen[masked.numeric]))[0]
        row(name, f"{seconds:.1f}", f"{masked.error(filled):.4f}", f"{wrong:.4f}", f"{alone:.1f}")


def one_row():
    heads = "KNNImputer", "spectrank", "KNNImputer on a frame", "spectrank", "with its categories"
    table("`transform` of one row of numbers, in milliseconds", "table", *heads)
    for name in SERVED:
        masked = read_table(name)
        array, frame = standardised(masked), masked.seen[masked.numeric]
        ours = partial(sr.LowRankImputer, fill_categories=True)
        cases = [(KNNImputer(), array), (ours(), array)]
        cases += [(KNNImputer().set_output(transform="pandas"), frame), (ours(), frame)]
        served = [(x.fit(seen), seen) for x, seen in [*cases, (ours(), masked.seen)]]
        rounds = [
            [timed(partial(x.transform, seen[at : at + 1]))[0] for x, seen in served]
            for at in range(200)
        ]
        row(name, *(f"{1e3 * seconds:.2f}" for seconds in np.median(rounds, axis=0)))


def solves():
    table("Convex solves", "work", "seconds")
    problem = problems.synthetic()
    seconds, result = warm_seconds(lambda: problem.solve(sr.Trace(3)))
    assert result.converged
    row("a certified solve, 1.5 M entries", f"{seconds:.3f}")
    problem = problems.heavy_tailed((138_000, 27_000), 20_000_000, 64, 0.1)
    data = data_term(sr.Entries(problem.rows, problem.cols, problem.shape), problem.y, "cpu")
    for rank, dtype in (16, "float32"), (64, "float32"), (64, "float64"):
        seconds = timed_sweep(data, data, sr.Trace(100), rank, np.dtype(dtype).type)[0]
        row(f"a sweep at rank {rank} in {dtype}, 20 M heavy-tailed entries", f"{seconds:.3f}")


def logs():
    table("The default on a log", "lines", "seconds", "RMSE")
    for lines in 10**6, 10**7:
        seconds, error = log_fit(lines)
        row(f"{lines:,}", f"{seconds:.1f}", f"{error:.4f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (numeric, categories, one_row, solves, logs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default, all")
    warnings.simplefilter("ignore")
    for part in parser.parse_args().parts or parts:
        parts[part]()
