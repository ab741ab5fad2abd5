"""Choosing a ranker's settings, one at a time, by NDCG on held-out events."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...checks import Floats, Integers
from ...errors import logger
from .fitter import Fitter
from .settings import FilterSettings, Ladders
from .validation import ListTest

_FEWEST_TESTED = 30  # Rows.


class Tuner:
    """Compares settings on a test in each fold, whose rest one of the `fitters` has."""

    def __init__(
        self, tests: Sequence[ListTest], fitters: Sequence[Fitter], precedence: Integers
    ) -> None:
        self._folds = list(zip(tests, fitters, strict=True))
        self._precedence = precedence
        self._found: dict[FilterSettings, Floats] = {}
        self._can_tell = sum(len(test.relevant.rows) for test in tests) >= _FEWEST_TESTED

    def _scores(self, settings: FilterSettings) -> Floats:
        if settings not in self._found:
            parts = [test.scored(fit(settings), self._precedence) for test, fit in self._folds]
            found = self._found[settings] = np.hstack(parts)
            rank = settings.rank or "full"
            logger.info("trying rank %s, %s: NDCG %.4f", rank, settings.words, found[0].mean())
        return self._found[settings]

    def ndcg(self, settings: FilterSettings) -> float | None:
        """Return the mean NDCG@10, or None if too few rows are tested."""
        return float(self._scores(settings)[0].mean()) if self._can_tell else None

    def lead(self, rival: FilterSettings, best: FilterSettings) -> float:
        """Return by how many standard errors a `rival` is ahead."""
        if not self._can_tell or rival == best:
            return 0.0
        gains = (self._scores(rival) - self._scores(best)).sum(axis=0)
        return float(gains.mean() * math.sqrt(len(gains)) / (gains.std() or 1e-30))

    def climbed(
        self, start: FilterSettings, ladders: Ladders, margin: float = 1.0, patient: bool = False
    ) -> FilterSettings:
        """Move along each ladder, up or else down, to rungs that lead by a `margin`.

        On a flat top, a step for less would only follow the noise. A `patient` climb looks past
        such rungs, until one is behind by as much.
        """
        best = start
        for name, ladder in ladders.items():
            first = ladder.index(getattr(best, name))
            for rungs in ladder[first + 1 :], ladder[:first][::-1]:
                for value in rungs:
                    rival = replace(best, **{name: value})  # type: ignore[arg-type]
                    if (lead := self.lead(rival, best)) > margin:
                        best = rival
                    elif lead < -margin or not patient:
                        break
                if getattr(best, name) != ladder[first]:
                    break
        return best
