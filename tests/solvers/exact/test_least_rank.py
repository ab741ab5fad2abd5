import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import spectrank as sr


def low_rank(rng, shape, rank, is_complex=False):
    left, right = (rng.standard_normal((side, rank, 2)) @ [1, 1j] for side in shape)
    return left @ right.T if is_complex else left.real @ right.real.T


def scattered(rng, shape, share, fewest):
    """A random mask with at least so many cells in each row and column."""
    mask = rng.random(shape) < share
    for view in mask, mask.T:
        for line in view:
            lacking = max(fewest - line.sum(), 0)
            line[rng.choice(np.flatnonzero(~line), lacking, replace=False)] = True
    return mask


def error(result, truth):
    return np.linalg.norm(result.estimate.to_dense() - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(
    ("side", "rank", "condition"),
    [
        *itertools.product([120], [None, 5, 10], [1, 1e2, 1e5]),
        # At this size some rows go astray, and the search has to start again without them.
        *zip([300] * 3, [10, 5, None], [1, 1e2, 1e5], strict=True),
    ],
)
def test_recovers_from_half_again_the_degrees_of_freedom(side, rank, condition):
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(rng.standard_normal((side, 5)))[0] for _ in range(2))
    truth = U * np.geomspace(condition, 1, 5) @ V.T
    mask = scattered(rng, truth.shape, 1.5 * 5 * (2 * side - 5) / side**2, 5)
    result = sr.min_rank(sr.Entries.from_mask(mask), truth[mask], rank)
    assert (result.converged, result.estimate.rank, result.gap) == (True, 5, None)
    assert error(result, truth) < 1e-8
    assert_allclose(result.estimate.U.T @ result.estimate.U, np.eye(5), atol=1e-12)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(12, 40), st.integers(12, 40), st.integers(1, 3), st.integers(-100, 100))
def test_any_shape_and_unit(rows, cols, rank, exponent):
    rng = np.random.default_rng([rows, cols, rank])
    truth = low_rank(rng, (rows, cols), rank) * 10.0**exponent
    cells = np.argwhere(scattered(rng, truth.shape, 0.7, 2 * rank))
    cells = rng.permutation(np.vstack([cells, cells[:5]])).T
    result = sr.min_rank(sr.Entries(*cells, truth.shape), truth[*cells])
    assert result.estimate.rank == rank
    assert error(result, truth) < 1e-9


def sensing(name):
    rng = np.random.default_rng(1)
    state = low_rank(rng, (16, 16), 1, True)
    state, upper = state @ state.conj().T, np.nonzero(np.triu(rng.random((30, 30)) < 0.5))
    signed, noise = rng.standard_normal((30, 2)), rng.standard_normal((90, 12, 15, 2)) @ [1, 1j]
    strings = ["".join(each) for each in itertools.product("IXYZ", repeat=4)]
    return {
        "dense": (sr.Dense(noise.real), low_rank(rng, (12, 15), 2)),
        "complex": (sr.Dense(noise), low_rank(rng, (12, 15), 2, True)),
        "phases": (sr.RankOne(rng.standard_normal((80, 16, 2)) @ [1, 1j]), state),
        "pauli": (sr.Pauli(list(rng.choice(strings, 90, replace=False))), state),
        "fourier": (sr.Fourier(rng.random((20, 20)) < 0.3, real=True), low_rank(rng, (20, 20), 2)),
        "hermitian": (sr.Entries(*upper, (30, 30), "hermitian"), signed * [1, -2] @ signed.T),
        "entries": (sr.Entries.from_mask(rng.random((30, 40)) < 0.4), low_rank(rng, (30, 40), 2)),
    }[name]


@pytest.mark.parametrize(
    "name", ["dense", "complex", "phases", "pauli", "fourier", "hermitian", "entries"]
)
def test_every_operator(name, device):
    op, truth = sensing(name)
    result = sr.min_rank(op, op.apply(truth), device=device)
    assert result.estimate.rank == np.linalg.matrix_rank(truth)
    assert error(result, truth) < 1e-9


def test_small_cases_by_hand():
    corner = sr.Entries([0, 0, 1, 1, 2], [0, 1, 0, 1, 0], (3, 2))
    assert sr.min_rank(corner, [1, 2, 2, 4, 3]).estimate.at(2, 1) == pytest.approx(6)
    assert sr.min_rank(corner, np.zeros(5)).estimate.rank == 0
    whole = sr.Entries.from_mask(np.ones((3, 3), bool))
    assert_allclose(
        sr.min_rank(whole, np.eye(3).ravel()).estimate.to_dense(), np.eye(3), atol=1e-12
    )


@pytest.mark.parametrize("fault", ["a thin row", "an empty row", "two blocks"])
def test_warns_where_a_match_is_not_determined(fault):
    truth, mask = low_rank(np.random.default_rng(2), (20, 20), 2), np.ones((20, 20), bool)
    if fault == "two blocks":
        mask[:10, 10:] = mask[10:, :10] = False
        mask[0, -1] = True
    else:
        mask[0, fault == "a thin row" :] = False
    with pytest.warns(sr.ConvergenceWarning, match="too few to determine a matrix of rank 2"):
        result = sr.min_rank(sr.Entries.from_mask(mask), truth[mask])
    assert (result.converged, result.trouble) == (True, "undetermined")
    assert_allclose(result.estimate.to_dense()[mask], truth[mask], atol=1e-9)


