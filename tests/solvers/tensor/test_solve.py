import numpy as np
import pytest
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st
from referees import PENALTIES, problem
from tensors import low_rank, summed_objective, summed_optimum

import spectrank as sr


def completion(shape=(4, 3, 2), share=0.7, repeats=0, seed=0):
    """(the operator, its matrix, the values)."""
    rng = np.random.default_rng(seed)
    cells = np.flatnonzero(rng.random(np.prod(shape)) < share)
    cells = np.append(cells, rng.choice(cells, repeats)) if len(cells) else np.zeros(1, int)
    A = np.eye(np.prod(shape))[cells]
    y = A @ (1 + low_rank(shape, [2] * len(shape), seed)).ravel()
    op = sr.Entries.from_indices(np.unravel_index(cells, shape), shape)
    return op, A, y + 0.1 * rng.standard_normal(len(y))


@pytest.mark.parametrize("penalty", [*PENALTIES[:3], PENALTIES[4], *PENALTIES[6:10:3]], ids=repr)
def test_the_optimum_is_cvxpys_and_the_gap_bounds_the_distance_to_it(penalty):
    op, A, y = completion((3, 3, 2), repeats=3)
    best = summed_optimum(A, y, penalty, op.shape)
    result = sr.solve(op, y, penalty, 1e-8)
    assert result.converged
    assert result.objective == pytest.approx(best, rel=1e-6)
    for steps in (1, 2, 4, 7, 12):
        early = sr.solve(op, y, penalty, 1.0, max_iter=steps)
        again = summed_objective(A, y, penalty, early.estimate.to_dense())
        assert early.objective == early.history[-1].objective == pytest.approx(again, rel=1e-12)
    for step in result.history:
        assert step.objective >= best * (1 - 1e-7)
        assert step.gap is None or step.objective * (1 - step.gap) <= best * (1 + 1e-7)


@pytest.mark.parametrize("weights", [None, [2, 0.5, 1], [0, 1, 0]])
@pytest.mark.parametrize("kind", ["dense", "linear"])
def test_general_operators_and_mode_weights_agree_with_cvxpy(kind, weights):
    rng, shape, penalty = np.random.default_rng(0), (7, 3, 2), sr.Trace(2.0)
    A = rng.standard_normal((30, 42))
    y = A @ low_rank(shape, (2, 2, 2)).ravel()
    op = sr.Dense(A.reshape(30, *shape)) if kind == "dense" else sr.Linear(A, shape)
    sr.check_operator(op)
    result = sr.solve(op, y, penalty, 1e-8, mode_weights=weights)
    assert result.objective == pytest.approx(summed_optimum(A, y, penalty, shape, weights), 1e-6)
    again = summed_objective(A, y, penalty, result.estimate.to_dense(), weights)
    assert result.objective == pytest.approx(again, rel=1e-12)
    np.testing.assert_allclose(op.apply(result.estimate), A @ result.estimate.to_dense().ravel())


@pytest.mark.parametrize(
    ("single", "double"),
    [
        (sr.Trace(0.5), sr.Trace(1.0)),
        (sr.Berhu(0.5, 3.0), sr.Berhu(1.0, 3.0)),
        (sr.KSupport(0.1, 2), sr.KSupport(0.2, 2)),
    ],
)
def test_two_modes_are_the_matrix_problem_at_twice_the_weight(single, double):
    op, y, _ = problem((12, 9), 2, 0.6)
    matrix = sr.solve(op, y, double, 1e-10)
    tensor = sr.solve(op, y, single, 1e-10, mode_weights=[1, 1])
    assert tensor.objective == pytest.approx(matrix.objective, rel=1e-9)
    np.testing.assert_allclose(tensor.estimate.to_dense(), matrix.estimate.to_dense(), atol=1e-3)
    assert tensor.estimate.ranks == (matrix.estimate.rank,) * 2


@pytest.mark.parametrize("shape", [(4, 3, 2), (2, 9, 2)])
def test_a_common_phase_turns_the_solution(shape):
    op, A, y = completion(shape)
    turns = np.exp(1j * np.arange(np.prod(shape)).reshape(shape))  # A phase for each index.
    real = sr.solve(op, y, sr.Trace(0.3), 1e-10)
    for turned, values in (
        (op, y * (A @ turns.ravel())),
        (sr.Linear(A * turns.conj().ravel(), shape), y),
    ):
        result = sr.solve(turned, values, sr.Trace(0.3), 1e-10)
        assert result.objective == pytest.approx(real.objective, rel=1e-8)
        expected = real.estimate.to_dense() * turns
        np.testing.assert_allclose(result.estimate.to_dense(), expected, atol=1e-3)


