"""Running the command line, and small files for it."""

import csv
import json
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import typer.testing
from typer.testing import CliRunner

from spectrank.cli.main import app

# Typer would build the commands from their signatures again for each call.
typer.testing._get_command = cache(typer.main.get_command)

NAMES = ["id", "town", "height", "change", "price", "count"]


def invoke(command, code=0, stdin=None):
    result = CliRunner().invoke(app, shlex.split(command), stdin, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def run(command, code=0):
    """Standard error, of a command that prints nothing else."""
    result = invoke(command, code)
    assert result.stdout == ""
    return result.stderr


def refusal(command):
    (line,) = run(command, code=2).splitlines()
    assert line.startswith("error: ")
    return line


def facts(command):
    run(f"{command} --json facts.json")
    return json.loads(Path("facts.json").read_text("utf-8"))


def write(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def read(name, **dialect):
    with open(name, newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream, **dialect))


def towns(count=30):
    """Rows under NAMES, of rank 1 but for rounding, with None in the gaps; then complete."""
    sizes = np.random.default_rng(0).standard_normal(count).tolist()
    whole = [
        [101 + k, f"Köln {k}", round(170 + 9 * x, 1), round(x, 3), round(2500 + 400 * x, 2)]
        for k, x in enumerate(sizes)
    ]
    whole = [[*row, round(50 + 20 * x)] for row, x in zip(whole, sizes, strict=True)]
    gappy = [
        [None if j == 2 + k % 7 else cell for j, cell in enumerate(row)]
        for k, row in enumerate(whole)
    ]
    return gappy, whole
