import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from measurements import CASES, gaussian
from numpy.testing import assert_allclose
from referees import problem, rmse
from scipy.linalg import expm, sinhm

import spectrank as sr

A, Y, TRUTH = gaussian()
OP = sr.Dense(A, "hermitian")
METHODS = [sr.mirror_descent, sr.exponentiated_gradient, sr.factored_descent]


def gradient(A, y, X):
    return np.tensordot(np.tensordot(A.conj(), X) - y, A, 1) / len(y)


def dense(result):
    return result.estimate.to_dense()


@pytest.mark.parametrize(
    ("mirror", "function"), [(sr.Entropy(0.01), expm), (sr.Hypentropy(0.01), sinhm)]
)
def test_fixed_step_is_the_published_iteration(mirror, function):
    Z = np.zeros((6, 6))
    for _ in range(25):
        Z -= 0.7 * gradient(A, 3 * Y, 0.01 * function(Z))
    result = sr.mirror_descent(OP, 3 * Y, mirror, 0.7, 25, tol=0)
    assert_allclose(dense(result), 0.01 * function(Z), atol=1e-10)
    assert result.objective == pytest.approx(np.mean((OP.apply(result.estimate) - 3 * Y) ** 2) / 2)


@pytest.mark.parametrize("name", ["dense real general", "dense complex general"])
def test_rectangular_iteration_is_that_of_the_dilation(name):
    (op, A), y = CASES[name], CASES[name].data()
    Z = X = np.zeros((3, 4))
    for _ in range(20):
        Z = Z - 0.02 * gradient(A, y, X)
        X = 0.1 * sinhm(np.block([[np.zeros((3, 3)), Z], [Z.conj().T, np.zeros((4, 4))]]))[:3, 3:]
    assert_allclose(
        dense(sr.mirror_descent(op, y, sr.Hypentropy(0.1), 0.02, 20, tol=0)), X, atol=1e-10
    )


def test_comparison_methods_are_the_published_iterations():
    P = N = 0.05 * np.eye(6)
    U = V = np.sqrt(P)
    for _ in range(15):
        G, H = gradient(A, Y, P - N), gradient(A, Y, U @ U.T - V @ V.T)
        P, N = ((M + M.T) / 2 for M in (P @ expm(-0.2 * G), N @ expm(0.2 * G)))
        U, V = U - 0.1 * H @ U, V + 0.1 * H @ V
    mirror = sr.Hypentropy(0.1)
    assert_allclose(
        dense(sr.exponentiated_gradient(OP, Y, mirror, 0.2, 15, tol=0)), P - N, atol=1e-12
    )
    factored = sr.factored_descent(OP, Y, mirror, 0.05, 15, tol=0)
    assert_allclose(dense(factored), U @ U.T - V @ V.T, atol=1e-12)


@pytest.mark.parametrize("mirror", [sr.Entropy(0.01), sr.Hypentropy(0.01)])
def test_exponentiated_gradient_is_mirror_descent_only_if_measurements_commute(mirror):
    Q = np.linalg.qr(A[0])[0]
    commuting = Q @ (A[:4] * np.eye(6)) @ Q.T

    def distance(stack):
        op = sr.Dense(stack, "hermitian")
        first, second = (
            method(op, op.apply(TRUTH), mirror, 0.5, 60, tol=0) for method in METHODS[:2]
        )
        return np.abs(dense(first) - dense(second)).max()

    assert distance(commuting) < 1e-10
    assert distance(A) > 1e-3


@settings(max_examples=12)
@given(st.integers(-100, 100), st.integers(-12, 12), st.sampled_from([sr.Entropy, sr.Hypentropy]))
def test_adaptive_step_reaches_the_limit_at_any_scale(data_power, operator_power, kind):
    unit, gain = 10.0**data_power, 10.0**operator_power
    op = sr.Dense(gain * A[:8], "hermitian")
    result = sr.mirror_descent(op, Y[:8] * unit * gain, kind(0.01 * unit), tol=1e-7)
    limit = sr.mirror_limit(sr.Dense(A[:8], "hermitian"), Y[:8], kind(0.01))
    assert_allclose(dense(result) / unit, dense(limit), atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [1e-8, 1e3])
def test_adaptive_step_never_raises_the_risk(method, size):
    result = method(OP, Y, sr.Hypentropy(size), max_iter=1500, tol=0)
    risks = np.array([step.objective for step in result.history])
    assert np.all(np.diff(risks) <= 1e-12 * risks[0])
    assert result.residual < (0.25 if method is sr.exponentiated_gradient else 0.05)


def test_a_long_rest_at_a_tiny_start_is_no_stall():
    assert sr.factored_descent(OP, Y, sr.Hypentropy(1e-30), tol=0.1).converged


@pytest.mark.parametrize("method", METHODS)
def test_divergence_is_reported(method):
    with pytest.warns(sr.ConvergenceWarning, match="diverged.*step=None"):
        result = method(OP, 1e3 * Y, sr.Entropy(0.1), step=1)
    assert not result.converged
    assert np.isfinite(dense(result)).all()


def test_early_stopping_beats_fitting_the_noise():
    op, y, truth = problem((40, 40), 2, 0.6, noise=1)
    early = sr.mirror_descent(op, y, sr.Hypentropy(1e-3), validation=0.15)
    late = sr.mirror_descent(op, y, sr.Hypentropy(1e-3), tol=0.01)
    assert rmse(dense(early), truth) < 0.65 * rmse(dense(late), truth)
    errors = [step.validation_rmse for step in early.history]
    assert early.converged
    assert early.best_iter == np.argmin(errors) + 1


@pytest.mark.parametrize("step", [None, 300.0])
@pytest.mark.parametrize("kind", [sr.Hypentropy, sr.Entropy])
def test_factored_form_follows_the_dense_iteration(kind, step):
    rng = np.random.default_rng(0)
    factor, (rows, cols) = rng.standard_normal((90, 3)), np.nonzero(rng.random((90, 80)) < 0.4)
    op = sr.Entries(rows, cols, (90, 90 if kind is sr.Entropy else 80))
    y = (factor @ factor.T)[rows, cols] / 10
    whole, factored = (
        sr.mirror_descent(
            op, y, kind(1e-6), step, 60 if step else 20, tol=0, method=method, truncation=1e-5
        )
        for method in ("dense", "factored")
    )
    assert factored.estimate.rank < 60
    assert np.linalg.norm(dense(factored) - dense(whole)) < 1e-3 * np.linalg.norm(dense(whole))
    assert factored.residual < 0.5


def test_factored_form_holds_no_dense_array():
    rng = np.random.default_rng(0)
    op = sr.Entries(*rng.integers(3000, size=(2, 60_000)), (3000, 3000))
    sr.mirror_descent(op, np.ones(op.size), sr.Hypentropy(1e-6), max_iter=1, tol=0)
    tracemalloc.start()
    result = sr.mirror_descent(op, np.ones(op.size), sr.Hypentropy(1e-6), tol=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 8 / 2
    assert result.estimate.s[0] == pytest.approx(3000, rel=0.15)


@pytest.mark.parametrize("method", [*METHODS, sr.mirror_limit])
def test_unsupported_combinations_are_refused(method):
    op = CASES["dense real general"].op
    with pytest.raises(ValueError, match="rectangular: 3 x 4"):
        method(op, np.ones(op.size), sr.Entropy(1))
    with pytest.raises(ValueError, match="cannot keep the estimate positive"):
        method(sr.Dense(A, "psd"), Y, sr.Hypentropy(1))
    with pytest.raises(TypeError, match="use solve"):
        method(OP, Y, sr.Trace(1))
