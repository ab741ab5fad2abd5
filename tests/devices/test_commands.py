import sys

import numpy as np
import pytest
from commands import NAMES, read, refusal, run, towns, write
from measurements import gaussian
from numpy.testing import assert_allclose
from series import framed, sensors

COMMANDS = [
    "fill table.csv -o out.csv",
    "fill cube.npy -o out.npy",
    "evaluate table.csv",
    "fit log.csv -o out.npz",
    "recover problem.npz -o out.npy",
    "recover problem.npz -o out.npy --exact",
    "recover problem.npz -o out.npy --exact --penalty hypentropy",
]
RECOMMEND = "recommend model.npz -o out.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("table.csv", [NAMES, *towns()[0]])
    cells = [[f"u{k // 5}", f"i{k % 5}", 1 + k / 8] for k in range(30) if k % 7]
    write("log.csv", [["u", "i", "v"], *cells])
    cube = np.arange(120.0).reshape(4, 5, 6)
    np.save("cube.npy", np.where(cube % 7, cube, np.nan))
    np.savez("problem.npz", **dict(zip("Ay", gaussian(4, 20, 1), strict=False)))


@pytest.mark.parametrize("command", [*COMMANDS, RECOMMEND])
def test_without_cupy_there_is_one_line_and_no_output(command, monkeypatch, tmp_path):
    if command == RECOMMEND:
        run("fit log.csv -o model.npz")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "cupy-cuda13x[ctk]" in refusal(f"{command} --device cuda")
    assert "'cpu', 'cuda'" in refusal(f"{command} --device gpu")
    assert not list(tmp_path.glob("out.*"))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_card_gets_the_memory_needed(command, simulated):
    simulated.capacity = simulated.used + 100
    assert "MB of the card's memory is needed" in refusal(f"{command} --device cuda")


def test_recommend_uses_the_card(simulated, tmp_path):
    run("fit log.csv -o model.npz")
    before = simulated.moved
    run(RECOMMEND)
    expected = np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=[2, 3])
    assert simulated.moved == before
    run(f"{RECOMMEND} --device cuda")
    assert simulated.moved > before
    assert_allclose(np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=[2, 3]), expected)


def test_a_dated_file_is_filled_in_time_order_whatever_the_device(simulated):
    framed(sensors(90, 1)[0].round(3)).to_csv("dated.csv")
    run("fill dated.csv -o cpu.csv")
    for options in "", "--time when":
        summary = run(f"fill dated.csv -o card.csv --device cuda {options}")
        assert "time order helped" in summary
        assert "fitted on the CPU" in summary
        assert read("card.csv") == read("cpu.csv")


def test_clicks_are_ranked_whatever_the_device(simulated):
    clicks = [[f"u{k // 4}", f"i{k * k % 11}", 1] for k in range(80)]
    write("clicks.csv", [["user", "item", "clicked"], *clicks])
    for device in "cpu", "cuda":
        summary = run(f"fit clicks.csv -o model.npz --device {device}")
        assert "it ranks by what will be chosen" in summary
        assert ("fitted on the CPU" in summary) == (device == "cuda")
        run(f"recommend model.npz -o {device}.csv --device {device}")
    assert read("cuda.csv") == read("cpu.csv")
