import numpy as np
import pytest
from measurements import CASES, gaussian
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import minimize

import spectrank as sr
from spectrank.operators import SensingTerm
from spectrank.solvers.mirror.dual_point import DualPoint


def hypentropy(X, beta):
    s = np.linalg.svdvals(X)
    return np.sum(s * np.arcsinh(s / beta) - np.hypot(s, beta) + beta)


def map_for(case):
    return sr.Entropy(0.1) if case.op.domain == "psd" else sr.Hypentropy(0.1)


@pytest.mark.parametrize("name", CASES)
def test_hessian_against_finite_differences(name):
    case, rng = CASES[name], np.random.default_rng(0)
    data = SensingTerm(case.op, case.data())
    nu, v = rng.standard_normal((2, len(data.y))) / 3
    behind, point, ahead = (DualPoint(data, map_for(case), nu + h * v) for h in (-1e-6, 0, 1e-6))
    expected = (behind.residual - ahead.residual) / 2e-6
    assert_allclose(point.hessian_times(v), expected, rtol=1e-5, atol=1e-7)
    assert_allclose(point.hessian() @ v, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_each_method_finds_where_descent_ends(name):
    case = CASES[name]
    y = case.data(noise=0, rank=8)
    descent = sr.mirror_descent(case.op, y, map_for(case), max_iter=50_000).estimate.to_dense()
    for method in ("auto", "dense", "matrix_free"):
        limit = sr.mirror_limit(case.op, y, map_for(case), method=method).estimate.to_dense()
        assert np.linalg.norm(case.measure(limit) - y) <= 1.01e-8 * np.linalg.norm(y)
        assert_allclose(limit, descent, atol=1e-4)


def test_hypentropy_limit_has_the_least_divergence():
    (op, A), y = CASES["dense real general"], CASES["dense real general"].data()
    flat = A.reshape(len(A), -1)
    one, free = np.linalg.lstsq(flat, y)[0], null_space(flat)
    best = minimize(
        lambda t: hypentropy((one + free @ t).reshape(3, 4), 0.1), np.zeros(5), tol=1e-9
    )
    result = sr.mirror_limit(op, y, sr.Hypentropy(0.1))
    assert result.objective == pytest.approx(best.fun, rel=1e-7)
    assert_allclose(result.estimate.to_dense().ravel(), one + free @ best.x, atol=1e-4)


def test_entropy_limit_has_the_least_divergence():
    A, y, _ = gaussian(4, 5, rank=6)

    def divergence(factor):
        s = np.linalg.svdvals(factor.reshape(4, 4)) ** 2
        return np.sum(s * np.log(s / 0.05) - s + 0.05)

    def misfit(factor):
        return np.tensordot(A, factor.reshape(4, 4) @ factor.reshape(4, 4).T) - y

    fits = {"type": "eq", "fun": misfit}
    best = minimize(divergence, np.eye(4).ravel() / 2, method="SLSQP", constraints=fits, tol=1e-13)
    assert sr.mirror_limit(sr.Dense(A), y, sr.Entropy(0.05)).objective == pytest.approx(
        best.fun, rel=1e-6
    )


def test_ends_of_beta_are_the_least_norms():
    (op, A), y = CASES["dense real general"], CASES["dense real general"].data()
    wide = sr.mirror_limit(op, y, sr.Hypentropy(1e4)).estimate.to_dense()
    assert_allclose(wide.ravel(), np.linalg.lstsq(A.reshape(len(A), -1), y)[0], atol=1e-6)
    least = sr.min_nuclear_norm(op, y, tol=1e-9).objective
    limits = [sr.mirror_limit(op, y, sr.Hypentropy(beta)) for beta in (1, 1e-3, 1e-12, 1e-100)]
    excess = np.array([limit.estimate.s.sum() / least - 1 for limit in limits])
    assert np.all(np.diff(excess) < 0)
    assert 0 < excess[-1] < 1e-4


def test_regularised_form_minimises_its_objective():
    (op, A), y = CASES["dense real general"], CASES["dense real general"].data()

    def objective(x):
        X = x.reshape(3, 4)
        return hypentropy(X, 0.1) + np.sum((np.tensordot(A, X) - y) ** 2) / (2 * 0.7)

    best = minimize(objective, np.ones(12), tol=1e-9).fun
    assert sr.mirror_limit(op, y, sr.Hypentropy(0.1), delta=0.7).objective == pytest.approx(
        best, rel=1e-7
    )
    loose = sr.mirror_limit(op, y, sr.Hypentropy(0.1), 0.1, delta=0.7)
    assert loose.gap >= 1 - best / loose.objective > 0


@pytest.mark.parametrize("method", ["auto", "dense", "matrix_free"])
@pytest.mark.parametrize(("mirror", "count"), [(sr.Entropy(1e-3), 45), (sr.Hypentropy(1e-3), 70)])
def test_inconsistent_measurements_are_named(mirror, count, method):
    A, y, truth = gaussian(10, count, rank=1)
    y = y + 0.01 * np.random.default_rng(0).standard_normal(count)
    with pytest.warns(sr.ConvergenceWarning, match="are inconsistent.*delta"):
        assert not sr.mirror_limit(sr.Dense(A), y, mirror, method=method).converged
    result = sr.mirror_limit(sr.Dense(A), y, mirror, delta=0.01, method=method)
    assert_allclose(result.estimate.to_dense(), truth, atol=0.02)
