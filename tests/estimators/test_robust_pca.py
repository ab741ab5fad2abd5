"""Low rank plus sparse, against the parts that were added up."""

import numpy as np
import pandas as pd
import pytest
from measurements import draw
from numpy.testing import assert_allclose, assert_array_equal

import spectrank as sr


def corrupted(shape=(200, 200), rank=5, share=0.1, seed=0):
    rng = np.random.default_rng(seed)
    low = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    return low, (rng.random(shape) < share) * rng.uniform(-50, 50, shape), rng


def relative_error(model, low):
    return np.linalg.norm(model.low_rank_.to_dense() - low) / np.linalg.norm(low)


@pytest.mark.parametrize("gaps", [0, 0.4])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_both_parts_are_recovered(unit, gaps):
    low, errors, rng = corrupted()
    seen = rng.random(low.shape) >= gaps
    X = np.where(seen, unit * (low + errors), np.nan)
    X.flags.writeable = False
    model = sr.RobustPCA().fit(X)
    assert (model.rank_, model.converged_, model.gap_) == (5, True, None)
    assert relative_error(model, unit * low) < 1e-6
    assert_allclose(model.sparse_.toarray() / unit, errors * seen, atol=1e-4)


def test_small_noise_is_neither_rank_nor_error():
    low, errors, rng = corrupted((150, 80), 3, 0.05)
    model = sr.RobustPCA().fit(low + errors + 0.1 * rng.standard_normal(low.shape))
    found = model.sparse_.toarray() != 0
    assert model.rank_ == 3
    assert relative_error(model, low) < 0.02
    assert found[abs(errors) > 1].all()
    assert found[errors == 0].mean() < 0.002


@pytest.mark.parametrize("X", [np.zeros((4, 3)), np.ones((3, 50)), np.ones((30, 20))], ids=np.shape)
def test_a_trivial_matrix_is_its_own_low_rank_part(X):
    model = sr.RobustPCA().fit(X)
    assert_allclose(model.low_rank_.to_dense(), X, atol=1e-6)
    assert model.sparse_.nnz == 0


def test_limits_and_bad_input_are_reported():
    X = sum(corrupted((40, 30), 2)[:2])
    assert sr.RobustPCA(1).fit(X).rank_ == 1
    with pytest.warns(sr.ConvergenceWarning):
        assert not sr.RobustPCA(max_iter=2).fit(X).converged_
    with pytest.raises(ValueError, match="must be a matrix"):
        sr.RobustPCA().fit(X.reshape(40, 3, 2, 5))
    X[3] = np.nan
    with pytest.warns(sr.FallbackWarning, match="row 3"):
        sr.RobustPCA().fit(X)
    X[1, 2] = np.inf
    with pytest.raises(ValueError, match="1, 2"):
        sr.RobustPCA().fit(X)


def test_it_runs_on_any_device_and_is_saved(device, tmp_path):
    low, errors, _ = corrupted((60, 50), 2, 0.05)
    model = sr.RobustPCA(device=device).fit(np.where(np.eye(60, 50), np.nan, low + errors))
    sr.save(model, tmp_path / "model.npz")
    loaded = sr.load(tmp_path / "model.npz")
    assert relative_error(loaded, low) < 1e-6
    assert_array_equal(loaded.sparse_.toarray(), model.sparse_.toarray())
    assert loaded.model_ == model.model_


@pytest.mark.parametrize(("shape", "rank"), [((6, 6), 1), ((15, 15), 2), ((300, 6), 2)], ids=str)
def test_a_short_side_hides_no_direction_and_noise_makes_none(shape, rank):
    low, _, rng = corrupted(shape, rank)
    assert relative_error(sr.RobustPCA().fit(low), low) < 1e-5
    assert sr.RobustPCA().fit(rng.standard_normal(shape)).rank_ == 0


def moving_block(noise=0.0):
    """(a film of a bright block that crosses a smooth scene, the scene, a mask of the block)."""
    rng = np.random.default_rng(0)
    scene = 0.1 + 0.5 * np.sin(np.outer(np.arange(24), np.arange(32)) / 90) ** 2
    scene, block = np.repeat(scene[..., None], 60, axis=2), np.zeros((24, 32, 60), bool)
    for frame in range(60):
        block[8:17, int(0.47 * frame) : int(0.47 * frame) + 4, frame] = True
    return np.where(block, 0.95, scene) + noise * rng.standard_normal(scene.shape), scene, block


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_moving_object_is_not_taken_for_rank(noise, device):
    film, scene, block = moving_block(noise)
    model = sr.RobustPCA(device=device).fit(film)
    assert (model.rank_, model.converged_) == (1, True)
    assert relative_error(model, scene.reshape(-1, 60)) < 1e-6 + noise / 2
    assert_array_equal(abs(model.sparse_.toarray()).reshape(film.shape) > 0.1, block)


