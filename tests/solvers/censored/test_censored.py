import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtr

from spectrank.solvers.censored.factors import (
    CensoredFactors,
    CensoredRows,
    fit_censored,
    independent_start,
)
from spectrank.solvers.censored.soft_limit import SoftLimit
from spectrank.solvers.numerics.truncated_normal import truncated_moments, truncated_quantiles


@pytest.mark.parametrize(
    "ends", [(-np.inf, -0.4), (-1, 2), (5, np.inf), (-np.inf, -20), (3, 3.1), (-np.inf, np.inf)]
)
def test_truncated_normal_against_scipy(ends):
    law, levels = stats.truncnorm(*ends), np.array([0.01, 0.5, 0.9])
    low, high = np.array(ends, float)[:, None]
    assert_allclose(np.ravel(truncated_moments(low, high)[:2]), law.stats(), rtol=1e-6, atol=1e-12)
    assert_allclose(truncated_quantiles(low, high, levels), law.ppf(levels), rtol=1e-8, atol=1e-12)


@given(st.floats(-1e5, 1e5), st.floats(0, 1e5))
def test_truncated_moments_stay_inside(low, width):
    mean, variance, _ = truncated_moments(np.array([low]), np.array([low + width]))
    slack = 1e-8 * (1 + abs(low))
    assert low - slack <= mean[0] <= low + width + slack
    assert 0 < variance[0] <= 1


def below(table, limit):
    ends = np.stack([np.full(table.shape, -np.inf), np.full(table.shape, limit)])
    return CensoredRows(
        table, ends, np.isnan(table), np.zeros(table.shape, bool), np.ones((len(table), 1))
    )


def test_one_column_is_scipys_censored_fit():
    values = np.random.default_rng(0).normal(size=2000)
    rows = below(np.where(values < -0.3, np.nan, values)[:, None], -0.3)
    model = fit_censored(rows, independent_start(rows), None).model
    expected = stats.norm.fit(stats.CensoredData.left_censored(values.clip(-0.3), values < -0.3))
    assert_allclose([model.means[0], model.noise[0] ** 0.5], expected, atol=0.01)


@pytest.mark.parametrize("soft", [None, SoftLimit(np.full(4, -0.2), 0.5, 0.05)])
def test_a_rows_posterior_is_that_of_simulation(soft):
    rng, loadings = (
        np.random.default_rng(0),
        np.array([[0.9, 0.1], [0.8, -0.3], [0.5, 0.6], [0.7, 0]]),
    )
    model = CensoredFactors(np.zeros(4), loadings, np.full(4, 0.3), soft)
    rows = below(np.array([[np.nan, np.nan, np.nan, 0.4]]), -0.2)
    rows = rows._replace(is_hard=rows.is_soft, is_soft=rows.is_hard) if soft else rows
    draws = rng.multivariate_normal(
        np.zeros(4), covariance := loadings @ loadings.T + 0.3 * np.eye(4), 300_000
    )
    draws = (draws + np.outer(0.4 - draws[:, 3], covariance[3] / covariance[3, 3]))[:, :3]
    weights = np.prod(0.05 + 0.95 * ndtr((-0.2 - draws) / 0.5) if soft else draws < -0.2, axis=1)
    means = np.average(draws, 0, weights)
    found = model.tilted(rows, model.posterior(rows).cavity)[:2, 0, :3]
    assert_allclose(found, [means, np.average((draws - means) ** 2, 0, weights)], atol=0.03)
