"""Finding the gross errors in a table, by a rule that judges each row on its own."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...checks import Floats, Integers, Mask
from ...errors import logger
from ...selection import suspects
from ...selection.suspects import ResidualTail, size_counts
from ...solvers.options import FitOptions
from ...storage.records import stored
from ...tables.frames import moments
from .candidates import FactorModel, blocks
from .trials import fit_factors
from .weights import CellWeights, part

_FEWEST_CELLS = 15  # In a column. Fewer give no scale to judge by.
_PRIOR_CELLS = 10  # A row's or a column's own scale is shrunk to the common one by this many.
_MOST_REMOVALS = 30  # Rounds, for one row.
_AMPLE = 10  # With this many cells for each factor, a row can lose several in one round.
_MOST_FITTED = 1 << 20  # Cells. The model that judges them needs no more.
_DOMINANT = 0.5  # Of a column's variance. One value with that much sets the scale that judges it.
_ROWS_PER_COLUMN = 3  # With fewer, a regression on all the other columns says nothing.


def _medians(sizes: Floats, axis: int) -> tuple[Floats, Integers]:
    """Return the median along an axis of the sizes that are not NaN, or 0, and their number."""
    ordered, counts = np.sort(sizes, axis), np.count_nonzero(~np.isnan(sizes), axis, keepdims=True)
    return np.nan_to_num(np.take_along_axis(ordered, counts // 2, axis)), counts


def _column_scales(sizes: Floats) -> Floats:
    return _medians(sizes, 0)[0][0] / suspects.NORMAL_MEDIAN


def _row_inflations(sizes: Floats) -> Floats:
    """Return how much noisier than most each row is, from its standardised sizes: at least 1."""
    medians, counts = _medians(sizes, 1)
    return np.maximum(medians / suspects.NORMAL_MEDIAN, 1) ** (counts / (counts + _PRIOR_CELLS))


def judged_columns(numbers: Floats) -> Mask:
    """Mark the columns whose errors have a scale: those with many values, and no dominant one."""
    ordered = np.sort(numbers[:: 1 + len(numbers) // 5000], axis=0)
    counts, places = np.count_nonzero(~np.isnan(ordered), axis=0), np.arange(len(ordered))[:, None]
    is_first = np.concatenate([np.ones((1, len(counts)), bool), ordered[1:] != ordered[:-1]])
    ties = places + 1 - np.maximum.accumulate(places * is_first, axis=0)
    return (counts >= _FEWEST_CELLS) & (ties.max(axis=0) < suspects.POINT_MASS * counts)


@stored("detector", "means units loadings noise scales limit")
@dataclass(frozen=True, eq=False)
class Detector:
    """A Gaussian factor model of the columns, by which each cell is judged given its row's others.

    Attributes:
        means, units: What standardises each column. A unit of infinity leaves it out.
        loadings: Of shape (columns, rank), for standard normal factors.
        noise: Each column's noise variance.
        scales: The robust size of each column's standardised errors, or infinity not to judge it.
        limit: The size, in those scales, from which a cell is suspect.
    """

    means: Floats
    units: Floats
    loadings: Floats
    noise: Floats
    scales: Floats
    limit: float = suspects.TRIM

    @classmethod
    def fit(cls, numbers: Floats, weights: CellWeights | None, options: FitOptions) -> "Detector":
        means, units = moments(numbers, np.isnan(numbers))
        units = np.where(units > 0, units, np.inf)
        table = np.where(np.isfinite(units), (numbers - means) / units, np.nan)
        model: FactorModel = fit_factors(table, None, options, weights)[0]
        loadings = model.columns.means[:, :-1] @ np.linalg.cholesky(model.row_prior.covariance)
        means = means + np.where(np.isfinite(units), units, 0) * model.columns.means[:, -1]
        noise = model.noise_variance / model.columns.noise_weights
        noise = np.maximum(noise, suspects.LEAST_SCALE**2)
        return cls(means, units, loadings, noise, np.ones(len(means)))

    def _sizes(self, table: Floats, precisions: Floats, kept: Mask) -> Floats:
        """Return each cell's error from its row's other `kept` cells, in their scales."""
        used, rank = precisions * kept, self.loadings.shape[1]
        covariances = np.linalg.inv(
            (self.loadings.T * used[:, None]) @ self.loadings + np.eye(rank)
        )
        factors = covariances @ ((used * table) @ self.loadings)[..., None]
        variances = np.sum((self.loadings @ covariances) * self.loadings, axis=2)
        # A kept cell has drawn the fit towards it, and one that is left out has not.
        variances = 1 / precisions + np.where(kept, -variances, variances)
        errors = table - factors[..., 0] @ self.loadings.T
        return np.abs(errors) / np.sqrt(np.maximum(variances, 1e-12 / precisions)) / self.scales

    def sizes(self, numbers: Floats, weights: CellWeights | None, trim: float) -> Floats:
        """Return each cell's standardised error, with NaN in the gaps and in unjudged columns.

        Cells beyond `trim` are left out, the worst first, so that they incriminate no others.
        """
        out, rank = np.empty(numbers.shape), self.loadings.shape[1]
        for block in blocks(numbers, 1 + rank):
            seen = ~np.isnan(numbers[block]) & np.isfinite(self.units)
            table = np.where(seen, (numbers[block] - self.means) / self.units, 0)
            precisions = (
                np.ones(seen.shape) if weights is None else weights.relative[block]
            ) / self.noise
            kept, sizes, rows = seen.copy(), out[block], np.arange(len(seen))
            for _ in range(_MOST_REMOVALS):
                sizes[rows] = self._sizes(table[rows], precisions[rows], kept[rows])
                own = np.where(kept[rows], sizes[rows], 0)
                worst, counts = (
                    own.max(axis=1, keepdims=True),
                    kept[rows].sum(axis=1, keepdims=True),
                )
                leaving = (own > trim) & (own >= np.where(counts > _AMPLE * rank, 0.7, 1) * worst)
                kept[rows] &= ~leaving
                if not len(rows := rows[leaving.any(axis=1)]):
                    break
            sizes[~seen | np.isinf(self.scales)] = np.nan
            sizes /= _row_inflations(sizes)
        return out


@stored("screen", "ranges detector")
@dataclass(frozen=True, eq=False)
class Screen:
    """The rule that marks a row's suspect cells.

    Attributes:
        ranges: Each column's plausible least and greatest value, of shape (2, columns).
        detector: What judges the rest, if the fitted table had errors that only it could find.
    """

    ranges: Floats
    detector: Detector | None = None

    @classmethod
    def of(cls, numbers: Floats) -> "Screen":
        ranges = np.tile([[-np.inf], [np.inf]], numbers.shape[1])
        for some in blocks(numbers.T):
            columns = numbers.T[some]
            for at in np.flatnonzero(suspects.may_have_implausible(columns)):
                column = columns[at]
                ranges[:, some.start + at] = suspects.plausible_range(column[~np.isnan(column)])
        return cls(ranges)

    def centre(self, column: int) -> float:
        """Return the middle of a column in which it can mark a cell."""
        if self.detector is None or np.isfinite(self.ranges[:, column]).all():
            return float(self.ranges[:, column].mean())
        return float(self.detector.means[column])

    def implausible(self, numbers: Floats) -> Mask:
        return (numbers < self.ranges[0]) | (numbers > self.ranges[1])

    def marks(self, numbers: Floats, weights: CellWeights | None) -> Mask:
        counts = np.count_nonzero(~np.isnan(numbers), axis=1)

        def lone(marks: Mask) -> Mask:
            return marks & ~suspects.in_company(marks.sum(axis=1), counts)[:, None]

        marks = lone(self.implausible(numbers))
        if (detector := self.detector) is None:
            return marks
        sizes = detector.sizes(np.where(marks, np.nan, numbers), weights, suspects.TRIM)
        return marks | lone(sizes >= detector.limit)


def looks_contaminated(
    filled: Floats, judged: Mask, held_out: Floats, cols: Integers, weights: CellWeights | None
) -> bool:
    """Say whether a search for gross errors is worth its cost, from what a fit has left.

    `filled` is the standardised table, and `judged` marks its observed cells that have a scale.
    `held_out` are the fit's standardised errors in the columns `cols`.
    """
    if ResidualTail(
        size_counts(held_out[np.count_nonzero(judged, axis=0)[cols] > 0]), 1.0
    ).looks_contaminated:
        return True
    count, columns = filled.shape
    farthest = np.maximum(
        filled.max(axis=0, where=judged, initial=0), -filled.min(axis=0, where=judged, initial=0)
    )
    if (farthest**2 > _DOMINANT * judged.sum(0)).any():
        return True
    if count < _ROWS_PER_COLUMN * columns:
        return False
    # A lone error may not have been held out, so each column is also regressed on the others.
    precision = np.linalg.inv(filled.T @ filled / count + suspects.LEAST_SCALE**2 * np.eye(columns))

    def errors_of(rows: slice) -> Floats:
        errors = np.abs(filled[rows] @ (precision / precision.diagonal()))
        errors = errors if weights is None else errors * weights.relative[rows] ** 0.5
        return np.where(judged[rows], errors, np.nan)

    def counts_in(rows: slice) -> Integers:
        errors = errors_of(rows) / np.maximum(scales, suspects.LEAST_SCALE)
        far = np.flatnonzero((errors > 2).any(axis=1))
        errors[far] /= _row_inflations(errors[far])
        return size_counts(errors[judged[rows]])

    scales = _column_scales(errors_of(np.s_[:: 1 + count // 5000]))
    return ResidualTail(np.sum(list(map(counts_in, blocks(filled))), 0), 1.0).looks_contaminated


def searched(
    numbers: Floats,
    weights: CellWeights | None,
    judged: Mask,
    options: FitOptions,
    most_rows: int = 0,
) -> Detector | None:
    """Fit and trim in turn, and return the detector if it finds any cells in the `judged` columns.

    This is like the cellwise minimum covariance determinant (Raymaekers and Rousseeuw, 2024).
    With `most_rows`, it is fitted to about so many, and still judges them all.
    """
    thinning = len(numbers) // most_rows if most_rows else 0
    some = slice(None, None, 1 + max(numbers.size // _MOST_FITTED, thinning))
    sample, own, before = numbers[some], part(weights, some), math.inf
    trimmed, options = sample, replace(options, tol=10 * options.tol, max_iter=None)
    for _ in range(suspects.MOST_ROUNDS):
        detector = Detector.fit(trimmed, own, options)
        detector = replace(detector, scales=np.where(judged, 1.0, np.inf))
        for trim in math.inf, suspects.TRIM:
            scales = detector.scales * np.where(
                judged, _column_scales(detector.sizes(sample, own, trim)), 1
            )
            detector = replace(
                detector, scales=np.maximum(scales, suspects.LEAST_SCALE / detector.noise**0.5)
            )
        sizes = detector.sizes(sample, own, suspects.TRIM)
        spreads = (detector.units * detector.scales * detector.noise**0.5)[judged]
        spread = float(np.exp(np.log(spreads[np.isfinite(spreads)]).mean()))
        logger.info("looking for suspect values: %d stand out", np.sum(sizes > suspects.TRIM))
        tail = ResidualTail(size_counts(sizes[~np.isnan(sizes)]), 1.0)
        if spread > suspects.SETTLED * before or not tail.looks_contaminated:
            break
        trimmed, before = np.where(sizes > suspects.TRIM, np.nan, sample), spread
    sizes = (
        sizes if len(sample) == len(numbers) else detector.sizes(numbers, weights, suspects.TRIM)
    )
    limit = ResidualTail(size_counts(sizes[~np.isnan(sizes)]), 1.0).limit
    return replace(detector, limit=limit) if math.isfinite(limit) else None
