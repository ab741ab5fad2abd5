import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from spectrank.solvers.supervised.forest import ForestGrower
from spectrank.solvers.supervised.multinomial import fit_multinomial


def classes(rows, count, width=3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width))
    truth = softmax(x @ rng.normal(size=(width, count)), axis=1)
    return x, np.sum(truth.cumsum(axis=1) < rng.random((rows, 1)), axis=1)


@pytest.mark.parametrize("count", [2, 4])
def test_ample_rows_give_the_maximum_likelihood(count):
    x, labels = classes(5000, count)
    expected = LogisticRegression(C=1e6, tol=1e-8).fit(x, labels).predict_proba(x)
    assert_allclose(fit_multinomial(x, labels, count).model.probabilities(x), expected, atol=0.02)


@pytest.mark.parametrize("count", [2, 3])
def test_left_out_probabilities_are_those_of_refits(count):
    x, labels = classes(70, count, 6)
    fit, rows = fit_multinomial(x, labels, count), np.arange(70)
    refits = (fit_multinomial(x[rows != at], labels[rows != at], count).model for at in rows)
    exact = np.vstack([model.probabilities(x[[at]]) for at, model in enumerate(refits)])
    truth, ours, fitted = (
        -np.log(p[rows, labels]).mean() for p in (exact, fit.left_out, fit.model.probabilities(x))
    )
    assert abs(ours - truth) < 0.45 * (truth - fitted)


def test_drawn_coefficients_vary_as_the_information_says():
    x, labels = classes(2000, 2, 1)
    model, rng = fit_multinomial(x, labels, 2).model, np.random.default_rng(0)
    draws = np.log([model.probabilities(np.array([[0.0], [1.0]]), rng) for _ in range(1000)])
    design, p = np.column_stack([x, np.ones(2000)]), model.probabilities(x)[:, 0]
    expected = np.linalg.inv(design.T * (p * (1 - p)) @ design)[0, 0]
    assert np.diff(np.diff(draws), axis=1).var() == pytest.approx(expected, rel=0.15)


def test_trees_that_left_a_row_out_know_nothing_of_it():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(600, 3)), rng.integers(2, size=600)
    (grower := ForestGrower(x, labels, [1], [0], np.arange(len(x)), classes=2)).grow(30)
    assert np.mean(grower.forest.predicted(x)[0].argmax(axis=1) == labels) > 0.98
    assert np.mean(grower.left_out[0].argmax(axis=1) == labels) < 0.56


def test_a_forest_of_numbers_finds_a_step_among_noise():
    x = np.random.default_rng(0).normal(size=(1000, 10))
    grower = ForestGrower(x[:800], 3.0 * (x[:800, 4] > 0.5), [5], [0], np.arange(0))
    for _ in range(3):
        grower.grow(9)
    assert np.abs(grower.forest.predicted(x[800:])[0, :, 0] - 3 * (x[800:, 4] > 0.5)).mean() < 0.15


def walk(forest, tree, row, size):
    """The targets in the first node on a row's path that is no larger than `size`."""
    node, first, last = 0, 0, forest.targets.shape[1]
    nodes, cuts = (each[forest.starts[tree] :] for each in (forest.nodes, forest.thresholds))
    while last - first > size and nodes[node, 0] >= 0:
        feature, middle, left = nodes[node]
        is_left = np.float32(row[feature]) <= cuts[node]
        node, first, last = (left, first, middle) if is_left else (left + 1, middle, last)
    return forest.targets[tree, first:last]


@settings(max_examples=20)
@given(st.integers(2, 65), st.integers(1, 12), st.integers(0, 5), st.integers(0, 99))
def test_votes_are_those_of_walking_each_tree_row_by_row(rows, width, count, seed):
    rng = np.random.default_rng(seed)
    x, asked = rng.integers(4, size=(rows, width)) * 1.0, 4 * rng.random((30, width))
    targets = rng.integers(count, size=rows) if count else rng.normal(size=rows)
    grower = ForestGrower(x, targets, [9, 2], [seed], np.arange(0), classes=count)
    grower.grow(2)
    grower.grow(3)
    forest = grower.forest
    for size, found in zip([9, 2], forest.predicted(asked), strict=True):
        leaves = [[walk(forest, tree, row, size) for tree in range(5)] for row in asked]
        means = [
            [(np.eye(count)[y] if count else y[:, None]).mean(0) for y in own] for own in leaves
        ]
        assert_allclose(found, np.mean(means, axis=1), atol=1e-6)


def test_a_regression_with_a_given_ridge_is_scikit_learns_even_with_copied_features():
    x, labels = classes(3000, 4)
    x = np.tile(x, 20)
    expected = LogisticRegression(C=0.1, tol=1e-10, max_iter=2000).fit(x, labels).predict_proba(x)
    assert_allclose(
        fit_multinomial(x, labels, 4, 10.0).model.probabilities(x), expected, atol=0.005
    )
