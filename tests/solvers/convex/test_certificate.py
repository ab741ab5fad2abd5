"""The iterative certificate, on problems too large for the exact one and small enough to check."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from referees import dense_optimum, objective, problem, residual_matrix

import spectrank as sr
from spectrank.operators import data_term
from spectrank.solvers.convex import certificate
from spectrank.solvers.numerics.lanczos import Lanczos
from spectrank.solvers.numerics.residual_spectrum import BoundedSpectrum

# The threshold of 3 is at the edge of the noise, where the certificate has the hardest time.
OP, Y, _ = problem((260, 200), 3, 0.45, noise=0.15)
CASES = [
    (sr.Trace(3), "alternating"),
    (sr.ElasticNet(3.5, 0.003), "alternating"),
    (sr.Berhu(3.1, 200), "alternating"),
    (sr.KSupport(0.015, 2.7), "alternating"),
    (sr.Trace(3), "proximal"),
    (sr.Berhu(3.1, 200, 3), "proximal"),
]


@pytest.fixture(autouse=True)
def iterative_routes(monkeypatch):
    monkeypatch.setattr(certificate, "ExactSpectrum", None)
    monkeypatch.setattr(certificate, "_EXACT_WORK", 0)
    monkeypatch.setattr("spectrank.solvers.convex.proximal._WHOLE_CELLS", 0)


@cache
def optimum(penalty):
    return dense_optimum(OP, Y, penalty, steps=160)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("penalty", "method"), CASES, ids=str)
@pytest.mark.parametrize(
    ("tol", "max_iter"), [(1e-2, None), (1e-4, None), (1e-8, None), (1e-8, 1), (1e-8, 4), (1e-8, 9)]
)
def test_gap_bounds_the_suboptimality(penalty, method, tol, max_iter):
    result = sr.solve(OP, Y, penalty, tol, method=method, max_iter=max_iter)
    actual = objective(OP, Y, penalty, result.estimate.to_dense())
    assert result.objective == pytest.approx(actual, rel=1e-11)
    assert result.gap >= 1 - optimum(penalty) / actual
    assert result.converged == (result.gap <= tol) == (max_iter is None)
    assert actual > optimum(penalty) * (1 - 1e-9), "the referee has not converged"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [1, 3, 30])
def test_every_singular_value_is_bracketed(max_iter):
    estimate = sr.solve(OP, Y, sr.Trace(3), max_iter=max_iter).estimate
    data, V = data_term(OP, Y), estimate.Vt.T
    R = residual_matrix(OP, Y, estimate.to_dense()) / data.unit
    spectrum = BoundedSpectrum(data.residual(estimate.U, V * estimate.s / data.unit, float), V)
    actual = np.linalg.svd(R, compute_uv=False)
    upper = spectrum.values_under(np.linalg.norm(R - R @ V @ V.T, 2) ** 2 * 1.0001)
    lower = spectrum.lower_values()
    assert (upper >= actual).all()
    assert (lower <= actual[: len(lower)] * (1 + 1e-12)).all()
    assert upper[0] < 1.2 * actual[0]


@given(
    st.sampled_from([1.0, 1.0001, 1.01, 3.0]),
    st.sampled_from([0.1, 1.0, 10.0]),
    st.sampled_from([np.float32, np.float64]),
    st.integers(0, 999),
)
def test_lanczos_brackets_a_top_eigenvalue_hidden_by_a_cluster(top, skew, dtype, seed):
    rng = np.random.default_rng(seed)
    eigenvalues = np.append(rng.random(2000) ** skew, top).astype(dtype)[:, None]
    lanczos = Lanczos(lambda block: eigenvalues * block, rng.standard_normal((2001, 8)), dtype)
    rounding = 1 + 64 * float(np.finfo(dtype).eps)
    for steps in (1, 2, 5, 20, 100):
        lanczos.advance(steps)
        lower = lanczos.lower_bound()
        upper = lanczos.upper_bound(lower)
        assert lower / rounding <= top <= upper * rounding
    assert upper < 1.003 * top


def test_lanczos_finds_the_directions_above_a_level():
    eigenvalues = np.append([1.3, 1.2], np.linspace(0, 1, 500))[:, None]
    starts = np.random.default_rng(0).standard_normal((502, 8))
    lanczos = Lanczos(lambda block: eigenvalues * block, starts, float)
    lanczos.advance(30)
    expected = np.where(eigenvalues > 1.1, starts / np.linalg.norm(starts, axis=0), 0)
    assert_allclose(lanczos.directions_above(1.1), expected, atol=1e-7)


@pytest.mark.parametrize("tau", [0.5, 1, 2])
def test_equal_singular_values(tau):
    """A diagonal of ones exhausts Lanczos in one step. Its optimum is known in closed form."""
    op = sr.Entries(np.arange(300), np.arange(300), (300, 300))
    result = sr.solve(op, np.ones(300), sr.Trace(tau), max_rank=50)
    least = 300 * (tau - tau**2 / 2 if tau < 1 else 1 / 2)
    assert result.objective == pytest.approx(least, rel=1e-4)
