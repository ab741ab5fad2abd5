"""The library's own errors, warnings and log."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from .wording import listing

logger = logging.getLogger("spectrank")

_PACKAGE = str(Path(__file__).parent)

Warnings = list[tuple[str | Warning, type[Warning]]]


class DeviceError(RuntimeError):
    """`device="cuda"` was asked for, but there is no CuPy or no card."""


class ClusterError(RuntimeError):
    """Dask is not installed, or its cluster cannot be reached or cannot do the work."""


class Located(Exception):
    """An error or a warning that carries its place in a table, so that a caller can reword it."""

    rows: Sequence[int] = ()
    """These are the positions, from 0, of the table's rows that it is about."""
    columns: Sequence[int] = ()
    """These are the positions among the table's numeric columns."""
    template: str | None = None
    """This is its message, with "{rows}" and "{columns}" for the place."""

    @classmethod
    def at(cls, template: str, names: Sequence[Any], rows: Any = (), columns: Any = ()) -> Self:
        """Make one from a `template` in which "{rows}" and "{columns}" stand for the place.

        `names` are those of all the numeric columns.
        """
        named = [names[k] for k in columns]
        made = cls(template.format(rows=listing(rows), columns=listing(named)))
        made.template, made.rows, made.columns = template, rows, columns
        return made

    def worded(self, row_labels: Sequence[Any], column_labels: Sequence[Any]) -> str:
        """Return the message, with these labels for the table's rows and numeric columns."""
        if self.template is None:
            return str(self)
        rows, columns = [row_labels[k] for k in self.rows], [column_labels[k] for k in self.columns]
        return self.template.format(rows=listing(rows), columns=listing(columns))


class CellError(Located, ValueError):
    """A cell of a table holds a value that cannot be modelled."""


class FallbackWarning(Located, UserWarning):
    """The data cannot determine some values, so they come from the means."""


class MarkerWarning(Located, UserWarning):
    """A column holds a value such as -999, which is taken to mark gaps and is not modelled."""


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


def issue_warnings(held_back: Warnings) -> None:
    """Issue some warnings that were collected."""
    for message, category in held_back:
        warn(message, category)


@contextmanager
def relocated(relocate: Callable[[Located], Any] | None) -> Iterator[None]:
    """Pass the errors and the warnings that carry a place through `relocate`, if there is one."""
    if relocate is None:
        yield
        return
    try:
        with collected_warnings() as caught:
            yield
    except Located as error:
        raise relocate(error) from None
    issue_warnings([(relocate(x) if isinstance(x, Located) else x, kind) for x, kind in caught])


def warn(message: str | Warning, category: type[Warning]) -> None:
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
