"""Finding the columns that add up to another or to a constant, to the rounding that they show."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers
from .scale_ends import ScaleEnds
from .sums import Sums

_MOST_ROWS, _MOST_COLUMNS = 1000, 300
_NEARLY = 0.1  # Of a column's variance: what its regression may leave, since the fills are rough.
_MOST_CHANGES = 12  # To the signs that a regression suggests.
_EXCEPTIONS = 0.02  # Of the rows, which may be mistyped.
_FLOAT = 2e-7  # Of a value: what single precision loses.
_FEWEST_ROWS, _LEAST_NATS, _NATS_PER_COLUMN = 4, 5.0, 1.1  # A column may have any of three signs.
_IDLE = 2.0  # Times the misses' variance. A term that does not belong adds all its own to that.
_FINE = 5.0  # Sums that hold only to rounding must vary by this many times that.


class _Sum(NamedTuple):
    """The columns' signs, the total that they come to, and how far rows were seen to miss it."""

    signs: Floats
    total: float
    tolerance: float


def find_sums(values: Floats, scales: Floats, fill: Callable[[Integers], Floats]) -> Sums | None:
    """Regress each column on the smaller ones, round the slopes, and test them on observed cells.

    `scales` has the columns' standard deviations, and `fill` gives a model's fills of some rows.
    """
    order = np.argsort(scales, kind="stable")[np.count_nonzero(scales == 0) :]
    if not 2 <= len(order) <= _MOST_COLUMNS or len(values) < _FEWEST_ROWS:
        return None
    if scales[order[0]] / scales.max() < 1e-100:
        return None
    rows = np.argsort(np.count_nonzero(np.isnan(values), axis=1), kind="stable")[:_MOST_ROWS]
    sums = _search(values[np.ix_(rows, order)], fill(rows)[:, order], scales[order])
    if not sums:
        return None
    signs, totals, tolerances = map(np.array, zip(*sums, strict=True))
    used = signs.any(axis=0)
    columns = order[used]
    floors, ceilings = ScaleEnds.find(values[:, columns]).ends
    floors = np.maximum(floors, np.where(np.nanmin(values[:, columns], axis=0) >= 0, 0, -np.inf))
    is_whole = np.nansum(values[:, columns] % 1, axis=0) == 0
    return Sums(
        columns, signs[:, used], totals, tolerances, scales[columns], floors, ceilings, is_whole
    )


def _search(known: Floats, filled: Floats, scales: Floats) -> list[_Sum]:
    """Return the sums among columns of ascending `scales`. Each is a total of earlier ones."""
    is_complete = ~np.isnan(known).any(axis=1)
    table = filled[is_complete] if is_complete.sum() > 3 * len(scales) + 10 else filled
    table = table / scales.max()  # Squares of the raw values might overflow.
    sizes = scales / scales.max()
    table = (table - table.mean(axis=0)) / sizes
    gram = table.T @ table / len(table)
    sums: list[_Sum] = []
    basis: list[int] = []  # The columns that no earlier ones determine.
    inverse = np.empty((0, 0))  # Of their Gram matrix.
    steps: dict[int, float] = {}
    for at in range(len(scales)):
        slopes = inverse @ gram[basis, at]
        rest = gram[at, at] - slopes @ gram[basis, at]
        signs = np.zeros(len(scales))
        signs[basis] = np.clip(np.rint(slopes * sizes[at] / sizes[basis]), -1, 1)
        signs[at] = -1
        weights = signs * sizes / sizes[at]
        nearly = _NEARLY * gram[at, at]
        is_near = rest < nearly and weights @ gram @ weights < 2 * nearly
        if is_near and (found := _confirm(known, filled, signs, basis, steps)):
            sums.append(found)
        elif rest > 1e-10:
            edge = np.append(-slopes, 1)
            inverse = np.pad(inverse, (0, 1)) + np.outer(edge, edge) / rest
            basis.append(at)
    return sums


