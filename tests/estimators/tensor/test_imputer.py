"""What goes in and comes out of TensorImputer. Its accuracy is in test_learned_tensors.py."""

import warnings

import numpy as np
import pandas as pd
import pytest
import tensorly
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from tensors import error_in_gaps, gappy, summed_objective

import spectrank as sr
from spectrank.estimators.tensor.penalised import ConvexProblem, TensorValidation
from spectrank.selection.holdout import tensor_folds
from spectrank.solvers.tensor.learner import GapRuns

X, WHOLE = gappy((9, 8, 7), (2, 2, 2), hidden=0.4)
GAPS = np.isnan(X)


@pytest.fixture(scope="module")
def fitted():
    return sr.TensorImputer().fit(X)


def test_observed_cells_and_the_callers_array_are_untouched(fitted):
    given = X.copy()
    given.flags.writeable = False
    filled = fitted.transform(given)
    assert error_in_gaps(filled, X, WHOLE) < 0.15
    for result in (filled, *fitted.transform_interval(given)):
        np.testing.assert_array_equal(result[~GAPS], X[~GAPS])
    np.testing.assert_array_equal(clone(fitted).fit_transform(np.asfortranarray(X)), filled)


def test_a_hidden_value_has_no_effect(fitted):
    masked = np.ma.array(np.where(GAPS, np.inf, X), mask=GAPS)
    np.testing.assert_array_equal(sr.TensorImputer().fit_transform(masked), fitted.transform(X))
    # Nor does it once an earlier fit has seen it.
    np.testing.assert_array_equal(sr.TensorImputer().fit(WHOLE).transform(X), fitted.transform(X))


def test_xarray_keeps_its_labels(fitted):
    days = pd.date_range("2024-01-01", periods=8)
    labelled = xr.DataArray(X, {"day": days}, ("site", "day", "hour"), "flow", {"units": "l/s"})
    xr.testing.assert_identical(fitted.transform(labelled), labelled.copy(data=fitted.transform(X)))
    with pytest.warns(sr.FallbackWarning, match="slice '2024-01-03.*' of 'day'"):
        sr.TensorImputer().fit(labelled.where(labelled.day != days[2]))
    with pytest.raises(TypeError, match="to_dataarray"):
        fitted.transform(labelled.to_dataset())


def test_precision_is_kept_and_integers_and_none_are_read():
    assert sr.TensorImputer().fit_transform(X.astype(np.float32)).dtype == np.float32
    counts = np.ma.array(np.full((2, 2, 2), 7, np.uint8), mask=np.arange(8) == 3)
    for array in (counts, counts.tolist()):
        filled = sr.TensorImputer().fit_transform(array)
        np.testing.assert_array_equal(filled, np.full((2, 2, 2), 7.0), strict=True)


@pytest.mark.parametrize(("unit", "offset"), [(2.0**-300, 0), (2.0**300, 0), (1, 1e9)])
def test_units_and_offsets_have_no_effect(fitted, unit, offset):
    filled = sr.TensorImputer().fit_transform(X * unit + offset)
    np.testing.assert_allclose((filled - offset) / unit, fitted.transform(X), atol=2e-3)


def test_tensorly_takes_the_tucker_form(fitted):
    assert fitted.ranks_ == (2, 2, 2)
    core, factors = fitted.tucker_
    for form in (fitted.tucker_, tensorly.tucker_tensor.TuckerTensor((core, factors))):
        np.testing.assert_allclose(tensorly.tucker_to_tensor(form), WHOLE, atol=0.6)


def test_bounds_hold_for_fills_and_intervals_but_not_for_observed_cells():
    imputer = sr.TensorImputer(bounds=(-0.5, None)).fit(X)
    for result in (imputer.transform(X), *imputer.transform_interval(X)):
        assert result[GAPS].min() == -0.5
        assert result.min() == np.nanmin(X)


