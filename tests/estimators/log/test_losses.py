"""Joint biases, rare values and weights in a log."""

import numpy as np
import pytest
import scipy.sparse
from loss_referees import LOSSES, LogCosh, entries_optimum, values_for
from noises import fitted, noisy, predicted
from numpy.testing import assert_allclose
from referees import ratings_log, rmse

import spectrank as sr


@pytest.fixture(autouse=True)
def _one_fold(monkeypatch):
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)


def random_cells(count, shape, rng):
    return np.column_stack(np.unravel_index(rng.choice(np.prod(shape), count, False), shape))


@pytest.mark.parametrize("loss", [*LOSSES, LogCosh()], ids=str)
def test_joint_biases_against_cvxpy(loss):
    penalty = sr.ElasticNet(1, 0.2) if loss == sr.Poisson() else sr.Trace(1.5)
    rng = np.random.default_rng(0)
    pairs = random_cells(150, (14, 13), rng)
    u, v, a, b = (rng.standard_normal(14)[pairs[:, k % 2]] for k in range(4))
    values, weights = values_for(loss, u * v + 0.2 * (a + b), rng), rng.uniform(0.5, 2, 150)
    op = sr.Entries(*pairs.T, (14, 13))
    best = entries_optimum(op, values, penalty, loss, weights, joint=True)
    for tol in 1e-2, 1e-6:
        model = sr.MatrixCompletion(penalty, biases="joint", loss=loss, tol=tol)
        result = model.fit(pairs, values, sample_weight=weights).result_
        assert -1e-6 <= 1 - best / result.objective <= model.gap_ + 1e-6 <= tol + 1e-6
    z = result.estimate.at(*pairs.T) + model.mean_
    z += model.row_biases_[pairs[:, 0]] + model.col_biases_[pairs[:, 1]]
    assert_allclose(model.predict(pairs), loss.mean(z), rtol=1e-9, atol=1e-12)
    slopes = weights * loss.gradient(z, values)
    assert_allclose([np.bincount(side, slopes, 14) for side in pairs.T], 0, atol=2e-2)


@pytest.mark.parametrize("noise", ["ones", "counts"])
def test_a_row_of_zeros_has_small_finite_means(noise):
    values = noisy(noise, (30, 20)).values
    values[3] *= 0
    loss = "logistic" if noise == "ones" else "poisson"
    model = fitted("log", values, None, sr.Trace(3), biases="joint", loss=loss)
    means = predicted(model, values)
    assert model.converged_
    assert 0 < means[3].min() <= means[3].max() < 0.01


@pytest.mark.parametrize(
    ("count", "shape", "draw"),
    [
        (80_000, (1000, 300), lambda rng, n: rng.random(n) < 0.03),
        (66_000, (1500, 400), lambda rng, n: rng.negative_binomial(0.02, 0.01, n)),
        (45_000, (600, 300), lambda rng, n: 2.5 * (rng.random(n) < 0.03)),
        (45_000, (600, 300), lambda rng, n: (rng.random(n) < 0.3) * rng.lognormal(0, 1, n)),
    ],
    ids=["ones", "counts", "two values", "amounts"],
)
def test_mostly_zeros_keep_their_mean(count, shape, draw):
    rng = np.random.default_rng(0)
    pairs, values = random_cells(count, shape, rng), draw(rng, count)
    model, new = sr.MatrixCompletion().fit(pairs, values), random_cells(5000, shape, rng)
    assert model.predict(new).mean() == pytest.approx(values.mean(), rel=0.1)
    assert np.median(np.ptp(model.predict_interval(new, 0.99), axis=0)) > values.mean()
    assert not len(model.outliers_)


@pytest.mark.parametrize("loss", ["auto", "squared"])
@pytest.mark.parametrize("ones", [0.55, 0.75, 0.95])
def test_ones_with_sampled_zeros_are_fitted(ones, loss):
    rng = np.random.default_rng(0)
    pairs, values = random_cells(4000, (300, 200), rng), rng.random(4000) < ones
    means = sr.MatrixCompletion(loss=loss).fit(pairs, values).predict(pairs)
    assert means.mean() == pytest.approx(ones, abs=0.03)
    assert means.std() < 0.1


def test_ratings_are_not_taken_for_counts():
    pairs, values, *_ = ratings_log()
    ratings = np.clip(np.rint(values - 1.5), 1, 5)
    assert sr.MatrixCompletion().fit(pairs, ratings).loss_ == sr.Squared()


@pytest.mark.parametrize("biases", [None, 2, "joint"])
def test_a_whole_weight_repeats_its_entry(biases):
    pairs, values, new, _ = ratings_log()
    times = np.random.default_rng(0).integers(4, size=len(values))
    model = sr.MatrixCompletion(sr.Trace(3), biases=biases, tol=1e-8)
    expected = model.fit(pairs.repeat(times, 0), values.repeat(times)).predict(new)
    assert_allclose(model.fit(pairs, values, sample_weight=times).predict(new), expected, atol=2e-3)
    sparse, weights = (scipy.sparse.coo_array((a, tuple(pairs.T))) for a in (values, times))
    assert_allclose(model.fit(sparse, sample_weight=weights).predict(new), expected, atol=2e-3)


def test_a_mirror_map_takes_weights():
    data = noisy("error bars", (40, 30))
    plain, weighted = (
        data.error(predicted(fitted("log", data.values, weights, "hypentropy"), data.values))
        for weights in (None, data.weights)
    )
    assert weighted < 0.9 * plain


@pytest.mark.parametrize("penalty", ["auto", "trace"])
@pytest.mark.parametrize(
    ("noise", "loss"), [("ones", "logistic"), ("counts", "poisson"), ("error bars", "squared")]
)
def test_a_row_that_is_folded_in_does_as_well_as_a_fitted_one(noise, loss, penalty):
    data = noisy(noise, (70, 50))
    old, new = data.values.copy(), ~np.isnan(data.values)
    old[60:], new[:60] = np.nan, False
    weights = None if data.weights is None else data.weights[new]
    model = fitted("log", old, data.weights, penalty, loss=loss, tol=1e-3)
    model = model.fold_in(np.argwhere(new), data.values[new], sample_weight=weights)
    whole = fitted("log", data.values, data.weights, penalty, loss=loss, tol=1e-3)
    ours, theirs = (predicted(each, data.values)[60:] for each in (model, whole))
    assert rmse(ours, data.means[60:]) < 1.25 * rmse(theirs, data.means[60:])
    best = model.recommend(65, 3)
    assert_allclose(best.scores, ours[5, list(best)])
    assert best.scores[0] == pytest.approx(ours[5, ~new[65]].max())
