import numpy as np
import pytest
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
