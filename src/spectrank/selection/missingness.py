"""What a table's gaps depend on: other columns' values, other gaps, and the row before."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ..checks import Floats, Integers, Mask

_MOST_ROWS, _MOST_COLUMNS = 4000, 64  # These show any dependence strong enough to matter.
_EVIDENCE = 10.0  # A chi-squared beyond Bonferroni's allowance, which chance passes in 1 of 500.
_FEWEST_GAPS = 5  # With fewer, one odd value would pass for a dependence.
_LEAST_CORRELATION, _LEAST_EXCESS = 0.08, 1.15  # Weaker effects leave a gap no harder to fill.
_MOSTLY_RUNS = 0.7  # Sorted rows alone give shorter runs, which matching on values reproduces.


class Missingness(NamedTuple):
    """The clear departures of a table's gaps from being scattered at random.

    Attributes:
        columns: The positions of the columns with gaps, or of the 64 with the most.
        correlations: That of each one's being a gap with every column's value, or 0 if unclear.
        together: For each pair of `columns`, whether they are gaps in the same rows.
        bunched: Whether the gaps, taken as a whole, gather in some of the rows.
        in_runs: Whether they mostly lie in runs of consecutive rows.
    """

    columns: Integers
    correlations: Floats
    together: Mask
    bunched: bool
    in_runs: bool

    @classmethod
    def of(cls, table: Floats) -> "Missingness":
        """Test a table of standardised columns, with NaN in its gaps."""
        gaps = np.isnan(table)
        counts = np.count_nonzero(gaps, axis=0)
        counts[counts == len(table)] = 0  # An empty column tells nothing.
        most = min(int(np.count_nonzero(counts)), _MOST_COLUMNS)
        columns = np.sort(np.argsort(-counts, kind="stable")[:most])
        in_runs = _in_runs(gaps[:, columns])
        some = slice(None, None, 1 + len(table) // _MOST_ROWS)
        marks = gaps[some, columns].astype(float)
        pairs, totals = marks.T @ marks, marks.sum(axis=0)
        chance = np.outer(totals, totals) / len(marks)
        upper = np.triu_indices(most, 1)
        together = _exceeds(pairs, chance, len(marks), most**2 / 2) & ~np.eye(most, dtype=bool)
        bunched = bool(_exceeds(pairs[upper].sum(), chance[upper].sum(), math.inf, 1))
        return cls(columns, _correlations(marks, table[some]), together, bunched, in_runs)

    @property
    def is_scattered(self) -> bool:
        return not (self.bunched or self.in_runs or self.together.any() or self.correlations.any())


def _threshold(tests: float) -> float:
    return _EVIDENCE + 2 * math.log(max(tests, 1))


def _exceeds(count: Floats, chance: Floats, trials: float, tests: float) -> Mask:
    """Say whether a count is clearly above chance, by Poisson's deviance."""
    deviance = 2 * (xlogy(count, count / np.maximum(chance, 1e-9)) - count + chance)
    return (count > _LEAST_EXCESS * chance) & (deviance > _threshold(tests) * (1 - chance / trials))


def _in_runs(gaps: Mask) -> bool:
    """Say whether most gaps follow another in their column, beyond chance, by the runs test."""
    counts, rates = gaps.sum(axis=0), gaps.mean(axis=0)
    chance, most = np.sum((counts - 1) * rates), np.sum(counts - 1)
    excess = np.count_nonzero(gaps[1:] & gaps[:-1]) - chance
    clear = excess**2 > _EVIDENCE * np.sum(len(gaps) * (rates * (1 - rates)) ** 2)
    return bool(clear and excess > _MOSTLY_RUNS * (most - chance))


def _correlations(marks: Floats, table: Floats) -> Floats:
    """Correlate each column of `marks` with each of `table`, where that is observed."""
    seen = ~np.isnan(table)
    counts = np.maximum(seen.sum(axis=0), 1)
    values = np.where(seen, np.clip(table, -2.5, 2.5), 0)  # Or an outlier could decide.
    values -= seen * (values.sum(axis=0) / counts)
    marked = marks.T @ seen.astype(float)
    sizes = np.sqrt(marked * (1 - marked / counts) * np.sum(values**2, axis=0))
    enough = (np.minimum(marked, counts - marked) >= _FEWEST_GAPS) & (sizes > 1e-9)
    found = np.divide(marks.T @ values, sizes, out=np.zeros(sizes.shape), where=enough)
    clear = (found**2 * counts > _threshold(found.size)) & (np.abs(found) > _LEAST_CORRELATION)
    return np.where(clear, found, 0)
