"""A caller's table as a fitted model may use it, and the way back to the caller's kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Mask
from ...errors import FallbackWarning, warn
from ...kernels.threads import serial_blas
from ...losses import Loss
from ...tables.frames import Table
from ...tables.limits import GapLimits
from ...tables.markers import warn_of_markers
from .filling import Answer
from .model import TableModel
from .rows import TableRows
from .suspecting import EventFinder, Screened, without
from .weights import FittedWeights

_NO_SOFT_LIMIT = 'limits="low" needs a limit learned from gaps; pass it to a fit that has some'
_ALL_LIMITED = (
    "column {columns} has too few values within its limits to model, so the gaps beyond them are "
    "spread evenly between their limits, or kept near their one limit"
)


class Bridges(NamedTuple):
    """The gaps within events, each with a Gaussian of its own that is held between two `ends`."""

    cells: Mask
    means: Floats
    deviations: Floats
    ends: Floats


class ReadTable(NamedTuple):
    """A caller's table, and the cells that a model may use, with NaN for the rest."""

    table: Table
    rows: TableRows
    observed: Mask
    """This marks the cells that come back untouched: those known, and any suspects."""
    markers: Mask
    """This marks those of them that hold a gap marker."""
    events: Mask
    """This marks those that are extreme, but borne out by their neighbours in time."""
    bridges: Bridges | None = None

    @classmethod
    def of(
        cls,
        model: TableModel,
        table: Table,
        bounds: Floats,
        weights: Floats | None,
        limits: GapLimits | None,
        within_support: Callable[[Loss, Floats], Floats],
        find_events: EventFinder | None,
    ) -> "ReadTable":
        """Screen the table. Fitted rows that come with no `weights` or `limits` get their own."""
        markers = np.zeros(table.numbers.shape, bool)
        if model.markers is not None:
            markers = model.markers.marks(table.numbers)
        if weights is not None:  # A weight of 0 asks for a fill, whatever the cell holds.
            markers &= weights > 0
        known, units = without(table.numbers, markers), model.weights
        if limits is None and model.limits is not None:
            limits = model.limits.recalled(known)
        elif (
            limits is not None
            and limits.is_low.any()
            and not (model.limits and model.limits.are_low)
        ):
            raise ValueError(_NO_SOFT_LIMIT)
        if weights is None and units is not None:
            weights = units.recalled(known)
        elif weights is not None and units is None:
            units = FittedWeights.of(known, weights, model.columns.scales)
        own = None if weights is None or units is None else units(weights)
        known = known if weights is None else np.where(weights > 0, known, np.nan)
        observed = ~np.isnan(known) | markers
        events = np.zeros(known.shape, bool)
        if model.screen is not None:
            with serial_blas():
                marks = model.screen.marks(known, own)
            _, events, left_out = Screened.of(model.screen, known, marks, find_events)
            known = without(known, left_out)
        model.columns.check_range(known, table.names)
        table.check_support(model.loss, known := within_support(model.loss, known))
        return cls(
            table, TableRows.of(known, table.codes, bounds, own, limits), observed, markers, events
        )

    def warn_of_fallbacks(self, model: TableModel) -> None:
        rows, names = self.rows, self.table.names
        warn_of_markers(self.table.numbers, self.markers, names)
        if model.censoring and rows.limits and (lost := model.censoring.unknowable(rows)).any():
            columns = np.flatnonzero(lost).tolist()
            warn(FallbackWarning.at(_ALL_LIMITED, names, columns=columns), FallbackWarning)
        gaps = rows.gaps if rows.limits is None else rows.gaps & ~rows.limits.cells
        if gaps.size:
            model.columns.warn_of_fallbacks(gaps, model.informed(rows), names)

    def drawn_scores(self, rng: np.random.Generator) -> Floats:
        """Draw a standard score for each bridged gap."""
        return rng.standard_normal(0 if self.bridges is None else len(self.bridges.means))

    def rebuilt(self, answer: Answer, score: Floats | float = 0.0) -> Any:
        """Return the caller's table with an `answer`, and any bridges at this standard `score`."""
        numbers = np.where(self.observed, self.table.numbers, answer.numbers)
        if self.bridges is not None:
            cells, means, deviations, ends = self.bridges
            numbers[cells] = np.clip(means + score * deviations, *ends)
        return self.table.rebuilt(numbers, answer.codes)
