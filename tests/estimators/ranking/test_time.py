"""What `Ranker` makes of the order of a row's choices, and of its repeats."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tastes import choices, walks, without_exact_filters

import spectrank as sr
from spectrank.estimators.ranking.history import History

PAIRS, TIMES = walks()


@pytest.fixture(scope="module", params=["few columns", "few rows", "low rank"])
def walked(request):
    pairs, times = walks(100, 120, 30) if request.param == "few rows" else (PAIRS, TIMES)
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "low rank":
            without_exact_filters(patch)
        return sr.Ranker().fit(pairs, times=times), pairs, times


def purchases(weeks=12, drift=0.0):
    """Each row has eight columns, with rates of their own. A share of those is redrawn weekly."""
    rng, lines = np.random.default_rng(0), []
    cols = np.array([rng.choice(80, 8, replace=False) for _ in range(300)])
    rates = rng.exponential(0.4, cols.shape)
    for week in range(weeks):
        rates = np.where(rng.random(cols.shape) < drift, rng.exponential(0.4, cols.shape), rates)
        at = np.arange(cols.size).repeat(rng.poisson(rates).ravel())
        lines.append(np.column_stack([at // 8, cols.ravel()[at], np.full(len(at), week)]))
    lines = np.vstack(lines)
    now = np.zeros((300, 80))
    np.put_along_axis(now, cols, rates, axis=1)
    return lines[:, :2], lines[:, 2], now


def rate_of(lists, rates):
    return np.take_along_axis(rates, np.array(lists), axis=1).mean()


def test_it_lists_what_comes_next(walked):
    model = walked[0]
    assert model.time_gain_ > 0.05
    firsts = [model.recommend_for([(j + 30) % 60, j], 1)[0] for j in range(59)]
    assert np.mean(np.array(firsts) == np.arange(59) + 1) > 0.9
    assert model.recommend_for([40, 10], 1) == [11]
    assert model.recommend_for([40, 10], 1, times=[2, 1]) == [41]


def test_every_way_to_a_score_agrees(walked):
    model, pairs, _ = walked
    own, ranked = pairs[pairs[:, 0] == 5, 1], model.recommend(5, 999, exclude_seen=False)
    assert_allclose(
        model.recommend_for(own, 999, exclude_seen=False).scores, ranked.scores, atol=1e-5
    )
    assert_allclose(model.predict([(5, i) for i in ranked]), ranked.scores, atol=1e-5)
    for column, score in list(zip(ranked, ranked.scores, strict=True))[::4]:
        assert model.explain(5, column, 999).scores.sum() == pytest.approx(score, abs=1e-5)


def test_folded_pairs_take_their_place_in_time(walked):
    model, pairs, _ = walked
    own = pairs[pairs[:, 0] == 5, 1].tolist()
    a, *_, b = (j for j in range(60) if j not in own)
    for twin, history in (
        (model.fold_in([(5, a), (5, b)]), [*own, a, b]),
        (model.fold_in([(5, a)]).fold_in([(5, b)]), [*own, a, b]),
        (model.fold_in([(5, a), (5, b)], times=[9000, -1]), [b, *own, a]),
    ):
        assert_allclose(twin.recommend(5).scores, model.recommend_for(history).scores, atol=1e-5)


def test_it_is_saved_whole(walked, tmp_path):
    sr.save(model := walked[0], tmp_path / "model")
    for twin in sr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (twin.model_, twin.time_gain_) == (model.model_, model.time_gain_)
        assert_array_equal(twin.recommend(5).scores, model.recommend(5).scores)


def test_any_order_of_lines_and_any_kind_of_time_give_one_model():
    days = TIMES // 2  # With ties.
    expected = sr.Ranker().fit(PAIRS, times=days).recommend(5)
    order = np.random.default_rng(0).permutation(len(days))
    dates = pd.Series(pd.to_datetime(days[order], unit="D"))
    for times in (
        days[order].tolist(),
        dates.to_numpy().astype("M8[h]"),
        dates.dt.tz_localize("Asia/Tokyo"),
        dates.dt.strftime("%d %b %Y"),
        dates.dt.strftime("%Y-%m-%d").tolist(),
        dates.dt.date.tolist(),
        dates - dates.min(),
        pl.from_pandas(dates),
    ):
        found = sr.Ranker().fit(PAIRS[order], times=times).recommend(5)
        assert_allclose(found.scores, expected.scores, atol=1e-5)


@pytest.mark.parametrize("span", [1, 10**6])
def test_times_that_say_nothing_leave_no_trace(span):
    pairs = choices()
    model = sr.Ranker().fit(pairs, times=np.random.default_rng(0).integers(span, size=len(pairs)))
    plain = sr.Ranker().fit(pairs)
    assert (model.time_gain_, plain.time_gain_) == (0, None)
    assert (model.model_, model.validation_ndcg_) == (plain.model_, plain.validation_ndcg_)
    assert_array_equal(model.recommend(5).scores, plain.recommend(5).scores)


def test_it_follows_what_has_become_popular():
    """Everyone draws from one catalogue, whose fashion moves along it."""
    rng = np.random.default_rng(0)
    times = rng.random(6000)
    cols = np.where(rng.random(6000) < 0.6, 150 * times + rng.normal(0, 12, 6000), -1)
    cols = np.where(cols < 0, rng.integers(150, size=6000), np.minimum(cols, 170).astype(int))
    model = sr.Ranker().fit(np.column_stack([rng.integers(150, size=6000), cols]), times=times)
    assert "the trend" in model.model_
    assert np.median(model.recommend(np.arange(150))) > 120


@pytest.mark.parametrize("is_timed", [False, True])
def test_it_ranks_what_will_be_bought_again_as_well_as_the_counts_do(is_timed):
    pairs, weeks, rates = purchases()
    counts = np.zeros(rates.shape)
    np.add.at(counts, tuple(pairs.T), 1)
    model = sr.Ranker().fit(pairs, times=weeks if is_timed else None)
    lists = model.recommend(np.arange(300), 3, exclude_seen=False)
    assert rate_of(lists, rates) > 0.99 * rate_of(np.argsort(-counts)[:, :3], rates)
    why = model.explain(0, lists[0][0], 99)
    assert why[0] == lists[0][0]
    assert why.scores.sum() == pytest.approx(lists[0].scores[0], rel=1e-5)
    assert not counts[0, model.recommend(0)].any()


def test_recent_repeats_count_for_more_where_habits_change():
    pairs, weeks, rates = purchases(40, drift=0.1)
    plain, timed = (
        rate_of(sr.Ranker().fit(pairs, times=x).recommend(range(300), 3, exclude_seen=False), rates)
        for x in (None, weeks)
    )
    assert timed > 1.1 * plain


def test_assess_fits_with_times_only_if_the_model_did():
    plain, timed = (
        sr.assess(sr.Ranker().fit(PAIRS, times=x), PAIRS, times=TIMES).scores[0].ndcg
        for x in (None, TIMES)
    )
    assert timed > plain + 0.05


@given(
    st.lists(st.tuples(*map(st.integers, [0] * 4, [5, 4, 2, 3])), max_size=30), st.integers(0, 30)
)
def test_a_joined_history_is_that_of_all_its_events(events, cut):
    def history(events, count):
        rows, cols, grades, times = np.array(events, int).reshape(-1, 4).T
        return History.of(rows, cols, grades.astype("i1"), times.astype(float), (count, 5))

    early = [event for event in events[:cut] if event[0] < 4]
    found = history(early, 4).joined(history(events[cut:], 6))
    kept = sorted(early + events[cut:], key=lambda event: (event[0], event[1], event[3], event[2]))
    ages = [len({x[3] for x in kept if x[0] == own[0] and x[3] > own[3]}) for own in kept]
    assert list(zip(found.rows, found.cols, found.grades, found.times, strict=True)) == kept
    assert found.ages.tolist() == ages


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, 2], "one time for each of the 3 pairs"),
        ([1, np.nan, 3], r"times\[1\]"),
        (pd.to_datetime(pd.Series(["2024-01-01", None, "2024-01-03"])), "row 1"),
        (["2024-01-01", "2024-01-02", "soon"], "row 2.*'soon'"),
        (["01/02/2024", "03/04/2024", "05/06/2024"], "the day or the month first"),
    ],
)
def test_bad_times_are_named(times, message):
    with pytest.raises(ValueError, match=message):
        sr.Ranker().fit(PAIRS[:3], times=times)
