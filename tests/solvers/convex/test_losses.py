import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loss_referees import LOSSES, LogCosh, entries_optimum, summed_loss, values_for
from measurements import CASES
from numpy.testing import assert_allclose
from referees import PENALTIES, cp, matrix_penalty, problem, solved

import spectrank as sr

NAN = np.nan
C = np.array([[1, 2, 4, NAN], [2, NAN, 8, 0], [3, 6, 12, 1], [NAN, 8, 16, 2]])
ONES = np.array([[1, 1, 0, NAN], [1, NAN, 0, 0], [0, 0, 1, 1], [NAN, 0, 1, 1]])
TYPO = np.outer(np.arange(1.0, 7), [1, 2, 1, 2, 1, 2])
TYPO[0, 3], TYPO[4, 1], TYPO[2, 2] = NAN, NAN, 100
PRECISIONS = np.ones((4, 4))
PRECISIONS[2], PRECISIONS[0, 0] = 4, 0.25


def case(loss, shape=(5, 4), share=0.8, seed=0, repeats=2):
    """(the operator, the values, their weights)."""
    op, _, truth = problem(shape, 2, share, seed=seed, repeats=repeats)
    rng = np.random.default_rng(seed)
    return op, values_for(loss, op.apply(truth), rng), rng.lognormal(1, 1, op.size)


def assert_optimal(solve, best):
    """`solve(tol)` reaches the optimum, and no gap on the way is below the true one."""
    result = solve(1e-7)
    assert result.converged
    assert result.objective == pytest.approx(best, rel=1e-6)
    for found in (result, solve(0.3), solve(0.01)):
        assert found.gap >= 1 - best / found.objective - 1e-7
    return result


@pytest.mark.parametrize("method", ["alternating", "proximal"])
@pytest.mark.parametrize(
    ("loss", "table", "weights", "tau", "objective", "gaps"),
    [
        (sr.Logistic(), ONES, None, 0.3, 3.986792, [-2.1613, 2.1613, -2.1613]),
        (sr.Poisson(), C, None, 0.5, 3.950465, [-0.124, 0.990, 0.929]),
        (None, C, PRECISIONS, 0.5, 12.813597, [0.3597, 3.8329, 3.8411]),
        (sr.Huber(0.5), TYPO, None, 1, 84.767891, [1.9325, 9.4889]),
    ],
)
def test_worked_examples(loss, table, weights, tau, objective, gaps, method):
    seen = ~np.isnan(table)
    options = {"loss": loss, "weights": None if weights is None else weights[seen]}
    op = sr.Entries.from_mask(seen)
    result = sr.solve(op, table[seen], sr.Trace(tau), 1e-9, method=method, **options)
    assert result.objective == pytest.approx(objective, abs=2e-6)
    assert_allclose(result.estimate.to_dense()[~seen], gaps, atol=1e-3)


@pytest.mark.parametrize("penalty", [PENALTIES[at] for at in (0, 1, 2, 4, 6, 9)], ids=str)
@pytest.mark.parametrize("loss", [*LOSSES, LogCosh()], ids=str)
def test_entries_against_cvxpy(loss, penalty):
    op, y, weights = case(loss, (4, 3))
    best = entries_optimum(op, y, penalty, loss, weights)
    for method in {"auto", "proximal"}:
        options = {"method": method, "loss": loss, "weights": weights}
        result = assert_optimal(lambda tol, how=options: sr.solve(op, y, penalty, tol, **how), best)
        again = summed_loss(loss, op.apply(result.estimate), y, weights).value
        assert result.objective == pytest.approx(again + penalty.value(result.estimate.s))


@settings(max_examples=15)
@given(st.sampled_from(LOSSES), st.integers(0, 1000), st.floats(0.05, 3), st.integers(1, 6))
def test_the_gap_of_an_unfinished_solve_is_never_too_small(loss, seed, tau, sweeps):
    op, y, weights = case(loss, seed=seed)
    result = sr.solve(op, y, sr.Trace(tau), 1.0, max_iter=sweeps, loss=loss, weights=weights)
    best = entries_optimum(op, y, sr.Trace(tau), loss, weights)
    assert result.objective * (1 - result.gap) <= best * (1 + 1e-7) <= result.objective * (1 + 1e-6)


