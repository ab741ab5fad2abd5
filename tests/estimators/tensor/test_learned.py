import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from tensors import error_in_gaps, gappy, low_rank

import spectrank as sr
from spectrank.report.verdict import judge
from spectrank.selection.gap_patterns import find_runs
from spectrank.selection.holdout import tensor_folds
from spectrank.solvers.tensor.covariance import TensorCovariance
from spectrank.solvers.tensor.learner import GapRuns, TrainingTensor
from spectrank.solvers.tensor.message_passing import Kronecker


def coverage(imputer, X, whole, level=0.9):
    low, high = imputer.transform_interval(X, level)
    return ((low <= whole) & (whole <= high))[np.isnan(X)].mean()


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [((20, 22, 24), (2, 3, 4)), ((8, 9, 8, 9), (2, 2, 2, 2)), ((200, 210), (3, 3))],
)
def test_an_exact_tensor_is_recovered_with_its_ranks(shape, ranks):
    X, whole = gappy(shape, ranks, hidden=0.7, noise=0)
    imputer = sr.TensorImputer()
    assert error_in_gaps(imputer.fit_transform(X), X, whole) < 1e-4
    assert imputer.ranks_ == ranks


def test_a_noisy_tensor_is_filled_down_to_its_noise_with_honest_scores():
    X, whole = gappy((30, 30, 30), (3, 4, 2), hidden=0.7, noise=0.1)
    imputer = sr.TensorImputer()
    error = error_in_gaps(imputer.fit_transform(X), X, whole)
    assert error < 0.106
    assert imputer.validation_rmse_ == pytest.approx(error, rel=0.06)
    assert imputer.ranks_ == (3, 4, 2)
    for level in (0.5, 0.9):
        assert coverage(imputer, X, whole, level) == pytest.approx(level, abs=0.03)


def test_noise_is_filled_with_its_mean():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((15, 15, 15)) < 0.5, np.nan, rng.normal(5, 1, (15, 15, 15)))
    assert np.std(sr.TensorImputer().fit_transform(X)[np.isnan(X)] - 5) < 0.15


def test_a_smooth_picture_with_whole_pixels_missing():
    rng = np.random.default_rng(0)
    whole = gaussian_filter(rng.standard_normal((64, 64, 3)), (2, 2, 1))
    whole = whole / whole.std() + 0.1 * rng.standard_normal(whole.shape)
    X = np.where(rng.random((64, 64, 1)) < 0.7, np.nan, whole)
    imputer = sr.TensorImputer()
    assert error_in_gaps(imputer.fit_transform(X), X, whole) < 0.2
    assert coverage(imputer, X, whole) == pytest.approx(0.9, abs=0.05)


def test_counts_stay_positive_and_busy_cells_get_wide_intervals():
    rng = np.random.default_rng(0)
    rates = np.exp(2 + np.clip(low_rank((20, 20, 30), (2, 2, 2)), -3, 3))
    whole = rng.poisson(rates).astype(float)
    X = np.where(rng.random(whole.shape) < 0.6, np.nan, whole)
    imputer = sr.TensorImputer().fit(X)
    low, high = imputer.transform_interval(X)
    inside = (low <= whole) & (whole <= high)
    assert low.min() == 0
    for part in (rates < 5, rates > 30):
        # An interval with whole ends holds more than its level of small counts.
        assert 0.75 < inside[part & np.isnan(X)].mean() < 0.98
    assert (high - low)[rates > 30].mean() > 4 * (high - low)[rates < 5].mean()


def test_slices_in_very_different_units_are_all_filled():
    X, whole = gappy((25, 25, 4), (2, 2, 2), hidden=0.4)
    scales, offsets = np.array([1e4, 1, 1e-3, 30]), np.array([0, 1000, 0, -7])
    imputer = sr.TensorImputer()
    filled = (imputer.fit_transform(X * scales + offsets) - offsets) / scales
    for at in range(4):
        assert error_in_gaps(filled[..., at], X[..., at], whole[..., at]) < 0.3
    assert coverage(imputer, X * scales + offsets, whole * scales + offsets) > 0.85


