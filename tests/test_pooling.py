"""Rubin's rules, against figures from R's mice and against closed forms."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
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
    pooled = sr.pool([2.0, 2.0], [0.25, 0.25])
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