REAL = ["dense real general", "dense real psd", "rank one real", "tasks real", "linear real"]


@pytest.mark.parametrize(("name", "loss"), list(itertools.product(REAL, LOSSES[:4])), ids=str)
def test_other_operators_against_cvxpy(name, loss):
    measured, penalty, rng = CASES[name], sr.ElasticNet(0.3, 0.1), np.random.default_rng(0)
    y = values_for(loss, measured.data() / 3, rng)
    options = {"loss": loss, "weights": rng.lognormal(0, 1, len(y))}
    W, constraints, image = measured.variable()
    objective = summed_loss(loss, image, y, options["weights"]) + matrix_penalty(penalty, W)[0]
    best = solved(objective, constraints)
    assert_optimal(lambda tol: sr.solve(measured.op, y, penalty, tol, **options), best)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("loss", [*LOSSES[:4], LogCosh()], ids=str)
def test_tensors_against_cvxpy(loss, dense):
    rng, shape, x = np.random.default_rng(0), (3, 2, 2), cp.Variable(12)
    cells = rng.integers(12, size=14)
    A = rng.standard_normal((14, 12)) / 3 if dense else np.eye(12)[cells]
    op = sr.Entries.from_indices(np.unravel_index(cells, shape), shape)
    op = sr.Dense(A.reshape(14, *shape)) if dense else op
    y, weights = values_for(loss, A @ rng.standard_normal(12), rng), rng.lognormal(0, 1, 14)
    places = np.arange(12).reshape(shape)
    norms = (cp.normNuc(x[np.moveaxis(places, k, 0).reshape(shape[k], -1)]) for k in range(3))
    best = solved(summed_loss(loss, A @ x, y, weights) + 0.1 * sum(norms))
    assert_optimal(
        lambda tol: sr.solve(op, y, sr.Trace(0.1), tol, loss=loss, weights=weights), best
    )


@pytest.mark.parametrize("name", ["dense complex general", "fourier of a real image", "pauli psd"])
@pytest.mark.parametrize("mode_weights", [None, [1, 0]])
def test_a_whole_weight_is_a_repeat_and_zero_is_no_measurement(name, mode_weights):
    measured = CASES[name]
    if mode_weights and measured.op.domain != "general":
        mode_weights = None
    y, weights = measured.data(), np.arange(measured.op.size) % 3
    repeated = sr.Dense(measured.A.repeat(weights, 0), measured.op.domain, real=measured.op.real)
    expected = sr.solve(repeated, y.repeat(weights), sr.Trace(0.4), 1e-8)
    found = sr.solve(
        measured.op, y, sr.Trace(0.4), 1e-8, weights=weights, mode_weights=mode_weights
    )
    assert found.objective == pytest.approx(expected.objective, rel=1e-7)


@pytest.mark.parametrize("loss", LOSSES[:4], ids=str)
def test_a_large_problem_is_certified(loss):
    """It takes float32, the margins and the Lanczos bound."""
    op, y, weights = case(loss, (700, 400), 0.09, repeats=0)
    weights = np.clip(weights, 2, 4)
    options = {"loss": loss, "weights": weights}
    tau = {sr.Squared: 80, sr.Huber: 11, sr.Logistic: 16, sr.Poisson: 300}[type(loss)]
    result = sr.solve(op, y, sr.Trace(tau), 1e-3, **options)
    assert result.gap <= 1e-3
    assert result.estimate.rank >= 2
    slope = op.adjoint(weights * loss.gradient(op.apply(result.estimate), y)).toarray()
    assert np.linalg.norm(slope, 2) == pytest.approx(tau, rel=0.1)
    better = sr.solve(op, y, sr.Trace(tau), 1e-5, init=result.estimate, **options)
    assert 0 <= 1 - better.objective / result.objective <= result.gap