def test_the_seed_alone_fixes_the_result():
    X, _ = gappy((60, 50, 50), (2, 2, 2))
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    fills = []
    for threads, seed in ((1, 0), (3, 0), (1, 1)):
        with sr.threads(threads), pytest.warns(sr.ConvergenceWarning):
            fills.append(sr.TensorImputer(random_state=seed, max_iter=4).fit_transform(X))
    np.testing.assert_array_equal(fills[0], fills[1])
    assert not np.array_equal(fills[0], fills[2])
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_held_out_cells_are_clumped_only_if_the_gaps_are():
    rng, shape = np.random.default_rng(0), (30, 20, 48)
    assert find_runs(rng.random(shape) < 0.3) == GapRuns()
    assert find_runs(rng.random(shape) < rng.random((30, 1, 1))) == GapRuns()
    runs = find_runs(np.repeat(rng.random((30, 20, 4)) < 0.6, 12, axis=2))
    assert runs == (2, pytest.approx(20, abs=8), pytest.approx(1, abs=0.1))  # Neighbours merge.
    seen = np.repeat(rng.random((30, 1, 48)) < 0.6, 20, axis=1)
    assert find_runs(seen) == (1, 20, pytest.approx(1, abs=0.1))
    for train, held in tensor_folds(seen, GapRuns(1, 20, 1.0), 0):
        assert (train == train[:, :1]).all()
        assert seen.take(held).all()
        assert not train.take(held).any()


def test_message_passing_ends_at_the_posterior_mean_under_its_prior():
    X, whole = gappy((8, 7, 6), (3, 3, 3), hidden=0.4, noise=0.3)
    seen = ~np.isnan(X)
    learner = Kronecker(TrainingTensor(np.nan_to_num(X).astype(np.float32), seen, GapRuns()))
    learner.start(whole.astype(np.float32), 0.2)
    for _ in range(300):
        learner.step(None)
    prior, noise_variances, error = learner.iterate.state
    K = np.ones((1, 1))
    for mode in prior.modes:
        K = np.kron(K, mode.basis.T * mode.variances @ mode.basis)
    # The summary's variance is that of a miss, over the share seen, less the estimate's own.
    noise = error - (error / seen.mean() - noise_variances[0])
    known = seen.ravel()
    mean = K[:, known] @ np.linalg.solve(K[known][:, known] + noise * np.eye(seen.sum()), X[seen])
    np.testing.assert_allclose(learner.iterate.estimate[~seen], mean[~known], atol=1e-3)


def test_a_long_mode_has_the_same_cosines_without_a_matrix():
    tensor = np.random.default_rng(0).standard_normal((2, 1100))
    long = TensorCovariance.white(tensor.shape).modes[1]
    cosine = np.cos(np.pi * 3 * (np.arange(1100) + 0.5) / 1100) * np.sqrt(2 / 1100)
    coefficients = long.transform(tensor.copy(), 1)
    np.testing.assert_allclose(coefficients[:, 3], tensor @ cosine)
    np.testing.assert_allclose(long.transform(coefficients, 1, inverse=True), tensor, atol=1e-12)


def test_blocks_that_share_only_one_mode_fall_back_to_the_mean():
    rng = np.random.default_rng(0)
    whole = np.einsum("ia,ja,ka", *(rng.standard_normal((n, 2)) for n in (20, 20, 10)))
    array = whole.copy()
    array[:10, 10:] = array[10:, :10] = np.nan
    gaps = np.isnan(array)
    with pytest.warns(sr.FallbackWarning, match="disconnected groups.* 2,000 gaps"):
        low, high = (imputer := sr.TensorImputer().fit(array)).transform_interval(array)
    assert (imputer.is_determined(array) == ~gaps).all()
    assert np.mean((high - low)[gaps]) > 3 * np.nanstd(array)
    assert ((low <= whole) & (whole <= high))[gaps].mean() > 0.8
    assert judge(sr.assess(imputer, array), converged=True).grade != "yes"


def test_lost_days_get_each_sensors_own_width():
    rng = np.random.default_rng(0)
    days = rng.standard_normal((5, 200, 1)) + 0.3 * rng.standard_normal((5, 200, 24))
    whole = days * (scales := np.array([1, 1, 2, 3, 5]))[:, None, None]
    lost = np.broadcast_to(rng.random((5, 200, 1)) < 0.25, whole.shape)
    array = np.where(lost, np.nan, whole)
    low, high = sr.TensorImputer().fit(array).transform_interval(array)
    widths = np.mean(high - low, axis=(1, 2), where=lost)
    assert widths == pytest.approx(2 * 1.645 * 1.09**0.5 * scales, rel=0.35)


def test_a_refit_that_strays_is_dropped(monkeypatch):
    rng = np.random.default_rng(0)
    whole = np.einsum("i,j,k", *rng.standard_normal((3, 12)))
    array = np.where(rng.random(whole.shape) < 0.3, np.nan, whole)
    strayed = np.full(whole.shape, 9, np.float32)
    monkeypatch.setattr("spectrank.solvers.tensor.learner.Learner.refit", lambda *_: strayed)
    assert sr.TensorImputer().fit_transform(array) == pytest.approx(whole, abs=0.05)
