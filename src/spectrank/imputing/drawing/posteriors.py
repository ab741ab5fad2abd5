"""The posteriors of a table model's parameters, one of which lies behind any set of draws."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ...checks import Floats, Integers
from ...distributions.predictive import Predictive
from ...distributions.truncated import TruncatedCells
from ...errors import logger
from ...models.time.dynamics import Interpolation
from ...models.time.in_time import InTime
from ...selection.copies import find_originals
from ...solvers.series.interpolation import interpolated
from ...tables.cells import Cells
from ..columns import ColumnSummary, count_overlap
from ..number_model import NumberModel
from .partners import Partners
from .posterior import DrawGaps, ParameterPosterior
from .refitted import RefittedPosterior

# Rows that hold less than this share of the fit's values leave so wide a doubt in any analysis of
# them that the fit's shrinkage is small beside it.
_TELLING_SHARE = 1 / 8
_MOST_SLOPES = 200  # For a column. A very wide table could not hold one for every pair.
_ROWS_PER_SLOPE = 4  # With fewer, the fill's own shrinkage limits how uncertain a slope is.
_PRIOR_ROWS = 6  # They keep the spread of a column with few values from being drawn wildly.
_BATCH_CELLS = 1000  # With fewer, a draw costs no more than the calls that make it.
_LEAST_NOISE = 0.1  # Of a gap's variance: what a partner must leave.


def is_telling(cells: Cells, columns: ColumnSummary) -> bool:
    """Say whether some rows hold a fair share of what the fit saw, of each column and each pair."""
    seen = ~cells.gaps
    has_columns = (seen.sum(axis=0) >= _TELLING_SHARE * columns.counts)[columns.varies].all()
    return (
        bool(has_columns)
        and count_overlap(seen, columns.varies) >= _TELLING_SHARE * columns.overlap
    )


def find_posterior(model: NumberModel, cells: Cells, seed: int) -> ParameterPosterior:
    """Return the posterior given the fit and these rows, which may or may not have been in it.

    Rows that can speak for themselves are refitted. To others the fitted model is the prior.
    """
    if isinstance(model.model, InTime):
        return PathPosterior(model)
    originals = cells.take(find_originals(cells))  # A copy adds nothing.
    if not (cells.gaps.any() and model.columns.varies.any() and is_telling(cells, model.columns)):
        logger.info("drawing from the fitted model, to which these rows add little")
        return FittedPosterior(model, None)
    if refitted := RefittedPosterior.fit(model, originals, seed):
        logger.info("drawing from mixtures that are refitted to resamples of these rows")
        return refitted
    logger.info("drawing from the fitted model, and from the pairs of columns that it misses")
    return FittedPosterior(
        model, Partners.fit(model, originals.unbounded, np.random.default_rng(seed))
    )


def _predict_freely(model: NumberModel, cells: Cells) -> Predictive:
    """Return the gaps' distribution without their bounds, found once for all the imputations."""
    return cells.derive(model, lambda: model.predict(cells.unbounded, with_spread=True))


def _draw_scores(model: NumberModel, cells: Cells, rng: np.random.Generator) -> Floats:
    """Draw the standard scores of all the columns: the model's own, and noise for the others."""
    stream = cells.derive(model.columns, lambda: _stream_scores(model, cells, rng))
    return model.columns.spread_over_all(next(stream), rng.standard_normal(cells.values.shape))


