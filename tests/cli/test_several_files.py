import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import facts, read, refusal, run, write
from interruptions import Killed, killed_after, listening, sweeps
from numpy.testing import assert_allclose, assert_array_equal
from referees import ratings_log

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")

PAIRS, VALUES, NEW, _ = ratings_log()
LOG = pd.DataFrame({"user": PAIRS[:, 0], "item": PAIRS[:, 1], "rating": VALUES})
FIT = "fit --penalty trace -o model.npz"


@pytest.fixture(autouse=True)
def _dataset(folder):
    """As Spark leaves one, with an empty part."""
    Path("ratings/day=2").mkdir(parents=True)
    for name, part in {"a": LOG[:100], "b": LOG[:0], "day=2/c": LOG[100:]}.items():
        part.to_parquet(f"ratings/{name}.parquet", index=False)
    Path("ratings/_SUCCESS").touch()
    Path("ratings/.a.parquet.crc").write_bytes(b"crc\0")


@pytest.fixture
def whole(one_fold):
    return sr.MatrixCompletion("trace").fit(PAIRS, VALUES)


@pytest.mark.parametrize(
    "names",
    ["ratings", "ratings/day=2 ratings/b.parquet ratings/a.parquet", "'ratings/**/*.parquet'"],
)
def test_the_files_are_one_log(names, whole):
    found = facts(f"{FIT} {names}")
    assert_allclose(sr.load("model.npz").predict(NEW), whole.predict(NEW), atol=1e-10)
    assert (found["values"], found["columns"]) == (len(LOG), list(LOG))
    assert sorted(each["rows"] for each in found["inputs"]) == [0, 100, len(LOG) - 100]


def test_each_file_has_its_own_dialect_and_remarks(whole):
    LOG[:300].to_csv("a.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    pd.concat([LOG[300:], LOG[:1].assign(rating=None)]).to_csv("b.csv.gz", na_rep="NA")
    write("c.csv", [list(LOG)])
    write("d.csv", [list(LOG), [99, 99, "NA"]])
    said = run(f"{FIT} a.csv b.csv.gz c.csv d.csv")
    assert "in b.csv.gz, skipped 1 line with no value: 1 'NA'" in said
    assert f"read {len(LOG) + 2} rows of 4 files" in said
    expected = sr.MatrixCompletion("trace").fit(PAIRS.astype(str), VALUES).predict(NEW.astype(str))
    assert_array_equal(sr.load("model.npz").predict(NEW.astype(str)), expected)


def test_a_report_on_several_files_names_no_folder():
    LOG[:1].assign(rating=float("nan")).to_parquet("ratings/d.parquet")
    run(f"{FIT} ratings --report page.html")
    page = Path("page.html").read_text("utf-8")
    assert "In d.parquet, skipped 1 line" in page
    assert "ratings/" not in page


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (LOG[["item", "user", "rating"]], "but ratings/d.parquet has 'item', 'user', 'rating'"),
        (LOG.astype({"item": str}), f"but such as '{PAIRS[0, 1]}' in ratings/d.parquet"),
        (LOG.assign(rating=[1, float("inf")] + [1] * (len(LOG) - 2)), "d.parquet, row 2, column"),
    ],
)
def test_a_file_unlike_the_others_is_named(other, message):
    other.to_parquet("ratings/d.parquet", index=False)
    assert message in refusal(f"{FIT} ratings")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ratings ratings/a.parquet", "ratings/a.parquet is given twice"),
        ("ratings ratings/../ratings/a.parquet", "is the same file as ratings/a.parquet"),
        ("ratings 'ratings/*.csv'", "ratings/*.csv: No such file"),
        ("bare", "the folder bare holds no data files"),
        ("ratings/b.parquet b.parquet", "none of the 2 files has an observation"),
        ("ratings -o ratings/a.parquet", "would overwrite the input"),
        ("ratings --checkpoint b.parquet", "must be a folder"),
        ("ratings --workers 2 --scheduler tcp://127.0.0.1:1", "pass one of them"),
        ("ratings --scheduler ''", "--scheduler is empty"),
        ("ratings --workers 2 --json ratings/a.parquet", "would overwrite the input"),
        ("ratings --workers 2 --report page.html", "--report needs the whole log"),
        ("ratings --workers 2 --penalty hypentropy", "a mirror map runs in one process"),
        ("- --workers 2", "workers can read only files"),
    ],
)
def test_refusals(arguments, message):
    Path("bare").mkdir()
    shutil.copy("ratings/b.parquet", "b.parquet")
    assert message in refusal(f"{FIT} {arguments}")
    assert not Path("model.npz").exists()


def test_the_same_command_resumes(whole):
    with listening() as lines:
        run(f"{FIT} ratings")
    with pytest.raises(Killed), killed_after(sweeps(lines) - 1):
        run(f"{FIT} ratings --checkpoint saved")
    with listening() as rest:
        run(f"{FIT} ratings --checkpoint saved")
    assert sweeps(rest) < sweeps(lines) / 2
    assert_array_equal(sr.load("model.npz").predict(NEW), whole.predict(NEW))


def test_more_seen_pairs_are_left_out(whole):
    run(f"{FIT} ratings")
    best = whole.recommend(3, 2)
    write("later.csv", [["when", "item", "user"], [1, best[0], 3], [2, best[1], 4], [3, 99, 3]])
    write("rows.csv", [["user"], [3]])
    run("recommend model.npz --rows rows.csv -n 1 --seen later.csv --seen ratings -o top.csv")
    assert [line[:2] for line in read("top.csv")[1:]] == [["3", str(best[1])]]
    assert "no effect" in refusal("recommend model.npz --seen later.csv --include-seen -o top.csv")
