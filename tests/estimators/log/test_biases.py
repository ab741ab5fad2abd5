import numpy as np
import pytest
from numpy.testing import assert_allclose

from spectrank.estimators.log.biases import fit_biases
from spectrank.operators import Entries
from spectrank.operators.terms.observed import InMemory


def test_offsets_solve_the_ridge_problem():
    rng = np.random.default_rng(0)
    rows, cols, y = rng.integers(6, size=30), rng.integers(5, size=30), rng.random(30)
    design = np.column_stack([np.ones(30), np.eye(6)[rows], np.eye(5)[cols]])
    expected = np.linalg.solve(design.T @ design + np.diag([0] + [2] * 6 + [3] * 5), design.T @ y)
    biases = fit_biases(InMemory(Entries(rows, cols, (6, 5)), y), (2, 3))
    assert_allclose([biases.mean, *biases.rows, *biases.cols], expected, atol=1e-10)


def test_shrinkage_is_the_ratio_of_the_variances():
    rng = np.random.default_rng(0)
    rows, cols = rng.integers(2000, size=(2, 30_000))
    y = rng.normal(0, 0.5, 2000)[rows] + rng.normal(0, 2, 2000)[cols] + rng.normal(0, 1, 30_000)
    log = InMemory(Entries(rows, cols, (2000, 2000)), y)
    assert fit_biases(log).shrinkage == pytest.approx((4, 0.25), rel=0.15)
