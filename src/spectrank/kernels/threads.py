"""A thread pool for kernels that release the GIL.

Numba's own threading layers either break after a fork or abort when two threads call in at once.
Work is cut into pieces by its size alone, so results do not depend on the number of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from .. import checks

T = TypeVar("T")

_WORK_PER_PIECE = 1 << 20  # About 0.3 ms, several times the cost of waking a thread.
_MAX_PIECES = 256  # It bounds the threads, and the partial results that are held at once.

_requested: ContextVar[int | None] = ContextVar("spectrank_threads", default=None)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use `count` threads inside the block, in the calling thread only."""
    token = _requested.set(checks.whole("the number of threads", count, 1))
    try:
        yield
    finally:
        _requested.reset(token)


def thread_count() -> int:
    """Return the count set by `threads`, or else Numba's default."""
    import numba

    # joblib sets NUMBA_NUM_THREADS in its workers, so nested searches share the cores.
    return _requested.get() or int(numba.config.NUMBA_NUM_THREADS)


def piece_count(work: int) -> int:
    """Return how many pieces to cut `work` multiply-adds into: a power of two, to share evenly."""
    return min(1 << (work // (2 * _WORK_PER_PIECE)).bit_length(), _MAX_PIECES)


class _Shared:
    """The state of one process. A forked child inherits no threads, so it starts afresh."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.pool = ThreadPoolExecutor(_MAX_PIECES, "spectrank")
        self.blas_owner = threading.Lock()


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


def over_ranges(function: Callable[[int, int], T], edges: Sequence[int]) -> list[T]:
    """Return `function(first, last)` for each pair of neighbouring edges, in order."""
    pieces = len(edges) - 1
    if pieces == 1:
        return [function(edges[0], edges[1])]
    results: list[Any] = [None] * pieces
    waiting = iter(range(pieces))

    def drain() -> None:
        for piece in waiting:
            results[piece] = function(edges[piece], edges[piece + 1])

    helpers = [_shared.pool.submit(drain) for _ in range(min(thread_count(), pieces) - 1)]
    try:
        drain()
    finally:
        deque(waiting, 0)  # After an error or an interrupt, the helpers must start nothing more.
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def over_items(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Return `function` of each item, in order."""
    return over_ranges(lambda first, _: function(items[first]), range(len(items) + 1))


def side_by_side(function: Callable[[int], T], count: int) -> list[T]:
    """Return `function` of 0 to `count` - 1. Those that would leave threads idle share them."""
    most = thread_count()
    left_over = count % most

    def shared(at: int) -> T:
        with threads(1 if at < count - left_over else most // left_over):
            return function(at)

    waves = range(count - left_over), range(count - left_over, count)
    return [result for wave in waves if wave for result in over_items(shared, wave)]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy brings its own BLAS, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Keep BLAS to at most `count` threads.

    The limit is process-wide and only the thread that set it can lift it, so a caller that finds it
    set leaves it alone.
    """
    owner = _shared.blas_owner
    with ExitStack() as stack:
        if owner.acquire(blocking=False):
            stack.callback(owner.release)
            stack.enter_context(_blas().limit(limits=count))
        yield


def serial_blas() -> AbstractContextManager[None]:
    """Keep BLAS to one thread, since its idle workers spin on the cores that the kernels need."""
    return blas_threads(1)
