"""The time is noticed in whatever form a frame holds it."""

from dataclasses import replace
from datetime import timedelta, timezone

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal
from series import error, sensors

import spectrank as sr
from spectrank.tables.frames import Table
from spectrank.tables.time.clock import Clock
from spectrank.tables.time.planning import plan_schedule
from spectrank.tables.time.schedule import Schedule

GAPPY, WHOLE = (each[:, 0] for each in sensors(90, 1))
ORDER = np.random.default_rng(0).permutation(90)
DAYS = pd.date_range("2024-03-01", periods=90)
HOURS = pd.date_range("2024-10-25", periods=90, freq="h", tz="Europe/Paris")
MONTHS = pd.period_range("1990", periods=90, freq="M")
FORMS = {
    "dates": pd.Index(DAYS.date),
    "datetimes": DAYS.astype(object),
    "ISO dates": DAYS.strftime("%F"),
    "ISO with offsets": HOURS.map(pd.Timestamp.isoformat),
    "ISO weeks": DAYS.strftime("%G-W%V-%u"),
    "ISO without marks": DAYS.strftime("%Y%m%dT%H%M"),
    "day first": DAYS.strftime("%d/%m/%Y"),
    "months": MONTHS,
    "months as objects": MONTHS.astype(object),
    "weeks": pd.period_range("1990", periods=90, freq="W"),
    "dateutil": HOURS.tz_convert(tz.gettz("Europe/Paris")),
    "dateutil offset": HOURS.tz_convert(tz.tzoffset(None, 3600)),
    "dateutil local": HOURS.tz_convert(tz.tzlocal()),
    "fixed offset": HOURS.tz_convert(timezone(timedelta(hours=-5))),
    "categorical": pd.CategoricalIndex(DAYS),
}


def table_of(frame):
    return Table.read(sr.LowRankImputer(), frame)


def planned(frame, time=None, group=None):
    """The timeline of a frame, and its fitted schedule."""
    table = table_of(frame)
    schedule = plan_schedule(nw.from_native(frame), time, group)
    timeline, clock = schedule.timeline(table, table.positions)
    return timeline, replace(schedule, clock=clock)


@pytest.mark.parametrize("form", FORMS)
def test_shuffled_rows_are_put_back_in_order(form):
    frame = pd.DataFrame({"level": GAPPY}, FORMS[form]).iloc[ORDER]
    for each in frame, frame.rename_axis("when").reset_index():
        assert_array_equal(planned(each)[0].places, ORDER)


def test_a_time_may_span_several_columns():
    calendar = {"year": MONTHS.year, "month": MONTHS.month}
    hours = HOURS.tz_convert("UTC")
    typed = {"on": hours.strftime("%F").tolist(), "at": hours.strftime("%H:%M").tolist()}
    for columns in calendar, typed:
        timeline, schedule = planned(pl.DataFrame(columns | {"level": GAPPY})[ORDER])
        assert_array_equal(timeline.places, ORDER)
        assert schedule.time == list(columns)


def test_dates_that_make_no_series_leave_the_rows_in_their_order():
    frame = pd.DataFrame({"when": [*DAYS[:30].strftime("%F")] * 3, "site": np.arange(90) // 30})
    assert planned(frame)[1].time == []
    assert planned(frame, group="site")[1].time == ["when"]


def test_later_dates_are_read_the_way_that_the_fit_read_them():
    frame = pd.DataFrame({"when": DAYS.strftime("%m/%d/%Y"), "level": GAPPY})
    stamps = planned(frame)[1].stamps(table_of(frame[3:4]))
    assert stamps.values == DAYS[3].timestamp()
    with pytest.warns(UserWarning, match="could have the day or the month first"):
        planned(frame[:9])


def test_a_fitted_clock_says_whether_cells_are_numbers_or_dates():
    table = table_of(pd.DataFrame({"a": [20240131, 20240201], "b": ["2023", "2024"]}))
    assert Schedule(["a"], [], [], [], Clock()).stamps(table).values[0] == 20240131
    stamps = Schedule(["b"], [], [], [], Clock("month", 12)).stamps(table)
    assert stamps.values[1] == pd.Timestamp("2024").timestamp()


def test_a_bad_date_draws_a_warning():
    texts = [*DAYS[:89].strftime("%F"), "2024-02-31"]
    with pytest.warns(UserWarning, match="row 89, column 'when': '2024-02-31' is not a time"):
        assert planned(pd.DataFrame({"when": texts, "level": GAPPY}))[1].time == []


def test_noticed_dates_give_the_fills_of_a_tidy_table():
    frame = pd.DataFrame({"when": DAYS.date, "level": GAPPY}).iloc[ORDER]
    filled = sr.TimeSeriesImputer().fit_transform(frame)
    tidy = sr.TimeSeriesImputer().fit_transform(GAPPY[:, None])
    assert_allclose(filled.level, tidy[ORDER, 0], atol=1e-8)
    assert filled.when.equals(frame.when)


@pytest.mark.parametrize("form", ["column", "index", "text"])
def test_a_row_without_a_date_stands_alone(form, tmp_path):
    days = DAYS.where(np.arange(90) != 0)
    frame = pd.DataFrame({"when": days.strftime("%F") if form == "text" else days, "level": GAPPY})
    frame = (frame.set_index("when") if form == "index" else frame).iloc[ORDER]
    with pytest.warns(UserWarning, match="'when' is missing in 1 row"):
        sr.save(sr.TimeSeriesImputer().fit(frame), tmp_path / "model")
    imputer = sr.load(tmp_path / "model")
    filled = imputer.transform(frame).level.to_numpy()
    assert error(filled, GAPPY[ORDER], WHOLE[ORDER]) < 0.35
    moved = frame.assign(level=frame.level + (ORDER == 0) * WHOLE.std())
    assert_allclose(imputer.transform(moved).level[ORDER != 0], filled[ORDER != 0], atol=0.02)
    with pytest.raises(ValueError, match="the time 'when' is missing at row"):
        sr.TimeSeriesImputer("when").fit(frame)
