"""A fit on a card gives the CPU's model, in arrays that need no card."""

import pickle
import sys

import numpy as np
import pytest
from noises import fitted, noisy, predicted
from numpy.testing import assert_allclose, assert_array_equal
from referees import gappy_table, ratings_log, rmse

import spectrank as sr
from spectrank.kernels.cpu import component_loops, gap_loops, posterior_loops, row_loops
from spectrank.solvers.learned import variational as factors
from spectrank.solvers.tensor import covariance


def on_both(card, monkeypatch, fit):
    """(on the card, on the CPU). The card's fit may not touch a loop of the CPU's."""
    expected = fit("cpu")
    with monkeypatch.context() as patch:
        for name in "ridge_rows", "residual_rows", "multiply_rows":
            patch.delattr(row_loops, name)
        patch.delattr(posterior_loops, "posterior_rows")
        patch.delattr(gap_loops, "single_rows")
        patch.delattr(component_loops, "mixture_rows")
        return fit(card), expected


@pytest.mark.parametrize("penalty", ["auto", "trace", "hypentropy", sr.Berhu(1, 5)], ids=str)
def test_a_log_fits_saves_and_predicts_without_the_card(card, penalty, monkeypatch, tmp_path):
    pairs, values, unseen, answers = ratings_log()
    (pairs, values), features = (a[pairs.max(axis=1) < 20] for a in (pairs, values)), {}
    unseen, answers = (a[unseen.max(axis=1) < 20] for a in (unseen, answers))
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)
    if penalty == "auto":
        monkeypatch.setattr(factors, "_SINGLE_ENTRIES", 0)
        features = {"row_features": np.linspace(0, 1, 22)[:, None]}

    def fit(device):
        return sr.MatrixCompletion(penalty, device=device).fit(pairs, values, **features)

    model, expected = on_both(card, monkeypatch, fit)
    predictions, lists = model.predict(unseen), model.recommend([0, 5], 2)
    assert rmse(predictions, expected.predict(unseen)) < 0.01 * rmse(predictions, answers)
    assert model.result_.objective == pytest.approx(expected.result_.objective, rel=1e-3)
    sr.save(model, tmp_path / "model.npz")
    assert sr.load(tmp_path / "model.npz", card).device == "cuda"
    assert b"cupy" not in pickle.dumps(model)

    monkeypatch.setitem(sys.modules, "cupy", None)
    loaded = sr.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(unseen), predictions)
    assert_array_equal(loaded.predict_interval(unseen), model.predict_interval(unseen))
    assert loaded.recommend([0, 5], 2) == lists


@pytest.mark.filterwarnings("ignore::spectrank.FallbackWarning")
@pytest.mark.parametrize("n", [1, 3, 100])
def test_recommendations_are_the_best_predictions(device, n):
    pairs, values, *_ = ratings_log()
    pairs, values = np.vstack([pairs, pairs[:200] + 100]), np.append(values, values[:200])
    model = sr.MatrixCompletion(sr.Trace(2.0)).fit(pairs, values).set_params(device=device)
    rows, cols = [3, 7, pairs[-1, 0]], model.col_ids_
    for row, ranking in zip(rows, model.recommend(rows, n), strict=True):
        fresh = np.setdiff1d(cols, pairs[pairs[:, 0] == row, 1])
        scores = model.predict([(row, col) for col in fresh])
        assert ranking == fresh[np.argsort(-scores, kind="stable")[:n]].tolist()
        assert_allclose(ranking.scores, np.sort(scores)[::-1][:n])
    assert model.recommend([], n) == []
    assert model.recommend(3, n, candidates=[]) == []


def test_a_table(card, monkeypatch):
    table, _ = gappy_table(rows=36, columns=5, rank=1, noise=0.3)
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)
    model, expected = (sr.LowRankImputer(device=device).fit(table) for device in (card, "cpu"))
    assert model.model_ == expected.model_
    assert_allclose(model.transform(table), expected.transform(table), rtol=1e-4)


def test_a_table_with_a_category_and_an_amount(card):
    levels, noise = np.arange(30) % 2, np.random.default_rng(0).normal(0, 0.2, 30)
    table = np.column_stack([np.exp(3 * levels + noise), levels])
    table[1, 0] = np.nan
    filled = sr.LowRankImputer(kinds={1: "category"}, device=card).fit_transform(table)
    assert filled[1, 0] == pytest.approx(np.exp(3), rel=0.1)


@pytest.mark.parametrize("penalty", ["auto", sr.Trace(0.5)], ids=str)
def test_a_tensor(card, penalty, monkeypatch):
    monkeypatch.setattr(covariance, "_SHORTEST_FAST", 12)
    monkeypatch.setattr("spectrank.kernels.unfolding._SHORTEST_GUESSED", 12)
    rng = np.random.default_rng(0)
    waves = (np.exp(np.sin(np.arange(n) / 3)) for n in (30, 8, 6))
    truth = np.einsum("i,j,k", *waves)
    gappy = np.where(rng.random(truth.shape) < 0.5, truth + rng.normal(0, 0.1, truth.shape), np.nan)
    fills = [sr.TensorImputer(penalty, device=d).fit_transform(gappy) for d in (card, "cpu")]
    assert rmse(*fills) < 0.2 * rmse(fills[1], truth)


def test_regressions(card, monkeypatch):
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 2)
    rng = np.random.default_rng(0)
    X, A, W = (
        rng.normal(size=(30, 4)),
        rng.normal(size=(40, 4, 3)),
        np.outer([1, 2, 0, 1], [1, -1, 2]),
    )
    Y, y = X @ W + rng.normal(1, 0.3, (30, 3)), np.tensordot(A, W) + rng.normal(1, 0.3, 40)
    for kind, data in (sr.MultiTaskRegressor, (X, Y)), (sr.TraceRegressor, (A, y)):
        model, expected = (kind(device=device).fit(*data) for device in (card, "cpu"))
        assert_allclose(model.coef_, expected.coef_, atol=1e-3)
        assert_allclose(model.intercept_, expected.intercept_, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "shape", "noise", "settings"),
    [
        ("log", (20, 16), "ones", {"max_rank": 2}),
        ("log", (20, 16), "error bars", {"max_rank": 2}),
        ("log", (20, 16), "counts", {"penalty": sr.Trace(4), "loss": "poisson", "biases": "joint"}),
        ("table", (30, 5), "error bars", {}),
        ("table", (20, 12), "counts", {"loss": "poisson", "max_rank": 2}),
        ("tensor", (8, 7, 6), "error bars", {}),
        ("tensor", (8, 7, 6), "ones", {}),
    ],
    ids=str,
)
def test_weights_and_links(card, kind, shape, noise, settings, monkeypatch):
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)
    data = noisy(noise, shape)
    ours, theirs = (
        predicted(
            fitted(kind, data.values, data.weights, device=device, tol=1e-2, **settings),
            data.values,
        )
        for device in (card, "cpu")
    )
    assert rmse(ours, theirs) < 0.1 * data.error(theirs)
