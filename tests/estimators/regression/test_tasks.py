"""Tasks in long form and their learned prior, against the model that drew them."""

import pickle
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import spectrank as sr
from spectrank.estimators.regression import hierarchy
from spectrank.solvers.learned.task_prior import HierarchicalFit, Lines

MEAN, ROOT = np.array([3.0, 2, -1, 0, 1]), np.diag([1, 0.7, 0.5, 0.4, 0.3]) + 0.2


def panel(count=150, lines=6, seed=0):
    """(X, y, tasks) to fit, and as many again to test. The first coefficient is the intercept."""
    rng = np.random.default_rng(seed)
    W = MEAN + rng.standard_normal((count, 5)) @ ROOT
    tasks = rng.permutation(np.repeat(np.arange(count), lines))
    for _ in range(2):
        X = rng.standard_normal((len(tasks), 4))
        yield X, W[tasks, 0] + np.vecdot(X, W[tasks, 1:]) + rng.standard_normal(len(X)), tasks


def posterior_mean(design, y, mean, covariance, precisions):
    """The closed form for one task. An infinite variance is a flat prior."""
    inverse = np.linalg.pinv(covariance)
    weighted = design.T * precisions
    return np.linalg.solve(weighted @ design + inverse, weighted @ y + inverse @ mean)


@pytest.fixture(scope="module")
def fitted():
    (X, y, tasks), test = panel()
    return sr.MultiTaskRegressor().fit(X, y, tasks=tasks), (X, y, tasks), test


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(["shared", "free", "none"]))
def test_the_coefficients_are_posterior_means(seed, intercepts):
    rng = np.random.default_rng(seed)
    tasks = rng.permutation(np.repeat(np.arange(6), rng.integers(1, 9, 6)))
    X, y = rng.normal(size=(len(tasks), 3)), rng.normal(size=len(tasks))
    weights = rng.uniform(0.5, 2, len(y))
    fit = HierarchicalFit(Lines(X, np.arange(len(y)), tasks, y, weights, 6), intercepts)
    state = list(islice(fit.states(), 3))[-1]
    prior, (slopes, offsets), likelihood = fit.prior, fit.coefficients(), 0
    design = X if intercepts == "none" else np.column_stack([np.ones(len(y)), X])
    flat = (design.shape[1] - len(prior.mean), 0)
    mean, covariance = np.pad(prior.mean, flat), np.pad(prior.covariance, flat)
    for task in range(6):
        own = tasks == task
        precisions = weights[own] / weights.mean() / prior.noise
        expected = posterior_mean(design[own], y[own], mean, covariance, precisions)
        assert_allclose(np.append(offsets[task], slopes[task])[-len(mean) :], expected, atol=1e-8)
        spread = design[own] @ covariance @ design[own].T + np.diag(1 / precisions)
        likelihood += multivariate_normal.logpdf(y[own], design[own] @ mean, spread)
    if intercepts != "free":
        by_weights = np.log(weights / weights.mean()).mean() / 2
        assert_allclose(state.objective, by_weights - likelihood / len(y))


def test_the_default_is_near_the_model_that_drew_the_data(fitted):
    model, (X, y, tasks), (new, actual, _) = fitted
    design = np.column_stack([np.ones(len(y)), X])
    best = np.array(
        [
            posterior_mean(design[tasks == task], y[tasks == task], MEAN, ROOT.T @ ROOT, 1)
            for task in range(150)
        ]
    )[tasks]
    least = np.std(best[:, 0] + np.vecdot(new, best[:, 1:]) - actual)
    assert model.model_ == "a prior learned across the tasks"
    assert np.std(model.predict(new, tasks) - actual) < 1.02 * least
    assert_allclose(model.predict(new, tasks), model.predict(new)[np.arange(len(new)), tasks])
    assert model.score(new, actual, tasks=tasks) > 0.7


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize("shift", [0, 1000], ids=["seen", "unseen"])
def test_intervals_cover(fitted, level, shift):
    model, _, (X, y, tasks) = fitted
    low, high = model.predict_interval(X, tasks + shift, level)
    assert abs(np.mean((low <= y) & (y <= high)) - level) < 0.05


