"""Answers keep to the signs and the reach of their columns, and to what held-out cells bear out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import spectrank as sr
from spectrank.selection.copies import copied_rows

pytestmark = pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")


def strata(rows=150):
    """A column that is even from 1 to 63, with gaps wherever its twin is low."""
    rng = np.random.default_rng(0)
    stratum = rng.integers(1, 64, rows).astype(float)
    twin = stratum + rng.normal(0, 8, rows)
    return pd.DataFrame({"stratum": np.where(twin < 8, np.nan, stratum), "twin": twin})


@pytest.mark.parametrize("kind", [sr.LowRankImputer, sr.TimeSeriesImputer])
def test_a_column_with_no_negative_value_gets_none(kind):
    frame = strata().sort_values("twin")
    imputer = kind().fit(frame)
    assert imputer.transform(frame).stratum.min() > 0
    assert imputer.transform_interval(frame, 0.99)[0].stratum.min() >= 0
    assert pd.concat(imputer.sample(frame, 20)).stratum.min() >= 1


def test_a_declared_number_or_a_row_outside_the_fitted_ones_may_be_negative():
    frame = strata()
    declared = sr.LowRankImputer(kinds={"stratum": "number"}).fit(frame)
    assert pd.concat(declared.sample(frame, 20)).stratum.min() < 0
    outside = pd.DataFrame({"stratum": [np.nan], "twin": [-100.0]})
    assert sr.LowRankImputer().fit(frame).transform(outside).stratum[0] < -10


@pytest.mark.parametrize(("noise", "columns"), [(0.001, 8), (0.5, 2)])
def test_a_fill_goes_far_beyond_its_column_only_if_that_is_sure(noise, columns):
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(-5, 5, 80), 24)
    table = x[:, None] + noise * rng.normal(size=(81, columns))
    table[-1, 0] = np.nan
    imputer = sr.LowRankImputer()
    fill = imputer.fit_transform(table)[-1, 0]
    low, high = (end[-1, 0] for end in imputer.transform_interval(table, 0.99))
    reach = 2 * np.nanmax(table[:, 0]) - np.nanmin(table[:, 0])
    assert fill == pytest.approx(24 if noise < 0.1 else reach, abs=0.1)
    assert low <= fill <= high
    assert low < 24 < high


def houses(seed, rows=800):
    """Two floors and a rare attic make a total, to the rounding. The place is no part of it."""
    rng = np.random.default_rng(seed)
    first, second = rng.gamma(9, 130, rows), rng.gamma(2, 300, rows) * (rng.random(rows) < 0.45)
    attic = 300.0 * (rng.random(rows) < 0.01)
    frame = pd.DataFrame({"first": first, "second": second, "total": first + second + attic})
    places = {"north": rng.normal(42.03, 0.02, rows), "east": rng.normal(-93.64, 0.03, rows)}
    return frame.round().assign(**places).mask(rng.random((rows, 5)) < 0.15)


@pytest.mark.parametrize("seed", range(4))
def test_a_term_within_the_rounding_is_no_part_of_a_sum(seed):
    imputer = sr.LowRankImputer().fit(houses(seed))
    assert imputer.relations_ == ["first + second = total"]
    assert_allclose(imputer.transform(houses(seed + 10)).north, 42.03, atol=0.1)


def test_a_sum_that_would_fill_a_column_worse_than_its_mean_is_dropped():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.normal(1000, 300, 600), "fee": rng.normal(5, 1, 600)})
    frame = frame.round(2).assign(total=lambda own: own.price + own.fee)
    assert sr.LowRankImputer().fit(frame).relations_ == ["price + fee = total"]
    frame.loc[:7, "total"] -= 100  # Rebates, which a fee would have to make up for.
    imputer = sr.LowRankImputer(loss="squared").fit(frame)
    assert imputer.relations_ == []
    assert_allclose(imputer.transform(frame[:8].assign(fee=np.nan)).fee, 5, atol=4)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_column_that_loses_to_its_mean_gets_that(seed):
    """The other columns are so exact that they ask for a model which overfits the last."""
    rng = np.random.default_rng(seed)
    exact = rng.normal(size=(120, 20)) @ rng.normal(size=(20, 30))
    whole = np.hstack([exact + 0.01 * rng.normal(size=(120, 30)), rng.normal(size=(120, 1))])
    seen = np.where(rng.random(whole.shape) < 0.1, np.nan, whole)
    errors = (sr.LowRankImputer().fit_transform(seen) - whole)[:, -1][np.isnan(seen[:, -1])]
    of_mean = np.nanmean(seen[:, -1]) - whole[np.isnan(seen[:, -1]), -1]
    assert np.linalg.norm(errors) < 1.03 * np.linalg.norm(of_mean)


def birds(rows=250):
    rng = np.random.default_rng(0)
    whole = (rng.normal(size=(rows, 1)) + 0.7 * rng.normal(size=(rows, 4))).round(2)
    return whole, np.where(rng.random(whole.shape) < 0.2, np.nan, whole)


def test_copies_of_rows_leave_intervals_and_the_report_honest():
    whole, seen = birds()
    copies, gaps = np.tile(seen, (5, 1)), np.isnan(seen)
    once, imputer = sr.LowRankImputer().fit(seen), sr.LowRankImputer().fit(copies)
    low, high = imputer.transform_interval(seen)
    assert np.mean(((low <= whole) & (whole <= high))[gaps]) == pytest.approx(0.9, abs=0.04)
    assert imputer.validation_rmse_ == pytest.approx(once.validation_rmse_, rel=0.05)
    assert imputer.result_.estimate.shape == copies.shape
    ratios = sr.assess(imputer, copies).error_ratio, sr.assess(once, seen).error_ratio
    assert ratios[0] == pytest.approx(ratios[1], rel=0.1)


@pytest.mark.parametrize(("levels", "columns"), [(2, 3), (5, 4), (2, 12), (3, 8)])
def test_rows_that_coincide_are_no_copies(levels, columns):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2000, 1)) + 0.5 * rng.normal(size=(2000, columns))
    answers = np.floor(levels * expit(2 * scores))
    assert len(np.unique(answers, axis=0)) < 1000
    assert not copied_rows(answers, np.empty((2000, 0), int)).any()


def test_pooling_by_default_uses_every_row():
    rng = np.random.default_rng(0)
    x, is_male = rng.normal(size=600), rng.random(600) < 0.5
    whole = pd.DataFrame({"x": x, "y": x + is_male + rng.normal(size=600)})
    whole["sex"] = np.where(is_male, "male", "female")
    frame = whole.assign(sex=whole.sex.mask(rng.random(600) < expit(1.5 * whole.y - 1.7)))
    fits = [
        smf.ols("y ~ x + sex", copy).fit()
        for copy in sr.LowRankImputer().fit(frame).sample(frame, 20)
    ]
    assert {fit.nobs for fit in fits} == {600}
    expected = smf.ols("y ~ x + sex", whole).fit().params
    assert sr.pool(fits).estimate["x"] == pytest.approx(expected["x"], abs=0.04)


def people():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 60)
    frame = pd.DataFrame({"income": 1000 * age + rng.normal(0, 500, 60), "age": age})
    frame.loc[np.argmax(age), "income"] = frame.loc[np.argmin(age), "age"] = np.nan
    return frame


@pytest.mark.parametrize(
    "bounds",
    [
        (pd.Series({"age": 30.0}), pd.Series({"age": 200, "income": 50_000})),
        (pd.Series({"age": 30, "income": np.nan}), {"income": 50_000}),
        {"age": (30, None), "income": (None, 50_000)},
        ({1: 30}, [50_000, None]),
    ],
)
def test_bounds_go_by_name(bounds, tmp_path):
    frame = people()
    sr.save(sr.LowRankImputer(bounds=bounds).fit(frame), tmp_path / "model")
    for table in frame, pl.from_pandas(frame):
        filled = np.asarray(sr.load(tmp_path / "model").transform(table))
        assert sorted(filled[frame.isna()]) == [30, 50_000]


def test_bounds_go_by_labels_that_are_numbers_and_by_position_in_an_array():
    frame = people().set_axis([1, 0], axis=1)
    filled = sr.LowRankImputer(bounds=(None, pd.Series({0: 200, 1: 50_000}))).fit_transform(frame)
    assert filled[1][frame[1].isna()].tolist() == [50_000]
    highs = pd.Series({"income": 50_000, "age": 200})
    filled = sr.LowRankImputer(bounds=(None, highs)).fit_transform(frame.to_numpy())
    assert filled[frame[1].isna(), 0].tolist() == [50_000]


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((None, {"wage": 1}), "bounds names column 'wage', but the table has 'income', 'age'"),
        ({"age": 30}, r"the bounds of column 'age' must be \(low, high\)"),
    ],
)
def test_bad_bounds_by_name_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        sr.LowRankImputer(bounds=bounds).fit(people())
