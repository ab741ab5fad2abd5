"""What a fit looks for in a table's values: its angles, and the rules that its rows obey."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import Floats, Integers
from ..distributions.circles import Circles
from ..errors import CellError
from ..models.model import Model
from ..rules.conditions import Skipped
from ..rules.constants import ConstantWithin
from ..rules.empty import EmptyColumns
from ..rules.finding_conditions import find_conditions
from ..rules.finding_order import find_order
from ..rules.finding_sums import find_equations
from ..rules.rule import Rule
from ..selection.copies import find_originals
from ..tables.angles import find_periods
from ..tables.cells import Cells
from ..tables.kinds import Angle, Number
from .columns import ColumnSummary

_NO_RANGE = (
    "column {columns} is an angle, which takes no limits, and no bounds short of a whole turn"
)


def find_circles(
    cells: Cells, declared: Sequence[Number | None], notices: bool, names: list[Any]
) -> Circles | None:
    """Return the map of the `declared` angles, and of any that the fit `notices`."""
    is_open = np.array([notices and kind is None for kind in declared], bool)
    given = np.array([kind.period if isinstance(kind, Angle) else np.nan for kind in declared])
    periods = np.fmin(given, find_periods(cells.values, is_open))
    if np.isnan(periods).all():
        return None
    circles = Circles.fit(cells.values, periods)
    low, high = cells.bounds
    is_narrowed = ((low > circles.starts) | (high < circles.starts + periods)).any(axis=0)
    if cells.limits is not None:
        is_narrowed |= cells.limits.cells.any(axis=0)
    for at in np.flatnonzero(is_narrowed & ~np.isnan(given))[:1].tolist():
        raise CellError.at(_NO_RANGE, names, columns=[at])
    circles = replace(circles, periods=np.where(is_narrowed, np.nan, periods))
    return circles if circles.is_angle.any() else None


def find_plain_rules(cells: Cells, with_values: bool) -> list[Rule]:
    """Return the rules that need no model to find. Unless `with_values`, those of blanks alone."""
    originals = cells if cells.order else cells.take(find_originals(cells))
    rules: list[Rule | None] = [EmptyColumns.find(cells)]
    rules += [ConstantWithin.find(originals)] if with_values else []
    rules += [x for x in find_conditions(originals) if with_values or isinstance(x, Skipped)]
    return [rule for rule in rules if rule is not None]


def find_relations(
    model: Model, columns: ColumnSummary, cells: Cells, periods: Floats | float
) -> list[Rule]:
    """Return any sums, products and order among the observed cells, but not those with `periods`.

    A `model`'s fills suggest where to look.
    """

    def fill(rows: Integers) -> Floats:
        some = cells.take(rows)
        means = model.moments(columns.standardise(some), with_variance=False)[0]
        return np.where(some.gaps, columns.inverse(columns.spread_over_all(means)), some.values)

    is_angle = ~np.isnan(np.broadcast_to(periods, cells.width))
    values = cells.observed_values
    values = np.where(is_angle, np.nan, values) if is_angle.any() else values
    sums, products = find_equations(values, np.where(is_angle, 0, columns.scales), fill)
    equations = [
        each.mark_columns(cells.width) for each in (sums, products and products.logs) if each
    ]
    order = find_order(values, np.vstack([np.empty((0, cells.width), bool), *equations]))
    return [rule for rule in (sums, products, order) if rule is not None]
