import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from spectrank.kernels.cpu.elementary import exp, log
from spectrank.kernels.cpu.simd import lanes, load, store


@numba.njit
def logs_and_exponentials(positive, negative):
    for at in range(0, len(positive), lanes(positive)):
        store(positive, at, log(load(positive, at)))
        store(negative, at, exp(load(negative, at)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_get_numpys_logarithms_and_exponentials(dtype):
    kind = np.finfo(dtype)
    exponents = np.log(kind.smallest_normal) * np.random.default_rng(0).random(4000) ** 4 * 0.97
    exponents = np.append(exponents[1:], 0).astype(dtype)
    numbers = np.exp(exponents * np.resize(np.array([1, -1], dtype), 4000))
    logs, powers = numbers.copy(), exponents.copy()
    logs_and_exponentials(logs, powers)
    assert_allclose(logs, np.log(numbers.astype(float)), rtol=4 * kind.eps)
    assert_allclose(powers, np.exp(exponents.astype(float)), rtol=4 * kind.eps)


def test_a_number_out_of_range_gives_no_plausible_answer():
    logs, powers = np.array([0, -1, np.nan, -np.inf]), np.array([-800, -1e300, -np.inf, -1e4])
    logs_and_exponentials(logs, powers)
    assert np.isnan(logs).all()
    assert ((powers >= 0) & (powers < 1e-300)).all()
