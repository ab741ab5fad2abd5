"""Hiding observed cells from a fresh fit, and measuring how well it finds them again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ..checks import Floats, Integers, Mask
from ..errors import logger
from ..selection import HeldOut, Missingness
from .categories import CategoryScore
from .cells import NO_GAPS, TestableCells, without_fallback_warnings
from .stretches import Stretch

LEVELS, LEVEL = (0.5, 0.8, 0.9, 0.95), 0.9  # The usual levels, and the intervals' default.
QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_MAP_SHAPE = 200, 100  # About as many blocks as the page's picture can show.
_HARDER = 1.25  # Below this, a difference in hardness is noise.


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """The record of how well a model fills hidden cells. `assess` makes one.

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
    covered: dict[float, Mask]
    baseline_name: str
    units: Floats
    means: Floats
    row_counts: Integers
    column_counts: Integers
    depth: int
    observed_map: Floats
    """This is the share observed in blocks of rows and columns. A log's fullest come first."""
    hardness: Floats
    """This says how many times wider a column's intervals are at real gaps than hidden cells."""
    shifts: Floats
    """This is each column's mean fill less its observed mean, in standard deviations."""
    row_doubts: Floats
    """This says how many times wider than usual each row's intervals are, if they are wide."""
    hidden_on: str = "scattered"
    """This is where the real gaps' copies were hidden: "other rows", "other columns" or "runs"."""
    gap_predictors: dict[int, list[tuple[int, float]]] = field(default_factory=dict)
    """For a table's column, these have values that correlate with its gaps, strongest first."""
    gap_companions: dict[int, list[int]] = field(default_factory=dict)
    """For a table's column, these tend to have gaps in the same rows. All are positions."""
    quantiles: Floats | None = None
    """These are a table's observed and drawn values at 5, 25, 50, 75 and 95%: (2, columns, 5)."""
    limited: Integers | int = 0
    """This counts each column's gaps that have a limit. They are not among its `column_gaps`."""
    categories: Sequence[CategoryScore] = ()
    """These are the error rates of a table's categories, beside those of their commonest levels."""
    kinds: Sequence[tuple[Any, str]] = ()
    """These are the labels of all a table's columns, each with its kind in words."""
    stretches: Sequence[Stretch] = ()
    """These are parts of a table's series with their fills, if those were made in time order."""
    rules: Sequence[str] = field(default=(), kw_only=True)
    """These are the rules that the fit to a table found, in words."""

    def __repr__(self) -> str:
        return f"Assessment({len(self.actual):,} hidden cells, error ratio {self.error_ratio:.2f})"

    @property
    def column_gaps(self) -> Integers:
        return np.maximum(len(self.row_labels) * self.depth - self.column_counts - self.limited, 0)

    @cached_property
    def tested(self) -> Integers:
        """This is the number of each column's cells that were hidden."""
        return np.bincount(self.columns, minlength=len(self.column_labels))

    def _errors(self, predictions: Floats) -> Floats:
        squares = ((predictions - self.actual) / self.units[self.columns]) ** 2
        return self.units * np.sqrt(_means(self.columns, squares, len(self.units)))

    @cached_property
    def column_errors(self) -> Floats:
        """This is each column's RMSE on its hidden cells, or NaN if it has none."""
        return self._errors(self.predicted)

    @cached_property
    def baseline_errors(self) -> Floats:
        """This is each column's RMSE when the mean fills its hidden cells."""
        return self._errors(self.baseline)

    @cached_property
    def expected_errors(self) -> Floats:
        """These are the `column_errors`, raised where real gaps are harder than hidden cells."""
        raised = self.column_errors * np.where(self.hardness > _HARDER, self.hardness, 1)
        return np.minimum(raised, np.maximum(self.column_errors, self.baseline_errors))

    @cached_property
    def weights(self) -> Integers:
        """Columns count by their gaps, since those are filled, unless others stood in for them."""
        by_gaps = (
            self.kind != "log" and self.hidden_on != "other columns" and self.column_gaps.any()
        )
        return self.column_gaps if by_gaps else self.tested

    @cached_property
    def relevant(self) -> Mask:
        """This marks the hidden cells in columns that have gaps, or all of them if none has."""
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
        """This is the model's error over the mean's: 0 is perfect, 1 no better, NaN untested."""
        return self._ratio(self.column_errors)

    @property
    def expected_ratio(self) -> float:
        """This is the `error_ratio` to expect at the real gaps, from `expected_errors`."""
        return self._ratio(self.expected_errors)

    @property
    def coverage(self) -> dict[float, float]:
        """This gives, by level, the share of the `relevant` cells within their intervals."""
        levels = self.covered if self.relevant.any() else ()
        return {level: float(self.covered[level][self.relevant].mean()) for level in levels}


