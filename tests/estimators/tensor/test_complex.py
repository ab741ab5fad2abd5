"""Complex arrays with gaps, against the tensor that they came from."""

import numpy as np
import pytest
from measurements import draw
from numpy.testing import assert_allclose, assert_array_equal

import spectrank as sr


def gappy(noise=0.05):
    rng = np.random.default_rng(0)
    truth = np.einsum("ir,jr,kr->ijk", *(draw(rng, True, length, 2) for length in (14, 12, 10)))
    values, lost = truth + noise * draw(rng, True, *truth.shape), rng.random(truth.shape) < 0.4
    return np.where(lost, np.nan, values), values, lost


@pytest.mark.parametrize("dtype", [np.complex64, complex])
def test_gaps_are_filled_and_each_part_has_its_interval(dtype, tmp_path):
    X, values, lost = gappy()
    X = X.astype(dtype)
    sr.save(sr.TensorImputer().fit(X), tmp_path / "model.npz")
    imputer = sr.load(tmp_path / "model.npz")
    filled, (low, high) = imputer.transform(X), imputer.transform_interval(X)
    assert (filled.dtype, imputer.ranks_) == (dtype, (2, 2, 2))
    assert_array_equal(filled[~lost], X[~lost])
    assert np.std((filled - values)[lost]) < 0.1
    assert_allclose(imputer.tucker_.to_dense(), values, atol=0.5)
    assert imputer.is_determined(X).shape == X.shape
    for part in np.real, np.imag:
        assert (
            0.84 < ((part(low) <= part(values)) & (part(values) <= part(high)))[lost].mean() < 0.97
        )


def test_a_penalty_and_weights_apply():
    X, values, lost = gappy()
    imputer = sr.TensorImputer(sr.Trace(0.3), mode_weights=[1, 1, 2], tol=1e-2)
    filled = imputer.fit_transform(np.where(lost, 99, X), cell_weight=~lost)
    assert np.std((filled - values)[lost]) < 0.2 * np.std(values)


@pytest.mark.parametrize("options", [{"bounds": (0, None)}, {"loss": "poisson"}], ids=str)
def test_what_needs_real_values_is_refused(options):
    with pytest.raises(ValueError, match="but X is complex"):
        sr.TensorImputer(**options).fit(gappy()[0])
