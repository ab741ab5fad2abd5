"""The work on a table's gaps, shared out among threads. `RowsByPattern` describes it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...checks import Floats
from ..threads import over_ranges, piece_count
from . import gap_loops

if TYPE_CHECKING:
    from ..gaps import RowsByPattern

_MOST_PIECES, _LEAST_ROWS = 32, 192


def _edges(rows: "RowsByPattern", weights: Floats) -> list[int]:
    count = len(rows.values)
    work = int(rows.costs[-1] * np.count_nonzero(weights) / count)
    pieces = min(piece_count(work), _MOST_PIECES, 1 << (count // _LEAST_ROWS >> 1).bit_length())
    inner = rows.costs.searchsorted(rows.costs[-1] * np.arange(1, pieces) / pieces)
    return sorted({0, *inner.tolist(), count})


def _run(rows: "RowsByPattern", first: int, last: int, *arguments: Any) -> None:
    patterns = rows.patterns, rows.starts, rows.gaps
    gap_loops.mixture_rows(first, last, rows.values, *patterns, *arguments)


def scores(
    rows: "RowsByPattern", centres: Floats, precisions: Floats, wanted: Floats
) -> tuple[Floats, Floats]:
    distances, logs = np.full(wanted.shape, np.inf), np.zeros(wanted.shape)
    job = centres, precisions, gap_loops.SCORE, wanted, wanted, distances, logs
    unused = np.empty((1, 1)), np.empty((1, 1, 1))
    over_ranges(lambda a, b: _run(rows, a, b, *job, *unused), _edges(rows, wanted))
    return distances, logs


def statistics(
    rows: "RowsByPattern", centres: Floats, precisions: Floats, weights: Floats, shares: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    distances, logs = np.full(weights.shape, np.inf), np.zeros(weights.shape)
    job = centres, precisions, gap_loops.LEARN, weights, shares, distances, logs

    def piece(first: int, last: int) -> tuple[Floats, Floats]:
        out = np.zeros(centres.shape), np.zeros(precisions.shape)
        _run(rows, first, last, *job, *out)
        return out

    (sums, products), *rest = over_ranges(piece, _edges(rows, weights))
    for more_sums, more_products in rest:
        sums += more_sums
        products += more_products
    columns = centres.shape[1]
    upper = products[:, :columns, :columns]
    return sums, np.where(np.tri(columns, dtype=bool), upper.mT, upper), distances, logs


def moments(
    rows: "RowsByPattern",
    centres: Floats,
    precisions: Floats,
    weights: Floats,
    shares: Floats | None,
) -> tuple[Floats, Floats]:
    mode = gap_loops.FILL if shares is None else gap_loops.FILL_AND_SPREAD
    means = np.zeros(rows.values.shape)
    squares = np.zeros((1, 1, 1) if shares is None else (1, *means.shape))
    job = centres, precisions, mode, weights, weights if shares is None else shares
    unused = np.empty((1, 1)), np.empty((1, 1))
    over_ranges(lambda a, b: _run(rows, a, b, *job, *unused, means, squares), _edges(rows, weights))
    return means, squares[0]
