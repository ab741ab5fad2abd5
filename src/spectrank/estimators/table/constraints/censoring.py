"""The model of a table's cells that lie beyond a detection limit, in the caller's units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from ....checks import Floats, Integers, Mask
from ....errors import logger
from ....kernels.threads import serial_blas
from ....solvers.censored.factors import (
    CensoredFactors,
    CensoredRows,
    fit_censored,
    independent_start,
    with_factors,
)
from ....storage.records import stored
from ....tables.frames import moments
from ....tables.kinds import Amount, Category, Number
from ....tables.recall import row_hashes
from ..candidates import blocks
from ..design.level_scores import CodedRows, LevelCoding, LevelScores
from ..rows import TableRows
from .truncation import TruncatedCells

_LOOSE = 0.1  # Limits that leave out no more of a column's values at each end are only bounds.
_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 200_000, 200, 10_000  # Of the sample that is fitted.
_MOST_TERMS, _MOST_SCORES = 7, 16  # As in `LevelCoding`.
_MARGINAL_STEPS, _REFIT_STEPS = 30, 10
_OTHERS_NATS = 3.0  # The most that the other columns may say for or against one's log scale.
_SAME_UNITS = 0.8  # Columns whose log spreads vary by less are taken to be in one unit.


@stored("censored_scale", "is_log means scales")
@dataclass(frozen=True, eq=False)
class CensoredScale:
    """The units in which the model sees each column: a value, or its log, less a mean over a scale.

    A column with a scale of 0 has too few values, and is left out.
    """

    is_log: Mask
    means: Floats
    scales: Floats

    @classmethod
    def fit(cls, numbers: Floats, is_log: Mask, are_low: bool) -> tuple["CensoredScale", Floats]:
        """Also return offsets that put the columns' soft limits in one unit, if they share one."""
        values = cls(is_log, np.zeros(1), np.ones(1)).forward(numbers)
        (means, scales), counts = (
            moments(values, np.isnan(values)),
            np.sum(~np.isnan(values), axis=0),
        )
        sure = scales[(scales > 0) & (counts >= np.median(counts))]
        if are_low and len(sure) and np.ptp(is_log * 1) == 0 and np.log(sure).std() < _SAME_UNITS:
            scale, means = np.median(sure), np.where(counts, means, np.nanquantile(values, 0.01))
            return cls(is_log, means, np.full(len(means), scale)), (means - means.mean()) / scale
        return cls(is_log, means, scales), np.zeros(len(means))

    def forward(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            values = np.where(self.is_log, np.log(np.maximum(values, 0)), values)
        return (values - self.means) / np.where(self.scales > 0, self.scales, 1)

    def of(self, rows: TableRows, tight: Mask, scores: Floats) -> CensoredRows:
        """Return the modelled columns, with any levels' `scores` beside them."""
        assert rows.limits is not None
        table, kept = self.forward(rows.numbers), self.scales > 0

        def beside(cells: Any) -> Any:
            return np.concatenate(
                [cells[..., kept], np.zeros((*cells.shape[:-1], scores.shape[1]), cells.dtype)], -1
            )

        table = np.hstack([np.where(np.isinf(table), np.nan, table)[:, kept], scores])
        is_soft, ends = tight & rows.limits.is_low, self.forward(rows.limits.ends)
        return CensoredRows(table, beside(ends), beside(tight & ~is_soft), beside(is_soft))


@stored("censoring", "scale level_scores factors middles floors counts fingerprint")
@dataclass(frozen=True, eq=False)
class Censoring:
    """A Gaussian factor model that knows the limits. It fills only tightly limited cells.

    Attributes:
        middles: The range of the middle of each column's values, of shape (2, columns).
        floors: 0 for a column that is taken not to be negative, or else minus infinity.
        counts: How many of each column's cells were observed.
        fingerprint: A sum of the fitted rows' hashes.
    """

    scale: CensoredScale
    level_scores: LevelScores
    factors: CensoredFactors
    middles: Floats
    floors: Floats
    counts: Integers
    fingerprint: int

    @classmethod
    def fit(
        cls,
        rows: TableRows,
        kinds: list[Category],
        declared: list[Number | None],
        fingerprint: int,
        seed: int,
    ) -> "Censoring | None":
        """Return the model, or None if the limits are too loose to need one."""
        assert rows.limits is not None
        middles = np.tile([[-np.inf], [np.inf]], rows.numbers.shape[1])
        for at, column in enumerate(rows.numbers.T):
            if len(values := column[~np.isnan(column)]):
                middles[:, at] = np.quantile(values, [_LOOSE, 1 - _LOOSE])
        if not _tight(rows, middles).any():
            return None
        logger.info("learning from the limits")
        least, is_free = (
            np.fmin.reduce(rows.numbers, initial=np.inf),
            [type(k) is Number for k in declared],
        )
        floors = np.where(
            (least >= 0) & (rows.limits.ends[1] > 0).all(axis=0) & ~np.array(is_free), 0, -np.inf
        )
        sample = rows[_sample(rows, seed)]
        with serial_blas():
            is_sure = np.array([isinstance(kind, Amount) for kind in declared])
            is_log = _log_columns(
                sample, _tight(sample, middles), (floors == 0) & (least > 0), is_sure
            )
            scale, offsets = CensoredScale.fit(
                sample.numbers, is_log, bool(rows.limits.is_low.any())
            )
            table, levels = (
                scale.forward(sample.numbers)[:, scale.scales > 0],
                CodedRows(sample.codes, kinds),
            )
            scores, own = LevelCoding(table, levels, _MOST_TERMS, _MOST_SCORES).fit(table, levels)
            known = scale.of(sample, _tight(sample, middles), own)
            offsets = np.append(offsets[scale.scales > 0], np.zeros(own.shape[1]))
            factors = independent_start(known)
            if known.table.size:
                factors = fit_censored(known, factors, offsets, _MARGINAL_STEPS).model
                factors = fit_censored(known, with_factors(factors, known), offsets).model
        return cls(
            scale,
            scores,
            factors,
            middles,
            floors,
            np.count_nonzero(~sample.gaps, axis=0),
            fingerprint,
        )

    @staticmethod
    def fingerprint_of(numbers: Floats) -> int:
        return int(row_hashes(numbers).sum() >> 1)

    def resampled(self, rows: TableRows, rng: np.random.Generator) -> "Censoring":
        """Return the model as refitted to a bootstrap sample of the fitted `rows`."""
        sample = rows[rng.choice(len(rows), len(_sample(rows, 0)))]
        known = self.scale.of(sample, _tight(sample, self.middles), self.level_scores(sample.codes))
        # Repeated rows would make a wide table's factors look exact.
        if not 0 < 2 * known.table.shape[1] < len(sample):
            return self
        with serial_blas():
            factors = fit_censored(known, self.factors, None, _REFIT_STEPS).model
        return replace(self, factors=factors)

    def unknowable(self, rows: TableRows) -> Mask:
        """Mark the columns that have limited gaps, and too few values to model."""
        return _tight(rows, self.middles).any(axis=0) & (self.scale.scales == 0)

    def predicted(
        self, rows: TableRows, rng: np.random.Generator | None = None
    ) -> tuple[TruncatedCells, Floats]:
        """Return the tight cells' distributions and, given `rng`, a joint draw of their levels."""
        assert rows.limits is not None
        scale, kept, tight = self.scale, self.scale.scales > 0, _tight(rows, self.middles)
        found, width = np.zeros((3, *tight.shape)), int(kept.sum())
        limited = np.flatnonzero(tight[:, kept].any(axis=1))
        with serial_blas():
            for block in blocks(tight[limited], 8 + self.factors.loadings.shape[1]):
                own = rows[at := limited[block]]
                known = scale.of(own, tight[at], self.level_scores(own.codes))
                posterior = self.factors.posterior(known)
                # A soft limit leaves no edge to cut at, so its cells keep their tilted moments.
                tilted = self.factors.tilted(known, posterior.cavity)[:2]
                means, variances = np.where(known.is_soft, tilted, posterior.cavity)
                draws = (
                    0 * means if rng is None else self.factors.standardised_draws(posterior, rng)
                )
                found[np.ix_(np.arange(3), at, kept)] = np.stack([means, variances**0.5, draws])[
                    ..., :width
                ]
        if (soft := self.factors.soft_limit) is not None:
            # Where few values are seen, the column's own level and loadings are uncertain too.
            terms, noise = 1 + self.factors.loadings.shape[1], self.factors.noise[:width]
            doubt = (noise + soft.width**2) * terms / (self.counts[kept] + terms)
            found[1][:, kept] = np.sqrt(found[1][:, kept] ** 2 + doubt)
        ends = np.stack([np.clip(self.floors, *rows.bounds), rows.bounds[1]])
        means, deviations = scale.means + scale.scales * found[0], scale.scales * found[1]
        means[:, ~kept], deviations[:, ~kept] = _uninformed(
            ends[..., ~kept], self.middles[0, ~kept]
        )
        if rng is not None:
            found[2][:, ~kept] = rng.standard_normal((len(rows), len(kept) - width))
        is_log = np.broadcast_to(scale.is_log & kept, tight.shape)[tight]
        cells = TruncatedCells(tight, means[tight], deviations[tight], is_log, ends[:, tight])
        return cells, ndtr(found[2][tight])


def _tight(rows: TableRows, middles: Floats) -> Mask:
    """Mark the gaps whose limits say more of them than their column's values do."""
    assert rows.limits is not None
    low, high = rows.limits.ends
    return rows.gaps & (rows.limits.is_low | (low > middles[0]) | (high < middles[1]))


def _sample(rows: TableRows, seed: int) -> Any:
    most = int(np.clip(_MOST_CELLS // rows.numbers.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    return np.sort(np.random.default_rng(seed).permutation(len(rows))[:most])


def _uninformed(ends: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return means and deviations that are nearly uniform between two ends, or stay near one.

    With no end to go by they are below any one value that the column has, in `values`.
    """
    low, high = ends
    high = np.where(np.isinf(high) & (low <= 0), np.where(np.isfinite(values), values, 0), high)
    is_closed = np.isfinite(low) & np.isfinite(high)
    near, far = np.where(np.isfinite(high), high, low), np.where(is_closed, low, 0)
    return np.where(is_closed, (near + far) / 2, near), np.abs(near - far) * np.where(
        is_closed, 10, 0.5
    )


def _log_columns(rows: TableRows, tight: Mask, is_possible: Mask, is_sure: Mask) -> Mask:
    """Mark the columns whose values and limits are likelier if log-normal than if normal."""
    assert rows.limits is not None
    totals, are_low = np.zeros((2, len(is_possible))), bool(rows.limits.is_low.any())
    for total, is_log in zip(totals, (is_possible & False, is_possible), strict=True):
        scale, offsets = CensoredScale.fit(rows.numbers, is_log, are_low)
        known, kept = scale.of(rows, tight, np.empty((len(rows), 0))), scale.scales > 0
        if not (is_possible.any() and kept.any()):
            return is_possible
        fit = fit_censored(known, independent_start(known), offsets[kept], _MARGINAL_STEPS)
        slopes = np.log(np.where(is_log | rows.gaps, rows.numbers, 1)[:, kept] * scale.scales[kept])
        total[kept] = fit.log_likelihoods - np.nansum(slopes, axis=0)
    gains = (totals[1] - totals[0]) * is_possible
    if are_low and is_possible.all():  # One instrument has one scale.
        gains[:] = gains.sum()
    return is_possible & (
        is_sure | (gains + np.clip(gains.sum() - gains, -_OTHERS_NATS, _OTHERS_NATS) > -1)
    )