@pytest.mark.parametrize("penalty", ["auto", "berhu", sr.Trace(1.0)])
@pytest.mark.parametrize("value", [0.0, 0.1, -3e20])
def test_a_constant_is_filled_exactly(penalty, value):
    imputer = sr.TensorImputer(penalty)
    assert (imputer.fit_transform(np.where(GAPS, np.nan, value)) == value).all()
    assert (imputer.validation_rmse_, imputer.ranks_) == (0, (1, 1, 1))


def test_the_error_counts_only_observed_cells():
    ones = np.where(np.arange(8) == 5, np.nan, 1).reshape(2, 2, 2)
    imputer = sr.TensorImputer(bounds=(0.5, 0.5)).fit(ones)
    assert imputer.transform(ones)[1, 0, 1] == 0.5
    assert imputer.validation_rmse_ == 0.5


def test_a_mode_of_length_one_and_true_zeros():
    rng = np.random.default_rng(0)
    whole = np.outer([1, 2, 3, 4, 5], rng.integers(0, 3, 40)).astype(float)
    matrix = np.where(np.add.outer(np.arange(5), np.arange(40)) % 5 == 0, np.nan, whole)
    imputer = sr.TensorImputer()
    filled = imputer.fit_transform(matrix[:, None])
    np.testing.assert_allclose(filled[:, 0], whole, atol=0.05)
    assert imputer.validation_rmse_ < 0.05
    assert imputer.ranks_[1] == 1
    np.testing.assert_array_equal(filled[:, 0], sr.TensorImputer().fit_transform(matrix))


@pytest.mark.parametrize("penalty", ["auto", sr.Trace(0.1)])
def test_an_empty_slice_gets_the_mean_of_the_others(penalty):
    holed = X.copy()
    holed[:, 3] = holed[:, :, 0] = np.nan
    imputer = sr.TensorImputer(penalty)
    with pytest.warns(sr.FallbackWarning) as caught:
        filled, (low, high) = imputer.fit_transform(holed), imputer.transform_interval(holed)
    assert "slice 3 of mode 1" in str(caught[0].message)
    assert "slice 0 of mode 2" in str(caught[1].message)
    np.testing.assert_allclose(filled[:, 3], np.delete(filled, 3, 1).mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(filled[:, :, 0], filled[:, :, 1:].mean(axis=2), atol=1e-6)
    assert ((low <= WHOLE) & (high >= WHOLE))[:, 3].mean() > 0.7


def test_cells_that_cannot_test_each_other_give_their_mean():
    diagonal, imputer = np.where(np.eye(3), [1.0, 2, 6], np.nan), sr.TensorImputer()
    with pytest.warns(sr.FallbackWarning, match="too few cells"):
        filled = imputer.fit_transform(diagonal)
    np.testing.assert_array_equal(filled, np.nan_to_num(diagonal, nan=3))
    assert imputer.validation_rmse_ is None


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=5),
    st.sampled_from([0, 0.3, 0.9]),
    st.sampled_from(["auto", "auto", "trace"]),
)
def test_any_small_array_is_filled_within_its_intervals(shape, hidden, penalty):
    rng = np.random.default_rng(0)
    small = np.where(rng.random(shape) < hidden, np.nan, rng.exponential(size=shape) ** 2)
    small.flat[0] = 1
    with warnings.catch_warnings(action="ignore", category=sr.FallbackWarning):
        imputer = sr.TensorImputer(penalty).fit(small)
        filled, (low, high) = imputer.transform(small), imputer.transform_interval(small)
    assert (low <= filled).all()
    assert (filled <= high).all()
    assert np.abs(filled).max() <= 3 * np.nanmax(small)
    assert imputer.tucker_.shape == filled.shape == small.shape


def test_a_penalty_gives_the_certified_solution_for_the_centred_data():
    penalty, weights, mean = sr.Berhu(0.2, 5.0), [1, 0.5, 2], np.nanmean(X)
    imputer = sr.TensorImputer(penalty, mode_weights=weights, tol=1e-7)
    filled, W = imputer.fit_transform(X), imputer.result_.estimate.to_dense()
    np.testing.assert_allclose(filled[GAPS], W[GAPS] + mean, atol=1e-6)
    again = summed_objective(np.eye(X.size)[~GAPS.ravel()], X[~GAPS] - mean, penalty, W, weights)
    assert imputer.result_.history[-1].objective == pytest.approx(again, rel=1e-12)
    assert imputer.gap_ <= 1e-7


