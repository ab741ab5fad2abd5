"""Finding the columns that add up or multiply to another, or to a constant, within rounding."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers
from .products import Products
from .scale_ends import ScaleEnds
from .sums import Sums

_MOST_ROWS, _MOST_COLUMNS = 1000, 300
_NEARLY = 0.1  # Of a column's variance: what its regression may leave, since the fills are rough.
_HIGHEST_POWER = 3  # That of a length in a volume.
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


def find_equations(
    values: Floats, scales: Floats, fill: Callable[[Integers], Floats]
) -> tuple[Sums | None, Products | None]:
    """Regress each column on the smaller ones, round the slopes, and test them on observed cells.

    The same search of the positive columns' logarithms finds the products. `scales` has the
    columns' standard deviations, and `fill` gives a model's fills of some rows.
    """
    if not 2 <= np.count_nonzero(scales) <= _MOST_COLUMNS or len(values) < _FEWEST_ROWS:
        return None, None
    if scales[scales > 0].min() / scales.max() < 1e-100:
        return None, None
    rows = np.argsort(np.count_nonzero(np.isnan(values), axis=1), kind="stable")[:_MOST_ROWS]
    filled = fill(rows)
    sums = _find_on_scale(values, rows, filled, scales, in_logs=False)
    least = np.fmin.reduce(values, axis=0)
    is_positive = (least > 0) & (scales > 0)
    filled = np.where(is_positive, np.maximum(filled, least / 2), 1)
    logs = _find_on_scale(values, rows, filled, np.log(filled).std(axis=0), in_logs=True)
    if logs is None:
        return sums, None
    if sums is None:
        return None, Products(logs)
    # Equal columns are a sum and a ratio, and over a narrow range the two are alike.
    summed, multiplied = sums.mark_columns(len(scales)), logs.mark_columns(len(scales))
    is_new = (multiplied[:, None] != summed).any(axis=2).all(axis=1)
    logs = replace(
        logs,
        signs=logs.signs[is_new],
        totals=logs.totals[is_new],
        tolerances=logs.tolerances[is_new],
    )
    is_shared = (multiplied[is_new].any(axis=0) & summed.any(axis=0)).any()
    return sums, Products(logs, sums if is_shared else None) if is_new.any() else None


def _find_on_scale(
    values: Floats, rows: Integers, filled: Floats, scales: Floats, in_logs: bool
) -> Sums | None:
    """Return the sums that some `rows` show among the columns with `scales`, or their logs."""
    order = np.argsort(scales, kind="stable")[np.count_nonzero(scales == 0) :]
    if len(order) < 2:
        return None
    if not (
        sums := _search(
            _Terms(values[np.ix_(rows, order)], filled[:, order], in_logs), scales[order]
        )
    ):
        return None
    signs, totals, tolerances = map(np.array, zip(*sums, strict=True))
    is_whole = np.nansum(values[:, order] % 1, axis=0) == 0
    used = np.flatnonzero(signs.any(axis=0))
    if in_logs:  # The columns are rounded in turn, and a whole number could make up for none.
        used = used[np.argsort(~is_whole[used], kind="stable")]
    columns = order[used]
    floors, ceilings = np.repeat([[-np.inf], [np.inf]], len(used), axis=1)
    if not in_logs:
        floors, ceilings = ScaleEnds.find(values[:, columns]).ends
        floors = np.maximum(
            floors, np.where(np.nanmin(values[:, columns], axis=0) >= 0, 0, -np.inf)
        )
    return Sums(
        columns,
        signs[:, used],
        totals,
        tolerances,
        scales[columns],
        floors,
        ceilings,
        is_whole[used],
    )


class _Terms:
    """Some rows' `known` values and their `filled` ones, as they are or else `in_logs`."""

    def __init__(self, known: Floats, filled: Floats, in_logs: bool) -> None:
        self._recorded = known
        self._steps: dict[int, float] = {}
        self.in_logs = in_logs
        self.known = np.log(known) if in_logs else known
        self.filled = np.log(filled) if in_logs else filled
        self.highest_power = _HIGHEST_POWER if in_logs else 1

    def steps(self, rows: Integers, columns: Integers) -> Floats:
        """Return the width of the range that each of some known values was rounded from."""
        for at in set(columns.tolist()) - self._steps.keys():
            self._steps[at] = _step(self._recorded[:, at])
        steps = np.tile([self._steps[at] for at in columns.tolist()], (len(rows), 1))
        if not self.in_logs:
            return steps
        values = self._recorded[np.ix_(rows, columns)]
        return steps / np.maximum(values - steps / 2, values / 2) + _FLOAT


def _search(terms: _Terms, scales: Floats) -> list[_Sum]:
    """Return the sums among columns of ascending `scales`. Each is a total of earlier ones."""
    is_complete = ~np.isnan(terms.known).any(axis=1)
    table = terms.filled[is_complete] if is_complete.sum() > 3 * len(scales) + 10 else terms.filled
    table = table / scales.max()  # Squares of the raw values might overflow.
    sizes = scales / scales.max()
    table = (table - table.mean(axis=0)) / sizes
    gram = table.T @ table / len(table)
    sums: list[_Sum] = []
    basis: list[int] = []  # The columns that no earlier ones determine.
    inverse = np.empty((0, 0))  # Of their Gram matrix.
    highest = terms.highest_power
    for at in range(len(scales)):
        slopes = inverse @ gram[basis, at]
        rest = gram[at, at] - slopes @ gram[basis, at]
        signs = np.zeros(len(scales))
        signs[basis] = np.clip(np.rint(slopes * sizes[at] / sizes[basis]), -highest, highest)
        signs[at] = -1
        weights = signs * sizes / sizes[at]
        nearly = _NEARLY * gram[at, at]
        is_near = rest < nearly and weights @ gram @ weights < 2 * nearly
        if is_near and (found := _confirm(terms, signs, basis)):
            sums.append(found)
        elif rest > 1e-10:
            edge = np.append(-slopes, 1)
            inverse = np.pad(inverse, (0, 1)) + np.outer(edge, edge) / rest
            basis.append(at)
    return sums


