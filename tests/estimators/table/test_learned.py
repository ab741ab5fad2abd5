import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from referees import gappy_table, rmse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine

import spectrank as sr

TABLE, _ = gappy_table()
GAPS = np.isnan(TABLE)


def hidden(whole, share=0.2):
    gaps = np.random.default_rng(0).random(whole.shape) < share
    return np.where(gaps, np.nan, whole), gaps


@pytest.fixture(scope="module")
def gaussian():
    """A table, its gaps, the truth, and the gaps' true conditional means and variances."""
    rng = np.random.default_rng(1)
    covariance = 0.85 ** np.abs(np.subtract.outer(range(8), range(8)))
    whole = rng.multivariate_normal(np.zeros(8), covariance, 2500)
    table, gaps = hidden(whole, 0.25)
    means, variances = np.empty((2, *whole.shape))
    for at, seen in enumerate(~gaps):
        gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        means[at], variances[at] = (
            gain @ whole[at, seen],
            np.diag(covariance - gain @ covariance[seen]),
        )
    return table, gaps, whole, means, variances


@pytest.fixture(scope="module")
def fitted(gaussian):
    return sr.LowRankImputer().fit(gaussian[0])


def test_fills_and_widths_are_near_the_true_conditional_ones(gaussian, fitted):
    table, gaps, _, means, variances = gaussian
    assert rmse(fitted.transform(table)[gaps], means[gaps]) < 0.05
    low, high = fitted.transform_interval(table)
    assert rmse((high - low)[gaps] / (2 * 1.645 * np.sqrt(variances[gaps])), 1) < 0.08
    assert fitted.validation_rmse_ == pytest.approx(np.sqrt(variances[gaps].mean()), rel=0.12)


@pytest.mark.parametrize("penalty", ["auto", "trace", sr.Trace(8), "hypentropy"], ids=str)
def test_intervals_cover_and_widen_where_a_row_is_thin(gaussian, penalty):
    table, gaps, whole = gaussian[:3]
    imputer = sr.LowRankImputer(penalty).fit(table)
    for level in (0.5, 0.9):
        low, high = imputer.transform_interval(table, level)
        assert ((low <= whole) & (whole <= high))[gaps].mean() == pytest.approx(level, abs=0.04)
        assert_array_equal([low[~gaps], high[~gaps]], [table[~gaps]] * 2)
    low, high = imputer.transform_interval([[np.nan, *[0.1] * 7], [*[np.nan] * 7, 0.1]])
    assert (high - low)[0, 0] < (high - low)[1, 0]


def test_samples_have_the_conditional_spread_and_correlation(fitted):
    row = np.array([[np.nan, np.nan, 1, 1, 1, 1, 1, 1]])
    draws = fitted.sample(row, 4000)
    assert draws.shape == (4000, 1, 8)
    assert (draws[:, 0, 2:] == 1).all()
    assert_allclose(draws.mean(axis=0), fitted.transform(row), atol=0.05)
    r = 0.85
    expected = [[1 - r**4, r - r**3], [r - r**3, 1 - r**2]]
    assert_allclose(np.cov(draws[:, 0, :2].T), expected, atol=0.06)
    assert_array_equal(fitted.sample(row, 2), fitted.sample(row, 2))
    assert (fitted.sample(row, 2, random_state=1) != fitted.sample(row, 2)).any()


@pytest.mark.parametrize("options", [{}, {"max_rank": 2}, {"penalty": "trace"}], ids=str)
def test_frames_bounds_units_and_saving(options, tmp_path):
    frame = pd.DataFrame(TABLE, index=range(5, 65)).add_prefix("x").assign(note="text")
    least, most = np.nanquantile(TABLE, [0.2, 0.8], axis=0)
    imputer = sr.LowRankImputer(bounds=([*least, None], [*most, None]), **options).fit(frame)
    answers = [*imputer.transform_interval(frame), *imputer.sample(frame, 3)]
    sr.save(imputer, tmp_path / "model")
    loaded = sr.load(tmp_path / "model")
    again = [*loaded.transform_interval(frame), *loaded.sample(frame, 3)]
    scaled = sr.LowRankImputer(bounds=(least * 1e9, most * 1e9), **options).fit(TABLE * 1e9)
    expected = [answer.drop(columns="note") * 1e9 for answer in answers[:2]]
    assert_allclose(scaled.transform_interval(TABLE * 1e9), expected, rtol=1e-5)
    for answer, reloaded in zip(answers, again, strict=True):
        pd.testing.assert_frame_equal(answer, reloaded, check_exact=True)
        numbers = answer.drop(columns="note").to_numpy()
        assert ((least <= numbers) & (numbers <= most))[GAPS].all()


@pytest.mark.parametrize(("load", "best_peer"), [(load_wine, 0.759), (load_diabetes, 0.715)])
def test_real_tables_beat_the_best_peer(load, best_peer):
    whole = load().data
    table, gaps = hidden(whole)
    misses = (sr.LowRankImputer().fit_transform(table) - whole) / np.nanstd(table, axis=0)
    assert rmse(misses[gaps], 0) < best_peer


