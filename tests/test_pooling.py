"""Rubin's rules, against figures from R's mice and against closed forms."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import spectrank as sr

ESTIMATES, VARIANCES = [1.2, 0.9, 1.5, 1.1, 1.4], [0.04, 0.05, 0.045, 0.06, 0.052]


def figures(pooled):
    return [pooled.estimate, pooled.std_error, pooled.df, pooled.missing_information]


@pytest.mark.parametrize(
    ("df", "from_mice"),
    [
        (27, [1.22, 0.34322004603461, 5.58925267990612, 0.678291569968164]),
        (None, [1.22, 0.34322004603461, 11.8641975308642, 0.637069981781159]),
    ],
)
def test_it_agrees_with_mice(df, from_mice):
    assert_allclose(figures(sr.pool(ESTIMATES, VARIANCES, df)), from_mice, rtol=1e-10)


def test_with_no_gaps_the_interval_is_the_usual_one():
    pooled = sr.pool([2.0, 2.0], [0.25, 0.25], allow_repeats=True)
    assert_allclose(pooled.interval(0.9), stats.norm.interval(0.9, 2, 0.5))
    assert (pooled.p_value, pooled.missing_information) == (pytest.approx(2 * stats.norm.sf(4)), 0)


@given(st.integers(0, 999), st.integers(2, 9), st.integers(1, 4))
def test_parameters_pool_one_by_one_in_any_form(seed, m, k):
    rng, names = np.random.default_rng(seed), list("abcd")[:k]
    estimates, variances = rng.standard_normal((m, k)), rng.exponential(size=(m, k))
    alone = [figures(sr.pool(estimates[:, j], variances[:, j], 12)) for j in range(k)]
    results = [
        SimpleNamespace(params=pd.Series(q, names), bse=pd.Series(u**0.5, names), df_resid=12)
        for q, u in zip(estimates, variances, strict=True)
    ]
    for pooled in sr.pool(estimates, variances[..., None] * np.eye(k), 12), sr.pool(results):
        assert_allclose(figures(pooled), np.transpose(alone))
    assert list(pooled.interval()[0].index) == names


def regressions(kind=sm.OLS, **options):
    """Of 300 rows, whose first 15 outcomes are drawn anew each time."""
    rng = np.random.default_rng(0)
    design = sm.add_constant(rng.normal(size=(300, 1)))
    y = design[:, 1] + rng.normal(size=300)
    draws = design[:15, 1] + rng.normal(size=(20, 15))
    return [kind(np.append(drawn, y[15:]), design).fit(**options) for drawn in draws]


@pytest.mark.parametrize("use_t", [True, False])
@pytest.mark.parametrize("kind", [sm.OLS, sm.GLM])
def test_clustered_errors_have_one_degree_of_freedom_fewer_than_the_clusters(kind, use_t):
    clusters = {"groups": np.arange(300) % 6}
    fits = regressions(kind, cov_type="cluster", cov_kwds=clusters, use_t=use_t)
    numbers = [fit.params for fit in fits], [fit.bse**2 for fit in fits]
    assert_allclose(figures(sr.pool(fits)), figures(sr.pool(*numbers, df=5)))
    assert (sr.pool(fits).df < 5).all()
    assert_allclose(sr.pool(fits, df=40).df, sr.pool(*numbers, df=40).df)


def test_errors_that_are_only_robust_keep_the_residual_degrees_of_freedom():
    fits = regressions(cov_type="HC1")
    assert_allclose(sr.pool(fits).df, sr.pool(fits, df=298).df)


def test_draws_that_were_asked_for_one_at_a_time_are_refused():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, 1)) + rng.normal(size=(40, 3))
    table[:8, 1] = np.nan
    imputer = sr.LowRankImputer(sr.Trace(1)).fit(table)

    def pooled(copies):
        return sr.pool([sm.OLS(copy[:, 0], copy[:, 1:]).fit() for copy in copies])

    with pytest.raises(ValueError, match=r"copies of one imputation.*sample\(X, n=5\).*no gap"):
        pooled([imputer.sample(table, 1)[0] for _ in range(5)])
    with pytest.raises(ValueError, match=r"repeat the first 5.*sample\(X, n=10\)"):
        pooled([copy for _ in range(2) for copy in imputer.sample(table, 5)])
    assert pooled(imputer.sample(table, 5)).missing_information[0] > 0.06


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_copies_are_told_from_draws_in_any_unit_and_despite_rounding(unit):
    variances = np.full(5, 0.04 * unit**2)
    with pytest.raises(ValueError, match="all 5 analyses are the same"):
        sr.pool(unit * (1 + 1e-13 * np.array(ESTIMATES)), variances)
    far = sr.pool(unit * (1e9 + np.array(ESTIMATES)), variances)
    assert far.std_error == pytest.approx(unit * (0.04 + 1.2 * 0.057) ** 0.5, rel=1e-5, abs=0)


def test_a_parameter_that_no_gap_touches_may_stand_beside_others():
    pooled = sr.pool(np.column_stack([ESTIMATES, [3] * 5]), np.full((5, 2), 0.25))
    assert (pooled.estimate[1], pooled.std_error[1], pooled.missing_information[1]) == (3, 0.5, 0)


@pytest.mark.parametrize("draws", ["0101", "0000000001", "01101001110100010110", "012012"])
def test_a_gap_with_few_possible_values_may_give_ties(draws):
    estimates = list(map(int, draws))
    assert sr.pool(estimates, [1] * len(draws)).estimate == pytest.approx(np.mean(estimates))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1.0], [1.0]), "at least 2 imputations"),
        (([1, 2], [1, -1]), r"variances\[1\] is negative"),
        (([1, np.nan], [1, 1]), r"estimates\[1\]"),
        (([1, 2], [1, 1, 1]), "variances has shape"),
        (([1, 2],), "pass the estimates' variances"),
        (([1, 2], [1, 1], 0), "df must be above 0"),
        (([pd.Series({"a": 1}), pd.Series({"b": 1})], [[1], [1]]), r"estimates\[1\] has the para"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        sr.pool(*arguments)


def fits_of_waves(m):
    k = np.arange(1, 41)
    design = pd.DataFrame({"one": 1.0, "a": np.sin(k), "b": np.cos(2 * k), "c": np.sin(k * k)})
    y = 0.4 * design.a + 0.3 * design.b + np.cos(3 * k * k)
    return [sm.OLS(y + (k <= 12) * np.sin(i * k), design).fit() for i in range(1, m + 1)]


@pytest.mark.parametrize(
    ("m", "df", "from_mice"),
    [
        (5, None, [1.8180364609464, 11.5555777843907, 0.205836234748774]),
        (20, None, [1.5697205217896, 31.6372305128696, 0.223882496098746]),
        (5, np.inf, [1.8180364609464, 25.8673372013984, 0.182483031691748]),
        (20, np.inf, [1.5697205217896, 884.253940224441, 0.20868266200266]),
        (3, np.inf, [1.98529039754625, 17.0419935465952, 0.167857129656103]),
    ],
)
def test_a_joint_test_agrees_with_d1_in_mice(m, df, from_mice):
    pooled = sr.pool(fits_of_waves(m), df=df)
    statistic, (count, denominator), p_value = pooled.test(["a", "b"])
    assert count == 2
    assert_allclose([statistic, denominator, p_value], from_mice, rtol=1e-8)
    assert pooled.test([2, 1]).statistic == pytest.approx(statistic)


def test_with_no_gaps_a_joint_test_is_the_usual_one():
    fit = fits_of_waves(1)[0]
    pooled = sr.pool([fit, fit], allow_repeats=True)
    usual = fit.f_test("a = 0, b = 0")
    assert pooled.test(["a", "b"]).p_value == pytest.approx(float(usual.pvalue))
    assert_allclose(pooled.covariance, fit.cov_params())


def test_it_prints_and_sums_up_as_a_table():
    fits = fits_of_waves(5)
    pooled = sr.pool(fits)
    summary = pooled.summary()
    heads = ["estimate", "std_error", "df", "p_value", "low", "high", "missing_information"]
    assert list(summary) == str(pooled).splitlines()[1].split() == heads
    assert summary.high.equals(pooled.interval()[1].rename("high"))
    assert str(pooled).splitlines()[3].split() == ["a", *(f"{x:.4g}" for x in summary.loc["a"])]
    between = pd.DataFrame([fit.params for fit in fits]).cov()
    assert_allclose(pooled.covariance, sum(fit.cov_params() for fit in fits) / 5 + 1.2 * between)
    assert sr.pool(ESTIMATES, VARIANCES).summary().estimate.tolist() == pytest.approx([1.22])


def test_a_joint_test_needs_covariances_and_known_names():
    fits = fits_of_waves(5)
    plain = sr.pool([fit.params for fit in fits], [fit.bse**2 for fit in fits], 36)
    assert plain.test("a").p_value == pytest.approx(sr.pool(fits).test("a").p_value)
    with pytest.raises(ValueError, match="only their variances"):
        plain.test(["a", "b"])
    with pytest.raises(ValueError, match="got \\['d'\\]"):
        plain.test(["a", "d"])