@settings(max_examples=20)
@given(
    st.lists(st.integers(1, 5), min_size=3, max_size=4).filter(lambda shape: max(shape) > 1),
    st.sampled_from([1e-9, 1.0, 1e9]),
    st.sampled_from([0.01, 0.3, 30]),
)
def test_any_shape_converges_in_any_units(shape, unit, tau):
    op, A, y = completion(tuple(shape))
    result = sr.solve(op, unit * y, sr.Trace(unit * tau), 1e-6)
    again = summed_objective(A, y, sr.Trace(tau), result.estimate.to_dense() / unit)
    assert result.objective / unit**2 == pytest.approx(again, rel=1e-9)
    assert again == pytest.approx(sr.solve(op, y, sr.Trace(tau), 1e-7).objective, rel=1e-6)


def test_a_path_ends_at_the_true_ranks_in_a_form_that_tensorly_takes():
    truth = low_rank((14, 15, 16), (2, 3, 2))
    seen = np.random.default_rng(0).random(truth.shape) < 0.7
    op = sr.Entries.from_mask(seen)
    zero, _, last = sr.solve_path(op, truth[seen], [sr.Trace(tau) for tau in (99, 1, 1e-3)], 1e-6)
    assert zero.estimate.ranks == (0, 0, 0)
    assert not zero.estimate.to_dense().any()
    assert zero.estimate.at(1, 2, 3) == 0
    assert last.estimate.ranks == (2, 3, 2)
    np.testing.assert_allclose(tensorly.tucker_to_tensor(last.estimate), truth, atol=2e-3)
    for cells in (np.nonzero(~seen), ([0, 5], [1, 1], [15, 2]), (3, [[1], [2]], [4, 5, 6])):
        np.testing.assert_allclose(last.estimate.at(*cells), truth[cells], atol=2e-3)
    warm = sr.solve(op, truth[seen], sr.Trace(1e-3), 1e-6, init=last.estimate)
    assert warm.objective == pytest.approx(last.objective, rel=2e-6)


def test_all_zero_values_give_zero():
    op, _, y = completion()
    result = sr.solve(op, 0 * y, sr.Berhu(1.0, 2.0))
    assert (result.objective, result.gap, result.estimate.rank) == (0, 0, 0)


def test_stopping_short_warns():
    op, _, y = completion()
    with pytest.warns(sr.ConvergenceWarning, match="after 2 iterations"):
        assert not sr.solve(op, y, sr.Trace(0.3), 1e-9, max_iter=2).converged


def test_indices_are_read_by_cell_or_by_mode():
    W = np.arange(24.0).reshape(2, 3, 4)
    for seen in (W % 5 == 0, W % 8 == 1):
        by_cell, by_mode = np.argwhere(seen), np.nonzero(seen)
        for indices in (by_cell, by_cell.tolist(), by_mode):
            op = sr.Entries.from_indices(indices, W.shape)
            np.testing.assert_array_equal(op.apply(W), W[seen])
            np.testing.assert_array_equal(op.adjoint(W[seen]), W * seen)
    sr.check_operator(op)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda op, y: sr.Entries.from_indices([[0, 3, 0]], (2, 3, 4)), r"mode 1's indices\[0\]"),
        (lambda op, y: sr.Entries.from_indices([[0, 1]], (2, 3, 4)), "3 positions for each"),
        (lambda op, y: sr.Entries.from_indices(([0], [1, 2], [0]), (2, 3, 4)), "differ in length"),
        (lambda op, y: sr.Dense(np.ones((1, 2, 2, 2)), "psd"), "not on a tensor"),
        (lambda op, y: sr.solve(op, y, sr.Trace(1), mode_weights=[1, 1]), "there are 3 modes"),
        (lambda op, y: sr.solve(op, y, sr.Trace(1), mode_weights=[1, -1, 1]), "at least 0"),
        (lambda op, y: sr.solve(op, y, sr.Trace(1), max_rank=2), "apply to matrices"),
        (lambda op, y: sr.solve(op, y, sr.Trace(1), method="proximal"), "'admm' for a tensor"),
        (lambda op, y: sr.solve(op, y, sr.Trace(0)), "zero everywhere"),
        (lambda op, y: sr.solve(op, y, sr.Trace(1), init=sr.Tucker.zeros((2, 2))), "init has"),
        (lambda op, y: sr.min_nuclear_norm(op, y), "acts on a tensor"),
        (lambda op, y: sr.mirror_descent(op, y, sr.Hypentropy(1e-3)), "acts on a tensor"),
        (lambda op, y: sr.TraceRegressor().fit(op, y), "acts on a tensor"),
        (lambda op, y: sr.Tucker.zeros((2, 2, 2)).at(0, 0, 2), "out of range"),
        (
            lambda op, y: sr.solve(
                sr.Entries.from_indices([[0, 0, 0]], (10**4,) * 3), [1], sr.Trace(1)
            ),
            "past the limit",
        ),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    op, _, y = completion()
    with pytest.raises(ValueError, match=message):
        call(op, y)
