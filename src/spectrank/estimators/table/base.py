"""The methods that the imputers of tables share."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice, starmap
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ... import checks
from ...checks import Floats, Integers, Mask
from ...imputing.drawing.imputations import draw_tables
from ...imputing.fitting import FitSettings, ScreenedFit, fit_screened, fit_table
from ...imputing.intake import Submission, TableReading
from ...imputing.learned import fit_learned
from ...losses import SQUARED
from ...rules.rule import find_skipped
from ...selection.likelihoods import named_loss
from ...storage.shapes import expect_positions
from ...tables.bounds import column_bounds
from ...tables.cells import Cells
from ...tables.frames import Roles, Table
from ...tables.limits import GapLimits
from ...tables.markers import warn_of_markers
from ...wording import listing
from ..base import LEARNED, all_or_nothing
from ..penalised.measured import Measured
from .attributes import TableAttributes
from .penalised import Solution, fit_penalised


class TableImputer(OneToOneFeatureMixin, TransformerMixin, TableAttributes):
    """The base of `LowRankImputer` and `TimeSeriesImputer`, which give it its settings.

    It checks the arguments, and hands the work to the package `imputing`.
    """

    _gives_intervals = True

    bounds: Any
    missing: Any
    fill_categories: bool
    rules: bool
    kinds: Mapping[Any, Any] | None

    def fit(self, X: Any, y: Any = None, *, cell_weight: Any = None, limits: Any = None) -> Self:
        """Learn from the observed cells of `X`. `y` is ignored.

        Args:
            cell_weight: Each cell's precision, such as 1 / sd**2, as an array or a frame like `X`
                or like its numeric columns. Zero makes a cell a gap. Weights are compared within
                each column, except under a link, where they count observations.
            limits: `(low, high)`, between which each gap's value is known to lie. A side is
                broadcast against `X` or its numeric columns, or maps some columns' names to limits,
                and NaN or None is no limit. An array of shape (rows, columns, 2) holds both sides.
                Or "low", if gaps are values too low to detect.
        """
        self._fit(X, cell_weight, limits)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        cell_weight: Any = None,
        limits: Any = None,
        where: Any = None,
    ) -> Any:
        """Call `fit`, then `transform` on the same table."""
        reading, filled = self._fit(X, cell_weight, limits)
        return reading.rebuild(*self._fill(reading.cells, filled), self._choose(reading, where))

    def transform(
        self, X: Any, *, cell_weight: Any = None, limits: Any = None, where: Any = None
    ) -> Any:
        """Return `X` with its gaps filled. Nothing is refitted.

        With no `limits`, those that the fit had for whole columns hold. Its weights and limits for
        single cells hold only if `X` is the fitted table. The same goes for the methods below.

        Args:
            where: The only gaps to fill, as some columns or as a mask like `X`. The other columns
                still inform them.
        """
        reading = self._read(X, cell_weight, limits)
        return reading.rebuild(*self._fill(reading.cells), self._choose(reading, where))

    def transform_interval(
        self,
        X: Any,
        level: float = 0.9,
        *,
        cell_weight: Any = None,
        limits: Any = None,
        where: Any = None,
    ) -> tuple[Any, Any]:
        """Return two tables, between which a gap's value lies with a probability near `level`.

        An observed cell has its own value in both. A gap in an unordered category has its likeliest
        level in both if that is so probable, and otherwise stays. An angle's ends lie on either
        side of its fill, so they may pass the end of its period.
        """
        level = checks.level(level)
        reading = self._read(X, cell_weight, limits)
        wanted = self._choose(reading, where)
        model = self.fitted_.model
        cells = reading.cells
        codes: Any = None, None
        if self._fills_levels:
            levels = model.answer_levels(cells)
            codes = levels.intervals(level)
            cells = replace(cells, chosen=levels.fill()) if model.needs_levels else cells
        fills = model.fill(cells) if reading.circles else None
        ends = zip(model.intervals(cells, level), codes, strict=True)
        low, high = (reading.rebuild(*end, wanted, fills) for end in ends)
        return low, high

    def applies(self, X: Any, *, cell_weight: Any = None, limits: Any = None) -> Any:
        """Return a mask like `X`, which is false at the gaps that do not apply.

        Those are the questions that a row's other answers skip, and the columns that were empty.
        `transform` fills them all the same, and `sample` leaves them. `rules_` says why.
        """
        reading = self._read(X, cell_weight, limits, warns=False)
        cells = reading.cells
        values = cells.values
        if self.fitted_.model.needs_levels:  # What skips a question may itself be a gap.
            values, codes = self._fill(cells)
            cells = replace(cells, chosen=codes)
        skipped = reading.restore_marks(find_skipped(self.fitted_.model.rules, values, cells))
        skipped[:, : len(self.columns_)] &= ~reading.untouched
        return reading.table.rebuild_mask(~skipped)

    def transform_proba(
        self, X: Any, column: Any, *, cell_weight: Any = None, limits: Any = None
    ) -> Any:
        """Return the probability of each of a category's `levels_`, in each row of `X`.

        It needs `fill_categories`. A frame gives a frame with a column for each level, and an
        array an array. A level that is observed has a probability of 1.

        Args:
            column: The category's name, or else its position.
        """
        reading = self._read(X, cell_weight, limits, warns=False)
        positions = list(self.fitted_.categories)
        names = reading.table.all_names
        position = names.index(column) if column in names else column
        if position not in positions:
            others = listing([names[at] for at in positions], 20) or "none"
            raise ValueError(
                f"column {column!r} is not a category; the fit has {others} (see kinds)"
            )
        model = self.fitted_.model
        if model.levels is None and (reading.cells.categories or not self.fill_categories):
            raise ValueError("transform_proba needs a fit with fill_categories=True")
        odds = reading.tabulate_odds(
            positions.index(position),
            lambda at: model.answer_levels(reading.cells).probabilities(at),
        )
        return reading.table.by_level(odds, list(self.fitted_.categories[position].levels))

    def sample(
        self,
        X: Any,
        n: int = 1,
        random_state: checks.Seed = None,
        *,
        cell_weight: Any = None,
        limits: Any = None,
        where: Any = None,
        shift: Any = None,
    ) -> Any:
        """Return `n` multiple imputations of `X`, each from its own draw of the parameters.

        An array gives one of shape (n, rows, columns), and a frame gives a list of frames. The
        seed is the estimator's, unless `random_state` is given, so a second call repeats the draws.
        For an analysis, pass all its rows at once, and combine the results with `pool`.

        The fills' model is shrunk to predict well, which would weaken an analysis's effects. So if
        `X` has an eighth of the fit's values or more, a barely shrunk mixture is refitted to it for
        each imputation. Fewer rows, or too wide a table, are drawn around the fitted model.

        Args:
            where: The gaps to draw, as in `transform`. By default, all those that apply.
            shift: A mapping from columns to amounts that are added to their draws, which shows
                how far an analysis rests on the gaps being at random. Bounds and rules still hold.
        """
        given = {"cell_weight": cell_weight, "limits": limits, "where": where, "shift": shift}
        tables = list(self.iter_samples(X, n, random_state, **given))
        return np.stack(tables) if isinstance(tables[0], np.ndarray) else tables

    def iter_samples(
        self,
        X: Any,
        n: int,
        random_state: checks.Seed = None,
        *,
        cell_weight: Any = None,
        limits: Any = None,
        where: Any = None,
        shift: Any = None,
    ) -> Iterator[Any]:
        """Return the imputations of `sample` one at a time, which bounds the memory."""
        n = checks.whole("n", n, 1)
        reading = self._read(X, cell_weight, limits)
        seed = self._seed() if random_state is None else checks.seed(random_state)
        model = self.fitted_.model
        wanted = self._choose(reading, where)
        with_levels = self._fills_levels
        shifts = reading.arrange_amounts(reading.table.read_amounts(shift, "shift"))

        def rebuild(values: Floats, codes: Integers) -> Any:
            chosen = wanted
            if where is None and model.rules:
                skipped = find_skipped(model.rules, values, replace(reading.cells, chosen=codes))
                applies = ~reading.restore_marks(skipped)
                chosen = applies if wanted is None else applies & wanted
            return reading.rebuild(values, codes if with_levels else None, chosen)

        tables = draw_tables(model, reading.cells, with_levels, shifts, seed)
        return starmap(rebuild, islice(tables, n))

    @property
    def _fills_levels(self) -> bool:
        """This says whether there are categories whose gaps are to be filled."""
        if not (self.fill_categories and self.fitted_.intake.categories):
            return False
        if self.fitted_.model.levels is None:
            raise ValueError("fill_categories was not set in the fit; fit again")
        return True

    def numeric_bounds(self) -> Floats:
        """Return the numeric columns' lower and upper bounds, of shape (2, columns)."""
        return np.array(column_bounds(self.bounds, self.column_labels))[:, self.columns_]

    def read_table(self, X: Any) -> Table:
        """Return the columns of `X` in the roles that they had in the fit."""
        check_is_fitted(self)
        return Table.read(self, X, Roles(self.columns_, self.fitted_.categories))

    def _choose(self, reading: TableReading, where: Any) -> Mask | None:
        """Mark the numbers and then the levels whose gaps are to be filled, unless all are."""
        return None if where is None else reading.read_mask(where)

    def _read_new(self, X: Any) -> Table:
        """Return a table to fit, with the kinds of its columns."""
        raise NotImplementedError

    def _find_group(self, table: Table) -> tuple[Table, list[Any]]:
        """Return a new table as the fit is to take it, and any keys that name its clusters."""
        return table, []

    def _place(self, submission: Submission, is_fitting: bool) -> Submission:
        """Add what the rows have to do with each other: their groups, and any order in time."""
        raise NotImplementedError

    def _check(self, table: Table, keys: list[Any], cell_weight: Any, limits: Any) -> Submission:
        """Check what the caller says of a table's cells."""
        weights = table.weights(cell_weight)
        limits = None if limits is None else GapLimits.read(limits, table, weights)
        bounds = table.fit_to_types(self.numeric_bounds())[:, None]
        return Submission(table, bounds, weights, limits, keys=keys)

    def submit(self, X: Any, cell_weight: Any, limits: Any) -> Submission:
        """Return `X`, with all that is said of its cells, as the fitted model takes it."""
        return self._place(self._check(self.read_table(X), self.group_, cell_weight, limits), False)

    def _read(self, X: Any, cell_weight: Any, limits: Any, warns: bool = True) -> TableReading:
        """Return the cells of `X` that the fitted model may use, and warn of any fallbacks."""
        return self._admit(self.submit(X, cell_weight, limits), warns)

    def _admit(self, submission: Submission, warns: bool = True) -> TableReading:
        """Screen a table, and refuse values that the model cannot take."""
        table = submission.table
        reading = self.fitted_.read(submission)
        cells = reading.cells
        numbers = self.fitted_.model.numbers
        if warns:
            warn_of_markers(reading.table.numbers, reading.markers, reading.table.names)
        with submission.locate_faults():
            numbers.columns.check_range(cells.values, table.names)
            if numbers.is_discrete.any():
                discrete = np.where(numbers.is_discrete, cells.values, np.nan)
                discrete = self._within_support(numbers.loss, discrete)
                table.check_support(numbers.loss, discrete)
                cells = cells.with_values(np.where(numbers.is_discrete, discrete, cells.values))
            if warns:
                self.fitted_.model.warn_of_fallbacks(cells, table.names)
        return reading._replace(cells=cells)

    def _fill(self, cells: Cells, values: Floats | None = None) -> tuple[Floats, Integers | None]:
        """Return the filled numbers, unless their `values` are at hand, and any filled codes."""
        model = self.fitted_.model
        codes = model.answer_levels(cells).fill() if self._fills_levels else None
        return model.fill(replace(cells, chosen=codes)) if values is None else values, codes

    def _fit(self, X: Any, cell_weight: Any, limits: Any) -> tuple[TableReading, Floats | None]:
        """Fit. Return the table as read, and its filled numbers if the fit has them at hand."""
        learns = self._learns()
        if self._needs_psd:
            raise ValueError(
                "the entropy needs a square, symmetric problem, which a table is not; use the "
                "hypentropy"
            )
        with all_or_nothing(self):
            table, group = self._find_group(self._read_new(X))
            settings = self._settings(table)
            self.columns_ = table.positions
            submission = self._check(table, group, cell_weight, limits)
            table.check_support(settings.loss or SQUARED, submission.to_cells().values)
            submission = self._place(submission, True)
            with submission.locate_faults():
                self.fitted_, fit = fit_table(submission, settings, self._fit_numbers)
            self.result_ = fit.result
            if learns or not table.numbers.size:
                self._record(LEARNED, self.max_rank, fit.result, fit.rmse)
            reading = self._admit(submission)
        # The fit's own fills know nothing of the limits, or of the rules that tie cells together.
        return reading, None if self.fitted_.model.rules or reading.cells.limits else fit.filled

    def _settings(self, table: Table) -> FitSettings:
        """Return what the settings ask of a fit to this table, if it has anything to fit."""
        fills_levels = checks.flag("fill_categories", self.fill_categories)
        if not (len(table.positions) or (fills_levels and table.categories)):
            remedy = "; fill_categories=True fills its categories" * bool(table.categories)
            raise ValueError(f"the table has no numeric column among {table.all_names}{remedy}")
        if not len(table.numbers):
            raise ValueError("there are no observations: the table has no rows")
        return FitSettings(
            declared=table.declared,
            loss=self._forced_loss,
            seeks_markers=named_loss(self.loss) is None,
            seeks_outliers=self._seeks_suspects,
            must_be_robust=self._must_be_robust,
            fills_levels=fills_levels,
            seeks_rules=checks.flag("rules", self.rules),
            is_bare=self._family() != "auto",
            options=self._options(),
        )

    def _fit_numbers(self, cells: Cells, settings: FitSettings) -> ScreenedFit:
        """Fit the numbers in the way that the settings ask for."""
        if self._learns() or not cells.values.size:
            return fit_learned(cells, settings)

        def solve(data: Measured) -> Solution:
            shrunk, held_out = self._fit_penalised(data, settings.options)
            return Solution(self.penalty_, self.result_, shrunk, held_out)

        return fit_screened(cells, settings, partial(fit_penalised, settings=settings, solve=solve))

    def _saved_attributes(self) -> dict[str, Any]:
        """Leave out the estimate's row factors, from which the fitted rows could be rebuilt."""
        attributes = super()._saved_attributes()
        if "result_" in attributes:
            estimate = replace(self.result_.estimate, U=self.result_.estimate.U[:0].copy())
            attributes["result_"] = replace(self.result_, estimate=estimate)
        return attributes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def check_shapes(self) -> None:
        super().check_shapes()
        expect_positions(self, "columns_", self.n_features_in_)
        self.result_.estimate.check_shapes(None, len(self.columns_))
        self.fitted_.check_shapes(len(self.columns_), self.n_features_in_)
