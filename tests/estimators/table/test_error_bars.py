"""Intervals and imputations where gaps are not scattered, against what generated the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import spectrank as sr
from spectrank.selection import Calibration


def derived_pair(rows):
    rng = np.random.default_rng(0)
    a = np.rint(rng.normal(100, 20, rows))
    return np.column_stack([a, (a / 18).round(1), rng.standard_normal(rows)])


def test_a_column_that_is_missing_with_its_copy():
    table = derived_pair(2000)
    table[::5, :2] = np.nan
    imputer = sr.LowRankImputer().fit(table)
    low, high = imputer.transform_interval(table)
    assert_allclose([low[::5, 0].mean(), high[::5, 0].mean()], [67, 133], atol=3)
    a, copy, _ = imputer.sample(table)[0, ::5].T
    assert a.std() == pytest.approx(20, rel=0.12)
    assert (a == np.rint(a)).all()
    assert np.abs(a / 18 - copy).max() < 0.25


def test_a_kind_of_gap_that_was_never_tested_keeps_the_models_variance():
    imputer = sr.LowRankImputer().fit(derived_pair(1000))
    low, high = imputer.transform_interval([[np.nan, np.nan, 0]])
    assert high[0, 0] - low[0, 0] > 0.85 * 66


def test_gaps_where_the_noise_is_greatest_are_covered():
    rng = np.random.default_rng(0)
    x, other, noise = rng.standard_normal((3, 3000))
    y, gaps = x + np.exp(x / 2) * noise, rng.random(3000) < expit(1.5 * x - 1.2)
    table = np.column_stack([x, other, np.where(gaps, np.nan, y)])
    low, high = sr.LowRankImputer().fit(table).transform_interval(table)
    assert ((low[:, 2] <= y) & (y <= high[:, 2]))[gaps].mean() == pytest.approx(0.9, abs=0.04)


def test_intervals_lean_with_the_skew_and_widen_with_extrapolation():
    x = np.random.default_rng(0).standard_normal(2000)
    table = np.column_stack([x, x + np.random.default_rng(1).exponential(size=2000)])
    imputer, rows = sr.LowRankImputer().fit(table), [[0, np.nan], [15, np.nan]]
    (low, high), fills = imputer.transform_interval(rows), imputer.transform(rows)
    assert (high - fills)[0, 1] > 1.2 * (fills - low)[0, 1]
    assert (high - low)[1, 1] > 1.1 * (high - low)[0, 1]


@pytest.mark.parametrize("rows", [5, 8, 20])
def test_a_tiny_exact_table(rows):
    table = np.outer(np.arange(1.0, rows + 2), [1, 10])
    table[-1, 1] = np.nan
    assert sr.LowRankImputer().fit_transform(table)[-1, 1] == pytest.approx(
        10 * rows + 10, rel=1e-3
    )


def test_tiny_noise_gets_no_structure():
    tables = np.random.default_rng(0).standard_normal((30, 8, 3))
    models = [sr.LowRankImputer().fit(table).member_weights() for table in tables]
    assert models.count({"the column means": 1}) >= 27


def test_a_weak_effect_and_its_uncertainty_are_those_of_the_complete_cases():
    rng = np.random.default_rng(3)
    arm = np.arange(300.0) % 2
    outcome, seen = 0.4 * arm + rng.standard_normal(300), rng.random(300) > 0.4
    table = np.column_stack([arm, np.where(seen, outcome, np.nan)])
    fits = [stats.linregress(*copy.T) for copy in sr.LowRankImputer().fit(table).sample(table, 200)]
    pooled = sr.pool([fit.slope for fit in fits], [fit.stderr**2 for fit in fits])
    complete = stats.linregress(arm[seen], outcome[seen])
    assert pooled.estimate == pytest.approx(complete.slope, abs=0.025)
    assert pooled.std_error == pytest.approx(complete.stderr, rel=0.08)


def imputed(whole, **settings):
    gaps = np.random.default_rng(9).random(whole.shape) < 0.3
    gaps[:, -1] = False
    table = np.where(gaps, np.nan, whole)
    return sr.LowRankImputer(**settings).fit(table).sample(table, 5), gaps


def test_draws_keep_a_curve():
    x, noise, other = np.random.default_rng(0).standard_normal((3, 500))
    copies, _ = imputed(np.column_stack([x, x**2 / 2 + noise / 2, x + other]))
    bends = [np.polyfit(*copy[:, :2].T, 2)[0] for copy in copies]
    assert np.mean(bends) == pytest.approx(0.5, abs=0.07)


def test_draws_keep_skew_and_clusters():
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((600, 3))
    whole = np.column_stack([np.exp(normal[:, 0]), normal[:, 1] + rng.choice([-5, 5], 600)])
    copies, gaps = imputed(np.column_stack([whole, normal[:, 2]]))
    for at in 0, 1:
        assert stats.ks_2samp(copies[:, gaps[:, at], at].ravel(), whole[:, at]).statistic < 0.09


@pytest.mark.parametrize("low", [0, 6])
@pytest.mark.parametrize("penalty", ["auto", "trace"])
def test_bounds_truncate_the_draws(penalty, low):
    whole = np.random.default_rng(0).standard_normal((500, 2))
    copies, gaps = imputed(whole, penalty=penalty, bounds=(low, None))
    draws = copies[:, gaps]
    assert draws.min() > low
    assert draws.mean() == pytest.approx(stats.truncnorm.mean(low, np.inf), abs=0.15)


def test_new_rows_share_each_draw_of_the_parameters():
    imputer = sr.LowRankImputer().fit(np.random.default_rng(0).standard_normal((50, 2)))
    means = imputer.sample(np.tile([0, np.nan], (2000, 1)), 100)[..., 1].mean(axis=1)
    assert means.std() == pytest.approx(imputer.scale_[1] / 50**0.5, rel=0.35)


def test_a_refit_that_is_far_worse_warns_and_widens():
    calibration = Calibration(np.ones(1), np.ones(1), np.ones(9))
    assert calibration.after_refit(1.0, 2.0) is calibration
    with pytest.warns(sr.ConvergenceWarning, match="about 50 times"):
        wider = calibration.after_refit(1e-4, 0.25)
    assert wider.half_widths(np.ones((1, 1)), 0.5) == pytest.approx(50)
