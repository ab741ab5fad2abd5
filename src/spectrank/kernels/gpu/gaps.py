"""The work on a table's gaps, on a card. The functions are those of `cpu.gaps`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ..arrays import contiguous, namespace, on_host, to_device_of
from ..linalg import row_dots
from .launch import RESIDENT_WARPS, Variant, launch

if TYPE_CHECKING:
    from ..gaps import RowsByPattern

_NONE, _COVARIANCES, _VARIANCES = range(3)
_ROOM_ITEMS = 1 << 25


class _Conditioned(NamedTuple):
    """The rows that have a weight in one component. Only `chosen` is on the host."""

    component: int
    chosen: Integers
    weights: Floats
    deviations: Floats
    """From the centre, with the gaps filled."""
    pulls: Floats
    logs: Floats
    spread: Floats

    def write_scores(self, distances: Floats, logs: Floats) -> None:
        squares = on_host(row_dots(self.deviations, self.pulls))
        distances[self.component, self.chosen] = np.maximum(squares, 0)
        logs[self.component, self.chosen] = on_host(self.logs)


def _conditioned(
    rows: "RowsByPattern",
    centres: Floats,
    precisions: Floats,
    weights: Floats,
    shares: Floats,
    wanted: int,
) -> Iterator[_Conditioned]:
    xp, columns = namespace(rows.values), centres.shape[1]
    for k in np.flatnonzero(weights.any(axis=1)).tolist():
        chosen = np.flatnonzero(weights[k] > 0)
        at, centre = to_device_of(rows.values, chosen), to_device_of(rows.values, centres[k])
        precision = contiguous(to_device_of(at, precisions[k, :columns, :columns]))
        tile = contiguous(rows.values[at] - centre)
        np.copyto(tile, 0.0, where=np.isnan(tile))
        pulls, logs = contiguous(tile @ precision), xp.empty(len(at))
        spread = xp.zeros(((0, columns, len(at))[wanted], columns))
        most = columns - int(rows.observed[chosen[-1]])
        room_width = most * (most + 5) // 2 + 1
        tasks = max(min(len(at), RESIDENT_WARPS, _ROOM_ITEMS // room_width), 1)
        table = len(at), at, rows.patterns, rows.starts, rows.gaps, precision, columns, pulls
        work = (
            wanted,
            to_device_of(at, shares[k, chosen]),
            xp.empty((tasks, room_width)),
            room_width,
        )
        launch(Variant("condition"), tasks, *table, *work, tile, logs, spread)
        own = to_device_of(at, weights[k, chosen, None])
        yield _Conditioned(k, chosen, own, tile, pulls, logs, spread)


def scores(
    rows: "RowsByPattern", centres: Floats, precisions: Floats, wanted: Floats
) -> tuple[Floats, Floats]:
    distances, logs = np.full(wanted.shape, np.inf), np.zeros(wanted.shape)
    for part in _conditioned(rows, centres, precisions, wanted, wanted, _NONE):
        part.write_scores(distances, logs)
    return distances, logs


def statistics(
    rows: "RowsByPattern", centres: Floats, precisions: Floats, weights: Floats, shares: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    distances, logs = np.full(weights.shape, np.inf), np.zeros(weights.shape)
    sums, products = np.zeros(centres.shape), np.zeros((*centres.shape, centres.shape[1]))
    for part in _conditioned(rows, centres, precisions, weights, shares, _COVARIANCES):
        part.write_scores(distances, logs)
        heavy = part.weights * part.deviations
        upper = np.triu(on_host(heavy.T @ part.deviations + part.spread))
        sums[part.component] = on_host(heavy.sum(axis=0))
        products[part.component] = upper + np.triu(upper, 1).T
    return sums, products, distances, logs


def moments(
    rows: "RowsByPattern",
    centres: Floats,
    precisions: Floats,
    weights: Floats,
    shares: Floats | None,
) -> tuple[Floats, Floats]:
    means = np.zeros_like(rows.values)
    squares = np.zeros((1, 1)) if shares is None else np.zeros_like(means)
    spread = (weights, _NONE) if shares is None else (shares, _VARIANCES)
    for part in _conditioned(rows, centres, precisions, weights, *spread):
        filled = part.deviations + to_device_of(means, centres[part.component])
        means[part.chosen] += part.weights * filled
        if shares is not None:
            squares[part.chosen] += part.weights * filled**2 + part.spread
    return on_host(means), on_host(squares)
