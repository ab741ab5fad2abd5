"""Turning a model's variances into intervals that cover as often as they claim.

This follows normalised conformal prediction (Lei et al., 2018), but the scale is fitted to the same
held-out cells as the quantiles, so the coverage is approximate and not guaranteed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ... import checks
from ...checks import Floats, Integers
from .scores import HeldOut

_STEPS, _MOST_CELLS = 40, 100_000  # Ample for the fixed point of a few weights.
_MOST_QUANTILES = 1000  # They resolve a level to 0.1%, and keep a saved model small.
_DOF = 4.0  # Errors are taken for Student's, so that a few outliers do not set the scale.
_PRIOR_CELLS = 10.0  # A weight or a column with fewer held-out cells stays near the others.
_LEAST, _ROUNDING = 1e-24, 1e-10  # A variance and a width that are rounding, at a variance of 1.


def _downweighted(squares: Floats) -> Floats:
    """Return squared standardised errors times their weights in Student's likelihood."""
    return squares * (_DOF + 1) / (_DOF + squares)


def _component_weights(components: Floats, squares: Floats) -> Floats:
    """Return the positive weights under which the errors are likeliest, shrunk towards equal."""
    first = squares.mean() / (components.sum(axis=1).mean() + _LEAST) + _LEAST
    weights = np.full(components.shape[1], first)
    for _ in range(_STEPS):
        variances = components @ weights + _LEAST
        fractions = components * weights / variances[:, None]
        common = np.exp(np.log(weights).mean())
        wanted = _downweighted(squares / variances) @ fractions + _PRIOR_CELLS * common / weights
        weights = np.maximum(weights * wanted / (fractions.sum(axis=0) + _PRIOR_CELLS), _LEAST)
    return weights


@dataclass(frozen=True, eq=False)
class Calibration:
    """The map from a cell's components of variance to the half-width of its interval.

    The cell's error scale is sqrt(components @ `component_weights`) times its item of
    `column_scales`. `quantiles` are those of |error| / scale on held-out cells, at even levels.
    A tensor's slices along one mode take the place of columns.
    """

    component_weights: Floats
    column_scales: Floats
    quantiles: Floats

    @classmethod
    def fit(
        cls,
        held_out: HeldOut,
        components: Floats,
        unit: Floats | float = 1.0,
        cols: Integers | None = None,
        columns: int = 1,
    ) -> "Calibration":
        """Learn from held-out errors, measured in `unit`, and their `components` of variance.

        Given each one's column in `cols`, each of the `columns` gets a scale of its own. With
        nothing held out, half the errors are taken to exceed the data's spread.
        """
        if not len(held_out):
            return cls(np.ones(components.shape[1]), np.ones(columns), np.ones(1))
        squares = held_out.squared_errors / unit**2
        some = slice(None, None, 1 + len(squares) // _MOST_CELLS)
        weights = _component_weights(components[some], squares[some])
        squares, ratios = squares / (components @ weights + _LEAST), np.ones(columns)
        if cols is not None:
            counts = np.bincount(cols, minlength=columns) + _PRIOR_CELLS
            for _ in range(_STEPS // 4):
                own = _downweighted(squares / ratios[cols]) * ratios[cols]
                sums = np.bincount(cols, own, columns) + _PRIOR_CELLS
                ratios = sums / counts
            # A cell must not count in the scale that it is judged by.
            squares = squares * (counts[cols] - 1) / (sums[cols] - own)
        count = min(len(squares), _MOST_QUANTILES)
        levels = np.arange(1, count + 1) / (count + 1)
        return cls(weights, np.sqrt(ratios), np.quantile(squares**0.5, levels, method="weibull"))

    def half_widths(self, components: Floats, level: float) -> Floats:
        """Return half-widths, for `components` of shape (..., columns, components)."""
        scales = np.sqrt(components @ self.component_weights)
        return self.quantile(level) * self.column_scales * scales + _ROUNDING

    def quantile(self, level: float) -> float:
        """Return the half-width of an interval at this level, in units of a cell's error scale."""
        levels = np.linspace(0, 1, len(self.quantiles) + 2)[:-1]
        # Beyond the largest error seen, only an assumed tail can speak.
        tail = max(1, stdtrit(_DOF, (1 + level) / 2) / stdtrit(_DOF, (1 + levels[-1]) / 2))
        return float(np.interp(level, levels, np.append(0, self.quantiles)) * tail)


def check_level(level: object) -> float:
    if not 0 < (value := checks.number("level", level, 0)) < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.9 for 90%; got {level!r}")
    return value
