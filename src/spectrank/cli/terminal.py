"""A command's output on standard error: progress, and one-line messages."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import typer

from ..errors import ClusterError, DeviceError, logger

_SECONDS_BETWEEN_LINES = 5  # Often enough to show life, without flooding a log file.


def say(message: str) -> None:
    """Print one line, with any control characters from the user's text made visible."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in message), file=sys.stderr)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn an expected error into one printed line and exit status 2."""
    try:
        yield
    except BrokenPipeError:  # The reader has all that it wants, as `head` does.
        raise
    except (ValueError, TypeError, OSError, MemoryError, DeviceError, ClusterError) as error:
        if isinstance(error, MemoryError):
            say(f"error: there is not enough memory for this input: {error}".rstrip(": "))
        elif isinstance(error, OSError) and error.filename and error.strerror:
            say(f"error: {error.filename}: {error.strerror}")
        else:
            say(f"error: {error}")
        raise typer.Exit(2) from None


class _Progress(logging.Handler):
    """The library's log as a live status line, or as an occasional line when stderr is a file."""

    def __init__(self, stack: ExitStack) -> None:
        from rich.console import Console

        super().__init__()
        console = Console(stderr=True)
        is_live = console.is_terminal
        self._status = stack.enter_context(console.status("reading")) if is_live else None
        self._stage, self._started, self._due = "starting", time.monotonic(), _SECONDS_BETWEEN_LINES

    def emit(self, record: logging.LogRecord) -> None:
        seconds = int(time.monotonic() - self._started)
        if record.levelno >= logging.INFO:
            self._stage, detail = record.getMessage(), ""
        else:
            detail = f" ({record.getMessage()})"
        line = f"{seconds} s: {self._stage}{detail}"
        if self._status:
            self._status.update(line)
        elif seconds >= self._due:
            self._due = seconds + _SECONDS_BETWEEN_LINES
            say(line)


@contextmanager
def progress() -> Iterator[None]:
    """Show the library's log as progress while the block runs."""
    with ExitStack() as stack:
        log, handler = logger, _Progress(stack)
        stack.callback(log.setLevel, log.level)
        stack.callback(log.removeHandler, handler)
        log.setLevel(logging.DEBUG)
        log.addHandler(handler)
        yield