def _means(groups: Integers, values: Floats, count: int) -> Floats:
    sizes = np.bincount(groups, minlength=count)
    return _ratios(np.bincount(groups, values, count), sizes)


def _ratios(parts: Any, wholes: Any) -> Floats:
    return np.divide(parts, wholes, out=np.full(len(parts), np.nan), where=wholes > 0)


class _Rounds(NamedTuple):
    """The fresh fits' predictions of the hidden cells and, in the first round, of the real gaps."""

    hidden: Integers
    held_out: HeldOut
    column_means: HeldOut
    overall_mean: HeldOut
    intervals: dict[float, Floats]
    gaps: tuple[Any, ...]
    drawn: Floats | None


def seed_of(model: Any) -> int:
    """Return the seed that picks what a test hides: the model's own, or else 0."""
    return model.random_state if isinstance(model.random_state, int) else 0


def _rounds(cells: TestableCells, model: Any) -> _Rounds:
    folds = cells.folds(seed_of(model))
    hidden = np.concatenate([np.empty(0, int), *folds])
    answers, gaps, drawn = [np.empty((3 + 2 * len(LEVELS), 0))], NO_GAPS, None
    with without_fallback_warnings():
        for number, fold in enumerate(folds, 1):
            logger.info("testing on hidden cells, round %d of %d", number, len(folds))
            fitted = cells.fit(model, fold)
            means = cells.means(fold, cells.cols, cells.shape[1]), cells.means(fold, None, 0)
            ends = (cells.predictions(fitted, fold, level) for level in LEVELS)
            answers.append(np.vstack([cells.predictions(fitted, fold), *means, *ends]))
            if number == 1:
                gaps, drawn = cells.at_gaps(fitted, fold, LEVEL), cells.drawn(fitted, fold)
    joined = np.hstack(answers)
    ours, by_column, overall = (HeldOut(cells.values[hidden], each) for each in joined[:3])
    intervals: dict[float, Any] = dict(zip(LEVELS, np.split(joined[3:], len(LEVELS)), strict=True))
    return _Rounds(hidden, ours, by_column, overall, intervals, gaps, drawn)


def _gap_causes(
    found: Missingness | None,
) -> tuple[dict[int, list[tuple[int, float]]], dict[int, list[int]]]:
    """Return an assessment's `gap_predictors` and `gap_companions`."""
    predictors, companions = {}, {}
    for at, column in enumerate(found.columns.tolist() if found else ()):
        assert found
        correlations = found.correlations[at]
        order = np.argsort(-np.abs(correlations), kind="stable")[: np.count_nonzero(correlations)]
        if len(order):
            predictors[column] = [(k, float(correlations[k])) for k in order.tolist()]
        if found.together[at].any():
            companions[column] = found.columns[found.together[at]].tolist()
    return predictors, companions


