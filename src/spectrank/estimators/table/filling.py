"""A table's fills and intervals: its model's, held to the gaps' limits and to the exact sums."""

from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from .constraints.truncation import TruncatedCells
from .model import TableModel
from .rows import TableRows

_BINDING = 0.98  # Limits that leave more of a gap's probability only clip its fill and interval.


class Answer(NamedTuple):
    """Rows with their gaps answered. `codes` is None if the categories' gaps are to stay."""

    numbers: Floats
    codes: Integers | None


def uncensored(model: TableModel, rows: TableRows) -> TableRows:
    """Return the rows as if their tightly limited gaps had been seen at their means."""
    if rows.limits is None or model.censoring is None:
        return rows
    tight = model.censoring.predicted(rows)[0]
    return rows.with_values(tight.cells, tight.centres_and_deviations()[0])


def limited_cells(model: TableModel, rows: TableRows) -> tuple[TableRows, list[TruncatedCells]]:
    """Return the rows as if their limited gaps had been seen at their means, and those gaps."""
    found: list[TruncatedCells] = []
    if rows.limits is None:
        return rows, found
    if model.censoring is not None:
        found.append(tight := model.censoring.predicted(rows)[0])
        rows = rows.with_values(tight.cells, tight.centres_and_deviations()[0])
    assert rows.limits is not None
    if (rest := rows.limits.cells & rows.gaps).any():
        moments, is_amount = model.centres_and_deviations(rows), model.columns.floors > 0
        loose = TruncatedCells.matching(rest, moments, is_amount, hard_bounds(model, rows))
        found.append(loose := loose.only(loose.masses < _BINDING))
        rows = rows.with_values(loose.cells, loose.centres_and_deviations()[0])
    return rows, found


def hard_bounds(model: TableModel, rows: TableRows) -> Floats:
    """Return the rows' bounds, raised to the floors of the columns' kinds and signs."""
    low, high = rows.bounds
    floors = model.columns.floors
    if model.extent is not None:  # A limit below 0 shows that a column has a sign after all.
        floors = np.maximum(floors, np.where(high > 0, model.extent.floors(rows.numbers), -np.inf))
    return np.stack(np.broadcast_arrays(np.clip(floors, low, high), high))


def _summing(
    model: TableModel,
    rows: TableRows,
    given: TableRows,
    limited: list[TruncatedCells],
    values: Floats,
) -> Floats:
    """Move the fills of the `given` gaps for the sums to hold. `rows` lack the `limited` ones."""
    if model.relations is None or not len(at := model.relations.rows_of(given.gaps)):
        return values
    deviations = np.zeros(values.shape)
    deviations[at] = model.centres_and_deviations(rows[at])[1]
    for each in limited:
        deviations[each.cells] = each.centres_and_deviations()[1]
    return model.relations.imposed(values, given.gaps, hard_bounds(model, given), deviations)


def filled(
    model: TableModel, given: TableRows, with_levels: bool, own: Floats | None = None
) -> Answer:
    """Fill the gaps. `own` is what `model.filled` gives for rows with no limits, if known."""
    rows, limited = limited_cells(model, given)
    numbers = _summing(model, rows, given, limited, model.filled(rows) if own is None else own)
    if not with_levels:
        return Answer(numbers, None)
    return Answer(numbers, model.categories.filled(model.prepared(rows).table, rows.codes))


def intervals(model: TableModel, given: TableRows, with_levels: bool, level: float) -> list[Answer]:
    """Return the low ends of the gaps' intervals, and then the high ends."""
    rows, limited = limited_cells(model, given)
    ends = model.intervals(rows, level)
    for each in limited:
        ends[:, each.cells] = [each.quantiles((1 + side * level) / 2) for side in (-1, 1)]
        ends[:, each.cells] = (
            np.minimum(ends[0], rows.numbers)[each.cells],
            np.maximum(ends[1], rows.numbers)[each.cells],
        )
    if model.relations is not None:
        centres = _summing(model, rows, given, limited, own := model.filled(rows))
        widths, (low, high) = model.relations.half_widths(given.gaps), hard_bounds(model, given)
        moved = np.where(
            np.isnan(widths), ends + (centres - own), [centres - widths, centres + widths]
        )
        at = model.relations.columns
        low = low.copy()
        low[:, at] = np.clip(model.relations.floors, low[:, at], high[:, at])
        moved = np.clip(moved, np.minimum(low, centres), high)
        ends[..., at] = np.where(given.gaps, moved, ends)[..., at]
    if not with_levels:
        return [Answer(end, None) for end in ends]
    codes = model.categories.intervals(model.prepared(rows).table, rows.codes, level)
    return list(map(Answer, ends, codes))


def probabilities(model: TableModel, given: TableRows, category: int) -> Floats:
    """Return those of one category's levels, of shape (rows, levels)."""
    rows = limited_cells(model, given)[0]
    return model.categories.probabilities(category, model.prepared(rows).table, rows.codes)
