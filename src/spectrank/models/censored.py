"""The model of a table's cells that lie beyond a detection limit, in the caller's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from ..checks import Floats, Integers, Mask
from ..distributions.truncated import TruncatedCells
from ..errors import logger
from ..kernels.threads import serial_blas
from ..solvers.censored.factors import (
    CensoredFactors,
    CensoredRows,
    fit_censored,
    independent_start,
    with_factors,
)
from ..storage.records import stored
from ..storage.shapes import expect
from ..tables.cells import Cells, split_rows
from ..tables.kinds import Amount, Number
from .categories.level_scores import LevelCoding, LevelScores
from .censored_scale import MARGINAL_STEPS, CensoredScale, choose_log_columns

_LOOSE = 0.1  # Limits that leave out no more of a column's values at each end censor nothing.
_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 200_000, 200, 10_000  # Of the sample that is fitted.
_MOST_TERMS, _MOST_SCORES = 7, 16  # As in `LevelCoding`.
_REFIT_STEPS = 10


@stored("censoring", "scale level_scores factors middles floors counts")
@dataclass(frozen=True, eq=False)
class CensoredModel:
    """A Gaussian factor model that knows the limits, and answers for the censored cells alone.

    A gap is censored if its limits cut into the middle of its column. The others in its row then
    learn from that too, which truncating one gap at a time could not give.

    Attributes:
        middles: The range of the middle of each column's values, of shape (2, columns).
        floors: 0 for a column that is taken not to be negative, or else minus infinity.
        counts: How many of each column's cells were observed.
    """

    scale: CensoredScale
    level_scores: LevelScores
    factors: CensoredFactors
    middles: Floats
    floors: Floats
    counts: Integers

    @classmethod
    def fit(
        cls, cells: Cells, declared: Sequence[Number | None], seed: int
    ) -> "CensoredModel | None":
        """Return the model, or None if no cell is censored. Columns may have `declared` kinds."""
        middles = np.tile([[-np.inf], [np.inf]], cells.width)
        for at, column in enumerate(cells.precise_values.T if cells.limits else ()):
            if len(values := column[~np.isnan(column)]):
                middles[:, at] = np.quantile(values, [_LOOSE, 1 - _LOOSE])
        if cells.limits is None or not _find_censored(cells, middles).any():
            return None
        logger.info("learning from the limits")
        least = np.fmin.reduce(cells.values, initial=np.inf)
        is_signed = np.array([kind == Number() for kind in declared]) | (least < 0)
        is_signed |= (cells.limits.ends[1] <= 0).any(axis=0)
        is_amount = np.array([isinstance(kind, Amount) for kind in declared])
        rows = np.random.default_rng(seed).permutation(len(cells))[: _sample_size(cells)]
        sample = cells.take(np.sort(rows))
        censored = _find_censored(sample, middles)
        with serial_blas():
            is_log = choose_log_columns(sample, censored, ~is_signed & (least > 0), is_amount)
            scale, offsets = CensoredScale.fit(sample, is_log)
            table = scale.forward(sample.precise_values)[:, scale.kept]
            scaled = Cells(table, sample.codes, sample.categories)
            level_scores, design = LevelCoding(scaled, _MOST_TERMS, _MOST_SCORES).fit(scaled)
            scores = design.values[:, scaled.width :]
            offsets = np.append(offsets[scale.kept], np.zeros(scores.shape[1]))
            factors = _fit_factors(scale.prepare(sample, censored, scores), offsets)
        counts = np.count_nonzero(~sample.gaps, axis=0)
        return cls(scale, level_scores, factors, middles, np.where(is_signed, -np.inf, 0), counts)

    def _prepare(self, cells: Cells) -> CensoredRows:
        censored = _find_censored(cells, self.middles)
        return self.scale.prepare(cells, censored, self.level_scores(cells.codes))

    def resample(self, cells: Cells, rng: np.random.Generator) -> "CensoredModel":
        """Return the model as refitted to a bootstrap sample of these rows."""
        rows = self._prepare(cells.take(rng.choice(len(cells), _sample_size(cells))))
        count, width = rows.table.shape
        if not 0 < 2 * width < count:  # Repeated rows would make a wide table's factors look exact.
            return self
        with serial_blas():
            return replace(self, factors=fit_censored(rows, self.factors, None, _REFIT_STEPS).model)

    def find_unknowable(self, cells: Cells) -> Mask:
        """Mark the columns that have censored cells, and too few values to model."""
        return _find_censored(cells, self.middles).any(axis=0) & ~self.scale.kept

    def predict(self, cells: Cells) -> TruncatedCells:
        """Return the distributions of the censored cells."""
        return self._infer(cells, None)[0]

    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[TruncatedCells, Floats]:
        """Return the distributions of the censored cells, and one joint draw from them."""
        censored, scores = self._infer(cells, rng)
        return censored, censored.quantiles(ndtr(scores))

    def _infer(
        self, cells: Cells, rng: np.random.Generator | None
    ) -> tuple[TruncatedCells, Floats]:
        """Return the censored cells' distributions and, given `rng`, their standard scores."""
        kept = self.scale.kept
        width = int(kept.sum())
        censored = _find_censored(cells, self.middles)
        found = np.zeros((3, *censored.shape))
        means, variances, scores = found
        rows = np.flatnonzero(censored[:, kept].any(axis=1))
        with serial_blas():
            for block in split_rows(censored[rows], 8 + self.factors.loadings.shape[1]):
                inferred = self._infer_block(self._prepare(cells.take(rows[block])), rng)
                found[np.ix_(np.arange(3), rows[block], kept)] = inferred[..., :width]
        if (soft := self.factors.soft_limit) is not None:
            # Where few values are seen, the column's own level and loadings are uncertain too.
            terms = 1 + self.factors.loadings.shape[1]
            noise = self.factors.noise[:width] + soft.width**2
            variances[:, kept] += noise * terms / (self.counts[kept] + terms)
        bounds = np.broadcast_to(cells.bounds, (2, *censored.shape))
        ends = np.stack([np.clip(self.floors, *bounds), bounds[1]])
        locations = self.scale.means + self.scale.scales * means
        scales = self.scale.scales * np.sqrt(variances)
        locations[:, ~kept], scales[:, ~kept] = _guess(ends[..., ~kept], self.middles[0, ~kept])
        if rng is not None:
            scores[:, ~kept] = rng.standard_normal((len(cells), cells.width - width))
        is_log = np.broadcast_to(self.scale.is_log & kept, censored.shape)
        arrays = locations[censored], scales[censored], is_log[censored], ends[:, censored]
        return TruncatedCells(censored, *arrays), scores[censored]

    def _infer_block(self, rows: CensoredRows, rng: np.random.Generator | None) -> Floats:
        """Return each cell's mean and variance before its own cut, and a draw of its score."""
        posterior = self.factors.posterior(rows)
        # A soft limit leaves no edge to cut at, so its cells keep their tilted moments.
        tilted = self.factors.tilted(rows, posterior.cavity)[:2]
        means, variances = np.where(rows.is_soft, tilted, posterior.cavity)
        scores = 0 * means if rng is None else self.factors.standardised_draws(posterior, rng)
        return np.stack([means, variances, scores])

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        expect(self, middles=(2, columns), floors=(columns,), counts=(columns,))
        self.scale.check_shapes(columns)
        self.level_scores.check_shapes(levels)
        self.factors.check_shapes(int(self.scale.kept.sum()) + len(self.level_scores.owners))


