"""How the real gaps lie, so that held-out cells can be made to resemble them."""

import math
from typing import Any

import numpy as np

from ..checks import Floats, Integers, Mask
from ..kernels.modes import along, fibres
from ..solvers.tensor.learner import GapRuns

_LEAST_IN_RUNS = 0.15  # With less of the gaps in runs, scattered cells can stand for them.
_STANDARD_ERRORS = 4  # Every mode and several lags are tested, so chance must be well excluded.
_PRIOR_CELLS = 20  # They steady the odds of a slice that has few cells.
_MOST_ODDS = 3.0  # Holding out more than three tenths of a thin slice would starve its fit.


def slice_counts(seen: Mask, mode: int) -> Any:
    """Return the number of observed cells in each slice along `mode`."""
    return np.count_nonzero(fibres(seen, mode), axis=(0, 2))


def find_runs(seen: Mask) -> GapRuns:
    """Find the mode along which neighbours are seen together most, beyond their slices' rates."""
    overall = seen.mean()
    rates = [slice_counts(seen, k) * seen.shape[k] / seen.size / overall for k in range(seen.ndim)]
    unevenness = [np.mean(rate**2) for rate in rates]

    def in_runs(mode: int, lag: int) -> float:
        """Return the fraction of the gaps that lie in runs this long, or 0 if chance would do."""
        view, rate = fibres(seen, mode), rates[mode]
        pairs = view[:, lag:] & view[:, :-lag]
        chance = overall**2 * np.mean(rate[lag:] * rate[:-lag]) * pairs.size
        chance *= math.prod(unevenness) / unevenness[mode]
        excess = (together := np.count_nonzero(pairs)) - chance
        clear = excess > _STANDARD_ERRORS * (1 - overall) * math.sqrt(chance)
        return min(float(excess / together / (1 - overall)), 1.0) if clear and overall < 1 else 0.0

    fractions = [in_runs(mode, 1) if length > 1 else 0.0 for mode, length in enumerate(seen.shape)]
    mode, lag = int(np.argmax(fractions)), 2
    if fractions[mode] < _LEAST_IN_RUNS:
        return GapRuns()
    # Half of the pairs in a run are still in it at a lag of half its length.
    while lag < seen.shape[mode] and in_runs(mode, lag) > fractions[mode] / 2:
        lag *= 2
    return GapRuns(mode, min(3 * lag // 2, seen.shape[mode]), fractions[mode])


def run_labels(cells: Integers, shape: tuple[int, ...], runs: GapRuns) -> Integers:
    """Number the runs that held-out `cells` lie in. The errors within one are not independent."""
    if not runs.fraction:
        return np.arange(len(cells))
    places = list(np.unravel_index(cells, shape))
    places[runs.mode] = places[runs.mode] // runs.length
    return np.unique(np.ravel_multi_index(places, shape), return_inverse=True)[1]


def gap_odds(seen: Mask) -> Floats:
    """Return each cell's odds of being a gap, from its slices' rates, over the average odds."""
    odds, overall = np.ones(seen.shape, np.float32), seen.mean()
    for mode, length in enumerate(seen.shape):
        counts = slice_counts(seen, mode)
        gaps, prior = seen.size / length - counts, _PRIOR_CELLS / (1 - overall or 1)
        odds *= along((gaps + _PRIOR_CELLS) / (counts + prior * overall), mode, odds)
        odds /= odds.mean(where=seen)
    return np.clip(odds, 1 / _MOST_ODDS, _MOST_ODDS, out=odds)
