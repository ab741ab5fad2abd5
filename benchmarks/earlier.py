"""Run a benchmark on the working tree's package, and before that on an earlier commit's.

The benchmark's own code is the working tree's in both runs. Each run is a process of its own.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / ".bench-cache"


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=HERE.parent)


def export(commit):
    """Return the folder that holds a commit's package."""
    folder = CACHE / git("rev-parse", "--verify", f"{commit}^{{commit}}").decode().strip()
    if not (folder / "src").exists():
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit, "src"))) as archive:
            archive.extractall(folder, filter="data")
    return folder / "src"


def environment(source):
    """The variables under which `spectrank` is the package in `source`, or the working tree's."""
    folders = source or HERE.parent / "src", HERE
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}


def answer(source, module, function, *arguments):
    """What a function of a benchmark's module returns."""
    code = f"import json, {module}; print(json.dumps({module}.{function}(*{arguments!r})))"
    return json.loads(
        subprocess.check_output([sys.executable, "-c", code], env=environment(source))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", help="the earlier commit; without it there is one run")
    parser.add_argument("benchmark", nargs=argparse.REMAINDER, help="a script and its arguments")
    given = parser.parse_args()
    if not given.benchmark:
        parser.error("name a benchmark's script")
    sources = {given.against: export(given.against)} if given.against else {}
    sources["the working tree"] = None
    for label, source in sources.items():
        if given.against:
            print(f"\n## {Path(given.benchmark[0]).name} on {label}", flush=True)
        subprocess.run([sys.executable, *given.benchmark], env=environment(source), check=True)


if __name__ == "__main__":
    main()
