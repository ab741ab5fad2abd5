"""The rules by which a value is taken for a gross error, and not for the end of a heavy tail."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Mask, Numbers
from ..storage.records import stored
from ..storage.shapes import expect, expect_within

TRIM = 4.0  # In robust standard deviations. Fits in search of suspects leave out all beyond this.
MOST_ROUNDS = 8  # Of fitting and trimming. Three or four are usual.
SETTLED = 0.9  # The rounds end when one leaves the residuals' scale above this much of the last's.
LEAST_SCALE = 1e-3  # Of the data's spread. In exact data, smaller errors harm no prediction.
POINT_MASS = 0.5  # Where this share of the values are equal, residuals have no scale to judge by.

_FALSE_DISCOVERIES = 0.02
_BINS, _OCTAVES = 8, 64  # The bins in each doubling of size, and the doublings on each side of 1.
NORMAL_MEDIAN = 0.6745  # Of the absolute value.
_STEEPEST = 1 / 40  # A clean tail is taken to keep at least this much of itself at each doubling.
_HUMP = 0.7  # Even Cauchy's tail keeps only half.
_HEAVY, _TELLING = 0.02, 100  # A share of the residuals that lie beyond `TRIM`, and a count.
_PRIOR_COUNT, _PRIOR_DECAY = 10, 0.1  # A few residuals cannot show that a tail is light.

_TAIL, _LONGEST_TAIL = 0.1, 1_000_000  # At most this share of the values, or count, lie past a gap.
_FEWEST = 10  # With fewer values off the median, a tail has no shape to judge by.
LEAST_RATIO = 8.0  # A slipped decimal point makes a gap of about this, at the least.
_SURPRISE = 9.0  # A gap is chance with a probability of exp(-this).
_LIGHTEST_INDEX = 0.2  # A tail is taken to be no lighter than Pareto's with this index.
_COMPANY = 1 / 3  # Of a row or a column. So many extreme values together are no accident.


@stored("suspects", "cells values expected")
@dataclass(frozen=True, eq=False)
class Suspects:
    """The values that a fit left out as gross errors, worst first.

    Attributes:
        cells: Their positions, of shape (suspects, modes).
        values: What was observed there.
        expected: What the model gives there.
    """

    cells: Integers
    values: Floats
    expected: Floats

    @classmethod
    def none(cls, modes: int = 2) -> "Suspects":
        return cls(np.empty((0, modes), int), np.empty(0), np.empty(0))

    @classmethod
    def of(cls, cells: Integers, values: Floats, expected: Floats, scales: Numbers) -> "Suspects":
        """Put them in order of their errors, in multiples of their `scales`."""
        order = np.argsort(-np.abs(values - expected) / scales, kind="stable")
        return cls(cells[order], values[order], expected[order])

    def check_shapes(self, *shape: int | None) -> None:
        """Check that they are cells of an array of this shape. None stands for any length."""
        count = len(self.values)
        expect(self, cells=(count, len(shape)), values=(count,), expected=(count,))
        for positions, length in zip(self.cells.T, shape, strict=True):
            expect_within("suspects.cells", positions, length or sys.maxsize)


class ListsSuspects:
    """The attributes in which an estimator shows its `_suspects`."""

    @property
    def _suspects(self) -> Suspects:
        raise NotImplementedError

    @property
    def outliers_(self) -> Numbers:
        return self._suspects.cells

    @property
    def outlier_values_(self) -> Floats:
        return self._suspects.values

    @property
    def outlier_expected_(self) -> Floats:
        return self._suspects.expected


def size_counts(residuals: Floats) -> Integers:
    """Return the histogram from which a `ResidualTail` is built. Those of several parts add up."""
    bins = _BINS * (np.log2(np.clip(np.abs(residuals), 2.0**-_OCTAVES, 2.0**_OCTAVES)) + _OCTAVES)
    return np.bincount(bins.astype(np.intp).ravel(), minlength=2 * _BINS * _OCTAVES + 1)


class ResidualTail:
    """The sizes of some residuals, whose data have a spread of about 1.

    The clean tail is extrapolated as a power law, from how the residuals thin out between 2 and 8
    robust standard deviations. So a heavy tail explains its own far end, and gross errors do not.
    """

    def __init__(self, counts: Numbers, least_scale: float = LEAST_SCALE) -> None:
        self._sizes = 2 ** (np.arange(len(counts)) / _BINS - _OCTAVES)
        self._beyond = np.cumsum(counts[::-1])[::-1]
        median = float(np.interp(-self._beyond[0] / 2, -self._beyond, self._sizes))
        self.scale = max(median / NORMAL_MEDIAN, least_scale)
        edges = self.scale * 2.0 ** np.arange(1, 12)
        self._octaves = -np.diff(np.interp(edges, self._sizes, self._beyond))

    @property
    def limit(self) -> float:
        """This is the size from which residuals are suspect, or infinity.

        It is Benjamini and Hochberg's (1995) rule, against the extrapolated tail.
        """
        near, middle = self._octaves[:2]
        decay = max((middle + _PRIOR_COUNT * _PRIOR_DECAY) / (near + _PRIOR_COUNT), _STEEPEST)
        if decay >= 1:
            return math.inf
        far = self._sizes >= TRIM * self.scale
        clean = (near + 1) / (1 - decay) * decay ** np.log2(self._sizes[far] / (2 * self.scale))
        passed = (clean <= _FALSE_DISCOVERIES * self._beyond[far]) & (self._beyond[far] > 0)
        return float(self._sizes[far][passed][0]) if passed.any() else math.inf

    @property
    def looks_contaminated(self) -> bool:
        """This says whether there are suspects, or may be once a fit no longer bends to them.

        Many hide each other in a hump. In small data, the tail may be too short to show its shape.
        """
        nearer, farther = self._octaves[1:-1], self._octaves[2:]
        has_hump = (farther > _HUMP * nearer + 2 * np.sqrt(nearer + 1)).any()
        is_unclear = _HEAVY * self._beyond[0] <= self._octaves[1:].sum() < _TELLING
        return math.isfinite(self.limit) or bool(has_hump or is_unclear)


def tail_length(count: int) -> int:
    """Return how many of `count` positive distances `plausible_distance` needs."""
    return 0 if count < _FEWEST else 1 + min(max(int(_TAIL * count), _FEWEST // 2), _LONGEST_TAIL)


def largest(distances: Floats, count: int) -> Floats:
    """Return the `count` largest, in no order."""
    cut = len(distances) - count
    return distances if cut <= 0 else np.partition(distances, cut - 1)[cut:]


def plausible_distance(tail: Floats) -> float:
    """Return the distance from the median beyond which values are no part of the rest's tail.

    `tail` holds the largest distances. In a Pareto tail, k times the gap in log distance after the
    k-th largest is exponential (Hill, 1975). The limit lies in a gap that is far wider than that,
    and is infinite if there is none.
    """
    if len(tail) < 2:
        return math.inf
    logs = np.log(np.sort(tail)[::-1])
    gaps = logs[:-1] - logs[1:]
    spacings = gaps * np.arange(1, len(tail))
    index = max(float(np.median(spacings)) / math.log(2), _LIGHTEST_INDEX)
    wide = np.flatnonzero((gaps > math.log(LEAST_RATIO)) & (spacings > _SURPRISE * index))
    return math.exp(logs[wide[-1] : wide[-1] + 2].mean()) if len(wide) else math.inf


def plausible_range(values: Floats) -> tuple[float, float]:
    """Return the limits that `plausible_distance` sets on some values."""
    centre = float(np.median(values)) if len(values) else 0.0
    distances = np.abs(values - centre)
    distances = distances[distances > 0]  # A point mass, such as zeros, says nothing of the tail.
    limit = plausible_distance(largest(distances, tail_length(len(distances))))
    return centre - limit, centre + limit


def may_have_implausible(samples: Floats) -> Mask:
    """Mark the rows for which `plausible_range` could be finite, all at once. NaN marks a gap.

    Those have a wide gap somewhere in the farther half of their distances from the median.
    """
    ordered, rows = np.sort(samples, axis=1), np.arange(len(samples))
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    centres = ordered[rows, (counts - 1) // 2] / 2 + ordered[rows, counts // 2] / 2
    distances = np.sort(np.abs(ordered - centres[:, None]), axis=1)
    farther = np.count_nonzero(distances > 0, axis=1) // 2 + 1
    # A little less than the least gap, so that rounding hides none.
    is_wide = distances[:, 1:] / (0.99 * LEAST_RATIO) > distances[:, :-1]
    return (is_wide & (np.arange(is_wide.shape[1]) >= (counts - farther)[:, None])).any(axis=1)


def in_company(extremes: Numbers, counts: Numbers) -> Numbers:
    """Say of each row, or other slice, whether too many of its values are extreme to be errors."""
    return (extremes >= 2) & (extremes >= _COMPANY * counts)


def is_unexplained(values: Floats, expected: Floats, centres: Floats | float) -> Numbers:
    """Say of extreme values whether a fit without them still comes less than a quarter as far."""
    return np.abs(values - expected) > 0.75 * np.abs(values - centres)