@pytest.mark.parametrize(("size", "weight"), [(1e-40, 1e30), (1e50, 1e-60)])
def test_the_units_of_values_and_weights_do_not_matter(size, weight):
    op, y, weights = case(sr.Huber(1), (30, 20))
    plain = sr.solve(op, y, sr.Trace(3), 1e-8, loss=sr.Huber(0.3), weights=weights)
    options = {"loss": sr.Huber(0.3 * size), "weights": weights * weight}
    scaled = sr.solve(op, y * size, sr.Trace(3 * size * weight), 1e-8, **options)
    assert scaled.objective == pytest.approx(plain.objective * size**2 * weight, rel=1e-7, abs=0)


@pytest.mark.parametrize("method", ["alternating", "proximal"])
def test_counts_that_span_many_powers_of_ten(method):
    op, z, _ = problem((30, 20), 2, 0.6)
    y = np.random.default_rng(0).poisson(np.exp(np.clip(3 + 2 * z, None, 9)))
    assert sr.solve(op, y, sr.Trace(300), method=method, loss=sr.Poisson()).gap <= 1e-4


@pytest.mark.parametrize("loss", LOSSES[1:4], ids=str)
@pytest.mark.parametrize("dense", [False, True])
def test_a_refit_minimises_the_loss_over_the_singular_values(loss, dense):
    op, y, weights = case(loss, (12, 10))
    if dense:
        op = sr.Dense(np.eye(120)[op.flat_positions()].reshape(-1, 12, 10))
    options = {"loss": loss, "weights": weights, "refit": True}
    W = sr.solve(op, y, sr.Trace(6), **options).estimate
    images = np.array([op.apply(np.outer(u, v)) for u, v in zip(W.U.T, W.Vt, strict=True)])
    least = solved(summed_loss(loss, cp.Variable(W.rank, nonneg=True) @ images, y, weights))
    assert summed_loss(loss, op.apply(W), y, weights).value == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -2, 1]}, r"weights\[1\] is -2; a weight cannot be negative"),
        ({"weights": [1, 1, NAN]}, r"weights\[2\] is NaN"),
        ({"weights": [1, 1]}, r"weights has shape \(2,\)"),
        ({"weights": [0, 0, 0]}, "nothing is observed"),
        ({"loss": sr.Logistic()}, r"y\[0\] is 2, but Logistic\(\) needs values from 0 to 1"),
        ({"loss": sr.Poisson()}, r"y\[2\] is -1, but Poisson\(\) needs values of at least 0"),
        ({"loss": "poisson"}, "loss must be a loss such as"),
    ],
)
@pytest.mark.parametrize("mode_weights", [None, [1, 1]])
def test_bad_weights_and_values_are_named(options, message, mode_weights):
    op = sr.Entries([0, 0, 1], [0, 1, 1], (2, 2))
    with pytest.raises((ValueError, TypeError), match=message):
        sr.solve(op, [2, 1, -1], sr.Trace(1), mode_weights=mode_weights, **options)


@pytest.mark.parametrize("mode_weights", [None, [1, 0]], ids=["matrix", "tensor"])
@pytest.mark.parametrize("name", ["dense complex general", "entries complex", "fourier"])
def test_huber_and_weights_go_by_the_modulus(name, mode_weights):
    case = CASES[name]
    y = case.data()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    best = case.optimum(
        y, sr.Trace(0.7), lambda errors: weights @ cp.huber(cp.abs(errors), 0.3) / 2
    )
    options = {"loss": sr.Huber(0.3), "weights": weights, "mode_weights": mode_weights}
    for tol in 0.1, 1e-6:
        result = sr.solve(case.op, y, sr.Trace(0.7), tol, **options)
        assert -1e-6 <= 1 - best / result.objective <= result.gap + 1e-6 <= tol + 1e-6


def test_complex_measurements_take_no_likelihood():
    measured = CASES["dense complex general"]
    for y in (measured.data(), abs(measured.data())):
        with pytest.raises(ValueError, match="needs real measurements"):
            sr.solve(measured.op, y, sr.Trace(1), loss=sr.Poisson())
