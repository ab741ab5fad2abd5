"""Resuming a fit that was killed.

A fit is a tree of stages, which it always takes in the same order. A stage's result is saved when
it ends, and replaces those of the stages inside it. The solver that is running saves its position
from time to time. To resume, the fit runs again from the top and reads whatever it finds saved.
With no checkpoint open, nothing here has any effect.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from .atomic import DRAFTS, Location, check_writable, whole_file
from .records import DAMAGE, Archive, Schema

_logger = logging.getLogger(__name__)

T = TypeVar("T")

_PREFIX = "spectrank-checkpoint"
_LEAST_SECONDS = 2.0  # Between two positions.
_WORK_PER_SAVE = 20  # So that saving takes a twentieth of the time at most.


class Resumable(Protocol):
    def position(self) -> Any: ...

    def resume(self, position: Any) -> None: ...


@dataclass
class _Store:
    """Every file names its `owner`, a digest of the fit's data and settings."""

    folder: Path
    owner: str
    schema: Schema
    due: float

    def path(self, name: str) -> Path:
        return self.folder / f"{_PREFIX}{name}.npz"

    def write(self, name: str, value: Any) -> None:
        started, archive = time.monotonic(), Archive()
        with whole_file(self.path(name)) as stream:
            archive.write(
                stream,
                {"owner": self.owner, "value": archive.encode(self.schema.to_records(value))},
            )
        now = time.monotonic()
        self.due = now + max(_LEAST_SECONDS, _WORK_PER_SAVE * (now - started))

    def read(self, name: str) -> Any:
        """None if it was never written."""
        if not (path := self.path(name)).exists():
            return None
        with open(path, "rb") as stream:
            try:
                with Archive.opened(stream) as (archive, header):
                    if header["owner"] == self.owner:
                        return self.schema.from_records(archive.decode(header["value"]))
            except DAMAGE as error:
                raise ValueError(f"{path} is damaged ({error}); delete it") from error
        raise _OtherFitError(
            f"{self.folder} holds the checkpoint of an unfinished fit with other data, settings or "
            "version of spectrank; restore those, name another folder, or delete this one"
        )

    def clear_inside(self, name: str) -> None:
        for path in self.folder.glob(f"{_PREFIX}{name}.*.npz"):
            path.unlink()


class _OtherFitError(ValueError):
    pass


@dataclass
class _Stage:
    store: _Store
    name: str
    children: int = 0


_current: ContextVar[_Stage | None] = ContextVar("spectrank_stage", default=None)


@contextmanager
def _inside(stage: _Stage) -> Iterator[None]:
    token = _current.set(stage)
    try:
        yield
    finally:
        _current.reset(token)


def check_folder(folder: Location) -> None:
    """Refuse a hopeless checkpoint now, before any long work."""
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"checkpoint must be the path of a folder, got {folder!r}")
    if Path(folder).exists() and not Path(folder).is_dir():
        raise ValueError(f"checkpoint must be a folder, but {folder} is a file")
    check_writable(Path(folder, _PREFIX) if Path(folder).exists() else folder)


@contextmanager
def recording(folder: Location, owner: str, schema: Schema) -> Iterator[None]:
    """Keep the block's stages in `folder`. Only a fit that finished gives way to another."""
    store = _Store(Path(folder), owner, schema, time.monotonic() + _LEAST_SECONDS)
    store.folder.mkdir(exist_ok=True)
    try:
        if store.read(""):
            _logger.info("resuming from %s", folder)
    except _OtherFitError:
        if not store.path(".finished").exists():
            raise
        store.path("").unlink()
    if not store.path("").exists():
        store.clear_inside("")
        store.write("", True)
    for draft in store.folder.glob(DRAFTS):  # Left by a kill in the middle of a save.
        draft.unlink()
    with _inside(_Stage(store, "")):
        yield
    store.write(".finished", True)


def stage(name: str, work: Callable[[], T], changed: Sequence[Resumable] = ()) -> T:
    """`work()`, or what it gave before. Named tuples come back as plain ones.

    Whatever `work` changes, and later stages rely on, must be in `changed`.
    """
    if (parent := _current.get()) is None:
        return work()
    parent.children += 1
    store, name = parent.store, f"{parent.name}.{parent.children}-{name}"
    if saved := store.read(name):
        result, positions = saved
        for item, position in zip(changed, positions, strict=True):
            item.resume(position)
    else:
        with _inside(_Stage(store, name)):
            result = work()
        store.write(name, (result, [item.position() for item in changed]))
    store.clear_inside(name)
    return result


def offer_progress(progress: Callable[[], Any]) -> None:
    """Save this stage's `progress()`, if it is time to."""
    if (own := _current.get()) and time.monotonic() >= own.store.due:
        own.store.write(f"{own.name}.progress", progress())


def saved_progress() -> Any:
    own = _current.get()
    return own and own.store.read(f"{own.name}.progress")
