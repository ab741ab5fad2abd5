"""Mirror descent as a regulariser: how long to run is learned on held-out data."""

import math
from functools import partial

import numpy as np

from ...checks import Numbers
from ...errors import logger
from ...operators import Operator, SensingTerm
from ...result import Result
from ...selection import HeldOut
from ...solvers.mirror.api import MAX_ITER, mirror_flow, run
from ...solvers.mirror.descent import Descent
from ...solvers.options import FitOptions
from ...spectra import Entropy, Hypentropy, MirrorMap
from .measured import Measured

MAPS = {"hypentropy": Hypentropy, "entropy": Entropy}
_START = 1e-10  # Of the likely Frobenius norm. So small a start makes the path favour low rank.


def sized_map(name: str, op: Operator, y: Numbers, device: str = "cpu") -> MirrorMap:
    """Return the named map, with a start that is small against the data in any units."""
    data = SensingTerm(op, y, device=device)
    size = data.norm * math.sqrt(data.cells / (len(data.y) * data.mean_square))
    return MAPS[name](_START * data.unit * (size or _START))


def stopped_early(mirror: MirrorMap, data: Measured, options: FitOptions) -> tuple[Result, HeldOut]:
    """Descend on all the data, for the sum of steps that was best on held-out values."""
    flow_for = partial(mirror_flow, mirror=mirror, seed=options.seed, device=options.device)
    final, max_iter = flow_for(*data.arrays), options.max_iter or MAX_ITER
    horizons, records = [], []
    for train, rest in data.splits():
        logger.info("finding when to stop, on %d held-out values", rest.size)
        flow, (op, y) = flow_for(*train.arrays), rest.arrays
        descent = Descent(flow, None, options.tol, flow.data.for_other(op, y))
        trial = run(descent, max_iter, quiet=True)
        horizons.append(sum(step.step_size or 0 for step in trial.history[: trial.best_iter]))
        records.append(rest.predicted_by(trial.estimate, options.device))
    logger.info("fitting all %d values", data.size)
    horizon = float(np.median(horizons)) if horizons else math.inf
    result = run(Descent(final, None, options.tol, horizon=horizon), max_iter)
    return result, HeldOut.joined(records)
