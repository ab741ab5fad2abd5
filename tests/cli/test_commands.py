import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import read, run, write
from numpy.testing import assert_allclose
from referees import gappy_table, ratings_log, rmse

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")

LOG = "user,item,stars\na,x,4.5\na,y,3.5\nb,x,2.5\nb,y,1.5\n"


def test_fill_changes_only_the_gaps():
    table = gappy_table()[0]
    cells = [
        [f"{x:+.16e}" if x == x else ["", "NA"][k % 2] for k, x in enumerate(r)] for r in table
    ]
    notes = ["NA", "", 'say "é",\nthen go', "=1+1"]
    rows = [[f"{k:03}", notes[k % 4], *row] for k, row in enumerate(cells)]
    write("in.csv", [["id", "note", "", "x", "x", *"abcde"], *rows])
    summary = run("fill in.csv -o out.csv --ignore id --ignore note")
    before, after = np.array(read("in.csv")), np.array(read("out.csv"))
    assert ((before != after) == np.pad(np.isnan(table), ((1, 0), (2, 0)))).all()
    assert_allclose(
        after[1:, 2:].astype(float), sr.LowRankImputer().fit_transform(table), atol=1e-12
    )
    assert f"filled {np.isnan(table).sum()} gaps" in summary
    assert "left alone: 'id', 'note' (ignored)" in summary


def test_fill_warns_in_the_files_own_terms():
    Path("in.csv").write_text("name,a,empty,b\np,1,,2\nq,,,\nr,3,,6\n")
    messages = run("fill in.csv -o out.csv")
    assert read("out.csv")[2] == ["q", "2", "", "4"]
    assert "warning: nothing is observed in row 3" in messages
    assert "'empty'" in messages


def test_fit_then_predict():
    pairs, values, new, truth = ratings_log()
    write(
        "log.csv",
        [["u", "i", "v", "when"], *([*p, v, 0] for p, v in zip(pairs, values, strict=True))],
    )
    write("pairs.csv", [["note", "i", "u"], *(["keep", j, i] for i, j in new)])
    assert "held-out RMSE" in run("fit log.csv -o model --threads 1")
    assert run("predict model pairs.csv -o out.csv --quiet") == ""
    written = read("out.csv")
    assert [row[:3] for row in written] == read("pairs.csv")
    assert written[0][3] == "prediction"
    assert rmse([float(row[3]) for row in written[1:]], truth) < 0.25


def test_ids_stay_as_typed():
    ids = ["007", "7", "NA", str(2**53), str(2**53 + 1)]
    write("log.csv", [[name, item, k] for k, name in enumerate(ids) for item in "xy"])
    run("fit log.csv -o model --no-header")
    run("predict model log.csv -o out.csv --no-header")
    assert sorted(sr.load("model").row_ids_) == sorted(ids)
    assert [row[:3] for row in read("out.csv")] == read("log.csv")
    assert_allclose([float(row[3]) for row in read("out.csv")], np.repeat(range(5), 2), atol=1e-8)


def test_model_fitted_in_python_on_integer_ids():
    sr.save(sr.MatrixCompletion().fit([(1, 5), (1, 6), (2, 5), (2, 6)], [4.5, 3.5, 2.5, 1.5]), "m")
    Path("pairs.csv").write_text("u,i\n2,5\n9,5")
    assert "unseen row ids 9" in run("predict m pairs.csv -o out.csv")
    assert_allclose([float(row[2]) for row in read("out.csv")[1:]], [2.5, 3.5])
    run("predict m pairs.csv -o out.csv --unseen nan")
    assert read("out.csv")[2] == ["9", "5", ""]


def test_named_columns_and_lines_with_no_value():
    Path("log.csv").write_text("stars,user,item\n4,a,x\n,a,y\n2,b,x\n")
    summary = run("fit log.csv -o model --columns user item stars")
    assert "fitted 2 values" in summary
    assert "skipped 1 line with no value" in summary


