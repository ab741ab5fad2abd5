"""An autoregression's posterior against dense Gaussian conditioning, and its fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from spectrank.solvers.series import autoregression
from spectrank.solvers.series.autoregression import Autoregression
from spectrank.solvers.series.estimation import Prior, fit_autoregression
from spectrank.solvers.series.interpolation import interpolated
from spectrank.solvers.series.seasons import has_memory, seasons


def problem(seed, width, lags):
    """A model, two series with gaps, their ages, and the joint Gaussian of all their cells."""
    rng, ages = np.random.default_rng(seed), np.r_[0:9, 0:5]
    levels, size = len(lags), len(ages) * width
    slopes = 0.3 * rng.standard_normal((levels, levels, width, width))
    slopes *= np.tri(levels)[..., None, None] * (np.arange(levels) > 0)[:, None, None]
    roots = rng.standard_normal((levels, width, width))
    parts = slopes, rng.standard_normal((levels, width)), roots @ roots.mT + np.eye(width)
    model = Autoregression(np.array(lags), np.arange(1, levels + 1), *parts)
    system, noise = np.zeros((2, len(ages), width, len(ages), width))
    for t, level in enumerate(own := np.searchsorted(lags, ages, "right") - 1):
        noise[t, :, t] = model.covariances[level]
        for k in range(1, level + 1):
            system[t, :, t - lags[k]] = slopes[level, k].T
    inverse = np.linalg.inv(np.eye(size) - system.reshape(size, size))
    joint = inverse @ model.intercepts[own].ravel(), inverse @ noise.reshape(size, size) @ inverse.T
    values = rng.standard_normal((len(ages), width))
    return model, np.where(rng.random(values.shape) < 0.4, np.nan, values), ages, joint


def conditioned(joint, values, seen):
    mean, covariance = joint
    gains = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return mean + gains @ (values.ravel() - mean)[seen], covariance - gains @ covariance[seen]


@given(st.integers(0, 99), st.integers(1, 3), st.sampled_from([[0, 1], [0, 1, 2], [0, 1, 4]]))
def test_the_posterior_is_the_conditional_gaussian(seed, width, lags):
    model, values, ages, joint = problem(seed, width, lags)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(autoregression, "_ANCHOR", 0)
        means, variances = model.moments(values, ages, False)
    mean, covariance = conditioned(joint, values, ~np.isnan(values).ravel())
    assert_allclose(means.ravel(), mean, atol=1e-8)
    assert_allclose(variances.ravel(), covariance.diagonal(), atol=1e-8)


@given(st.integers(0, 99), st.integers(1, 3), st.sampled_from([[0, 1], [0, 1, 2]]))
def test_the_filter_conditions_on_the_past_alone(seed, width, lags):
    model, values, ages, joint = problem(seed, width, lags)
    found = model.moments(values, ages, True)
    for t in range(len(ages)):
        seen = ~np.isnan(values) & (np.arange(len(ages)) <= t)[:, None]
        mean, covariance = conditioned(joint, values, seen.ravel())
        expected = np.reshape([mean, covariance.diagonal()], found.shape)
        assert_allclose(found[:, t], expected[:, t], atol=1e-6)


def test_draws_have_the_joint_covariance():
    model, values, ages, joint = problem(0, 2, [0, 1, 4])
    posterior, rng = model.condition(values, ages), np.random.default_rng(0)
    draws = np.array([posterior.draws(rng).ravel() for _ in range(6000)])
    covariance = conditioned(joint, values, ~np.isnan(values).ravel())[1]
    assert_allclose(np.cov(draws.T), covariance, atol=0.08 * covariance.max())


def test_the_fit_finds_the_slopes_through_gaps():
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -1.2, 0.5], rng.standard_normal((8000, 1)), axis=0)
    values[rng.random(values.shape) < 0.3] = np.nan
    model = fit_autoregression(values, np.arange(8000), Prior([[1], [2]]), 12, 0)
    assert_allclose(model.slopes[-1].ravel(), [0, 1.2, -0.5], atol=0.04)
    assert model.covariances[-1].item() == pytest.approx(1, abs=0.08)


def test_interpolation_is_that_of_pandas_within_each_series():
    values, ages = problem(1, 3, [0, 1])[1:3]
    parts = [pd.DataFrame(x).interpolate(limit_direction="both") for x in np.split(values, [9])]
    assert_allclose(interpolated(values, ages)[0], pd.concat(parts))


@pytest.mark.parametrize(("rows", "periods"), [(48, [12]), (400, [7]), (3000, [24, 168])])
def test_seasons_are_found(rows, periods):
    rng = np.random.default_rng(0)
    values = 0.3 * rng.standard_normal((rows, 3))
    for size, period in zip((1, 0.5), periods, strict=False):
        values += size * rng.standard_normal((period, 3))[np.arange(rows) % period]
    assert seasons(values, np.arange(rows)) == periods


@pytest.mark.parametrize("seed", range(10))
def test_noise_has_no_memory_and_a_sparse_column_makes_no_season(seed):
    rng, ages = np.random.default_rng(seed), np.arange(150)
    values = rng.standard_normal((150, 4))
    values[rng.random(150) < 0.6, 0] = np.nan
    assert not has_memory(values, ages)
    assert seasons(lfilter([1], [1, -0.6], np.nan_to_num(values), axis=0) + 0 * values, ages) == []
