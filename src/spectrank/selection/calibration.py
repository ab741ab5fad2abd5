"""Turning a model's variances into intervals that cover as often as they claim.

This follows normalised conformal prediction (Lei et al., 2018), but the scale is fitted to the same
held-out cells as the quantiles, so the coverage is approximate and not guaranteed.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from ..checks import Floats, Integers
from ..errors import warn_unconverged
from ..storage.records import stored
from ..storage.shapes import expect, expect_optional
from .scores import HeldOut

_STEPS, _MOST_CELLS = 40, 30_000  # Ample for the fixed point of a few weights.
_MOST_QUANTILES = 1000  # They resolve a level to 0.1%, and keep a saved model small.
_DOF = 4.0  # Errors are taken for Student's, so that a few outliers do not set the scale.
_PRIOR_CELLS = 10.0  # A weight or a column with fewer held-out cells stays near the others.
_SKEW_CLIP = 4.0  # Error scales. No one outlier may set a column's skew.
_SKEW_VARIANCE = 2.0  # Times 1 / cells, this is about that of a skew measured on heavy tails.
_TESTED = 0.99  # Past this quantile of a column's variances, too few cells were held out to judge.
_ALIKE = 10.0  # A gap with more times the median variance is of another kind than most of those.
_SETBACK = 30.0  # A refit has seen the cells, so chance cannot raise its squared error this much.
_LEAST, _ROUNDING = 1e-24, 1e-10  # A variance and a width that are rounding, at a variance of 1.


def _downweighted(squares: Floats) -> Floats:
    """Return squared standardised errors times their weights in Student's likelihood."""
    return squares * (_DOF + 1) / (_DOF + squares)


def _component_weights(components: Floats, squares: Floats) -> Floats:
    """Return the positive weights under which the errors are likeliest, shrunk towards equal."""
    first = squares.mean() / (components.sum(axis=1).mean() + _LEAST) + _LEAST
    weights = np.full(components.shape[1], first)
    by_component = np.ascontiguousarray(components.T)
    for _ in range(_STEPS):
        precisions = 1 / (weights @ by_component + _LEAST)
        pulls = by_component @ (precisions * _downweighted(squares * precisions))
        wanted = weights * pulls + _PRIOR_CELLS * np.exp(np.log(weights).mean()) / weights
        shares = weights * (by_component @ precisions)
        weights = np.maximum(weights * wanted / (shares + _PRIOR_CELLS), _LEAST)
    return weights


