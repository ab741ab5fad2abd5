"""Losses, weights and suspect values, in each estimator that fills gaps."""

import pickle
from functools import cache

import numpy as np
import pytest
from noises import KINDS, fitted, intervals, noisy, predicted
from numpy.testing import assert_allclose, assert_array_equal

import spectrank as sr

pytestmark = pytest.mark.parametrize("kind", KINDS)
LINKS = {"counts": sr.Poisson(), "ones": sr.Logistic()}


@pytest.fixture(autouse=True)
def _one_fold(monkeypatch):
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)


@cache
def default(kind, noise):
    data = noisy(noise, KINDS[kind])
    return data, fitted(kind, data.values, data.weights)


def cells(model):
    return set(map(tuple, model.outliers_.tolist()))


def test_gross_errors_are_listed_and_do_no_harm(kind):
    data, model = default(kind, "outliers")
    clean = np.where(data.corrupted, np.nan, data.values)
    told = data.error(predicted(fitted(kind, clean, loss="squared"), clean))
    assert data.error(predicted(model, data.values)) < 1.15 * told
    wrong = set(map(tuple, np.argwhere(data.corrupted).tolist()))
    assert len(cells(model) ^ wrong) <= 0.05 * len(wrong)
    assert_array_equal(model.outlier_values_, data.values[*model.outliers_.T])
    assert np.median(abs(model.outlier_expected_ - data.means[*model.outliers_.T])) < 0.1
    assert f"without {len(model.outliers_)} suspect values" in model.model_
    if kind != "log":
        seen = ~np.isnan(data.values)
        assert_array_equal(model.transform(data.values)[seen], data.values[seen])


def test_one_typo_is_as_if_absent(kind):
    values = noisy("plain", KINDS[kind]).values
    cell = tuple(np.argwhere(~np.isnan(values))[40].tolist())
    typo, absent = values.copy(), values.copy()
    typo[cell], absent[cell] = 1e6, np.nan
    model, gaps = fitted(kind, typo), np.isnan(values)
    assert cells(model) == {cell}
    assert_allclose(predicted(model, typo)[gaps], predicted(fitted(kind, absent), absent)[gaps])


def test_a_heavy_tail_is_not_suspect(kind):
    data, rng = noisy("plain", KINDS[kind]), np.random.default_rng(1)
    for values in np.exp(data.values), data.values + 0.2 * rng.standard_t(3, KINDS[kind]):
        assert len(fitted(kind, values).outliers_) <= 0.002 * values.size


@pytest.mark.parametrize("penalty", ["auto", "trace"])
def test_error_bars_are_used_in_any_units(kind, penalty):
    data = noisy("error bars", KINDS[kind])
    fills = [
        predicted(fitted(kind, data.values, weights, penalty, tol=1e-3), data.values)
        for weights in (None, data.weights, 1024 * data.weights)
    ]
    assert data.error(fills[1]) < 0.6 * data.error(fills[0])
    assert_allclose(fills[2], fills[1], atol=0.2 * data.error(fills[1]))


def test_a_weight_of_zero_means_unobserved(kind):
    values, weights = noisy("plain", KINDS[kind]).values, np.ones(KINDS[kind])
    weights[np.random.default_rng(0).random(weights.shape) < 0.1] = 0
    absent, wild = np.where(weights, values, np.nan), np.where(weights, values, values + 50)
    model = fitted(kind, wild, weights)
    assert_allclose(predicted(model, wild), predicted(fitted(kind, absent), absent), atol=1e-3)
    assert not cells(model)


def test_bad_weights_and_values_are_named(kind):
    values, weights = np.ones((3, 4) if kind != "tensor" else (1, 3, 4)), None
    place = {"log": r"\[6\]", "table": "row 1.*column 2|1, 2", "tensor": "0, 1, 2"}[kind]
    for bad in -1, np.nan, np.inf:
        (weights := np.ones(values.shape))[..., 1, 2] = bad
        with pytest.raises(ValueError, match=place):
            fitted(kind, values, weights)
    if kind != "log":
        with pytest.raises(ValueError, match="shape"):
            fitted(kind, values, weights[..., 1:])
    for loss, bad in ("logistic", 2), ("poisson", -1):
        values[..., 1, 2] = bad
        with pytest.raises(ValueError, match=r"row 1.*column 2|1, 2"):
            fitted(kind, values, loss=loss)
    with pytest.raises(ValueError, match="loss must be one of"):
        fitted(kind, values, loss="gaussian")


@pytest.mark.parametrize("noise", LINKS)
def test_counts_and_ones_get_means_and_intervals_of_their_own(kind, noise):
    data, model = default(kind, noise)
    gaps, (least, greatest) = np.isnan(data.values), LINKS[noise].support
    means, (low, high) = predicted(model, data.values), intervals(model, data.values)
    assert model.loss_.support == (least, greatest)
    assert repr(model.loss_) in model.model_
    assert ((least < means) & (means < greatest))[gaps].all()
    assert ((least <= low) & (low <= means) & (means <= high) & (high <= greatest)).all()
    squared = predicted(fitted(kind, data.values, loss="squared"), data.values)
    ours, theirs = (
        LINKS[noise]
        .value(LINKS[noise].link(np.clip(x, 0.01, greatest - 0.01)), data.means)[gaps]
        .mean()
        for x in (means, squared)
    )
    assert ours < theirs
    rng = np.random.default_rng(1)
    new = rng.poisson(data.means) if noise == "counts" else rng.random(gaps.shape) < data.means
    assert ((low <= new) & (new <= high))[gaps].mean() > 0.88


@pytest.mark.parametrize(
    ("noise", "loss"), [*LINKS.items(), ("outliers", sr.Huber(0.2)), ("outliers", "robust")]
)
def test_a_named_penalty_is_certified_under_the_loss_that_it_is_told(kind, noise, loss, tmp_path):
    data = noisy(noise, KINDS[kind])
    model = fitted(kind, data.values, None, "trace", loss=loss, tol=1e-3)
    means = predicted(model, data.values)
    assert model.gap_ <= 1e-3
    assert model.loss_ == (sr.Squared() if loss == "robust" else loss)
    plain = fitted(kind, data.values, None, "trace", tol=1e-3)
    assert (plain.loss_, cells(plain)) == (sr.Squared(), set())
    most = 0.5 if noise == "outliers" else 1.1
    assert data.error(means) < most * data.error(predicted(plain, data.values))
    sr.save(model, tmp_path / "model.npz")
    loaded = sr.load(tmp_path / "model.npz")
    assert_array_equal(intervals(loaded, data.values), intervals(model, data.values))


@pytest.mark.parametrize("noise", ["outliers", "error bars", *LINKS])
def test_each_model_is_saved_whole(kind, noise, tmp_path):
    data, model = default(kind, noise)
    sr.save(model, tmp_path / "model.npz")
    for other in sr.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert (other.model_, other.loss_) == (model.model_, model.loss_)
        assert_array_equal(other.outliers_, model.outliers_)
        assert_array_equal(predicted(other, data.values), predicted(model, data.values))
        assert_array_equal(intervals(other, data.values), intervals(model, data.values))
