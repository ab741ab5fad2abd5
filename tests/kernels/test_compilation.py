import re
import runpy

import numba
import numpy as np
import pytest

from spectrank.kernels.cpu import row_loops
from spectrank.kernels.cpu.jit import kernel


@pytest.mark.parametrize(
    ("item", "vector"), [(numba.float32, "<8 x float>"), (numba.float64, "<4 x double>")]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_ridge_kernel_is_vectorised(item, vector, weighted):
    line, block, count = item[::1], item[:, ::1], numba.int64
    rows = count, count, count[::1], numba.uint32[::1], line, line if weighted else numba.none
    signature = *rows, block, block, line, line, numba.float64, count, block, numba.none
    compiled = numba.njit(signature, error_model="numpy")(row_loops.ridge_rows.__wrapped__)
    code = compiled.inspect_llvm(signature)
    assert len(re.findall(rf"fmul contract {vector}", code)) > 20
    assert not re.search(r"call .*_(bend|gather|dots|weighted|accumulate)", code), (
        "a helper was not inlined"
    )


def test_kernel_compiles_where_no_cache_can_be_written():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # No file, so no place for a cache.
    assert kernel(namespace["double"])(4) == 8


def test_a_type_error_is_passed_on():
    with pytest.raises(numba.TypingError):
        kernel(lambda x: 2 * x)(None)


@pytest.fixture
def is_cached(tmp_path, monkeypatch, capsys):
    """Runs a kernel as a new process would, and tells whether its code came from the disk."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "DEBUG_CACHE", 1)
    path = tmp_path / "loops.py"
    path.write_text("def count(calls): calls[0] += 1")

    def run():
        count = kernel(runpy.run_path(str(path), run_name=__name__)["count"])
        calls = np.zeros(1)
        count(calls)
        count(calls)
        assert calls[0] == 2
        return "data loaded" in capsys.readouterr().out

    assert [run(), run()] == [False, True]
    return run


def test_an_edit_to_any_source_outdates_the_cache(is_cached, monkeypatch):
    monkeypatch.setattr("spectrank.kernels.cpu.jit._DIGEST", "edited")
    assert [is_cached(), is_cached()] == [False, True]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_replaced(is_cached, tmp_path, suffix):
    for file in tmp_path.rglob(f"*.{suffix}"):
        file.write_bytes(file.read_bytes()[:40])
    assert [is_cached(), is_cached(), is_cached()] == [False, False, True]


def test_a_kernel_runs_when_its_cache_refuses_a_write(is_cached, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Read-only file system")

    monkeypatch.setattr("spectrank.kernels.cpu.jit._DIGEST", "edited")
    monkeypatch.setattr("os.replace", refuse)
    assert [is_cached(), is_cached()] == [False, False]
