"""Forests that correct a mixed table's numbers, where a column bends or jumps with the others."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....checks import Floats, Integers
from ....errors import logger
from ....kernels.gaps import RowsByPattern
from ....selection import Fold, HeldOut
from ....solvers.supervised.forest import Forest, ForestGrower
from ....storage.records import stored
from .level_scores import CodedRows
from .row_features import RowFeatures, fit_gaussian

MOST_COLUMNS, FEWEST_ROWS = 30, 200  # Wider tables would take long, and shorter ones gain nothing.
_FIRST_TREES, _MORE_TREES, _LEAF_SIZE = (9, 15), 48, 12
_LEAST_WEIGHT, _WEIGHT_SPREAD = 0.12, 0.25  # The second is the prior's, about the columns' mean.
_FARTHEST = 3.0  # A forest may not take an amount past this many times its fill, or a third of it.


class _Fills(NamedTuple):
    """A Gaussian's fills of some rows: as a forest's features, and in the table's own columns."""

    features: Floats
    means: Floats

    @classmethod
    def of(cls, features: RowFeatures, design: Floats, codes: Integers) -> "_Fills":
        moments, width = (
            features.gaussian.conditional_moments(RowsByPattern(design), True),
            len(features.columns),
        )
        means = features.transform.moments(moments[..., :width], np.isnan(design[:, :width]))[0]
        return cls(np.hstack([moments[0], np.maximum(codes[:, features.uncoded], -1)]), means)


@stored("column_forests", "features columns forests weights")
@dataclass(frozen=True, eq=False)
class ColumnForests:
    """For some `columns`, a forest of what a Gaussian leaves, and its weight in the fill."""

    features: RowFeatures
    columns: Integers
    forests: list[Forest]
    weights: Floats

    @classmethod
    def fit(
        cls,
        table: Floats,
        levels: CodedRows,
        folds: list[Fold],
        held_out: HeldOut,
        origins: Floats,
        seed: int,
    ) -> tuple["ColumnForests | None", Floats]:
        """Weigh forests against a model's `held_out` cells. Also return those cells as corrected.

        A forest is grown once, on all of its column. The trees that lack a row then stand in for
        a fit without it.
        """
        logger.info("trying a forest for each column")
        # A tree that knew a level could read a row's own value from the mean that leaves it out.
        (features, design), width = RowFeatures.fit(table, levels, pools=False), table.shape[1]
        rows, cols = np.divmod(np.concatenate([fold.held_out for fold in folds]), width)
        parts = []
        for train, cells in folds:
            own, at = design.copy(), cells // width
            own[:, :width][~train] = np.nan
            parts.append(
                _Fills.of(replace(features, gaussian=fit_gaussian(own)), own[at], levels.codes[at])
            )
        tested = _Fills(*map(np.vstack, zip(*parts, strict=True)))
        growers, moves = dict[int, tuple[ForestGrower, Integers]](), np.zeros(len(rows))

        def grow(column: int, count: int) -> None:
            (grower, seen), at = growers[column], cols == column
            grower.grow(count)
            found = grower.left_out(seen.searchsorted(rows[at]), tested.features[at])[0, :, 0]
            moves[at] = _moves(
                held_out.predicted[at], tested.means[at, column] + found, origins[column]
            )

        for column in np.unique(cols).tolist():
            own = design[seen := np.flatnonzero(~np.isnan(table[:, column]))]
            own[:, column] = np.nan
            fills = _Fills.of(features, own, levels.codes[seen])
            residuals = table[seen, column] - fills.means[:, column]
            growers[column] = (
                ForestGrower(fills.features, residuals, [_LEAF_SIZE], [seed, column]),
                seen,
            )
            growers[column][0].grow(_FIRST_TREES[0])
            grow(column, _FIRST_TREES[1])
        # So few trees are noisy, which halves their weight.
        for column in (
            grown := np.flatnonzero(_weights(held_out, moves, cols, width) > _LEAST_WEIGHT / 2)
        ).tolist():
            grow(column, _MORE_TREES)
        weights = _weights(held_out, moves, cols, width) * np.isin(np.arange(width), grown)
        weights[weights < _LEAST_WEIGHT] = 0
        kept, corrected = np.flatnonzero(weights), held_out.predicted + weights[cols] * moves
        forests = [growers[column][0].forest for column in kept.tolist()]
        return cls(features, kept, forests, weights[kept]) if forests else None, corrected

    def corrected(self, means: Floats, table: Floats, codes: Integers, origins: Floats) -> Floats:
        """Return a model's `means` for the gaps in `table`, moved towards the forests'."""
        fills, out = (
            _Fills.of(self.features, self.features.design(table, codes), codes),
            means.copy(),
        )
        for column, forest, weight in zip(self.columns, self.forests, self.weights, strict=True):
            if len(rows := np.flatnonzero(np.isnan(table[:, column]))):
                theirs = fills.means[rows, column] + forest.predicted(fills.features[rows])[0, :, 0]
                out[rows, column] += weight * _moves(means[rows, column], theirs, origins[column])
        return out


def _moves(ours: Floats, theirs: Floats, origin: float) -> Floats:
    if not np.isnan(origin):
        amounts = np.maximum(ours - origin, 0)
        theirs = np.clip(theirs, origin + amounts / _FARTHEST, origin + amounts * _FARTHEST)
    return theirs - ours


def _weights(held_out: HeldOut, moves: Floats, cols: Integers, width: int) -> Floats:
    """Return each column's best share of the `moves`, shrunk to the columns' common one."""
    products = -held_out.residuals * moves
    sums, squares = (np.bincount(cols, each, width) for each in (products, moves**2))
    own = sums / (squares + 1e-300)
    # Sandwich variances, since the few large errors lie where the moves are large too.
    variances = np.bincount(cols, (products - own[cols] * moves**2) ** 2, width) / (
        squares**2 + 1e-300
    )
    precisions = np.where(squares > 0, 1 / (variances + _WEIGHT_SPREAD**2), 0)
    common = precisions @ own / (precisions.sum() + _WEIGHT_SPREAD**-2)
    return np.clip(common + precisions * _WEIGHT_SPREAD**2 * (own - common), 0, 1) * (squares > 0)
