"""An outlier is what nothing explains: no level, no cluster, and no neighbours in time."""

import numpy as np
import pandas as pd
import pytest

import spectrank as sr

pytestmark = pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")


def accounts(large=30, factor=20, seed=0):
    """The first rows are corporate. Row 0 and the last lack their amounts."""
    rng = np.random.default_rng(seed)
    is_large = np.arange(600) < large
    amount = np.exp(rng.normal(3, 0.3, 600)) * np.where(is_large, factor, 1)
    amount[[0, -1]] = np.nan
    kind = np.where(is_large, "corporate", "retail")
    return pd.DataFrame({"kind": kind, "amount": amount, "noise": rng.normal(size=600)})


@pytest.mark.parametrize(("large", "factor"), [(30, 20), (8, 20), (30, 1000), (30, 3)])
@pytest.mark.parametrize("as_number", [False, True])
def test_a_subgroup_is_data(large, factor, as_number):
    frame = accounts(large, factor)
    if as_number:
        frame["kind"] = (frame.kind == "corporate") * 1.0
    imputer = sr.LowRankImputer()
    filled = imputer.fit_transform(frame).amount
    assert not len(imputer.outliers_)
    assert filled[0] == pytest.approx(frame.amount[:large].mean(), rel=0.2)
    assert filled[599] == pytest.approx(21, abs=0.1 * factor + 2)


def test_an_error_beyond_a_subgroup_is_still_suspect():
    frame = accounts()
    frame.loc[100, "amount"] = 2e6
    imputer = sr.LowRankImputer().fit(frame)
    assert imputer.outliers_.tolist() == [[100, 1]]
    assert imputer.transform(frame).amount[0] == pytest.approx(420, rel=0.2)


def test_a_cluster_of_like_values_is_data():
    frame = accounts().drop(columns="kind")
    imputer = sr.LowRankImputer().fit(frame)
    assert not len(imputer.outliers_)
    assert imputer.transform(frame).amount[0] == pytest.approx(frame.amount.mean(), rel=0.2)


@pytest.mark.parametrize("factor", [100, 1000])
def test_values_in_another_unit_are_errors_if_nothing_picks_them_out(factor):
    imputer = sr.LowRankImputer().fit(accounts(30, factor).drop(columns="kind"))
    assert sorted(imputer.outliers_.tolist()) == [[row, 0] for row in range(1, 30)]


def test_scattered_errors_in_one_column_are_no_cluster():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 6))
    table[:30, 0] += rng.choice([-1, 1], 30) * np.geomspace(3, 100, 30)
    assert sorted(sr.LowRankImputer().fit(table).outliers_.tolist()) == [[k, 0] for k in range(30)]


@pytest.mark.parametrize("seed", [1, 3])
def test_plain_values_are_no_suspects_where_the_model_is_wrong(seed):
    """A product of two columns is almost, but not quite, linear in them."""
    rng = np.random.default_rng(seed)
    male, school, z = rng.random(300) < 0.85, rng.choice([8, 12, 14, 16], 300), rng.normal(size=300)
    table = np.column_stack([male, school, male * school, school - 14, *rng.normal(z, 1, (2, 300))])
    imputer = sr.LowRankImputer().fit(np.where(rng.random(table.shape) < 0.2, np.nan, table))
    assert not len(imputer.outliers_)


def readings(memory, event=(300, 320, np.nan, 305, 290), rows=400):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(0, 0.2, (rows, 2))).ewm(alpha=1 - memory).mean()
    frame = (5 + noise.add_prefix("x")).set_axis(pd.date_range("2024", periods=rows, freq="h"))
    frame.iloc[100 : 100 + len(event), 0] = event
    frame.iloc[50, 0] = np.nan
    return frame


@pytest.mark.parametrize("memory", [0, 0.8])
def test_an_event_in_time_is_data(memory):
    frame = readings(memory).sample(frac=1, random_state=0)
    imputer = sr.TimeSeriesImputer().fit(frame)
    answers = (
        imputer.transform(frame),
        *imputer.transform_interval(frame),
        *imputer.sample(frame, 9),
    )
    fill, low, high, *draws = (each.sort_index().x0.to_numpy()[[102, 50]] for each in answers)
    assert not len(imputer.outliers_)
    assert fill == pytest.approx([312.5, 5], rel=0.06)
    assert 250 < low[0] < 305 < 320 < high[0] < 370
    assert high[1] - low[1] < 1
    assert 2 < np.std(draws, axis=0)[0] < 40
    assert np.mean(draws, axis=0)[0] == pytest.approx(312, abs=20)


def test_a_lone_spike_beside_an_event_is_still_suspect():
    frame = readings(0.8)
    frame.iloc[200:202, 0] = 310, np.nan
    imputer = sr.TimeSeriesImputer().fit(frame)
    assert imputer.outliers_.tolist() == [[200, 0]]
    assert imputer.transform(frame).x0.to_numpy()[[102, 201]] == pytest.approx([312, 5], rel=0.06)


def test_a_causal_fill_carries_an_event_on_and_ignores_what_follows():
    fills = [
        sr.TimeSeriesImputer(causal=True).fit(readings(0.8)).transform(readings(0.8, event)).x0
        for event in [(300, 320, np.nan, 305, 290), (300, 320, np.nan, 5, 5)]
    ]
    assert fills[0].iloc[102] == fills[1].iloc[102] == pytest.approx(320)


def test_an_event_is_found_where_time_runs_across():
    rng = np.random.default_rng(0)
    table = 5 + np.cumsum(rng.normal(0, 0.05, (60, 30)), axis=1)
    table[7, 10:15] = 300, 320, np.nan, 305, 290
    imputer = sr.TimeSeriesImputer(time={k: k for k in range(30)})
    assert imputer.fit_transform(table)[7, 12] == pytest.approx(312.5, abs=1)
    assert not len(imputer.outliers_)
