import signal
import subprocess
import sys

import numpy as np
import pytest
from interruptions import Killed, killed_after, listening, sweeps
from noises import noisy
from numpy.testing import assert_allclose, assert_array_equal
from referees import problem, ratings_log
from sklearn.base import clone

import spectrank as sr

PAIRS, VALUES, NEW, _ = ratings_log()


def interrupt(model, folder, count, log=(PAIRS, VALUES), **features):
    with pytest.raises(Killed), killed_after(count):
        clone(model).fit(*log, checkpoint=folder, **features)


def counted_fit(model, folder=None, log=(PAIRS, VALUES), **features):
    with listening() as lines:
        return clone(model).fit(*log, checkpoint=folder, **features), sweeps(lines)


def larger_log():
    op, y, _ = problem((300, 200), 3, 0.8)
    return np.column_stack([op.rows, op.cols]), y


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize("share", [0.05, 0.3, 0.6, 0.97])
def test_the_learned_default_resumes_to_the_same_bits(tmp_path, share):
    model, log = sr.MatrixCompletion(), larger_log()
    whole, total = counted_fit(model, log=log)
    interrupt(model, tmp_path, done := int(share * total), log)
    resumed, rest = counted_fit(model, tmp_path, log)
    assert done + rest <= total + 1
    assert_array_equal(resumed.predict_interval(NEW), whole.predict_interval(NEW))
    assert (resumed.n_iter_, resumed.validation_rmse_) == (whole.n_iter_, whole.validation_rmse_)