def _confirm(
    known: Floats, filled: Floats, signs: Floats, others: list[int], steps: dict[int, float]
) -> _Sum | None:
    """Change the `others`' signs one at a time, for as long as that brings the sum nearer to exact.

    `steps` keeps each column's rounding, once it has been needed.
    """
    for _ in range(_MOST_CHANGES):
        used = np.flatnonzero(signs)
        rows = np.flatnonzero(~np.isnan(known[:, used]).any(axis=1))
        if len(used) < 2 or len(rows) < _FEWEST_ROWS:
            return None
        steps |= {at: _step(known[:, at]) for at in used.tolist() if at not in steps}
        values = known[np.ix_(rows, used)] * signs[used]
        if (found := _total(values, np.array([steps[at] for at in used.tolist()]))) is not None:
            if (idle := _idle_term(values, *found)) is not None:
                signs = np.where(np.arange(len(signs)) == used[idle], 0, signs)
                continue
            if not _beats_the_means(values, found[0], known[:, used]):
                return None
            side = 1 if 2 * np.count_nonzero(signs > 0) >= len(used) else -1
            return _Sum(side * signs, side * found[0] + 0.0, found[1])
        unit = np.abs(values).max()
        sums = values.sum(axis=1)
        misses = (sums - np.median(sums)) / unit
        usual = np.abs(misses) <= np.quantile(np.abs(misses), 1 - _EXCEPTIONS)
        misses = misses[usual] - misses[usual].mean()
        terms = filled[np.ix_(rows[usual], others)] / unit
        terms -= terms.mean(axis=0)
        products = misses @ terms
        changes = -np.sign(products)
        gains = (2 * np.abs(products) - np.sum(terms**2, axis=0)) * (signs[others] != changes)
        if gains.max() <= 0.1 * misses @ misses:
            return None
        signs = signs.copy()
        signs[others[gains.argmax()]] += changes[gains.argmax()]
    return None


def _idle_term(terms: Floats, total: float, tolerance: float) -> int | None:
    """Return the smallest term if it lies within the rounding, where it is no evidence of a sum."""
    unit = np.abs(terms).max()
    misses = (terms.sum(axis=1) - total) / unit
    holds = np.abs(misses) <= tolerance / unit
    variances = np.var(terms[holds] / unit, axis=0)
    return int(variances.argmin()) if variances.min() < _IDLE * misses[holds].var() else None


def _beats_the_means(terms: Floats, total: float, columns: Floats) -> bool:
    """Say whether the sum fills each of its `columns` better than that column's mean does.

    Each cell is held out in turn, in the rows that break the sum too. Its error is its row's miss.
    """
    unit = np.abs(terms).max()
    misses = (terms.sum(axis=1) - total) / unit
    return bool(np.mean(misses**2) < np.nanvar(columns / unit, axis=0).min())


def _step(values: Floats) -> float:
    """Return the power of ten that a column is rounded to, or 0 if it shows none."""
    values = values[~np.isnan(values)]
    first = math.floor(math.log10(np.abs(values).max() or 1))
    for exponent in range(first, max(first - 6, -300), -1):
        multiples = values / 10.0**exponent
        if np.mean(np.abs(multiples - np.rint(multiples)) <= _FLOAT * np.abs(multiples)) > 0.95:
            return float(10.0**exponent)
    return 0.0


def _total(terms: Floats, steps: Floats) -> tuple[float, float] | None:
    """Return what the rows of `terms` add up to and their greatest miss, if that is no accident."""
    sums = terms.sum(axis=1)
    unit = float(np.abs(terms).max())
    slack = _FLOAT * np.abs(terms).sum(axis=1) + 1e-15 * unit
    total = float(np.sort(sums)[len(sums) // 2])
    spread = unit * math.sqrt((terms / unit).var(axis=0).sum())
    for allowed in (0.0, steps.sum() / 2) if steps.any() else (0.0,):
        resolution = max(allowed + steps.max() / 2, float(np.median(slack)))
        # The roundest number that the rows allow, such as 0 or 100.
        places = range(math.ceil(math.log10(unit)) + 2, math.floor(math.log10(resolution)) - 2, -1)
        roundings = (round(total, -k) for k in places)
        near = allowed / math.sqrt(len(sums)) + float(np.median(slack))
        rounded = next((x for x in roundings if abs(x - total) <= near), total)
        misses = np.abs(sums - rounded)
        holds = misses <= allowed + slack + np.median(slack)
        departures = np.count_nonzero(terms[holds] != np.median(terms, axis=0), axis=0).min()
        exceptions = np.count_nonzero(~holds)
        if departures < 2 or exceptions > min(_EXCEPTIONS * len(sums), departures / 10):
            continue
        is_rounding = np.mean((misses[holds] / unit) ** 2) < np.sum((steps / unit) ** 2) / 6
        if allowed and not (is_rounding and spread > _FINE * resolution):
            continue
        nats = (holds.sum() - 1) * math.log(max(spread / resolution, 1))
        if nats > _LEAST_NATS + _NATS_PER_COLUMN * len(steps):
            return rounded, float(misses[holds].max()) + 1e-12 * unit
    return None
