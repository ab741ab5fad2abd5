"""Choosing the filter's form, by its cost and its held-out gain, and then its settings."""

from dataclasses import replace

from ...kernels.threads import serial_blas
from ...solvers.ranking.low_rank import USUAL_RANK
from .settings import (
    EXACT,
    GAINS,
    HIGH_RANK,
    LINKS,
    RANKS,
    SCALINGS,
    UNLINKED_RANKS,
    FilterSettings,
)
from .tuning import Tuner

ALWAYS_EXACT = 3072  # Ids on the shorter side, whose whole tuning takes a few seconds.
MOST_EXACT = 16_384  # With so many, the inverse takes 1 GiB.
_TUNING, _TRIAL = 12, 5  # Inversions to tune the exact filter; and twice those to try it.
_WORK_PER_COLUMN, _WORK_PER_PAIR = 2e7, 1.5e5  # Of the low-rank form, as dense flops. Measured.
_MARGIN = 2.0  # Standard errors. With links the settings overlap, and a flat way has many tries.
_FIRST_LINKED = FilterSettings(a=0.5, b=0.375, g=0.0, ridge=1.0, rank=USUAL_RANK, rest=1.0)
_FIRST_UNLINKED = FilterSettings(a=0.5, b=0.25, g=-0.2, ridge=1.0, rank=USUAL_RANK)


def affordable_inversions(shape: tuple[int, int], pairs: int) -> float:
    """Return how many exact filters cost as much as the whole tuning of the low-rank form."""
    if (shorter := min(shape)) <= ALWAYS_EXACT:
        return _TUNING
    work = _WORK_PER_COLUMN * shape[1] + _WORK_PER_PAIR * pairs
    return work / shorter**3 if shorter <= MOST_EXACT else 0


def first_settings(inversions: float, has_links: bool) -> FilterSettings:
    """Return where tuning starts. Only a log in memory `has_links`, or any `inversions`."""
    if inversions >= _TUNING:
        return FilterSettings()
    return _FIRST_LINKED if has_links else _FIRST_UNLINKED


def tuned_filter(tuner: Tuner, start: FilterSettings, inversions: float) -> FilterSettings:
    """Return the best filter's settings. It is exact if that is cheap, or affordable and better."""
    if start.rank is None:
        best = tuner.climbed(start, EXACT)
        # These are cheap, or hang on the others.
        return tuner.climbed(best, {name: EXACT[name] for name in ("ridge", "g")})
    with serial_blas():
        best = _tuned_low_rank(tuner, start)
    if inversions < _TRIAL:
        return best
    exact = tuner.climbed(best.with_filter_of(FilterSettings()), {"g": EXACT["g"]})
    return exact if tuner.lead(exact, best) > 1 else best


def _tuned_low_rank(tuner: Tuner, start: FilterSettings) -> FilterSettings:
    # The links would hide whether the last directions still carry signal.
    alone = replace(start, rest=0.0)
    needs_more = tuner.lead(alone, replace(alone, rank=USUAL_RANK * 4 // 5)) > 1
    if needs_more and tuner.lead(high := replace(start, rank=HIGH_RANK), start) > -1:
        best = _with_gains(tuner, high)
        return best if best.rest else tuner.climbed(best, UNLINKED_RANKS)
    # Links that do not clearly help would only slow the tuning of the directions.
    best = start if tuner.lead(start, alone) > _MARGIN else alone
    best = tuner.climbed(_with_gains(tuner, best), SCALINGS, _margin(best))
    best = _with_gains(tuner, tuner.climbed(best, RANKS, min(_margin(best), 1), patient=True))
    if start.rest and not best.rest:
        linked = replace(best, rest=start.rest / 2, negatives=1.0)
        return _with_gains(tuner, linked) if tuner.lead(linked, best) > 1 else best
    return best


def _margin(settings: FilterSettings) -> float:
    """Return the lead that a step needs. Without links the gains are small, but they add up."""
    return _MARGIN if settings.rest else 0.0


def _with_gains(tuner: Tuner, start: FilterSettings) -> FilterSettings:
    return tuner.climbed(start, {**GAINS, **LINKS} if start.rest else GAINS, _margin(start))
