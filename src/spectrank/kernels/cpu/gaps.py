"""The work on a table's gaps, shared out among threads. `kernels.gaps` describes it.

A vector's lanes hold a mixture's components or, if it has only one, the rows' patterns.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from threading import get_ident
from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ..components import GROUP, Components, Scores, Statistics, density_norms
from ..gaps import RowsByPattern, TrainingRows
from ..inverses import invert_in_lanes
from ..linalg import aligned_empty, lower_triangle, padded_width, vector_zeros
from ..threads import over_items, over_ranges, piece_count
from . import component_loops, gap_loops
from .gap_loops import FILL, FILL_AND_SPREAD, LEARN, SCORE, TILE

# Each piece keeps its own sums of products, so pieces are few, and have about four tiles of rows or
# more to pay for that.
_MOST_PIECES, _LEAST_ROWS = 32, 384
_NO_LABELS, _NO_MOMENTS = np.empty(0, np.intp), np.empty((0, 0, 0))
_EVERY_GROUP = np.empty((0, 0), bool)  # Contenders that are not kept.
_KEPT_ROOMS = 32  # A stack's members, for a few numbers of gaps. Most rooms are far under 1 MB.
_TILE_VECTORS = 1 << 15  # What a tile's rows hold under all the groups: 1 MB.


def _count_most_gaps(rows: RowsByPattern, last: int) -> int:
    """Return a bound on the gaps of a row before the `last`. It is even, so that rooms are few."""
    most: int = rows.values.shape[1] - rows.observed.item(last - 1)
    return most + most % 2


def _sorted_table(rows: RowsByPattern) -> tuple[Any, ...]:
    return rows.values, rows.patterns, rows.starts, rows.gaps, rows.order


@lru_cache(_KEPT_ROOMS)
def _room_for_singles(columns: int, most_gaps: int, thread: int) -> tuple[Any, ...]:
    """Return the last arguments of `single_rows`, for one `thread` to use again and again."""
    width = padded_width(columns)
    tiles, *vectors = vector_zeros(
        float, (3, TILE, width // GROUP), (most_gaps * (most_gaps + 1) // 2,), (3 * width,)
    )
    return tiles.reshape(3, TILE, width), *vectors, np.empty((2, GROUP + 1), np.intp)


@lru_cache(_KEPT_ROOMS)
def _room_for_groups(groups: int, columns: int, most_gaps: int, thread: int) -> tuple[Any, ...]:
    """Return the last arguments of `mixture_rows`, likewise."""
    fours = _TILE_VECTORS // (4 * groups * (columns + most_gaps**2 // 2))
    length = min(4 * max(fours, 2), TILE)
    spare = length + 3  # Rows are taken in fours.
    vectors = vector_zeros(
        float,
        (groups, spare, columns + 1),
        (groups, length, most_gaps * (most_gaps + 1) // 2),
        (2 * groups + 2, spare),
        (4 * (columns + 1),),
        (2 * columns,),
    )
    return np.empty((groups + 1, spare), np.uintp), *vectors


class _Singles:
    """A batch of single distributions, as `gap_loops` takes them.

    Attributes:
        cost: The work on a row, in multiples of `row_costs`.
        sums_shape: That of the sums of one range of rows.
    """

    cost = 1

    def __init__(self, mixtures: Components) -> None:
        self._means, self._dof = np.ascontiguousarray(mixtures.means), mixtures.degrees_of_freedom
        self._precisions, log_dets = mixtures.inverses
        self._constants = (-log_dets[:, 0] / 2).tolist()
        self._columns, self._width = self._means.shape[2], self._precisions.shape[2]
        self.sums_shape: tuple[int, ...] = self._width + 2, self._width

    def run(
        self, at: int, table: TrainingRows, first: int, last: int, mode: int,
        densities: Floats, sums: Floats, moments: Floats = _NO_MOMENTS,
    ) -> None:  # fmt: skip
        """Visit a range of rows under one mixture."""
        gap_loops.single_rows(
            first, last, *_sorted_table(table.rows),
            self._means[at, 0], self._precisions[at, 0], self._constants[at],
            self._dof, mode, table.weights, densities, sums, moments,
            *_room_for_singles(self._columns, _count_most_gaps(table.rows, last), get_ident()),
        )  # fmt: skip

    def unpack(self, sums: Floats) -> Floats:
        """Return each component's products, its sums, its mass and its count, end to end."""
        return sums.reshape(len(sums), 1, -1).take(_square_places(self._columns, self._width), 2)