@pytest.mark.parametrize("rank", [None, 3])
def test_warns_of_fewer_values_than_degrees_of_freedom(rank):
    rng = np.random.default_rng(3)
    op = sr.Dense(rng.standard_normal((40, 10, 10)))
    with pytest.warns(sr.ConvergenceWarning, match="too few to determine"):
        sr.min_rank(op, op.apply(low_rank(rng, (10, 10), 3)), rank)


@pytest.mark.parametrize("fault", ["a low rank", "noise", "a contradiction", "not psd"])
def test_no_match_is_not_converged(fault):
    op, truth = sensing("hermitian" if fault == "not psd" else "entries")
    y, rank = op.apply(truth), 1 if fault == "a low rank" else 2
    if fault == "noise":
        y = y + 1e-3 * np.random.default_rng(0).standard_normal(len(y))
    if fault == "a contradiction":
        op = sr.Entries(np.append(op.rows, op.rows[0]), np.append(op.cols, op.cols[0]), op.shape)
        y = np.append(y, y[0] + 1)
    if fault == "not psd":
        op = sr.Entries(op.rows, op.cols, op.shape, "psd")
    with pytest.warns(sr.ConvergenceWarning, match="min_rank stalled"):
        result = sr.min_rank(op, y, rank)
    assert not result.converged
    assert result.estimate.rank <= rank
    misfit = np.linalg.norm(op.apply(result.estimate) - y) / np.linalg.norm(y)
    assert result.residual == pytest.approx(misfit)


def test_rounded_values_need_a_tolerance_and_limits_are_kept():
    op, truth = sensing("entries")
    result = sr.min_rank(op, op.apply(truth).round(6), tol=1e-5)
    assert (result.estimate.rank, error(result, truth) < 1e-5) == (2, True)
    with pytest.warns(sr.ConvergenceWarning, match="after 3 iterations.*raise max_iter"):
        sr.min_rank(op, op.apply(truth), max_iter=3)
    with pytest.raises(ValueError, match="rank must be"):
        sr.min_rank(op, op.apply(truth), 0)


def test_entries_stay_factored():
    rng = np.random.default_rng(4)
    left, right = rng.standard_normal((2, 4000))
    rows, cols = np.repeat(np.arange(4000), 12), rng.permutation(np.repeat(np.arange(4000), 12))
    sr.min_rank(sensing("entries")[0], np.ones(sensing("entries")[0].size))  # Loads the kernels.
    tracemalloc.start()
    result = sr.min_rank(sr.Entries(rows, cols, (4000, 4000)), left[rows] * right[cols])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 4
    assert_allclose(result.estimate.at(rows[::-1], cols), left[rows[::-1]] * right[cols], atol=1e-7)


@pytest.mark.parametrize(("tau", "tol"), [(1e-6, 1e-10), (1e-12, 1e-4)])
@pytest.mark.parametrize("name", ["entries", "dense"])
def test_a_rank_limited_solve_with_a_tiny_weight_stops(name, tau, tol):
    op, truth = sensing(name)
    result = sr.solve(op, op.apply(truth), sr.Trace(tau), tol, max_rank=2)
    assert (result.converged, result.n_iter < 1000, error(result, truth) < 1e-6) == (True,) * 3


@pytest.mark.parametrize("biases", ["auto", None])
def test_a_log_hands_over(biases, tmp_path):
    rng = np.random.default_rng(5)
    truth = low_rank(rng, (81, 70), 3)
    mask = scattered(rng, (80, 70), 0.3, 6)
    model = sr.MatrixCompletion(biases=biases).fit(np.argwhere(mask), truth[:80][mask])
    sr.save(model, tmp_path / "model.npz")
    model = sr.load(tmp_path / "model.npz")
    assert (model.rank_, model.result_.method) == (3, "reweighting")
    assert "exact" in model.model_
    assert_allclose(model.predict(np.argwhere(~mask)), truth[:80][~mask], atol=1e-7)
    new = np.column_stack([np.full(70, 80), np.arange(70)])
    with pytest.warns(sr.FallbackWarning):
        low, high = model.predict_interval(new)
    assert np.median(high - low) > truth.std() / 2
    assert_allclose(model.fold_in(new[:9], truth[80, :9]).predict(new), truth[80], atol=1e-6)


def test_a_regression_hands_over_only_without_noise():
    rng = np.random.default_rng(6)
    A, truth = rng.standard_normal((200, 10, 12)), low_rank(rng, (10, 12), 2)
    y = np.tensordot(A, truth, 2) + 3
    model = sr.TraceRegressor(fit_intercept=True).fit(A, y)
    assert model.rank_ == 2
    assert "exact" in model.model_
    assert_allclose(model.coef_, truth, atol=1e-9)
    assert model.intercept_ == pytest.approx(3)
    assert "Trace" in model.fit(A, y + 1e-4 * rng.standard_normal(200)).model_