@pytest.mark.parametrize(
    "penalty",
    ["auto", "trace", "berhu", sr.Trace(1)],
    ids=str,
)
def test_a_fit_survives_one_kill_after_another(tmp_path, penalty):
    model = sr.MatrixCompletion(penalty, tol=1e-6)
    whole, total = counted_fit(model)
    for _ in range(3):
        interrupt(model, tmp_path, total // 4)
    resumed, _ = counted_fit(model, tmp_path)
    assert_allclose(resumed.predict_interval(NEW), whole.predict_interval(NEW), atol=5e-3)
    assert resumed.converged_


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize("penalty", [sr.Trace(0.3), sr.KSupport(0.05, 2)], ids=str)
def test_a_long_solve_goes_on_from_where_it_was(tmp_path, penalty):
    model = sr.MatrixCompletion(penalty, tol=1e-8)
    whole, total = counted_fit(model)
    interrupt(model, tmp_path, done := whole.n_iter_ * 3 // 4)
    resumed, rest = counted_fit(model, tmp_path)
    assert rest < total - done / 2
    assert resumed.gap_ <= 1e-8
    assert resumed.result_.objective == pytest.approx(whole.result_.objective, rel=2e-8)
    steps = resumed.result_.history
    assert [step.iteration for step in steps] == list(range(1, resumed.n_iter_ + 1))


@pytest.mark.parametrize(
    ("noise", "settings"),
    [
        *((noise, {}) for noise in ("outliers", "error bars", "counts")),
        ("ones", {"penalty": "trace", "loss": "logistic", "biases": "joint"}),
    ],
    ids=str,
)
def test_weights_links_and_the_search_for_suspects_resume(tmp_path, noise, settings, monkeypatch):
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)
    data, model = noisy(noise, (40, 30)), sr.MatrixCompletion(**settings)
    seen = ~np.isnan(data.values)
    log = np.argwhere(seen), data.values[seen]
    weights = {"sample_weight": None if data.weights is None else data.weights[seen]}
    whole, total = counted_fit(model, None, log, **weights)
    interrupt(model, tmp_path, total * 3 // 4, log, **weights)
    with pytest.raises(ValueError, match="other"):
        clone(model).fit(*log, checkpoint=tmp_path, sample_weight=1 + np.arange(seen.sum()))
    resumed, rest = counted_fit(model, tmp_path, log, **weights)
    assert rest < 0.7 * total
    assert resumed.model_ == whole.model_
    assert_allclose(resumed.predict(NEW), whole.predict(NEW), atol=1e-2)


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.usefixtures("one_fold")
def test_side_features_and_a_random_seed_resume(tmp_path):
    features = {"row_features": np.random.default_rng(0).standard_normal((42, 2))}
    model = sr.MatrixCompletion(random_state=None)
    interrupt(model, tmp_path, 12, **features)
    saved = {path: path.read_bytes() for path in tmp_path.iterdir()}
    first, _ = counted_fit(model, tmp_path, **features)
    for path in tmp_path.iterdir():
        path.unlink()
    for path, content in saved.items():
        path.write_bytes(content)
    second, _ = counted_fit(model, tmp_path, **features)
    assert_array_equal(first.predict([*NEW, (41, 0)]), second.predict([*NEW, (41, 0)]))


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize("penalty", ["auto", sr.Trace(1)], ids=str)
def test_a_card_resumes_and_so_does_the_cpu_after_it(tmp_path, card, penalty):
    model, log = sr.MatrixCompletion(penalty, device=card, max_rank=3, biases=1), larger_log()
    whole, _ = counted_fit(clone(model).set_params(device="cpu"), log=log)
    for _ in range(2):
        interrupt(model, tmp_path, 2, log)
    resumed, _ = counted_fit(model.set_params(device="cpu"), tmp_path, log)
    assert_allclose(resumed.predict(NEW), whole.predict(NEW), atol=5e-3)


def test_a_killed_process_resumes(tmp_path):
    script = f"""
import os, sys
sys.path[:0] = {sys.path!r}
import interruptions, referees, spectrank
with interruptions.listening(lambda lines: "from all" in lines[-1] and os.kill(os.getpid(), 9)):
    spectrank.MatrixCompletion().fit(*referees.ratings_log()[:2], checkpoint="saved")
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert ended.returncode == -signal.SIGKILL
    (whole, total), (resumed, rest) = (
        counted_fit(sr.MatrixCompletion(), folder) for folder in (None, tmp_path / "saved")
    )
    assert rest < total / 2
    assert_array_equal(resumed.predict(NEW), whole.predict(NEW))


@pytest.mark.parametrize(
    ("settings", "log"),
    [
        ({"penalty": sr.Trace(1.001)}, (PAIRS, VALUES)),
        ({"random_state": 1}, (PAIRS, VALUES)),
        ({"max_rank": 3}, (PAIRS, VALUES)),
        ({}, (PAIRS[1:], VALUES[1:])),
        ({}, (PAIRS, np.append(VALUES[1::-1], VALUES[2:]))),
    ],
)
def test_only_a_finished_fit_gives_way_to_another(tmp_path, settings, log):
    model = sr.MatrixCompletion(sr.Trace(1))
    other = clone(model).set_params(**settings)
    (tmp_path / "notes.txt").write_text("mine")
    interrupt(model, tmp_path, 3)
    with pytest.raises(ValueError, match="unfinished fit with other data, settings"):
        other.fit(*log, checkpoint=tmp_path)
    counted_fit(model, tmp_path, (PAIRS[::-1], VALUES[::-1]))  # The order does not matter.
    assert counted_fit(model, tmp_path)[1] == 0
    assert_array_equal(*(counted_fit(other, at, log)[0].predict(NEW) for at in (tmp_path, None)))
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_damaged_file_is_named_and_can_be_deleted(tmp_path):
    whole, _ = counted_fit(sr.MatrixCompletion("trace"), tmp_path)
    (path,) = tmp_path.glob("*choice.npz")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"choice\.npz is damaged .* delete it"):
        counted_fit(whole, tmp_path)
    path.unlink()
    assert_array_equal(counted_fit(whole, tmp_path)[0].predict(NEW), whole.predict(NEW))


@pytest.mark.parametrize(
    ("penalty", "folder", "message"),
    [
        ("auto", True, "must be the path of a folder"),
        ("auto", __file__, "is a file"),
        ("auto", "absent/deeper/folder", "absent/deeper"),
        ("hypentropy", "folder", "no checkpoint"),
    ],
    ids=["flag", "file", "no parent", "mirror"],
)
def test_a_hopeless_checkpoint_is_refused(penalty, folder, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        sr.MatrixCompletion(penalty).fit(PAIRS, VALUES, checkpoint=folder)
