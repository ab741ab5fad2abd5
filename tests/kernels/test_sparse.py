"""The kernels of each device against dense NumPy."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from spectrank.kernels.arrays import on_host, to_device, to_device_of
from spectrank.kernels.cells import values_at
from spectrank.kernels.devices import device_namespace
from spectrank.kernels.linalg import padded
from spectrank.kernels.sparse import CompressedRows, RidgeStep

# Around every edge of a vector, a tile, a warp's stride and a segment.
LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 64, 65, 95, 96, 97, 250, 512, 513, 0, 1700]
COLUMNS = 60

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.parametrize(
        ("width", "weighted"), [(8, False), (24, False), (24, True), (136, False)]
    ),
]


class Case(NamedTuple):
    matrix: CompressedRows
    rows: Any
    cols: Any
    y: Any
    w: Any
    left: Any
    right: Any
    atol: float

    def block(self, array, dtype=None):
        return padded(to_device_of(self.matrix.values, array), dtype or array.dtype)


@pytest.fixture
def case(dtype, width, weighted, device):
    rng, xp = np.random.default_rng(0), device_namespace(device)
    rows = np.repeat(np.arange(len(LENGTHS), dtype=np.int32), LENGTHS)
    cols, y = rng.integers(COLUMNS, size=len(rows), dtype=np.int32), rng.standard_normal(len(rows))
    entries = (to_device(xp, array) for array in (rows, cols, y))
    w = rng.integers(1, 17, len(y)) / 8 if weighted else np.ones(len(y))
    weights = to_device(xp, w) if weighted else None
    matrix = CompressedRows.from_entries(*entries, 1.0, len(LENGTHS), weights).astype(dtype)
    left, right = (
        (rng.standard_normal((n, width)) / width**0.5).astype(dtype)
        for n in (len(LENGTHS), COLUMNS)
    )
    return Case(matrix, rows, cols, y, w, left, right, 2e4 * np.finfo(dtype).eps)


def test_products(case):
    matrix, rows, cols, y, w, left, right, atol = case
    dense = np.zeros((len(left), len(right)))
    np.add.at(dense, (rows, cols), y)
    blocks = case.block(left), case.block(right)
    assert_allclose(on_host(matrix.multiply(blocks[1])), dense @ right, atol=atol)
    by_col = matrix.transposed(COLUMNS).astype(left.dtype)
    assert_allclose(on_host(by_col.multiply(blocks[0])), dense.T @ left, atol=atol)
    products = left[rows] * right[cols]
    expected = np.vstack([products.T * w @ products, y @ products])
    assert_allclose(np.vstack(matrix.product_gram(*blocks)), expected, atol=atol)
    assert_allclose(on_host(matrix.fitted(*blocks)), products.sum(axis=1), atol=atol)
    s, cells = (
        np.linspace(1, 2, left.shape[1]),
        (to_device_of(blocks[0], at) for at in (rows, cols)),
    )
    assert_allclose(on_host(values_at(blocks[0], s, blocks[1], *cells)), products @ s, atol=atol)
    assert by_col.longest_repeat() == np.bincount(rows * COLUMNS + cols).max()
    assert_array_equal(on_host(matrix.owners()), rows)


def test_residual_is_identical_by_row_and_by_column(case, dtype):
    matrix, rows, cols, _, w, left, right, _ = case
    exact = matrix.astype(float)
    y = on_host(exact.values)
    expected = y - np.sum(left[rows].astype(float) * right[cols], axis=1)
    left, right = case.block(left, float), case.block(right, float)
    by_row, sums = exact.residual(left, right, dtype)
    stored = on_host(by_row.values).astype(float)
    assert_allclose(stored, w * expected, atol=1e-6)
    assert_allclose(sums, [w @ expected**2, stored @ (stored / w), stored @ y], rtol=1e-12)
    assert exact.squared_residual(left, right) == sums[0]
    by_col = exact.transposed(COLUMNS).residual(right, left, dtype)[0]
    assert_array_equal(np.sort(on_host(by_col.values)), np.sort(stored))


def textbook_steps(hessian, slope, steps):
    """Conjugate gradients minimise the quadratic over a Krylov space."""
    basis = np.zeros((len(slope), 0))
    direction = slope
    for _ in range(steps):
        basis = np.linalg.qr(np.column_stack([basis, direction / hessian.diagonal()]))[0]
        direction = hessian @ basis[:, -1]
    return basis @ np.linalg.solve(basis.T @ hessian @ basis, basis.T @ slope)


@pytest.mark.parametrize(("relaxation", "steps"), [(1.0, 1), (1.5, 3), (1.0, 30)])
def test_ridge_takes_steps_of_conjugate_gradients(case, dtype, width, relaxation, steps):
    matrix, rows, cols, y, w, left, right, atol = case
    scale, weights = np.linspace(1, 2, width, dtype=dtype), np.linspace(20, 30, width, dtype=dtype)
    factor, alone, gradient = (case.block(left) for _ in range(3))
    settings, basis, start = (scale, weights, relaxation, steps), case.block(right), left * scale
    squares, fall, observed = matrix.ridge(basis, factor, RidgeStep(*settings), gradient)
    factor, gradient, expected_fall = on_host(factor), on_host(gradient), 0
    for row in range(len(left)):
        roots = np.sqrt(w[rows == row])
        G, values = right[cols[rows == row]] * roots[:, None], y[rows == row] * roots
        hessian = G.T @ G + np.diag(weights)
        slope = G.T @ values - hessian @ start[row]
        move = textbook_steps(hessian, slope, min(steps, width))
        expected_fall += move @ hessian @ move
        assert_allclose(factor[row], start[row] + relaxation * move, atol=atol)
        assert_allclose(gradient[row], G.T @ (values - G @ factor[row]), atol=atol)
    assert fall == pytest.approx(expected_fall, rel=1e-4)
    assert squares == pytest.approx(w @ (y - (start[rows] * right[cols]).sum(1)) ** 2, rel=1e-5)
    assert_allclose(observed, w @ (factor[rows] * right[cols]) ** 2, rtol=1e-4)
    if steps < 30:
        matrix.ridge(basis, alone, RidgeStep(*settings), None)
        assert_allclose(on_host(alone), factor, atol=atol / 100)


def test_steps_in_float32_still_reach_the_exact_ridge(case, dtype, width, monkeypatch):
    monkeypatch.setattr("spectrank.kernels.cpu.rows._CACHE_BYTES", 0)
    matrix, rows, cols, y, w, left, right, atol = case
    # The last direction is a spare one, whose steps are tiny.
    weights = np.append(np.linspace(20, 30, width - 1), 1e16).astype(dtype)
    factor, gradient = case.block(left * (weights < 1e16)), case.block(left)
    step = RidgeStep(np.ones(width, dtype), weights, 1.0, 8)
    for _ in range(8):
        matrix.ridge(case.block(right), factor, step, gradient)
    factor, gradient = on_host(factor), on_host(gradient)
    for row in range(len(left)):
        G, own = right[cols[rows == row]], rows == row
        exact = np.linalg.solve(G.T * w[own] @ G + np.diag(weights), G.T @ (w * y)[own])
        assert_allclose(factor[row], exact, rtol=0, atol=atol)
        assert_allclose(gradient[row], weights * exact, rtol=0, atol=atol)
