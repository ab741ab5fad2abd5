"""The default's time on real tables, on categories, on one row and on logs, and a solve's.

Run it with a commit to compare with, as in `make bench-quickness AGAINST=commit`.
"""

import argparse
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import problems
from earlier import answer
from gpu import timed_sweep
from numba.core.event import install_timer
from real_methods import read_table
from reporting import row, table, timed, warm_seconds
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import spectrank as sr
from spectrank.operators import data_term

NAMES = (Path(__file__).parent / "real_tables.txt").read_text().split()
MIXED = "modeldata/ames", "ggplot2/diamonds"
SERVED = "MASS/Boston", "palmerpenguins/penguins", "modeldata/credit_data", "modeldata/ames"
SHAPES = (20_000, 5_000), (138_000, 27_000)


def standardised(masked):
    numbers = masked.seen[masked.numeric].astype(float)
    numbers = numbers.loc[:, numbers.std() > 0]
    return ((numbers - numbers.mean()) / numbers.std()).to_numpy()


def numeric():
    sr.LowRankImputer().fit(standardised(read_table(SERVED[0])))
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
    table("With categories filled, at the better of two runs", "table", *heads)
    sr.LowRankImputer(fill_categories=True).fit_transform(read_table(SERVED[2]).seen)
    for name in MIXED:
        masked = read_table(name)
        fill = sr.LowRankImputer(fill_categories=True).fit_transform
        runs = (timed(partial(fill, masked.seen)) for _ in range(2))
        seconds, filled = min(runs, key=lambda run: run[0])
        is_wrong = filled[masked.categories] != masked.whole[masked.categories]
        wrong = is_wrong.to_numpy()[masked.hidden[masked.categories].to_numpy()].mean()
        alone = min(timed(partial(fill, masked.seen[masked.numeric]))[0] for _ in range(2))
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
    for shape in SHAPES:
        problem = problems.heavy_tailed(shape, 20_000_000, 64, 0.5)
        seconds, result = timed(partial(problem.solve, sr.Trace(1), 1e-7, max_rank=64))
        assert result.converged
        row(f"{shape}, 20 M entries, rank 64: {result.n_iter} sweeps to 1e-7", f"{seconds:.1f}")


def sweeps():
    heads = "shape", "steps", "rank 16", "rank 64", "rank 64 in float64", "that over rank 16"
    table("A sweep over 20 M heavy-tailed entries, in seconds", *heads)
    for shape in SHAPES:
        problem = problems.heavy_tailed(shape, 20_000_000, 64, 0.1)
        data = data_term(sr.Entries(problem.rows, problem.cols, shape), problem.y, "cpu")
        for steps in 2, 7:  # A solve starts with the first, and a slow one comes to the second.
            times = [
                timed_sweep(data, data, sr.Trace(100), rank, dtype, steps)[0]
                for rank, dtype in ((16, np.float32), (64, np.float32), (64, np.float64))
            ]
            row(shape, steps, *(f"{x:.2f}" for x in times), f"{times[-1] / times[0]:.1f}")


def synthetic_log(lines):
    """Rank 5, with 100 lines for each user and 500 for each item."""
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(lines // each, size=lines) for each in (100, 500)])
    left, right = (rng.standard_normal((lines // each, 5)) for each in (100, 500))
    values = np.vecdot(left[pairs[:, 0]], right[pairs[:, 1]]) + rng.standard_normal(lines) / 2
    return pairs, values.round(2)


def logs():
    table("The default on a log, at the best of its runs", "lines", "seconds", "RMSE")
    for lines, repeats in (10**6, 6), (10**7, 2):
        model = sr.MatrixCompletion()
        fit = partial(model.fit, *synthetic_log(lines))
        seconds = min(timed(fit)[0] for _ in range(repeats))
        row(f"{lines:,}", f"{seconds:.2f}", f"{model.validation_rmse_:.4f}")


def time_first_fit(work):
    """The seconds of a process's first fit, of its compiling, and of a second fit."""
    if work == "log":
        fit = partial(sr.MatrixCompletion().fit, *synthetic_log(10**6))
    else:
        fit = partial(sr.LowRankImputer(fill_categories=True).fit, read_table(SERVED[1]).seen)
    compiling = []
    with install_timer("numba:compile", compiling.append):
        first = timed(fit)[0]
    return first, sum(compiling), timed(fit)[0]


def first_fits():
    table("After installing, in seconds", "work", "the first fit", "its compiling", "the second")
    for work, name in ("log", "1 M lines"), ("table", SERVED[1]):
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.dict(os.environ, NUMBA_CACHE_DIR=folder),
        ):
            source = Path(sr.__file__).parents[1]
            row(name, *(f"{x:.1f}" for x in answer(source, "quickness", "time_first_fit", work)))


if __name__ == "__main__":
    every_part = numeric, categories, one_row, solves, sweeps, logs, first_fits
    parts = {part.__name__: part for part in every_part}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default, all")
    warnings.simplefilter("ignore")
    for part in parser.parse_args().parts or parts:
        parts[part]()
