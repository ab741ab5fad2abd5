"""Many sensors that move together, with bursts of noise and levels that drift."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from series import error

import spectrank as sr
from spectrank.models.time.dynamics import Drifting
from spectrank.solvers.series.estimation import Prior, fit_autoregression


def network(rows, width, drift):
    """Sensors with runs of gaps, and then complete. The first is off by `drift`, up then down."""
    rng = np.random.default_rng(0)
    near = np.exp(-(np.subtract.outer(range(width), range(width)) ** 2) / 4)
    bursts = np.repeat(rng.lognormal(0, 0.8, (rows // 10, 1)), 10, axis=0)
    shocks = rng.standard_normal((rows, width)) @ near + 0.3 * rng.standard_normal((rows, width))
    whole = lfilter([0.2], [1, -0.8], bursts * shocks, axis=0)
    whole[:, 0] += drift * np.sign(np.arange(rows) - rows / 2)
    gaps = np.repeat(rng.random((rows // 10, width)) < 0.15, 10, axis=0)
    return np.where(gaps, np.nan, whole), whole


def test_student_noise_finds_the_slope_under_bursts_and_widens_in_them():
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(3000) % 300 < 30, 10, 1)[:, None]
    values = lfilter([1], [1, -0.7], sizes * rng.standard_normal((3000, 6)), axis=0)
    values[gaps := rng.random(values.shape) < 0.1] = np.nan
    ages = np.arange(3000)
    model = fit_autoregression(values, ages, Prior([[1]], degrees_of_freedom=3), 6, 0)
    assert_allclose(model.slopes[-1, 1], 0.7 * np.eye(6), atol=0.05)
    deviations = np.sqrt(model.moments(values, ages, False)[1])
    ratio = np.median(deviations[gaps & (sizes > 1)]) / np.median(deviations[gaps & (sizes == 1)])
    assert 5 < ratio < 12


@pytest.mark.parametrize("causal", [False, True])
def test_a_drift_follows_its_sensor_within_its_own_series(causal):
    gappy = network(1200, 8, 1)[0]
    ages = np.arange(1200) % 600
    model = Drifting.around(fit_autoregression(gappy, ages, Prior([[1]]), 3, 0), gappy, ages)
    drifts = model.drifts(gappy, ages, causal)
    assert drifts[200:600, 0].max() < -0.3 < 0.3 < drifts[800:, 0].min()
    seen = 400 if causal else 600
    assert_allclose(model.drifts(gappy[:seen], ages[:seen], causal), drifts[:seen], atol=1e-9)


def test_a_wide_network_is_modelled_jointly(tmp_path):
    gappy, whole = network(1000, 30, 1)
    imputer = sr.TimeSeriesImputer().fit(gappy)
    weights = imputer.member_weights()
    assert "Student autoregression" in max(weights, key=weights.get)
    filled = imputer.transform(gappy)
    by_row = sr.LowRankImputer().fit_transform(gappy)
    assert error(filled, gappy, whole) < 0.95 * error(by_row, gappy, whole)
    low, high = imputer.transform_interval(gappy)
    assert 0.85 < np.mean(((low <= whole) & (whole <= high))[np.isnan(gappy)]) < 0.95
    sr.save(imputer, tmp_path / "network.npz")
    assert_allclose(sr.load(tmp_path / "network.npz").transform(gappy), filled)
