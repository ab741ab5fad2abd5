"""What `TimeSeriesImputer` fills, and how sure it is."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from series import error, framed, sensors
from sklearn.utils import estimator_checks

import spectrank as sr

GAPPY, WHOLE = sensors()


@pytest.fixture(scope="module")
def fitted():
    return sr.TimeSeriesImputer().fit(GAPPY)


def interpolated(gappy):
    return pd.DataFrame(gappy).interpolate(limit_direction="both").to_numpy()


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@estimator_checks.parametrize_with_checks([sr.TimeSeriesImputer()])
@pytest.mark.usefixtures("one_fold")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_beats_interpolation_and_changes_nothing_else(fitted):
    given = GAPPY.copy()
    filled, seen = fitted.transform(given), ~np.isnan(GAPPY)
    assert error(filled, GAPPY, WHOLE) < 0.9 * error(interpolated(GAPPY), GAPPY, WHOLE)
    assert_array_equal(filled[seen], GAPPY[seen])
    assert_array_equal(given, GAPPY)
    assert fitted.uses_time_
    assert "autoregression" in fitted.model_


def test_one_series_follows_its_season():
    rng, curve = np.random.default_rng(0), 20 + 5 * np.sin(np.arange(480) * np.pi / 24)
    values = curve + 0.2 * rng.standard_normal(480)
    values[[3, 50, 51, 52, 130, 200, 201, 333, 400, 401, 479]] = np.nan
    imputer = sr.TimeSeriesImputer()
    assert (
        np.abs(imputer.fit_transform(values[:, None])[:, 0] - curve)[np.isnan(values)].max() < 0.7
    )
    assert imputer.seasons_ == [48]


def test_blank_rows_follow_their_neighbours_and_intervals_widen_inside():
    gappy = WHOLE.copy()
    gappy[100:106] = gappy[200:215] = np.nan
    imputer = sr.TimeSeriesImputer().fit(gappy)
    assert error(imputer.transform(gappy)[:150], gappy[:150], WHOLE[:150]) < 0.5
    low, high = imputer.transform_interval(gappy)
    widths = (high - low)[200:215]
    assert (widths[7] > 2 * np.maximum(widths[0], widths[-1])).all()


def test_a_trend_goes_on_past_either_end():
    whole = np.arange(120.0)[:, None] + np.random.default_rng(0).normal(0, 0.2, (120, 1))
    gappy = whole.copy()
    gappy[:4] = gappy[-4:] = np.nan
    assert_allclose(sr.TimeSeriesImputer().fit_transform(gappy), whole, atol=1.5)


def test_intervals_cover():
    gappy, whole = sensors(3000, 4)
    low, high = sr.TimeSeriesImputer().fit(gappy).transform_interval(gappy)
    assert np.mean(((low <= whole) & (whole <= high))[np.isnan(gappy)]) == pytest.approx(
        0.9, abs=0.03
    )


def test_draws_are_paths(fitted):
    gappy = GAPPY.copy()
    gappy[100:112] = np.nan
    draws, (low, high) = fitted.sample(gappy, 200), fitted.transform_interval(gappy)
    assert np.corrcoef(draws[:, 105, 0], draws[:, 106, 0])[0, 1] > 0.8
    assert np.mean(((low <= draws) & (draws <= high))[:, 100:112]) == pytest.approx(0.9, abs=0.05)


def test_shuffled_rows_get_the_row_by_row_answer():
    shuffled, imputer = np.random.default_rng(0).permutation(GAPPY[:120]), sr.TimeSeriesImputer()
    assert_array_equal(imputer.fit_transform(shuffled), sr.LowRankImputer().fit_transform(shuffled))
    assert not imputer.uses_time_


def test_an_exact_relation_between_columns_is_not_lost():
    rng = np.random.default_rng(0)
    whole = np.column_stack([WHOLE[:, 0], x := rng.standard_normal(300), np.abs(x)])
    gappy = np.where(rng.random(whole.shape) < [0.1, 0, 0.2], np.nan, whole)
    errors = (sr.TimeSeriesImputer().fit_transform(gappy) - whole) / whole.std(axis=0)
    assert np.sqrt(np.mean(errors**2, axis=0, where=np.isnan(gappy) | [0, 1, 0] > 0)).max() < 0.25


def test_many_columns_take_dynamic_factors():
    rng = np.random.default_rng(0)
    whole = WHOLE @ rng.standard_normal((3, 120)) + 0.3 * rng.standard_normal((300, 120))
    gappy = np.where(np.repeat(rng.random((100, 1)) < 0.15, 3, axis=0), np.nan, whole)
    imputer = sr.TimeSeriesImputer()
    assert error(imputer.fit_transform(gappy), gappy, whole) < 0.9 * error(
        interpolated(gappy), gappy, whole
    )
    assert "3 dynamic factors" in imputer.model_
    assert_array_equal(
        pickle.loads(pickle.dumps(imputer)).transform(gappy), imputer.transform(gappy)
    )


def test_a_causal_fill_ignores_the_future():
    imputer, other = sr.TimeSeriesImputer(causal=True).fit(GAPPY), GAPPY.copy()
    other[150:] = GAPPY[:150]
    for method in imputer.transform, lambda x: imputer.transform_interval(x)[1]:
        assert_allclose(method(other)[:150], method(GAPPY)[:150], atol=1e-10)
    carried = pd.DataFrame(GAPPY).ffill()
    assert error(imputer.transform(GAPPY), GAPPY, WHOLE) < 0.8 * error(carried, GAPPY, WHOLE)


def test_a_later_stretch_goes_on_from_the_fit():
    frame = framed(GAPPY)
    frame.iloc[250:252] = np.nan
    imputer = sr.TimeSeriesImputer().fit(frame[:250])
    assert_allclose(imputer.transform(frame[250:]), imputer.transform(frame)[250:], atol=0.02)


def test_bounds_categories_and_sums_hold():
    frame = framed(parts := np.exp(WHOLE[:, :2] / 2)).assign(total=parts.sum(axis=1))
    frame["side"] = np.where(WHOLE[:, 0] > 0, "up", "down")
    gappy = frame.mask(np.isnan(GAPPY)[:, [0, 1, 2, 1]])
    imputer = sr.TimeSeriesImputer(fill_categories=True, bounds=(0, None)).fit(gappy)
    for table in imputer.transform(gappy), imputer.sample(gappy)[0]:
        assert_allclose(table.s0 + table.s1, table.total, rtol=1e-6)
        assert (table.iloc[:, :3] > 0).all(axis=None)
        assert np.mean(table.side == frame.side) > 0.97


def test_a_typo_is_named_and_does_not_spread():
    gappy = GAPPY.copy()
    gappy[100], gappy[101, 0] = [9999, *WHOLE[100, 1:]], np.nan
    imputer = sr.TimeSeriesImputer()
    assert imputer.fit_transform(gappy)[100:102, 0] == pytest.approx([9999, WHOLE[101, 0]], abs=0.5)
    assert imputer.outliers_.tolist() == [[100, 0]]


def test_threads_change_nothing(fitted):
    with sr.threads(1):
        assert_array_equal(sr.TimeSeriesImputer().fit_transform(GAPPY), fitted.transform(GAPPY))


def test_it_is_saved_whole(tmp_path):
    frame = framed(np.exp(GAPPY)).assign(site=np.repeat(["a", "b"], 150))
    imputer = sr.TimeSeriesImputer(group="site").fit(frame[:280])
    sr.save(imputer, tmp_path / "model")
    twin = sr.load(tmp_path / "model")
    assert (twin.model_, twin.step_, twin.group) == (imputer.model_, "1 hour", "site")
    pd.testing.assert_frame_equal(twin.transform(frame[280:]), imputer.transform(frame[280:]))
    pd.testing.assert_frame_equal(twin.sample(frame)[0], imputer.sample(frame)[0])


def test_saved_lags_that_would_read_out_of_bounds_are_refused(fitted, tmp_path):
    sr.save(fitted, path := tmp_path / "model.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    lags = fitted.dynamics_.series[0].dynamics.lags
    np.savez(path, **{k: x[::-1] if np.array_equal(x, lags) else x for k, x in arrays.items()})
    with pytest.raises(ValueError, match="lags must ascend"):
        sr.load(path)


def test_the_report_tests_runs_and_shows_the_real_fills(tmp_path):
    frame = (
        framed(GAPPY[:150]).rename(columns={"s0": "<b>$x^$"}).assign(site=np.repeat([*"ab"], 75))
    )
    imputer = sr.TimeSeriesImputer(group="site").fit(frame)
    test = sr.assess(imputer, frame)
    assert (test.hidden_on, len(test.stretches)) == ("runs", 6)
    assert test.error_ratio < 0.4
    assert_array_equal(test.stretches[-1].values[1], imputer.transform(frame).s2[75:])
    sr.write_report(imputer, tmp_path / "page.html", test)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "The values and fills of &lt;b&gt;$x^$, a" in page
    assert "from the times around it" in page


def test_draws_vary_the_parameters_that_distant_gaps_share():
    whole = lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal(100))[:, None]
    gappy = np.vstack([whole[:60], np.full((200, 1), np.nan), whole[60:]])
    draws = sr.TimeSeriesImputer().fit(gappy).sample(gappy, 400)[..., 0]
    # Under known parameters, the two halves of so long a gap would be all but independent.
    halves = draws[:, 70:140].mean(axis=1), draws[:, 180:250].mean(axis=1)
    assert 0.2 < np.corrcoef(halves)[0, 1] < 0.8


@pytest.mark.parametrize("causal", [False, True])
def test_a_category_follows_its_neighbours_in_time(causal):
    rng = np.random.default_rng(0)
    modes = np.array(["idle", "run", "stop"])[np.cumsum(rng.random(300) < 0.05) % 3]
    shifts = np.array(["early", "late", "night"])[np.arange(300) % 3]
    whole = framed(WHOLE[:, :1]).assign(mode=modes, shift=shifts, coin=rng.choice([*"HT"], 300))
    gaps = np.isnan(GAPPY[:, 1])
    gappy = whole.mask(np.outer(gaps, [False, True, True, True]))
    imputer = sr.TimeSeriesImputer(causal=causal).fit(gappy)
    right = (imputer.transform(gappy) == whole)[gaps].mean()
    assert right["mode"] > 0.85
    assert right["shift"] == 1
    assert [bool(chain) for chain in imputer.fitted_.model.chains] == [True, True, False]
    drawn = imputer.sample(gappy)[0]["mode"].to_numpy()
    assert np.sum(drawn[1:] != drawn[:-1]) < 1.5 * np.sum(modes[1:] != modes[:-1])


def test_a_typo_does_not_hide_that_one_column_follows_its_past():
    gappy = GAPPY[:, :1].copy()
    gappy[100] = 9999
    assert sr.TimeSeriesImputer().fit(gappy).uses_time_
