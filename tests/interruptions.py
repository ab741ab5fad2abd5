"""Acting at a chosen moment of a fit, by way of the library's log."""

import logging
from contextlib import contextmanager


class Killed(BaseException):
    pass


class _Listener(logging.Handler):
    def __init__(self, act):
        super().__init__()
        self.lines, self._act = [], act

    def emit(self, record):
        self.lines.append(record.getMessage())
        self._act(self.lines)


@contextmanager
def listening(act=len):
    """Gives the lines logged, and calls `act` on them after each."""
    log, listener = logging.getLogger("spectrank"), _Listener(act)
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(listener)
    try:
        yield listener.lines
    finally:
        log.removeHandler(listener)
        log.setLevel(level)


def sweeps(lines):
    return sum(line.startswith("iteration") for line in lines)


def killed_after(count):
    """In that many sweeps."""

    def act(lines):
        if sweeps(lines) == count:
            raise Killed

    return listening(act)
