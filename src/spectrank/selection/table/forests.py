"""The trial of a forest for each column of a mixed table, as a correction to its model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...checks import Floats, Integers
from ...errors import logger
from ...models.categories.row_features import RowFeatures, fit_gaussian
from ...models.forests import ForestCorrection, RoughFills, moves_towards
from ...models.model import Model
from ...solvers.supervised.forest import ForestGrower
from ...tables.groups import Groups
from ..scores import HeldOut
from .folds import FoldedTable

_MOST_COLUMNS, _FEWEST_ROWS = 30, 200  # Wider tables would take long, and shorter gain nothing.
_FIRST_TREES = 9, 15  # Two batches, of which the second favours the features that served the first.
_MORE_TREES = 48  # For a column in which those showed promise.
_LEAF_SIZE = 12
_LEAST_WEIGHT, _WEIGHT_SPREAD = 0.12, 0.25  # The second is the prior's, about the columns' mean.


def _suits_forests(folds: FoldedTable) -> bool:
    """Say whether a table has categories, equal weights, and the shape for forests."""
    cells = folds.cells
    has_shape = cells.width <= _MOST_COLUMNS and len(cells) >= _FEWEST_ROWS
    is_plain = cells.weights is None and not folds.is_panel
    return bool(cells.categories) and has_shape and is_plain


def try_forests(
    folds: FoldedTable, held_out: HeldOut, origins: Floats, seed: int
) -> tuple[Callable[[Model], Model], HeldOut] | None:
    """Return what corrects a model, and its `held_out` cells as corrected, if that clearly helps.

    A forest is grown once, on all the sampled rows. The trees that lack a row then stand in for a
    fit without it.
    """
    if not _suits_forests(folds):
        return None
    logger.info("trying a forest for each column")
    cells = folds.cells
    # A tree that knew a level could read a row's own value from the mean that leaves it out.
    features, design = RowFeatures.fit(cells, pools=False)
    tested = _fill_held_out_rows(folds, features, design)
    growers: dict[int, ForestGrower] = {}
    moves = np.zeros(len(held_out))

    def grow(column: int, count: int) -> None:
        growers[column].grow(count)
        at = folds.cols == column
        targets = tested.means[at, column] + growers[column].left_out[0, :, 0]
        moves[at] = moves_towards(held_out.predicted[at], targets, origins[column])

    columns = np.unique(folds.cols)
    if cells.groups is not None:  # A tree would read these from the other rows of their cluster.
        columns = columns[~Groups(cells.groups).find_constant(cells.values)[columns]]
    for column in columns.tolist():
        seen = ~np.isnan(cells.values[:, column])
        others = design[seen]
        others[:, column] = np.nan
        rough = RoughFills.of(features, others, cells.codes[seen])
        residuals = cells.values[seen, column] - rough.means[:, column]
        at = folds.cols == column
        judged = np.flatnonzero(seen).searchsorted(folds.rows[at]), tested.features[at]
        growers[column] = ForestGrower(
            rough.features, residuals, [_LEAF_SIZE], [seed, column], *judged
        )
        growers[column].grow(_FIRST_TREES[0])
        grow(column, _FIRST_TREES[1])
    # So few trees are noisy, which halves their weight.
    is_promising = _weigh(held_out, moves, folds.cols, cells.width) > _LEAST_WEIGHT / 2
    for column in np.flatnonzero(is_promising).tolist():
        grow(column, _MORE_TREES)
    weights = _weigh(held_out, moves, folds.cols, cells.width) * is_promising
    weights[weights < _LEAST_WEIGHT] = 0
    corrected = replace(held_out, predicted=held_out.predicted + weights[folds.cols] * moves)
    if not corrected.clearly_beats(held_out):
        return None
    columns = np.flatnonzero(weights)
    correct = partial(
        ForestCorrection,
        features=features,
        columns=columns,
        forests=[growers[column].forest for column in columns.tolist()],
        weights=weights[columns],
        origins=origins,
    )
    return correct, corrected


def _fill_held_out_rows(folds: FoldedTable, features: RowFeatures, design: Floats) -> RoughFills:
    """Return the row of each held-out cell, as filled by a Gaussian of its own fold."""
    parts = []
    for fold in folds.folds:
        known = design.copy()
        known[:, : fold.known.width][fold.known.gaps] = np.nan
        rows = fold.held_out // fold.known.width
        in_fold = replace(features, gaussian=fit_gaussian(known))
        parts.append(RoughFills.of(in_fold, known[rows], fold.known.codes[rows]))
    return RoughFills(*map(np.vstack, zip(*parts, strict=True)))


def _weigh(held_out: HeldOut, moves: Floats, cols: Integers, width: int) -> Floats:
    """Return each column's best share of the `moves`, shrunk to the columns' common one."""
    products = -held_out.residuals * moves
    squares = np.bincount(cols, moves**2, width)
    shares = np.bincount(cols, products, width) / (squares + 1e-300)
    # Sandwich variances, since the few large errors lie where the moves are large too.
    scores = products - shares[cols] * moves**2
    variances = np.bincount(cols, scores**2, width) / (squares**2 + 1e-300)
    precisions = np.where(squares > 0, 1 / (variances + _WEIGHT_SPREAD**2), 0)
    common = precisions @ shares / (precisions.sum() + _WEIGHT_SPREAD**-2)
    shrunk = common + precisions * _WEIGHT_SPREAD**2 * (shares - common)
    return np.clip(shrunk, 0, 1) * (squares > 0)
