"""Losses, weights, error bars and suspect values, on the command line."""

import re
from pathlib import Path

import numpy as np
import pytest
from commands import facts, read, refusal, run, write
from noises import fitted, noisy, predicted
from numpy.testing import assert_allclose

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")

BARS = noisy("error bars", (30, 6))
HEADER = ["sample", *"abcdef"]


def write_table(name, numbers, order=slice(None), columns=slice(None)):
    rows = [
        [f"s{k}", *("" if np.isnan(x) else f"{x:.12f}" for x in row)]
        for k, row in enumerate(numbers)
    ]
    write(name, [np.array(row)[columns] for row in [HEADER, *rows[order]]])


def write_log(values, weights):
    seen = ~np.isnan(values)
    lines = zip(*np.nonzero(seen), values[seen], weights[seen], strict=True)
    write("log.csv", [["user", "item", "score", "trust"], *lines])


def suspects_in_the_page():
    return re.findall(
        "<td>(.*?)</td>", Path("page.html").read_text("utf-8").split('id="suspects"')[1]
    )


def numbers(name):
    return np.array([row[1:] for row in read(name)[1:]], float)


@pytest.mark.parametrize("columns", [slice(None), slice(None, None, -1), slice(1, None)], ids=str)
def test_error_bars_are_matched_by_name(columns):
    write_table("table.csv", BARS.values)
    write_table("errors.csv", BARS.weights**-0.5 + 0 * BARS.values, columns=columns)
    said = facts("fill table.csv -o out.csv --errors errors.csv --penalty trace")
    assert said["weighted"] == HEADER[1:]
    expected = predicted(fitted("table", BARS.values, BARS.weights, "trace"), BARS.values)
    assert_allclose(numbers("out.csv"), expected, atol=0.02)


def test_error_bars_that_do_not_match_are_refused():
    command, errors = "fill table.csv -o out.csv --errors errors.csv", np.ones((30, 6))
    write_table("table.csv", BARS.values)
    write_table("errors.csv", errors, slice(1, None))
    assert "errors.csv has 29 rows and table.csv has 30" in refusal(command)
    write_table("errors.csv", errors, slice(None, None, -1))
    assert "put the rows in one order" in refusal(command)
    row = np.flatnonzero(~np.isnan(BARS.values[:, 2]))[0]
    for errors[row, 2] in -1, np.nan:
        write_table("errors.csv", errors)
        assert f"row {row + 2}, column 'c'" in refusal(command)
    assert "input" in refusal("fill table.csv -o errors.csv --errors errors.csv")
    assert not Path("out.csv").exists()


def test_an_array_takes_error_bars():
    data = noisy("error bars", (6, 5, 4))
    np.save("values.npy", data.values)
    np.save("errors.npy", data.weights**-0.5)
    run("fill values.npy -o out.npy --errors errors.npy --penalty trace")
    expected = predicted(fitted("tensor", data.values, data.weights, "trace"), data.values)
    assert_allclose(np.load("out.npy"), expected, atol=1e-4)
    np.save("errors.npy", data.weights[1:])
    assert "has shape (5, 5, 4)" in refusal("fill values.npy -o out.npy --errors errors.npy")


def test_a_log_takes_a_column_of_weights():
    weights = BARS.weights * (np.arange(6) + np.arange(30)[:, None] != 9)
    write_log(BARS.values, weights)
    said = facts("fit log.csv -o model.npz --weights trust --penalty trace")
    assert said["skipped"] == np.count_nonzero((weights == 0) & ~np.isnan(BARS.values))
    ids, seen = np.array(list(np.ndindex(30, 6))).astype(str), ~np.isnan(BARS.values)
    expected = sr.MatrixCompletion("trace")
    expected.fit(ids[seen.ravel()], BARS.values[seen], sample_weight=weights[seen])
    assert_allclose(sr.load("model.npz").predict(ids), expected.predict(ids), atol=1e-6)
    assert "taken for an id or the value" in refusal("fit log.csv -o model.npz --weights score")
    write_log(BARS.values, -weights)
    assert "row 2, column 'trust'" in refusal("fit log.csv -o model.npz --weights trust")


def test_a_loss_is_forced_and_a_value_outside_it_is_named():
    counts = noisy("counts", (30, 6)).values
    write_log(counts, counts)
    write_table("table.csv", counts)
    for command in "fit log.csv -o model.npz", "fill table.csv -o out.csv":
        assert facts(f"{command} --loss poisson --penalty trace")["model"]["loss"] == "Poisson()"
        line = refusal(f"{command} --loss logistic")
        assert all(words in line for words in ("row ", "column '", "from 0 to 1"))


def test_a_typo_is_named_and_kept():
    rows = np.arange(1, 41)[:, None] * [1, 2, 3] + np.random.default_rng(0).normal(0, 0.1, (40, 3))
    rows = rows.round(1).tolist()
    rows[7] = 8, 9999, None
    write("table.csv", [["a", "<b>", "c"], *rows])
    said = run("fill table.csv -o out.csv --report page.html")
    assert "row 9, column '<b>' is 9999, where 1" in said
    assert read("out.csv")[8][1] == "9999"
    assert float(read("out.csv")[8][2]) == pytest.approx(24, abs=0.5)
    assert suspects_in_the_page()[:3] == ["9", "&lt;b&gt;", "9999"]
    (suspect,) = facts("fill table.csv -o out.csv")["suspects"]
    assert suspect == {
        "row": 9,
        "column": "<b>",
        "value": 9999,
        "expected": pytest.approx(16, abs=0.5),
    }


def test_a_typo_in_a_log_is_named_by_its_ids():
    values = noisy("plain", (30, 20)).values
    values[4, 5] = 1e6
    write_log(values, 1 + np.eye(30, 20))
    said = run("fit log.csv -o model.npz --weights trust --max-rank 2 --report page.html")
    assert "user '4', item '5' is 1000000" in said
    assert suspects_in_the_page()[:3] == ["4", "5", "1000000"]
