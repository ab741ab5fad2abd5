"""`fill --save-model` and `fill --model`."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, read, refusal, run, write
from numpy.testing import assert_allclose
from panels import countries, to_across, to_long
from series import sensors

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")


def patients(count=150, seed=0):
    """A table with gaps, and the same whole."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=count)
    whole = pd.DataFrame(
        {
            "note": [f"case {seed}.{k}" for k in range(count)],
            "height": (170 + 9 * size + rng.normal(0, 1, count)).round(1),
            "build": np.where(size > 0, "Large", "Small"),
            "dose": (2 + size / 2 + rng.normal(0, 0.05, count)).round(3),
            "pulse": (70 - 8 * size + rng.normal(0, 1, count)).round().astype(int),
        }
    ).astype({"pulse": "Int64"})
    gaps = np.arange(count)[:, None] % 9 == np.arange(5)
    gaps[:, 0] = False
    return whole.mask(gaps), whole


@pytest.fixture
def saved():
    patients()[0].to_csv("fit.csv", index=False)
    run("fill fit.csv -o fitted.csv --save-model model")


def same(*names):
    return len({Path(name).read_bytes() for name in names}) == 1


def test_another_file_is_matched_by_name_and_not_refitted(saved, monkeypatch):
    monkeypatch.delattr(sr.LowRankImputer.__mro__[1], "_fit")
    gappy, whole = patients(40, 1)
    columns = ["pulse", "extra", "dose", "build", "height"]
    gappy.assign(extra=[None, 1.5] * 20)[columns].to_csv(
        "new.csv", index=False, sep=";", decimal=","
    )
    summary = facts("fill new.csv -o out.csv --model model")
    filled = pd.read_csv("out.csv", sep=";", decimal=",")
    assert (list(filled), filled.extra.isna().sum()) == (columns, 20)
    assert summary["left_alone"] == {"not in the model": ["extra"]}
    assert_allclose(filled.height, whole.height, atol=3)
    assert (filled.build == whole.build).mean() > 0.95
    frame = sr.load("model").transform(gappy[sr.load("model").feature_names_in_])
    assert_allclose(filled.dose, frame.dose, atol=5e-4)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_one_row_gets_the_fits_precision_and_levels(saved, suffix):
    row = pd.DataFrame({"height": [188], "build": [None], "dose": [None], "pulse": [54]})
    getattr(row, f"to_{suffix.replace('xlsx', 'excel')}")(f"new.{suffix}", index=False)
    run(f"fill new.{suffix} -o out.{suffix} --model model")
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet}
    filled = readers.get(suffix, partial(pd.read_excel, engine="openpyxl"))(f"out.{suffix}").iloc[0]
    assert (filled.height, filled.build, filled.dose) == (188, "Large", pytest.approx(3, abs=0.1))
    assert filled.dose == round(filled.dose, 3) != round(filled.dose, 1)


def test_a_files_own_spellings_and_new_levels_stay(saved):
    rows = [[188, "large", 3, 54], [187, "NA", 3, 55], [170, "Medium", "", 70]]
    write("new.csv", [["Height", "build", "dose", "pulse"], *rows])
    run("fill new.csv -o out.csv --model model")
    assert [row[1] for row in read("out.csv")[1:]] == ["large", "large", "Medium"]
    assert float(read("out.csv")[3][2]) == pytest.approx(2, abs=0.2)


def test_the_reading_and_the_options_are_kept():
    gappy = patients()[0]
    gappy.fillna({"height": -99.9}).to_csv("in.csv", index=False)
    options = "--missing height=-99.9 --predictor dose --bounds pulse=:71"
    run(f"fill in.csv -o a.csv --save-model m {options}")
    run("fill in.csv -o b.csv --model m")
    assert same("a.csv", "b.csv")
    filled = pd.read_csv("b.csv")
    assert (filled.height.min() > 140, filled.dose.isna().any()) == (True, True)
    assert filled.pulse[gappy.pulse.isna()].max() == 71


def test_intervals_draws_and_flags(saved):
    gappy, whole = patients(60, 2)
    gappy.loc[7, "height"] = 1.0
    gappy.to_csv("new.csv", index=False)
    run("fill new.csv -o out.csv --model model --interval 0.99 --imputations 2 --flags flags.csv")
    low, high, first, second = (pd.read_csv(f"out-{x}.csv") for x in ("low", "high", 1, 2))
    assert whole.dose.between(low.dose, high.dose).mean() > 0.95
    assert first.notna().all(axis=None)
    assert not first.equals(second)
    assert ((pd.read_csv("flags.csv") == "filled") == gappy.isna()).all(axis=None)


def test_a_fit_that_had_suspects_finds_those_of_another_file():
    for name, row in ("fit.csv", 6), ("new.csv", 8):
        gappy = patients(seed=row)[0]
        gappy.loc[row, "height"] = 17000.0
        gappy.to_csv(name, index=False)
    run("fill fit.csv -o out.csv --save-model m")
    found = facts("fill new.csv -o out.csv --model m --flags flags.csv")["suspects"]
    assert [(each["row"], each["column"]) for each in found] == [(10, "height")]
    assert read("flags.csv")[9][1] == "suspect"


def hourly(undated=False):
    frame = pd.DataFrame(sensors(240, 2)[0].round(3), columns=["a", "b"])
    frame.insert(0, "when", pd.date_range("2024-03-01", periods=240, freq="h").astype(str))
    frame.loc[[17] * undated, "when"] = None
    return frame