def test_clusters_get_a_mixture():
    rng = np.random.default_rng(0)
    x, sign = rng.standard_normal(600), rng.choice([-1, 1], 600)
    whole = np.column_stack([sign, sign, x, x, sign * x]) + 0.05 * rng.standard_normal((600, 5))
    table, imputer = whole.copy(), sr.LowRankImputer()
    table[:100, 4] = np.nan
    assert rmse(imputer.fit_transform(table)[:100, 4], whole[:100, 4]) < 0.2  # A Gaussian gives 1.
    assert next(iter(imputer.member_weights())).startswith("a mixture")


def test_many_columns_get_factors():
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((40, 3)) @ rng.standard_normal((3, 1200))
    (table, gaps), imputer = (
        hidden(truth + 0.3 * rng.standard_normal(truth.shape)),
        sr.LowRankImputer(),
    )
    assert rmse(imputer.fit_transform(table)[gaps], truth[gaps]) < 0.15
    assert (imputer.member_weights(), imputer.rank_) == ({"a factor model of rank 3": 1}, 3)


def test_exact_table_is_recovered_despite_rows_too_thin_to_know():
    rng = np.random.default_rng(1)
    whole = rng.standard_normal((1500, 3)) @ rng.standard_normal((3, 12))
    assert rmse(sr.LowRankImputer().fit_transform(hidden(whole)[0]), whole) < 1e-4


def test_fills_stay_on_a_scale_unless_the_row_leaves_it():
    x = np.tile(np.arange(1.0, 6), 20)
    imputer = sr.LowRankImputer().fit(np.column_stack([x, x, 2 * x]))
    assert_allclose(imputer.transform([[5, np.nan, 10], [7, np.nan, 14]])[:, 1], [5, 7], rtol=1e-3)
    assert imputer.sample([[5, np.nan, np.nan]], 50).max() <= 10


def test_gaps_that_the_data_cannot_reach_get_the_columns_spread():
    table = np.full((120, 17), np.nan)
    table[:60, :8] = table[60:, 8:16] = TABLE
    with pytest.warns(sr.FallbackWarning):
        low, high = sr.LowRankImputer().fit(table).transform_interval(table)
    assert_allclose((low + high)[0, 8:16] / 2, np.nanmean(TABLE, axis=0))
    assert_allclose((high - low)[0, 8:16] / 2, 1.6449 * np.nanstd(TABLE, axis=0), rtol=1e-4)
    assert (high[:, 16] > low[:, 16]).all()


def test_threads_have_no_effect(gaussian, fitted):
    with sr.threads(1):
        alone = sr.LowRankImputer().fit_transform(gaussian[0])
    assert_allclose(alone, fitted.transform(gaussian[0]), atol=1e-9)


def test_bad_requests(fitted):
    row = np.ones((1, 8))
    with pytest.raises(ValueError, match=r"0\.9 for 90%; got 90"):
        fitted.transform_interval(row, 90)
    with pytest.raises(ValueError, match="n must be"):
        fitted.sample(row, 0)
    with pytest.raises(ValueError, match="row 0, column 0 is 1e"):
        fitted.transform(row * 1e200)
    with pytest.raises(ValueError, match="name a family"):
        sr.LowRankImputer(refit=True).fit(TABLE)
    with pytest.warns(sr.ConvergenceWarning, match="raise max_iter"):
        assert not sr.LowRankImputer(max_iter=1).fit(TABLE).converged_


def test_a_mixture_has_converged_only_if_its_last_step_was_within_tol():
    rng = np.random.default_rng(0)
    whole = 4 * rng.standard_normal((3, 3))[rng.integers(3, size=900)] + rng.normal(size=(900, 3))
    table = hidden(whole, 0.1)[0]
    table = table[~np.isnan(table).all(axis=1)]
    with pytest.warns(sr.ConvergenceWarning):
        before = sr.LowRankImputer(max_iter=4).fit_transform(table)
    model = sr.LowRankImputer()
    filled = model.fit_transform(table)
    move = np.mean(((filled - before) / model.scale_) ** 2)
    assert "mixture" in model.model_
    assert "factor" not in model.model_
    assert (model.converged_, model.n_iter_, model.result_.best_iter) == (True, 5, None)
    assert 0 < move < model.tol
    strict = sr.LowRankImputer(tol=move / 30)
    assert_array_equal(strict.fit_transform(table), filled)
    assert (strict.converged_, strict.result_.best_iter) == (False, 5)


def test_a_lone_typo_is_found_in_a_column_whose_tail_might_explain_it():
    table = load_breast_cancer().data[:, 10:20]
    table[469, 6] *= 1000
    assert sr.LowRankImputer().fit(table).outliers_.tolist() == [[469, 6]]
