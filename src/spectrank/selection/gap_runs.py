"""Holding out runs of a series' cells, shaped like its real gaps."""

from typing import Any

import numpy as np

from ..checks import Floats, Integers, Mask
from ..solvers.series.interpolation import neighbours
from ..tables.time.timeline import Timeline

_SHARE, _MOST_COPIES = 0.1, 60  # Of the observed cells; and of the real gaps, to reach that.
_MOST_FOLDS, _FOLDS_IF_TINY, _TINY = 5, 10, 60
_USUAL_RUN = 6  # With no real gap to copy, a mixture of cells, runs and rows stands in.
_LONGER = 2.0  # Times the mean length that the runs of scattered gaps would have.
_PANEL = 8  # With so many columns, a gap at the end of one is copied to others.


def held_out_runs(timeline: Timeline, seen: Mask, gaps: Mask, wanted: int, seed: int) -> list[Mask]:
    """Return `series_folds` of a table's `seen` cells, in the shape of its `gaps`."""
    packed = timeline.packed()  # Copies of the gaps would be wasted on absent rows.
    grids = packed.gridded(seen, False), packed.gridded(gaps, False)
    folds = series_folds(*grids, packed.ages, wanted, seed)
    return [packed.tabled(fold, np.zeros(seen.shape, bool)) for fold in folds]


def panel_folds(table: Floats, wanted: int, seed: int) -> list[Mask]:
    """Return `series_folds` of a table if its gaps lie in runs of time, and else none.

    Time runs along the side on which neighbours are more alike, if they clearly are.
    """
    gaps = np.isnan(table)
    if not gaps.any() or gaps.all(axis=0).any() or gaps.all(axis=1).any() or min(table.shape) < 3:
        return []
    rest = table - np.nanmean(table, axis=0)
    rest = np.nan_to_num(rest - np.nanmean(rest, axis=1, keepdims=True))
    rest /= np.abs(rest).max() or 1
    down, across = (np.mean(np.diff(rest, axis=axis) ** 2) for axis in (0, 1))
    if not min(down, across) < np.mean(rest**2):  # Unrelated neighbours would give twice that.
        return []
    turn: Any = np.asarray if down < across else np.transpose
    gaps = turn(gaps)
    runs = np.count_nonzero(np.diff(gaps, axis=0, prepend=False) & gaps)
    if gaps.sum() * (1 - gaps.mean()) < _LONGER * runs:
        return []
    return list(map(turn, series_folds(~gaps, gaps, np.arange(len(gaps)), wanted, seed)))


def series_folds(seen: Mask, gaps: Mask, ages: Integers, wanted: int, seed: int) -> list[Mask]:
    """Return sets of the `seen` cells to hide, until they hold `wanted` between them.

    The real `gaps` are moved in time. Those at an end of a series are also copied to other ends.
    """
    rng, folds, count = np.random.default_rng(seed), list[Mask](), int(seen.sum())
    back, on = neighbours(np.where(seen, 0, np.nan), ages)
    is_end = gaps & (np.isinf(back) != np.isinf(on))
    end_share = is_end.sum() / max(gaps.sum(), 1)
    patterns = gaps & ~is_end if (gaps & ~is_end).any() else gaps
    patterns = patterns if patterns.any() else _usual_gaps(seen.shape, rng)
    used = np.zeros(seen.shape, bool)
    for _ in range(_FOLDS_IF_TINY if count <= _TINY else _MOST_FOLDS):
        hidden = _at_ends(seen, is_end, ages, end_share * _SHARE * count, rng)
        for _ in range(_MOST_COPIES):
            if (room := _SHARE * count - hidden.sum()) < 0.2 * _SHARE * count:
                break
            hidden |= _moved(patterns, seen & ~hidden, used, room, rng)
        hidden &= (seen & ~hidden).sum(axis=0) >= 2  # A column needs two values for its scale.
        if hidden.any():
            folds.append(hidden)
            used |= hidden
        if sum(map(np.count_nonzero, folds)) >= wanted:
            break
    return folds


def _usual_gaps(shape: tuple[int, ...], rng: np.random.Generator) -> Mask:
    length = min(_USUAL_RUN, 1 + shape[0] // 30)
    runs = (rng.random((shape[0] // length + 1, width)) < 0.04 for width in (shape[1], 1))
    by_column, whole = (np.repeat(each, length, axis=0)[: shape[0]] for each in runs)
    cells = rng.random(shape) < 0.04
    cells[shape[0] // 2, 0] = True
    return cells | by_column | whole


def _moved(gaps: Mask, free: Mask, used: Mask, room: float, rng: np.random.Generator) -> Mask:
    """Return about `room` of the `free` cells, in whole runs, and first those not `used`."""
    moved, width = np.roll(gaps, rng.integers(len(gaps)), axis=0), gaps.shape[1]
    times = np.arange(len(moved))[:, None]
    starts = np.maximum.accumulate(np.where(moved, 0, times + 1))
    # Runs that begin together far more often than by chance are one outage.
    begins = (moved & (starts == times)).sum(axis=1, keepdims=True)
    is_outage = (begins >= max(2, 0.75 * width)) | (begins > 3 + 4 * begins.mean())
    is_joint = np.take(is_outage, np.minimum(starts, len(moved) - 1))
    cells = moved & free
    runs = np.unique(
        (starts * (width + 1) + np.where(is_joint, width, np.arange(width)))[cells],
        return_inverse=True,
    )[1]
    sizes = np.bincount(runs)
    order = np.argsort(
        rng.random(len(sizes)) + np.bincount(runs, used[cells]) / np.maximum(sizes, 1)
    )
    is_kept = np.zeros(len(sizes), bool)
    is_kept[order] = np.cumsum(sizes[order]) - sizes[order] < room
    cells[cells] = is_kept[runs]
    # No one long run may take most of a column.
    return cells & (np.cumsum(cells, axis=0) <= max(0.3 * len(gaps), 1))


def _at_ends(
    seen: Mask, is_end: Mask, ages: Integers, room: float, rng: np.random.Generator
) -> Mask:
    """Return about `room` cells at the series' ends, in runs like those in `is_end`."""
    hidden, edges = np.zeros(seen.shape, bool), np.append(np.flatnonzero(ages == 0), len(ages))
    times, cols = np.nonzero(is_end)
    most = len(times) if len(edges) > _PANEL else min(len(times), _MOST_COPIES)
    for at in rng.integers(max(len(times), 1), size=most).tolist():
        series = edges.searchsorted(times[at], "right") - 1
        own = slice(edges[series], edges[series + 1])
        is_late = seen[edges[series] : times[at], cols[at]].any()
        present = np.flatnonzero(seen[own, cols[at]])
        length = len(ages[own]) - 1 - present[-1] if is_late else present[0]
        if length > room - hidden.sum() and (hidden.any() or length > 3 * room):
            break
        series = rng.integers(len(edges) - 1)
        column = rng.integers(seen.shape[1]) if seen.shape[1] >= _PANEL else cols[at]
        present = edges[series] + np.flatnonzero(seen[edges[series] : edges[series + 1], column])
        length = min(length, len(present) // 2)
        hidden[present[len(present) - length :] if is_late else present[:length], column] = True
    return hidden