def test_an_unseen_task_gets_the_shared_mean(fitted):
    model, (X, y, _), _ = fitted
    pooled = np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]
    assert_allclose(model.predict(np.eye(4), [-1] * 4), pooled[0] + pooled[1:], atol=0.2)


def test_intervals_cover_in_wide_form_whatever_the_units():
    rng = np.random.default_rng(0)
    X, W = rng.normal(size=(400, 8)), rng.normal(size=(8, 2)) @ rng.normal(size=(2, 12))
    Y = (X @ W + rng.normal(size=(400, 12))) * np.logspace(-3, 3, 12)
    low, high = sr.MultiTaskRegressor().fit(X[:100], Y[:100]).predict_interval(X[100:])
    covered = ((low <= Y[100:]) & (Y[100:] <= high)).mean(axis=0)
    assert 0.87 < covered.mean() < 0.94
    assert covered.min() > 0.75


def test_any_ids_give_the_same_fit_and_are_saved(fitted, tmp_path):
    model, (X, y, tasks), _ = fitted
    names = pd.Series([f"shop {task:03}" for task in tasks], dtype="category")
    named = sr.MultiTaskRegressor().fit(X, y, tasks=names)
    sr.save(named, tmp_path / "model.npz")
    for copy in sr.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(named)):
        assert copy.tasks_[7] == "shop 007"
        assert_allclose(copy.predict_interval(X, list(names)), model.predict_interval(X, tasks))


def test_tasks_of_one_line_each_share_their_slopes():
    (X, y, tasks), _ = panel(600, 1)
    model = sr.MultiTaskRegressor().fit(X, y, tasks=tasks)
    assert_allclose(model.coef_.mean(axis=0), MEAN[1:], atol=0.3)


def test_a_task_in_other_units_does_not_swamp_the_rest():
    (X, y, tasks), (new, actual, _) = panel(40, 20)
    units = np.where(tasks == 0, 1e6, 1)
    model = sr.MultiTaskRegressor().fit(X, y * units, tasks=tasks)
    assert np.std(model.predict(new, tasks) / units - actual) < 1.25


def test_a_missing_target_or_a_weight_of_zero_drops_its_line():
    (X, y, tasks), _ = panel(30)
    kept = (tasks != 3) & (np.arange(len(y)) % 7 > 0)
    clean = sr.MultiTaskRegressor().fit(X[kept], y[kept], tasks=tasks[kept])
    gappy = sr.MultiTaskRegressor().fit(X, np.where(kept, y, np.nan), tasks=tasks)
    weighted = sr.MultiTaskRegressor().fit(X, y, kept * 2.0, tasks=tasks)
    assert 3 not in gappy.tasks_
    assert_array_equal(gappy.coef_, clean.coef_)
    assert_allclose(weighted.coef_, clean.coef_, atol=1e-6)


def test_a_prior_from_some_tasks_serves_all(fitted, monkeypatch):
    monkeypatch.setattr(hierarchy, "_AMPLE_LINES", 1)
    monkeypatch.setattr(hierarchy, "_AMPLE_TASKS", 37)
    whole, (X, y, tasks), (new, actual, _) = fitted
    model = sr.MultiTaskRegressor().fit(X, y, tasks=tasks)
    errors = [np.std(each.predict(new, tasks) - actual) for each in (model, whole)]
    assert errors[0] != errors[1]
    assert errors[0] < 1.05 * errors[1]
    assert model.predict_interval(new, tasks)[0].shape == actual.shape


def test_bad_input_is_named(fitted):
    model, (X, y, tasks), _ = fitted
    with pytest.raises(ValueError, match="one id for each of 900 rows"):
        model.predict(X, tasks[1:])
    with pytest.raises(TypeError, match="convert them to match"):
        model.predict(X[:1], ["7"])
    with pytest.raises(ValueError, match="pass tasks"):
        model.score(X, y)
    with pytest.raises(ValueError, match="one target for each row"):
        sr.MultiTaskRegressor().fit(X, X, tasks=tasks)
    with pytest.raises(ValueError, match=r"tasks\[1\] is missing"):
        sr.MultiTaskRegressor().fit(X[:3], y[:3], tasks=["a", None, "b"])
    with pytest.raises(ValueError, match="this fit has none"):
        sr.MultiTaskRegressor(sr.Trace(1)).fit(X, y, tasks=tasks).predict_interval(X, tasks)
