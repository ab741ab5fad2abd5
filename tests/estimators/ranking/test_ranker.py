"""What `Ranker` recommends, in each of its forms."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from sklearn.exceptions import NotFittedError
from tastes import SHOP, choices, share_to_taste, without_exact_filters

import spectrank as sr
from spectrank.estimators.ranking import forms, learning

PAIRS = choices()


@pytest.fixture(scope="module", params=["few columns", "few rows", "low rank"])
def fitted(request):
    pairs = choices(80, 160, 14) if request.param == "few rows" else PAIRS
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "low rank":
            without_exact_filters(patch)
        model = sr.Ranker().fit(pairs)
    assert ("of rank" in model.model_) == (request.param == "low rank")
    return model, pairs


def test_it_finds_the_tastes_and_leaves_out_what_was_seen(fitted):
    model, pairs = fitted
    lists = model.recommend(rows := model.row_ids_, 3)
    assert share_to_taste(rows, lists) > 0.93
    assert not {(u, i) for u, own in zip(rows, lists, strict=True) for i in own} & {
        *map(tuple, pairs)
    }
    assert model.validation_ndcg_ > 0.2


def test_every_way_to_a_score_agrees(fitted):
    model, pairs = fitted
    own, ranked = pairs[pairs[:, 0] == 5, 1], model.recommend(5, 999, exclude_seen=False)
    assert sorted(ranked) == model.col_ids_.tolist()
    basket = model.recommend_for([*own, own[0]], 999, exclude_seen=False)
    assert_allclose(basket.scores, ranked.scores, atol=1e-5)
    assert_allclose(
        model.recommend([5] * 6, 999, exclude_seen=False)[3].scores, ranked.scores, atol=1e-5
    )
    assert_allclose(model.predict([(5, i) for i in ranked]), ranked.scores, atol=1e-5)
    for column in model.recommend(5)[0], own[0]:
        why = model.explain(5, column, 999)
        assert set(why) == set(own) - {column}
        assert why.scores.sum() == pytest.approx(model.predict([(5, column)])[0], abs=1e-5)
        assert (np.diff(why.scores) <= 0).all()


def test_candidates_and_exclusions(fitted):
    model = fitted[0]
    best = model.recommend(5, 8)
    assert model.recommend(5, candidates=best[6:1:-2]) == best[2:7:2]
    assert model.recommend(5, 7, seen=[(5, best[0])]) == best[1:]
    assert model.recommend(5, candidates=[]) == model.recommend([]) == []


def test_similar_columns_share_a_taste(fitted):
    lists = fitted[0].similar_columns(columns := fitted[0].col_ids_, 2)
    assert share_to_taste(columns, lists) > 0.8
    assert all(column not in own for column, own in zip(columns, lists, strict=True))


def test_it_is_saved_whole(fitted, tmp_path):
    sr.save(model := fitted[0], tmp_path / "model")
    for twin in sr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert (twin.model_, twin.validation_ndcg_) == (model.model_, model.validation_ndcg_)
        assert twin.recommend(model.row_ids_) == model.recommend(model.row_ids_)
        assert_array_equal(twin.recommend_for([1, 5]).scores, model.recommend_for([1, 5]).scores)


def test_folding_in_gives_the_lists_of_a_visitor_with_the_same_choices(fitted, tmp_path):
    model, pairs = fitted
    before, own = model.recommend([5, 6]), pairs[pairs[:, 0] == 5, 1]
    more = [(5, before[0][0]), (9000, own[0]), (9000, own[1]), (9001, -7)]
    with pytest.warns(sr.FallbackWarning, match="unseen column ids -7; they are left out"):
        sr.save(model.fold_in(more), tmp_path / "model")
    twin = sr.load(tmp_path / "model")
    assert twin.row_ids_.tolist() == [*model.row_ids_, 9000]
    for row, basket in (5, [*own, before[0][0]]), (9000, own[:2]):
        assert_allclose(twin.recommend(row).scores, model.recommend_for(basket).scores, atol=1e-5)
    assert twin.explain(9000, twin.recommend(9000)[0])[0] in own[:2]
    assert twin.recommend(6) == before[1]
    assert model.recommend([5, 6]) == model.fold_in([]).recommend([5, 6]) == before


def test_links_find_what_the_directions_cannot_hold(monkeypatch):
    """There are far more groups than directions, and a row takes five of one group's six."""
    without_exact_filters(monkeypatch)
    groups = np.random.default_rng(0).permuted(np.tile(np.arange(6), (4000, 1)), axis=1)
    groups += 6 * (np.arange(4000)[:, None] % 800)
    pairs = np.column_stack([np.arange(4000).repeat(5), groups[:, :5].ravel()])
    lists = sr.Ranker().fit(pairs).recommend(np.arange(4000), 1)
    assert np.mean(np.ravel(lists) == groups[:, 5]) > 0.95


def test_an_affordable_exact_filter_is_kept_only_if_it_is_better(monkeypatch):
    monkeypatch.setattr(learning, "affordable_inversions", lambda *_: 6)
    assert "of rank" in sr.Ranker().fit(PAIRS).model_
    poor = replace(forms._FIRST_LINKED, rank=1, rest=0.0)
    monkeypatch.setattr(forms, "_tuned_low_rank", lambda *_: poor)
    assert "exact" in sr.Ranker().fit(PAIRS).model_


