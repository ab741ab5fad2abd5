"""The work on a table's gaps, on a GPU. The functions are those of `cpu.gaps`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ..arrays import contiguous, namespace, on_host, to_device_of
from ..gaps import RowsByPattern
from ..linalg import row_dots
from .launch import RESIDENT_WARPS, Variant, launch

_NONE, _COVARIANCES, _VARIANCES = range(3)
_ROOM_ITEMS = 1 << 25  # The scratch for all tasks' systems is kept to 256 MiB, by running fewer.


class _Conditioned(NamedTuple):
    """The rows that have a weight in one component. Only `chosen` is on the host."""

    component: int
    chosen: Integers
    weights: Floats
    deviations: Floats
    """These are the rows less the component's mean, with the gaps filled."""
    slopes: Floats
    """These are the deviations, with zeros at the gaps, times the precision matrix."""
    log_dets: Floats
    spread: Floats

    def write_scores(self, distances: Floats, log_dets: Floats) -> None:
        squares = on_host(row_dots(self.deviations, self.slopes))
        distances[self.component, self.chosen] = np.maximum(squares, 0)
        log_dets[self.component, self.chosen] = on_host(self.log_dets)


def _conditioned(
    rows: RowsByPattern, means: Floats, precisions: Floats, weights: Floats, resp: Floats, mode: int
) -> Iterator[_Conditioned]:
    """Yield, for each component, the rows that have weight in it, with their gaps filled."""
    xp, columns = namespace(rows.values), means.shape[1]
    for k in np.flatnonzero(weights.any(axis=1)).tolist():
        chosen = np.flatnonzero(weights[k] > 0)
        at, mean = to_device_of(rows.values, chosen), to_device_of(rows.values, means[k])
        precision = contiguous(to_device_of(at, precisions[k, :columns, :columns]))
        tile = contiguous(rows.values[at] - mean)
        np.copyto(tile, 0.0, where=np.isnan(tile))
        slopes, log_dets = contiguous(tile @ precision), xp.empty(len(at))
        spread = xp.zeros(((0, columns, len(at))[mode], columns))
        most = columns - int(rows.observed[chosen[-1]])
        room_width = most * (most + 5) // 2 + 1
        tasks = max(min(len(at), RESIDENT_WARPS, _ROOM_ITEMS // room_width), 1)
        table = len(at), at, rows.patterns, rows.starts, rows.gaps, precision, columns, slopes
        work = mode, to_device_of(at, resp[k, chosen]), xp.empty((tasks, room_width)), room_width
        launch(Variant("condition"), tasks, *table, *work, tile, log_dets, spread)
        own = to_device_of(at, weights[k, chosen, None])
        yield _Conditioned(k, chosen, own, tile, slopes, log_dets, spread)


def scores(
    rows: RowsByPattern, means: Floats, precisions: Floats, wanted: Floats
) -> tuple[Floats, Floats]:
    distances, log_dets = np.full(wanted.shape, np.inf), np.zeros(wanted.shape)
    for part in _conditioned(rows, means, precisions, wanted, wanted, _NONE):
        part.write_scores(distances, log_dets)
    return distances, log_dets


def statistics(
    rows: RowsByPattern, means: Floats, precisions: Floats, weights: Floats, resp: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    distances, log_dets = np.full(weights.shape, np.inf), np.zeros(weights.shape)
    sums, products = np.zeros(means.shape), np.zeros((*means.shape, means.shape[1]))
    for part in _conditioned(rows, means, precisions, weights, resp, _COVARIANCES):
        part.write_scores(distances, log_dets)
        heavy = part.weights * part.deviations
        upper = np.triu(on_host(heavy.T @ part.deviations + part.spread))
        sums[part.component] = on_host(heavy.sum(axis=0))
        products[part.component] = upper + np.triu(upper, 1).T
    return sums, products, distances, log_dets


def moments(
    rows: RowsByPattern, means: Floats, precisions: Floats, resp: Floats, scaled_resp: Floats | None
) -> tuple[Floats, Floats]:
    fills = np.zeros_like(rows.values)
    squares = np.zeros((1, 1)) if scaled_resp is None else np.zeros_like(fills)
    spread = (resp, _NONE) if scaled_resp is None else (scaled_resp, _VARIANCES)
    for part in _conditioned(rows, means, precisions, resp, *spread):
        filled = part.deviations + to_device_of(fills, means[part.component])
        fills[part.chosen] += part.weights * filled
        if scaled_resp is not None:
            squares[part.chosen] += part.weights * filled**2 + part.spread
    return on_host(fills), on_host(squares)
