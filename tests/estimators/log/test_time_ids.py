"""Dates and times as ids, judged against the same fit with whole numbers in their place."""

import pickle
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released_inputs import FACTORS, PAIRS, SQUARE
from released_models import zoned_frame

import spectrank as sr
from spectrank.storage.records import Archive

PARIS = ZoneInfo("Europe/Paris")
# The clocks go back, so that the hours at positions 4 and 5 are both called 02:00.
INSTANTS = [datetime(2024, 10, 26, 20, tzinfo=UTC) + timedelta(hours=k) for k in range(12)]
HOURS = [each.astimezone(PARIS) for each in INSTANTS]
DAYS = [date(2024, 3, 1 + k) for k in range(12)]
VALUES = SQUARE[tuple(PAIRS.T)]


def arrow(ids, unit="us"):
    if isinstance(ids[0], datetime):
        return pa.array([each.astimezone(UTC) for each in ids], pa.timestamp(unit, PARIS.key))
    return pa.array(ids)


def arrow_frame(rows, cols):
    return pa.table({"row": rows, "column": cols})


def pandas_frame(rows, cols):
    return pd.DataFrame({"row": rows, "column": cols})


def polars_frame(rows, cols):
    return pl.DataFrame({"row": rows, "column": cols})


# How each library holds a column of ids, and pairs of them.
FORMS = {
    "python": (list, lambda rows, cols: list(zip(rows, cols, strict=True))),
    "pandas": (lambda ids: arrow(ids, "ns").to_pandas(), pandas_frame),
    "index": (lambda ids: pd.Index(arrow(ids).to_pandas()), pandas_frame),
    "categorical": (lambda ids: arrow(ids).to_pandas().astype("category"), pandas_frame),
    "pandas-arrow": (lambda ids: arrow(ids).to_pandas(types_mapper=pd.ArrowDtype), pandas_frame),
    "polars": (lambda ids: pl.from_arrow(arrow(ids, "ns")), polars_frame),
    "arrow": (arrow, arrow_frame),
    "dictionary": (lambda ids: arrow(ids).dictionary_encode(), arrow_frame),
    "batch": (arrow, lambda rows, cols: arrow_frame(rows, cols).to_batches()[0]),
}
MAKERS = {"completion": lambda: sr.MatrixCompletion(sr.Trace(0.5)), "ranker": sr.Ranker}

each_form = pytest.mark.parametrize("form", FORMS)


def column(form, ids, positions):
    return FORMS[form][0]([ids[at] for at in positions])


def pairs_of(form, ids, pairs=PAIRS):
    return FORMS[form][1](*(column(form, ids, side) for side in pairs.T))


def spelled(ids):
    """All that there is to an id, since equality overlooks a time's zone and its fold."""
    return [(type(each), each.isoformat(), str(getattr(each, "tzinfo", ""))) for each in ids]


def fitted(form, ids=HOURS):
    return MAKERS["completion"]().fit(pairs_of(form, ids), VALUES)


@pytest.fixture(scope="module")
def by_number():
    return {name: make().fit(PAIRS, VALUES) for name, make in MAKERS.items()}


@each_form
@pytest.mark.parametrize("ids", [HOURS, DAYS], ids=["hours", "days"])
@pytest.mark.parametrize("name", MAKERS)
def test_ids_keep_their_zone_and_type(name, ids, form, by_number, tmp_path):
    pairs = pairs_of(form, ids)
    model = MAKERS[name]().fit(pairs, VALUES)
    expected = by_number[name].predict(PAIRS)
    lists = by_number[name].recommend([4, 5], 12, candidates=[3, 4, 5], exclude_seen=False)
    sr.save(model, tmp_path / "model")
    assert b"pandas" not in pickle.dumps(model)
    for each in model, sr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert spelled(each.row_ids_) == spelled(each.col_ids_) == spelled(ids)
        assert_allclose(each.predict(pairs), expected)
        assert_allclose(each.predict(each.row_ids_[PAIRS]), expected)
        rows = column(form, ids, [4, 5])
        options = {"candidates": column(form, ids, [3, 4, 5]), "exclude_seen": False}
        found = [*each.recommend(rows, 12, **options), each.recommend(rows[1], 12, **options)]
        for ours, theirs in zip(found, [*lists, lists[1]], strict=True):
            assert spelled(ours) == spelled(ids[at] for at in theirs)
            assert_allclose(ours.scores, theirs.scores)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "+01:00"])
def test_an_instant_is_found_in_any_zone(zone, by_number):
    hours = pd.DatetimeIndex(INSTANTS).tz_convert(zone)
    elsewhere = pandas_frame(hours[PAIRS[:, 0]], hours[PAIRS[:, 1]])
    expected = by_number["completion"].predict(PAIRS)
    assert_allclose(fitted("pandas").predict(elsewhere), expected)
    model = MAKERS["completion"]().fit(elsewhere, VALUES)
    assert_allclose(model.predict(pairs_of("python", HOURS)), expected)


