"""Interrupted writes, and inputs past the limits. Some run in a process of their own."""

import gzip
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from commands import NAMES, refusal, run, towns, write

import spectrank as sr

pytestmark = pytest.mark.usefixtures("one_fold")

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and resource limits")
TABLE = [NAMES, *towns()[0]]


def spawn(preamble, command):
    script = f"{preamble}\nfrom spectrank.cli.main import main\nmain()"
    arguments = [sys.executable, "-c", script, *command.split()]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=200, check=False)


@posix
@pytest.mark.parametrize(
    ("fault", "status"),
    [("os.kill(os.getpid(), 9)", -signal.SIGKILL), ("os.kill(os.getpid(), 2)", 130)],
)
def test_a_signal_during_the_last_write_leaves_every_old_file(fault, status):
    write("in.csv", TABLE)
    Path("out.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    preamble = f"""
import itertools, os, signal
signal.signal(2, signal.default_int_handler)
writes = itertools.count(1)
os.fsync = lambda descriptor: next(writes) == 3 and {fault}"""
    result = spawn(preamble, "fill in.csv -o out.csv --interval 0.9 --penalty trace -q")
    assert (result.returncode, result.stderr.strip()) == (status, "")
    assert {path: path.read_bytes() for path in Path().glob("[!.]*")} == before
    assert bool([*Path().glob(".*")]) == (status < 0)  # Only a kill can leave a hidden draft.


@posix
def test_a_full_disk_leaves_the_old_file():
    import resource

    write("in.csv", TABLE)
    run("fill in.csv -o out.csv --penalty trace")
    Path("out.csv").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        message = refusal("fill in.csv -o out.csv --penalty trace")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message == "error: out.csv: File too large"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.csv"]
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    "outputs",
    [
        "-o .",
        "-o out --report absent/r.html",
        "-o out --json absent/j",
        pytest.param("-o /proc/out.csv", marks=posix),
    ],
)
def test_an_unwritable_output_is_refused_before_the_fit(outputs, monkeypatch):
    write("in.csv", TABLE)
    monkeypatch.setattr(sr.LowRankImputer, "fit_transform", lambda *_: pytest.fail("it fitted"))
    assert "cannot write" in refusal(f"fill in.csv {outputs}")


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "xlsx", "parquet"])
def test_each_limit_names_the_flag_that_raises_it(suffix):
    write("in.csv", TABLE)
    run(f"fill in.csv -o table.{suffix} --penalty trace")
    for flag, limit in ("cells", 100), ("columns", 5), ("field", 6), ("bytes", 1000):
        message = refusal(f"fill table.{suffix} -o out --max-{flag} {limit}")
        assert f"over {limit:,}" in message
        assert message.endswith(f"raise --max-{flag}")
    run(f"fill table.{suffix} -o out --max-cells 200 --max-columns 6 --max-field 7 --penalty trace")


def gzip_bomb(path):
    path.write_bytes(gzip.compress(b"1,2\n" * 2**24) * 200)


def wide_line(path):
    path.write_bytes(b"1," * 10**7)


def long_cell(path):
    path.write_bytes(b"a,b\n" + b"1,2\n" * 500 + b'3,"' + b"x" * 10**7 + b'"\n')


def far_cell(path):
    with xlsxwriter.Workbook(path) as book:
        page = book.add_worksheet()
        page.write("A1", 1), page.write("XFD1048576", 2)


def repeated_string(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 40_000)


def repeated_parquet(path):
    column = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int32), ["x" * 10**5])
    pq.write_table(pa.table({"a": column}), path, store_schema=False)


def boastful_array(path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    with zipfile.ZipFile(path, "w") as archive, archive.open("format.npy", "w") as part:
        np.lib.format.write_array_header_1_0(part, header)


@posix
def test_a_runaway_file_is_refused_under_a_cap_on_memory_and_time():
    cases = {
        gzip_bomb: "--max-bytes",
        wide_line: "--max-columns",
        long_cell: "row 502, has a cell of over 1,000,000 characters",
        far_cell: "--max-cells",
        repeated_string: "--max-bytes",
        repeated_parquet: "--max-bytes",
        boastful_array: "damaged",
    }
    for make in cases:
        make(Path(make.__name__))
    script = f"""
import resource, sys
import spectrank.cli.commands.fill
from spectrank.cli.main import app
held = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (held + 2**30 + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for name in {[make.__name__ for make in cases]}:
    assert app(["fill", name, "-o", "out"], standalone_mode=False) == 2
sys.exit()"""
    result = spawn(script, "")
    assert result.returncode == 0, result.stderr
    for line, message in zip(result.stderr.splitlines(), cases.values(), strict=True):
        assert message in line


@pytest.mark.parametrize("command", ["fill", "fill a --seed x", "fill a --absent", "absent"])
def test_a_mistyped_command_is_one_line(command):
    result = spawn("", command)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith("error: ")
