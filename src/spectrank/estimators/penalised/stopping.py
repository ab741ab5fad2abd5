"""Mirror descent as a regulariser: how long to run is learned on held-out data."""

import logging
import math

import numpy as np

from ...checks import Floats, Numbers
from ...operators import Operator, SensingTerm
from ...result import Result
from ...solvers.mirror.api import MAX_ITER, mirror_flow, run
from ...solvers.mirror.descent import Descent
from ...spectra import Entropy, Hypentropy, MirrorMap
from .measured import Measured

_logger = logging.getLogger(__name__)

MAPS = {"hypentropy": Hypentropy, "entropy": Entropy}
_START = 1e-10  # Of the Frobenius norm that the measurements suggest.


def sized_map(name: str, op: Operator, y: Numbers, device: str = "cpu") -> MirrorMap:
    """The named map, with a start that is small against the data in any units."""
    data = SensingTerm(op, y, device=device)
    size = data.norm * math.sqrt(data.cells / (len(data.y) * data.mean_square))
    return MAPS[name](_START * data.unit * (size or _START))


def stopped_early(
    mirror: MirrorMap,
    data: Measured,
    seed: int,
    tol: float,
    max_iter: int | None,
    device: str,
) -> tuple[Result, Floats]:
    """A descent for the sum of steps that was best on held-out data, and the squared errors."""
    final = mirror_flow(*data.arrays, mirror, seed=seed, device=device)
    horizons, squares = [], [np.empty(0)]
    for seen, held in data.splits(seed):
        unseen, answers = held.arrays
        _logger.info("finding when to stop, on %d held-out values", unseen.size)
        flow = mirror_flow(*seen.arrays, mirror, seed=seed, device=device)
        descent = Descent(flow, None, tol, flow.data.for_other(unseen, answers))
        trial = run(descent, max_iter or MAX_ITER, quiet=True)
        horizons.append(sum(step.step_size or 0 for step in trial.history[: trial.best_iter]))
        squares.append(np.abs(unseen.apply(trial.estimate) - answers) ** 2)
    _logger.info("fitting all %d values", data.size)
    horizon = float(np.median(horizons)) if horizons else math.inf
    result = run(Descent(final, None, tol, horizon=horizon), max_iter or MAX_ITER)
    return result, np.concatenate(squares)
