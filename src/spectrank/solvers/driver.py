"""The one loop: solvers yield states, and this owns stopping, history, callbacks and failure."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import checks
from ..errors import logger
from ..kernels.devices import device_namespace
from ..result import Estimate, Result, Step
from ..storage.checkpoints import NO_CHECKPOINT, Stage

Callback = Callable[[Step], bool | None]


@dataclass(frozen=True)
class Outcome:
    """An iterate in the caller's terms, with its figures computed afresh, as for `Result`."""

    estimate: Estimate
    objective: float
    gap: float | None
    converged: bool
    residual: float | None = None
    best_iter: int | None = None
    trouble: str | None = None


@dataclass(frozen=True)
class State:
    """A solver's figures after one iteration. `finished` says that its stopping rule is met."""

    objective: float
    gap: float | None = None
    rank: int | None = None
    finished: bool = False
    conclude: Callable[[], Outcome] | None = None
    """This is valid until the next state. A solver with none keeps its own estimate."""
    step_size: float | None = None
    held_out_rmse: float | None = None
    position: Callable[[], Any] | None = None
    """This gives what a checkpoint must hold for the solver to go on from here."""


def check_run(max_iter: int | None, callback: Callback | None, device: str) -> None:
    """Check the settings that every solver has."""
    device_namespace(device)
    if max_iter is not None:
        checks.whole("max_iter", max_iter, 1)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of a Step, got {callback!r}")


def interrupted_run(stage: Stage) -> tuple[Sequence[Step], Any]:
    """Return the history and the position that `drive` saved in `stage`, if any."""
    return stage.saved_progress() or ((), None)


def drive(
    states: Iterable[State],
    method: str,
    max_iter: int,
    callback: Callback | None = None,
    stage: Stage = NO_CHECKPOINT,
    earlier: Sequence[Step] = (),
) -> Result:
    """Run until the solver finishes, `max_iter` is reached, or `callback` returns True.

    Progress is saved in `stage`. `earlier` is the history of a run that this one continues.
    """
    history = list(earlier)
    started = time.perf_counter() - (history[-1].seconds if history else 0)
    for iteration, state in enumerate(states, len(history) + 1):
        if not math.isfinite(objective := float(state.objective)):
            raise FloatingPointError(
                f"the objective is {objective} at iteration {iteration} of the {method} route; "
                "bring the data and the penalty's parameters to a moderate scale"
            )
        gap, rank, seconds = state.gap, state.rank or 0, time.perf_counter() - started
        step = Step(iteration, objective, gap, rank, seconds, state.step_size, state.held_out_rmse)
        history.append(step)
        logger.debug("iteration %d%s", iteration, "" if state.rank is None else f", rank {rank}")
        interrupted = callback is not None and bool(callback(step))
        if state.finished or interrupted or iteration == max_iter:
            break
        if position := state.position:
            stage.offer_progress(lambda: (history, position()))
    outcome = state.conclude() if state.conclude else Outcome(None, objective, gap, state.finished)
    if state.conclude and outcome.best_iter is None:
        step = replace(step, objective=outcome.objective, rank=outcome.estimate.rank)
    history[-1] = replace(step, gap=outcome.gap, seconds=time.perf_counter() - started)
    return Result(**vars(outcome), n_iter=len(history), history=tuple(history), method=method)
