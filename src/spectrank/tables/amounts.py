"""Telling positive amounts and counts from other numbers, by their own distributions."""

from typing import NamedTuple

import numpy as np

from ..checks import Floats, Mask
from .kinds import Amount, Count, Number

_MOST_ROWS = 4000  # These measure a gain to about 0.01 nats a value.
_CLEAR, _AGAINST = 2.0, -3.0  # Nats in all.
# Nats a value: what log-normal values gain at a spread of 0.17 and 0.45.
_FAINT, _STRONG = 0.02, 0.15
_FEWEST_DISTINCT = 7  # A rating scale can lean to the right, and yet is no amount.
_MOST_ZEROS = 0.2  # A larger point mass is better left at the end of its scale.


class Amounts(NamedTuple):
    """What a table's columns say for a log scale. Each field has an item for each column.

    Attributes:
        kinds: The declared or the likeliest kind.
        origins: What to subtract before taking logs, or NaN if the log scale is not worth trying.
        gains: The nats a value by which a log-normal distribution beats a normal one.
        is_sure: Whether the kind stands, whichever scale held-out cells prefer.
    """

    kinds: list[Number]
    origins: Floats
    gains: Floats
    is_sure: Mask

    @classmethod
    def of(cls, numbers: Floats, declared: list[Number | None]) -> "Amounts":
        """Compare the two scales by their likelihood (Box and Cox, 1964). NaN marks a gap."""
        width, least = numbers.shape[1], np.fmin.reduce(numbers, axis=0, initial=np.inf)
        origins, gains, totals = np.full(width, np.nan), np.zeros(width), np.zeros(width)
        is_count = np.zeros(width, bool)
        is_open = np.array([kind is None for kind in declared], bool)
        is_amount = np.array([isinstance(kind, Amount) for kind in declared], bool)
        if len(at := np.flatnonzero((least >= 0) & np.isfinite(least) & (is_open | is_amount))):
            sample = numbers[:: 1 + len(numbers) // _MOST_ROWS, at]
            found = _evidence(
                np.vstack([sample, least[at]]) if len(sample) < len(numbers) else sample
            )
            origins[at], gains[at], counts, is_varied, is_count[at] = found
            totals[at] = np.where(is_varied, gains[at] * counts, 2 * _AGAINST)
        is_possible = ~np.isnan(origins)
        is_clear = is_possible & (totals > _CLEAR) & (gains > _FAINT)
        # Among many amounts, a column that shows nothing either way is one too.
        in_company = (2 * is_clear.sum() > width) & (totals > _AGAINST)
        logged = is_possible & (is_amount | is_clear | in_company)
        kinds = [
            given or (Count() if count else Amount() if log else Number())
            for given, count, log in zip(declared, is_count, logged, strict=True)
        ]
        is_sure = is_amount | is_count | (gains > _STRONG) | (gains.sum() > _STRONG * width)
        return cls(kinds, np.where(logged, origins, np.nan), np.where(logged, gains, 0), is_sure)

    def take(self, columns: Mask) -> "Amounts":
        kinds = [self.kinds[at] for at in np.flatnonzero(columns)]
        return Amounts(kinds, self.origins[columns], self.gains[columns], self.is_sure[columns])

    def settled(self, prefers_log: Mask) -> list[Number]:
        """Return the kinds, with a doubtful amount set free unless its logs predict better."""
        stands = self.is_sure | prefers_log | np.isnan(self.origins)
        return [kind if keep else Number() for kind, keep in zip(self.kinds, stands, strict=True)]


def _evidence(values: Floats) -> tuple[Floats, Floats, Floats, Mask, Mask]:
    """Take columns with no negative value, and return their origins, gains and sizes.

    Then say which have many distinct values, and which look like counts.
    """
    values, seen = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    columns, zeros = np.arange(len(seen)), np.count_nonzero(values == 0, axis=0)
    top, distinct = values[seen - 1, columns], 1 + np.sum(values[1:] > values[:-1], axis=0)
    is_whole, unit = ~(values % 1 > 0).any(axis=0), np.where(top > 0, top, 1)
    small = values[np.minimum(zeros + (seen - zeros) // 10, seen - 1), columns]
    origins = np.where(zeros > 0, -small / 2, 0.0)
    origins[(distinct < 2) | (zeros > _MOST_ZEROS * seen)] = np.nan
    values = values / unit
    logs = np.log(np.maximum(values - np.nan_to_num(origins) / unit, 1e-300))
    deviations = values - np.nanmean(values, axis=0)
    variances = np.nanmean(deviations**2, axis=0) + 1e-300
    ratios = variances / (np.nanvar(logs, axis=0) + 1e-300)
    leans = np.nanmean(deviations**2 * deviations, axis=0) > 0.5 * variances**1.5
    return (
        origins,
        np.log(ratios) / 2 - np.nanmean(logs, axis=0),
        seen,
        distinct >= np.minimum(_FEWEST_DISTINCT, np.maximum(seen, 4)),
        is_whole & (zeros > 0) & (distinct > 2) & leans,
    )
