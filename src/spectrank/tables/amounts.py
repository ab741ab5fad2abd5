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
        width = numbers.shape[1]
        least = np.fmin.reduce(numbers, axis=0, initial=np.inf)
        is_undeclared = np.array([kind is None for kind in declared], bool)
        is_amount = np.array([isinstance(kind, Amount) for kind in declared], bool)
        at = np.flatnonzero((least >= 0) & np.isfinite(least) & (is_undeclared | is_amount))
        origins = np.full(width, np.nan)
        gains, totals = np.zeros((2, width))
        is_count = np.zeros(width, bool)
        if len(at):
            sample = numbers[:: 1 + len(numbers) // _MOST_ROWS, at]
            if len(sample) < len(numbers):  # The origin must lie below the least value of all.
                sample = np.vstack([sample, least[at]])
            origins[at], gains[at], totals[at], is_count[at] = _weigh_log_scale(sample)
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


class _LogEvidence(NamedTuple):
    """Each column's origin, its nats for the log scale a value and in all, and if it is a count."""

    origins: Floats
    gains: Floats
    totals: Floats
    is_count: Mask


def _weigh_log_scale(values: Floats) -> _LogEvidence:
    """Compare log-normal and normal distributions for columns with no negative value."""
    values = np.sort(values, axis=0)
    columns = np.arange(values.shape[1])
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    zeros = np.count_nonzero(values == 0, axis=0)
    distinct = 1 + np.sum(values[1:] > values[:-1], axis=0)
    # Zeros are put at half the first decile of the positive values.
    decile = values[np.minimum(zeros + (counts - zeros) // 10, counts - 1), columns]
    origins = np.where(zeros > 0, -decile / 2, 0.0)
    origins[(distinct < 2) | (zeros > _MOST_ZEROS * counts)] = np.nan
    greatest = values[counts - 1, columns]
    units = np.where(greatest > 0, greatest, 1)  # Cubes of the raw values might overflow.
    scaled = values / units
    logs = np.log(np.maximum(scaled - np.nan_to_num(origins) / units, 1e-300))
    deviations = scaled - np.nanmean(scaled, axis=0)
    variances = np.nanmean(deviations**2, axis=0) + 1e-300
    gains = np.log(variances / (np.nanvar(logs, axis=0) + 1e-300)) / 2 - np.nanmean(logs, axis=0)
    is_varied = distinct >= np.minimum(_FEWEST_DISTINCT, np.maximum(counts, 4))
    totals = np.where(is_varied, gains * counts, 2 * _AGAINST)
    leans = np.nanmean(deviations**2 * deviations, axis=0) > 0.5 * variances**1.5
    is_whole = np.count_nonzero(values % 1 > 0, axis=0) == 0
    return _LogEvidence(origins, gains, totals, is_whole & (zeros > 0) & (distinct > 2) & leans)