def _scale_by_column(sizes: Floats, cols: Integers, columns: int) -> tuple[Floats, Floats]:
    """Return each column's robust scale, shrunk to 1, and each size over its column's.

    A cell must not count in the scale that it is judged by, so for it that is found without it.
    """
    counts = np.bincount(cols, minlength=columns) + _PRIOR_CELLS
    variances: Floats = np.ones(columns)
    for _ in range(_STEPS // 4):
        terms = _downweighted(sizes**2 / variances[cols]) * variances[cols]
        sums = np.bincount(cols, terms, columns) + _PRIOR_CELLS
        variances = sums / counts
    return np.sqrt(variances), sizes / np.sqrt((sums[cols] - terms) / (counts[cols] - 1))


def _skews(errors: Floats, cols: Integers, columns: int) -> Floats:
    """Return how far each column's standardised errors lean upwards, between -1 and 1.

    That compares the two sides' semideviations, and is shrunk where chance could explain it.
    """
    sides = np.clip([errors, -errors], 0, _SKEW_CLIP) ** 2
    up, down = np.sqrt(np.array([np.bincount(cols, side, columns) for side in sides]) + 1)
    skews = (up - down) / (up + down)
    chance = _SKEW_VARIANCE / (np.bincount(cols, minlength=columns) + 1)
    return skews**3 / (skews**2 + chance)


def column_quantiles(values: Floats, cols: Integers, columns: int, levels: list[float]) -> Floats:
    """Return each column's lower quantiles, of shape (levels, columns), or 0 if it has no value."""
    counts, order = np.bincount(cols, minlength=columns), np.lexsort((values, cols))
    places = (np.cumsum(counts) - counts + np.outer(levels, counts - 1)).astype(int)
    return np.append(values[order], 0)[np.where(counts, places, -1)]


@stored("calibration", "component_weights column_scales quantiles skews tested_variances")
@dataclass(frozen=True, eq=False)
class Calibration:
    """The map from a cell's components of variance to the half-width of its interval.

    The cell's error scale is sqrt(components @ `component_weights`) times its item of
    `column_scales`. `quantiles` are those of |error| / scale on held-out cells, at even levels.
    A tensor's slices along one mode take the place of columns.

    In a table, an interval reaches 1 + `skews` half-widths up, and 1 - `skews` down. The first
    component is the model's own variance, and its excess over `tested_variances` is never shrunk.
    """

    component_weights: Floats
    column_scales: Floats
    quantiles: Floats
    skews: Floats | float = 0.0
    tested_variances: Floats | None = None

    @classmethod
    def fit(
        cls,
        held_out: HeldOut,
        components: Floats,
        unit: Floats | float = 1.0,
        cols: Integers | None = None,
        columns: int = 1,
        skewed: bool = False,
    ) -> "Calibration":
        """Learn from held-out errors, measured in `unit`, and their `components` of variance.

        Given each one's column in `cols`, each of the `columns` gets a scale of its own, and if
        `skewed` a skew. With nothing held out, half the errors are taken to exceed the spread.
        """
        if not len(held_out):
            return cls(np.ones(components.shape[1]), np.ones(columns), np.ones(1))
        squares = held_out.squared_errors / unit**2
        some = slice(None, None, 1 + len(squares) // _MOST_CELLS)
        weights = _component_weights(components[some], squares[some])
        # From here on, each error is in units of all that has been fitted so far.
        sizes = np.sqrt(squares / (components @ weights + _LEAST))
        scales: Floats = np.ones(columns)
        skews: Floats | float = 0.0
        if cols is not None:
            scales, sizes = _scale_by_column(sizes, cols, columns)
        if cols is not None and skewed:
            signs = -np.sign(held_out.residuals)
            skews = _skews(signs * sizes, cols, columns)
            sizes = sizes / (1 + signs * skews[cols])
        count = min(len(sizes), _MOST_QUANTILES)
        levels = np.arange(1, count + 1) / (count + 1)
        quantiles = np.quantile(sizes, levels, method="weibull")
        return cls(weights, scales, quantiles, skews)

    def tested_on(self, variances: Floats, cols: Integers) -> "Calibration":
        """Record the model's own `variances` at the held-out cells, which lie in `cols`."""
        medians, highs = column_quantiles(variances, cols, len(self.column_scales), [0.5, _TESTED])
        return replace(self, tested_variances=np.minimum(highs, _ALIKE * medians))

    def after_refit(self, validated_mse: float, refitted_mse: float) -> "Calibration":
        """Warn, and widen the intervals, if the final fit is far worse than the validated one."""
        if not is_setback(validated_mse, refitted_mse):
            return self
        ratio = (refitted_mse / max(validated_mse, _LEAST)) ** 0.5
        warn_unconverged(
            f"the final fit's error is about {ratio:.2g} times that of the validated fit, so "
            "validation_rmse_ is too low and the intervals are widened; try another random_state"
        )
        return replace(self, column_scales=ratio * self.column_scales)

    def half_widths(self, components: Floats, level: float) -> Floats:
        """Return half-widths, for `components` of shape (..., columns, components)."""
        scales = np.sqrt(components @ self.component_weights)
        half_widths = self.quantile(level) * self.column_scales * scales
        if self.tested_variances is not None:
            variances = components[..., 0]
            untested = np.maximum(1 - self.tested_variances / (variances + _LEAST), 0)
            shortfall = np.maximum(ndtri((1 + level) / 2) ** 2 * variances - half_widths**2, 0)
            half_widths = np.sqrt(half_widths**2 + untested * shortfall)
        return half_widths + _ROUNDING

    def quantile(self, level: float) -> float:
        """Return the half-width of an interval at this level, in units of a cell's error scale."""
        levels = np.linspace(0, 1, len(self.quantiles) + 2)[:-1]
        # Beyond the largest error seen, only an assumed tail can speak.
        tail = max(1, stdtrit(_DOF, (1 + level) / 2) / stdtrit(_DOF, (1 + levels[-1]) / 2))
        return float(np.interp(level, levels, np.append(0, self.quantiles)) * tail)

    def check_shapes(self, components: int | None, columns: int | None) -> None:
        expect(self, component_weights=(components,), column_scales=(columns,), quantiles=(None,))
        expect_optional(self, len(self.column_scales), "skews", "tested_variances")


def is_setback(validated_mse: float, refitted_mse: float) -> bool:
    """Say whether a refit is far worse than its validated fit, on data with a variance near 1."""
    return refitted_mse > _SETBACK * validated_mse + _ROUNDING
