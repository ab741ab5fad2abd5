"""The low-rank estimate that a learned fit reports, although its fills do not come from that."""

import numpy as np

from ..checks import Floats, Mask
from ..kernels.linalg import eigh, svd
from ..lowrank import LowRank
from ..models.stack import Stack
from ..models.transformed import Transformed, WithLevels
from ..selection.table.learning import LearnedModel


def estimate_low_rank(learned: LearnedModel, filled: Floats, rows: Mask, cols: Mask) -> LowRank:
    """Return an estimate of a standardised, `filled` table whose `rows` and `cols` were modelled.

    If the heaviest model has factors, it has their rank. A mixture has none, so it has the
    directions of the table that stand above its held-out error.
    """
    members = next(part for part in learned.model.walk() if isinstance(part, Stack)).members
    if not members:
        return LowRank.zeros((len(rows), len(cols)))
    factors = learned.result.estimate
    if factors is None:
        return _principal_part(learned, filled, int(rows.sum()), cols)
    is_designed = isinstance(members[0], Transformed | WithLevels)
    if factors.shape == (rows.sum(), cols.sum()) and not is_designed:
        U = np.zeros((len(rows), factors.rank))
        V = np.zeros((len(cols), factors.rank))
        U[rows] = factors.U
        V[cols] = factors.Vt.T
        return LowRank(U, factors.s, V.T)
    return truncate_table(filled, factors.rank)


def truncate_table(filled: Floats, rank: int) -> LowRank:
    """Return the leading directions of a table, up to this `rank`."""
    U, s, Vt = svd(filled)
    rank = min(rank, int(np.count_nonzero(s > 1e-9 * s[0])))
    return LowRank(U[:, :rank].copy(), s[:rank], Vt[:rank].copy())


def _principal_part(learned: LearnedModel, filled: Floats, rows: int, cols: Mask) -> LowRank:
    """Keep the directions that noise would not give, by Marchenko and Pastur's (1967) law."""
    gram = filled.T @ filled
    eigenvalues, V = eigh(gram)
    squares = learned.held_out.squared_errors
    sums = np.bincount(learned.folds.cols, squares, cols.sum())
    counts = np.bincount(learned.folds.cols, minlength=cols.sum())
    noises = np.sqrt((sums + squares.mean()) / (counts + 1) + 1e-8)
    signals = eigh(gram[np.ix_(cols, cols)] / np.outer(noises, noises))[0]
    rank = np.count_nonzero(signals > (rows**0.5 + cols.sum() ** 0.5) ** 2)
    kept = np.arange(len(cols))[::-1][:rank]
    s = np.sqrt(eigenvalues[kept])
    return LowRank(filled @ (V[:, kept] / s), s, V[:, kept].T)
