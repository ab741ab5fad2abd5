from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from measurements import CASES, draw
from numpy.testing import assert_allclose, assert_array_equal
from referees import gappy_table, ratings_log, rmse, solved
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import spectrank as sr

NAMES = ["auto", "trace", "berhu", "hypentropy"]


def tasks(samples=60, features=20, count=15, seed=0):
    """(X, Y with gaps, new X, their noiseless targets)."""
    rng = np.random.default_rng(seed)
    W = rng.standard_normal((features, 2)) @ rng.standard_normal((2, count))
    X, new = rng.standard_normal((2, samples, features)) + 2
    Y = X @ W + np.arange(count) + 2 * rng.standard_normal((samples, count))
    return X, np.where(rng.random(Y.shape) < 0.3, np.nan, Y), new, new @ W + np.arange(count)


REPEATS = {"check_sample_weight_equivalence_on_dense_data": "repeats change what is held out"}


@parametrize_with_checks([sr.MultiTaskRegressor()], expected_failed_checks=lambda _: REPEATS)
@pytest.mark.usefixtures("one_fold")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_whole_weight_repeats_its_sample():
    X, Y, new, _ = tasks(30, 5, 4)
    times, A = np.random.default_rng(0).integers(4, size=30), X[:, :4].reshape(30, 2, 2)
    for kind, data, query in (
        (sr.MultiTaskRegressor, (X, Y), new),
        (sr.TraceRegressor, (A, np.nan_to_num(Y[:, 0])), A),
    ):
        model = kind(sr.Trace(5), tol=1e-10)
        expected = model.fit(*(part.repeat(times, 0) for part in data)).predict(query)
        assert_allclose(model.fit(*data, sample_weight=times).predict(query), expected, atol=1e-3)


def test_tuning_uses_the_weights():
    X, Y, new, truth = tasks()
    deviations = 10 ** np.random.default_rng(1).uniform(0, 1.5, Y.shape)
    Y = Y + deviations * np.random.default_rng(2).standard_normal(Y.shape)
    plain, weighted = (
        rmse(sr.MultiTaskRegressor().fit(X, Y, weights).predict(new), truth)
        for weights in (None, 1 / (4 + deviations**2))
    )
    assert weighted < 0.6 * plain


def test_intercepts_and_gaps_against_cvxpy():
    X, Y, _, _ = tasks(15, 4, 3)
    W, b, seen = cp.Variable((4, 3)), cp.Variable((1, 3)), ~np.isnan(Y)
    misses = cp.multiply(seen, X @ W + np.ones((15, 1)) @ b - np.nan_to_num(Y))
    best = solved(cp.sum_squares(misses) / 2 + 5 * cp.normNuc(W))
    model = sr.MultiTaskRegressor(sr.Trace(5), tol=1e-9).fit(X, Y)
    assert model.result_.objective == pytest.approx(best, rel=1e-6)
    assert_allclose(model.coef_, W.value.T, atol=1e-3)
    assert_allclose(model.intercept_, b.value[0], atol=1e-2)


@pytest.mark.parametrize("penalty", NAMES)
def test_sharing_beats_a_ridge_for_each_task_in_any_units(penalty):
    X, Y, new, truth = tasks()
    alone = [RidgeCV().fit(X[y == y], y[y == y]).predict(new) for y in Y.T]
    model = sr.MultiTaskRegressor(penalty).fit(X, Y)
    assert rmse(model.predict(new), truth) < 0.8 * rmse(np.transpose(alone), truth)
    assert model.score(X, Y) > 0.6
    a, b = 2.0 ** np.arange(-10, 10), 2.0 ** np.arange(15)
    scaled = sr.MultiTaskRegressor(penalty).fit(X * a, Y * b).predict(new * a)
    assert_allclose(scaled / b, model.predict(new), rtol=1e-5)


