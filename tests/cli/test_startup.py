import subprocess
import sys
from pathlib import Path

from commands import NAMES, towns, write

SCRIPT = """
import sys

class Refuse:
    def find_spec(self, name, *_):
        if name == {module!r}:
            raise {error}

sys.meta_path.insert(0, Refuse())
from spectrank.cli.startup import run
run()
"""


def fill(module, error):
    """Fill a table in a process where importing `module` raises `error`."""
    write("in.csv", [NAMES, *towns()[0]])
    script = SCRIPT.format(module=module, error=error)
    command = [sys.executable, "-c", script, "fill", "in.csv", "-o", "out.csv"]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_fill_needs_no_pandas():
    done = fill("pandas", "ModuleNotFoundError(name=name)")
    assert done.returncode == 0, done.stderr
    assert ",," not in Path("out.csv").read_text("utf-8")


def test_an_interrupt_during_the_imports_ends_quietly():
    done = fill("typer", "KeyboardInterrupt")
    assert (done.returncode, done.stderr) == (130, "")
