"""Times and groups as people record them give the answer of a tidy table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from series import error, framed, sensors

import spectrank as sr

GAPPY, WHOLE = sensors(90, 1)
GAPPY[40:44] = np.nan
BOTH = ["x", "y"]
JITTER = pd.to_timedelta(np.random.default_rng(0).uniform(-300, 300, 90), "s")


@pytest.fixture(scope="module")
def tidy():
    imputer = sr.TimeSeriesImputer()
    filled = imputer.fit_transform(GAPPY)
    assert imputer.uses_time_
    return filled


@pytest.mark.parametrize(
    ("index", "step"),
    [
        (framed(GAPPY, freq="ME").index, "1 month"),
        (framed(GAPPY, freq="QS").index, "3 months"),
        (framed(GAPPY, freq="B").index, "1 business day"),
        (framed(GAPPY, freq="D", tz="Europe/Paris").index, "1 day"),
        (framed(GAPPY, "2024-10-25", tz="Europe/Paris").index, "1 hour"),
        (framed(GAPPY).index + JITTER, "1 hour"),
        (pd.period_range("1990", periods=90, freq="M"), "1 month"),
        (pd.Index(np.arange(1900, 1990), name="Year"), "1"),
    ],
)
def test_any_even_clock_in_any_order(tidy, index, step):
    order, imputer = np.random.default_rng(0).permutation(90), sr.TimeSeriesImputer()
    filled = imputer.fit_transform(pd.DataFrame(GAPPY, index).iloc[order])
    assert_allclose(filled, tidy[order], atol=1e-8)
    assert imputer.step_ == step


def test_a_column_of_any_frame_or_array(tidy):
    frame = framed(GAPPY).reset_index()[::-1]
    text = frame.assign(when=frame.when.astype(str))
    for table, time in (frame, None), (pl.from_pandas(frame), None), (text, "when"):
        assert_allclose(sr.TimeSeriesImputer(time).fit_transform(table)["s0"], tidy[::-1, 0])
    array = np.column_stack([0.1 * np.arange(90), GAPPY])
    assert_allclose(sr.TimeSeriesImputer(0).fit_transform(array)[:, 1:], tidy)


def test_absent_rows_are_elapsed_time():
    frame, kept = framed(GAPPY), np.r_[0:41, 44:90]
    imputer = sr.TimeSeriesImputer().fit(frame)
    assert_allclose(imputer.transform(frame.iloc[kept]), imputer.transform(frame).iloc[kept])


def test_repeated_stamps_keep_their_order(tidy):
    index = framed(GAPPY).index.to_numpy().copy()
    index[20:] -= np.timedelta64(1, "h")
    assert_allclose(sr.TimeSeriesImputer().fit_transform(pd.DataFrame(GAPPY, index)), tidy)


def test_nothing_leaks_between_groups():
    gappy, whole = sensors(240, 2)
    gappy[[79, 80]] = np.nan
    frame = pd.DataFrame(gappy, columns=BOTH).assign(
        day=np.tile(np.arange(80), 3), site=np.repeat([*"abc"], 80)
    )
    imputer = sr.TimeSeriesImputer("day", "site").fit(frame)
    filled, other = imputer.transform(frame), frame.copy()
    other.loc[other.site != "b", BOTH] += 1
    assert_allclose(imputer.transform(other)[BOTH][80:160], filled[BOTH][80:160], atol=1e-9)
    mixed = imputer.transform(frame.sort_values("day", kind="stable")).sort_index()
    assert_allclose(mixed[BOTH], filled[BOTH], atol=1e-9)
    new = imputer.transform(frame.assign(site=frame.site + "2"))
    assert error(new[BOTH], gappy, whole) < 0.5


def test_time_across_the_columns():
    gappy, whole = (each.T for each in sensors(30, 60))
    order = np.random.default_rng(0).permutation(30)
    imputer = sr.TimeSeriesImputer(dict(enumerate(1990 + order)))
    assert error(imputer.fit_transform(gappy[:, order]), gappy[:, order], whole[:, order]) < 0.3
    assert imputer.uses_time_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "absent"}, "time names 'absent', but the table has 's0'"),
        ({"time": "s0"}, "the time 's0' is missing at row"),
        ({"time": "note"}, "row 0, column 'note': 'late' is no number, date or time"),
        ({"group": "s0"}, "the group 's0' is missing at row"),
    ],
)
def test_bad_times_and_groups_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        sr.TimeSeriesImputer(**settings).fit(framed(GAPPY).assign(x=WHOLE, note="late"))


def test_short_bursts_far_apart_are_still_series():
    imputer = sr.TimeSeriesImputer(time=0)
    filled = imputer.fit_transform(
        np.column_stack([np.arange(90) + np.arange(90) // 30 * 700, GAPPY])
    )
    assert imputer.uses_time_
    assert error(filled[:, 1:], GAPPY, WHOLE) < 0.5
