import os
import shutil
import sys
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]

_cache = ROOT / ".pytest_cache" / f"numba-{version('numba')}"
os.environ.setdefault("NUMBA_CACHE_DIR", str(_cache))
# A second BLAS thread would fight the other test process for its core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@cache
def _why_no_card():
    from spectrank import DeviceError
    from spectrank.kernels.devices import device_namespace

    try:
        device_namespace("cuda")
    except DeviceError as error:
        return str(error).split(". ")[0]
    return None


@pytest.fixture
def simulated(monkeypatch):
    """Puts a simulated card behind device="cuda", and gives its meter."""
    _why_no_card()  # While CuPy is still itself.
    if not shutil.which("g++") or not find_spec("cupy"):
        pytest.skip("the simulated card needs g++ and CuPy")
    from simulated_card import MODULES, meter

    for name, module in MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(meter, "capacity", meter.capacity)
    return meter


def _device(request):
    """What to pass as `device`."""
    if request.param == "simulated":
        request.getfixturevalue("simulated")
    elif request.param == "cuda" and (reason := _why_no_card()):
        (pytest.fail if os.environ.get("SPECTRANK_REQUIRE_CARD") else pytest.skip)(reason)
    return "cpu" if request.param == "cpu" else "cuda"


_CARDS = [pytest.param("cuda", marks=pytest.mark.cuda), "simulated"]


@pytest.fixture(params=_CARDS)
def card(request):
    return _device(request)


@pytest.fixture(params=["cpu", *_CARDS])
def device(request):
    return _device(request)


@pytest.fixture
def eager_checkpoints(monkeypatch):
    """Saves after every sweep."""
    monkeypatch.setattr("spectrank.storage.checkpoints._LEAST_SECONDS", 0)
    monkeypatch.setattr("spectrank.storage.checkpoints._WORK_PER_SAVE", 0)


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """Moves to a folder with the files that the manual's examples name."""
    from manuals import write_example_files

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    write_example_files()


@pytest.fixture
def one_fold(monkeypatch):
    """Tunes on one fold, where small data would take five. For tests of anything but tuning."""
    monkeypatch.setattr("spectrank.selection.holdout._MOST_FOLDS", 1)
