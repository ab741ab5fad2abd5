import re
import runpy
from pathlib import Path

import pytest

import spectrank as sr

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/guide.md", "docs/sensing.md", "docs/mirror.md", "docs/tensors.md"]
)
def test_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_demo_beats_the_column_mean(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"))
    mean, ours = map(float, re.findall(r"  (\d\.\d{3})\n", capsys.readouterr().out))
    assert ours < 0.8 * mean


def test_every_public_name_resolves():
    assert [getattr(sr, name).__name__ for name in sr.__all__] == sr.__all__
    assert not hasattr(sr, "absent")


@pytest.mark.parametrize(
    ("name", "most"),
    [("multitask", 0.2), ("fourier_image", 1e-4), ("phase_retrieval", 1e-4), ("tomography", 1e-4)],
)
def test_example_recovers_its_matrix(name, most):
    assert runpy.run_path(str(ROOT / f"examples/{name}.py"))["error"] < most


def test_the_picture_is_filled_and_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["colour_image.py", "-o", str(tmp_path / "figure.png")])
    assert runpy.run_path(str(ROOT / "examples/colour_image.py"))["error"] < 0.05
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
