"""Hiding observed cells from a fresh fit, and measuring how well it finds them again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from ..checks import Floats, Integers
from .cells import NO_GAPS, NO_PROBES, Cells, cells_of, without_fallback_warnings

_logger = logging.getLogger(__name__)

LEVELS, LEVEL = (0.5, 0.8, 0.9, 0.95), 0.9
_MAP_SHAPE = 200, 100
_HARDER = 1.25  # Below this, a difference in hardness is noise.


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """How well a model fills cells that were hidden from it. `assess` makes one.

    For an array, rows and columns are the slices along its first and last modes.

    Attributes:
        kind: "table", "log" or "array".
        row_labels: What the rows are called.
        column_labels: What the columns are called.
        columns: For each hidden cell, its column's position.
        actual: Its value.
        predicted: The model's fill for it.
        baseline: The mean that this is compared with.
        covered: For each level, whether each hidden cell fell within its interval.
    """

    kind: str
    row_labels: Sequence[Any]
    column_labels: Sequence[Any]
    columns: Integers
    actual: Floats
    predicted: Floats
    baseline: Floats
    covered: dict[float, NDArray[np.bool_]]
    baseline_name: str
    units: Floats
    means: Floats
    row_counts: Integers
    column_counts: Integers
    depth: int
    observed_map: Floats
    """The share of cells observed in blocks of rows and columns. A log's fullest come first."""
    hardness: Floats
    """For each column, how many times harder its real gaps are than its hidden cells."""
    shifts: Floats
    """For each column, its fills' mean less its observed mean, in standard deviations."""
    row_doubts: Floats
    """For each row, how many times wider than usual its gaps' intervals are, if they are wide."""

    def __repr__(self) -> str:
        return f"Assessment({len(self.actual):,} hidden cells, error ratio {self.error_ratio:.2f})"

    @property
    def column_gaps(self) -> Integers:
        return np.maximum(len(self.row_labels) * self.depth - self.column_counts, 0)

    @cached_property
    def tested(self) -> Integers:
        """For each column, the number of its cells that were hidden."""
        return np.bincount(self.columns, minlength=len(self.column_labels))

    def _errors(self, guesses: Floats) -> Floats:
        squares = ((guesses - self.actual) / self.units[self.columns]) ** 2
        return self.units * np.sqrt(_means(self.columns, squares, len(self.units)))

    @cached_property
    def column_errors(self) -> Floats:
        """Each column's root-mean-square error on its hidden cells, or NaN if it has none."""
        return self._errors(self.predicted)

    @cached_property
    def baseline_errors(self) -> Floats:
        """The same for the mean."""
        return self._errors(self.baseline)

    @cached_property
    def expected_errors(self) -> Floats:
        """At the real gaps: `column_errors`, raised where they are harder than hidden cells."""
        raised = self.column_errors * np.where(self.hardness > _HARDER, self.hardness, 1)
        return np.minimum(raised, np.maximum(self.column_errors, self.baseline_errors))

    @cached_property
    def weights(self) -> Integers:
        """Columns count by their gaps, since those are what is filled."""
        by_gaps = self.kind != "log" and self.column_gaps.any()
        return self.column_gaps if by_gaps else self.tested

    @cached_property
    def relevant(self) -> NDArray[np.bool_]:
        """The hidden cells in columns that have gaps, or all of them if none has."""
        return self.weights[self.columns] > 0

    def _ratio(self, errors: Floats) -> float:
        # A table's column that could not be tested is given no credit.
        untested = float(self.kind == "table")
        ours, theirs = (
            self.weights @ np.nan_to_num((each / self.units) ** 2, nan=untested)
            for each in (errors, self.baseline_errors)
        )
        return float(np.sqrt(ours / theirs)) if theirs > 0 and self.relevant.any() else np.nan

    @property
    def error_ratio(self) -> float:
        """The model's error over the mean's: 0 is perfect, and 1 is no better. NaN if untested."""
        return self._ratio(self.column_errors)

    @property
    def expected_ratio(self) -> float:
        """`error_ratio`, from `expected_errors`."""
        return self._ratio(self.expected_errors)

    @property
    def coverage(self) -> dict[float, float]:
        """For each level, the share of the `relevant` cells that fell within their intervals."""
        levels = self.covered if self.relevant.any() else ()
        return {level: float(self.covered[level][self.relevant].mean()) for level in levels}


def assess(model: Any, data: Any, values: Any = None, **features: Any) -> Assessment:
    """Test a fitted model's settings on its data, by hiding some cells from a fresh fit.

    A tenth of the observed cells are hidden, or fewer in large data. Small data take up to five
    rounds. They play no part in tuning or in calibrating the intervals, so the test is fair.

    Args:
        model: A fitted `LowRankImputer`, `MatrixCompletion` or `TensorImputer`. It is not changed.
        data, values, features: What was passed to its `fit`.
    """
    check_is_fitted(model)
    return assess_cells(*cells_of(model, data, values, features))


def _means(groups: Integers, values: Floats, count: int) -> Floats:
    sizes = np.bincount(groups, minlength=count)
    return _shares(np.bincount(groups, values, count), sizes)


def _shares(parts: Any, wholes: Any) -> Floats:
    return np.divide(parts, wholes, out=np.full(len(parts), np.nan), where=wholes > 0)


