"""What every observed row obeys, fills and draws obey."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from referees import rmse
from studies import bodies, hide, prices, spending, survey, winds

import spectrank as sr

pytestmark = [
    pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning"),
    pytest.mark.usefixtures("one_fold"),
]
SURVEY = survey()
GAPPY = hide(SURVEY, 0.15)


def answers(imputer, table, count=4):
    return [imputer.transform(table), *imputer.sample(table, count)]


@pytest.fixture(scope="module")
def surveyed():
    return sr.LowRankImputer().fit(GAPPY)


def test_the_rules_are_listed_in_words(surveyed):
    assert surveyed.rules_ == [
        "cigarettes does not apply where smoker is 'no'",
        "pregnancies is 0 where sex is 'M'",
    ]
    assert surveyed.relations_ == []


def test_a_skipped_question_is_drawn_only_for_those_who_were_asked(surveyed):
    for draw in surveyed.sample(GAPPY, 4):
        assert draw.cigarettes.isna().equals(draw.smoker == "no")
        assert np.mean(draw.smoker != SURVEY.smoker) < 0.04
    filled = surveyed.transform(GAPPY)
    applies = surveyed.applies(GAPPY)
    assert filled.notna().all(axis=None)
    assert applies.cigarettes.equals(filled.smoker == "yes")
    assert applies.drop(columns="cigarettes").all(axis=None)
    assert surveyed.transform(GAPPY, where=applies).equals(filled.where(applies))
    assert surveyed.sample(GAPPY, where=["cigarettes"])[0].cigarettes.notna().all()


def test_no_man_is_pregnant(surveyed):
    for table in answers(surveyed, GAPPY):
        assert (table.pregnancies[table.sex == "M"] == 0).all()
    assert (surveyed.transform_interval(GAPPY)[1].pregnancies[GAPPY.sex == "M"] == 0).all()
    assert (surveyed.transform_proba(GAPPY, "sex").M[GAPPY.pregnancies > 0] == 0).all()


def test_keys_may_be_numbers():
    whole = SURVEY.assign(smoker=1 * (SURVEY.smoker == "yes"), sex=1 + (SURVEY.sex == "M"))
    gappy = hide(whole, 0.2).to_numpy()
    draws = sr.LowRankImputer().fit(gappy).sample(gappy, 8)
    assert_array_equal(np.isnan(draws[..., 3]), draws[..., 2] == 0)
    assert (draws[..., 5][draws[..., 4] == 2] == 0).all()
    assert draws[..., 2].mean() == pytest.approx(whole.smoker.mean(), abs=0.02)


def test_a_category_is_skipped_or_fixed_as_a_number_is():
    rng = np.random.default_rng(0)
    town = rng.integers(12, size=len(SURVEY))
    brand = pd.Series(rng.choice(["a", "b"], len(SURVEY))).where(SURVEY.smoker == "yes")
    whole = SURVEY[["age", "smoker"]].assign(
        brand=brand, town=[f"t{k}" for k in town], state=[f"s{k // 3}" for k in town]
    )
    gappy = hide(whole, 0.2)
    imputer = sr.LowRankImputer().fit(gappy)
    assert "town fixes state" in imputer.rules_
    filled, *draws = answers(imputer, gappy)
    for table in filled, *draws:
        assert table.groupby("town").state.nunique().max() == 1
    assert all(draw.brand.isna().equals(draw.smoker == "no") for draw in draws)


def test_skipped_gaps_lend_no_pattern_to_the_held_out_cells():
    gappy = hide(SURVEY, 0.1, ["age", "pressure"])
    found = sr.assess(sr.LowRankImputer().fit(gappy), gappy)
    assert found.hidden_on == "scattered"
    assert not found.gap_predictors


def test_an_empty_column_is_left_or_is_zero():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": np.nan, "income": rng.normal(5e4, 9e3, 50), "height": rng.normal(170, 9, 50)}
    )
    imputer = sr.LowRankImputer().fit(table)
    assert (imputer.transform(table).age == 0).all()
    assert imputer.sample(table)[0].age.isna().all()
    assert not imputer.applies(table).age.any()
    ratings = table.assign(income=rng.normal(3, 1, 50), height=rng.normal(4, 1, 50))
    assert_allclose(sr.LowRankImputer().fit_transform(ratings).age, ratings.mean().mean())


@pytest.mark.parametrize("centre", [0, 25])
def test_an_empty_column_among_many_gets_their_mean_if_that_is_surely_nearer(centre):
    rng = np.random.default_rng(0)
    table = centre + 2.5 * rng.normal(size=40) + 0.3 * rng.normal(size=(20, 40))
    table[:, 0] = np.nan
    filled = sr.LowRankImputer().fit_transform(table)
    assert_allclose(filled[:, 0], table[:, 1:].mean() if centre else 0)


def test_a_few_rows_that_raise_two_rare_flags_make_no_rule():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"fever": 0.0, "rash": 0.0, "age": rng.normal(40, 9, 200)})
    table.loc[:2, "fever"] = table.loc[1:2, "rash"] = 1.0
    table.loc[100:, "fever"] = np.nan
    table.loc[150:155, "rash"] = 1.0
    table.loc[50:59, "rash"] = np.nan
    assert sr.LowRankImputer().fit(table).rules_ == []


def test_a_category_of_one_level_is_left_with_a_word():
    table = GAPPY[["age", "pressure"]].assign(consent=GAPPY.sex.mask(GAPPY.sex.notna(), "yes"))
    with pytest.warns(UserWarning, match="'consent' holds one word"):
        assert sr.LowRankImputer().fit_transform(table).consent.equals(table.consent)
    assert (
        sr.LowRankImputer(kinds={"consent": "category"}).fit_transform(table).consent == "yes"
    ).all()


def is_in_order(table):
    ends = table[["Open", "Close"]]
    return (table.Low <= ends.min(axis=1)) & (ends.max(axis=1) <= table.High)


@pytest.mark.parametrize("kind", [sr.LowRankImputer, sr.TimeSeriesImputer])
def test_a_days_prices_keep_their_order(kind):
    gappy = hide(prices(), 0.15)
    imputer = kind().fit(gappy)
    assert len(imputer.rules_) == 4
    assert all(is_in_order(table).all() for table in answers(imputer, gappy))
    low = imputer.transform_interval(gappy)[0]
    assert not (low.High < gappy[["Open", "Close", "Low"]].max(axis=1)).any()
    assert not all(is_in_order(x).all() for x in answers(kind(rules=False).fit(gappy), gappy))


@pytest.fixture(scope="module")
def priced():
    return sr.LowRankImputer().fit(hide(prices(), 0.1))


@settings(max_examples=15)
@given(st.integers(0, 999), st.floats(0, 0.9))
def test_any_new_gaps_keep_the_order(priced, seed, share):
    gappy = hide(prices(12, seed), share, seed=seed)
    for table in answers(priced, gappy, 2):
        assert is_in_order(table).all()
        assert table.where(gappy.notna()).equals(gappy)


def test_a_row_that_breaks_the_order_is_still_filled(priced):
    row = pd.DataFrame({"Open": [np.nan], "High": 99.0, "Low": 101.0, "Close": 100.0})
    assert all(96 < table.Open[0] < 104 for table in answers(priced, row))


def test_the_callers_bounds_prevail():
    gappy = hide(prices(), 0.1)
    ceiling = gappy.High.median()
    for rules in True, False:
        imputer = sr.LowRankImputer(bounds={"High": (None, ceiling)}, rules=rules).fit(gappy)
        assert all(x.High[gappy.High.isna()].max() <= ceiling for x in answers(imputer, gappy, 2))


@pytest.mark.parametrize("places", [0, 1])
def test_a_derived_column_keeps_to_its_formula(places):
    whole = bodies().round({"weight": places, "height": places})
    whole["bmi"] = (1e4 * whole.weight / whole.height**2).round(1)
    gappy = hide(whole, 0.2)
    imputer = sr.LowRankImputer().fit(gappy)
    assert imputer.rules_ == ["height^2 * bmi = 10000 * weight"]
    assert imputer.relations_ == []
    for table in answers(imputer, gappy):
        assert np.abs(table.bmi - 1e4 * table.weight / table.height**2).max() < (
            0.051 if places else 0.25
        )
    solved = gappy.weight.isna() & gappy.height.notna() & gappy.bmi.notna()
    low, high = (end.weight[solved] for end in imputer.transform_interval(gappy))
    assert ((low <= whole.weight[solved]) & (whole.weight[solved] <= high)).mean() > 0.9
    assert (high - low).max() < 0.8


def test_a_product_and_a_sum_hold_together():
    rng = np.random.default_rng(0)
    price, tax = np.exp(rng.normal(3, 0.5, (2, 300))).round(2)
    count = 1 + rng.poisson(3, 300)
    whole = pd.DataFrame({"price": price, "n": count, "net": price * count, "tax": tax})
    gappy = hide(whole.assign(gross=whole.net + tax), 0.1)
    imputer = sr.LowRankImputer().fit(gappy)
    assert imputer.rules_[:2] == ["net + tax = gross", "price * n = net"]
    for table in answers(imputer, gappy):
        assert_allclose(table.price * table.n, table.net, rtol=1e-3)
        assert_allclose(table.net + table.tax, table.gross, rtol=1e-3)
    assert sr.LowRankImputer(rules=False).fit(gappy).relations_ == []


def test_draws_have_the_zeros_and_the_effects_of_an_amount():
    whole = spending()
    gappy = hide(whole, 0.4, ["spend"])
    gaps = gappy.spend.isna()
    imputer = sr.LowRankImputer().fit(gappy)
    draws = pd.concat(draw[gaps] for draw in imputer.sample(gappy, 10))
    few = gappy[gaps]  # Rows that add nothing to the fit take another route.
    for drawn in draws, pd.concat(imputer.sample(few, 10)):
        assert (drawn.spend == 0).mean() == pytest.approx((whole.spend == 0).mean(), abs=0.06)
        assert (drawn.spend[drawn.income < -1] == 0).mean() > 0.8
        assert drawn.spend[drawn.spend > 0].median() == pytest.approx(20, rel=0.25)
    spent = draws[draws.spend > 0]
    assert np.polyfit(spent.age, np.log(spent.spend), 1)[0] == pytest.approx(0.5, abs=0.12)


def round_about(angles, period=360):
    return (angles + period / 2) % period - period / 2


@pytest.mark.parametrize(
    ("period", "start", "name"), [(360, 0, "angle"), (360, -180, "angle"), (24, 0, "angle:24")]
)
def test_an_angle_is_noticed_and_filled_the_short_way_round(period, start, name):
    whole = winds()[["vane", "pressure"]]
    whole["vane"] = whole.vane * period / 360 + start
    gappy = hide(whole, 0.2, ["vane"])
    gaps = gappy.vane.isna()
    imputer = sr.LowRankImputer().fit(gappy)
    assert imputer.kinds_["vane"] == name
    assert abs(round_about(imputer.mean_[0] - start, period)) < period / 50
    filled, *draws = answers(imputer, gappy)
    assert np.abs(round_about(filled.vane - whole.vane, period)).max() < period / 4
    for table in filled, *draws:
        assert table.vane.between(start, start + period).all()
        assert table.vane[~gaps].equals(whole.vane[~gaps])
    low, high = imputer.transform_interval(gappy)
    assert (low.vane <= filled.vane).all()
    assert (filled.vane <= high.vane).all()
    assert ((whole.vane - low.vane) % period <= high.vane - low.vane)[gaps].mean() > 0.8


def test_an_angle_may_go_all_round():
    whole = winds(spread=500)
    gappy = hide(whole, 0.3, ["vane"])
    filled = sr.LowRankImputer(kinds={"vane": "angle", "mast": "angle"}).fit_transform(gappy)
    assert rmse(round_about(filled.vane - whole.vane)[gappy.vane.isna()], 0) < 13


def test_a_number_that_spans_a_period_is_no_angle():
    rng = np.random.default_rng(0)
    months = rng.uniform(0, 24, 400)
    waits = np.minimum(rng.exponential(80, 400), 359)
    table = np.column_stack(
        [months, waits, months + rng.normal(0, 3, 400), rng.uniform(0, 360, 400)]
    )
    assert not any("angle" in kind for kind in sr.LowRankImputer().fit(table).kinds_.values())


def test_an_angle_takes_no_narrower_bounds():
    with pytest.raises(ValueError, match="'vane' is an angle"):
        sr.LowRankImputer(kinds={"vane": "angle"}, bounds={"vane": (0, 90)}).fit(winds())


@pytest.mark.parametrize(
    "where",
    [["age", "sex"], [0, 4], GAPPY.columns.isin(["age", "sex"]), GAPPY[["age", "sex"]].isna()],
    ids=["names", "positions", "a row", "a frame"],
)
def test_only_the_chosen_gaps_are_filled(surveyed, where):
    filled = surveyed.transform(GAPPY)
    wanted = GAPPY.assign(age=filled.age, sex=filled.sex)
    assert surveyed.transform(GAPPY, where=where).equals(wanted)
    low = surveyed.transform_interval(GAPPY, 0.5, where=where)[0]
    for table in low, surveyed.sample(GAPPY, where=where)[0]:
        assert table.isna().equals(wanted.isna())


def test_a_mask_suits_any_frame(surveyed):
    frame = pl.DataFrame(
        {name: x.astype(object).where(x.notna(), None).tolist() for name, x in GAPPY.items()}
    )
    applies = surveyed.applies(frame)
    assert_array_equal(applies.to_numpy(), surveyed.applies(GAPPY))
    filled = surveyed.transform(frame, where=applies)
    assert_array_equal(np.isnan(filled["cigarettes"].to_numpy()), ~applies["cigarettes"].to_numpy())


def test_a_shift_moves_the_draws_of_its_column_alone(surveyed):
    plain, shifted = (surveyed.sample(GAPPY, 2, shift=x)[1] for x in (None, {"pressure": -7.5}))
    assert shifted.equals(plain.assign(pressure=plain.pressure - 7.5 * GAPPY.pressure.isna()))


def test_a_derived_column_follows_a_shift():
    gappy = bodies()
    gappy.loc[:59, ["weight", "bmi"]] = np.nan
    imputer = sr.LowRankImputer().fit(gappy)
    plain, shifted = (imputer.sample(gappy, shift=x)[0][:60] for x in (None, {"weight": 10}))
    assert_allclose(shifted.weight, plain.weight + 10, rtol=1e-6)
    assert_allclose(shifted.bmi, 1e4 * shifted.weight / shifted.height**2)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"where": ["weight"]}, ValueError, "where names column 'weight', but the table has"),
        ({"where": np.ones((3, 6), bool)}, ValueError, r"where has shape \(3, 6\)"),
        ({"where": np.ones(GAPPY.shape)}, TypeError, "mask of Booleans"),
        ({"where": GAPPY.isna()[::-1]}, ValueError, "another order"),
        ({"shift": 3}, TypeError, "shift must map columns"),
        ({"shift": {"sex": 1}}, ValueError, "'sex', which is not modelled as numbers"),
        ({"shift": {"age": np.inf}}, ValueError, "must be finite"),
    ],
)
def test_a_bad_choice_is_refused(surveyed, given, error, message):
    with pytest.raises(error, match=message):
        surveyed.sample(GAPPY, **given)
