import json
from pathlib import Path

import numpy as np
import pytest
from commands import NAMES, facts, invoke, read, run, towns, write
from referees import gappy_table, ratings_log
from tensors import gappy

GAPPY, WHOLE = towns()


def numbers(name):
    return np.array(read(name)[1:], float)


def test_intervals_and_imputations():
    rng = np.random.default_rng(0)
    truth = (rng.standard_normal((300, 1)) + 0.3 * rng.standard_normal((300, 4))).round(2)
    gaps = rng.random(truth.shape) < 0.2
    write("in.csv", [list("abcd"), *np.where(gaps, "NA", truth.astype(str))])
    command = "fill in.csv -o out.csv --interval 0.8 --imputations 2"
    tags = ["", "-low", "-high", "-1", "-2"]
    assert facts(command)["outputs"] == [f"out{tag}.csv" for tag in tags]
    filled, low, high, first, second = tables = np.array([numbers(f"out{t}.csv") for t in tags])
    assert (tables[:, ~gaps] == truth[~gaps]).all()
    assert ((low < filled) & (filled < high))[gaps].all()
    for values in truth, first:
        assert 0.72 < np.mean(((low <= values) & (values <= high))[gaps]) < 0.9
    assert np.mean(first[gaps] != second[gaps]) > 0.9
    run(command)
    assert (numbers("out-1.csv") == first).all()
    run(f"{command} --seed 1")
    assert not np.allclose(numbers("out-1.csv"), second, atol=0.2)


def test_bounds_hold_after_rounding():
    write("in.csv", [NAMES, *GAPPY])
    run("fill in.csv -o out.csv --bounds 0.0005: --bounds count=:40.7 --penalty trace")
    rows = read("out.csv")[1:]
    assert {row[5] for row, old in zip(rows, GAPPY, strict=True) if old[5] is None} >= {"40"}
    assert max(int(r[5]) for r, old in zip(rows, GAPPY, strict=True) if old[5] is None) == 40
    assert min(float(r[3]) for r, old in zip(rows, GAPPY, strict=True) if old[3] is None) == 0.001


def test_decimals_and_a_summary_on_standard_output():
    write("in.csv", [NAMES, *GAPPY])
    summary = json.loads(invoke("fill in.csv -o out.csv --decimals 4 --json - -q").stdout)
    assert (summary["filled"], summary["modelled"], summary["warnings"]) == (18, NAMES[2:], [])
    assert summary["model"]["converged"] is True
    fill = read("out.csv")[4][5]
    assert (len(fill.split(".")[1]), float(fill)) == (4, pytest.approx(WHOLE[3][5], abs=1))


def scores(command):
    lines = invoke(f"evaluate {command} -o scores.csv").stdout.splitlines()
    header, *rows = read("scores.csv")
    assert header == ["method", "rmse", "mae", "coverage", "seconds"]
    assert all(line.startswith(row[0]) for line, row in zip(lines[1:], rows, strict=True))
    return {row[0]: float(row[1]) for row in rows}


@pytest.mark.usefixtures("one_fold")
def test_evaluate_a_table():
    write("in.csv", gappy_table()[0])
    found = scores("in.csv")
    assert list(found)[-2:] in (["column mean", "column median"], ["column median", "column mean"])
    assert found["column mean"] == pytest.approx(1, abs=0.15)
    assert max(found[name] for name in ("auto", "trace", "berhu", "ksupport", "elastic_net")) < 0.6


def test_evaluate_never_shows_a_method_the_hidden_cells():
    write("in.csv", np.random.default_rng(0).standard_normal((100, 8)))
    assert min(scores("in.csv --penalty auto --penalty trace").values()) > 0.9


def test_evaluate_a_log_and_an_array():
    pairs, values = ratings_log()[:2]
    write("in.csv", [["u", "i", "v"], *([*p, v] for p, v in zip(pairs, values, strict=True))])
    found = scores("in.csv --penalty trace --max-rank 2")
    assert found["overall mean"] == pytest.approx(np.std(values), rel=0.1)
    assert found["trace"] < 0.5 * found["row and column offsets"]
    assert "overall mean" not in scores("in.csv --penalty trace --table")
    np.save("in.npy", gappy((9, 8, 7), (2, 2, 2))[0])
    assert next(iter(scores("in.npy --penalty auto"))) == "auto"


def test_every_fit_can_write_a_report():
    pairs, values = ratings_log()[:2]
    write("log.csv", [[*pair, value] for pair, value in zip(pairs, values, strict=True)])
    write("table.csv", [NAMES, *GAPPY])
    np.save("array.npy", gappy((9, 8, 7), (2, 2, 2))[0])
    for command in "fit log.csv --max-rank 2", "fill table.csv", "fill array.npy --interval 0.9":
        assert facts(f"{command} -o out --report r.html")["report"]["verdict"] == "yes"
        assert "are much better than the" in Path("r.html").read_text("utf-8")
    assert (np.load("out-low") <= np.load("out-high")).all()


def test_imputations_in_one_long_file():
    rows = [
        [f"p{k}", f"{k % 7 + k / 4:.2f}", "" if k % 5 == 0 else f"${k * 100 + k % 3:,}"]
        for k in range(30)
    ]
    write("in.csv", [["name", "x", "pay"], *rows])
    assert facts("fill in.csv -o out.csv --imputations 2 --long all.csv")["outputs"][1:] == [
        "all.csv"
    ]
    header, *body = read("all.csv")
    assert header == [".imp", ".id", "name", "x", "pay"]
    assert [row[:3] for row in body] == [
        [f"{m}", f"{k + 1}", f"p{k}"] for m in range(3) for k in range(30)
    ]
    pay = np.array([float(row[4] or "nan") for row in body]).reshape(3, 30)
    assert np.isnan(pay).sum(axis=1).tolist() == [6, 0, 0]
    assert (pay[:, 11] == 1102).all()
    assert (pay[1] != pay[2]).any()
