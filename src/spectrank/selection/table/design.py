"""The columns that a model is fitted to: the table's own or their logs, and scores for levels."""

from collections.abc import Callable
from typing import NamedTuple

from ...checks import Floats
from ...distributions.log_scale import LogScale
from ...models.categories.level_scores import LevelCoding
from ...models.model import Model
from ...models.transformed import Transformed, WithLevels
from ...tables.cells import Cells

Wrap = Callable[[Model], Model]
"""This turns a model of a design's columns into one of the table's own."""


class Design(NamedTuple):
    """A log scale from any `origins`, as in `LogScale`, and then any `coding` of the levels."""

    origins: Floats | None = None
    coding: LevelCoding | None = None

    @property
    def is_logged(self) -> bool:
        """This says whether amounts are on a log scale."""
        return self.origins is not None

    def fit(self, cells: Cells) -> tuple[Wrap, Cells]:
        """Return what wraps a model of the design, and the cells to fit that model to."""
        log_scale = scores = None
        if self.origins is not None:
            log_scale = LogScale.fit(cells.values, self.origins)
            cells = cells.with_values(log_scale.forward(cells.values))
        if self.coding is not None:
            scores, cells = self.coding.fit(cells)

        def wrap(model: Model) -> Model:
            model = model if scores is None else WithLevels(scores, model)
            return model if log_scale is None else Transformed(log_scale, model)

        return wrap, cells