def _fit_factors(rows: CensoredRows, offsets: Floats) -> CensoredFactors:
    """Fit independent columns first, since their limits bend the correlations that are seen."""
    independent = independent_start(rows)
    if not rows.table.size:
        return independent
    independent = fit_censored(rows, independent, offsets, MARGINAL_STEPS).model
    return fit_censored(rows, with_factors(independent, rows), offsets).model


def _find_censored(cells: Cells, middles: Floats) -> Mask:
    """Mark the gaps whose limits say more of them than their column's values do."""
    assert cells.limits is not None
    low, high = cells.limits.ends
    return cells.gaps & (cells.limits.is_low | (low > middles[0]) | (high < middles[1]))


def _sample_size(cells: Cells) -> int:
    return min(len(cells), int(np.clip(_MOST_CELLS // cells.width, _FEWEST_ROWS, _MOST_ROWS)))


def _guess(ends: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return locations and scales that are nearly uniform between two ends, or stay near one.

    With no end to go by they are below any one value that the column has, in `values`.
    """
    low, high = ends
    high = np.where(np.isinf(high) & (low <= 0), np.where(np.isfinite(values), values, 0), high)
    is_closed = np.isfinite(low) & np.isfinite(high)
    near = np.where(np.isfinite(high), high, low)
    far = np.where(is_closed, low, 0)
    scales = np.abs(near - far) * np.where(is_closed, 10, 0.5)
    return np.where(is_closed, (near + far) / 2, near), scales
