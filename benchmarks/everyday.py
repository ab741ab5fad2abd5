"""The default on everyday work, beside a peer where one can do it. See docs/benchmarks.md."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import gappy_tables
from reporting import row, table, timed

import spectrank as sr

WINE = Path(__file__).parents[1] / "examples" / "wine.csv"
SCRIPT = """
import sys, pandas
from sklearn.experimental import enable_iterative_imputer
from sklearn.impute import IterativeImputer
table = pandas.read_csv(sys.argv[1])
numbers = table.select_dtypes("number").columns
table[numbers] = IterativeImputer(random_state=0).fit_transform(table[numbers])
table.to_csv(sys.argv[2], index=False)
"""


def in_turn(works, repeats):
    """The median seconds of each work, taking turns so that all meet the same load."""

    def rested(work):
        time.sleep(0.2)  # BLAS's threads spin for a while after the last one's work.
        return timed(work)[0]

    rounds = [[rested(work) for work in works] for _ in range(repeats + 1)]
    return [statistics.median(each) for each in zip(*rounds[1:], strict=True)]


def small_tables():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    table("Small tables: seconds.", "table", "IterativeImputer", "spectrank", "ratio", "its RMSE")
    imputers = IterativeImputer(random_state=0), sr.LowRankImputer()
    for case in gappy_tables.real():
        with warnings.catch_warnings(action="ignore"):
            theirs, ours = in_turn([partial(x.fit_transform, case.seen) for x in imputers], 7)
        error = case.error(imputers[1].transform(case.seen))
        row(case.name, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}", f"{error:.3f}")


def wide_fill(rows, columns):
    sr.LowRankImputer().fit(gappy_tables.Gappy.of("", gappy_tables.low_rank(400, 70, 3, 0.5)).seen)
    case = gappy_tables.Gappy.of("", gappy_tables.low_rank(rows, columns, 10, 0.5))
    seconds, filled = timed(lambda: sr.LowRankImputer().fit_transform(case.seen))
    return seconds, case.error(filled)


def large():
    table("The better of two runs.", "work", "seconds", "RMSE")
    works = {
        "fill 5,000 x 300": partial(wide_fill, 5000, 300),
        "fill 300 x 750": partial(wide_fill, 300, 750),
    }
    for name, work in works.items():
        seconds, error = min(work(), work())
        row(name, f"{seconds:.1f}", f"{error:.4f}")


def whole_process():
    def run(arguments, is_cold=False):
        with tempfile.TemporaryDirectory() as folder:
            variables = os.environ | ({"NUMBA_CACHE_DIR": folder} if is_cold else {})
            command = [sys.executable, *arguments, f"{folder}/filled.csv"]
            subprocess.run(command, env=variables, check=True, capture_output=True)

    fill = partial(run, ["-m", "spectrank", "fill", WINE, "-o"])
    script, later = in_turn([partial(run, ["-c", SCRIPT, WINE]), fill], 9)
    (first,) = in_turn([partial(fill, is_cold=True)], 3)
    columns = "a pandas script", "spectrank", "its first run after installing"
    table("`spectrank fill examples/wine.csv`: seconds.", *columns)
    row(f"{script:.2f}", f"{later:.2f}", f"{first:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all of them")
    given = parser.parse_args()
    parts = {"small": small_tables, "process": whole_process, "large": large}
    for part in given.parts or parts:
        parts[part]()