def in_parts():
    times = pd.to_datetime(hourly().when).dt
    parts = {"Y": times.year, "M": times.month, "D": times.day, "h": times.hour}
    return pd.DataFrame(parts).join(hourly()[["a", "b"]])


def clustered():
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(30), 6))
    values = (3 * rng.normal(size=(30, 2))[ids] + rng.normal(size=(180, 2))).round(2)
    values[::7, 0] = np.nan
    return pd.DataFrame(
        {"patient_id": [f"p{k}" for k in ids], "a": values[:, 0], "b": values[:, 1]}
    )


def panel():
    return countries()[0].round(2)


TABLES = {
    "plain": lambda: patients()[0],
    "clusters": clustered,
    "series": hourly,
    "an undated row": lambda: hourly(undated=True),
    "the calendar's parts": in_parts,
    "wide": panel,
    "long": lambda: to_long(panel()),
    "across": lambda: to_across(panel()),
}


@pytest.mark.parametrize("table", TABLES)
def test_the_fitted_file_gets_the_same_fills_in_any_order_of_columns(table):
    frame = TABLES[table]()
    frame.to_csv("in.csv", index=False)
    frame.iloc[:, ::-1].to_csv("turned.csv", index=False)
    run("fill in.csv -o fitted.csv --save-model m")
    run("fill turned.csv -o out.csv --model m")
    fitted = pd.read_csv("fitted.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv").iloc[:, ::-1], fitted)
    model = sr.load("m")
    numbers = fitted.select_dtypes("float").columns.intersection(model.feature_names_in_)
    in_python = model.transform(pd.read_csv("in.csv")[model.feature_names_in_])
    assert_allclose(in_python[numbers], fitted[numbers], rtol=0.01, atol=0.06)


@pytest.mark.parametrize("source", ["command", "column", "named index", "unnamed index"])
def test_a_later_stretch_goes_on_from_the_fit(source):
    frame = hourly()
    frame.loc[220:222, ["a", "b"]] = np.nan
    dated = frame.astype({"when": "datetime64[ns]"})
    if "index" in source:
        dated = dated.set_index("when").rename_axis("when" if source == "named index" else None)
    model = sr.TimeSeriesImputer().fit(dated[:220])
    sr.save(model, "m")
    if source == "command":
        frame[:220].to_csv("fit.csv", index=False)
        run("fill fit.csv -o out.csv --save-model m")
    frame[220:].to_csv("new.csv", index=False)
    run("fill new.csv -o out.csv --model m")
    assert_allclose(
        pd.read_csv("out.csv")[["a", "b"]], model.transform(dated[220:])[["a", "b"]], atol=2e-3
    )
    frame[220:].drop(230).to_csv("new.csv", index=False)
    assert facts("fill new.csv -o out.csv --model m --add-rows --max-gap 2")["added_rows"] == 1
    assert pd.read_csv("out.csv").a[:3].isna().all()


def test_a_model_from_python():
    gappy = patients()[0].assign(
        smokes=lambda x: (x.height > 170).astype("boolean").mask(x.dose.isna())
    )
    model = sr.LowRankImputer(missing={"dose": -1}, bounds={"pulse": (60, None)}).fit(gappy)
    sr.save(model, "m")
    gappy.drop(columns="note").fillna({"dose": -1}).to_csv("in.csv", index=False)
    run("fill in.csv -o out.csv --model m")
    filled, expected = pd.read_csv("out.csv"), model.transform(gappy)
    assert_allclose(filled[["height", "dose"]], expected[["height", "dose"]], atol=0.051)
    assert_allclose(filled.pulse, expected.pulse, atol=0.5)
    assert (
        filled[["build", "smokes"]].values.tolist() == expected[["build", "smokes"]].values.tolist()
    )


@pytest.mark.parametrize("labels", [None, [2001, 2002, 2003]])
def test_a_model_of_an_array_or_of_numbered_columns(labels):
    values = patients()[0][["height", "dose", "pulse"]].to_numpy(float, na_value=np.nan)
    fitted = pd.DataFrame(values, columns=labels) if labels else values
    model = sr.LowRankImputer().fit(fitted)
    sr.save(model, "m")
    pd.DataFrame(values, columns=labels or [*"abc"]).to_csv("in.csv", index=False)
    run("fill in.csv -o out.csv --model m --decimals 6")
    assert_allclose(pd.read_csv("out.csv"), model.transform(fitted), atol=1e-6)
    write("in.csv", [["a", "b"], [1, 2]])
    assert ("lacks the column" if labels else "go by position") in refusal("fill in.csv --model m")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("short.csv --model model", "short.csv lacks the column 'dose', which model needs"),
        ("wrong.csv --model model", "row 2, column 'dose': 'high' is not a number"),
        ("fit.csv --model model --penalty trace", "does not go with --penalty"),
        ("fit.csv --model model --save-model other", "--model makes none"),
        ("fit.csv --model fit.csv", "is not a spectrank model"),
        ("fit.csv --model model --flags model", "would overwrite the input model"),
        ("twice.csv --save-model other", "'a' is repeated"),
    ],
)
def test_refusals(saved, command, message):
    write("short.csv", [["height", "build", "pulse"], [170, "Small", 70]])
    write("wrong.csv", [["height", "build", "dose", "pulse"], [170, "Small", "high", 70]])
    write("twice.csv", [["a", "a"], [1, 2], [2, ""], [3, 6]])
    assert message in refusal(f"fill {command} -o out.csv")
    assert not {"out.csv", "other"} & {path.name for path in Path().iterdir()}
