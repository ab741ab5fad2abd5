"""Files in time order."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, invoke, read, refusal, run, write
from panels import INDICATORS, countries, from_across, from_long, to_across, to_long
from series import error, framed, sensors

import spectrank as sr
from spectrank.tables.time.stamps import header_times

GAPPY, WHOLE = (each.round(3) for each in sensors(90, 1))
VALUES = ["" if np.isnan(x) else x for x in GAPPY[:, 0]]


def table(freq, start="2024-01-01", **layouts):
    times = pd.date_range(start, periods=90, freq=freq)
    return [[*layouts, "level"], *zip(*map(times.strftime, layouts.values()), VALUES, strict=True)]


def levels(name):
    return pd.read_csv(name).level.to_numpy()[:, None]


@pytest.mark.parametrize(
    ("rows", "step"),
    [
        (table("h", stamp="%Y-%m-%dT%H:%M:%S+01:00"), "1 hour"),
        (table("h", "2024-01-13", at="%m/%d/%Y %I:%M %p"), "1 hour"),
        (table("h", "2024-01-13", Date="%d/%m/%Y", Time="%H.%M.%S"), "1 hour"),
        (table("30min", clock="%H:%M"), "30 minutes"),
        (table("B", Datum="%d.%m.%y"), "1 business day"),
        (table("D", date="%Y%m%d"), "1 day"),
        (table("7D", week="%d-%b-%Y"), "7 days"),
        (table("MS", period="%B %Y"), "1 month"),
        (table("MS", Year="%Y", Month="%-m"), "1 month"),
        (table("YS", Year="%Y"), "1"),
    ],
)
def test_times_are_noticed_in_any_order(rows, step):
    write("in.csv", [rows[0], *rows[:0:-1]])
    found = facts("fill in.csv -o out.csv")
    assert (found["time"]["columns"], found["time"]["step"]) == (rows[0][:-1], step)
    assert (found["time"]["helped"], found["warnings"]) == (True, [])
    assert error(levels("out.csv")[::-1], GAPPY, WHOLE) < 0.35
    assert [row[:-1] for row in read("out.csv")] == [row[:-1] for row in read("in.csv")]


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_typed_dates(name):
    frame = framed(GAPPY, freq="6h").reset_index()
    frame.to_excel(name, index=False) if name.endswith("x") else frame.to_parquet(name)
    summary = run(f"fill {name} -o out.csv")
    assert "took 'when' for the time, in steps of 6 hours" in summary
    assert "time order helped: held-out RMSE" in summary


def test_dates_that_may_be_either_way_round_draw_a_warning():
    write("in.csv", table("MS", date="%m/%d/%Y"))
    summary = run("fill in.csv -o out.csv")
    assert "such as '01/01/2024', could have the day or the month first" in summary
    assert "took the month first (see --day-first)" in summary
    assert "in steps of 1 month" in summary
    assert "warning" not in (forced := run("fill in.csv -o out.csv --day-first"))
    assert "in steps of 1 day" in forced
    write("in.csv", table("h", "2024-07-01", date="%m/%d/%Y", time="%H:%M"))
    assert "took the month first" in run("fill in.csv -o out.csv")


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
def test_it_says_when_time_is_no_help_and_then_changes_nothing():
    rows, noise = table("D", date="%F"), np.random.default_rng(0).normal(size=(90, 2)).round(2)
    cells = [
        [row[0], a, "" if row[1] == "" else a + b]
        for row, (a, b) in zip(rows[1:], noise, strict=True)
    ]
    write("in.csv", [["date", "a", "b"], *cells])
    assert "time order did not help" in run("fill in.csv -o out.csv")
    assert "time" not in facts("fill in.csv -o plain.csv --no-time")
    assert read("out.csv") == read("plain.csv")


def test_stations_are_noticed_and_every_output_is_written():
    gappy, whole = sensors(50, 3, seed=1)
    long = framed(gappy.round(3), freq="D").reset_index().melt("when", None, "site", "level")
    long.assign(site=long.site.mask(long.index == 7, "S0 ")).to_csv("in.csv", index=False)
    more = "--interval 0.9 --imputations 2 --long long.csv --report page.html"
    assert facts(f"fill in.csv -o out.csv {more}")["time"]["groups"] == ["site"]
    assert error(levels("out.csv").reshape(3, 50).T, gappy, whole) < 0.4
    assert (levels("out-low.csv") <= levels("out.csv")).all()
    assert len(read("long.csv")) == 451
    assert "The values and fills of level, s1" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("layout", ["%Y", "X%Y", "%Y-%m-%d"])
def test_times_across_the_header(layout):
    gappy, whole = (each.T.round(3) for each in sensors(16, 40, seed=2))
    names = pd.date_range("1990", periods=16, freq="YS").strftime(layout)
    pd.DataFrame(gappy, pd.Index([f"land {k}" for k in range(40)], name="name"), names).to_csv(
        "in.csv"
    )
    found = facts("fill in.csv -o out.csv" + " --report page.html" * (layout == "%Y"))["time"]
    assert (found["across_header"], found["helped"]) == (True, True)
    assert error(pd.read_csv("out.csv", index_col=0), gappy, whole) < 0.4


@pytest.mark.parametrize("name", ["V{}", "{}", "gene {}"])
def test_columns_that_count_past_1500_are_not_years(name):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 1)) * rng.normal(size=1510) + 0.1 * rng.normal(size=(12, 1510))
    values[3, 1505] = np.nan
    names = [name.format(k + 1) for k in range(1510)]
    pd.DataFrame(values.round(3), columns=names).to_csv("in.csv", index=False)
    assert not facts("fill in.csv -o out.csv").get("time")


def test_years_stand_beside_other_numbered_columns():
    names = ["0", *(f"q{k}" for k in range(20)), *map(str, range(1990, 1996))]
    positions, reading = header_times(names, None)
    assert positions == list(range(21, 27))
    assert reading.stamps.values.tolist() == list(range(1990, 1996))


def test_options_name_the_time_and_the_series():
    write("in.csv", [["n", "who", "level"], *([k % 45, k // 45, x] for k, x in enumerate(VALUES))])
    for options, columns in ("--time n --group who", ["n"]), ("--group who", []):
        found = facts(f"fill in.csv -o out.csv {options}")["time"]
        assert (found["columns"], found["groups"], found["helped"]) == (columns, ["who"], True)
    assert "does not go with" in refusal("fill in.csv -o out.csv --time n --penalty trace")


def test_a_measured_time_or_a_year_of_birth_is_no_order():
    rng = np.random.default_rng(0)
    columns = rng.integers(1990, 1999, 90), rng.random(90).round(3), VALUES
    write("in.csv", [["year", "reaction time", "level"], *zip(*columns, strict=True)])
    assert "time" not in facts("fill in.csv -o out.csv")


def test_a_bad_date_is_named():
    rows = table("D", date="%F")
    rows[40] = ["2024-02-31", 1]
    write("in.csv", rows)
    place = "row 41, column 'date': '2024-02-31' is not a time"
    assert place in refusal("fill in.csv -o out.csv --time date")
    assert f"did not use time order: in.csv, {place}" in run("fill in.csv -o out.csv")


def test_evaluate_scores_time_order_beside_interpolation():
    write("in.csv", table("D", date="%F"))
    lines = invoke("evaluate in.csv --penalty auto").stdout.splitlines()
    assert {line[:24].strip() for line in lines[1:3]} == {"auto, in time order", "interpolation"}


def test_a_row_without_a_date_does_not_cost_the_others_their_order():
    rows = table("D", date="%F")
    rows[1] = ["", rows[1][1]]
    write("in.csv", rows)
    assert "the time 'date' is missing in 1 row" in run("fill in.csv -o out.csv")
    assert error(levels("out.csv"), GAPPY, WHOLE) < 0.35
    assert "row 2, column 'date': '' is not a time" in refusal("fill in.csv -o out.csv --time date")


@pytest.mark.parametrize(
    ("options", "left", "longest"),
    [("", 0, (7, 9)), ("--max-gap 8", 9, (7, 0)), ("--no-extrapolate --max-gap 6", 14, (2, 0))],
)
def test_the_summary_measures_the_gaps_and_options_leave_them(options, left, longest):
    frame = framed(WHOLE).set_axis(["level"], axis=1)
    frame.iloc[[10, 11, 30, 31, 32, 33, 34, *range(81, 90)]] = np.nan
    frame.drop(frame.index[[35, 36, 60]]).to_csv("in.csv")
    found = facts(f"fill in.csv -o out.csv --imputations 1 --interval 0.9 {options}")
    assert found["filled"] == 16 - left
    keys = "absent", "longest_gap", "longest_extrapolation"
    assert [found["time"][key] for key in keys] == [3, *longest]
    for name in "out", "out-1", "out-low":
        assert np.isnan(levels(f"{name}.csv")).sum() == left


def test_a_max_gap_needs_time_order():
    write("in.csv", table("D", date="%Y-%m-%d"))
    assert "need time order" in refusal("fill in.csv -o out.csv --no-time --max-gap 3")


def test_stamps_that_are_no_series_change_no_fill_or_draw():
    rng = np.random.default_rng(0)
    seconds = np.cumsum(np.exp(rng.uniform(0, 11, 80)).round())
    answers = pd.DataFrame(rng.normal(size=(80, 1)) + rng.normal(size=(80, 3))).add_prefix("q")
    answers = answers.round(2).mask(rng.random(answers.shape) < 0.1)
    answers.assign(sent=pd.to_datetime(seconds + 1.7e9, unit="s")).to_csv("in.csv", index=False)
    summary = run("fill in.csv -o out.csv --imputations 1")
    assert "time order did not help" in summary
    assert "no row for" not in summary
    run("fill in.csv -o plain.csv --imputations 1 --no-time")
    assert (read("out.csv"), read("out-1.csv")) == (read("plain.csv"), read("plain-1.csv"))


def test_a_panel_is_filled_alike_in_every_layout():
    gappy, whole = countries()
    layouts = {
        "wide": (gappy, lambda wide: wide),
        "long": (to_long(gappy), from_long),
        "across": (to_across(gappy), from_across),
    }
    fills = []
    for name, (frame, to_wide) in layouts.items():
        frame.to_csv(f"{name}.csv", index=False)
        found = facts(f"fill {name}.csv -o out.csv --decimals 3 --interval 0.9 --imputations 1")
        assert (found["warnings"], found["time"]["helped"]) == ([], True)
        fills.append(to_wide(pd.read_csv("out.csv"))[INDICATORS])
    assert np.allclose(fills[0], fills[1], rtol=1e-9)
    assert np.allclose(fills[0], fills[2], rtol=1e-9)
    assert (fills[0].people / whole.people - 1).abs().max() < 0.03


def test_rounded_fills_of_a_long_file_keep_to_its_sums():
    gappy, whole = countries()
    parts = whole.assign(output=whole.output // 1000)
    parts = parts.assign(rate=parts.people + parts.output).mask(gappy.isna())
    to_long(parts).astype({"value": "Int64"}).to_csv("in.csv", index=False)
    found = facts("fill in.csv -o out.csv --report page.html")
    assert [sorted(x.split()[::2]) for x in found["relations"]] == [sorted(INDICATORS)]
    filled = from_long(pd.read_csv("out.csv"))
    assert (filled.people + filled.output == filled.rate).all()


@pytest.mark.parametrize(
    ("rows", "step"),
    [
        (table("h", "2019-12-30", Year="%Y", DoY="%-j", Hour="%-H"), "1 hour"),
        (table("6h", "2019-02-20", a="%Y", b="%-j", c="%H%M"), "6 hours"),
        (table("30min", "2019-02-28", YY="%Y", MM="%m", DD="%d", hh="%H", mm="%M"), "30 minutes"),
        (table("D", "1999-11-20", TT="%d", MM="%m", JJ="%y"), "1 day"),
        (table("10min", "2019-03-01", MESS_DATUM="%Y%m%d%H%M"), "10 minutes"),
        (table("h", "2019-03-01", at="%Y%m%d%H"), "1 hour"),
    ],
    ids=lambda given: "-".join(given[0]) if isinstance(given, list) else "",
)
def test_the_calendar_is_known_by_how_its_values_run(rows, step):
    write("in.csv", rows)
    found = facts("fill in.csv -o out.csv")["time"]
    assert (found["columns"], found["groups"], found["step"]) == (rows[0][:-1], [], step)
    assert error(levels("out.csv"), GAPPY, WHOLE) < 0.35
    imputer = sr.TimeSeriesImputer().fit(frame := pd.read_csv("in.csv"))
    assert imputer.step_ == step
    assert imputer.transform(frame[:1].assign(level=np.nan)).level.notna().all()


@pytest.mark.parametrize("count", [4, 12])
def test_a_year_beside_the_number_of_a_firm_is_no_calendar(count):
    write(
        "in.csv",
        [
            ["year", "firm", "level"],
            *([1990 + k // count, 1 + k % count, x] for k, x in enumerate(VALUES[:84])),
        ],
    )
    found = facts("fill in.csv -o out.csv")["time"]
    assert (found["columns"], found["groups"]) == (["year"], ["firm"])


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    "rows",
    [
        table("h", "2024-01-13", Date="%d/%m/%Y", Time="%H.%M.%S"),
        table("MS", period="%B %Y"),
        table("h", "2019-12-30", Year="%Y", DoY="%-j", Hour="%-H"),
        table("YS", Year="%Y"),
    ],
    ids=lambda rows: "-".join(rows[0]),
)
def test_absent_rows_are_reported_and_added_on_request(rows, way):
    absent = [7, 46, 47, 48, 49, 88]
    header, *rows = rows
    whole = [[*row[:-1], "" if k in absent else row[-1]] for k, row in enumerate(rows)]
    write("whole.csv", [header, *whole[::way]])
    write("in.csv", [header, *[row for k, row in enumerate(rows) if k not in absent][::way]])
    assert "found no row for 6 steps in time (see --add-rows)" in run("fill in.csv -o out.csv")
    assert facts("fill in.csv -o out.csv --add-rows")["added_rows"] == 6
    run("fill whole.csv -o expected.csv")
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_rows_are_added_to_typed_files(name):
    frame = framed(GAPPY, freq="6h").reset_index().assign(site="north")
    shorter = frame.drop([10, 11]).reset_index(drop=True)
    shorter.to_excel(name, index=False) if name.endswith("x") else shorter.to_parquet(name)
    run(f"fill {name} -o out.parquet --add-rows")
    filled = pd.read_parquet("out.parquet")
    assert (pd.to_datetime(filled.when) == frame.when).all()
    assert filled.notna().all(axis=None)
    if name.endswith("x"):
        assert "cannot move the rows of such a file" in refusal(
            f"fill {name} -o out.xlsx --add-rows"
        )