def test_progress_is_shown_on_long_work(monkeypatch):
    Path("log.csv").write_text(LOG)
    assert "iteration" not in run("fit log.csv -o model")
    monkeypatch.setattr("spectrank.cli.terminal._SECONDS_BETWEEN_LINES", 0)
    assert "fitting all 4 values (iteration 1, rank 0)" in run("fit log.csv -o model")


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        (
            "fill in.csv -o out",
            "a,b\n1,2\n3,oops\n5,6\n",
            "row 3, column 'b': 'oops' is not a number",
        ),
        ("fill in.csv -o out", "a,b\n1,-inf\n3,4\n", "row 2, column 'b': '-inf' is infinite"),
        ("fill in.csv -o out", "a,b\n1,2\n3\n", "row 3: it has 1 cell, not 2"),
        ("fill in.csv -o out", "a b\nw x\ny z\n", "no numeric column"),
        ("fill in.csv -o out", "", "in.csv is empty"),
        ("fill in.csv -o out", "a,b\n", "no rows under its header"),
        ("fill in.csv -o out --ignore c", "a,b\n1,2\n", "no column 'c'"),
        ("fill in.csv -o out --penalty lasso", "a,b\n1,2\n", "penalty must be one of"),
        ("fill absent.csv -o out", "", "absent.csv"),
        ("fill in.csv -o nowhere/out", "a,b\n1,2\n", "folder does not exist"),
        ("fit in.csv -o out", "u,rating\na,4\n", "needs 3 columns"),
        ("fit in.csv -o out", "u,i,who\na,x,b\nb,y,c\n", "pass --columns"),
        ("fit in.csv -o out --columns u u v", "u,i,v\na,x,4\n", "names a column twice"),
        ("fill in.csv -o out --bounds 5", "a,b\n1,2\n", "--bounds takes LOW:HIGH"),
        ("fill in.csv -o out --bounds 5:1", "a,b\n1,2\n", "leaves no room"),
        ("fill in.csv -o out --bounds a=0:", "a,b\nx,2\n", "'a', which is not modelled"),
        ("fill in.csv -o out --interval 90", "a,b\n1,2\n", "as in 0.9 for 90%"),
        ("fill in.csv -o - --imputations 2", "a,b\n1,2\n", "name the first with -o"),
        ("fill in.csv -o out.csv --long all.csv", "a,b\n1,2\n", "say how many with --imputations"),
        ("fill in.csv -o out --report out", "a,b\n1,2\n", "two outputs would go to out"),
        ("fill in.csv -o out --report in.csv", "a,b\n1,2\n", "would overwrite the input"),
        ("fill in.csv -o out --json in.csv", "a,b\n1,2\n", "would overwrite the input"),
        ("fill in.csv -o out.xls", "a,b\n1,2\n", "name it .csv"),
        ("fill in.csv -o out --use a", "a,b\nx,2\n", "'x' is not a number"),
        ("fill in.csv -o out", "a,b\n1,[red]x[/]\n2,3\n4,5\n", "'[red]x[/]' is not a number"),
        ("evaluate in.csv", "a,b\n1,2\n", "too few to hide"),
        ("fit in.csv -o out", "u,i,v\na,x,4\n,y,5\n", "row 3, column 'u': '' is an empty id"),
        ("fit in.csv -o out", "u,i,v\n", "no observations"),
        ("fit in.csv -o in.csv", LOG, "would overwrite the input"),
        ("recommend model -o in.csv --rows in.csv", "u\na\n", "would overwrite the input"),
        ("recommend model -o in.csv --candidates in.csv", "i\nx\n", "would overwrite the input"),
        ("fit in.csv -o out --threads 0", LOG, "threads must be at least 1"),
        ("predict in.csv in.csv -o out", LOG, "not a spectrank model"),
        ("predict model in.csv -o out", "u,i,prediction\na,x,1\n", "already has"),
        ("predict model in.csv -o out --unseen error", "u,i\nz,x\n", "unseen row ids 'z'"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(command, content, message):
    Path("log.csv").write_text(LOG)
    run("fit log.csv -o model")
    Path("in.csv").write_text(content)
    Path("out").write_text("old")
    (line,) = run(command, code=2).splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert (Path("in.csv").read_text(), Path("out").read_text()) == (content, "old")


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "spectrank", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert not any(name in result.stderr for name in ("numba", "numpy", "sklearn", "pyarrow"))


def test_recommend():
    pairs, values = ratings_log()[:2]
    lines = [
        [f"{row:03}", f"item {col}", value] for (row, col), value in zip(pairs, values, strict=True)
    ]
    write("log.csv", [["user", "item", "stars"], *lines])
    run("fit log.csv -o model")
    assert "120 recommendations for 40 ids" in run("recommend model -o out.csv -n 3")
    header, *found = read("out.csv")
    best = sr.load("model").recommend("000", 3)
    assert header == ["user", "item", "rank", "prediction"]
    assert [line[:3] for line in found[:3]] == [["000", best[k], str(k + 1)] for k in range(3)]
    assert_allclose([float(line[3]) for line in found[:3]], best.scores)

    write("rows.csv", [["note", "user"], ["", "000"], ["again", "000"]])
    write("stock.csv", [["name"], [best[2]], [best[0]], ["unheard of"]])
    message = run("recommend model -o out.csv --rows rows.csv --candidates stock.csv")
    assert "'unheard of'; they are left out" in message
    assert [line[1] for line in read("out.csv")[1:]] == [best[0], best[2]]
    write("rows.csv", [["000"], ["001"]])
    assert "20 recommendations for 2 ids" in run("recommend model -o out.csv --rows rows.csv")


def test_a_warning_numbers_rows_as_the_sheet_does():
    rows = [[k + 0.5, 2 * k + 0.25] for k in range(12)]
    write("in.csv", [["A title"], ["a", "b"], *rows[:4], ["NA", "NA"], *rows[4:]])
    assert "warning: nothing is observed in row 7, so" in run("fill in.csv -o out.csv")
