"""One task for each block of entries, on the worker that holds the block."""

import pickle
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
import dask
import numpy as np
from distributed import Client, Future

from ..checks import Numbers
from ..kernels.linalg import aligned_empty
from ..kernels.threads import serial_blas, threads

T = TypeVar("T")

_FAN_IN = 8
_SPREAD_TASKS, _SPREAD_BYTES = 3, 1 << 20  # Below either, the scheduler sends a parcel sooner.


@dataclass(frozen=True)
class _Parcel:
    """A pickle, with its arrays apart so that they can be cut up. Dask does not look inside."""

    header: bytes
    buffers: list[Numbers]

    @classmethod
    def of(cls, value: Any) -> "_Parcel":
        buffers: list[pickle.PickleBuffer] = []
        header = cloudpickle.dumps(value, 5, buffers.append)
        return cls(header, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])

    def cut(self, count: int) -> list["_Parcel"]:
        pieces = [np.array_split(buffer, count) for buffer in self.buffers]
        return [_Parcel(self.header * (k == 0), [p[k] for p in pieces]) for k in range(count)]


def _opened(*parcels: _Parcel) -> Any:
    """A copy of the value, whose arrays are aligned as the kernels want, and free to overwrite."""
    buffers = []
    for pieces in zip(*(parcel.buffers for parcel in parcels), strict=True):
        whole = aligned_empty(1, sum(map(len, pieces)), np.uint8)[0]
        buffers.append(np.concatenate(pieces, out=whole))
    return pickle.loads(parcels[0].header, buffers=buffers)


def _run(count: int, own: _Parcel, block: Any, *common: _Parcel) -> Any:
    function, *arguments = _opened(*common)
    with threads(count), serial_blas():
        return function(block, *_opened(own), *arguments)


class Crew:
    """The workers that hold one set of blocks. Their `homes` are hints, which Dask may ignore."""

    def __init__(self, client: Client, blocks: Sequence[Future]) -> None:
        self.client, held = client, client.who_has(blocks)
        self._homes = [next(iter(held.get(block.key, ())), "") for block in blocks]
        self._threads: dict[str, int] = {}

    def _settle(self) -> None:
        """Even out the blocks when workers have come or gone, moving as few as possible."""
        alive = self.client.nthreads()
        if alive and alive != self._threads:
            self._threads, load = alive, Counter(dict.fromkeys(alive, 0))
            quota, moving = -(-len(self._homes) // len(alive)), []
            for slot, home in enumerate(self._homes):
                if home in alive and load[home] < quota:
                    load[home] += 1
                else:
                    moving.append(slot)
            for slot in moving:
                self._homes[slot] = home = min(load, key=load.__getitem__)
                load[home] += 1

    def _map(self, name: str, homes: list[str], function: Any, *columns: Any) -> list[Future]:
        prefix = f"{name}-{uuid4().hex}"
        hints = {(prefix, k): home for k, home in enumerate(homes)}
        with dask.annotate(workers=hints.get, allow_other_workers=True):
            return self.client.map(function, *columns, key=list(hints), pure=False)

    def submit(
        self,
        function: Callable[..., Any],
        blocks: dict[int, Future],
        own: Sequence[tuple[Any, ...]],
        common: tuple[Any, ...],
    ) -> list[Future]:
        """`function(block, *own[k], *common)` for each block, which is given under its slot."""
        self._settle()
        homes, count = [self._homes[slot] for slot in blocks], len(blocks)
        parcel = _Parcel.of((function, *common))
        pieces: list[Any] = [parcel]
        if count >= _SPREAD_TASKS and sum(map(len, parcel.buffers)) >= _SPREAD_BYTES:
            # Each worker is sent a piece, and fetches the rest from the others.
            pieces = self._map("piece", homes, replace, parcel.cut(count))
        return self._map(
            function.__name__.strip("_"),
            homes,
            _run,
            [self._threads.get(home, 1) for home in homes],
            list(map(_Parcel.of, own)),
            list(blocks.values()),
            *([piece] * count for piece in pieces),
        )


def merged(client: Client, futures: list[Future], merge: Callable[[list[T]], T]) -> T:
    """In order, and on the workers until few are left. Each is freed once it has been used."""
    while len(futures) > _FAN_IN:
        groups = range(0, len(futures), _FAN_IN)
        futures[:] = [client.submit(merge, futures[k : k + _FAN_IN], pure=False) for k in groups]
    return merge(client.gather(futures))
