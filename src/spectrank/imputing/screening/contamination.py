"""Whether a search for gross errors is worth its cost, judged from what a fit has left."""

import numpy as np

from ...checks import Floats, Integers, Mask
from ...selection.calibration import column_quantiles
from ...selection.scores import HeldOut
from ...selection.suspects import LEAST_SCALE, NORMAL_MEDIAN, ResidualTail, size_counts
from ...tables.cells import Cells, split_rows
from .detector import column_scales, row_inflations

_PRIOR_CELLS = 3  # A column's median error is shrunk to the table's by this many.
_DOMINANT = 0.5  # Of a column's variance. One value with that much sets the scale that judges it.
_ROWS_PER_COLUMN = 3  # With fewer, a regression on all the other columns says nothing.
_MOST_ROWS = 5000  # They give the scale of a column's errors.


def looks_contaminated(filled: Cells, judged: Mask, held_out: HeldOut, cols: Integers) -> bool:
    """Look at the `held_out` errors, which lie in `cols`, and at the standardised, `filled` table.

    `judged` marks the observed cells of the columns whose errors have a scale.
    """
    errors = _standardise_errors(held_out, cols)[np.count_nonzero(judged, axis=0)[cols] > 0]
    if ResidualTail(size_counts(errors), 1.0).looks_contaminated:
        return True
    least = filled.values.min(axis=0, where=judged, initial=0)
    greatest = filled.values.max(axis=0, where=judged, initial=0)
    if (np.maximum(greatest, -least) ** 2 > _DOMINANT * judged.sum(axis=0)).any():
        return True
    # A lone error may not have been held out, so each column is also regressed on the others.
    is_long = len(filled) >= _ROWS_PER_COLUMN * filled.width
    return is_long and _regression_tail(filled, judged).looks_contaminated


def _standardise_errors(held_out: HeldOut, cols: Integers) -> Floats:
    """Return the errors' sizes, each over its column's robust scale and times its weight's root."""
    errors = np.abs(held_out.residuals)
    errors = errors if held_out.weights is None else errors * held_out.weights**0.5
    counts = np.bincount(cols, minlength=1)
    medians = column_quantiles(errors, cols, len(counts), [0.5])[0]
    pooled = np.median(np.append(errors, 0))
    medians = (counts * medians + _PRIOR_CELLS * pooled) / (counts + _PRIOR_CELLS)
    return errors / np.maximum(medians / NORMAL_MEDIAN, LEAST_SCALE)[cols]


def _regression_tail(filled: Cells, judged: Mask) -> ResidualTail:
    table = filled.values
    precision = np.linalg.inv(table.T @ table / len(table) + LEAST_SCALE**2 * np.eye(filled.width))

    def errors_in(rows: slice) -> Floats:
        errors = np.abs(table[rows] @ (precision / precision.diagonal()))
        if filled.weights is not None:
            errors *= filled.weights.relative[rows] ** 0.5
        return np.where(judged[rows], errors, np.nan)

    scales = np.maximum(
        column_scales(errors_in(np.s_[:: 1 + len(table) // _MOST_ROWS])), LEAST_SCALE
    )
    counts = []
    for rows in split_rows(table):
        errors = errors_in(rows) / scales
        far = np.flatnonzero((errors > 2).any(axis=1))
        errors[far] /= row_inflations(errors[far])
        counts.append(size_counts(errors[judged[rows]]))
    return ResidualTail(np.sum(counts, axis=0), 1.0)
