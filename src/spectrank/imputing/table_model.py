"""A table's fills and intervals: those of its numbers, within their limits, and of its levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Floats, Integers
from ..distributions.predictive import Adjusted, Predictive
from ..distributions.truncated import Truncated, TruncatedCells
from ..errors import FallbackWarning, warn
from ..kernels.threads import serial_blas
from ..models.categories.level_model import LevelModel
from ..models.censored import CensoredModel
from ..models.time.in_time import InTime
from ..models.time.level_chain import LevelChain
from ..rules.conditions import Condition
from ..rules.in_time import RuleInTime
from ..rules.products import Products
from ..rules.rule import Rounding, Rule
from ..rules.sums import Sums
from ..storage.records import stored
from ..tables.cells import Cells, split_gappy_rows
from .levels import LevelAnswers
from .number_model import NumberModel

_BINDING = 0.98  # Limits that leave more of a gap's probability move only its mean.
_ALL_LIMITED = (
    "column {columns} has too few values within its limits to model, so the gaps beyond them are "
    "spread evenly between their limits, or kept near their one limit"
)


@stored("whole_model", "numbers censored rules levels chains")
@dataclass(frozen=True, eq=False)
class TableModel:
    """The model of all the gaps in a table. Its methods take cells in the caller's units.

    Attributes:
        numbers: The model of the plain numeric gaps.
        censored: That of the gaps with tight limits, if the fitted table had any.
        rules: What several cells obey together. They apply last.
        levels: That of the categories' gaps, if they are to be filled.
        chains: If the neighbouring times help with any of those, what they say of each.
    """

    numbers: NumberModel
    censored: CensoredModel | None = None
    rules: Sequence[Rule] = ()
    levels: LevelModel | None = None
    chains: Sequence[LevelChain | None] = ()

    @property
    def sums(self) -> Sums | None:
        """These are any exact sums that the fills keep to."""
        return next((rule for rule in self.rules if isinstance(rule, Sums)), None)

    @property
    def needs_levels(self) -> bool:
        """This says whether the answers for the numbers follow the levels that are `chosen`."""
        return any(isinstance(rule, Condition) for rule in self.rules)

    @property
    def needs_order(self) -> bool:
        """This says whether the model, or some rule, reads other times of a gap's series."""
        has_rule = any(isinstance(rule, RuleInTime) for rule in self.rules)
        return has_rule or bool(self.chains) or isinstance(self.numbers.model, InTime)

    def deduce(self, cells: Cells) -> Cells:
        """Return the cells with the gaps filled that the rules leave no doubt about."""
        for rule in self.rules:
            cells = rule.deduce(cells)
        return cells

    def answer_levels(self, cells: Cells) -> LevelAnswers:
        """Return what fills the categories' gaps."""
        assert self.levels is not None
        return LevelAnswers(self.levels, self.standardise(cells), cells, self.rules, self.chains)

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        """Hold some answers to the rules again, as `Rule.enforce` does."""
        for rule in self.rules:
            values = rule.enforce(values, cells, deviations, rounding)
        return values

    def fill(self, cells: Cells) -> Floats:
        """Return the values with each gap's mean in it."""
        filled = cells.values.copy()
        with serial_blas():
            for rows, block in self.split(cells):
                filled[rows] = np.where(block.gaps, self.predict(block).mean, block.values)
        return filled

    def intervals(self, cells: Cells, level: float) -> Floats:
        """Return the low and the high end of each cell's interval, of shape (2, rows, columns)."""
        ends = np.stack([cells.values] * 2)
        with serial_blas():
            for rows, block in self.split(cells, 8):
                interval = self.predict(block, with_spread=True).interval(level)
                ends[:, rows] = np.where(block.gaps, interval, block.values)
        return ends

    def split(self, cells: Cells, copies: int = 1) -> Iterator[tuple[Integers, Cells]]:
        """Return the positions and the cells of the rows with gaps, in blocks if they allow it."""
        if self.joins_rows(cells):
            return iter([(np.arange(len(cells)), cells)])
        blocks = split_gappy_rows(cells.values, copies, cells.groups)
        return ((rows, cells.take(rows)) for rows in blocks)

    def joins_rows(self, cells: Cells) -> bool:
        """Say whether the answers for these rows depend on each other in time."""
        return cells.order is not None and (cells.order.events is not None or self.needs_order)

    def predict(self, cells: Cells, with_spread: bool = False) -> Predictive:
        """Return the distribution of the numeric gaps, as `NumberModel.predict` does."""
        has_equations = any(isinstance(rule, Sums | Products) for rule in self.rules)
        predictive = self.predict_each(cells, with_spread or has_equations)
        cells = self.narrow(cells) if self.rules else cells
        for rule in self.rules:
            predictive = rule.impose(predictive, cells)
        return predictive

    def predict_each(self, cells: Cells, with_spread: bool = False) -> Predictive:
        """Return that distribution before the rules that tie cells together."""
        if cells.limits is None:
            return self.numbers.predict(cells, with_spread)
        known, binding, slack = self._apply_limits(cells)
        predictive = self.numbers.predict(known, with_spread)
        if slack.cells.any():  # Their rows may have learned more since they were truncated.
            shifted = predictive.mean.copy()
            shifted[slack.cells] += slack.means - slack.uncut_means
            predictive = Adjusted(np.clip(shifted, *self.narrow(cells).bounds), predictive)
        for limited in binding:
            predictive = Truncated.of(predictive, limited)
        return predictive

    def narrow(self, cells: Cells) -> Cells:
        """Return the cells with the bounds that the rules put on them too."""
        for rule in *self.numbers.rules, *self.rules:
            cells = rule.narrow(cells)
        return cells

    def _apply_limits(self, cells: Cells) -> tuple[Cells, list[TruncatedCells], TruncatedCells]:
        """Truncate the limited gaps.

        Returns:
            The cells with a stand-in value at each gap whose limits bind, the distributions of
            those gaps, and those of the gaps whose limits cut off only a little of a tail.
        """
        assert cells.limits is not None
        known = cells
        binding = []
        if self.censored is not None:
            binding.append(self.censored.predict(cells))
            known = known.reveal(binding[0].cells, binding[0].centres)
        limited = cells.limits.cells & known.gaps
        free = self.numbers.predict(known.unbounded, with_spread=True)
        is_positive = self.numbers.is_positive
        cut = TruncatedCells.match(free, limited, is_positive, cells.limits.ends)
        binds = cut.masses < _BINDING
        bounds = self.narrow(cells).bounds
        binding.append(TruncatedCells.match(free, cut.select(binds).cells, is_positive, bounds))
        return known.reveal(binding[-1].cells, binding[-1].centres), binding, cut.select(~binds)

    def standardise(self, cells: Cells) -> Cells:
        """Return the cells as `levels` takes them: standardised, with stand-ins at limited gaps."""
        if cells.limits is not None and (cells.limits.cells & cells.gaps).any():
            with serial_blas():
                cells = self._apply_limits(cells)[0]
        return self.numbers.columns.standardise(cells)

    def warn_of_fallbacks(self, cells: Cells, names: list[Any]) -> None:
        """Warn of the gaps that nothing in the fit speaks for."""
        gaps = cells.gaps
        if cells.limits is not None:
            gaps &= ~cells.limits.cells
            if self.censored and (lost := self.censored.find_unknowable(cells)).any():
                columns = np.flatnonzero(lost).tolist()
                warn(FallbackWarning.at(_ALL_LIMITED, names, columns=columns), FallbackWarning)
        if gaps.size:
            is_informed = self.numbers.model.informed_rows(cells)
            self.numbers.columns.warn_of_fallbacks(gaps, is_informed, names)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        self.numbers.check_shapes(columns, levels)
        if self.censored is not None:
            self.censored.check_shapes(columns, levels)
        for rule in self.rules:
            rule.check_shapes(columns, levels)
        for chain, count in zip(self.chains, levels, strict=bool(self.chains)):
            if chain is not None:
                chain.check_shapes(count)
        if self.levels is not None:
            self.levels.check_shapes(int(self.numbers.columns.varies.sum()), levels)