class _Rounds(NamedTuple):
    """What the fresh fits said of the hidden cells and, in the first round, of the real gaps."""

    hidden: Integers
    predicted: Floats
    column_means: Floats
    overall_means: Floats
    intervals: dict[float, Floats]
    gaps: tuple[Any, ...]
    probes: tuple[Integers, Floats]


def _rounds(cells: Cells, model: Any) -> _Rounds:
    folds = cells.folds(model.random_state if isinstance(model.random_state, int) else 0)
    hidden = np.concatenate([np.empty(0, int), *folds])
    answers, gaps, probes = [np.empty((3 + 2 * len(LEVELS), 0))], NO_GAPS, [NO_PROBES]
    with without_fallback_warnings():
        for number, fold in enumerate(folds, 1):
            _logger.info("testing on hidden cells, round %d of %d", number, len(folds))
            fitted = cells.fit(model, fold)
            means = cells.means(fold, cells.cols, cells.shape[1]), cells.means(fold, None, 0)
            ends = (cells.guesses(fitted, fold, level) for level in LEVELS)
            answers.append(np.vstack([cells.guesses(fitted, fold), *means, *ends]))
            probes.append(cells.among_gaps(fitted, fold))
            gaps = cells.at_gaps(fitted, fold, LEVEL) if number == 1 else gaps
    joined, (cols, squares) = np.hstack(answers), zip(*probes, strict=True)
    intervals: dict[float, Any] = dict(zip(LEVELS, np.split(joined[3:], len(LEVELS)), strict=True))
    probed = np.concatenate(cols), np.hstack(squares)
    return _Rounds(hidden, joined[0], joined[1], joined[2], intervals, gaps, probed)


def _measured_hardness(cols: Integers, squares: Floats, width: int) -> Floats:
    """The errors among real gaps over their controls, where chance does not explain the excess."""
    among, control = (_means(cols, each, width) for each in squares)
    scatter = _means(cols, (squares[0] - squares[1] - (among - control)[cols]) ** 2, width)
    chance = 2 * np.sqrt(_shares(scatter, np.bincount(cols, minlength=width) - 1))
    return np.where(among - control > chance, np.sqrt(_shares(among, control)), np.nan)


def assess_cells(cells: Cells, model: Any) -> Assessment:
    (height, width), rounds = cells.shape, _rounds(cells, model)
    cols, actual, units = cells.cols[rounds.hidden], cells.values[rounds.hidden], cells.units
    # The mean of a few ratings is a weak rival, which would flatter the model.
    overall, by_column = (
        np.sum((m - actual) ** 2) for m in (rounds.overall_means, rounds.column_means)
    )
    flat = cells.kind != "table" and overall < by_column

    centres = _means(cells.cols, cells.values, width)
    deviations = (cells.values - centres[cells.cols]) / units[cells.cols]
    spreads = np.sqrt(_means(cells.cols, deviations**2, width))
    gap_rows, gap_cols, low, high = rounds.gaps
    gap_widths = (high - low) / units[gap_cols]
    own_widths = np.diff(rounds.intervals[LEVEL], axis=0)[0] / units[cols]
    usual = np.sqrt(_means(cols, own_widths**2, width))
    wider = _shares(np.sqrt(_means(gap_cols, gap_widths**2, width)), usual)
    moves = ((low + high) / 2 - centres[gap_cols]) / units[gap_cols]
    narrow = gap_widths < ndtri((1 + LEVEL) / 2) * spreads[gap_cols]  # Half the mean's interval.
    doubts = np.where(narrow, 1, _shares(gap_widths, usual[gap_cols]))
    counts = np.bincount(cells.rows, minlength=height), np.bincount(cells.cols, minlength=width)
    return Assessment(
        kind=cells.kind,
        row_labels=cells.row_labels,
        column_labels=cells.column_labels,
        columns=cols,
        actual=actual,
        predicted=rounds.predicted,
        baseline=rounds.overall_means if flat else rounds.column_means,
        covered={k: (a <= actual) & (actual <= b) for k, (a, b) in rounds.intervals.items()},
        baseline_name="overall mean" if flat else "column mean",
        units=units,
        means=centres,
        row_counts=counts[0],
        column_counts=counts[1],
        depth=cells.depth,
        observed_map=_observed_map(cells, counts),
        hardness=np.fmax(wider, _measured_hardness(*rounds.probes, width)),
        shifts=_shares(_means(gap_cols, moves, width), spreads),
        row_doubts=_means(gap_rows[~np.isnan(doubts)], doubts[~np.isnan(doubts)], height),
    )


def _observed_map(cells: Cells, counts: tuple[Integers, Integers]) -> Floats:
    blocks = []
    for sizes, most in zip(counts, _MAP_SHAPE, strict=True):
        places = np.arange(len(sizes))
        if cells.kind == "log":
            places = np.argsort(np.argsort(-sizes, kind="stable"))
        blocks.append(places * min(most, len(sizes)) // len(sizes))
    room = np.outer(*map(np.bincount, blocks)) * cells.depth
    flat = blocks[0][cells.rows] * room.shape[1] + blocks[1][cells.cols]
    return np.minimum(np.bincount(flat, minlength=room.size).reshape(room.shape) / room, 1)
