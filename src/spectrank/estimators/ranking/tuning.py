"""Choosing a filter's settings, one at a time, by NDCG on held-out pairs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from ...checks import Floats, Integers
from ...errors import logger
from ...kernels.sparse import Pair
from ...solvers.ranking.exact import exact_filter
from ...solvers.ranking.filter import Choices, Filter
from ...solvers.ranking.low_rank import Spectrum
from ...storage.records import stored
from .grades import strengths
from .validation import RankingFold

_FEWEST_TESTED = 30  # Rows.
_USUAL_RANK = 160  # So many directions are found at first. More are costly, and are tried last.

Ladders = Mapping[str, Sequence[float]]
"""These are the values that each setting may take, in the order in which they are searched."""

_RIDGES, _EMPHASES = [2.0**k for k in range(-4, 9)], [k / 10 for k in range(-4, 5)]
_POWERS, _RANKS = (0.0, 0.25, 0.5), (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, _USUAL_RANK)
EXACT: Ladders = {"b": _POWERS, "ridge": _RIDGES, "g": _EMPHASES, "a": _POWERS}
LOW_RANK: Ladders = {"rank": _RANKS, "ridge": _RIDGES[::2], "g": _EMPHASES, "b": _POWERS}
WEAK: Ladders = {"weak": (0.1, 0.25, 0.4, 0.7, 1.0)}


@stored("filter_settings", "a b g ridge weak rank")
@dataclass(frozen=True)
class FilterSettings:
    """The a, b, g and ridge of `solvers.ranking.filter`, any `rank`, and a `weak` choice's size."""

    a: float = 0.25
    b: float = 0.0
    g: float = -0.1
    ridge: float = 2.0
    weak: float = 1.0
    rank: int | None = None

    @property
    def words(self) -> str:
        weak = f", weak choices at {self.weak:g}" * (self.weak < 1)
        return f"a = {self.a:g}, b = {self.b:g}, g = {self.g:g}, ridge {self.ridge:.3g}{weak}"


class Fitter:
    """Filters for one log's grades. Settings that share their costly part compute it once."""

    def __init__(self, grades: Pair, seed: int) -> None:
        self._seed, self._spectra = seed, dict[tuple[float, ...], Spectrum]()
        self.choices = lru_cache(1)(
            lambda weak: Choices.of((strengths(grades[0], weak), strengths(grades[1], weak)))
        )
        self._exact = lru_cache(3)(lambda weak, *rest: exact_filter(self.choices(weak), *rest))
        self._sums = cache(lambda weak: self.choices(weak).column_sums)

    def __call__(self, settings: FilterSettings, start: Spectrum | None = None) -> Filter:
        if settings.rank is None:
            fitted = self._exact(settings.weak, settings.a, settings.b, settings.ridge)
        else:
            fitted = self.spectrum(settings, start).filter(settings.rank, settings.ridge)
        return replace(fitted, weights=fitted.weights * self._sums(settings.weak) ** settings.g)

    def spectrum(self, settings: FilterSettings, start: Spectrum | None = None) -> Spectrum:
        assert settings.rank is not None
        own = self._spectra.get(key := (settings.weak, settings.a, settings.b))
        if own is None or len(own.squares) < min(settings.rank, len(own.vectors)):
            start = own or start or next(reversed(self._spectra.values()), None)
            # The last few directions converge slowly, so there are some to spare.
            width = max(32 * math.ceil(settings.rank / 28), 0 if start else _USUAL_RANK)
            width = settings.rank if settings.rank >= _USUAL_RANK else width
            logger.info("finding %d directions", width)
            choices = self.choices(settings.weak)
            own = self._spectra[key] = Spectrum.of(choices, *key[1:], width, self._seed, start)
        return own


def _climbed(
    score: Callable[[FilterSettings], Floats], start: FilterSettings, ladders: Ladders
) -> FilterSettings:
    """Move along each ladder, up or else down, while the score rises by a standard error.

    On a flat top, a step for less would only follow the noise.
    """
    best = start
    for name, ladder in ladders.items():
        first = ladder.index(getattr(best, name))
        for rungs in ladder[first + 1 :], ladder[:first][::-1]:
            for value in rungs:
                rival = replace(best, **{name: value})  # type: ignore[arg-type]
                gains = (score(rival) - score(best)).sum(axis=0)
                if gains.mean() <= gains.std() / math.sqrt(len(gains)):
                    break
                best = rival
            if getattr(best, name) != ladder[first]:
                break
    return best


def tuned(
    folds: Sequence[RankingFold],
    fitters: Sequence[Fitter],
    start: FilterSettings,
    ladders: Ladders,
    precedence: Integers,
) -> tuple[FilterSettings, float | None]:
    """Return the best settings and their NDCG, or `start` and None if too few rows are tested."""
    if sum(len(fold.relevant.rows) for fold in folds) < _FEWEST_TESTED:
        return start, None

    @cache
    def score(settings: FilterSettings) -> Floats:
        pairs = zip(folds, fitters, strict=True)
        found = np.hstack(
            [fold.scored(fit(settings), settings.weak, precedence) for fold, fit in pairs]
        )
        logger.info(
            "trying rank %s, %s: NDCG %.4f",
            settings.rank or "full",
            settings.words,
            found[0].mean(),
        )
        return found

    best = _climbed(score, start, ladders)
    # These are cheap, or hang on the others.
    again = {name: ladders[name] for name in ("rank", "ridge", "g") if name in ladders}
    best = _climbed(score, best, again)
    if best.rank == _USUAL_RANK:
        best = _climbed(score, best, {"rank": (_USUAL_RANK, 256, 384)})
    return best, float(score(best)[0].mean())
