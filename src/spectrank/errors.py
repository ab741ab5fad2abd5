"""The library's own error and warnings."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)

Warnings = list[tuple[str, type[Warning]]]


class DeviceError(RuntimeError):
    """`device="cuda"` was asked for, but there is no CuPy or no card."""


class ClusterError(RuntimeError):
    """Dask is not installed, or its cluster cannot be reached or cannot do the work."""


class FallbackWarning(UserWarning):
    """The data cannot determine some values, so they come from the means."""


_collected: ContextVar[Warnings | None] = ContextVar("spectrank_warnings", default=None)


@contextmanager
def collected_warnings() -> Iterator[Warnings]:
    """List this thread's warnings instead of issuing them. `catch_warnings` is not thread-safe."""
    caught: Warnings = []
    token = _collected.set(caught)
    try:
        yield caught
    finally:
        _collected.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the first caller outside the package."""
    if (caught := _collected.get()) is not None:
        return caught.append((message, category))
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    """Issue scikit-learn's `ConvergenceWarning`, so that users' existing filters apply."""
    from sklearn.exceptions import ConvergenceWarning

    warn(message, ConvergenceWarning)