def _stream_scores(model: NumberModel, cells: Cells, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield draws of the model's scores. A few independent rows are drawn in growing batches."""
    scaled = model.standardise(cells)
    copies = 1
    while True:
        batch = scaled if copies == 1 else scaled.take(np.tile(np.arange(len(cells)), copies))
        yield from np.split(model.model.draw_scores(batch, rng), copies)
        if cells.order is None and cells.groups is None and len(batch) * cells.width < _BATCH_CELLS:
            copies *= 32


class ColumnErrors(NamedTuple):
    """One draw of the errors in each column's level, slopes and spread, as in a regression.

    They are a part of the calibrated variance, and do not add to it.

    Attributes:
        levels, slopes: Standard scores, for each column and for each of the `predictors` on it.
        spreads: Each column's factor, with a mean square of 1.
        slope_variances: Those of a column's slopes, over that of its noise.
    """

    levels: Floats
    slopes: Floats
    spreads: Floats
    predictors: Integers
    slope_variances: Floats

    @classmethod
    def draw(cls, columns: ColumnSummary, rng: np.random.Generator) -> "ColumnErrors":
        counts = np.maximum(columns.counts, 1)
        width = len(counts)
        # A variance's posterior is an inverse chi-square, here scaled to a mean of 1.
        dof = counts + _PRIOR_ROWS
        spreads = np.sqrt((dof - 2) / rng.chisquare(dof))
        levels = rng.standard_normal(width)
        predictors = np.arange(columns.varies.sum())[:: 1 + width // _MOST_SLOPES]
        slopes = rng.standard_normal((len(predictors), width))
        return cls(
            levels, slopes, spreads, predictors, 1 / np.maximum(counts, _ROWS_PER_SLOPE * width)
        )

    def apply(self, scaled: Floats, level_variances: Floats) -> tuple[Floats, Floats]:
        """Return the shift and the scale of each gap's standard score, given `scaled` rows."""
        regressors = np.nan_to_num(scaled[:, self.predictors])
        leverages = (
            level_variances + np.sum(regressors**2, axis=1, keepdims=True) * self.slope_variances
        )
        shifts = self.levels * np.sqrt(level_variances)
        shifts = shifts + regressors @ (self.slopes * np.sqrt(self.slope_variances))
        return shifts / np.sqrt(1 + leverages), self.spreads / np.sqrt(1 + leverages)


class FittedPosterior(ParameterPosterior):
    """The fitted model, in its own shape and at its intervals' scale, with any `partners` it lacks.

    Each imputation has its own `ColumnErrors`.
    """

    def __init__(self, model: NumberModel, partners: Partners | None) -> None:
        self._model = model
        self._partners = partners

    def draw_parameters(self, rng: np.random.Generator) -> DrawGaps:
        model = self._model
        errors = ColumnErrors.draw(model.columns, rng)
        partners = None if self._partners is None else self._partners.draw(rng)

        def draw(cells: Cells) -> Floats:
            predictive = _predict_freely(model, cells)
            scaled = model.columns.standardise(cells).values
            shifts, scales = errors.apply(scaled, 1 / np.maximum(model.columns.counts, 1))
            if partners is not None:
                others, effects = partners
                explained = effects**2 * ~np.isnan(scaled[:, others])
                terms = effects * Partners.regressors(model, cells)[:, others]
                shifts += model.columns.spread_over_all(terms)
                scales *= np.sqrt(
                    np.maximum(1 - model.columns.spread_over_all(explained), _LEAST_NOISE)
                )
            means = predictive.mean + predictive.deviation * shifts
            scores = _draw_scores(model, cells, rng)
            if model.zeros is not None:  # A mixture's scores are far from Gaussian there.
                own = model.zeros.columns
                scores[:, own] = rng.standard_normal((len(cells), len(own)))
            return model.values_at(means, predictive.deviation * scales, scores, cells.gaps)

        return draw


class PathPosterior(ParameterPosterior):
    """The fitted model in time, whose paths through the gaps are at its intervals' scale.

    Each imputation has its own `ColumnErrors`, with slopes on the values nearest to a gap. A path
    is bent into the bounds by its quantiles, since drawing a row again would break it.
    """

    def __init__(self, model: NumberModel) -> None:
        self._model = model

    def draw_parameters(self, rng: np.random.Generator) -> DrawGaps:
        model = self._model
        errors = ColumnErrors.draw(model.columns, rng)

        def draw(cells: Cells) -> Floats:
            predictive = _predict_freely(model, cells)
            bent = TruncatedCells.match(predictive, cells.gaps, model.is_positive, cells.bounds)
            shifts, scales = errors.apply(*cells.derive(self, partial(self._regress, cells)))
            scores = shifts + scales * _draw_scores(model, cells, rng)
            values = cells.reveal(bent.cells, bent.quantiles(ndtr(scores[bent.cells]))).values
            if model.zeros is None:
                return values
            return np.clip(model.zeros.values_at(values, predictive.mean, scores), *cells.bounds)

        return draw

    def _regress(self, cells: Cells) -> tuple[Floats, Floats]:
        """Return the scaled values nearest to each cell, and the variance of its level's error.

        Far from any value a fill is its column's level, which a persistent series shows poorly.
        """
        assert cells.order is not None
        columns = self._model.columns
        scaled = self._model.standardise(cells).values
        counts = np.maximum(columns.counts, 1)
        if (timeline := cells.order.timeline).columns is not None:
            return scaled, 1 / counts
        grid = timeline.gridded(scaled)
        nearest, steps = interpolated(grid, timeline.ages, cells.order.causal)
        # In these units a step's variance is 2(1 - r), and a mean's (1 + r) / (1 - r) / count.
        roughness = np.clip(Interpolation.fit(grid, timeline.ages).step_variances, 1e-3, 2)
        excess = (4 / roughness - 2) * -np.expm1(-roughness * steps)
        inflation = 1 + columns.spread_over_all(timeline.tabled(excess, scaled))
        return timeline.tabled(nearest, scaled), np.minimum(inflation / counts, 1)