class _InLanes:
    """A batch of mixtures with their components in lanes, which does as `_Singles` does."""

    def __init__(self, mixtures: Components) -> None:
        count, self._size, columns = mixtures.means.shape
        groups = -(-self._size // GROUP)
        self._columns, self._dof = columns, mixtures.degrees_of_freedom
        self.cost = 1 + groups // 2
        self.sums_shape: tuple[int, ...] = groups, (columns + 1) * (columns + 2) // 2 + 1, GROUP
        lanes, triangles = _lane_places(self._size, columns)
        self._means = np.ascontiguousarray(mixtures.means[:, lanes].mT)
        matrices = mixtures.scale_matrices.reshape(count, -1).take(triangles, 1)
        self._precisions, log_dets = invert_in_lanes(matrices, columns)
        logs = np.log(mixtures.proportions)[:, lanes]
        self._constants = np.ascontiguousarray(logs - log_dets / 2)
        self._constants.reshape(count, -1)[:, self._size :] = component_loops.IMPOSSIBLE

    def run(
        self, at: int, table: TrainingRows, first: int, last: int, mode: int,
        densities: Floats, sums: Floats, moments: Floats = _NO_MOMENTS,
    ) -> None:  # fmt: skip
        rows, groups = table.rows, self._means.shape[1]
        component_loops.mixture_rows(
            first, last, *_sorted_table(rows), rows.observed,
            self._means[at], self._precisions[at], self._constants[at], self._dof, mode,
            _NO_LABELS if table.labels is None else table.labels, table.weights, table.contenders,
            densities, sums, moments,
            *_room_for_groups(groups, self._columns, _count_most_gaps(rows, last), get_ident()),
        )  # fmt: skip

    def unpack(self, sums: Floats) -> Floats:
        return sums.reshape(len(sums), -1).take(_packed_places(self._size, self._columns), 1)


@lru_cache(4)
def _square_places(columns: int, width: int) -> Integers:
    """Return where `_Singles.unpack` finds its items."""
    i, j = np.divmod(np.arange(columns**2), columns)
    products = np.minimum(i, j) * width + np.maximum(i, j)
    return np.r_[products, width**2 + np.arange(columns), width**2 + width + np.arange(2)]


@lru_cache(16)
def _packed_places(components: int, columns: int) -> Integers:
    """Return where `_InLanes.unpack` finds its items, of shape (components, items)."""
    i, j = np.divmod(np.arange(columns**2), columns)
    high, items = np.maximum(i, j), (columns + 1) * (columns + 2) // 2 + 1
    places = np.r_[high * (high + 1) // 2 + np.minimum(i, j), items - columns - 2 : items]
    group, lane = np.divmod(np.arange(components)[:, None], GROUP)
    return (group * items + places) * GROUP + lane


@lru_cache(16)
def _lane_places(components: int, columns: int) -> tuple[Integers, Integers]:
    """Return each lane's component, and where its packed triangle lies among all their matrices."""
    groups = -(-components // GROUP)
    lanes = np.minimum(np.arange(groups * GROUP), components - 1).reshape(groups, GROUP)
    i, j = lower_triangle(columns)
    return lanes, lanes[:, None] * columns**2 + (i * columns + j)[:, None]


def _arrange(mixtures: Components) -> _Singles | _InLanes:
    if mixtures.layout is None:
        is_single = mixtures.proportions.shape[1] == 1
        mixtures.layout = _Singles(mixtures) if is_single else _InLanes(mixtures)
    layout: _Singles | _InLanes = mixtures.layout
    return layout


def _cut_rows(rows: RowsByPattern, cost: int) -> list[int]:
    """Return the edges of ranges of about equal cost."""
    if len(rows) < _LEAST_ROWS:
        return [0, len(rows)]
    if cost not in rows.plans:
        most = min(_MOST_PIECES, 1 << (len(rows) // _LEAST_ROWS >> 1).bit_length())
        pieces = min(piece_count(int(rows.costs[-1] * cost)), most)
        inner = rows.costs.searchsorted(rows.costs[-1] * np.arange(1, pieces) / pieces)
        rows.plans[cost] = sorted({0, *inner.tolist(), len(rows)})
    return rows.plans[cost]


def scores(rows: RowsByPattern, mixtures: Components, at: int) -> Scores:
    layout, (_, size, columns) = _arrange(mixtures), mixtures.means.shape
    table, unused = TrainingRows(rows, rows.ones, _EVERY_GROUP), np.empty(layout.sums_shape)
    densities, pair = np.empty(len(rows)), np.empty((2, len(rows), -(-size // GROUP) * GROUP))
    edges = _cut_rows(rows, layout.cost)
    over_ranges(lambda a, b: layout.run(at, table, a, b, SCORE, densities, unused, pair), edges)
    densities += density_norms(columns, mixtures.degrees_of_freedom)[rows.observed]
    return Scores(densities, *pair[..., :size])


def moments(
    rows: RowsByPattern, mixtures: Components, at: int, with_variance: bool, labels: Integers | None
) -> Floats:
    layout, mode = _arrange(mixtures), FILL_AND_SPREAD if with_variance else FILL
    table = TrainingRows(rows, rows.ones, _EVERY_GROUP, labels)
    found = np.zeros((1 + with_variance, *rows.values.shape))
    densities, unused = np.empty(len(rows)), np.empty(layout.sums_shape)
    edges = _cut_rows(rows, layout.cost)
    over_ranges(lambda a, b: layout.run(at, table, a, b, mode, densities, unused, found), edges)
    return found


def statistics(mixtures: Components, tables: Sequence[TrainingRows]) -> Statistics:
    layout, columns = _arrange(mixtures), mixtures.means.shape[2]
    edges = [_cut_rows(table.rows, layout.cost) for table in tables]
    jobs = [(at, *ends) for at, own in enumerate(edges) for ends in pairwise(own)]
    sums = aligned_empty(len(jobs), math.prod(layout.sums_shape), float)
    sums = sums.reshape(-1, *layout.sums_shape)
    sums.fill(0)
    densities = np.zeros((len(tables), max(own[-1] for own in edges)))

    def learn(job: int) -> None:
        at, first, last = jobs[job]
        layout.run(at, tables[at], first, last, LEARN, densities[at], sums[job])

    if piece_count(int(tables[0].rows.costs[-1]) * layout.cost * len(tables)) > 1:
        over_items(learn, range(len(jobs)))
    else:
        for job in range(len(jobs)):
            learn(job)
    if len(jobs) > len(tables):
        firsts = list(accumulate((len(own) - 1 for own in edges), initial=0))
        sums = np.array([sums[a:b].sum(axis=0) for a, b in pairwise(firsts)])
    items = layout.unpack(sums)
    products = items[..., : columns**2].reshape(*items.shape[:2], columns, columns)
    moves = items[..., columns**2 : -2]
    dof = mixtures.degrees_of_freedom
    total = densities.sum() + sum(x.rows.sum_norms(dof) for x in tables if x.labels is None)
    return Statistics(items[..., -1], items[..., -2], moves, products, float(total))