@pytest.mark.parametrize(
    ("family", "kind"),
    [("trace", sr.Trace), ("berhu", sr.Berhu), ("ksupport", sr.KSupport)],
)
def test_a_family_is_tuned(family, kind):
    imputer = sr.TensorImputer(family)
    assert error_in_gaps(imputer.fit_transform(X), X, WHOLE) < 0.3
    assert isinstance(imputer.penalty_, kind)
    assert imputer.converged_


def test_stopping_short_warns():
    with pytest.warns(sr.ConvergenceWarning, match="raise max_iter"):
        assert not sr.TensorImputer(max_iter=2).fit(X).converged_


@pytest.mark.parametrize("penalty", ["auto", "trace"])
def test_a_saved_model_opens_whole(tmp_path, penalty):
    imputer = sr.TensorImputer(penalty, bounds=(-1, 1)).fit(X)
    sr.save(imputer, tmp_path / "model")
    loaded = sr.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(X), imputer.transform(X))
    np.testing.assert_array_equal(loaded.transform_interval(X), imputer.transform_interval(X))
    np.testing.assert_array_equal(loaded.tucker_.to_dense(), imputer.tucker_.to_dense())
    for name in ("model_", "ranks_", "gap_", "n_iter_", "validation_rmse_"):
        assert getattr(loaded, name) == getattr(imputer, name)


@pytest.mark.parametrize(
    ("options", "array", "message"),
    [
        ({}, np.where(np.arange(8) == 6, -np.inf, 1).reshape(2, 2, 2), r"X\[1, 1, 0\] is -inf"),
        ({}, np.full((2, 3, 4), np.nan), r"no observations.*\(2, 3, 4\)"),
        ({}, np.empty((2, 0, 3)), "with cells in it"),
        ({}, X.astype(str), "must hold numbers"),
        ({}, [[[1, None], ["a", 2]]], r"X\[0, 1, 0\] is 'a'"),
        ({}, X * 1e200, "rescale"),
        ({}, np.broadcast_to(0.0, (10**4,) * 3), "past the limit"),
        ({"penalty": "hypentropy"}, X, "only to matrices"),
        ({"penalty": "tucker"}, X, "must be one of"),
        ({"mode_weights": [1, 1, 1]}, X, "name a family"),
        ({"penalty": "trace", "mode_weights": [1, 1]}, X, "there are 3 modes"),
        ({"bounds": (1, 0)}, X, "no room"),
    ],
)
def test_bad_input_names_its_cause(options, array, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sr.TensorImputer(**options).fit(array)


def test_transform_needs_a_fit_to_the_same_shape(fitted):
    with pytest.raises(NotFittedError):
        sr.TensorImputer().transform(X)
    with pytest.raises(ValueError, match=r"the fit was to \(9, 8, 7\)"):
        fitted.transform(X[1:])


def test_tuning_scores_the_solution_and_not_an_early_iterate():
    rng, shape = np.random.default_rng(0), (20, 8, 8, 20)
    whole = np.einsum("i,j,k,l", *(rng.random(length) + 0.2 for length in shape))
    whole = (whole - whole.mean()) / whole.std()
    fold = tensor_folds(rng.random(shape) < 0.2, GapRuns(), 0)[0]
    validation = TensorValidation(
        ConvexProblem(whole, sr.Squared(), None, np.ones(4), "cpu"), [fold]
    )
    scores = [validation.trial(sr.Trace(tau)).mse for tau in (2, 1, 0.5, 0.25)]
    W = sr.solve(sr.Entries.from_mask(fold.train), whole[fold.train], sr.Trace(0.25)).estimate
    exact = np.mean((W.to_dense() - whole).take(fold.held_out) ** 2)
    assert scores[-1] == pytest.approx(exact, rel=0.05)
