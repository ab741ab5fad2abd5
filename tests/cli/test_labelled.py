"""Stata, SPSS and SAS files."""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from commands import facts, refusal, run
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("one_fold")

LABELS = {
    "build": {1: "Small", 5: "Large", 9: "Refused"},
    "rating": {1: "poor", 7: "superb"},
}
TITLES = {"height": "Größe in cm", "build": "Build"}


def survey():
    rng = np.random.default_rng(0)
    size = rng.normal(size=90)
    return pd.DataFrame(
        {
            "name": [f"Zoë {k}" for k in range(90)],
            "born": [date(1950 + k % 3, 1, 1) for k in range(90)],
            "height": (170 + 9 * size + rng.normal(0, 0.5, 90)).round(1),
            "weight": (70 + 8 * size + rng.normal(0, 0.5, 90)).round(1),
            "build": np.where(size > 0, 5, 1),
            "rating": np.clip(4 + 2 * size, 1, 7).round().astype(int),
        }
    )


def write_survey(suffix):
    """Write it with plain gaps in row 6 of `height`, and with declared ones in rows 9 and 12."""
    frame = survey().astype({"weight": object, "build": object})
    frame.loc[6, "height"] = np.nan
    options = {"column_labels": TITLES, "file_label": "A survey", "variable_value_labels": LABELS}
    if suffix == "dta":
        frame.loc[9, "weight"] = frame.loc[12, "build"] = "a"
        codes = {"weight": ["a"], "build": ["a"]}
        pyreadstat.write_dta(frame, "in.dta", missing_user_values=codes, **options)
    else:
        frame.loc[9, "weight"], frame.loc[12, "build"] = -2.0, 9
        codes = {"weight": [{"lo": -9, "hi": -1}], "build": [9]}
        measures = {"build": "ordinal"}
        pyreadstat.write_sav(
            frame.infer_objects(),
            "in.sav",
            missing_ranges=codes,
            variable_measure=measures,
            note="Wave 1",
            **options,
        )
    return getattr(pyreadstat, f"read_{suffix}")


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_only_the_gaps_change(suffix):
    read = write_survey(suffix)
    summary = facts(f"fill in.{suffix} -o out.{suffix}")
    assert (summary["filled"], summary["levels"]) == (
        3,
        {"build": sorted(["Small", "Large"], reverse=suffix == "sav")},
    )
    assert (summary["kinds"]["build"] == "ordered") == (suffix == "sav")
    (before, was), (after, now) = (read(f"{x}.{suffix}", user_missing=True) for x in ("in", "out"))
    assert (before != after).sum().sum() == 3
    assert_allclose(after.iloc[:, 2:].astype(float), survey().iloc[:, 2:], atol=2.5)
    assert after.build[12] == survey().build[12]
    kept = "column_labels file_label variable_value_labels original_variable_types notes"
    for name in [*kept.split(), "missing_ranges", "variable_measure"]:
        assert getattr(now, name) == getattr(was, name), name


@pytest.mark.parametrize(("suffix", "code"), [("dta", "a"), ("sav", -2)])
def test_a_gap_that_is_left_keeps_its_code(suffix, code):
    read = write_survey(suffix)
    run(f"fill in.{suffix} -o out.{suffix} --predictor weight")
    assert read(f"out.{suffix}", user_missing=True)[0].weight[9] == code


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_another_format_gets_the_labels_and_a_model_takes_either(suffix):
    write_survey(suffix)
    run(f"fill in.{suffix} -o out.csv --save-model m")
    filled = pd.read_csv("out.csv")
    assert filled.build.tolist() == survey().build.map(LABELS["build"]).tolist()
    assert filled.born[0] == "1950-01-01"
    run(f"fill in.{suffix} -o again.{suffix} --model m")
    again = getattr(pyreadstat, f"read_{suffix}")(f"again.{suffix}")[0]
    assert (again.build.tolist(), again.weight[9]) == (survey().build.tolist(), filled.weight[9])


def test_sas_is_read_and_not_written():
    frame = survey()[["height", "weight"]]
    pyreadstat.write_xport(frame.mask(frame == frame.height[6]), "in.xpt")
    run("fill in.xpt -o out.csv")
    assert_allclose(pd.read_csv("out.csv"), frame, atol=2.5)
    assert "name it .csv" in refusal("fill in.xpt -o out.xpt")
    assert "only a Stata file's own table" in refusal("fill in.xpt -o out.dta")


def test_a_log_and_its_pairs():
    pairs = pd.DataFrame({"user": [1, 1, 2, 2], "item": ["a", "b"] * 2, "rating": [1.0, 2, 2, 3]})
    pyreadstat.write_dta(pairs, "log.dta")
    run("fit log.dta -o m")
    run("predict m log.dta -o out.dta")
    assert_allclose(pyreadstat.read_dta("out.dta")[0].prediction, pairs.rating, atol=0.5)


def test_faults(monkeypatch):
    write_survey("sav")
    assert "--max-cells" in refusal("fill in.sav -o out.csv --max-cells 100")
    Path("cut.sav").write_bytes(Path("in.sav").read_bytes()[:900])
    assert "damaged or truncated" in refusal("fill cut.sav -o out.csv")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "spectrank[stat]" in refusal("fill in.sav -o out.csv")
