"""The record of which cells were observed, filled, suspect or left."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, read, refusal, run, write

pytestmark = pytest.mark.usefixtures("one_fold")

NAMES = ["name", "kind", "a", "b", "c"]


@pytest.fixture
def expected():
    """Write a table, and return the flags that it should get."""
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=(80, 1)) * [3, 5, 2] + rng.normal([20, 50, 9], 0.3, (80, 3))).round(
        1
    )
    rows = [[f"note {k}", "xy"[k % 2], *row] for k, row in enumerate(numbers.tolist())]
    flags = np.full((80, 5), "observed")
    for row, column, cell, flag in [
        (2, 0, "", "left"),
        (4, 1, "", "filled"),
        (5, 2, "NA", "filled"),
        (7, 3, 52000.5, "suspect"),
        (9, 4, "", "left"),
    ]:
        rows[row][column], flags[row, column] = cell, flag
    write("in.csv", [["A title"], NAMES, *rows])
    return flags


def test_each_cell_has_its_flag(expected):
    summary = facts("fill in.csv -o out.csv --predictor c --flags flags.csv")
    assert read("flags.csv") == [NAMES, *expected.tolist()]
    changed = np.array(read("in.csv")[2:]) != np.array(read("out.csv")[2:])
    assert (changed == (expected == "filled")).all()
    none = dict.fromkeys(["observed", "filled", "suspect", "left"], 0)
    assert summary["cells"] == [
        {"column": name, **none, **Counter(own)}
        for name, own in zip(NAMES, expected.T.tolist(), strict=True)
    ]


def test_typed_files_have_the_same_flags(expected):
    pd.read_csv("in.csv", skiprows=1).to_parquet("in.parquet")
    run("fill in.parquet -o out.parquet --predictor c --flags flags.parquet")
    assert pd.read_parquet("flags.parquet").to_numpy().tolist() == expected.tolist()


@pytest.mark.parametrize("target", ["in.csv", "out.csv", "flags.npy"])
def test_a_target_that_cannot_take_them_is_refused(expected, target):
    before = Path("in.csv").read_bytes()
    assert target in refusal(f"fill in.csv -o out.csv --flags {target}")
    assert Path("in.csv").read_bytes() == before
    assert not Path("out.csv").exists()
