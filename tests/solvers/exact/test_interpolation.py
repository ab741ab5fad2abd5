import cvxpy as cp
import numpy as np
import pytest
from measurements import CASES, as_reals, gaussian, real_form
from numpy.testing import assert_allclose
from referees import problem, solved

import spectrank as sr
from spectrank.solvers.exact import interpolation


@pytest.mark.parametrize("name", CASES)
def test_matches_cvxpy(name):
    case = CASES[name]
    y = case.data(noise=0, rank=3)
    W, constraints, image = case.variable()
    norm = cp.normNuc(real_form(W)) / (1 + case.is_complex)
    best = solved(norm, [*constraints, cp.abs(as_reals(image - y)) <= 1e-9])
    result = sr.min_nuclear_norm(case.op, y, tol=1e-7)
    assert result.objective == pytest.approx(best, rel=2e-6)
    assert_allclose(case.measure(result.estimate.to_dense()), y, atol=1e-5)
    loose = sr.min_nuclear_norm(case.op, y, tol=0.03)
    assert 1 - best / loose.objective - 1e-6 <= loose.gap <= 0.03


@pytest.mark.parametrize("method", ["splitting", "multipliers"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_recovers_a_low_rank_matrix(method, unit, monkeypatch):
    if method == "multipliers":
        monkeypatch.setattr(interpolation, "_FACTORED_CELLS", 0)
    op, y, truth = problem((80, 60), 2, 0.5, noise=0, repeats=20)
    result = sr.min_nuclear_norm(op, y * unit)
    assert result.method == method
    assert_allclose(result.estimate.to_dense() / unit, truth, atol=2e-4)


def test_psd_recovers_from_fewer_measurements():
    A, y, truth = gaussian(12, 50)
    assert_allclose(
        sr.min_nuclear_norm(sr.Dense(A), y, psd=True).estimate.to_dense(), truth, atol=1e-5
    )


def test_zero_data():
    result = sr.min_nuclear_norm(CASES["fourier"].op, np.zeros(CASES["fourier"].op.size))
    assert (result.estimate.rank, result.converged) == (0, True)


@pytest.mark.parametrize(
    ("op", "y", "psd"),
    [
        (sr.Entries([0, 0], [0, 0], (1, 1)), [4, 5], False),
        (sr.Entries([0, 0, 1], [0, 1, 1], (2, 2)), [1, 3, 1], True),
        (sr.Dense(gaussian(4, 30)[0]), np.arange(30), False),
    ],
)
def test_inconsistent_measurements_are_named(op, y, psd):
    with pytest.warns(sr.ConvergenceWarning, match="are inconsistent"):
        result = sr.min_nuclear_norm(op, y, psd)
    assert (result.converged, result.gap, result.trouble) == (False, None, "inconsistent")
