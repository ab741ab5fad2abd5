"""What accounts for values that a model found extreme: a subgroup, a cluster or an event in time.

An outlier is what nothing explains. Errors strike here and there, in every column alike.
"""

import numpy as np
from scipy.special import bdtrc

from ..checks import Floats, Integers, Mask
from ..tables.subgroups import in_subgroup
from .suspects import LEAST_RATIO

_USUAL_RATE = 0.01  # Of errors. A column may have so many though the others have none.
_LARGE_SHARE = 0.1  # A model that misses so much of one column is wrong, whatever the values are.
_CHANCE = 0.001  # That errors pile up in some column, or that a slip is taken for other values.
_CHANCE_OF_RUN = 0.05  # That errors fall next to each other in time.
_ALIKE = 3.0  # The ratio of the quartiles of a cluster's distances from the column's centre.
_MOST_CELLS = 1 << 22  # Of the table, in which a subgroup is looked for.


def explained(numbers: Floats, codes: Integers, marks: Mask) -> Mask:
    """Mark those of a table's marked cells that are data after all.

    Args:
        numbers: The table, with NaN in the gaps.
        codes: Its rows' levels, of shape (rows, categories).
        marks: The cells that a model cannot account for.
    """
    found = np.zeros(marks.shape, bool)
    counts = np.count_nonzero(marks, axis=0)
    sizes = np.count_nonzero(~np.isnan(numbers), axis=0)
    shares = counts / np.maximum(sizes, 1)
    for at in np.flatnonzero(counts > 1).tolist():
        rows = np.flatnonzero(~np.isnan(numbers[:, at]))
        values, marked = numbers[rows, at], marks[rows, at]
        rate = max(np.median(np.delete(shares, at)) if len(shares) > 1 else 0, _USUAL_RATE)
        is_excess = len(shares) * bdtrc(counts[at] - 1, sizes[at], rate) < _CHANCE
        if is_excess and shares[at] > _LARGE_SHARE + rate:
            found[rows, at] = marked
        elif is_excess:
            found[rows, at] = _in_clusters(values, marked)
        some = rows[:: 1 + numbers.size // _MOST_CELLS]
        others = np.delete(numbers[some], at, axis=1)
        found[some, at] |= in_subgroup(marks[some, at], others, codes[some])
    return found


def _in_clusters(values: Floats, marked: Mask) -> Mask:
    """Mark a column's `marked` values where most are like its other values, or like each other."""
    rest = values[~marked]
    is_ordinary = marked & (values >= rest.min()) & (values <= rest.max())
    if 2 * is_ordinary.sum() > marked.sum():
        return is_ordinary
    found, departures = np.zeros(len(values), bool), values - np.median(rest)
    for side in -1, 1:
        own = marked & (side * departures > 0)
        if 3 * own.sum() < marked.sum():
            continue
        low, middle, high = np.quantile(side * departures[own], [0.25, 0.5, 0.75])
        if high < _ALIKE * low and not _is_slip(values[own], rest):
            found |= own & (side * departures < LEAST_RATIO * middle)
    return found


def _is_slip(values: Floats, rest: Floats) -> bool:
    """Say whether `values` are distributed as the `rest` would be with the decimal point moved."""
    from scipy.stats import ks_2samp  # It is slow to import.

    size, usual = np.median(np.abs(values)), np.median(np.abs(rest))
    if not (size and usual and (places := round(np.log10(size) - np.log10(usual)))):
        return False
    return bool(ks_2samp(values / 10.0**places, rest, method="asymp").pvalue > _CHANCE)


def in_events(departures: Floats, marks: Mask, ages: Integers, causal: bool) -> Mask:
    """Mark the marked cells that their neighbours in time bear out, more than chance would.

    Args:
        departures: How far each value is from its column's centre, of shape (times, columns), with
            NaN in the gaps. A run of like values may pass over those.
        marks: The cells that a model cannot account for.
        ages: The number of earlier times in each time's series.
        causal: Whether only earlier times may bear a value out.
    """
    found, series = np.zeros(marks.shape, bool), np.cumsum(ages == 0)
    for at in np.flatnonzero(np.count_nonzero(marks, axis=0) > 1).tolist():
        seen = np.flatnonzero(~np.isnan(departures[:, at]))
        places = np.flatnonzero(marks[seen, at])
        times = seen[places]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = departures[times[1:], at] / departures[times[:-1], at]
        is_alike = (ratios > 1 / LEAST_RATIO) & (ratios < LEAST_RATIO)
        goes_on = is_alike & (np.diff(places) == 1) & (np.diff(series[times]) == 0)
        runs = np.cumsum(np.append(0, ~goes_on))
        if causal:
            lengths = 1 + np.arange(len(runs)) - runs.searchsorted(runs)
            other_runs = runs
        else:
            lengths = np.bincount(runs)[runs]
            other_runs = np.full(len(runs), runs[-1])
        rates = other_runs / (1 + places if causal else len(seen))
        by_chance = (other_runs + 1) * rates ** (lengths - 1)
        found[times, at] = by_chance < _CHANCE_OF_RUN
    return found
