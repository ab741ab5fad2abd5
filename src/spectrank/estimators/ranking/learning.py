"""From a log's entries to its ranking model: the form that fits, its settings and the fit."""

from dataclasses import replace

import numpy as np

from ...checks import Integers
from ...errors import logger
from ...kernels.sparse import CompressedRows, Pair
from ...kernels.threads import serial_blas
from ...operators import Entries
from ...operators.terms.observed import InMemory, Observed
from ...solvers.ranking.low_rank import LowRankFilter, Spectrum
from ..log.observations import CodedEntries
from ..log.seen import SeenCells
from .grades import STRONG, Grading, counts, graded
from .model import RankingModel, precedence_of
from .tuning import EXACT, LOW_RANK, WEAK, FilterSettings, Fitter, tuned
from .validation import ranking_folds

MOST_EXACT = 16_384  # Ids on the shorter side, whose inverse then takes 1 GiB.
_MOST_TUNED = 3072  # With more, the settings are chosen on so many of the busiest.
_FIRST_LOW_RANK = FilterSettings(a=0.5, b=0.25, g=0.0, ridge=4.0, rank=64)


def _busiest(entries: InMemory) -> InMemory:
    """Return the log of the busiest ids on its shorter side."""
    side, shape = int(entries.shape[1] <= entries.shape[0]), list(entries.shape)
    ranks = np.argsort(np.argsort(-entries.counts[side], kind="stable"))
    cells = [entries.op.rows, entries.op.cols]
    cells[side], shape[side] = ranks[cells[side]], _MOST_TUNED
    kept = cells[side] < _MOST_TUNED
    return InMemory(
        Entries(cells[0][kept], cells[1][kept], (shape[0], shape[1])), entries.values[kept]
    )


def _chosen(
    entries: Observed, grades: Pair, grading: Grading, least: int, start: FilterSettings, seed: int
) -> tuple[FilterSettings, float | None, Spectrum | None]:
    """Return the settings, their held-out NDCG, and any spectrum to start the fit from."""
    ladders = LOW_RANK if start.rank else EXACT
    popularity, strong = (counts(grades[1], entries.shape[0], k) for k in (1, STRONG))
    if (strong < popularity).any():
        start, ladders = replace(start, weak=0.4 if least == STRONG else 0.7), {**WEAK, **ladders}
    folds = ranking_folds(entries, grades, grading, least, seed)
    fitters = [Fitter(fold.grades, seed) for fold in folds]
    # Popularity would give the held-out pairs away.
    precedence: Integers = precedence_of(np.zeros(entries.shape[1], int), seed)
    best, ndcg = tuned(folds, fitters, start, ladders, precedence)
    return best, ndcg, fitters[0].spectrum(best) if best.rank and ndcg is not None else None


def learn_ranking(
    coded: CodedEntries, liked: float | None, seed: int
) -> tuple[RankingModel, float | None]:
    """Return the model, and its NDCG on held-out pairs if there were enough."""
    entries, least = coded.entries, 1 if liked is None else STRONG
    grading, shorter = Grading.of(entries, liked), min(entries.shape)
    grades, spectrum = graded(entries, grading), None
    if not isinstance(entries, InMemory) or shorter > MOST_EXACT:
        with serial_blas():
            settings, ndcg, spectrum = _chosen(
                entries, grades, grading, least, _FIRST_LOW_RANK, seed
            )
    elif shorter > _MOST_TUNED:
        part = _busiest(entries)
        settings, ndcg, _ = _chosen(
            part, graded(part, grading), grading, least, FilterSettings(), seed
        )
        # It is the ridge itself that carries over, and not its ratio to the mean of s^2.
        ratio = (part.size / _MOST_TUNED) / (entries.size / shorter)
        settings = replace(settings, ridge=settings.ridge * ratio ** (1 - 2 * settings.b))
    else:
        settings, ndcg, _ = _chosen(entries, grades, grading, least, FilterSettings(), seed)
    logger.info("fitting all %d pairs", entries.size)
    fitter = Fitter(grades, seed)
    fitted, choices = fitter(settings, spectrum), fitter.choices(settings.weak)
    if isinstance(by_row := choices.sides[0], CompressedRows):
        seen = SeenCells(np.append(by_row.indptr, by_row.size), by_row.indices)
        sizes = by_row.values
    else:
        assert isinstance(fitted, LowRankFilter)
        seen, sizes = SeenCells.of_entries(entries, entries.shape[0]), np.empty(0, np.float32)
        fitted = fitted.with_factors(choices)
    popularity = counts(grades[1], entries.shape[0], least)
    known = coded.rows, coded.cols, seen, sizes, popularity, precedence_of(popularity, seed)
    return RankingModel(*known, grading, settings, fitted), ndcg
