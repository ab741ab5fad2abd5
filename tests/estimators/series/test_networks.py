"""Many sensors that move together, with bursts of noise and levels that drift."""

import numpy as np
import pandas as pd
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


def related_sensors():
    rng = np.random.default_rng(0)
    weather = pd.Series(rng.standard_normal(1500)).ewm(alpha=0.1).mean().to_numpy()
    return 20 + 10 * weather[:, None] + rng.normal(0, 0.3, (1500, 3))


@pytest.mark.parametrize("value", [None, 0], ids=["at its last value", "at zero"])
def test_a_stuck_sensor_is_suspect_and_left_out(value):
    whole = related_sensors()
    table = whole.round(1)
    table[500:836, 1] = table[500, 1] if value is None else value
    table[[600, 601, 1000], 1] = table[700:710, 0] = np.nan
    imputer = sr.TimeSeriesImputer()
    filled = imputer.fit_transform(table)
    assert np.abs(filled - whole)[np.isnan(table)].max() < 1.2
    assert filled[700, 1] == table[700, 1]
    suspects = set(map(tuple, imputer.outliers_.tolist()))
    assert {(row, 1) for row in range(500, 836) if row not in (600, 601)} <= suspects
    assert len(suspects) < 340


@pytest.mark.parametrize("kind", ["unrelated", "all still", "a total", "down to a floor"])
def test_a_long_run_may_be_data(kind):
    table = related_sensors()
    if kind == "unrelated":
        table[:, 1] = table[::-1, 1]
    elif kind == "a total":
        table = np.maximum(table - 10, 0).cumsum(axis=0)
    run = table[500:600, :] if kind == "all still" else table[500:600, 1]
    run[:] = table[:, 1].min() if kind == "down to a floor" else run[0]
    table[1000, 1] = np.nan
    assert (550, 1) not in map(tuple, sr.TimeSeriesImputer().fit(table).outliers_.tolist())
