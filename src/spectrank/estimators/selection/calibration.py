"""Turning a model's variances into intervals that cover as often as they claim."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ... import checks
from ...checks import Floats, Integers

_STEPS, _MOST_CELLS, _MOST_QUANTILES = 40, 100_000, 1000
_FREEDOM = 4.0  # Errors are taken for Student's, so that a few outliers do not set the scale.
_PRIOR_CELLS = 10.0
_LEAST, _ROUNDING = 1e-24, 1e-10  # In the model's units, where the data have a variance near 1.


def _tamed(squares: Floats) -> Floats:
    """Squared standard errors, as Student's likelihood counts them."""
    return squares * (_FREEDOM + 1) / (_FREEDOM + squares)


def _weights(parts: Floats, squares: Floats) -> Floats:
    """The positive weights under which the errors are likeliest, with a pull to equal ones."""
    weights = np.full(parts.shape[1], squares.mean() / (parts.sum(axis=1).mean() + _LEAST) + _LEAST)
    for _ in range(_STEPS):
        variances = parts @ weights + _LEAST
        shares, common = parts * weights / variances[:, None], np.exp(np.log(weights).mean())
        wanted = _tamed(squares / variances) @ shares + _PRIOR_CELLS * common / weights
        weights = np.maximum(weights * wanted / (shares.sum(axis=0) + _PRIOR_CELLS), _LEAST)
    return weights


@dataclass(frozen=True, eq=False)
class Calibration:
    """A cell's scale is the root of its weighted parts of variance, times its column's factor.

    `quantiles` are those of |error| / scale on held-out cells, at evenly spaced levels.
    """

    weights: Floats
    factors: Floats
    quantiles: Floats

    @classmethod
    def learn(
        cls, parts: Floats, squares: Floats, cols: Integers | None = None, columns: int = 1
    ) -> "Calibration":
        """From held-out cells. With none, half the errors are taken to exceed the data's spread."""
        if not len(squares):
            return cls(np.ones(parts.shape[1]), np.ones(columns), np.ones(1))
        some = slice(None, None, 1 + len(squares) // _MOST_CELLS)
        weights = _weights(parts[some], squares[some])
        squares, factors = squares / (parts @ weights + _LEAST), np.ones(columns)
        if cols is not None:
            counts = np.bincount(cols, minlength=columns) + _PRIOR_CELLS
            for _ in range(_STEPS // 4):
                own = _tamed(squares / factors[cols]) * factors[cols]
                sums = np.bincount(cols, own, columns) + _PRIOR_CELLS
                factors = sums / counts
            # A cell must not count in the factor that it is judged by.
            squares = squares * (counts[cols] - 1) / (sums[cols] - own)
        count = min(len(squares), _MOST_QUANTILES)
        levels = np.arange(1, count + 1) / (count + 1)
        return cls(weights, np.sqrt(factors), np.quantile(squares**0.5, levels, method="weibull"))

    def half_widths(self, parts: Floats, level: float) -> Floats:
        """For `parts` along the last axis, and any columns along the one before."""
        return self.reach(level) * self.factors * np.sqrt(parts @ self.weights) + _ROUNDING

    def reach(self, level: float) -> float:
        """The half-width, in units of a cell's scale."""
        levels = np.linspace(0, 1, len(self.quantiles) + 2)[:-1]
        reach = np.interp(level, levels, np.append(0, self.quantiles))
        # Beyond the largest error seen, only an assumed tail can speak.
        reach *= max(
            1, stdtrit(_FREEDOM, (1 + level) / 2) / stdtrit(_FREEDOM, (1 + levels[-1]) / 2)
        )
        return float(reach)


def check_level(level: object) -> float:
    value = checks.number("level", level, 0)
    if not 0 < value < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.9 for 90%; got {level!r}")
    return value