@pytest.mark.parametrize("penalty", NAMES)
@pytest.mark.usefixtures("one_fold")
def test_empty_and_constant_tasks(penalty):
    X, Y, new, _ = tasks(count=3)
    Y[:, 0], Y[:, 1] = np.nan, 7
    with pytest.warns(sr.FallbackWarning, match="task 0"):
        predicted = sr.MultiTaskRegressor(penalty).fit(X, Y).predict(new)
    assert_allclose(predicted[:, 0], (7 + np.nanmean(Y[:, 2])) / 2)
    assert_allclose(predicted[:, 1], 7)


@pytest.mark.parametrize(
    ("penalty", "is_complex"),
    list(product([*NAMES, "entropy", sr.Hypentropy(1e-4), sr.Trace(2)], [False, True])),
    ids=str,
)
@pytest.mark.usefixtures("one_fold")
def test_trace_regression_recovers_and_saves(penalty, is_complex, tmp_path):
    rng = np.random.default_rng(0)
    A, x = draw(rng, is_complex, 90, 10, 10), draw(rng, is_complex, 10)
    truth, offset = np.outer(x, x.conj()), 5 + 2j if is_complex else 5
    y = np.tensordot(A.conj(), truth) + offset + 0.1 * draw(rng, is_complex, 90)
    model = sr.TraceRegressor(penalty, fit_intercept=True).fit(A, y)
    assert np.linalg.norm(model.coef_ - truth) < 0.05 * np.linalg.norm(truth)
    assert model.intercept_ == pytest.approx(offset, abs=0.2)
    assert 0.99 < model.score(A, y) < 1
    sr.save(model, tmp_path / "model")
    assert_array_equal(sr.load(tmp_path / "model").predict(A), model.predict(A))


@pytest.mark.parametrize("name", CASES)
def test_default_takes_every_operator(name):
    op, y = CASES[name].op, CASES[name].data(noise=0)
    model = sr.TraceRegressor().fit(op, y)
    assert np.linalg.norm(model.predict(op) - y) <= np.linalg.norm(y) * (1 + 1e-9)


def test_trace_regressor_cross_validates():
    A = np.random.default_rng(0).standard_normal((90, 5, 6))
    assert cross_val_score(sr.TraceRegressor(), A, A.sum(axis=(1, 2)), cv=3).min() > 0.999


@pytest.mark.parametrize("penalty", ["hypentropy", sr.Hypentropy(1e-3)], ids=str)
def test_completing_estimators_take_a_mirror_map(penalty, tmp_path):
    pairs, values, unseen, truth = ratings_log()
    model = sr.MatrixCompletion(penalty).fit(pairs, values)
    assert rmse(model.predict(unseen), truth) < 0.4 * truth.std()
    table, whole = gappy_table()
    sr.save(sr.LowRankImputer(penalty).fit(table), tmp_path / "model")
    misses = (sr.load(tmp_path / "model").transform(table) - whole) / whole.std(axis=0)
    assert rmse(misses[np.isnan(table)], 0) < 0.3


def test_unsupported_mirror_settings_are_refused():
    pairs, values, _, _ = ratings_log()
    with pytest.raises(ValueError, match="row ids differ"):
        sr.MatrixCompletion(sr.Entropy(1)).fit(pairs, values)
    with pytest.raises(ValueError, match="square"):
        sr.LowRankImputer("entropy").fit(np.eye(3))
    with pytest.raises(ValueError, match="max_rank"):
        sr.MatrixCompletion("hypentropy", max_rank=2).fit(pairs, values)


@pytest.mark.usefixtures("one_fold")
def test_auto_falls_to_ridge_on_collinear_features_with_no_shared_structure():
    rng = np.random.default_rng(0)
    mixing = np.geomspace(1, 1e-4, 12)[:, None] * rng.standard_normal((12, 12))
    X, coef = rng.standard_normal((300, 12)) @ mixing, 30 * rng.standard_normal((12, 2))
    model = sr.MultiTaskRegressor().fit(X[:100], X[:100] @ coef + 0.1 * rng.normal(size=(100, 2)))
    assert (model.penalty_.tau, model.converged_) == (0, True)
    assert np.sqrt(np.mean((model.predict(X[100:]) - X[100:] @ coef) ** 2)) < 0.06
