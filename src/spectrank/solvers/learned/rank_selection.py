"""Selecting the rank: offer new directions for as long as the evidence keeps some of them."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ...checks import Floats
from ...kernels.sparse import Pair
from ...result import Result
from ...storage.checkpoints import stage
from ..driver import drive, interrupted_run
from .variational import METHOD, Designs, Factorisation, Start

_logger = logging.getLogger(__name__)

SMALL = 40_000  # Entries. Below this, sweeps are cheap and too wide a start loses real directions.
MAX_SWEEPS = 1000
# With the bias and the constant, these widths fill whole vectors.
_NARROW, _WIDE, _WIDEST = 6, 14, 126
_STEP = 4
_WORTH_WIDENING = 3e-3  # The weakest direction's variance, over the noise.
_SWEEP_ITEMS, _STATE_ITEMS = 1 << 31, 1 << 28


@dataclass(frozen=True)
class Effort:
    seed: int
    tol: float
    max_rank: int | None
    max_iter: int | None
    device: str = "cpu"


class Learned(NamedTuple):
    state: Factorisation
    result: Result
    cramped: bool
    """Whether the data would have borne more directions than were affordable."""


def _affordable_rank(entries: int, ids: int) -> int:
    """Each id holds, and each entry reads, about rank^2 / 2 numbers."""
    items = min(max(_SWEEP_ITEMS // entries, 1 << 11), max(_STATE_ITEMS // ids, 1 << 7))
    return min(int((2 * items) ** 0.5) - 2, _WIDEST)


def learn_factors(entries: Pair, designs: Designs, start: Start, effort: Effort) -> Learned:
    """A start that has directions keeps its rank, unless the data are small."""
    size, shape = entries[0].size, [len(side.indptr) - 1 for side in entries]
    small, affordable = size < SMALL, _affordable_rank(size, sum(shape))
    most = min(max(min(shape) - 1, 1), affordable, effort.max_rank or affordable)

    def settled(start: Start, width: int) -> tuple[Factorisation, Result]:
        (earlier, saved), limit = interrupted_run(), effort.max_iter or MAX_SWEEPS
        state = Factorisation(entries, designs, start, width, effort.seed + start.rank, saved)
        return state, drive(state.states(effort.tol), METHOD, limit, None, earlier)

    def offered(start: Start, width: int) -> tuple[Result, Floats, Start]:
        state, result = settled(start, width)
        return result, state.signal_to_noise(), state.pruned()

    if start.rank:
        width = start.rank + _STEP * small
    else:
        width = _NARROW if small or size < 4 * sum(shape) else _WIDE
    best: Result | None = None
    while (width := min(width, most)) > start.rank:
        result, strengths, pruned = stage("width", partial(offered, start, width))
        before = start.rank
        # The bound charges too much for a direction, so one that survives is kept regardless.
        if best is not None and len(strengths) <= before and result.objective >= best.objective:
            break
        best, start = result, pruned.to_device_of(entries[0])
        _logger.info("learning: %d of %d directions are in use", start.rank, width)
        if start.rank == width and strengths.min() > _WORTH_WIDENING:
            width = 2 * width + 2 if width >= _WIDE or not small else width + _STEP
        else:
            width = start.rank + _STEP * (small and start.rank > before)
    state, result = settled(start, start.rank)
    return Learned(state, _after(best, result), start.rank == affordable)


def _after(first: Result | None, second: Result) -> Result:
    """`second`, with the history of the run that it continues."""
    if first is None:
        return second
    count, seconds = first.n_iter, first.history[-1].seconds
    later = (
        replace(step, iteration=step.iteration + count, seconds=step.seconds + seconds)
        for step in second.history
    )
    return replace(second, n_iter=count + second.n_iter, history=(*first.history, *later))
