"""Each route on each device, judged in float64 on the CPU by code that shares nothing with it."""

import numpy as np
import pytest
import scipy.sparse
from loss_referees import LOSSES, values_for
from measurements import CASES, gaussian
from numpy.testing import assert_allclose
from referees import objective, problem, residual_matrix

import spectrank as sr
from spectrank.kernels.arrays import on_host, to_device
from spectrank.kernels.devices import device_namespace
from spectrank.kernels.gpu import segments
from spectrank.solvers.convex import alternating, certificate
from spectrank.solvers.exact import interpolation
from spectrank.solvers.numerics import normal_equations

MOVABLE = [name for name in CASES if not name.startswith("linear")]


def recomputed_gap(op, y, penalty, estimate):
    """From a full SVD of the residual, and the best of many multiples of it."""
    W = estimate.to_dense()
    r, sigma = y - W[op.rows, op.cols], np.linalg.svd(residual_matrix(op, y, W), compute_uv=False)
    scales = np.append(np.linspace(0.9, 1, 101), penalty.threshold(estimate.s) / sigma[:20])
    duals = [t * r @ y - t**2 * r @ r / 2 - penalty.conjugate(t * sigma) for t in scales - 1e-13]
    return 1 - max(duals) / objective(op, y, penalty, W)


def assert_same_matrix(result, expected, atol):
    """This also fails if a factor was left on the card."""
    assert result.method == expected.method
    assert_allclose(result.estimate.to_dense(), expected.estimate.to_dense(), atol=atol)


@pytest.mark.parametrize("method", ["alternating", "proximal"])
@pytest.mark.parametrize(
    "penalty", [sr.Trace(2.0), sr.Berhu(2.0, 9.0), sr.KSupport(0.1, 2)], ids=str
)
def test_completion_is_certified(device, penalty, method):
    op, y, _ = problem((14, 22), 2, 0.6, repeats=9)
    result = sr.solve(op, y, penalty, method=method, device=device)
    W = result.estimate.to_dense()
    assert result.objective == pytest.approx(objective(op, y, penalty, W), rel=1e-12)
    assert result.objective == pytest.approx(sr.solve(op, y, penalty, 1e-9).objective, rel=1e-4)
    assert recomputed_gap(op, y, penalty, result.estimate) <= result.gap + 1e-9 <= 1e-4


@pytest.fixture
def as_if_large(monkeypatch):
    """Small problems take the float32 sweeps, the cut rows and the Lanczos bound of large ones."""
    monkeypatch.setattr(alternating, "_LARGE", 0)
    monkeypatch.setattr(certificate, "_EXACT_WORK", 0)
    monkeypatch.setattr(segments, "LONGEST", 40)


@pytest.mark.usefixtures("as_if_large")
def test_a_large_problems_route_is_certified(device):
    (op, y, _), penalty = problem((130, 80), 3, 0.4), sr.Trace(6.0)
    result = sr.solve(op, y, penalty, device=device)
    best = sr.solve(op, y, penalty, 1e-10, method="proximal")
    assert recomputed_gap(op, y, penalty, best.estimate) < 1e-9
    reached = objective(op, y, penalty, result.estimate.to_dense())
    assert result.objective == pytest.approx(reached, rel=1e-12)
    assert 1 - best.objective / reached <= result.gap <= 1e-4


@pytest.mark.parametrize("loss", LOSSES[:4], ids=str)
def test_losses_and_weights_on_each_route(card, loss):
    (op, z, _), rng = problem((6, 8), 2, 0.7), np.random.default_rng(0)
    y, options = values_for(loss, z, rng), {"loss": loss, "weights": rng.uniform(1, 2, op.size)}
    dense = sr.Dense(np.eye(48)[op.flat_positions()].reshape(-1, 6, 8))
    best = sr.solve(op, y, sr.Trace(1), 1e-9, **options).objective
    for how, route in (
        (op, {}),
        (op, {"method": "proximal"}),
        (dense, {}),
        (op, {"mode_weights": [1, 0]}),
    ):
        result = sr.solve(how, y, sr.Trace(1), 1e-2, device=card, **options, **route)
        assert -1e-9 <= 1 - best / result.objective <= result.gap <= 1e-2


def test_paths_restarts_limits_refits_and_empty_rows(card):
    op, y, _ = problem((12, 9), 2, 0.7)
    op, penalties = sr.Entries(op.rows * 100, op.cols + 1, (1200, 11)), [sr.Trace(1e3), sr.Trace(1)]
    start = sr.solve(op, y, sr.Trace(3)).estimate
    for options in {"refit": True}, {"max_rank": 1}, {"init": start}:
        paths = (sr.solve_path(op, y, penalties, 1e-8, **options, device=d) for d in (card, "cpu"))
        for pair in zip(*paths, strict=True):
            assert_same_matrix(*pair, 1e-4)


@pytest.mark.parametrize("name", MOVABLE)
def test_every_operator_under_a_penalty(card, name):
    op, y = CASES[name].op, CASES[name].data()
    result, expected = (sr.solve(op, y, sr.Trace(0.3), 1e-6, device=d) for d in (card, "cpu"))
    misses = y - CASES[name].measure(result.estimate.to_dense())
    reached = np.vdot(misses, misses).real / 2 + 0.3 * result.estimate.s.sum()
    assert reached == pytest.approx(expected.objective, rel=2e-6)
    assert result.gap <= 1e-6


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_a_stored_linear_map(card, kind):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((9, 12, 2)) @ [1, 1j] * (rng.random((9, 12)) < 0.6)
    op, y = sr.Linear(kind(matrix), (3, 4)), rng.standard_normal(9)
    assert_same_matrix(*(sr.solve(op, y, sr.Trace(1), device=d) for d in (card, "cpu")), 1e-6)