@each_form
def test_a_time_with_no_zone_never_stands_for_one_with_a_zone(form, tmp_path):
    naive = [each.replace(tzinfo=None) for each in INSTANTS]
    with pytest.raises(TypeError, match=r"row id in pairs\[0\].*no time zone, but .* a time zone"):
        fitted(form).predict([(naive[3], HOURS[3])])
    with pytest.raises(TypeError, match="no time zone, but"):
        fitted(form).recommend(np.array(naive, "M8[ns]"))
    sr.save(fitted("python", naive), tmp_path / "model")
    with pytest.raises(TypeError, match=r"a time zone, but .* no time zone"):
        sr.load(tmp_path / "model").predict(pairs_of(form, HOURS))


@each_form
def test_the_repeated_hour_can_be_folded_in(form):
    is_late = PAIRS[:, 0] == 5
    found = []
    for first, late, every in (
        [PAIRS[~is_late], PAIRS[is_late], PAIRS],
        [pairs_of(form, HOURS, part) for part in (PAIRS[~is_late], PAIRS[is_late], PAIRS)],
    ):
        model = MAKERS["completion"]().fit(first, VALUES[~is_late])
        assert_array_equal(model.is_determined(every), ~is_late)
        model = model.fold_in(late, VALUES[is_late])
        found.append(model.predict(every))
    assert_allclose(*found)
    assert spelled(model.row_ids_[-1:]) == spelled([HOURS[5]])


def test_side_features_are_found_by_their_hours():
    def predictions(pairs, features):
        model = sr.MatrixCompletion(tol=1e-2, max_rank=2)
        return model.fit(pairs, VALUES, row_features=features).predict(pairs)

    expected = predictions(PAIRS, FACTORS[:, :1])
    frame = pd.DataFrame({"when": column("pandas", HOURS, range(12)), "x": FACTORS[:, 0]})
    objects = frame.assign(when=pd.Series(HOURS, dtype=object))
    for features in frame, objects, frame.set_index("when"), pl.from_pandas(frame):
        assert_allclose(predictions(pairs_of("pandas", HOURS), features), expected)


def test_a_date_and_its_midnight_find_each_other(by_number):
    midnights = np.array(DAYS, "M8[ns]")
    expected = by_number["completion"].predict(PAIRS)
    assert_allclose(fitted("polars", DAYS).predict(midnights[PAIRS]), expected)
    model = MAKERS["completion"]().fit(midnights[PAIRS], VALUES)
    assert_allclose(model.predict(pairs_of("python", DAYS)), expected)
    wider = model.fold_in([(date(2024, 4, 1), DAYS[0])], [1.0])
    assert spelled(wider.row_ids_[-1:]) == spelled([datetime(2024, 4, 1)])
    with pytest.raises(TypeError, match="fitted on ids of type date,"):
        fitted("polars", DAYS).recommend(datetime(2024, 3, 1, 12))


def test_an_unseen_time_is_named_as_a_time():
    model = MAKERS["completion"]().fit(np.array(DAYS, "M8[ns]")[PAIRS], VALUES)
    with pytest.warns(sr.FallbackWarning, match="unseen row ids .*2025"):
        model.recommend(np.array(["2025-01-01"], "M8[ns]"))


@pytest.mark.parametrize("convert", [pa.Array.to_pandas, pl.from_arrow, lambda ids: ids])
@pytest.mark.parametrize(("second", "cause"), [(1, "finer than a microsecond"), (None, "missing")])
def test_a_time_that_cannot_be_an_id_is_refused_by_place(convert, second, cause):
    ids = convert(pa.array([0, second], pa.timestamp("ns", PARIS.key)))
    with pytest.raises(ValueError, match=rf"row_ids\[1\] .*{cause}"):
        fitted("arrow").recommend(ids)


def test_a_model_that_stored_its_hours_in_utc_takes_more_of_them():
    model = sr.load(Path(__file__).parents[2] / "releases/0.2.0/log-zoned-frame.npz")
    later = zoned_frame()[:3].assign(when=pd.Timestamp("2025-01-01 01:00", tz=PARIS))
    wider = model.fold_in(later, [1.0, 2.0, 3.0])
    assert spelled(wider.row_ids_[-1:]) == spelled([datetime(2025, 1, 1)])
    assert wider.is_determined(pd.concat([later, zoned_frame()])).all()


def test_a_saved_time_in_an_unknown_zone_keeps_its_instant():
    assert Archive().decode({"datetime": "2024-10-27T02:00:00+01:00[No/Where]"}) == INSTANTS[5]