def _confirm(terms: _Terms, signs: Floats, others: list[int]) -> _Sum | None:
    """Change the `others`' signs one at a time, for as long as the sum gets nearer to exact."""
    known = terms.known
    for _ in range(_MOST_CHANGES):
        used = np.flatnonzero(signs)
        rows = np.flatnonzero(~np.isnan(known[:, used]).any(axis=1))
        if len(used) < 2 or len(rows) < _FEWEST_ROWS:
            return None
        steps = terms.steps(rows, used) * np.abs(signs[used])
        values = known[np.ix_(rows, used)] * signs[used]
        if (found := _total(values, steps, terms.in_logs)) is not None:
            if (idle := _idle_term(values, *found)) is not None:
                signs = np.where(np.arange(len(signs)) == used[idle], 0, signs)
                continue
            if not _beats_the_means(values, found[0], known[:, used] * signs[used]):
                return None
            side = 1 if 2 * np.count_nonzero(signs > 0) >= len(used) else -1
            return _Sum(side * signs, side * found[0] + 0.0, found[1])
        unit = np.abs(values).max()
        sums = values.sum(axis=1)
        misses = (sums - np.median(sums)) / unit
        usual = np.abs(misses) <= np.quantile(np.abs(misses), 1 - _EXCEPTIONS)
        misses = misses[usual] - misses[usual].mean()
        extras = terms.filled[np.ix_(rows[usual], others)] / unit
        extras -= extras.mean(axis=0)
        products = misses @ extras
        changes = -np.sign(products)
        is_allowed = np.abs(signs[others] + changes) <= terms.highest_power
        gains = (2 * np.abs(products) - np.sum(extras**2, axis=0)) * is_allowed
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


def _allowances(steps: Floats, in_logs: bool) -> Iterator[Floats]:
    """Yield the steps of the columns whose rounding may be in a sum: none, then one, then all.

    A small count is no rounded value, and its step would swamp a product's others.
    """
    yield 0 * steps
    if in_logs:
        yield from steps * np.eye(steps.shape[1])[np.argsort(steps.mean(axis=0)), None]
    if steps.any():
        yield steps


def _roundings(total: float, unit: float, resolution: float, in_logs: bool) -> Iterator[float]:
    """Yield ever less round numbers near a total, or the logs of such."""
    if in_logs:
        return (
            math.log(float(f"{math.exp(min(abs(total), 700) * np.sign(total)):.{k}e}"))
            for k in range(12)
        )
    places = range(math.ceil(math.log10(unit)) + 2, math.floor(math.log10(resolution)) - 2, -1)
    return (round(total, -k) for k in places)


def _total(terms: Floats, steps: Floats, in_logs: bool) -> tuple[float, float] | None:
    """Return what the rows of `terms` add up to and their greatest miss, if that is no accident."""
    sums = terms.sum(axis=1)
    unit = float(np.abs(terms).max())
    slack = _FLOAT * (np.abs(terms) + in_logs).sum(axis=1) + 1e-15 * unit
    usual_slack = float(np.median(slack))
    total = float(np.sort(sums)[len(sums) // 2])
    spread = unit * math.sqrt((terms / unit).var(axis=0).sum())
    departs = terms != np.median(terms, axis=0)
    for rounded_steps in _allowances(steps, in_logs):
        allowed = rounded_steps.sum(axis=1) / 2
        usual = float(np.median(allowed))
        grid = (
            rounded_steps if in_logs else steps
        )  # Sums of round numbers coincide, and logs do not.
        resolution = max(usual + float(np.median(grid.max(axis=1))) / 2, usual_slack)
        # The roundest number that the rows allow, such as 0 or 100.
        near = usual / math.sqrt(len(sums)) * (1 + 2 * in_logs) + usual_slack
        roundings = _roundings(total, unit, resolution, in_logs)
        rounded = next((x for x in roundings if abs(x - total) <= near), total)
        misses = np.abs(sums - rounded)
        holds = misses <= allowed + slack + usual_slack
        departures = np.count_nonzero(departs[holds], axis=0).min()
        exceptions = np.count_nonzero(~holds)
        if departures < 2 or exceptions > min(_EXCEPTIONS * len(sums), departures / 10):
            continue
        rounding = np.sum((rounded_steps[holds] / unit) ** 2) / 6
        is_rounding = np.sum((misses[holds] / unit) ** 2) < rounding
        if usual and not (is_rounding and spread > _FINE * resolution):
            continue
        rows = len(np.unique(terms[holds], axis=0)) if in_logs else holds.sum()
        nats = (rows - 1) * math.log(max(spread / resolution, 1))
        if nats > (_LEAST_NATS + _NATS_PER_COLUMN * steps.shape[1]) * (1 + in_logs):
            return rounded, float(misses[holds].max()) + 1e-12 * unit
    return None
