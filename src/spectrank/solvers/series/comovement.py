"""Whether series move together, from the correlations of their steps."""

import numpy as np

from ...checks import Floats, Integers

_CLIP = 3.0  # Mean sizes of a step. No one jump may decide.
_SPANS = 1, 6  # In steps. Noise may drown what a single one shows.
_CLEARLY = 5.0  # Standard errors.


def score_steps(values: Floats, ages: Integers) -> Floats:
    """Return each step's departure from the usual one of its series, with a variance near 1.

    A score is NaN unless both ends of its step are observed. Where successive steps are alike, as
    on a smooth curve, the part that the last one foretells is taken out.
    """
    firsts = np.flatnonzero(ages == 0)
    series = np.cumsum(ages == 0) - 1

    def average(terms: Floats) -> Floats:
        counts = np.add.reduceat(1.0 * ~np.isnan(terms), firsts)
        means: Floats = np.add.reduceat(np.nan_to_num(terms), firsts) / np.maximum(counts, 1)
        return means[series]

    def shift(terms: Floats) -> Floats:
        return np.where(ages[:, None] > 0, np.roll(terms, 1, axis=0), np.nan)

    steps = values - shift(values)
    steps = steps - average(steps)
    sizes = average(np.abs(steps))
    is_moving = sizes > 1e-9 * average(np.abs(values))
    steps = np.clip(steps / np.where(is_moving, sizes, np.nan), -_CLIP, _CLIP)
    before = np.nan_to_num(shift(steps))
    slopes = np.nansum(steps * before, axis=0) / (np.sum(before**2, axis=0) + 1)
    steps = steps - slopes * before
    return steps / np.sqrt(average(steps**2) + 1e-12)


def _test_pairs(scores: Floats, others: Floats) -> Floats:
    """Return the standard errors by which each column of scores is correlated with each other."""
    scores, others = np.nan_to_num(scores), np.nan_to_num(others)
    return np.abs(scores.T @ others) / np.sqrt((scores**2).T @ others**2 + 1e-12)


def are_linked(scores: Floats) -> bool:
    """Say whether half the columns of `scores` are clearly correlated with some other."""
    tests = _test_pairs(scores, scores)
    np.fill_diagonal(tests, 0)
    return bool(np.median(tests.max(axis=0)) > _CLEARLY)


def find_partner(values: Floats, ages: Integers, column: int) -> int | None:
    """Return the other column that steps most clearly with one, over a short or a longer span."""
    tests = np.zeros(values.shape[1])
    for span in _SPANS:
        kept = ages % span == 0
        scores = score_steps(values[kept], ages[kept] // span)
        tests = np.maximum(tests, _test_pairs(scores[:, [column]], scores)[0])
    tests[column] = 0
    return int(tests.argmax()) if tests.max() > _CLEARLY else None


def share_shocks(values: Floats, ages: Integers, ticks: Integers) -> bool:
    """Say whether some column's series clearly step the same way at the same `ticks`.

    This is the test of cross-sectional dependence of Pesaran (2004).
    """
    times = np.unique(ticks, return_inverse=True)[1]
    for scores in np.nan_to_num(score_steps(values, ages)).T:
        sums, squares, fourths = (np.bincount(times, scores**power) for power in (1, 2, 4))
        if np.sum(sums**2 - squares) > _CLEARLY * np.sqrt(2 * np.sum(squares**2 - fourths) + 1e-9):
            return True
    return False
