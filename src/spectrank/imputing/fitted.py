"""All that a fit keeps of a table, and what that says of the caller's own columns."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..rules.rule import Naming
from ..selection.suspects import Suspects
from ..storage.records import stored
from ..tables.kinds import Angle, Category, Number
from ..tables.panels.layout import PanelLayout
from .intake import Intake, Submission, TableReading
from .table_model import TableModel


@stored("fitted_table", "intake model suspects layout")
@dataclass(frozen=True, eq=False)
class FittedTable:
    """How to read a table, the model of its gaps, and the caller's cells that were left out.

    If it has a `layout`, the `intake` and the `model` are those of that wide table.
    """

    intake: Intake
    model: TableModel
    suspects: Suspects
    layout: PanelLayout | None = None

    def read(self, submission: Submission) -> TableReading:
        """Return the cells of any table that the model may use, with those that rules settle."""
        reading = self.intake.read(submission, self.model.numbers.columns.scales)
        return reading._replace(cells=self.model.deduce(reading.cells))

    @property
    def categories(self) -> dict[int, Category]:
        """These are the kinds of the categories, by their positions among all the columns."""
        owner = self.layout or self.intake
        return dict(zip(owner.positions.tolist(), owner.categories, strict=True))

    @property
    def kinds(self) -> list[Number]:
        """These are the kinds of the numeric columns."""
        kinds = list(self.model.numbers.kinds)
        if circles := self.intake.circles:
            for at in np.flatnonzero(circles.is_angle).tolist():
                kinds[at] = Angle(float(circles.periods[at]))
        return self.layout.gather(kinds, Number()) if self.layout else kinds

    @property
    def means(self) -> Floats:
        """These are the numeric columns' means. An angle's is taken round its circle."""
        means = self.model.numbers.columns.means
        means = self.intake.circles.inverse(means) if self.intake.circles else means
        return self._pool(means, self.layout.means) if self.layout else means

    @property
    def scales(self) -> Floats:
        """These are their standard deviations."""
        scales = self.model.numbers.columns.scales
        return self._pool(scales, self.layout.scales) if self.layout else scales

    def _pool(self, wide: Floats, pooled: Floats) -> Floats:
        """Take a wide column's own figure for a caller's column that is the whole of it."""
        assert self.layout is not None
        found = np.array(self.layout.gather(wide.tolist(), np.nan))
        is_whole = np.bincount(self.layout.fields)[self.layout.fields] == 1
        return np.where(is_whole & ~np.isnan(found), found, pooled)

    def describe_rules(self, naming: Naming, only_sums: bool = False) -> list[str]:
        """Return the rules that were found, in sentences with the caller's words."""
        if layout := self.layout:
            naming = naming._replace(
                names=layout.name_columns(naming.names, naming.spell_key),
                levels=[naming.levels[at] for at in layout.levels[0].tolist()],
            )
        rules = filter(None, [self.model.sums]) if only_sums else self.model.rules
        return list(dict.fromkeys(words for rule in rules for words in rule.describe(naming)))

    def check_shapes(self, columns: int, all_columns: int) -> None:
        self.suspects.check_shapes(None, columns)
        if self.layout is not None:
            self.layout.check_shapes(columns, all_columns)
            columns = self.layout.numbers.shape[1]
            all_columns = columns + self.layout.levels.shape[1]
        self.intake.check_shapes(columns, all_columns)
        self.model.check_shapes(columns, [len(kind.levels) for kind in self.intake.categories])
