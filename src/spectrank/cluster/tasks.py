"""One task for each block of entries, on the worker that holds the block."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, TypeVar
from uuid import uuid4

import dask
from distributed import Client, Future, LocalCluster

from ..checks import Floats
from ..kernels.threads import serial_blas, threads
from .factors import assembled
from .payloads import Payload, unpickled

T = TypeVar("T")

_FAN_IN = 8  # Results merged by one task. More would mean fewer rounds, but more held at once.
_ROLL_CALL_SECONDS = 1  # Listing the workers costs a round trip, so it is not done for each kernel.
# Workers pass a payload round in pieces only from this many tasks and bytes. Below either, the
# scheduler sends it sooner.
_SPREAD_TASKS, _SPREAD_BYTES = 3, 1 << 20


@dataclass(frozen=True)
class Assembly:
    """A placeholder for a factor that the worker is to assemble from the task's inputs."""

    mixings: list[Floats]


def _run(count: int, block: Any, inputs: list[Any], own: Payload, common: list[Payload]) -> Any:
    function, *shared = unpickled(common)
    with threads(count), serial_blas():
        arguments = [
            assembled(inputs, item.mixings) if isinstance(item, Assembly) else item
            for item in (*unpickled([own]), *shared)
        ]
        return function(block, *arguments)


class WorkerPool:
    """The workers that hold one set of blocks. Their `homes` are hints, which Dask may ignore."""

    def __init__(self, client: Client, blocks: Sequence[Future]) -> None:
        self.client, held = client, client.who_has(blocks)
        self._homes = [next(iter(held.get(block.key, ())), "") for block in blocks]
        self._threads: dict[str, int] = {}
        self._due = -math.inf
        self._spent: list[Any] = []
        self._is_local = isinstance(client.cluster, LocalCluster)

    def _settle(self) -> None:
        """Even out the blocks when workers have come or gone, moving as few as possible."""
        if time.monotonic() < self._due:
            return
        alive, self._due = self.client.nthreads(), time.monotonic() + _ROLL_CALL_SECONDS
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
        inputs: Sequence[list[Future]] = (),
    ) -> list[Future]:
        """Run `function(block, *own[k], *common)` on each of `blocks`, which are keyed by slot."""
        self._settle()
        homes, count = [self._homes[slot] for slot in blocks], len(blocks)
        payload = Payload.of((function, *common))
        pieces: list[Any] = [payload]
        if count >= _SPREAD_TASKS and payload.nbytes >= _SPREAD_BYTES:
            # Each worker is sent a piece, and fetches the rest from the others.
            pieces = self._map("piece", homes, replace, payload.cut(count))
        futures = self._map(
            function.__name__.strip("_"),
            homes,
            _run,
            [self._threads.get(home, 1) for home in homes],
            list(blocks.values()),
            inputs or [[]] * count,
            list(map(Payload.of, own)),
            [pieces] * count,
        )
        # Dask holds back a message that closely follows another, such as a release. So what is
        # spent is released just after the next tasks are sent, and not just before.
        self._spent = [futures, inputs]
        return futures

    def all_but_last(self, futures: list[Future]) -> list[Any]:
        """Fetch each task's tuple without its last item, which stays on the worker."""
        parts = self.client.map(itemgetter(slice(-1)), futures, key="summary", pure=False)
        self._spent.append(parts)
        return self.gather(parts)

    def gather(self, futures: Any) -> Any:
        """Fetch results, straight from the workers where those are sure to be in reach."""
        return self.client.gather(futures, direct=self._is_local or None)


def merged(client: Client, futures: list[Future], merge: Callable[[list[T]], T]) -> T:
    """Merge results in order, on the workers until few are left. Each is freed once used."""
    while len(futures) > _FAN_IN:
        groups = range(0, len(futures), _FAN_IN)
        futures[:] = [client.submit(merge, futures[k : k + _FAN_IN], pure=False) for k in groups]
    return merge(client.gather(futures))
