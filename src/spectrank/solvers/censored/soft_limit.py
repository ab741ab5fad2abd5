"""A detection limit that is neither known nor sharp, as in mass spectrometry."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from ...checks import Floats, Integers
from ...storage.records import stored
from ..numerics.truncated_normal import log_density

_LEAST_WIDTH, _MOST_WIDTH, _LONGEST_STEP = 0.02, 10.0, 0.3  # In the columns' standard units.
_LEAST_SPREAD = 0.05  # Of the columns' limits about their mean.


@stored("soft_limit", "limits width chance spread")
@dataclass(frozen=True, eq=False)
class SoftLimit:
    """A value x goes missing with probability `chance` + (1 - `chance`) Phi((limit - x) / `width`).

    This is a probit selection model (Heckman, 1979), with one of the `limits` for each column.
    Those have a normal prior with the standard deviation `spread`, which is learned.
    """

    limits: Floats
    width: float
    chance: float
    spread: float = 1.0

    def _missing(self, cols: Integers, means: Floats, variances: Floats) -> tuple[Floats, ...]:
        """Return each gap's scale, its standardised limit, its log probability and that's slope."""
        scales = np.sqrt(variances + self.width**2)
        z, sure = (self.limits[cols] - means) / scales, np.log1p(-self.chance)
        log_mass = np.logaddexp(np.log(self.chance), sure + log_ndtr(z))
        return scales, z, log_mass, np.exp(sure + log_density(z) - log_mass)

    def moments(self, cols: Integers, means: Floats, variances: Floats) -> tuple[Floats, ...]:
        """Return the means and variances of normal values that went missing, and log chances."""
        scales, z, log_mass, slopes = self._missing(cols, means, variances)
        ratios = np.maximum(1 - variances * slopes * (slopes + z) / scales**2, 1e-4)
        return means - variances * slopes / scales, variances * ratios, log_mass

    def log_chances(self, cols: Integers, values: Floats) -> Floats:
        """Return the log of each observed value's chance of being seen."""
        return np.log1p(-self.chance) + log_ndtr((values - self.limits[cols]) / self.width)

    def improved(
        self, gaps: tuple[Integers, Floats, Floats], seen: tuple[Integers, Floats], offsets: Floats
    ) -> "SoftLimit":
        """Take a scoring step (Berndt, Hall, Hall and Hausman, 1974) on the cells' likelihood.

        `gaps` holds the arguments of `moments`, and `seen` those of `log_chances`. It is the limits
        plus `offsets` that are alike.
        """
        scales, z, log_mass, slopes = self._missing(*gaps)
        margins = (seen[1] - self.limits[seen[0]]) / self.width
        hazards = np.exp(log_density(margins) - log_ndtr(margins))
        cols, count = np.append(gaps[0], seen[0]), len(self.limits)
        by_limit = np.append(slopes / scales, -hazards / self.width)
        by_width = np.append(-slopes * z * self.width**2 / scales**2, -hazards * margins)
        information = np.bincount(cols, by_limit**2, count) + 1e-6
        steps = np.clip(np.bincount(cols, by_limit, count) / information, -3, 3)
        targets, weights = self.limits + offsets + steps, 1 / (1 / information + self.spread**2)
        mean, trust = np.average(targets, weights=weights), weights * self.spread**2
        deviations = trust * (targets - mean)
        variance = (np.sum(deviations**2 + trust / information) + 0.5) / (count + 1)
        moves = np.clip(mean + deviations - offsets - self.limits, -_LONGEST_STEP, _LONGEST_STEP)
        widening = np.clip(
            by_width.sum() / (by_width @ by_width + 1), -_LONGEST_STEP, _LONGEST_STEP
        )
        return SoftLimit(
            self.limits + moves,
            float(np.clip(self.width * np.exp(widening), _LEAST_WIDTH, _MOST_WIDTH)),
            float(np.clip(np.sum(self.chance / np.exp(log_mass)) / len(cols), 1e-9, 0.9)),
            max(float(variance) ** 0.5, _LEAST_SPREAD),
        )