def test_a_log_of_ones():
    assert sr.Ranker().fit(SHOP, np.ones(8)).recommend("u3")[0] == "jam"
    with pytest.warns(sr.FallbackWarning, match="every value is 1.*Ranker"):
        sr.MatrixCompletion().fit(SHOP, np.ones(8))


def test_an_unknown_row_gets_the_popular_columns():
    model = sr.Ranker().fit(SHOP)
    with pytest.warns(sr.FallbackWarning, match="'u9'; they get the popular columns"):
        assert model.recommend("u9")[::3] == ["tea", "axe"]
    with pytest.warns(sr.FallbackWarning, match="'gin'; they are left out"):
        assert model.recommend_for(["gin"]) == model.recommend_for([])
    assert model.recommend_for([])[0] == "tea"
    assert model.set_params(unseen="nan").recommend("u9") == []
    assert np.isnan(model.predict([("u9", "tea"), ("u3", "gin"), ("u3", "jam")])).tolist() == [
        1,
        1,
        0,
    ]


def test_ties_go_by_popularity_and_then_by_lot():
    pairs = [(k, k) for k in range(30)] + [(30, 17)]
    lists = [sr.Ranker(random_state=seed).fit(pairs).recommend(0) for seed in (0, 1)]
    assert lists[0][0] == lists[1][0] == 17
    assert sorted(lists[0][1:]) != lists[0][1:] != lists[1][1:]


def test_any_container_order_or_repetition_gives_one_model():
    expected = sr.Ranker().fit(PAIRS).recommend([0, 1, 2])
    frame = pd.DataFrame(np.random.default_rng(0).permutation(PAIRS), columns=["u", "i"])
    repeated = np.vstack([PAIRS, PAIRS[::3]])
    for pairs in frame, pl.from_pandas(frame), repeated, coo_array((np.ones(len(PAIRS)), PAIRS.T)):
        with sr.threads(1):
            assert sr.Ranker().fit(pairs).recommend([0, 1, 2]) == expected


def test_liked_prefers_what_will_be_rated_well():
    stars, rows = np.where(PAIRS[:, 1] % 8 < 4, 5, 2), list(range(4, 60))
    plain, liked = (
        sr.Ranker(x).fit(PAIRS, y).recommend(rows, 2) for x, y in ((None, None), (4, stars))
    )
    assert np.mean(np.array(liked) % 8 < 4) > 0.9 > 0.7 > np.mean(np.array(plain) % 8 < 4)
    assert share_to_taste(rows, liked) > 0.9


def test_a_zero_was_seen_but_not_chosen():
    model = sr.Ranker().fit([*SHOP, ("u3", "axe"), ("u5", "jam")], [1] * 8 + [0, 0])
    assert model.recommend("u3") == ["jam", "bag"]
    assert model.recommend("u5") == ["tea", "bag", "axe"]
    assert dict(zip(model.col_ids_, model.popularity_, strict=True))["axe"] == 1


@pytest.mark.parametrize("pairs", [[(0, 0)], [(0, 0), (0, 1)], [(0, 0), (1, 0)]])
def test_the_smallest_logs(pairs):
    assert sr.Ranker().fit(pairs).recommend(0) == []


@pytest.mark.parametrize(
    ("liked", "arguments", "message"),
    [
        (4, [SHOP], "liked needs the pairs' values"),
        (4, [SHOP, np.ones(8)], "liked is 4, but the highest value is 1"),
        (None, [SHOP, np.zeros(8)], "no value is above 0"),
        (None, [SHOP, [1] * 7 + [np.nan]], r"values\[7\]"),
        (None, [[]], "no observations"),
        (None, [np.ones((4, 3))], "two columns"),
    ],
)
def test_bad_input_is_named(liked, arguments, message):
    with pytest.raises(ValueError, match=message):
        (model := sr.Ranker(liked)).fit(*arguments)
    with pytest.raises(NotFittedError):
        model.recommend("u1")


def test_the_report_judges_it_beside_popularity(tmp_path):
    model = sr.Ranker().fit(PAIRS)
    ours, theirs = (test := sr.assess(model, PAIRS)).scores
    assert ours.ndcg > 2 * theirs.ndcg
    assert ours.catalogue_coverage > 2 * theirs.catalogue_coverage
    sr.write_report(model, tmp_path / "page.html", test, title="<b>")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Yes. The lists are much better" in page
    assert "<b>" not in page
    noise = np.argwhere(np.random.default_rng(0).random((200, 60)) < 0.1)
    sr.write_report(model, tmp_path / "page.html", noise)
    assert "No. The lists are not clearly better" in (tmp_path / "page.html").read_text("utf-8")


def test_a_split_by_time_hides_the_latest():
    """Each row ends with a column that only it has, which no list can hold."""
    pairs = np.array([(u, i) for u in range(40) for i in (u % 5, 5 + u % 3, 8, 100 + u)])
    test = sr.assess(sr.Ranker().fit(pairs), pairs, times=pairs[:, 1].astype("M8[D]"))
    assert (test.hidden, test.scores[0].recall, test.by_time) == (40, 0, True)
