"""Effects between single pairs of columns, which a low-rank model of a wide table cannot hold.

Each column's errors are regressed on one other column, which is not known. This is the
single-effect regression of Wang, Sarkar, Carbonetto and Stephens (2020).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ...checks import Floats, Integers
from ...selection.holdout import PARTS
from ...tables.cells import Cells, split_rows
from ..number_model import NumberModel

_MOST_ROWS = 1000  # They show any effect that would bias an analysis of a wide table.
_CANDIDATES = 4  # For each column. The chances of the rest are negligible, or spread thin.
_PRIOR_VARIANCE = 0.25  # Of a slope between standardised columns.
_FARTHEST = 4.0  # Standard deviations. No one row may make a pair.


class Partners(NamedTuple):
    """The posterior of each varying column's partner. Arrays have shape (columns, candidates).

    Attributes:
        columns: The likeliest partners.
        chances: The probability of each. What they leave of 1 is that of having none.
        slopes, deviations: The posterior of the slope on each, in the model's standard errors.
    """

    columns: Integers
    chances: Floats
    slopes: Floats
    deviations: Floats

    @classmethod
    def fit(cls, model: NumberModel, cells: Cells, rng: np.random.Generator) -> "Partners":
        """Learn from the model's errors on each cell, when a tenth of the cells are hidden."""
        cells = cells.take(rng.permutation(len(cells))[:_MOST_ROWS])
        varies = model.columns.varies
        parts = rng.integers(PARTS, size=cells.values.shape)
        errors = np.zeros(cells.values.shape)
        for part in range(PARTS):
            hidden = (parts == part) & ~cells.gaps
            predictive = model.predict(cells.hide(hidden), with_spread=True)
            errors[hidden] = ((cells.values - predictive.mean) / (predictive.deviation + 1e-300))[
                hidden
            ]
        errors = np.clip(errors[:, varies], -_FARTHEST, _FARTHEST)
        values = cls.regressors(model, cells)
        parts = np.where(cells.gaps, -1, parts)[:, varies]
        blocks = split_rows(np.broadcast_to(0.0, (len(values.T),) * 2))
        found = [_regress(errors[:, block], parts[:, block], values, parts) for block in blocks]
        return cls(*map(np.vstack, zip(*found, strict=True)))

    @staticmethod
    def regressors(model: NumberModel, cells: Cells) -> Floats:
        """Return the standardised values, with 0 in the gaps."""
        values = model.columns.standardise(cells).precise_values
        return np.clip(np.nan_to_num(values), -_FARTHEST, _FARTHEST)

    def draw(self, rng: np.random.Generator) -> tuple[Integers, Floats]:
        """Return a partner for each column, and its slope, which is 0 for a column with none."""
        each = np.arange(len(self.columns))
        chosen = np.sum(self.chances.cumsum(axis=1) < rng.random((len(each), 1)), axis=1)
        has_one = chosen < self.columns.shape[1]
        at = each, np.where(has_one, chosen, 0)
        return self.columns[at], has_one * rng.normal(self.slopes[at], self.deviations[at])


def _regress(errors: Floats, error_parts: Integers, values: Floats, parts: Integers) -> Partners:
    """Regress some columns' `errors` on each column of `values`, where that was not hidden too.

    The model may have had the effect from a value that it saw, so only those show what it lacks.
    """
    products = errors.T @ values
    squares = (error_parts >= 0).T @ values**2
    for part in range(PARTS):
        together = values * (parts == part)
        products -= (errors * (error_parts == part)).T @ together
        squares -= (error_parts == part).T @ together**2
    variances = 1 / (np.maximum(squares, 0) + 1 / _PRIOR_VARIANCE)
    slopes = variances * products
    log_factors = (slopes**2 / variances + np.log(variances / _PRIOR_VARIANCE)) / 2
    # Beforehand, having no partner is as likely as having any one of them all.
    none = np.full((len(log_factors), 1), np.log(values.shape[1]))
    chances = softmax(np.hstack([log_factors, none]), axis=1)
    best = np.argsort(-log_factors, axis=1)[:, :_CANDIDATES]
    return Partners(
        best, *(np.take_along_axis(x, best, 1) for x in (chances, slopes, variances**0.5))
    )
