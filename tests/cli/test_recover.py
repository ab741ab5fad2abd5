import numpy as np
import pytest
from measurements import gaussian
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from spectrank.cli.main import app

A, Y, TRUTH = gaussian(8, 60, 1)


@pytest.fixture
def recover(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(options, code=0, **arrays):
        np.savez("problem.npz", **arrays)
        result = CliRunner().invoke(app, f"recover problem.npz {options}".split())
        assert result.exit_code == code, result.stderr
        return result.stderr

    return run


@pytest.mark.parametrize(
    "options",
    ["", "--exact", "--min-rank", "--penalty entropy", "--penalty entropy --exact", "--domain psd"],
)
def test_recovers(recover, options):
    assert "8 x 8 matrix from 60" in recover(f"-o out.npy {options}", A=A, y=Y)
    assert_allclose(np.load("out.npy"), TRUTH, atol=1e-3)


def test_a_film_from_coils_is_split(recover):
    rng = np.random.default_rng(0)
    film = np.repeat(rng.random((8, 8, 1)), 12, axis=2)
    film[3, 4] += np.cos(np.pi * np.arange(12) / 2)
    mask, coils = rng.random(film.shape) < 0.4, np.exp(6j * rng.random((2, 8, 8)))
    y = [np.fft.fft2(coil[..., None] * film, axes=(0, 1), norm="ortho")[mask] for coil in coils]
    assert "plus a sparse part" in recover("-o out.npz --sparse", mask=mask, coils=coils, y=y)
    with np.load("out.npz") as out:
        assert_allclose(out["W"].reshape(film.shape), film, atol=0.01)
        assert_allclose(out["L"] + out["S"], out["W"])


def test_other_operators_and_outputs(recover):
    recover("-o out.npz --exact", left=[[1, 0], [0, 1], [1, 1], [1, 1j]], y=[1, 1, 2, 0])
    with np.load("out.npz") as out:
        assert_allclose(out["W"], [[1, -1j], [1j, 1]], atol=1e-5)
    recover("-o out.csv --exact --real", strings=["I", "Z", "X"], y=[[1], [0], [1]])
    assert_allclose(np.loadtxt("out.csv", delimiter=","), np.full((2, 2), 0.5), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "arrays", "message"),
    [
        ("-o out.npy", {"X": A, "y": Y}, "must hold the arrays A and y"),
        ("-o out.npy", {"A": A, "y": Y[1:]}, "y has length 59"),
        ("-o out.npy", {"A": np.array([None]), "y": Y}, "plain arrays"),
        ("-o out.csv", {"A": 1j * A, "y": Y}, "complex"),
        ("-o out.npy", {"A": A, "y": Y, "coils": A}, "coils, which go only with a mask"),
        ("-o out.npy --sparse --exact", {"A": A, "y": Y}, "--sparse takes no"),
        ("-o out.xls", {"A": A, "y": Y}, "cannot write"),
        ("-o problem.npz", {"A": A, "y": Y}, "overwrite"),
    ],
)
def test_bad_input_is_one_line(recover, tmp_path, options, arrays, message):
    (line,) = recover(options, 2, **arrays).splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["problem.npz"]