def test_operators_whose_factored_forms_differ(card):
    rng = np.random.default_rng(0)
    tasks = sr.MultiTask(rng.standard_normal((150, 40, 2)) @ [1, 1j], rng.integers(36, size=150))
    strings = ["".join(rng.choice(list("IZ"), 6)) for _ in range(20)]
    for op in tasks, sr.Pauli(strings, "psd"):
        y = rng.standard_normal(op.size)
        penalty = sr.Trace(0.8 * np.linalg.norm(op.backward(y), 2))
        result, expected = (sr.solve(op, y, penalty, refit=True, device=d) for d in (card, "cpu"))
        assert result.objective == pytest.approx(expected.objective, rel=1e-4)


@pytest.mark.parametrize("name", ["dense complex general", "pauli psd", "fourier of a real image"])
def test_exact_fits(card, name):
    op, y = CASES[name].op, CASES[name].data(noise=0)
    mirror = sr.Entropy(0.1) if op.domain == "psd" else sr.Hypentropy(0.1)
    for fit in (
        lambda device: sr.min_nuclear_norm(op, y, device=device),
        lambda device: sr.mirror_descent(op, y, mirror, tol=1e-6, device=device),
        lambda device: sr.mirror_limit(op, y, mirror, method="dense", device=device),
        lambda device: sr.mirror_limit(op, y, mirror, method="matrix_free", device=device),
    ):
        result = fit(card)
        assert_allclose(CASES[name].measure(result.estimate.to_dense()), y, atol=1e-4)
        assert_same_matrix(result, fit("cpu"), 1e-4)


def test_exact_fit_by_multipliers(card, monkeypatch):
    monkeypatch.setattr(interpolation, "_FACTORED_CELLS", 0)
    op, y, truth = problem((12, 10), 1, 0.8, noise=0)
    result = sr.min_nuclear_norm(op, y, tol=1e-4, device=card)
    assert result.method == "multipliers"
    assert_allclose(result.estimate.to_dense(), truth, atol=1e-2)


def test_a_singular_system_is_factored_with_more_jitter(device):
    matrix = to_device(device_namespace(device), np.array([[1, 1 + 1e-12], [1 + 1e-12, 1]]))
    systems, b = normal_equations.NormalEquations(0), matrix[0] * matrix[0, 0]
    systems._factor(matrix.copy())
    x = systems.solve(matrix.__matmul__, matrix.copy, b, 1e-6, fixed=True)
    assert_allclose(on_host(matrix @ x), 1, rtol=1e-6)


@pytest.mark.parametrize(
    "descend", [sr.mirror_descent, sr.exponentiated_gradient, sr.factored_descent]
)
def test_descents_with_early_stopping(card, descend):
    A, y, _ = gaussian(m=40)
    y += 0.05 * np.random.default_rng(0).standard_normal(40)
    op, mirror = sr.Dense(A, "hermitian"), sr.Hypentropy(1e-3)
    result, expected = (descend(op, y, mirror, validation=0.3, device=d) for d in (card, "cpu"))
    assert result.best_iter == expected.best_iter > 0
    assert_same_matrix(result, expected, 1e-8)


@pytest.mark.parametrize("mirror", [sr.Hypentropy(1e-4), sr.Entropy(1e-4)], ids=str)
def test_factored_mirror_descent(card, mirror):
    op, y, _ = problem((30, 30), 2, 0.4)
    options = {"max_iter": 8, "tol": 0, "method": "factored"}
    pair = (sr.mirror_descent(op, y, mirror, **options, device=d) for d in (card, "cpu"))
    assert_same_matrix(*pair, 1e-3)  # The truncation.


@pytest.mark.parametrize("shape", [(5, 4, 6), (20, 2, 3)])
@pytest.mark.parametrize("kind", ["entries", "dense", "complex"])
def test_tensors(card, shape, kind):
    rng = np.random.default_rng(0)
    truth = np.einsum("i,j,k", *map(rng.standard_normal, shape))
    op = sr.Entries.from_indices(rng.integers(shape, size=(90, 3)), shape)
    if kind != "entries":
        op = sr.Dense(
            rng.standard_normal((60, *shape, 2)) @ [0.1, 0.1j if kind == "complex" else 0]
        )
    y, penalties = op.apply(truth), [sr.Trace(1e3), sr.Trace(0.1)]
    options = {"mode_weights": [1, 0, 2], "init": sr.solve(op, y, sr.Trace(0.5), 0.1).estimate}
    paths = (sr.solve_path(op, y, penalties, **options, device=d) for d in (card, "cpu"))
    for result, expected in zip(*paths, strict=True):
        assert result.objective == pytest.approx(expected.objective, rel=1e-4)
        assert result.gap <= 1e-4
        assert_same_matrix(result, expected, 1e-3)


@pytest.mark.usefixtures("as_if_large")
def test_data_and_factors_stay_on_the_card(simulated):
    """Past the upload, an iteration's traffic is that of small matrices, whatever the rows."""
    (op, y, _), moved = problem((1500, 70), 2, 0.12), []
    result = sr.solve(
        op, y, sr.Trace(9.0), 1e-2, callback=lambda _: moved.append(simulated.moved), device="cuda"
    )
    assert result.history[-2].gap is None
    assert result.converged
    assert max(np.diff(moved)) < 1500 * 16 * 4  # One factor.
