"""Handing over to `min_rank`, when held-out values show that there is no noise."""

import numpy as np

from ..checks import Numbers
from ..errors import logger
from ..lowrank import LowRank
from ..operators import Operator
from ..result import Result
from ..solvers.exact.least_rank import TOL, least_rank
from ..solvers.options import FitOptions
from .scores import HeldOut

_MOST_STEPS = 40  # From so near an exact fit, a few do.


def looks_exact(held_out: HeldOut | None, precision: float) -> bool:
    """Say whether most errors are within a model's own `precision`, relative to the values' spread.

    The rest may be of rows that the fold left too thin.
    """
    if not held_out:
        return False
    spread = np.median(np.abs(held_out.actual - held_out.actual.mean()))
    return bool(np.quantile(np.abs(held_out.residuals), 0.75) < precision * spread)


def exact_fit(op: Operator, y: Numbers, start: LowRank, options: FitOptions) -> Result | None:
    """Return the match of least rank from near `start`, if there is one that the data determine."""
    logger.info("matching the values exactly")
    steps = min(options.max_iter or _MOST_STEPS, _MOST_STEPS)
    result = least_rank(
        op, y, max(start.rank, 1), TOL, steps, options.seed, options.device, None, start
    )
    return result if result.converged and not result.trouble else None
