"""Running totals, zeros that follow the clock, and the runs of gaps that are left."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from series import framed, sensors

import spectrank as sr
from spectrank.rules.in_time import ClockZeros, RunningTotals
from spectrank.tables.time.clock import Clock, Stamps
from spectrank.tables.time.runs import RunLengths
from spectrank.tables.time.timeline import Timeline


def doses():
    """Totals by region and day, in regions of very different sizes. Most report rarely."""
    rng = np.random.default_rng(0)
    totals = rng.poisson([[0.5], [3], [400], [9000]], (4, 60)).cumsum(axis=1) + 200.0
    totals[1:][rng.random((3, 60)) < 0.5] = np.nan
    return totals


def in_long_form(totals):
    regions, days = np.indices(totals.shape).reshape(2, -1)
    return pd.DataFrame({"region": regions, "day": days, "doses": totals.ravel()})


def test_a_running_total_never_falls(tmp_path):
    table = in_long_form(doses()).sample(frac=1, random_state=0)
    sr.save(sr.TimeSeriesImputer("day", "region").fit(table), tmp_path / "doses.npz")
    imputer = sr.load(tmp_path / "doses.npz")
    assert imputer.rules_ == ["doses never falls over time"]
    for filled in imputer.transform(table), *imputer.sample(table, 3):
        assert np.diff(filled.sort_index().doses.to_numpy().reshape(4, 60)).min() >= 0
    low, high = (end.sort_index().doses for end in imputer.transform_interval(table))
    by_region = table.sort_index().groupby("region").doses
    assert not (low < by_region.ffill()).any()
    assert not (high > by_region.bfill()).any()


def test_so_does_one_across_the_columns():
    totals = doses()
    imputer = sr.TimeSeriesImputer({day: day for day in range(60)}).fit(totals)
    assert imputer.rules_ == ["a row never falls over time"]
    for filled in imputer.transform(totals), *imputer.sample(totals, 2):
        assert np.diff(filled).min() >= 0


def test_a_causal_total_does_not_read_the_future():
    table = in_long_form(doses())
    imputer = sr.TimeSeriesImputer("day", "region", causal=True).fit(table)
    early = table.day < 31
    whole = imputer.transform(table).doses
    assert whole[early].to_numpy() == pytest.approx(imputer.transform(table[early]).doses)


def test_one_fall_or_the_setting_gives_no_rule():
    totals = doses()
    assert sr.TimeSeriesImputer("day", "region", rules=False).fit(in_long_form(totals)).rules_ == []
    totals[1, 30:32] = 290, 289
    assert sr.TimeSeriesImputer("day", "region").fit(in_long_form(totals)).rules_ == []


def test_the_night_is_dark_as_the_days_lengthen_and_rain_keeps_no_hours():
    rng = np.random.default_rng(0)
    hours = np.arange(24 * 40)
    height = np.sin(hours * np.pi / 12) + 0.4 * (hours / len(hours) - 0.5)
    power = np.maximum(height, 0) * rng.uniform(200, 500, len(hours))
    rain = rng.exponential(size=len(hours)) * (rng.random(len(hours)) < 0.1)
    gaps = (hours % 131) < 21
    table = framed(np.where(gaps[:, None], np.nan, np.column_stack([power, rain])))
    imputer = sr.TimeSeriesImputer().fit(table)
    assert imputer.rules_ == ["s0 is 0 at the same times in every 24 steps"]
    answers = imputer.transform(table), *imputer.transform_interval(table), *imputer.sample(table)
    for filled in answers:
        assert (filled.s0[gaps & (height < -0.1)] == 0).all()
    assert (answers[0].s0[gaps & (height > 0.3)] > 0).all()


@given(st.lists(st.tuples(st.sampled_from([1, 1, 2, 5000]), st.booleans()), min_size=1))
def test_runs_count_every_absent_step(rows):
    steps, gaps = map(np.array, zip(*rows, strict=True))
    times = np.cumsum(steps) - steps[0]
    timeline = Timeline.of(Stamps(1.0 * times), 0 * times, Clock())[0]
    is_gap = np.ones(times[-1] + 1, bool)
    is_gap[times] = gaps
    lengths = []
    for is_run, run in groupby(is_gap.tolist()):
        count = len(list(run))
        lengths += [count * is_run] * count
    runs = RunLengths.of(gaps[:, None], timeline)
    assert_array_equal(runs.lengths[:, 0], np.take(lengths, times))
    is_outer = np.logical_and.accumulate(gaps) | np.logical_and.accumulate(gaps[::-1])[::-1]
    assert_array_equal(runs.is_outer[:, 0], is_outer)
    assert timeline.absent == len(is_gap) - len(times)


@pytest.mark.parametrize(
    ("settings", "left"),
    [({"max_gap": 4}, [20, 21, 24, 25, 26]), ({"extrapolate": False}, [0, 98, 99])],
)
def test_long_runs_and_ends_can_be_left(settings, left):
    table = framed(sensors(100, 2)[1])
    table["state"] = np.where(table.s1 > 0, "on", "off")
    table.iloc[[0, 20, 21, 24, 25, 26, 50, 51, 52, 53, 98, 99], [0, 2]] = np.nan
    stamps = table.index[left]
    table = table.drop(table.index[[22, 23]])
    imputer = sr.TimeSeriesImputer(**settings)
    for filled in imputer.fit_transform(table), imputer.transform(table), *imputer.sample(table):
        assert list(filled.index[filled.s0.isna()]) == list(stamps)
        assert list(filled.index[filled.state.isna()]) == list(stamps)
    assert list(table.index[imputer.transform_interval(table)[0].s0.isna()]) == list(stamps)
    assert imputer.transform(table, where="s1").s0.isna().sum() == 12


def test_a_max_gap_must_be_a_count():
    with pytest.raises(ValueError, match="max_gap"):
        sr.TimeSeriesImputer(max_gap=0).fit(sensors()[0])


def test_a_shop_is_shut_on_sundays():
    rng = np.random.default_rng(0)
    is_sunday = np.arange(140) % 7 == 6
    sales = np.where(is_sunday, 0, rng.gamma(9, 10, 140))
    sales[::4] = np.nan
    walks = rng.standard_normal((140, 3)).cumsum(axis=0)
    filled = sr.TimeSeriesImputer().fit_transform(np.column_stack([sales, walks]))[:, 0]
    assert_array_equal(filled == 0, is_sunday)


def test_no_rows_give_no_rows():
    table = in_long_form(doses())
    imputer = sr.TimeSeriesImputer("day", "region", max_gap=2).fit(table)
    none = table[:0]
    answers = imputer.transform(none), *imputer.transform_interval(none), *imputer.sample(none)
    assert [answer.shape for answer in answers] == [(0, 3)] * 4


@given(st.integers(0, 599), st.sampled_from([8, 30, 200, 1500]))
def test_sparse_seasonal_counts_get_no_rule(seed, rows):
    rng = np.random.default_rng(seed)
    times = np.arange(rows)
    counts = 1.0 * rng.poisson(np.exp(rng.normal(-1, 1.5, 4) + 0.7 * np.sin(times)[:, None]))
    counts[rng.random(counts.shape) < 0.2] = np.nan
    timeline = Timeline.of(Stamps(1.0 * times), 0 * times)[0]
    assert ClockZeros.find(counts, timeline) is None
    assert RunningTotals.find(counts, timeline) is None
