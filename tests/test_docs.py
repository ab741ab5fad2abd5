import re
import runpy

import manuals
import pandas as pd
import pytest
from commands import invoke
from manuals import ROOT

import spectrank as sr

PAGES = manuals.read_pages()
WITHOUT_DASK = [page for page in PAGES if page != "cluster.md"]


def blocks(page, language):
    return manuals.blocks(PAGES[page], language)


def commands_in(pages):
    return manuals.commands("".join(PAGES[page] for page in pages))


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize("page", [page for page in sorted(WITHOUT_DASK) if blocks(page, "python")])
def test_examples_run(page, request):
    if page == "gpu.md":
        request.getfixturevalue("simulated")
    exec(blocks(page, "python"), {"__name__": "__main__"})


def test_commands_name_real_options():
    for command in commands_in(PAGES):
        assert "Usage" in invoke(f"{command} --help").stdout


@pytest.mark.usefixtures("example_files", "one_fold")
def test_commands_run_and_say_what_is_shown():
    shown = "".join(blocks(page, "text") for page in PAGES)
    said = "".join(invoke(command).stderr for command in commands_in(WITHOUT_DASK))
    assert shown
    for line in shown.splitlines():
        assert line.removesuffix("...") in said


@pytest.mark.usefixtures("example_files")
def test_the_cluster_page_runs(monkeypatch):
    manuals.prepare_cluster(monkeypatch)
    exec(blocks("cluster.md", "python"), {"__name__": "__main__"})
    for command in commands_in(["cluster.md"]):
        invoke(command)
    top = pd.read_csv("top.csv")
    assert sorted(top.to_numpy()[:, :2].tolist()) == pd.read_csv("pairs.csv").to_numpy().tolist()


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"spectrank\.(\w+)", PAGES["api.md"])
    assert sorted(listed) == sorted(sr.__all__)


def test_demo_beats_the_column_mean(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"))
    mean, ours = map(float, re.findall(r"  (\d\.\d{3})\n", capsys.readouterr().out))
    assert ours < 0.8 * mean


def test_every_public_name_resolves():
    assert [getattr(sr, name).__name__ for name in sr.__all__] == sr.__all__
    assert not hasattr(sr, "absent")


@pytest.mark.parametrize(
    ("name", "most"),
    [
        *(("multitask", 0.2), ("panel", 0.1)),
        *(("fourier_image", 1e-4), ("phase_retrieval", 1e-4), ("tomography", 1e-4)),
    ],
)
def test_example_recovers_its_matrix(name, most):
    assert runpy.run_path(str(ROOT / f"examples/{name}.py"))["error"] < most


@pytest.mark.parametrize(
    ("name", "most"), [("colour_image", 0.05), ("video_background", 0.005), ("cardiac_scan", 0.1)]
)
def test_the_picture_is_recovered_and_drawn(name, most, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [f"{name}.py", "-o", str(tmp_path / "figure.png")])
    assert runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")["error"] < most
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
