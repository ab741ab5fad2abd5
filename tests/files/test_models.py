import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from referees import gappy_table
from sklearn.exceptions import NotFittedError

import spectrank as sr

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def saved(tmp_path):
    frame = pd.DataFrame(gappy_table()[0]).add_prefix("x").assign(note="text")
    model = sr.LowRankImputer(sr.Berhu(1, np.inf), bounds=(np.zeros(9), None), refit=True).fit(
        frame
    )
    sr.save(model, tmp_path / "model")
    return model, frame, tmp_path / "model"


def test_model_opens_whole(saved):
    model, frame, path = saved
    loaded = sr.load(path)
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded) == repr(model)
    assert loaded.result_.history == model.result_.history
    assert_array_equal(loaded.result_.estimate.s, model.result_.estimate.s)
    assert_array_equal(loaded.result_.estimate.Vt, model.result_.estimate.Vt)
    pd.testing.assert_frame_equal(loaded.transform(frame), model.transform(frame), check_exact=True)


def test_version_1_imputer():
    """Fitted with Trace(1e-6) to outer(1..20, [1, 2, 3]), in columns a, b and c."""
    filled = sr.load(SAVED / "imputer-1.npz").transform(
        pd.DataFrame({"a": [25], "b": None, "c": 75})
    )
    assert_allclose(filled, [[25, 50, 75]], rtol=1e-5)


def test_version_1_completion():
    """Fitted with Trace(0.5) to 3 + [[1, -1], [-1, 1]] + [[1], [-1]], which shrinks 1 to 0.75."""
    model = sr.load(SAVED / "completion-1.npz")
    assert (model.row_ids_.tolist(), model.col_ids_.tolist()) == (["007", "7"], [1, 2**53 + 1])
    assert_allclose(model.predict([("007", 1), ("7", 2**53 + 1), ("7", 1)]), [4.75, 2.75, 1.25])


def test_version_1_learned_imputer():
    """Fitted by default to 30 rows of (x, 2x, 3 - x), with a little noise, for x from 0 to 2."""
    model, row = sr.load(SAVED / "learned-imputer-1.npz"), [[1.5, np.nan, np.nan]]
    assert "factor" in model.model_
    assert "mixture" in model.model_
    assert_allclose(model.transform(row), [[1.5, 3, 1.5]], atol=0.1)
    low, high = model.transform_interval(row)
    assert low[0, 1] < 3 < high[0, 1] < low[0, 1] + 0.5


def test_version_1_learned_completion():
    """Fitted by default to row * column, for rows -8 to 8 with themselves as their feature."""
    model = sr.load(SAVED / "learned-completion-1.npz")
    assert model.recommend(8, 2, exclude_seen=False) == [5, 4]
    wider = model.fold_in([], [], row_features={100: [4]})
    assert_allclose(wider.predict([(100, 3), (-2, 5)]), [12, -10], atol=0.5)
    low, high = model.predict_interval([(-2, 5)])
    assert low < -10 < high < low + 1


def test_version_1_tensor_imputer():
    """Fitted by default to the numbers 0 to 59, in a 3 x 4 x 5 array, without 33."""
    model, cube = sr.load(SAVED / "tensor-imputer-1.npz"), np.arange(60.0).reshape(3, 4, 5)
    gappy = np.where(cube == 33, np.nan, cube)
    model.set_params(max_iter=1)  # A fresh fit would warn, so this is the saved fill.
    assert_allclose([model.transform(gappy), model.tucker_.to_dense()], [cube] * 2, atol=0.01)
    low, high = model.transform_interval(gappy, 0.99)
    assert low[1, 2, 3] < 33 < high[1, 2, 3] < 33.1


def test_truncated_and_foreign_files(saved):
    path = saved[2]
    data = path.read_bytes()
    np.savez(path.with_name("foreign.npz"), x=np.eye(2))
    flipped = data[:300] + bytes([data[300] ^ 1]) + data[301:]
    for content in (
        b"",
        b"a,b\n",
        data[:-100],
        flipped,
        path.with_name("foreign.npz").read_bytes(),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a spectrank model, or is damaged"):
            sr.load(path)


def test_newer_file_asks_for_an_upgrade(tmp_path):
    header = json.dumps({"format": "spectrank model", "version": 99}).encode()
    np.savez(tmp_path / "new.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        sr.load(tmp_path / "new.npz")


def test_no_pickle_is_written_or_read(saved, tmp_path):
    with zipfile.ZipFile(saved[2]) as archive:
        assert all(b"'|O'" not in archive.read(name)[:128] for name in archive.namelist())
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        sr.load(tmp_path / "pickled.npz")


def test_failed_save_leaves_the_old_file(saved, monkeypatch):
    model, _, path = saved
    before = path.read_bytes()

    def fail_midway(stream, **arrays):
        stream.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fail_midway)
    with pytest.raises(OSError, match="No space"):
        sr.save(model, path)
    with pytest.raises(NotFittedError):
        sr.save(sr.LowRankImputer(), path)
    with pytest.raises(TypeError, match="cannot save"):
        sr.save(model.set_params(random_state=np.random.default_rng(0)), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
