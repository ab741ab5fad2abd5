"""The one loop: solvers yield states, and this owns stopping, history, callbacks and failure."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import checks
from ..kernels.devices import device_namespace
from ..result import Estimate, Result, Step
from ..storage import checkpoints

_logger = logging.getLogger(__name__)

Callback = Callable[[Step], bool | None]


@dataclass(frozen=True)
class Outcome:
    """An iterate in the caller's terms, with its figures computed afresh."""

    estimate: Estimate
    objective: float
    gap: float | None
    converged: bool
    residual: float | None = None
    best_iter: int | None = None
    trouble: str | None = None


@dataclass(frozen=True)
class State:
    """What a solver yields after each iteration. `conclude` is valid until the next one."""

    objective: float
    gap: float | None
    rank: int
    finished: bool
    conclude: Callable[[], Outcome]
    step_size: float | None = None
    validation_rmse: float | None = None
    position: Callable[[], Any] | None = None
    """What a checkpoint must hold for the solver to go on from here."""


def check_run(max_iter: int | None, callback: Callback | None, device: str) -> None:
    """The settings that every solver has."""
    device_namespace(device)
    if max_iter is not None:
        checks.whole("max_iter", max_iter, 1)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of a Step, got {callback!r}")


def interrupted_run() -> tuple[Sequence[Step], Any]:
    """The history and the position that a checkpoint has for this solve, if any."""
    return checkpoints.saved_progress() or ((), None)


def drive(
    states: Iterator[State],
    method: str,
    max_iter: int,
    callback: Callback | None,
    earlier: Sequence[Step] = (),
) -> Result:
    """Run until the solver finishes, `max_iter` is reached, or `callback` returns True."""
    history = list(earlier)
    started = time.perf_counter() - (history[-1].seconds if history else 0)
    for iteration, state in enumerate(states, len(history) + 1):
        if not math.isfinite(state.objective):
            raise FloatingPointError(
                f"the objective is {state.objective} at iteration {iteration} of the {method} "
                "route; bring the data and the penalty's parameters to a moderate scale"
            )
        seconds = time.perf_counter() - started
        pace = state.step_size, state.validation_rmse
        step = Step(iteration, float(state.objective), state.gap, state.rank, seconds, *pace)
        history.append(step)
        _logger.debug("iteration %d, rank %d", iteration, state.rank)
        interrupted = callback is not None and bool(callback(step))
        if state.finished or interrupted or iteration == max_iter:
            break
        if position := state.position:
            checkpoints.offer_progress(lambda: (history, position()))
    outcome = state.conclude()
    if outcome.best_iter is None:
        step = replace(step, objective=outcome.objective, rank=outcome.estimate.rank)
    history[-1] = replace(step, gap=outcome.gap, seconds=time.perf_counter() - started)
    return Result(**vars(outcome), n_iter=len(history), history=tuple(history), method=method)
