import json

import numpy as np
import pytest

from spectrank.storage.checkpoints import recording
from spectrank.storage.records import Schema


def opened(folder):
    return recording(folder, "owner", Schema({}))


def test_a_stage_is_found_by_its_name_in_any_order(tmp_path):
    with opened(tmp_path) as top:
        assert [top.run(name, lambda stage: stage.name) for name in "ab"] == [".a", ".b"]
    with opened(tmp_path) as top:
        assert [top.run(name, lambda _: "new") for name in "cba"] == ["new", ".b", ".a"]
        with pytest.raises(AssertionError, match="two stages"):
            top.run("a", str)


def test_a_checkpoint_of_an_older_format_is_discarded_with_a_message(tmp_path):
    header = np.frombuffer(json.dumps({"owner": "old", "value": True}).encode(), np.uint8)
    for name in "", ".1-biases", ".a":
        np.savez(tmp_path / f"spectrank-checkpoint{name}.npz", header=header)
    with pytest.warns(UserWarning, match="another version.*discarded"), opened(tmp_path) as top:
        assert top.run("a", lambda _: 7) == 7
    assert not list(tmp_path.glob("*biases*"))
