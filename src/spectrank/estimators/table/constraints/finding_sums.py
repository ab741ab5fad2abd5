"""Finding the columns that add up to another or to a constant, to the rounding that they show."""

import math
from typing import NamedTuple

import numpy as np

from ....checks import Floats
from .relations import Relations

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


def found_relations(numbers: Floats, filled: Floats, scales: Floats) -> Relations | None:
    """Regress each column on the smaller ones, round the slopes, and test them on observed cells.

    `filled` is `numbers` with a model's fills, and `scales` has the columns' standard deviations.
    """
    order = np.argsort(scales, kind="stable")[np.count_nonzero(scales == 0) :]
    if not 2 <= len(order) <= _MOST_COLUMNS or len(numbers) < _FEWEST_ROWS:
        return None
    counts = np.count_nonzero(np.isnan(numbers), axis=1)
    complete = np.count_nonzero(counts == 0)
    rows = np.argsort(counts, kind="stable")[:_MOST_ROWS]
    guide = rows[:complete] if complete > 3 * len(order) + 10 else rows
    unit = scales.max()  # Squares of the raw values might overflow.
    known, table, sizes = (
        numbers[np.ix_(rows, order)],
        filled[np.ix_(guide, order)] / unit,
        scales[order] / unit,
    )
    if sizes[0] < 1e-100:
        return None
    table = (table - table.mean(axis=0)) / sizes
    gram, basis, sums = table.T @ table / len(table), list[int](), list[_Sum]()
    inverse, steps = np.empty((0, 0)), dict[int, float]()
    for at in range(len(order)):
        slopes = inverse @ gram[basis, at]
        rest, signs = gram[at, at] - slopes @ gram[basis, at], np.zeros(len(order))
        signs[basis], signs[at] = np.clip(np.rint(slopes * sizes[at] / sizes[basis]), -1, 1), -1
        if rest < _NEARLY * gram[at, at]:
            weights = signs * sizes / sizes[at]
            if weights @ gram @ weights < 2 * _NEARLY * gram[at, at] and (
                found := _confirmed(known, filled[np.ix_(rows, order)], signs, basis, steps)
            ):
                sums.append(found)
                continue
        if rest > 1e-10:
            edge = np.append(-slopes, 1)
            inverse = np.pad(inverse, (0, 1)) + np.outer(edge, edge) / rest
            basis.append(at)
    if not sums:
        return None
    all_signs, totals, tolerances = map(np.array, zip(*sums, strict=True))
    columns = order[used := all_signs.any(axis=0)]
    floors = np.where(np.nanmin(numbers[:, columns], axis=0) >= 0, 0, -np.inf)
    return Relations(columns, all_signs[:, used], totals, tolerances, scales[columns], floors)


def _confirmed(
    known: Floats, filled: Floats, signs: Floats, others: list[int], steps: dict[int, float]
) -> _Sum | None:
    """Change the `others`' signs one at a time, for as long as that brings the sum nearer to exact.

    `steps` keeps each column's rounding, once it has been needed.
    """
    for _ in range(_MOST_CHANGES):
        used = np.flatnonzero(signs)
        if (
            len(used) < 2
            or len(rows := np.flatnonzero(~np.isnan(known[:, used]).any(axis=1))) < _FEWEST_ROWS
        ):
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
        unit, sums = np.abs(values).max(), values.sum(axis=1)
        misses, terms = (sums - np.median(sums)) / unit, filled[rows][:, others] / unit
        usual = np.abs(misses) <= np.quantile(np.abs(misses), 1 - _EXCEPTIONS)
        misses, terms = (
            misses[usual] - misses[usual].mean(),
            terms[usual] - terms[usual].mean(axis=0),
        )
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
    sums, unit = terms.sum(axis=1), float(np.abs(terms).max())
    slack = _FLOAT * np.abs(terms).sum(axis=1) + 1e-15 * unit
    total, spread = (
        float(np.sort(sums)[len(sums) // 2]),
        unit * math.sqrt((terms / unit).var(axis=0).sum()),
    )
    for allowed in (0.0, steps.sum() / 2) if steps.any() else (0.0,):
        resolution = max(allowed + steps.max() / 2, float(np.median(slack)))
        # The roundest number that the rows allow, such as 0 or 100.
        roundings = (
            round(total, -k)
            for k in range(
                math.ceil(math.log10(unit)) + 2, math.floor(math.log10(resolution)) - 2, -1
            )
        )
        near = allowed / math.sqrt(len(sums)) + float(np.median(slack))
        rounded = next((x for x in roundings if abs(x - total) <= near), total)
        holds = (misses := np.abs(sums - rounded)) <= allowed + slack + np.median(slack)
        departures = np.count_nonzero(terms[holds] != np.median(terms, axis=0), axis=0).min()
        if (
            np.count_nonzero(~holds) > min(_EXCEPTIONS * len(sums), departures / 10)
            or departures < 2
        ):
            continue
        is_rounding = np.mean((misses[holds] / unit) ** 2) < np.sum((steps / unit) ** 2) / 6
        if allowed and not (is_rounding and spread > _FINE * resolution):
            continue
        nats = (holds.sum() - 1) * math.log(max(spread / resolution, 1))
        if nats > _LEAST_NATS + _NATS_PER_COLUMN * len(steps):
            return rounded, float(misses[holds].max()) + 1e-12 * unit
    return None
