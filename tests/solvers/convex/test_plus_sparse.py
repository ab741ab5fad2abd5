"""`robust_solve`, against cvxpy and against the parts that were added up."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from measurements import CASES, as_reals
from numpy.testing import assert_allclose
from referees import cp
from scipy.linalg import dft

import spectrank as sr


def optimum(case, y, penalty, sparsity, transform, weights):
    """By cvxpy. The sparse part is in the span of the domain, and has no sign to keep."""
    S, _, image = case.variable()
    coefficients = S @ dft(S.shape[1], "sqrtn") if transform else S

    def rest(errors):
        squares = cp.sum_squares(as_reals(cp.multiply(np.sqrt(weights), errors + image)))
        return squares / 2 + sparsity * cp.sum(cp.abs(coefficients))

    return case.optimum(y, penalty, rest)


@pytest.mark.parametrize(
    ("name", "penalty", "transform"),
    [
        ("dense real general", sr.Trace(1.0), None),
        ("dense real general", sr.Berhu(1.0, 0.5), "fourier"),
        ("dense complex general", sr.KSupport(0.7, 1.5), "fourier"),
        ("dense real psd", sr.Trace(1.0), None),
        ("dense complex hermitian", sr.ElasticNet(1.0, 0.1), None),
        ("entries complex", sr.Berhu(0.8, 1.0), None),
        ("fourier of a real image", sr.Trace(1.0), None),
        ("fourier film with coils", sr.Trace(1.0), "fourier"),
    ],
    ids=str,
)
def test_the_gap_bounds_the_distance_from_the_optimum(name, penalty, transform):
    case = CASES[name]
    y = case.data()
    weights = np.random.default_rng(0).uniform(1, 3, len(y))
    best = optimum(case, y, penalty, 0.6, transform, weights)
    for tol in 0.3, 1e-2, 1e-7:
        options = {"sparsity": 0.6, "transform": transform, "tol": tol, "weights": weights}
        result = sr.robust_solve(case.op, y, penalty, **options)
        S = np.fft.fft(result.sparse, norm="ortho") if transform else result.sparse
        errors = case.measure(result.estimate.to_dense() + result.sparse) - y
        objective = weights @ abs(errors) ** 2 / 2 + penalty.value(result.estimate.s)
        assert_allclose(result.objective, objective + 0.6 * abs(S).sum(), rtol=1e-9)
        assert -1e-6 <= 1 - best / result.objective <= result.gap + 1e-6 <= tol + 1e-6


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.2, 2), st.sampled_from([1e-9, 1, 1e9]))
def test_on_whole_matrices_it_is_hubers_loss(seed, sparsity, unit):
    X = unit * np.random.default_rng(seed).standard_t(2, (7, 9))
    op, penalty = sr.Entries.from_mask(np.ones(X.shape, bool)), sr.Trace(2 * unit)
    split = sr.robust_solve(op, X.ravel(), penalty, sparsity=sparsity * unit, tol=1e-7)
    huber = sr.solve(op, X.ravel(), penalty, 1e-7, loss=sr.Huber(sparsity * unit))
    assert_allclose(split.objective, huber.objective, rtol=1e-6)


@pytest.mark.parametrize("given", [{}, {"penalty": sr.Trace(0.05)}, {"sparsity": 0.005}], ids=str)
def test_the_default_weights_separate_the_parts(given, device):
    rng = np.random.default_rng(0)
    low = rng.normal(size=(50, 2)) @ rng.normal(size=(2, 60))
    errors, seen = 15.0 * (rng.random(low.shape) < 0.04), rng.random(low.shape) < 0.85
    y = (low + errors)[seen]
    result = sr.robust_solve(sr.Entries.from_mask(seen), y, device=device, **given)
    assert np.linalg.norm(result.estimate.to_dense() - low) < 0.02 * np.linalg.norm(low)
    assert np.array_equal(abs(result.sparse) > 5, (errors > 0) & seen)


def test_zero_measurements_give_zero():
    result = sr.robust_solve(sr.Fourier(np.ones((4, 4, 3))), np.zeros(48), transform="fourier")
    assert (result.estimate.rank, result.converged, result.sparse.any()) == (0, True, False)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fourier", {"transform": "wavelet"}, "transform must be"),
        ("fourier", {"sparsity": 0}, "sparsity"),
        ("fourier", {"penalty": sr.Trace(0)}, "zero everywhere"),
        ("fourier", {"penalty": "trace"}, "must be a penalty"),
        ("pauli psd", {"transform": "fourier"}, "domain='general'"),
    ],
)
def test_bad_arguments_are_refused(name, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sr.robust_solve(CASES[name].op, CASES[name].data(), **options)


def test_coils_must_match_the_mask():
    with pytest.raises(ValueError, match=r"needs \(coils, 4, 5\)"):
        sr.Fourier(np.ones((4, 5, 3)), coils=np.ones((4, 5, 2)))
