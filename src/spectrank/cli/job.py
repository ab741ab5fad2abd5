"""One run of a command: its inputs, its outputs, which appear together, and its summary."""

import json
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import CellError, Located, MarkerWarning
from ..files.reading import Reading
from ..files.source import STANDARD_STREAM, Source
from ..storage.atomic import Drafts, check_writable
from .options import Run
from .terminal import progress, say


@dataclass
class Notes:
    """A command's summary, as `lines` for people and as `facts` for programs."""

    lines: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


class Job(Notes):
    """One run of a command, which reads its inputs, drafts its outputs and gathers its summary."""

    def __init__(self, run: Run, reading: Reading, drafts: Drafts) -> None:
        super().__init__(facts={"version": __version__, "seconds": {}})
        self.standard_output = b""
        self.labels: tuple[list[int], list[str]] | None = None
        """These are the sheet's row numbers and column names for the table being modelled."""
        self.reading, self._drafts, self._json = reading, drafts, run.json
        self.writes_json = run.json is not None
        self._claimed: list[Path] = []
        self._has_read_standard_input = False
        self.claim(run.json)

    def silenced(self) -> "Job":
        """Return the same job with a summary of its own, which nobody reads."""
        twin = copy(self)
        twin.lines, twin.facts = [], {"seconds": {}}
        return twin

    def claim(self, output: Path | None, keep: Iterable[Path | None] = ()) -> None:
        """Refuse an output now if it cannot be written, or would replace an input to `keep`."""
        if output is None:
            return
        if any(_same(output, other) for other in self._claimed):
            raise ValueError(f"two outputs would go to {output}; name each with its own option")
        if output != STANDARD_STREAM:
            check_writable(output)
            _protect(output, keep)
        self._claimed.append(output)

    def claim_main(self, output: Path | None, keep: Iterable[Path | None] = ()) -> Path:
        """Claim and return the main output: by default standard output, unless a terminal."""
        if output is None and sys.stdout.isatty():
            raise ValueError("name the output with -o, or pass -o - to print it")
        self.claim(output := output or STANDARD_STREAM, keep)
        return output

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuse a summary file that would overwrite one of `inputs`. `read` does this itself."""
        if self._json:
            _protect(self._json, inputs)

    def read(self, path: Path) -> Source:
        if path == STANDARD_STREAM and self._has_read_standard_input:
            raise ValueError("only one input can come from standard input")
        self._has_read_standard_input |= path == STANDARD_STREAM
        self.protect([path])
        with self.timing("read"):
            return Source.read(path, self.reading.limits)

    def write(self, path: Path, content: bytes) -> None:
        """Draft an output, which appears only when the whole command succeeds."""
        self.facts.setdefault("outputs", []).append(str(path))
        if path == STANDARD_STREAM:
            self.standard_output = content
        else:
            with self.timing("write"), self._drafts.open(path) as stream:
                stream.write(content)

    def worded(self, fault: Warning | str | CellError) -> str:
        """Return a warning's or an error's text, with its place as a spreadsheet would show it."""
        if self.labels and isinstance(fault, Located):
            return fault.worded(*self.labels)
        return str(fault)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Add the block's duration to the seconds recorded for `stage`."""
        started, seconds = time.perf_counter(), self.facts["seconds"]
        yield
        seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - started, 3)


def _same(path: Path, other: Path) -> bool:
    if STANDARD_STREAM in (path, other):
        return path == other
    if path.exists() and other.exists():
        return path.is_file() and path.samefile(other)
    return path.resolve() == other.resolve()


def _protect(output: Path, inputs: Iterable[Path | None]) -> None:
    for source in filter(None, inputs):
        if source != STANDARD_STREAM and _same(output, source):
            raise ValueError(f"the output would overwrite the input {source}")


@contextmanager
def started(run: Run, reading: Reading) -> Iterator[Job]:
    """Yield a job. If the block finishes, publish its outputs and print its summary."""
    with Drafts() as drafts:
        job = Job(run, reading, drafts)
        with ExitStack() as stack, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", MarkerWarning)  # The reader has named them, with flags.
            if run.threads is not None:
                from ..kernels.threads import threads

                stack.enter_context(threads(run.threads))
            if not run.quiet:
                stack.enter_context(progress())
            try:
                yield job
            except CellError as error:
                raise ValueError(job.worded(error)) from error
        job.facts["warnings"] = list(dict.fromkeys(job.worded(each.message) for each in caught))
        if run.json:
            job.write(run.json, json.dumps(job.facts, indent=2, default=str).encode() + b"\n")
        rest = memoryview(job.standard_output)
        while rest:  # An unbuffered stream may take only a part.
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    for warning in job.facts["warnings"]:
        say(f"warning: {warning}")
    for line in () if run.quiet else job.lines:
        say(line)
