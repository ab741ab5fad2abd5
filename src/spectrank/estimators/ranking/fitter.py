"""Fitting scorers to one log, under many settings that share their costly parts."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ...checks import Floats, Integers
from ...errors import logger
from ...kernels.sparse import CompressedRows, Pair
from ...solvers.ranking.exact import exact_filter
from ...solvers.ranking.filter import Choices, Filter
from ...solvers.ranking.links import Links, shared_rows, transitions
from ...solvers.ranking.low_rank import USUAL_RANK, Spectrum, Split
from .grades import strengths
from .history import History
from .scorer import Scorer
from .settings import FilterSettings

T = TypeVar("T")


class Fitter:
    """Scorers for a log, given as its cells' `grades` and its `history`.

    `wanted` is the least grade that a list should hold.
    """

    def __init__(self, grades: Pair, history: History, wanted: int, seed: int) -> None:
        self._grades, self._history, self._wanted, self._seed = grades, history, wanted, seed
        self._spectra: dict[tuple[float, ...], Spectrum] = {}
        self._kept: dict[str, dict[tuple[Any, ...], Any]] = {}

    def _recall(self, most: int, make: Callable[..., T], *key: Any) -> T:
        """Return `make(*key)`, and keep its `most` recently used results.

        A cache of bound methods would hold this fitter's memory until a cycle is collected.
        """
        kept = self._kept.setdefault(make.__name__, {})
        if key not in kept and len(kept) >= most:
            del kept[next(iter(kept))]
        found = kept[key] = kept.pop(key) if key in kept else make(*key)
        return found

    def __call__(self, settings: FilterSettings) -> Scorer:
        own = FilterSettings(weak=settings.weak, trend=settings.trend, span=settings.span)
        fitted = self._recall(2, self._filter, own.with_filter_of(settings))
        if not settings.order:
            return Scorer(settings, self._wanted, fitted)
        links = self._recall(2, self._transitions, settings.weak, settings.reach)
        return Scorer(settings, self._wanted, fitted, links, self._trends(settings))

    def choices(self, weak: float) -> Choices:
        """Return the matrix of choices, in which a weak one has this size."""
        return self._recall(1, self._choices, weak)

    def start_from(self, other: "Fitter", settings: FilterSettings) -> None:
        """Find the directions for some settings from those of a fitter with nearly this log."""
        assert settings.rank is not None
        key = settings.weak, settings.a, settings.b, settings.rank
        self._spectrum(*key, start=other._spectrum(*key))

    def with_history(self, history: History) -> "Fitter":
        """Return a fitter with the same cells and filters, and another history."""
        twin = Fitter(self._grades, history, self._wanted, self._seed)
        twin._spectra = self._spectra
        names = (make.__name__ for make in (self._choices, self._shared_rows, self._damped))
        twin._kept = {name: self._kept.get(name, {}) for name in names}
        return twin

    def _choices(self, weak: float) -> Choices:
        by_row, by_column = (strengths(side, weak) for side in self._grades)
        return Choices.of((by_row, by_column))

    def _column_sums(self, weak: float) -> Floats:
        return self.choices(weak).column_sums

    def _filter(self, settings: FilterSettings) -> Filter:
        matrix = settings.weak, settings.a, settings.b
        if settings.rank is None:
            fitted = self._recall(3, self._exact, *matrix, settings.ridge)
        else:
            key = *matrix, settings.rank, settings.rest > 0, settings.negatives
            fitted = self._recall(2, self._damped, *key).filter(settings.ridge, settings.rest)
        emphases = self._recall(3, self._column_sums, settings.weak) ** settings.g
        return replace(fitted, weights=fitted.weights * emphases * self._trends(settings))

    def _exact(self, weak: float, a: float, b: float, ridge: float) -> Filter:
        return exact_filter(self.choices(weak), a, b, ridge)

    def _shared_rows(self, weak: float, a: float) -> Links:
        return shared_rows(self.choices(weak), a)

    def _damped(self, *key: Any) -> Split:
        """Return a split, with its negative links times the last of the `key`."""
        return self._recall(2, self._split, *key[:-1]).with_negatives(key[-1])

    def _split(self, weak: float, a: float, b: float, rank: int, has_rest: bool) -> Split:
        shared = self._recall(2, self._shared_rows, weak, a) if has_rest else None
        return self._spectrum(weak, a, b, rank).split(rank, shared)

    def _spectrum(
        self, weak: float, a: float, b: float, rank: int, start: Spectrum | None = None
    ) -> Spectrum:
        """Return at least `rank` directions. They are found from any `start`, or else the last."""
        own = self._spectra.get(key := (weak, a, b))
        if own is None or len(own.squares) < min(rank, len(own.vectors)):
            start = own or start or next(reversed(self._spectra.values()), None)
            # The last few directions converge slowly, so there are some to spare.
            width = max(32 * math.ceil(rank / 28), 0 if start else USUAL_RANK)
            width = rank if rank >= USUAL_RANK else width
            logger.info("finding %d directions", width)
            own = Spectrum.of(self.choices(weak), a, b, width, self._seed, start)
            self._spectra[key] = own
        return own

    @cached_property
    def _in_order(self) -> tuple[Integers, Floats]:
        """These are the events' positions in the history, oldest first, and their times."""
        times = self._history.times
        assert times is not None
        order = np.argsort(times, kind="stable")
        return order, times[order]

    def _transitions(self, weak: float, reach: float) -> Links:
        history, (order, times) = self._history, self._in_order
        assert history.ages is not None
        rows = CompressedRows.from_entries(history.rows[order], order, times, 1, history.row_count)
        at = rows.indices
        grades = history.grades[at].astype(np.float32)
        events = strengths(CompressedRows(rows.indptr, history.cols[at], grades), weak)
        return transitions(events, history.ages[at], reach, history.width)

    def _trends(self, settings: FilterSettings) -> Floats:
        if not settings.trend:
            return np.ones(self._history.width, np.float32)
        return self._recall(3, self._lifts, settings.span) ** settings.trend

    def _lifts(self, span: float) -> Floats:
        """Return each column's recent choices, over what its share of all would give it."""
        history, (order, times) = self._history, self._in_order
        is_wanted = history.grades[order] >= self._wanted
        times, cols = times[is_wanted], history.cols[order[is_wanted]]
        later = 1 - times.searchsorted(times, "right") / len(times)
        recent = np.bincount(cols, np.exp(-later / span), history.width)
        expected = np.bincount(cols, minlength=history.width) * recent.sum() / max(len(cols), 1)
        return ((recent + 1) / (expected + 1)).astype(np.float32)
