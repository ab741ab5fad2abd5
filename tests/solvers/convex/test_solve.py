import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from referees import PENALTIES, ROUTES, cvxpy_optimum, objective, problem, rmse
from sklearn.exceptions import ConvergenceWarning

import spectrank as sr

each_method = pytest.mark.parametrize("method", ["alternating", "proximal"])
SMALL = {"tall": problem((7, 5), 2, 0.7), "wide": problem((4, 7), 2, 0.7, seed=1, repeats=5)}


@cache
def optimum(name, penalty):
    return cvxpy_optimum(*SMALL[name][:2], penalty)


def whole(matrix):
    rows, cols = np.nonzero(~np.isnan(matrix))
    return sr.Entries(rows, cols, matrix.shape), matrix[rows, cols]


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(("penalty", "method"), ROUTES, ids=str)
def test_objective_matches_cvxpy(name, penalty, method):
    op, y, _ = SMALL[name]
    result = sr.solve(op, y, penalty, 1e-8, method=method)
    assert result.converged
    assert result.gap <= 1e-8
    assert result.objective == pytest.approx(optimum(name, penalty), rel=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(("penalty", "method"), ROUTES, ids=str)
def test_gap_bounds_the_suboptimality_after_an_early_stop(name, penalty, method):
    op, y, _ = SMALL[name]
    for max_iter in (1, 2, 3, 5, 9):
        result = sr.solve(op, y, penalty, 1e-6, method=method, max_iter=max_iter)
        actual = objective(op, y, penalty, result.estimate.to_dense())
        assert result.objective == result.history[-1].objective == pytest.approx(actual, rel=1e-12)
        assert result.gap >= 1 - optimum(name, penalty) / actual - 1e-8
        assert result.converged == (result.gap <= 1e-6)
        assert result.n_iter == len(result.history) <= max_iter


@given(
    st.tuples(st.integers(1, 12), st.integers(1, 12)),
    st.integers(1, 80),
    st.sampled_from(PENALTIES),
    st.integers(0, 999),
)
def test_any_small_problem_is_solved_and_both_routes_agree(shape, size, penalty, seed):
    rng = np.random.default_rng(seed)
    op = sr.Entries(rng.integers(shape[0], size=size), rng.integers(shape[1], size=size), shape)
    y = rng.integers(-3, 4, size=size)
    result = sr.solve(op, y, penalty, 1e-7)
    other = sr.solve(op, y, penalty, 1e-7, method="proximal")
    assert result.objective == pytest.approx(other.objective, rel=2e-7)
    U, s, Vt = result.estimate.U, result.estimate.s, result.estimate.Vt
    assert_allclose(U.T @ U, np.eye(len(s)), atol=1e-12)
    assert_allclose(Vt @ Vt.T, np.eye(len(s)), atol=1e-12)
    assert (s > 0).all()
    assert (np.diff(s) <= 0).all()


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_alternating_is_chosen_wherever_it_applies(penalty):
    p = getattr(penalty, "p", 2)
    applies = p == 2 or (p < 2 and isinstance(penalty, sr.Berhu))
    result = sr.solve(*SMALL["tall"][:2], penalty)
    assert result.method == ("alternating" if applies else "proximal")


@each_method
@pytest.mark.parametrize(("tau", "diagonal"), [(1, [2, 0]), (2, [1, 0]), (4, [0, 0]), (0, [3, 1])])
def test_weight_is_the_soft_threshold(method, tau, diagonal):
    result = sr.solve(*whole(np.diag([3.0, 1.0])), sr.Trace(tau), method=method)
    assert result.converged
    assert_allclose(result.estimate.to_dense(), np.diag(diagonal), atol=1e-9)


@each_method
@pytest.mark.parametrize("matrix", [np.ones((4, 4)), np.array([[1.0, 2], [2, 0]])])
def test_no_false_convergence_under_a_tiny_weight(method, matrix):
    matrix = matrix.copy()
    matrix[-1, -1] = np.nan
    result = sr.solve(*whole(matrix), sr.Trace(1e-4), method=method)
    assert result.converged
    assert result.estimate.to_dense()[-1, -1] == pytest.approx(1, abs=0.02)


@each_method
def test_repeats_are_separate_observations(method):
    result = sr.solve(sr.Entries([0, 0], [0, 0], (1, 1)), [4, 5], sr.Trace(1), 1e-10, method=method)
    assert result.estimate.to_dense() == pytest.approx(4)  # (4 + 5 - tau) / 2


@pytest.mark.parametrize(("penalty", "method"), ROUTES, ids=str)
def test_all_zero_data(penalty, method):
    result = sr.solve(SMALL["tall"].op, 0 * SMALL["tall"].y, penalty, method=method)
    assert (result.converged, result.objective, result.estimate.rank) == (True, 0, 0)


@each_method
def test_working_rank_grows_and_shrinks(method):
    op, y, _ = problem((300, 240), 40, 0.8)
    results = sr.solve_path(op, y, [sr.Trace(20), sr.Trace(300), sr.Trace(1e4)], method=method)
    assert results[0].estimate.rank == 40
    assert 0 < results[1].estimate.rank < 20
    assert results[2].estimate.rank == 0


@pytest.mark.parametrize("penalty", [sr.ElasticNet(0, 1), sr.KSupport(1, 1000)], ids=str)
def test_rank_grows_where_there_is_no_threshold(penalty):
    op, y, _ = problem((150, 120), 3, 0.3)
    result = sr.solve(op, y, penalty, 1e-8, max_iter=100)
    assert_allclose(op.apply(result.estimate), y / 2, atol=1e-3)


def test_huge_weight_gives_zero():
    assert sr.solve(*SMALL["tall"][:2], sr.Trace(1e300)).estimate.rank == 0


@pytest.mark.parametrize("seed", range(3))
def test_rank_grows_without_first_converging_at_too_low_a_one(seed):
    op, y, truth = problem((400, 300), 24, 0.5, noise=0.02, seed=seed)
    result = sr.solve(op, y, sr.Trace(0.2), max_rank=24)
    assert [step.rank for step in result.history].index(24) < 8
    assert result.converged
    assert rmse(result.estimate.to_dense(), truth) < 0.02


def test_path_matches_cold_solves_and_saves_work():
    op, y, _ = problem((60, 50), 4, 0.4)
    penalties = [*map(sr.Trace, np.geomspace(20, 1, 12)), sr.Berhu(1, 30, 3), sr.Berhu(1, 30)]
    warm = sr.solve_path(op, y, penalties, 1e-6)
    cold = [sr.solve(op, y, penalty, 1e-6) for penalty in penalties]
    assert_allclose([r.objective for r in warm], [r.objective for r in cold], rtol=1e-6)
    assert sum(r.n_iter for r in warm) < sum(r.n_iter for r in cold)
    assert sr.solve(op, y, penalties[5], 1e-5, init=cold[5].estimate).n_iter <= 2


@pytest.mark.parametrize("factor", [1e-100, 3.7, 1e100])
def test_units_and_order_have_no_effect(factor):
    op, y, _ = problem((300, 200), 3, 0.4)
    expected = sr.solve(op, y, sr.Berhu(3, 200)).estimate.to_dense()
    backwards = sr.Entries(op.rows[::-1], op.cols[::-1], op.shape)
    result = sr.solve(backwards, factor * y[::-1], sr.Berhu(3 * factor, 200 * factor))
    assert_allclose(result.estimate.to_dense() / factor, expected, atol=1e-5)


@each_method
def test_rank_limit(method):
    op, y, truth = problem((80, 60), 3, 0.4)
    free = sr.solve(op, y, sr.Trace(0.2), method=method)
    limited = sr.solve(op, y, sr.Trace(0.2), method=method, max_rank=3)
    assert (limited.estimate.rank, limited.gap, limited.converged) == (3, None, True)
    assert limited.objective > free.objective
    tight = sr.solve(op, y, sr.Trace(0.2), 1e-10, max_rank=3)
    assert limited.objective == pytest.approx(tight.objective, rel=1e-4)
    assert rmse(limited.estimate.to_dense(), truth) < 0.8 * rmse(free.estimate.to_dense(), truth)
    for max_rank in (3, 10, 1000):  # A limit that does not bind keeps the certificate.
        assert sr.solve(op, y, sr.Trace(5), method=method, max_rank=max_rank).gap <= 1e-4


def test_refit_is_least_squares_on_the_values():
    op, y, truth = problem((80, 60), 3, 0.4)
    shrunk, refit = (sr.solve(op, y, sr.Trace(5), refit=flag) for flag in (False, True))
    design = refit.estimate.U[op.rows] * refit.estimate.Vt.T[op.cols]
    assert_allclose(refit.estimate.s, np.linalg.lstsq(design, y)[0], rtol=1e-9)
    assert (refit.gap, refit.history[-1].gap, refit.converged) == (None, None, True)
    dense = refit.estimate.to_dense()
    assert refit.objective == pytest.approx(objective(op, y, sr.Trace(5), dense))
    assert rmse(dense, truth) < 0.6 * rmse(shrunk.estimate.to_dense(), truth)


@each_method
@pytest.mark.parametrize("shape", [(30_000, 20_000), (400_000, 5), (5, 400_000)])
def test_memory_follows_the_entries_not_the_shape(method, shape):
    rng = np.random.default_rng(0)
    rows, cols = (rng.integers(size, size=20_000) for size in shape)
    op, y = sr.Entries(rows, cols, shape), np.append(40.0, rng.standard_normal(19_999))
    penalty = sr.Trace(20 if min(shape) > 5 else 70)
    sr.solve(op, y, penalty, method=method)  # Compilation allocates too.
    tracemalloc.start()
    result = sr.solve(op, y, penalty, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.estimate.rank == 1
    assert peak < 30e6


def test_stopping_short_warns_with_a_remedy(capsys):
    seen = []
    with pytest.warns(ConvergenceWarning, match="raise max_iter") as caught:
        result = sr.solve(
            *SMALL["tall"][:2], sr.Trace(0.01), callback=lambda s: seen.append(s) or len(seen) == 2
        )
    assert (result.converged, result.n_iter) == (False, 2)
    assert caught[0].filename == __file__
    assert capsys.readouterr() == ("", "")


def test_a_penalty_of_ones_own():
    class Ridge(sr.Penalty):
        def value(self, s):
            return np.sum(np.square(s)) / 2

        def prox(self, s, step=1.0):
            return np.asarray(s) / (1 + step)

        def conjugate(self, u):
            return np.sum(np.square(u)) / 2

        def threshold(self, s):
            return 0.0

    op, y, _ = SMALL["tall"]
    assert_allclose(op.apply(sr.solve(op, y, Ridge(), 1e-12).estimate), y / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"y": [1, np.inf, 3]}, ValueError, r"y\[1\] is inf"),
        ({"y": [1, 2, np.nan]}, ValueError, r"y\[2\] is NaN"),
        ({"y": np.ma.masked_equal([1, 2, 3], 2)}, ValueError, r"y\[1\] is masked"),
        ({"y": [1, 2]}, ValueError, "y has length 2, but there are 3"),
        ({"y": [1, None, 3]}, TypeError, r"y\[1\] is None"),
        ({"y": ["1", "2", "3"]}, TypeError, "must hold numbers"),
        ({"y": [1, 2, 1e200]}, ValueError, r"y\[2\].*rescale"),
        ({"op": np.eye(2)}, TypeError, "op must be an operator"),
        ({"penalty": "trace"}, TypeError, "penalty must be"),
        ({"penalty": sr.Trace(0)}, ValueError, "min_nuclear_norm"),
        ({"penalty": sr.KSupport(0, 1)}, ValueError, "min_nuclear_norm"),
        ({"penalty": sr.Berhu(1, 1, 3), "method": "alternating"}, ValueError, "method='proximal'"),
        ({"tol": 0}, ValueError, "tol must be above 0"),
        ({"max_rank": 0}, ValueError, "max_rank"),
        ({"max_iter": 1.5}, TypeError, "max_iter"),
        ({"refit": "no"}, TypeError, "refit"),
        ({"method": "fast"}, ValueError, "method must be one of"),
        ({"device": "tpu"}, ValueError, "device"),
        ({"init": sr.LowRank.zeros((3, 3))}, ValueError, "init has shape"),
    ],
)
def test_bad_input(change, error, message):
    y = np.array([1.0, 2, 3])
    request = {"op": sr.Entries([0, 0, 1], [0, 1, 0], (2, 2)), "y": y, "penalty": sr.Trace(1)}
    with pytest.raises(error, match=message):
        sr.solve(**request | change)
    assert_array_equal(y, [1, 2, 3])
    assert y.flags.writeable
