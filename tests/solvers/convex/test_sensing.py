import itertools

import numpy as np
import pytest
from measurements import CASES, draw, pauli_strings
from numpy.testing import assert_allclose
from referees import PENALTIES, problem

import spectrank as sr

FAMILIES = [PENALTIES[at] for at in (0, 1, 4, 6)]


@pytest.mark.parametrize(("name", "penalty"), list(itertools.product(CASES, FAMILIES)), ids=str)
def test_objective_and_gap_against_cvxpy(name, penalty):
    case = CASES[name]
    y = case.data()
    best, result = case.optimum(y, penalty), sr.solve(case.op, y, penalty, 1e-7)
    W = result.estimate.to_dense()
    loss = np.sum(np.abs(case.measure(W) - y) ** 2) / 2
    assert result.objective == pytest.approx(loss + penalty.value(np.linalg.svdvals(W)))
    assert result.objective == pytest.approx(best, rel=1e-6)
    assert result.gap <= 1e-7
    if case.op.domain != "general":
        assert_allclose(W, W.conj().T, atol=1e-12)
        assert case.op.domain != "psd" or np.linalg.eigvalsh(W)[0] > -1e-12
    early = sr.solve(case.op, y, penalty, 0.05)
    assert early.gap >= 1 - best / early.objective - 1e-7


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_every_penalty_converges_on_every_operator(penalty):
    for case in CASES.values():
        assert sr.solve(case.op, case.data(seed=1), penalty, 1e-6).gap <= 1e-6


def test_partial_decompositions_agree_with_the_sparse_route():
    op, y, _ = problem((70, 90), 3, 0.4)
    expected = sr.solve(op, y, sr.Trace(1), 1e-8).objective
    assert sr.solve(op, y * 1j, sr.Trace(1), 1e-8).objective == pytest.approx(expected, rel=1e-7)


def test_path_rank_limit_and_refit():
    case = CASES["dense complex general"]
    y = case.data()
    path = sr.solve_path(case.op, y, [sr.Trace(1e3), sr.Trace(3), sr.Trace(0.3)], 1e-8)
    assert path[0].estimate.rank == 0
    again = sr.solve(case.op, y, sr.Trace(0.3), 1e-8, init=path[1].estimate)
    assert again.objective == pytest.approx(path[2].objective)
    limited = sr.solve(case.op, y, sr.Trace(0.3), max_rank=1)
    assert (limited.estimate.rank, limited.gap) == (1, None)
    refitted = sr.solve(case.op, y, sr.Trace(3), refit=True).estimate
    slope = case.op.adjoint(y - case.op.apply(refitted))
    assert_allclose(np.diag(refitted.U.conj().T @ slope @ refitted.Vt.conj().T).real, 0, atol=1e-7)


def test_qubit_order():
    known = {"ZI": 1, "IZ": -1, "ZZ": -1, "II": 1}
    op = sr.Pauli(pauli_strings(2))
    y = [known.get(string, 0) for string in op.strings]
    for result in (sr.min_nuclear_norm(op, y), sr.mirror_limit(op, y, sr.Entropy(0.25))):
        assert_allclose(result.estimate.to_dense(), np.diag([0, 1, 0, 0]), atol=1e-6)


def test_phase_retrieval_convention():
    op = sr.RankOne([[1, 0], [0, 1], [1, 1], [1, 1j]])
    estimate = sr.min_nuclear_norm(op, [1, 1, 2, 0]).estimate
    assert_allclose(estimate.to_dense(), [[1, -1j], [1j, 1]], atol=1e-5)
    assert_allclose(estimate.leading_vector(), [1, 1j], atol=1e-5)


def test_trace_norm_cannot_rank_density_matrices_but_the_entropy_can():
    op, y = sr.Pauli(["II", "ZI"], "psd"), [1, 0.6]
    assert sr.min_nuclear_norm(op, y).objective == pytest.approx(1, abs=1e-5)
    most_mixed = sr.mirror_limit(op, y, sr.Entropy(1)).estimate.to_dense()
    assert_allclose(most_mixed, np.diag([0.4, 0.4, 0.1, 0.1]), atol=1e-8)


def test_unsupported_problems_are_refused():
    op = sr.Dense(draw(np.random.default_rng(0), False, 4, 2, 3))
    with pytest.raises(ValueError, match="method='proximal'"):
        sr.solve(op, np.ones(4), sr.Trace(1), method="alternating")
    with pytest.raises(TypeError, match="mirror_descent"):
        sr.solve(op, np.ones(4), sr.Entropy(1))
    with pytest.raises(ValueError, match=r"y\[0\].*are real"):
        sr.solve(sr.Pauli(["X"]), [1j], sr.Trace(1))
    with pytest.raises(ValueError, match="past its limit"):
        sr.solve(sr.Entries([0], [0], (10**5, 10**5), "psd"), [1], sr.Trace(1))
