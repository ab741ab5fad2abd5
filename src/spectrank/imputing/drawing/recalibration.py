"""Correcting a mixture's draws by how it would draw the cells that are observed.

A density of whole rows can be good, and yet have the wrong shape in a column that is discrete or
has an edge. A Student's centre is also drawn to a lopsided column's mode. Drawing observed cells
from the rest of their rows shows such faults whatever decides the gaps, as long as that is random.
"""

import numpy as np
from scipy.special import logit

from ...checks import Floats, Integers
from ...models.model import Model
from ...solvers.supervised.multinomial import Multinomial, fit_multinomial
from ...tables.cells import Cells, split_rows

_MOST_ROWS, _FEWEST_ROWS = 30_000, 500  # In all, and for one column.
_COPIES = 20  # Draws of one cell. Their noise would shift every imputation alike.
_CLEAR = 1.0  # Kolmogorov's distance times the root of the cells, which chance seldom passes.
_MOST_KNOTS = 200
_SURE = 0.01  # A mean that is nearer than this to a flag's end says no more.
_SLIGHT_RIDGE = 0.1


class Recalibration:
    """The corrections to a `model` of a `table`, in those of its first columns that have gaps.

    Args:
        ends: The two values of each of those columns that is a flag, or NaN, of shape (2, columns).
    """

    def __init__(self, model: Model, table: Floats, ends: Floats, rng: np.random.Generator) -> None:
        self._ends = ends
        self._odds: dict[int, Multinomial] = {}
        self._quantiles: dict[int, tuple[Floats, Floats]] = {}
        gaps = np.isnan(table[:, : ends.shape[1]])
        columns = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)).tolist()
        for at in columns:
            most = max(_MOST_ROWS // len(columns), _FEWEST_ROWS)
            rows = rng.permutation(np.flatnonzero(~gaps[:, at]))[:most]
            values = table[rows, at]
            others = table[rows]
            others[:, at] = np.nan
            if np.isnan(ends[0, at]):
                others = np.tile(others, (min(most // len(rows), _COPIES), 1))
                blocks = (Cells.of(others[block]) for block in split_rows(others))
                self._fit_shape(
                    at, np.concatenate([model.draw(x, rng)[:, at] for x in blocks]), values
                )
            else:
                means = model.moments(Cells.of(others), False)[0, :, at]
                is_high = 1 * (values > ends[:, at].mean())
                fit = fit_multinomial(self._describe(at, means), is_high, 2, _SLIGHT_RIDGE)
                self._odds[at] = fit.model

    def _fit_shape(self, column: int, draws: Floats, values: Floats) -> None:
        """Keep the map from the quantiles of `draws` to those of `values`, if they differ."""
        draws, values = np.sort(draws), np.sort(values)
        shares = draws.searchsorted(values) / len(draws)
        distance = np.abs(shares - (np.arange(len(values)) + 0.5) / len(values)).max()
        if distance * np.sqrt(len(values)) > _CLEAR:
            count = min(len(values), _MOST_KNOTS)
            levels = (np.arange(count) + 0.5) / count
            self._quantiles[column] = np.quantile(draws, levels), np.quantile(values, levels)

    def _describe(self, column: int, means: Floats) -> Floats:
        """Return features of a flag's means. A mixture's are chances, and a Gaussian's a line."""
        low, high = self._ends[:, column]
        shares = (means - low) / (high - low)
        return np.column_stack([4 * shares - 2, logit(np.clip(shares, _SURE, 1 - _SURE))])

    def draw_flags(self, model: Model, table: Floats, rng: np.random.Generator) -> Floats:
        """Draw the gaps in the flags, one in each row at a time, by their means under a `model`.

        Rounding a Gaussian draw would weaken a flag's effects.
        """
        flags = np.array(list(self._odds), int)
        table = table.copy()
        while len(rows := np.flatnonzero(np.isnan(table[:, flags]).any(axis=1))):
            gaps = np.isnan(table[np.ix_(rows, flags)])
            cols: Integers = flags[np.argmax(gaps * rng.random(gaps.shape), axis=1)]
            means = model.moments(Cells.of(table[rows]), False)[0]
            for at in np.unique(cols).tolist():
                chances = self._odds[at].probabilities(self._describe(at, means[cols == at, at]))[
                    :, 1
                ]
                table[rows[cols == at], at] = self._ends[
                    1 * (rng.random(len(chances)) < chances), at
                ]
        return table

    def reshape(self, draws: Floats) -> Floats:
        """Return some draws with each column's shape corrected. Far ones keep their spacing."""
        draws = draws.copy()
        for at, (knots, images) in self._quantiles.items():
            beyond = draws[:, at] - np.clip(draws[:, at], knots[0], knots[-1])
            draws[:, at] = np.interp(draws[:, at], knots, images) + beyond
        return draws
