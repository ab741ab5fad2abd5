import numpy as np
import pytest
from tensors import low_rank, unfold

import spectrank as sr
from spectrank.kernels.modes import mode_gram, mode_product
from spectrank.kernels.unfolding import Unfolding, exact_mode_values, mode_values

SHAPES = [(3, 4, 5), (1, 6, 1), (2, 40, 3), (30, 2, 2, 2), (70, 90, 50), (200, 300, 3)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_blockwise_products_are_those_of_the_unfolding(shape):
    rng = np.random.default_rng(0)
    tensor = rng.standard_normal(shape)
    for mode, length in enumerate(shape):
        matrix, left = unfold(tensor, mode), rng.standard_normal((length, length))
        np.testing.assert_allclose(mode_gram(tensor, mode), matrix @ matrix.T, atol=1e-9)
        with sr.threads(1):
            product = mode_product(tensor, [left], mode)
        np.testing.assert_allclose(unfold(product, mode), left @ matrix, atol=1e-10)
        in_place = tensor.copy()
        with sr.threads(3):
            mode_product(in_place, [left], mode, in_place)
        np.testing.assert_allclose(in_place, product, atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES[:4], ids=str)
def test_new_singular_values_keep_the_vectors(shape):
    rng = np.random.default_rng(0)
    tensor = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    for mode in range(len(shape)):
        U, s, Vt = np.linalg.svd(unfold(tensor, mode), full_matrices=False)
        np.testing.assert_allclose(mode_values(tensor, mode), s)
        np.testing.assert_allclose(exact_mode_values(tensor, mode), s)
        for rank in (0, 1, len(s)):
            values, out = np.sqrt(s) * (np.arange(len(s)) < rank), tensor.copy()
            unfolding = Unfolding(out, mode)
            basis = unfolding.basis(rank)
            unfolding.reshaped(values, out)
            np.testing.assert_allclose(unfold(out, mode), U * values @ Vt, atol=1e-12)
            overlaps = np.abs(basis.conj().T @ U[:, :rank])
            np.testing.assert_allclose(overlaps, np.eye(rank), atol=1e-9)


@pytest.mark.parametrize("shape", [(15, 210, 16), (15, 250, 14)], ids=["wide", "tall"])
def test_guesses_grow_to_the_leading_singular_values(shape):
    tensor = low_rank(shape, (10, 30, 10))
    s = np.linalg.svd(unfold(tensor, 1), compute_uv=False)
    guess = Unfolding(np.random.default_rng(0).standard_normal(shape), 1).guess(0)
    for _ in range(4):
        unfolding = Unfolding(tensor, 1, guess)
        guess = unfolding.guess(np.count_nonzero(unfolding.values > s[29] / 2))
    np.testing.assert_allclose(unfolding.values[:30], s[:30])
    out = np.empty(shape)
    unfolding.reshaped(2 * unfolding.values[:30], out)
    np.testing.assert_allclose(out, 2 * tensor, atol=1e-8)
