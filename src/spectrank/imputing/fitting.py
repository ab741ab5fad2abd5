"""The fit of a whole table: markers, rules, limits, the numbers less their errors, then levels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.marginal import Standardisation
from ..kernels.threads import serial_blas
from ..losses import Likelihood, Loss
from ..models.categories.level_model import LevelModel
from ..models.censored import CensoredModel
from ..result import Result
from ..rules.conditions import Skipped
from ..rules.constants import ConstantWithin
from ..rules.rule import Rule, find_skipped
from ..selection.copies import find_originals
from ..selection.outliers import fit_without_outliers
from ..selection.suspects import Suspects, is_unexplained
from ..selection.table.learning import LearnedModel
from ..solvers.options import FitOptions
from ..tables.cells import Cells
from ..tables.frames import moments
from ..tables.kinds import Number
from ..tables.markers import Markers
from ..tables.panels.arrangement import Arrangement
from .estimate import truncate_table
from .finding import find_circles, find_plain_rules
from .fitted import FittedTable
from .intake import Intake, Submission, cut_angles
from .memory import CellNotes, KeptLimits, WeightScale
from .number_model import NumberModel
from .screening.inquiry import Inquiry
from .table_model import TableModel


class FitSettings(NamedTuple):
    """What the caller has asked of a fit.

    Attributes:
        declared: Any given kind of each numeric column.
        loss: Any loss that is forced on every column.
        seeks_markers, seeks_outliers: Whether such values are to be left out.
        must_be_robust: Whether to search for outliers even if a first fit would look clean.
        seeks_rules: Whether to look for the rules that the rows obey.
        is_bare: Whether the model is a named penalty, whose fills follow nothing that is noticed.
        periods: That of each numeric column that is an angle, or NaN.
    """

    declared: Sequence[Number | None]
    loss: Loss | None
    seeks_markers: bool
    seeks_outliers: bool
    must_be_robust: bool
    fills_levels: bool
    seeks_rules: bool
    is_bare: bool
    options: FitOptions
    periods: Floats | float = np.nan


class NumberFit(NamedTuple):
    """A fit to a table's numbers.

    Attributes:
        rules: Any that tie several cells together.
        result: The solver's record, with a low-rank estimate of the standardised columns.
        rmse: The held-out error in standard deviations, or None for too few cells.
        filled: The values with the `model`'s fills, if the fit had need of them.
        learned: The trials behind a learned model, and the rows of the table that it saw.
        looks_contaminated: Whether its residuals suggest gross errors in some marked columns.
    """

    model: NumberModel
    rules: Sequence[Rule]
    result: Result
    rmse: float | None
    filled: Floats | None = None
    learned: tuple[LearnedModel, Integers] | None = None
    looks_contaminated: Callable[[Mask], bool] = lambda columns: True


class ScreenedFit(NamedTuple):
    """A `fit` to some `cells`, which lack whatever the `inquiry` left out of the table."""

    fit: NumberFit
    cells: Cells
    inquiry: Inquiry | None


FitNumbers = Callable[[Cells, FitSettings], ScreenedFit]
"""This is one of the ways to fit the numbers: learned, under a penalty, or in time."""


def fit_table(
    submission: Submission, settings: FitSettings, fit_numbers: FitNumbers
) -> tuple[FittedTable, NumberFit]:
    """Return the fitted table, and the record of the fit to its numbers."""
    table = submission.table
    settings = settings._replace(declared=table.declared)
    seed = settings.options.seed
    given = submission.to_cells()
    markers = Markers.find(given.values, given.codes) if settings.seeks_markers else None
    is_marker = markers.marks(given.values) if markers else np.zeros(given.values.shape, bool)
    cells = given.hide(is_marker)
    notices = not (settings.is_bare or isinstance(settings.loss, Likelihood))
    if circles := find_circles(cells, settings.declared, notices, table.names):
        cells = cut_angles(cells, circles)
        pairs = zip(circles.is_angle, settings.declared, strict=True)
        declared = [Number() if is_angle else kind for is_angle, kind in pairs]
        settings = settings._replace(declared=declared, periods=circles.periods)
    rules = find_plain_rules(cells, not settings.is_bare) if settings.seeks_rules else []
    if any(isinstance(rule, Skipped) for rule in rules):
        skipped = find_skipped(rules, cells.values, cells)
        cells = replace(cells, skipped=skipped[:, : cells.width])

    weights = censored = None
    tails = np.zeros(cells.values.shape, bool)
    if settings.seeks_outliers and (submission.weights is not None or cells.limits is not None):
        tails = Inquiry.of_tails(cells).findings.left_out
    if submission.weights is not None:
        scales = moments(cells.values, cells.gaps | tails)[1]
        notes = CellNotes.of(table.numbers, submission.weights)
        weights = WeightScale.fit(submission.weights, scales, notes)
        cells = replace(cells, weights=weights(submission.weights))
    if cells.limits is not None:
        censored = CensoredModel.fit(cells.hide(tails), settings.declared, seed)
    if censored is not None:  # The other models know no limits, so they see one draw of these.
        limited, draws = censored.draw(cells, np.random.default_rng(seed))
        cells = cells.reveal(limited.cells, draws)
    if cells.values.size and cells.gaps.all():
        raise ValueError("there are no observations: every numeric cell is a gap")

    fit, used, inquiry = fit_numbers(replace(cells, limits=None), settings)
    if settings.seeks_rules and inquiry and inquiry.findings.suspects.any():
        rules = find_plain_rules(cells.hide(inquiry.findings.suspects), not settings.is_bare)
    has_findings = inquiry and (inquiry.findings.suspects | inquiry.findings.events).any()
    intake = Intake(
        np.array(list(table.categories), int),
        cells.categories,
        markers,
        inquiry.screen if inquiry and has_findings else None,
        weights,
        None
        if submission.limits is None
        else KeptLimits.of(table.numbers, given.gaps, submission.limits),
        circles,
        list(submission.keys),
    )
    # An equation may move a constant column, by its rounding in each row.
    constants = [rule for rule in rules if fit.rules and isinstance(rule, ConstantWithin)]
    model = TableModel(fit.model, censored, [*rules, *fit.rules, *constants])
    suspects = _list_suspects(fit, used, cut_angles(given, circles).values, is_marker, inquiry)
    if circles:
        rows, cols = suspects.cells.T
        expected = circles.inverse(suspects.expected[:, None])[np.arange(len(cols)), cols]
        suspects = replace(suspects, values=given.values[rows, cols], expected=expected)
    if settings.fills_levels and cells.categories:
        model = _fit_levels(model, intake.read(submission, fit.model.columns.scales).cells, seed)
    fitted = FittedTable(intake, model, suspects)
    if submission.arrangement:
        fitted, fit = _restore(fitted, fit, submission.arrangement)
    if submission.added:
        places = fitted.suspects.cells.copy()
        places[:, 0] = submission.added.rows.sources[places[:, 0]]
        fitted = replace(fitted, suspects=replace(fitted.suspects, cells=places))
    return fitted, fit


def _fit_levels(model: TableModel, cells: Cells, seed: int) -> TableModel:
    scaled = model.standardise(cells)
    model = replace(model, levels=LevelModel.fit(scaled.take(find_originals(scaled)), seed))
    return replace(model, chains=model.answer_levels(cells).fit_chains()) if cells.order else model


def _restore(
    fitted: FittedTable, fit: NumberFit, arrangement: Arrangement
) -> tuple[FittedTable, NumberFit]:
    """Give the suspects and the estimate of a panel's wide table in the caller's layout."""
    cells = np.column_stack(arrangement.numbers.locate(*fitted.suspects.cells.T))
    suspects = replace(fitted.suspects, cells=cells)
    fitted = replace(fitted, suspects=suspects, layout=arrangement.layout)
    assert fit.filled is not None
    filled = arrangement.numbers.restore(fit.filled, np.nan)
    scaled = Standardisation(fitted.means, fitted.scales).forward(filled)
    estimate = truncate_table(scaled, fit.result.estimate.rank)
    return fitted, fit._replace(result=replace(fit.result, estimate=estimate))


def fit_screened(
    cells: Cells,
    settings: FitSettings,
    fit: Callable[[Cells], NumberFit],
    most_rows: int | None = None,
) -> ScreenedFit:
    """Fit the numbers, and again without any gross errors that a search of `most_rows` finds."""
    if not (settings.seeks_outliers and cells.values.size):
        return ScreenedFit(fit(cells), cells, None)
    by_tails = Inquiry.of_tails(cells)
    judged = by_tails.find_judged_columns(cells)

    def fit_without(inquiry: Inquiry | None) -> NumberFit:
        return fit((inquiry or by_tails).findings.apply(cells))

    def search(first: NumberFit | None) -> Inquiry | None:
        with serial_blas():
            if not judged.any() or (first and not first.looks_contaminated(judged)):
                return None
            return by_tails.search(cells, settings.options, most_rows or len(cells) + 1)

    final, found = fit_without_outliers(fit_without, search, search_first=settings.must_be_robust)
    inquiry = found or by_tails
    return ScreenedFit(final, inquiry.findings.apply(cells), inquiry)


def _list_suspects(
    fit: NumberFit, used: Cells, values: Floats, is_marker: Mask, inquiry: Inquiry | None
) -> Suspects:
    """List the gap markers and the gross errors among `values`, with what the model expects there.

    A value that was marked only for being extreme is not listed if the model accounts for it.
    """
    marks = is_marker | inquiry.findings.suspects if inquiry else is_marker
    if not marks.any():
        return Suspects.none()
    expected = fit.filled
    if expected is None or used.order is not None:
        expected = TableModel(fit.model).fill(used.unbounded)
    units: Standardisation = fit.model.columns
    if inquiry:
        judged = values
        if centres := inquiry.screen.centres:
            units = centres.measure(used.with_values(values))
            judged = units.forward(values)
        is_extreme = inquiry.screen.find_implausible(judged) & ~is_marker
        marks = marks & (~is_extreme | is_unexplained(values, expected, units.means))
    scales = np.broadcast_to(units.units, marks.shape)[marks]
    return Suspects.of(np.argwhere(marks), values[marks], expected[marks], scales)