def _quantiles(cols: Integers, values: Floats, width: int) -> Floats:
    """Return each column's `QUANTILES`, or NaN if it has no values."""
    counts = np.bincount(cols, minlength=width)[:, None]
    ordered = values[np.lexsort((values, cols))]
    places = np.cumsum(counts, axis=0) - counts + np.rint((counts - 1) * QUANTILES).astype(int)
    return np.append(ordered, np.nan)[np.where(counts, places, -1)]


def assess_cells(cells: TestableCells, model: Any) -> Assessment:
    if not cells.shape[1]:
        raise ValueError("the report needs a numeric column; `evaluate` scores categories alone")
    (height, width), rounds = cells.shape, _rounds(cells, model)
    cols, actual, units = cells.cols[rounds.hidden], rounds.held_out.actual, cells.units
    # The mean of a few ratings is a weak rival, which would flatter the model.
    flat = cells.kind != "table" and len(cols) and rounds.overall_mean.mse < rounds.column_means.mse

    centres = _means(cells.cols, cells.values, width)
    deviations = (cells.values - centres[cells.cols]) / units[cells.cols]
    spreads = np.sqrt(_means(cells.cols, deviations**2, width))
    gap_rows, gap_cols, fills, low, high = rounds.gaps
    gap_widths = (high - low) / units[gap_cols]
    own_widths = np.diff(rounds.intervals[LEVEL], axis=0)[0] / units[cols]
    usual = np.sqrt(_means(cols, own_widths**2, width))
    wider = _ratios(np.sqrt(_means(gap_cols, gap_widths**2, width)), usual)
    moves = (fills - centres[gap_cols]) / units[gap_cols]
    narrow = gap_widths < ndtri((1 + LEVEL) / 2) * spreads[gap_cols]  # Half the mean's interval.
    widenings = np.where(narrow, 1, _ratios(gap_widths, usual[gap_cols]))
    counts = np.bincount(cells.rows, minlength=height), np.bincount(cells.cols, minlength=width)
    (predictors, companions), quantiles = _gap_causes(cells.missingness()), None
    if rounds.drawn is not None:
        pairs = (cells.cols, cells.values), (gap_cols, rounds.drawn)
        quantiles = np.array([_quantiles(places, values, width) for places, values in pairs])
    return Assessment(
        kind=cells.kind,
        row_labels=cells.row_labels,
        column_labels=cells.column_labels,
        columns=cols,
        actual=actual,
        predicted=rounds.held_out.predicted,
        baseline=(rounds.overall_mean if flat else rounds.column_means).predicted,
        covered={k: (a <= actual) & (actual <= b) for k, (a, b) in rounds.intervals.items()},
        baseline_name="overall mean" if flat else "column mean",
        units=units,
        means=centres,
        row_counts=counts[0],
        column_counts=counts[1],
        depth=cells.depth,
        observed_map=_observed_map(cells, counts),
        hardness=wider,
        shifts=_ratios(_means(gap_cols, moves, width), spreads),
        row_doubts=_means(gap_rows[~np.isnan(widenings)], widenings[~np.isnan(widenings)], height),
        hidden_on=cells.hidden_on,
        gap_predictors=predictors,
        gap_companions=companions,
        quantiles=quantiles,
        limited=cells.limited(),
        categories=cells.category_scores(seed_of(model)),
        kinds=cells.kinds,
        rules=cells.rules,
        stretches=cells.stretches,
    )


def _observed_map(cells: TestableCells, counts: tuple[Integers, Integers]) -> Floats:
    blocks = []
    for sizes, most in zip(counts, _MAP_SHAPE, strict=True):
        places = np.arange(len(sizes))
        if cells.kind == "log":
            places = np.argsort(np.argsort(-sizes, kind="stable"))
        blocks.append(places * min(most, len(sizes)) // len(sizes))
    room = np.outer(*map(np.bincount, blocks)) * cells.depth
    flat = blocks[0][cells.rows] * room.shape[1] + blocks[1][cells.cols]
    return np.minimum(np.bincount(flat, minlength=room.size).reshape(room.shape) / room, 1)
