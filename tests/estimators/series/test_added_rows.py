"""`add_rows` gives the table that would have had those rows, with gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from series import framed, sensors

import spectrank as sr

GAPPY = sensors(60, 1)[0]
ABSENT = [5, 20, 21, 22, 29, 30, 58]
GAPPY[ABSENT] = np.nan
KEPT = np.setdiff1d(range(60), ABSENT)


def check(whole, kept=KEPT, **settings):
    filled = sr.TimeSeriesImputer(add_rows=True, **settings).fit_transform(whole.iloc[kept])
    expected = sr.TimeSeriesImputer(**settings).fit_transform(whole)
    pd.testing.assert_frame_equal(filled, expected, check_freq=False)


@pytest.mark.parametrize(
    "index",
    [
        framed(GAPPY).index,
        framed(GAPPY, freq="ME").index,
        framed(GAPPY, freq="QS").index,
        framed(GAPPY, freq="B").index,
        framed(GAPPY, "2024-03-10", "D", tz="Europe/Paris").index,
        framed(GAPPY, "2024-10-26 05:00", tz="Europe/Paris").index,
        pd.period_range("1990", periods=60, freq="M"),
        pd.timedelta_range(0, periods=60, freq="250ms"),
        pd.Index(np.arange(1900, 1960), name="Year"),
    ],
    ids=lambda index: str(index[1]),
)
def test_an_index_of_any_clock(index):
    check(pd.DataFrame(GAPPY, index))


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S+01:00", "%Y%m%d%H%M", "%-d %b %y, %-H:%M"]
)
def test_times_as_text_keep_their_form(form):
    times = pd.date_range("2023-12-31", periods=60, freq="h").strftime(form)
    check(pd.DataFrame({"date": times, "level": GAPPY[:, 0]}), time="date")


def test_parts_of_the_calendar_and_dates_as_objects():
    days = pd.date_range("2024-02-05", periods=60)
    check(pd.DataFrame({"year": days.year, "month": days.month, "day": days.day, "x": GAPPY[:, 0]}))
    check(pd.DataFrame({"date": days.date, "x": GAPPY[:, 0]}))


@pytest.mark.parametrize("order", [["site", "day"], ["day", "site"]], ids="-".join)
@pytest.mark.parametrize("ascends", [True, False])
def test_a_panel_stays_sorted_and_new_rows_have_what_their_series_always_has(order, ascends):
    frame = pd.DataFrame(
        {
            "site": np.repeat(["a", "b"], 30),
            "day": np.tile(np.arange(30), 2),
            "code": np.repeat(["A-1", "B-2"], 30),
            "note": [f"note {k}" for k in range(60)],
            "x": GAPPY[:, 0],
        }
    ).sort_values(order, ascending=ascends)
    is_kept = ~frame.index.isin([5, 20, 21, 22, 58])
    imputer = sr.TimeSeriesImputer("day", "site", add_rows=True, kinds={"code": "id"})
    filled = imputer.fit_transform(frame[is_kept])
    assert_array_equal(filled[order[0]], frame[order[0]])
    filled, frame = (each.sort_values(order) for each in (filled, frame))
    assert_array_equal(filled[["site", "day", "code"]], frame[["site", "day", "code"]])
    assert filled.note.isna().sum() == 5
    assert filled.x.notna().all()


def test_other_frames_and_arrays():
    frame = framed(GAPPY).reset_index().assign(note=[f"note {k}" for k in range(60)])
    expected = sr.TimeSeriesImputer().fit_transform(frame)
    imputer = sr.TimeSeriesImputer(add_rows=True)
    for convert in pl.from_pandas, lambda x: pa.Table.from_pandas(x, preserve_index=False):
        filled = imputer.fit_transform(convert(frame.iloc[KEPT])).to_pandas()
        assert_array_equal(filled.when, expected.when)
        assert_allclose(filled.s0, expected.s0)
        assert np.flatnonzero(filled.note.isna()).tolist() == ABSENT
    array = np.column_stack([0.1 * np.arange(60), GAPPY])
    filled = sr.TimeSeriesImputer(0, add_rows=True).fit_transform(array[KEPT])
    assert_allclose(filled, np.column_stack([array[:, 0], expected.s0]))


def test_what_is_said_of_cells_is_said_of_the_given_rows():
    frame = framed(GAPPY).iloc[KEPT].copy()
    frame.iloc[40] = 9999
    imputer = sr.TimeSeriesImputer(add_rows=True, max_gap=2)
    filled = imputer.fit_transform(frame, cell_weight=frame * 0 + 1, where=frame.isna())
    assert imputer.outliers_.tolist() == [[40, 0]]
    assert filled.s0.iloc[[20, 21, 22]].isna().all()
    assert not np.isnan(filled.s0.iloc[58])
    assert len(imputer.sample(frame)[0]) == len(imputer.transform_interval(frame)[0]) == 60
    assert sr.assess(imputer, frame).hidden_on == "runs"


def test_far_too_many_rows_are_refused():
    array = np.column_stack([np.append(np.arange(59), 1e7), GAPPY])
    with pytest.raises(ValueError, match="9,999,941 steps of 1 have no row, which is too many"):
        sr.TimeSeriesImputer(0, add_rows=True).fit(array)
