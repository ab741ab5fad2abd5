"""Holding out observed cells in the way that the real gaps lie."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...checks import Floats, Integers
from ...kernels.modes import along, fibres
from ...solvers.tensor.learner import Clumps
from ..penalised.measured import PARTS

_WANTED, _PLENTY = 3000, 100_000  # Held-out cells.
_MOST_FOLDS, _MOST_CELLS = 5, 1 << 20  # The cells are those of all the folds together.
_LEAST_SHARE, _STANDARD_ERRORS = 0.15, 4
_PRIOR_CELLS, _MOST_ODDS = 20, 3.0

Mask = NDArray[np.bool_]


class Fold(NamedTuple):
    train: Mask
    held: Integers
    """Positions in the flattened tensor."""


def slice_counts(seen: Mask, mode: int) -> Any:
    return np.count_nonzero(fibres(seen, mode), axis=(0, 2))


def find_clumps(seen: Mask) -> Clumps:
    """The mode along which neighbours are seen together most, beyond what slices' rates explain."""
    share = seen.mean()
    rates = [slice_counts(seen, k) * seen.shape[k] / seen.size / share for k in range(seen.ndim)]
    unevenness = [np.mean(rate**2) for rate in rates]

    def in_runs(mode: int, lag: int) -> float:
        """The share of the gaps that lie in runs this long, or 0 if chance would do."""
        view, rate = fibres(seen, mode), rates[mode]
        pairs = view[:, lag:] & view[:, :-lag]
        chance = share**2 * np.mean(rate[lag:] * rate[:-lag]) * pairs.size
        chance *= math.prod(unevenness) / unevenness[mode]
        excess = (together := np.count_nonzero(pairs)) - chance
        clear = excess > _STANDARD_ERRORS * (1 - share) * math.sqrt(chance)
        return min(float(excess / together / (1 - share)), 1.0) if clear and share < 1 else 0.0

    shares = [in_runs(mode, 1) if length > 1 else 0.0 for mode, length in enumerate(seen.shape)]
    mode, lag = int(np.argmax(shares)), 2
    if shares[mode] < _LEAST_SHARE:
        return Clumps()
    # Half of the pairs in a run are still in it at a lag of half its length.
    while lag < seen.shape[mode] and in_runs(mode, lag) > shares[mode] / 2:
        lag *= 2
    return Clumps(mode, min(3 * lag // 2, seen.shape[mode]), shares[mode])


def _odds(seen: Mask) -> Floats:
    """How many gaps each observed cell stands for, over the average. Thin slices have most."""
    odds, share = np.ones(seen.shape, np.float32), seen.mean()
    for mode, length in enumerate(seen.shape):
        counts = slice_counts(seen, mode)
        gaps, prior = seen.size / length - counts, _PRIOR_CELLS / (1 - share or 1)
        odds *= along((gaps + _PRIOR_CELLS) / (counts + prior * share), mode, odds)
        odds /= odds.mean(where=seen)
    return np.clip(odds, 1 / _MOST_ODDS, _MOST_ODDS, out=odds)


def make_folds(seen: Mask, clumps: Clumps, seed: int) -> list[Fold]:
    """Each holds out a tenth or less, and leaves no slice empty. Tiny data may have none."""
    rng, (mode, length, clumped) = np.random.default_rng(seed), clumps
    share = min(1 / PARTS, _PLENTY / int(np.count_nonzero(seen)))
    runs = [-(-size // length) if k == mode else size for k, size in enumerate(seen.shape)]
    lots: list[Any] = [(rng.random(seen.shape, np.float32), share * (1 - clumped) * _odds(seen))]
    if clumped:
        lot = rng.random(runs, np.float32).take(np.arange(seen.shape[mode]) // length, mode)
        lots.append((lot, share * clumped))
    folds: list[Fold] = []
    for part in range(PARTS):
        train = seen.copy()
        for lot, width in lots:
            train &= (lot - part / PARTS) % 1 >= width
        for k in range(seen.ndim):
            emptied = slice_counts(train, k) == 0
            fibres(train, k)[:, emptied] = fibres(seen, k)[:, emptied]
        if len(held := np.flatnonzero(seen & ~train)):
            folds.append(Fold(train, held))
        enough = sum(len(fold.held) for fold in folds) >= _WANTED or len(folds) == _MOST_FOLDS
        if folds and (enough or (len(folds) + 1) * seen.size > _MOST_CELLS):
            break
    return folds
