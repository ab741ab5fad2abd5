"""From a log's entries to its ranking model: whether time helps, the settings and the fit."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...errors import logger
from ...kernels.sparse import Pair
from ...kernels.threads import serial_blas
from ...operators.terms.observed import EntryGroup, InMemory, Observed
from ...solvers.ranking.low_rank import LowRankFilter
from ..log.observations import CodedEntries
from .fitter import Fitter
from .forms import affordable_inversions, first_settings, tuned_filter
from .grades import STRONG, Grading, counts, graded_on_cluster
from .history import History
from .model import RankingModel, precedence_of
from .settings import LAPSES, MOST_REPEAT, REPEATS, TIME, TIME_ROUGHLY, WEAK, FilterSettings
from .tuning import Tuner
from .validation import ranking_folds, tested_rows

_CLEAR = 3.0  # Standard errors. Time has several ways to look good by chance.
_FEW_TESTED = 0.025  # Of the pairs. A fold then lacks about one in 200, and its filter is kept.


class LearnedRanking(NamedTuple):
    """A `model`, its NDCG@10 on any held-out events, and how much of that any times gave."""

    model: RankingModel
    ndcg: float | None
    time_gain: float | None


class _GradedLog(NamedTuple):
    """A log's cells' `grades`, its `history`, and that of a `sample` of its rows."""

    grades: Pair
    history: History
    sample: History

    @classmethod
    def of(
        cls, entries: Observed, times: Floats | None, grading: Grading, seed: int
    ) -> "_GradedLog":
        shape = entries.shape
        if not isinstance(entries, InMemory):
            cells = entries.reduced(
                partial(_of_rows, tested_rows(entries.counts[0], seed)), _joined
            )
            sample = History.of(cells.rows, cells.cols, grading(cells.values), None, shape)
            return cls(graded_on_cluster(entries, grading), History.elsewhere(shape), sample)
        history = History.of(
            entries.op.rows, entries.op.cols, grading(entries.values), times, shape
        )
        by_row = history.cells()
        by_column = by_row.astype(float).transposed(shape[1]).astype(np.float32)
        rows = np.flatnonzero(tested_rows(np.diff(by_row.indptr), seed))
        return cls((by_row, by_column), history, history.take(history.seen.entries_of(rows)[1]))

    def without_times(self) -> "_GradedLog":
        return _GradedLog(self.grades, self.history.without_times(), self.sample.without_times())


def _of_rows(marks: Mask, cells: EntryGroup) -> EntryGroup:
    return cells.take(marks[cells.rows])


def _joined(parts: list[EntryGroup]) -> EntryGroup:
    return EntryGroup(*(np.concatenate([part[k] for part in parts]) for k in range(3)))


class _Tuners(NamedTuple):
    """The tuners for choices that are `new` to their rows and for `every` choice."""

    new: Tuner
    every: Tuner
    fitters: list[Fitter]

    @classmethod
    def of(cls, log: _GradedLog, wanted: int, seed: int) -> "_Tuners":
        folds = ranking_folds(*log, wanted, seed)
        fitters = [Fitter(fold.grades, fold.history, wanted, seed) for fold in folds]
        # Popularity would give the held-out pairs away.
        precedence = precedence_of(np.zeros(log.history.width, int), seed)
        new = Tuner([fold.new for fold in folds], fitters, precedence)
        return cls(new, Tuner([fold.every for fold in folds], fitters, precedence), fitters)

    def in_time(self, start: FilterSettings) -> FilterSettings | None:
        """Return rough settings that use time, if they are clearly better than none."""
        best = self.new.climbed(start, TIME_ROUGHLY, patient=True)
        if self.new.lead(best, start) <= _CLEAR:
            best = start
        if start.repeat:
            # Their weight comes first, or fading could win just by lowering it.
            steady = self.every.climbed(best, REPEATS, patient=True)
            fading = self.every.climbed(steady, LAPSES, patient=True) if steady.repeat else steady
            best = fading if self.every.lead(fading, steady) > _CLEAR else best
        return None if best == start else best

    def time_gain(self, best: FilterSettings) -> float:
        tuners = (self.new, self.every) if best.lapse else (self.new,)
        return max((own.ndcg(best) or 0) - (own.ndcg(best.timeless) or 0) for own in tuners)


def learn_ranking(
    coded: CodedEntries, times: Floats | None, liked: float | None, seed: int
) -> LearnedRanking:
    """Tune and fit. Times that do not clearly help are dropped."""
    entries, grading = coded.entries, Grading.of(coded.entries, liked)
    log, wanted = _GradedLog.of(entries, times, grading, seed), grading.wanted
    is_here = log.history.seen.complete
    inversions = affordable_inversions(entries.shape, log.grades[0].size) if is_here else 0
    start = first_settings(inversions, is_here)
    chosen, strong = (counts(log.grades[1], entries.shape[0], least) for least in (1, STRONG))
    if (strong < chosen).any():
        start = replace(start, weak=0.4 if wanted == STRONG else 0.7)
    start = replace(start, repeat=MOST_REPEAT * log.history.has_repeats)

    tuners = _Tuners.of(log, wanted, seed)
    if times is not None:
        if timed := tuners.in_time(start):
            start = timed
        else:
            log = log.without_times()
            tuners = _Tuners.of(log, wanted, seed)
    best = tuners.new.climbed(start, WEAK) if start.weak < 1 else start
    best = tuned_filter(tuners.new, best, inversions)
    if best.fade or best.order or best.trend:
        best = tuners.new.climbed(best, TIME)
    if best.repeat:
        best = tuners.every.climbed(best, REPEATS, patient=True)
    if best.lapse:
        best = tuners.every.climbed(best, {**LAPSES, **REPEATS})
    gain = None if times is None else max(tuners.time_gain(best), 0.0)
    if log.history.times is not None and not gain:  # The tuned filter has no need of them.
        best, log = best.timeless, log.without_times()
    ndcg = tuners.new.ndcg(best)

    logger.info("fitting all %d pairs", entries.size)
    whole = fitter = Fitter(log.grades, log.history, wanted, seed)
    if best.rank and ndcg is not None:
        if len(log.sample.cols) <= _FEW_TESTED * entries.size:
            fitter = tuners.fitters[0].with_history(log.history)
        else:
            with serial_blas():
                fitter.start_from(tuners.fitters[0], best)
    del tuners
    scorer = fitter(best)
    if not is_here:
        assert isinstance(scorer.filter, LowRankFilter)
        scorer = replace(scorer, filter=scorer.filter.with_factors(whole.choices(best.weak)))
    popularity = strong if wanted == STRONG else chosen
    known = coded.rows, coded.cols, log.history, popularity, precedence_of(popularity, seed)
    return LearnedRanking(RankingModel(*known, grading, scorer), ndcg, gain)
