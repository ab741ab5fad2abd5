"""The trial of a table's angles on their circles, as a correction to its model."""

from dataclasses import replace

import numpy as np

from ...checks import Floats
from ...models.angles import AngleCorrection, unfold_angles
from ...models.categories.level_scores import LevelCoding
from ...models.categories.row_features import fit_gaussian
from ...models.model import Model
from ...tables.cells import Cells
from ..scores import HeldOut
from .folds import FoldedTable
from .work import affords_mixtures

_CLEARLY = 2.0  # Standard errors.


def try_angles(
    model: Model, cells: Cells, periods: Floats, folds: FoldedTable, held_out: HeldOut
) -> tuple[Model, HeldOut]:
    """Correct a `model` of the `cells` in any columns where that helps its `held_out` cells.

    Those are returned too, with each angle's error taken the shorter way round.
    """
    if np.isnan(periods).all() or not folds.folds or folds.is_panel:
        return model, held_out

    def fit(known: Cells) -> AngleCorrection:
        unfolded = Cells(
            unfold_angles(known.precise_values, periods), known.codes, known.categories
        )
        scores, design = LevelCoding(unfolded).fit(unfolded)
        return AngleCorrection(
            model, periods, scores, fit_gaussian(design.values), ~np.isnan(periods)
        )

    def shorten(found: HeldOut) -> HeldOut:
        turns = periods[folds.cols] * np.rint(found.residuals / periods[folds.cols])
        return replace(found, predicted=found.predicted - np.nan_to_num(turns))

    held_out = shorten(held_out)
    if not affords_mixtures(folds.cells.values, len(cells)):
        return model, held_out
    moments = (fit(fold.known).own_moments(fold.known) for fold in folds.folds)
    ours = shorten(folds.record(folds.at_held_out(moments)))
    columns = np.zeros(cells.width, bool)
    for column in np.unique(folds.cols).tolist():
        at = folds.cols == column
        columns[column] = ours.take(at).clearly_beats(held_out.take(at), _CLEARLY)
    if not columns.any():
        return model, held_out
    better = np.where(columns[folds.cols], ours.moments, held_out.moments)
    return replace(fit(cells), columns=columns), folds.record(better)
