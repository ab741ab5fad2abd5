"""Clusters, skipped questions and rules, in files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, refusal, run
from studies import bodies, hide, prices, survey, visits, winds

pytestmark = pytest.mark.usefixtures("one_fold")
SURVEY = hide(survey(), 0.1)
VISITS = hide(visits(), 0.2, ["height_cm", "sex", "score"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SURVEY.to_csv("survey.csv", index=False, float_format="%g")


def fill(table, options=""):
    table.to_csv("in.csv", index=False, float_format="%g")
    return facts(f"fill in.csv -o out.csv {options}"), pd.read_csv("out.csv")


@pytest.mark.parametrize("options", ["", "--group patient_id", "--group patient_id --no-time"])
def test_a_patient_is_the_same_at_each_visit(options):
    found, filled = fill(VISITS, options)
    assert found["clusters"] == ["patient_id"]
    assert "time" not in found
    assert "sex is constant within patient_id" in found["rules"]
    assert filled.groupby("patient_id")[["height_cm", "sex"]].nunique().max().max() == 1
    assert filled.notna().all(axis=None)


@pytest.mark.parametrize(
    "ids", [VISITS.patient_id * 37 % 1009, "p" + VISITS.patient_id.astype(str)]
)
@pytest.mark.parametrize("options", ["", "--group who"])
def test_an_id_needs_no_telling_name(ids, options):
    table = VISITS.drop(columns="patient_id").assign(who=ids)
    found, filled = fill(table, options)
    assert found["clusters"] == ["who"]
    assert "sex is constant within who" in found["rules"]
    assert filled.who.equals(table.who)


def test_clusters_can_be_forbidden():
    assert fill(VISITS, "--no-group")[0]["clusters"] == []
    assert "--no-group" in refusal("fill in.csv -o out.csv --group patient_id --no-group")


def test_a_skipped_question_stays_blank_and_the_summary_says_why():
    said = run("fill survey.csv -o out.csv --interval 0.9 --imputations 1 --report page.html")
    rule = "cigarettes does not apply where smoker is 'no'"
    assert rule in said
    assert "in 'cigarettes', which do not apply there; --fill-skipped" in said
    assert rule.replace("'", "&#39;") in Path("page.html").read_text("utf-8").split('id="rules"')[1]
    filled, low, drawn = (pd.read_csv(f"out{tag}.csv") for tag in ("", "-low", "-1"))
    for table in filled, drawn:
        assert table.cigarettes.isna().equals(table.smoker == "no")
        assert (table.pregnancies[table.sex == "M"] == 0).all()
    assert low.cigarettes.isna().equals(filled.cigarettes.isna())
    assert f"filled {SURVEY.isna().sum().sum() - filled.isna().sum().sum()} gaps" in said


@pytest.mark.parametrize(("option", "rules"), [("--fill-skipped", 2), ("--no-rules", 0)])
def test_skipped_gaps_are_filled_on_request(option, rules):
    found, filled = fill(SURVEY, f"{option} --imputations 1")
    assert len(found["rules"]) == rules
    assert filled.notna().all(axis=None)
    assert pd.read_csv("out-1.csv").notna().all(axis=None)


def test_a_predictor_informs_the_rest_and_keeps_its_gaps():
    plain = fill(SURVEY)[1]
    filled = fill(SURVEY, "--predictor age --predictor sex --imputations 2 --long long.csv")[1]
    assert filled.equals(plain.assign(age=SURVEY.age, sex=SURVEY.sex))
    assert pd.read_csv("long.csv").age.isna().sum() == 3 * SURVEY.age.isna().sum()
    assert "not modelled" in refusal("fill in.csv -o out.csv --predictor age --ignore age")


def test_rounded_fills_keep_their_order_and_their_formula():
    fill(hide(pd.concat([prices(), bodies(250)], axis=1), 0.1), "--imputations 1")
    for table in map(pd.read_csv, ["out.csv", "out-1.csv"]):
        assert table.Open.between(table.Low, table.High).all()
        assert table.Close.between(table.Low, table.High).all()
        assert np.abs(table.bmi - 1e4 * table.weight / table.height**2).max() < 0.07


def test_an_angle_of_any_period():
    whole = winds()[["vane", "pressure"]].eval("vane = vane / 45")
    found, filled = fill(hide(whole, 0.2, ["vane"]), "--kind vane=angle:8")
    assert found["kinds"]["vane"] == "angle:8"
    assert np.abs((filled.vane - whole.vane + 4) % 8 - 4).max() < 2


def test_one_word_is_left_with_a_reason():
    SURVEY.assign(consent=SURVEY.sex.mask(SURVEY.sex.notna(), "yes")).to_csv("in.csv", index=False)
    assert "'consent' (one word" in run("fill in.csv -o out.csv")