@pytest.mark.parametrize("seed", range(20))
def test_an_offset_is_one_more_direction(seed):
    rng = np.random.default_rng(seed)
    low = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 80)) + 10
    model = sr.RobustPCA().fit(low + 20 * (rng.random(low.shape) < 0.1))
    assert (model.rank_, model.converged_) == (4, True)
    assert relative_error(model, low) < 1e-6


def test_a_high_rank_is_recovered_and_a_higher_one_is_not_called_converged():
    low, errors, _ = corrupted((100, 80), 20)
    assert relative_error(sr.RobustPCA().fit(low + errors), low) < 1e-5
    low, errors, _ = corrupted((100, 80), 36, 0.2)
    with pytest.warns(sr.ConvergenceWarning, match="principal component pursuit"):
        model = sr.RobustPCA().fit(low + errors)
    assert not model.converged_
    assert relative_error(model, low) < 0.8


@pytest.mark.parametrize(("rank", "gaps"), [(3, 0), (3, 0.3), (12, 0)])
def test_complex_values_are_split_and_saved(rank, gaps, device, tmp_path):
    rng = np.random.default_rng(0)
    low = draw(rng, True, 90, rank) @ draw(rng, True, rank, 70)
    errors = 20 * draw(rng, True, 90, 70) * (rng.random(low.shape) < 0.08)
    seen = rng.random(low.shape) >= gaps
    fitted = sr.RobustPCA(device=device).fit(np.where(seen, low + errors, np.nan))
    sr.save(fitted, tmp_path / "model.npz")
    model = sr.load(tmp_path / "model.npz")
    assert model.rank_ == rank
    assert relative_error(model, low) < 1e-6
    assert_allclose(model.sparse_.toarray(), errors * seen, atol=1e-3)
    assert_allclose(model.transform(low + errors), low, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_new_rows_are_split(unit):
    low, errors, rng = corrupted((260, 100), 4)
    X = unit * np.where(rng.random(low.shape) < 0.1, np.nan, low + errors)
    X[-1, 0] = 1e20 * unit
    model = sr.RobustPCA().fit(X[:200])
    assert_allclose(model.transform(X[200:]) / unit, low[200:], atol=1e-4)
    with pytest.raises(ValueError, match="99 columns, but the fit had 100"):
        model.transform(X[:, 1:])
    X[0, 2:] = np.nan
    with pytest.warns(sr.FallbackWarning, match="row 0 has fewer values"):
        assert np.isfinite(model.transform(X[:1])).all()


@pytest.mark.parametrize(("side", "rank", "share"), [(100, 3, 0.3), (400, 2, 0.08)])
def test_a_matrix_of_mostly_gaps_is_completed(side, rank, share):
    low, _, rng = corrupted((side, side), rank, seed=1)
    model = sr.RobustPCA().fit(np.where(rng.random(low.shape) < share, low, np.nan))
    assert relative_error(model, low) < 1e-4


def test_errors_of_one_sign_are_not_taken_for_an_offset():
    low, errors, _ = corrupted((100, 100), 10, 0.2)
    model = sr.RobustPCA().fit(low + 15 * (errors != 0))
    assert relative_error(model, low) < 1e-5


def test_new_frames_are_split():
    film, scene, _ = moving_block()
    model = sr.RobustPCA().fit(film[..., ::2])
    assert_allclose(model.transform(1.2 * film[..., 1::2]), 1.2 * scene[..., 1::2], atol=1e-5)


def test_a_frames_columns_must_keep_their_order():
    low, errors, _ = corrupted((60, 40), 2, 0.05)
    frame, model = pd.DataFrame(low + errors).add_prefix("band "), sr.RobustPCA()
    assert_allclose(model.fit_transform(frame), low, atol=1e-4)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame.iloc[:, ::-1])


def test_noise_that_differs_by_column_needs_no_pursuit(monkeypatch):
    monkeypatch.delattr("spectrank.solvers.robust.splitting.pursue")
    low, errors, rng = corrupted((300, 200), 3, 0.05)
    noise = rng.standard_normal(low.shape) * np.where(np.arange(200) < 20, 0.2, 0.01)
    assert sr.RobustPCA().fit(low + errors + noise).rank_ == 3
