"""Reading and writing against the fit, start-up, and refusals. Each run is a process of its own."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from reporting import row, table, timed, warm_seconds

from spectrank.files.writing import Target

COMMAND = Path(sys.executable).with_name("spectrank")
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def launch(*arguments):
    """The exit status and the peak in MB. A child of this large process would inherit its peak."""
    command = [sys.executable, "-c", LAUNCHER, COMMAND, *arguments]
    return tuple(map(int, subprocess.check_output(command).split()[-2:]))


def measure(label, *arguments):
    status, peak = launch(*arguments, "--json", "facts.json")
    assert status == 0
    seconds = json.loads(Path("facts.json").read_text())["seconds"]
    work = seconds.get("fit") or seconds["predict"]
    row(label, *(f"{s:.2f}" for s in (seconds["read"], work, seconds["write"])), f"{peak:,}")


def save(name, columns):
    if name.endswith(".xlsx"):
        Path(name).write_bytes(Target(Path(name)).new_table([*columns], [*columns.values()]))
    elif name.endswith(".parquet"):
        pyarrow.parquet.write_table(pa.table(columns), name)
    else:
        plain = pyarrow.csv.WriteOptions(quoting_style="none")
        with pa.output_stream(name) as stream:
            pyarrow.csv.write_csv(pa.table(columns), stream, plain)


def log(lines):
    """Rank 5, with 100 lines for each user and 500 for each item."""
    rng = np.random.default_rng(0)
    users, items = (rng.integers(lines // each, size=lines) for each in (100, 500))
    left, right = (rng.standard_normal((lines // each, 5)) for each in (100, 500))
    values = np.einsum("ij,ij->i", left[users], right[items]) + rng.standard_normal(lines) / 2
    names = pa.array([f"user{k}" for k in range(len(left))]).take(users)
    return {"user": names, "item": pa.array(items), "rating": pa.array(values.round(2))}


def wide(rows, width):
    """Rank 10, with a fifth of the cells empty."""
    rng = np.random.default_rng(0)
    cells = rng.standard_normal((width, 10)) @ rng.standard_normal((10, rows))
    cells = (cells + rng.standard_normal(cells.shape) / 2).round(3)
    return {f"x{k}": pa.array(x, mask=rng.random(rows) < 0.2) for k, x in enumerate(cells)}


def commands():
    table("Seconds, and peak memory", "command", "read", "fit or predict", "write", "peak MB")
    for size, suffixes in (10**6, ["csv", "csv.gz", "parquet", "xlsx"]), (10**7, ["csv"]):
        for suffix in suffixes:
            save(f"log.{suffix}", log(size))
            if (size, suffix) == (10**6, "csv"):
                launch("fit", "log.csv", "-o", "model")  # Compiles the kernels.
            measure(f"`fit`, {size:,} lines, .{suffix}", "fit", f"log.{suffix}", "-o", "model")
        measure(f"`predict`, {size:,} lines, .csv", "predict", "model", "log.csv", "-o", "out.csv")
    cases = [
        (10_000, 100, "csv"),
        (10_000, 100, "xlsx"),
        (100_000, 100, "csv"),
        (100, 10_000, "csv"),
    ]
    for shape in (1000, 20), (50, 1000):  # These compile the kernels of each kind of model.
        save("table.csv", wide(*shape))
        launch("fill", "table.csv", "-o", "out.csv")
    for rows, width, suffix in cases:
        save(name := f"table.{suffix}", wide(rows, width))
        measure(f"`fill`, {rows:,} x {width:,}, .{suffix}", "fill", name, "-o", f"out.{suffix}")


def refusals():
    table("Refusals, with start-up", "input", "seconds", "peak MB")
    files = {
        "13 GB, gzipped to 13 MB": gzip.compress(b"1,2\n" * 2**24) * 200,
        "a line of 10 M columns": b"1," * 10**7,
        "a cell of 100 M characters": b"a,b\n1,2\n3," + b"x" * 10**8,
        "250 M empty cells": (b"," * 99 + b"\n") * 2_500_000,
    }
    for label, content in files.items():
        Path("bad").write_bytes(content)
        seconds, (status, peak) = timed(lambda: launch("fill", "bad", "-o", "out"))
        assert status == 2
        row(label, f"{seconds:.1f}", f"{peak:,}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        seconds = warm_seconds(lambda: subprocess.check_output([COMMAND, "fill", "--help"]))[0]
        print(f"`spectrank fill --help` takes {seconds:.2f} s")
        refusals()
        commands()


if __name__ == "__main__":
    main()
